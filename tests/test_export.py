import subprocess
import sys

import jax
import numpy as np
import pytest

import uapjax as ux
from uapjax import models
from uapjax.diffusion._fit import _build
from uapjax.dynamics import Constraints, Stepper
from uapjax.interop import export

RUN = """
import pathlib, sys
sys.modules.update(uapjax=None, equinox=None, absl=None)
import jax, numpy as np
for path in pathlib.Path().glob("*.jax"):
    program = jax.export.deserialize(path.read_bytes())
    x = np.load(path.with_suffix(".npy"))
    np.save(f"{path.stem}-out", np.concatenate([program.call(x[:1]), program.call(x[1:])]))
"""


def examples(heat, rng, key):
    curves, u = heat(12, 16), rng.normal(size=(4, 2, 6, 5)).astype("f4")
    fields = ux.Pairs(u, u[:, 0], "periodic,closed", input_channels="first")
    nodes = [rng.random((n, 3), "f4") for n in (7, 9, 8, 9)]
    meshes = ux.Pairs.of_meshes(nodes, [x[:, 0] for x in nodes], 2)
    gaps = np.where(rng.random((4, 16)) < 0.2, np.nan, curves.x[:4])
    small, wide = {"width": 4, "depth": 2, "key": key}, rng.normal(size=(4, 8, 9)).astype("f4")
    return {
        "linear": (ux.training.linear_operator(curves), gaps),
        "kernel": (ux.training.kernel_operator(curves), curves.x[:4]),
        "deeponet": (models.deeponet(curves, **small), curves.x[:4]),
        "frechet": (models.frechet_network(curves, modes=4, **small), curves.x[:4]),
        "spectral": (models.spectral_operator(fields, **small), u.repeat(2, axis=2)),
        "multilevel": (models.multilevel_operator(ux.Pairs(wide, wide), **small), wide),
        "fno": (models.fno(fields, **small), u),
        "mesh": (models.mesh_operator(meshes, modes=2, **small), meshes.x),
    }


def stepper(rng, key):
    """Two frames in, with its boundary values and its mean kept."""
    x = rng.normal(size=(4, 12, 2)).astype("f4")
    data = ux.Pairs(x, x[..., 0], input_channels="last")
    around = jax.jit(lambda: models.fno(data, width=4, depth=2, key=key))()
    scaling, kept = around.target_scaling, Constraints(conserve_mean=True, dirichlet=True)
    return Stepper(around.network, data.codomain, scaling, scaling, 2, kept), x.mT


@pytest.mark.long
def test_programs_run_at_any_batch_size_without_uapjax(heat, rng, key, tmp_path):
    cases = examples(heat, rng, key) | {"stepper": stepper(rng, key)}
    for name, (model, x) in cases.items():
        program = export(model, x[0])
        assert program.platforms == ("cpu", "cuda", "tpu")
        (tmp_path / f"{name}.jax").write_bytes(program.serialize())
        np.save(tmp_path / name, x)
    subprocess.run([sys.executable, "-c", RUN], cwd=tmp_path, check=True)
    for name, (model, x) in cases.items():
        y = np.load(tmp_path / f"{name}-out.npy")
        expected = model.rollout(x, 1)[:, 0] if name == "stepper" else model.predict(x)
        np.testing.assert_allclose(y, expected, atol=1e-4, err_msg=name)


def test_options_and_several_arguments(heat):
    model = ux.training.linear_operator(data := heat(12, 16))
    with pytest.raises(ux.InputError, match="one input"):
        export(model)
    onto = ux.Grid(40, layout="periodic")
    y = export(model, data.x[0], onto=onto).call(data.x)
    np.testing.assert_allclose(y, heat(12, 40).y, atol=0.01)
    power = export(lambda x, n: ux.iterate(lambda x: 2 * x, x, n), 1.0, 0)
    np.testing.assert_array_equal(power.call(np.ones(3, "f4"), np.arange(3)), [1, 2, 4])


def test_an_offset_that_float32_would_lose_is_refused(heat):
    data = heat(12, 16)
    x, y = (u.astype(float) + 1e9 for u in (data.x, data.y))
    model = ux.training.linear_operator(ux.Pairs(x, y, "periodic"))
    with pytest.raises(ux.InputError, match="enable_x64"):
        export(model, x[0])
    with jax.enable_x64():
        np.testing.assert_allclose(export(model, x[0]).call(x) - 1e9, data.y, atol=1e-3)


@pytest.mark.long
def test_a_sampler_exports_as_a_function_of_keys(heat, key):
    law, sampler = _build("frechet", heat(12, 16), False, None, key), ux.diffusion.Flow(4)
    program = export(lambda key: law.function(sampler(law.process(), key[None])[0]), key)
    keys = jax.vmap(jax.random.fold_in, (None, 0))(key, np.arange(3))
    np.testing.assert_allclose(program.call(keys), law.sample(key, 3, sampler=sampler), atol=1e-4)
