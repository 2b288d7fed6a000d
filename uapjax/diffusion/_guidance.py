"""Conditioning a process on evidence, without retraining.

Given v, u is taken to be Gaussian around the denoiser's estimate, with `Process.uncertainty` as its
covariance, times a factor that the denoiser's Jacobian gives along the direction of the pull. That
is exact for Gaussian data, and an approximation otherwise.
"""

import abc
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_factor, cho_solve
from jaxtyping import Array, Float, Scalar

from .._errors import InputError
from .._types import Function
from ..composition import iterate
from ..neurons._activations import as_activation
from ..spaces._transform import EXACT
from ._process import Coefficients, Process

# The iterations of conjugate gradients in a Newton step.
_ITERATIONS = 24
# The factor on the covariance is clipped to between this and its inverse.
_LEAST_FACTOR = 0.25
# Observations count as met within this many of their deviations, plus this share of the data's.
_SIGMAS = 4.5
_SLACK = 0.03


class AbstractEvidence(eqx.Module):
    """What is known about a sample, as a likelihood of its coefficients."""

    @abc.abstractmethod
    def pull(self, u: Float[Array, "*modes"], variances: Float[Array, "*modes"]) -> Array:
        """The gradient in u of the log-likelihood, averaged over N(u, diag(variances))."""

    def log_density(self, u: Float[Array, "*modes"]) -> Scalar:
        """The log-likelihood of one sample's coefficients, but for a constant. `SMC` needs it."""
        raise InputError(f"`SMC` needs a `log_density` method; add one to {type(self).__name__}.")

    @property
    def degrees_of_freedom(self) -> int:
        """How many values with Gaussian errors it has, if the log-density is their −χ² / 2."""
        return 0

    def rescaled(self, u: Array, variances: Array, pull: Array, factor: Scalar) -> Array:
        """The pull for `factor` times the variances, given the one for the variances themselves."""
        return self.pull(u, factor * variances)

    def contradicts(self, samples: np.ndarray) -> np.ndarray:
        """Which samples guidance has failed for, as it can for a multimodal distribution."""
        return np.asarray(~np.isfinite(samples).reshape(len(samples), -1).all(axis=1))

    def guide(self, process: Process) -> Process:
        """The process of the posterior."""

        def denoise(v: Coefficients, sigma: Scalar) -> Coefficients:
            u, pull_back = jax.vjp(lambda v: process.denoise(v, sigma), v)
            covariance = lambda pulls: sigma**2 * process.noise * pull_back(pulls)[0]
            variances, modes = process.uncertainty(sigma), tuple(range(1, v.ndim))
            pulls = jax.vmap(self.pull, (0, None))(u, variances[0])
            found = jnp.sum(pulls * covariance(pulls), modes)
            assumed = jnp.sum(pulls * (variances * pulls), modes)
            factors = jnp.clip(
                found / jnp.maximum(assumed, 1e-30), _LEAST_FACTOR, 1 / _LEAST_FACTOR
            )
            return u + covariance(
                jax.vmap(self.rescaled, (0, None, 0, 0))(u, variances[0], pulls, factors)
            )

        return process._replace(denoise=denoise)


class LinearEvidence(AbstractEvidence):
    """Evidence that values = matrix · u + independent Gaussian errors of these `deviations`."""

    matrix: Float[Array, "observations modes"]
    values: Float[Array, " observations"]
    deviations: Float[Array, " observations"]

    def log_density(self, u: Float[Array, "*modes"]) -> Scalar:
        residuals = self.values - jnp.matmul(self.matrix, u.ravel(), precision=EXACT)
        return -jnp.sum((residuals / self.deviations) ** 2) / 2

    @property
    def degrees_of_freedom(self) -> int:
        return len(self.values)

    def contradicts(self, samples: np.ndarray) -> np.ndarray:
        matrix, values, deviations = map(np.asarray, (self.matrix, self.values, self.deviations))
        misses = np.abs(samples.reshape(len(samples), -1) @ matrix.T - values)
        return ~np.all(misses <= _SIGMAS * deviations + _SLACK, axis=1)

    def _weights(self, u: Array, variances: Array) -> tuple[Array, Array]:
        """The residuals over their covariance, and the variances of the errors."""
        scaled = self.matrix * variances.reshape(1, -1)
        spread = jnp.matmul(scaled, self.matrix.T, precision=EXACT)
        # With less error than this, float32 cannot factor the matrix for dense observations.
        errors = self.deviations**2 + 1e-5 * jnp.diag(spread) + 1e-6 * jnp.mean(jnp.diag(spread))
        residuals = self.values - jnp.matmul(self.matrix, u.ravel(), precision=EXACT)
        return cho_solve(cho_factor(spread + jnp.diag(errors)), residuals), errors

    def pull(self, u: Float[Array, "*modes"], variances: Float[Array, "*modes"]) -> Array:
        weights, _ = self._weights(u, variances)
        return jnp.matmul(weights, self.matrix, precision=EXACT).reshape(u.shape)

    def rescaled(self, u: Array, variances: Array, pull: Array, factor: Scalar) -> Array:
        # A line search along the pull, so that all samples still share one factorisation.
        weights, errors = self._weights(u, variances)
        prior, noise = jnp.sum(variances * pull**2), jnp.sum(errors * weights**2)
        return pull * (prior + noise) / jnp.maximum(factor * prior + noise, 1e-30)


class Likelihood(AbstractEvidence):
    """Any twice differentiable log-likelihood, averaged by one Newton step (Laplace's method)."""

    log_likelihood: Function = eqx.field(converter=as_activation)

    def log_density(self, u: Float[Array, "*modes"]) -> Scalar:
        return self.log_likelihood(u)

    def pull(self, u: Float[Array, "*modes"], variances: Float[Array, "*modes"]) -> Array:
        root = jnp.sqrt(variances)
        gradient, curvature = jax.linearize(jax.grad(lambda u: self.log_likelihood(u)), u)
        return (
            _conjugate_gradients(lambda x: x - root * curvature(root * x), root * gradient) / root
        )


def _conjugate_gradients(operator: Callable[[Array], Array], b: Array) -> Array:
    """Where the likelihood is convex, its curvature is mirrored, so that no step runs away."""

    def step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        x, residual, direction = state
        image, size, length = operator(direction), jnp.sum(residual**2), jnp.sum(direction**2)
        image = jnp.where(jnp.sum(direction * image) < length, 2 * direction - image, image)
        live = size > 1e-12 * jnp.sum(b**2)
        stride = jnp.where(live, size / jnp.sum(direction * image), 0)
        residual = residual - stride * image
        turn = jnp.where(live, jnp.sum(residual**2) / size, 0)
        return x + stride * direction, residual, residual + turn * direction

    return iterate(step, (jnp.zeros_like(b), b, b), _ITERATIONS)[0]
