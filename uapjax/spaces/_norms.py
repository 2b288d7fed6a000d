"""Norms of one function, of shape (*grid) or (*grid, channels). Channels combine as in Rⁿ."""

import abc
import itertools
from collections import Counter
from typing import Annotated

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Scalar

from .._errors import InputError
from .._types import Numbers
from ._domain import AbstractDomain
from ._grid import Grid
from ._harmonics import surface_gradient
from ._local import derivative
from ._sphere import Sphere
from ._transform import as_float


class AbstractNorm(eqx.Module):
    """A norm of one function, which is called with the function's values and their grid."""

    @abc.abstractmethod
    def __call__(self, u: Numbers, grid: AbstractDomain) -> Scalar: ...


class Lp(AbstractNorm):
    """(∫ |u|^p)^(1/p), by the grid's quadrature.

    >>> grid = Grid(101)
    >>> round(float(Lp(1)(grid.points, grid)), 5)
    0.5
    """

    p: float = eqx.field(static=True, default=2)

    def __check_init__(self) -> None:
        if not 1 <= self.p < float("inf"):
            raise InputError(f"Lp needs 1 ≤ p < ∞, not {self.p}. For p = ∞ use Sup().")

    def __call__(self, u: Numbers, grid: AbstractDomain) -> Scalar:
        scale, squares = _scaled_squares(u, grid)
        weights = jnp.asarray(grid.weights.ravel(), squares.dtype)
        return scale * _power(jnp.sum(weights * _power(squares, self.p / 2)), 1 / self.p)


class Sup(AbstractNorm):
    """The largest |u| on the grid, which is a lower bound for the supremum."""

    def __call__(self, u: Numbers, grid: AbstractDomain) -> Scalar:
        scale, squares = _scaled_squares(u, grid)
        return scale * _power(jnp.max(squares), 0.5)


class Sobolev(AbstractNorm):
    """The L^p norm of u together with its partial derivatives up to `order`. The default is H¹."""

    order: int = eqx.field(static=True, default=1)
    p: float = eqx.field(static=True, default=2)

    def __check_init__(self) -> None:
        if not isinstance(self.order, int) or self.order < 0:
            raise InputError(f"The Sobolev order must be a whole number ≥ 0, not {self.order}.")

    def jet(self, u: Numbers, grid: Grid) -> Float[Array, "... derivatives"]:
        """u and its derivatives, stacked on a new last axis."""
        if isinstance(grid, Sphere):
            levels = [[as_float(u)]]
            for _ in range(self.order):
                levels.append([part for v in levels[-1] for part in surface_gradient(v, grid)])
            return jnp.stack(list(itertools.chain(*levels)), axis=-1)
        parts = []
        for order in range(self.order + 1):
            for axes in itertools.combinations_with_replacement(range(grid.ndim), order):
                part = as_float(u)
                for axis, times in Counter(axes).items():
                    part = derivative(part, grid, axis, times)
                parts.append(part)
        return jnp.stack(parts, axis=-1)

    def __call__(self, u: Numbers, grid: AbstractDomain) -> Scalar:
        return Lp(self.p)(self.jet(u, Grid(*grid.axes)), grid)


def _scaled_squares(u: Numbers, grid: AbstractDomain) -> tuple[Scalar, Float[Array, " points"]]:
    """s and |u / s|² at each point, with s chosen so that powers neither overflow nor vanish."""
    u = as_float(u)
    grid.check(u.shape)
    scale = lax.stop_gradient(jnp.max(jnp.abs(u)))
    scale = jnp.where(scale > 0, scale, 1)
    return scale, jnp.sum(jnp.abs(u.reshape(grid.size, -1) / scale) ** 2, axis=1)


def _power(x: Array, exponent: float) -> Array:
    """x^exponent for x ≥ 0, with the subgradient 0 at 0."""
    return x if exponent == 1 else jnp.where(x == 0, 0, jnp.where(x == 0, 1, x) ** exponent)


def bochner_norm(
    values: Annotated[Numbers, "samples ..."],
    grid: Grid,
    norm: AbstractNorm = Lp(),  # noqa: B008
    p: float = 2,
    weights: Annotated[Numbers, " samples"] | None = None,
) -> Scalar:
    """The L^p(μ; E) norm of F from its values F(xᵢ) ∈ E, where μ has the given weights.

    >>> round(float(bochner_norm([[3, 4], [0, 0]], Grid())), 5)
    3.53553
    """
    sizes = jax.vmap(lambda u: norm(u, grid))(as_float(values))
    mass = jnp.ones_like(sizes) if weights is None else as_float(weights)
    return _power(jnp.sum(mass * _power(sizes, p)) / jnp.sum(mass), 1 / p)
