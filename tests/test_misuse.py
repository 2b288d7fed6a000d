"""An argument of the wrong kind gets an `InputError` that says what to pass."""

import functools
import types
from pathlib import Path

import jax
import numpy as np
import optax
import pytest

import uapjax as ux
from uapjax import training

pytestmark = pytest.mark.usefixtures("unchecked")

FILES = Path(__file__).parent / "files/format-1"


@pytest.fixture(scope="module")
def given():
    arrays = np.load(FILES / "data.npz")
    data = ux.Pairs(arrays["x"], arrays["y"], "periodic")
    return types.SimpleNamespace(
        x=data.x,
        y=data.y,
        frames=arrays["frames"],
        data=data,
        result=(result := ux.fit(data, "linear")),
        model=result.model,
        banded=ux.load(FILES / "kernel.uap"),
        stepper=ux.load(FILES / "stepper.uap"),
        law=ux.load(FILES / "law-bochner.uap"),
        key=jax.random.key(0),
        fit=functools.partial(ux.fit, data, "pca-net", steps=2),
        equation=lambda f, u, grid: u - f,
    )


# By a part of the remedy.
MISUSE = {
    r"Pairs\(x, y\)": [
        lambda g: ux.fit(g.x, g.y),
        lambda g: ux.fit((g.x, g.y)),
        lambda g: ux.evaluate(g.model, (g.x, g.y)),
        lambda g: ux.evaluate(g.model, g.x, g.y),
        lambda g: g.model.having_seen(g.x),
        lambda g: training.kernel_operator((g.x, g.y)),
        lambda g: ux.models.fno(g.x, key=g.key),
        lambda g: ux.physics.fit(g.equation, data=(g.x, g.y)),
    ],
    r"`\.model`": [
        lambda g: ux.fit(g.data, g.result),
        lambda g: ux.evaluate(g.result, g.data),
        lambda g: g.result(g.x[0]),
        lambda g: ux.read(FILES / "data.npz", like=g.result),
        lambda g: g.result.predict(g.x),
        lambda g: training.calibrate(g.result, g.data),
        lambda g: ux.dynamics.evaluate(g.result, g.frames),
        lambda g: ux.diffusion.evaluate(g.result, g.x, key=g.key),
        lambda g: ux.plot.outputs(g.result, g.x),
        lambda g: ux.interop.export(g.result, g.x[0]),
    ],
    r"`data\.x`": [
        lambda g: g.model.predict(g.data),
        lambda g: g.model(g.data),
        lambda g: ux.dynamics.fit(g.data),
        lambda g: g.fit(batches=g.data),
    ],
    "Operator": [
        lambda g: ux.fit(g.data, g.stepper),
        lambda g: ux.fit(g.data, lambda u: u),
        lambda g: ux.fit(g.data, lambda data, key: 3),
        lambda g: ux.fit(g.data, ux.models.Operator),
    ],
    "preset": [
        lambda g: ux.dynamics.fit(g.frames, g.frames),
        lambda g: ux.diffusion.fit(g.x, g.y),
    ],
    r"Loss\(norm\)": [
        lambda g: g.fit(loss=lambda error: error),
        lambda g: g.fit(loss="mse"),
        lambda g: g.fit(loss=ux.spaces.Sobolev(1)),
    ],
    r"optax\.adam\(": [
        lambda g: g.fit(optimiser="adam"),
        lambda g: g.fit(optimiser=optax.adam),
    ],
    "there are .*optimiser": [
        lambda g: g.fit(optimizer=optax.adam(1e-3)),
        lambda g: ux.dynamics.fit(g.frames, epochs=3),
    ],
    r"jax\.random\.key": [
        lambda g: g.fit(key=0),
        lambda g: g.law.sample(3),
        lambda g: ux.models.deeponet(g.data, key=0),
    ],
    "number": [
        lambda g: g.fit(steps="2"),
        lambda g: g.fit(steps=0.5),
        lambda g: g.law.sample(g.key, 2.5),
        lambda g: g.banded.predict_bands(g.x, g.y),
        lambda g: ux.models.pca_net(g.data, key=g.key, width=0),
    ],
    "function": [
        lambda g: g.fit(penalty=0.1),
        lambda g: g.fit(progress=True),
        lambda g: g.fit(progress=training.ProgressBar),
        lambda g: ux.models.fno(g.data, key=g.key, activation="relu"),
        lambda g: ux.physics.fit(lambda u: u, g.x),
    ],
    "Grid": [
        lambda g: ux.Pairs(g.x, g.y, 12),
        lambda g: ux.Pairs(g.x, g.y, np.linspace(0, 1, 12)),
        lambda g: ux.Grid((4, 4)),
        lambda g: g.model.predict(g.x, grid="periodic"),
        lambda g: ux.dynamics.fit(g.frames, grid=12),
    ],
    "commas": [lambda g: ux.read(FILES / "data.npz", input=["x"])],
    r"Checkpoints\(folder\)": [lambda g: g.fit(checkpoints="run")],
    "flip:0": [lambda g: g.fit(symmetries=[training.Transpose])],
    "Stepper": [lambda g: ux.dynamics.evaluate(g.model, g.frames)],
    "observe": [lambda g: g.law.sample(g.key, evidence=g.x[0])],
    "path": [lambda g: ux.save(g.model, "m.uap"), lambda g: ux.load(g.model)],
}


@pytest.mark.parametrize(
    ("remedy", "call"), [(remedy, call) for remedy, calls in MISUSE.items() for call in calls]
)
def test_misuse_is_refused_with_its_remedy(remedy, call, given):
    with pytest.raises(ux.InputError, match=remedy):
        call(given)


def test_python_still_sees_its_own_kinds_of_error(given):
    assert not hasattr(given.result, "predict")
    with pytest.raises(TypeError):
        given.fit(epochs=3)


def test_one_symmetry_needs_no_list(given):
    alone, listed = (
        ux.fit(given.data, "linear", symmetries=symmetries).model.predict(given.x)
        for symmetries in (training.Shift(0), [training.Shift(0)])
    )
    np.testing.assert_array_equal(alone, listed)
