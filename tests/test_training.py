import dataclasses
import functools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import uapjax as ux
from uapjax.models import Scaling
from uapjax.spaces import Axis, Grid, Sobolev
from uapjax.training import Errors, Loss, Supervised, encode, start, step

small = functools.partial(ux.models.spectral_operator, width=12, depth=2, modes=6)


@pytest.fixture(scope="module")
def fitted(heat):
    return ux.fit(heat(), small, steps=400)


@pytest.mark.long
def test_fit_learns_and_transfers_to_other_grids(fitted, heat):
    assert fitted.validation.relative_l2 < 0.02 < 0.9 < fitted.baseline.relative_l2
    assert (fitted.validation.samples, fitted.history[-1].steps) == (40, 400)
    for size in (25, 32, 128):
        assert ux.evaluate(fitted.model, heat(20, size, seed=1)).relative_l2 < 0.02
    fine = fitted.model.predict(heat(5, 32, 1).x, onto=Grid(80, layout="periodic"))
    np.testing.assert_allclose(fine, heat(5, 80, 1).y, atol=0.1)


@pytest.mark.long
def test_steps_repeat_exactly_whatever_the_dispatch(fitted, heat, monkeypatch):
    monkeypatch.setattr("uapjax.training._loop._feeds._STEPS", 7)
    assert eqx.tree_equal(ux.fit(heat(), small, steps=400).model, fitted.model)


@pytest.mark.long
@pytest.mark.optimised
def test_a_budget_in_seconds_anneals_to_its_deadline(heat, monkeypatch):
    monkeypatch.setattr("uapjax.training._loop._feeds._STEPS", 8)
    clock = iter(np.arange(0, 1e3, 0.004))
    for module in ("_budget", "_options", "_train", "_run"):
        ticking = type("", (), {"monotonic": clock.__next__})
        monkeypatch.setattr(f"uapjax.training._loop.{module}.time", ticking)
    result = ux.fit(heat(), small, seconds=3)
    assert result.history[-1].progress > 0.98
    assert 2.8 < next(clock) < 3.3
    assert result.validation.relative_l2 < 0.05


@pytest.mark.long
@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1e12, 0), (1, 1e9)])
def test_units_do_not_matter(scale, offset, fitted, heat):
    data = heat()
    moved = ux.Pairs(*(scale * u.astype(float) + offset for u in (data.x, data.y)), "periodic")
    assert ux.fit(moved, small, steps=400).validation.rmse / scale < 1.5 * fitted.validation.rmse


@pytest.mark.long
def test_channels_of_any_size_and_zero_targets(heat):
    data = heat()
    data.x[:5], data.y[:5] = 0, 0
    x = np.stack([data.x, np.full_like(data.x, 7)], axis=-1)
    y = np.stack([1e6 * data.x, 1e-3 * data.y, 0 * data.y], axis=1)
    pairs = ux.Pairs(x, y, "periodic", input_channels="last", target_channels="first")
    model = ux.fit(pairs, small, steps=500).model
    error = (model.predict(x) - y).std(axis=(0, 2))
    assert np.all(error <= 0.05 * y.std(axis=(0, 2)))
    assert ux.evaluate(model, pairs).zero_targets == 5


@pytest.mark.long
def test_h1_loss_on_uneven_coordinates_with_finer_targets(rng):
    grid, onto = Grid(Axis.at(2 * np.linspace(0, 1, 24) ** 1.3)), Grid(40, bounds=(0, 2))
    c, t, s = rng.normal(size=(200, 3)), grid.points.T, onto.points.T
    k = np.arange(1, 4)[:, None]
    data = ux.Pairs(c @ np.cos(k * t), c @ (np.sin(k * s) / k), grid, target_grid=onto)
    result = ux.fit(data, small, steps=800, loss=Loss(Sobolev(1)))
    assert result.validation.relative_l2 < 0.08
    assert result.model(data.x[0]).shape == (40,)
    with pytest.raises(ux.InputError, match="uneven"):
        result.model(np.ones(30))


@pytest.mark.long
@pytest.mark.parametrize("depth", [1, 2])
def test_frechet_network_learns_a_functional(depth, heat):
    x = heat(1000).x
    preset = functools.partial(ux.models.frechet_network, modes=5, depth=depth)
    result = ux.fit(ux.Pairs(x, np.tanh(x[:, 3]) + x.std(1), "periodic"), preset, steps=1500)
    assert result.validation.rmse < 0.25 * result.baseline.rmse
    np.testing.assert_array_equal(
        *[result.model.network.body.layers[1].activation.psi[i] for i in (0, 1)]
    )


@pytest.mark.long
def test_no_signal_is_reported(heat):
    with pytest.warns(UserWarning, match="no better than predicting the mean"):
        ux.fit(ux.Pairs(heat().x, heat(seed=1).y, "periodic"), small, steps=30)


@pytest.mark.long
def test_divergence_falls_back_and_says_so(heat):
    rate = optax.piecewise_constant_schedule(0.01, {150: 1e30})
    with pytest.warns(UserWarning, match="diverged"):
        result = ux.fit(heat(), small, steps=300, optimiser=optax.adam(rate))
    assert result.diverged
    assert result.validation.relative_l2 < 0.3


def test_divergence_from_the_start_is_an_error(heat):
    with pytest.raises(ux.InputError, match="lower learning rate"):
        ux.fit(heat(), small, steps=20, optimiser=optax.sgd(1e30))


