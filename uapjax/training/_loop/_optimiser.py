import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jaxtyping import Array, PyTree, Scalar

from ..._errors import InputError

# Below this size a preconditioner gains nothing; above it, the eigenvectors cost too much.
_SMALLEST, _LARGEST = 9, 256
# Fine-tuning takes this share of the usual rate.
_TUNING_RATE = 1 / 3
# From this many samples on, it trains Fourier multipliers as fast as other layers.
_SAMPLES_FOR_SYMBOLS = 1000


class _Moments(NamedTuple):
    first: Array
    second: Array
    covariances: tuple[Array, ...]
    bases: tuple[Array, ...]


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Renewal:
    """When SOAP's bases are renewed, and whether its update does that or the caller does."""

    every: int
    by_caller: bool = False

    def due(self, step: Any) -> Any:
        return (step < 5) | (step % self.every == 0)


class SoapState(NamedTuple):
    steps: Scalar
    moments: PyTree
    renewal: Renewal


def scale_by_soap(
    b1: float = 0.9, b2: float = 0.99, refresh: int = 25, eps: float = 1e-12
) -> optax.GradientTransformation:
    """SOAP (Vyas et al., 2024): Adam in the eigenbases of GGᵀ and GᵀG, for each gradient G.

    The bases are renewed every `refresh` steps. This applies to matrices, and stacks of them, with
    sides from 9 to 256. Other arrays get Adam.
    """

    def start(p: Array) -> _Moments:
        matrix = p.ndim in (2, 3) and all(_SMALLEST <= n <= _LARGEST for n in p.shape[-2:])
        shapes = [(*p.shape[:-2], n, n) for n in p.shape[-2:] if matrix]
        zeros = lambda: tuple(jnp.zeros(shape, p.dtype) for shape in shapes)
        return _Moments(jnp.zeros_like(p), jnp.zeros_like(p), zeros(), zeros())

    def observed(g: Array, old: _Moments) -> tuple[Array, ...]:
        products = (g @ g.mT, g.mT @ g) if old.covariances else ()
        return tuple(b2 * c + (1 - b2) * p for c, p in zip(old.covariances, products, strict=True))

    def advance(
        g: Array, old: _Moments, covariances: tuple, bases: tuple, step: Scalar
    ) -> tuple[Array, _Moments]:
        first = b1 * old.first + (1 - b1) * g
        rotated = (lambda a: bases[0].mT @ a @ bases[1]) if bases else (lambda a: a)
        second = b2 * old.second + (1 - b2) * rotated(g) ** 2
        unbias = (jnp.sqrt(1 - b2**step) / (1 - b1**step)).astype(g.dtype)
        # A new basis can put momentum where the second moment is still near zero.
        update = jnp.clip(unbias * rotated(first) / (jnp.sqrt(second) + eps), -1, 1)
        update = bases[0] @ update @ bases[1].mT if bases else update
        return update, _Moments(first, second, covariances, bases)

    def init(params: Any) -> SoapState:
        moments = [start(p) for p in jax.tree.leaves(params)]
        return SoapState(jnp.zeros((), jnp.int32), moments, Renewal(refresh))

    @jax.default_matmul_precision("highest")
    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, SoapState]:
        gradients, structure = jax.tree.flatten(updates)
        step = state.steps + 1
        covariances = list(map(observed, gradients, state.moments))
        bases = [old.bases for old in state.moments]
        if not state.renewal.by_caller:
            due = state.renewal.due(step)
            bases = lax.cond(due, lambda: _eigenvectors(covariances), lambda: bases)
        parts = zip(gradients, state.moments, covariances, bases, strict=True)
        results = [advance(*part, step) for part in parts]
        directions = jax.tree.unflatten(structure, [direction for direction, _ in results])
        return directions, SoapState(step, [moments for _, moments in results], state.renewal)

    return optax.GradientTransformation(init, update)  # pyright: ignore[reportArgumentType]


def renewals(state: PyTree) -> list[Renewal]:
    """That of each SOAP in an optimiser's state."""
    return [part.renewal for part in jax.tree.leaves(state, _is_soap) if _is_soap(part)]


