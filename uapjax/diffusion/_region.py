"""Functions on meshes, as functions on the numbered nodes of one mesh."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jaxtyping import Array, Float

from .._errors import InputError, SampleError
from .._frozen import AbstractFrozen
from .._host import Samples
from .._types import Numbers
from ..spaces import (
    Domain,
    Geometry,
    Grid,
    Mesh,
    Nodes,
    Pairs,
    Product,
    Side,
    Space,
    interpolate_scattered,
)
from ..spaces._data._meshes import stacked
from ..spaces._local import as_points

# A point is in a mesh's region if it is within this many spacings of the nearest node.
_REACH = 1.5
# A mesh with under this share of the nodes lacks detail, which is left to be drawn.
_COARSE = 0.75
# Nodes keep their numbers if they vary from sample to sample by under this share of the variance.
_WANDERING = 0.1

Given = tuple[Space[Domain], Samples]


class Region(AbstractFrozen):
    """The nodes that a model's functions lie on, and the spaces of its pairs as they were given.

    If the mesh `moves`, its nodes keep their numbers, and their coordinates are one of the inputs.
    """

    nodes: Mesh
    domain: Side
    codomain: Side
    moves: bool = eqx.field(static=True)

    @classmethod
    def of(cls, data: Pairs) -> Self:
        """The sample with the most nodes gives them."""
        space, samples = _geometry(data.inputs)
        assert isinstance(space.grid, Nodes)
        points = samples[:][..., : space.mesh]
        present = np.asarray(space.grid.present(points))
        finest = int(present.sum(axis=1).argmax())
        nodes = space.grid.locate(jnp.asarray(samples[:][finest][present[finest]]))
        wandering = points.var(axis=0, dtype=float).sum(axis=-1).mean() if present.all() else np.inf
        moves = 1e-12 < wandering / points[finest][present[finest]].var(axis=0).sum() < _WANDERING
        return cls(nodes, data.domain, data.codomain, bool(moves))

    @property
    def grid(self) -> Grid:
        """The nodes by their numbers."""
        return Grid(len(self.nodes.points), layout="left")

    def located(self, where: Grid | Geometry | Numbers) -> Grid | Array:
        """`grid`, or points that are checked to be in the region."""
        if isinstance(where, Grid) and where == self.grid:
            return where
        if isinstance(where, Grid) or self.moves:
            elsewhere = "" if self.moves else ", or at a list of points in their region"
            raise InputError(f"This model's functions lie on {self.grid.size} nodes{elsewhere}.")
        own = self.nodes.points
        points = as_points(where.points if isinstance(where, Geometry) else where, own.shape[1])
        is_known = not (isinstance(points, Tracer) or isinstance(own, Tracer))
        if is_known and not (near := _are_near(np.asarray(points), np.asarray(own))).all():
            raise InputError(f"The point {points[near.argmin()]} is outside the model's mesh.")
        return points

    def pairs(self, data: Pairs, thin: bool = True) -> tuple[Pairs, bool]:
        """The pairs on `grid`, and whether they have any input. If not, the target stands in.

        With `thin`, a target on a coarse mesh has values only at the nodes nearest to its own.
        """
        if len(data.targets) > 1:
            raise InputError(
                f"A generative model has one array as its target, not {data.codomain.name}."
            )
        points, count = self._points(data.inputs), len(data.inputs)
        inputs = self._inputs(data.inputs, points)
        space, y = self._numbered(*data.targets[0], points, thin)
        kept = [own for own in inputs if own is not None]
        scales = [s for s, own in zip(data.scales[:count], inputs, strict=True) if own is not None]
        spaces, arrays = zip(*(kept or [(space, y)]), strict=True)
        domain = Product(spaces) if kept and isinstance(data.domain, Product) else spaces[0]
        scales = [*(scales or [None]), data.scales[-1]]
        changes = {"x": domain.give(arrays), "y": y, "domain": domain, "codomain": space}
        return data.replace(**changes, scales=scales, _stated=None, _unwrapped=None), bool(kept)

    def inputs(self, x: Any) -> list[Samples]:
        """Inputs as `Pairs.of_meshes` takes them, moved to the nodes and less the geometry."""
        spaces = self.domain.factors
        given = list(zip(spaces, stacked(spaces, self.domain.take(x)), strict=True))
        return [own[1] for own in self._inputs(given, self._points(given)) if own is not None]

    def _points(self, inputs: Sequence[Given]) -> Float[np.ndarray, "samples nodes ndim"]:
        space, samples = _geometry(inputs)
        points, own = samples[:][..., : space.mesh], np.asarray(self.nodes.points)
        if self.moves and (points.shape[1:] != own.shape or np.isnan(points).any()):
            raise InputError(f"The model's mesh moves, and always has the same {len(own)} nodes.")
        if self.moves:
            return points
        for i in np.flatnonzero(~self._are_known(points)):
            theirs = points[i][~np.isnan(points[i]).any(axis=1)]
            if not (_are_near(theirs, own).all() and _are_near(own, theirs).all()):
                raise SampleError(
                    f"The mesh of sample {i} covers another region than the finest one does. A "
                    "generative model needs meshes of one region, or one mesh whose nodes move and "
                    "keep their order.",
                    int(i),
                )
        return points

    def _are_known(self, points: np.ndarray) -> np.ndarray:
        """Which samples have just the model's nodes."""
        own = np.asarray(self.nodes.points)
        if points.shape[1:] != own.shape:
            return np.zeros(len(points), bool)
        return np.asarray((np.abs(points - own) <= 1e-6 * np.abs(own).max()).all(axis=(1, 2)))

    def _inputs(self, inputs: Sequence[Given], points: np.ndarray) -> list[Given | None]:
        found: list[Given | None] = []
        for space, samples in inputs:
            if isinstance(space.grid, Nodes) and space.geometry:
                columns = np.arange(space.channels)
                is_kept = columns >= space.grid.geometry_channels
                samples = samples[:][..., is_kept | (self.moves & (columns < space.mesh))]
                if not samples.shape[-1]:
                    found.append(None)
                    continue
                space = Space(space.grid, samples.shape[-1], "last", space.name)
            found.append(own := self._numbered(space, samples, points, False))
            if space.mesh and np.isnan(own[1][:]).any():
                raise InputError(
                    f"The input {space.name!r} lacks values at some nodes; fill them in."
                )
        return found

    def _numbered(self, space: Space[Domain], u: Samples, points: np.ndarray, thin: bool) -> Given:
        if not space.mesh:
            return space, u
        fields, own = space.to_field(u[:]), np.asarray(self.nodes.points)
        is_known = np.ones(len(fields), bool) if self.moves else self._are_known(points)
        moved = np.empty((len(fields), len(own), space.channels), fields.dtype)
        for i, field in enumerate(fields):
            moved[i] = field if is_known[i] else _moved(field, points[i], own, thin)
        numbered = dataclasses.replace(space, grid=self.grid, gaps=thin)
        return numbered, numbered.from_field(moved)


