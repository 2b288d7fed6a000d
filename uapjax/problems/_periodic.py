"""Random periodic fields, and their evolution by an exponax stepper."""

import functools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from .._errors import InputError, require_counts
from .._host import cores, require_memory
from .._random import host_generator
from ..composition import iterate

if TYPE_CHECKING:
    from exponax import BaseStepper

# The most bytes that each value takes while the trajectories are made and checked.
_PER_VALUE = 8
# Points solved at once: few enough to stay in cache.
_CHUNK_POINTS = 2**14


class Law(NamedTuple):
    """Gaussian fields of mean zero with covariance scale (−Δ + shift)^−power on the unit torus.

    They have the frequencies below `points` / 2 on each axis.
    """

    scale: float
    shift: float
    power: float
    points: int
    ndim: int = 1

    def draw(self, generator: np.random.Generator, count: int) -> Float[np.ndarray, "count *grid"]:
        k = np.fft.fftfreq(self.points, 1 / self.points)
        squares = np.where(2 * np.abs(k) < self.points, (2 * np.pi * k) ** 2, np.inf)
        laplacian = functools.reduce(np.add.outer, [squares] * self.ndim)
        kept = (laplacian > 0) & np.isfinite(laplacian)
        variances = kept * self.scale / (laplacian + self.shift) ** self.power
        axes = tuple(range(1, self.ndim + 1))
        noise = np.fft.fftn(generator.standard_normal((count, *laplacian.shape)), axes=axes)
        return np.fft.ifftn(noise * np.sqrt(variances * laplacian.size), axes=axes).real


class Solver(NamedTuple):
    """`build(points, step)` gives an exponax stepper, which takes `steps` to cover `dt`."""

    build: Callable[[int, float], "BaseStepper"]
    points: int
    dt: float
    steps: int
    unresolved: float = 1e-3
    """The most that the finest waves of a state may add to it, relative to its norm."""

    def refined(self, factor: int) -> "Solver":
        return self._replace(points=self.points * factor, steps=self.steps * factor)

    def solve(
        self, u: Float[Array, "batch *grid"], frames: int, skipped: int
    ) -> Float[Array, "batch frames *grid"]:
        """The states at times `skipped` dt, (`skipped` + 1) dt, …"""
        axes = tuple(range(-u.ndim + 1, 0))
        with jax.numpy_rank_promotion("allow"):
            step = jax.vmap(self.build(self.points, self.dt / self.steps).step_fourier)
            start = iterate(step, jnp.fft.rfftn(u[:, None], axes=axes), skipped * self.steps)
            orbit = iterate(lambda v: iterate(step, v, self.steps), start, frames - 1, orbit=True)
        return jnp.fft.irfftn(orbit[:, :, 0], u.shape[1:], axes).swapaxes(0, 1)


def resampled(u: np.ndarray, points: int, ndim: int) -> np.ndarray:
    """The values of the trigonometric interpolant at `points` places on each of the last axes."""
    for axis in range(-ndim, 0):
        u = np.moveaxis(u, axis, -1)
        size, stride = u.shape[-1], -(-u.shape[-1] // points)
        if points * stride > size:
            spectrum = np.fft.rfft(u, norm="forward")
            spectrum[..., (size + 1) // 2 :] /= 2  # the highest cosine becomes a pair of waves
            u = np.fft.irfft(spectrum, points * stride, norm="forward")
        u = np.moveaxis(u[..., ::stride], -1, axis)
    return u


def check_sizes(samples: int, resolution: int, frames: int, ndim: int, most: int) -> None:
    """Refuse a request before anything is allocated."""
    require_counts(samples=samples, resolution=resolution, frames=frames)
    if not 2 <= resolution <= most:
        raise InputError(f"This problem takes a resolution from 2 to {most}, not {resolution}.")
    job = f"{samples} samples of {frames} frames at resolution {resolution}"
    require_memory(_PER_VALUE * samples * frames * resolution**ndim, job, "ask for fewer")


def require_between(name: str, value: float, least: float, most: float) -> None:
    if not least <= value <= most:
        raise InputError(f"`{name}` must be from {least:g} to {most:g}, not {value}.")


def initial_states(law: Law, samples: int, chunk: int, key: PRNGKeyArray) -> Iterator[np.ndarray]:
    """Whole chunks of fields. More samples extend the same sequence."""
    generator = host_generator(key)
    return (law.draw(generator, chunk) for _ in range(0, samples, chunk))


def _check_resolved(states: Float[np.ndarray, "count *grid"], most: float) -> None:
    """Too coarse a grid and too long a step both show in the finest waves, before any overflow."""
    with np.errstate(all="ignore"):
        for axis in range(1, states.ndim):
            power = np.abs(np.fft.rfft(states, axis=axis)).swapaxes(1, axis) ** 2
            power = power.reshape(*power.shape[:2], -1).sum(axis=2)
            finest = power[:, states.shape[axis] * 9 // 32 :].sum(axis=1)
            if not np.all(np.isfinite(finest) & (finest <= most**2 * power.sum(axis=1))):
                raise InputError("The solver does not resolve this flow; raise `refinement`.")


def simulate(
    solver: Solver, law: Law, shape: tuple[int, int, int], skipped: int, key: PRNGKeyArray
) -> Float[np.ndarray, "samples frames *grid"]:
    """Trajectories from draws of `law`; `shape` is (samples, frames, resolution)."""
    samples, frames, resolution = shape
    chunk = int(np.clip(_CHUNK_POINTS // solver.points**law.ndim, 1, samples))
    like = jax.ShapeDtypeStruct((chunk, *[solver.points] * law.ndim), np.float32)
    with jax.enable_x64(False):  # so that a key gives the same data under either setting
        solve = jax.jit(lambda u: solver.solve(u, frames, skipped)).lower(like).compile()
    result = np.empty((samples, frames, *[resolution] * law.ndim), np.float32)

    def fill(start: int, initial: np.ndarray) -> None:
        states = np.asarray(solve(initial))[: samples - start]
        _check_resolved(states.reshape(-1, *initial.shape[1:]), solver.unresolved)
        result[start : start + chunk] = resampled(states, resolution, law.ndim)

    draws = initial_states(law, samples, chunk, key)
    draws = (resampled(u, solver.points, law.ndim).astype(np.float32) for u in draws)
    with ThreadPoolExecutor(cores()) as pool:
        list(pool.map(fill, range(0, samples, chunk), draws))
    return result
