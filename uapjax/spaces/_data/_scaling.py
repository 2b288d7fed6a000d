import dataclasses
from typing import Any, Self

import jax
import numpy as np
from jaxtyping import Float

from ..._host import Samples, parts


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Scaling:
    """A mean and a deviation for each channel, the same at every point, so that any grid fits.

    They are Python floats: no optimiser can touch them, and NumPy data is scaled in its own
    precision before it is rounded to float32. A constant channel has deviation zero: as an input
    it is ignored, and as an output it is reproduced exactly.
    """

    mean: tuple[float, ...]
    deviation: tuple[float, ...]
    dtype: str = "float32"

    @classmethod
    def of(cls, fields: Float[Samples, "samples ... channels"]) -> Self:
        """The statistics of these samples, gaps left out, from one pass over them."""
        counts, peaks, means, variances = np.stack([_moments(part) for part in parts(fields)], 1)
        peak, shares = peaks.max(axis=0), counts / np.maximum(counts.sum(axis=0), 1)
        units = peaks / np.where(peak > 0, peak, 1)
        mean = np.sum(shares * units * means, axis=0)
        squares = units**2 * variances + (units * means - mean) ** 2
        deviation = np.sqrt(np.sum(shares * squares, axis=0))
        deviation[deviation <= 2 * np.finfo(fields.dtype).eps] = 0
        return cls(
            tuple((mean * peak).tolist()), tuple((deviation * peak).tolist()), fields.dtype.name
        )

    def encode(self, u: Any) -> Any:
        divisors = tuple(deviation or np.inf for deviation in self.deviation)
        return (u - _like(self.mean, u)) / _like(divisors, u)

    def decode(self, u: Any) -> Any:
        return u * _like(self.deviation, u) + _like(self.mean, u)


def _moments(fields: np.ndarray) -> Float[np.ndarray, "4 channels"]:
    """The count and the largest size; then, in units of that, the mean and the variance."""
    rows = np.moveaxis(fields, -1, 0).astype(float, order="C").reshape(fields.shape[-1], -1)
    gaps = np.isnan(rows)
    count, rows[gaps] = rows.shape[1] - np.array([np.count_nonzero(row) for row in gaps]), 0
    peak = np.maximum(rows.max(axis=1), -rows.min(axis=1))
    rows /= np.where(peak > 0, peak, 1)[:, None]
    mean = rows.sum(axis=1) / np.maximum(count, 1)
    rows -= mean[:, None]
    rows[gaps] = 0
    return np.array([count, peak, mean, np.einsum("ij,ij->i", rows, rows) / np.maximum(count, 1)])


def _like(values: tuple[float, ...], u: Any) -> np.ndarray:
    return np.array(values, u.dtype, ndmin=u.ndim)
