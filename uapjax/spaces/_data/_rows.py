"""Telling a row of unrelated numbers from a curve, when nobody has said which an array is."""

import dataclasses

import numpy as np

from ..._host import Samples, parts, subset
from .._grid import Grid
from ._space import Space

# This many samples are looked at, and with fewer than the second number nothing is concluded.
LOOKED_AT, _FEWEST = 512, 5
# Neighbouring columns are unrelated if their correlation is typically below this.
_RELATED = 0.5
# Up to this length, a row of unrelated columns is numbers whatever their sizes.
_SHORT = 16
# No curve changes its size by these factors between neighbours: unrelated ones, and related ones.
_JUMP, _LEAP = 10, 100


def is_row(samples: Samples, likely_curve: bool) -> bool:
    """Whether samples with one axis are separate numbers, which each need their own scaling.

    `likely_curve` says that there is other evidence for a curve, such as a function of the same
    length beside it. Then only a jump in size between neighbours makes it a row.
    """
    rows = np.real(np.concatenate(list(parts(subset(samples, slice(LOOKED_AT)))))).astype(float)
    rows = rows.reshape(len(rows), -1)
    rows = rows[np.isfinite(rows).all(axis=1)]
    if len(rows) < _FEWEST or not rows.any():
        return False
    rows /= np.abs(rows).max()
    mean, deviation = rows.mean(axis=0), np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), 0)
    varying = deviation > 0
    if not varying.any():
        return False
    standard = (rows - mean)[:, varying] / deviation[varying]
    correlations = np.abs(np.mean(standard[:, 1:] * standard[:, :-1], axis=0))
    short = len(mean) <= _SHORT
    if correlations.size and np.median(correlations) >= _RELATED:
        # A curve may be pinned at its ends, up to rounding.
        inner = deviation[1:-1] if len(mean) >= _SHORT // 2 else deviation
        return short and _largest_jump(inner[inner > 0], 0) > _LEAP
    return (short and not likely_curve) or _largest_jump(deviation, np.abs(np.diff(mean))) > _JUMP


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
