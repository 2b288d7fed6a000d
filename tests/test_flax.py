import functools
import subprocess
import sys

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

import uapjax as ux
from uapjax.composition import Stack
from uapjax.interop import FromNNX, ToNNX, nnx_operator
from uapjax.models import CoordinateNetwork, FieldNetwork, Operator
from uapjax.neurons import Identity, Layer, Residual


def convolution(inputs, outputs, seed=0, size=(9,)):
    return nnx.Conv(inputs, outputs, size, padding="CIRCULAR", rngs=nnx.Rngs(seed))


def perceptron(inputs, outputs, seed=0):
    rngs = nnx.Rngs(seed)
    layers = nnx.Linear(inputs, 24, rngs=rngs), nnx.tanh, nnx.Linear(24, outputs, rngs=rngs)
    return nnx.Sequential(*layers)


@pytest.mark.long
@pytest.mark.parametrize("preset", [ux.models.spectral_operator, ux.models.pca_net])
def test_nnx_trains_our_models_as_optax_does(preset, heat, key):
    data, sgd = heat(8, 16), optax.sgd(0.1)
    model = preset(data, width=4, depth=1, key=key)
    module = ToNNX(model)
    optimiser = nnx.Optimizer(module, sgd, wrt=nnx.Param)

    def losses(model, batch):
        return jnp.mean((jax.vmap(model)(batch[0]) - batch[1]) ** 2, axis=1)

    @nnx.jit
    def update(module, optimiser):
        optimiser.update(module, nnx.grad(lambda m: losses(m, (data.x, data.y)).mean())(module))

    step = jax.jit(functools.partial(ux.training.step, objective=losses, optimiser=sgd))
    state = ux.training.start(model, sgd)
    for _ in range(2):
        update(module, optimiser)
        state, _ = step(state, (data.x, data.y))
    assert eqx.tree_equal(module.model, state.model, atol=1e-5)
    assert not eqx.tree_equal(module.model, model, atol=1e-3)


def test_a_layer_sees_flax_layout_and_never_mixes_samples(rng):
    module, u = convolution(2, 3, size=(3, 3)), rng.normal(size=(4, 6, 5, 2)).astype("f4")
    layer, grid = FromNNX(module), ux.Grid(6, 5)
    np.testing.assert_allclose(layer(u[0], grid), module(u)[0], atol=1e-5)
    between = layer(np.moveaxis(u, 0, -2), grid)
    np.testing.assert_allclose(np.moveaxis(between, -2, 0), module(u), atol=1e-5)


def with_layers(data, key):
    blocks = [Residual(FromNNX(convolution(6, 6, int(key[i])))) for i in (0, 1)]
    lift, head = Layer.dense(3, 6, key=jax.random.key(0)), FromNNX(perceptron(6, 1, int(key[0])))
    network = FieldNetwork(lift, Stack.of(blocks), Identity(), head, hidden=data.domain.grid)
    return Operator.around(network, data)


def with_trunk(data, key):
    embedding = ux.embeddings.Sensors(data.domain.grid, grid=data.domain.grid)
    head = ux.heads.LearnedHead(FromNNX(perceptron(2, 9, int(key[0]))), data.codomain.grid, 8)
    body = FromNNX(nnx.Linear(16, 8, rngs=nnx.Rngs(int(key[1]))))
    return Operator.around(CoordinateNetwork(embedding, body, head), data)


def whole(data, key):
    return nnx_operator(convolution(1, 1, int(key[0])), data)


@pytest.mark.long
@pytest.mark.parametrize("build", [with_layers, with_trunk, whole])
def test_nnx_parts_fit_save_and_load(build, heat, tmp_path):
    data = heat(100, 16)
    model = ux.fit(data, build(data, (0, 1)), steps=500).model
    for size in (16, 48):
        assert ux.evaluate(model, heat(20, size, seed=1)).relative_l2 < 0.1
    ux.save(path := tmp_path / "m.uap", model)
    with pytest.raises(ux.InputError, match="like=template"):
        ux.load(path)
    loaded = ux.load(path, like=build(data, (2, 3)))
    assert loaded.predict(data.x).tobytes() == model.predict(data.x).tobytes()


