"""The one task interface, and what any network or part must do in it."""

import functools
import time
import types

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import uapjax as ux
from uapjax import models, neurons, training
from uapjax.training._loop._blocks import Runner

KEY = jax.random.key(0)


def regression():
    x = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32)
    y = x @ np.float32([1, -2, 0.5])
    losses = lambda w, batch: (batch[0] @ w - batch[1]) ** 2
    validate = lambda w: float(losses(w, (x[150:], y[150:])).mean())
    start = jnp.zeros(3)
    return training.Task(start, (x[:150], y[:150]), losses, validate, validate(start))


def test_a_task_of_ones_own_reaches_the_least_squares_solution():
    options = training.Options(steps=300, optimiser=optax.adam(0.05))
    result = training.train(regression(), options)
    np.testing.assert_allclose(result.model, [1, -2, 0.5], atol=1e-3)
    assert (result.steps, result.validation) == (300, regression().validate(result.model))


def test_the_four_verbs_share_their_options_and_result(heat):
    data, small = heat(24, 8), functools.partial(models.fno, width=4, depth=2)
    frames, screened = np.stack([data.x, data.y], axis=1), lambda f, u, grid: u - f
    verbs = [
        functools.partial(ux.fit, data, small),
        functools.partial(ux.dynamics.fit, frames, small),
        functools.partial(ux.physics.fit, screened, data.x, model=small, grid="periodic"),
        functools.partial(ux.diffusion.fit, data.x, small),
    ]
    for verb in verbs:
        with pytest.raises(ux.InputError, match="not both"):
            verb(steps=10, seconds=10)
        with pytest.raises(ux.InputError, match="batch_size"):
            verb(batch_size=2.5)
    assert ux.dynamics.Fit is ux.physics.Fit is ux.diffusion.Fit is training.Fit


@pytest.mark.long
@pytest.mark.optimised
def test_a_preset_keeps_its_defaults_when_options_are_bound():
    t = 2 * np.pi * np.arange(256) / 256
    x = np.random.default_rng(0).normal(size=(60, 2)) @ [np.sin(t), np.cos(t)]
    data = ux.Pairs(x, x * (1 + 0.025 * np.sin(40 * t)), "periodic")
    plain = ux.fit(data, "spectral", steps=150)
    bound = ux.fit(data, functools.partial(models.spectral_operator, width=32), steps=150)
    with_loss = ux.fit(data, "spectral", steps=150, loss=training.Loss())
    assert eqx.tree_equal(plain.model, bound.model)
    first = models.spectral_operator(data, key=KEY, steps=150).network.hidden
    assert first != plain.model.network.hidden == with_loss.model.network.hidden


class Centred(eqx.Module):
    """Correct for one sample, and wrong for several."""

    def __call__(self, h, grid=None):
        return h - h.mean() + h.max(axis=0, keepdims=True)


class CentredDense(neurons.Dense):
    def __call__(self, h, grid=None):
        return super().__call__(h - h.mean(), grid)


PLACES = {
    "block": lambda n: eqx.tree_at(
        lambda n: n.blocks.layers, n, neurons.Chain(n.blocks.layers, Centred())
    ),
    "last": lambda n: eqx.tree_at(lambda n: n.last, n, neurons.Residual(Centred())),
    "function": lambda n: eqx.tree_at(lambda n: n.last, n, lambda h, grid: h / jnp.std(h)),
    "activation": lambda n: eqx.tree_at(lambda n: n.lift.activation, n, lambda h: h - h.mean()),
    "subclass": lambda n: eqx.tree_at(lambda n: n.last, n, CentredDense.random(4, 4, key=KEY)),
}


@pytest.mark.parametrize("place", PLACES)
def test_predict_is_vmap_whatever_the_layers(place, heat):
    data = heat(6, 8)
    network = models.spectral_operator(data, key=KEY, width=4, depth=2).network
    model = models.Operator.around(PLACES[place](network), data)
    alone = np.stack([model(x) for x in data.x])
    np.testing.assert_allclose(model.predict(data.x), alone, atol=1e-5)
    np.testing.assert_allclose(jax.vmap(model)(data.x), alone, atol=1e-5)


def test_frozen_arrays_stay_put_in_an_ordinary_equinox_loop(heat):
    data = heat(20, 8)
    model = models.pca_net(data, key=KEY, width=4, depth=1)
    gradient = eqx.filter_grad(lambda m: jnp.sum(m(jnp.asarray(data.x[0])) ** 2))(model)
    trained, fixed = map(jax.tree.leaves, training.split_parameters(gradient))
    assert fixed and not any(np.any(a) for a in fixed)
    assert all(np.any(a) for a in trained)


def test_a_sine_head_keeps_its_boundary_values():
    t = np.linspace(0, 1, 17)
    x = np.random.default_rng(0).uniform(1, 2, (40, 1)) * np.ones(17)
    data = ux.Pairs(x, x * np.sin(np.pi * t))
    embedding = ux.embeddings.Coefficients(ux.spaces.Cosine(2), grid=data.domain.grid)
    head = ux.heads.BasisHead(ux.spaces.Sine(3))
    network = models.CoordinateNetwork(embedding, neurons.mlp([2, 8, 3], key=KEY), head)
    result = ux.fit(data, models.Operator.around(network, data), steps=200)
    np.testing.assert_allclose(result.model.predict(x)[:, [0, -1]], 0, atol=1e-6)
    assert result.validation.relative_l2 < 0.02


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"objective": lambda w, x: (x @ w).mean()}, "for each sample"),
        ({"objective": lambda w, x: (x * w[None]) ** 2}, "for each sample"),
        ({"objective": lambda w: w}, "`objective`"),
        ({"validate": lambda w: w}, "`validate` must give one number"),
        ({"baseline": None}, "`baseline`"),
        ({"batch_size": 0}, "`batch_size`"),
    ],
)
def test_a_faulty_task_is_refused_before_it_trains(wrong, message, unchecked):
    parts = {"objective": lambda w, x: (x @ w) ** 2, "validate": lambda w: 1.0, "baseline": 1.0}
    with pytest.raises(ux.InputError, match=message):
        training.train(training.Task(jax.numpy.ones(3), np.ones((8, 3)), **parts | wrong))


def test_a_timed_run_skips_validations_that_it_cannot_afford(monkeypatch):
    """On a clock where a step takes a second, and a validation five."""
    clock = types.SimpleNamespace(now=0.0)
    monkeypatch.setattr(time, "monotonic", lambda: clock.now)

    def after(seconds):
        clock.now += seconds
        return 1.0

    monkeypatch.setattr(Runner, "advance", lambda self, block, shares, done: after(len(shares)))
    task = ux.training.Task(
        jnp.ones(1), np.ones(4), lambda model, x: x * model[0] ** 2, lambda model: after(5), 2.0
    )
    options = ux.training.Options(seconds=100, checkpoints=None)
    shares = [record.progress for record in ux.training.train(task, options).history]
    assert shares == pytest.approx([0.1, 0.8, 1.0], abs=0.01)  # at 0.6 it had trained 39 s more
