import heapq
import itertools
from typing import Annotated, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Scalar

from .._errors import InputError, require_positive
from .._frozen import AbstractFrozen
from .._types import Numbers
from ..spaces._transform import as_float


class Indicators(AbstractFrozen):
    """Σ heights[j] · 1(lower[j] ≤ x < upper[j]): a sum of indicator functions of boxes."""

    heights: Float[Array, " boxes"] = eqx.field(converter=as_float)
    lower: Float[Array, "boxes m"] = eqx.field(converter=as_float)
    upper: Float[Array, "boxes m"] = eqx.field(converter=as_float)

    @classmethod
    def tree(cls, x: Annotated[Numbers, "n *m"], y: Annotated[Numbers, " n"], leaves: int) -> Self:
        """Fit a regression tree with up to `leaves` leaves, by greedy least-squares splits."""
        require_positive(leaves=leaves)
        values = np.asarray(y, float)
        points = np.asarray(x, float).reshape(len(values), -1)
        whole, order = np.full(points.shape[1], np.finfo(np.float32).max, float), itertools.count()

        def leaf(members: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> tuple:
            gain, axis, cut = _best_split(points[members], values[members])
            return -gain, next(order), axis, cut, members, lower, upper

        heap = [leaf(np.arange(len(values)), -whole, whole)]
        while len(heap) < leaves and heap[0][0] < 0:
            *_, axis, cut, members, lower, upper = heapq.heappop(heap)
            left, here = points[members, axis] < cut, np.arange(len(whole)) == axis
            heapq.heappush(heap, leaf(members[left], lower, np.where(here, cut, upper)))
            heapq.heappush(heap, leaf(members[~left], np.where(here, cut, lower), upper))
        *_, groups, lowers, uppers = zip(*heap, strict=True)
        return cls(np.array([values[g].mean() for g in groups]), np.stack(lowers), np.stack(uppers))

    def __call__(self, x: Numbers, grid: None = None) -> Scalar:
        x = as_float(x).reshape(1, self.lower.shape[1])
        return jnp.sum(self.heights * jnp.all((self.lower <= x) & (x < self.upper), axis=1))

    def l1_norm(self) -> Scalar:
        """∫ |f| on the line, exactly, by sorting the ends of the intervals."""
        if self.lower.shape[1] != 1:
            raise InputError("The exact L¹ norm is for functions of one variable.")
        ends = jnp.concat([self.lower, self.upper])[:, 0]
        order = jnp.argsort(ends)
        levels = jnp.cumsum(jnp.concat([self.heights, -self.heights])[order])
        return jnp.sum(jnp.abs(levels[:-1]) * jnp.diff(ends[order]))


def _best_split(points: np.ndarray, values: np.ndarray) -> tuple[float, int, float]:
    """The fall in squared error from the best cut, its axis, and its place."""
    count = len(values)
    if np.ptp(values) == 0:
        return 0.0, 0, 0.0
    order = np.argsort(points, axis=0)
    places, sizes = np.take_along_axis(points, order, axis=0), np.arange(1, count)[:, None]
    sums = np.cumsum((values - values.mean())[order], axis=0)[:-1]
    gains = sums**2 * count / (sizes * (count - sizes)) * (places[1:] > places[:-1])
    i, axis = np.unravel_index(gains.argmax(), gains.shape)
    return float(gains[i, axis]), int(axis), float(places[i : i + 2, axis].mean())
