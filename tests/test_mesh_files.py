"""Reading and writing each format of mesh files."""

from pathlib import Path

import meshio
import numpy as np
import pytest
import scipy.io
import scipy.spatial
from numpy.testing import assert_allclose, assert_array_equal
from plates import NODES, SQUARE, TRIANGLES, plate, present, save_plates, save_table

import uapjax as ux

pytestmark = pytest.mark.usefixtures("in_a_new_folder")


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


def test_field_data_of_a_legacy_file_with_no_other_data(vtk):
    body = f"FIELD a 1\ndrag 1 1 double\n2.5\nPOINTS 4 float\n{SQUARE}\nPOLYGONS 1 5\n4 0 1 2 3"
    Path("a.vtk").write_text(f"# vtk DataFile Version 3.0\n\nASCII\nDATASET POLYDATA\n{body}")
    assert ux.read("a.vtk", target="drag").y == 2.5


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
