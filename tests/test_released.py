"""What a released version saved opens here, and computes what it did."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import released

import uapjax as ux

FILES = Path(__file__).parent / "files"
MODELS = sorted(FILES.glob("format-*/*.uap"))
CHECKPOINTS = sorted(FILES.glob("format-*/*.checkpoint"))


def label(path):
    return f"{path.parent.name}-{path.stem}"


@pytest.mark.long
@pytest.mark.parametrize("path", MODELS, ids=label)
def test_a_released_model_computes_what_it_did(path):
    arrays, results = (np.load(path.parent / name) for name in ("data.npz", "results.npz"))
    for way, found in released.outputs(path.stem, ux.load(path), arrays).items():
        then = results[f"{path.stem}/{way}"]
        if then.dtype.kind == "U":
            np.testing.assert_array_equal(found, then)
        else:
            np.testing.assert_allclose(found, then, atol=2e-4, err_msg=way)


@pytest.mark.long
@pytest.mark.filterwarnings("ignore:The model")  # twenty steps learn little
@pytest.mark.parametrize("path", CHECKPOINTS, ids=label)
def test_a_released_checkpoint_ends_as_its_unbroken_run_did(path, tmp_path):
    arrays, results = (np.load(path.parent / name) for name in ("data.npz", "results.npz"))
    options = released.run_options(path.stem, shutil.copytree(path, tmp_path / "run"), resume=True)
    seen = []
    history = released.runs(arrays)[path.stem](**options, progress=seen.append).history
    assert seen[0].steps >= 8
    tolerance = 0.05 if path.stem == "soap" else 1e-3
    then = results[f"run/{path.stem}"]
    np.testing.assert_allclose([record.validation for record in history], then, tolerance)
