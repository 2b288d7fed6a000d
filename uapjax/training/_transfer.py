"""Learning a new target under a head that must stay near a given one, or within constraints."""

import dataclasses
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray, Scalar

from .._errors import InputError, require_positive
from .._frozen import Frozen
from .._types import LayerLike
from ..composition import compose, graft
from ..models import Operator, vector_operator
from ..neurons import Parallel, as_activation, mlp
from ..spaces import Grid, Lp, Pairs, single
from ._fit import fit
from ._loop._optimiser import soap
from ._loop._result import Fit

Constraint = tuple[Callable[[Callable[[Array], Array]], Scalar], float]

_WIDTH, _ANCHORS, _CHECKED, _STEPS = 64, 128, 8192, 8000
# Penalties begin at this share of a bound, so that the trained head is strictly inside it.
_SLACK = 0.95


@dataclasses.dataclass(frozen=True)
class Transfer:
    """The trained `fit.model` = head∘S^depth, and what it reached."""

    fit: Fit
    head: LayerLike
    depth: int
    delta: float | None
    """The largest |head − pretrained| found on the box."""
    epsilon: float
    """The largest |model − target| on the data, held-out samples included."""
    constraints: tuple[float, ...]
    satisfied: bool


def transfer(
    data: Pairs,
    S: LayerLike,
    pretrained: Callable[[Array], Array] | None = None,
    *,
    delta: float = 0.01,
    constraints: Sequence[Constraint] = (),
    head: LayerLike | None = None,
    key: PRNGKeyArray,
    **options: Any,
) -> Transfer:
    """Corollaries 4 and 5: learn x ↦ y as h∘Sⁿ, where the diagonal layer S is fixed.

    The head h stays within `delta` of `pretrained` on the least box [−K, K]^m that holds the data,
    and keeps F(h) < C for each (F, C) in `constraints`. n is the box's escape time.

    By default h is `Grafted`: a network in the coordinates S⁻ⁿ, where the target is not squeezed,
    joined to the pre-trained head, which is changed only if a constraint needs it. Pass any module
    as `head` to train that instead, under a penalty. Other options go to `fit`.
    """
    require_positive(
        delta=delta, **{f"bound {i}": bound for i, (_, bound) in enumerate(constraints)}
    )
    if pretrained is None and not constraints:
        raise InputError("Give a `pretrained` head or `constraints`; otherwise use `fit`.")
    keys, m, n = (
        jax.random.split(key, 4),
        *(single(side, "Transfer").channels for side in (data.domain, data.codomain)),
    )
    radius = float(np.abs(data.x).max())
    patch, base = (mlp([m, _WIDTH, _WIDTH, _WIDTH, n], key=k, scale=radius / 3) for k in keys[:2])
    fixed = Frozen(as_activation(pretrained))
    if pretrained is not None:
        base = Parallel(fixed, base) if constraints else fixed
    grafted = graft(S, base, patch, radius)
    box = jax.random.uniform(keys[2], (_CHECKED, m), minval=-radius, maxval=radius)
    box = jnp.concat([jnp.full((1, m), -radius), jnp.full((1, m), radius), box])

    def gaps(h: Callable, points: Array) -> Array:
        return jax.vmap(lambda x: Lp()(h(x) - fixed(x), Grid()))(points)

    def penalty(model: Operator) -> Scalar:
        h = _head(model)
        total = sum((jax.nn.relu(F(h) / C - _SLACK) for F, C in constraints), jnp.zeros(()))
        if pretrained is None:
            return total
        away = gaps(h, box[:_ANCHORS])
        return total + jnp.mean(away**2) + jnp.mean(jax.nn.relu(away - _SLACK * delta))

    model = vector_operator(compose(head or grafted, Frozen(S), grafted.depth), data)
    defaults: dict[str, Any] = {"optimiser": soap(0.01, weight_decay=0.0)}
    defaults |= {} if "seconds" in options else {"steps": _STEPS}
    result = fit(data, model, key=keys[3], penalty=penalty, **defaults | options)
    h, predicted = _head(result.model), result.model.predict(data.x, extrapolate=True)
    errors = (predicted - data.y).reshape(len(data), -1)
    reached = None if pretrained is None else float(gaps(h, box).max())
    values = tuple(float(F(h)) for F, _ in constraints)
    within = all(value < C for value, (_, C) in zip(values, constraints, strict=True))
    if not (satisfied := within and (reached or 0) < delta):
        message = f"The head misses its bounds: δ = {reached}, constraints {values}. Train longer."
        warnings.warn(message, stacklevel=2)
    epsilon = float(np.linalg.norm(errors, axis=1).max())
    return Transfer(result, h, grafted.depth, reached, epsilon, values, satisfied)


def _head(model: Any) -> LayerLike:
    return model.network.body.head
