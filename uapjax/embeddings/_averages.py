import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..spaces._transform import EXACT
from ._base import AbstractEmbedding, Grids


class Averages(AbstractEmbedding):
    """The mean of each channel of a function under each of some measures.

    `measures` has a column for each: a positive test function times the quadrature weights.
    """

    measures: Float[Array, "points count"]
    channels: int = eqx.field(static=True, default=1)

    @property
    def size(self) -> int:
        return self.measures.shape[1] * self.channels

    @property
    def masses(self) -> Float[Array, " count"]:
        return self.measures.sum(axis=0)

    def functionals(self, x: Array, grid: Grids = None) -> Float[Array, " size"]:
        values, masses = x.reshape(len(self.measures), self.channels), self.masses
        integrals = jnp.matmul(self.measures.T, values, precision=EXACT)
        return (integrals / jnp.where(masses > 0, masses, 1)[:, None]).ravel()