@pytest.mark.long
def test_an_nnx_denoiser_beats_the_gaussian(rng, key, tmp_path):
    x = rng.choice([-1, 1], (300, 1)) + 0.1 * rng.normal(size=(300, 8))

    def denoiser(examples, key):
        layers = convolution(examples.domain.channels, 16, key, (8,)), nnx.gelu, perceptron(16, 1)
        return nnx_operator(nnx.Sequential(*layers), examples)

    result = ux.diffusion.fit(x, denoiser, grid="periodic", steps=800)
    assert result.validation < result.baseline
    means = result.model.sample(key, 100).mean(axis=1)
    assert np.mean(np.abs(means) < 0.5) < 0.15  # a Gaussian puts 38% there
    ux.save(tmp_path / "m.uap", result.model)
    template = jax.tree.map(jnp.zeros_like, result.model)
    assert eqx.tree_equal(ux.load(tmp_path / "m.uap", like=template), result.model)


def test_an_nnx_time_step_and_back_to_nnx(heat):
    x = np.stack([np.roll(heat(40, 16).x, t, axis=1) for t in range(4)], axis=1)
    network = lambda pairs, key: nnx_operator(convolution(1, 1, key, (3,)), pairs)
    model = ux.dynamics.fit(x, network, grid="periodic", steps=600).model
    following = nnx.jit(lambda module, u: module(u))(ToNNX(model), x[0, 0])
    np.testing.assert_allclose(following, x[0, 1], atol=0.1 * x.std())


class Stateful(nnx.Module):
    def __init__(self, seed):
        rngs = nnx.Rngs(seed)
        self.norm, self.linear = nnx.BatchNorm(1, rngs=rngs), nnx.Linear(1, 1, rngs=rngs)
        self.dropout = nnx.Dropout(0.5, rngs=rngs)

    def __call__(self, x):
        return self.linear(self.dropout(self.norm(x)))


@pytest.mark.parametrize("part", ["norm", "dropout"])
def test_a_module_that_changes_its_state_is_refused(part, heat):
    (module := Stateful(0)).eval()
    getattr(module, part).train()
    with pytest.raises(ux.InputError, match=rf"state \({part}.*module.eval"):
        ux.fit(heat(8, 16), nnx_operator(module, heat(8, 16)), steps=1)


def test_statistics_are_frozen_and_saved_in_eval_mode(heat, tmp_path):
    data, module, other = heat(20, 16), Stateful(0), Stateful(1)
    module(data.x[..., None] + 3)
    module.eval(), other.eval()
    ux.save(path := tmp_path / "m.uap", ux.fit(data, nnx_operator(module, data), steps=100).model)
    trained = ux.load(path, like=nnx_operator(other, data)).network.layer.module
    assert trained.norm.mean[0] == module.norm.mean[0] != 0
    assert trained.norm.scale[0] != module.norm.scale[0]
    with pytest.raises(ux.InputError, match="the file and the template"):
        ux.load(path, like=nnx_operator(convolution(1, 1), data))


def test_wrong_shapes_are_refused(heat):
    data = heat(4, 16)
    with pytest.raises(ux.InputError, match=r"to \(1, 16, 1\)"):
        nnx_operator(convolution(1, 2), data)(data.x[0])


def test_only_flax_parts_need_flax_and_they_name_its_extra():
    script = """
import sys
sys.modules.update(flax=None, xarray=None, zarr=None, h5netcdf=None, cftime=None)
import uapjax as ux
ux.fit, ux.read, ux.interop.export, ux.dynamics.fit, ux.diffusion.fit
ux.interop.ToNNX
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install "uapjax[flax]"' in result.stderr.splitlines()[-1]
