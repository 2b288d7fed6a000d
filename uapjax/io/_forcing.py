"""What is known at each frame of a trajectory: its time, and any forcing."""

import dataclasses

import numpy as np

from .._errors import InputError
from .._host import subset
from ..spaces import Space, blank_fills
from ._entries import Entry, Ids
from ._functions import Functions, read_array, time_keys, time_stride
from ._labelled._dates import as_numbers, first_date
from ._labelled._months import by_months
from ._labelled._order import named_like
from ._labelled._roles import first_with
from ._request import Request, Wanted, oriented
from ._spheres import on_sphere_of

# A forcing's points and times are the states' if they agree to this share of a cell or a step.
_ROUNDING = 0.05


def read_forcing(request: Request, name: str, states: Functions) -> Functions:
    """One array of the file that these `states` are from. One trajectory's serves them all."""
    file, count = request.file, len(states.values)
    if file.keys == ["array"]:
        raise InputError(f"{file.path} has one array, but {name!r} is needed too; use .npz.")
    entry, request = file.entry(name), _as_states_are_read(request, states.space)
    if _is_field(entry, states.space, request):
        found = _field(request, entry, name, states)
    else:
        found = _numbers(request, entry, name, states.space)
    if len(found.values) not in (1, count):
        raise InputError(
            f"The forcing {name!r} has shape {entry.shape}, but there are {count} trajectories. "
            "Give it the axes (samples, time), and then any others."
        )
    _check_times(found, states, name)
    if len(found.values) == count:
        return found
    return found._replace(values=subset(found.values, np.zeros(count, int)))


def read_times(request: Request, states: Functions, forcing: list[Functions]) -> Functions:
    """The longest run of times that the file has for these states; NaN if it has none."""
    count = len(states.values)
    rows = [own.times for own in (states, *forcing) if own.times is not None]
    if states.times is None and not request.file.is_table:
        rows += _named_times(_as_states_are_read(request, states.space), states)
    times = max(rows, key=lambda own: own.shape[1], default=np.full((1, 1), np.nan))
    values = np.array(np.broadcast_to(times, (count, times.shape[1])), float)
    return Functions(values, Space.of((), None, "times", False), {}, None, True, False)


def known_times(found: Functions, ids: Ids) -> np.ndarray | None:
    """The result of `read_times` for all the files of a set."""
    times = found.values[:]
    if not (lacks := np.isnan(times[:, 0])).any():
        return times
    if not lacks.all():
        file = next(iter(ids.values()))[lacks.argmax()]
        raise InputError(f"{file} has no times, but other files do. Give them in all, or in none.")
    return None


def _as_states_are_read(request: Request, space: Space) -> Request:
    """The states may not have needed every option that a model remembers."""
    own = space.arrangement
    arrangement = dataclasses.replace(
        request.arrangement, stride=own.stride, sample_axis=own.sample_axis
    )
    return dataclasses.replace(request, arrangement=arrangement)


def _named_times(request: Request, states: Functions) -> list[np.ndarray]:
    """An array named for time, with a row for each sample; for a model, one that goes on too."""
    frames, found = states.values.shape[1] if states.has_time else 1, []
    for key in (key for key in time_keys(request) if key not in states.space.parts):
        entry = request.file.entry(key)
        if len(entry.shape) in (1, 2) and entry.stored.dtype.kind in "iufmM":
            times = _by_frame(request, entry, states.space)
            times = np.stack([as_numbers(row) for row in times])
            is_long_enough = times.shape[1] == frames or (request.like and times.shape[1] > frames)
            if key == "T" and (np.diff(times, axis=1) <= 0).any():
                continue  # a temperature
            if len(times) in (1, len(states.values)) and is_long_enough and times.shape[1] > 1:
                found.append(times)
    return found


def _is_field(entry: Entry, space: Space, request: Request) -> bool:
    grid_names = set(space.arrangement.dimensions[1:])
    if entry.dimensions and grid_names:
        on_the_grid = grid_names & {own.name for own in entry.dimensions}
        return bool(on_the_grid) or any(own.role == "space" for own in entry.dimensions)
    axes = len(entry.shape) - (request.arrangement.sample_axis != "none") - 1
    if space.grid.ndim > 1 or axes != 1:
        return axes > 1 or (space.grid.ndim > 1 and entry.shape[1:] == space.grid.shape)
    stride = request.arrangement.stride[-1]
    own = entry.shape[:-1] if request.arrangement.sample_axis == "last" else entry.shape
    size = own[-1] if request.arrangement.time_axis in (None, 1) else own[-2]
    return len(range(0, size, stride)) == space.grid.size


