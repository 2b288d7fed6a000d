import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._errors import InputError, require_counts
from .._random import host_generator
from .._types import Indexed, Numbers
from ..models import Operator, grid_preset, mesh_preset
from ..problems import Trajectories
from ..spaces import Fill, Grid, periodic_space, stated_fills
from ..training import Fit, Options, Task, planned_steps, resumed, soap, stages_of, train
from ._build import having_seen, untrained, with_network, with_record
from ._constraints import Constraints
from ._data import (
    Constants,
    Split,
    check_constant,
    checked_lengths,
    checked_parameters,
    space_of,
    unpacked,
)
from ._groups import groups_of
from ._meshes import Geometries, Meshes
from ._objective import Validation, losses, samples_of
from ._stepper import Stepper

_STEPS = 3000


def fit(
    x: Trajectories | Indexed,
    model: str | Callable[..., Operator] | None = None,
    *,
    grid: Grid | str | None = None,
    geometry: Geometries | None = None,
    features: Sequence[str] | None = None,
    channels: str | None = None,
    name: str = "x",
    parameters: Indexed | None = None,
    lengths: Numbers | None = None,
    groups: Numbers | None = None,
    fill: Fill = None,
    history: int = 1,
    unroll: int = 1,
    conserve_mean: bool = False,
    dirichlet: bool | float | Sequence[float] | None = None,
    **options: Any,
) -> Fit[Stepper, float]:
    """Learn one time step from `Trajectories`, or from an array of shape (samples, time, *state).

    - `model`: a network preset of `uapjax.fit`, or its name; by default "spectral", or on meshes
      "attention".
    - `grid`, `channels`, `name` and `fill` describe one frame, as for `Pairs`.
    - `geometry`: for states on meshes, a `Geometry` that all trajectories share, or a list with one
      for each. A state is then (nodes,) or (nodes, channels), and `x` may be a list. `features` are
      as for `Pairs.of_meshes`.
    - `parameters`: for each trajectory a number, a vector or a field, constant in time.
    - `lengths`: if trajectories differ in length, how many frames each has. The rest is padding.
    - `groups`: a label for each trajectory; those that share one are held out together. By default
      these are near-duplicates, and stretches of one run.
    - `history`: how many frames a step starts from.
    - `unroll`: how many steps are taken in a row, each from the last's result, in the loss.
    - `conserve_mean`: keep each channel's mean exactly.
    - `dirichlet`: True keeps the boundary values that a trajectory starts with. A number, or one
      per channel, sets them.
    - `options`: `seconds`, `steps`, `key` and the other `training.Options`; by default 3000 steps.

    NaN that all of a trajectory's frames share marks places outside its domain. Training takes
    windows from every time offset, and the result is the model whose rollouts did best on held-out
    trajectories. Its `horizon` is the length of those, and its `baseline` is persistence's error.
    """
    settings = Options.of(options).or_steps(_STEPS)
    keys = settings.keys(3)
    require_counts(history=history, unroll=unroll)
    dt = float(x.dt) if isinstance(x, Trajectories) else None
    fills = stated_fills(fill)
    if geometry is None:
        if features:
            raise InputError("`features` are those of a mesh; give its `geometry`.")
        meshes, preset = None, grid_preset("spectral" if model is None else model)
    else:
        meshes = Meshes.of(geometry, len(x), features)
        preset = mesh_preset("attention" if model is None else model)
        _check_on_meshes(meshes, grid, conserve_mean, dirichlet)
        channels = channels or _usual_channels(x)
    x, grid, masked = unpacked(x, grid, name, fills, lengths, meshes, channels)
    stated = space_of(x, grid, channels, name, masked, fills, meshes)
    parameters = checked_parameters(parameters, len(x), stated, meshes)
    constants = Constants(parameters, meshes)
    check_constant(parameters, x.shape[1], stated)
    constraints = Constraints.of(conserve_mean, dirichlet, stated)

    def learn(options: Options) -> Fit[Stepper, float]:
        as_stated, steps = options.version == 1, planned_steps(preset, options)
        space = stated
        if grid is None and isinstance(space.grid, Grid) and not as_stated:
            space = periodic_space(space.on(space.grid), x, bounded=bool(constraints.dirichlet))
        given = np.arange(len(x)) if as_stated else groups
        labels, notes = groups_of(x, checked_lengths(lengths, x), constants, space, given)
        training, held_out = Split.of(x, labels, history, unroll, host_generator(keys[0]), lengths)
        count = len(training)
        start = untrained(training, constants, space, int(history), constraints, dt, as_stated)
        start = with_network(start, preset, training, constants, steps, as_stated, keys[1])
        validate, network = Validation(start, held_out, constants, as_stated), start.network
        unit = float(np.mean(start.increments.deviation))
        task = Task(
            start,
            samples_of(start, training, constants),
            losses,
            validate,
            validate.baseline,
            baseline_name="repeating the last frame",
            optimiser=soap(*network.rates(count, options.budget.expected_steps())),
            chunk=network.chunk(space.grid),
            stages=stages_of(start, space.grid, unit) if steps else (),
            settings={"history": history, "unroll": unroll, "constraints": repr(constraints)},
            data=(x, parameters) if meshes is None else (x, parameters, meshes.array),
            if_poor="Train for longer.",
        )
        options = options.or_batch_size(network.batch_size(space.grid, count), count)
        result = train(task, options.with_key(keys[2]))
        fitted = having_seen(result.model, training, constants)
        return dataclasses.replace(
            result,
            model=with_record(fitted, training, parameters),
            notes=[*notes, *validate.by_quantity(result.model)],
            measure=f"validation error over {validate.horizon} time steps:",
            figures={"horizon": validate.horizon},
        )

    return resumed(learn, settings)


def _check_on_meshes(meshes: Meshes, grid: object, conserve_mean: bool, dirichlet: object) -> None:
    if grid is not None:
        raise InputError("Trajectories on meshes take no `grid`; leave it out.")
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
