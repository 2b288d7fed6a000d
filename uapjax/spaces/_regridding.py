"""Interpolation on the sphere, by trigonometric series along parallels and over the poles.

A meridian goes on beyond a pole at the opposite longitude. So the even frequencies in longitude
are cosine series in the angle θ from the pole, and the odd ones are sine series.
"""

import functools
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._errors import InputError
from .._types import ArrayT
from ._axis import Axis
from ._grid import Grid
from ._latitudes import Latitudes
from ._sphere import Sphere
from ._transform import EXACT, along_each

_PARITIES = (0, 1)
# Waves that some points see less than this share of are left out of a fit to them.
_UNSEEN = 1e-6


def _waves(axis: Axis, parity: int, t: Float[ArrayT, " n"]) -> Float[ArrayT, "n waves"]:
    """At the coordinates `t`, the waves of one parity that the points of an axis determine."""
    if isinstance(axis, Latitudes):
        frequency = np.arange(1, 1 + axis.size - axis.poles) if parity else np.arange(axis.size)
        angle, is_sine = 90 - t, np.full(len(frequency), parity)
    else:
        frequency, is_sine = np.divmod(np.arange(axis.size) + 1, 2)
        is_sine = is_sine * (frequency > 0)
        frequency, is_sine = (part[frequency % 2 == parity] for part in (frequency, is_sine))
        angle = t - axis.bounds[0]
    xp = t.__array_namespace__()
    rate, phase = (xp.asarray(part[None], t.dtype) for part in (frequency, 90 * is_sine))
    return xp.cos((angle[:, None] * rate - phase) * (np.pi / 180))


@functools.lru_cache(32)
def _fit(waves_of: Axis, parity: int, axis: Axis) -> Float[np.ndarray, "waves size"]:
    """From values on `axis` to coefficients, by weighted least squares."""
    # Waves of both parities share the points of a parallel, on which they are orthogonal.
    root = np.sqrt(axis.weights)
    return np.linalg.pinv(root[:, None] * _waves(waves_of, parity, axis.points), _UNSEEN) * root


def regridding(sphere: Sphere, onto: Sphere, smooth: bool) -> list[list[np.ndarray]]:
    """For each parity, a matrix for each axis. The results of the two parities add up.

    With `smooth`, waves that are too fine for the new points are dropped, and do not alias.
    """

    def matrix(old: Axis, new: Axis, parity: int) -> np.ndarray:
        if old == new and isinstance(old, Latitudes):
            return np.eye(old.size)
        kept = new if smooth and new.size < old.size else old
        return _waves(kept, parity, new.points) @ _fit(kept, parity, old)

    axes = list(zip(sphere.axes, onto.axes, strict=True))
    return [[matrix(old, new, parity) for old, new in axes] for parity in _PARITIES]


def regridded(u: Array, grid: Grid, onto: Grid, smooth: bool) -> Array:
    if not isinstance(grid, Sphere) or not isinstance(onto, Sphere):
        raise InputError(
            f"Cannot move a function from a {grid} grid to a {onto} one. On the sphere, ask for a "
            "`ux.Sphere` or for a list of (latitude, longitude) points."
        )
    if grid == onto:
        return u
    even, odd = (along_each(matrices, u) for matrices in regridding(grid, onto, smooth))
    return even + odd


def interpolant(u: Array, sphere: Sphere) -> Callable[[Array], Array]:
    """The function from (latitude, longitude) points to the values of `u` there."""
    series = [along_each([_fit(a, parity, a) for a in sphere.axes], u) for parity in _PARITIES]

    def part(points: Array, parity: int) -> Array:
        rows = _waves(sphere.latitudes, parity, points[:, 0]).astype(u.dtype)
        columns = _waves(sphere.longitudes, parity, points[:, 1]).astype(u.dtype)
        on_parallels = jnp.tensordot(rows, series[parity], 1, precision=EXACT)
        return jnp.einsum("nm,nm...->n...", columns, on_parallels, precision=EXACT)

    return lambda points: part(points, 0) + part(points, 1)
