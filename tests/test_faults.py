"""Faults that give other libraries a wrong result and no error."""

import functools

import jax
import numpy as np
import pytest

import uapjax as ux
from uapjax.neurons import Multiplier
from uapjax.spaces import Grid, basis_for
from uapjax.training import Supervised, encode
from uapjax.training._pairs._objective import losses_on

small = functools.partial(ux.models.spectral_operator, width=12, depth=2, modes=6)


@pytest.mark.long
@pytest.mark.parametrize("options", [{"model": "kernel"}, {"model": small, "steps": 400}])
def test_units_change_the_error_by_under_a_tenth(options, heat):
    def error(scale, offset):
        def moved(data):
            x, y = (scale * u.astype(float) + offset for u in (data.x, np.tanh(data.y)))
            return ux.Pairs(x, y, "periodic")

        test = moved(heat(seed=1))
        return ux.evaluate(ux.fit(moved(heat()), **options).model, test).rmse / test.y.std()

    plain = error(1, 0)
    ratios = [error(*units) / plain for units in [(1e-12, 0), (1e12, 0), (1, 1e9)]]
    assert plain < 0.1
    np.testing.assert_allclose(ratios[:2], 1, atol=0.1)
    # An offset evens out the targets' norms, by which a network's relative loss weighs samples.
    # That turns it into the absolute loss, which may do better on this absolute measure.
    assert (0.9 if options["model"] == "kernel" else 0) < ratios[2] < 1.1


def test_a_finer_time_axis_gives_the_same_function(key):
    def sample(times):
        t, x = np.moveaxis(Grid(times, 12, layout="closed,periodic").points, -1, 0)
        return (np.exp(-t) * np.sin(2 * np.pi * (x - t)))[None]

    data = ux.Pairs(sample(17), sample(17), "closed,periodic")
    model = jax.jit(lambda key: small(data, modes=3, key=key))(key)
    coarse, fine = model.predict(sample(17)), model.predict(sample(65))
    assert fine.shape == (1, 65, 12)
    assert np.abs(fine[:, ::4] - coarse).max() < 0.02 * coarse.std()


def test_the_nyquist_mode_is_neither_doubled_nor_dropped():
    grid = Grid(8, layout="periodic")
    identity = np.zeros((5, 2, 1, 1))
    identity[:, 0] = 1
    u = 1 + (-1.0) ** np.arange(8)[:, None]
    np.testing.assert_allclose(Multiplier(basis_for(grid, 5), identity)(u, grid), u, atol=1e-5)


def test_a_rank_does_not_decide_the_dimension(rng):
    x = rng.normal(size=(4, 3, 8))
    shapes = [
        ux.Pairs(x, x, input_channels=axis).domain.grid.shape for axis in (None, "first", "last")
    ]
    assert shapes == [(3, 8), (8,), (3,)]


def test_every_split_takes_the_training_statistics(heat):
    data, other = heat(40), heat(20, seed=1)
    shifted = ux.Pairs(1.2 * other.x + 0.3, other.y, "periodic")
    result = ux.fit(data, "linear", validation=shifted)
    predict = lambda x: result.model.predict(x, extrapolate=True)
    alone = np.concatenate([predict(x[None]) for x in shifted.x])
    np.testing.assert_allclose(predict(shifted.x), alone, atol=1e-5)
    rmse = np.sqrt(np.mean((alone - shifted.y) ** 2))
    assert result.validation.rmse == pytest.approx(rmse, rel=1e-3)
    errors = ux.evaluate(result.model, shifted, extrapolate=True)
    assert errors.rmse == pytest.approx(rmse, rel=1e-3)


def test_a_short_last_batch_weighs_what_its_samples_do(heat, monkeypatch):
    model, data = ux.training.linear_operator(heat(40)), heat(7, seed=1)
    data.y[-1] *= 5
    each = np.linalg.norm(model.predict(data.x) - data.y, axis=1) / np.linalg.norm(data.y, axis=1)
    monkeypatch.setattr(ux.models.Operator, "chunk", lambda self, grid: 3)
    assert ux.evaluate(model, data).relative_l2 == pytest.approx(each.mean(), rel=1e-4)
    np.testing.assert_allclose(losses_on(data, model, None)(model), each, atol=1e-5)


def test_the_training_loss_has_quadrature_weights(rng):
    grid = Grid(ux.spaces.Axis.at(t := np.linspace(0, 1, 12) ** 3))
    x, y = rng.normal(size=(2, 30, 12)).astype("f4")
    model = ux.training.linear_operator(data := ux.Pairs(x, y, grid))
    norm = lambda u: np.sqrt(np.trapezoid(u**2, t))
    expected = norm(model.predict(x) - y) / norm(y)
    losses = jax.jit(Supervised.of(model, data).__call__)(model, encode(model, data))
    np.testing.assert_allclose(losses, expected, rtol=1e-3)
