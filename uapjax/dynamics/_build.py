"""A stepper with the statistics of its trajectories, and a network built for them."""

import dataclasses
from collections.abc import Callable

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from .._host import Samples, mapped, parts, spread, subset
from .._types import AnyArray
from ..models import AbstractNetwork, Operator, Seen, TrainingPairs, build
from ..spaces import (
    Domain,
    Grid,
    Pairs,
    Quantity,
    Scaling,
    Space,
    check_fills,
    scales_of_numbers,
    with_fills,
)
from ..training import fingerprints
from ._constraints import Constraints
from ._data import Constants, Windows, parameter_space
from ._objective import given_for
from ._stepper import Stepper

# The most windows, and values, that statistics are taken from.
_SURVEYED = 2048, 2**22


class _Unbuilt(AbstractNetwork):
    """The network of a stepper that has only its statistics so far, and changes nothing."""

    def __call__(self, u: Array, grid: Domain, onto: Domain) -> Array:
        return 0 * u[..., :1]


def untrained(
    training: Windows,
    constants: Constants,
    space: Space[Domain],
    history: int,
    constraints: Constraints,
    dt: float | None,
    as_stated: bool,
) -> Stepper:
    """All but the network. `as_stated` reads nothing from the values of the parameters."""
    numbers, (parameters, meshes) = training.few(*_SURVEYED), constants
    frames = space.to_field(training.read(numbers))[:, history - 1 : history + 1]
    scaling = _nonzero(Scaling.of(frames), np.ones(space.channels))
    old, new = scaling.encode(frames).swapaxes(0, 1)
    increments = Scaling.of(new - old)
    if not all(increments.deviation):
        increments = _nonzero(increments, _moving(training.x, space))
    stepper = Stepper(_Unbuilt(), space, scaling, increments, history, constraints, dt=dt)
    weights = None
    if meshes is not None:
        own = meshes.quantity
        stepper = dataclasses.replace(
            stepper, geometry_space=own.space, geometry_scaling=own.scaling
        )
        weights = stepper.node_weights(meshes.array[training.trajectories(numbers)])
    constraints.check(new, old, space.grid, scaling, weights)
    if parameters is None:
        return stepper
    given, rows = parameter_space(parameters, space, as_stated), subset(parameters, training.rows)
    given = with_fills(given, space.arrangement.fill)
    check_fills(parameters, given)
    scales = () if given.grid.ndim or as_stated else scales_of_numbers(rows, given.on(Grid()))
    statistics = Scaling.of(mapped(given.to_field, rows), scales)
    return dataclasses.replace(stepper, parameter_space=given, parameter_scaling=statistics)


def with_network(
    stepper: Stepper,
    preset: Callable[..., Operator],
    training: Windows,
    constants: Constants,
    steps: float | None,
    as_stated: bool,
    key: PRNGKeyArray,
) -> Stepper:
    """The preset is built on examples of what its network will be given, and must return."""
    space, numbers = stepper.space, training.few(*_SURVEYED)
    frames = space.to_field(training.read(numbers))[:, : stepper.history + 1]
    frames = stepper.scaling.encode(frames).swapaxes(0, 1)
    given = given_for(stepper, training, constants, numbers)

    def example(frames: AnyArray, given: AnyArray | None) -> tuple[AnyArray, AnyArray]:
        change = stepper.filled(frames[-1] - frames[-2], space.grid)
        return stepper.features(list(frames[:-1]), given, space.grid), stepper.increments.encode(
            change
        )

    x, y = (jax.jit(example) if space.masked else example)(frames, given)
    pairs, own = _pairs(x, y, space.grid), stepper.parameter_space
    if own is not None and not own.grid.ndim and not as_stated:
        pairs = pairs.replace(domain=dataclasses.replace(pairs.domain, constants=own.channels))
    return dataclasses.replace(stepper, network=build(preset, pairs, key, steps).network)


def _pairs(x: AnyArray, y: AnyArray, grid: Domain) -> Pairs:
    if isinstance(grid, Grid):
        return Pairs(
            x, y, grid, input_channels="last", target_channels="last", gaps=False, fill=False
        )
    pairs = Pairs.of_meshes(x, y, grid.dimensions, fill=False)
    domain, codomain = (Space(grid, u.shape[-1], "last", gaps=True) for u in (x, y))
    return pairs.replace(domain=domain, codomain=codomain)


def having_seen(stepper: Stepper, training: Windows, constants: Constants) -> Stepper:
    """The stepper with a summary of its constants and states, first and last ones included."""
    space, numbers = stepper.space, training.few(*_SURVEYED)
    some = numbers[spread(len(numbers), 1 + len(numbers) // 4)]
    windows = training.read(np.union1d(numbers, training.outermost(some)))
    frames = windows[:, [0, -1]].reshape(-1, *space.shape)
    seen = Seen.of(frames, Quantity(space, stepper.scaling, is_input=True), space.grid)
    parameters, meshes = constants.subset(training.rows[spread(len(training.rows), _SURVEYED[0])])
    geometry_seen = meshes and Seen.of(meshes.array, meshes.quantity, meshes.quantity.grid)
    stepper = dataclasses.replace(stepper, seen=seen, geometry_seen=geometry_seen)
    given, scaling = stepper.parameter_space, stepper.parameter_scaling
    if parameters is None or given is None or scaling is None:
        return stepper
    parameters_seen = Seen.of(parameters, Quantity(given, scaling, is_input=True), given.grid)
    return dataclasses.replace(stepper, parameters_seen=parameters_seen)


def with_record(stepper: Stepper, training: Windows, parameters: Samples | None) -> Stepper:
    """The stepper with a hash of each trajectory's first step, unless many share theirs."""
    arrays, wide = [training.openings(stepper.history + 1)], stepper.scaling.needs_float64()
    if parameters is not None:
        arrays.append(subset(parameters, training.rows))
    hashes = fingerprints(arrays, wide)
    if 2 * len(np.unique(hashes)) <= len(hashes):
        return stepper
    return dataclasses.replace(stepper, trained_on=TrainingPairs.of(hashes, wide=wide))


def _nonzero(scaling: Scaling, fallbacks: np.ndarray) -> Scaling:
    deviation = (d or float(other) for d, other in zip(scaling.deviation, fallbacks, strict=True))
    return dataclasses.replace(scaling, deviation=tuple(deviation))


def _moving(x: Samples, space: Space[Domain]) -> np.ndarray:
    """Which channels change anywhere. The others, such as masks, are only carried along."""
    changes = (np.abs(np.diff(space.to_field(part), axis=1)) > 0 for part in parts(x))
    return np.any([u.reshape(-1, space.channels).any(axis=0) for u in changes], axis=0)
