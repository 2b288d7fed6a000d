import dataclasses
import math
import time
import warnings
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import PRNGKeyArray

from .._errors import InputError, require_positive
from .._host import as_floats
from .._random import host_generator
from ..models import FieldNetwork, Operator
from ..models._spectral import shares_domain
from ..spaces import Grid, Pairs
from ..training import Batch, Checkpoints, Record
from ..training._loop._budget import Budget, Seconds
from ..training._loop._run import effort
from ..training._loop._train import train
from ..training._pairs._objective import batches_of
from ..training._pairs._task import build, default_batch_size, default_optimiser, grid_preset
from ..training._selection._splitting import default_share, distinct, split
from ._boundary import Boundary
from ._informed import Informed, checked_inputs
from ._rough import blank_pairs, solve_some
from ._system import Equation, System

_STEPS = 2000
# Labelled pairs are repeated until they make up this share of the training samples.
_LABELLED = 0.2
# A residual above this, in deviations of the output, is reported as a failure.
_POOR = 0.5


@dataclasses.dataclass(frozen=True)
class Fit:
    """A trained model, with its `residual` on held-out inputs beside that of a constant output.

    Both estimate an L² error, in deviations of the output.
    """

    model: Operator
    residual: float
    baseline: float
    history: list[Record] = dataclasses.field(repr=False)
    seconds: float
    diverged: bool

    def __str__(self) -> str:
        return (
            f"held-out residual {self.residual:.4g}; a constant's, {self.baseline:.4g}\n"
            f"{effort(self.history, self.seconds)}"
        )

    __repr__ = __str__


def fit(
    equation: Equation,
    inputs: Any = None,
    boundary: Boundary = (),
    *,
    data: Pairs | None = None,
    model: str | Callable[..., Operator] | Operator | None = None,
    grid: Grid | str | None = None,
    input_channels: str | None = None,
    outputs: int | None = None,
    weight: float = 1.0,
    seconds: Seconds = None,
    steps: int | None = None,
    key: PRNGKeyArray | None = None,
    optimiser: optax.GradientTransformation | None = None,
    batch_size: int | None = None,
    progress: Callable[[Record], None] | None = None,
    checkpoints: Checkpoints | None = Checkpoints(),  # noqa: B008
    bfloat16: bool = False,
) -> Fit:
    """Learn the operator x ↦ u for which `equation(x, u, grid)` is zero and `boundary` holds.

    - `inputs`: an array of inputs, which need no labels.
    - `data`: labelled pairs, whose loss is added to the residual. NaN in a target is left out.
    - `model`: as in `uapjax.fit`; by default the spectral operator.
    - `grid` and `input_channels` describe the inputs, as for `Pairs`, and `outputs` counts the
      channels of u, which come last. With `data` or a trained model, they come from that.
    - `weight`: what the residual counts for beside the labels. Lower it for a doubtful equation.

    The budget and the rest are as in `uapjax.fit`; the default is 2000 steps.
    """
    began, budget = time.monotonic(), Budget.of(steps, seconds)
    require_positive(weight=weight, batch_size=1 if batch_size is None else batch_size)
    keys = jax.random.split(jax.random.key(0) if key is None else key, 3)
    if data is None and inputs is None:
        raise InputError("Give `inputs`, labelled `data`, or both.")
    if data is None and not isinstance(model, Operator):
        count = 1 if outputs is None else outputs
        data = blank_pairs(inputs, grid or "closed", input_channels, count)[:0]
    elif (grid, input_channels, outputs) != (None, None, None):
        raise InputError("The grid and the channels come from `data` or the model; leave them out.")
    data = _no_pairs(model, inputs) if data is None else data
    system, every = System.of(equation, boundary, data), _joined(data, inputs)
    training, held_out = split(every, default_share(every), host_generator(keys[0]), "validation")
    whole = training[np.flatnonzero(~_flat(np.isnan(training.y)).any(axis=1))]
    typical = whole if len(whole) > 1 else solve_some(system, training, budget)
    start = _build(model, typical, training, keys[1])
    objective = Informed.of(start, equation, typical, boundary, weight)
    checks = batches_of(start, held_out)
    parts = _parts_on(checks, objective, start)
    trained = train(
        start,
        batches_of(start, _balanced(training)),
        objective=objective,
        optimiser=optimiser or default_optimiser(start, len(training), budget),
        validate=lambda model: float(parts(model)[1]),
        budget=Budget(_STEPS) if budget == Budget() else budget,
        batch_size=min(batch_size or default_batch_size(start, len(training)), len(training)),
        chunk=start.chunk(every.codomain.grid),
        key=keys[2],
        progress=progress,
        checkpoints=checkpoints,
        bfloat16=bfloat16,
    )
    residual, baseline = float(parts(trained.model)[0]), float(parts(None)[0])
    trained.warn("Check that the equation is finite for every u, or lower the learning rate.")
    if not (trained.diverged or residual < _POOR):
        warnings.warn(
            "The model is far from satisfying the equation. Train for longer, and check that the "
            "equation, the boundary conditions and any labels agree.",
            stacklevel=2,
        )
    seconds = time.monotonic() - began
    return Fit(trained.model, residual, baseline, trained.history, seconds, trained.diverged)


