"""PyTorch's zip format, read without PyTorch. No name in the pickle is ever imported."""

import functools
import math
import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np

from ..._errors import InputError

_STORAGES = {
    "Bool": np.bool_,
    "Byte": np.uint8,
    "Char": np.int8,
    "Short": np.int16,
    "Int": np.int32,
    "Long": np.int64,
    "Half": np.float16,
    "BFloat16": jnp.bfloat16,
    "Float": np.float32,
    "Double": np.float64,
    "ComplexFloat": np.complex64,
    "ComplexDouble": np.complex128,
}
# An expanded tensor repeats its storage; this many values more than the storage is plausible.
_MOST_REPEATED = 2**30


class _Skipped(dict):
    """Stands in for any object that is not a tensor or a plain container."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None: ...

    def __setstate__(self, state: Any) -> None: ...

    def extend(self, items: Any) -> None: ...


class _Unpickler(pickle.Unpickler):
    def __init__(self, archive: zipfile.ZipFile) -> None:
        (name,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
        super().__init__(archive.open(name))
        folder = name.removesuffix("data.pkl")
        self.read = functools.cache(lambda member: archive.read(folder + member))
        if folder + "byteorder" in archive.namelist() and self.read("byteorder") != b"little":
            raise InputError("This file is big-endian; load and save it on a usual machine.")

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "torch._utils", "_rebuild_tensor_v2":
                return lambda *arguments: _tensor(*arguments)
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch", _ if name.removesuffix("Storage") in _STORAGES:
                return name.removesuffix("Storage")
        return type(name, (_Skipped,), {})

    def persistent_load(self, pid: Any) -> np.ndarray:
        _, kind, key, *_ = pid
        return np.frombuffer(self.read(f"data/{key}"), _STORAGES[kind])


def _tensor(storage: np.ndarray, offset: int, shape: tuple, strides: tuple, *rest: Any) -> Any:
    if math.prod(shape) > storage.size + _MOST_REPEATED:
        raise ValueError(f"a tensor of shape {shape} has only {storage.size} stored values")
    size = storage.itemsize
    # The constructor checks that the strides stay inside the buffer.
    array = np.ndarray(shape, storage.dtype, storage, offset * size, [s * size for s in strides])
    return -array if rest[2:] and rest[2].get("neg") else array


def read_torch(path: Path) -> dict[str, np.ndarray]:
    """The tensors in a file, named by their keys and positions, joined with slashes."""
    if not zipfile.is_zipfile(path):
        raise ValueError("not a whole zip archive, which torch.save writes from version 1.6")
    with zipfile.ZipFile(path) as archive:
        return dict(_named(_Unpickler(archive).load(), "", set()))


def _named(value: Any, name: str, seen: set[int]) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(value, np.ndarray):
        yield name or "array", value
    elif isinstance(value, dict | list | tuple) and id(value) not in seen:
        seen.add(id(value))
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _named(item, f"{name}/{key}" if name else str(key), seen)
