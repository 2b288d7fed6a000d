"""Moving a file's samples onto the grid of the other files, on the host and as they are read."""

import numpy as np

from ..._host import Samples, mapped
from ...spaces import Axis, Grid, Space, nearest_points
from ...spaces._local import interpolation_weights


def resampled(samples: Samples, space: Space, grid: Grid) -> Samples:
    """Samples or trajectories in `space`, on another grid over its box."""
    if space.grid == grid:
        return samples
    first = samples.ndim - grid.ndim - (space.channel_axis == "last")

    def move(u: np.ndarray) -> np.ndarray:
        for axis, (old, new) in enumerate(zip(space.grid.axes, grid.axes, strict=True), first):
            if old != new:
                u = np.moveaxis(_interpolated(np.moveaxis(u, axis, -1), old, new), -1, axis)
        return u

    return mapped(move, samples, spans=samples.ndim > 1 + len(space.shape))


def thinned(samples: Samples, space: Space, grid: Grid) -> Samples:
    """As `resampled`, but with NaN at all but the points that are nearest to the samples' own."""
    kept = nearest_points(space.grid, grid)
    kept = kept[..., None] if space.channel_axis == "last" else kept
    return mapped(lambda u: np.where(kept, u, np.float32(np.nan)), resampled(samples, space, grid))


def _interpolated(u: np.ndarray, old: Axis, new: Axis) -> np.ndarray:
    """Along the last axis. Masks, classes and places beside NaN take the nearest point's value."""
    index, weights = interpolation_weights(old, new.points)
    nearest = u[..., index[np.arange(new.size), weights.argmax(axis=1)]]
    if u.dtype.kind not in "fc":
        return nearest
    smooth = sum(u[..., i] * weight for i, weight in zip(index.T, weights.T, strict=True))
    return np.where(np.isnan(smooth), nearest, smooth).astype(u.dtype)
