from collections.abc import Callable
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..._errors import InputError, misplaced, require_callable
from ..._host import RUN_ONCE, mapped
from ...models import Operator
from ...spaces import AbstractNorm, Domain, Nodes, Pairs, Quantity, Several, Sobolev, each, together
from .._evaluation._evaluate import conformed
from ._losses import Loss
from ._own_loss import LossFunction, OwnLoss


class Batch(NamedTuple):
    """Standardised fields, of shape (batch, *grid, channels), and a weight for each sample."""

    x: Any
    y: Any
    weights: Any


class Term(eqx.Module):
    """The loss of one target. `offset` undoes its centring, and `gains` weigh its channels."""

    loss: Loss
    onto: Domain
    offset: tuple[float, ...] = eqx.field(static=True)
    gains: tuple[float, ...] = eqx.field(static=True)

    @classmethod
    def of(cls, quantity: Quantity, loss: Loss | None, alone: bool) -> Self:
        """An error on a logarithmic scale is already relative, and is measured as it is."""
        scaling, is_field = quantity.scaling, quantity.grid.ndim > 0
        loss = loss or Loss(relative=is_field, power=2 if alone and not is_field else 1)
        gains = tuple(scaling.gains.tolist())
        if not scaling.scales:
            zero = scaling.encode(np.zeros(quantity.channels))
            return cls(loss, quantity.grid, tuple((-zero).tolist()), gains)
        return cls(Loss(loss.norm, False, loss.power), quantity.grid, (0.0,) * len(gains), gains)

    def __call__(
        self, prediction: Array, y: Array, counts: Float[Array, "batch nodes"] | None = None
    ) -> Float[Array, " batch"]:
        """Losses, scaled so that an error of one deviation on a typical target costs about one.

        On meshes, `counts` says how many times each node counts.
        """
        root = 1 / getattr(self.loss.norm, "p", np.inf)
        volume = float(self.onto.weights.sum()) ** root
        size = float(np.hypot(1, np.linalg.norm(self.offset))) if self.loss.relative else 1 / volume
        gains, offset = (
            np.array(part, y.dtype, ndmin=y.ndim) for part in (self.gains, self.offset)
        )
        errors = jnp.where(jnp.isnan(y), 0, prediction - y) * gains
        targets = jnp.where(jnp.isnan(y), 0, y + offset)
        if counts is not None:
            errors, targets = (u * counts[..., None] ** root for u in (errors, targets))
        one = lambda error, target: self.loss(error, target, self.onto, size * volume)
        return size**self.loss.power * jax.vmap(one)(errors, targets)


class Supervised(eqx.Module):
    """The objective that compares an operator's outputs with targets, on `encode`d batches.

    It is the mean of a loss for each target. Each channel is measured in its own deviation, so none
    is lost beside a larger one, and errors are formed between centred values, so float32 loses
    nothing to a large offset. Targets that are NaN are left out. A function of the user's, `own`,
    takes the place of all this.
    """

    terms: tuple[Term, ...]
    grid: Several[Domain]
    onto: Several[Domain]
    own: OwnLoss | None = None

    @classmethod
    def of(cls, model: Operator, data: Pairs, loss: Loss | LossFunction | None = None) -> Self:
        """The objective on the grids of `data`."""
        data, own = conformed(model, data), None
        if isinstance(loss, AbstractNorm):
            raise InputError("`loss` cannot be a norm itself; give `ux.training.Loss(norm)`.")
        if loss is not None and not isinstance(loss, Loss):
            expected = "a `ux.training.Loss(norm)`, or a function `(prediction, target)`"
            if isinstance(loss, type):
                raise misplaced("loss", loss, expected)
            require_callable("loss", loss, expected, None, None)
            own, loss = OwnLoss(loss, data.codomain, model.target_scaling), None
        if loss and isinstance(loss.norm, Sobolev):
            for space, y in data.loaded().targets:
                if space.mesh or np.isnan(y[:]).any():
                    raise InputError(
                        "A Sobolev loss needs whole targets on a grid; use an L^p loss."
                    )
        targets = model.quantities(data.domain, data.codomain)[1]
        terms = tuple(Term.of(quantity, loss, len(targets) == 1) for quantity in targets)
        return cls(terms, data.domain.grid, data.codomain.grid, own)

    @property
    def loss(self) -> Loss:
        """The first target's."""
        return self.terms[0].loss

    def __call__(self, model: Operator, batch: Batch) -> Float[Array, " batch"]:
        prediction = model.network.batch(batch.x, self.grid, self.onto)
        return self.compare(prediction, batch)

    def compare(self, prediction: Several[Array], batch: Batch) -> Float[Array, " batch"]:
        if self.own is not None:
            return batch.weights * self.own(prediction, batch.y)
        given = zip(self.terms, each(prediction), each(batch.y), strict=True)
        losses = [term(guess, y, self._counts(term.onto, batch.x)) for term, guess, y in given]
        return batch.weights * sum(losses[1:], losses[0]) / len(losses)

    def _counts(self, onto: Domain, x: Several[Array]) -> Float[Array, "batch nodes"] | None:
        """On a mesh with weights, half of the loss goes by them, and half by the nodes: a mesh is
        fine where its maker cares, however small that part is."""
        if not (isinstance(onto, Nodes) and onto.weighted):
            return None
        geometry = each(x)[each(self.grid).index(onto)]
        weights = jax.vmap(lambda u: onto.locate(u).weights)(geometry)
        return (1 + weights * onto.present(geometry).sum(axis=1, keepdims=True)) / 2


def encode(model: Operator, data: Pairs) -> Batch:
    """Pairs as standardised fields on the device."""
    return jax.device_put(jax.tree.map(np.asarray, batches_of(model, data)))


def losses_on(
    data: Pairs, like: Operator, loss: Loss | LossFunction | None
) -> Callable[[Operator], np.ndarray]:
    """The loss of each sample, for any model with the scaling of `like`.

    It runs through the compiled code that `predict` uses.
    """
    objective = Supervised.of(like, data, loss)
    batch = jax.tree.map(np.asarray, batches_of(like, data))
    compare = jax.jit(lambda *parts: objective.compare(*parts), compiler_options=RUN_ONCE)
    return lambda model: np.asarray(
        compare(model.run(batch.x, objective.grid, objective.onto), batch)
    )


def batches_of(model: Operator, data: Pairs) -> Batch:
    """Pairs as standardised fields on the host, or still in their file."""
    data = conformed(model, data)
    inputs, targets = model.quantities(data.domain, data.codomain)
    x = [
        quantity.fields(samples) for quantity, (_, samples) in zip(inputs, data.inputs, strict=True)
    ]
    y = [
        mapped(own.encode_checked, samples)
        for own, (_, samples) in zip(targets, data.targets, strict=True)
    ]
    return Batch(together(x), together(y), data.weights)
