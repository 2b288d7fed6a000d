"""Attention as a structured operator: an embedding H, a mixing, and a Bochner head."""

from collections.abc import Callable
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from .._errors import InputError, require_counts
from ..embeddings import Averages
from ..heads import SampledHead
from ..neurons import Dense, Gated
from ..spaces import Grid, Mesh

# Exponents are kept within this of zero, so that float32 holds their sums.
_EXPONENT = 30.0
# A field of more points is worked through in pieces of this many.
PIECE = 2**13

Means = Float[Array, "slots width"]


class Attention(eqx.Module):
    """h ↦ Σ_m v_m(h) c_m, where the c_m mix the means of h under learned test functions.

    The test functions are exp⟨k_m, h(x)⟩, and the v_m are exp⟨q_m, h(x)⟩, scaled to sum to one in
    each of the `heads`. The means are integrals, so the result does not depend on the sampling, and
    it takes time linear in the points. It acts on one field, on a `Grid` or on a `Mesh`.
    """

    tests: Dense
    vectors: Dense
    mixing: Dense
    output: Dense
    heads: int = eqx.field(static=True)

    @classmethod
    def random(
        cls, inputs: int, outputs: int, *, key: PRNGKeyArray, heads: int = 4, slots: int = 8
    ) -> Self:
        """With `slots` test functions in each head."""
        require_counts(heads=heads, slots=slots)
        keys, mixed = jax.random.split(key, 4), heads * -(-inputs // heads)
        return cls(
            Dense.random(inputs, heads * slots, key=keys[0], gain=2.0),
            Dense.random(inputs, heads * slots, key=keys[1], gain=2.0),
            Dense.random(inputs, mixed, key=keys[2]),
            Dense.random(mixed, outputs, key=keys[3]),
            heads,
        )

    def __call__(self, h: Array, grid: Grid | Mesh | None = None) -> Array:
        if not isinstance(grid, Grid | Mesh):
            raise InputError("Attention acts on a field; pass its grid or `Mesh`: A(u, grid).")
        rows = h.reshape(-1, h.shape[-1])
        means, _ = self.integrate(rows, jnp.asarray(grid.weights, h.dtype).ravel())
        return self.expand(rows, means).reshape(*h.shape[:-1], -1)

    def integrate(
        self, h: Float[Array, "points width"], weights: Float[Array, " points"]
    ) -> tuple[Means, Float[Array, " slots"]]:
        """The means under the test functions, and the integrals of those."""
        embedding = Averages(_exponential(self.tests(h)) * weights[:, None], h.shape[-1])
        return embedding.functionals(h).reshape(-1, h.shape[-1]), embedding.masses

    def expand(self, h: Float[Array, "points width"], means: Means) -> Array:
        vectors = _exponential(self.vectors(h)).reshape(len(h), self.heads, -1)
        vectors = (vectors / vectors.sum(axis=-1, keepdims=True)).reshape(len(h), -1)
        # Each head keeps its own share of the mixed channels.
        mixed = self.mixing(means).reshape(self.heads, len(means) // self.heads, self.heads, -1)
        own = np.eye(self.heads, dtype=h.dtype)[:, None, :, None]
        coefficients = self.output((mixed * own).reshape(len(means), -1))
        return SampledHead(vectors, coefficients.shape[-1])(coefficients.ravel())


def _exponential(x: Array) -> Array:
    return jnp.exp(jnp.clip(x, -_EXPONENT, _EXPONENT))


class AttentionBlock(eqx.Module):
    """h ↦ h + V σ((A + W) g + b), where g is h at unit size, A is `Attention`, and σ is `Gated`.

    Without A it acts point by point. On a large mesh it holds little more than h in memory.
    """

    A: Attention | None
    W: Dense
    b: Float[Array, "... doubled"]
    activation: Gated
    V: Dense

    @classmethod
    def random(
        cls, width: int, slots: int, gate: Callable[[Array], Array], *, key: PRNGKeyArray
    ) -> Self:
        keys = jax.random.split(key, 3)
        return cls(
            Attention.random(width, 2 * width, key=keys[0], slots=slots) if slots else None,
            Dense.random(width, 2 * width, key=keys[1]),
            jnp.repeat(jnp.array([0, 0.5]), width),
            Gated(gate),
            Dense.random(width, width, key=keys[2], gain=0.5),
        )

    def __call__(self, h: Float[Array, "nodes width"], mesh: Mesh) -> Array:
        means = None if self.A is None else _means(self.A, h, mesh.weights)

        def updated(h: Array) -> Array:
            g = _at_unit_size(h)
            y = self.W(g) + self.b[None]
            y = y if self.A is None or means is None else y + self.A.expand(g, means)
            return h + self.V(self.activation(y))

        return in_place(updated, h)


def _at_unit_size(h: Array) -> Array:
    return h * lax.rsqrt(jnp.mean(h * h, axis=-1, keepdims=True) + 1e-4)


def _means(attention: Attention, h: Array, weights: Array) -> Means:
    integrate = lambda piece: attention.integrate(_at_unit_size(piece[0]), piece[1])
    if len(h) <= PIECE or len(h) % PIECE:
        return integrate((h, weights))[0]
    means, masses = lax.map(
        integrate, (h.reshape(-1, PIECE, h.shape[1]), weights.reshape(-1, PIECE))
    )
    return jnp.sum(means * (masses / masses.sum(axis=0, keepdims=True))[..., None], axis=0)


def in_place(function: Callable[[Array], Array], h: Array) -> Array:
    """A function of each row, applied a piece at a time if the rows make several whole pieces."""
    if len(h) <= PIECE or len(h) % PIECE:
        return function(h)
    pieces = h.reshape(-1, PIECE, h.shape[1])
    update = lambda i, pieces: pieces.at[i].set(function(pieces[i]))
    return lax.fori_loop(0, len(pieces), update, pieces).reshape(h.shape)
