"""A model's posterior under evidence, by sequential Monte Carlo."""

import warnings
from typing import TYPE_CHECKING, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, PRNGKeyArray, Scalar

from .._errors import InputError
from ._denoisers import Conditions
from ._guidance import AbstractEvidence
from ._process import Coefficients
from ._smc import SMC

if TYPE_CHECKING:
    from ._model import Diffusion

# Samples fit n observations if their χ² is within this many of its deviations, √(2n), of n.
_DEVIATIONS = 5


class Posterior(NamedTuple):
    coefficients: Coefficients
    mixed: Bool[Array, ""]
    misfit: Scalar
    """−2 times the mean log-density: for Gaussian errors, χ²."""


@eqx.filter_jit
def posterior(
    model: "Diffusion",
    key: PRNGKeyArray,
    count: int,
    given: Conditions,
    evidence: AbstractEvidence,
    smc: SMC,
) -> Posterior:
    shape, keys = model.modes.variances.shape, jax.random.split(key)
    chunk = model.denoiser.chunk(model.modes)
    evaluations = smc.evaluations or model.default_evaluations
    transport = lambda z: model.transport(z.reshape(-1, *shape), given, evaluations)
    log_likelihood = lambda z: jax.vmap(evidence.log_density)(transport(z))
    run = smc(log_likelihood, model.modes.variances.size, count, chunk, keys[0])
    # In random order, so that any part of the samples is as good as any other.
    chosen = jax.random.permutation(keys[1], len(run.particles.z))[:count]
    coefficients = jax.lax.map(lambda z: transport(z)[0], run.particles.z[chosen], batch_size=chunk)
    values = run.particles.log_likelihood
    misfit = jnp.where(run.reached, -2 * jnp.mean(values), jnp.inf)
    return Posterior(coefficients, run.mixed, misfit)


def check_posterior(found: Posterior, evidence: AbstractEvidence) -> None:
    """Refuse particles that the evidence never reached, and warn of doubtful ones."""
    if not jnp.isfinite(found.misfit):
        raise InputError(
            "The log-likelihood or its gradient is not finite for any sample, so the evidence says "
            "nothing. Make it smooth, and keep it from places where the samples are NaN."
        )
    count, problem = evidence.degrees_of_freedom, None
    if count and not found.misfit <= count + _DEVIATIONS * (2 * count) ** 0.5:
        problem = (
            f"The samples miss the observations by {(found.misfit / count) ** 0.5:.3g} times their "
            "noise, so they are too sure of themselves. Check the values and the noise. If an "
            "operator's own error matters, give --held-out (`held_out=` in Python)."
        )
    elif not found.mixed:
        problem = (
            "The particles could hardly move, so the samples are too much alike. The evidence may "
            "be too sharp, or not smooth; give a larger noise."
        )
    if problem:
        warnings.warn(problem, stacklevel=6)
