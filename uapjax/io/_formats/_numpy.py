"""NumPy's formats. Object arrays are decoded without importing any name in their pickle."""

import functools
import io
import json
import pickle
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..._errors import InputError
from ...spaces import Axis
from .._entries import Contents, Coordinates, Entry, check_declared, ready
from .._layouts._deepxde import deepxde
from .._slabs import mapped_file
from ._pickles import stand_in

# `write_described` puts this, and then JSON, in the archive's comment, which NumPy passes over.
MARK = b"uapjax axes "


def read_npy(path: Path) -> Contents:
    array = np.lib.format.open_memmap(path, mode="r")
    fortran = not array.flags.c_contiguous
    shape = array.shape[::-1] if fortran else array.shape
    stored = mapped_file(path.open("rb"), array.dtype, shape, array.offset)
    return Contents({"array": ready(Entry(stored if array.size else np.array(array), fortran))})


def read_npz(path: Path) -> Contents:
    with zipfile.ZipFile(path) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        comment = archive.comment
        pair = {"X", "y"} <= set(names) and _header(archive.open("X.npy"))[::2] == ((2,), object)
    load = functools.cache(functools.partial(_load, path))
    if pair:
        sensors, points = load("X")
        return deepxde(sensors, points, load("y"))
    described = json.loads(comment.removeprefix(MARK)) if comment.startswith(MARK) else {}
    entry = lambda name: _entry(load(name), described.get(name))
    return Contents({name: functools.partial(entry, name) for name in names})


def _entry(array: np.ndarray, description: dict[str, Any] | None) -> Entry:
    if description is None:
        return Entry(array)
    axes = {
        int(i): Coordinates(Axis(array.shape[int(i)], **axis).points, axis["layout"])
        for i, axis in description["axes"].items()
    }
    time, channels = bool(description["time"]), description["channels"]
    return Entry(array, coordinates=axes, fixed=True, time=time, channels=channels)


def _header(file: IO[bytes]) -> tuple[Any, ...]:
    if np.lib.format.read_magic(file) == (1, 0):
        return np.lib.format.read_array_header_1_0(file)
    return np.lib.format.read_array_header_2_0(file)


def _load(path: Path, name: str) -> np.ndarray:
    with zipfile.ZipFile(path) as archive, archive.open(f"{name}.npy") as file:
        shape, _, dtype = _header(file)
        check_declared(path, name, shape, dtype.itemsize)
        if dtype.hasobject:
            return _Unpickler(io.BytesIO(file.read())).load().array
        file.seek(0)
        array = np.lib.format.read_array(file, allow_pickle=False)
        if file.read(1):
            raise ValueError(f"{name!r} is longer than its header says")
        return array


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (found := stand_in(module, name)) is None:
            raise InputError(
                f"Object arrays may hold arrays, numbers and text, but not {module}.{name}, "
                "since reading that could run code. Save plain arrays."
            )
        return found
