from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..spaces import Where
from ._bochner import AbstractHead


class JointHead(AbstractHead):
    """Return a tuple with an output for each of several heads, which may have different domains.

    The coefficients are split among the heads in order.
    """

    parts: tuple[AbstractHead, ...]

    def __init__(self, *parts: AbstractHead) -> None:
        self.parts = parts

    @staticmethod
    def of(parts: Sequence[AbstractHead]) -> AbstractHead:
        """A `JointHead` of the parts, or the part itself if there is only one."""
        return JointHead(*parts) if len(parts) > 1 else parts[0]

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    @property
    def keeps_zeros(self) -> tuple[bool, ...]:  # pyright: ignore[reportIncompatibleMethodOverride]
        return tuple(part.keeps_zeros for part in self.parts)

    def __call__(self, c: Float[Array, " size"], where: tuple[Where, ...]) -> tuple[Array, ...]:  # pyright: ignore[reportIncompatibleMethodOverride]
        shares = jnp.split(c, np.cumsum([part.size for part in self.parts])[:-1])
        given = zip(self.parts, shares, where, strict=True)
        return tuple(part(share, place) for part, share, place in given)
