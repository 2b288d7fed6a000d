"""NumPy's formats. Object arrays are decoded without importing any name in their pickle."""

import dataclasses
import functools
import io
import json
import math
import pickle
import struct
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..._errors import InputError
from ...spaces import Axis, Latitudes
from .._entries import Contents, Coordinates, Entry, check_declared, ready
from .._layouts._deepxde import deepxde, deepxde_splits
from .._slabs import SMALL, in_place
from ._pickles import stand_in

# `write_described` puts this, and then JSON, in the archive's comment, which NumPy passes over.
MARK = b"uapjax axes "
# A zip member's own header: 26 bytes, then the lengths of two fields that come before its data.
_MEMBER_HEADER = struct.Struct("<26xHH")
# Small enough to stay in the processor's cache between being read and being summed.
_CHECKED_AT_ONCE = 2**18


def read_npy(path: Path) -> Contents:
    array = np.lib.format.open_memmap(path, mode="r")
    entry = _raw(path, array.shape, not array.flags.c_contiguous, array.dtype, array.offset)
    return Contents({"array": ready(entry if array.size else Entry(np.array(array)))})


def _raw(path: Path, shape: tuple[int, ...], fortran: bool, dtype: np.dtype, offset: int) -> Entry:
    return Entry(in_place(path, dtype, shape[::-1] if fortran else shape, offset), fortran)


def read_npz(path: Path) -> Contents:
    with zipfile.ZipFile(path) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        comment = archive.comment
        pair = {"X", "y"} <= set(names) and _header(archive.open("X.npy"))[::2] == ((2,), object)
    load = functools.cache(functools.partial(_load, path))
    if pair:
        sensors, points = load("X").whole()
        return deepxde(sensors, points, load("y").whole())
    described = json.loads(comment.removeprefix(MARK)) if comment.startswith(MARK) else {}
    entry = lambda name: _entry(load(name), described.get(name))
    entries = {name: functools.partial(entry, name) for name in names}
    return deepxde_splits(entries) or Contents(entries)


def _entry(array: Entry, description: dict[str, Any] | None) -> Entry:
    if description is None:
        return array
    axes = {}
    for i, own in description["axes"].items():
        if own.get("latitudes"):
            axes[int(i)] = Coordinates(
                Latitudes(array.shape[int(i)], own["layout"]).points, "sphere"
            )
            continue
        uneven = own["uneven"] and tuple(own["uneven"])
        axis = Axis(array.shape[int(i)], own["layout"], tuple(own["bounds"]), uneven)
        axes[int(i)] = Coordinates(axis.points, axis.layout)
    time, channels = bool(description["time"]), description["channels"]
    return dataclasses.replace(array, coordinates=axes, fixed=True, time=time, channels=channels)


def _header(file: IO[bytes]) -> tuple[Any, ...]:
    if np.lib.format.read_magic(file) == (1, 0):
        return np.lib.format.read_array_header_1_0(file)
    return np.lib.format.read_array_header_2_0(file)


def _load(path: Path, name: str) -> Entry:
    """Numbers that are not compressed stay in the archive, once their checksum has been tested."""
    with zipfile.ZipFile(path) as archive, archive.open(f"{name}.npy") as file:
        shape, fortran, dtype = _header(file)
        check_declared(path, name, shape, dtype.itemsize)
        if dtype.hasobject:
            return Entry(_Unpickler(io.BytesIO(file.read())).load().array)
        member, start = archive.getinfo(f"{name}.npy"), file.tell()
        size = math.prod(shape) * dtype.itemsize
        if member.file_size != start + size:
            raise ValueError(f"{name!r} is not as long as its header says")
        if member.compress_type != zipfile.ZIP_STORED or dtype.kind not in "biufc" or size <= SMALL:
            file.seek(0)
            return Entry(np.lib.format.read_array(file, allow_pickle=False))
        while file.read(_CHECKED_AT_ONCE):
            pass
    return _raw(path, shape, fortran, dtype, _start_of(path, member) + start)


def _start_of(path: Path, member: zipfile.ZipInfo) -> int:
    with path.open("rb") as file:
        file.seek(member.header_offset)
        return sum(_MEMBER_HEADER.unpack(file.read(_MEMBER_HEADER.size))) + file.tell()


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (found := stand_in(module, name)) is None:
            raise InputError(
                f"Object arrays may hold arrays, numbers and text, but not {module}.{name}, "
                "since reading that could run code. Save plain arrays."
            )
        return found
