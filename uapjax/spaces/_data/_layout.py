"""The spaces of a user's arrays, from their shapes, the options and, in doubt, their values."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..._errors import InputError, require_kind
from ..._host import Samples
from .._grid import A_GRID, Grid
from ._rows import as_row, is_row
from ._space import Space

Layout = Grid | str | None
Layouts = Layout | Mapping[str, Layout]
ChannelAxes = str | Mapping[str, str | None] | None

# Beside a field on the same points, a further axis up to this long holds components.
_MOST_COMPONENTS = 9


class Entry(NamedTuple):
    """One array and what was said of it. An `own` grid is for it alone; others are shared."""

    name: str
    samples: Samples
    channel_axis: str | None
    layout: Layout
    own: bool


def entries(
    arrays: Mapping[str, Samples], channels: ChannelAxes, layouts: Layouts, own: bool
) -> list[Entry]:
    """Those of one side. One word for the channels of several arrays spares curves and numbers."""
    if isinstance(channels, Mapping) and (unknown := set(channels) - set(arrays)):
        raise InputError(
            f"Channels are given for {min(unknown)!r}, not one of {', '.join(arrays)}."
        )
    ranks = [samples.ndim for samples in arrays.values()]
    found = []
    for name, samples in arrays.items():
        if isinstance(channels, Mapping):
            axis = channels.get(name)
        else:
            axis = channels if samples.ndim == max(ranks) else None
        if isinstance(layouts, Mapping):
            found.append(Entry(name, samples, axis, layouts.get(name), True))
        else:
            found.append(Entry(name, samples, axis, layouts, own and samples.ndim == max(ranks)))
        require_kind("grid", found[-1].layout, Grid | str | None, A_GRID)
    return found


def spaces_of(given: Sequence[Entry], gaps: bool | None, named: bool, guess: bool) -> list[Space]:
    """A space for each array. With `guess`, rows of unrelated numbers are told from curves."""
    shapes = [entry.samples.shape[1:] for entry in given]
    spaces = [
        Space.of(
            shape,
            entry.channel_axis
            or (component_axis(shape, shapes) if named and not _on_its_grid(entry) else None),
            entry.name,
            gaps,
            entry.samples.dtype.kind == "c",
        )
        for entry, shape in zip(given, shapes, strict=True)
    ]
    if guess:
        spaces = [
            as_row(space, entry.samples, gaps) if _is_row(entry, space, spaces) else space
            for entry, space in zip(given, spaces, strict=True)
        ]
    shared = [space.grid.ndim for entry, space in zip(given, spaces, strict=True) if not entry.own]
    most, placed, lead = max(shared, default=0), [], True
    for entry, space in zip(given, spaces, strict=True):
        layout, ndim = entry.layout or "closed", space.grid.ndim
        if entry.own:
            placed.append(space.placed(layout, ndim, exact=True))
        else:  # a shared grid is that of the first array with all of its axes
            placed.append(space.placed(layout, most, exact=lead and ndim == most))
            lead = lead and ndim < most
    return placed


def component_axis(shape: tuple[int, ...], others: Sequence[tuple[int, ...]]) -> str | None:
    """The end at which a sample has a short axis more than a field beside it, if it has."""
    for end, size, rest in (("last", shape[-1:], shape[:-1]), ("first", shape[:1], shape[1:])):
        if rest and rest in others and size[0] <= _MOST_COMPONENTS and size[0] < min(rest):
            return end
    return None


def _on_its_grid(entry: Entry) -> bool:
    """Whether a `Grid` was given that accounts for every axis of a sample."""
    return isinstance(entry.layout, Grid) and entry.layout.shape == entry.samples.shape[1:]


def _is_row(entry: Entry, space: Space, spaces: Sequence[Space]) -> bool:
    if space.grid.ndim != 1 or space.array_channels != 1 or entry.channel_axis:
        return False
    if entry.own and entry.layout == Grid():
        return True
    if isinstance(entry.layout, Grid) and entry.layout.shape[-1:] == space.grid.shape:
        return False
    others = [other.grid.shape for other in spaces if other is not space]
    stated = entry.layout is not None and (entry.own or not any(others))
    return is_row(entry.samples, likely_curve(space.grid.size, others, stated))


def likely_curve(length: int, others: Sequence[tuple[int, ...]], stated: bool) -> bool:
    """Whether a layout was stated for this axis alone, or another array ends in one as long."""
    return stated or any(shape[-1:] == (length,) for shape in others)
