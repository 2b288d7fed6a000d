"""Learning what a trained step leaves to chance, and matching its spread to its error."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from .. import diffusion
from .._host import on_devices
from ..spaces import Domain, fill_gaps
from ..training import Options
from ._build import Records, as_pairs, examples
from ._errors import ensemble_scores
from ._evaluate import cases, pooled
from ._rollout import scheduled
from ._scatter import Scatter, given_for
from ._stepper import Stepper
from ._windows import Windows

# The most steps, and values of their frames, that the errors are learned from.
_LEARNED = 2**16, 2**24
# The most held-out windows, and values, on which the spread is matched; with so many members.
_MATCHED, _MEMBERS = (128, 2**19), 4
# How often the inflation is corrected, and how near to 1 the ratio has to come.
_CORRECTIONS, _NEAR = 3, 0.02
_LEAST_INFLATION, _MOST_INFLATION = 0.5, 4.0
# The share of a budget in seconds that is kept for that.
_FOR_MATCHING = 0.1


def with_scatter(
    model: Stepper,
    data: Records,
    training: Windows,
    held_out: Windows,
    members: int,
    options: Options,
) -> tuple[Stepper, float]:
    """The model with a `Scatter`, and the spread of its held-out ensembles over their error."""
    keys, grid = options.keys(2), data.space.grid
    given, errors = step_errors(model, data, training.few(data.x, *_LEARNED))
    options = options.with_key(keys[0]).sparing(_FOR_MATCHING * (options.budget.seconds or 0))
    law = diffusion.fit(as_pairs(given, errors, grid), "spectral", **vars(options)).model
    model = dataclasses.replace(model, scatter=Scatter(law, jnp.ones(()), members))
    return _matched(model, data, held_out.few(data.x, *_MATCHED), keys[1])


def step_errors(model: Stepper, data: Records, windows: Windows) -> tuple[np.ndarray, np.ndarray]:
    """What a `Scatter` is given in each window of one step, and the network's error there."""
    grid, unknown = data.space.grid, None
    if data.space.masked or data.space.gaps:
        unknown = np.isnan(data.fields(windows)[:, -2:]).any(axis=1)
    rows = *examples(model, data, windows), unknown
    return on_devices(_given_and_errors, rows, model.network.chunk(grid), model, grid)


def _given_and_errors(
    rows: tuple[Array, Array, Array | None], model: Stepper, grid: Domain
) -> tuple[Array, Array]:
    """Errors on land or under gaps mean nothing, so they are interpolated from the others."""
    features, truth, unknown = rows
    rate = model.network.batch(features, grid, grid)
    errors = truth - rate
    if unknown is not None:
        errors = jax.vmap(lambda u: fill_gaps(u, grid))(jnp.where(unknown, jnp.nan, errors))
    return given_for(features, rate), errors


def _matched(
    model: Stepper, data: Records, windows: Windows, key: PRNGKeyArray
) -> tuple[Stepper, float]:
    """Errors on training data are smaller than on new data, and a model's biases add up."""
    inflation, ratio = 1.0, _spread_over_error(model, data, windows, key)
    for _ in range(_CORRECTIONS):
        if not abs(ratio - 1) > _NEAR:
            break
        inflation = float(np.clip(inflation / ratio, _LEAST_INFLATION, _MOST_INFLATION))
        trial = eqx.tree_at(lambda own: own.scatter.inflation, model, jnp.full((), inflation))
        if not abs(np.log(found := _spread_over_error(trial, data, windows, key))) < abs(
            np.log(ratio)
        ):
            break
        model, ratio = trial, found
    return model, ratio


def _spread_over_error(model: Stepper, data: Records, windows: Windows, key: PRNGKeyArray) -> float:
    """The geometric mean over the lead times and the quantities that move."""
    parts = []
    for number, (start, truth) in enumerate(cases(model, data, windows, _MEMBERS)):
        drawn = scheduled(model, start, True, _MEMBERS, jax.random.fold_in(key, number))
        drawn = drawn.reshape(-1, _MEMBERS, *drawn.shape[1:])
        weights = model.node_weights(model.drive(start.conditions, data.space.grid))
        with np.errstate(over="ignore", invalid="ignore"):
            parts.append(ensemble_scores(drawn, truth, data.space, weights))
    scores = [own for by_step in pooled(parts).values() for own in by_step if own.spread]
    return float(np.exp(np.mean([np.log(own.spread_over_error) for own in scores] or [0])))
