import functools
import os
import socket
import subprocess
import sys
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import uapjax as ux
from uapjax import training
from uapjax._host import on_devices

small = functools.partial(ux.models.spectral_operator, width=8, depth=1, modes=5)


def launch(folder, devices, *arguments):
    command = [sys.executable, Path(__file__).with_name("devices_script.py"), folder, *arguments]
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
    return subprocess.Popen(list(map(str, command)), env=environment)


def pair(folder, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    return [launch(folder, 1, port, process, *arguments) for process in range(2)]


def finished(processes, folder):
    try:
        assert [process.wait(300) for process in processes] == [0] * len(processes)
    finally:
        for process in processes:
            process.kill()
    return [dict(np.load(folder / f"{i}.npz")) for i in range(len(processes))]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    return finished([launch(folder, 1)], folder)[0]


def assert_alike(found, alone):
    for name in ("parameters", "losses", "predicted", "sampled"):
        np.testing.assert_allclose(found[name], alone[name], rtol=0, atol=2e-5, err_msg=name)


@pytest.mark.long
def test_four_devices(alone, tmp_path):
    (found,) = finished([launch(tmp_path, 4)], tmp_path)
    assert found["devices"] == 4
    assert_alike(found, alone)


@pytest.mark.long
def test_two_processes(alone, tmp_path):
    for found in finished(pair(tmp_path), tmp_path):
        assert found["devices"] == 2
        assert_alike(found, alone)


@pytest.mark.long
def test_a_killed_pair_resumes_on_three_devices(alone, tmp_path):
    survivor, killed = pair(tmp_path, 12)
    assert killed.wait(300) == -9
    survivor.kill(), survivor.wait()
    (found,) = finished([launch(tmp_path, 3)], tmp_path)
    assert found["first_step"] > 4
    assert_alike(found, alone)


@pytest.mark.long
def test_bfloat16_computes_in_it_and_keeps_float32_parameters(heat, key):
    data = heat(60, 16)
    model = ux.fit(data, small, steps=300, bfloat16=True).model
    assert {a.dtype for a in jax.tree.leaves(model)} == {np.dtype("float32")}
    assert ux.evaluate(model, heat(20, 16, 1)).relative_l2 < 0.05
    objective = jax.jit(training.in_bfloat16(training.Supervised.of(model, data)))
    text = objective.lower(model, training.encode(model, data)).as_text()
    products = [line for line in text.splitlines() if "dot_general" in line]
    assert products
    assert all("xbf16>" in line and "xf32>" not in line for line in products)


@pytest.mark.long
def test_float64_throughout(heat, x64):
    x = heat(60, 16).x.astype(float)
    model = ux.fit(ux.Pairs(x, np.tanh(x), "periodic"), small, steps=5).model
    assert {a.dtype for a in jax.tree.leaves(model)} == {np.dtype("float64")}
    step = 1e-6 * np.eye(16)[3]
    slope = (model.predict([x[0] + step]) - model.predict([x[0] - step]))[0] / 2e-6
    np.testing.assert_allclose(slope, jax.jacfwd(model)(jnp.asarray(x[0]))[:, 3], atol=1e-8)


@pytest.mark.long
def test_an_ensemble_and_a_sweep_by_vmap(heat, key):
    data, keys, rates = heat(8, 16), jax.random.split(key, 3), jnp.array([1e-3, 1e-2, 3e-2])
    template = small(data, key=key)
    batch, objective = training.encode(template, data), training.Supervised.of(template, data)

    @jax.jit
    def train(key, rate):
        options = {"objective": objective, "optimiser": optax.adam(rate)}
        state = training.start(small(data, key=key), options["optimiser"])
        return ux.iterate(lambda state: training.step(state, batch, **options)[0], state, 5).model

    together = jax.vmap(train)(keys, rates)
    member = jax.tree.map(lambda a: a[1], together)
    assert eqx.tree_equal(member, train(keys[1], rates[1]), atol=1e-5)


@pytest.mark.parametrize("count", [1, 3, 10, 23])
def test_chunks_side_by_side_keep_their_order_and_float64(count, x64):
    x = 1 + 1e-12 * np.arange(count)
    np.testing.assert_array_equal(on_devices(jnp.subtract, x, 3, 1), x - 1)
