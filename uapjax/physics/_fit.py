import dataclasses
import math
import warnings
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from .._errors import InputError, require_callable, require_kind, require_positive
from .._host import as_floats
from .._random import host_generator
from .._types import Indexed
from ..models import FieldNetwork, Operator, build, grid_preset, shares_domain
from ..spaces import Grid, Pairs, single
from ..training import (
    Batch,
    Fit,
    Options,
    Task,
    as_read,
    batches_of,
    conformed,
    default_share,
    distinct,
    optimiser_for,
    recorded,
    resumed,
    split,
    train,
)
from ._boundary import Boundary
from ._informed import Informed, checked_inputs
from ._rough import blank_pairs, solve_some
from ._system import Equation, System

_STEPS = 2000
# Labelled pairs are repeated until they make up this share of the training samples.
_LABELLED = 0.2
# A residual above this, in deviations of the output, is reported as a failure.
_POOR = 0.5


def fit(
    equation: Equation,
    inputs: Indexed | None = None,
    boundary: Boundary = (),
    *,
    data: Pairs | None = None,
    model: str | Callable[..., Operator] | Operator | None = None,
    grid: Grid | str | None = None,
    input_channels: str | None = None,
    outputs: int | None = None,
    weight: float = 1.0,
    **options: Any,
) -> Fit[Operator, float]:
    """Learn the operator x ↦ u for which `equation(x, u, grid)` is zero and `boundary` holds.

    - `inputs`: an array of inputs, which need no labels.
    - `data`: labelled pairs, whose loss is added to the residual. NaN in a target is left out.
    - `model`: as in `uapjax.fit`; by default the spectral operator.
    - `grid` and `input_channels` describe the inputs, as for `Pairs`. `outputs` is the number of
      channels of u, which are on its last axis. Leave these three out with `data` or a trained
      model, which settle them.
    - `weight`: the weight of the residual beside the loss on the labels. Lower it if the equation
      is in doubt.
    - `options`: `seconds`, `steps`, `key` and the other `training.Options`; by default 2,000 steps.

    The result's `residual` is measured on held-out inputs, and its `baseline` is the residual of a
    constant output. Both estimate an L² error, in standard deviations of the output.
    """
    settings = Options.of(options).or_steps(_STEPS)
    require_positive(weight=weight)
    require_callable("equation", equation, "a function `(x, u, grid)`", None, None, None)
    require_kind("data", data, Pairs | None, "`ux.Pairs(x, y)`")
    if data is None and inputs is None:
        raise InputError("Give `inputs`, labelled `data`, or both.")
    if data is None and inputs is not None and not isinstance(model, Operator):
        count = 1 if outputs is None else outputs
        data = blank_pairs(inputs, grid or "closed", input_channels, count)[:0]
    elif (grid, input_channels, outputs) != (None, None, None):
        raise InputError("The grid and the channels come from `data` or the model; leave them out.")

    def learn(options: Options) -> Fit[Operator, float]:
        pairs = _no_pairs(model, inputs) if data is None else as_read(data, options)
        pairs = conformed(model, pairs) if isinstance(model, Operator) else pairs
        system = System.of(equation, boundary, pairs)
        return _fit(system, _joined(pairs, inputs), model, weight, options)

    result = resumed(learn, settings)
    if not (result.diverged or result.residual < _POOR):
        warnings.warn(
            "The model is far from satisfying the equation. Train for longer, and check that the "
            "equation, the boundary conditions and any labels agree.",
            stacklevel=2,
        )
    return result


