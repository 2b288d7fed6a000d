"""A layer of incompressible fluid on the rotating unit sphere, solved in spherical harmonics."""

import functools
import math
from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from .._errors import InputError, require_counts
from .._random import host_generator
from .._types import Numbers
from ..composition import iterate
from ..spaces import Sphere, SphericalHarmonics
from ..spaces._harmonic_transform import Spectrum, analysed, gradient, synthesised
from ._periodic import check_sizes, require_between
from ._trajectories import Trajectories

# Time is in days, so the planet turns by this angle in a unit of it.
_ROTATION = 2 * math.pi
_DEGREES = 32
# The hyperviscosity damps the finest of those degrees at about 4 per day.
_VISCOSITY = 4e-6
# Steps per day for each degree, which is stable for winds of up to 1.4 radians a day, or 100 m/s.
_STEPS_PER_DEGREE = 0.5
# The degree that has most of the first vorticity, and its root mean square per day.
_PEAK, _STRENGTH = 6, 1.5
_MOST_LATITUDES = 1024
# Samples solved at once: few enough to stay in cache.
_CHUNK = 8


def barotropic(
    samples: int,
    resolution: int,
    *,
    key: PRNGKeyArray,
    frames: int = 20,
    dt: float = 0.25,
    layout: str = "centred",
) -> Trajectories:
    """Eddies and Rossby waves: the vorticity of `solve_barotropic`, at times 0, `dt`, … in days.

    `resolution` counts the latitudes, and there are twice as many longitudes. The first vorticity
    is Gaussian, mostly of degrees 3 to 12, with winds that on Earth would be about 20 m/s. The flow
    has 32 degrees, and a key gives the same functions at every resolution.
    """
    check_sizes(samples, resolution, frames, 2, _MOST_LATITUDES)
    require_between("dt", dt, 1e-3, 100)
    sphere, basis = Sphere(resolution, 2 * resolution, layout=layout), SphericalHarmonics(_DEGREES)
    variances = (basis.degrees > 1) * basis.degrees * np.exp(-2.0 * basis.degrees / _PEAK)
    deviations = _STRENGTH * np.sqrt(4 * np.pi * variances / variances.sum())
    own, generator = _dealiased(_DEGREES), host_generator(key)

    @jax.jit
    def solve(coefficients: Array) -> Array:
        start = analysed(basis.synthesise(coefficients, own), own, _DEGREES, _DEGREES)
        return _evolved(start, sphere, frames, dt, _VISCOSITY)

    x = np.empty((samples, frames, *sphere.shape), np.float32)
    for first in range(0, samples, _CHUNK):
        coefficients = deviations * generator.standard_normal((_CHUNK, len(deviations)))
        x[first : first + _CHUNK] = solve(coefficients.T.astype(np.float32))[: samples - first]
    return Trajectories(x, sphere, dt)


def solve_barotropic(
    vorticity: Annotated[Numbers, "latitudes longitudes"],
    sphere: Sphere,
    frames: int,
    dt: float,
    viscosity: float = _VISCOSITY,
) -> Float[Array, "frames latitudes longitudes"]:
    """ζ at times 0, `dt`, … for ∂ₜζ + u·∇(ζ + 2Ω sin φ) = −ν (Δ + 2)² ζ, where ζ is the curl of u.

    Time is in days, so Ω = 2π. The flow has the harmonics that the sphere resolves. The time step
    suits winds of up to 1.4 radians a day; for a faster flow, shorten `dt`.
    """
    require_counts(frames=frames)
    require_between("dt", dt, 1e-6, 100)
    require_between("viscosity", viscosity, 0, 1)
    u = jnp.asarray(vorticity, float)
    if u.shape != sphere.shape:
        raise InputError(f"Expected one field of shape {sphere.shape}, but received {u.shape}.")
    start = analysed(u[..., None], sphere, sphere.orders, sphere.orders)
    return _evolved(start, sphere, frames, dt, viscosity)[0]


def _dealiased(degrees: int) -> Sphere:
    """The grid on which products of two fields of these degrees are analysed exactly."""
    return Sphere(-(-3 * degrees // 2), 3 * degrees, layout="gaussian")


@functools.partial(jax.jit, static_argnums=(1, 2, 3, 4))
def _evolved(
    start: Spectrum, onto: Sphere, frames: int, dt: float, viscosity: float
) -> Float[Array, "samples frames latitudes longitudes"]:
    """By the fourth-order Runge-Kutta method, with the damping as an integrating factor."""
    degrees = len(start)
    sphere, steps = _dealiased(degrees), math.ceil(dt * _STEPS_PER_DEGREE * max(degrees, _DEGREES))
    h, degree = dt / steps, np.arange(degrees).reshape(1, -1, 1, 1)
    squares = degree * (degree + 1)
    inverse_laplacian = jnp.asarray(-1 / np.where(squares, squares, np.inf), start.dtype)
    decay = viscosity * (squares > 0) * (squares - 2) ** 2
    damping = jnp.asarray(np.exp(-decay * h / 2), start.dtype)
    beta = (2 * _ROTATION * np.sin(sphere.latitudes.colatitudes)[:, None, None]).astype(start.dtype)

    def change(c: Array) -> Array:
        east, north = gradient(c, sphere)
        stream_east, stream_north = gradient(inverse_laplacian * c, sphere)
        advection = stream_east * (north + beta) - stream_north * east
        return -h * analysed(advection, sphere, degrees, degrees)

    def step(c: Array) -> Array:
        first = change(c)
        second = change(damping * (c + first / 2))
        third = change(damping * c + second / 2)
        fourth = change(damping * (damping * c + third))
        return damping * (damping * (c + first / 6) + (second + third) / 3) + fourth / 6

    orbit = iterate(lambda c: iterate(step, c, steps), start, frames - 1, orbit=True)
    return synthesised(jnp.moveaxis(orbit, 0, -1), onto).transpose(2, 3, 0, 1)
