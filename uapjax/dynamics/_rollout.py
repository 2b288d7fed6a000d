"""A stepper on users' arrays, from the host: checks, schedules, chunks and devices."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jaxtyping import Array, PRNGKeyArray

from .._errors import InputError, SampleError, require_counts, require_kind
from .._host import as_inexact, as_numbers, in_chunks, mapped, on_devices
from .._random import require_key
from .._types import Data, Indexed, Numbers
from ..models import Given, Novelty
from ..spaces import (
    Domain,
    Geometry,
    Grid,
    Quantity,
    Scaling,
    Space,
    blank_fills,
    blanked,
    check_fills,
)
from ._conditions import FORCING, PARAMETERS, Conditions, by_name
from ._frames import holes_in
from ._known import Drive, matched
from ._meshes import Geometries, Meshes
from ._times import Schedule

if TYPE_CHECKING:
    from ._stepper import Stepper

# A rollout has blown up at this many times the greatest standardised value in training or at its
# start. Without a summary of the training data, that value is taken to be the second number.
_BLOWN_UP, _USUAL_PEAK = 10, 4.0
# A step counts as at least this many deviations, since the network itself works in float32.
_SMALLEST_STEP = 0.01
# Gaps are filled in chunks of this many values.
_CHUNK_VALUES = 2**17


class Start(NamedTuple):
    """Many samples' histories as checked fields with no gaps, and the frames that are to follow."""

    frames: np.ndarray
    space: Space[Domain]
    conditions: Conditions
    steps: int


def start_of(
    model: "Stepper",
    initial: Indexed,
    steps: int | None,
    parameters: Data | None,
    forcing: Data | None,
    times: Numbers | None,
    grid: Grid | None,
    geometry: Geometries | None,
) -> Start:
    """The arguments of `rollout`, checked."""
    if steps is None:
        if times is None or not np.ndim(times):
            raise InputError("Give a number of `steps`, or the `times` of the frames.")
        steps = max(int(np.shape(times)[-1]) - model.history, 1)
    require_counts(steps=steps)
    own, meshes = model.space, meshes_for(model, geometry, initial, grid)
    if meshes is not None:
        initial = meshes.aligned(initial, own.name, own.channel_axis, own.arrangement.fill)
    frames, space = _histories(model, checked_states(model, initial, grid), grid)
    space.check_output_size(len(frames) * steps)
    shape = len(frames), model.history + steps
    conditions = Conditions.of(shape, space, parameters, forcing, times, meshes, may_go_on=True)
    conditions = conditions.loaded()
    check_conditions(model, conditions, shape, space.grid)
    return Start(without_gaps(model, frames, space.grid), space, conditions, steps)


def steps_in(model: "Stepper", forcing: Data | None) -> int:
    """As many as this forcing has frames for; without one, a single step."""
    frames = [np.shape(values[0])[:1] for values in by_name(forcing, FORCING).values()]
    return max(min((sum(own) for own in frames), default=0) - model.history, 1)


def check_conditions(
    model: "Stepper", conditions: Conditions, shape: tuple[int, int], grid: Domain
) -> None:
    """Refuse parameters and forcing that are not the model's, for so many samples and frames."""
    for known, values in matched(model.parameters, conditions.parameters, PARAMETERS):
        known.check(values, shape[:1], grid, PARAMETERS)
    for known, values in matched(model.forcing, conditions.forcing, FORCING):
        known.check(values, shape, grid, FORCING)


def meshes_for(
    model: "Stepper", geometry: Geometries | None, x: Any, grid: Grid | None
) -> Meshes | None:
    """The checked meshes of the samples `x`; None for a model on a grid."""
    trained = _geometry_quantity(model, geometry, grid)
    if trained is None or geometry is None:
        return None
    return Meshes.like(trained, geometry, x, model.space.channel_axis)


def _geometry_quantity(model: "Stepper", geometry: object, grid: Grid | None) -> Quantity | None:
    if model.geometry is None:
        if geometry is not None:
            raise InputError("This model was trained on a grid; leave out `geometry`.")
        return None
    if geometry is None or grid is not None:
        raise InputError("This model was trained on meshes; give a `geometry`, and no `grid`.")
    return Quantity(model.geometry.space, model.geometry.scaling, is_input=True)


