"""NumPy arrays inside a pickle, rebuilt from their bytes. No name in the pickle is imported."""

from collections.abc import Callable

import numpy as np


class Pickled:
    """Stands in for an array or a dtype, so that NumPy never sees unchecked state."""

    def __init__(self, *arguments: object) -> None:
        self.arguments = arguments

    def __setstate__(self, state: tuple) -> None:
        self.state = state

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(str(self.arguments[0])).newbyteorder(self.state[1])

    @property
    def is_plain_array(self) -> bool:
        """Whether this is an array of numbers or text; not a dtype, dates, records or objects."""
        return isinstance(self.arguments[0], type) and self.state[2].dtype.kind in "biufcSU"

    @property
    def array(self) -> np.ndarray:
        _, shape, kind, fortran, content = self.state
        if isinstance(content, bytes):
            return _from_buffer(content, kind, shape, "F" if fortran else "C")
        if not any(isinstance(item, Pickled | list | tuple | dict) for item in content):
            return np.array(content).reshape(shape)
        return np.fromiter((item.array for item in content), object).reshape(shape)


def stand_in(module: str, name: str) -> Callable[..., object] | None:
    """What to call in place of a name that NumPy's own pickles use; None for any other name."""
    match module.split(".")[0], name:
        case "numpy", "_reconstruct" | "ndarray" | "dtype":
            return type(name, (Pickled,), {})  # a class of its own, which a pickle may alter
        case "numpy", "_frombuffer":
            return lambda *arguments: _from_buffer(*arguments)
        case "numpy", "scalar":
            return lambda kind, content: _from_buffer(content, kind, (), "C")[()]
        # Before protocol 3, bytes are pickled as text.
        case "_codecs", "encode":
            return lambda text, _: str.encode(text, "latin-1")
        case "__builtin__", "bytes":
            return lambda: b""
    return None


def _from_buffer(content: bytes, kind: Pickled, shape: tuple[int, ...], order: str) -> np.ndarray:
    values = np.frombuffer(content, kind.dtype)
    return values.reshape(shape, order="F" if order == "F" else "C")
