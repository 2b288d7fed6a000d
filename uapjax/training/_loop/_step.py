from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jax.sharding import Mesh
from jaxtyping import Array, Float, PyTree, Scalar

from ..._frozen import split_parameters
from ..._host import AXIS, with_shares

Objective = Callable[[Any, PyTree], Float[Array, " batch"]]
"""(model, batch) to one loss per sample. A batch's leaves count samples on their first axis."""


class State(NamedTuple):
    """All that one training step hands to the next."""

    model: Any
    optimiser: optax.OptState


class Slope(NamedTuple):
    """A batch's mean loss, and its gradient with respect to the model's parameters."""

    loss: Scalar
    gradient: PyTree


def start(model: PyTree, optimiser: optax.GradientTransformation) -> State:
    """The state before the first step."""
    return State(model, optimiser.init(split_parameters(model)[0]))


def step(
    state: State,
    batch: PyTree,
    progress: float | Scalar = 0.5,
    *,
    objective: Objective,
    optimiser: optax.GradientTransformation,
    chunk: int | None = None,
    mesh: Mesh | None = None,
) -> tuple[State, Scalar]:
    """One update on the mean loss of a batch: a pure function, for you to `jax.jit`.

    `progress` is the share of the budget spent, for `anneal`. With `chunk`, the gradient is summed
    over that many samples at a time, which gives the same result from less memory and, on a CPU,
    sooner; `Operator.chunk` gives a good size. With a `mesh` from `device_mesh`, each device takes
    a share of the batch, whose size need not divide evenly.
    """
    found = slope(state.model, batch, objective, chunk, mesh)
    return updated(state, found, batch, progress, objective, optimiser), found.loss


def slope(
    model: PyTree, batch: PyTree, objective: Objective, chunk: int | None, mesh: Mesh | None
) -> Slope:
    parameters, rest = split_parameters(model)
    count = len(jax.tree.leaves(batch)[0])
    fixed, static = eqx.partition(rest, eqx.is_array)

    def share(parameters: PyTree, fixed: PyTree, samples: PyTree, real: Any = 1) -> Scalar:
        return jnp.sum(real * objective(eqx.combine(parameters, fixed, static), samples)) / count

    def total(rows: tuple, arrays: tuple) -> tuple[Scalar, PyTree]:
        both = lambda rows: jax.value_and_grad(share)(*arrays, *rows)
        return sum_over_chunks(both, rows, chunk or count)

    if mesh is None:
        return Slope(*total((batch,), (parameters, fixed)))
    rows = np.arange(count + -count % mesh.size)
    padded = jax.tree.map(lambda a: a[rows % count], batch) if len(rows) > count else batch
    summed = with_shares(lambda *both: lax.psum(total(*both), AXIS), mesh)
    return Slope(*summed((padded, rows < count), (parameters, fixed)))


def updated(
    state: State,
    found: Slope,
    batch: PyTree,
    progress: float | Scalar,
    objective: Objective,
    optimiser: optax.GradientTransformation,
) -> State:
    """Only an optimiser with a line search looks at the batch again."""
    parameters, rest = split_parameters(state.model)

    def mean_loss(parameters: PyTree, progress: Scalar | None = None) -> Scalar:
        return jnp.mean(objective(eqx.combine(parameters, rest), batch))

    updates, optimiser_state = optax.with_extra_args_support(optimiser).update(
        found.gradient,
        state.optimiser,
        parameters,
        progress=jnp.asarray(progress),
        value=found.loss,
        grad=found.gradient,
        value_fn=mean_loss,
    )
    return State(eqx.combine(optax.apply_updates(parameters, updates), rest), optimiser_state)


def largest_divisor(count: int, most: int) -> int:
    sizes = range(2, min(most, count) + 1)
    return max((size for size in sizes if count % size == 0), default=1)


def sum_over_chunks(function: Callable[[PyTree], PyTree], batch: PyTree, most: int) -> PyTree:
    """Σ function(chunk), over chunks of the largest size that divides the batch, up to `most`."""
    count = len(jax.tree.leaves(batch)[0])
    size = largest_divisor(count, most)
    if size == count:
        return function(batch)
    chunks = jax.tree.map(lambda a: a.reshape(-1, size, *a.shape[1:]), batch)
    function = jax.jit(function, inline=True)  # traced once, for its shapes and for the loop
    shapes = jax.eval_shape(function, jax.tree.map(lambda a: a[0], chunks))
    zeros = jax.tree.map(lambda a: jnp.zeros(a.shape, a.dtype), shapes)
    add = lambda total, chunk: (jax.tree.map(jnp.add, total, function(chunk)), None)
    return lax.scan(add, zeros, chunks)[0]
