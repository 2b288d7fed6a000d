import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from .._errors import InputError, require_positive
from .._types import Numbers
from ._basis import AbstractBasis, Where
from ._grid import Grid
from ._harmonic_transform import Spectrum, analysed, gradient, synthesised
from ._local import interpolate
from ._sphere import Sphere
from ._transform import as_float


class SphericalHarmonics(AbstractBasis):
    """The real spherical harmonics of the degrees below `size`, orthonormal on the unit sphere.

    That of degree l and order m has the index l² + l + m. It varies as cos mλ with the longitude
    λ if m ≥ 0, and otherwise as sin |m|λ. There is no Condon-Shortley sign.

    >>> sphere = Sphere(8, 16)
    >>> height = np.sin(np.radians(sphere.points[..., 0]))
    >>> int(SphericalHarmonics(4).analyse(height, sphere).argmax())
    2
    """

    size: int = eqx.field(static=True)

    def __check_init__(self) -> None:
        require_positive(size=self.size)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.size**2,)

    @property
    def degrees(self) -> Int[np.ndarray, " functions"]:
        return np.repeat(np.arange(self.size), 2 * np.arange(self.size) + 1)

    @property
    def orders(self) -> Int[np.ndarray, " functions"]:
        return np.arange(self.size**2) - self.degrees * (self.degrees + 1)

    def analyse(self, u: Numbers, grid: Grid) -> Array:
        """Harmonics that are too fine for the grid get the coefficient zero."""
        u, sphere = as_float(u), _checked(grid)
        sphere.check(u.shape)
        orders, degrees = min(self.size, sphere.orders), min(self.size, sphere.degrees)
        spectrum = analysed(u, sphere, orders, degrees)
        missing = [(0, self.size - orders), (0, self.size - degrees)] + [(0, 0)] * (u.ndim - 1)
        is_sine = (self.orders < 0).astype(int)
        return jnp.pad(spectrum, missing)[np.abs(self.orders), self.degrees, is_sine]

    def synthesise(self, coefficients: Numbers, where: Where) -> Array:
        spectrum = self._spectrum(coefficients)
        if isinstance(where, Grid):
            return synthesised(spectrum, _checked(where))
        sphere = Sphere(max(3, self.size), 2 * self.size)
        return interpolate(synthesised(spectrum, sphere), sphere, where)

    def gradient(self, coefficients: Numbers, sphere: Sphere) -> tuple[Array, Array]:
        """The eastward and northward derivatives of Σ c_k e_k, by distance in radians."""
        return gradient(self._spectrum(coefficients), _checked(sphere))

    def _spectrum(self, coefficients: Numbers) -> Spectrum:
        c = as_float(coefficients)
        if c.shape[:1] != self.shape:
            raise InputError(
                f"Expected coefficients of shape {self.shape}, but received {c.shape}. "
                "Use jax.vmap for a batch."
            )
        index, exists = _places(self.size)
        return jnp.where(exists.reshape(exists.shape + (1,) * (c.ndim - 1)), c[index], 0)


def _places(size: int) -> tuple[Int[np.ndarray, "size size 2"], Bool[np.ndarray, "size size 2"]]:
    """For each entry of a `Spectrum`, the index of its harmonic, and whether it has one."""
    order, degree, is_sine = np.indices((size, size, 2))
    exists = (is_sine <= order) & (order <= degree)
    return exists * (degree * (degree + 1) + np.where(is_sine, -order, order)), exists


def _checked(grid: Grid) -> Sphere:
    if not isinstance(grid, Sphere):
        raise InputError(f"Spherical harmonics need a `Sphere`, and not a {grid} grid.")
    return grid


def surface_gradient(u: Array, sphere: Sphere) -> list[Array]:
    """The three components in space of a function's gradient, which are smooth at the poles."""
    east, north = gradient(analysed(u, sphere, sphere.orders, sphere.degrees), sphere)
    angles = np.radians(sphere.points).reshape(*sphere.shape, *[1] * (u.ndim - 2), 2)
    (cos_lat, cos_lon), (sin_lat, sin_lon) = (
        np.moveaxis(wave(angles), -1, 0).astype(u.dtype) for wave in (np.cos, np.sin)
    )
    outward = -sin_lat * north
    return [cos_lon * outward - sin_lon * east, sin_lon * outward + cos_lon * east, cos_lat * north]
