import math

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from .._types import AnyArray
from ..spaces import Where
from ._bochner import AbstractHead


class SequenceHead(AbstractHead):
    """A head into ℓ²: an array of `shape` that is zero except for the coefficients.

    `places` gives the position of each coefficient in the flattened array.
    """

    places: Int[Array, " size"]
    shape: tuple[int, ...] = eqx.field(static=True)

    @property
    def size(self) -> int:
        return len(self.places)

    def __call__(self, c: Float[AnyArray, " size"], where: Where | None = None) -> Array:
        sequence = jnp.zeros(math.prod(self.shape), c.dtype)
        return sequence.at[self.places].set(c, unique_indices=True).reshape(self.shape)
