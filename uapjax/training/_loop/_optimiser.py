import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PyTree, Scalar

from ..._errors import InputError
from ...models import AbstractNetwork
from ._soap import scale_by_soap

# Fine-tuning takes this share of the usual rate.
_TUNING_RATE = 1 / 3
# From this many samples on, it trains Fourier multipliers as fast as other layers.
_SAMPLES_FOR_SYMBOLS = 1000


def anneal(warmup: float = 0.05) -> optax.GradientTransformationExtraArgs:
    """Scale updates up from zero, then linearly back to zero at the end of the budget.

    It reads `progress`, the share of the budget spent, so it serves budgets in seconds too. Chain
    it after any optimiser: `optax.chain(optax.adam(1e-3), anneal())`. In a loop that does not pass
    `progress` to `update`, it changes nothing.
    """

    def update(updates: Any, state: Any, params: Any = None, **extra: Any) -> tuple[Any, Any]:
        if (progress := extra.get("progress")) is None:
            return updates, state
        factor = jnp.clip(jnp.minimum(progress / warmup, (1 - progress) / (1 - warmup)), 0, 1)
        return jax.tree.map(lambda u: u * factor.astype(u.dtype), updates), state

    return optax.GradientTransformationExtraArgs(lambda params: optax.EmptyState(), update)


class Average(NamedTuple):
    steps: Scalar
    parameters: PyTree


def keep_average(decay: float) -> optax.GradientTransformation:
    """Keep a moving average of the parameters in the state, shorter at first. Chain it last."""

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, Average]:
        rate = jnp.maximum(1 - decay, 9 / (10 + state.steps))
        latest = optax.apply_updates(params, updates)
        return updates, Average(
            state.steps + 1, optax.incremental_update(latest, state.parameters, rate)
        )

    return optax.GradientTransformation(lambda params: Average(jnp.zeros(()), params), update)


class _Soap(optax.GradientTransformationExtraArgs):
    """An optimiser that can be made again with another rate."""

    at_rate: Callable[[float], optax.GradientTransformation]


def soap(
    rate: float | optax.Schedule = 0.02, weight_decay: float = 0.1, blocks: bool = False
) -> optax.GradientTransformationExtraArgs:
    """The default optimiser: `scale_by_soap`, weight decay and `anneal`.

    It is used as `optax.adamw` is, in any loop. A schedule as `rate` takes the place of `anneal`.
    With `blocks`, matrices with a side above 256 are preconditioned too. That pays for layers that
    act at many points of a field, and not for a layer that sees one vector for each sample.

    >>> optimiser, parameters = soap(0.1, weight_decay=0.0), jnp.ones(2)
    >>> updates, state = optimiser.update(jnp.ones(2), optimiser.init(parameters), parameters)
    >>> round(float(optax.apply_updates(parameters, updates)[0]), 3)
    0.9
    """
    chain = optax.chain(
        scale_by_soap(blocks=blocks),
        optax.add_decayed_weights(weight_decay),
        optax.scale_by_learning_rate(rate),
        optax.identity() if callable(rate) else anneal(),
    )
    optimiser = _Soap(*chain)
    optimiser.at_rate = functools.partial(soap, weight_decay=weight_decay, blocks=blocks)
    return optimiser


def tuning_soap(
    rate: float, samples: int, blocks: bool = False
) -> optax.GradientTransformationExtraArgs:
    """The default optimiser for a trained network, whose `rate` from scratch would be this.

    It takes a third of that rate, and has no weight decay. The `symbol`s of Fourier multipliers
    hold most of the parameters, and few samples overfit them, so their steps are smaller still:
    by a factor of `samples` / 1000.
    """
    return _tuning_soap(_TUNING_RATE * rate, min(samples / _SAMPLES_FOR_SYMBOLS, 1.0), blocks)


def _tuning_soap(
    rate: float, symbols: float, blocks: bool
) -> optax.GradientTransformationExtraArgs:
    def damped(path: tuple, update: Array) -> Array:
        is_symbol = path[-1:] == (jax.tree_util.GetAttrKey("symbol"),)
        return symbols * update if is_symbol else update

    damping = optax.stateless(lambda updates, _: jax.tree.map_with_path(damped, updates))
    optimiser = _Soap(*optax.chain(soap(rate, 0.0, blocks), damping))
    optimiser.at_rate = functools.partial(_tuning_soap, symbols=symbols, blocks=blocks)
    return optimiser


def optimiser_for(
    network: AbstractNetwork, samples: int, steps: float, is_trained: bool
) -> optax.GradientTransformation:
    """The default for a run of about so many steps."""
    rates = network.rates(samples, steps)
    return tuning_soap(rates.rate, samples, rates.blocks) if is_trained else soap(*rates)


def at_rate(
    optimiser: optax.GradientTransformation, rate: float | None
) -> optax.GradientTransformation:
    """A task's optimiser, with any `learning_rate` of the user's."""
    if rate is None:
        return optimiser
    if not isinstance(optimiser, _Soap):
        raise InputError(
            "`learning_rate` is for a task whose optimiser is `soap`. Give a whole `optimiser`."
        )
    return optimiser.at_rate(rate)
