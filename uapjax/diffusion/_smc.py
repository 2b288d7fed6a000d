"""Sequential Monte Carlo on the noise that a model turns into samples.

That noise z is standard normal, so the posterior is N(z; 0, I) · likelihood(sample(z)). Particles
pass from the prior to it through the powers β of the likelihood from 0 to 1. At each they are
weighed, resampled, and moved by Hamiltonian Monte Carlo.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Scalar

from .._errors import require_counts

# Each rise of β leaves this effective share of the particles.
_EFFECTIVE_SHARE = 0.5
# The logarithm of each rise is found by this many bisections, and is at least this.
_BISECTIONS = 24
_LEAST_LOG_RISE = -30.0
_MOST_STAGES = 200
# The stages at β = 1 that follow the last resampling, so that its copies drift apart.
_LAST_STAGES = 2
# A trajectory turns through about this angle, in at most this many steps.
_TURN, _MOST_STEPS = 1.3, 24
# The length of a step adapts so that about this share of the moves is accepted.
_ACCEPTANCE = 0.7
# The count of particles is a multiple of this, so that they divide into halves and chunks.
_MULTIPLE = 32


class Particles(NamedTuple):
    z: Float[Array, "particles size"]
    log_likelihood: Float[Array, " particles"]
    gradient: Float[Array, "particles size"]


class Run(NamedTuple):
    """Where the particles stand. They have reached the posterior if `beta` is 1."""

    particles: Particles
    beta: Scalar
    stages: Int[Array, ""]
    last_stages: Int[Array, ""]
    stride: Scalar
    acceptance: Scalar

    @property
    def reached(self) -> Bool[Array, ""]:
        """Whether any particle has a finite log-likelihood and gradient."""
        values = self.particles.log_likelihood
        return jnp.any(values > _lowest(values))

    @property
    def mixed(self) -> Bool[Array, ""]:
        """Whether the last moves went far enough to give particles that differ."""
        return (self.beta >= 1) & (self.acceptance * self.stride * _MOST_STEPS > _TURN / 10)


LogLikelihood = Callable[[Array], Array]
"""From a batch of flattened z to each one's log-likelihood."""


class SMC(eqx.Module):
    """Sequential Monte Carlo. With more `particles`, its samples converge to the posterior.

    There are always at least as many particles as samples. Each particle is moved `moves` times at
    each power of the likelihood. `evaluations` is how often the network runs for one sample of the
    prior; by default, as often as for the model's own samples.
    """

    particles: int = eqx.field(static=True, default=256)
    moves: int = eqx.field(static=True, default=2)
    evaluations: int | None = eqx.field(static=True, default=None)

    def __check_init__(self) -> None:
        require_counts(particles=self.particles, moves=self.moves)
        if self.evaluations is not None:
            require_counts(evaluations=self.evaluations)

    @jax.default_matmul_precision("highest")
    def __call__(
        self, log_likelihood: LogLikelihood, size: int, count: int, chunk: int, key: PRNGKeyArray
    ) -> Run:
        """At least `count` particles of `size` numbers, evaluated at most `chunk` at a time."""
        count = _MULTIPLE * math.ceil(max(count, self.particles) / _MULTIPLE)
        keys = jax.random.split(key)
        evaluate = _with_gradients(log_likelihood, count, chunk)

        def stage(run: Run) -> Run:
            own = jax.random.split(jax.random.fold_in(keys[0], run.stages), 1 + self.moves)
            beta = _next_beta(run.particles.log_likelihood, run.beta)
            chosen = _resampled((beta - run.beta) * run.particles.log_likelihood, own[0])
            run = run._replace(
                particles=jax.tree.map(lambda a: a[chosen], run.particles),
                beta=beta,
                stages=run.stages + 1,
                last_stages=run.last_stages + (beta >= 1),
            )
            return lax.scan(lambda run, key: (_move(run, evaluate, key), None), run, own[1:])[0]

        first, zero = evaluate(jax.random.normal(keys[1], (count, size))), jnp.zeros(())
        start = Run(first, zero, zero.astype(int), zero.astype(int), zero + _TURN / 2, zero)
        going = lambda run: (run.last_stages < _LAST_STAGES) & (run.stages < _MOST_STAGES)
        return lax.while_loop(going, stage, start)


def _lowest(values: Array) -> float:
    """Stands for a log-likelihood that is not finite. Zero times it is still zero."""
    return float(jnp.finfo(values.dtype).min / 4)


def _with_gradients(
    log_likelihood: LogLikelihood, count: int, most: int
) -> Callable[[Array], Particles]:
    chunk = max(size for size in range(1, min(most, count) + 1) if count % size == 0)

    def some(z: Array) -> Particles:
        values, pull_back = jax.vjp(log_likelihood, z)
        (gradient,) = pull_back(jnp.ones_like(values))
        usable = jnp.isfinite(values) & jnp.isfinite(gradient).all(axis=1)
        return Particles(
            z, jnp.where(usable, values, _lowest(values)), jnp.where(usable[:, None], gradient, 0)
        )

    def evaluate(z: Array) -> Particles:
        found = lax.map(some, z.reshape(-1, chunk, z.shape[1]))
        return jax.tree.map(lambda a: a.reshape(count, *a.shape[2:]), found)

    return evaluate


