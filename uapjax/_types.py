"""Aliases for the annotations of every package."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeVar, runtime_checkable

import numpy as np
from jaxtyping import Array, ArrayLike, Key, UInt32

# A JAX or NumPy array. It takes a shape as either does: `Float[AnyArray, "n ndim"]`.
AnyArray = Array | np.ndarray
# For a function that returns the kind of array that it is given.
ArrayT = TypeVar("ArrayT", Array, np.ndarray)


@runtime_checkable
class SupportsArray(Protocol):
    """An object that converts itself to an array, such as a pandas column."""

    def __array__(self) -> np.ndarray: ...


# What `jnp.asarray` takes: a number, an array, or nested lists. It is for an argument that the
# function converts and validates itself, so the shape in `Annotated[Numbers, "n ndim"]` only
# informs the reader.
Numbers = ArrayLike | Sequence | SupportsArray
# Several random keys, of the typed kind or the older one.
Keys = Key[Array, " count"] | UInt32[Array, "count _"]
# A whole number. The function itself refuses a fraction, with an `InputError`.
Count = int | float


@runtime_checkable
class Indexed(Protocol):
    """Many samples of any kind: a list, an array along its first axis, or a `Stored`."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: Any, /) -> Any: ...


# Many samples of one side of a model: of its one quantity, or of each by name.
Data = Indexed | Mapping[str, Indexed]

# Each of these is a plain function, or any pytree that can be called.
Function = Callable[[Array], Array]
Activation = Callable[[Array], Array]
# Called as `layer(x, grid)`, or on a vector as `layer(x)`.
LayerLike = Callable[..., Array]
