"""The default network on meshes."""

from collections.abc import Callable, Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from .._errors import require_positive
from .._frozen import Frozen
from ..composition import Stack, iterate
from ..neurons import Dense, Layer, gelu
from ..spaces import Nodes, Pairs
from ..spaces._families import waves_on
from ..spaces._transform import at_each
from ._attention_block import PIECE, AttentionBlock
from ._conditioning import Conditioning
from ._mesh import box_around, check_own_nodes, nodes_of
from ._networks import AbstractNetwork, Domains, Rates
from ._operator import Operator
from ._preset import preset
from ._spectral import conditioning_for, pointwise_head

# The lift sees this many waves in the standardised coordinates, of about this frequency.
_WAVES, _FREQUENCY = 8, 2.0
# A batch has about this many nodes.
_BATCH_NODES = 2048
# Cosines along each axis, by dimension.
_MODES = {1: 32, 2: 8, 3: 4}
# The length of run that the rate was tuned for.
_USUAL_STEPS = 1500
# The width and the depth for runs of up to so many steps.
_SIZES = {40_000: (32, 4), 150_000: (48, 5), np.inf: (48, 6)}


class AttentionNetwork(AbstractNetwork):
    """`AttentionBlock`s on the nodes of each sample's own mesh; see `MeshNetwork`.

    `lift` receives the input's channels, then the sines and cosines of `phases` of the coordinates.
    """

    phases: Frozen
    lift: Callable[..., Array]
    blocks: Stack
    head: Callable[..., Array]
    volume: float = eqx.field(static=True)
    conditioning: Conditioning | None = None

    def __call__(self, u: Float[Array, "nodes inputs"], grid: Nodes, onto: object) -> Array:
        check_own_nodes(grid, onto)
        spare = -len(u) % PIECE if len(u) > PIECE else 0
        u = jnp.pad(u, [(0, spare), (0, 0)], constant_values=np.nan)
        present, mesh, u = grid.present(u), grid.locate(u, self.volume), grid.values(u)
        blocks, head = self.blocks, self.head
        if self.conditioning is not None:
            numbers = u[jnp.argmax(present), -self.conditioning.count :]
            blocks, head = self.conditioning.applied(blocks, head, numbers)

        def lifted(u: Array) -> Array:
            phases = self.phases(u[:, : grid.dimensions])
            return self.lift(jnp.concat([u, jnp.sin(phases), jnp.cos(phases)], axis=-1))

        h = iterate(blocks, at_each(lifted, u), len(blocks), mesh)
        return jnp.where(present[:, None], at_each(head, h), np.nan)[: grid.count]

    def chunk(self, grid: Domains) -> int:
        return max(1, super().chunk(grid) // 8)

    def batch_size(self, grid: Domains, samples: int) -> int:
        return int(np.clip(2 ** np.round(np.log2(_BATCH_NODES / self.points(grid))), 2, 256))

    def rates(self, samples: int, steps: float) -> Rates:
        longer = max(1, steps / _USUAL_STEPS)
        return Rates(0.014 / longer**0.2, 0.05, blocks=True)


@preset(on_fields=True, only_draws=True)
def attention_operator(
    data: Pairs,
    *,
    key: PRNGKeyArray,
    width: int | None = None,
    depth: int | None = None,
    slots: int = 16,
    modes: int | Sequence[int] | None = None,
    activation: Callable[[Array], Array] = gelu,
    gate: Callable[[Array], Array] = jnp.tanh,
    steps: float | None = None,
) -> Operator:
    """The default on meshes: `AttentionBlock`s with `slots` test functions, beside `modes` cosines
    along each axis of a box around the meshes. Zero leaves either path out.

    The default width and depth suit a run of `steps`, which `fit` fills in. If target points are
    the only mesh, there is nothing to integrate, and the blocks act point by point.
    """
    usual = next(size for most, size in _SIZES.items() if (steps or 0) <= most)
    width, depth = usual[0] if width is None else width, usual[1] if depth is None else depth
    require_positive(width=width, depth=depth)
    (given,), (wanted,) = data.quantities
    nodes, box, keys = nodes_of(data), box_around(data), jax.random.split(key, 4)
    modes = _MODES.get(nodes.dimensions, 0) if modes is None else modes
    basis = waves_on(box, modes) if np.any(modes) else None
    paths = (0, None) if nodes.queries else (slots, basis)
    block = lambda key: AttentionBlock.random(width, *paths, gate, key=key)
    frequencies = _FREQUENCY * jax.random.normal(keys[0], (_WAVES, nodes.dimensions))
    network = AttentionNetwork(
        phases=Frozen(Dense(frequencies)),
        lift=Layer.dense(given.channels + 2 * _WAVES, width, activation, key=keys[1]),
        blocks=Stack(jax.vmap(block)(jax.random.split(keys[2], depth))),
        head=pointwise_head(width, wanted.channels, activation, keys[3]),
        volume=float(box.weights.sum()),
        conditioning=conditioning_for(data, depth + 1, width, key),
    )
    return Operator.around(network, data)
