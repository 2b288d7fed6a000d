import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._types import AnyArray
from ..spaces import Where
from ._bochner import AbstractHead


class ChannelHead(AbstractHead):
    """Concatenate the channels of several heads. The coefficients are split among them in order."""

    parts: tuple[AbstractHead, ...]

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    def __call__(self, c: Float[AnyArray, " size"], where: Where) -> Float[Array, "... channels"]:
        shares = jnp.split(c, np.cumsum([part.size for part in self.parts])[:-1])
        given = zip(self.parts, shares, strict=True)
        return jnp.concat([part(share, where) for part, share in given], axis=-1)
