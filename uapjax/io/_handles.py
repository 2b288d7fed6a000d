"""Files that stay open between reads, of which only a few are open at a time."""

import collections
import contextlib
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Protocol

from .._errors import InputError

# Well below the 256 open files that macOS allows by default.
_MOST_OPEN = 64


class _Closable(Protocol):
    def close(self) -> None: ...


class Open[File: _Closable]:
    """A file that is closed once neither its handle nor a reader holds it."""

    def __init__(self, file: File) -> None:
        self.file = file
        weakref.finalize(self, file.close)


class Handle[File: _Closable]:
    """A file that is closed when many others have been opened, and opened again on use."""

    def __init__(self, path: Path, open: Callable[[Path], File]) -> None:
        self.path, self._place, self._open = path, path.absolute(), open
        self._version, self._current = self._on_disk(), None

    @contextlib.contextmanager
    def opened(self) -> Iterator[File]:
        current = self._current or self._reopened()
        yield current.file

    def _reopened(self) -> Open[File]:
        if self._on_disk() != self._version:
            raise InputError(f"{self.path} changed while it was in use; start again.")
        current = self._current = Open(self._open(self._place))
        _OPENED.append(weakref.ref(self))
        while len(_OPENED) > _MOST_OPEN:
            if (oldest := _OPENED.popleft()()) is not None:
                oldest._current = None
        return current

    def _on_disk(self) -> tuple[int, int] | None:
        with contextlib.suppress(FileNotFoundError):
            status = self._place.stat()
            return status.st_size, status.st_mtime_ns
        return None


_OPENED: collections.deque[weakref.ref[Handle]] = collections.deque()
