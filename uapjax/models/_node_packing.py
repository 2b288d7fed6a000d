"""Packing for samples on their own nodes, and for targets that lie at other points.

Target points join the nodes with a weight of zero. So they take no part in any integral, and the
output at one of them does not depend on which others are asked for.
"""

from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from .._errors import InputError
from ..spaces import Domain, Grid, Nodes, Pairs, Several, Where, each
from ._networks import Domains
from ._packing import Packing, reductions

NOWHERE_ELSE = (
    "A model on meshes predicts at the input's own nodes, or at its `target_points`, and takes no "
    "`onto`. Give it the mesh that you want."
)


class NodePacking(Packing):
    @classmethod
    def of(cls, data: Pairs) -> Self:
        grid = _packed_domain(data.domain.grid)
        return cls(grid, grid, *reductions(data, grid))

    def domains(self, grids: Domains, onto: Several[Where | Domain]) -> tuple[Domain, Domain]:
        nodes, queries = _meshes(grids)
        for where, head in zip(each(onto), self.heads, strict=True):
            known = isinstance(where, Domain) and where in (nodes, queries, Grid())
            if head is None and not known:
                raise InputError(NOWHERE_ELSE)
        return _packed_domain(grids), _packed_domain(grids)

    def _joined(self, fields: list[Array], grids: Domains) -> list[Array]:
        """The coordinates, the weight, the values at the nodes, and a mark for target points."""
        nodes, queries = _meshes(grids)
        if queries is None:
            return fields
        points = fields.pop([own for own in each(grids) if isinstance(own, Nodes)].index(queries))
        if nodes is None:  # one node stands in, at which any numbers among the targets are read
            places, values = jnp.zeros_like(points[:1]), jnp.ones_like(points[:1, :1])
        else:
            u = jnp.concat(fields, axis=-1)
            places, values = jnp.split(u, [nodes.dimensions], axis=-1)
            if not nodes.weighted:
                values = jnp.c_[nodes.locate(u).weights, values]
        ndim = max(places.shape[1], points.shape[1])
        widened = [jnp.pad(own, [(0, 0), (0, ndim - own.shape[1])]) for own in (places, points)]
        marks = jnp.arange(len(places) + len(points))[:, None] >= len(places)
        values = jnp.pad(values, [(0, len(points)), (0, 0)])
        return [jnp.concat(widened), values, marks.astype(points.dtype)]

    def _mean(self, v: Array, u: Array, grid: Any) -> Array:
        weights = grid.locate(u).weights[:, None]
        return jnp.sum(weights * jnp.where(weights > 0, v, 0), axis=0)

    def _moved(self, v: Array, grid: Any, where: Any) -> Array:
        return v[-where.count :]

    def _placed(self, fields: np.ndarray, grid: Any) -> np.ndarray:
        before = self.onto.size - grid.size
        return np.pad(fields, [(0, 0), (before, 0), (0, 0)], constant_values=np.nan)


def _meshes(grids: Domains) -> tuple[Nodes | None, Nodes | None]:
    """The domain of the inputs' nodes, and that of any target points."""
    found = {own.queries: own for own in each(grids) if isinstance(own, Nodes)}
    return found.get(False), found.get(True)


def _packed_domain(grids: Domains) -> Nodes:
    """It keeps the mark of `queries` if there is no other mesh, and so nothing to integrate."""
    nodes, queries = _meshes(grids)
    if queries is None:
        assert nodes is not None
        return nodes
    if nodes is None:
        return Nodes(1 + queries.count, queries.dimensions, weighted=True, queries=True)
    ndim = max(nodes.dimensions, queries.dimensions)
    return Nodes(nodes.count + queries.count, ndim, weighted=True)
