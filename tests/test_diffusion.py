import functools
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import uapjax as ux
from benchmarks.diffusion import two_mode_errors, two_modes
from uapjax import diffusion
from uapjax.diffusion import Flow, Langevin, Likelihood, LinearEvidence, Process, ReverseSDE
from uapjax.spaces import Cosine, GaussianMeasure, Grid, Space

K = np.arange(1.0, 17)
S, C = K**-4, K**-2
SAMPLERS = [Flow(), ReverseSDE(), Langevin(levels=80, steps=60, rate=0.08, highest=10, lowest=0.01)]


def draw(sampler, process, count=4000):
    return np.asarray(
        jax.jit(lambda keys: sampler(process, keys))(jax.random.split(jax.random.key(0), count))
    )


@pytest.mark.long
@pytest.mark.optimised
@pytest.mark.parametrize("sampler", SAMPLERS, ids=lambda sampler: type(sampler).__name__)
def test_the_oracle_gives_the_known_variances(sampler):
    # The sampler is told the wrong variances, so that only the denoiser can set them right.
    process = Process.gaussian(S, C)._replace(
        variances=jnp.asarray(2 * S * (1 + 0.3 * np.sin(K)))[None]
    )
    np.testing.assert_allclose(draw(sampler, process, 10_000).var(axis=0), S, rtol=0.1)


@pytest.mark.long
@pytest.mark.optimised
def test_known_answers(rng):
    chain = Langevin(levels=1, steps=600, rate=0.1, highest=1, lowest=1)
    assert draw(chain, Process.gaussian([1.0], [0.25]), 100_000).var() == pytest.approx(
        1.2626263, rel=0.015
    )
    k = np.arange(1.0, 65)
    u, xi = rng.normal(size=(2, 100_000, 64)) * np.array([k**-2, 1 / k])[:, None]
    process = Process.gaussian(k**-4, k**-2)
    drift = (process.denoise(u + 0.5 * xi, 0.5) - (u + 0.5 * xi)) / 0.25
    assert np.sum((0.5 * drift + xi) ** 2, axis=1).mean() == pytest.approx(0.98452546, rel=0.015)
    assert process.uncertainty(0.5).sum() / 0.25 == pytest.approx(0.98452546, rel=1e-5)


def test_the_flow_is_of_second_order(x64):
    process = Process.gaussian([1.0], [1.0])._replace(variances=jnp.full((1, 1), 4.0))
    ends = [draw(Flow(levels), process, 1).item() for levels in (40, 80, 2560)]
    assert (ends[0] - ends[2]) / (ends[1] - ends[2]) == pytest.approx(4, rel=0.3)


@pytest.mark.long
@pytest.mark.optimised
@pytest.mark.parametrize("kind", ["linear", "likelihood"])
@pytest.mark.parametrize("sampler", [Flow(96), ReverseSDE()], ids=["flow", "sde"])
def test_the_oracle_gives_the_gaussian_posterior(sampler, kind):
    E = Cosine(16)(np.linspace(0, 1, 21))
    H, y, noise = E[[2, 9, 17]], np.array([1.0, 0.6, 0.9]), 0.05
    evidence = (
        LinearEvidence(jnp.asarray(H), jnp.asarray(y), jnp.full(3, noise))
        if kind == "linear"
        else Likelihood(lambda u: -jnp.sum((H @ u - y) ** 2) / (2 * noise**2))
    )
    u = draw(sampler, evidence.guide(Process.gaussian(S, C))) @ E.T
    gain = S[:, None] * H.T @ np.linalg.inv(H * S @ H.T + noise**2 * np.eye(3))
    np.testing.assert_allclose(u.mean(axis=0), E @ gain @ y, rtol=0.03)
    np.testing.assert_allclose(
        u.var(axis=0), np.diag(E @ (np.diag(S) - gain @ H * S) @ E.T), rtol=0.1
    )


@pytest.fixture(scope="module")
def law():
    return diffusion.fit(1e3 + 50 * two_modes(4000, 64, 0), steps=900).model


