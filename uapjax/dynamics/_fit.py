import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._errors import InputError, require_counts
from .._random import host_generator
from .._types import Data, Indexed, Numbers
from ..models import Operator, grid_preset, mesh_preset
from ..problems import Trajectories
from ..spaces import Fill, Grid, periodic_space, stated_fills
from ..training import Fit, Options, Task, planned_steps, resumed, soap, stages_of, train
from ._build import Records, having_seen, untrained, with_network, with_record
from ._conditions import Conditions
from ._constraints import Constraints
from ._ensemble import with_scatter
from ._evaluate import calibrated
from ._frames import checked_lengths, holes_in, space_of, times_of, unpacked
from ._further import clock_for, continued
from ._groups import groups_of
from ._meshes import Geometries, Meshes
from ._objective import Validation, losses, samples_of
from ._rollout import meshes_for
from ._stability import Stabiliser
from ._stepper import Stepper
from ._times import Clock
from ._windows import Split, Timeline

_STEPS = 3000
# For an ensemble, the share of a budget that the step's mean takes. Its scatter takes the rest.
_FOR_THE_MEAN = 0.45
# A trained model goes on at this share of a new one's learning rate.
_FURTHER_RATE = 0.25


def fit(
    x: Trajectories | Indexed,
    model: str | Callable[..., Operator] | Stepper | None = None,
    *,
    grid: Grid | str | None = None,
    geometry: Geometries | None = None,
    features: Sequence[str] | None = None,
    channels: str | None = None,
    name: str = "x",
    parameters: Data | None = None,
    forcing: Data | None = None,
    times: Numbers | None = None,
    lengths: Numbers | None = None,
    groups: Numbers | None = None,
    gaps: bool = False,
    fill: Fill = None,
    history: int | None = None,
    unroll: int | None = None,
    conserve_mean: bool = False,
    dirichlet: bool | float | Sequence[float] | None = None,
    members: int | None = None,
    calibration: float = 0.0,
    **options: Any,
) -> Fit[Stepper, float]:
    """Learn one time step from `Trajectories`, or from an array of shape (samples, time, *state).

    - `model`: a network preset of `uapjax.fit`, or its name; by default "spectral", or on meshes
      "attention". A `Stepper` is trained further, with its own layout, history and constraints.
    - `grid`, `channels`, `name` and `fill` describe one frame, as for `Pairs`.
    - `geometry`: for states on meshes, a `Geometry` that all trajectories share, or a list with one
      for each. A state is then (nodes,) or (nodes, channels), and `x` may be a list. `features` are
      as for `Pairs.of_meshes`.
    - `parameters`: for each trajectory a number, a vector or a field, constant in time.
    - `forcing`: the same for each frame, with shape (samples, time, ...). Either may be a
      dictionary of several.
    - `times`: those of the frames, as one row or a row for each trajectory. Steps may be uneven.
    - `lengths`: if trajectories differ in length, how many frames each has. The rest is padding.
    - `groups`: a label for each trajectory; those that share one are held out together. By default
      these are near-duplicates, and stretches of one run.
    - `gaps`: NaN means not observed, except at places where every frame has it.
    - `history`: how many frames a step starts from; by default one.
    - `unroll`: how many steps are taken in a row, each from the last's result, in the loss. By
      default one, with noise and then more steps if long rollouts turn out to need them.
    - `conserve_mean`: keep each channel's mean exactly.
    - `dirichlet`: True keeps the boundary values that a trajectory starts with. A number, or one
      per channel, sets them.
    - `members`: also learn to draw ensembles, by default of this size.
    - `calibration`: a share of the data to keep apart for `Stepper.rollout_bands`.
    - `options`: `seconds`, `steps`, `key` and the other `training.Options`; by default 3000 steps,
      or twice that for ensembles.

    NaN that all of a trajectory's frames share marks places outside its domain. Training takes
    windows from every time offset, and the result is the model whose rollouts did best on held-out
    trajectories. Its `horizon` is the length of those, and its `baseline` is persistence's error.
    """
    settings = Options.of(options).or_steps(_STEPS if members is None else 2 * _STEPS)
    keys, fills, times = settings.keys(3), stated_fills(fill), times_of(x, times)
    _check_options(history, unroll, members, calibration)
    trained = model if isinstance(model, Stepper) else None
    if trained is None:
        meshes, preset = _meshes_and_preset(x, model, geometry, features)
        channels, history = channels or (meshes and _usual_channels(x)), history or 1
    else:
        if history not in (None, trained.history):
            raise InputError(f"This model has a history of {trained.history}; leave that out.")
        own, history, preset = trained.space, trained.history, None
        meshes, name = meshes_for(trained, geometry, x, None), own.name
        channels, gaps = channels or own.channel_axis, gaps or own.gaps
        fills = own.arrangement.fill if fills is None else fills
    if meshes is not None:
        _check_on_meshes(meshes, grid, conserve_mean, dirichlet, gaps, members)
    x, grid = unpacked(x, grid, name, fills, meshes, channels)
    holes, lengths = holes_in(x, name, lengths, gaps), checked_lengths(lengths, x)
    stated = space_of(x, grid, channels, name, holes.masked, gaps, fills, meshes)
    constraints = Constraints.of(conserve_mean, dirichlet, stated)
    if trained is not None:
        placed = trained.space.holding(stated.shape, None if meshes or not grid else stated.grid)
        stated = dataclasses.replace(placed, masked=stated.masked, gaps=gaps)
        constraints = trained.constraints if constraints == Constraints() else constraints
    shape = len(x), x.shape[1]
    conditions = Conditions.of(shape, stated, parameters, forcing, times, meshes, lengths)
    conditions.check_constant(shape[1], stated)
    clock = Clock.of(conditions.times)
    clock = clock if trained is None else clock_for(trained, clock)
    timeline, breaks = _timeline(holes.has_values, lengths, conditions.times, clock)

    def learn(options: Options) -> Fit[Stepper, float]:
        as_stated, space = options.version == 1, stated
        if grid is None and isinstance(space.grid, Grid) and not (as_stated or trained):
            space = periodic_space(space.on(space.grid), x, bounded=bool(constraints.dirichlet))
        data, given = Records(x, space, conditions), np.arange(len(x)) if as_stated else groups
        labels, notes = groups_of(x, lengths, conditions, space, given)
        generator, steps = host_generator(keys[0]), int(unroll or 1)
        split = Split.of(timeline, labels, history, steps, generator, calibration)
        training = split.training.windows(history, steps)
        whole, options = options, options if members is None else options.share(_FOR_THE_MEAN)
        planned = planned_steps(preset, options)
        start = untrained(
            data, training, int(history), constraints, clock, holes.outside, as_stated
        )
        if preset is not None:
            start = with_network(start, preset, data, training, planned, as_stated, keys[1])
        elif trained is not None:
            start = continued(trained, data, training, start)
        validate, network = Validation(start, data, split.held_out, as_stated), start.network
        updates = options.budget.expected_steps()
        rate, decay = network.rates(len(training), updates)
        stabiliser = Stabiliser(start, data, split.training, validate, updates)
        task = Task(
            start,
            samples_of(start, data, training),
            losses,
            validate,
            validate.baseline,
            baseline_name="repeating the last frame",
            optimiser=soap(rate if trained is None else _FURTHER_RATE * rate, decay),
            chunk=network.chunk(space.grid),
            stages=stages_of(start, space.grid, _usual_change(start)) if planned else (),
            curriculum=stabiliser if unroll is None and not as_stated else None,
            settings={"history": history, "unroll": steps, "constraints": repr(constraints)},
            data=(x, *conditions.arrays),
            if_poor="Train for longer.",
        )
        options = options.or_batch_size(
            network.batch_size(space.grid, len(training)), len(training)
        )
        result = train(task, options.with_key(keys[2]))
        fitted = with_record(having_seen(result.model, data, training), data, training)
        notes += [*breaks, *stabiliser.notes(result), *validate.by_quantity(fitted)]
        figures = {"horizon": validate.horizon, "unroll": steps, "noise": 0.0, **result.figures}
        if split.calibration is not None:
            fitted = calibrated(fitted, data, split.calibration)
        if members is not None:
            rest = whole.after(options, "ensemble")
            fitted, ratio = with_scatter(fitted, data, training, split.held_out, members, rest)
            notes.append(f"ensembles: spread over error {ratio:.2f} on held-out rollouts")
            figures["spread_over_error"] = ratio
        return dataclasses.replace(
            result,
            model=fitted,
            seconds=whole.elapsed,
            notes=notes,
            measure=f"validation error over {validate.horizon} time steps:",
            figures=figures,
        )

    with settings.kept() as kept:
        return resumed(learn, kept)