def checked_states(model: "Stepper", initial: Indexed, grid: Grid | None) -> np.ndarray:
    """Many samples' first states, with NaN for any stated fill values."""
    x = blank_fills(as_numbers(initial, model.space.name), model.space.arrangement.fill)[:]
    frames, space = _histories(model, x, grid)
    _resolved(model).check_precision(x.dtype, space.name)
    holes = holes_in(frames, space.name, gaps=space.gaps)
    if holes.masked and not (space.masked or space.gaps or space.mesh):
        raise InputError(
            f"{space.name!r} has NaN values, but had none in training, so this model knows no "
            "places outside the domain. Repair those samples, or train on such trajectories."
        )
    if len(empty := np.argwhere(~holes.has_values)):
        sample, frame = empty[0].tolist()
        raise SampleError(f"Frame {frame} of sample {sample} is all NaN; start later.", sample)
    check_fills(x, space, model.scaling)
    return x


def _resolved(model: "Stepper") -> Scaling:
    """The states' mean beside their change in a step, which their precision must resolve."""
    steps = np.clip(model.increments.deviation, _SMALLEST_STEP, 1) * model.scaling.deviation
    return dataclasses.replace(model.scaling, deviation=tuple(steps.tolist()))


def _histories(model: "Stepper", x: Any, grid: Grid | None) -> tuple[Any, Space[Domain]]:
    """Samples' histories as fields, with the space that they are in."""
    shape, history = model.space.shape, model.history
    frames = x[:, None] if history == 1 and x.ndim == len(shape) + 1 else x
    if frames.ndim != len(shape) + 2 or frames.shape[1] != history:
        like = shape if history == 1 else (history, *shape)
        raise InputError(
            f"This model steps from {history} frame(s), laid out like {like} for each "
            f"sample, but received {x.shape[1:]}. Call it on one sample, and `rollout` on many."
        )
    space = model.space.holding(frames.shape[2:], grid)
    return space.to_field(frames), space