@pytest.mark.long
@pytest.mark.optimised
def test_two_modes_at_any_resolution(law, key, tmp_path):
    ux.save(tmp_path / "m.uap", law)
    coarse, fine = (
        law.sample(key, 4000),
        ux.load(tmp_path / "m.uap").sample(key, 4000, onto=Grid(253)),
    )
    for u in (coarse, fine):
        weight, deviation = two_mode_errors((u - 1e3) / 50)
        assert (weight < 0.04, deviation < 0.1) == (True, True)
    np.testing.assert_allclose(fine[:, ::4], coarse, atol=0.05)
    assert np.mean(np.abs(coarse.mean(axis=1) - 995) < 5) < 0.02  # a Gaussian puts 20% there


@pytest.mark.long
def test_evidence_picks_a_mode(law, key):
    bumps = law.sample(key, 100, onto=[0.5, 0.2, 0.9], evidence=law.observe([1060.0], [0.5]))
    np.testing.assert_allclose(bumps[:, 0], 1060, atol=1)
    assert np.mean(bumps[:, 2] > 990) > 0.9
    low = law.sample(key, 100, evidence=law.weigh(lambda u: -jax.nn.softplus(u.mean() - 985)))
    assert np.mean(low.mean(axis=1) < 990) > 0.95
    with pytest.raises(ux.InputError, match="inside the domain"):
        law.observe([1.0], [1.5])
    with pytest.raises(ux.InputError, match="Check their units"):
        law.observe([1.06], [0.5])
    law.observe([1.06], [0.5], extrapolate=True)


@pytest.mark.long
@pytest.mark.optimised
@pytest.mark.parametrize("model", ["frechet", "spectral", "pca-net"])
def test_any_network_improves_on_the_gaussian(model):
    result = diffusion.fit(two_modes(600, 16, 0), model, steps=500, batch_size=32)
    assert result.validation < 0.93 * result.baseline


@pytest.mark.long
def test_the_loss_stays_finite_as_the_grid_is_refined():
    noise = GaussianMeasure.matern(Cosine(400), 0.3, smoothness=0.5)
    losses = [diffusion.fit(two_modes(200, n, 0), noise=noise, steps=1).baseline for n in (32, 512)]
    assert losses[1] == pytest.approx(losses[0], rel=0.1)
    with pytest.raises(ux.InputError, match="Cameron-Martin"):
        diffusion.fit(
            two_modes(200, 32, 0), noise=GaussianMeasure.squared_exponential(Cosine(20), 0.5)
        )


@pytest.mark.long
@pytest.mark.optimised
@pytest.mark.parametrize(
    "model", [None, functools.partial(ux.models.spectral_operator, width=16, depth=2)]
)
def test_a_law_given_an_input(model, heat, rng, key):
    data = heat(2000, 16)
    y = data.y + rng.choice([-0.5, 0.5], (2000, 1))
    law = diffusion.fit(ux.Pairs(data.x, y, "periodic"), model, steps=900, batch_size=64).model
    test = heat(1, 16, seed=1)
    offsets = law.sample(key, 500, given=test.x[0]) - test.y
    assert np.median(np.abs(np.abs(offsets) - 0.5)) < 0.1
    assert 0.3 < np.mean(offsets > 0) < 0.7
    with pytest.raises(ux.InputError, match="needs an input"):
        law.sample(key)


def test_judging(rng):
    space, (a, b) = Space(Grid(3)), rng.normal(size=(2, 3000, 1)) * np.ones(3)
    expected = stats.energy_distance(a[:, 0], b[:, 0] + 1) ** 2
    assert diffusion.energy_distance(a, b + 1, space) == pytest.approx(expected, abs=2e-3)
    assert diffusion.crps(a, np.zeros(3)) == pytest.approx((2**0.5 - 1) / np.pi**0.5, rel=0.05)
    verdict = diffusion.judge(2 * a, b, space)
    assert (verdict.deviation_error, verdict.spectrum_error) == pytest.approx((1, 3), rel=0.1)
    training, fresh = rng.normal(size=(2, 100, 30))
    samples = np.r_[training[:25] + 0.01 * fresh[:25], fresh[25:]]
    assert diffusion.memorised(samples, training, Space(Grid(30))) == 0.25


def test_no_offset_or_large_channel_hides_a_poor_law(rng):
    def walks(count):
        return rng.normal(size=(count, 16, 2)).cumsum(axis=1) * [[[1e3, 1e-3]]] + [[[1e7, 0]]]

    space = ux.spaces.Space.of((16, 2), "last", "x", False)
    good, poor = (diffusion.judge(walks(2000) * [[[1, k]]], walks(2000), space) for k in (1, 0.1))
    assert max(good.deviation_error, good.spectrum_error) < 0.2
    assert min(poor.deviation_error, poor.spectrum_error) > 0.4


