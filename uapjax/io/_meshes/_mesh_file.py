"""What a mesh file holds, whichever library reads it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..._errors import InputError
from ...spaces import Geometry
from ...spaces._simplices import summed_at, volumes
from .._entries import Contents, Entry, ready
from .._files import parsing, replacing, require_extra
from .._signatures import identify

VTK = (".vtu", ".vtp", ".vts", ".vtr", ".vti", ".vtk")
XDMF = (".xdmf", ".xmf")
MESHIO_FORMATS = {
    **dict.fromkeys(XDMF, "xdmf"),
    ".msh": "gmsh",
    ".med": "med",
    ".inp": "abaqus",
    ".ply": "ply",
    ".stl": "stl",
    ".obj": "obj",
}
MESH_FILES = (*VTK, *MESHIO_FORMATS)
# Results on a mesh of any other format are written as .vtu.
WRITTEN_MESHES = (*VTK, *XDMF, ".msh")
# A file of results has this within so many bytes of its start or its end. Nothing else tells it
# from a simulation.
MARK, _MARGIN = "Results from uapjax", 128


class CellBlock(NamedTuple):
    """Cells of one shape, by meshio's name for it, with a row of node numbers for each."""

    shape: str
    nodes: np.ndarray


class MeshFile(NamedTuple):
    """A mesh and its arrays. Each entry of `cell_data` has an array for each of the `blocks`."""

    points: np.ndarray
    blocks: list[CellBlock]
    point_data: Mapping[str, np.ndarray]
    cell_data: Mapping[str, list[np.ndarray]]
    field_data: Mapping[str, np.ndarray]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.point_data, *self.cell_data, *self.field_data]))

    @property
    def cells(self) -> dict[str, np.ndarray] | None:
        """As `Geometry` takes them."""
        found: dict[str, list[np.ndarray]] = {}
        for shape, nodes in self.blocks:
            if shape != "vertex":
                found.setdefault(f"{shape}{nodes.shape[1]}", []).append(nodes)
        return {name: np.concatenate(parts) for name, parts in found.items()} or None

    def at_nodes(self, name: str) -> np.ndarray:
        """Point data; or the mean of the cells around each node, weighted by their volumes."""
        if name in self.point_data:
            return np.asarray(self.point_data[name]).reshape(len(self.points), -1)
        parts = []
        for (shape, nodes), values in zip(self.blocks, self.cell_data[name], strict=True):
            if shape != "vertex" and (cells := Geometry(self.points, {shape: nodes}).cells):
                parts.append((cells.dimensions, cells.blocks[0], values.reshape(len(nodes), -1)))
        if not parts:
            raise InputError(f"{name!r} is cell data, but no cell has a size; save it at points.")
        highest, count = max(dimensions for dimensions, _, _ in parts), len(self.points)
        sums, weights = np.zeros((count, 1)), np.zeros((count, 1))
        for dimensions, block, values in parts:
            if dimensions == highest:
                sizes = volumes(self.points.astype(float)[block.simplices]).sum(axis=1)[:, None]
                sums = sums + summed_at(block.nodes, sizes * values, count)
                weights = weights + summed_at(block.nodes, sizes, count)
        return sums / np.where(weights > 0, weights, np.nan)


def is_mesh_file(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in MESH_FILES


def read_mesh_file(path: Path) -> MeshFile:
    with parsing(path, f"a {path.suffix} mesh"):
        if (kind := identify(path)) and path.suffix.lower() not in kind.suffixes:
            raise InputError(kind.refusal(path))
        if path.suffix.lower() in VTK:
            require_extra("mesh", path.name, "vtkmodules")
            from .._formats._vtk import read_vtk

            return read_vtk(path)
        require_extra("mesh", path.name, "meshio")
        from .._formats._meshio import read_meshio

        return read_meshio(path)


def mesh_contents(path: Path) -> Contents:
    """The file's arrays by name; cell data have a row for each cell."""
    mesh = read_mesh_file(path)
    cell_data = {name: np.concatenate(parts) for name, parts in mesh.cell_data.items()}
    arrays = {"points": mesh.points, **mesh.field_data, **cell_data, **mesh.point_data}
    return Contents({name: ready(Entry(values)) for name, values in arrays.items()}, kind="a mesh")


def write_mesh_file(
    path: Path, source: Path, fields: Mapping[str, np.ndarray], numbers: Mapping[str, np.ndarray]
) -> None:
    """The mesh of `source` with `fields`, which may be padded, as point data.

    VTK's formats also hold the `numbers`.
    """
    with replacing(path) as scratch:
        if source.suffix.lower() in VTK:
            from .._formats._vtk import write_vtk

            write_vtk(scratch, source, fields, numbers)
        else:
            from .._formats._meshio import write_meshio

            write_meshio(scratch, source, fields)
        if (suffix := path.suffix.lower()) != ".vtk":  # that has the mark as its title
            comment = "$Comments\n{}\n$EndComments\n" if suffix == ".msh" else "\n<!-- {} -->\n"
            with scratch.open("ab") as file:
                file.write(comment.format(MARK).encode())


def holds_results(path: Path) -> bool:
    """Whether a mesh file is one that `write_mesh_file` wrote."""
    with path.open("rb") as file:
        start = file.read(_MARGIN)
        file.seek(max(0, path.stat().st_size - _MARGIN))
        return MARK.encode() in start + file.read()
