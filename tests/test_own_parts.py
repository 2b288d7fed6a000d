"""What `fit` takes from a user: a loss function, layers that need a key, and Equinox's layers."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import uapjax as ux
from uapjax import training
from uapjax.composition import Stack
from uapjax.neurons import Chain, Residual


class Gain(ux.models.AbstractNetwork):
    """One trained number times the first input, for each target."""

    gain: jax.Array

    def __call__(self, u, grid, onto):
        if isinstance(onto, tuple):
            return self.gain * u, self.gain * u.mean(axis=0)
        return self.gain * u


def test_a_loss_function_sees_the_users_own_arrays(rng):
    x = rng.normal(size=(6, 8, 2)).astype(np.float32)
    y = {"u": np.exp(rng.normal(size=(6, 2, 8))), "drag": 1e3 + rng.normal(size=(6, 2))}
    y["u"][0, 1, 3] = np.nan
    layout = {"input_channels": "last", "target_channels": {"u": "first", "drag": "last"}}
    data = ux.Pairs(x, y, "closed", scale={"u": "log"}, weights=np.arange(1, 7), **layout)
    model = ux.models.Operator.around(Gain(jnp.array(0.5)), data)

    def loss(guess, truth):
        return jnp.abs(guess["u"][1] - truth["u"][1]) + (guess["drag"] - truth["drag"])[0] ** 2

    objective, batch = training.Supervised.of(model, data, loss), training.encode(model, data)
    mean = lambda model: objective(model, batch).mean()
    found, gradient = jax.jit(jax.value_and_grad(mean))(model)
    guess = model.predict(x)
    expected = np.nan_to_num(np.abs(guess["u"] - y["u"]))[:, 1].mean(axis=1)
    expected += (guess["drag"] - y["drag"])[:, 0] ** 2
    assert found == pytest.approx(np.mean(data.weights * expected), rel=1e-3)
    assert np.isfinite(gradient.network.gain)


def test_a_pinball_loss_learns_a_quantile(rng):
    x, y = rng.uniform(size=(2, 2000, 1)).astype(np.float32)
    data = ux.Pairs(x, 5 * y)
    line = ux.neurons.Layer([[0.0]], [0.0])

    def pinball(guess, truth):
        return jnp.maximum(0.9 * (truth - guess), 0.1 * (guess - truth))

    start = ux.models.vector_operator(line, data)
    with pytest.warns(UserWarning, match="no better than predicting the mean"):
        model = ux.fit(data, start, loss=pinball, steps=400, learning_rate=0.1).model
    assert model(np.float32([0.5])) == pytest.approx(4.5, abs=0.25)
    with pytest.raises(ux.InputError, match=r"jax\.numpy"):
        ux.fit(data, start, loss=lambda guess, truth: np.abs(guess - truth), steps=1)


def test_equinox_layers_in_a_stack_do_what_they_do_alone(rng, key, tmp_path):
    def parts(key):
        convolution = eqx.nn.Conv1d(3, 3, 3, padding=1, key=key)
        return eqx.nn.LayerNorm(3), eqx.nn.MLP(3, 3, 4, 1, key=key), convolution

    def stack(key):
        return Stack.of([Residual(Chain(*parts(own))) for own in jax.random.split(key)])

    x = expected = jnp.asarray(rng.normal(size=(7, 3)), np.float32)
    for norm, mlp, convolution in map(parts, jax.random.split(key)):
        expected += convolution(jax.vmap(lambda v: mlp(norm(v)))(expected).T).T  # noqa: B023
    ux.save(tmp_path / "s.uap", stack(key))
    loaded = ux.load(tmp_path / "s.uap", like=stack(jax.random.key(1)))
    found = jax.jit(lambda layers: ux.iterate(layers, x, 2, ux.Grid(7)))(loaded)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    with pytest.raises(ux.InputError, match="keeps a state"):
        Chain(eqx.nn.BatchNorm(3, "batch", mode="batch"))


class Block(eqx.Module):
    mlp: eqx.nn.MLP

    def __call__(self, h, grid):
        return self.mlp(h)


def test_a_stack_takes_a_module_with_functions_among_its_leaves(key):
    keys, block = jax.random.split(key), lambda key: Block(eqx.nn.MLP(2, 2, 3, 1, key=key))
    expected = block(keys[1])(block(keys[0])(jnp.ones(2), None), None)
    for stack in (Stack.of(list(map(block, keys))), Stack(eqx.filter_vmap(block)(keys))):
        np.testing.assert_allclose(ux.iterate(stack, jnp.ones(2), 2, None), expected, atol=1e-6)


class Scaled(eqx.Module):
    size: jax.Array

    def __call__(self, h, *, key=None):
        return self.size * h


def test_a_layer_with_a_key_gets_only_the_arguments_of_iterate():
    stack = Stack.of([Scaled(jnp.array(2.0)), Scaled(jnp.array(3.0))])
    np.testing.assert_allclose(ux.iterate(stack, jnp.ones(2), 2), 6)


class Noise(eqx.Module):
    size: jax.Array

    def __call__(self, h, grid, *, key=None):
        return h if key is None else h + self.size * jax.random.normal(key, h.shape)


def test_each_layer_of_a_stack_draws_with_its_own_key(key):
    stack, x = Stack.of([Chain(Noise(jnp.ones(())))] * 4), jnp.zeros(4000)
    assert not ux.iterate(stack, x, 4, None).any()
    drawn = ux.iterate(training.with_keys(stack, key), x, 4, None)
    assert drawn.var() == pytest.approx(4, rel=0.1)  # one key for all would give 16


def test_training_draws_for_each_sample_and_step_and_validation_does_not():
    # A step's loss is the share of its samples that dropout keeps, times two.
    model = Chain(eqx.nn.Dropout(0.5), ux.neurons.Diagonal([1.0]))
    task = training.Task(
        model,
        np.ones((64, 1), np.float32),
        lambda model, batch: jax.vmap(model)(batch)[:, 0],
        lambda model: float(model(jnp.ones(1))[0]),
        1.0,
        optimiser=optax.sgd(0.0),
        batch_size=64,
        chunk=8,
    )
    log = []
    result = training.train(task, training.Options(steps=200, log=log.append, log_every=1))
    losses = [entry["loss"] for entry in log if "loss" in entry]
    assert np.mean(losses) == pytest.approx(1, abs=0.04)
    assert np.std(losses) == pytest.approx(64**-0.5, rel=0.2)
    assert {record.validation for record in result.history} == {1.0}


def test_the_filter_marks_what_training_changes():
    model = {"w": jnp.ones(2), "n": jnp.arange(2), "f": jnp.tanh, "fixed": ux.Frozen(jnp.ones(3))}
    kept = jax.tree.leaves(eqx.filter(model, training.trainable(model)))
    assert [a.shape for a in kept] == [(2,)] and kept[0] is model["w"]


@pytest.mark.parametrize("widths", [[], [3, 4]])
def test_a_stack_refuses_layers_that_differ(widths, key):
    layers = [ux.neurons.Dense.random(width, width, key=key) for width in widths]
    with pytest.raises(ux.InputError, match="use a `Chain`"):
        ux.composition.Stack.of(layers)
