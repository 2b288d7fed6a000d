"""Operations on a grid's cells, for a network that always runs on the same grids.

Arrays have the shape (*grid, samples, channels), and distances are counted in cells.
"""

import functools
import itertools

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from ..neurons import AbstractLinear
from ..neurons._operators import LayerDomain
from ..spaces import Grid
from ..spaces._transform import as_float


def fold(h: Array) -> Array:
    """On a grid of half the size, with the channels of each patch of 2 × 2 × … points."""
    ndim, (*sizes, samples, channels) = h.ndim - 2, h.shape
    h = h.reshape(*itertools.chain(*((size // 2, 2) for size in sizes)), samples, channels)
    h = jnp.moveaxis(h, range(1, 2 * ndim, 2), range(ndim + 1, 2 * ndim + 1))
    return h.reshape(*h.shape[: ndim + 1], 2**ndim * channels)


def unfold(h: Array) -> Array:
    """The inverse of `fold`."""
    ndim, (*sizes, samples, channels) = h.ndim - 2, h.shape
    h = h.reshape(*sizes, samples, *[2] * ndim, channels // 2**ndim)
    h = jnp.moveaxis(h, range(ndim + 1, 2 * ndim + 1), range(1, 2 * ndim, 2))
    return h.reshape(*(2 * size for size in sizes), samples, channels // 2**ndim)


class Neighbours(AbstractLinear):
    """In each channel, a weighted sum of a point and of its two neighbours along each axis.

    The weights are for the point, then the next and the last point of each axis. Beyond the end of
    an axis that is not periodic, the field is zero.
    """

    weights: Float[Array, "taps channels"] = eqx.field(converter=as_float)

    def __call__(self, x: Array, grid: LayerDomain = None) -> Array:
        assert isinstance(grid, Grid)
        shifted = [x]
        for i, axis in enumerate(grid.axes):
            first, last = lax.slice_in_dim(x, 0, 1, axis=i), lax.slice_in_dim(x, -1, None, axis=i)
            first, last = (end if axis.periodic else jnp.zeros_like(end) for end in (first, last))
            shifted.append(jnp.concat([lax.slice_in_dim(x, 1, None, axis=i), first], axis=i))
            shifted.append(jnp.concat([last, lax.slice_in_dim(x, 0, -1, axis=i)], axis=i))
        weights = jnp.expand_dims(self.weights, range(1, x.ndim))
        return functools.reduce(jnp.add, map(jnp.multiply, shifted, weights))


def displaced(
    u: Float[Array, "*grid samples channels"],
    shifts: Float[Array, "*grid samples copies ndim"],
    grid: Grid,
) -> Float[Array, "*grid samples copies channels"]:
    """u(x + shift), by linear interpolation. It keeps its end value where an axis ends."""
    shape, wide = shifts.shape[:-1], jnp.promote_types(shifts.dtype, np.float32)
    corners, rows, shares = [u], jnp.zeros(shape, np.int32), []
    for i, axis in enumerate(grid.axes):
        place = lax.broadcasted_iota(wide, shape, i) + shifts[..., i].astype(wide)
        place = place if axis.periodic else jnp.clip(place, 0, axis.size - 1)
        below = jnp.floor(place)
        rows = rows * axis.size + below.astype(np.int32) % axis.size
        shares.append((place - below)[..., None].astype(u.dtype))
        corners += [jnp.roll(corner, -1, i) for corner in corners]
    # A row of this table has all the corners of a cell, so that one lookup serves a point.
    table = jnp.concat(corners, axis=-1).reshape(-1, len(corners) * u.shape[-1])
    rows = rows * u.shape[-2] + lax.broadcasted_iota(np.int32, shape, grid.ndim)
    values = lax.optimization_barrier(table.at[rows].get(mode="promise_in_bounds"))
    for share in reversed(shares):
        lower, upper = jnp.split(values, 2, axis=-1)
        values = lower + share * (upper - lower)
    return values
