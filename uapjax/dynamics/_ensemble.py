"""Learning what a trained step leaves to chance."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from .. import diffusion
from .._host import on_devices
from ..spaces import Domain, fill_gaps
from ..training import Options
from ._build import Records, as_pairs, examples
from ._matching import with_matched_spread
from ._scatter import Scatter, given_for
from ._stepper import Stepper
from ._windows import Split, Windows

# The most steps, and values of their frames, that the errors are learned from.
_LEARNED = 2**16, 2**24
# The share of a budget in seconds that is kept for matching the spread to the error.
_FOR_MATCHING = 0.1


def with_scatter(
    model: Stepper,
    data: Records,
    split: Split,
    members: int,
    options: Options,
) -> tuple[Stepper, np.ndarray]:
    """The model with a `Scatter`, and its spread over its error at each held-out lead time."""
    keys, grid = options.keys(2), data.space.grid
    training = split.training.windows(model.history, 1)
    given, errors = step_errors(model, data, training.few(data.x, *_LEARNED))
    options = options.with_key(keys[0]).sparing(_FOR_MATCHING * (options.budget.seconds or 0))
    law = diffusion.fit(as_pairs(given, errors, grid), "spectral", **vars(options)).model
    model = dataclasses.replace(model, scatter=Scatter(law, jnp.ones(1), jnp.zeros(()), members))
    return with_matched_spread(model, data, split, keys[1])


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
    """Errors that the constraints undo are left out. Those on land or under gaps mean nothing, so
    they are interpolated from the others."""
    features, truth, unknown = rows
    rate = model.network.batch(features, grid, grid)
    errors = truth - rate if unknown is None else jnp.where(unknown, jnp.nan, truth - rate)
    errors = model.constraints.for_changes().project(errors, 0 * errors, grid, model.scaling)
    if unknown is not None:
        errors = jax.vmap(lambda u: fill_gaps(u, grid))(errors)
    return given_for(features, rate), errors
