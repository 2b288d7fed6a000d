"""Measures of points, segments, triangles and tetrahedra, in NumPy or in JAX.

Corners come as (..., corners, ndim). All results have finite gradients, even where they are zero.
"""

import itertools
from typing import Any, cast

import jax
import numpy as np

from .._types import ArrayT


def corners_of(points: ArrayT, index: Any) -> ArrayT:
    """`points[index]`, laid out with its first axis innermost, along which NumPy is then quick."""
    if isinstance(points, np.ndarray):
        return np.take(points.T, index.T, axis=1).T
    return points[index]


def _stacked(parts: list[ArrayT]) -> ArrayT:
    """Along a new last axis, which is outermost in memory."""
    xp = parts[0].__array_namespace__()
    return xp.moveaxis(xp.stack(parts), 0, -1)


def dot(a: ArrayT, b: ArrayT) -> ArrayT:
    return sum((a[..., i] * b[..., i] for i in range(1, a.shape[-1])), a[..., 0] * b[..., 0])


def length(vectors: ArrayT) -> ArrayT:
    xp, squares = vectors.__array_namespace__(), dot(vectors, vectors)
    return xp.where(squares > 0, xp.sqrt(xp.where(squares > 0, squares, 1)), 0)


def ratio(a: ArrayT, b: ArrayT) -> ArrayT:
    """a / b, or a where b is zero."""
    return a / b.__array_namespace__().where(b > 0, b, 1)


def unit(vectors: ArrayT) -> ArrayT:
    return ratio(vectors, length(vectors)[..., None])


def summed_at(index: np.ndarray, values: ArrayT, count: int) -> ArrayT:
    """For each of `count` nodes, the sum of the values whose row of `index` names it."""
    xp = values.__array_namespace__()
    repeated = xp.repeat(values, index.shape[1], axis=0)
    if not isinstance(repeated, np.ndarray):
        return jax.ops.segment_sum(repeated, index.ravel(), count)  # pyright: ignore[reportReturnType]
    columns = repeated.reshape(index.size, -1).T
    sums = np.stack([np.bincount(index.ravel(), column, count) for column in columns], axis=1)
    return sums.reshape(count, *values.shape[1:])  # pyright: ignore[reportReturnType]


def area_vectors(corners: ArrayT) -> ArrayT:
    """For segments in a plane or triangles in space: the normal, times the length or the area."""
    edges = corners[..., 1:, :] - corners[..., :1, :]
    if corners.shape[-1] == 2:
        return _stacked([edges[..., 0, 1], -edges[..., 0, 0]])
    a, b = edges[..., 0, :], edges[..., 1, :]
    pairs = (1, 2), (2, 0), (0, 1)
    return _stacked([a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in pairs]) / 2


def signed_volumes(corners: ArrayT) -> ArrayT:
    """For triangles in a plane or tetrahedra: positive if they are right-handed."""
    last = corners[..., -1, :] - corners[..., 0, :]
    product = dot(area_vectors(corners[..., :-1, :]), last)
    return -product / 2 if corners.shape[-1] == 2 else product / 3


def cell_volumes(corners: ArrayT) -> ArrayT:
    """From the corners of each cell's simplices: (cells, simplices, corners, ndim).

    In a cell that is not convex, some are turned over, and cancel what others cover outside it.
    """
    xp, (count, ndim) = corners.__array_namespace__(), corners.shape[-2:]
    if count == 2:
        return xp.sum(length(corners[..., 1, :] - corners[..., 0, :]), axis=1)
    if count > ndim:
        return xp.abs(signed_volumes(corners).sum(axis=1))
    vectors = area_vectors(corners)
    sides = xp.sign(dot(vectors, vectors.sum(axis=1, keepdims=True)))
    return xp.abs((sides * length(vectors)).sum(axis=1))


def nearest_shares(corners: ArrayT, points: ArrayT) -> ArrayT:
    """The barycentric coordinates of the point of each simplex that is nearest to a given one."""
    xp, count = corners.__array_namespace__(), corners.shape[-2]
    offsets = corners - points[..., None, :]
    if count == 1:
        return xp.ones_like(offsets[..., 0])
    options = [_on_edge(offsets, i, j) for i, j in itertools.combinations(range(count), 2)]
    if count == 3:
        inside = _in_plane(offsets)
        options.append(xp.where(xp.all(inside >= 0, axis=-1, keepdims=True), inside, options[0]))
    best, least = options[0], np.inf
    for shares in options:
        gap = mixed(shares, offsets)
        square = dot(gap, gap)
        best, least = xp.where((square < least)[..., None], shares, best), xp.minimum(square, least)
    return cast(ArrayT, best)


def mixed(shares: ArrayT, corners: ArrayT) -> ArrayT:
    """Values at the corners, interpolated to a point with these barycentric coordinates."""
    return dot(shares[..., None, :], corners.swapaxes(-1, -2))


def _on_edge(offsets: ArrayT, first: int, second: int) -> ArrayT:
    xp, start = offsets.__array_namespace__(), offsets[..., first, :]
    edge = offsets[..., second, :] - start
    along = xp.clip(ratio(-dot(start, edge), dot(edge, edge)), 0, 1)
    shares = {first: 1 - along, second: along}
    return _stacked([shares.get(i, 0 * along) for i in range(offsets.shape[-2])])


def _in_plane(offsets: ArrayT) -> ArrayT:
    """The barycentric coordinates of the origin's projection onto each triangle's plane."""
    start = offsets[..., 0, :]
    a, b = unit(offsets[..., 1, :] - start), unit(offsets[..., 2, :] - start)
    cosine, along_a, along_b = dot(a, b), -dot(start, a), -dot(start, b)
    s = ratio(along_a - cosine * along_b, (1 - cosine**2) * length(offsets[..., 1, :] - start))
    t = ratio(along_b - cosine * along_a, (1 - cosine**2) * length(offsets[..., 2, :] - start))
    return _stacked([1 - s - t, s, t])
