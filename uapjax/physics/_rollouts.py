"""A stepper's rollouts as functions of time and space, which an equation can take."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._errors import InputError, require_positive
from .._host import as_numbers
from .._types import Numbers
from ..dynamics import Stepper
from ..dynamics._times import checked_times
from ..spaces import Axis, Grid, Space, single
from ._boundary import AbstractCondition

# A first derivative of fourth order takes five frames.
_FEWEST_STEPS = 4


def rolled_out(
    model: Stepper, initial: Any, steps: int = 0, dt: float | None = None, **options: Any
) -> tuple[dict[str, Any], np.ndarray, Space]:
    """The options that are arrays; each first state with its rollout; and the space of those."""
    space = single(model.space, "A residual")
    if steps < _FEWEST_STEPS:
        raise InputError(f"A derivative in time needs `steps` of {_FEWEST_STEPS} or more.")
    if options.get("members") is not None:
        raise InputError("A residual takes one rollout for each state; leave out `members`.")
    first = as_numbers(initial, space.name)[:]
    time = _time_axis(model, len(first), steps, dt, options.get("times"))
    future = model.rollout(initial, steps, **options)
    first = first[:, -1:] if first.ndim == future.ndim else first[:, None]
    space = space.holding(future.shape[2:], options.get("grid"))
    fields = space.to_field(np.concat([first, future], axis=1))
    space = space.on(Grid(time, *space.grid.axes))
    known = _arrays_in({name: own for name, own in options.items() if name != "times"})
    return known, space.from_field(fields), space


def _arrays_in(options: Mapping[str, Any]) -> dict[str, Any]:
    arrays: dict[str, Any] = {}
    for name, own in options.items():
        if isinstance(own, Mapping):
            arrays[name] = _arrays_in(own)
        elif np.ndim(own):
            arrays[name] = as_numbers(own, name)[:]
    return arrays


def _time_axis(
    model: Stepper, count: int, steps: int, dt: float | None, times: Numbers | None
) -> Axis:
    """The time since the last given frame, at that frame and at each new one."""
    if times is None:
        return Axis(steps + 1, bounds=(0, steps * _step_length(model, dt)))
    if dt is not None:
        raise InputError("Give `times` or `dt`, not both.")
    frames = model.history + steps
    rows = checked_times(np.atleast_1d(times)[..., :frames], count, frames, None)
    since = rows[:, model.history - 1 :] - rows[:, model.history - 1, None]
    if not np.allclose(since, since[0], rtol=1e-4, atol=0):
        raise InputError(
            "A residual needs the same gaps between `times` for all samples; take them in turn."
        )
    return Axis.at(since[0])


def _step_length(model: Stepper, dt: float | None) -> float:
    if dt is None:
        if model.dt is None:
            raise InputError("The training data did not tell the length of a step; give `dt`.")
        return model.dt
    require_positive(dt=dt)
    if model.dt is not None and not np.isclose(dt, model.dt, rtol=1e-6, atol=0):
        raise InputError(f"This model steps by {model.dt:g}, not by {dt:g}; leave out `dt`.")
    return dt


def in_space(
    conditions: Sequence[AbstractCondition], space: Space
) -> tuple[AbstractCondition, ...]:
    """Conditions that name no axis are not meant for the ends of axis 0, which is time."""
    state, found = space.on(Grid(*space.grid.axes[1:])), []
    for condition in conditions:
        if condition.axis is None:
            axes = sorted({axis for axis, _ in condition.faces(state)})
            found += [dataclasses.replace(condition, axis=1 + axis) for axis in axes]
        else:
            found.append(condition)
    return tuple(found)
