import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

import uapjax as ux
from uapjax import composition as c
from uapjax import embeddings as e
from uapjax import models, spaces
from uapjax import neurons as n
from uapjax.diffusion._fit import _build
from uapjax.io._model_files._file import _checksum
from uapjax.neurons import Layer

FIXTURE = Path(__file__).parent / "files/version-1.uap"

# The new process knows only the files. It writes each model again, and what each one computes.
RELOAD = """
import pathlib, jax, numpy as np, uapjax as ux
for path in list(pathlib.Path().glob("*.uap")):
    with jax.enable_x64("64" in path.stem):
        ux.save(path.with_suffix(".again"), model := ux.load(path))
        if (inputs := path.with_suffix(".npy")).exists():
            np.save(f"{path.stem}-out", model.predict(np.load(inputs)))
"""


def presets(data, rng, key):
    def drawn(preset, data=data, **options):
        """A preset with NumPy's random numbers, since JAX compiles a draw for each shape."""
        shapes = jax.eval_shape(lambda: preset(data, width=4, key=key, **options))
        return jax.tree.map(lambda a: jnp.asarray(rng.normal(0, 0.3, a.shape), a.dtype), shapes)

    small = {"width": 4, "depth": 1, "key": key}
    meshes = ux.Pairs.of_meshes(rng.random((3, 7, 2), "f4"), rng.random((3, 7), "f4"), 2)
    return {
        "spectral": drawn(models.spectral_operator, hidden=ux.Grid(8, layout="periodic"), modes=3),
        "fno": drawn(models.fno),
        "mesh": drawn(models.mesh_operator, meshes),
        "deeponet": drawn(models.deeponet),
        "frechet": models.frechet_network(data, modes=4, **small),
        "quasi-polish": models.quasi_polish_network(data, size=7, **small),
        "pod-deeponet": models.pod_deeponet(data, **small),
        "pca-net": models.pca_net(data, **small),
        "linear": ux.training.linear_operator(data),
        "kernel": ux.training.calibrate(ux.training.kernel_operator(data[:6]), data[6:]),
    }


def laws(data, key):
    field = functools.partial(models.fno, width=2, depth=2, modes=2)
    return {
        "bochner": _build("bochner", data, True, None, key),
        "field": _build(field, data, False, None, key),
    }


def assemblies(rng):
    def a(*shape):
        return jnp.asarray(rng.normal(size=shape))

    grid = ux.Grid(spaces.Axis.at([0, 0.1, 0.5, 1]))
    S = ux.DiagonalLayer(ux.LeakyAffine(below=0.1, above=1.1, offset=0.1), bias=1.0)
    layer = Layer(n.LowRank(a(1, 2), a(1, 2)) + n.Sparse.of(np.eye(2)) @ n.Identity(), a(2), n.ramp)
    rank = n.FiniteRank(a(2), a(2, 2), [n.ramp, jnp.tanh])
    bases = spaces.Tensor(spaces.Legendre(3), spaces.BSpline(5, degree=2), spaces.Sine(2))
    words = e.Distances(["ab", "c$", (1, 2), {3}], e.edit_distance)
    return {
        "composition": [
            ux.compose(n.Parallel(layer, n.Residual(rank)), S.inverse(), 3),
            ux.compose(jnp.sin, ux.DiagonalLayer(c.Transitive(jnp.tanh)).inverse(), jnp.array(2)),
            c.graft(S, jnp.cos, jnp.abs, radius=5),
            c.GrowthControlled(layer, c.Power(2), radius=8),
            c.DeepNarrow(layer, c.Stack.of([Layer(a(2, 2), a(2), rank)] * 2), layer),
            c.Transported(jnp.exp, layer, c.Expansion(jnp.cos, spaces.Sine(4))),
            c.Indicators(a(2), a(2, 1), a(2, 1)),
            c.ShiftOrbit(a(5), 2),
            c.DepthBound(0.1, 0.2, 0.3, 0.4, 0.5),
        ],
        "embeddings": e.Joint(
            words, e.numbers(2), e.Integrals(bases, 3), e.Path(a(3)), e.Sensors([[0.2]], grid=grid)
        ),
        "heads": {
            "basis": ux.heads.BasisHead(bases, 2),
            "learned": ux.heads.LearnedHead(n.Chain(n.Stencil(a(2, 1, 1), [[0, 0.1]])), grid, 1),
            "words": spaces.Codebook.of(["ab", "d"], e.Distances(["a"], e.edit_distance)),
            "classes": spaces.Codebook.of_labels([3, 1, 3]),
        },
        "arrays": ux.Frozen((jnp.ones(2, jnp.bfloat16), np.ones(2) / 3, jax.random.key(1))),
    }


