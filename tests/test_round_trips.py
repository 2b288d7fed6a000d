"""What is saved or pickled comes back the same, or is refused at once."""

import pickle
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import uapjax as ux

RELEASED = sorted((Path(__file__).parent / "files/format-1").glob("*.uap"))


@pytest.mark.parametrize(
    "part",
    [
        np.ones(2, np.complex64),
        np.ones(2, np.complex128),
        np.ones(2, np.longdouble),
        np.complex64(1j),
        np.datetime64("2001-01-01"),
        jnp.ones(2, jnp.bfloat16),
        {"a": (1, [np.float32(2)]), "b": np.zeros((0, 3))},
        {1: 2},
        ux.training.Loss(),
    ],
    ids=lambda part: f"{type(part).__name__}-{getattr(part, 'dtype', '')}",
)
def test_what_save_writes_load_reads(part, tmp_path):
    try:
        ux.save(path := tmp_path / "m.uap", part)
    except ux.InputError:
        assert not list(tmp_path.iterdir())
    else:
        np.testing.assert_equal(jax.device_get(ux.load(path)), jax.device_get(part))


def test_a_result_is_not_saved_as_its_model(heat, tmp_path):
    result = ux.fit(heat(20, 8), "linear")
    for part in (result, [result], result.candidates[0]):
        with pytest.raises(ux.InputError, match=r"Save its `\.model`"):
            ux.save(tmp_path / "m.uap", part)
    assert str(pickle.loads(pickle.dumps(result))) == str(result)


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.stem)
def test_every_kind_of_model_pickles(path, tmp_path):
    model = ux.load(path)
    again = pickle.loads(pickle.dumps(model))
    assert jax.tree.structure(again) == jax.tree.structure(model)
    np.testing.assert_equal(*(jax.device_get(jax.tree.leaves(own)) for own in (again, model)))


@pytest.mark.parametrize("activation", [jax.nn.relu, jax.nn.silu, jnp.sin, ux.neurons.ramp])
def test_parts_with_any_usual_activation_pickle(activation, key):
    network = ux.neurons.mlp([2, 3, 1], activation, key=key)
    assert pickle.loads(pickle.dumps(network)).layers[0].activation.function is activation
