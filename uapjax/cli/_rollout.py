"""`predict` for a model of a time step."""

import dataclasses
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import uapjax as ux

from . import _options, _reading
from ._outputs import Outputs, bounds, computed, report

if TYPE_CHECKING:
    import numpy as np

    from ._outputs import Rows

# The first states of this many trajectories are read at a time.
_READ = 16


class Asked(NamedTuple):
    """The options of the command."""

    steps: int | None
    lead_times: str | None
    resolution: str | None
    members: int | None
    seeds: tuple[int, int]
    """The user's seed, and the number of the file if each has its own output."""
    coverage: float | None
    extrapolate: bool


def rollout(
    model: "ux.dynamics.Stepper", found: "ux.io.Functions", out: Path, asked: Asked
) -> Outputs:
    import jax
    import numpy as np

    x, grid, history = found.values, _reading.own_grid(found.space, model.space), model.history
    own = model.space.holding(found.space.shape, grid)
    space = own
    if asked.resolution is not None:
        space = own.on(_options.resized(own.grid, asked.resolution))
    if found.lengths is not None and found.lengths.min() < history:
        raise ux.InputError(f"Each trajectory needs {history} states to start from.")
    if found.has_time and x.shape[1] > history:
        print(f"starting from the first {history} of each sample's {x.shape[1]} states")
    steps, times = _frames(model, found, asked)

    def first(rows: "Rows") -> "np.ndarray":
        return x[rows][:, :history] if found.has_time else x[rows]

    def known(rows: "Rows") -> dict[str, Any]:
        return _reading.known_of(found, rows, history + steps, grid)

    def roll(rows: "Rows") -> list["np.ndarray"]:
        given: dict[str, Any] = known(rows) | {"times": None if times is None else times[rows]}
        given |= {"extrapolate": asked.extrapolate}
        if asked.members is not None:
            key = jax.random.fold_in(jax.random.key(asked.seeds[0]), asked.seeds[1])
            key = jax.random.fold_in(key, np.arange(len(x))[rows][0])
            given |= {"members": asked.members, "key": key}
        with warnings.catch_warnings(action="ignore"):  # they are counted below, for all parts
            future = model.rollout(first(rows), steps, **given)
            if asked.coverage is not None:
                bands = model.rollout_bands(first(rows), steps, coverage=asked.coverage, **given)
                return [future, *bands]
        return [future if space == own else _resampled(future, own, space)]

    starts = [first(slice(i, i + _READ)).copy() for i in range(0, len(x), _READ)]
    given = known(slice(None))
    _require_frames(given["forcing"] or {}, history + steps)
    novelty = model.novelty(np.concatenate(starts), **given)
    report(novelty.check(asked.extrapolate), bands=asked.coverage is not None)
    named = {space.name: _dated(space, found, model, times, asked.members is not None)}
    if asked.coverage is not None:
        named |= bounds("lower", [named[space.name]]) | bounds("upper", [named[space.name]])
    arrays = computed(roll, [x], [space] * len(named), out, steps * (asked.members or 1))
    mesh = found.geometry[0] if found.geometry else None

    def figure() -> Any:
        drawn = arrays[0][:1]
        if asked.members is not None:  # the first sample's members are shown as samples
            drawn = drawn[0]
        return ux.plot.rollout(drawn, None, space, geometry=mesh)

    return Outputs(dict(zip(named, arrays, strict=True)), named, figure)


def _frames(
    model: "ux.dynamics.Stepper", found: "ux.io.Functions", asked: Asked
) -> tuple[int, "np.ndarray | None"]:
    """How many frames are wanted; and unless they are a step apart, all the frames' times."""
    import numpy as np

    history, steps, known = model.history, asked.steps or 1, found.times
    if asked.lead_times is not None:
        if asked.steps is not None or model.forcing:
            reason = "--rollout" if asked.steps else "a forcing, whose own times count"
            raise ux.InputError(f"--lead-times cannot go with {reason}.")
        if model.dt is None:
            raise ux.InputError("This model was trained without times; use --rollout.")
        leads = _numbers(asked.lead_times)
    elif model.step_range or model.forcing:
        if known is None and model.step_range is None:
            return steps, None
        if known is None or known.shape[1] < history + steps:
            remedy = "" if model.forcing else " Or give --lead-times."
            raise ux.InputError(
                f"This rollout needs the times of {history + steps} frames, as an array 't' in "
                f"the file.{remedy}"
            )
        return steps, known[:, : history + steps]
    elif known is None or model.dt is None:
        return steps, None
    else:
        leads = model.dt * np.arange(1, steps + 1)
    if known is None:
        if history > 1 and model.step_range:
            raise ux.InputError("Give the times of the first states, as an array 't' in the file.")
        known = np.tile(model.dt * np.arange(history), (len(found.values), 1))
    return len(leads), np.c_[known[:, :history], known[:, history - 1, None] + leads]


def _numbers(text: str) -> "np.ndarray":
    import numpy as np

    try:
        return np.array(text.split(","), float)
    except ValueError as error:
        raise ux.InputError(f"--lead-times is like 0.5,1,4; not {text!r}.") from error


def _require_frames(forcing: dict[str, Any], frames: int) -> None:
    for name, values in forcing.items():
        if values.shape[1] < frames:
            raise ux.InputError(
                f"The forcing {name!r} has {values.shape[1]} frames, but this rollout needs "
                f"{frames}: one for each state, the given ones included. Take fewer steps."
            )


def _dated(
    space: Any,
    found: "ux.io.Functions",
    model: "ux.dynamics.Stepper",
    times: "np.ndarray | None",
    has_members: bool,
) -> Any:
    """The space of the outputs, with their times if all samples share those."""
    if found.space.arrangement.dimensions and not space.arrangement.dimensions:
        space = dataclasses.replace(space, arrangement=found.space.arrangement)
    space = ux.io.dated_after(space, found.space, model.space, frames=model.history)
    if has_members:
        space = _reading.rearranged(space, time_axis=None)
    if times is None:
        return space
    if (times - times[:, :1] != times[0] - times[0, 0]).any():
        return _reading.rearranged(space, first_time=None)
    first = found.space.arrangement.first_time
    later = times[0, model.history :] - times[0, 0] + (first or 0)
    return _reading.rearranged(space, first_time=first, times=tuple(later.tolist()))


def _resampled(states: "np.ndarray", own: Any, space: Any) -> "np.ndarray":
    import numpy as np

    def moved(fields: np.ndarray) -> np.ndarray:
        return np.asarray(ux.spaces.interpolate(fields, own.grid, space.grid))

    leading = states.shape[: states.ndim - len(own.shape)]
    fields = np.moveaxis(own.to_field(states.reshape(-1, *own.shape)), 0, -2)
    if own.masked:  # as a model moves a mask: to the points that are mostly outside
        columns = fields.reshape(*own.grid.shape, -1)
        filled = np.asarray(ux.spaces.fill_gaps(columns, own.grid)).reshape(fields.shape)
        fields = np.where(moved(np.isnan(fields).astype(fields.dtype)) > 0.5, np.nan, moved(filled))
    else:
        fields = moved(fields)
    return space.from_field(np.moveaxis(fields, -2, 0)).reshape(*leading, *space.shape)
