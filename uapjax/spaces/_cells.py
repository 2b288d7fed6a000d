"""How a mesh's nodes are joined: its cells, cut into simplices, and the faces on its boundary."""

import functools
import hashlib
import string
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from .._errors import InputError
from .._types import Numbers

Corners = tuple[tuple[int, ...], ...]


class Kind(NamedTuple):
    """The simplices that fill a cell, and its faces, by the numbers that VTK gives its corners.

    The simplices all have one orientation. If that is positive, the faces' normals point outward.
    """

    simplices: Corners
    faces: Corners

    @property
    def dimensions(self) -> int:
        return len(self.simplices[0]) - 1

    @property
    def corners(self) -> int:
        return 1 + max(map(max, self.simplices))


def _polygon(corners: int) -> Kind:
    fan = tuple((0, i, i + 1) for i in range(1, corners - 1))
    return Kind(fan, tuple((i, (i + 1) % corners) for i in range(corners)))


_KINDS = {
    "line": Kind(((0, 1),), ((0,), (1,))),
    "triangle": _polygon(3),
    "quad": _polygon(4),
    "tetra": Kind(((0, 1, 2, 3),), ((0, 2, 1), (0, 1, 3), (0, 3, 2), (1, 2, 3))),
    "pyramid": Kind(
        ((0, 1, 2, 4), (0, 2, 3, 4)), ((0, 3, 2, 1), (0, 1, 4), (1, 2, 4), (2, 3, 4), (3, 0, 4))
    ),
    "wedge": Kind(
        ((0, 1, 2, 3), (1, 2, 3, 4), (2, 3, 4, 5)),
        ((0, 2, 1), (3, 4, 5), (0, 1, 4, 3), (1, 2, 5, 4), (2, 0, 3, 5)),
    ),
    "hexahedron": Kind(
        ((0, 1, 2, 6), (0, 2, 3, 6), (0, 3, 7, 6), (0, 7, 4, 6), (0, 4, 5, 6), (0, 5, 1, 6)),
        ((0, 3, 2, 1), (4, 5, 6, 7), (0, 1, 5, 4), (1, 2, 6, 5), (2, 3, 7, 6), (3, 0, 4, 7)),
    ),
}
# What an array of cells holds if nothing names it, by the space's dimensions and its columns.
_UNNAMED = {
    1: {2: "line", 3: "line3"},
    2: {2: "line", 3: "triangle", 4: "quad", 6: "triangle6", 8: "quad8", 9: "quad9"},
    3: {2: "line", 3: "triangle", 4: "tetra", 5: "pyramid", 8: "hexahedron", 10: "tetra10"},
}


class Block(NamedTuple):
    """Cells of one kind. Those of higher order list their corners first."""

    kind: Kind
    nodes: Int[np.ndarray, "cells nodes"]

    @property
    def simplices(self) -> Int[np.ndarray, "cells simplices corners"]:
        return self.nodes[:, np.array(self.kind.simplices)]


class Boundary(NamedTuple):
    """The faces that belong to one cell only, as simplices."""

    facets: Int[np.ndarray, "facets corners"]
    owners: list[Block]
    """The cell of each facet, in their order."""


class Cells:
    """The cells of the highest dimension in a mesh. Equal ones share their `boundary`."""

    def __init__(self, cells: Numbers | Mapping[str, Numbers], count: int, ndim: int) -> None:
        if not isinstance(cells, Mapping):
            cells = _indices(cells, count)
            cells = {_name_of(cells, ndim): cells}
        blocks = [
            _block(name, _indices(nodes, count))
            for name, nodes in cells.items()
            if name != "vertex" and np.size(nodes)  # pyright: ignore[reportArgumentType]
        ]
        if not blocks:
            raise InputError("The mesh has no cells; leave them out, and weights are estimated.")
        self.dimensions = max(block.kind.dimensions for block in blocks)
        if self.dimensions > ndim:
            raise InputError(f"The cells are {self.dimensions}-D, but the points are {ndim}-D.")
        self.blocks = [block for block in blocks if block.kind.dimensions == self.dimensions]
        digest = hashlib.blake2b(repr([(b.kind, b.nodes.shape) for b in self.blocks]).encode())
        for block in self.blocks:
            digest.update(block.nodes.data)
        self._digest = digest.digest()

    def __hash__(self) -> int:
        return hash(self._digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Cells) and self._digest == other._digest

    def __repr__(self) -> str:
        return f"{sum(len(block.nodes) for block in self.blocks)} {self.dimensions}-D cells"

    @property
    def simplices(self) -> Int[np.ndarray, "simplices corners"]:
        return np.concat([b.simplices.reshape(-1, self.dimensions + 1) for b in self.blocks])

    @property
    def boundary(self) -> Boundary:
        return _boundary(self)

    @property
    def oriented(self) -> bool:
        """Whether neighbouring cells of a curve or a surface all run the same way round."""
        if self.dimensions == 1:
            return all(np.bincount(ends).max() == 1 for ends in self.simplices.T)
        edges = [block.nodes[:, list(face)] for block in self.blocks for face in block.kind.faces]
        starts, ends = np.concat(edges).astype(np.int64).T
        keys = np.sort((2**32 * starts + ends)[starts != ends])
        return bool(np.all(keys[1:] != keys[:-1]))


