"""PyTorch's zip format, read without PyTorch. No name in the pickle is ever imported."""

import functools
import math
import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np

from ..._errors import InputError
from .._entries import Contents
from .._layouts._records import records
from ._pickles import Pickled, stand_in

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
# These have no storage class: their bytes are untyped, and the tensor names its type.
_NEWER_TYPES = (
    "uint16",
    "uint32",
    "uint64",
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
)
# An expanded tensor repeats its storage; this many values more than the storage is plausible.
_MOST_REPEATED = 2**30


class _Skipped(dict):
    """Stands in for any object that is not a tensor or a plain container."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None: ...

    def __setstate__(self, state: Any) -> None: ...

    def extend(self, items: Any) -> None: ...


class _TensorDataset(dict):
    """Stands in for PyTorch's, as its tensors by position."""

    def __setstate__(self, state: dict[str, tuple]) -> None:
        self.update(enumerate(state["tensors"]))


class _Unpickler(pickle.Unpickler):
    def __init__(self, archive: zipfile.ZipFile) -> None:
        (name,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
        super().__init__(archive.open(name))
        folder = name.removesuffix("data.pkl")
        self.read = functools.cache(lambda member: archive.read(folder + member))
        if folder + "byteorder" in archive.namelist() and self.read("byteorder") != b"little":
            raise InputError(
                "This file is big-endian; load and save it on a little-endian machine."
            )

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "torch._utils", "_rebuild_tensor_v2":
                return lambda *arguments: _tensor(*arguments)
            case "torch._utils", "_rebuild_tensor_v3":
                return lambda *arguments: _untyped_tensor(*arguments)
            case "torch._utils", "_rebuild_parameter" | "_rebuild_parameter_with_state":
                return lambda tensor, *_: tensor
            # A subclass, or a tensor with attributes. `rebuild` is one of these stand-ins.
            case "torch._tensor", "_rebuild_from_type_v2":
                return lambda rebuild, kind, arguments, state: rebuild(*arguments)
            case "torch.utils.data.dataset", "TensorDataset":
                return type(name, (_TensorDataset,), {})
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch", _ if name in _NEWER_TYPES:
                return name
            case "torch", _ if name.removesuffix("Storage") in _STORAGES:
                return name.removesuffix("Storage")
        return stand_in(module, name) or type(name, (_Skipped,), {})

    def persistent_load(self, pid: Any) -> np.ndarray:
        _, kind, key, *_ = pid
        return np.frombuffer(self.read(f"data/{key}"), _STORAGES.get(kind, np.uint8))


def _tensor(storage: np.ndarray, offset: int, shape: tuple, strides: tuple, *rest: Any) -> Any:
    if math.prod(shape) > storage.size + _MOST_REPEATED:
        raise ValueError(f"a tensor of shape {shape} has only {storage.size} stored values")
    size = storage.itemsize
    # The constructor checks that the strides stay inside the buffer.
    array = np.ndarray(shape, storage.dtype, storage, offset * size, [s * size for s in strides])
    # PyTorch negates and conjugates lazily, and saves a flag beside the unchanged values.
    flags = rest[2] if rest[2:] else {}
    array = np.conj(array) if flags.get("conj") else array
    return -array if flags.get("neg") else array


def _untyped_tensor(storage: np.ndarray, *arguments: Any) -> np.ndarray | None:
    offset, shape, strides, needs_gradient, hooks, kind, *flags = arguments
    if kind not in _NEWER_TYPES:
        return None
    typed = storage.view(getattr(jnp, kind))
    return _tensor(typed, offset, shape, strides, needs_gradient, hooks, *flags)


def read_torch(path: Path) -> Contents:
    if not zipfile.is_zipfile(path):
        raise ValueError("not a whole zip archive, which torch.save writes from version 1.6")
    with zipfile.ZipFile(path) as archive:
        return records(path, _with_arrays(_Unpickler(archive).load(), {}))


def _with_arrays(value: object, done: dict[int, object]) -> object:
    """Containers with NumPy's arrays in place of their stand-ins, each container visited once."""
    if id(value) in done:
        return done[id(value)]
    if not isinstance(value, Pickled | dict | list | tuple):
        return value
    done[id(value)] = None  # for a container that holds itself
    if isinstance(value, Pickled):
        result = value.array if value.is_plain_array else None
    elif isinstance(value, dict):
        result = {key: _with_arrays(item, done) for key, item in value.items()}
    else:
        result = type(value)(_with_arrays(item, done) for item in value)
    done[id(value)] = result
    return result
