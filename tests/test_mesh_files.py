"""Meshes in mesh files and in arrays, from reading them to predictions on them."""

import json
from pathlib import Path

import hypothesis
import jax
import meshio
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.spatial
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import uapjax as ux

NODES = np.stack(np.meshgrid(np.linspace(0, 1, 5), np.linspace(0, 1, 4)), -1).reshape(-1, 2)
TRIANGLES = scipy.spatial.Delaunay(NODES).simplices
SQUARE = "0 0 0 1 0 0 1 1 0 0 1 0"


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def vtk():
    return pytest.importorskip("vtkmodules")


def plate(i):
    """A rectangle of width 1 + i / 10, which lacks its last node and cells if i is odd."""
    points = NODES[: len(NODES) - i % 2] * [1 + i / 10, 1]
    return points, TRIANGLES[(len(points) > TRIANGLES).all(axis=1)]


def save_plates(folder="runs", count=4, suffix=".vtu", **options):
    Path(folder).mkdir(parents=True)
    for i in range(count):
        points, cells = plate(i)
        data = {"u": (i + 1) * points[:, 0] + 1}
        mesh = meshio.Mesh(np.pad(points, [(0, 0), (0, 1)]), {"triangle": cells}, data)
        mesh.write(f"{folder}/run{i}{suffix}", **options)


def save_table(path="runs/parameters.csv", name="run{}.vtu", count=4, column="file"):
    rows = [f"{name.format(i)},{i + 1},{i / 2}" for i in reversed(range(count))]
    Path(path).write_text("\n".join([f"{column},load,drag", *rows]))


def present(samples):
    return [own[~np.isnan(own).reshape(len(own), -1).all(axis=1)] for own in samples]


@pytest.mark.parametrize(
    ("suffix", "options"),
    [(".vtu", {}), (".vtk", {}), (".xdmf", {}), (".msh", {"file_format": "gmsh22"})],
)
def test_a_folder_of_flat_meshes_with_a_table(suffix, options, vtk):
    save_plates(suffix=suffix, **options)
    save_table(name="run{}" + suffix)
    data = ux.read("runs", input="load", target="u,drag")
    assert "not observed" not in str(data)
    assert_array_equal(data.x["load"], [1, 2, 3, 4])
    assert_array_equal(data.y["drag"], [0, 0.5, 1, 1.5])
    for i, (geometry, u) in enumerate(
        zip(*map(present, (data.x["points"], data.y["u"])), strict=True)
    ):
        assert_allclose(geometry[:, :2], plate(i)[0])
        assert_allclose(geometry[:, 2].sum(), scipy.spatial.ConvexHull(plate(i)[0]).volume, 0.05)
        assert_allclose(u, (i + 1) * geometry[:, 0] + 1)

    # meshio reads back what VTK wrote, and the reverse for the others.
    paths = [Path(f"out{i}{suffix}") for i in range(4)]
    spaces = {space.name: space for space in data.codomain.factors}
    doubled = {name: 2 * values for name, values in data.y.items()}
    ux.io.write_meshes(paths, ux.io.list_files("runs"), doubled, spaces)
    written = meshio.read(paths[1], "gmsh" if suffix == ".msh" else None)
    assert_allclose(written.point_data["u"].ravel(), 4 * plate(1)[0][:, 0] + 2)
    assert suffix != ".vtu" or written.field_data["drag"] == 1
    assert_allclose(ux.read(paths[1], target="u").y[0], written.point_data["u"].ravel())
    ux.io.check_replaceable(paths[1])
    with pytest.raises(ux.InputError, match="did not write"):
        ux.io.check_replaceable(f"runs/run1{suffix}")


def test_cell_data_go_to_the_nodes_by_volume(vtk):
    points = np.array([[0, 0, 0], [3, 0, 0], [3, 1, 0], [0, 1, 0], [5, 0, 0.0]])
    cells = [("line", [[0, 1]]), ("quad", [[0, 1, 2, 3]]), ("triangle", [[1, 4, 2]])]
    for name in ("a.vtu", "a.xdmf"):
        meshio.Mesh(points, cells, cell_data={"k": [[99.0], [1.0], [5.0]]}).write(name)
        data = ux.read(name)
        assert_allclose(data.y[0], [1, 2, 2, 1, 5])
        assert_allclose(data.x[0, :, 2].sum(), 4)