def _next_beta(log_likelihood: Array, beta: Scalar) -> Scalar:
    def keeps_enough(log_rise: Scalar) -> Array:
        weights = jax.nn.softmax(jnp.exp(log_rise) * log_likelihood)
        return 1 / jnp.sum(weights**2) >= _EFFECTIVE_SHARE * len(weights)

    def bisect(_: Array, ends: tuple[Scalar, Scalar]) -> tuple[Scalar, Scalar]:
        middle = (ends[0] + ends[1]) / 2
        enough = keeps_enough(middle)
        return jnp.where(enough, middle, ends[0]), jnp.where(enough, ends[1], middle)

    ends = jnp.full_like(beta, _LEAST_LOG_RISE), jnp.full_like(beta, 0.1)
    return jnp.minimum(beta + jnp.exp(lax.fori_loop(0, _BISECTIONS, bisect, ends)[0]), 1)


def _resampled(log_weights: Array, key: PRNGKeyArray) -> Int[Array, " particles"]:
    """Systematic resampling. Copies end up side by side, and so mostly in one half."""
    count = len(log_weights)
    marks = (jnp.arange(count) + jax.random.uniform(key)) / count
    return jnp.minimum(jnp.searchsorted(jnp.cumsum(jax.nn.softmax(log_weights)), marks), count - 1)


class _Gaussians(NamedTuple):
    """For each half of the particles, a Gaussian that is near their distribution.

    It differs from the prior along a few orthonormal `directions`, where it has a `centre` and
    `deviations`. It comes from the other half, so that a move leaves the distribution unchanged.
    """

    directions: Float[Array, "2 rank size"]
    centre: Float[Array, "2 1 size"]
    deviations: Float[Array, "2 1 rank"]

    @classmethod
    def of(cls, particles: Particles, beta: Scalar) -> Self:
        """Where a likelihood has curvature λ, its gradient has the variance λ² / (1 + λ)."""
        z, pulls = (_halves(a)[::-1] for a in (particles.z, beta * particles.gradient))
        pulls = (pulls - pulls.mean(axis=1, keepdims=True)) / np.sqrt(pulls.shape[1])
        _, spreads, directions = lax.map(lambda a: jnp.linalg.svd(a, full_matrices=False), pulls)
        curvatures = (spreads * (spreads + jnp.sqrt(spreads**2 + 4)) / 2)[:, None]
        centre = z.mean(axis=1, keepdims=True) @ directions.mT @ directions
        return cls(directions, centre, lax.rsqrt(1 + curvatures))

    def scaled(self, x: Float[Array, "particles size"], power: int) -> Array:
        """x times this power of the square root of the covariance."""
        along = (_halves(x) @ self.directions.mT) * (self.deviations**power - 1)
        return x + (along @ self.directions).reshape(x.shape)

    def whitened(self, z: Array) -> Array:
        return self.scaled((_halves(z) - self.centre).reshape(z.shape), -1)

    def coloured(self, y: Array) -> Array:
        return (_halves(self.scaled(y, 1)) + self.centre).reshape(y.shape)


def _halves(x: Array) -> Array:
    return x.reshape(2, -1, x.shape[1])


def _move(run: Run, evaluate: Callable[[Array], Particles], key: PRNGKeyArray) -> Run:
    """One Hamiltonian trajectory for each particle, accepted or not by Metropolis's rule.

    The Gaussian's part of the motion is a rotation, which is exact. So only the rest limits the
    length of a step, however many modes there are.
    """
    keys, old = jax.random.split(key, 3), run.particles
    gaussians, count = _Gaussians.of(old, run.beta), len(old.z)
    steps = jnp.clip(jnp.ceil(_TURN / run.stride), 1, _MOST_STEPS).astype(int)
    # Some take shorter steps, which get them out of places where the posterior is stiff.
    angle = run.stride * jax.random.uniform(keys[0], (count, 1), minval=0.4, maxval=1.2)

    def kick(particles: Particles, y: Array) -> Array:
        return angle / 2 * (y - gaussians.scaled(particles.z - run.beta * particles.gradient, 1))

    def step(_: Array, state: tuple[Particles, Array, Array]) -> tuple[Particles, Array, Array]:
        particles, y, p = state
        p = p + kick(particles, y)
        y, p = jnp.cos(angle) * y + jnp.sin(angle) * p, jnp.cos(angle) * p - jnp.sin(angle) * y
        particles = evaluate(gaussians.coloured(y))
        return particles, y, p + kick(particles, y)

    momentum = jax.random.normal(keys[1], old.z.shape)
    new, _, last = lax.fori_loop(0, steps, step, (old, gaussians.whitened(old.z), momentum))
    gain = run.beta * (new.log_likelihood - old.log_likelihood)
    gain += jnp.sum(old.z**2 - new.z**2 + momentum**2 - last**2, axis=1) / 2
    accepted = jnp.log(jax.random.uniform(keys[2], (count,))) < gain
    choose = lambda a, b: jnp.where(jnp.expand_dims(accepted, range(1, a.ndim)), a, b)
    acceptance = accepted.mean(dtype=run.stride.dtype)
    return run._replace(
        particles=jax.tree.map(choose, new, old),
        stride=jnp.minimum(run.stride * jnp.exp(1.5 * (acceptance - _ACCEPTANCE)), _TURN),
        acceptance=acceptance,
    )
