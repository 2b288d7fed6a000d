"""Euler's equations of gas dynamics on the unit torus, by finite volumes."""

import math
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import optimization_barrier
from jaxtyping import Array, Float, PRNGKeyArray

from .._host import cores
from .._random import host_generator, require_key
from ..spaces import Grid, Pairs
from ._periodic import check_sizes

_GAMMA, _TIME, _MOST_RESOLUTION = 1.4, 0.2, 512
# The ranges of density, of both velocities and of pressure in the initial states.
_LEAST, _MOST = np.array([0.5, -0.5, -0.5, 0.3]), np.array([1.3, 0.5, 0.5, 1.0])
# In a step, the fastest wave of the initial state crosses this share of a cell.
_COURANT = 0.4

Gas = Float[Array, "4 nx ny"]


def shocks(samples: int, resolution: int, *, key: PRNGKeyArray) -> Pairs:
    """A gas on the unit torus, from four constant states to the shocks and contacts at time 0.2.

    The channels on both sides are density, the two velocities and pressure. The states fill four
    rectangles of random sizes and places. A key gives the same states at every resolution, but a
    finer grid has sharper shocks.
    """
    check_sizes(samples, resolution, 8, 2, _MOST_RESOLUTION)
    require_key(key)
    generator, places = host_generator(key), np.arange(resolution) / resolution

    def draw() -> np.ndarray:
        states = generator.uniform(_LEAST, _MOST, (2, 2, 4))
        starts, lengths = generator.random(2), generator.uniform(0.25, 0.75, 2)
        across, up = ((places - starts[:, None]) % 1 < lengths[:, None]).astype(int)
        return states[across[:, None], up[None]].astype(np.float32)

    x = np.stack([draw() for _ in range(samples)])
    with ThreadPoolExecutor(cores()) as pool:
        y = np.stack(list(pool.map(lambda start: solve_euler(start, _TIME), x)))
    grid = Grid(resolution, resolution, layout="periodic")
    return Pairs(x, y, grid, input_channels="last", target_channels="last")


def solve_euler(start: Float[np.ndarray, "nx ny 4"], time: float) -> Float[np.ndarray, "nx ny 4"]:
    """Density, both velocities and pressure after `time`, for an ideal gas with γ = 1.4.

    The scheme is second order: van Leer's slopes, Rusanov's flux and Heun's method.
    """
    density, *velocities, pressure = np.moveaxis(start, -1, 0)
    fastest = np.max(np.abs(velocities).max(axis=0) + np.sqrt(_GAMMA * pressure / density))
    steps = max(1, math.ceil(time * fastest * max(start.shape[:2]) / _COURANT))
    return np.asarray(_advance(start.astype(np.float32), np.float32(time / steps), steps))


@jax.jit
def _advance(start: Array, dt: Array, steps: Array) -> Array:
    def heun(_: Array, conserved: Gas) -> Gas:
        middle = conserved + dt * _rate(conserved)
        return (conserved + middle + dt * _rate(middle)) / 2

    end = jax.lax.fori_loop(0, steps, heun, _conserved(jnp.moveaxis(start, -1, 0)))
    return jnp.moveaxis(_primitive(end), 0, -1)


def _conserved(gas: Gas) -> Gas:
    density, u, v, pressure = gas
    energy = pressure / (_GAMMA - 1) + density * (u**2 + v**2) / 2
    return jnp.stack([density, density * u, density * v, energy])


def _primitive(conserved: Gas) -> Gas:
    density, energy = conserved[0], conserved[3]
    u, v = conserved[1] / density, conserved[2] / density
    return jnp.stack([density, u, v, (_GAMMA - 1) * (energy - density * (u**2 + v**2) / 2)])


def _rate(conserved: Gas) -> Gas:
    """The barriers keep the compiler from working out each stage anew for every use of it."""
    gas, rate = optimization_barrier(_primitive(conserved)), jnp.zeros_like(conserved)
    for axis in (1, 2):
        slope = _limited(gas - jnp.roll(gas, 1, axis), jnp.roll(gas, -1, axis) - gas)
        left, right = optimization_barrier((gas + slope / 2, jnp.roll(gas - slope / 2, -1, axis)))
        speed = jnp.maximum(_speed(left, axis), _speed(right, axis))[None]
        jump = _conserved(right) - _conserved(left)
        flux = (_flux(left, axis) + _flux(right, axis) - speed * jump) / 2
        rate -= (flux - jnp.roll(flux, 1, axis)) * gas.shape[axis]
    return rate


def _limited(behind: Gas, ahead: Gas) -> Gas:
    """The harmonic mean of two differences, or zero at an extremum."""
    agree = behind * ahead > 0
    return jnp.where(agree, 2 * behind * ahead / jnp.where(agree, behind + ahead, 1), 0)


def _speed(gas: Gas, axis: int) -> Float[Array, "nx ny"]:
    return jnp.abs(gas[axis]) + jnp.sqrt(_GAMMA * gas[3] / gas[0])


def _flux(gas: Gas, axis: int) -> Gas:
    velocity, pressure = gas[axis], gas[3]
    carried = list(_conserved(gas) * velocity[None])
    carried[axis] += pressure
    carried[3] += pressure * velocity
    return jnp.stack(carried)
