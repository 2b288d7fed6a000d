"""Attention as a structured operator: an embedding H, a matrix, and a Bochner head."""

from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from .._errors import InputError, require_counts
from ..embeddings import Averages
from ..heads import SampledHead
from ..neurons import Dense
from ..spaces import Grid, Mesh

# Exponents are kept within this of zero, so that float32 holds their sums.
_EXPONENT = 30.0


class Attention(eqx.Module):
    """h ↦ Σ_m v_m M c_m, where c_m is the mean of h under the test function exp⟨k_m, h(x)⟩.

    The v_m are the same functions, scaled to sum to one at each point. The means are integrals, so
    the result does not depend on the sampling, and it takes time linear in the points. It acts on
    one field, on a `Grid` or on a `Mesh`.
    """

    keys: Dense
    mixing: Dense

    @classmethod
    def random(cls, inputs: int, outputs: int, slots: int = 16, *, key: PRNGKeyArray) -> Self:
        """With `slots` test functions."""
        require_counts(slots=slots)
        first, second = jax.random.split(key)
        keys = Dense.random(inputs, slots, key=first, gain=2.0)
        return cls(keys, Dense.random(inputs, outputs, key=second))

    def __call__(self, h: Array, grid: Grid | Mesh | None = None) -> Array:
        if not isinstance(grid, Grid | Mesh):
            raise InputError("Attention acts on a field; pass its grid or `Mesh`: A(u, grid).")
        rows = h.reshape(-1, h.shape[-1])
        means, _ = self.integrate(rows, jnp.asarray(grid.weights, h.dtype).ravel())
        return self.expand(rows, means).reshape(*h.shape[:-1], -1)

    def integrate(
        self, h: Float[Array, "points width"], weights: Float[Array, " points"]
    ) -> tuple[Float[Array, "slots width"], Float[Array, " slots"]]:
        """The means under the test functions, and the integrals of those."""
        embedding = Averages(self._tests(h) * weights[:, None], h.shape[-1])
        return embedding.functionals(h).reshape(-1, h.shape[-1]), embedding.masses

    def expand(self, h: Float[Array, "points width"], means: Float[Array, "slots width"]) -> Array:
        tests, coefficients = self._tests(h), self.mixing(means)
        head = SampledHead(tests / tests.sum(axis=-1, keepdims=True), coefficients.shape[-1])
        return head(coefficients.ravel())

    def _tests(self, h: Array) -> Float[Array, "points slots"]:
        return jnp.exp(jnp.clip(self.keys(h), -_EXPONENT, _EXPONENT))
