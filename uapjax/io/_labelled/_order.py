"""Putting named dimensions in the library's order, and remembering how the file had them."""

import dataclasses
from collections.abc import Sequence

from ..._errors import InputError
from ...spaces import Arrangement, Space
from .._entries import Coordinates, Dimension, Entry, with_axes
from .._request import Request
from .._spheres import asks_for_sphere
from ._dates import are_dates, as_numbers, first_date, in_coarsest_unit
from ._labels import Labels
from ._roles import first_with, usual_axes
from ._units import compare_units

# Stands for the axis of samples in a file that holds a single one.
_ADDED = Dimension("", "sample")


def ordered_by_name(request: Request, entry: Entry, name: str) -> Entry:
    """An entry whose `order` is samples, any time, and the grid with any channels at one end.

    Other dimensions of length one are dropped. An axis for samples is added if there is none.
    """
    dimensions = entry.dimensions
    if [(own.name, own.role) for own in dimensions] == [(name, "space")]:
        raise InputError(
            f"In {request.file.path}, {name!r} is the coordinate of a dimension. Choose among "
            f"{', '.join(map(repr, request.file.keys[:20]))} with --input and --target."
        )
    _check_units(request, entry, name)
    sample, time = _sample_and_time(request, entry, name)
    rest = [axis for axis in range(len(dimensions)) if axis not in (sample, time)]
    if time is not None and entry.shape[time] == 1 and request.trajectories is False:
        time = None
    channel, side = _channel(request, dimensions, rest, time)
    if channel is not None:
        _check_channels(request, entry, dimensions[channel], name)
    grid = [axis for axis in rest if axis != channel and entry.shape[axis] != 1]
    grid = _in_the_known_order(request, dimensions, grid)
    order = [time, channel, *grid] if side == "first" else [time, *grid, channel]
    order = [axis for axis in order if axis is not None]

    kept = sorted(order if sample is None else [sample, *order])
    place = {axis: i for i, axis in enumerate(kept, 1 if sample is None else 0)}
    own = tuple(dimensions[axis] for axis in kept)
    ids = {}
    if sample is not None and (values := dimensions[sample].values) is not None:
        ids[dimensions[sample].name] = in_coarsest_unit(values)
    return dataclasses.replace(
        entry,
        stored=with_axes(entry.stored, kept, add_first=sample is None),
        coordinates={
            place[axis]: Coordinates(as_numbers(values), dimensions[axis].layout)
            for axis in order
            if axis != channel and (values := dimensions[axis].values) is not None
        },
        fixed=True,
        time=time is not None,
        channels=side,
        dimensions=(_ADDED, *own) if sample is None else own,
        order=(0 if sample is None else place[sample], *(place[axis] for axis in order)),
        ids=ids,
    )


def named_like(request: Request, lender: Space) -> Request:
    """For an array whose dimensions are to be in the order that another's are."""
    dimensions = request.arrangement.dimensions or lender.arrangement.dimensions
    arrangement = dataclasses.replace(request.arrangement, dimensions=dimensions)
    return dataclasses.replace(request, arrangement=arrangement)


def remembered(
    arrangement: Arrangement, entry: Entry, kept: Sequence[range], apart: bool
) -> Arrangement:
    """An arrangement with the names and labels of an ordered entry, or with none if it has none.

    `kept` has the indices that were read along each axis, in the entry's `order`.
    """
    arrangement = dataclasses.replace(
        arrangement, dimensions=(), time_dimension="", labels=(), first_time=None, first_date=()
    )
    if not entry.dimensions:
        return arrangement
    dimensions = [entry.dimensions[axis] for axis in entry.order]
    sample, *others = (own.name for own in dimensions)
    parts = dict(zip(others, kept[1:], strict=True))
    if entry.time or apart:
        arrangement = _with_time(arrangement, entry, apart)
    if apart:
        del parts[others.pop(0)]
    channel = others.pop(0 if entry.channels == "first" else -1) if entry.channels else ""
    arrangement = dataclasses.replace(arrangement, dimensions=(sample, *others))
    if entry.labels is None:
        return arrangement
    dropped = set(entry.labels({}).dimensions) - {own.name for own in dimensions}
    labels = entry.labels(parts | dict.fromkeys(dropped, range(1)))
    if channel:
        labels = dataclasses.replace(
            labels, channel_dimension=channel, channels=len(parts[channel])
        )
    return dataclasses.replace(arrangement, labels=(labels.to_json(),))


def _with_time(arrangement: Arrangement, entry: Entry, apart: bool) -> Arrangement:
    time = entry.dimensions[entry.order[1]]
    # Its number when samples are axis 0, so that formats without names put it back there.
    number = 1 + sum(axis < entry.order[1] for axis in entry.order[1:])
    arrangement = dataclasses.replace(
        arrangement, time_dimension=time.name, time_axis=number if number > 1 else None
    )
    if time.values is None:
        return arrangement
    return dataclasses.replace(
        arrangement,
        first_time=float(as_numbers(time.values).min()) if apart else None,
        first_date=first_date(time.values) if are_dates(time.values) else (),
    )


