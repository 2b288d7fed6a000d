import abc
import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree

from .._host import sizes
from ..composition import Stack, iterate
from ..embeddings import AbstractEmbedding
from ..heads import AbstractHead
from ..neurons import Neurons, as_layer
from ..spaces import Domain, Grid, Several, Where, each, interpolate, restrict
from ._batching import for_batches
from ._conditioning import Conditioning
from ._known_mesh import KnownMesh
from ._ridge import AbstractSolved

Fields = Several[Array]
Domains = Several[Domain]

# About how many numbers the layers of a field network write for each point.
_PER_POINT = 200
# On grids of more points than this, batches are halved.
_LARGE_GRID = 2048
# Weight decay acts as a prior, so past this many samples it gives way to the data.
_DECAY, _FEW_SAMPLES = 0.1, 1000
# The length of run that the field networks' rates were tuned for.
_USUAL_STEPS = 1500


class Rates(NamedTuple):
    """The arguments of `training.soap`."""

    rate: float
    weight_decay: float
    blocks: bool = False


class AbstractNetwork(eqx.Module):
    """A map from a field on `grid` to a field on `onto`, both in standardised units.

    A network also says how it is best trained, so its defaults go wherever it does.
    """

    @abc.abstractmethod
    def __call__(self, u: PyTree, grid: PyTree, onto: PyTree) -> PyTree:
        """From (*grid, inputs) to (*onto, outputs). For several quantities, all are tuples."""

    def batch(self, u: PyTree, grid: PyTree, onto: PyTree) -> PyTree:
        """The network on several samples. A subclass may have a faster way than `vmap`."""
        return jax.vmap(lambda sample: self(sample, grid, onto))(u)

    @property
    def cancels(self) -> bool:
        """Whether its sums cancel, so that a prediction's last digits need float64."""
        return False

    @property
    def keeps_zeros(self) -> Several[bool]:
        """Whether an output is zero somewhere by construction, so that no mean may be added."""
        return False

    @property
    def known_meshes(self) -> tuple[KnownMesh, ...]:
        """Any that it computes on whatever it is given. It trains on all their nodes."""
        return ()

    def known_points(self, u: Fields, grid: Domains, onto: Domains) -> tuple[Array, ...]:
        """The nodes of each of its `known_meshes`, as they are for one sample's inputs."""
        return ()

    @property
    def needs_thinning(self) -> bool:
        """Whether training should drop nodes at random, lest it learn their spacing."""
        return False

    @property
    def summary(self) -> str:
        """What a report of its training should say of it."""
        return ""

    def points(self, grid: Domains) -> int:
        """About how many feature vectors one sample keeps in memory, to size chunks of a batch."""
        return _largest(grid).size

    def chunk(self, grid: Domains) -> int:
        """How many samples on this grid to compute at once."""
        return max(1, sizes().chunk_points // self.points(grid))

    def batch_size(self, grid: Domains, samples: int) -> int:
        """The default for training on this many samples."""
        return 4 if _largest(grid).size > _LARGE_GRID and _largest(grid).axes else 8

    def rates(self, samples: int, steps: float) -> Rates:
        """The default optimiser's, for about this many steps."""
        # All the rows of a rank-one neuron's matrix move as one, so its steps count many times.
        parts = jax.tree.leaves(self, is_leaf=lambda part: isinstance(part, Neurons))
        rate = 0.004 if any(isinstance(part, Neurons) for part in parts) else 0.02
        return Rates(rate, _DECAY * min(1, _FEW_SAMPLES / samples))

    def refinements(self) -> Sequence[tuple["AbstractNetwork", float]]:
        """Ever finer versions with the same parameters, each with the error of the one before.

        That is the error, in deviations of the targets, below which the coarser one cannot go.
        """
        return []


def _largest(grid: Domains) -> Domain:
    return max(each(grid), key=lambda domain: domain.size)


class CoordinateNetwork(AbstractNetwork):
    """function → embedding → coordinates → body → coordinates → head → function.

    The body receives the embedding's functionals or, with `in_cube`, their image under H.
    """

    embedding: AbstractEmbedding
    body: Callable[..., Array]
    head: AbstractHead
    in_cube: bool = eqx.field(static=True, default=False)

    def __call__(self, u: Fields, grid: Domains, onto: Several[Where | Domain]) -> Fields:
        embed = self.embedding if self.in_cube else self.embedding.functionals
        return self.head(self.body(embed(u, grid)), onto)  # pyright: ignore[reportArgumentType]

    @property
    def cancels(self) -> bool:
        return isinstance(self.body, AbstractSolved)

    @property
    def keeps_zeros(self) -> Several[bool]:
        return getattr(self.head, "keeps_zeros", False)

    def points(self, grid: Domains) -> int:
        anchors = self.body.terms if isinstance(self.body, AbstractSolved) else 0
        return 1 + _largest(grid).size // 32 + anchors // 16

    def batch_size(self, grid: Domains, samples: int) -> int:
        """Coordinates are cheap, so the batch grows until 20,000 steps make two epochs."""
        return int(np.clip(2 ** np.ceil(np.log2(samples / 10_000)), 64, 4096))


class FieldNetwork(AbstractNetwork):
    """Layers that map fields to fields: head ∘ last ∘ blocks ∘ lift.

    `lift` and `head` act point by point. If there is a `hidden` grid, all layers run on it,
    whatever the resolution of the data. `lift` receives the input's channels u; with `roughness`,
    √(1 + u²) too, whose local averages tell how much u varies inside a hidden cell; then any
    numbers that `conditioning` takes; then `Grid.positions` if `positional` is set.

    A layer is called as `layer(h, grid)` on one sample, of shape (*grid, channels). If its class
    sets `takes_batches = True`, it may receive (*grid, samples, channels) instead.

    `finer` lists the hidden grids that training may move to, as for `refinements`.
    """

    lift: Callable[..., Array] = eqx.field(converter=as_layer)
    blocks: Stack
    last: Callable[..., Array] = eqx.field(converter=as_layer)
    head: Callable[..., Array] = eqx.field(converter=as_layer)
    hidden: Grid | None = None
    positional: bool = eqx.field(static=True, default=True)
    roughness: bool = eqx.field(static=True, default=False)
    conditioning: Conditioning | None = None
    finer: tuple[tuple[Grid | None, float], ...] = eqx.field(static=True, default=())

    def __call__(self, u: Float[Array, "... inputs"], grid: Grid, onto: Where) -> Array:
        hidden, blocks, last, extras = self.hidden or grid, self.blocks, self.last, []
        if self.conditioning is not None:
            u, constants = jnp.split(u, [u.shape[-1] - self.conditioning.count], axis=-1)
            extras.append(constants[(0,) * grid.ndim])
            blocks, last = self.conditioning.applied(blocks, last, extras[0])
        if self.positional:
            place = jnp.asarray(hidden.positions(hidden.points), u.dtype)
            extras.append(jnp.expand_dims(place, range(hidden.ndim, u.ndim - 1)))
        u = jnp.concat([u, jnp.sqrt(1 + u**2) - 1.4], axis=-1) if self.roughness else u
        points = (*hidden.shape, *u.shape[grid.ndim : -1])
        parts = [restrict(u, grid, hidden)] if u.shape[-1] else []
        parts += [jnp.broadcast_to(extra, (*points, extra.shape[-1])) for extra in extras]
        h = iterate(blocks, self.lift(jnp.concat(parts, axis=-1), hidden), len(blocks), hidden)
        return interpolate(self.head(last(h, hidden)), hidden, onto)

    def batch(self, u: Float[Array, "batch ... inputs"], grid: Grid, onto: Grid) -> Array:
        if type(self).__call__ is not FieldNetwork.__call__:
            return super().batch(u, grid, onto)
        layers = lambda network: (network.lift, network.last, network.head, network.blocks)
        blocks = Stack(for_batches(self.blocks.layers, stacked=True))
        network = eqx.tree_at(layers, self, (*for_batches(layers(self)[:3]), blocks))
        return jnp.moveaxis(network(jnp.moveaxis(u, 0, -2), grid, onto), -2, 0)

    @property
    def summary(self) -> str:
        return f"hidden grid {self.hidden}" if self.hidden else ""

    def points(self, grid: Domains) -> int:
        size = _largest(grid).size
        return self.hidden.size + size // 16 if self.hidden else size

    def chunk(self, grid: Domains) -> int:
        # Each chunk reads all the parameters, so with many of them it pays to take more samples.
        parameters = sum(a.size for a in jax.tree.leaves(self) if eqx.is_array(a))
        return max(super().chunk(grid), parameters // (_PER_POINT * self.points(grid)))

    def rates(self, samples: int, steps: float) -> Rates:
        longer = max(1, steps / _USUAL_STEPS)
        return Rates(0.018 / longer**0.125, _DECAY / longer**0.5, blocks=True)

    def refinements(self) -> list[tuple[Self, float]]:
        return [
            (dataclasses.replace(self, hidden=hidden, finer=self.finer[i + 1 :]), error)
            for i, (hidden, error) in enumerate(self.finer)
        ]
