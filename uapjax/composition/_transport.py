"""Theorems 2 to 4: universal approximators made from other ones, and from a single vector."""

import math
from collections.abc import Callable, Sequence
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree

from .._errors import InputError
from .._types import AnyArray, Function, Numbers
from ..neurons._activations import as_activation
from ..neurons._operators import LayerDomain
from ..spaces import AbstractBasis, Where
from ..spaces._transform import as_float
from ._iterate import iterate


class Transported(eqx.Module):
    """Move a network to other spaces, as x ↦ readout(network(features(x))) (Theorem 2).

    If `features` is continuous and injective, and `readout` is continuous and onto with a
    continuous right inverse, networks that are universal between Euclidean spaces become universal
    between the new ones.
    """

    features: Callable[[PyTree], Array] = eqx.field(converter=as_activation)
    network: Function = eqx.field(converter=as_activation)
    readout: Callable[[Array], PyTree] = eqx.field(converter=as_activation)

    def __call__(self, x: PyTree, grid: LayerDomain = None) -> PyTree:
        return self.readout(self.network(self.features(x)))


class Expansion(eqx.Module):
    """Turn a network g of one variable into the function T(g) = Σₖ g(k) eₖ, for k = 1, 2, ….

    The eₖ are the functions of `basis`. Together, the ranges of these maps are dense, so they
    satisfy Theorem 2. They replace the embeddings of Theorem 3, which are not constructive.
    """

    network: Function = eqx.field(converter=as_activation)
    basis: AbstractBasis

    def __call__(self, where: Where) -> Array:
        k = jnp.arange(1.0, math.prod(self.basis.shape) + 1)[:, None]
        return self.basis.synthesise(jax.vmap(self.network)(k).reshape(self.basis.shape), where)


def weighted_shift(sequence: Float[AnyArray, " n"]) -> Float[Array, " n"]:
    """Shift a sequence one place to the left and double it. This map has a dense orbit on ℓ¹."""
    return 2 * jnp.pad(sequence[1:], (0, 1))


class ShiftOrbit(eqx.Module):
    """One vector whose orbit under `weighted_shift` passes near each target in turn (Theorem 4).

    After i·gap steps the orbit starts with target i exactly, and the rest has an ℓ¹ norm of at
    most max ‖target‖₁ / (2^gap − 1).
    """

    seed: Float[Array, " n"]
    gap: int = eqx.field(static=True)

    @classmethod
    def of(cls, targets: Sequence[Numbers], gap: int) -> Self:
        """Build that vector for these targets, which are vectors of length at most `gap`."""
        if not targets or max(map(np.size, targets)) > gap:
            raise InputError(f"Give one or more targets, none longer than the gap of {gap}.")
        rows = np.stack([np.pad(np.ravel(y), (0, gap - np.size(y))) for y in targets]).astype(float)
        seed = np.ldexp(rows, -gap * np.arange(len(rows))[:, None])
        kind = jnp.finfo(jnp.result_type(float))
        if np.any((rows != 0) & (np.abs(seed) < kind.tiny)):
            raise InputError(
                f"{len(rows)} targets with a gap of {gap} underflow {kind.dtype}: their product "
                f"must stay below about {-kind.minexp}. Use fewer targets or a smaller gap."
            )
        return cls(as_float(seed.ravel()), gap)

    def state(self, i: int) -> Float[Array, " n"]:
        """The point of the orbit that approximates target i, counting from 0."""
        return iterate(weighted_shift, self.seed, i * self.gap)

    def function(self, i: int, dictionary: Callable[[Array, Array], Array]) -> Callable:
        """x ↦ Σₖ state(i)[k] · dictionary(k, x), for k = 0, 1, …."""
        y = self.state(i)
        return lambda x: jnp.tensordot(y, jax.vmap(dictionary, (0, None))(jnp.arange(len(y)), x), 1)
