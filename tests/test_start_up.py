"""Work that is not done twice: compiling for a command, or for a new number of samples."""

import os
import subprocess
import sys

import equinox as eqx
import jax
import numpy as np
import pytest

import uapjax as ux


def test_predict_compiles_for_few_sample_counts(heat):
    traced = []

    class Doubling(ux.models.AbstractNetwork):
        gain: jax.Array = eqx.field(default_factory=lambda: jax.numpy.full((), 2.0))

        def __call__(self, u, grid, onto):
            traced.append(u.shape)
            return self.gain * u

    data = heat(64)
    model = ux.models.Operator.around(Doubling(), data)
    whole = model.predict(data.x)
    for count in range(33, 64):
        np.testing.assert_array_equal(model.predict(data.x[:count]), whole[:count])
    assert len(traced) == 1


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="the cache is found by XDG_CACHE_HOME")
def test_commands_cache_programs_only_in_a_private_folder(heat, tmp_path):
    data = heat(20)
    ux.save(tmp_path / "m.uap", ux.models.fno(data, width=4, key=jax.random.key(0)))
    np.save(tmp_path / "x.npy", data.x)
    environment = {k: v for k, v in os.environ.items() if "COMPILATION_CACHE" not in k}

    def predict():
        line = [sys.executable, "-m", "uapjax", "predict", "m.uap", "x.npy", "--out", "y.npy"]
        cache = {"XDG_CACHE_HOME": str(tmp_path / "cache")}
        subprocess.run(line, cwd=tmp_path, env=environment | cache, check=True)
        return np.load(tmp_path / "y.npy")

    first = predict()
    (folder,) = (tmp_path / "cache/uapjax").iterdir()
    programs = list(folder.glob("*-cache"))
    assert programs and folder.stat().st_mode & 0o777 == 0o700
    np.testing.assert_array_equal(predict(), first)
    for program in programs:
        program.unlink()
    folder.chmod(0o777)
    predict()
    assert not list(folder.glob("*-cache"))
