"""A check of the heaps in which HDF5 keeps strings and other values of variable length.

The HDF5 library walks a heap by its objects' sizes. If one is zero it never returns, and holds the
interpreter so that Ctrl-C does nothing. So these values are first read through a file object that
looks at each heap before the library does.
"""

import contextlib
import io
import os
from collections.abc import Buffer, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, cast

from ..._errors import InputError
from .._entries import check_declared

if TYPE_CHECKING:
    import h5py

_SIGNATURE = b"GCOL\x01"
# A heap, and each object in it, starts with this many bytes and then its size.
_BEFORE_SIZE = 8
_ALIGNMENT = 8


def check_heaps(path: Path, file: "h5py.File", nodes: Mapping[str, "h5py.HLObject"]) -> None:
    """Refuse a file if a damaged heap holds any of its `nodes`' attributes or strings."""
    import h5py

    if not (places := list(_variable({"/": file, **nodes}))):
        return
    width = file.id.get_create_plist().get_sizes()[1]
    with _Watched(path, width) as watched, h5py.File(watched, "r") as again:
        for name, attribute in places:
            # Any other fault is for the reader to report, if that value is ever wanted.
            with contextlib.suppress(Exception):
                _touch(path, cast("h5py.Dataset", again[name]), attribute)
            if watched.damaged:
                raise InputError(
                    f"{path} is damaged: the text in {name!r} is corrupt. Copy or save it again."
                )


def _variable(nodes: Mapping[str, "h5py.HLObject"]) -> Iterator[tuple[str, str | None]]:
    """Each node that has strings, and each attribute of variable length with its node."""
    import h5py

    for name, node in nodes.items():
        with contextlib.suppress(TypeError):  # a type that NumPy lacks, and so is never read
            if isinstance(node, h5py.Dataset) and h5py.check_vlen_dtype(node.dtype) in (str, bytes):
                yield name, None
        for attribute in node.attrs:
            with contextlib.suppress(TypeError):
                if node.attrs.get_id(attribute).dtype.hasobject:
                    yield name, attribute


def _touch(path: Path, node: "h5py.Dataset", attribute: str | None) -> None:
    if attribute is not None:
        node.attrs[attribute]
    elif not (node.is_virtual or node.external):
        check_declared(path, str(node.name), node.shape, node.dtype.itemsize)
        node[()]


class _Watched(io.BufferedReader):
    """A file whose reads fail at the start of a damaged heap. Sizes in it have `width` bytes."""

    def __init__(self, path: Path, width: int) -> None:
        super().__init__(io.FileIO(path))
        self.width, self.damaged = width, False

    def readinto(self, buffer: Buffer, /) -> int:
        start = self.tell()
        if self.read(len(_SIGNATURE)) == _SIGNATURE and not self._is_sound(start):
            self.damaged = True
            raise OSError("a heap is damaged")
        self.seek(start)
        return super().readinto(buffer)

    def _is_sound(self, start: int) -> bool:
        header = _aligned(_BEFORE_SIZE + self.width)
        place, end = start + header, start + self._header(start)[1]
        if end > os.fstat(self.fileno()).st_size:
            return False
        while place + header <= end:
            index, size = self._header(place)
            length = header + _aligned(size) if index else size  # object 0 is the free space
            if not 0 < length <= end - place:
                return False
            place += length
        return True

    def _header(self, place: int) -> tuple[int, int]:
        self.seek(place)
        header = self.read(_BEFORE_SIZE + self.width)
        return int.from_bytes(header[:2], "little"), int.from_bytes(header[_BEFORE_SIZE:], "little")


def _aligned(size: int) -> int:
    return size + -size % _ALIGNMENT
