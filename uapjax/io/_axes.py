"""Grid axes from a file's coordinates, a layout, a stride, and the axes that a model knows."""

import dataclasses
import math
from typing import Any

import numpy as np

from .._errors import InputError
from ..spaces import Axis

# Coordinates are printed or stored with few digits; they are right to this share of a cell.
_ROUNDING = 0.01


def rising(points: np.ndarray, size: int, name: str) -> tuple[np.ndarray, bool]:
    """A file's coordinates in rising order, and whether they fell."""
    if points.dtype.kind not in "iuf" or points.size != size or size not in points.shape:
        raise InputError(
            f"An axis of {name!r} has {size} points, but its coordinates have shape "
            f"{points.shape}. Give one vector of numbers for each axis, in the axes' order."
        )
    t = points.ravel().astype(float)
    falling = bool(t[0] > t[-1])
    t = t[::-1] if falling else t
    if not (np.isfinite(t).all() and np.all(np.diff(t) > 0)):
        raise InputError(f"The coordinates of {name!r} must rise or fall throughout; sort them.")
    return t, falling


def axis_at(t: np.ndarray, layout: str) -> Axis:
    """The axis with these points, whose bounds follow from the layout."""
    Axis(len(t), layout)
    step = (t[-1] - t[0]) / (len(t) - 1)
    before, after = {"closed": (0, 0), "centred": (0.5, 0.5)}.get(layout, (0, 1))
    digits = 6 - math.ceil(math.log10(t[-1] - t[0]))
    bounds = round(t[0] - before * step, digits), round(t[-1] + after * step, digits)
    even = Axis(len(t), layout, bounds)
    if _matches(even, t):
        return even
    return Axis.at(t, period=len(t) * step if even.periodic else None)


def axis_within(known: Axis, t: np.ndarray, name: str) -> Axis:
    """These points in a model's interval, which they must cover."""
    if _matches(resized := known.resized(len(t)), t):
        return resized
    cell = (1 + _ROUNDING) * max(np.diff(t).max(), np.diff(known.points).max())
    margins = np.array([t[0] - known.bounds[0], known.bounds[1] - t[-1]])
    outside = cell if known.periodic else _ROUNDING * np.diff(t).min()
    if margins.max() > cell or margins.min() < -outside or margins.sum() <= 0 < known.periodic:
        raise InputError(
            f"The coordinates of {name!r} run from {t[0]:g} to {t[-1]:g}, but the model's run from "
            f"{known.points[0]:g} to {known.points[-1]:g}. Give that interval, in its units."
        )
    t = t if known.periodic else np.clip(t, *known.bounds)
    return dataclasses.replace(resized, uneven=tuple(t.tolist()))


def places_on(axis: Axis, t: np.ndarray) -> Any:
    """Which of an axis's points these are; None unless they all are."""
    places = np.interp(t, axis.points, np.arange(axis.size)).round().astype(int)
    near = np.abs(axis.points[places] - t).max() <= _ROUNDING * np.diff(axis.points).min()
    return places if near and len(set(places)) == len(t) else None


def strided(axis: Axis, stride: int) -> Axis:
    """Every so many of an axis's points, in the same interval."""
    if stride == 1:
        return axis
    t = axis.points[::stride]
    even = Axis(len(t), axis.layout, axis.bounds)
    return even if _matches(even, t) else dataclasses.replace(even, uneven=tuple(t.tolist()))


def _matches(axis: Axis, t: np.ndarray) -> bool:
    return bool(np.abs(axis.points - t).max() <= _ROUNDING * np.diff(t).min())


def shared_times(times: np.ndarray) -> np.ndarray:
    """The times of the first trajectory, if there is a row for each and all keep in step."""
    rows = times.reshape(-1, times.shape[-1])
    elapsed = rows - rows[:, :1]
    step = np.ptp(rows[0]) / max(1, rows.shape[1] - 1)
    if np.abs(elapsed - elapsed[:1]).max() > 5 * _ROUNDING * step:
        raise InputError(
            "The time steps differ by sample. Save the samples with the same times together, in "
            "a file for each set of times."
        )
    return rows[0]


def time_step(t: np.ndarray, known: float | None) -> float | None:
    """The time between states if it is constant, and the `known` one if there is a single state."""
    if len(t) < 2:
        return known
    step = float(t[-1] - t[0]) / (len(t) - 1)
    return step if np.abs(np.diff(t) - step).max() <= 5 * _ROUNDING * step else None
