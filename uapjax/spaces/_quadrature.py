"""Quadrature weights for scattered nodes, estimated from where they lie."""

import functools

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from ._transform import EXACT

# The lattice has a point for this many nodes, up to a limit.
_NODES_PER_POINT, _MOST_POINTS = 6, 512
_ROUNDS = 12


def lattice_size(count: int, dimensions: int) -> int:
    """The points along each axis that this many nodes can fill."""
    return max(2, int(min(count / _NODES_PER_POINT, _MOST_POINTS) ** (1 / dimensions)))


def estimated_weights(
    points: Float[Array, "nodes ndim"], present: Bool[Array, " nodes"], size: int
) -> Float[Array, " nodes"]:
    """Weights of sum one, under which the nodes are evenly spread over the region that they cover.

    The density is measured by hat functions on a lattice of `size` points along each axis of the
    nodes' box, and each node's weight is divided by the density there, several times over. The
    weights are continuous in the points, and hardly change if a part of the mesh is refined.
    """
    hats = [_hats(column, present, size) for column in points.T]
    outer = lambda a, b: (a[:, :, None] * b[:, None, :]).reshape(len(a), -1)
    first, rest = hats[0], functools.reduce(outer, hats[1:], jnp.ones_like(points[:, :1]))

    def evened(_: int | Array, weights: Array) -> Array:
        masses = jnp.matmul(first.T * weights[None], rest, precision=EXACT)
        density = jnp.sum(jnp.matmul(first, masses * shares, precision=EXACT) * rest, axis=1)
        return weights / jnp.where(present, density, 1)

    ends = np.r_[2, np.ones(size - 2), 2]  # a hat at an end of the box is half of one
    shares = functools.reduce(np.multiply.outer, [ends] * len(hats)).reshape(size, -1)
    shares = shares.astype(points.dtype)
    weights = lax.fori_loop(0, _ROUNDS, evened, present.astype(points.dtype))
    return weights / weights.sum()


def _hats(t: Float[Array, " nodes"], present: Array, size: int) -> Float[Array, "nodes size"]:
    low, high = t.min(where=present, initial=np.inf), t.max(where=present, initial=-np.inf)
    place = (t - low) / jnp.where(high > low, high - low, 1) * (size - 1)
    return jnp.maximum(1 - jnp.abs(place[:, None] - jnp.arange(size, dtype=t.dtype)[None]), 0)
