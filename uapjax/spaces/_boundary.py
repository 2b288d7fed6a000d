"""What each node knows of the boundary: whether it is on it, how far it is, and its normal."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np

from .._errors import InputError
from .._types import ArrayT
from ._cells import Cells
from ._simplices import (
    area_vectors,
    corners_of,
    dot,
    length,
    mixed,
    nearest_shares,
    signed_volumes,
    summed_at,
    unit,
)

# The nearest facet is sought among this many for each of its corners, by their centres.
_CANDIDATES = 2
# Far from a long boundary, a search visits much of the tree, which large leaves make cheaper.
_LEAF = 64
# Nodes at a time, which bounds the memory.
_PIECE = 2**12
# A node between corners is on the boundary if it is within this share of a facet's size.
_ON_FACET = 0.2


class Nearest(NamedTuple):
    """For each node, the nearest point of the boundary: its facet's corners, and their shares."""

    corners: Any
    shares: Any

    def of(self, values: ArrayT) -> ArrayT:
        """Values at the nodes, interpolated to these points."""
        return mixed(self.shares, corners_of(values, self.corners))


def nearest_on_boundary(points: ArrayT, cells: Cells) -> Nearest:
    """On a closed curve or surface, which has no boundary, each node stands for itself."""
    xp, facets = points.__array_namespace__(), cells.boundary.facets
    if not len(facets):
        return Nearest(np.arange(len(points))[:, None], xp.ones_like(points[:, :1]))
    search = functools.partial(_nearest_facets, facets=facets)
    if isinstance(points, np.ndarray):
        corners = search(points)
    else:
        result = jax.ShapeDtypeStruct((len(points), facets.shape[1]), facets.dtype)
        fixed = jax.lax.stop_gradient(points)
        corners = jax.pure_callback(search, result, fixed, vmap_method="sequential")
    return Nearest(corners, nearest_shares(corners_of(points, corners), points))


def _nearest_facets(points: Any, facets: np.ndarray) -> np.ndarray:
    from scipy.spatial import KDTree

    points, count = np.asarray(points), min(_CANDIDATES * facets.shape[1], len(facets))
    found = np.full((len(points), facets.shape[1]), -1, facets.dtype)
    found[facets] = facets[:, None]
    inside = np.flatnonzero(found[:, 0] < 0)
    tree = KDTree(corners_of(points, facets).mean(axis=1), _LEAF)
    workers = -1 if len(inside) > _PIECE else 1
    for start in range(0, len(inside), _PIECE):
        some = inside[start : start + _PIECE]
        near = facets[np.ravel(tree.query(points[some], count, workers=workers)[1])]
        corners, origins = corners_of(points, near), corners_of(points, some.repeat(count))
        distances = length(mixed(nearest_shares(corners, origins), corners) - origins)
        best = distances.reshape(-1, count).argmin(axis=1)
        found[some] = near[count * np.arange(len(some)) + best]
    return found


def distances(points: ArrayT, nearest: Nearest) -> ArrayT:
    return length(mixed(nearest.shares, corners_of(points, nearest.corners) - points[:, None]))


def marks(points: ArrayT, cells: Cells, nearest: Nearest) -> ArrayT:
    xp, facets = points.__array_namespace__(), cells.boundary.facets
    numbers = np.arange(len(points))
    on_boundary, between = np.isin(numbers, facets), ~np.isin(numbers, cells.simplices)
    corners = points[nearest.corners]
    near = distances(points, nearest) < _ON_FACET * length(corners[:, -1] - corners[:, 0])
    return xp.astype(xp.asarray(on_boundary | (between & near)), points.dtype)


def normals(points: ArrayT, cells: Cells, nearest: Nearest) -> ArrayT:
    """A surface's own; in a solid, the outward normal at the nearest point of the boundary."""
    if cells.dimensions < points.shape[1]:
        return _surface_normals(points, cells)
    xp, (facets, owners) = points.__array_namespace__(), cells.boundary
    if cells.dimensions == 1:
        centres = xp.concat([points[own.nodes].mean(axis=1) for own in owners])
        vectors = points[facets[:, 0]] - centres
    else:
        sizes = [signed_volumes(corners_of(points, own.simplices)).sum(axis=1) for own in owners]
        vectors = area_vectors(corners_of(points, facets)) * xp.sign(xp.concat(sizes))[:, None]
    return unit(nearest.of(unit(summed_at(facets, vectors, len(points)))))


def _surface_normals(points: ArrayT, cells: Cells) -> ArrayT:
    """Outward on a closed one, and otherwise by the right-hand rule."""
    if cells.dimensions < points.shape[1] - 1:
        raise InputError("A curve in space has no normal; leave 'normal' out of the features.")
    if not cells.oriented:
        raise InputError(
            "The cells of this surface do not all run the same way round, so it has no normals. "
            "Orient them, or leave 'normal' out of the features."
        )
    xp, sums, enclosed = points.__array_namespace__(), 0 * points, 0
    for block in cells.blocks:
        corners = corners_of(points, block.simplices)
        vectors = area_vectors(corners)
        sums = sums + summed_at(block.nodes, vectors.sum(axis=1), len(points))
        enclosed = enclosed + dot(vectors, corners[..., 0, :] - points[None, :1]).sum()
    inward = not len(cells.boundary.facets) and enclosed < 0
    return unit(xp.where(inward, -sums, sums))
