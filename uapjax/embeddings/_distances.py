from collections.abc import Callable, Collection, Hashable
from typing import Self, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PyTree

from .._errors import InputError, require_positive
from .._types import AnyArray, Indexed
from ..spaces import Grid
from ..spaces._transform import as_float
from ._base import AbstractEmbedding

# The distance between two inputs, which may be objects of any kind.
Metric = Callable[..., ArrayLike]


class Distances(AbstractEmbedding):
    """Embed an input by its distances dᵢ to some fixed inputs, the anchors, in any metric.

    The coordinates are Hᵢ = dᵢ / (i (1 + dᵢ)). If `anchors` is an array, `metric` must be written
    in JAX, and H can then be compiled and differentiated. For a list of other objects, such as
    strings, the metric is called in plain Python.
    """

    array: Array | None
    objects: tuple[Hashable, ...] = eqx.field(static=True)
    metric: Metric = eqx.field(static=True)

    def __init__(self, anchors: Collection | AnyArray, metric: Metric) -> None:
        require_positive(anchors=len(anchors))
        numeric = isinstance(anchors, AnyArray) and anchors.dtype.kind in "biuf"
        self.array = as_float(cast(AnyArray, anchors)) if numeric else None
        self.objects = () if numeric else tuple(map(_hashable, anchors))
        self.metric = metric

    @classmethod
    def spread(cls, samples: Indexed, metric: Metric, size: int) -> Self:
        """Choose up to `size` of the samples as anchors, by farthest-point sampling."""
        require_positive(size=size)

        def among(chosen: list[int]) -> Self:
            array = eqx.is_array(samples)
            return cls(samples[np.array(chosen)] if array else [samples[i] for i in chosen], metric)

        chosen, nearest = [0], np.inf
        while len(chosen) < size:
            nearest = np.minimum(nearest, among(chosen[-1:]).coordinates(samples)[:, 0])
            if nearest.max() == 0:
                break
            chosen.append(int(nearest.argmax()))
        return among(chosen)

    @property
    def size(self) -> int:
        return len(self.objects if self.array is None else self.array)

    def functionals(self, x: PyTree, grid: Grid | None = None) -> Float[Array, " size"]:
        if self.array is None:
            return jnp.asarray(self.coordinates([x])[0])
        return as_float(jax.vmap(lambda anchor: self.metric(as_float(x), anchor))(self.array))

    def squash(self, phi: Array) -> Array:
        return phi / (1 + phi)

    def coordinates(
        self, samples: Indexed, grid: Grid | None = None
    ) -> Float[np.ndarray, "samples size"]:
        if self.array is not None:
            return super().coordinates(samples)
        if isinstance(samples, str):
            raise InputError("Expected a list of inputs, but received one string.")
        return np.array(
            [[self.metric(x, anchor) for anchor in self.objects] for x in samples], float
        )


def _hashable(anchor: PyTree) -> Hashable:
    """Arrays and lists become tuples, since the static part of a pytree must compare by value."""
    anchor = anchor.tolist() if isinstance(anchor, np.ndarray | np.generic | jax.Array) else anchor
    anchor = frozenset(anchor) if isinstance(anchor, set) else anchor
    return tuple(map(_hashable, anchor)) if isinstance(anchor, list | tuple) else anchor


def edit_distance(a: Collection, b: Collection) -> int:
    """The Levenshtein distance: the fewest insertions, deletions and substitutions from a to b.

    >>> edit_distance("kitten", "sitting")
    3
    """
    row = list(range(len(b) + 1))
    for i, left in enumerate(a, 1):
        diagonal, row[0] = row[0], i
        for j, right in enumerate(b, 1):
            diagonal, row[j] = row[j], min(row[j] + 1, row[j - 1] + 1, diagonal + (left != right))
    return row[-1]
