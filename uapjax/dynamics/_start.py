"""The start of many rollouts: users' arrays, checked and compared with the training data."""

import dataclasses
from typing import TYPE_CHECKING, Any, NamedTuple

import equinox as eqx
import numpy as np
from jaxtyping import Array

from .._errors import InputError, SampleError, require_counts
from .._host import as_numbers, in_chunks, mapped
from .._types import Data, Indexed, Numbers
from ..models import Given, Novelty
from ..spaces import (
    Domain,
    Grid,
    Quantity,
    Scaling,
    Space,
    blank_fills,
    check_fills,
)
from ._conditions import FORCING, PARAMETERS, Conditions, by_name
from ._frames import holes_in
from ._known import matched
from ._meshes import Geometries, Meshes

if TYPE_CHECKING:
    from ._stepper import Stepper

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
    frames, space = histories(model, checked_states(model, initial, grid), grid)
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
    trained = geometry_quantity(model, geometry, grid)
    if trained is None or geometry is None:
        return None
    return Meshes.like(trained, geometry, x, model.space.channel_axis)


def geometry_quantity(model: "Stepper", geometry: object, grid: Grid | None) -> Quantity | None:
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
    frames, space = histories(model, x, grid)
    resolution_of(model).check_precision(x.dtype, space.name)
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


def resolution_of(model: "Stepper") -> Scaling:
    """The states' mean beside their change in a step, which their precision must resolve."""
    steps = np.clip(model.increments.deviation, _SMALLEST_STEP, 1) * model.scaling.deviation
    return dataclasses.replace(model.scaling, deviation=tuple(steps.tolist()))


def histories(model: "Stepper", x: Any, grid: Grid | None) -> tuple[Any, Space[Domain]]:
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
