import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..spaces._transform import EXACT
from ._base import AbstractEmbedding, Grids


class Averages(AbstractEmbedding):
    """Weighted averages of a function: one for each measure and each channel.

    Each column of `measures` is one measure: the values of a positive test function at the points,
    multiplied by their quadrature weights.
    """

    measures: Float[Array, "points count"]
    channels: int = eqx.field(static=True, default=1)

    @property
    def size(self) -> int:
        return self.measures.shape[1] * self.channels

    @property
    def masses(self) -> Float[Array, " count"]:
        """The total mass of each measure."""
        return self.measures.sum(axis=0)

    def functionals(self, x: Array, grid: Grids = None) -> Float[Array, " size"]:
        values, masses = x.reshape(len(self.measures), self.channels), self.masses
        integrals = jnp.matmul(self.measures.T, values, precision=EXACT)
        return (integrals / jnp.where(masses > 0, masses, 1)[:, None]).ravel()
