"""Solved regressions on a few numbers, each of which has its own warp and its own length."""

import functools
from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._frozen import AbstractFrozen
from .._types import ArrayT
from ..spaces._transform import EXACT
from ._ridge import AbstractSolved, Matern

# Past this, the terms of a Gaussian series are nil, and their factors would overflow float32.
_FARTHEST = 12


class Warp(AbstractFrozen):
    """z ↦ gains × asinh((z − centres) / widths) + shifts, for each number.

    It is linear within a width of the centre, and logarithmic far from it on either side.
    """

    centres: Float[Array, " size"]
    widths: Float[Array, " size"]
    gains: Float[Array, " size"]
    shifts: Float[Array, " size"]

    def __call__(self, z: Float[Array, " size"]) -> Float[Array, " size"]:
        return self.gains * jnp.asinh((z - self.centres) / self.widths) + self.shifts


class WarpedKernel(AbstractSolved):
    """A sum of kernels (1 + ⟨t, tᵢ⟩) × Matérn(|f − fᵢ|), where t = `slopes` × z and f = warp(z).

    The first factor lets the output be linear in a number, such as a load, with a slope that
    depends on the others. As in `Ridge`, the Matérn factor's terms 1 + `bend` × s² are summed
    beforehand into a polynomial, so that float32 can follow the rest.
    """

    warp: Warp
    slopes: Float[Array, " size"]
    anchors: Float[Array, "anchors size"]
    """The fᵢ."""
    tilts: Float[Array, "anchors size"]
    """The tᵢ."""
    weights: Float[Array, "features outputs"]
    """For the products of (1, t) with (1, f, |f|²); then for each anchor's remainder."""
    smoothness: float = eqx.field(static=True)
    bend: float = eqx.field(static=True)

    @classmethod
    def of(
        cls,
        warp: Warp,
        slopes: np.ndarray,
        anchors: np.ndarray,
        tilts: np.ndarray,
        weights: np.ndarray,
        smoothness: float,
        bend: float,
    ) -> Self:
        """From one weight for each anchor and output."""
        curve, ones = bend * Matern(smoothness, 1.0).rate, np.ones(len(anchors))
        radial = np.c_[1 + curve * np.sum(anchors**2, axis=1), -2 * curve * anchors, curve * ones]
        terms = _products(np.c_[ones, tilts], radial)
        arrays = slopes, anchors, tilts, np.r_[terms.T @ weights, weights]
        return cls(warp, *map(jnp.asarray, arrays), smoothness, bend)  # pyright: ignore[reportCallIssue]

    @property
    def terms(self) -> int:
        return len(self.weights)

    def __call__(self, z: Float[Array, " size"], grid: None = None) -> Float[Array, " outputs"]:
        f, t, one = self.warp(z), self.slopes * z, jnp.ones(1, z.dtype)
        polynomial = _products(jnp.concat([one, t]), jnp.concat([one, f, jnp.sum(f**2)[None]]))
        squares = jnp.sum((self.anchors - f[None]) ** 2, axis=1)
        remainders = Matern(self.smoothness, 1.0).remainder(squares, self.bend)
        remainders *= 1 + jnp.sum(self.tilts * t[None], axis=1)
        return jnp.matmul(jnp.concat([polynomial, remainders]), self.weights, precision=EXACT)


class GaussianSeries(AbstractSolved):
    """A sum of Gaussian kernels in f = warp(z), by way of their Taylor series.

    exp(−(f − g)² / 2) = Σₖ φₖ(f) φₖ(g), where φₖ(f) = fᵏ exp(−f² / 2) / √k!. The weights of the φₖ
    stay small where those of the kernels would cancel in more digits than float32 has.
    """

    warp: Warp
    weights: Float[Array, "features outputs"]
    degrees: tuple[int, ...] = eqx.field(static=True)

    @staticmethod
    def features(f: ArrayT, degrees: tuple[int, ...]) -> ArrayT:
        """All the products of one φₖ for each number, which are along the last axis."""
        xp, factors = f.__array_namespace__(), []
        for i, degree in enumerate(degrees):
            own = xp.clip(f[..., i, None], -_FARTHEST, _FARTHEST)
            ratios = own / np.array(np.sqrt(np.arange(1, degree + 1)), f.dtype, ndmin=f.ndim)
            factors.append(xp.cumprod(xp.concat([xp.exp(-(own**2) / 2), ratios], axis=-1), axis=-1))
        return functools.reduce(_products, factors)

    @property
    def terms(self) -> int:
        return len(self.weights)

    def __call__(self, z: Float[Array, " size"], grid: None = None) -> Float[Array, " outputs"]:
        return jnp.matmul(self.features(self.warp(z), self.degrees), self.weights, precision=EXACT)


class SideBySide(AbstractSolved):
    """The outputs of several regressions on the same coordinates, in order."""

    parts: tuple[AbstractSolved, ...]

    @property
    def terms(self) -> int:
        return sum(part.terms for part in self.parts)

    def __call__(self, z: Float[Array, " size"], grid: None = None) -> Float[Array, " outputs"]:
        return jnp.concat([part(z) for part in self.parts])


def _products(a: ArrayT, b: ArrayT) -> ArrayT:
    return (a[..., :, None] * b[..., None, :]).reshape(*a.shape[:-1], -1)
