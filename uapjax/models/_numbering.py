"""Samples that share a mesh, as samples on its numbered nodes."""

import dataclasses
from typing import Self

import jax
import numpy as np

from .._errors import InputError
from ..spaces import Domain, Nodes, Pairs, Product, Scaling, Space, each, together
from ._known_mesh import KnownMesh
from ._networks import AbstractNetwork
from ._operator import Operator
from ._shared_mesh import SharedMeshNetwork

# A mesh keeps its numbering as it moves if at most this share of the variance of its coordinates,
# each sample's standardised, is that of a node from sample to sample.
_WANDERING = 0.5
_COMPARED = 32


@dataclasses.dataclass(frozen=True)
class Numbering:
    """The meshes of some pairs, if every sample has the same nodes in the same order.

    The nodes may also move with other inputs, if none of those lies on them. Pairs on grids have
    no meshes, and stay as they are.
    """

    meshes: tuple[KnownMesh, ...]

    @classmethod
    def of(cls, data: Pairs, may_move: bool = True) -> Self | None:
        """None if each sample has nodes of its own, or nothing but them, or stays in a file."""
        meshes, inputs = [], data.inputs
        if not any(space.mesh for space, _ in inputs):
            return cls(())
        given = [(space, u) for space, u in inputs if space.channels > _geometry_channels(space)]
        if not given or data.stored or not data.mesh_scan.complete:
            return None
        for i, (space, samples) in enumerate(inputs):
            if not (space.geometry and isinstance(space.grid, Nodes)):
                continue
            points, count = samples[:][..., : space.mesh], space.grid.count
            is_bare = not space.grid.queries and all(own.grid != space.grid for own, _ in given)
            if count > 1 and data.mesh_scan.shared[i]:
                first = data.quantities[0][i].encode(samples[:1])[0, :, : space.mesh]
                meshes.append(KnownMesh(i, count, jax.device_put(first)))
            elif count > 1 and may_move and is_bare and _keeps_its_order(points[:_COMPARED]):
                meshes.append(KnownMesh(i, count, None))
            else:
                return None
        return cls(tuple(meshes))

    @classmethod
    def required(cls, data: Pairs, may_move: bool = True) -> Self:
        if (found := cls.of(data, may_move)) is None:
            moving = ", or move with inputs that are not on them" if may_move else ""
            raise InputError(
                "This model needs an input beside the mesh, with no gaps, and nodes that are the "
                f"same in all samples{moving}. For any other meshes, use the 'attention' model."
            )
        return found

    def pairs(self, data: Pairs) -> Pairs:
        """Without the geometry, but with the coordinates of a moving mesh as the last target."""
        if not self.meshes:
            return data
        sides, extra = ([], []), []
        for side, quantities, given in zip(
            sides, data.quantities, (data.inputs, data.targets), strict=True
        ):
            for quantity, (space, samples) in zip(quantities, given, strict=True):
                if not space.mesh:
                    side.append((space, samples, quantity.scaling))
                    continue
                mesh = next(m for m in self.meshes if data.inputs[m.input][0].grid == space.grid)
                if not space.geometry:
                    side.append((space.on(mesh.grid), samples, quantity.scaling))
                elif mesh.points is None:
                    points = quantity.encode(samples[:])[..., : space.mesh]
                    extra.append(_standardised(points, mesh, f"{space.name} (points)"))
                elif space.channels > _geometry_channels(space):
                    values = quantity.encode(samples[:])[..., _geometry_channels(space) :]
                    side.append(_standardised(values, mesh, space.name))
        inputs, x, input_scalings = zip(*sides[0], strict=True)
        targets, y, target_scalings = zip(*sides[1], *extra, strict=True)
        domain, codomain = Product(inputs), Product(targets)
        return data.replace(
            x=domain.give(x),
            y=codomain.give(y),
            domain=domain,
            codomain=codomain,
            scalings=(together(input_scalings), together(target_scalings)),
            scales=[own.scales for own in input_scalings + target_scalings],
        )

    def operator(self, network: AbstractNetwork, data: Pairs) -> Operator:
        """For the pairs as they were, from a network for the result of `pairs`."""
        if self.meshes:
            targets = each(data.codomain.grid)
            on_nodes = tuple(i for i, grid in enumerate(targets) if isinstance(grid, Nodes))
            network = SharedMeshNetwork(network, self.meshes, on_nodes)
        return Operator.around(network, data)


def _geometry_channels(space: Space[Domain]) -> int:
    return space.grid.geometry_channels if space.geometry and isinstance(space.grid, Nodes) else 0


def _standardised(fields: np.ndarray, mesh: KnownMesh, name: str) -> tuple:
    channels = fields.shape[-1]
    space = Space(mesh.grid, channels, "last", name)
    return space, fields, Scaling.identity(channels, fields.dtype.name)


def _keeps_its_order(points: np.ndarray) -> bool:
    deviations = points.std(axis=1, keepdims=True)
    points = (points - points.mean(axis=1, keepdims=True)) / np.where(deviations > 0, deviations, 1)
    return bool(points.var(axis=0).mean() < _WANDERING * points.var())
