"""Gradients with respect to the input function, and finding an input from its output."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Scalar

from .._errors import InputError, require_positive
from .._host import as_inexact, as_numbers, check_finite
from .._types import Numbers
from ..models import Operator
from ..spaces import Grid, Space, each, single
from ._waves import minimise, smooth


class Inversion(NamedTuple):
    """The input `x` that `invert` found, after so many `steps`.

    `misfit` is the root mean square of (its output − observed) / noise. It has `converged` if that
    is at most 1.
    """

    x: np.ndarray
    misfit: float
    steps: int
    converged: bool


def input_gradient(
    model: Operator,
    functional: Callable[[Any, Any], Scalar],
    x: Numbers | Mapping[str, Numbers],
    grid: Grid | None = None,
) -> Any:
    """The function g with J(x + h) ≈ J(x) + ∫ g·h, where J(x) = functional(model(x), its grid).

    This L² gradient is the same function at every resolution, whereas `jax.grad` gives g times the
    quadrature weights. It works under `jit` and `vmap`. For a dictionary of inputs it is a
    dictionary; for a dictionary of targets, `functional` receives their grids by name.
    """
    _check(model)
    arrays = [jnp.asarray(as_inexact(u)) for u in model.domain.take(x)]
    domain, codomain = model.spaces(model.domain.give([u.shape for u in arrays]), grid)
    onto = codomain.give([space.grid for space in codomain.factors])

    def value(fields: list[Array]) -> Scalar:
        given = zip(domain.factors, fields, strict=True)
        return functional(model(domain.give([s.from_field(u) for s, u in given]), grid=grid), onto)

    fields = [space.to_field(u) for space, u in zip(domain.factors, arrays, strict=True)]
    gradients = []
    for space, gradient in zip(domain.factors, jax.grad(value)(fields), strict=True):
        weights = jnp.asarray(space.grid.weights[..., None], gradient.dtype)
        gradients.append(space.from_field(gradient / weights))
    return domain.give(gradients)


def invert(
    model: Operator,
    observed: Numbers,
    *,
    noise: Numbers,
    start: Numbers | None = None,
    steps: int = 200,
) -> Inversion:
    """A smooth change to `start` that brings the model's output to within `noise` of `observed`.

    - `observed`: one output, at any resolution, with NaN where it was not observed.
    - `noise`: the deviation of the observations' errors and the model's own together, in the
      output's units; a number, or an array shaped like `observed`.
    - `start`: a first guess, which also sets the resolution; by default the inputs' mean value.

    It runs L-BFGS in the H¹ metric and stops as soon as the noise explains the misfit, which is
    all the regularisation there is (Morozov's discrepancy principle).
    """
    _check(model)
    require_positive(steps=steps)
    observed = np.asarray(as_numbers([observed], "observed"))
    check_finite(observed, "observed", gaps=True)
    codomain = single(model.codomain, "`invert`").holding(observed.shape[1:])
    seen = ~np.isnan(observed[0])
    if np.shape(noise) not in ((), seen.shape) or not np.all((np.asarray(noise) > 0) | ~seen):
        raise InputError(
            f"`noise` is a positive number, or an array of them of shape {seen.shape}."
        )
    factors = np.where(seen, 1 / np.where(seen, noise, 1), 0) / np.sqrt(seen.sum())
    domain, field = _start(model, start)
    fixed = jax.device_put((field, np.nan_to_num(observed[0]), factors))
    descent = lambda z: _descent(jnp.asarray(z), model, domain, codomain.grid, *fixed)
    channels = len(each(model.input_scaling)[0].mean)
    z, taken = np.zeros((*domain.grid.shape, channels)), 0
    if descent(z)[0][0] > 1:
        z, taken = minimise(lambda z: descent(z)[0], z, steps, lambda loss: loss <= 1)
    (loss, _), x = descent(z)
    return Inversion(np.asarray(x), float(np.sqrt(loss)), taken, bool(loss <= 1))


def _start(model: Operator, start: Numbers | None) -> tuple[Space, np.ndarray]:
    domain, scaling = single(model.domain, "`invert`"), each(model.input_scaling)[0]
    if start is None:
        return domain, scaling.decode(np.zeros((*domain.grid.shape, len(scaling.mean))))
    start = np.asarray(as_numbers([start], "start"))
    if not np.isfinite(start).all():
        raise InputError("`start` must be finite everywhere.")
    domain = domain.holding(start.shape[1:])
    model.quantities(domain)[0][0].encode_checked(start)
    return domain, domain.to_field(start[0])


@eqx.filter_jit
def _descent(
    z: Array, model: Operator, domain: Space, onto: Grid, start: Array, y: Array, factors: Array
) -> tuple[tuple[Scalar, Array], Array]:
    """The squared misfit and its gradient, and the input, after a move by `z` from `start`."""

    def misfit(z: Array) -> tuple[Scalar, Array]:
        scaling, move = each(model.input_scaling)[0], smooth(z, domain.grid)
        if scaling.scales:
            x = domain.from_field(scaling.decode(scaling.encode(start, domain.grid) + move))
        else:
            x = domain.from_field(start + jnp.array(scaling.deviation, ndmin=z.ndim) * move)
        errors = jnp.where(factors > 0, model(x, grid=domain.grid, onto=onto) - y, 0) * factors
        return jnp.sum(errors.real**2 + errors.imag**2), x

    (loss, x), gradient = jax.value_and_grad(misfit, has_aux=True)(z)
    return (loss, gradient), x


def _check(model: Operator) -> None:
    coded = not isinstance(model, Operator) or model.embedding or model.codebook
    if coded or model.domain.factors[0].mesh:
        raise InputError("This needs an `Operator` between arrays: no mesh, embedding or codebook.")
