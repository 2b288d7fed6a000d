"""A cache of compiled programs for the commands. It holds machine code, so it is kept private."""

import contextlib
import hashlib
import os
import platform
from pathlib import Path

import platformdirs

_MOST_BYTES = 2**29
# Programs that compile sooner than this are not worth a file.
_LEAST_SECONDS = 0.02


def use_compilation_cache() -> None:
    """Call it before JAX is imported. A cache that the user has set up, or turned off, stays so."""
    if {"JAX_COMPILATION_CACHE_DIR", "JAX_ENABLE_COMPILATION_CACHE"} & set(os.environ):
        return
    folder = platformdirs.user_cache_path("uapjax") / f"compiled-{_processor()}"
    with contextlib.suppress(OSError):  # without a folder, commands only start more slowly
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if _is_private(folder):
            os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
            os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_MOST_BYTES))
            os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", str(_LEAST_SECONDS))


def _processor() -> str:
    """A name for the instructions that it has, since unlike machines may share a home folder."""
    facts, listing = [platform.machine()], Path("/proc/cpuinfo")
    if listing.exists():
        first = listing.read_text(encoding="ascii", errors="replace").partition("\n\n")[0]
        facts += [line for line in first.splitlines() if line.startswith(("flags", "Features"))]
    if len(facts) == 1:
        facts.append(platform.node())
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def _is_private(folder: Path) -> bool:
    if os.name == "nt":  # a user's own cache folder is private there
        return os.access(folder, os.W_OK)
    status = folder.lstat()
    return status.st_uid == os.getuid() and status.st_mode & 0o777 == 0o700
