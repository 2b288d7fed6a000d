"""Rolling a stepper out along whole trajectories, to score it or to calibrate its bands."""

import dataclasses
from collections.abc import Iterator

import jax
import numpy as np
from jaxtyping import Bool, PRNGKeyArray

from .._errors import InputError, require_counts, require_kind
from .._types import Data, Indexed, Numbers
from ..problems import Trajectories
from ..spaces import Grid, check_fills
from ..training import EnsembleScores
from ._bands import LeadBands
from ._build import Records, openings
from ._conditions import Conditions
from ._errors import RolloutErrors, ensemble_scores, frame_norms
from ._frames import checked_lengths, holes_in, times_of, unpacked
from ._meshes import Geometries
from ._rollout import forecast, lead_times, scheduled
from ._start import Start, check_conditions, checked_states, meshes_for, novelty, without_gaps
from ._stepper import Stepper
from ._times import Clock, Times
from ._windows import Timeline, Windows

# Rollouts are compared this many values at a time.
_PART = 2**22


def evaluate(
    model: Stepper,
    x: Trajectories | Indexed,
    parameters: Data | None = None,
    *,
    forcing: Data | None = None,
    times: Numbers | None = None,
    steps: int | None = None,
    every: int | None = None,
    grid: Grid | None = None,
    geometry: Geometries | None = None,
    lengths: Numbers | None = None,
    members: int | None = None,
    key: PRNGKeyArray | None = None,
    extrapolate: bool = False,
) -> RolloutErrors:
    """Roll out from the first frames of each trajectory, at its resolution, and compare the rest.

    `x`, `parameters`, `forcing`, `times`, `geometry` and `lengths` are as for `fit`. `steps` is by
    default as many as the shortest trajectory has frames for. With `every`, a further rollout
    starts every so many frames, as suits a long record. First frames that `rollout` would refuse
    are refused, unless `extrapolate` is set. No rollout crosses a break in the times.

    On its training grid, a model that draws ensembles is also scored by those, with its own number
    of `members` unless one is given, and from `key` or else the seed 0.
    """
    require_kind("model", model, Stepper, "a `Stepper`, from `ux.dynamics.fit`")
    data, timeline = _records(model, x, parameters, forcing, times, grid, geometry, lengths)
    windows = _windows(model, timeline, steps, every)
    check_members(members)
    if members is None and model.scatter and data.space.grid == model.space.grid:
        members = model.scatter.members
    key = jax.random.key(0) if key is None else key
    found = novelty(model, _start(model, data, windows)).check(extrapolate)
    norms, scores = [], []
    for number, (start, truth) in enumerate(cases(model, data, windows, members or 1)):
        weights = model.node_weights(model.drive(start.conditions, data.space.grid))
        predicted = forecast(model, start, extrapolate, bounded=False)
        norms.append(frame_norms(predicted, start.frames[:, -1:], truth, data.space, weights))
        if members is not None:
            own = jax.random.fold_in(key, number)
            drawn = forecast(model, start, extrapolate, members, own, bounded=False)
            scores.append(ensemble_scores(drawn, truth, data.space, weights))
    record, rows = model.trained_on, np.unique(windows.rows)
    return dataclasses.replace(
        RolloutErrors.of(np.concatenate(norms, axis=2), data.space),
        unusual=int(found.unusual.sum()),
        trained_on=record.count(openings(model, data, rows, record.wide)) if record else 0,
        ensemble=pooled(scores),
    )


def check_members(members: int | None) -> None:
    if members is not None:
        require_counts(members=members)
    if members == 1:
        raise InputError("An ensemble has at least 2 `members`.")


def pooled(parts: list[dict[str, list[EnsembleScores]]]) -> dict[str, tuple[EnsembleScores, ...]]:
    """The scores by quantity and step, over all these parts of the samples."""
    names = parts[0] if parts else ()
    by_step = {name: zip(*(part[name] for part in parts), strict=True) for name in names}
    return {name: tuple(map(EnsembleScores.pooled, own)) for name, own in by_step.items()}


