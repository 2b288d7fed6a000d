"""The kernel operator on a few numbers, each with its own warp."""

import jax
import numpy as np
import pytest
from scipy import optimize, special
from scipy.spatial.distance import cdist

import uapjax as ux
from uapjax.models import GaussianSeries, Warp, WarpedKernel
from uapjax.training._closed_forms._tuning import GAUSSIAN, Kernel, Tuner, left_out, unlikelihood

SMOOTHNESS = [0.5, 1.5, 2.5, 3.5]
CHANNELS = {"input_channels": "last", "target_channels": "last"}


@pytest.mark.parametrize("smoothness", [*SMOOTHNESS, GAUSSIAN])
@pytest.mark.parametrize("loss", [unlikelihood, left_out])
def test_tuning_follows_the_true_gradient(smoothness, loss, rng):
    tuner = Tuner(rng.normal(size=(15, 2)), rng.normal(size=(15, 3)), rng.uniform(0.5, 2, 15))
    settings = np.r_[rng.normal(size=8) / 2, -3]
    value = lambda settings: tuner.loss(Kernel(settings, smoothness), loss)[0]
    gradient = tuner.loss(Kernel(settings, smoothness), loss)[1]
    np.testing.assert_allclose(gradient, optimize.approx_fprime(settings, value), atol=1e-4)


@pytest.mark.parametrize("smoothness", SMOOTHNESS)
def test_the_warped_kernel_sums_its_terms(smoothness, rng, x64):
    anchors, z, weights = rng.normal(size=(9, 2)), rng.normal(size=(5, 2)), rng.normal(size=(9, 3))
    warp, slopes = Warp(*map(jax.numpy.asarray, rng.uniform(0.3, 1, (4, 2)))), np.array([0.5, 2])
    f, places = (np.asarray(jax.vmap(warp)(u)) for u in (z, anchors))
    s = np.sqrt(2 * smoothness) * cdist(f, places)
    radial = 2 * (s / 2) ** smoothness * special.kv(smoothness, s) / special.gamma(smoothness)
    expected = radial * (1 + (z * slopes**2) @ anchors.T) @ weights
    for bend in (0.0, -0.2):
        body = WarpedKernel.of(warp, slopes, places, anchors * slopes, weights, smoothness, bend)
        np.testing.assert_allclose(jax.vmap(body)(z), expected, atol=1e-9)


def test_the_series_is_the_gaussian_kernel(rng):
    f = rng.uniform(-2, 2, (20, 2))
    features = GaussianSeries.features(f, (30, 30))
    np.testing.assert_allclose(features @ features.T, np.exp(-(cdist(f, f) ** 2) / 2), atol=1e-12)
    assert np.isfinite(GaussianSeries.features(np.full((1, 1), 1e30, np.float32), (100,))).all()


@pytest.mark.long
def test_a_load_times_a_boundary_layer(rng, tmp_path):
    """u = load × (x − (exp(Pe x) − 1) / (exp(Pe) − 1)), and the third number has no effect."""
    numbers, x = rng.uniform([1, -1, 0], [60, 1, 1], (150, 3)), np.linspace(0, 1, 40)
    peclet, load = numbers[:, :1], numbers[:, 1:2]
    u = load * (x - np.expm1(peclet * x) / np.expm1(peclet))
    data = ux.Pairs(numbers, np.stack([u, load + peclet * x], axis=-1), **CHANNELS)
    result = ux.fit(data[:50], "kernel")
    ux.save(tmp_path / "m.uap", result.model)
    model = ux.load(tmp_path / "m.uap")
    assert max(ux.evaluate(model, data[50:]).by_channel) < 0.01
    np.testing.assert_allclose(jax.jit(model)(numbers[60])[:, 0], u[60], atol=2e-3)
    slope = jax.grad(lambda given: model(given)[20, 0])(numbers[60].astype(np.float32))
    np.testing.assert_allclose(slope[1:], [u[60, 20] / load[60, 0], 0], atol=0.01)


def test_a_smooth_map_keeps_its_digits_in_float32(rng):
    a, x = rng.uniform(1, 20, (120, 1)), np.linspace(0, 1, 30)
    data = ux.Pairs(a, np.sin(a * x / 3) + 1 / (1 + a * x), input_channels="last")
    model = ux.training.kernel_operator(data)
    new = np.linspace(2, 19, 50, dtype=np.float32)[:, None]
    expected = np.sin(new * x / 3) + 1 / (1 + new * x)
    np.testing.assert_allclose(jax.jit(jax.vmap(model))(new), expected, atol=2e-5)


@pytest.mark.long
def test_many_settings_do_not_flatter_the_reported_error():
    ratios = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        x = rng.uniform(-1, 1, (550, 6))
        y = np.sin(3 * x[:, 0]) * x[:, 1] + 0.1 * rng.normal(size=550)
        data = ux.Pairs(x, y, input_channels="last")
        result = ux.fit(data[:50], "kernel")
        ratios.append(result.validation.rmse / ux.evaluate(result.model, data[50:]).rmse)
    assert np.mean(ratios) > 0.85
