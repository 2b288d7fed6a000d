"""A table's first row: whether it is a header, and the coordinates in its names."""

import re
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from ..._errors import InputError
from ._cells import is_word, to_coordinates, to_number

ID = re.compile(r"|unnamed: 0|(.*[ _.])?(id|date|name)|index|sample|subject|station", re.I)
_NUMBERED = re.compile(
    r"""(?P<word> \D*? ) [ _.]?
    (?P<number> (?:(?<![^\W_])-)? \d+ (?:[.,]\d+)? (?:[eE][-+]?\d+)? )
    (?P<unit> \D* | \s*[(\[].* | \s1/\D+ | \s?[^\W\d_]+[-−^]+\d | \s\D+[23] )""",
    re.VERBOSE,
)


def split_names(names: list[str], decimal: str) -> tuple[list[str], np.ndarray]:
    """The curve that each column belongs to, and its coordinate there, which is NaN for none.

    >>> curves, points = split_names(["0.5", "X12", "u_-1.5", "850 cm-1", "06:30"], ".")
    >>> curves, points.tolist()
    (['curve', 'X', 'u', 'cm-1', 'curve'], [0.5, 12.0, -1.5, 850.0, 6.5])
    """
    curves, points = ["curve"] * len(names), to_coordinates(names, decimal)
    for i in np.flatnonzero(np.isnan(points)):
        if parts := _NUMBERED.fullmatch(names[i]):
            words = parts["word"].strip(" _.=(["), parts["unit"].strip(" _.()[]")
            curves[i] = " ".join(words).strip() or "curve"
            points[i] = float(parts["number"].replace(",", "."))
    return curves, points


def past_midnight(hours: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """Times of day, counted on past 24 if that puts each sample's times in order.

    >>> past_midnight(np.array([22, 23, 0, 1]), samples=np.zeros(4)).tolist()
    [22, 23, 24, 25]
    """
    times = np.unique(hours)
    after_longest_pause = times[np.diff(times, prepend=times[-1] - 24).argmax()]
    for direction in (1, -1):
        for start in (0, after_longest_pause, hours[0], hours[-1]):
            shifted = np.where(hours < start, hours + 24, hours)
            if not (direction * pd.Series(shifted).groupby(samples).diff() < 0).any():
                return shifted
    return hours


def require_header(rows: Sequence[Sequence[Any]], decimal: str | None, source: str) -> bool:
    """As `has_header`, but in doubt the user is asked."""
    if (found := has_header(rows, decimal)) is None:
        raise InputError(
            f"{source}: {str(rows[0][0])!r} starts what could be a header or a sample. Say which "
            "with --header or --no-header (`header=` in Python)."
        )
    return found


def has_header(rows: Sequence[Sequence[Any]], decimal: str | None) -> bool | None:
    """Whether the first of these rows names the columns; None if that is unclear."""
    top, *rest = rows
    if not rest:
        return all(map(is_word, top))
    values = np.array([[to_number(cell, decimal or ".") for cell in row] for row in rows])
    has_numbers = np.isfinite(values[1:]).any(axis=0)
    numeric = np.isfinite(values[0]) & has_numbers
    names = [str(cell) for cell in compress(top, has_numbers & ~numeric) if is_word(cell)]
    is_damaged_number = len(names) == 1 < numeric.sum() and re.search(r"^#.|\d[.,]\d", names[0])
    if names and not is_damaged_number:
        return True
    if not numeric.any():  # all text, as in a file of labels, where no name occurs again
        return not any(name == cell for row in rest for name, cell in zip(top, row, strict=True))
    below = [row[0] for row in rest]
    is_index = is_count(values[1:, 0]) or all(map(is_word, below))
    if is_index and ID.fullmatch(str(top[0])) and top[0] not in below:
        return True
    return bool(numeric.sum() > 1) and _are_coordinates(values[0, numeric], values[1:, numeric])


def is_count(values: np.ndarray) -> bool:
    return bool(values[0] in (0, 1) and np.all(np.diff(values) == 1))


def _are_coordinates(first: np.ndarray, rest: np.ndarray) -> bool | None:
    """Whether a row of numbers is spaced, ordered or sized unlike the rest; None if unclear."""
    ordered, low, high = _ordered(first), np.nanmin(rest, axis=0), np.nanmax(rest, axis=0)
    unlike = len(rest) >= 5 and np.mean((first < 2 * low - high) | (first > 2 * high - low)) > 0.5
    if _even(np.sort(first)) and np.mean(_even(rest)) < 0.5:
        return True
    if ordered and (unlike or (len(first) > 7 and np.mean(_ordered(rest)) < 0.05)):
        return True
    return None if ordered or unlike else False


def _ordered(rows: np.ndarray) -> np.ndarray:
    return np.all(np.diff(rows) > 0, axis=-1) | np.all(np.diff(rows) < 0, axis=-1)


def _even(rows: np.ndarray) -> np.ndarray:
    steps = np.diff(rows)
    return (np.ptp(steps, axis=-1) < 0.05 * np.abs(steps.mean(axis=-1))) & (steps.shape[-1] > 1)
