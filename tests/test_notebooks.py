import json
import os
from pathlib import Path
from unittest import mock

import matplotlib.pyplot as plt
import pytest

NOTEBOOKS = sorted((Path(__file__).parent.parent / "notebooks").glob("*.ipynb"))


# Two steps of training leave a poor model, and the library says so.
@pytest.mark.long
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_runs_in_quick_mode_and_stores_no_outputs(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plt, "show", plt.close)
    plt.switch_backend("agg")
    cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
    namespace = {"__name__": "notebook"}
    with mock.patch.dict(os.environ, UAPJAX_QUICK="1"):  # also undoes what a notebook sets
        for number, cell in enumerate(cells):
            if cell["cell_type"] == "code":
                assert cell["outputs"] == []
                exec(compile("".join(cell["source"]), f"<cell {number}>", "exec"), namespace)
    assert namespace["QUICK"]
