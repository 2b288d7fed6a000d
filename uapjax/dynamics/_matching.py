"""Setting a `Scatter` so that the spread of held-out ensembles matches their error at each lead."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from ._build import Records
from ._errors import ensemble_scores
from ._evaluate import cases, pooled
from ._rollout import scheduled
from ._stepper import Stepper
from ._windows import Split, Windows

# The most held-out windows, and values, on which the spread is matched; with so many members.
_MATCHED, _MEMBERS = (256, 2**19), 4
# Fewer may be easy by chance. Errors are then taken to be no smaller than on training windows.
_ENOUGH = 32
# How often the settings are corrected, and how near to 1 every ratio has to come.
_CORRECTIONS, _NEAR = 3, 0.04
# The settings are the logarithms of the first inflation and of the last, and the memory.
_LEAST, _MOST = np.array([-0.7, -0.7, 0]), np.array([1.4, 1.4, 0.9])
_PROBE = 0.3
# What a correction costs beside the misses, so that settings with little effect stay as they are.
_DAMPING = 0.03

Settings = Float[np.ndarray, "3"]


def with_matched_spread(
    model: Stepper, data: Records, split: Split, key: PRNGKeyArray
) -> tuple[Stepper, np.ndarray]:
    """With the spread over the error, at each lead time of each quantity; 1 if it never moves.

    Errors on training data are smaller than on new data, and those of one step and the next are
    alike. The settings that make up for this are found by the Gauss-Newton method.
    """
    leads, sets = split.held_out.length - model.history, [split.held_out]
    training = split.training.windows(model.history, leads)
    if len(split.held_out) < _ENOUGH and len(training):
        sets.append(training)

    def misses(settings: Settings) -> np.ndarray:
        trial = _with(model, settings, leads)
        ratios = [_spread_over_error(trial, data, own.few(data.x, *_MATCHED), key) for own in sets]
        least: np.ndarray = np.fmin.reduce(ratios)
        least[np.isnan(least)] = 1
        return np.log(least)

    settings, slopes = np.zeros(3), None
    found = misses(settings)
    for _ in range(_CORRECTIONS):
        if not (np.isfinite(found).all() and np.abs(found).max() > _NEAR):
            break
        if slopes is None:
            slopes = np.array([misses(probe) - found for probe in _PROBE * np.eye(3)]).T / _PROBE
            slopes = np.where(np.isfinite(slopes), slopes, 0)
        trial = settings + _correction(slopes, found, settings)
        if not np.linalg.norm(new := misses(trial)) < np.linalg.norm(found):
            break
        settings, found = trial, new
    return _with(model, settings, leads), np.exp(found)


def _correction(slopes: np.ndarray, misses: np.ndarray, settings: Settings) -> Settings:
    from scipy.optimize import lsq_linear

    matrix = np.vstack([slopes, _DAMPING * len(misses) ** 0.5 * np.eye(3)])
    bounds = _LEAST - settings, _MOST - settings
    return lsq_linear(matrix, np.r_[-misses, np.zeros(3)], bounds).x


def _with(model: Stepper, settings: Settings, leads: int) -> Stepper:
    assert model.scatter is not None
    first, last, memory = settings.tolist()
    inflation = jnp.asarray(np.exp(np.linspace(first, last, leads)))
    memory = jnp.asarray(memory if leads > 1 else 0, inflation.dtype)
    scatter = dataclasses.replace(model.scatter, inflation=inflation, memory=memory)
    return dataclasses.replace(model, scatter=scatter)


def _spread_over_error(
    model: Stepper, data: Records, windows: Windows, key: PRNGKeyArray
) -> np.ndarray:
    parts = []
    for number, (start, truth) in enumerate(cases(model, data, windows, _MEMBERS)):
        drawn = scheduled(model, start, True, _MEMBERS, jax.random.fold_in(key, number))
        drawn = drawn.reshape(-1, _MEMBERS, *drawn.shape[1:])
        weights = model.node_weights(model.drive(start.conditions, data.space.grid))
        with np.errstate(over="ignore", invalid="ignore"):
            parts.append(ensemble_scores(drawn, truth, data.space, weights))
    scores = [own for by_step in pooled(parts).values() for own in by_step]
    return np.array([own.spread_over_error if own.spread else np.nan for own in scores])
