"""Completing training functions that have gaps, with draws that keep their roughness.

An interpolant is smoother than what it replaces, and a model would learn that. So the gaps are
drawn from a Gaussian, given each function's observed values. The Gaussian is fitted to the
completed functions in turn, which is the stochastic EM algorithm.
"""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.sparse.linalg import cg
from jaxtyping import Array, Float, Int, PRNGKeyArray

from .._host import in_chunks, spread
from ..spaces import AbstractBasis, Domain, Grid, fill_gaps
from ..spaces._pod import principal_axes
from ._modes import all_waves, energies

# The rounds of the EM algorithm, and the iterations of conjugate gradients in each draw.
_ROUNDS = 12
_ITERATIONS = 48
# The Gaussian has at most this many principal components, and one for each so many samples.
_RANK, _SAMPLES_PER_COMPONENT = 64, 4
# It is fitted to about this many values, but at least this many samples.
_MOST_VALUES, _FEWEST_SAMPLES = 2**19, 256
# This many complete functions make a better start than interpolants do.
_ENOUGH_COMPLETE = 8
# Observed values are met to within this share of the variance, which keeps float32 stable.
_NUGGET = 1e-6

Fields = Float[np.ndarray, "samples *grid channels"]


class _Gaussian(NamedTuple):
    """A mean that is linear in some regressors, principal components, and a remainder.

    The remainder is independent in each of the `waves` or, with none, at each node.
    """

    waves: AbstractBasis | None
    slopes: Float[np.ndarray, "regressors values"]
    components: Float[np.ndarray, "values rank"]
    remainder: np.ndarray
    nugget: np.ndarray


def completed(
    fields: Fields,
    domain: Domain,
    regressors: Float[np.ndarray, "samples size"],
    training: Int[np.ndarray, " training"],
    key: PRNGKeyArray,
) -> Fields:
    """Standardised fields with no NaN. `regressors` are numbers that their mean may depend on.

    The Gaussian is fitted to the `training` rows alone, so they learn nothing from the others.
    """
    regressors = np.column_stack([np.ones(len(fields)), regressors]).astype(fields.dtype)
    # Training says nothing about these places, so any smooth values will do.
    never_observed = np.isnan(fields[training]).all(axis=0)
    if never_observed.any():
        fields = np.where(never_observed, _interpolated(fields, domain), fields)
    if not np.isnan(fields).any():
        return fields
    *keys, last_key = jax.random.split(key, _ROUNDS + 1)
    gaussian = _estimated(fields[training], regressors[training], domain, keys)
    return _drawn(gaussian, fields, regressors, domain, last_key)


def _estimated(
    fields: Fields, regressors: np.ndarray, domain: Domain, keys: list[PRNGKeyArray]
) -> _Gaussian:
    """The Gaussian of functions with gaps, after a round of the EM algorithm for each key."""
    is_complete = ~np.isnan(fields).reshape(len(fields), -1).any(axis=1)
    some = spread(len(fields), max(_MOST_VALUES // fields[0].size, _FEWEST_SAMPLES))
    if is_complete.sum() >= _ENOUGH_COMPLETE:
        first = np.flatnonzero(is_complete)[: len(some)]
        gaussian = _fitted(fields[first], regressors[first], domain)
        some = np.union1d(some, first)
    else:
        gaussian = _fitted(_interpolated(fields[some], domain), regressors[some], domain)
    for key in keys:
        drawn = _drawn(gaussian, fields[some], regressors[some], domain, key)
        gaussian = _fitted(drawn, regressors[some], domain)
    return gaussian


def _interpolated(fields: Fields, domain: Domain) -> Fields:
    return in_chunks(lambda part: _filled(part, domain), fields, 2**20 // fields[0].size)


@eqx.filter_jit
def _filled(fields: Array, domain: Domain) -> Array:
    return jax.vmap(lambda u: fill_gaps(u, domain))(fields)


def _fitted(fields: Fields, regressors: np.ndarray, domain: Domain) -> _Gaussian:
    rows = fields.reshape(len(fields), -1).astype(float)
    most = len(fields) // _SAMPLES_PER_COMPONENT
    used = regressors[:, : 1 + most // 2].astype(float)
    slopes = np.zeros((regressors.shape[1], rows.shape[1]))
    slopes[: used.shape[1]] = np.linalg.lstsq(used, rows)[0]
    rows -= regressors @ slopes
    axes, variances = principal_axes(rows, min(_RANK, most))
    rest = (rows - rows @ axes @ axes.T).reshape(fields.shape).astype(fields.dtype)
    waves, remainder = None, np.mean(rest**2, axis=0)
    if isinstance(domain, Grid):
        waves = all_waves(domain)
        remainder = energies(waves, rest, domain)
    # With one rank in every round, the draws compile once.
    components = np.pad(axes * np.sqrt(variances), [(0, 0), (0, _RANK - len(variances))])
    nugget = np.asarray(_NUGGET * np.mean(rows**2) + 1e-20)
    arrays = slopes, components, remainder, nugget
    return _Gaussian(waves, *(a.astype(fields.dtype) for a in arrays))


def _drawn(
    gaussian: _Gaussian, fields: Fields, regressors: np.ndarray, domain: Domain, key: PRNGKeyArray
) -> Fields:
    rows = fields, regressors, np.arange(len(fields))
    chunk = min(256, 2**18 // fields[0].size)
    return in_chunks(lambda part: _draws(gaussian, domain, key, *part), rows, chunk)


@eqx.filter_jit
@jax.default_matmul_precision("highest")
def _draws(
    gaussian: _Gaussian,
    domain: Domain,
    key: PRNGKeyArray,
    fields: Array,
    regressors: Array,
    numbers: Array,
) -> Array:
    """A draw from the Gaussian, corrected by kriging to meet the observed values."""

    def coloured(leading: Array, others: Array) -> Array:
        rest = jnp.sqrt(gaussian.remainder) * others
        if gaussian.waves is not None and isinstance(domain, Grid):
            rest = gaussian.waves.synthesise(rest, domain)
        return jnp.reshape(gaussian.components @ leading, rest.shape) + rest

    def draw(u: Array, own: Array, number: Array) -> Array:
        keys, seen = jax.random.split(jax.random.fold_in(key, number)), ~jnp.isnan(u)
        shapes = (_RANK,), gaussian.remainder.shape
        normal = (jax.random.normal(k, s, u.dtype) for k, s in zip(keys, shapes, strict=True))
        variation, transposed = jax.vjp(coloured, *normal)
        prior = (own @ gaussian.slopes).reshape(u.shape) + variation
        covariance = lambda x: coloured(*transposed(x))
        among_seen = lambda x: seen * covariance(seen * x) + gaussian.nugget * x
        weights = cg(among_seen, jnp.where(seen, u - prior, 0), maxiter=_ITERATIONS)[0]
        guess = prior + covariance(weights)
        # The solver leaves the finest scales for last, and interpolation makes up what it misses.
        return jnp.where(seen, u, guess + fill_gaps(u - guess, domain))

    return jax.vmap(draw)(fields, regressors, numbers)