def test_a_surface_keeps_its_third_coordinate(vtk):
    Path("a.vtp").write_text(
        """<VTKFile type="PolyData"><PolyData>
        <FieldData><DataArray type="Float64" Name="drag" NumberOfTuples="1" format="ascii">7
        </DataArray></FieldData>
        <Piece NumberOfPoints="5" NumberOfPolys="2">
        <PointData><DataArray type="Float64" Name="p" format="ascii">1 2 3 4 5</DataArray>
        </PointData>
        <Points><DataArray type="Float64" NumberOfComponents="3" format="ascii">
        0 0 0 1 0 0 1 1 0 0 1 0 0 0 2</DataArray></Points>
        <Polys><DataArray type="Int32" Name="connectivity" format="ascii">0 1 2 3 1 0 4</DataArray>
        <DataArray type="Int32" Name="offsets" format="ascii">4 7</DataArray></Polys>
        </Piece></PolyData></VTKFile>"""
    )
    data = ux.read("a.vtp", target="p,drag")
    assert data.domain.mesh == 3 and data.y["drag"] == 7
    assert_allclose(data.x[0, :, 3].sum(), 2)
    ux.io.write_meshes(["b.vtp"], ["a.vtp"], {"q": data.y["p"]}, {"q": data.codomain.factors[0]})
    assert_array_equal(ux.io.DataFile("b.vtp")["q"], [1, 2, 3, 4, 5])


@pytest.mark.parametrize(
    ("body", "dimensions", "volume"),
    [
        ("STRUCTURED_POINTS\nDIMENSIONS 2 2 1\nORIGIN 0 0 0\nSPACING 2 3 1", 2, 6),
        (f"POLYDATA\nPOINTS 4 float\n{SQUARE}\nTRIANGLE_STRIPS 1 5\n4 0 1 3 2", 2, 1),
        (
            "UNSTRUCTURED_GRID\nPOINTS 4 float\n0 0 0 1 0 0 0 1 0 0 0 3\nCELLS 1 18\n"
            "17 4 3 0 2 1 3 0 1 3 3 0 3 2 3 1 2 3\nCELL_TYPES 1\n42",
            3,
            0.5,
        ),
    ],
)
def test_pixels_strips_and_polyhedra(body, dimensions, volume, vtk):
    arrays = "".join(f"SCALARS {name} float\nLOOKUP_TABLE default\n1 2 3 4\n" for name in "pq")
    text = f"# vtk DataFile Version 3.0\n\nASCII\nDATASET {body}\nPOINT_DATA 4\n{arrays}"
    Path("a.vtk").write_text(text)
    data = ux.read("a.vtk", target="q")
    assert data.domain.mesh == dimensions
    assert_allclose(data.x[0, :, dimensions].sum(), volume, 1e-6)
    assert_array_equal(data.y[0], [1, 2, 3, 4])
    number = ux.spaces.Space(ux.Grid(), name="drag")
    ux.io.write_meshes(["b.vtk"], ["a.vtk"], {"drag": np.array([2.0])}, {"drag": number})
    assert ux.read("b.vtk", target="drag").y == 2
    Path("a.vtk").write_text(text[:-4])
    with pytest.raises(ux.InputError, match=r"Cannot read a\.vtk"):
        ux.read("a.vtk", target="q")


def test_the_steps_of_a_time_series_are_numbered():
    with meshio.xdmf.TimeSeriesWriter("a.xdmf") as writer:
        writer.write_points_cells(NODES, [("triangle", TRIANGLES)])
        for step in range(3):
            writer.write_data(step / 10, {"u": step * NODES[:, 0]})
    assert_array_equal(ux.read(".", input="u_1", target="u_2").y[0], 2 * NODES[:, 0])


def test_public_mesh_files(public_data, vtk):
    for path in public_data.glob("vtk/*.vtk"):
        mesh = meshio.read(path)
        for name, values in mesh.point_data.items():
            data = ux.read(path, target=name, features="none")
            assert_allclose(data.y[0], np.squeeze(values), 1e-6)
            assert_array_equal(data.x[0, :, :-1], mesh.points[:, np.ptp(mesh.points, axis=0) > 0])
            ux.io.write_meshes(["a.vtk"], [path], {name: 2 * data.y}, {name: data.codomain})
            assert_allclose(np.squeeze(meshio.read("a.vtk").point_data[name]), 2 * data.y[0])


@pytest.mark.parametrize(
    ("column", "name"),
    [("file", "run{}"), ("path", r"C:\old\runs\RUN{}.vtu"), ("run", "{}"), ("id", "00{}")],
)
def test_rows_go_with_files_by_name(column, name, vtk):
    save_plates()
    save_table(name=name, column=column, count=6)
    assert_array_equal(ux.read("runs/*", input="load", target="u").x["load"], [1, 2, 3, 4])
    assert ux.read("runs/run2.vtu", input="load", target="u").x["load"] == 3