@pytest.mark.long
def test_models_round_trip_bit_for_bit_in_a_new_process(heat, rng, key, tmp_path):
    data = heat(12, 16)
    saved = presets(data, rng, key) | laws(data, key) | assemblies(rng)
    fno, kept = saved["fno"], ux.dynamics.Constraints(True, True, (0.5,))
    scalings = fno.input_scaling, fno.target_scaling
    saved["stepper"] = ux.dynamics.Stepper(fno.network, fno.domain, *scalings, 1, kept, dt=0.1)
    inputs = dict.fromkeys(["spectral", "frechet", "kernel"], data.x)
    with jax.enable_x64():
        inputs["linear64"] = x = data.x / np.float64(3)
        saved["linear64"] = ux.training.linear_operator(ux.Pairs(x, x**2, "periodic"))
        saved["assemblies64"] = assemblies(rng)
    for name, model in saved.items():
        ux.save(tmp_path / f"{name}.uap", model)
    for name, x in inputs.items():
        np.save(tmp_path / name, x)
    path = os.pathsep.join(sys.path)
    subprocess.run(
        [sys.executable, "-c", RELOAD],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": path},
        check=True,
    )
    for name, model in saved.items():
        with jax.enable_x64("64" in name):
            assert eqx.tree_equal(ux.load(tmp_path / f"{name}.again"), model, typematch=True), name
            if name in inputs:
                y = np.load(tmp_path / f"{name}-out.npy")
                assert y.tobytes() == model.predict(inputs[name]).tobytes(), name


def test_float64_is_not_rounded_without_a_word(tmp_path):
    with jax.enable_x64():
        ux.save(tmp_path / "m.uap", Layer(np.eye(2) / 3, np.zeros(2)))
    with pytest.raises(ux.InputError, match="JAX_ENABLE_X64"):
        ux.load(tmp_path / "m.uap")


def test_transposed_arrays_round_trip(tmp_path):
    matrix = np.arange(6, dtype=np.float32).reshape(2, 3).T
    ux.save(tmp_path / "m.uap", ux.Frozen(matrix))
    np.testing.assert_array_equal(ux.load(tmp_path / "m.uap").value, matrix)


def own_activation(x):
    return x**3


class Own(eqx.Module):
    layer: Layer
    scale: jax.Array


def test_own_code_needs_a_template(key, tmp_path):
    model, template = (
        Own(Layer.dense(2, 3, own_activation, key=k), jnp.ones(2)) for k in jax.random.split(key)
    )
    ux.save(tmp_path / "m.uap", model)
    with pytest.raises(ux.InputError, match="like=template"):
        ux.load(tmp_path / "m.uap")
    assert eqx.tree_equal(ux.load(tmp_path / "m.uap", like=template), model)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    ux.save(path := tmp_path / "m.uap", Layer(np.eye(2), np.zeros(2)))
    before = path.read_bytes()
    with pytest.raises(ux.InputError, match="NaN"):
        ux.save(path, Layer(np.eye(2), np.full(2, np.nan)))
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        ux.save(path, Layer(np.eye(2), np.ones(2)))
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


def test_a_newer_version_is_refused(tmp_path):
    safetensors.numpy.save_file({"a": np.ones(1)}, tmp_path / "m.uap", {"uapjax": "99"})
    with pytest.raises(ux.InputError, match="upgrade"):
        ux.load(tmp_path / "m.uap")


@pytest.mark.parametrize("cut", [False, True])
def test_damage_at_any_byte_is_found(tmp_path, cut):
    path, data = tmp_path / "m.uap", tmp_path / "data.csv"
    data.write_text("1,2")
    ux.save(path, Layer(np.eye(2), np.zeros(2), jnp.tanh), trained_on=[data], settings={"a": 1})
    whole = path.read_bytes()
    for place in range(len(whole)):
        content = bytearray(whole)
        content[place] ^= 1
        path.write_bytes(content[:place] if cut else content)
        with pytest.raises(ux.InputError):
            ux.load(path)


def places(node):
    """Every (container, key) in a JSON value."""
    if isinstance(node, dict | list):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from places(node[key])