def _field(request: Request, entry: Entry, name: str, states: Functions) -> Functions:
    space, arrangement = states.space, request.arrangement
    axes = len(entry.shape) - 1 - space.grid.ndim
    if not (entry.dimensions or axes):
        arrangement = dataclasses.replace(arrangement, sample_axis="none")
    has_channels = not entry.dimensions and axes > (arrangement.sample_axis != "none")
    has_channels = has_channels or any(own.role in ("channel", "label") for own in entry.dimensions)
    channels = (space.channel_axis or "last") if has_channels else None
    plain = Request(request.file, arrangement, None, (), channels, request.limit, trajectories=True)
    plain = on_sphere_of(dataclasses.replace(plain, spool=request.spool), space)
    found = read_array(Wanted(named_like(oriented(plain, space), space), entry, name, name))
    own, grid = found.space.grid, space.grid
    is_elsewhere = own.shape != grid.shape
    is_placed = any(own.values is not None and own.role != "time" for own in entry.dimensions)
    if is_placed and states.has_coordinates and not is_elsewhere:
        is_elsewhere = not all(map(_agree, *([a.points for a in g.axes] for g in (own, grid))))
    if is_elsewhere:
        raise InputError(
            f"The forcing {name!r} is on other points ({own}) than the states ({grid}). "
            "Interpolate it onto theirs."
        )
    return found._replace(space=found.space.on(grid))


def _numbers(request: Request, entry: Entry, name: str, space: Space) -> Functions:
    values, names = _by_frame(request, entry, space), tuple(own.name for own in entry.dimensions)
    if names and names == space.arrangement.dimensions[:1]:
        raise InputError(
            f"The forcing {name!r} has one value for each {names[0]!r}, and no time. Name it with "
            "--parameters."
        )
    if values.dtype.kind not in "biufc" or values.ndim not in (2, 3):
        raise InputError(
            f"The forcing {name!r} has shape {entry.shape}. It must have numbers, or a field on "
            "the states' grid, for each sample and each time."
        )
    values, time = blank_fills(values, request.arrangement.fill), _time_axis(entry, space)
    own = Space.of(values.shape[2:], "last", name, False, values.dtype.kind == "c")
    found = Functions(values, own, {}, None, True, False)
    if time is None or (dates := entry.dimensions[time].values) is None:
        return found
    stride = time_stride(request.arrangement.stride, space.grid.ndim)
    months = by_months(dates, stride, request.arrangement.time_step)
    times = np.sort(as_numbers(dates))[::stride] if months is None else months
    if dates.dtype.kind in "MO":
        arrangement = dataclasses.replace(own.arrangement, first_date=first_date(dates))
        found = found._replace(space=dataclasses.replace(own, arrangement=arrangement))
    return found._replace(times=times[None])


def _time_axis(entry: Entry, space: Space) -> int | None:
    names = [own.name for own in entry.dimensions]
    known = space.arrangement.time_dimension
    return names.index(known) if known in names else first_with(entry.dimensions, "time")


def _by_frame(request: Request, entry: Entry, space: Space) -> np.ndarray:
    """A small array with the axes (samples, time, ...), and the states' strides and limit."""
    values, arrangement = np.atleast_1d(entry.whole()), request.arrangement
    if (time := _time_axis(entry, space)) is not None:
        names, own = [own.name for own in entry.dimensions], space.arrangement.dimensions[:1]
        sample = (
            names.index(own[0])
            if own and own[0] in names
            else first_with(entry.dimensions, "sample")
        )
        if (dates := entry.dimensions[time].values) is not None and dates[0] > dates[-1]:
            values = np.flip(values, time)
        if sample is None:
            values = np.moveaxis(values, time, 0)[None]
        else:
            values = np.moveaxis(values, (sample, time), (0, 1))
    else:
        if values.ndim == 1 or (arrangement.sample_axis == "none" and len(values) > 1):
            values = values[None]
        elif arrangement.sample_axis == "last" and len(values) > 1:
            values = np.moveaxis(values, -1, 0)
        if arrangement.time_axis not in (None, 1):
            values = np.moveaxis(values, -1, 1)
        if values.shape[1:] == (1,) and len(values) > 1:
            values = values.T  # a column, as MATLAB saves a vector
    return values[: request.limit, :: time_stride(arrangement.stride, space.grid.ndim)]


def _check_times(forcing: Functions, states: Functions, name: str) -> None:
    dates = [own.space.arrangement.first_date for own in (forcing, states)]
    differ = all(dates) and dates[0] != dates[1]
    if forcing.times is not None and states.times is not None:
        differ = differ or not _agree(*sorted([forcing.times[0], states.times[0]], key=len))
    if differ:
        raise InputError(
            f"The forcing {name!r} is given at other times than the states. Interpolate it to "
            "theirs, from the first state on."
        )


def _agree(first: np.ndarray, points: np.ndarray) -> bool:
    """Whether the `points` begin with these."""
    cell = np.abs(np.diff(points)).min(initial=np.inf)
    return bool(np.all(np.abs(first - points[: len(first)]) <= _ROUNDING * cell))
