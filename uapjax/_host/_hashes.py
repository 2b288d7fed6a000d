"""Numbers that only the copies of a sample share. Zeros at its end make no difference."""

import functools
from collections.abc import Callable

import numpy as np

from ._measures import Measure


def hashing(seed: int = 0, change: Callable[[np.ndarray], np.ndarray] = np.asarray) -> Measure:
    """A hash of each sample, after a `change` to rows of their values."""
    multipliers = functools.cache(functools.partial(odd_numbers, seed=seed))

    def hashes(samples: np.ndarray) -> np.ndarray:
        rows = change(samples.reshape(len(samples), -1))
        words = np.ascontiguousarray(rows).view(np.uint32)
        return np.einsum("ij,j->i", words, multipliers(words.shape[1]))

    return Measure(("hashes", seed, change), hashes)


def fingerprinting(seed: int, wide: bool = False) -> Measure:
    """A hash that is the same in float32 and float64 unless `wide`. Model files hold these."""
    return hashing(seed, _as_float64 if wide else _as_float32)


def odd_numbers(count: int, seed: int) -> np.ndarray:
    """Random ones of 64 bits, the same each time."""
    return np.random.default_rng(seed).integers(0, 2**64, count, np.uint64) | np.uint64(1)


def _canonical(rows: np.ndarray, dtype: type[np.floating]) -> np.ndarray:
    """Real numbers of this type, with zero for NaN and for negative zero."""
    rows = np.ascontiguousarray(rows).view(np.finfo(rows.dtype).dtype)
    with np.errstate(over="ignore", invalid="ignore"):
        rows = np.add(rows, 0, dtype=dtype)  # the sum of the two zeros is the positive one
    rows[np.isnan(rows)] = 0
    return rows


_as_float32 = functools.partial(_canonical, dtype=np.float32)
_as_float64 = functools.partial(_canonical, dtype=np.float64)