def forged(path, change):
    """The file of version 1 with its JSON changed, and a checksum to match."""
    with safetensors.safe_open(FIXTURE, "numpy") as file:
        metadata, arrays = file.metadata(), file.get_tensors()
    change(structure := json.loads(metadata["model"]))
    metadata["model"] = json.dumps(structure)
    metadata["sha256"] = _checksum(metadata, arrays)
    safetensors.numpy.save_file(arrays, path, metadata)
    return path


@pytest.mark.long
@settings(max_examples=400)
@given(data=st.data())
def test_changed_json_gives_a_model_or_an_input_error(tmp_path_factory, data):
    def change(structure):
        everywhere = list(places(structure))
        (node, key), (other, index) = (
            everywhere[data.draw(st.integers(0, len(everywhere) - 1))] for _ in range(2)
        )
        odd = [None, -1, 0, 10**30, 0.5, float("nan"), "", "Grid", [], {}, {"object": "os.system"}]
        value = data.draw(st.sampled_from([..., json.loads(json.dumps(other[index])), *odd]))
        node.pop(key) if value is ... else node.__setitem__(key, value)

    try:
        model = ux.load(forged(tmp_path_factory.getbasetemp() / "forged.uap", change))
    except ux.InputError:
        return
    assert "trained parameters" in str(model)


@pytest.mark.parametrize(
    ("kind", "field", "value", "message"),
    [
        ("Axis", "size", 10**12, "limit"),
        ("Axis", "size", 1, "at least 2"),
        ("Axis", "size", 1e12, "cannot be a float"),
        ("Space", "channels", 10**12, "limit"),
        ("Cosine", "size", 10**8, "limit"),
        ("Operator", "domain", None, "cannot be a NoneType"),
    ],
)
def test_absurd_declarations_are_refused(kind, field, value, message, tmp_path):
    def change(structure):
        nodes = [structure, *(node[key] for node, key in places(structure))]
        part = next(p for p in nodes if isinstance(p, dict) and p.get("class") == kind)
        part["fields"][field] = value

    with pytest.raises(ux.InputError, match=message):
        ux.load(forged(tmp_path / "m.uap", change))


def test_a_file_cannot_ask_for_copies_of_an_array(tmp_path):
    def change(structure):
        array = next(node for node, key in places(structure) if key == "array")
        structure["fields"]["network"]["fields"]["head"] = [array] * 1000

    with pytest.raises(ux.InputError):
        ux.load(forged(tmp_path / "m.uap", change))


@pytest.mark.parametrize("length", [None, 2**60])
def test_a_header_that_declares_terabytes_allocates_nothing(length, tmp_path):
    tensor = {"dtype": "F32", "shape": [2**40], "data_offsets": [0, 2**42]}
    header = json.dumps({"__metadata__": {"uapjax": "1"}, "a": tensor}).encode()
    (tmp_path / "m.uap").write_bytes((length or len(header)).to_bytes(8, "little") + header)
    with pytest.raises(ux.InputError, match="SafetensorError"):
        ux.load(tmp_path / "m.uap")


def test_a_partial_keeps_its_arguments(tmp_path):
    ux.save(
        tmp_path / "m.uap", Layer(np.eye(1), np.zeros(1), functools.partial(jax.nn.elu, alpha=3.0))
    )
    assert ux.load(tmp_path / "m.uap")(jnp.array([-50.0]))[0] == -3


def test_a_file_of_format_version_1_predicts_as_it_did():
    model = ux.load(FIXTURE)
    then = [0.55388, 0.39731, 0.08052, 0.24561, 1.01413]
    np.testing.assert_allclose(model(np.linspace(-1, 1, 5)), then, atol=1e-4)


def test_a_class_may_gain_a_field_with_a_default(tmp_path):
    def defined(**more):
        annotations = {"scale": jax.Array} | dict.fromkeys(more, float)
        return type("Mine", (eqx.Module,), {"__annotations__": annotations, **more})

    ux.save(tmp_path / "m.uap", defined()(jnp.arange(2.0)))
    model = ux.load(tmp_path / "m.uap", like=defined(shift=0.5)(jnp.zeros(2), 7.0))
    assert (model.scale.tolist(), model.shift) == ([0, 1], 0.5)


def test_an_unknown_field_is_not_dropped(tmp_path):
    with pytest.raises(ux.InputError, match="'novel', which this version does not know; upgrade"):
        ux.load(forged(tmp_path / "m.uap", lambda structure: structure["fields"].update(novel=1)))