def _no_pairs(model: Any, inputs: Any) -> Pairs:
    """An empty set of pairs in the model's spaces, at the resolution of the inputs."""
    x = np.asarray(as_floats(inputs, model.domain.name))
    domain, codomain = model.spaces(x.shape[1:])
    pairs = Pairs(np.zeros(1), np.zeros(1))[:0]
    pairs.x, pairs.y = x[:0], np.zeros((0, *codomain.shape), x.dtype)
    pairs.domain, pairs.codomain, pairs.embedding = domain, codomain, model.embedding
    return pairs


def _flat(samples: np.ndarray) -> np.ndarray:
    return samples.reshape(len(samples), math.prod(samples.shape[1:]))


def _joined(data: Pairs, inputs: Any) -> Pairs:
    """The labelled pairs, then the other inputs with NaN for targets; each input once."""
    every = data[:]
    every.x, every.y = np.asarray(data.x), np.asarray(data.y)
    if inputs is not None:
        x, known = checked_inputs(inputs, data.domain), {x.tobytes() for x in every.x}
        x = x[[sample.astype(data.x.dtype).tobytes() not in known for sample in x]]
        every.x = np.concat([every.x, x], dtype=data.x.dtype)
        every.y = np.concat([every.y, np.full((len(x), *data.y.shape[1:]), np.nan, data.y.dtype)])
        every.weights = np.concat([data.weights, np.ones(len(x), np.float32)])
    checked_inputs(every.x, data.domain)
    return distinct(every)


def _balanced(data: Pairs) -> Pairs:
    labelled = ~_flat(np.isnan(data.y)).all(axis=1)
    times = _LABELLED / (1 - _LABELLED) * (~labelled).sum() / max(labelled.sum(), 1)
    return data[np.repeat(np.arange(len(data)), np.where(labelled, max(round(times), 1), 1))]


def _build(model: Any, typical: Pairs, training: Pairs, key: PRNGKeyArray) -> Operator:
    if isinstance(model, Operator):
        return dataclasses.replace(model, bands=None)
    preset = grid_preset(model or ("spectral" if shares_domain(typical) else "deeponet"))
    built, scaling = build(preset, typical, key), training.scalings[0]
    fixed = not isinstance(built.network, FieldNetwork)  # its embedding was fitted to a scaling
    return built if fixed else dataclasses.replace(built, input_scaling=scaling, prior=None)


def _parts_on(batch: Batch, objective: Informed, like: Operator) -> Callable[[Any], np.ndarray]:
    """The mean residual and loss of a model on a batch; of a constant, for None."""
    grids = objective.supervised.grid, objective.supervised.onto
    compiled = jax.jit(lambda v, batch: jnp.stack(objective.parts(like, v, batch), axis=1))

    def parts(model: Operator | None) -> np.ndarray:
        v = np.zeros_like(batch.y) if model is None else model.run(np.asarray(batch.x), *grids)
        return np.asarray(compiled(v, batch), float).mean(axis=0)

    return parts
