import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from ._axis import Axis
from ._domain import AbstractDomain


@functools.partial(jax.jit, static_argnames="grid")
def fill_gaps(u: Float[Array, "..."], grid: AbstractDomain) -> Float[Array, "..."]:
    """Replace NaN by linear interpolation, axis by axis; zero where nothing was observed.

    A gap wraps around a periodic axis. At the end of any other it takes the nearest value.

    >>> from uapjax import Grid
    >>> fill_gaps(jnp.array([jnp.nan, 1, jnp.nan, 2]), Grid(4)).tolist()
    [1.0, 1.0, 1.5, 2.0]
    """
    grid.check(u.shape)
    for i, axis in enumerate(grid.axes):
        u = jnp.moveaxis(_fill(jnp.moveaxis(u, i, 0), axis), 0, i)
    return jnp.where(jnp.isnan(u), 0, u)


def _fill(u: Array, axis: Axis) -> Array:
    n, seen = axis.size, ~jnp.isnan(u)
    index = lax.broadcasted_iota(int, u.shape, 0)
    before = lax.associative_scan(jnp.maximum, jnp.where(seen, index, -1))
    after = lax.associative_scan(jnp.minimum, jnp.where(seen, index, n), reverse=True)
    first, last = after[:1], before[-1:]
    before = jnp.where(before < 0, last - n if axis.periodic else first, before)
    after = jnp.where(after == n, first + n if axis.periodic else last, after)
    unit = (axis.points - axis.bounds[0]) / axis.length
    t = jnp.asarray(np.r_[unit - 1, unit, unit + 1], u.dtype)
    span = t[after + n] - t[before + n]
    share = (t[index + n] - t[before + n]) / jnp.where(span != 0, span, jnp.inf)
    left, right = (jnp.take_along_axis(jnp.where(seen, u, 0), i % n, 0) for i in (before, after))
    return jnp.where(last >= 0, left + share * (right - left), jnp.nan)


def nearest_points(grid: AbstractDomain, finer: AbstractDomain) -> Bool[np.ndarray, "..."]:
    """Which points of a finer grid are the nearest to one of this grid's.

    >>> from uapjax import Grid
    >>> nearest_points(Grid(3), Grid(5)).tolist()
    [True, False, True, False, True]
    """
    kept = np.ones((), bool)
    for axis, fine in zip(grid.axes, finer.axes, strict=True):
        order = np.argsort(fine.points)
        ranks = np.rint(np.interp(axis.points, fine.points[order], np.arange(fine.size)))
        kept = np.logical_and.outer(kept, np.isin(np.arange(fine.size), order[ranks.astype(int)]))
    return kept