def without_gaps(model: "Stepper", frames: np.ndarray, grid: Domain) -> np.ndarray:
    """`Stepper.completed` for fields in the data's units, whose observed values stay exact."""
    if not (model.space.gaps and np.isnan(frames).any()):
        return frames
    complete = lambda part: _completed(model, part, grid)
    filled = in_chunks(complete, model.scaling.encode(frames), _CHUNK_VALUES // frames[0].size)
    return np.where(np.isnan(frames), model.scaling.decode(filled.astype(frames.dtype)), frames)


@eqx.filter_jit
def _completed(model: "Stepper", frames: Array, grid: Domain) -> Array:
    return model.completed(frames, grid)


def novelty(model: "Stepper", start: Start) -> Novelty:
    frames, space, conditions, _ = start
    # A constant channel of the states is carried along, so its own scaling does not mark it.
    is_still = np.equal(model.increments.deviation, 0)
    is_constant = is_still & (model.seen is not None and model.seen.constant)
    deviation = np.where(is_constant, 0, model.scaling.deviation)
    scaling = dataclasses.replace(model.scaling, deviation=tuple(deviation.tolist()))
    states = Quantity(space, scaling, is_input=True)
    inputs = [Given(space.from_field(frames[:, -1]), states, model.space.grid, model.seen)]
    for own, values in matched(model.parameters, conditions.parameters, PARAMETERS):
        inputs.append(Given(values, own.on(space.grid), own.space.grid, own.seen))
    for own, values in matched(model.forcing, conditions.forcing, FORCING):
        quantity = own.on(space.grid)
        inputs.append(Given(strongest(values, quantity), quantity, own.space.grid, own.seen))
    if (meshes := conditions.meshes) is not None and (own := model.geometry) is not None:
        inputs.append(Given(meshes.array, meshes.quantity, own.space.grid, own.seen))
    return Novelty.of(inputs)


def strongest(forcing: Any, quantity: Quantity) -> np.ndarray:
    """For each sample, the frame of a forcing that is furthest from its mean in training."""

    def pick(part: np.ndarray) -> np.ndarray:
        # A channel that was constant counts too, so no deviation may be zero here.
        units = tuple(deviation or 1e-12 for deviation in quantity.scaling.deviation)
        scaling = dataclasses.replace(quantity.scaling, deviation=units)
        sizes = np.abs(np.nan_to_num(scaling.encode(quantity.space.to_field(part))))
        peaks = sizes.reshape(*part.shape[:2], -1).max(axis=2)
        return part[np.arange(len(part)), peaks.argmax(axis=1)]

    return mapped(pick, forcing)[:]


def forecast(
    model: "Stepper",
    start: Start,
    extrapolate: bool,
    members: int | None = None,
    key: PRNGKeyArray | None = None,
    bounded: bool = True,
) -> np.ndarray:
    """The frames after a start, as fields. An overflow is refused; if `bounded`, a blow-up too."""
    if members is not None or key is not None:
        _check_ensemble(model, start.space, members, key)
    future = scheduled(model, start, extrapolate, members, key)
    last = start.frames[:, -1:].repeat(members or 1, axis=0)
    _check_bounded(model, future, last, extrapolate or not bounded, members or 1)
    return future if members is None else future.reshape(-1, members, *future.shape[1:])


def _check_ensemble(
    model: "Stepper", space: Space[Domain], members: int | None, key: PRNGKeyArray | None
) -> None:
    if model.scatter is None:
        raise InputError(
            "This model is deterministic. For ensembles, fit it with --members (`members=`)."
        )
    if members is None or key is None:
        raise InputError("An ensemble needs both a number of `members` and a `key`.")
    require_counts(members=members)
    require_key(key)
    _require_training_grid(model, space, "What a grid leaves to chance is its own, so ensembles")


def _require_training_grid(model: "Stepper", space: Space[Domain], what: str) -> None:
    if not space.mesh and space.grid != model.space.grid:
        raise InputError(
            f"{what} hold only on the {model.space.grid} grid of training, not on {space.grid}."
        )


def scheduled(
    model: "Stepper",
    start: Start,
    extrapolate: bool,
    members: int | None = None,
    key: PRNGKeyArray | None = None,
) -> np.ndarray:
    """`forecast` with no check of the result, and with each sample's members in a row."""
    frames, space, conditions, steps = start
    schedule = None
    if conditions.times is not None:
        schedule = Schedule.of(conditions.times, model.history, model.clock, extrapolate)
    if schedule is not None:
        steps = schedule.places.shape[1] - model.history
    space.check_output_size(len(frames) * (members or 1) * steps)
    if schedule is not None and conditions.times is not None:
        forcing = {name: schedule.between(values) for name, values in conditions.forcing.items()}
        conditions = conditions._replace(forcing=forcing, times=schedule.between(conditions.times))
    rows = np.arange(len(frames)).repeat(members or 1)
    drive = model.drive(conditions, space.grid)
    if members is not None:
        frames, drive = frames[rows], jax.tree.map(lambda values: values[rows], drive)
    future = run(model, frames, drive, space.grid, steps, key)
    return (
        future if schedule is None else future[np.arange(len(rows))[:, None], schedule.kept[rows]]
    )


def run(
    model: "Stepper",
    frames: np.ndarray,
    drive: Drive,
    grid: Domain,
    steps: int,
    key: PRNGKeyArray | None = None,
) -> np.ndarray:
    """`Stepper.unroll` for many fields in the data's units."""
    samples = model.scaling.encode(frames), drive, np.arange(len(frames))
    new = on_devices(_unroll, samples, model.network.chunk(grid), model, grid, steps, key)
    with np.errstate(over="ignore", invalid="ignore"):
        new = model.scaling.decode(new.astype(np.result_type(new, frames), copy=False))
    return model.constraints.pin(new, frames[:, -1:], grid)


def _unroll(
    samples: tuple[Array, Drive, Array],
    model: "Stepper",
    grid: Domain,
    steps: int,
    key: PRNGKeyArray | None,
) -> Array:
    frames, drive, numbers = samples
    keys = None if key is None else jax.vmap(jax.random.fold_in, (None, 0))(key, numbers)
    return model.unroll(frames, drive, grid, steps, keys)


def _check_bounded(
    model: "Stepper", future: np.ndarray, start: np.ndarray, extrapolate: bool, members: int = 1
) -> None:
    def peaks(fields: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            sizes = np.where(np.isnan(start), 0, np.abs(model.scaling.encode(fields)))
        return sizes.reshape(*fields.shape[:2], -1).max(axis=2)

    usual = _USUAL_PEAK if model.seen is None else model.seen.peak
    limits = np.inf if extrapolate else _BLOWN_UP * np.maximum(peaks(start), usual)
    reached = np.concatenate([peaks(future[:, i : i + 1]) for i in range(future.shape[1])], 1)
    if (failed := ~(reached < limits)).any():
        step, row = np.argwhere(failed.T)[0]
        overflows = not np.isfinite(reached[row]).all()
        raise InputError(
            f"The rollout of sample {row // members} "
            f"{'overflows' if overflows else 'blows up'}: at step {step + 1} it is far outside "
            "the training data's range. Check that the states are in that data's units, take "
            "fewer steps, or train for longer or with a larger `unroll`."
            + ("" if overflows else " If the growth is real, use --extrapolate.")
        )


def lead_times(model: "Stepper", start: Start) -> np.ndarray:
    """Those of each sample's new frames, in units of the model's step."""
    times = start.conditions.times
    if times is None or model.dt is None:
        return np.tile(np.arange(1.0, start.steps + 1), (len(start.frames), 1))
    leads = (times[:, model.history :] - times[:, model.history - 1, None]) / model.dt
    return leads if model.step_range else leads.round()


def bounds(
    model: "Stepper", start: Start, coverage: float, extrapolate: bool
) -> tuple[np.ndarray, np.ndarray]:
    if model.bands is None:
        raise InputError(
            "This model has no error bands. Fit it with --calibration 0.2 (`calibration=0.2`)."
        )
    _require_training_grid(model, start.space, "Bands")
    multiples = model.bands.multiples(coverage, lead_times(model, start))
    found = novelty(model, start).check(extrapolate)
    if not extrapolate:
        found.warn(bands=True)
    future = forecast(model, start, extrapolate)
    spread = (*range(2, future.ndim),)
    units = np.array(model.bands.units, ndmin=future.ndim)
    half = np.where(units > 0, np.expand_dims(multiples, spread), 0) * units
    half = np.where(np.expand_dims(found.unusual, (1, *spread)), np.inf, half).astype(future.dtype)
    return start.space.from_field(future - half), start.space.from_field(future + half)


def one_step(
    model: "Stepper",
    x: Numbers,
    parameters: Any,
    forcing: Any,
    dt: Numbers | None,
    grid: Grid | None,
    geometry: Geometry | None,
    key: PRNGKeyArray | None,
) -> Array:
    """A call of the model, in which any argument may be traced."""
    states, mesh = as_inexact(x)[None], _encoded_mesh(model, geometry, grid)
    if not isinstance(states, Tracer):
        states = checked_states(model, np.asarray(states), grid)
    frames, space = _histories(model, blanked(states, model.space.arrangement.fill or ()), grid)
    if mesh is not None and mesh.shape[1] != space.grid.size:
        raise InputError(
            f"{space.name!r} has {space.grid.size} rows for a mesh of {mesh.shape[1]} nodes."
        )
    if key is not None:
        _check_ensemble(model, space, 1, key)
    resolved = _resolved(model)
    resolved.check_precision(frames.dtype, space.name)
    drive = _drive_of_one(model, space, parameters, forcing, dt)._replace(geometry=mesh)
    if isinstance(frames, np.ndarray):
        frames = without_gaps(model, frames, space.grid)
    else:
        frames = model.completed(frames, space.grid)
    keys = None if key is None else key[None]
    new = model.unroll(jnp.asarray(model.scaling.encode(frames)), drive, space.grid, 1, keys)
    new = model.scaling.decode(resolved.widened(new, space.name))
    new = model.constraints.pin(new, frames[:, -1:], space.grid)
    if not isinstance(new, Tracer):
        _check_bounded(model, np.asarray(new), np.asarray(frames[:, -1:]), extrapolate=True)
    return space.from_field(new[0, 0])


def _encoded_mesh(model: "Stepper", geometry: Geometry | None, grid: Grid | None) -> Array | None:
    """One geometry as a standardised batch."""
    if (trained := _geometry_quantity(model, geometry, grid)) is None:
        return None
    require_kind("geometry", geometry, Geometry, "a `ux.Geometry`")
    return trained.encode_one(trained.grid.as_array(geometry))[None]


def _drive_of_one(
    model: "Stepper", space: Space[Domain], parameters: Any, forcing: Any, dt: Numbers | None
) -> Drive:
    def rows(given: Any, kind: str) -> Mapping[str, Any]:
        return {name: as_inexact(values)[None] for name, values in by_name(given, kind).items()}

    shape = 1, model.history + 1
    conditions = Conditions(rows(parameters, PARAMETERS), rows(forcing, FORCING), None, None)
    if not any(isinstance(values, Tracer) for values in conditions.arrays):
        conditions = Conditions.of(shape, space, *conditions)
    check_conditions(model, conditions, shape, space.grid)
    even = dataclasses.replace(model, step_range=None)
    return even.drive(conditions, space.grid)._replace(spans=_spans_of_one(model, dt))


def _spans_of_one(model: "Stepper", dt: Numbers | None) -> Array | None:
    if model.step_range is None or model.dt is None:
        if dt is not None:
            raise InputError(f"This model always steps by {model.clock}; leave out `dt`.")
        return None
    if dt is None or np.shape(dt) not in ((), (model.history,)):
        raise InputError(
            f"This model steps by {model.clock}; give `dt`, as one number or as {model.history}."
        )
    lengths = as_inexact(dt)
    if not (isinstance(lengths, Tracer) or model.clock.can_take(np.asarray(lengths)).all()):
        raise InputError(
            f"This model steps by {model.clock}, not {dt}. For other lead times, use `rollout`."
        )
    return jnp.broadcast_to(lengths / model.dt, (1, model.history))