def on_meshes(data: Pairs) -> bool:
    return any(space.mesh for space in data.domain.factors)


def _geometry(inputs: Sequence[Given]) -> Given:
    found = [(space, u) for space, u in inputs if space.geometry]
    if len(found) != 1 or getattr(found[0][0].grid, "queries", False):
        raise InputError("A generative model takes one mesh and no target points; leave those out.")
    return found[0]


def _moved(field: np.ndarray, points: np.ndarray, onto: np.ndarray, thin: bool) -> np.ndarray:
    from scipy.spatial import KDTree

    mean = np.nanmean(field, axis=0)  # kept on the host, for float64 data with a large offset
    arrays = (jnp.asarray(a) for a in (field - mean, points, onto))
    moved = mean + np.asarray(interpolate_scattered(*arrays))
    observed = points[~np.isnan(points).any(axis=1) & ~np.isnan(field).any(axis=1)]
    if not thin or len(observed) >= _COARSE * len(onto):
        return moved
    kept = np.isin(np.arange(len(onto)), KDTree(onto).query(observed)[1])
    return np.where(kept[:, None], moved, np.nan)


def _are_near(points: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """A node's spacing is the distance to the last of its neighbours on a lattice."""
    from scipy.spatial import KDTree

    tree = KDTree(nodes)
    distances, nearest = tree.query(points)
    spacings = tree.query(nodes[nearest], min(2 * nodes.shape[1] + 1, len(nodes)))[0]
    return np.asarray(distances <= _REACH * np.max(spacings, axis=1))
