"""The choice of a grid for a network's hidden layers."""

import functools
import math
from collections.abc import Callable, Sequence

import jax
import numpy as np

from ..spaces import Axis, Grid, Pairs, Sphere, single
from ..spaces._local import coarsening
from ..spaces._regridding import regridding

_SIZES = (16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024)
_LATITUDES = (16, 24, 32, 48, 64, 96, 128, 192, 256)
_SAMPLES, _VALUES = 32, 2**20
# Below this many points a step costs no less. And above this many, an axis is too long to restrict.
_FEWEST, _LONGEST = 64, 2**23
# Restriction across a hole in an uneven axis must not magnify an input more than this.
_MOST_GAIN = 4
# A long run may start on the grid of a shorter one, down to a run of this many steps.
_SHORTEST_RUN = 2000


def hidden_grids(
    data: Pairs, tolerance: float, modes: Sequence[int] | None = None
) -> list[tuple[Grid | None, float]]:
    """Ever finer grids, each with the error of representing the targets there, in deviations.

    The first is the coarsest that holds the `modes`, and whose axes each lose at most `tolerance`
    of the targets' variation. The last is None: the data's own grid.
    """
    grid, inputs = (single(side, "A hidden grid").grid for side in (data.codomain, data.domain))
    if [axis.periodic for axis in grid.axes] != [axis.periodic for axis in inputs.axes]:
        return [(None, 0.0)]
    with jax.ensure_compile_time_eval():
        y = _varying(data, int(np.clip(_VALUES // grid.size, 4, _SAMPLES)))
    allowed, found = tolerance * float(np.std(y, axis=0).mean()), {}
    if isinstance(grid, Sphere):
        found = _hidden_spheres(y, grid, inputs, allowed, modes[0] if modes else 0)
        return [*found.items(), *[(None, 0.0)] * (grid.size <= inputs.size)]
    fewest = _FEWEST ** (1 / grid.ndim)
    ladders = [
        _ladder(inputs.axes[i], axis, least, np.moveaxis(y, i + 1, 0).reshape(axis.size, -1))
        for i, axis in enumerate(grid.axes)
        for least in [max((modes[i] if modes else 0) * (1 + axis.periodic), fewest)]
    ]
    for _ in range(12):
        axes, errors = zip(*(ladder(allowed) for ladder in ladders), strict=True)
        hidden, allowed = Grid(*axes), allowed / 1.5
        if 2 * hidden.size <= inputs.size or grid.size > inputs.size:
            found[hidden] = math.hypot(*errors)
    return [*found.items(), *[(None, 0.0)] * (grid.size <= inputs.size)]


def hidden_grids_for(
    data: Pairs, steps: float | None, modes: Sequence[int] | None
) -> list[tuple[Grid | None, float]]:
    """Those for a run of so many steps.

    A network that starts on the data's own grid has fewer modes and slower steps. So a long run
    rather starts where a shorter one would, and moves to that grid when it needs to.
    """
    grids = hidden_grids(data, tolerance_for(steps), modes)
    if grids[0][0] is None and steps is not None and steps > _SHORTEST_RUN:
        return hidden_grids_for(data, max(steps / 2, _SHORTEST_RUN), modes)
    return grids


def _hidden_spheres(
    y: np.ndarray, sphere: Sphere, inputs: Grid, allowed: float, degrees: int
) -> dict[Grid, float]:
    """Gaussian spheres that hold these degrees, and lose at most `allowed` of the targets `y`."""

    def moved(u: np.ndarray, old: Sphere, new: Sphere) -> np.ndarray:
        even, odd = (rows @ u @ columns.T for rows, columns in regridding(old, new, smooth=True))
        return even + odd

    y, shares, found = np.moveaxis(y, -1, 1), sphere.weights / sphere.weights.sum(), {}
    for size in _LATITUDES:
        coarse = Sphere(size, 2 * size, layout="gaussian")
        if size >= degrees and 2 * coarse.size <= max(inputs.size, sphere.size):
            lost = y - moved(moved(y, sphere, coarse), coarse, sphere)
            error = math.sqrt(np.sum(shares * np.mean(lost**2, axis=(0, 1))))
            # On a box each of two axes may lose as much.
            if error <= math.sqrt(2) * allowed:
                found[coarse] = error
    if sphere.size > inputs.size:
        found[sphere] = 0.0
    return found


def _varying(data: Pairs, count: int) -> np.ndarray:
    """Some targets' channels that vary in space. Numbers may need all of the inputs' detail."""
    (x,), (y,) = data.input_fields(count), data.target_fields(count)
    in_space = lambda u: u[..., np.ptp(u, axis=tuple(range(1, u.ndim - 1))).any(axis=0)]
    if data.codomain.factors[0].constants == y.shape[-1] and x.shape[:-1] == y.shape[:-1]:
        return in_space(x) if in_space(x).size else y
    return in_space(y) if data.codomain.factors[0].constants and in_space(y).size else y


def tolerance_for(steps: float | None) -> float:
    """The share of the targets' variation that a grid may lose. Longer runs learn finer detail."""
    return 0.01 if steps is None else min(0.025 * (800 / steps) ** 0.3, 0.03)


def _ladder(
    given: Axis, axis: Axis, least: float, lines: np.ndarray
) -> Callable[[float], tuple[Axis, float]]:
    """From an allowed error to the coarsest axis within it, and that axis's own error.

    `given` is the inputs' axis, and `axis` the targets', whose values are `lines`.
    """
    finest = given if given.size > axis.size else axis

    @functools.cache
    def rung(size: int) -> tuple[Axis, float]:
        coarse = Axis(size, "periodic" if axis.periodic else "closed", axis.bounds)
        if given.uneven and np.abs(coarsening(given, coarse)[0]).sum(axis=1).max() > _MOST_GAIN:
            return coarse, math.inf
        if size >= axis.size:
            return coarse, 0.0
        down, up = (matrix.astype(lines.dtype) for matrix in coarsening(axis, coarse))
        return coarse, float(np.sqrt(np.mean((lines - up @ (down @ lines)) ** 2)))

    sizes = [size for size in _SIZES if least <= size < min(finest.size, _LONGEST / finest.size)]
    return lambda allowed: next((r for r in map(rung, sizes) if r[1] <= allowed), (finest, 0.0))
