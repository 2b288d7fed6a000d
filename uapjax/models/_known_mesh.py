import equinox as eqx
from jaxtyping import Array, Float

from .._frozen import AbstractFrozen
from ..spaces import Grid


class KnownMesh(AbstractFrozen):
    """The nodes that one of the inputs had in training."""

    input: int = eqx.field(static=True)
    count: int = eqx.field(static=True)
    points: Float[Array, "nodes ndim"] | None
    """Standardised; None if they move, and are the network's last output."""

    @property
    def grid(self) -> Grid:
        """The nodes by their numbers."""
        return Grid(self.count, layout="left")
