"""Bochner heads: numbers N_m become the function Σ N_m v_m, on a grid or at any points."""

import abc
import math
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from .._frozen import Frozen
from .._host import one_in
from .._types import AnyArray, LayerLike
from ..neurons import mlp
from ..spaces import POD, AbstractBasis, AbstractIntervalBasis, Grid, Tensor, Where, interpolate
from ..spaces._local import points_in
from ..spaces._transform import at_each

# `PODHead` finds its vectors from at most this many values.
_MOST_VALUES = 2**25
# Functions vanish where they are below this share of their largest value.
_VANISHES = 1e-6


class AbstractHead(eqx.Module):
    """The base class of heads. `head(c, where)` evaluates Σ c_m v_m on a grid or at points.

    To write a head, define `__call__` and `size`, which is the number of coefficients.
    """

    @property
    @abc.abstractmethod
    def size(self) -> int: ...

    @abc.abstractmethod
    def __call__(
        self, c: Float[AnyArray, " size"], where: Where
    ) -> Float[Array, "... channels"]: ...

    @property
    def keeps_zeros(self) -> bool:
        """Whether all the v_m are zero at some point. If so, no mean may be added to the output."""
        return False


class BasisHead(AbstractHead):
    """Expand each channel in a fixed `basis`. With the basis `Tensor()`, outputs are numbers."""

    basis: AbstractBasis
    channels: int = eqx.field(static=True, default=1)

    @property
    def size(self) -> int:
        return math.prod(self.basis.shape) * self.channels

    @property
    def keeps_zeros(self) -> bool:
        if isinstance(self.basis, POD):
            sizes = np.abs(np.asarray(self.basis.functions)).max(axis=-1)
            return bool(sizes.min() < _VANISHES * sizes.max())
        for factor in self.basis.factors if isinstance(self.basis, Tensor) else [self.basis]:
            if isinstance(factor, AbstractIntervalBasis):
                sizes = np.abs(factor(np.linspace(*factor.bounds, 61))).max(axis=1)
                if sizes.min() < _VANISHES * sizes.max():
                    return True
        return False

    def __call__(self, c: Float[AnyArray, " size"], where: Where) -> Float[Array, "... channels"]:
        return self.basis.synthesise(c.reshape(*self.basis.shape, self.channels), where)


class PODHead(AbstractHead):
    """The mean of the training targets, plus a combination of their principal components.

    Each component is scaled to a mean square of one. Build it from data with `PODHead.of`.
    """

    basis: POD
    mean: Frozen

    @classmethod
    def of(cls, fields: Float[np.ndarray, "samples *grid channels"], grid: Grid, size: int) -> Self:
        """Compute the mean and up to `size` principal components of these fields."""
        mean = fields.mean(axis=0, dtype=float)
        step = max(1, min(fields.size // _MOST_VALUES, len(fields) // size))
        some = fields[one_in(step, len(fields))]
        basis = POD.of(some - mean, grid, min(size, len(some), mean.size))
        return cls(basis, Frozen(jax.device_put(mean)))

    @property
    def size(self) -> int:
        return self.basis.shape[0]

    @property
    def _gain(self) -> float:
        return float(self.basis.grid.weights.sum()) ** 0.5

    def coefficients(self, fields: np.ndarray) -> Float[np.ndarray, "samples size"]:
        """The coefficients that best reproduce each of these fields."""
        dual = np.asarray(self.basis.functions) * self.basis.grid.weights[..., None, None]
        return np.tensordot(fields - np.asarray(self.mean.value), dual, dual.ndim - 1) / self._gain

    def deviations(self, c: np.ndarray) -> Float[np.ndarray, "samples *grid channels"]:
        """The field for each row of coefficients, without the mean."""
        return self._gain * np.tensordot(c, np.asarray(self.basis.functions), (1, -1))

    def __call__(self, c: Float[AnyArray, " size"], where: Where) -> Float[Array, "... channels"]:
        grid = self.basis.grid
        return interpolate(
            self.mean.value + self.basis.synthesise(self._gain * c, grid), grid, where
        )


class LearnedHead(AbstractHead):
    """A DeepONet's trunk: a network of the position gives the functions in v₀ + Σ c_m v_m."""

    trunk: LayerLike
    grid: Grid
    vectors: int = eqx.field(static=True)

    @classmethod
    def random(
        cls,
        grid: Grid,
        size: int,
        channels: int,
        *,
        key: PRNGKeyArray,
        width: int = 64,
        depth: int = 2,
    ) -> Self:
        """A random trunk with `depth` hidden layers, for the bounds and layout of `grid`."""
        sizes = [grid.position_count, *[width] * depth, channels * (size + 1)]
        return cls(mlp(sizes, key=key, scale=0.5), grid, size)

    @property
    def size(self) -> int:
        return self.vectors

    def __call__(self, c: Float[AnyArray, " size"], where: Where) -> Float[Array, "... channels"]:
        points = where.points if isinstance(where, Grid) else points_in(self.grid, where)
        place = jnp.asarray(self.grid.positions(points), c.dtype)

        def at(places: Array) -> Array:
            vectors = jax.vmap(self.trunk)(places).reshape(-1, self.vectors + 1)
            return (vectors @ jnp.append(c, 1)).reshape(len(places), -1)

        values = at_each(at, place.reshape(-1, place.shape[-1]))
        return values.reshape(*points.shape[:-1], -1)


class SampledHead(AbstractHead):
    """Expand each channel in functions that are given only by their values at the output points.

    `vectors` has a column for each function.
    """

    vectors: Float[Array, "points count"]
    channels: int = eqx.field(static=True, default=1)

    @property
    def size(self) -> int:
        return self.vectors.shape[1] * self.channels

    def __call__(self, c: Float[AnyArray, " size"], where: object = None) -> Array:
        return self.vectors @ c.reshape(-1, self.channels)