def _fit(
    system: System, data: Pairs, model: object, weight: float, options: Options
) -> Fit[Operator, float]:
    keys = options.keys(3)
    training, held_out = split(data, default_share(data), host_generator(keys[0]))
    complete = training[np.flatnonzero(~_flat(np.isnan(training.y)).any(axis=1))]
    typical = complete if len(complete) > 1 else solve_some(system, training, options.budget)
    start, count = _build(model, typical, training, keys[1]), len(training)
    objective = Informed.of(start, system.equation, typical, system.conditions, weight)
    parts = _parts_on(batches_of(start, held_out), objective, start)
    is_trained = bool(start.seen or start.trained_on) and options.version > 1
    task = Task(
        start,
        batches_of(start, _balanced(training)),
        objective,
        lambda model: float(parts(model)[1]),
        float(parts(None)[0]),
        baseline_name="a constant",
        optimiser=optimiser_for(start.network, count, options.budget.expected_steps(), is_trained),
        chunk=start.chunk(system.codomain.grid),
        data=data,
        if_diverged="Check that the equation is finite for every u, or lower the learning rate.",
        if_poor=None,
    )
    options = options.or_batch_size(start.network.batch_size(start.domain.grid, count), count)
    result = train(task, options.with_key(keys[2]))
    residual = float(parts(result.model)[0])
    labelled = training[_has_labels(training)]
    record = recorded(labelled, start.trained_on) if len(labelled) else start.trained_on
    return dataclasses.replace(
        result,
        model=dataclasses.replace(result.model.having_seen(data), trained_on=record),
        validation=residual,
        measure="held-out residual",
        figures={"residual": residual},
    )


def _no_pairs(model: Any, inputs: Indexed | None) -> Pairs:
    """An empty set of pairs in the model's spaces, at the resolution of the inputs."""
    x = np.asarray(as_floats(inputs, single(model.domain, "An equation").name))
    domain, codomain = model.spaces(x.shape[1:])
    y = np.zeros((0, *single(codomain, "An equation").shape), x.dtype)
    blank = Pairs(np.zeros(1), np.zeros(1))[:0]
    return blank.replace(x=x[:0], y=y, domain=domain, codomain=codomain, embedding=model.embedding)


def _flat(samples: np.ndarray) -> np.ndarray:
    return samples.reshape(len(samples), math.prod(samples.shape[1:]))


def _has_labels(data: Pairs) -> np.ndarray:
    return ~_flat(np.isnan(data.y)).all(axis=1)


def _joined(data: Pairs, inputs: Indexed | None) -> Pairs:
    """The labelled pairs, then the other inputs with NaN for targets; each input once."""
    every = data.replace(x=np.asarray(data.x), y=np.asarray(data.y))
    domain = data.domain.factors[0]
    if inputs is not None:
        known = {sample.tobytes() for sample in every.x}
        x = checked_inputs(inputs, domain)
        x = x[[sample.astype(data.x.dtype).tobytes() not in known for sample in x]]
        every.x = np.concat([every.x, x], dtype=data.x.dtype)
        every.y = np.concat([every.y, np.full((len(x), *data.y.shape[1:]), np.nan, data.y.dtype)])
        every.weights = np.concat([data.weights, np.ones(len(x), np.float32)])
        if data.groups is not None:
            every.groups = np.concat([data.groups, -1 - np.arange(len(x))])
    checked_inputs(every.x, domain)
    return distinct(every)


def _balanced(data: Pairs) -> Pairs:
    """The pairs, with the labelled ones repeated until they make up their share."""
    labelled = _has_labels(data)
    times = _LABELLED / (1 - _LABELLED) * (~labelled).sum() / max(labelled.sum(), 1)
    return data[np.repeat(np.arange(len(data)), np.where(labelled, max(round(times), 1), 1))]


def _build(model: object, typical: Pairs, training: Pairs, key: PRNGKeyArray) -> Operator:
    if isinstance(model, Operator):
        return dataclasses.replace(model, bands=None)
    preset = grid_preset(model or ("spectral" if shares_domain(typical) else "deeponet"))
    built, scaling = build(preset, typical, key), training.scalings[0]
    fixed = not isinstance(built.network, FieldNetwork)  # its embedding was fitted to a scaling
    return built if fixed else dataclasses.replace(built, input_scaling=scaling, prior=None)


def _parts_on(
    batch: Batch, objective: Informed, like: Operator
) -> Callable[[Operator | None], np.ndarray]:
    """The mean residual and loss of a model on a batch; of a constant, for None."""
    grids = objective.supervised.grid, objective.supervised.onto
    compiled = jax.jit(lambda v, batch: jnp.stack(objective.parts(like, v, batch), axis=1))

    def parts(model: Operator | None) -> np.ndarray:
        v = np.zeros_like(batch.y) if model is None else model.run(np.asarray(batch.x), *grids)
        return np.asarray(compiled(v, batch), float).mean(axis=0)

    return parts
