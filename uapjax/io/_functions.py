"""One array of functions from a file, with its axes in order and its grid."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._errors import InputError
from .._host import mapped
from ..spaces import Axis, Geometry, Grid, Space, blank_fills
from ..spaces._data._rows import as_row
from ..spaces._sphere import check_two_axes, latitudes_named
from ._axes import axis_at, axis_within, places_on, rising, strided, time_step
from ._coordinates import names_for
from ._entries import Coordinates, Entry, Ids, with_axes
from ._labelled._dates import as_numbers
from ._labelled._months import by_months
from ._labelled._order import ordered_by_name, remembered
from ._layouts._deepxde import unflattened
from ._remembered import as_needed
from ._request import Request, Wanted
from ._slabs import select
from ._spheres import is_on_sphere, sphere_axis
from ._tables import LONG

TIMES = ("t", "time", "times")


class Functions(NamedTuple):
    """The result of `read_functions`. The first axis of `values` counts the samples.

    For trajectories, `space` describes one state.
    """

    values: Any
    space: Space
    ids: Ids
    parameters: Any
    has_time: bool
    """Whether axis 1 is known to be time."""
    has_coordinates: bool
    lengths: np.ndarray | None = None
    """If trajectories differ in length, how many states each has. NaN pads the shorter ones."""
    groups: np.ndarray | None = None
    """A group number for each sample. Samples that are not independent have the same one."""
    geometry: list[Geometry] | None = None
    """For states on meshes, the mesh of each sample."""
    times: np.ndarray | None = None
    """The times of the frames, a row for each trajectory. A row may extend past the last frame."""
    forcing: Mapping[str, Any] | None = None
    """For trajectories, arrays of shape (samples, time, ...) by name."""


class Outline(NamedTuple):
    """An unread array, with its axes as (samples, time, the rest) and the space of a sample."""

    entry: Entry
    order: list[int]
    has_time: bool
    apart: bool
    """Whether time is kept apart from the grid."""
    space: Space


class _Line(NamedTuple):
    """What is kept of one axis of an array; `axis` is None for the time of trajectories."""

    kept: range
    axis: Axis | None
    times: np.ndarray | None
    fell: bool
    stated: bool


def outline(wanted: Wanted) -> Outline:
    request, entry, name, _ = wanted
    if request.row and entry.dimensions:
        request = dataclasses.replace(request, given_channels="last")
    entry = ordered_by_name(request, entry, name) if entry.dimensions else _reshaped(request, entry)
    order, time, apart = _order(request, entry, name)
    shape = tuple(entry.shape[axis] for axis in order[1 + apart :])
    is_complex = entry.stored.dtype.kind == "c"
    space = Space.of(shape, entry.channels or request.channels, name, None, is_complex)
    if time and not apart and space.channel_axis == "first":
        raise InputError(
            f"{name!r} has its channel axis between time and space; put its channels last."
        )
    if space.grid.ndim == 1 and (request.row or (request.like and request.like.block)):
        space = as_row(space, np.empty(0), gaps=False)
    return Outline(entry, order, time, apart, space)


def read_array(wanted: Wanted, alone: bool = True) -> Functions:
    """One array. Unless it is `alone`, it is some of the channels of a model's."""
    wanted = as_needed(wanted, _shape_read)
    (request, _, name, _), (entry, order, time, apart, space) = wanted, outline(wanted)
    shape, like = [entry.shape[axis] for axis in order], request.like
    if like and (like.mesh or like.grid.ndim != space.grid.ndim):
        request = dataclasses.replace(request, like=None)
    first = 1 + apart + (space.channel_axis == "first")
    dims = [1] * apart + list(range(first, first + space.grid.ndim))
    request = _with_own_coordinates(request, [shape[dim] for dim in dims])
    found = _lines(request, entry, [order[dim] for dim in dims], time, apart, name)
    lines, stated = dict(zip(dims, found, strict=True)), any(line.stated for line in found)
    kept = [lines[dim].kept if dim in lines else range(n) for dim, n in enumerate(shape)]
    values = select(entry, order, [kept[0][: request.limit], *kept[1:]], request.spool)
    values = blank_fills(values, request.arrangement.fill)
    if falling := tuple(dim for dim, line in lines.items() if line.fell):
        values = mapped(lambda u: np.flip(u, falling), values, spans=1 not in falling)
    columns = tuple(entry.columns[i] for i in kept[1]) if entry.columns[1:] else entry.columns
    if request.like and alone and not stated:
        _check_columns(columns, request.like.arrangement.columns, name)
    arrangement = dataclasses.replace(
        request.arrangement,
        time_axis=request.arrangement.time_axis if time and not entry.fixed else None,
        columns=columns,
        falling=tuple(dim - first for dim in falling if dim >= first),
        flat=bool(entry.flat),
        flat_order=entry.flat_order,
        time_step=_step(found[0].times, request) if apart else None,
    )
    arrangement = remembered(arrangement, entry, kept, apart)
    grid = Grid(*(line.axis for line in found if line.axis))
    space = dataclasses.replace(space, grid=grid, arrangement=arrangement)
    ids = request.file.ids(arrangement.id) or entry.ids
    ids = {key: column[: request.limit] for key, column in ids.items() if len(column) == shape[0]}
    times = found[0].times if apart else None
    times = None if times is None else np.broadcast_to(times, (len(values), len(times)))
    return Functions(values, space, ids, None, time, stated, times=times)


