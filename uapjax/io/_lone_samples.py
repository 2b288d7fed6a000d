"""Telling whether a file is one sample, with no axis for samples, when nobody has said."""

import math
from collections.abc import Sequence

import numpy as np

from .._errors import InputError
from ._request import Wanted
from ._sides import in_each_file
from ._slabs import select

# Rows change smoothly if neighbours differ by this share of what unrelated rows would, squared.
_SMOOTH = 0.4
# With fewer rows than this, chance can make them look smooth.
_FEWEST_ROWS = 8
_ENOUGH_ROWS, _MOST_ROWS, _MOST_FILES, _MOST_POINTS = 128, 512, 8, 32


def are_lone(sides: Sequence[list[Wanted]], mesh: bool) -> bool:
    """A trajectory or a mesh shows it by its axes. Other arrays do only in a set of files."""
    arrays = [wanted for side in sides for wanted in side]
    if all(own.request.file.is_table and not own.request.like for own in arrays):
        _check_columns(arrays)
    if any(own.request.like or own.entry.fixed or own.entry.dimensions for own in arrays):
        return False
    largest = max(arrays, key=lambda own: (len(own.entry.shape), math.prod(own.entry.shape)))
    request, shape = largest.request, largest.entry.shape
    has_time = bool(request.trajectories)
    if len(shape) == 2 + bool(has_time and request.channels) and (has_time or mesh):
        return True
    if not all(own.request.others for own in arrays) or shape[:1] <= (1,) or mesh:
        return False
    if _shapes_say_so(sides, largest):
        return True
    if not any(_is_smooth(own) for own in arrays if len(own.entry.shape) == len(shape)):
        return False
    if len(shape) >= 2 + has_time and len(set(shape[has_time:])) == 1:
        return True
    raise InputError(
        f"In {request.file.path}, {largest.name!r} has shape {shape} and changes smoothly along "
        "its first axis, which may not count samples. If each file is one sample, add "
        "--sample-axis none; otherwise, --sample-axis first."
    )


def _check_columns(arrays: Sequence[Wanted]) -> None:
    """Refuse a set of tables that seem to have a row for each point, and not for each sample."""
    if all(own.request.others and len(own.entry.shape) == 1 and _is_smooth(own) for own in arrays):
        raise InputError(
            f"The columns of {arrays[0].request.file.path} change smoothly from row to row. If "
            "each file is one sample, add --sample-axis none, and name the column of its points "
            "with --coordinates; otherwise, add --sample-axis first."
        )


def _shapes_say_so(sides: Sequence[list[Wanted]], largest: Wanted) -> bool:
    """Whether the arrays are all vectors, have coordinates for every axis, or share no first."""
    inputs = [own for own in sides[0] if math.prod(own.entry.shape) > 1]  # the rest are constants
    shapes = [own.entry.shape for own in inputs + [own for side in sides[1:] for own in side]]
    ranks = {sum(size > 1 for size in shape) for shape in shapes}
    if max(ranks) == 1 or len(largest.request.arrangement.coordinates) == len(largest.entry.shape):
        return True
    return len(ranks) > 1 and len({shape[:1] for shape in shapes}) > 1


def _is_smooth(wanted: Wanted) -> bool:
    """Whether neighbours along the first axis are far more alike than unrelated samples are."""
    ratios, seen = [], 0
    for own in in_each_file(wanted, _MOST_FILES):
        shape = own.entry.shape
        if shape[:1] < (_FEWEST_ROWS,) or not np.can_cast(own.entry.stored.dtype, complex):
            return False
        points = [range(0, size, -(-size // _MOST_POINTS)) for size in shape[1:]]
        rows = select(own.entry, range(len(shape)), [range(shape[0])[:_MOST_ROWS], *points])[:]
        rows = np.nan_to_num(np.real(rows).astype(float), posinf=0, neginf=0)
        rows /= np.abs(rows).max() or 1
        if spread := 2 * rows.var(axis=0).mean():
            ratios.append(np.mean(np.diff(rows, axis=0) ** 2) / spread)
        if (seen := seen + len(rows)) >= _ENOUGH_ROWS:
            break
    return bool(ratios and np.mean(ratios) < _SMOOTH)
