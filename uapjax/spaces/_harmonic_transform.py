"""The spherical harmonic transform, as two matrix products: along longitude, then latitude.

Coefficients are arranged by order m, by degree l, and by cosine or sine of m times the longitude.
Those with l < m, and the sines of order zero, are zero.
"""

import functools

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._host import require_memory
from ._latitudes import Latitudes
from ._sphere import Sphere
from ._transform import EXACT, along

Spectrum = Float[Array, "orders degrees 2 *rest"]
Table = Float[np.ndarray, "orders latitudes degrees"]

# The bytes that each entry of a table takes, with the copies that solving and compiling make.
_PER_ENTRY = 48


def analysed(u: Array, sphere: Sphere, orders: int, degrees: int) -> Spectrum:
    """The coefficients of the nearest sum of harmonics. The sphere must resolve them all."""
    columns = _circle(sphere, orders).T * np.radians(sphere.longitudes.weights)
    rows = along(columns, u, 1).reshape(len(u), orders, -1)
    table = jnp.asarray(_analysis(sphere.latitudes, orders, degrees), rows.dtype)
    c = jnp.einsum("mli,imq->mlq", table, rows, precision=EXACT)
    return c.reshape(orders, degrees, 2, *u.shape[2:])


def synthesised(c: Spectrum, sphere: Sphere) -> Array:
    return _summed_alone(c, _legendre(sphere.latitudes, *c.shape[:2]), sphere)


def gradient(c: Spectrum, sphere: Sphere) -> tuple[Array, Array]:
    """The eastward and northward derivatives of a sum of harmonics, by distance in radians."""
    east, north = _slopes(sphere.latitudes, *c.shape[:2])
    return _summed_alone(turned(c), east, sphere), _summed_alone(c, north, sphere)


def values_and_gradient(first: Spectrum, second: Spectrum, sphere: Sphere) -> Array:
    """The values of `first` and the `gradient` of `second`, joined along the last axis."""
    sizes = sphere.latitudes, *first.shape[:2]
    tables = np.stack([_legendre(*sizes), *_slopes(*sizes)])
    return _summed(jnp.stack([first, turned(second), second]), tables, sphere)


def turned(c: Spectrum) -> Spectrum:
    """The derivative in longitude, over the order: cosines become −sines, and sines cosines."""
    signs = np.array([1, -1], c.dtype).reshape(1, 1, 2, *[1] * (c.ndim - 3))
    return jnp.flip(c, 2) * signs


def _summed_alone(c: Spectrum, table: Table, sphere: Sphere) -> Array:
    return _summed(c[None, ..., None], table[None], sphere)[..., 0]


def _summed(spectra: Array, tables: np.ndarray, sphere: Sphere) -> Array:
    """Several spectra, each with its own table, as fields that are joined along the last axis."""
    count, orders, degrees, _, *rest, last = spectra.shape
    flat, rows = spectra.reshape(count, orders, degrees, -1), sphere.latitudes.size
    u = jnp.matmul(jnp.asarray(tables, flat.dtype), flat, precision=EXACT)
    u = u.reshape(count, orders, rows, -1, last).transpose(2, 1, 3, 0, 4)
    return along(_circle(sphere, orders), u.reshape(rows, 2 * orders, *rest, count * last), 1)


def _circle(sphere: Sphere, orders: int) -> Float[np.ndarray, "columns waves"]:
    """The cosine and the sine of each order at the longitudes, orthonormal on the circle."""
    angles = np.outer(np.radians(sphere.longitudes.points), np.arange(orders))
    waves = np.stack([np.cos(angles), np.sin(angles)], axis=-1) / np.sqrt(np.pi)
    waves[:, 0] /= np.sqrt(2)
    return waves.reshape(len(waves), -1)


@functools.lru_cache(8)
def _legendre(latitudes: Latitudes, orders: int, degrees: int, over_sine: bool = False) -> Table:
    """Associated Legendre functions of cos θ, orthonormal on [−1, 1], by recurrence in the degree.

    With `over_sine`, those of positive order are divided by sin θ, which is finite at the poles.
    """
    job = f"Spherical harmonics of {degrees} degrees on {latitudes.size} latitudes"
    size = _PER_ENTRY * orders * degrees * latitudes.size
    require_memory(size, job, "use fewer modes, or a lower resolution")
    cos, sin = np.cos(latitudes.colatitudes), np.sin(latitudes.colatitudes)
    table, scale = np.zeros((degrees + 1, orders, latitudes.size)), np.sqrt(0.5)
    for degree in range(degrees):
        m = np.arange(min(degree, orders))[:, None]
        lower = _coupling(degree - 1, m) * table[degree - 2, : len(m)]
        table[degree, : len(m)] = (cos * table[degree - 1, : len(m)] - lower) / _coupling(degree, m)
        if degree < orders:
            table[degree, degree] = scale * sin ** max(degree - over_sine, 0)
            scale *= np.sqrt((2 * degree + 3) / (2 * degree + 2))
    return table[:degrees].transpose(1, 2, 0)


def _coupling(degree: int | np.ndarray, order: np.ndarray) -> np.ndarray:
    """The factor ε(l) in cos θ · P(l) = ε(l + 1) P(l + 1) + ε(l) P(l − 1)."""
    return np.sqrt(np.maximum(degree**2 - order**2, 0) / np.abs(4 * degree**2 - 1))


@functools.lru_cache(8)
def _slopes(latitudes: Latitudes, orders: int, degrees: int) -> tuple[Table, Table]:
    """m P / sin θ and −dP/dθ, for each Legendre function P."""
    m, degree = np.arange(orders)[:, None, None], np.arange(degrees)
    over_sine = _legendre(latitudes, orders, degrees, over_sine=True)
    previous = np.pad(over_sine[..., :-1], ((0, 0), (0, 0), (1, 0)))
    north = (2 * degree + 1) * _coupling(degree, m) * previous
    north -= degree * np.cos(latitudes.colatitudes)[:, None] * over_sine
    north[0] = np.sqrt(degree * (degree + 1)) * _legendre(latitudes, 2, degrees)[1]
    return m * over_sine, north


@functools.lru_cache(8)
def _analysis(
    latitudes: Latitudes, orders: int, degrees: int
) -> Float[np.ndarray, "orders degrees latitudes"]:
    """Weighted least squares. Quadrature alone is exact only on Gaussian latitudes."""
    table = _legendre(latitudes, orders, degrees)
    weighted = table.mT * latitudes.weights
    is_absent = np.arange(degrees) < np.arange(orders)[:, None]
    return np.linalg.solve(weighted @ table + is_absent[..., None] * np.eye(degrees), weighted)
