"""A network on the numbered nodes of one mesh, made to serve any other mesh of the region."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from .._errors import InputError
from ..spaces import Domain, Nodes, Several, Where, each, interpolate_scattered, together
from ._known_mesh import KnownMesh
from ._networks import AbstractNetwork, Domains, Fields, Rates
from ._node_packing import NOWHERE_ELSE

# Nodes this close, in deviations of the coordinates, are the same.
_SAME = 2e-6

Move = Callable[[Array, Array, Array], Array]
"""From values, their points and other points to the values there."""


class SharedMeshNetwork(AbstractNetwork):
    """Interpolates inputs to the `meshes` that its `network` knows, and the outputs back.

    The network takes the inputs in their order, less the geometry's channels. A call gives NaN at
    nodes that are far from the known ones, where `batch` extrapolates.
    """

    network: AbstractNetwork
    meshes: tuple[KnownMesh, ...]
    on_nodes: tuple[int, ...] = eqx.field(static=True)
    """The targets that lie on them."""

    def __call__(self, u: Fields, grid: Domains, onto: Several[Where | Domain]) -> Fields:
        def near(values: Array, points: Array, others: Array) -> Array:
            extent = jnp.max(jnp.nanmax(points, axis=0) - jnp.nanmin(points, axis=0))
            spacing = extent * len(points) ** (-1 / points.shape[1])
            return interpolate_scattered(values, points, others, 2 * lax.stop_gradient(spacing))

        return self._through(near, u, grid, onto)

    def batch(self, u: Fields, grid: Domains, onto: Domains) -> Fields:
        direct = lambda sample: self._through(lambda values, *_: values, sample, grid, onto)
        moved = lambda sample: self._through(interpolate_scattered, sample, grid, onto)
        elsewhere = lambda u: lax.map(moved, u)
        arrays, same = each(u), jnp.asarray(True)
        for mesh in self.meshes:
            if mesh.points is None or each(grid)[mesh.input].size != mesh.count:
                return elsewhere(u)
            given = arrays[mesh.input][..., : mesh.points.shape[1]]
            same &= jnp.all(jnp.abs(given - mesh.points[None]) <= _SAME)
        same &= ~jnp.stack([jnp.isnan(array).any() for array in arrays]).any()
        return lax.cond(same, jax.vmap(direct), elsewhere, u)

    @property
    def known_meshes(self) -> tuple[KnownMesh, ...]:
        return self.meshes

    def known_points(self, u: Fields, grid: Domains, onto: Domains) -> tuple[Array, ...]:
        v = self._inner(interpolate_scattered, u, grid, onto)
        return tuple(v[-1] if mesh.points is None else mesh.points for mesh in self.meshes)

    def _through(
        self, move: Move, u: Fields, grid: Domains, onto: Several[Where | Domain]
    ) -> Fields:
        v, outputs = self._inner(move, u, grid, onto), []
        for field, where in zip(v, each(onto), strict=False):
            if isinstance(where, Nodes):
                mesh = self._mesh_of(where, grid)
                points = v[-1] if mesh.points is None else mesh.points.astype(field.dtype)
                field = move(field, points, each(u)[mesh.input][:, : where.dimensions])
            outputs.append(field)
        return together(outputs)

    def _inner(
        self, move: Move, u: Fields, grid: Domains, onto: Several[Where | Domain]
    ) -> tuple[Array, ...]:
        inputs, grids = [], []
        for i, (field, own) in enumerate(zip(each(u), each(grid), strict=True)):
            if isinstance(own, Nodes):
                mesh = self._mesh_of(own, grid)
                field = field[:, own.geometry_channels :] if i == mesh.input else field
                if not field.shape[1]:
                    continue
                assert mesh.points is not None
                given = each(u)[mesh.input][:, : own.dimensions]
                field, own = move(field, given, mesh.points.astype(field.dtype)), mesh.grid
            inputs.append(field)
            grids.append(own)
        wheres = [self._mesh_of(w, grid).grid if isinstance(w, Nodes) else w for w in each(onto)]
        wheres += [mesh.grid for mesh in self.meshes if mesh.points is None]
        if any(not isinstance(each(onto)[i], Nodes) for i in self.on_nodes):
            raise InputError(NOWHERE_ELSE)
        return each(self.network(together(inputs), together(grids), together(wheres)))

    def _mesh_of(self, nodes: Nodes, grid: Domains) -> KnownMesh:
        for mesh in self.meshes:
            if each(grid)[mesh.input] == nodes:
                return mesh
        raise InputError(NOWHERE_ELSE)

    @property
    def cancels(self) -> bool:
        return self.network.cancels

    def points(self, grid: Domains) -> int:
        return self.network.points((*each(grid), *(mesh.grid for mesh in self.meshes)))

    def batch_size(self, grid: Domains, samples: int) -> int:
        return self.network.batch_size(grid, samples)

    def rates(self, samples: int, steps: float) -> Rates:
        return self.network.rates(samples, steps)
