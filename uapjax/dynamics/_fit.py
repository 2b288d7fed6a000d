import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._errors import InputError, require_counts
from .._types import Data, Indexed, Numbers
from ..models import Operator, grid_preset, mesh_preset
from ..problems import Trajectories
from ..spaces import Fill, Grid, stated_fills
from ..training import Fit, Options, resumed
from ._constraints import Constraints
from ._evaluate import check_members
from ._frames import times_of
from ._learning import Plan, learned
from ._meshes import Geometries, Meshes
from ._start import meshes_for
from ._stepper import Stepper
from ._survey import Layout, surveyed

_STEPS = 3000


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
    conserve_mean: bool | None = None,
    dirichlet: bool | float | Sequence[float] | None = None,
    members: int | None = None,
    calibration: float = 0.0,
    **options: Any,
) -> Fit[Stepper, float]:
    """Learn one time step from `Trajectories`, or from an array of shape (samples, time, *state).

    - `model`: a network preset of `uapjax.fit`, or its name; by default "field", or on meshes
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
    - `conserve_mean`: True keeps each channel's mean exactly, and False keeps none. By default a
      channel's mean is kept if every step of the data keeps it.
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
    _check_options(history, unroll, members, calibration)
    trained = model if isinstance(model, Stepper) else None
    if trained is None:
        meshes, start = _meshes_and_preset(x, model, geometry, features)
        channels, history = channels or (meshes and _usual_channels(x)), history or 1
    elif history in (None, trained.history):
        meshes, start, history = meshes_for(trained, geometry, x, None), trained, trained.history
    else:
        raise InputError(f"This model has a history of {trained.history}; leave that out.")
    layout = Layout(grid, meshes, channels, name, gaps, stated_fills(fill)).following(trained)
    if meshes is not None:
        _check_on_meshes(meshes, grid, conserve_mean, dirichlet, layout.gaps, members)
    survey = surveyed(x, layout, parameters, forcing, times_of(x, times), lengths, trained)
    constraints = Constraints.of(conserve_mean, dirichlet, survey.data.space)
    if trained is not None and constraints == Constraints():
        constraints = dataclasses.replace(trained.constraints, steady=())
        if conserve_mean is not None:
            constraints = dataclasses.replace(constraints, conserve_mean=bool(conserve_mean))
    finds_means = conserve_mean is None and not constraints.conserve_mean
    plan = Plan(start, int(history), unroll, constraints, finds_means, groups, members, calibration)
    with settings.kept() as kept:
        return resumed(lambda options: learned(survey, plan, options), kept)


def default_network(on_meshes: bool) -> str:
    """The name of the network that `fit` trains, unless it is given another."""
    return "attention" if on_meshes else "field"


def _check_options(
    history: int | None, unroll: int | None, members: int | None, calibration: float
) -> None:
    counts = {"history": history, "unroll": unroll}
    require_counts(**{name: count for name, count in counts.items() if count is not None})
    check_members(members)
    if not 0 <= calibration <= 0.5:
        raise InputError(f"`calibration` is a share from 0 to 0.5, not {calibration}.")


def _meshes_and_preset(
    x: Any, model: object, geometry: Geometries | None, features: Sequence[str] | None
) -> tuple[Meshes | None, Callable[..., Operator]]:
    if geometry is not None:
        preset = mesh_preset(default_network(on_meshes=True) if model is None else model)
        return Meshes.of(geometry, len(x), features), preset
    if features:
        raise InputError("`features` are those of a mesh; give its `geometry`.")
    return None, grid_preset(default_network(on_meshes=False) if model is None else model)


def _check_on_meshes(
    meshes: Meshes,
    grid: object,
    conserve_mean: bool | None,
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
