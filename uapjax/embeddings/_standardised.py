import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from ..spaces._transform import as_float
from ._base import AbstractEmbedding, Grids


class Standardised(AbstractEmbedding):
    """Another embedding's functionals, each times a gain and plus a shift.

    This puts them where the cube's squashing is steep, or weighs the parts of a `Joint` one.
    """

    embedding: AbstractEmbedding
    gains: Float[Array, " size"] = eqx.field(converter=as_float)
    shifts: Float[Array, " size"] = eqx.field(converter=as_float)

    @property
    def size(self) -> int:
        return self.embedding.size

    def functionals(self, x: PyTree, grid: Grids = None) -> Float[Array, " size"]:
        return self.gains * self.embedding.functionals(x, grid) + self.shifts


class FromCube(eqx.Module):
    """A point of the Hilbert cube, centred and without the factors 1/i: arctan φᵢ for Hᵢ."""

    def __call__(self, h: Float[Array, " size"], grid: None = None) -> Float[Array, " size"]:
        return jnp.pi * (h * jnp.arange(1, len(h) + 1, dtype=h.dtype) - 0.5)
