import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from ..spaces._transform import as_float
from ._base import AbstractEmbedding, Grids


class Standardised(AbstractEmbedding):
    """Rescale the features φ of another embedding to gains · φ + shifts.

    Use it to bring them near zero, where the arctan that maps them into the cube does not saturate,
    or to weight the parts of a `Joint` embedding.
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
    """A layer that maps Hᵢ to arctan φᵢ, by removing the factor 1/i and centring the result."""

    def __call__(self, h: Float[Array, " size"], grid: None = None) -> Float[Array, " size"]:
        return jnp.pi * (h * jnp.arange(1, len(h) + 1, dtype=h.dtype) - 0.5)
