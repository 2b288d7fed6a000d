"""Networks whose growth at infinity is controlled, and the distances that judge them."""

from collections.abc import Callable
from typing import Annotated

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Scalar

from .._errors import InputError, require_positive
from .._types import Function, Numbers
from ..neurons._activations import as_activation
from ..neurons._operators import LayerDomain
from ..spaces import Grid, Lp, Space
from ..spaces._transform import as_float


def _length(x: Numbers) -> Scalar:
    """The Euclidean norm, with a finite gradient at zero."""
    return Lp()(as_float(x).ravel(), Grid())


class GrowthControlled(eqx.Module):
    """Wrap a model f so that it grows no faster than ω; the paper calls this the Ω-modification.

    With r = |x|, b = `radius` and a = `level`, the output is

        (ω(r) + 1) · (f(x) exp(−b² / (b² − r²)) + a)      for r < b,
        (ω(r) + 1) · a exp(−(1 + |f(x)|)(r − b))          otherwise.

    Such networks are dense, in `weighted_norm`, among targets that grow strictly slower than ω.
    Train the wrapped model, not f alone. If the inputs are functions, r is their L² norm on `grid`,
    at the input's resolution. An `Operator` needs no `grid`, since it has its own.
    """

    model: Callable[..., Array] = eqx.field(converter=as_activation)
    omega: Function = eqx.field(converter=as_activation)
    radius: float = eqx.field(static=True)
    level: float = eqx.field(static=True, default=0.0)
    grid: Grid | None = None

    def __check_init__(self) -> None:
        require_positive(radius=self.radius)
        if not self.level >= 0:
            raise InputError(f"`level` must be zero or more, not {self.level}.")

    def _distance(self, x: Array) -> Scalar:
        if isinstance(domain := getattr(self.model, "domain", None), Space):
            return Lp()(domain.to_field(x), domain.holding(x.shape).grid)
        if self.grid is None:
            return _length(x)
        return Lp()(x, self.grid.resized(*x.shape[: self.grid.ndim]))

    def __call__(self, x: Numbers, grid: LayerDomain = None) -> Array:
        r, f = self._distance(as_float(x)), self.model(x)
        room = 1 - (jnp.minimum(r, self.radius) / self.radius) ** 2
        inside = room > 1e-3  # beyond this the bump is e⁻¹⁰⁰⁰
        bump = jnp.exp(-1 / jnp.where(inside, room, 1))
        tail = jnp.exp(-(1 + jnp.abs(f)) * jnp.maximum(r - self.radius, 0))
        value = jnp.where(inside, f * bump, 0) + self.level * tail
        # Far out the value is exactly zero, and ω may have overflowed.
        return (self.omega(jnp.where(inside | jnp.any(value != 0), r, 1)) + 1) * value


class Power(eqx.Module):
    """The weight ω(r) = r^exponent."""

    exponent: float = eqx.field(static=True)

    def __call__(self, r: Array) -> Array:
        return r**self.exponent


def weighted_norm(f: Function, omega: Function, points: Annotated[Numbers, "n ..."]) -> Scalar:
    """The maximum of |f(x)| / (ω(|x|) + 1) over the points: a lower bound on the weighted norm."""
    return jnp.max(jax.vmap(lambda x: _length(f(x)) / (omega(_length(x)) + 1))(as_float(points)))


def d_ucc(
    f: Function, g: Function, size: int = 1, *, terms: int = 24, points: int = 4096
) -> Scalar:
    """The distance from f to g in the metric of uniform convergence on compact sets.

    It is Σ 2⁻ᵏ sₖ / (1 + sₖ), where sₖ = sup |f − g| on [−k, k]^size. Both functions take vectors.

    Each box is sampled on a grid of about `points` points, corners included, and the sum stops
    after `terms`. So this is a lower bound, to which the missing terms add at most 2^−terms.

    >>> round(float(d_ucc(lambda x: x, jnp.zeros_like)), 5)  # 2 − 2 ln 2
    0.61371
    """
    require_positive(size=size, terms=terms, points=points)
    box = Grid(*[max(2, int(points ** (1 / size)) | 1)] * size, bounds=(-1, 1)).points.reshape(
        -1, size
    )
    k = jnp.arange(1.0, terms + 1)
    on_box = lambda k: jnp.max(jax.vmap(lambda x: _length(f(x) - g(x)))(k * box))
    s = jax.lax.cummax(jax.lax.map(on_box, k))
    return jnp.sum(2**-k * s / (1 + s))
