from collections.abc import Callable
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..._errors import InputError
from ..._host import mapped
from ...models import Operator
from ...models._operator import standardised
from ...spaces import Grid, Pairs, Sobolev
from .._loop._blocks import RUN_ONCE
from ._losses import Loss


class Batch(NamedTuple):
    x: Float[Array, "batch *grid inputs"]
    y: Float[Array, "batch *onto outputs"]
    weights: Float[Array, " batch"]


class Supervised(eqx.Module):
    """The objective that compares an operator's outputs with targets, on `encode`d batches.

    Each channel is measured in its own deviation, so none is lost beside a larger one, and errors
    are formed between centred values, so float32 loses nothing to a large offset. Targets that are
    NaN are left out.
    """

    loss: Loss
    grid: Grid
    onto: Grid
    offset: tuple[float, ...] = eqx.field(static=True)

    @classmethod
    def of(cls, model: Operator, data: Pairs, loss: Loss | None = None) -> Self:
        """The objective on the grids of `data`."""
        relative = data.codomain.grid.ndim > 0
        zero = model.target_scaling.encode(np.zeros(model.codomain.channels))
        loss = loss or Loss(relative=relative, power=1 if relative else 2)
        if isinstance(loss.norm, Sobolev) and (
            data.codomain.mesh or np.isnan(data.loaded().y).any()
        ):
            raise InputError("A Sobolev loss needs whole targets on a grid; use an L^p loss.")
        return cls(loss, data.domain.grid, data.codomain.grid, tuple((-zero).tolist()))

    def __call__(self, model: Operator, batch: Batch) -> Float[Array, " batch"]:
        return self.compare(
            model.network.batch(batch.x, self.grid, self.onto), batch.y, batch.weights
        )

    def compare(self, prediction: Array, y: Array, weights: Array) -> Float[Array, " batch"]:
        """Losses, scaled so that an error of one deviation on a typical target costs about one."""
        volume = float(self.onto.weights.sum()) ** (1 / getattr(self.loss.norm, "p", np.inf))
        size = float(np.hypot(1, np.linalg.norm(self.offset))) if self.loss.relative else 1 / volume
        each = jax.vmap(lambda error, target: self.loss(error, target, self.onto, size * volume))
        parts = prediction - y, y + np.array(self.offset, y.dtype, ndmin=y.ndim)
        losses = each(*(jnp.where(jnp.isnan(y), 0, part) for part in parts))
        return size**self.loss.power * weights * losses


def encode(model: Operator, data: Pairs) -> Batch:
    """Pairs as standardised fields on the device."""
    return jax.device_put(jax.tree.map(np.asarray, batches_of(model, data)))


def losses_on(data: Pairs, like: Operator, loss: Loss | None) -> Callable[[Operator], np.ndarray]:
    """The loss of each sample, for any model with the scaling of `like`.

    It runs through the compiled code that `predict` uses.
    """
    objective, (x, y, weights) = Supervised.of(like, data, loss), batches_of(like, data)
    compare = jax.jit(lambda *parts: objective.compare(*parts), compiler_options=RUN_ONCE)
    return lambda model: np.asarray(
        compare(model.run(np.asarray(x), objective.grid, objective.onto), y, weights)
    )


def batches_of(model: Operator, data: Pairs) -> Batch:
    """Pairs as standardised fields on the host, or still in their file."""
    for given, known in ((data.domain, model.domain), (data.codomain, model.codomain)):
        if known.holding(given.shape, given.grid).channel_axis != given.channel_axis:
            raise InputError(f"The model expects {known}, but {given.name!r} is {given}.")
    x: Any = standardised(data.x, data.domain, model.input_scaling)
    y = mapped(
        lambda y: model.target_scaling.encode(data.codomain.to_field(y)), targets(model, data)
    )
    weights: Any = data.weights
    return Batch(x, y, weights)


def targets(model: Operator, data: Pairs) -> np.ndarray:
    """The targets as the model gives them: with a codebook, their codes in the model's own."""
    if not eqx.tree_equal(model.embedding, data.embedding):
        raise InputError("These pairs need the model's embedding: `embedding=model.embedding`.")
    if (model.codebook is None) != (data.words is None):
        raise InputError("Either both the model and the pairs have a `codebook`, or neither has.")
    return data.y if model.codebook is None else model.codebook.encode(data.words)
