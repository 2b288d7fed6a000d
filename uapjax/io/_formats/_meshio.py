"""XDMF, Gmsh and other meshes. This module imports meshio, so it is imported only on use."""

import contextlib
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import meshio
import numpy as np

from ._mesh import MESHIO_FORMATS, XDMF, CellBlock, MeshFile

# The numbers of components that each format has room for.
_COMPONENTS = {"gmsh22": (1, 3, 9), "xdmf": (1, 2, 3, 6, 9), "vtu": None}


def read_meshio(path: Path) -> MeshFile:
    """meshio's field data are the names of regions, and so are left out, like Gmsh's tags."""
    mesh = _load(path)
    if not len(mesh.points):
        raise ValueError("it has no points")
    point_data, cell_data = (
        {name: values for name, values in data.items() if not name.startswith("gmsh:")}
        for data in (mesh.point_data, mesh.cell_data)
    )
    blocks = [CellBlock(block.type, block.data) for block in mesh.cells]
    return MeshFile(np.asarray(mesh.points, float), blocks, point_data, cell_data, {})


def write_meshio(path: Path, source: Path, fields: Mapping[str, np.ndarray]) -> None:
    """The mesh of `source`, with these fields alone."""
    mesh, suffix = _load(source), path.suffix.lower()
    kind = "xdmf" if suffix in XDMF else {".msh": "gmsh22", ".vtu": "vtu"}[suffix]
    point_data = {}
    for name, values in fields.items():
        values = values[: len(mesh.points)]
        columns = values.reshape(len(values), -1).T
        if len(columns) in (_COMPONENTS[kind] or [len(columns)]):
            point_data[name] = values
        else:
            point_data |= {f"{name}_{i}": column for i, column in enumerate(columns)}
    # Otherwise, XDMF keeps its numbers in a second file.
    options = {"data_format": "XML"} if kind == "xdmf" else {}
    with contextlib.redirect_stderr(io.StringIO()):  # remarks on what the format fills in
        meshio.write(path, meshio.Mesh(mesh.points, mesh.cells, point_data), kind, **options)


def _load(path: Path) -> Any:
    """`meshio.read` would end the process on a bad file, so each format's reader is called."""
    if path.suffix.lower() in XDMF and _is_series(path):
        return _series(path)
    with np.errstate(over="ignore"):  # it tries the text of an STL file as a count of triangles
        return getattr(meshio, MESHIO_FORMATS[path.suffix.lower()]).read(str(path))


def _is_series(path: Path) -> bool:
    return ElementTree.parse(path).find("Domain/Grid[@CollectionType='Temporal']") is not None


def _series(path: Path) -> Any:
    """If there are several time steps, `u` at each is `u_0`, `u_1` and so on."""
    point_data, cell_data = {}, {}
    with meshio.xdmf.TimeSeriesReader(path) as reader:
        points, cells = reader.read_points_cells()
        for step in range(reader.num_steps):
            _, at_nodes, in_cells = reader.read_data(step)
            ending = f"_{step}" if reader.num_steps > 1 else ""
            point_data |= {name + ending: values for name, values in at_nodes.items()}
            cell_data |= {name + ending: values for name, values in in_cells.items()}
    return meshio.Mesh(points, cells, point_data, cell_data)  # pyright: ignore[reportArgumentType]
