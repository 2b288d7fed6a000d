"""Arrays of samples as labelled variables, which a format can then write part by part."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..._errors import InputError
from ..._host import Samples, parts
from ...spaces import Arrangement, Axis, Space
from .._entries import Ids
from ._labels import Attributes, Coordinate, Labels
from ._months import are_whole_months, on_calendar

if TYPE_CHECKING:
    import xarray

_SECONDS_A_DAY = 86400
# A remembered coordinate is a grid's own if it is within this share of a cell.
_ROUNDING = 0.02


@dataclasses.dataclass(frozen=True)
class Variable:
    """Some channels of an array of samples, and the dimensions that they are written with."""

    samples: Samples
    channels: tuple[slice, ...]
    """The index of this variable's values in `samples`."""
    axes: list[str]
    """The name of each axis of `samples`, or "" for one of length one that is not written."""
    falling: tuple[int, ...]
    sizes: dict[str, int]
    """The dimensions in the file's order."""
    attributes: Attributes

    @property
    def dtype(self) -> np.dtype:
        """NetCDF has no booleans or half floats."""
        own = self.samples.dtype
        if own.kind in "iuU":
            return own
        return np.dtype("int8") if own.kind == "b" else np.result_type(own, np.float32)

    def blocks(self) -> Iterator[tuple[tuple[slice, ...], np.ndarray]]:
        """The values, a few samples at a time, with their places in the file."""
        import xarray

        start, unwritten = 0, tuple(i for i, name in enumerate(self.axes) if not name)
        for part in parts(self.samples):
            values = np.flip(part[self.channels], self.falling).squeeze(unwritten)
            block = xarray.Variable([name for name in self.axes if name], values)
            block = block.set_dims(list(self.sizes))
            rows = {self.axes[0]: slice(start, start + len(part))}
            index = tuple(rows.get(name, slice(None)) for name in self.sizes)
            yield index, block.to_numpy().astype(object if self.dtype.kind == "U" else self.dtype)
            start += len(part)


class Plan(NamedTuple):
    """A file's coordinates and attributes, which are small, and its variables."""

    frame: "xarray.Dataset"
    variables: dict[str, Variable]


def plan(arrays: Mapping[str, Samples], spaces: Mapping[str, Space], ids: Ids, steps: str) -> Plan:
    import xarray

    whole, sizes = Plan(xarray.Dataset(), {}), {}
    for name, samples in arrays.items():
        if samples.dtype.kind in "OmM" or not samples.ndim:
            raise InputError(
                f"{name!r} is not an array of numbers or text with an axis of samples; "
                "write it to .npz."
            )
        space = _fitting(spaces.get(name), samples.shape)
        for key, labels, channels in _split(name, space):
            key = key.replace("/", "_")
            if key in whole.variables:
                raise InputError(f"Two arrays would both be written as {key!r}; rename one.")
            variable, coordinates = _variable(samples, space, labels, channels, ids, steps)
            clashes = _clashes(variable, coordinates, sizes, whole.frame)
            names = {clash: f"{clash}_{key}" for clash in clashes}
            variable, coordinates = _renamed(variable, coordinates, names)
            sizes |= variable.sizes
            whole.frame.coords.update(coordinates)
            whole.frame.attrs.update(labels.file_attributes)
            whole.variables[key] = variable
    if shared := set(whole.variables) & {*sizes, *whole.frame.coords}:
        raise InputError(f"{min(shared)!r} names both an array and a coordinate; rename the array.")
    return whole


def _fitting(space: Space | None, shape: tuple[int, ...]) -> Space:
    """The space, without names if they are not this array's."""
    if space is None:
        return Space.of((), None, "", False)
    own = space.arrangement
    if len(own.dimensions) != 1 + space.grid.ndim:
        own = dataclasses.replace(own, dimensions=(), labels=(), time_dimension="")
    return dataclasses.replace(space, arrangement=own)


def _split(name: str, space: Space) -> Iterator[tuple[str, Labels, slice]]:
    """The variables that were read as one array's channels, with the channels of each."""
    known = [Labels.from_json(text) for text in space.arrangement.labels]
    if not known or sum(labels.channels for labels in known) != space.array_channels:
        channel = "channel" if space.channel_axis else ""
        yield name, Labels(name, [], {}, {}, {}, channel, space.array_channels), slice(None)
        return
    start = 0
    for labels in known:
        key = f"{name}_{labels.name}" if len(known) > 1 else name
        if name == space.name and (len(known) > 1 or _is_called(labels, name)):
            key = labels.name
        yield key, labels, slice(start, start + labels.channels)
        start += labels.channels


