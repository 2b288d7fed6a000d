"""Recognising periodic axes: the samples run on from the last point to the first as elsewhere."""

import math
from collections.abc import Sequence

import numpy as np

from ..._host import Samples, Stored, spread
from .._axis import Axis
from .._grid import Grid
from .._mesh import Domain
from ._space import Space

# At most this many samples are looked at, and about this many values.
_SAMPLES = 256
_VALUES = 2**21
# It takes this many lines along an axis to tell, each with this many points.
_FEWEST_LINES = 4
_FEWEST_POINTS = 8
# The seam is compared with this many points on either side.
_NEAR = 4
# Differences across the seam are at most this many times those beside it.
_ALIKE = 1.5
# A step that is less than this share of its neighbours shows a repeated end point.
_REPEATED = 0.3
# Ends that vary by less than this share of the inside are fixed by a boundary condition.
_PINNED = 0.25
# Samples whose neighbours differ by this share of what distant points do are too rough to tell.
_ROUGH = 0.7


def periodic_grids(given: Sequence[tuple[Space[Domain], Samples]], placed: bool) -> list[Domain]:
    """Their grids, periodic on each axis where some channel is clearly so, and none is not.

    Axes are matched from the last. Points that a file has `placed` stay where they are.
    """
    votes: dict[int, set[bool | None]] = {}
    for space, samples in given:
        if space.grid.axes and samples.dtype.kind in "biufc":
            fields = _some_fields(space, samples)
            for back, axis in enumerate(space.grid.axes[::-1], 2):
                lines = np.moveaxis(fields, (-1, -back), (0, 1))
                found = {False} if axis.irregular else set(map(_is_periodic, lines))
                votes.setdefault(back, set()).update(found)
    wrapping = [back for back, own in votes.items() if True in own and False not in own]

    def changed(grid: Domain) -> Domain:
        backs = range(len(grid.axes) + 1, 1, -1)
        axes = zip(grid.axes, backs, strict=True)
        new = [_wrapped(axis, placed) if back in wrapping else axis for axis, back in axes]
        return Grid(*new) if new else grid

    return [changed(space.grid) for space, _ in given]


def periodic_space(
    space: Space, samples: Samples, *, placed: bool = False, bounded: bool = False
) -> Space:
    """The space of these functions or trajectories, periodic on the axes where they are.

    If they are `bounded`, as boundary values imply, not all axes become periodic.
    """
    grid = periodic_grids([(space, samples)], placed)[0]
    if bounded and all(axis.periodic for axis in grid.axes):
        return space
    return space.on(Grid(*grid.axes))


def _some_fields(space: Space[Domain], samples: Samples) -> np.ndarray:
    """A few samples or, of trajectories, frames."""
    most = max(_VALUES // math.prod(space.shape), 2 * _FEWEST_LINES)
    rows = spread(len(samples), min(most, _SAMPLES))
    if samples.ndim == 1 + len(space.shape):
        return space.to_field(samples[rows]).astype(float)
    span = slice(0, None, math.ceil(samples.shape[1] * len(rows) / most))
    if isinstance(samples, Stored):
        frames = np.concatenate([samples.window([row], span) for row in rows])
    else:
        frames = samples[rows, span]
    return space.to_field(frames.reshape(-1, *space.shape)).astype(float)


def _is_periodic(u: np.ndarray) -> bool | None:
    """For one channel, as (points, samples, *other axes). None if it cannot tell."""
    if len(u) < _FEWEST_POINTS or u[0].size < _FEWEST_LINES:
        return None
    u = u / (np.fmax.reduce(np.abs(u), axis=None) or 1)
    variation = _sizes(np.diff(u, axis=1)) if u.shape[1] > 1 else _sizes(u)
    distant = _sizes((u[1:] - u[:1])[None])[0]
    around = np.concatenate([u[-_NEAR:], u[:_NEAR]])
    steps = _sizes(np.diff(around, axis=0))
    if not (np.fmax.reduce(variation) > 1e-6 * distant > 0 and np.isfinite(steps).all()):
        return None  # such as a coordinate, or a number that is spread over the grid
    seam, beside = steps[_NEAR - 1], np.delete(steps, _NEAR - 1)
    if (
        variation[[0, -1]].min() < _PINNED * np.nanmedian(variation)
        or seam <= _REPEATED * beside.min()
        or _breaks(around)
        or _breaks(np.diff(around, axis=1))  # steps that all samples share must not hide a jump
    ):
        return False
    return True if seam < _ROUGH * distant else None


def _breaks(around: np.ndarray) -> bool:
    """Whether the step or the bend in the middle of these points exceeds those beside it."""
    if not around.size:
        return False
    for order in (1, 2):
        sizes, across = _sizes(np.diff(around, order, axis=0)), np.arange(_NEAR - order, _NEAR)
        if sizes[across].max() > _ALIKE * np.delete(sizes, across).max():
            return True
    return False


def _sizes(u: np.ndarray) -> np.ndarray:
    """The mean absolute value at each point; NaN where there are only gaps."""
    rows = np.abs(u).reshape(len(u), -1)
    with np.errstate(invalid="ignore"):
        return np.nansum(rows, axis=1) / np.sum(~np.isnan(rows), axis=1)


def _wrapped(axis: Axis, placed: bool) -> Axis:
    if axis.periodic:
        return axis
    if not placed:
        return Axis(axis.size, "periodic", axis.bounds)
    first, last = axis.points[[0, -1]].tolist()
    digits = 6 - math.ceil(math.log10(last - first))
    period = (last - first) * axis.size / (axis.size - 1)
    return Axis(axis.size, "periodic", (round(first, digits), round(first + period, digits)))