def left_to_caller(state: PyTree) -> PyTree:
    """The state, for updates with no branch in them. The caller must use `renewed` when due."""
    leave = lambda soap: soap._replace(renewal=Renewal(soap.renewal.every, by_caller=True))
    return _with_each_soap(leave, state)


def renewed(state: PyTree) -> PyTree:
    """The state with each SOAP's bases computed from its covariances."""

    def renew(soap: SoapState) -> SoapState:
        bases = _eigenvectors([old.covariances for old in soap.moments])
        moments = [old._replace(bases=new) for old, new in zip(soap.moments, bases, strict=True)]
        return soap._replace(moments=moments)

    return _with_each_soap(renew, state)


def _is_soap(part: object) -> bool:
    return isinstance(part, SoapState)


def _with_each_soap(change: Callable[[SoapState], SoapState], state: PyTree) -> PyTree:
    return jax.tree.map(
        lambda part: change(part) if _is_soap(part) else part, state, is_leaf=_is_soap
    )


def _eigenvectors(covariances: PyTree) -> PyTree:
    """Those of every matrix in a pytree, with the matrices of each size solved together."""
    leaves, structure = jax.tree.flatten(covariances)
    solve = lambda c: lax.linalg.eigh(c, symmetrize_input=False)[0]
    # On a CPU a batched solve waits for the thread pool that it runs in, which can deadlock.
    each = functools.partial(lax.map, solve) if jax.default_backend() == "cpu" else solve
    kind = lambda i: (leaves[i].shape[-1], leaves[i].dtype.name)
    for (n, _), group in itertools.groupby(sorted(range(len(leaves)), key=kind), kind):
        stacks = {i: leaves[i].reshape(-1, n, n) for i in group}
        ends = np.cumsum([len(stack) for stack in stacks.values()])[:-1]
        solved = jnp.split(each(jnp.concat(list(stacks.values()))), ends)
        for i, vectors in zip(stacks, solved, strict=True):
            leaves[i] = vectors.reshape(leaves[i].shape)
    return structure.unflatten(leaves)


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
    rate: float | optax.Schedule = 0.02, weight_decay: float = 0.1
) -> optax.GradientTransformationExtraArgs:
    """The default optimiser: `scale_by_soap`, weight decay and `anneal`.

    It is used as `optax.adamw` is, in any loop. A schedule as `rate` takes the place of `anneal`.

    >>> optimiser, parameters = soap(0.1, weight_decay=0.0), jnp.ones(2)
    >>> updates, state = optimiser.update(jnp.ones(2), optimiser.init(parameters), parameters)
    >>> round(float(optax.apply_updates(parameters, updates)[0]), 3)
    0.9
    """
    chain = optax.chain(
        scale_by_soap(),
        optax.add_decayed_weights(weight_decay),
        optax.scale_by_learning_rate(rate),
        optax.identity() if callable(rate) else anneal(),
    )
    optimiser = _Soap(*chain)
    optimiser.at_rate = functools.partial(soap, weight_decay=weight_decay)
    return optimiser


def tuning_soap(rate: float, samples: int) -> optax.GradientTransformationExtraArgs:
    """The default optimiser for a trained network, whose `rate` from scratch would be this.

    It takes a third of that rate, and has no weight decay. The `symbol`s of Fourier multipliers
    hold most of the parameters, and few samples overfit them, so their steps are smaller still:
    by a factor of `samples` / 1000.
    """
    return _tuning_soap(_TUNING_RATE * rate, min(samples / _SAMPLES_FOR_SYMBOLS, 1.0))


def _tuning_soap(rate: float, symbols: float) -> optax.GradientTransformationExtraArgs:
    def damped(path: tuple, update: Array) -> Array:
        is_symbol = path[-1:] == (jax.tree_util.GetAttrKey("symbol"),)
        return symbols * update if is_symbol else update

    damping = optax.stateless(lambda updates, _: jax.tree.map_with_path(damped, updates))
    optimiser = _Soap(*optax.chain(soap(rate, weight_decay=0.0), damping))
    optimiser.at_rate = functools.partial(_tuning_soap, symbols=symbols)
    return optimiser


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
