"""Interpolation between scattered points, which may lie on a curve or a surface."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

# Neighbours are sought in this many of the nearest boxes, for this many points at a time.
_BOXES, _PIECE = 8, 1024
# As shares of the squared radius of a neighbourhood: where the weights level off near a node, and
# where they reach zero.
_CORE, _RIM = 1e-8, 1.1
# A direction with under this share of the neighbours' variance gets no slope, as across a surface.
_FLAT, _REFINEMENTS = 1e-3, 3


@jax.jit
def interpolate_scattered(
    values: Float[Array, "nodes channels"],
    points: Float[Array, "nodes ndim"],
    onto: Float[Array, "others ndim"],
    reach: float | Float[Array, ""] = math.inf,
) -> Float[Array, "others channels"]:
    """Values at other points, by a linear fit to the nearest nodes with singular weights.

    It is exact at the nodes and for linear functions, and differentiable in all three arrays.
    Nodes with NaN in their coordinates or values are left out. The result is NaN at a point with
    NaN, and at one that is further from the nodes than both `reach` and the nearest ones' extent.

    >>> points = jnp.array([[0.0, 0], [1, 0], [0, 1], [1, 1]])
    >>> print(interpolate_scattered(4 * points[:, :1], points, jnp.array([[0.25, 0.6]])).round(3))
    [[1.]]
    """
    present = ~(jnp.isnan(points).any(axis=1) | jnp.isnan(values).any(axis=1))
    points, values = (jnp.where(present[:, None], u, 0) for u in (points, values))
    count = 4 + 2 ** (1 + min(points.shape[1], 4))
    members, placed = _boxes(lax.stop_gradient(points), present, count)
    size = members.shape[1]
    placed = jnp.moveaxis(placed, -1, 0)  # a short last axis would be slow
    lower = jnp.min(placed, axis=2)
    upper = jnp.max(jnp.where(jnp.isinf(placed), -np.inf, placed), axis=2)

    def at(point: Array) -> Array:
        fixed = lax.stop_gradient(point)[:, None]
        gaps = jnp.maximum(jnp.maximum(lower - fixed, fixed - upper), 0)
        boxes = _least(_squared_lengths(gaps), _BOXES)
        squares = _squared_lengths(placed[:, boxes].reshape(len(point), -1) - fixed)
        nearest = _least(squares, count)
        nodes = members[boxes[nearest // size], nearest % size]
        exists = jnp.isfinite(squares[nearest])
        offsets = jnp.where(exists[:, None], points[nodes] - points[nodes[:1]], 0)
        shares = _shares(offsets, point - points[nodes[0]], exists)
        value = jnp.sum(shares[:, None] * values[nodes], axis=0)
        limit = jnp.maximum(jnp.max(jnp.sum(offsets**2, axis=1)), reach**2)
        return jnp.where(exists[0] & (squares[nearest[0]] <= limit), value, np.nan)

    wanted = ~jnp.isnan(onto).any(axis=1, keepdims=True)
    spare = -len(onto) % min(_PIECE, len(onto))
    padded = jnp.pad(jnp.where(wanted, onto, 0), [(0, spare), (0, 0)])
    found = lax.map(at, padded, batch_size=min(_PIECE, len(onto)))
    return jnp.where(wanted, found[: len(onto)], np.nan)


def _squared_lengths(vectors: Float[Array, "ndim size"]) -> Float[Array, " size"]:
    return sum((own**2 for own in vectors[1:]), vectors[0] ** 2)


def _least(values: Float[Array, " size"], most: int) -> Int[Array, " least"]:
    found = lax.top_k(-values.astype(np.float32), min(most, len(values)))
    # Otherwise XLA merges later slices into it, and then sorts all the values.
    return lax.optimization_barrier(found)[1]


def _boxes(
    points: Float[Array, "nodes ndim"], present: Bool[Array, " nodes"], fewest: int
) -> tuple[Int[Array, "boxes size"], Float[Array, "boxes size ndim"]]:
    """The leaves of a k-d tree: their nodes' numbers, and coordinates that are infinite if absent.

    A search looks at every box and then into some, so each takes about √nodes steps.
    """
    size = max(fewest, math.sqrt(len(points) / _BOXES))
    levels = max(0, math.floor(math.log2(len(points) / size)))
    spare, boxes = -len(points) % 2**levels, 2**levels
    placed = jnp.where(present[:, None], points, np.inf)
    placed = jnp.pad(placed, [(0, spare), (0, 0)], constant_values=np.inf)
    places = jnp.arange(len(placed), dtype=np.int32)

    def halve(level: Array, order: Array) -> Array:
        groups, own = places // (len(placed) >> level), placed[order]
        upper = jax.ops.segment_max(jnp.where(jnp.isinf(own), -np.inf, own), groups, boxes)
        widest = jnp.argmax(upper - jax.ops.segment_min(own, groups, boxes), axis=1)
        return lax.sort((groups, own[places, widest[groups]], order), num_keys=2)[2]

    members = lax.fori_loop(0, levels, halve, places).reshape(boxes, -1)
    return jnp.minimum(members, len(points) - 1), placed[members]


def _shares(
    offsets: Float[Array, "near ndim"], point: Float[Array, " ndim"], exists: Bool[Array, " near"]
) -> Float[Array, " near"]:
    """Each neighbour's share in the value at a point. Both are measured from the nearest."""
    squares = jnp.where(exists, jnp.sum((offsets - point[None]) ** 2, axis=1), 0)
    radius = jnp.max(squares)
    squares = squares / jnp.where(radius > 0, radius, 1)
    weights = jnp.where(exists, ((_RIM - squares) / (squares + _CORE)) ** 2, 0)
    weights = weights / jnp.sum(weights)
    centre = jnp.sum(weights[:, None] * offsets, axis=0)
    offsets, point = offsets - centre[None], point - centre
    variance = jnp.sum(weights[:, None] * offsets**2)
    scale = lax.rsqrt(lax.stop_gradient(jnp.where(variance > 0, variance, 1)))
    offsets, point = scale * offsets, scale * point
    covariance = jnp.sum(weights[:, None, None] * offsets[:, :, None] * offsets[:, None], axis=0)
    inverse = _inverse(covariance + _FLAT * jnp.eye(len(point), dtype=point.dtype))
    solution = jnp.zeros_like(point)
    for _ in range(_REFINEMENTS):  # each takes out more of the bias that `_FLAT` brings
        solution = jnp.sum(inverse * (point + _FLAT * solution)[None], axis=1)
    return weights * (1 + jnp.sum(offsets * solution[None], axis=1))


def _inverse(matrix: Float[Array, "size size"]) -> Float[Array, "size size"]:
    """Of a small positive definite matrix, by elimination, so that an export needs no LAPACK."""
    size = len(matrix)
    rows = jnp.concat([matrix, jnp.eye(size, dtype=matrix.dtype)], axis=1)
    for i in range(size):
        pivot = rows[None, i] / rows[i, i]
        rows = jnp.where(np.arange(size)[:, None] == i, pivot, rows - rows[:, i, None] * pivot)
    return rows[:, size:]
