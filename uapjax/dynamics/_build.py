"""A stepper with the statistics of its trajectories, and a network built for them."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from .._host import Samples, parts, spread, subset
from .._types import AnyArray
from ..models import AbstractNetwork, Operator, Seen, TrainingPairs, build
from ..spaces import Domain, Grid, Pairs, Quantity, Scaling, Space
from ..training import fingerprints
from ._conditions import FORCING, PARAMETERS, Conditions
from ._constraints import Constraints
from ._known import Drive, Known, matched
from ._start import strongest, without_gaps
from ._stepper import Stepper
from ._times import Clock
from ._windows import Windows

# The most windows, and values, that statistics are taken from.
SURVEYED = 2048, 2**22


class Records(NamedTuple):
    """Checked trajectories, the space of a frame, and what else is known of them."""

    x: Samples
    space: Space[Domain]
    conditions: Conditions

    def fields(self, windows: Windows) -> np.ndarray:
        return self.space.to_field(windows.read(self.x))

    def drive(self, model: Stepper, windows: Windows) -> Drive:
        return model.drive(self.conditions.at(windows).loaded(), self.space.grid)

    def without_times(self) -> Self:
        """For a model with one step, where each window's frames are known to be a step apart."""
        return self._replace(conditions=self.conditions._replace(times=None))


class _Unbuilt(AbstractNetwork):
    """The network of a stepper that has only its statistics so far, and changes nothing."""

    def __call__(self, u: Array, grid: Domain, onto: Domain) -> Array:
        return 0 * u[..., :1]


def untrained(
    data: Records,
    training: Windows,
    history: int,
    constraints: Constraints,
    clock: Clock,
    outside: np.ndarray | None,
    as_stated: bool,
) -> Stepper:
    """All but the network. `as_stated` reads nothing from the values of the parameters."""
    (x, space, conditions), few = data, training.few(data.x, *SURVEYED)
    rows, meshes = np.unique(training.rows), conditions.meshes
    frames = data.fields(few)[:, history - 1 : history + 1]
    scaling = _nonzero(Scaling.of(frames), np.ones(space.channels))
    stepper = Stepper(
        _Unbuilt(),
        space,
        scaling,
        Scaling.identity(space.channels),
        history,
        constraints,
        parameters=tuple(
            Known.parameter(values, name, space, rows, as_stated)
            for name, values in conditions.parameters.items()
        ),
        forcing=tuple(
            Known.forcing(values, name, space, rows) for name, values in conditions.forcing.items()
        ),
        geometry=meshes and Known(meshes.quantity.space, meshes.quantity.scaling),
        dt=clock.dt,
        step_range=clock.step_range,
        outside=None if outside is None else jnp.asarray(np.isnan(_marked(outside, space))),
    )
    (old, new), drive = scaling.encode(frames).swapaxes(0, 1), data.drive(stepper, few)
    increments = Scaling.of(np.asarray(stepper.rate(old, new, drive, history - 1)))
    if not all(increments.deviation):
        increments = _nonzero(increments, _moving(x, space))
    stepper = dataclasses.replace(stepper, increments=increments)
    check_constraints(stepper, data, few)
    return stepper


def _marked(places: np.ndarray, space: Space[Domain]) -> np.ndarray:
    """A field with NaN at these places of a frame."""
    return space.to_field(np.where(places, np.nan * (1j if space.complex else 1), 0))


def check_constraints(stepper: Stepper, data: Records, few: Windows) -> None:
    """With gaps, a mean cannot be checked, since each frame has its own places."""
    frames = stepper.scaling.encode(data.fields(few)[:, stepper.history - 1 :][:, :2])
    (old, new), constraints = frames.swapaxes(0, 1), stepper.constraints
    if stepper.space.gaps:
        constraints = dataclasses.replace(constraints, conserve_mean=False)
    weights = stepper.node_weights(data.drive(stepper, few)) if stepper.geometry else None
    constraints.check(new, old, data.space.grid, stepper.scaling, weights)


def examples(stepper: Stepper, data: Records, windows: Windows) -> tuple[AnyArray, AnyArray]:
    """What the network is given in the first step of each window, and what it should return."""
    grid, history = data.space.grid, stepper.history
    frames = without_gaps(stepper, data.fields(windows.cut_to(history + 1)), grid)

    def example(frames: AnyArray, drive: Drive) -> tuple[AnyArray, AnyArray]:
        now = drive.during(0, history)
        rate = stepper.filled(stepper.rate(frames[-2], frames[-1], now), grid)
        return stepper.features(list(frames[:-1]), now, grid), rate

    compute = jax.jit(example) if stepper.space.masked else example
    return compute(stepper.scaling.encode(frames).swapaxes(0, 1), data.drive(stepper, windows))


