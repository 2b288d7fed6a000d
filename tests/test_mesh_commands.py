"""From a folder of mesh files to predictions and plots."""

import json
from pathlib import Path

import jax
import meshio
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from plates import NODES, TRIANGLES, plate, save_plates, save_table

import uapjax as ux

pytestmark = pytest.mark.usefixtures("in_a_new_folder")


@pytest.mark.long
def test_from_a_folder_to_predictions_on_its_meshes(run, vtk):
    save_plates(count=24)
    save_table(count=24)
    line = "fit runs --input load --target u,drag"
    assert f"try: uapjax {line} --out" in run("inspect runs")
    run(f"{line} --features boundary --steps 2 --calibration 0.25 --out m.uap")
    errors = json.loads(run("evaluate m.uap runs --json"))
    assert set(errors["by_quantity"]) == {"u", "drag"}

    before = Path("runs/run1.vtu").read_bytes()
    assert "mix results with their inputs" in run("predict m.uap runs --out runs", status=1)
    assert "overwrite an input" in run("predict m.uap runs/run1.vtu --out runs/run1.vtu", status=1)
    assert "one mesh file" in run("predict m.uap runs --out a.vtu", status=1)
    assert "overwrite an input" in run("predict m.uap runs --out runs/parameters.csv", status=1)
    assert Path("runs/run1.vtu").read_bytes() == before
    with pytest.raises(ux.InputError, match="training data"):
        ux.io.check_replaceable("runs/parameters.csv")

    run("predict m.uap runs --out found --coverage 0.5 --plot bands.png")
    run("predict m.uap runs --out found.npz")
    geometries = [ux.Geometry(*plate(i)) for i in range(24)]
    expected = ux.load("m.uap").predict({"points": geometries, "load": np.arange(1.0, 25)})
    assert_allclose(np.load("found.npz")["u"], expected["u"], 1e-5)
    mesh, table = meshio.read("found/run11.vtu"), pd.read_csv("found/predictions.csv")
    assert_allclose(mesh.point_data["u"].ravel(), expected["u"][11, :-1], 1e-5)
    assert (mesh.point_data["lower_u"] < mesh.point_data["upper_u"]).all()
    assert_allclose([mesh.field_data["drag"].item(), table.drag[11]], expected["drag"][11], 1e-5)
    assert table.file[11] == "run11"

    Path("gap.csv").write_text("file,load\nrun1,2\nrun2,")
    assert "file run2" in run("predict m.uap runs/run[12].vtu gap.csv --out a.npz", status=1)

    # The same model takes arrays, and can be exported.
    np.savez("a.npz", points=plate(11)[0], cells=plate(11)[1], load=12)
    run("predict m.uap a.npz --out b.npz")
    assert_allclose(np.load("b.npz")["u"][0], expected["u"][11, :-1], 1e-4)
    np.savez("a.npz", load=[1, 2])
    assert "needs the points of its mesh" in run("predict m.uap a.npz --out b.npz", status=1)
    sample = {"points": geometries[11], "load": 12.0}
    program = jax.export.deserialize(ux.interop.export(ux.load("m.uap"), sample).serialize())
    x = ux.load("m.uap").inputs({"points": geometries[11:12], "load": [12.0]})
    found = program.call(jax.tree.map(np.float32, x))
    assert_allclose(found["u"][0], expected["u"][11, :-1], 1e-4)


def test_a_plot_shows_an_input_field_and_not_the_weights():
    data = ux.Pairs.of_meshes(
        {"mesh": ux.Geometry(NODES, TRIANGLES), "k": np.tile(NODES[:, 1], (3, 1))},
        np.ones((3, len(NODES))),
        features=["boundary"],
    )
    from uapjax.plot._targets import Sample

    title, view = Sample.each(data.domain, data.x)[0].shown()
    assert title == "input k"
    assert_allclose(view.values, NODES[:, 1])
    assert_allclose(view.where, NODES)