def _indices(cells: Numbers, count: int) -> Int[np.ndarray, "cells nodes"]:
    """Rows of NaN or of -1 are padding, as when the cells of several meshes are stacked."""
    nodes = np.asarray(cells)
    if nodes.ndim != 2 or nodes.dtype.kind not in "iuf":
        raise InputError(
            f"Cells are rows of node numbers, not an array of {nodes.dtype} of shape {nodes.shape}."
        )
    if not nodes.min(initial=0) >= 0:
        nodes = nodes[~np.all(np.isnan(nodes) | (nodes == -1), axis=1)]
    wrong = ~((nodes >= 0) & (nodes < count))
    if nodes.dtype.kind == "f":
        wrong |= nodes != np.round(nodes)
    if wrong.any():
        from_one = nodes.min() == 1 and nodes.max() == count
        raise InputError(
            f"Cell {wrong.any(axis=1).argmax()} names node {nodes[wrong][0]:g}, but the nodes are "
            f"0 to {count - 1}. " + ("Subtract one." if from_one else "Repair the mesh.")
        )
    return np.ascontiguousarray(nodes, np.int32)


def _name_of(cells: np.ndarray, ndim: int) -> str:
    name = _UNNAMED.get(ndim, {}).get(cells.shape[1])
    if name is None:
        raise InputError(
            f"Cells of {cells.shape[1]} nodes in {ndim} dimensions need a name, as in "
            f"{{'wedge': cells}}; the names are {', '.join(_KINDS)} and polygon."
        )
    if name == "tetra" and len(cells) > 1:
        # Neighbouring tetrahedra share three corners, and the quadrilaterals of a surface never do.
        for cell in cells[:: 1 + len(cells) // 4]:
            touching = cells[np.isin(cells, cell).any(axis=1)].tolist()
            corners = set(cell.tolist())
            if len(corners) == 4 and any(len(corners & set(other)) == 3 for other in touching):
                return name
        return "quad"
    return name


def _block(name: str, nodes: np.ndarray) -> Block:
    shape = name.rstrip(string.digits)
    kind = _polygon(max(nodes.shape[1], 3)) if shape == "polygon" else _KINDS.get(shape)
    if kind is None:
        raise InputError(
            f"Cells of type {name!r} are not supported; use {', '.join(_KINDS)} or polygon, or "
            "leave the cells out, and weights are estimated."
        )
    if nodes.shape[1] < kind.corners:
        raise InputError(f"A {name} needs {kind.corners} nodes, but these have {nodes.shape[1]}.")
    return Block(kind, nodes)


@functools.lru_cache(1)
def _boundary(cells: Cells) -> Boundary:
    """A face is known by the sum of random 64-bit labels of its corners, whatever their order.

    A cell may repeat a corner, as a triangle that is stored as a quadrilateral does.
    """
    count = 1 + max(block.nodes.max() for block in cells.blocks)
    labels = np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64)
    sides = [(block, face) for block in cells.blocks for face in block.kind.faces]

    def keys_of(block: Block, face: tuple[int, ...]) -> np.ndarray:
        corners = [block.nodes[:, corner] for corner in face]
        if len(face) < 3:
            return functools.reduce(np.add, (labels[own] for own in corners))
        rounds = zip(corners, corners[1:] + corners[:1], strict=True)
        return functools.reduce(np.add, (labels[own] * (own != after) for own, after in rounds))

    ends = np.cumsum([len(block.nodes) for block, _ in sides])
    keys = np.empty(ends[-1], np.uint64)
    for own, side in zip(np.split(keys, ends[:-1]), sides, strict=True):
        own[:] = keys_of(*side)
    keys.sort()
    differs = np.r_[True, keys[1:] != keys[:-1], True]
    keys = keys[differs[1:] & differs[:-1]]
    facets, owners = [], []
    for block in cells.blocks:
        rows = []
        for face in block.kind.faces:
            own = keys_of(block, face)
            nodes = block.nodes[keys.searchsorted(own, "right") > keys.searchsorted(own, "left")]
            for part in [face[:3], (face[0], *face[2:])] if len(face) == 4 else [face]:
                rows.append(nodes[np.all(np.diff(np.sort(nodes[:, list(part)])) != 0, axis=1)])
                facets.append(rows[-1][:, list(part)])
        owners.append(Block(block.kind, np.concat(rows)))
    return Boundary(np.concat(facets), owners)
