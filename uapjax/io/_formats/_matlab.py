"""MATLAB's formats up to v7. From v7.3 they are HDF5."""

import functools
import math
import struct
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..._errors import InputError
from .._entries import Contents, Entry, check_declared, ready, refusal
from ._hdf5 import read_hdf5

_MATRIX, _COMPRESSED, _VALUES = 14, 15, {*range(1, 8), 9, 12, 13, 16, 17, 18}
_COMPLEX, _TEXT, _SPARSE, _NUMERIC, _OPAQUE = 0x800, 4, 5, range(6, 16), 17
_UNREAD = ("sparse", "function", "object", "opaque", "unknown")


def read_mat(path: Path) -> Contents:
    import scipy.io

    version = scipy.io.matlab.matfile_version(str(path))[0]
    if version == 2:
        return read_hdf5(path)
    if version == 1:
        content = memoryview(path.read_bytes())
        _check_tags(content[128:], "<" if content[126:128] == b"IM" else ">", padded=False)
    entries: dict[str, Callable[[], Entry]] = {}
    for name, shape, kind in scipy.io.whosmat(str(path)):
        load = functools.cache(functools.partial(_load, path, name, shape))
        if kind in _UNREAD:
            entries[name] = refusal(f"{name!r} is of class {kind}; save it as a full array.")
        elif kind == "struct":
            entries |= {key: ready(_entry(array)) for key, array in _fields(name, load())}
        else:
            entries[name] = lambda load=load: _entry(load())
    return Contents(entries)


def _load(path: Path, name: str, shape: tuple[int, ...]) -> np.ndarray:
    import scipy.io

    check_declared(path, name, shape, 1)
    return scipy.io.loadmat(str(path), variable_names=[name])[name]


def _fields(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(value, np.ndarray) and not value.dtype.names:
        yield name, value
    elif isinstance(value, np.ndarray) and value.size == 1:
        for field in value.dtype.names or ():
            yield from _fields(f"{name}/{field}", value[field].item())


def _entry(array: Any) -> Entry:
    if not isinstance(array, np.ndarray):
        raise InputError("This array is sparse; save it as a full one.")
    text = lambda cell: isinstance(cell, np.ndarray) and cell.dtype.kind == "U"
    if array.dtype == object and all(map(text, array.flat)):
        array = np.array(["".join(cell) for cell in array.flat])
    return Entry(np.strings.rstrip(array) if array.dtype.kind == "U" else array)


def _check_tags(content: memoryview, order: str, padded: bool = True) -> list[int]:
    """The types of a run of elements. SciPy trusts them, and a wrong one crashes the process."""
    kinds, place = [], 0
    while place < len(content):
        kind, size = struct.unpack_from(f"{order}II", content, place)
        kind, size = (kind & 0xFFFF, 0) if kind >> 16 else (kind, size)
        body = content[place + 8 : place + 8 + size]
        if len(body) < size or kind not in {*_VALUES, _MATRIX, _COMPRESSED}:
            raise ValueError("an element has a wrong type or length")
        if kind == _COMPRESSED:
            _check_tags(memoryview(zlib.decompress(body)), order)
        elif kind == _MATRIX and size:
            _check_matrix(body, order)
        kinds.append(kind)
        place += 8 + size + (-size % 8 if padded else 0)
    return kinds


def _check_matrix(body: memoryview, order: str) -> None:
    """A matrix has flags, a shape and a name, and then the parts that its class calls for."""
    _, length, flags, _, _, size = struct.unpack_from(f"{order}6I", body)
    kinds, kind = _check_tags(body, order), flags & 0xFF
    parts = {_TEXT: 1, _SPARSE: 3}.get(kind, int(kind in _NUMERIC))
    fits = length == 8 and (kind == _OPAQUE or size >= 8)
    if parts:
        fits &= len(kinds) == 3 + parts + bool(flags & _COMPLEX) and set(kinds) <= _VALUES
    elif kind != _OPAQUE:  # cells and structs have an element for each entry
        fits &= math.prod(struct.unpack_from(f"{order}{size // 4}I", body, 24)) <= len(kinds)
    if not fits:
        raise ValueError("a matrix has the wrong parts for its class")
