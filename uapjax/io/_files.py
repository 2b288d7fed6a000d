"""Writing a file whole or not at all, and turning a parser's failures into one kind of error."""

import contextlib
import importlib.util
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from .._errors import InputError, require_kind
from .._signals import unwinding

PathLike = str | os.PathLike[str]
_WRITABLE = 0o222


def check_output(path: PathLike, *inputs: PathLike | None, suffixes: Sequence[str] = ()) -> None:
    """Raise `InputError` if `path` cannot be written, or would overwrite one of the `inputs`.

    Call it before starting long work. If `suffixes` are given, the path must end in one of them.
    """
    require_path(path)
    path = Path(path)
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"The output {path} must end in {' or '.join(suffixes)}.")
    replaces_a_store = path.suffix.lower() == ".zarr" and is_store(path)
    if path.exists() and not path.is_file() and not replaces_a_store:
        raise InputError(f"Cannot write {path}: it is not an ordinary file. Name a file.")
    if any(_overlap(path, Path(given)) for given in inputs if given):
        raise InputError(f"Writing {path} would overwrite an input; choose another name.")
    # The bits are checked too, since the superuser may write anything.
    if path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & _WRITABLE):
        raise InputError(f"{path} is read-only. Choose another name, or make it writable.")
    try:
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise InputError(f"Cannot write in the folder {path.parent}: {error.strerror}.") from error


def require_path(path: object) -> None:
    require_kind("path", path, str | os.PathLike, "a file's path")


def _overlap(output: Path, given: Path) -> bool:
    if not given.exists():
        return False
    if output.exists() and (output.samefile(given) or output.resolve() in given.resolve().parents):
        return True
    return is_store(given) and given.resolve() in output.resolve().parents


def is_store(path: Path) -> bool:
    """Whether this is a Zarr store: a folder that is read and replaced as one file."""
    return any((path / name).is_file() for name in (".zgroup", ".zarray", "zarr.json"))


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """If any of the `modules` is missing, raise an `InputError` that names the extra to install."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise InputError(
                f"{purpose} needs {module}, which is not installed. Install uapjax with its "
                f'`{extra}` extra: pip install "uapjax[{extra}]".'
            )


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path to write to. It replaces `path` only if the block succeeds."""
    check_output(path)
    path = Path(path).resolve()
    with unwinding(), tempfile.TemporaryDirectory(prefix=".uapjax-", dir=path.parent) as folder:
        scratch = Path(folder, path.name)
        yield scratch
        for written in filter(Path.is_file, [scratch, *scratch.rglob("*")]):
            with written.open("rb+") as file:
                os.fsync(file.fileno())
        if path.exists() and (path.is_dir() or scratch.is_dir()):
            _swap(scratch, path, Path(folder, f"old-{path.name}"))
        else:
            with contextlib.suppress(OSError):  # a private file stays private
                shutil.copymode(path, scratch)
            scratch.replace(path)


def _swap(new: Path, path: Path, aside: Path) -> None:
    """A folder cannot be replaced in one step, so the old one is first moved aside."""
    try:
        path.rename(aside)
        new.rename(path)
    finally:
        if not path.exists():
            aside.rename(path)


@contextlib.contextmanager
def parsing(path: PathLike, kind: str) -> Iterator[None]:
    """Report whatever a format's parser raises on a bad file as an `InputError`."""
    if Path(path).is_dir() and not is_store(Path(path)):
        raise InputError(f"{path} is a folder, but no Zarr store; name a file in it.")
    if not (Path(path).is_file() or Path(path).is_dir()):
        raise InputError(f"There is no file {path}; check the path.")
    with reporting(path, kind):
        yield


@contextlib.contextmanager
def reporting(path: PathLike, kind: str) -> Iterator[None]:
    """As `parsing`, for a file that has been opened before."""
    try:
        yield
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"There is no permission to read {path}; ask its owner.") from error
    except Exception as error:
        raise InputError(
            f"Cannot read {path} as {kind}. It may be cut off, damaged or of another format; "
            f"copy or save it again. ({type(error).__name__}: {error})"
        ) from error
