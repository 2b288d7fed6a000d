"""Numbers that only the copies of a sample share."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import UInt64

from ..._host import Samples, Stored, parts, subset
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
    for seed, samples in enumerate(arrays):
        order = samples.stored_order() if isinstance(samples, Stored) else slice(None)
        rows = (change(part.reshape(len(part), -1)) for part in parts(subset(samples, order)))
        total[order] += np.concatenate([_hashed(own, seed) for own in rows])
    return total


def _hashed(rows: np.ndarray, seed: int) -> Hashes:
    words = np.ascontiguousarray(rows).view(np.uint32)
    odd = np.random.default_rng(seed).integers(0, 2**64, words.shape[1], np.uint64) | np.uint64(1)
    return np.einsum("ij,j->i", words, odd)
