from collections.abc import Callable
from typing import Annotated, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Scalar

from .._types import Numbers

# The noise levels that training covers and that the samplers descend, by default.
LOWEST, HIGHEST = 0.004, 40.0

Coefficients = Float[Array, "batch *modes"]


class Process(NamedTuple):
    """All that a sampler needs, for v = u + σξ with ξ ~ N(0, diag(noise)).

    `denoise(v, σ)` is E[u | v] for a batch. `variances` are those of u; they only precondition, and
    need not be exact.
    """

    denoise: Callable[[Coefficients, Scalar], Coefficients]
    variances: Float[Array, "1 *modes"]
    noise: Float[Array, "1 *modes"]

    @classmethod
    def gaussian(
        cls, variances: Annotated[Numbers, "*modes"], noise: Annotated[Numbers, "*modes"]
    ) -> "Process":
        """The exact process for centred Gaussian data."""
        s, c = jnp.asarray(variances)[None], jnp.asarray(noise)[None]
        return cls(lambda v, sigma: s / (s + sigma**2 * c) * v, s, c)

    def deviation(self, sigma: float | Array) -> Array:
        """The standard deviation of v."""
        return jnp.sqrt(self.variances + sigma**2 * self.noise)

    def angle(self, sigma: float | Array) -> Array:
        """θ in each mode: v / deviation = cos θ · u/√s + sin θ · ξ/√c."""
        return jnp.arctan(sigma * jnp.sqrt(self.noise / self.variances))

    def uncertainty(self, sigma: float | Array) -> Array:
        """The variance of u given v, were the data Gaussian."""
        return self.variances * jnp.sin(self.angle(sigma)) ** 2
