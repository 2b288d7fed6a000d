"""Sequential Monte Carlo, and readings of an operator's output, against exact posteriors."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import uapjax as ux
from uapjax import diffusion
from uapjax.diffusion import SMC, _fit

SIZE, NOISE = 12, 0.02
SMOOTHING = np.tril(np.ones((SIZE, SIZE))) / SIZE


def walks(count, seed):
    steps = np.random.default_rng(seed).normal(size=(count, SIZE))
    return (5 + steps.cumsum(axis=1) / 3).astype("f4")


@pytest.fixture(scope="module")
def gaussian():
    """An untrained law samples the Gaussian that is fitted to its data."""
    pairs = diffusion.as_pairs(walks(500, 0), "closed", None, "x")
    law = _fit._build("frechet", pairs, False, None, jax.random.key(0))
    silent = jax.tree.map(jnp.zeros_like, law.denoiser.body)
    return dataclasses.replace(
        law, denoiser=dataclasses.replace(law.denoiser, body=silent), evaluations=1
    )


def exact(matrix, values, errors):
    x = walks(500, 0)
    mean, covariance = x.mean(axis=0), np.cov(x.T, bias=True)
    gain = covariance @ matrix.T @ np.linalg.inv(matrix @ covariance @ matrix.T + errors)
    deviations = np.sqrt(np.diag(covariance - gain @ matrix @ covariance))
    return mean + gain @ (values - matrix @ mean), deviations


def assert_near(samples, mean, deviations):
    np.testing.assert_allclose((samples.mean(axis=0) - mean) / deviations, 0, atol=0.25)
    np.testing.assert_allclose(samples.std(axis=0), deviations, rtol=0.17)


@pytest.mark.long
def test_particles_find_a_curved_posterior_with_two_modes(key):
    def log_likelihood(z):
        return -((z[:, 0] ** 2 + 0.3 * z[:, 0] + z[:, 1] / 4 - 2) ** 2) / (2 * 0.1**2)

    run = jax.jit(lambda key: SMC(2048)(log_likelihood, 5, 1, 2048, key))(key)
    z = np.asarray(run.particles.z)
    points = np.stack(np.meshgrid(*[np.linspace(-5, 5, 800)] * 2), axis=-1).reshape(-1, 2)
    weights = np.exp(log_likelihood(points) - np.sum(points**2, axis=1) / 2)
    statistics = lambda z: np.c_[z[:, 0] > 0, z[:, 0] ** 2, z[:, 1], z[:, 1] ** 2]
    expected = np.average(statistics(points), axis=0, weights=weights)
    np.testing.assert_allclose(statistics(z).mean(axis=0), expected, atol=0.08)
    np.testing.assert_allclose(z[:, 2:].std(axis=0), 1, atol=0.06)
    assert (bool(run.mixed), len(np.unique(z[:, 2])) > 2000) == (True, True)


@pytest.mark.long
def test_readings_through_an_operator_give_the_exact_posterior(gaussian, run, key, rng):
    x = walks(200, 1)
    operator = ux.fit(ux.Pairs(x, x @ SMOOTHING.T, "closed"), "linear").model
    read = np.arange(SIZE) % 3 == 2
    values = np.where(read, SMOOTHING @ x[0] + NOISE * rng.normal(size=SIZE), np.nan)
    ux.save("law.uap", gaussian), ux.save("op.uap", operator), np.save("read.npy", values)
    line = "sample law.uap --through op.uap --observed read.npy --count 256 --out s.npy"
    run(f"{line} --noise {NOISE}")
    assert_near(np.load("s.npy"), *exact(SMOOTHING[read], values[read], NOISE**2 * np.eye(4)))
    assert "above zero" in run(line, 1)

    # The true outputs are off the operator's by 0.1, and by a random level of deviation 0.05.
    x = walks(2000, 2)
    np.savez("true.npz", x=x, y=x @ SMOOTHING.T + 0.1 + 0.05 * rng.normal(size=(2000, 1)))
    run(f"{line} --noise {NOISE} --held-out true.npz")
    errors = NOISE**2 * np.eye(4) + 0.05**2
    assert_near(np.load("s.npy"), *exact(SMOOTHING[read], values[read] - 0.1, errors))

    at_points = gaussian.observe([1.0, 2.0], [2 / 11, 5 / 11], NOISE, through=operator)
    u = jnp.zeros(SIZE)
    expected = (SMOOTHING @ np.asarray(gaussian.function(u)))[[2, 5]]
    np.testing.assert_allclose(at_points.predicted(u), expected, atol=1e-3)
    with pytest.raises(ux.InputError, match="Check their units"):
        gaussian.observe(1e3 * values, noise=NOISE, through=operator)


@pytest.mark.long
def test_particles_say_when_the_observations_cannot_be_met(gaussian, key):
    evidence = gaussian.observe([4.0, 6.0], [0.5, 0.5], noise=0.05)
    with pytest.warns(UserWarning, match="miss the observations by 20"):
        gaussian.sample(key, evidence=evidence, sampler=SMC(32))
    with pytest.raises(ux.InputError, match="above zero"):
        gaussian.sample(key, evidence=gaussian.observe([5.0], [0.5]), sampler=SMC())


@pytest.mark.long
def test_a_likelihood_that_is_never_finite_does_not_pass_for_the_prior(gaussian, key):
    with pytest.raises(ux.InputError, match="not finite for any sample"):
        gaussian.sample(key, evidence=gaussian.weigh(lambda u: jnp.log(-u[0])), sampler=SMC(32))


@pytest.mark.long
def test_readings_keep_the_mask_of_the_samples_and_refuse_training_pairs(gaussian):
    x, outside = walks(200, 1), np.arange(SIZE) // 2 == 2
    y = np.float32(np.where(outside, 0, x) @ SMOOTHING.T)
    pairs = ux.Pairs(np.where(outside, np.nan, x), y, "closed")
    operator = ux.fit(pairs, "linear").model
    law = dataclasses.replace(gaussian, outside=jnp.asarray(outside[:, None]))
    readings, u = law.observe(y[0], noise=NOISE, through=operator), jnp.ones(SIZE)
    np.testing.assert_allclose(readings.predicted(u), operator(law.function(u)), atol=1e-4)
    assert np.isfinite(jax.grad(readings.log_density)(u)).all()
    with pytest.raises(ux.InputError, match="was trained on"):
        law.observe(y[0], noise=NOISE, through=operator, held_out=pairs)


def test_a_denoiser_needs_no_jump_and_evidence_no_density(gaussian, key):
    class Gaussian(diffusion.AbstractDenoiser):
        def __call__(self, w, sigma, given, modes):
            return jnp.zeros_like(w)

        def chunk(self, modes):
            return 4

    class Nothing(diffusion.AbstractEvidence):
        observations: jax.Array

        def pull(self, u, variances):
            return self.observations * u

    shifted = jax.tree.map(lambda a: a + 0.01, gaussian.denoiser.body)
    jumps = diffusion.Jumps.of(
        dataclasses.replace(gaussian.denoiser, body=shifted), tuple(np.linspace(40, 0, 9).tolist())
    )
    law = dataclasses.replace(gaussian, denoiser=Gaussian(), jumps=jumps)
    evidence = Nothing(jnp.zeros(()))
    drawn = law.sample(key, 4, evidence=evidence)
    np.testing.assert_allclose(law.sample(key, 4), drawn, atol=1e-3)
    assert law.default_evaluations == 32
    with pytest.raises(ux.InputError, match="log_density"):
        law.sample(key, evidence=evidence, sampler=SMC())
