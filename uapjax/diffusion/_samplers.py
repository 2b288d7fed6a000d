"""Samplers, each one compiled loop over the noise levels."""

import abc
from collections.abc import Callable
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from .._errors import require_positive
from .._types import Keys
from ..composition import iterate
from ._process import HIGHEST, LOWEST, Coefficients, Process

# With this many evaluations, `Flow` errs less than a trained denoiser does.
MANY = 32


class AbstractSampler(eqx.Module):
    """A way from noise to samples, through `levels` noise levels from `highest` to `lowest`."""

    levels: int = eqx.field(static=True)
    highest: float = eqx.field(static=True, default=HIGHEST, kw_only=True)
    lowest: float = eqx.field(static=True, default=LOWEST, kw_only=True)

    def __check_init__(self) -> None:
        require_positive(levels=self.levels, highest=self.highest, lowest=self.lowest)

    @property
    def sigmas(self) -> Array:
        """The levels in geometric steps, then zero."""
        return jnp.asarray(np.r_[np.geomspace(self.highest, self.lowest, self.levels), 0])

    @abc.abstractmethod
    def __call__(self, process: Process, keys: Keys) -> Coefficients:
        """One sample for each key."""


def _normal(process: Process, keys: Keys, i: Array | int) -> Coefficients:
    shape = process.variances.shape[1:]
    return jax.vmap(lambda key: jax.random.normal(jax.random.fold_in(key, i), shape))(keys)


def first_noise(process: Process, keys: Keys) -> Coefficients:
    """The standard normal w that each key starts from, however many evaluations follow."""
    return _normal(process, keys, 0)


def _counted(step: Callable[[Array, PyTree], PyTree], state: PyTree, n: int) -> PyTree:
    return iterate(lambda c: (c[0] + 1, step(*c)), (jnp.zeros((), int), state), n)[1]


class Flow(AbstractSampler):
    """The probability-flow equation dv/dσ = (v − E[u | v]) / σ, to second order.

    It is solved for v / deviation against the angle θ, by Adams-Bashforth steps, at one evaluation
    per level. In those variables the Gaussian part of the data stands still, and costs no error.
    """

    levels: int = eqx.field(static=True, default=MANY)

    @classmethod
    def within(cls, evaluations: int) -> Self:
        """Under 16 evaluations, the levels keep to the middle of the range, which matters most."""
        highest, lowest = min(HIGHEST, 2.5 * evaluations), max(LOWEST, evaluations**-2.0)
        return cls(evaluations, highest=highest, lowest=lowest)

    def __call__(self, process: Process, keys: Keys) -> Coefficients:
        return jnp.sqrt(process.variances) * self.carry(process, first_noise(process, keys))

    def carry(
        self, process: Process, w: Coefficients, first: int | Array = 0, *, orbit: bool = False
    ) -> Array:
        """From w at the `first` level to u/√s. With `orbit`, w at each level on the way."""
        sigmas, root = self.sigmas, jnp.sqrt(process.variances)

        def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
            i, w, last_slope, last_stride = state
            angle = process.angle(sigmas[i])
            u = process.denoise(w * process.deviation(sigmas[i]), sigmas[i])
            slope = (jnp.cos(angle) * w - u / root) / jnp.sin(angle)
            stride = process.angle(sigmas[i + 1]) - angle
            # The ratio is capped for the last stride, which goes all the way to zero.
            ratio = jnp.minimum(stride / jnp.where(last_stride < 0, last_stride, -jnp.inf), 2)
            return i + 1, w + stride * (slope + ratio / 2 * (slope - last_slope)), slope, stride

        start = jnp.asarray(first, int), w, jnp.zeros_like(w), jnp.zeros_like(root)
        return iterate(step, start, self.levels - first, orbit=orbit)[1]


class ReverseSDE(AbstractSampler):
    """Ancestral steps of the reverse-time equation, with a variance exact for Gaussians."""

    levels: int = eqx.field(static=True, default=256)

    def __call__(self, process: Process, keys: Keys) -> Coefficients:
        sigmas = self.sigmas

        def step(i: Array, v: Array) -> Array:
            u, kept = process.denoise(v, sigmas[i]), (sigmas[i + 1] / sigmas[i]) ** 2
            uncertainty = process.uncertainty(sigmas[i])
            variance = sigmas[i + 1] ** 2 * process.noise + (1 - kept) * uncertainty
            kick = jnp.sqrt((1 - kept) * variance) * _normal(process, keys, i + 1)
            return u + kept * (v - u) + kick

        return _counted(step, process.deviation(sigmas[0]) * _normal(process, keys, 0), self.levels)


class Langevin(AbstractSampler):
    """Annealed Langevin dynamics: `steps` times v ← v + hF + √(2h) ξ at each level.

    F = (E[u | v] − v) / σ² and h = rate · σ². A rate below 2 is stable at every resolution, and a
    smaller one is less biased. The result is the last state, which still has the lowest noise.
    """

    levels: int = eqx.field(static=True, default=50)
    steps: int = eqx.field(static=True, default=5)
    rate: float = eqx.field(static=True, default=0.4)

    def __call__(self, process: Process, keys: Keys) -> Coefficients:
        sigmas, root = self.sigmas, jnp.sqrt(process.noise)

        def step(i: Array, v: Array) -> Array:
            sigma = sigmas[i // self.steps]
            kick = (2 * self.rate) ** 0.5 * sigma * root * _normal(process, keys, i + 1)
            return v + self.rate * (process.denoise(v, sigma) - v) + kick

        return _counted(
            step, sigmas[0] * root * _normal(process, keys, 0), self.levels * self.steps
        )
