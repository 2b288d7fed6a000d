"""Embeddings of functions on a grid, of shape (*grid) or (*grid, channels)."""

import math
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree, Real

from .._host import as_floats, in_chunks, one_in
from .._types import Indexed, Numbers
from ..spaces import (
    AbstractBasis,
    Grid,
    Space,
    Tensor,
    Where,
    derivative,
    fill_gaps,
    interpolate,
    restrict,
)
from ..spaces._local import as_points
from ..spaces._pod import principal_axes
from ..spaces._transform import EXACT, as_float
from ._base import AbstractEmbedding

# `Principal` works on at most this many points and samples.
_MOST_POINTS, _MOST_VALUES = 8192, 2**23
# It takes derivatives at about this many points at once.
_CHUNK_VALUES = 2**22
# Fewer values than this are padded, so that small sets share their compiled programs.
_LEAST_VALUES = 2**15
# The share of a Sobolev metric that goes to the values themselves.
_VALUE_SHARE = 1e-3


class AbstractFieldEmbedding(AbstractEmbedding):
    """`grid` gives the layout and the bounds; a sample may have any resolution, and gaps."""

    grid: Grid = eqx.field(kw_only=True)
    channels: int = eqx.field(static=True, default=1, kw_only=True)

    def field(self, u: Numbers, grid: Grid | None) -> tuple[Float[Array, "*grid channels"], Grid]:
        """A sample with a channel axis, and its grid."""
        if isinstance(u, np.ndarray) and np.isnan(u).any():
            u = self.stacked(u[None], grid)[0]
        u = as_float(u)
        u = u[..., None] if u.ndim == self.grid.ndim else u
        return u, Space(self.grid, self.channels, "last").holding(u.shape, grid).grid

    def stacked(self, samples: Indexed, grid: Grid | None = None) -> np.ndarray:
        x = as_floats(samples, "x")
        return filled(x, grid or self.grid.resized(*x.shape[1 : 1 + self.grid.ndim]))


