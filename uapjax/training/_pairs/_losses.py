import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Scalar

from ..._errors import require_callable
from ...spaces import AbstractDomain, AbstractNorm, Lp

# Relative to the typical target: the least norm to divide by, and the norm that counts as zero.
_FLOOR, _ZERO = 0.1, 1e-5


class Loss(eqx.Module):
    """(‖error‖ / ‖target‖)^power for one sample, or ‖error‖^power if not `relative`.

    `Loss()` is the relative L² loss and `Loss(Sobolev(1))` the relative H¹ loss. So that no sample
    drowns the rest, a target counts as at least a tenth of the `typical` norm, and a zero target as
    typical.
    """

    norm: AbstractNorm = Lp(2)
    relative: bool = eqx.field(static=True, default=True)
    power: float = eqx.field(static=True, default=1)

    def __check_init__(self) -> None:
        require_callable("norm", self.norm, "a norm, such as `Lp(2)` or `Sobolev(1)`", None, None)

    def __call__(
        self, error: Array, target: Array, grid: AbstractDomain, typical: float = 0.0
    ) -> Scalar:
        if not self.relative:
            return self.norm(error, grid) ** self.power
        size = self.norm(target, grid)
        size = jnp.where(size > _ZERO * typical, jnp.maximum(size, _FLOOR * typical), typical or 1)
        return (self.norm(error, grid) / size) ** self.power
