"""A stepper's rollouts as functions of time and space, which an equation can take."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._errors import InputError, require_positive
from .._host import as_numbers
from ..dynamics import Stepper
from ..spaces import Axis, Grid, Space, single
from ._boundary import AbstractCondition

# A first derivative of fourth order takes five frames.
_FEWEST_STEPS = 4


def rolled_out(
    model: Stepper, initial: Any, steps: int = 0, dt: float | None = None, **options: Any
) -> tuple[dict[str, np.ndarray], np.ndarray, Space]:
    """The options that are arrays; each first state with its rollout; and the space of those."""
    space, dt = single(model.space, "A residual"), _step_length(model, dt)
    if steps < _FEWEST_STEPS:
        raise InputError(f"A derivative in time needs `steps` of {_FEWEST_STEPS} or more.")
    future = model.rollout(initial, steps, **options)
    first = as_numbers(initial, space.name)[:]
    first = first[:, -1:] if first.ndim == future.ndim else first[:, None]
    space = space.holding(future.shape[2:], options.get("grid"))
    fields = space.to_field(np.concat([first, future], axis=1))
    space = space.on(Grid(Axis(steps + 1, bounds=(0, steps * dt)), *space.grid.axes))
    known = {name: as_numbers(own, name)[:] for name, own in options.items() if np.ndim(own)}
    return known, space.from_field(fields), space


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
