import math
import warnings
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from .._errors import InputError
from .._frozen import AbstractFrozen
from .._host import in_chunks, one_in, spread
from .._types import ArrayT
from ..spaces import (
    POD,
    AbstractBasis,
    GaussianMeasure,
    Grid,
    Mesh,
    Where,
    basis_for,
    interpolate,
    interpolate_scattered,
)

# Functions of up to this many values are expanded in their POD, and larger ones in Fourier modes.
_MOST_POD = 2048
# The most samples that the variances are estimated from.
_MOST_SAMPLES = 20_000
# Variances below this share of the largest are rounding.
_NEGLIGIBLE = 1e-12
# How many times the leading mode's signal-to-noise ratio any other mode's may be.
_MOST_RATIO = 100
# A basis that misses more than this share of the data's variance gives a warning.
_MOST_LOST = 0.01
_ALL_THE_SAME = "All the samples are the same function, so there is no distribution to learn."
# Statistics suit other samples whose mean square, in variances, is within this factor of one.
_ALIKE = 2


class Modes(AbstractFrozen):
    """Functions as coefficients, with the variance of the data, s, and of the noise, c, in each.

    Data are projected on the basis, which is the smoothing operator of the Cameron-Martin
    condition. Noise outside it never reaches a sample, so all grids give the same functions.
    """

    basis: AbstractBasis
    grid: Grid
    mean: Float[Array, "*grid channels"]
    varies: Bool[Array, "*grid channels"]
    variances: Float[Array, "*modes"]
    noise: Float[Array, "*modes"]
    nodes: Mesh | None = None
    """The mesh whose nodes the grid numbers, if it does. The basis then has their weights."""

    @classmethod
    def of(
        cls,
        fields: Float[np.ndarray, "samples *grid channels"],
        grid: Grid,
        noise: GaussianMeasure | None = None,
        nodes: Mesh | None = None,
    ) -> Self:
        """Choose a basis for these fields, and measure their variance in each mode.

        By default c ∝ √s. That noise is rougher than the data, so Σ s/c is finite, yet it has a
        finite trace.

        The noise is scaled so that at the level σ = 1 it is nowhere weaker than the data.
        """
        mean = fields.mean(axis=0, dtype=float)
        some = one_in(math.ceil(len(fields) / _MOST_SAMPLES), len(fields))
        centred = (fields[some] - mean).astype(fields.dtype)
        if not centred.any():
            raise InputError(_ALL_THE_SAME)
        if nodes is not None:  # a mesh has no Fourier modes
            if mean.size > _MOST_POD:
                centred = centred[spread(len(centred), _MOST_POD)]
            centred = centred * np.asarray(_root_weights(nodes))
            basis = POD.of(centred, grid, min(len(centred), mean.size))
            s = np.asarray(basis.energies, float)
        elif noise is None and mean.size <= _MOST_POD:
            basis = _pod(centred, grid)
            s = np.asarray(basis.energies, float)
        else:
            basis = noise.basis if noise else all_waves(grid)
            s = energies(basis, centred, grid)
        s = np.maximum(s, _NEGLIGIBLE * s.max())
        if noise is None:
            c = np.sqrt(s)
            ratios = s / c
        else:
            c = _for_each_channel(np.asarray(noise.variances, float), s)
            ratios = np.where(s > 2 * s.min(), s, 0) / np.maximum(c, 1e-300)
        leading = s.max() / max(c.flat[s.argmax()], 1e-300)
        if ratios.max() > _MOST_RATIO * leading:
            raise InputError(
                "This noise is smoother than the data, which breaks the Cameron-Martin condition. "
                "Use a shorter length, or less smoothness."
            )
        lost = 1 - s.sum() / np.sum(grid.weights[..., None] * np.mean(centred**2, axis=0))
        if lost > _MOST_LOST:
            message = f"The noise's basis cannot represent {lost:.0%} of the data's variance."
            warnings.warn(message + " Samples will lack it.", stacklevel=4)
        c = np.maximum(c * max(ratios.max(), leading), s)
        varies = np.ptp(fields, axis=0) > 0
        return cls(basis, grid, *map(jnp.asarray, (mean, varies, s, c)), nodes=nodes)

    def adapted(self, fields: Float[np.ndarray, "samples *grid channels"]) -> Self:
        """The same basis with the mean and the variances of these fields, unless the old suit them.

        A trained denoiser sees each coefficient over its deviation, so it can be fine-tuned.
        """
        analyse = jax.jit(jax.vmap(lambda u: self.analyse(u, self.grid)))
        coefficients = np.asarray(in_chunks(analyse, fields, 2**20 // fields[0].size), float)
        old, noise = np.asarray(self.variances, float), np.asarray(self.noise, float)
        size = np.average(np.mean(coefficients**2, axis=0) / old, weights=noise)
        varies, s = np.ptp(fields, axis=0) > 0, coefficients.var(axis=0)
        if 1 / _ALIKE < size < _ALIKE and not np.any(varies & ~np.asarray(self.varies)):
            return self
        if not varies.any():
            raise InputError(_ALL_THE_SAME)
        s = np.maximum(s, _NEGLIGIBLE * s.max())
        c = noise * np.sqrt(s / old)
        arrays = fields.mean(axis=0, dtype=float), varies, s, c * np.max(s / c)
        return type(self)(self.basis, self.grid, *map(jnp.asarray, arrays), nodes=self.nodes)

    def analyse(self, u: Float[Array, "*grid channels"], grid: Grid) -> Float[Array, "*modes"]:
        u = interpolate(u, grid, self.grid) - self.mean
        u = u if self.nodes is None else u * _root_weights(self.nodes)
        return self.basis.analyse(u, self.grid)

    def synthesise(self, c: Float[Array, "*modes"], where: Where) -> Float[Array, "... channels"]:
        u = self.basis.synthesise(c, self.grid)
        u = u if self.nodes is None else u / _root_weights(self.nodes)
        return self.at(self.mean + self.varies * u, where)

    def at(self, u: Float[Array, "*grid channels"], where: Where) -> Float[Array, "... channels"]:
        """A field on the grid, at other points."""
        if self.nodes is None or isinstance(where, Grid):
            return interpolate(u, self.grid, where)
        return interpolate_scattered(u, self.nodes.points, jnp.asarray(where))

    def masked(self, fields: ArrayT, outside: Array | None, where: Where) -> ArrayT:
        """Fields at `where`, with NaN at points that are mostly `outside`, a mask of the grid."""
        if outside is None:
            return fields
        xp, is_outside = fields.__array_namespace__(), self.at(outside * 1.0, where) > 0.5
        return xp.where(xp.broadcast_to(xp.asarray(is_outside), fields.shape), xp.nan, fields)


def _root_weights(nodes: Mesh) -> Float[Array, "nodes 1"]:
    """Relative to the mean weight. A node that no cell uses still counts a little."""
    return jnp.sqrt(jnp.maximum(nodes.weights / nodes.weights.mean(), 1e-6))[:, None]


def all_waves(grid: Grid) -> AbstractBasis:
    """Every Fourier function, cosine or spherical harmonic that the grid can hold."""
    return basis_for(grid, [a.size // 2 + 1 if a.periodic else a.size for a in grid.axes])


def energies(basis: AbstractBasis, fields: np.ndarray, grid: Grid) -> np.ndarray:
    """The mean square of each coefficient."""
    analyse = jax.jit(jax.vmap(lambda u: basis.analyse(u, grid)))
    return np.square(in_chunks(analyse, fields, 2**20 // fields[0].size), dtype=float).mean(axis=0)


def _pod(centred: np.ndarray, grid: Grid) -> POD:
    """The POD of the distribution, not only of the samples.

    With fewer samples than values, new functions leave their span. A tenth of the samples shows by
    how much, and Fourier modes of that energy are added.
    """
    count, values = len(centred), centred[0].size
    if count > 2 * values:
        return POD.of(centred, grid, values)
    tenth = one_in(10, count)
    most = np.delete(centred, tenth, axis=0)
    span = POD.of(most, grid, min(len(most), values))
    outside = centred[tenth] - np.asarray(jax.vmap(lambda u: span.project(u, grid))(centred[tenth]))
    waves = all_waves(grid)
    deviations = np.sqrt(energies(waves, outside, grid))
    each = np.diag(deviations.ravel()).reshape(-1, *deviations.shape)
    extra = np.asarray(jax.vmap(lambda c: waves.synthesise(c, grid))(each))
    rows = np.concatenate([centred / np.sqrt(count), extra])
    return POD.of(rows * np.sqrt(len(rows)), grid, min(len(rows), values))


def _for_each_channel(c: np.ndarray, s: np.ndarray) -> np.ndarray:
    return np.broadcast_to(c.reshape(c.shape + (1,) * (s.ndim - c.ndim)), s.shape)
