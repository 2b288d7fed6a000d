"""Numbers that only the copies of a pair share."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import UInt64

from ..._host import Samples, hashing, measured, odd_numbers
from ...spaces import Pairs

Hashes = UInt64[np.ndarray, " samples"]
Change = Callable[[np.ndarray], np.ndarray]


def hashes(data: Pairs) -> Hashes:
    """A number for each pair."""
    return hashes_of([samples for _, samples in data.inputs + data.targets])


def hashes_of(arrays: Sequence[Samples], change: Change = np.asarray) -> Hashes:
    """A number for each sample of these arrays, after a `change` to rows of their values.

    Zeros at the end of a row make no difference.
    """
    total = np.zeros(len(arrays[0]), np.uint64)
    for factor, samples in zip(odd_numbers(len(arrays), seed=1), arrays, strict=True):
        total += factor * measured(samples, hashing(change=change))
    return total