@pytest.mark.long
@pytest.mark.parametrize("chunk", [None, 1, 4])
def test_step_descends_the_mean_relative_loss(chunk, heat, key):
    data, optimiser = heat(6), optax.sgd(1.0)
    model = small(data, key=key)
    objective = Supervised.of(model, data)
    one_step = functools.partial(step, objective=objective, optimiser=optimiser, chunk=chunk)
    state, loss = jax.jit(one_step)(start(model, optimiser), encode(model, data))

    def literal(model):
        error = jax.vmap(model)(data.x) - data.y
        return jnp.mean(jnp.linalg.norm(error, axis=1) / np.linalg.norm(data.y, axis=1))

    expected, gradient = jax.jit(jax.value_and_grad(literal))(model)
    assert loss == pytest.approx(float(expected), rel=1e-4)
    assert eqx.tree_equal(state.model, jax.tree.map(jnp.subtract, model, gradient), atol=1e-5)


def test_step_takes_a_line_search_and_spares_frozen_parts():
    def objective(model, x):
        return (model[0] * x - model[1].value * x) ** 2

    optimiser = optax.lbfgs()
    state = start((jnp.zeros(()), ux.Frozen(jnp.array(3.0))), optimiser)
    one_step = jax.jit(functools.partial(step, objective=objective, optimiser=optimiser))
    for _ in range(3):
        state, _ = one_step(state, jnp.arange(4.0))
    assert (state.model[0], state.model[1].value) == (pytest.approx(3, abs=1e-4), 3)


def test_soap_commutes_with_rotations(rng, x64):
    def directions(gradients):
        optimiser = ux.training.scale_by_soap()
        state = optimiser.init(gradients[0])
        for gradient in gradients:
            update, state = optimiser.update(gradient, state)
        return update

    gradients = rng.normal(size=(4, 10, 10))
    U, V = np.linalg.qr(rng.normal(size=(2, 10, 10)))[0]
    np.testing.assert_allclose(
        directions(U @ gradients @ V), U @ directions(gradients) @ V, atol=1e-8
    )


def test_errors_use_quadrature_and_weigh_samples_equally():
    space = ux.spaces.Space(Grid(Axis.at([0, 1, 4])))
    target = np.array([[1.0, 1, 1], [2, 2, 2], [0, 0, 0]])
    errors = Errors.of(target + np.array([[0, 1, 0], [0, 0, 0], [0, 0, 0]]), target, space)
    expected = (3, 0.5**0.5 / 2, 0.5**0.5, (0.5 / 3) ** 0.5, 1, None)
    assert dataclasses.astuple(errors)[:6] == pytest.approx(expected)
    assert errors.by_channel == ()


def test_a_large_channel_does_not_hide_the_error_of_a_small_one():
    target = np.ones((2, 4, 5)) * np.array([1e3, 1, 0, np.nan])[:, None]
    errors = Errors.of(target + 0.5, target, ux.spaces.Space(Grid(5), 4, "first"))
    assert errors.relative_l2 < 1e-3
    assert errors.by_channel == pytest.approx((5e-4, 0.5, None, None))
    assert "by channel 0.0005, 0.5, undefined" in str(errors)


def test_statistics_survive_cancellation(rng):
    values = (1e4 + 0.1 * rng.normal(size=(100, 50, 1))).astype(np.float32)
    assert Scaling.of(values).deviation[0] == pytest.approx(0.1, rel=0.03)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": 5, "seconds": 5}, "not both"),
        ({"steps": 0}, "positive"),
        ({"seconds": float("nan")}, "positive"),
        ({"model": "unet"}, "kernel, field, spectral"),
        ({"validation": 1.5}, "share"),
    ],
)
def test_bad_options(options, message, heat):
    with pytest.raises(ux.InputError, match=message):
        ux.fit(heat(), **options)


@pytest.mark.long
@pytest.mark.optimised
def test_public_darcy(public_data):
    def read(name):
        return ux.read(public_data / "darcy" / f"darcy_{name}.pt", grid="left")

    model = ux.fit(read("train_16")).model
    assert ux.evaluate(model, read("test_16")).relative_l2 <= 0.092
    assert ux.evaluate(model, read("test_32")).relative_l2 <= 0.098


@pytest.mark.long
def test_a_zero_target_does_not_drown_the_others(fitted, heat):
    data = heat()
    data.x[:10], data.y[:10] = 0, 0
    error = ux.evaluate(ux.fit(data, small, steps=400).model, heat(seed=1)).relative_l2
    assert error < 1.5 * ux.evaluate(fitted.model, heat(seed=1)).relative_l2


def test_a_model_jits_as_a_function_and_keeps_to_its_domain(fitted, heat):
    x = heat().x[:1]
    np.testing.assert_allclose(jax.jit(fitted.model)(x[0]), fitted.model.predict(x)[0], atol=1e-5)
    with pytest.raises(ux.InputError, match="lives on axes"):
        fitted.model.predict(x, grid=Grid(32, layout="periodic", bounds=(0, 0.5)))


def test_soap_steps_stay_bounded_on_low_rank_gradients(rng):
    optimiser = ux.training.scale_by_soap()
    state, update = optimiser.init(jnp.zeros((12, 12))), jax.jit(optimiser.update)
    for size in np.geomspace(1, 1e-6, 30):
        direction, state = update(size * np.outer(*rng.normal(size=(2, 12))), state)
        assert np.linalg.norm(direction) <= 12.01
