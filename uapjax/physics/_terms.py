import jax.numpy as jnp
from jaxtyping import Array

from .._types import Numbers
from ..spaces import Grid, derivative
from ..spaces._transform import as_float


def laplacian(u: Numbers, grid: Grid, coefficient: Numbers | None = None) -> Array:
    """Δu or, with a coefficient a that is shaped like u, ∇·(a∇u); both of fourth order.

    The latter is (Δ(au) + aΔu − uΔa) / 2, whose stencil is symmetric and conserves flux, even if a
    jumps. Two first derivatives in a row would not see a wave that alternates from point to point.

    >>> grid = Grid(9)
    >>> t = grid.points[:, 0]
    >>> round(float(laplacian(t**2, grid, coefficient=t)[4]), 3)
    2.0
    """
    u = as_float(u)
    if coefficient is None:
        return sum((derivative(u, grid, i, 2) for i in range(grid.ndim)), jnp.zeros_like(u))
    a = jnp.broadcast_to(as_float(coefficient), u.shape)
    u = u - u.mean(
        tuple(range(grid.ndim)), keepdims=True
    )  # an offset would only cancel, with rounding
    return (laplacian(a * u, grid) + a * laplacian(u, grid) - u * laplacian(a, grid)) / 2
