"""What an accelerator would be asked to run, read from the lowered text."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import uapjax as ux
from uapjax import models, training
from uapjax.dynamics._known import Drive
from uapjax.dynamics._objective import Window, losses
from uapjax.spaces import Sobolev
from uapjax.training._loop._blocks import runner_for
from uapjax.training._loop._feeds import Block
from uapjax.training._loop._recipe import Recipe

HOST = re.compile(r"callback|is_host_transfer|infeed|outfeed")
# No other array has an axis of these lengths, so they mark the products along a grid or a mesh.
ROWS, COLUMNS, HIDDEN, NODES = 23, 19, 13, 29


def lowered(function, *args):
    traced = jax.jit(function).trace(*args)
    texts = [traced.lower(lowering_platforms=(name,)).as_text() for name in ("cuda", "tpu")]
    assert not any(map(HOST.search, texts))
    return texts


def products(text):
    """For each matrix product, the lengths of its axes and whether it keeps all of float32."""
    return [
        ({int(n) for n in re.findall(r"(\d+)x", line)}, "[HIGHEST, HIGHEST]" in line)
        for line in re.findall(r"stablehlo\.(?:dot|convolution).*", text)
    ]


def fields(rng):
    x, y = rng.normal(size=(2, 4, ROWS, COLUMNS)).astype("f4")
    return ux.Pairs(x, y, "periodic,closed")


def check_step(model, data, marks, loss=None):
    batch = training.encode(model, data)
    check_objective(model, training.Supervised.of(model, data, loss), batch, marks)


def check_objective(model, objective, batch, marks):
    optimiser = training.soap()
    state = jax.eval_shape(lambda model: training.start(model, optimiser), model)
    step = functools.partial(training.step, objective=objective, optimiser=optimiser, chunk=2)
    for text in lowered(step, state, batch):
        assert "f64" not in text
        for mark in marks:
            assert {exact for sizes, exact in products(text) if mark <= sizes} == {True}
        # Products with trained weights are left to the accelerator's fast default.
        assert not all(exact for _, exact in products(text))


def test_a_host_callback_would_be_noticed():
    # JAX itself refuses to lower one for a platform that is not there.
    with pytest.raises((ValueError, AssertionError)):
        lowered(lambda x: jax.debug.print("{}", x), 1.0)


def test_the_spectral_step_with_a_hidden_grid_and_a_sobolev_loss(rng, key):
    data, hidden = fields(rng), ux.Grid(HIDDEN, HIDDEN, layout="periodic,closed")
    options = {"width": 10, "depth": 1, "modes": 3, "hidden": hidden, "key": key}
    model = jax.eval_shape(lambda: models.spectral_operator(data, **options))
    check_step(model, data, [{ROWS}, {COLUMNS}, {HIDDEN}], training.Loss(Sobolev(1)))


def test_the_fno_step(rng, key):
    data = fields(rng)
    model = jax.eval_shape(lambda: models.fno(data, width=4, depth=2, modes=3, key=key))
    check_step(model, data, [{ROWS}, {2 * COLUMNS}])  # real and imaginary parts


def test_the_mesh_step(rng, key):
    data = ux.Pairs.of_meshes(rng.random((4, NODES, 2), "f4"), rng.random((4, NODES), "f4"), 2)
    model = jax.eval_shape(lambda: models.mesh_operator(data, width=4, depth=1, modes=5, key=key))
    check_step(model, data, [{NODES, 5 * 5}])


def test_the_step_on_principal_components(rng, key):
    data = fields(rng)
    check_step(models.pca_net(data, width=4, depth=1, key=key), data, [{ROWS * COLUMNS}, {ROWS}])


def test_the_step_through_an_unrolled_time_stepper(rng, key):
    data = fields(rng)
    fno = jax.eval_shape(lambda: models.fno(data, width=4, depth=2, modes=3, key=key))
    scalings, kept = (fno.input_scaling, fno.target_scaling), ux.dynamics.Constraints(True, True)
    model = ux.dynamics.Stepper(fno.network, data.domain, *scalings, 1, kept)
    batch = Window(np.ones((4, 3, ROWS, COLUMNS, 1), "f4"), Drive())
    check_objective(model, losses, batch, [{ROWS}, {2 * COLUMNS}])


def test_a_closed_form_and_its_solve_for_gaps_are_exact_throughout(heat):
    data = heat(12, 16)
    for text in lowered(jax.vmap(training.kernel_operator(data)), data.x):
        assert {exact for _, exact in products(text)} == {True}


@pytest.mark.parametrize("n", [5, 600, "traced"])
@pytest.mark.parametrize("kind", ["closed form", "curved", "general"])
def test_iterate_and_its_gradient(kind, n):
    S = {
        "closed form": ux.DiagonalLayer(ux.LeakyAffine(below=0.1, above=1.1, offset=0.1), bias=1.0),
        "curved": ux.DiagonalLayer(jnp.tanh, bias=1.0),
        "general": ux.RankOne(np.ones(3), np.ones(3)),
    }[kind]
    total = lambda x, traced: ux.iterate(S, x, traced if n == "traced" else n).sum()
    for text in lowered(jax.value_and_grad(total), np.ones(3, "f4"), 7):
        assert {exact for _, exact in products(text)} == ({True} if kind == "general" else set())


@pytest.fixture
def queued(monkeypatch):
    """Train as on an accelerator."""
    monkeypatch.setattr("uapjax.training._loop._blocks.accelerated", lambda: True)


@pytest.mark.parametrize("preset", [models.spectral_operator, models.multilevel_operator])
def test_an_accelerator_step_never_waits_for_the_host(preset, monkeypatch, rng, key):
    monkeypatch.setattr("uapjax._host._machine.platform", lambda: "gpu")
    data = fields(rng)
    model = preset(data, key=key, width=12)
    objective = training.Supervised.of(model, data)
    runner = runner_for(Recipe(model, objective, training.soap(), None, 4, None, key, None))
    block = Block(training.encode(model, data), np.zeros((8, 4), np.int32), 8)
    text = runner.lower(block)[0].as_text()
    assert not re.search(r"stablehlo\.(while|case|if)\b|custom_call", text)


@pytest.mark.parametrize("shape", [(16, 12), (300, 12)])
def test_the_optimiser_keeps_all_of_float32(shape):
    optimiser, matrix = training.scale_by_soap(blocks=True), np.ones(shape, np.float32)
    for text in lowered(optimiser.update, matrix, optimiser.init(matrix)):
        assert {exact for _, exact in products(text)} == {True}


@pytest.mark.long
def test_queued_steps_are_those_of_the_loop(request, heat):
    def fitted(optimiser):
        preset = functools.partial(ux.models.spectral_operator, width=12, depth=2)
        return ux.fit(heat(), preset, steps=300, optimiser=optimiser, checkpoints=None)

    looped = [fitted(optimiser) for optimiser in (optax.sgd(0.02), None)]
    request.getfixturevalue("queued")
    plain, soap = (fitted(optimiser) for optimiser in (optax.sgd(0.02), None))
    losses = [[record.loss for record in result.history] for result in (plain, looped[0])]
    np.testing.assert_allclose(*losses, rtol=0.01)
    assert soap.validation.relative_l2 < 1.3 * looped[1].validation.relative_l2 < 0.03
