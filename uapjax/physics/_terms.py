import jax.numpy as jnp
from jaxtyping import Array

from .._errors import InputError
from .._types import Numbers
from ..spaces import Grid, Latitudes, Sphere, SphericalHarmonics, derivative
from ..spaces._gaussian import laplacian_eigenvalues
from ..spaces._transform import as_float


def laplacian(u: Numbers, grid: Grid, coefficient: Numbers | None = None) -> Array:
    """Δu or, with a coefficient a that is shaped like u, ∇·(a∇u); both of fourth order.

    The latter is (Δ(au) + aΔu − uΔa) / 2, whose stencil is symmetric and conserves flux, even if a
    jumps. Two first derivatives in a row would not see a wave that alternates from point to point.

    On a `Sphere`, Δ is that of the unit sphere's surface, by spherical harmonics.

    >>> grid = Grid(9)
    >>> t = grid.points[:, 0]
    >>> round(float(laplacian(t**2, grid, coefficient=t)[4]), 3)
    2.0
    """
    u = as_float(u)
    if coefficient is None and isinstance(grid, Sphere):
        return _on_sphere(u, grid)
    if coefficient is None:
        if any(isinstance(axis, Latitudes) for axis in grid.axes):
            raise InputError(
                "This grid has other axes beside a sphere's. Map `laplacian` over those with "
                "`jax.vmap`, and give it the sphere alone, such as `ux.Grid(*grid.axes[1:])`."
            )
        return sum((derivative(u, grid, i, 2) for i in range(grid.ndim)), jnp.zeros_like(u))
    a = jnp.broadcast_to(as_float(coefficient), u.shape)
    # An offset would cancel below, but leave its rounding errors.
    u = u - u.mean(tuple(range(grid.ndim)), keepdims=True)
    return (laplacian(a * u, grid) + a * laplacian(u, grid) - u * laplacian(a, grid)) / 2


def _on_sphere(u: Array, sphere: Sphere) -> Array:
    basis = SphericalHarmonics(sphere.degrees)
    sphere.check(u.shape)
    c = basis.analyse(u - u[:1, :1], sphere)  # rounding would leak an offset into other degrees
    factors = -laplacian_eigenvalues(basis).reshape(-1, *[1] * (c.ndim - 1))
    return basis.synthesise(c * factors.astype(c.dtype), sphere)