def test_a_table_elsewhere(vtk):
    save_plates()
    save_table("parameters.csv")
    with pytest.raises(ux.InputError, match=r"run0\.vtu has no 'load'"):
        ux.read("runs", input="load", target="u")  # it could be for another folder
    assert ux.read("runs", "parameters.csv", input="load", target="u").x["load"][2] == 3
    for i in range(4):
        Path(f"runs/case{i}").mkdir()
        Path(f"runs/run{i}.vtu").rename(f"runs/case{i}/out.vtu")
    save_table(name="case{}")
    Path("runs/case2/residuals.csv").write_text("step,residual\n1,0.1\n2,0.01")
    assert ux.read("runs/*/out.vtu", input="load", target="u").x["load"][2] == 3
    assert "--input load" in ux.io.inspect("runs/case[23]/out.vtu")
    assert "parameters.csv" in str(ux.io.companions(ux.io.list_files("runs/*/out.vtu")))


def test_a_number_stands_for_a_file_only_beyond_doubt(vtk):
    def load(path, **options):
        return ux.read(path, input="load", target="u", **options).x["load"].tolist()

    save_plates("batch1")
    Path("a.csv").write_text("id,load\n0,5\n1,6\n2,7\n3,8")
    with pytest.raises(ux.InputError, match="has no 'load'"):
        load("batch1/run3.vtu")
    Path("batch1/a.csv").write_text("id,name,load\n1,run0,5\n2,run1,6\n3,run2,7")
    with pytest.raises(ux.InputError, match="no row for"):
        load("batch1/run3.vtu")
    Path("batch1/a.csv").write_text("id,run,load\n0,3,8\n1,2,7\n2,1,6\n3,0,5")
    with pytest.raises(ux.InputError, match=r"'id' or 'run' .* --id"):
        load("batch1")
    assert load("batch1", id="run") == [5, 6, 7, 8]


def test_a_model_knows_its_names_in_any_case_and_order(vtk):
    save_plates()
    save_table()
    domain = ux.read("runs", input="load,drag", target="u").domain
    assert_array_equal(ux.io.read_inputs("runs", "Drag,Load", like=domain).values["load"][1], 2)


