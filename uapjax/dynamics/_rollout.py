"""Rollouts from the host: schedules, chunks, devices, ensembles and bands."""

from typing import TYPE_CHECKING

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from .._errors import InputError, require_counts
from .._host import on_devices
from .._random import require_key
from ..spaces import (
    Domain,
    Space,
)
from ._known import Drive
from ._start import Start, novelty
from ._times import Schedule

if TYPE_CHECKING:
    from ._stepper import Stepper

# A rollout has blown up at this many times the greatest standardised value in training or at its
# start. Without a summary of the training data, that value is taken to be the second number.
_BLOWN_UP, _USUAL_PEAK = 10, 4.0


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
        check_ensemble(model, start.space, members, key)
    future = scheduled(model, start, extrapolate, members, key)
    last = start.frames[:, -1:].repeat(members or 1, axis=0)
    check_bounded(model, future, last, extrapolate or not bounded, members or 1)
    return future if members is None else future.reshape(-1, members, *future.shape[1:])


def check_ensemble(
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


def check_bounded(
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