def _records(
    model: Stepper,
    x: Trajectories | Indexed,
    parameters: Data | None,
    forcing: Data | None,
    times: Numbers | None,
    grid: Grid | None,
    geometry: Geometries | None,
    lengths: Numbers | None,
) -> tuple[Records, Timeline]:
    own, meshes, times = model.space, meshes_for(model, geometry, x, grid), times_of(x, times)
    x, grid = unpacked(x, grid, own.name, own.arrangement.fill, meshes, own.channel_axis)
    has_values = holes_in(x, own.name, lengths, own.gaps).has_values
    space = own.holding(x.shape[2:], grid)
    check_fills(x, space, model.scaling)
    shape, lengths = (len(x), x.shape[1]), checked_lengths(lengths, x)
    conditions = Conditions.of(shape, space, parameters, forcing, times, meshes, lengths)
    check_conditions(model, conditions, shape, space.grid)
    is_step = np.arange(1, shape[1]) < lengths[:, None]
    data = Records(x, space, conditions)
    if conditions.times is not None:
        is_one_step = model.clock.can_take(np.diff(conditions.times, axis=1))
        is_step &= ~_breaks(conditions.times, is_step & ~is_one_step)
        if is_one_step[is_step].all() and model.clock.has_step_of(Clock.of(conditions.times)):
            data = data.without_times()
    return data, Timeline(has_values, is_step)


def _breaks(times: Times, is_odd: Bool[np.ndarray, "samples _"]) -> Bool[np.ndarray, "samples _"]:
    """Those of the odd steps that are also unlike the rest of their own trajectory."""
    breaks = is_odd.copy()
    for row in np.flatnonzero(is_odd.any(axis=1)):
        breaks[row] &= ~Clock.of(times[row, None]).can_take(np.diff(times[row]))
    return breaks


def _windows(model: Stepper, timeline: Timeline, steps: int | None, every: int | None) -> Windows:
    history, frames = model.history, timeline.longest_runs()
    if every is not None and steps is None:
        raise InputError("Rollouts that start `every` so many frames need a number of `steps`.")
    available = int(frames.min() if every is None else frames.max())
    steps = max(available - history, 1) if steps is None else steps
    require_counts(steps=steps, every=1 if every is None else every)
    if history + steps > available:
        raise InputError(
            f"A history of {history} and {steps} step(s) need {history + steps} frames, but these "
            f"trajectories have {available}."
        )
    if not len(windows := timeline.windows(history, steps)):
        raise InputError(f"No trajectory has values at a start with {steps} steps after it.")
    return windows.ends()[0] if every is None else windows.every(every)


def _start(model: Stepper, data: Records, windows: Windows) -> Start:
    """For `novelty`, so its conditions stay unread."""
    space, given = data.space, windows.cut_to(model.history).read(data.x)
    given = checked_states(model, given, space.grid if isinstance(space.grid, Grid) else None)
    frames = without_gaps(model, space.to_field(given), space.grid)
    return Start(frames, space, data.conditions.at(windows), windows.length - model.history)


def cases(
    model: Stepper, data: Records, windows: Windows, members: int = 1
) -> Iterator[tuple[Start, np.ndarray]]:
    """The start of each window and the fields that follow it, some windows at a time."""
    for part in windows.parts(data.x, _PART // members):
        given, truth = np.split(data.fields(part), [model.history], axis=1)
        frames = without_gaps(model, given, data.space.grid)
        yield Start(frames, data.space, data.conditions.at(part).loaded(), truth.shape[1]), truth


def calibrated(model: Stepper, data: Records, windows: Windows) -> Stepper:
    """The model with bands from these windows, which it was neither trained nor chosen on.

    A rollout that overflows has an infinite score from there on.
    """
    units = np.multiply(model.increments.deviation, model.scaling.deviation)
    scores, leads = [], []
    for start, truth in cases(model, data, windows):
        with np.errstate(over="ignore", invalid="ignore"):
            errors = np.abs(scheduled(model, start, extrapolate=True) - truth)
            errors /= np.array(np.where(units > 0, units, np.inf), errors.dtype, ndmin=errors.ndim)
        errors[np.isnan(errors) & ~np.isnan(truth)] = np.inf
        scores.append(np.fmax.reduce(errors.reshape(*errors.shape[:2], -1), axis=2))
        leads.append(lead_times(model, start))
    bands = LeadBands.of(np.concatenate(scores), np.concatenate(leads), units)
    return dataclasses.replace(model, bands=bands)