def with_network(
    stepper: Stepper,
    preset: Callable[..., Operator],
    data: Records,
    training: Windows,
    steps: float | None,
    as_stated: bool,
    key: PRNGKeyArray,
) -> Stepper:
    """The preset is built on examples of what its network will be given, and must return."""
    pairs = as_pairs(*examples(stepper, data, training.few(data.x, *SURVEYED)), data.space.grid)
    if stepper.known_numbers and not as_stated:
        domain = dataclasses.replace(pairs.domain, constants=stepper.known_numbers)
        pairs = pairs.replace(domain=domain)
    return dataclasses.replace(stepper, network=build(preset, pairs, key, steps).network)


def as_pairs(x: AnyArray, y: AnyArray, grid: Domain) -> Pairs:
    if isinstance(grid, Grid):
        return Pairs(
            x, y, grid, input_channels="last", target_channels="last", gaps=False, fill=False
        )
    pairs = Pairs.of_meshes(x, y, grid.dimensions, fill=False)
    domain, codomain = (Space(grid, u.shape[-1], "last", gaps=True) for u in (x, y))
    return pairs.replace(domain=domain, codomain=codomain)


def having_seen(stepper: Stepper, data: Records, training: Windows) -> Stepper:
    """The stepper with a summary of its conditions and states, first and last ones included."""
    space, conditions = data.space, data.conditions
    few, rows = training.few(data.x, *SURVEYED), np.unique(training.rows)
    some = few.rows[spread(len(few), 1 + len(few) // 4)]
    ends = (own[np.isin(own.rows, some)] for own in training.ends())
    places = np.unique(np.vstack([np.c_[own.rows, own.starts] for own in (few, *ends)]), axis=0)
    frames = data.fields(Windows(places[:, 0], places[:, 1], training.length))[:, [0, -1]]
    frames = frames.reshape(-1, 1, *frames.shape[2:])
    frames = frames[~np.isnan(frames).reshape(len(frames), -1).all(axis=1)]
    states = space.from_field(without_gaps(stepper, frames, space.grid)[:, 0])
    rows = rows[spread(len(rows), SURVEYED[0])]

    def summarised(known: Known, samples: np.ndarray) -> Known:
        quantity = Quantity(known.space, known.scaling, is_input=True)
        return dataclasses.replace(known, seen=Seen.of(samples, quantity, known.space.grid))

    def typical_and_strongest(known: Known, values: Samples) -> np.ndarray:
        peaks = strongest(few.stored(values), known.on(space.grid))
        mixed = np.stack([peaks, few.cut_to(1).read(values)[:, 0]], axis=1)
        whole = strongest(subset(values, rows[spread(len(rows), len(few))]), known.on(space.grid))
        samples = np.concatenate([mixed.reshape(-1, *peaks.shape[1:]), whole])
        return np.random.default_rng(0).permutation(samples)

    parameters = matched(stepper.parameters, conditions.parameters, PARAMETERS)
    forcing = matched(stepper.forcing, conditions.forcing, FORCING)
    meshes, geometry = conditions.meshes, stepper.geometry
    return dataclasses.replace(
        stepper,
        seen=Seen.of(states, Quantity(space, stepper.scaling, is_input=True), space.grid),
        parameters=tuple(summarised(known, values[rows]) for known, values in parameters),
        forcing=tuple(summarised(own, typical_and_strongest(own, u)) for own, u in forcing),
        geometry=meshes and geometry and summarised(geometry, meshes.array[rows]),
    )


def openings(stepper: Stepper, data: Records, rows: np.ndarray, wide: bool) -> np.ndarray:
    """A hash of the first step and the parameters of each of these trajectories."""
    first = Windows(rows, 0 * rows, stepper.history + 1).stored(data.x)
    parameters = matched(stepper.parameters, data.conditions.parameters, PARAMETERS)
    return fingerprints([first, *(subset(values, rows) for _, values in parameters)], wide)


def with_record(stepper: Stepper, data: Records, training: Windows) -> Stepper:
    """The stepper with a hash of each trajectory's opening, unless many share theirs."""
    before = stepper.trained_on
    wide = stepper.scaling.needs_float64() if before is None else before.wide
    hashes = openings(stepper, data, np.unique(training.rows), wide)
    is_telling = 2 * len(np.unique(hashes)) > len(hashes)
    record = TrainingPairs.of(hashes, before, wide) if is_telling else before
    return dataclasses.replace(stepper, trained_on=record)


def _nonzero(scaling: Scaling, fallbacks: np.ndarray) -> Scaling:
    deviation = (d or float(other) for d, other in zip(scaling.deviation, fallbacks, strict=True))
    return dataclasses.replace(scaling, deviation=tuple(deviation))


def _moving(x: Samples, space: Space[Domain]) -> np.ndarray:
    """Which channels change anywhere. The others, such as masks, are only carried along."""
    changes = (np.abs(np.diff(space.to_field(part), axis=1)) > 0 for part in parts(x))
    return np.any([u.reshape(-1, space.channels).any(axis=0) for u in changes], axis=0)
