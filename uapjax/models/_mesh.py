from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from .._errors import InputError
from ..composition import Stack, iterate
from ..neurons import Layer, gelu
from ..spaces import Grid, Nodes, Pairs
from ..spaces._families import waves_on
from ._conditioning import Conditioning
from ._networks import AbstractNetwork, Rates
from ._node_packing import NOWHERE_ELSE
from ._operator import Operator
from ._preset import preset
from ._spectral import conditioning_for, pointwise_head, residual_blocks

# Frequencies per axis, by dimension.
_MODES = {1: 32, 2: 10, 3: 5}


class MeshNetwork(AbstractNetwork):
    """Layers on the nodes of each sample's own mesh, whose coordinates are its first channels.

    A node with a NaN coordinate is padding, so meshes of any size share one compiled program. Each
    node weighs the volume around it, and their order does not matter.
    """

    lift: Callable[..., Array]
    blocks: Stack
    head: Callable[..., Array]
    box: Grid
    conditioning: Conditioning | None = None

    def __call__(self, u: Float[Array, "nodes inputs"], grid: Nodes, onto: object) -> Array:
        check_own_nodes(grid, onto)
        present, mesh = grid.present(u), grid.locate(u, float(self.box.weights.sum()))
        u, blocks, head = grid.values(u), self.blocks, self.head
        if self.conditioning is not None:
            numbers = u[jnp.argmax(present), -self.conditioning.count :]
            blocks, head = self.conditioning.applied(blocks, head, numbers)
        h = head(iterate(blocks, self.lift(u), len(blocks), mesh))
        return jnp.where(present[:, None], h, jnp.nan)

    @property
    def needs_thinning(self) -> bool:
        return True

    def rates(self, samples: int, steps: float) -> Rates:
        return super().rates(samples, steps)._replace(blocks=True)


def check_own_nodes(grid: Nodes, onto: object) -> None:
    if not isinstance(onto, Nodes) or onto != grid:
        raise InputError(NOWHERE_ELSE)


def nodes_of(data: Pairs) -> Nodes:
    """The domain of packed pairs, for a preset on meshes."""
    if not isinstance(nodes := data.domain.factors[0].grid, Nodes):
        raise InputError(
            "This model needs meshes: `Pairs.of_meshes`, or mesh files or --points on the "
            "command line."
        )
    return nodes


def box_around(data: Pairs) -> Grid:
    """One that holds every node of packed pairs, in standardised coordinates."""
    ndim, scaling = nodes_of(data).dimensions, data.quantities[0][0].scaling
    ends = [np.fmin.reduce(data.x, axis=(0, 1)), np.fmax.reduce(data.x, axis=(0, 1))]
    lower, upper = scaling.encode(np.stack(ends))[:, :ndim]
    return Grid(*[2] * ndim, bounds=np.c_[lower - 0.05, upper + 0.05])


@preset(on_fields=True, only_draws=True)
def mesh_operator(
    data: Pairs,
    *,
    key: PRNGKeyArray,
    width: int = 32,
    depth: int = 4,
    modes: int | Sequence[int] | None = None,
    activation: Callable[[Array], Array] = gelu,
    gate: Callable[[Array], Array] = jnp.tanh,
) -> Operator:
    """The spectral operator's blocks for `Pairs.of_meshes`, with cosines on a box around all."""
    (given,), (wanted,) = data.quantities
    box = box_around(data)
    basis = waves_on(box, _MODES.get(box.ndim, 3) if modes is None else modes)
    keys = jax.random.split(key, 3)
    network = MeshNetwork(
        lift=Layer.dense(given.channels, width, activation, key=keys[1]),
        blocks=residual_blocks(basis, width, depth, gate, keys[2]),
        head=pointwise_head(width, wanted.channels, activation, keys[0]),
        box=box,
        conditioning=conditioning_for(data, depth + 1, width, key),
    )
    return Operator.around(network, data)
