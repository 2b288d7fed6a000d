"""The denoising loss."""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from .._types import AnyArray
from ._denoisers import angles
from ._model import Diffusion
from ._modes import Modes
from ._process import HIGHEST, LOWEST


class Noisy(NamedTuple):
    """A batch: coefficients, any given inputs, and the noise that is added for this step."""

    u: Float[AnyArray, "batch *modes"]
    given: PyTree
    normal: PyTree = None
    sigma: PyTree = None


def add_noise(model: Diffusion, batch: Noisy, key: PRNGKeyArray) -> Noisy:
    """Levels are log-normal, most of them where the leading modes are decided."""
    keys = jax.random.split(key)
    sigma = jnp.exp(1.8 * jax.random.normal(keys[0], (len(batch.u),)) - 0.9)
    normal = jax.random.normal(keys[1], batch.u.shape)
    return batch._replace(normal=normal, sigma=jnp.clip(sigma, LOWEST, HIGHEST))


def losses(model: Diffusion, batch: Noisy) -> Float[Array, " batch"]:
    """The squared error of the denoiser's slope."""
    slope = lambda w: model.denoiser(w, batch.sigma, batch.given, model.modes)
    return _error(model.modes, batch, slope)


compiled_losses = eqx.filter_jit(losses)


def gaussian_losses(model: Diffusion, batch: Noisy) -> Float[Array, " batch"]:
    """The same for the fitted Gaussian, whose slope is zero."""
    return _error(model.modes, batch, jnp.zeros_like)


def squared_norms(w: Array, modes: Modes) -> Float[Array, " batch"]:
    """With modes weighed by their noise c: an L² norm, which is finite on every grid."""
    return jnp.sum((modes.noise[None] * w**2).reshape(len(w), -1), axis=1) / modes.noise.sum()


def _error(modes: Modes, batch: Noisy, slope: Callable[[Array], Array]) -> Array:
    angle = angles(batch.sigma, modes)
    u = jnp.asarray(batch.u) / jnp.sqrt(modes.variances)[None]
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    error = slope(cos * u + sin * batch.normal) - (cos * batch.normal - sin * u)
    return squared_norms(error, modes)
