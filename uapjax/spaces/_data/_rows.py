"""Telling a row of unrelated numbers from a curve, when nobody has said which an array is."""

import dataclasses

import numpy as np

from ..._host import Samples, parts, subset
from .._grid import Grid
from ._space import Space

# This many samples are looked at.
LOOKED_AT = 512
# A column with fewer values than this tells nothing.
_FEWEST = 5
# Neighbouring columns are unrelated if their correlation is typically below this.
_RELATED = 0.5
# Up to this length, a row of unrelated columns is numbers whatever their sizes.
_SHORT = 16
# Below this length, related columns are too few to show that their sizes change smoothly.
_VERY_SHORT = 8
# No curve changes its size by this factor between neighbours that are unrelated.
_JUMP = 10
# Nor by this factor between neighbours that are related.
_LEAP = 100


def is_row(samples: Samples, likely_curve: bool) -> bool:
    """Whether samples with one axis are separate numbers, which each need their own scaling.

    `likely_curve` says that there is other evidence for a curve, such as a function of the same
    length beside it. Then only a jump in size between neighbours makes it a row.
    """
    rows = np.concatenate(list(parts(subset(samples, slice(LOOKED_AT)))))
    rows = (np.real(rows) + np.imag(rows)).astype(float).reshape(len(rows), -1)
    seen = np.isfinite(rows).sum(axis=0) >= _FEWEST
    columns = np.ma.masked_invalid(rows[:, seen])
    if not columns.filled(0).any():
        return False
    columns = columns / np.abs(columns).max()
    mean = np.asarray(columns.mean(axis=0))
    deviation = np.where(np.ma.ptp(columns, axis=0) > 0, columns.std(axis=0), 0)
    varying, steps = deviation > 0, np.abs(np.diff(mean))
    if not varying.any():
        return False
    standard = (columns - mean)[:, varying] / deviation[varying]
    correlations = np.abs((standard[:, 1:] * standard[:, :-1]).mean(axis=0)).compressed()
    length, sizes = rows.shape[1], deviation[varying]
    if correlations.size and np.median(correlations) >= _RELATED:
        if length < _VERY_SHORT and not likely_curve:
            return max(_range(sizes), _largest_jump(deviation, steps)) > _LEAP
        inner = _unpinned(deviation) if length >= _VERY_SHORT else deviation
        inner = inner[inner > 0]
        return _largest_jump(inner, 0) > _LEAP if length <= _SHORT else _zigzags(inner)
    if not likely_curve and (length <= _SHORT or _range(_unpinned(sizes)) > _LEAP):
        return True
    return _largest_jump(deviation, steps) > _JUMP


def _unpinned(deviation: np.ndarray) -> np.ndarray:
    """Without an end that varies less than its neighbour, as a curve's may up to rounding."""
    if len(deviation) < 3:
        return deviation
    first, last = int(deviation[0] < deviation[1]), int(deviation[-1] < deviation[-2])
    return deviation[first : len(deviation) - last]


def _range(sizes: np.ndarray) -> float:
    return float(sizes.max() / sizes.min())


def _zigzags(sizes: np.ndarray) -> bool:
    """Whether most neighbours differ by a jump, and not all in the same direction."""
    ratios = sizes[1:] / sizes[:-1]
    up, down = ratios > _JUMP, ratios < 1 / _JUMP
    return bool(up.any() and down.any() and np.mean(up | down) > 0.5)


def _largest_jump(deviation: np.ndarray, steps: np.ndarray | float) -> float:
    """The most that a column's deviation is exceeded by its neighbour's, or by the step to it."""
    both = np.stack([deviation[1:], deviation[:-1]])
    least = np.where(both > 0, both, np.inf).min(axis=0)
    return float(np.max(np.maximum(both.max(axis=0), steps) / least, initial=0))


def as_row(space: Space, samples: Samples, gaps: bool | None) -> Space:
    """The space of a curve's values as plain numbers. Any NaN in them is still a gap."""
    return dataclasses.replace(
        space,
        grid=Grid(),
        channels=space.channels * space.grid.size,
        channel_axis="last",
        block=space.shape if len(space.shape) > 1 else (),
        gaps=any(np.isnan(part).any() for part in parts(samples)) if gaps is None else gaps,
    )
