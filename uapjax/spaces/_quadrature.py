"""Quadrature weights for scattered nodes, estimated from where they lie."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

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
    cells, hats = _hats(points, present, size)
    ends = np.r_[2, np.ones(size - 2), 2]  # a hat at an end of the box is half of one
    shares = functools.reduce(np.multiply.outer, [ends] * points.shape[1]).ravel()
    strides = size ** np.arange(points.shape[1])
    corners = np.array(list(itertools.product((0, 1), repeat=points.shape[1]))) @ strides[::-1]

    def evened(_: int | Array, weights: Array) -> Array:
        by_cell = jax.ops.segment_sum(hats * weights[:, None], cells, len(shares))
        masses = sum(jnp.roll(by_cell[:, i], corner) for i, corner in enumerate(corners))
        masses = masses * shares.astype(points.dtype)
        around = jnp.stack([jnp.roll(masses, -corner) for corner in corners], axis=1)
        return weights / jnp.where(present, jnp.sum(around[cells] * hats, axis=1), 1)

    weights = lax.fori_loop(0, _ROUNDS, evened, present.astype(points.dtype))
    return weights / weights.sum()


def _hats(
    points: Float[Array, "nodes ndim"], present: Array, size: int
) -> tuple[Int[Array, " nodes"], Float[Array, "nodes corners"]]:
    """The lattice's cell that each node is in, and the value there of each corner's hat."""
    cells, hats = jnp.zeros(len(points), int), jnp.ones_like(points[:, :1])
    for t in points.T:
        low, high = t.min(where=present, initial=np.inf), t.max(where=present, initial=-np.inf)
        place = (t - low) / jnp.where(high > low, high - low, 1) * (size - 1)
        cell = jnp.clip(jnp.floor(place), 0, size - 2)
        both = jnp.stack([1 - (place - cell), place - cell], axis=1)
        cells = cells * size + cell.astype(int)
        hats = (hats[:, :, None] * both[:, None, :]).reshape(len(points), -1)
    return cells, hats
