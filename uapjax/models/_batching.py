"""Running layers on many samples at once, without letting any of them mix the samples.

The fast layout is (*grid, samples, channels), in which the library's own layers are plain matrix
products. Any other layer is written for one sample, and is mapped over that axis.
"""

from collections.abc import Callable

import equinox as eqx
import jax
from jaxtyping import Array, PyTree

from .. import neurons
from .._frozen import Frozen

# These only pass the array on to their parts, or add and multiply the results.
_CONTAINERS = (neurons.Chain, neurons.Residual, neurons.Sum, neurons.Product, neurons.Gated, Frozen)
_ON_CHANNELS = (
    neurons.Dense,
    neurons.FactoredMultiplier,
    neurons.Identity,
    neurons.LowRank,
    neurons.Multiplier,
    neurons.Sparse,
    neurons.Stencil,
)


class _EachSample(eqx.Module):
    layer: Callable[..., PyTree]

    def __call__(self, x: Array, *grid: object) -> Array:
        return jax.vmap(lambda sample: self.layer(sample, *grid), -2, -2)(x)


def for_batches(layers: PyTree, stacked: bool = False) -> PyTree:
    """The same layers for the fast layout. `stacked` ones have a leading axis on each array."""

    def is_layer(part: object) -> bool:
        if type(part) is neurons.Layer:
            return part.b.ndim > 1 + stacked  # a bias that is itself a field
        return callable(part) and type(part) not in _CONTAINERS

    def adapted(part: PyTree) -> PyTree:
        # A subclass may do anything, so each class must say so for itself.
        ready = type(part) in _ON_CHANNELS or vars(type(part)).get("takes_batches", False)
        return part if ready or not callable(part) else _EachSample(part)

    return jax.tree.map(adapted, layers, is_leaf=is_layer)
