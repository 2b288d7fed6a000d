"""Gradients with respect to the input function, and finding an input from its output."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Scalar

from .._errors import InputError, require_positive
from .._host import as_floats, check_finite
from ..models import Operator
from ..spaces import Grid, Space
from ..spaces._transform import as_float
from ._waves import minimise, smooth


class Inversion(NamedTuple):
    """An input, and the root mean square of (its output − observed) / noise: `converged` if ≤ 1."""

    x: np.ndarray
    misfit: float
    steps: int
    converged: bool


def input_gradient(
    model: Operator, functional: Callable[[Array, Grid], Scalar], x: Any, grid: Grid | None = None
) -> Array:
    """The function g with J(x + h) ≈ J(x) + ∫ g·h, where J(x) = functional(model(x), its grid).

    This L² gradient is the same function at every resolution, whereas `jax.grad` gives g times the
    quadrature weights. It works under `jit` and `vmap`.
    """
    _check(model)
    x = as_float(x)
    domain, codomain = model.spaces(x.shape, grid)
    gradient = jax.grad(lambda x: functional(model(x, grid=domain.grid), codomain.grid))(x)
    weights = jnp.asarray(domain.grid.weights[..., None], gradient.dtype)
    return domain.from_field(domain.to_field(gradient) / weights)


def invert(
    model: Operator, observed: Any, *, noise: Any, start: Any = None, steps: int = 200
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
    observed = as_floats([observed], "observed")
    check_finite(observed, "observed", gaps=True)
    codomain = model.codomain.holding(observed.shape[1:])
    seen = ~np.isnan(observed[0])
    if np.shape(noise) not in ((), seen.shape) or not np.all((np.asarray(noise) > 0) | ~seen):
        raise InputError(
            f"`noise` is a positive number, or an array of them of shape {seen.shape}."
        )
    factors = np.where(seen, 1 / np.where(seen, noise, 1), 0) / np.sqrt(seen.sum())
    domain, field = _start(model, start)
    fixed = jax.device_put((field, np.nan_to_num(observed[0]), factors))
    descent = lambda z: _descent(jnp.asarray(z), model, domain, codomain.grid, *fixed)
    z, taken = np.zeros(field.shape), 0
    if descent(z)[0][0] > 1:
        z, taken = minimise(lambda z: descent(z)[0], z, steps, lambda loss: loss <= 1)
    (loss, _), x = descent(z)
    return Inversion(np.asarray(x), float(np.sqrt(loss)), taken, bool(loss <= 1))


def _start(model: Operator, start: Any) -> tuple[Space, np.ndarray]:
    if start is None:
        shape = (*model.domain.grid.shape, model.domain.channels)
        return model.domain, model.input_scaling.decode(np.zeros(shape))
    start = as_floats([start], "start")
    if not np.isfinite(start).all():
        raise InputError("`start` must be finite everywhere.")
    domain = model.domain.holding(start.shape[1:])
    return domain, domain.to_field(start[0])


@eqx.filter_jit
def _descent(
    z: Array, model: Operator, domain: Space, onto: Grid, start: Array, y: Array, factors: Array
) -> Any:
    """The squared misfit and its gradient, and the input, after a move by `z` from `start`."""

    def misfit(z: Array) -> tuple[Scalar, Array]:
        scale = jnp.broadcast_to(jnp.array(model.input_scaling.deviation), z.shape)
        x = domain.from_field(start + scale * smooth(z, domain.grid))
        return jnp.sum(((model(x, grid=domain.grid, onto=onto) - y) * factors) ** 2), x

    (loss, x), gradient = jax.value_and_grad(misfit, has_aux=True)(z)
    return (loss, gradient), x


def _check(model: Operator) -> None:
    if not isinstance(model, Operator) or model.embedding or model.codebook or model.domain.mesh:
        raise InputError("This needs an `Operator` between arrays: no mesh, embedding or codebook.")
