"""What a mesh file holds, whichever library reads it, and the endings of their formats."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..._errors import InputError
from ...spaces import Geometry
from ...spaces._simplices import cell_volumes, summed_at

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
# Nothing else tells a file of results from a simulation.
MARK = "Results from uapjax"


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
                sizes = cell_volumes(self.points.astype(float)[block.simplices])[:, None]
                sums = sums + summed_at(block.nodes, sizes * values, count)
                weights = weights + summed_at(block.nodes, sizes, count)
        return sums / np.where(weights > 0, weights, np.nan)
