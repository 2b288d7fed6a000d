"""The block of the default network on meshes, which works through a large one in pieces."""

from collections.abc import Callable
from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from ..neurons import Dense, FactoredMultiplier, Gated
from ..spaces import Mesh, Tensor
from ._attention import Attention

# A mesh whose nodes make several whole pieces of this many is worked through a piece at a time.
PIECE = 2**13


class _Integrals(NamedTuple):
    """All that a node needs to know of the others: for attention, and for the multiplier."""

    means: Array | None
    masses: Array | None
    coefficients: Array | None


class AttentionBlock(eqx.Module):
    """h ↦ h + V σ((A + K + W) g + b), where g is h at unit size at each node, and σ is `Gated`.

    A is `Attention` and K a `FactoredMultiplier`; either may be left out. On a large mesh it holds
    little more than h in memory.
    """

    A: Attention | None
    K: FactoredMultiplier | None
    W: Dense
    b: Float[Array, "... doubled"]
    activation: Gated
    V: Dense

    @classmethod
    def random(
        cls,
        width: int,
        slots: int,
        basis: Tensor | None,
        gate: Callable[[Array], Array],
        *,
        key: PRNGKeyArray,
    ) -> Self:
        keys = jax.random.split(key, 4)
        return cls(
            Attention.random(width, 2 * width, slots, key=keys[0]) if slots else None,
            FactoredMultiplier.random(basis, width, 2 * width, key=keys[1]) if basis else None,
            Dense.random(width, 2 * width, key=keys[2]),
            jnp.repeat(jnp.array([0, 0.5]), width),
            Gated(gate),
            Dense.random(width, width, key=keys[3], gain=0.5),
        )

    def __call__(self, h: Float[Array, "nodes width"], mesh: Mesh) -> Array:
        if len(h) <= PIECE or len(h) % PIECE:
            return self._updated(h, mesh, self._integrals(h, mesh))

        def piece(i: int | Array, h: Array) -> tuple[Array, Mesh]:
            return jax.tree.map(lambda a: lax.dynamic_slice_in_dim(a, i * PIECE, PIECE), (h, mesh))

        count = len(h) // PIECE
        integrals = _merged(lax.map(lambda i: self._integrals(*piece(i, h)), jnp.arange(count)))

        def update(i: int | Array, h: Array) -> Array:
            updated = self._updated(*piece(i, h), integrals)
            return lax.dynamic_update_slice_in_dim(h, updated, i * PIECE, 0)

        return lax.fori_loop(0, count, update, h)

    def _integrals(self, h: Array, mesh: Mesh) -> _Integrals:
        g = _at_unit_size(h)
        means, masses = (None, None) if self.A is None else self.A.integrate(g, mesh.weights)
        return _Integrals(means, masses, None if self.K is None else self.K.integrate(g, mesh))

    def _updated(self, h: Array, mesh: Mesh, integrals: _Integrals) -> Array:
        g = _at_unit_size(h)
        y = self.W(g) + self.b[None]
        if self.A is not None and integrals.means is not None:
            y += self.A.expand(g, integrals.means)
        if self.K is not None and integrals.coefficients is not None:
            y += self.K.expand(integrals.coefficients, mesh)
        return h + self.V(self.activation(y))


def _at_unit_size(h: Array) -> Array:
    return h * lax.rsqrt(jnp.mean(h * h, axis=-1, keepdims=True) + 1e-4)


def _merged(pieces: _Integrals) -> _Integrals:
    """Those of a whole mesh, from those of its pieces along a first axis."""
    means, masses, coefficients = pieces
    if means is not None and masses is not None:
        total = masses.sum(axis=0)
        means, masses = jnp.sum(means * masses[..., None], axis=0) / total[:, None], total
    return _Integrals(means, masses, None if coefficients is None else coefficients.sum(axis=0))