def _is_called(labels: Labels, name: str) -> bool:
    """Whether a key, in any letter case and with its group, is this variable's."""
    return name.rpartition("/")[2].casefold() == labels.name.casefold()


def _variable(
    samples: Samples, space: Space, labels: Labels, channels: slice, ids: Ids, steps: str
) -> tuple[Variable, dict[str, "xarray.Variable"]]:
    axes = _axis_names(samples, space, labels, bool(ids), steps)
    index = [slice(None)] * samples.ndim
    if space.channel_axis:
        index[-1 if space.channel_axis == "last" else -1 - space.grid.ndim] = channels
    shape = [len(range(n)[part]) for n, part in zip(samples.shape, index, strict=True)]
    sizes = _sizes(dict(zip(axes, shape, strict=True)), axes, space.arrangement, labels)
    first = samples.ndim - space.grid.ndim - (space.channel_axis == "last")
    grid = dict(zip(axes[first:], space.grid.axes, strict=False))
    coordinates = _coordinates(space, labels, grid, sizes)
    time = space.arrangement.time_dimension
    frames = shape[axes.index(time)] if time and time in axes[1:first] else 0
    coordinates = _with_times(coordinates, space.arrangement, labels, frames)
    coordinates |= _ids(ids, axes[0], labels)
    attributes = dict(labels.attributes)
    projection = attributes.get("grid_mapping")
    if str(projection) not in coordinates:
        attributes.pop("grid_mapping", None)
    if auxiliary := [name for name in coordinates if name not in sizes and name != projection]:
        attributes["coordinates"] = " ".join(auxiliary)
    falling = tuple(first + axis for axis in space.arrangement.falling)
    return Variable(samples, tuple(index), axes, falling, sizes, attributes), coordinates


def _axis_names(
    samples: Samples, space: Space, labels: Labels, has_ids: bool, steps: str
) -> list[str]:
    arrangement, extra = space.arrangement, samples.ndim - 1 - len(space.shape)
    unnamed = [f"axis_{axis}" for axis in range(1, 1 + space.grid.ndim)]
    sample, *state = arrangement.dimensions or ("sample", *unnamed)
    if not sample and (len(samples) > 1 or has_ids):
        sample = "sample"
    if space.channel_axis:
        state.insert(0 if space.channel_axis == "first" else len(state), labels.channel_dimension)
    if extra not in (1, 2) or not space.shape:
        return [sample, *(f"index_{axis}" for axis in range(1, 1 + extra)), *state]
    time = arrangement.time_dimension
    members = ["draw" if sample == "member" else "member"] if extra == 2 else []
    return [
        sample,
        *members,
        time if time and time not in state and steps == "step" else steps,
        *state,
    ]


def _sizes(
    sizes: dict[str, int], axes: list[str], arrangement: Arrangement, labels: Labels
) -> dict[str, int]:
    """The dimensions in the order of the training file, with those of length one that it had."""
    if labels.dimensions:
        new = [name for name in axes if name not in labels.dimensions]
        order = list(labels.dimensions)
        after_samples = order.index(axes[0]) + 1 if axes[0] in order else 0
        order[after_samples:after_samples] = new
    else:
        order = list(axes)
        if arrangement.time_axis and len(order) > 2:
            time = order.pop(1)
            order.insert(arrangement.time_axis % len(axes), time)
        if arrangement.sample_axis == "last":
            order.append(order.pop(0))
    return {name: sizes.get(name, 1) for name in order if name}