def _step(times: np.ndarray | None, request: Request) -> float | None:
    known = request.arrangement.time_step
    return known if times is None else time_step(times, known)


def _shape_read(wanted: Wanted) -> tuple[int, ...]:
    """That of a sample, or of a state, after any stride."""
    *_, time, apart, space = outline(wanted)
    sizes = space.grid.shape
    strides = _aligned(wanted.request.arrangement.stride, apart + len(sizes), time, 1)[apart:]
    kept = [len(range(0, size, stride)) for size, stride in zip(sizes, strides, strict=True)]
    return space.on(Grid(*kept)).shape


def _lines(
    request: Request, entry: Entry, axes: list[int], time: bool, apart: bool, name: str
) -> list[_Line]:
    arrangement, like, lines = request.arrangement, request.like, []
    strides = _aligned(arrangement.stride, len(axes), time, 1)
    layouts = _aligned(request.layouts or (None,), len(axes), time, None)
    found = _coordinates(request, entry, axes)
    if apart and found[0] is None:
        found[0] = _times(request, entry.shape[axes[0]])
    if on_sphere := is_on_sphere(request, found[apart:]):
        check_two_axes(tuple(entry.shape[axis] for axis in axes[apart:]), name)
    for i, own in enumerate(found):
        size, stride, axis, times = entry.shape[axes[i]], strides[i], None, None
        t, fell = (
            rising(own.points, size, name) if own else (None, i - apart in arrangement.falling)
        )
        if on_sphere and i >= apart:
            if i == apart and t is not None:  # a sphere's latitudes fall
                t, fell = t[::-1], not fell
            axis = sphere_axis(request, i - apart, size, t, stride, name)
        elif i >= apart:
            layout = layouts[i] or (own.layout if own else "closed")
            layout = "closed" if latitudes_named(layout) else layout
            axis = _axis(size, t, layout, stride, like and like.grid.axes[i - apart], name)
        elif t is not None:
            dates = entry.dimensions[axes[i]].values if entry.dimensions else None
            months = by_months(dates, stride, arrangement.time_step)
            times = t[::stride] if months is None else months
        kept = range((size - 1) % stride if fell else 0, size, stride)
        lines.append(_Line(kept, axis, times, fell, own is not None))
    return lines


def _reshaped(request: Request, entry: Entry) -> Entry:
    """An entry with an axis for samples, and one for each of its grid's."""
    like, arrangement = request.like, request.arrangement
    if like and request.lone and len(entry.shape) == len(like.shape):
        return Entry(np.expand_dims(entry.whole(), -1 if arrangement.sample_axis == "last" else 0))
    if not entry.shape or (arrangement.sample_axis == "none" and not entry.fixed):
        return _as_one_sample(request, entry)
    if like and request.file.contents.kind == LONG and arrangement.stride == (1,):
        return _with_gaps(entry, like.grid)
    if entry.flat:
        # A model that remembers no order has the outermost axis first.
        return unflattened(entry, as_stored=arrangement.flat and not arrangement.flat_order)
    return entry


def _as_one_sample(request: Request, entry: Entry) -> Entry:
    """With a first axis for its one sample, unless it has more axes than a model's samples."""
    kept = [axis for axis, size in enumerate(entry.shape) if size != 1 or request.channels]
    if request.like and len(kept) > len(request.like.shape) + (request.trajectories is not False):
        return entry
    own = entry.coordinates
    return Entry(
        with_axes(entry.whole() if entry.reversed else entry.stored, kept, add_first=True),
        entangled=entry.entangled,
        coordinates={new: own[old] for new, old in enumerate(kept, 1) if old in own},
    )


