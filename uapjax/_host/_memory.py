"""How much memory this process may use, so that a job past it is refused before it starts."""

import contextlib
import functools
import math
import sys
from pathlib import Path

from .._errors import InputError
from . import _stored
from ._machine import own_device

# Where a container's limit is found, in each version of Linux's control groups.
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
# No job of fewer bytes is worth the look.
_ALWAYS_THERE = 2**26
# Threads work side by side only while they need no more than this share of the memory.
_SHARE_FOR_THREADS = 0.25


@functools.cache
def memory() -> int:
    """In bytes: the machine's, or less if a container or `ulimit` allows less."""
    import psutil

    limits = [psutil.virtual_memory().total]
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text(encoding="ascii")))
    if sys.platform != "win32":
        import resource

        limits += [resource.getrlimit(own)[0] for own in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min(limit for limit in limits if limit > 0)


def side_by_side(size: int) -> int:
    """How many jobs of so many bytes each may run at once."""
    return max(1, int(_SHARE_FOR_THREADS * memory() / max(size, 1)))


def device_room() -> float:
    """The bytes of samples that may stay on an accelerator during training; on a CPU, any."""
    return (own_device().memory_stats() or {}).get("bytes_limit", math.inf) / 3


def most_read() -> float:
    """The most bytes of samples that training reads whole, rather than a batch at a time.

    A CPU trains about as fast from a file. An accelerator would wait for it.
    """
    room = device_room()
    return _stored.MOST_LOADED if room == math.inf else min(room, memory() / 4)


def require_memory(size: float, job: str, remedy: str) -> None:
    """Refuse a job that needs about `size` bytes, if there are not that many."""
    if size > _ALWAYS_THERE and size > memory():
        raise InputError(
            f"{job} would need about {size / 1e9:,.1f} GB, past the limit of the "
            f"{memory() / 1e9:,.1f} GB of memory here; {remedy}."
        )
