"""The arguments of `Pairs`, checked and in one form."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..._errors import InputError
from ..._host import Samples, Stored, as_numbers
from ..._types import Data, Numbers
from .._mesh import Domain
from ._fills import blank_fills
from ._product import Product, Side
from ._space import Space


def by_name(side: object, name: str) -> Mapping[str, Any]:
    if not isinstance(side, Mapping):
        return {name: side}
    if not side or not all(isinstance(key, str) and key and "," not in key for key in side):
        raise InputError("A dictionary of quantities needs one or more names, without commas.")
    return side


def arrays_of(side: Data, name: str, fills: tuple[float, ...] | None) -> dict[str, Samples]:
    return {key: blank_fills(as_numbers(u, key), fills) for key, u in by_name(side, name).items()}


def side_of(given: object, spaces: Sequence[Space[Domain]]) -> Side:
    return Product(tuple(spaces)) if isinstance(given, Mapping) else spaces[0]


def check_counts(arrays: Sequence[tuple[str, Samples]]) -> None:
    name, first = arrays[0]
    for other, array in arrays:
        if len(array) != len(first):
            raise InputError(
                f"{name!r} has {len(first)} samples but {other!r} has {len(array)} (shapes "
                f"{first.shape} and {array.shape}). The first axis of both must count the same "
                "samples."
            )


def check_names(option: object, what: str, names: Sequence[str]) -> None:
    if isinstance(option, Mapping) and (unknown := set(option) - set(names)):
        raise InputError(f"`{what}` names {min(unknown)!r}, not one of {', '.join(names)}.")


def is_text(y: Data) -> bool:
    first = y[:1] if isinstance(y, list | tuple | Stored) else y
    return isinstance(next(np.asarray(first).flat, None), str | bytes)


def sample_weights(weights: Numbers | None, count: int) -> np.ndarray:
    """Sample weights with mean one."""
    given = (
        np.ones(count, np.float32)
        if weights is None
        else np.ma.filled(np.ma.asarray(weights, float), np.nan)
    )
    if given.shape != (count,) or not (np.all(given >= 0) and 0 < given.sum() < np.inf):
        raise InputError(f"`weights` must be {count} finite numbers ≥ 0, not all of them zero.")
    return (given / given.mean()).astype(np.float32)
