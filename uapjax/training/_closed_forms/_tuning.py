"""Tuning a kernel that gives each number a warp, a length and a slope, by gradient descent."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from ...models import Matern
from ._folds import Matrix

GAUSSIAN = math.inf
"""The smoothness of the Gaussian kernel, which takes no slopes."""

_EVALUATIONS = 40
# The bounds of the logarithms of gains and slopes, of widths, and of the noise's variance.
_GAINS, _WIDTHS, _NOISE = (-7, 4), (-6, 3), (-25, 3)
# Before the data, each setting is thought to lie about this far from where it starts.
_PRIOR = 3
# However many coefficients a target has, they count as at most this many independent ones.
_INDEPENDENT = 4
# The loss where the Gram matrix is too near to singular.
_FAILED = 1e3

Vector = Float[np.ndarray, " _"]
Loss = Callable[[Matrix, Matrix, Matrix, Vector], tuple[float, Matrix]]
"""From a covariance's Cholesky factor and inverse, y and weights, to a loss and its gradient."""


class Kernel(NamedTuple):
    """(1 + ⟨tilted(a), tilted(b)⟩) times a radial function of warped(a) − warped(b)."""

    settings: Vector
    """For each number a centre, then the logarithms of widths, gains and slopes, and of noise."""
    smoothness: float

    @property
    def warp(self) -> tuple[Vector, Vector, Vector]:
        """Centres, widths and gains. A wide warp is linear, and then its width has no effect."""
        centres, widths, gains, _ = self.settings[:-1].reshape(4, -1)
        return centres, np.exp(widths), np.exp(gains) * np.hypot(np.exp(widths), 1)

    @property
    def slopes(self) -> Vector:
        return np.exp(self.settings[:-1].reshape(4, -1)[3]) * (self.smoothness != GAUSSIAN)

    def warped(self, z: Matrix) -> Matrix:
        centres, widths, gains = self.warp
        return gains * np.arcsinh((z - centres) / widths)

    def radial(self, squares: Matrix) -> Matrix:
        if self.smoothness == GAUSSIAN:
            return np.exp(-squares / 2)
        return Matern(self.smoothness, 1.0)(squares)

    def radial_slope(self, squares: Matrix) -> Matrix:
        if self.smoothness == GAUSSIAN:
            return -np.exp(-squares / 2) / 2
        return Matern(self.smoothness, 1.0).slope(squares)

    def squares(self, a: Matrix, b: Matrix) -> Matrix:
        """Squared distances. A rough kernel would magnify their rounding near zero."""
        from scipy.spatial.distance import cdist

        return cdist(self.warped(a), self.warped(b), "sqeuclidean")

    def __call__(self, a: Matrix, b: Matrix) -> Matrix:
        return self.radial(self.squares(a, b)) * (1 + (a * self.slopes**2) @ b.T)


class Tuner:
    """Some samples' numbers `z` and coefficients `y`. Their noise is inverse to `weights`."""

    def __init__(self, z: Matrix, y: Matrix, weights: Vector) -> None:
        self.z, self.y, self.weights = z, y, np.maximum(weights / weights.mean(), 1e-9)
        size, self.lowest = z.shape[1], z.min(axis=0)
        self.evidence = len(z) * min(y.shape[1], _INDEPENDENT)
        self.bounds = [*zip(self.lowest - 1, z.max(axis=0) + 1, strict=True)]
        self.bounds += [*[_WIDTHS] * size, *[_GAINS] * 2 * size, _NOISE]
        self.usual = np.r_[np.repeat([0, 0, -1 - math.log(size) / 2, -1], size), -10]

    def started(self) -> Kernel:
        """The likelier of two descents: with warps centred in the middle, and at the low ends."""
        starts = [self.usual, np.r_[self.lowest, self.usual[len(self.lowest) :]]]
        found = [self.descended(Kernel(settings, 2.5), unlikelihood) for settings in starts]
        return min(found, key=lambda kernel: self.loss(kernel, unlikelihood)[0])

    def descended(self, kernel: Kernel, loss: Loss) -> Kernel:
        from scipy.optimize import minimize

        result = minimize(
            lambda settings: self.loss(kernel._replace(settings=settings), loss),
            kernel.settings,
            jac=True,
            method="L-BFGS-B",
            bounds=self.bounds,
            options={"maxfun": _EVALUATIONS, "ftol": 1e-4},
        )
        return kernel._replace(settings=result.x)

    def loss(self, kernel: Kernel, loss: Loss) -> tuple[float, Vector]:
        """With the prior's share, and with its gradient with respect to the settings."""
        from scipy.linalg import get_lapack_funcs

        cholesky, invert = get_lapack_funcs(("potrf", "potri"), dtype=np.float64)
        z, tilted = self.z, self.z * kernel.slopes
        squares, linear = kernel.squares(z, z), 1 + tilted @ tilted.T
        radial = kernel.radial(squares)
        noise = math.exp(kernel.settings[-1]) * np.diag(linear).mean() / self.weights
        factor, failed = cholesky(radial * linear + np.diag(noise), lower=True)
        if failed:
            return _FAILED, 0 * kernel.settings
        inverse = invert(factor, lower=True)[0]
        value, by_entry = loss(factor, inverse + np.tril(inverse, -1).T, self.y, self.weights)

        by_noise = np.diag(by_entry) @ noise
        by_tilted = 2 * (by_entry * radial) @ tilted + 2 * by_noise * tilted / np.trace(linear)
        by_squares = np.where(squares > 0, by_entry * linear * kernel.radial_slope(squares), 0)
        warped, (centres, widths, gains) = kernel.warped(z), kernel.warp
        by_warped = 4 * (by_squares.sum(axis=1)[:, None] * warped - by_squares @ warped)
        steepness = gains / np.hypot(z - centres, widths)
        gradients = [
            by_warped * -steepness,
            by_warped * (warped * widths**2 / (widths**2 + 1) - steepness * (z - centres)),
            by_warped * warped,
            by_tilted * tilted,
        ]
        moved = np.r_[(kernel.settings - self.usual)[:-1], 0] / _PRIOR
        gradient = np.r_[np.sum(gradients, axis=1).ravel(), by_noise]
        return value + moved @ moved / self.evidence, gradient + 2 * moved / _PRIOR / self.evidence


def unlikelihood(factor: Matrix, inverse: Matrix, y: Matrix, _: Vector) -> tuple[float, Matrix]:
    """Twice the negative log marginal likelihood of a value, at the best amplitude."""
    dual = inverse @ y
    energy = np.abs(np.sum(dual * y)) + 1e-300
    value = np.log(energy) + 2 * np.mean(np.log(np.diag(factor)))
    return float(value), inverse / len(y) - dual @ dual.T / energy


def left_out(_: Matrix, inverse: Matrix, y: Matrix, weights: Vector) -> tuple[float, Matrix]:
    """Twice the logarithm of the mean size of the leave-one-out errors."""
    dual, diagonal = inverse @ y, np.diag(inverse)[:, None]
    errors = dual / diagonal
    sizes = np.linalg.norm(errors, axis=1) + 1e-150
    total = np.sqrt(weights) @ sizes
    by_dual = 2 * errors * (np.sqrt(weights) / sizes / total)[:, None] / diagonal
    gradient = (inverse * np.sum(by_dual * errors, axis=1)) @ inverse - inverse @ by_dual @ dual.T
    return 2 * math.log(total), (gradient + gradient.T) / 2
