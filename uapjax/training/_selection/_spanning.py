"""A minimum spanning tree of many points, in nearly linear time."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

Points = Float[np.ndarray, "points size"]

# Up to this many points the tree is exact.
_EXACT = 1024
# More are put in several random orders that keep neighbours close, and joined within windows.
# One order parts about 7% of close pairs, so five part one in a million.
_ORDERS, _WINDOW = 5, 64
_WINDOWS_AT_ONCE = 512


class Edges(NamedTuple):
    starts: Int[np.ndarray, " edges"]
    ends: Int[np.ndarray, " edges"]
    lengths: Float[np.ndarray, " edges"]


def spanning_tree(z: Points, shortest: float) -> Edges:
    """The edges from the shortest up. None counts as shorter than `shortest`, which is positive."""
    from scipy.sparse import coo_array, csgraph

    found = [
        _within(z, some)
        for windows in _windows(z)
        for some in np.split(windows, range(_WINDOWS_AT_ONCE, len(windows), _WINDOWS_AT_ONCE))
    ]
    starts, ends, lengths = map(np.concatenate, zip(*found, strict=True))
    once = np.unique(starts * len(z) + ends, return_index=True)[1]
    places = starts[once].astype(np.int32), ends[once].astype(np.int32)
    graph = coo_array((np.maximum(lengths[once], shortest), places), shape=(len(z), len(z)))
    tree = csgraph.minimum_spanning_tree(graph).tocoo()
    order = np.argsort(tree.data, kind="stable")
    return Edges(tree.row[order], tree.col[order], tree.data[order])


def components(count: int, starts: np.ndarray, ends: np.ndarray) -> Int[np.ndarray, " count"]:
    """A number for each of `count` points, which those that the edges connect share."""
    from scipy.sparse import coo_array, csgraph

    places = starts.astype(np.int32), ends.astype(np.int32)
    graph = coo_array((np.ones(len(starts)), places), shape=(count, count))
    return csgraph.connected_components(graph, directed=False)[1].astype(int)


def _windows(z: Points) -> list[Int[np.ndarray, "windows width"]]:
    """Each window shares a point with the next, so that together they connect all."""
    if len(z) <= _EXACT:
        return [np.arange(len(z))[None]]
    generator = np.random.default_rng(0)
    firsts = np.minimum(np.arange(0, len(z) - 1, _WINDOW - 1), len(z) - _WINDOW)
    places = firsts[:, None] + np.arange(_WINDOW)
    return [_ordered(z, np.arange(len(z)), generator)[places] for _ in range(_ORDERS)]


def _ordered(z: Points, rows: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """The rows sorted along a random direction, cut in two, and each part ordered likewise."""
    if len(rows) <= _WINDOW // 2:
        return rows
    rows = rows[np.argsort(z[rows] @ generator.standard_normal(z.shape[1]).astype(z.dtype))]
    halves = np.split(rows, [int(len(rows) * generator.uniform(0.35, 0.65))])
    return np.concatenate([_ordered(z, half, generator) for half in halves])


def _within(z: Points, windows: Int[np.ndarray, "windows width"]) -> Edges:
    """The spanning tree of each window, by Prim's algorithm on all of them at once."""
    points = z[windows].astype(float)
    sizes = np.sum(points**2, axis=2)
    squares = sizes[:, :, None] + sizes[:, None] - 2 * points @ points.swapaxes(1, 2)
    each, newest = np.arange(len(windows)), np.zeros(len(windows), int)
    nearest, source = np.full(windows.shape, np.inf), np.zeros(windows.shape, int)
    waiting, edges = np.ones(windows.shape, bool), []
    for _ in range(windows.shape[1] - 1):
        waiting[each, newest], nearest[each, newest] = False, np.inf
        reached = squares[each, newest]
        closer = waiting & (reached < nearest)
        nearest = np.where(closer, reached, nearest)
        source = np.where(closer, newest[:, None], source)
        newest = nearest.argmin(axis=1)
        start, end = windows[each, source[each, newest]], windows[each, newest]
        shortest: np.ndarray = nearest[each, newest].clip(0)
        edges.append((start, end, np.sqrt(shortest)))
    return Edges(*map(np.concatenate, zip(*edges, strict=True)))
