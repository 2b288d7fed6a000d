"""Sound in a medium with random inclusions: a pulse in time, and a source of one frequency."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from jaxtyping import Complex, Float, PRNGKeyArray

from .._host import cores
from .._random import host_generator, require_key
from ..spaces import Grid, Pairs
from ._periodic import check_sizes

_MODES, _MOST_RESOLUTION = 32, 512
# The speed of sound in an inclusion, and the deviations of a random field from which there is one.
_SLOW, _LEVEL = 0.6, 0.4
_PULSE_RADIUS, _TIME, _COURANT = 0.07, 0.4, 0.4
# Four wavelengths fit across the square, and the medium changes their number by up to this share.
_WAVE_NUMBER, _CONTRAST = 8 * math.pi, 0.25

Plane = Float[np.ndarray, "n n"]


def waves(samples: int, resolution: int, *, key: PRNGKeyArray) -> Pairs:
    """(c, u(0)) ↦ u(0.4) for ∂ₜ²u = c² Δu, inside the reflecting walls of the unit square.

    u(0) is a pulse at rest in a random place. The speed c is 1, or 0.6 in random inclusions. A key
    gives the same media and pulses at every resolution.
    """
    grid, generator = _square(samples, resolution, key)

    def draw() -> np.ndarray:
        speed = np.where(_random_field(grid, generator) > _LEVEL, _SLOW, 1)
        offsets = (grid.points - generator.uniform(0.2, 0.8, 2)) / _PULSE_RADIUS
        squares = np.sum(offsets**2, axis=-1)
        return np.stack([speed, (1 - squares) * np.exp(-squares)], axis=-1).astype(np.float32)

    x = np.stack([draw() for _ in range(samples)])
    y = [solve_waves(both[..., 0], both[..., 1], _TIME).astype(np.float32) for both in x]
    return Pairs(x, np.stack(y), grid, input_channels="last")


def helmholtz(samples: int, resolution: int, *, key: PRNGKeyArray) -> Pairs:
    """n ↦ u, the wave that a medium of refractive index n scatters: see `solve_helmholtz`.

    The wave number is 8π, and n = 1 + tanh(g) / 4 for a smooth Gaussian field g. The target's
    channels are the real and imaginary parts. A key gives the same media at every resolution.
    """
    grid, generator = _square(samples, resolution, key)
    x = [1 + _CONTRAST * np.tanh(_random_field(grid, generator)) for _ in range(samples)]

    def parts(index: Plane) -> np.ndarray:
        u = solve_helmholtz(index, _WAVE_NUMBER)
        return np.stack([np.real(u), np.imag(u)], axis=-1).astype(np.float32)

    with ThreadPoolExecutor(cores()) as pool:
        y = np.stack(list(pool.map(parts, x)))
    return Pairs(np.array(x, np.float32), y, grid, target_channels="last")


def solve_waves(speed: Plane, start: Plane, time: float) -> Plane:
    """u(time) from u(0) = `start` at rest, at the cell centres of the unit square. Second order."""
    size = len(start)
    steps = max(1, math.ceil(time * size * speed.max() / _COURANT))
    factor = (speed * size * time / steps) ** 2

    def push(u: Plane) -> Plane:
        wide = np.pad(u, 1, "edge")
        around = wide[2:, 1:-1] + wide[:-2, 1:-1] + wide[1:-1, 2:] + wide[1:-1, :-2]
        return factor * (around - 4 * u)

    before, now = start, start + push(start) / 2
    for _ in range(steps - 1):
        before, now = now, 2 * now - before + push(now)
    return now


def solve_helmholtz(index: Plane, k: float) -> Complex[np.ndarray, "n n"]:
    """Solve Δu + k²n²u = k²(1 − n²) exp(ikx) at the cell centres of the unit square.

    The boundary absorbs: ∂u/∂ν = iku there. The scheme is second order.
    """
    from scipy import sparse
    from scipy.sparse.linalg import splu

    size, squares = len(index), np.asarray(index, float) ** 2
    diagonal = np.full(size, -2, complex)
    diagonal[[0, -1]] += (2 * size + 1j * k) / (2 * size - 1j * k)  # the value beyond each end
    ones = np.ones(size - 1)
    line = sparse.diags_array([ones, diagonal, ones], offsets=[-1, 0, 1]) * size**2  # pyright: ignore
    matrix = sparse.kronsum(line, line) + sparse.diags_array(k**2 * squares.ravel())
    incident = np.exp(1j * k * (np.arange(size) + 0.5) / size)[:, None]
    source = k**2 * (1 - squares) * incident
    solver = splu(sparse.csc_array(matrix), permc_spec="MMD_AT_PLUS_A")
    return solver.solve(source.ravel()).reshape(size, size)


def _square(samples: int, resolution: int, key: PRNGKeyArray) -> tuple[Grid, np.random.Generator]:
    check_sizes(samples, resolution, 3, 2, _MOST_RESOLUTION)
    require_key(key)
    return Grid(resolution, resolution, layout="centred"), host_generator(key)


def _random_field(grid: Grid, generator: np.random.Generator) -> Plane:
    """Gaussian, with covariance (−Δ + 16π²)⁻³ on cosines, less its mean, at unit variance."""
    k = np.arange(_MODES)
    deviations = (k[:, None] ** 2 + k**2 + 16.0) ** -1.5
    deviations[0, 0] = 0
    cosines = np.cos(np.pi * np.outer(grid.axes[0].points, k)) * np.where(k, 2**0.5, 1)
    coefficients = generator.standard_normal(deviations.shape) * deviations
    return cosines @ coefficients @ cosines.T / np.linalg.norm(deviations)