def filled(fields: np.ndarray, grid: Grid) -> np.ndarray:
    """Many fields with their gaps filled."""
    if not np.isnan(fields).any():
        return fields
    fill = jax.vmap(lambda u: fill_gaps(u, grid))
    return in_chunks(fill, fields, 2**20 // fields[0].size)


class Coefficients(AbstractFieldEmbedding):
    """Embed a function on a grid by the coefficients of each of its channels in a `basis`.

    `grid` gives the layout and the bounds. An input may have any resolution, and may have gaps.
    """

    basis: AbstractBasis

    @property
    def size(self) -> int:
        return math.prod(self.basis.shape) * self.channels

    def functionals(self, x: Numbers, grid: Grid | None = None) -> Float[Array, " size"]:
        return self.basis.analyse(*self.field(x, grid)).ravel()


def numbers(size: int) -> Coefficients:
    """The embedding of a vector of `size` parameters, whose features are its own entries."""
    return Coefficients(Tensor(), grid=Grid(), channels=size)


class Sensors(AbstractFieldEmbedding):
    """Embed a function on a grid by its values at fixed points, as a DeepONet does.

    `where` is another grid or a list of points. The function is interpolated to them.
    """

    where: Grid | Float[Array, "sensors ndim"]

    def __init__(self, where: Where, *, grid: Grid, channels: int = 1) -> None:
        self.where = where if isinstance(where, Grid) else as_points(where, grid.ndim)
        self.grid, self.channels = grid, channels

    @property
    def size(self) -> int:
        return (
            self.where.size if isinstance(self.where, Grid) else len(self.where)
        ) * self.channels

    def functionals(self, x: Numbers, grid: Grid | None = None) -> Float[Array, " size"]:
        return interpolate(*self.field(x, grid), self.where).ravel()


class Principal(AbstractFieldEmbedding):
    """Embed a function on a grid by its principal components, in L² or in a Sobolev metric.

    Build it from data with `Principal.of`. The features have a total variance of about `size`.
    Euclidean distances between them are proportional to the metric's, up to the truncation.
    """

    directions: Float[Array, "features size"]
    mean: Float[Array, " features"]
    order: int = eqx.field(static=True)

    @classmethod
    def of(
        cls,
        fields: Float[np.ndarray, "samples *grid channels"],
        grid: Grid,
        size: int,
        order: int = 0,
        gains: float | Real[np.ndarray, " channels"] = 1.0,
    ) -> Self:
        """Compute up to `size` principal components of these fields.

        With `order=0` the metric is L². Otherwise each derivative up to `order` gets an equal share
        of the variance. `gains` are weights for the channels.
        """
        coarse, channels = grid.coarsened(_MOST_POINTS), fields.shape[-1]
        step = math.ceil(len(fields) * coarse.size * channels / _MOST_VALUES)
        fields = fields[one_in(step, len(fields))]
        jets = _jets(filled(fields, grid), grid, coarse, order)
        mean = jets.mean(axis=0, dtype=float)
        scale = np.sqrt(coarse.weights)[None, ..., None] * gains * np.ones_like(mean)
        rows = (jets - mean) * scale
        variances = np.square(rows).mean(axis=0).reshape(len(mean), -1).sum(axis=1)
        shares = np.r_[_VALUE_SHARE if order else 1, np.ones(len(mean) - 1)]
        balance = np.sqrt(shares / np.where(variances > 0, variances, np.inf))
        balance = balance.reshape(-1, *[1] * (mean.ndim - 1))
        axes, energies = principal_axes((rows * balance).reshape(len(rows), -1), size)
        directions = (scale * balance).reshape(-1, 1) * axes / np.sqrt(energies.mean() or 1)
        return cls(
            jax.device_put(directions),
            jax.device_put(mean.ravel()),
            order,
            grid=coarse,
            channels=channels,
        )

    @property
    def size(self) -> int:
        return self.directions.shape[1]

    def functionals(self, x: PyTree, grid: Grid | None = None) -> Float[Array, " size"]:
        jet = _jet(*self.field(x, grid), self.grid, self.order)
        return jnp.matmul(jet.ravel() - self.mean, self.directions, precision=EXACT)

    def coordinates(
        self, samples: Indexed, grid: Grid | None = None
    ) -> Float[np.ndarray, "samples size"]:
        """The principal components of many inputs."""
        # NumPy takes the product, since a compiled program for it would serve only one size.
        x = self.stacked(samples, grid)
        x = x[..., None] if x.ndim == 1 + self.grid.ndim else x
        grid = Space(self.grid, self.channels, "last").holding(x.shape[1:], grid).grid
        mean, directions, found = np.asarray(self.mean), np.asarray(self.directions), []
        step = max(_CHUNK_VALUES // grid.size, 1)
        for start in range(0, len(x), step):
            jets = _jets(x[start : start + step], grid, self.grid, self.order)
            found.append((jets.reshape(len(jets), -1) - mean) @ directions)
        return np.concatenate(found)


def _jet(u: Array, grid: Grid, coarse: Grid, order: int) -> Float[Array, "parts *coarse channels"]:
    u = restrict(u, grid, coarse)
    slopes = [
        derivative(u, coarse, i, k) * axis.length**k
        for k in range(1, order + 1)
        for i, axis in enumerate(coarse.axes)
        if k < axis.size
    ]
    return jnp.stack([u, *slopes])


def _jets(fields: np.ndarray, grid: Grid, coarse: Grid, order: int) -> np.ndarray:
    if grid == coarse and not order:
        return fields[:, None].astype(jax.dtypes.canonicalize_dtype(fields.dtype))
    compiled = lambda u: _compiled_jets(u, grid, coarse, order)
    return in_chunks(compiled, fields, _CHUNK_VALUES // grid.size, _LEAST_VALUES // fields[0].size)


@eqx.filter_jit
def _compiled_jets(u: Array, grid: Grid, coarse: Grid, order: int) -> Array:
    return jax.vmap(lambda u: _jet(u, grid, coarse, order))(u)
