"""One run of `fit`: the split, the first model, its training, and any bands and ensembles."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import PRNGKeyArray

from .._random import host_generator
from .._types import Numbers
from ..models import Operator, field_operator, spectral_operator
from ..spaces import Grid, periodic_space
from ..training import (
    Fit,
    Options,
    Task,
    optimiser_for,
    planned,
    stages_of,
    train,
)
from ._build import Records, having_seen, untrained, with_network, with_record
from ._conservation import with_steady_means
from ._constraints import Constraints
from ._ensemble import with_scatter
from ._evaluate import calibrated
from ._further import changes, continued, trained_before
from ._groups import groups_of
from ._objective import Validation, losses, samples_of
from ._stability import Stabiliser
from ._stepper import Stepper
from ._survey import Survey
from ._windows import Split, Windows

# For an ensemble, the share of a budget that the step's mean takes. Its scatter takes the rest.
_FOR_THE_MEAN = 0.45


class Plan(NamedTuple):
    """The options of `fit` that say what is to be learned."""

    model: Callable[..., Operator] | Stepper
    history: int
    unroll: int | None
    constraints: Constraints
    finds_means: bool
    """Whether means that the data conserves are to be kept too."""
    groups: Numbers | None
    members: int | None
    calibration: float

    @property
    def first_unroll(self) -> int:
        return int(self.unroll or 1)


def learned(survey: Survey, plan: Plan, options: Options) -> Fit[Stepper, float]:
    keys = options.keys(3)
    if options.version == 1:
        plan = _as_in_format_1(plan, len(survey.data.x))
    elif not survey.has_grid:
        survey = survey._replace(data=_with_periodic_axes(survey.data, plan.constraints))
    split, notes = _split(survey, plan, keys[0])
    first = options if plan.members is None else options.share(_FOR_THE_MEAN)
    result = _trained(survey, plan, split, first.with_key(keys[2]), keys[1])
    model, figures, notes = result.model, dict(result.figures), [*notes, *result.notes]
    data = survey.data if model.step_range else survey.data.without_times()
    if split.calibration is not None:
        model = calibrated(model, data, split.calibration)
        notes.append(str(model.bands))
    if plan.members is not None:
        rest = options.after(first, "ensemble", result.steps)
        model, ratios = with_scatter(model, data, split, plan.members, rest)
        span = f"{ratios.min():.2f} to {ratios.max():.2f}"
        notes.append(f"ensembles: spread over error {span} by lead time, where it was tuned")
        figures["spread_over_error"] = float(np.exp(np.log(ratios).mean()))
    return dataclasses.replace(
        result, model=model, seconds=options.elapsed, notes=notes, figures=figures
    )


def _as_in_format_1(plan: Plan, trajectories: int) -> Plan:
    """A run from a checkpoint of that format reads nothing from the values, as it did then."""
    model = spectral_operator if plan.model is field_operator else plan.model
    groups = np.arange(trajectories)
    return plan._replace(model=model, unroll=plan.first_unroll, finds_means=False, groups=groups)


def _with_periodic_axes(data: Records, constraints: Constraints) -> Records:
    x, space, _ = data
    if not isinstance(space.grid, Grid):
        return data
    return data._replace(
        space=periodic_space(space.on(space.grid), x, bounded=bool(constraints.dirichlet))
    )


def _split(survey: Survey, plan: Plan, key: PRNGKeyArray) -> tuple[Split, list[str]]:
    """With what to say of the data."""
    x, space, conditions = survey.data
    groups, notes = groups_of(x, survey.lengths, conditions, space, plan.groups)
    seen = np.zeros(len(x), bool)
    if isinstance(plan.model, Stepper):
        seen = trained_before(plan.model, survey.data)
    if plan.calibration and len(x) == 1 and seen[0]:
        notes.append("the model has seen this record: if it saw the end, its bands are too narrow")
    sizes, generator = (plan.history, plan.first_unroll), host_generator(key)
    split = Split.of(survey.timeline, groups, *sizes, generator, plan.calibration, seen)
    return split, [*notes, *survey.notes]


def _first_model(
    survey: Survey, plan: Plan, training: Windows, options: Options, key: PRNGKeyArray
) -> tuple[Stepper, bool]:
    """With whether its network may move to finer grids."""
    data, as_stated = survey.data, options.version == 1
    fresh = untrained(
        data, training, plan.history, plan.constraints, survey.clock, survey.outside, as_stated
    )
    if plan.finds_means:
        fresh = with_steady_means(fresh, data, training)
    if isinstance(plan.model, Stepper):
        return continued(plan.model, data, training, fresh, key), True
    preset, steps = planned(plan.model, options)
    return with_network(fresh, preset, data, training, steps, as_stated, key), bool(steps)


def _trained(
    survey: Survey, plan: Plan, split: Split, options: Options, key: PRNGKeyArray
) -> Fit[Stepper, float]:
    """The deterministic step. `key` is for the network's first weights."""
    data, grid, unroll = survey.data, survey.data.space.grid, plan.first_unroll
    training = split.training.windows(plan.history, unroll)
    start, may_refine = _first_model(survey, plan, training, options, key)
    validate, network = Validation(start, data, split.held_out, options.version == 1), start.network
    updates = options.budget.expected_steps()
    optimiser = optimiser_for(network, len(training), updates, isinstance(plan.model, Stepper))
    stabiliser = Stabiliser(start, data, split.training, validate, updates)
    usual_change = float(np.mean(start.increments.deviation))
    task = Task(
        start,
        samples_of(start, data, training),
        losses,
        validate,
        validate.baseline,
        baseline_name="repeating the last frame",
        optimiser=optimiser,
        chunk=network.chunk(grid),
        stages=stages_of(start, grid, usual_change) if may_refine else (),
        curriculum=stabiliser if plan.unroll is None else None,
        settings={"history": plan.history, "unroll": unroll, "constraints": repr(plan.constraints)},
        data=(data.x, *data.conditions.arrays),
        if_poor="Train for longer.",
    )
    batch_size = network.batch_size(grid, len(training))
    result = train(task, options.or_batch_size(batch_size, len(training)))
    model = with_record(having_seen(result.model, data, training), data, training)
    return dataclasses.replace(
        result,
        model=model,
        notes=[
            *changes(plan.model, start),
            *_means_kept(model, plan),
            *stabiliser.notes(result),
            *validate.by_quantity(model),
        ],
        measure=f"validation error over {validate.horizon} time steps:",
        figures={"horizon": validate.horizon, "unroll": unroll, "noise": 0.0, **result.figures},
    )


def _means_kept(model: Stepper, plan: Plan) -> list[str]:
    """What to say of the means that the data conserves, and of those that it no longer does."""
    channels = lambda stepper: [channel for channel, _, _ in stepper.constraints.steady]
    kept, notes = channels(model), []
    if kept:
        which = "" if len(kept) == model.space.channels else f" of channels {kept}"
        notes.append(f"the data conserves the mean{which}, so the model does too")
    if plan.finds_means and isinstance(plan.model, Stepper) and set(channels(plan.model)) - {*kept}:
        notes.append(
            "the model no longer conserves a mean, since this data does not; to keep it, use "
            "--conserve-mean (`conserve_mean=True` in Python)"
        )
    return notes
