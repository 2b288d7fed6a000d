import contextlib
from collections.abc import Iterator
from pathlib import Path

from ..._errors import InputError

LOCK = "uapjax-lock"


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other runs out of a folder. It is made if need be, and removed if it is left empty.

    The system releases the lock when its process ends, so a killed run blocks no later one.
    """
    import filelock

    lock = filelock.FileLock(folder / LOCK, blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(
            f"Another run is using {folder}. Wait for it or stop it, or give this one a folder of "
            "its own, as another --out does."
        ) from None
    except (OSError, NotImplementedError):
        pass  # a disk that is read-only or has no locks; a save that fails there says so
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            (folder / LOCK).unlink()
        lock.release()
        with contextlib.suppress(OSError):
            folder.rmdir()
