"""What the axes of arrays are for, where only the other arrays or the values can tell."""

from collections.abc import Sequence

import numpy as np

from ..spaces import Space, blank_fills
from ..spaces._data._layout import component_axis, likely_curve
from ..spaces._data._rows import LOOKED_AT, is_row
from ._functions import Outline, outline
from ._request import Wanted
from ._sides import in_each_file
from ._slabs import select

Sides = Sequence[list[Wanted]]

# A longer axis is a curve's, and its values are not looked at.
_LONGEST_ROW = 4096
# No further file is opened for a look at more samples than this.
_ENOUGH = 64


def with_channel_options(side: list[Wanted]) -> list[Wanted]:
    """One word for the channels of several arrays is for those with the most axes."""
    most = max(len(wanted.entry.shape) for wanted in side)
    return [
        wanted if len(wanted.entry.shape) == most else wanted.asking(given_channels=None)
        for wanted in side
    ]


def with_states(sides: Sides) -> list[list[Wanted]]:
    """A stated axis of time is for the arrays with the most axes. The others have none."""

    def rank(wanted: Wanted) -> int:
        return len(wanted.entry.shape) - bool(wanted.request.channels)

    most = max(rank(wanted) for side in sides for wanted in side)
    return [
        [own if rank(own) == most else own.rearranged(time_axis=None) for own in side]
        for side in sides
    ]


def with_components(sides: Sides) -> list[list[Wanted]]:
    """If a side has arrays of several shapes, a short axis beyond another field's is channels."""
    outlines = [[outline(wanted) for wanted in side] for side in sides]
    shapes = [own.space.shape for side in outlines for own in side]
    if all(len({own.space.shape for own in side}) == 1 for side in outlines):
        return list(sides)

    def settled(wanted: Wanted, own: Outline) -> Wanted:
        end = component_axis(own.space.shape, shapes)
        if end is None or own.space.channel_axis or (own.has_time and end == "first"):
            return wanted
        axis = own.order[-1 if end == "last" else 1 + own.apart]
        return wanted if _has_points(wanted, own, axis) else wanted.asking(given_channels=end)

    return [list(map(settled, *pair)) for pair in zip(sides, outlines, strict=True)]


def with_rows(sides: Sides, guessed: Sequence[bool]) -> list[list[Wanted]]:
    """Rows of unrelated numbers are told from curves, on the sides that are to be `guessed`."""
    outlines = [[outline(wanted) for wanted in side] for side in sides]
    spaces = [own.space for side in outlines for own in side]

    def settled(wanted: Wanted, own: Outline) -> Wanted:
        others = [space for space in spaces if space is not own.space]
        return wanted.asking(row=True) if _is_row(wanted, own, others) else wanted

    return [
        list(map(settled, side, own)) if guess else side
        for side, own, guess in zip(sides, outlines, guessed, strict=True)
    ]


def _is_row(wanted: Wanted, own: Outline, others: Sequence[Space]) -> bool:
    space, entry, request = own.space, own.entry, wanted.request
    if space.grid.ndim != 1 or space.array_channels != 1 or space.grid.size > _LONGEST_ROW:
        return False
    if own.has_time or request.channels or entry.channels:
        return False
    axis = own.order[1 + (space.channel_axis == "first")]
    if _has_points(wanted, own, axis) or not np.can_cast(entry.stored.dtype, complex):
        return False
    shapes = [other.grid.shape for other in others]
    stated = bool(request.layouts) and not any(shapes)
    values = _first_samples(wanted)
    return values is not None and is_row(values, likely_curve(space.grid.size, shapes, stated))


def _first_samples(wanted: Wanted) -> np.ndarray | None:
    """Enough to tell a row by, from as many files as that takes. None if they differ in length."""
    found = []
    for own in map(outline, in_each_file(wanted, _ENOUGH)):
        samples, *rest = (range(own.entry.shape[i]) for i in own.order)
        found.append(select(own.entry, own.order, [samples[:LOOKED_AT], *rest])[:])
        if found[-1].shape[1:] != found[0].shape[1:]:
            return None
        if sum(map(len, found)) >= _ENOUGH:
            break
    return blank_fills(np.concatenate(found), wanted.request.arrangement.fill)[:]


def _has_points(wanted: Wanted, own: Outline, axis: int) -> bool:
    """Whether the file or an option places an axis's points. A count, as in X1..X3, does not."""
    request, size = wanted.request, own.entry.shape[axis]
    file, names = request.file, request.arrangement.coordinates
    kept = len(range(0, size, request.arrangement.stride[-1]))
    if request.grid is not None and request.grid.shape[-1:] == (kept,):
        return True
    if file.is_table and names:
        return axis in own.entry.coordinates
    if any(name in file and max(file.entry(name).shape, default=0) == size for name in names):
        return True
    if (found := own.entry.coordinates.get(axis)) is None:
        return False
    counts = any(np.array_equal(found.points, np.arange(size) + start) for start in (0, 1))
    return found.layout != "closed" or not counts
