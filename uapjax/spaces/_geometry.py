from collections.abc import Mapping, Sequence
from typing import Annotated, Any, cast

import equinox as eqx
import numpy as np
from jax.core import Tracer

from .._errors import InputError
from .._host import as_inexact
from .._types import ArrayT, Numbers
from . import _boundary
from ._cells import Block, Cells
from ._simplices import cell_volumes, corners_of, summed_at

FEATURES = ("boundary", "normal", "distance")
# Cells at a time, which bounds the memory.
_PIECE = 2**18


class Geometry(eqx.Module):
    """One sample's mesh: its nodes, and perhaps its cells or its quadrature weights.

    `points` has a row for each node. `cells` has a row of node numbers for each cell, counted from
    zero. It may be a dictionary of such arrays by their VTK names: "line", "triangle", "quad",
    "polygon", "tetra", "pyramid", "wedge" and "hexahedron", or one of a higher order, such as
    "triangle6". Only the cells of the highest dimension count.

    It is a pytree whose cells are static, so all that it computes is differentiable in `points`.

    >>> square = Geometry([[0, 0], [2, 0], [2, 2], [0, 2]], cells=[[0, 1, 2, 3]])
    >>> square.quadrature().tolist()
    [1.0, 1.0, 1.0, 1.0]
    """

    points: Any
    cells: Cells | None = eqx.field(static=True)
    weights: Any

    def __init__(
        self,
        points: Annotated[Numbers, "nodes ndim"],
        cells: Numbers | Mapping[str, Numbers] | Cells | None = None,
        weights: Annotated[Numbers, " nodes"] | None = None,
    ) -> None:
        given = _on_host(points)
        if given.ndim == 1:
            given = given[:, None]
        self.points = given
        if given.ndim != 2 or not given.size or given.dtype.kind == "c":
            raise InputError(
                f"A mesh's points are real, with a row for each node; not {given.dtype} of shape "
                f"{given.shape}."
            )
        if isinstance(given, np.ndarray) and not np.isfinite(given).all():
            node = np.argmin(np.isfinite(given).all(axis=1))
            raise InputError(f"Node {node} has the coordinates {given[node]}; repair the mesh.")
        known = cells is None or isinstance(cells, Cells)
        self.cells = cells if known else Cells(cells, *given.shape)  # pyright: ignore
        self.weights = None if weights is None else _checked(_on_host(weights), len(given))

    def quadrature(self) -> Any:
        """Each node's weight in an integral: as it was given, or else from the cells."""
        if self.weights is not None:
            return self.weights
        weights = _cell_weights(self.points, self._cells("Quadrature weights need"))
        if isinstance(weights, np.ndarray) and not weights.any():
            raise InputError("All the cells of the mesh are flat; check them, and the points.")
        return weights

    def features(self, names: Sequence[str] = FEATURES) -> dict[str, Any]:
        """The named features, each with a row for each node.

        - "boundary": 1 on the boundary, and 0 elsewhere.
        - "distance": the distance to the boundary. It is 0 on a closed surface, which has none.
        - "normal": the outward unit normal at the nearest point of the boundary. For a surface, or
          a curve in a plane, it is the normal of that surface or curve. That points outward if the
          surface or curve is closed, and otherwise follows the right-hand rule.
        """
        check_features(names)
        if not names:
            return {}
        points, cells = self.points, self._cells(f"The feature {names[0]!r} needs")
        nearest = _boundary.nearest_on_boundary(points, cells)
        compute = {
            "boundary": lambda: _boundary.marks(points, cells, nearest),
            "distance": lambda: _boundary.distances(points, nearest),
            "normal": lambda: _boundary.normals(points, cells, nearest),
        }
        return {name: compute[name]() for name in names}

    @property
    def usual_features(self) -> tuple[str, ...]:
        """The default features: "distance" and "normal", if this mesh has them."""
        if self.cells is None:
            return ()
        missing = self.points.shape[1] - self.cells.dimensions
        names = ("distance",) if len(self.cells.boundary.facets) else ()
        has_normals = not missing or (missing == 1 and self.cells.oriented)
        return (*names, "normal") if has_normals else names

    def _cells(self, what_needs: str) -> Cells:
        if self.cells is None:
            raise InputError(
                f"{what_needs} the mesh's cells: `ux.Geometry(points, cells)`, or --cells."
            )
        return self.cells


def check_features(names: Sequence[str]) -> None:
    if isinstance(names, str) or set(names) - set(FEATURES):
        raise InputError(f"The features are a list of any of {', '.join(FEATURES)}; not {names!r}.")


def _on_host(values: Numbers) -> Any:
    """In NumPy unless they are traced, so that they are checked and nothing compiles for them."""
    array = as_inexact(values)
    return array if isinstance(array, Tracer) else np.asarray(array)


def _checked(weights: Any, count: int) -> Any:
    if weights.shape not in ((count,), (count, 1)):
        raise InputError(f"{count} nodes need as many weights, not an array {weights.shape}.")
    if isinstance(weights, np.ndarray) and not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
        raise InputError("The nodes' weights must be finite numbers ≥ 0, not all of them zero.")
    return weights.reshape(count)


def _cell_weights(points: ArrayT, cells: Cells) -> ArrayT:
    """Each cell's volume, shared equally by its nodes. On simplices, linear functions are exact."""
    weights = 0 * points[:, 0]
    for kind, nodes in cells.blocks:
        for start in range(0, len(nodes), _PIECE):
            block = Block(kind, nodes[start : start + _PIECE])
            shares = cell_volumes(corners_of(points, block.simplices)) / nodes.shape[1]
            weights = weights + summed_at(block.nodes, shares, len(points))
    return cast(ArrayT, weights)