def _with_gaps(entry: Entry, grid: Grid) -> Entry:
    """A long table on a model's grid, if it has no other points: the rows it lacks are gaps."""
    own = [axis.points for axis in entry.coordinates.values()]
    places = [places_on(axis, t) for axis, t in zip(grid.axes, own, strict=False)]
    if not own or len(own) != grid.ndim or any(found is None for found in places):
        return entry
    values = np.full((entry.shape[0], *grid.shape), np.nan)
    values[(slice(None), *np.ix_(*places))] = entry.whole()
    coordinates = {i: Coordinates(axis.points) for i, axis in enumerate(grid.axes, 1)}
    return dataclasses.replace(entry, stored=values, coordinates=coordinates)


def _order(request: Request, entry: Entry, name: str) -> tuple[list[int], bool, bool]:
    """The file's axes as (samples, time, the rest); whether time is among them; and whether it is
    kept apart from the grid."""
    order, axis, apart = list(entry.order or range(len(entry.shape))), None, request.trajectories
    if not order or 0 in entry.shape:
        raise InputError(f"{name!r} has shape {entry.shape}; its first axis must count samples.")
    if apart is None:
        apart = request.like is not None and len(order) > 1 + len(request.like.shape)
        apart = apart or entry.time
    if not entry.fixed:
        order = np.roll(order, request.arrangement.sample_axis == "last").tolist()
        axis = request.arrangement.time_axis if apart or request.trajectories is False else None
    if apart and len(order) < 3:
        raise InputError(f"{name!r} has shape {entry.shape}, not (samples, time, *grid).")
    if axis is not None:
        if not 0 < abs(axis) < len(order):
            raise InputError(
                f"{name!r} has shape {entry.shape}, so time is not its axis {axis}. Check "
                "--time-axis, which counts the sample axis as 0."
            )
        order.insert(1, order.pop(axis))
    return order, entry.time or apart or axis is not None, apart


def time_stride(stride: Sequence[int], ndim: int) -> int:
    """That of the time of trajectories whose states have so many axes."""
    return _aligned(stride, 1 + ndim, True, 1)[0]


def _aligned(values: Sequence[Any], count: int, time: bool, default: Any) -> list[Any]:
    """A value for each axis. One serves all but time, and several are for the last axes."""
    values = list(values) * (count - time) if len(values) == 1 else list(values)
    return ([default] * count + values)[len(values) :]


def _with_own_coordinates(request: Request, sizes: list[int]) -> Request:
    """Where the last of the named vectors do not fit an array, it keeps those that do."""
    file, names = request.file, request.arrangement.coordinates
    if file.is_table or not sizes or not all(name in file for name in names):
        return request
    lengths = {name: math.prod(file.entry(name).shape) for name in names}
    own = tuple(names_for(sizes, names, lengths))
    if own == names[len(names) - len(own) :]:
        return request
    arrangement = dataclasses.replace(request.arrangement, coordinates=own)
    return dataclasses.replace(request, arrangement=arrangement)


def _coordinates(request: Request, entry: Entry, axes: list[int]) -> list[Any]:
    file, names = request.file, request.arrangement.coordinates
    own = [entry.coordinates.get(axis) for axis in axes]
    if file.is_table or file.keys == ["array"] or not all(name in file for name in names):
        return own
    named = ([None] * len(axes) + [Coordinates(file[name]) for name in names])[len(names) :]
    return [given or found for given, found in zip(named, own, strict=True)]


def _times(request: Request, count: int) -> Coordinates | None:
    """The times of trajectories' states, if a vector beside them is named so."""
    for key in () if request.file.is_table else time_keys(request):
        if request.file.entry(key).shape == (count,):
            return Coordinates(as_numbers(request.file[key]))
    return None


def time_keys(request: Request) -> list[str]:
    """The arrays that are named for time. A parameter or a forcing named T is a temperature."""
    is_temperature = "T" in (*request.arrangement.parameters, *request.arrangement.forcing)
    keys = [key for key in request.file.keys if key.casefold() in TIMES]
    return [key for key in keys if key != "T" or not is_temperature]


def _axis(size: int, t: Any, layout: str, stride: int, known: Any, name: str) -> Axis:
    if known is None:
        return strided(Axis(size, layout) if t is None else axis_at(t, layout), stride)
    if t is not None:
        Axis(len(t[::stride]))
        return axis_within(known, t[::stride], name)
    if len(range(0, size, stride)) == known.size:
        return known
    return strided(Space(Grid(known), name=name).holding((size,)).grid.axes[0], stride)


def _check_columns(columns: Sequence[str], known: Sequence[str], name: str) -> None:
    """Names that are no coordinates must be the model's. Bare positions say nothing."""
    named = all(len(names) > 1 and not names[0].isdecimal() for names in (columns, known))
    if named and [c.casefold() for c in columns] != [c.casefold() for c in known]:
        raise InputError(
            f"The columns of {name!r} are {', '.join(columns)}, but the model's were "
            f"{', '.join(known)}. Give the same ones, in that order."
        )