def _coordinates(
    space: Space, labels: Labels, grid: dict[str, Axis], sizes: dict[str, int]
) -> dict[str, "xarray.Variable"]:
    """The remembered coordinates that still hold, and the grid's points where they do not."""
    import xarray

    arrangement, found, moved = space.arrangement, {}, set()
    for number, (name, axis) in enumerate(grid.items()):
        known = labels.coordinates.get(name)
        points = axis.points[::-1] if number in arrangement.falling else axis.points
        if space.mesh or axis.size != sizes[name]:
            moved.add(name)
        elif known and not _lies_at(known, points):
            moved.add(name)
            found[name] = xarray.Variable(name, points, known.attributes)
        elif not known and (arrangement.coordinates or not labels.dimensions):
            found[name] = xarray.Variable(name, points)
    for name, known in labels.coordinates.items():
        values = np.array(known.values, known.dtype if known.values is not None else None)
        fits = values.shape == tuple(sizes.get(own) for own in known.dimensions)
        if known.values is not None and fits and moved.isdisjoint(known.dimensions):
            found[name] = xarray.Variable(known.dimensions, values, known.attributes)
    if not grid and not labels.dimensions and len(arrangement.columns) == sizes.get("channel"):
        found["channel"] = xarray.Variable("channel", list(arrangement.columns))
    return found


def _with_times(
    found: dict[str, "xarray.Variable"], arrangement: Arrangement, labels: Labels, count: int
) -> dict[str, "xarray.Variable"]:
    """These coordinates with `count` times, as dates if the file's were."""
    import xarray

    time, found = arrangement.time_dimension, dict(found)
    if time in found:
        if arrangement.first_time:
            found[time] = found[time].copy(data=found[time].to_numpy() + arrangement.first_time)
    elif (
        count
        and arrangement.first_time is not None
        and (arrangement.time_step or arrangement.times)
    ):
        even = arrangement.first_time + (arrangement.time_step or 0) * np.arange(count)
        times = np.array(arrangement.times) if arrangement.times else even
        if arrangement.first_date and are_whole_months(arrangement.time_step):
            times = on_calendar(times, *arrangement.first_date)
        attributes = labels.coordinates[time].attributes if time in labels.coordinates else {}
        found[time] = xarray.Variable(time, times, attributes)
    if time in found and arrangement.first_date:
        found[time] = _dated(found[time], *arrangement.first_date)
    return found


def _lies_at(known: Coordinate, points: np.ndarray) -> bool:
    if known.values is None or np.shape(known.values) != points.shape:
        return False
    return np.allclose(known.values, points, 0, _ROUNDING * np.abs(np.diff(points)).min())


def _dated(days: "xarray.Variable", date: str, calendar: str) -> "xarray.Variable":
    """Days as CF's dates. They are counted in seconds, since an hour is no exact share of a day."""
    dated = days.copy(data=np.round(days.to_numpy() * _SECONDS_A_DAY, 4))
    dated.attrs = days.attrs | {"units": f"seconds since {date}", "calendar": calendar}
    return dated


def _ids(ids: Ids, sample: str, labels: Labels) -> dict[str, "xarray.Variable"]:
    import xarray

    found = {}
    for name, column in ids.items():
        known = labels.coordinates.get(name)
        attributes = dict(known.attributes) if known else {}
        if column.dtype.kind in "mMO":  # xarray chooses the units of dates
            attributes = {k: v for k, v in attributes.items() if k not in ("units", "calendar")}
        key = "_".join(name.replace("/", " ").split()) or "id"
        found[key] = xarray.Variable(sample, column, attributes)
    return found


def _clashes(
    variable: Variable,
    coordinates: Mapping[str, "xarray.Variable"],
    sizes: Mapping[str, int],
    frame: "xarray.Dataset",
) -> set[str]:
    """The names that an earlier variable has used for something else."""
    names = {name for name, size in variable.sizes.items() if sizes.get(name, size) != size}
    for name, own in coordinates.items():
        if name in frame.coords and not own.equals(frame[name].variable):
            names.add(name)
    return names


def _renamed(
    variable: Variable, coordinates: Mapping[str, "xarray.Variable"], names: Mapping[str, str]
) -> tuple[Variable, dict[str, "xarray.Variable"]]:
    import xarray

    def new(name: object) -> str:
        return names.get(str(name), str(name))

    attributes = dict(variable.attributes)
    if "coordinates" in attributes:
        attributes["coordinates"] = " ".join(map(new, str(attributes["coordinates"]).split()))
    sizes = {new(name): size for name, size in variable.sizes.items()}
    axes = list(map(new, variable.axes))
    return dataclasses.replace(variable, axes=axes, sizes=sizes, attributes=attributes), {
        new(name): xarray.Variable(list(map(new, own.dims)), own.data, own.attrs)
        for name, own in coordinates.items()
    }
