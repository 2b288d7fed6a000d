"""Networks that correct the Gaussian denoiser.

Each takes w = v / deviation, which has unit variance in every mode and at every level, and predicts
the slope dw/dθ = cos θ · ξ/√c − sin θ · u/√s. For Gaussian data that is zero, so an untrained
network samples the fitted Gaussian, and a mode that a network leaves out still has its restoring
force.
"""

import abc

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from .._errors import InputError
from ..spaces import Several
from ._modes import Modes
from ._process import Coefficients, Process

Conditions = Several[Array] | None
"""The standardised fields of a batch's given quantities, if there are any."""
Level = Float[Array, "batch 4"]


class AbstractDenoiser(eqx.Module):
    """A network that corrects the exact denoiser of the Gaussian that is fitted to the data."""

    @abc.abstractmethod
    def __call__(
        self, w: Coefficients, sigma: Float[Array, " batch"], given: Conditions, modes: Modes
    ) -> Coefficients:
        """The slope at each sample's level."""

    def jump(
        self,
        w: Coefficients,
        level: Level,
        start: Array,
        end: Array,
        given: Conditions,
        modes: Modes,
    ) -> Coefficients:
        """w at the angles `end`, from w at `start`, by one evaluation that is told `level`."""
        raise InputError(f"{type(self).__name__} has no `jump`; sample with `sampler=Flow()`.")

    @property
    def can_jump(self) -> bool:
        """Whether it has a `jump`. If not, its samples always follow the flow."""
        return False

    @abc.abstractmethod
    def chunk(self, modes: Modes) -> int:
        """How many samples to compute at once."""


def level_features(sigma: Float[Array, " batch"]) -> Level:
    """How a network is told the noise level."""
    t = jnp.log(sigma) / 2
    return jnp.stack([t / 2, jnp.sin(t), jnp.cos(t), jnp.tanh(2 * t)], axis=-1)


def angles(sigma: Float[Array, " batch"], modes: Modes) -> Coefficients:
    """θ in each mode, at each sample's level."""
    process = Process.gaussian(modes.variances, modes.noise)
    return process.angle(jnp.expand_dims(sigma, range(1, 1 + modes.variances.ndim)))
