import dataclasses
from typing import Any

import numpy as np
from jaxtyping import PRNGKeyArray

from .._host import Samples, mapped, parts, subset
from ..models import Operator
from ..spaces import Pairs, Scaling, Space
from ..training._loop._budget import Budget
from ..training._loop._stages import Stage, finer_stages, for_budget
from ..training._pairs._task import build, grid_preset
from ._constraints import Constraints
from ._data import Windows, parameter_space
from ._objective import given_for
from ._stepper import Stepper, features

# The most windows, and values, that statistics are taken from.
_SURVEYED = 2048, 2**22


def untrained(
    model: Any,
    training: Windows,
    parameters: Samples | None,
    space: Space,
    history: int,
    constraints: Constraints,
    dt: float | None,
    budget: Budget,
    key: PRNGKeyArray,
) -> tuple[Stepper, Operator, list[Stage]]:
    """A stepper with the statistics of some windows, its preset, and any finer stages."""
    preset = grid_preset(model or "spectral")
    numbers = training.few(*_SURVEYED)
    frames = space.to_field(training.read(numbers))[:, : history + 1]
    scaling = _nonzero(Scaling.of(frames[:, -2:]), np.ones(space.channels))
    frames = scaling.encode(frames).swapaxes(0, 1)
    constraints.check(frames[-1], frames[-2], space.grid, scaling)
    change = frames[-1] - frames[-2]
    increments = Scaling.of(change)
    if not all(increments.deviation):
        increments = _nonzero(increments, _moving(training.x, space))
    stepper = Stepper(None, space, scaling, increments, history, constraints)  # pyright: ignore
    if parameters is not None:
        given = parameter_space(parameters.shape[1:], space)
        statistics = Scaling.of(mapped(given.to_field, subset(parameters, training.rows)))
        stepper = dataclasses.replace(stepper, parameter_space=given, parameter_scaling=statistics)
    inputs = features(frames[:-1], given_for(stepper, training, parameters, numbers), increments)
    layout: Any = {"input_channels": "last", "target_channels": "last", "gaps": False}
    pairs = Pairs(inputs, increments.encode(change), space.grid, **layout)
    operator = build(sized := for_budget(preset, budget), pairs, key)
    stepper = dataclasses.replace(stepper, network=operator.network, dt=dt)
    unit = float(np.mean(increments.deviation))
    return stepper, operator, [] if sized is preset else finer_stages(stepper, pairs, budget, unit)


def _nonzero(scaling: Scaling, fallbacks: np.ndarray) -> Scaling:
    deviation = (d or float(other) for d, other in zip(scaling.deviation, fallbacks, strict=True))
    return dataclasses.replace(scaling, deviation=tuple(deviation))


def _moving(x: Samples, space: Space) -> np.ndarray:
    """Which channels change anywhere. The others, such as masks, are only carried along."""
    changes = (space.to_field(part[:, 1:] != part[:, :-1]) for part in parts(x))
    return np.any([u.reshape(-1, space.channels).any(axis=0) for u in changes], axis=0)