def test_the_radial_spectrum_of_one_wave():
    x, y = np.moveaxis(Grid(12, 10, layout="periodic").points, -1, 0)
    space = Space(Grid(12, 10, layout="periodic"))
    wavenumbers, energy = diffusion.radial_spectrum(
        np.cos(2 * np.pi * (3 * x + 4 * y))[None], space
    )
    assert (wavenumbers[energy.argmax()], energy.max(), energy.sum()) == pytest.approx(
        (10 * np.pi, 0.5, 0.5)
    )


@pytest.mark.long
def test_the_command_line(run, rng):
    x = rng.normal(size=(300, 2, 1, 1)) * Grid(6, 5).points.transpose(2, 0, 1)
    np.savez("a.npz", x=x, y=x[:, 0])
    np.save("seen.npy", np.where(rng.random(x[:3].shape) < 0.5, x[:3], np.nan))
    assert "2 channels" in run(
        "fit a.npz --out m.uap --generative --input-channels first --steps 20 --width 8 --depth 1"
    )
    assert "(7, 2, 9, 9)" in run("sample m.uap --count 7 --resolution 9 --out s.npy")
    run("sample m.uap --count 2 --observed seen.npy --out s.npy")
    np.testing.assert_allclose(np.load("s.npy")[:, 1], x[:3], atol=0.05)
    assert json.loads(run("evaluate m.uap a.npz --json --training a.npz"))["deviation_error"] < 0.2
    assert "use `sample`" in run("predict m.uap a.npz --out p.npy", 1)
    options = "--input-channels first --model"
    run(f"fit a.npz --out c.uap --conditional --steps 300 {options} bochner")
    assert json.loads(run("evaluate c.uap a.npz --json"))["crps"] < 0.1
    np.savez("far.npz", x=1000 * x[:9], y=x[:9, 0])
    for line in ("sample c.uap --given far.npz --out s.npy", "evaluate c.uap far.npz"):
        assert "units" in run(line, 1)
        said = run(f"{line} --extrapolate")
    assert "9 with unusual inputs" in said
    with pytest.raises(ux.InputError, match="units"):
        ux.load("c.uap").sample(jax.random.key(0), given=1000 * x[0])
    run(f"fit a.npz --out o.uap {options} linear")
    assert "--generative" in run("sample o.uap --out s.npy", 1)
    assert len(ux.plot.samples(x, x, ux.load("m.uap").space).axes) >= 9


@pytest.mark.long
@pytest.mark.optimised
def test_repeats_and_weights_are_part_of_the_law(rng, key):
    x = two_modes(600, 16, 0)
    repeats = diffusion.fit(np.where(np.arange(600)[:, None] < 420, 3, x), steps=300).model
    assert np.mean(repeats.sample(key, 500).mean(axis=1) > 2) == pytest.approx(0.7, abs=0.1)
    weighted = ux.Pairs(rng.normal(size=600), x, weights=np.where(x.mean(axis=1) > -0.1, 20, 1))
    drawn = diffusion.fit(weighted, steps=300).model.sample(key, 500, given=0.0)
    assert np.mean(drawn.mean(axis=1) > -0.1) == pytest.approx(0.9, abs=0.1)


@pytest.mark.long
def test_a_law_from_few_curves_reaches_beyond_their_span_but_keeps_constants(rng, key):
    walks = np.cumsum(rng.normal(size=(16, 64)), axis=1) * (np.arange(64) > 5)
    law = diffusion.fit(walks[1:], steps=1).model
    np.testing.assert_allclose(
        law.sample(key, 4, evidence=law.observe(walks[0])), [walks[0]] * 4, atol=0.2
    )
    np.testing.assert_allclose(law.sample(key, 4)[:, :6], 0, atol=1e-5)
    with pytest.raises(ux.InputError, match="inside the domain"):
        law.sample(key, onto=[0.5, 2.0])


@pytest.mark.long
def test_samples_keep_to_noisy_observations(law, key):
    values = law.sample(key, 300, onto=[0.5], evidence=law.observe([1030.0], [0.5], noise=1.0))
    assert (values.mean(), values.std()) == pytest.approx((1030, 1), abs=0.6)
