from collections.abc import Callable, Iterator, Sequence
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jaxtyping import Array, ArrayLike, PyTree

from .._errors import InputError
from ..neurons import AdaptedLayer, as_layer


def _stackable(layer: PyTree) -> PyTree:
    """The layer with any functions and flags, which cannot be stacked, out of its leaves."""
    leaves = jax.tree.leaves(layer := as_layer(layer))
    if all(eqx.is_array_like(leaf) and not isinstance(leaf, bool) for leaf in leaves):
        return layer
    return AdaptedLayer(layer)


def _stacked(*leaves: PyTree) -> Array:
    """Outside `jax.jit`, NumPy spares a compilation for each shape."""
    if any(isinstance(leaf, Tracer) or not eqx.is_inexact_array(leaf) for leaf in leaves):
        return jnp.stack(leaves)
    return jax.device_put(np.stack(leaves))


class Stack(eqx.Module):
    """Layers with the same structure but their own parameters, which `iterate` applies in order.

    Build it from a list with `Stack.of`. Or pass `layers` as a single layer whose arrays have an
    extra leading axis, which is what `jax.vmap` of a constructor over keys returns. A layer may be
    or contain one of Equinox's own layers; see `AdaptedLayer`.
    """

    layers: PyTree = eqx.field(converter=_stackable)

    @classmethod
    def of(cls, layers: Sequence[Callable[..., PyTree]]) -> Self:
        """Stack a list of layers that have the same structure and shapes."""
        layers = list(map(_stackable, layers))
        outline = lambda layer: (jax.tree.structure(layer), *map(np.shape, jax.tree.leaves(layer)))
        if not layers or any(outline(layer) != outline(layers[0]) for layer in layers):
            raise InputError(
                "A `Stack` takes one or more layers that differ only in their arrays' values. "
                "For layers with other shapes or settings, use a `Chain`."
            )
        return cls(jax.tree.map(_stacked, *layers))

    def __len__(self) -> int:
        return len(jax.tree.leaves(self.layers)[0])

    def __getitem__(self, index: ArrayLike | slice) -> PyTree:
        """One layer; or, for a slice, those layers still stacked."""
        return jax.tree.map(lambda leaf: leaf[index], self.layers)

    def __iter__(self) -> Iterator[PyTree]:
        return (self[i] for i in range(len(self)))


# What `iterate` repeats: a map from a state to the next, or a `Stack` of such maps.
Repeatable = Callable[..., PyTree] | Stack