def _sample_and_time(request: Request, entry: Entry, name: str) -> tuple[int | None, int | None]:
    """An option comes first, then the names that a model remembers, then the usual names."""
    dimensions, given = entry.dimensions, request.arrangement
    known = request.like.arrangement if request.like else Arrangement()
    names = [own.name for own in dimensions]
    sample = _sample(request, dimensions, known)
    others = [axis for axis in range(len(names)) if axis != sample]
    time = first_with(dimensions, "time", skipped=sample)
    if known.time_dimension in names and names.index(known.time_dimension) != sample:
        time = names.index(known.time_dimension)
    inherited = given.time_axis == known.time_axis
    is_state = request.like is not None and len(others) <= len(request.like.shape)
    if inherited and (time is not None or (is_state and request.trajectories is None)):
        return sample, time
    if given.time_axis is not None:
        if not 0 < abs(given.time_axis) <= len(others):
            raise InputError(
                f"{name!r} has the dimensions {', '.join(names)}, so time is not its axis "
                f"{given.time_axis}."
            )
        return sample, [sample, *others][given.time_axis]
    if request.trajectories:
        time = next((i for i in others if dimensions[i].role not in ("space", "channel")), None)
        if time is None:
            raise InputError(
                f"{name!r} has the dimensions {', '.join(names)}, and none is time, apart from the "
                "one that counts samples. Choose another array, or say which is time with "
                "--time-axis."
            )
    return sample, time


def _sample(request: Request, dimensions: Sequence[Dimension], known: Arrangement) -> int | None:
    names, side = [own.name for own in dimensions], request.arrangement.sample_axis
    known_sample, *known_grid = request.arrangement.dimensions or ("",)
    if set(names) <= set(known_grid):
        return None
    if side == "none":
        return first_with(dimensions, "sample")
    if side != known.sample_axis:
        return 0 if side == "first" else len(names) - 1
    if known_sample in names:
        return names.index(known_sample)
    sample, time = usual_axes(dimensions)
    if sample is None or dimensions[sample].role == "sample":
        return sample
    if request.like and known_grid and set(names) <= {*known_grid, known.time_dimension}:
        return None
    if request.lone and request.like and len(names) == len(request.like.shape):
        return None
    if dimensions[sample].role == "time" and time is None and request.trajectories is not False:
        return None  # one trajectory
    return len(names) - 1 if side == "last" else sample


def _channel(
    request: Request, dimensions: Sequence[Dimension], rest: list[int], time: int | None
) -> tuple[int | None, str | None]:
    """The axis of channels, and the end of a sample that it is to take."""
    named = [axis for axis in rest if dimensions[axis].role in ("channel", "label")]
    if len(named) > 1:
        names = " and ".join(repr(dimensions[axis].name) for axis in named)
        raise InputError(f"{names} both hold channels; stack them into one dimension.")
    if request.channels and rest:
        end = rest[0 if request.channels == "first" else -1]
        return named[0] if named else end, request.channels
    if not named:
        return None, None
    time_is_on_the_grid = time is not None and request.trajectories is False
    leads = named[0] == rest[0] and len(rest) > 1
    return named[0], "first" if leads and not time_is_on_the_grid else "last"


def _in_the_known_order(
    request: Request, dimensions: Sequence[Dimension], grid: list[int]
) -> list[int]:
    known = request.arrangement.dimensions
    if all(dimensions[axis].name in known for axis in grid):
        return sorted(grid, key=lambda axis: known.index(dimensions[axis].name))
    if asks_for_sphere(request):
        return sorted(grid, key=lambda axis: dimensions[axis].name.lower().startswith("lon"))
    return grid


def _known_labels(request: Request, entry: Entry) -> list[Labels]:
    """What a model, or the first file of a set, says of this variable."""
    if not request.like or entry.labels is None:
        return []
    known = [Labels.from_json(text) for text in request.like.arrangement.labels]
    if len(known) > 1:
        return [labels for labels in known if labels.name == entry.labels({}).name]
    return known


def _check_channels(request: Request, entry: Entry, channel: Dimension, name: str) -> None:
    """Refuse channels whose coordinate has a known one in another place."""
    if channel.values is None:
        return
    found = channel.values.tolist()
    for labels in _known_labels(request, entry):
        coordinate = labels.coordinates.get(labels.channel_dimension)
        if coordinate is None or not isinstance(known := coordinate.values, list):
            continue
        # Channels that are numbered may start at 0 in one file, and at 1 in another.
        is_comparable = channel.values.dtype.kind == "U" or set(found) == set(known)
        pairs = zip(found, known, strict=False)
        if is_comparable and any(own != other and own in known for own, other in pairs):
            raise InputError(
                f"The {channel.name!r} of {name!r} is {found}, but the model's is {known}. Give "
                f"the same ones in that order, as with xarray's `sel({channel.name}={known})`."
            )


def _check_units(request: Request, entry: Entry, name: str) -> None:
    if not entry.units:
        return
    for labels in _known_labels(request, entry):
        compare_units(name, entry.units, str(labels.attributes.get("units", entry.units)))