def test_field_data_of_a_legacy_file_with_no_other_data(vtk):
    body = f"FIELD a 1\ndrag 1 1 double\n2.5\nPOINTS 4 float\n{SQUARE}\nPOLYGONS 1 5\n4 0 1 2 3"
    Path("a.vtk").write_text(f"# vtk DataFile Version 3.0\n\nASCII\nDATASET POLYDATA\n{body}")
    assert ux.read("a.vtk", target="drag").y == 2.5


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("load,drag\n1,2\n2,3\n3,4\n4,5", "no row for runs/run0.vtu.*never by order"),
        (",load\n0,1.5\n1,2\n2,3\n3,4", "no row for runs/run0.vtu"),
        ("file,load\nrun0,1\nrun1,2\nrun3,3", "no row for runs/run2.vtu"),
        ("file,load\nrun0,1\nrun1,2\nrun1,3", "2 rows for runs/run1.vtu"),
        ("file,load\nrun0,1\nrun1,2\nrun2,\nrun3,3", "run2"),
        ("file,load\nrun0,a\nrun1,b\nrun2,a\nrun3,b", "Meshes take numbers"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(table, message, vtk):
    save_plates()
    Path("runs/a.csv").write_text(table)
    with pytest.raises(ux.InputError, match=message):
        ux.read("runs", input="load", target="u")


FAULTS = {
    "names node 99": lambda mesh: np.put(mesh.cells[0].data, 4, 99),
    "coordinates": lambda mesh: np.put(mesh.points, 4, np.nan),
    "has no 'u'": lambda mesh: mesh.point_data.update(v=mesh.point_data.pop("u")),
    "3 numbers at each node": lambda mesh: mesh.point_data.update(u=mesh.points),
    "1-D cells": lambda mesh: mesh.cells.insert(
        0, meshio.CellBlock("line", mesh.cells.pop().data[:, :2])
    ),
    "flat": lambda mesh: mesh.cells[0].data.fill(0),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_mesh_is_named(fault, vtk):
    save_plates()
    mesh = meshio.read("runs/run2.vtu")
    mesh.points, mesh.cells[0].data = mesh.points.copy(), mesh.cells[0].data.copy()
    FAULTS[fault](mesh)
    mesh.write("runs/run2.vtu")
    with pytest.raises(ux.InputError, match=fault) as error:
        ux.read("runs", target="u")
    assert "run2" in str(error.value)


@pytest.mark.parametrize("suffix", [".vtu", ".vtk", ".xdmf", ".msh"])
def test_a_file_that_is_cut_off_is_named(suffix, vtk, capfd):
    save_plates(suffix=suffix, file_format="gmsh22" if suffix == ".msh" else None)
    path = Path(f"runs/run2{suffix}")
    content = path.read_bytes()
    capfd.readouterr()
    for share in (0, 0.3, 0.6, 0.93):
        path.write_bytes(content[: int(share * len(content))])
        with pytest.raises(ux.InputError, match=f"run2{suffix}"):
            ux.read("runs", target="u")
    assert capfd.readouterr() == ("", "")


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


@hypothesis.given(
    count=st.sampled_from([3, 7, 31]),
    shared=st.booleans(),
    apart=st.booleans(),
    last=st.tuples(st.booleans(), st.booleans(), st.booleans()),
    from_one=st.booleans(),
)
@hypothesis.settings(suppress_health_check=[hypothesis.HealthCheck.function_scoped_fixture])
def test_any_layout_of_arrays_gives_the_same_pairs(count, shared, apart, last, from_one):
    rng = np.random.default_rng(count)
    points = NODES * (np.ones((count, 1, 1)) if shared else rng.uniform(1, 2, (count, 1, 1)))
    mu, u = rng.normal(size=(count, 4)), rng.normal(size=(count, len(NODES)))
    stored = points[0] if shared else points
    arrays = {"x": stored[..., 0], "y": stored[..., 1]} if apart else {"nodes": stored}
    keys = ",".join(arrays)
    arrays = {name: own.T if last[0] else own for name, own in arrays.items()}
    arrays |= {"mu": mu.T if last[1] else mu, "u": u.T if last[2] else u}
    arrays["t"] = TRIANGLES.T + 1.0 if from_one else TRIANGLES
    scipy.io.savemat("a.mat", arrays)
    data = ux.read("a.mat", points=keys, cells="t", input="mu", target="u")
    expected = ux.Pairs.of_meshes([ux.Geometry(own, TRIANGLES) for own in points], u)
    for found in (data, ux.read("a.mat", like=(data.domain, data.codomain))):
        geometry, numbers = found.domain.take(found.x)
        assert_allclose(geometry, expected.x)
        assert_array_equal(numbers, mu)
        assert_array_equal(found.y, u)
    inputs = ux.io.read_inputs("a.mat", like=data.domain)
    assert_allclose(data.domain.take(inputs.values)[0], expected.x)
    ux.io.write("u.npy", {"u": data.y}, data.codomain)
    assert_array_equal(np.load("u.npy"), arrays["u"])


@pytest.mark.parametrize("place", [0, 3])
def test_a_column_of_sizes_or_regions_is_no_corner(place):
    np.savez("a.npz", p=NODES, t=np.insert(TRIANGLES, place, 3, axis=1), u=np.ones((5, 20)))
    data = ux.read("a.npz", points="p", cells="t", target="u")
    assert_allclose(data.x[0, :, 2], ux.Geometry(NODES, TRIANGLES).quadrature())


def test_target_points_stay_with_their_ids(rng):
    ids, points = np.arange(7), rng.random((7, 11, 2))
    np.savez("x.npz", id=ids, mu=ids / 2, q=points)
    np.savez("y.npz", id=ids[::-1], u=points[::-1, :, 0])
    data = ux.read("x.npz", "y.npz", input="mu", target="u", target_points="q")
    assert_array_equal(data.x["q"], points)
    assert_array_equal(data.y, points[..., 0])


def test_a_shared_mesh_in_a_file_of_its_own(rng):
    mu, u = rng.normal(size=(9, 1)), rng.normal(size=(9, len(NODES)))
    Path("new").mkdir()
    for name, array in {"mu": mu, "u": u, "xy": NODES.T, "new/mu": mu[:2]}.items():
        np.save(f"{name}.npy", array)
    data = ux.read("mu.npy", "u.npy", points="xy.npy")
    assert_array_equal(data.x["points"][4], NODES)
    assert_array_equal(ux.io.read_inputs("mu.npy", like=data.domain).values["x"], mu[:, 0])
    with pytest.raises(ux.InputError, match="needs the points"):
        ux.io.read_inputs("new/mu.npy", like=data.domain)
    np.save("fine.npy", rng.random((50, 2)))
    found = ux.io.read_inputs("new/mu.npy", like=data.domain, points="fine.npy")
    assert found.values["points"].shape == (2, 50, 2)


def test_a_file_for_each_sample_with_weights_and_groups():
    Path("runs").mkdir()
    for i in range(4):
        points = plate(i)[0]
        arrays = {"w": np.full(len(points), i + 1.0), "v": points, "nu": i, "batch": i // 2}
        np.savez(f"runs/{i}.npz", points=points, **arrays)
    data = ux.read("runs", points="points", weights="w", input="nu", target="v", group="batch")
    assert_array_equal(data.x["points"][:, 0, 2], [1, 2, 3, 4])
    assert_array_equal(present(data.y)[3], plate(3)[0])
    assert_array_equal(data.groups, [0, 0, 1, 1])


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ({"u": np.ones((5, 19))}, {}, r"do not fit together: 'p' \(20, 2\), 'u' \(5, 19\)"),
        ({"t": TRIANGLES + 5}, {"cells": "t"}, r"a\.npz: Cell \d+ names node"),
        ({"p": np.r_[[[np.nan, 0]], NODES[1:]]}, {}, r"a\.npz: Node 0"),
        ({"p": np.r_[NODES[1:], [[np.nan] * 2]]}, {}, "coordinates are NaN"),
        ({}, {"cells": "t"}, "has no 't', which --cells names"),
        ({}, {"features": "normal"}, "--cells"),
        ({}, {"stride": 2}, "no --stride"),
        ({}, {"mesh": 2}, "leave out --mesh"),
        ({}, {"points": None, "cells": "t"}, "--points"),
    ],
)
def test_bad_arrays_are_refused(arrays, options, message):
    np.savez("a.npz", **{"p": NODES, "u": np.ones((5, 20))} | arrays)
    with pytest.raises(ux.InputError, match=message):
        ux.read("a.npz", **{"points": "p", "target": "u"} | options)


def test_public_arrays(public_data):
    path = public_data / "holed_poisson/holed_poisson.pt"
    assert "--points x,y --cells triang --input mu --target u" in ux.io.inspect(path)
    data = ux.read(path, points="x,y", cells="triang", target="u")
    assert_array_equal(data.y, ux.io.DataFile(path)["u"].T)
    names = "params", "snapshots_p_airfoil", "coords_airfoil"
    inputs, targets, points = (str(public_data / f"transonic/{name}.npy") for name in names)
    assert ux.read(inputs, targets, points=points).x["points"].shape == (100, 448, 2)
    cars = ux.read(public_data / "car/mini_car.pt", points="vertices", target="press")
    assert cars.x.shape == (3, 3586, 3) and cars.y.shape == (3, 3586)


def test_rows_with_the_same_sensors_are_one_sample(run, rng):
    sensors = np.tile(rng.normal(size=(12, 1)) * np.linspace(1, 2, 10), (3, 1))
    points = rng.random((36, 1))
    np.savez("a.npz", X_train0=sensors, X_train1=points, y_train=sensors[:, :1] * points)
    data = ux.read("a.npz")
    assert_array_equal(data.x["X"], sensors[:12])
    assert_array_equal(data.x["X/1"][5], points[5::12])
    assert_array_equal(data.y, data.x["X"][:, :1] * data.x["X/1"][..., 0])
    run("fit a.npz --steps 2 --out m.uap")
    run("predict m.uap a.npz --out y.npy")
    assert_allclose(np.load("y.npy")[5::12, 0], ux.load("m.uap").predict(data.x)[5], 1e-4, 1e-6)


def test_curves_with_their_own_times(rng):
    ids = rng.permutation(np.repeat(np.arange(12), rng.integers(4, 9, 12)))
    frame = pd.DataFrame({"id": ids, "t": rng.random(len(ids)), "dose": ids / 2})
    frame["level"] = frame.t * frame.dose
    frame.to_csv("a.csv", index=False)
    data = ux.read("a.csv", points="t", input="dose", target="level")
    for i, (_, rows) in enumerate(frame.groupby("id", sort=False)):
        assert_array_equal(present(data.x["t"])[i][:, 0], rows.t)
        assert_array_equal(present(data.y)[i], rows.level)

    # Targets in a second table go with the curves by their ids.
    pd.DataFrame({"id": np.arange(12), "age": np.arange(12) * 1.5}).to_csv("b.csv", index=False)
    ages = ux.read("a.csv", "b.csv", points="t", input="level", target="age").y
    assert_array_equal(ages, 3 * data.x["dose"])

    inputs = ux.io.read_inputs("a.csv", like=data.domain)
    points, spaces = ux.io.coordinates_of(inputs.space, inputs.values, data.codomain)
    ux.io.write(
        "found.csv", points | {"level": data.y}, spaces | {"level": data.codomain}, inputs.ids
    )
    found = pd.read_csv("found.csv").merge(frame, on=["id", "t"])
    assert len(found) == len(frame) and found.level_x.equals(found.level_y)
