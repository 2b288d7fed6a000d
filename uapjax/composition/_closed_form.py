"""Iterates of a two-piece affine diagonal layer, at a cost that does not depend on n.

In the coordinate u = scale·x + bias, one step is u ↦ a·u + d, where a depends on the sign of u.
The map is increasing, so an orbit is monotone and crosses the kink at most once: it takes j steps
with one slope and the rest with the other.
"""

import functools
import math
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, ArrayLike

from .._types import Function
from ._activations import LeakyAffine, like
from ._diagonal import DiagonalLayer

# Below this |n·log a|, the fixed point d / (1 − a) is too far away to subtract without loss.
_SMALL = 0.125


class _Slope(NamedTuple):
    """Functions of a slope a, computed for each parameter and then only selected for each point."""

    log: Array
    excess: Array  # a − 1
    reciprocal: Array  # 1 / (a − 1)
    rate: Array  # log a / (a − 1)

    @classmethod
    def of(cls, log: Array) -> "_Slope":
        small, excess = jnp.abs(log) < _SMALL, jnp.expm1(log)
        reciprocal = 1 / jnp.where(jnp.abs(log) < 1e-12, 1, excess)
        rate = jnp.where(small, 1 / _exprel(jnp.where(small, log, 0)), log * reciprocal)
        return cls(log, excess, reciprocal, rate)

    def advance(self, u: Array, d: ArrayLike, steps: Array) -> Array:
        """aⁿu + (1 + a + … + aⁿ⁻¹) d."""
        growth = steps * self.log
        small = jnp.abs(growth) < _SMALL
        near = u + steps * self.rate * _exprel(jnp.where(small, growth, 0)) * (self.excess * u + d)
        # aⁿ is applied in two halves, so that it overflows only if the result does.
        half = jnp.exp(jnp.minimum(growth / 2, math.log(jnp.finfo(u.dtype).max) - 0.1))
        return jnp.where(
            small, near, half * (half * (u + d * self.reciprocal)) - d * self.reciprocal
        )


def _exprel(x: Array) -> Array:
    """(eˣ − 1) / x for small x, by its series, whose derivative does not cancel either."""
    terms = 11 if x.dtype == jnp.float64 else 5
    coefficients = [1 / math.factorial(k) for k in range(terms, 0, -1)]
    return functools.reduce(
        lambda total, c: total * x + c, coefficients[1:], x * 0 + coefficients[0]
    )


class _Route(NamedTuple):
    """The two legs of an orbit. Given them, its end is linear in (u, d)."""

    first: _Slope
    first_steps: Array
    second: _Slope
    second_steps: Array

    @classmethod
    def of(cls, u: Array, d: Array, below: Array, above: Array, steps: Array) -> "_Route":
        pairs = list(zip(_Slope.of(below), _Slope.of(above), strict=True))
        first = _Slope(*(jnp.where(u < 0, left, right) for left, right in pairs))
        second = _Slope(*(jnp.where(u < 0, right, left) for left, right in pairs))
        j = jnp.minimum(_steps_to_cross(*lax.stop_gradient((u, d, first))), steps)
        return cls(first, j, second, steps - j)

    def end(self, u: Array, d: ArrayLike) -> Array:
        return self.second.advance(self.first.advance(u, d, self.first_steps), d, self.second_steps)

    @property
    def log_slope(self) -> Array:
        return self.first_steps * self.first.log + self.second_steps * self.second.log


def _steps_to_cross(u: Array, d: Array, slope: _Slope) -> Array:
    """The first step at which u has changed sign; infinite if it never does."""
    distance = -u * (1 / d)
    pull = -distance * slope.excess
    time = jnp.where(slope.log == 0, distance, -jnp.log1p(pull) / slope.log)
    crosses = jnp.where(u < 0, d > 0, d < 0) & (pull > -1)
    return jnp.where(crosses, jnp.where(u < 0, jnp.ceil(time), jnp.floor(time) + 1), jnp.inf)


@jax.custom_jvp
def _end(u: Array, d: Array, below: Array, above: Array, steps: Array) -> Array:
    return _Route.of(u, d, below, above, steps).end(u, d)


def _end_jvp(
    primals: tuple[Array, ...], tangents: tuple[Array | SymbolicZero, ...]
) -> tuple[Array, Array]:
    """One partial derivative per point for each argument in use, in place of a long tape."""
    u, d, below, above, steps = primals
    route = _Route.of(*primals)

    def slope_of(f: Function, log: Array) -> Array:
        return jax.jvp(f, (log,), (jnp.ones_like(log),))[1]

    partials = (
        lambda: jnp.exp(route.log_slope),
        lambda: route.end(jnp.zeros_like(u), 1),
        lambda: slope_of(lambda log: _Route.of(u, d, log, above, steps).end(u, d), below),
        lambda: slope_of(lambda log: _Route.of(u, d, below, log, steps).end(u, d), above),
    )
    used = zip(partials, tangents, strict=False)
    terms = [
        partial() * tangent for partial, tangent in used if not isinstance(tangent, SymbolicZero)
    ]
    return route.end(u, d), functools.reduce(jnp.add, terms)


_end.defjvp(_end_jvp, symbolic_zeros=True)


def in_u(S: DiagonalLayer, x: Array, n: ArrayLike) -> tuple[Array, Array, Array, Array, Array]:
    """The problem in the coordinate u, less its last step: going back from u to x would cancel."""
    sigma = cast(LeakyAffine, S.activation)
    steps = jnp.maximum(jnp.asarray(n) - 1, 0).astype(x.dtype)
    below, above = (
        like(log, x) + like(S.log_scale, x) for log in (sigma.log_below, sigma.log_above)
    )
    return S.before(x), S.before(like(sigma.offset, x)), below, above, steps


def closed_form(S: DiagonalLayer, x: Array, n: ArrayLike) -> Array:
    """Sⁿ(x), for n ≥ 0."""
    return jnp.where(n == 0, x, S.activation(_end(*in_u(S, x, n))))


def closed_log_jacobian(S: DiagonalLayer, x: Array, n: ArrayLike) -> Array:
    """log dSⁿ/dx, for n ≥ 0."""
    u, d, below, above, _ = start = in_u(S, x, n)
    route = _Route.of(*start)
    return jnp.where(n == 0, 0, route.log_slope + jnp.where(route.end(u, d) < 0, below, above))