def _check_options(
    history: int | None, unroll: int | None, members: int | None, calibration: float
) -> None:
    counts = {"history": history, "unroll": unroll, "members": members}
    require_counts(**{name: count for name, count in counts.items() if count is not None})
    if members == 1:
        raise InputError("An ensemble has at least 2 `members`.")
    if not 0 <= calibration <= 0.5:
        raise InputError(f"`calibration` is a share from 0 to 0.5, not {calibration}.")


def _meshes_and_preset(
    x: Any, model: object, geometry: Geometries | None, features: Sequence[str] | None
) -> tuple[Meshes | None, Callable[..., Operator]]:
    if geometry is not None:
        preset = mesh_preset("attention" if model is None else model)
        return Meshes.of(geometry, len(x), features), preset
    if features:
        raise InputError("`features` are those of a mesh; give its `geometry`.")
    return None, grid_preset("spectral" if model is None else model)


def _check_on_meshes(
    meshes: Meshes,
    grid: object,
    conserve_mean: bool,
    dirichlet: object,
    gaps: bool,
    members: int | None,
) -> None:
    if grid is not None:
        raise InputError("Trajectories on meshes take no `grid`; leave it out.")
    if gaps or members:
        raise InputError("`gaps` and `members` are for trajectories on grids, not on meshes.")
    if dirichlet is not None and dirichlet is not False:
        raise InputError(
            "`dirichlet` holds the ends of a grid's axes, which a mesh lacks. Leave it out, and "
            "add the feature 'boundary' (--features, or `features=`), which marks those nodes."
        )
    if conserve_mean and not meshes.quantity.space.weighted:
        raise InputError("On meshes, `conserve_mean` needs their cells or their weights.")


def _usual_channels(x: Trajectories | Indexed) -> str | None:
    """On meshes, a trajectory's third axis can only hold channels."""
    return "last" if not isinstance(x, Trajectories) and np.ndim(x[0]) > 2 else None


def _usual_change(model: Stepper) -> float:
    return float(np.mean(model.increments.deviation))


def _timeline(
    has_values: np.ndarray, lengths: np.ndarray, times: np.ndarray | None, clock: Clock
) -> tuple[Timeline, list[str]]:
    """With what to say of any breaks in the times."""
    follows = np.arange(1, has_values.shape[1]) < lengths[:, None]
    is_step = follows if times is None else clock.can_take(np.diff(times, axis=1))
    notes = [f"steps of {clock} are learned"] if clock.step_range else []
    if count := np.count_nonzero(follows & ~is_step):
        notes.append(f"{count} breaks in the times are left out; the other steps are {clock}")
    return Timeline(has_values, is_step), notes
