"""Random keys for the layers that need one, such as dropout."""

import itertools
import math

import equinox as eqx
import jax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from ..._random import require_key
from ...composition import Stack
from ...neurons import AdaptedLayer
from ._step import Objective


def with_keys[Model](model: Model, key: PRNGKeyArray) -> Model:
    """The model with dropout on: each of its layers that needs a key has one of its own.

    `fit` does this for each sample at each step. Call it in a loop of your own, or to draw several
    predictions from a model with dropout.
    """
    require_key(key)
    numbers = itertools.count()

    def keyed(tree: PyTree, stacked: tuple[int, ...]) -> PyTree:
        """`stacked` has the leading axes that every array has in this part of the model."""

        def visit(part: PyTree) -> PyTree:
            if isinstance(part, Stack):
                return Stack(keyed(part.layers, (*stacked, len(part))))
            if not isinstance(part, AdaptedLayer):
                return part
            own = None
            if part.needs_key:
                keys = jax.random.split(jax.random.fold_in(key, next(numbers)), math.prod(stacked))
                own = keys.reshape(*stacked, *key.shape)
            changes = keyed(part.arrays, stacked), own
            return eqx.tree_at(lambda p: (p.arrays, p.key), part, changes, is_leaf=_is_none)

        return jax.tree.map(visit, tree, is_leaf=lambda p: isinstance(p, Stack | AdaptedLayer))

    return keyed(model, ())


def _is_none(part: object) -> bool:
    return part is None


def needs_keys(model: PyTree) -> bool:
    is_adapted = lambda part: isinstance(part, AdaptedLayer)
    parts = filter(is_adapted, jax.tree.leaves(model, is_leaf=is_adapted))
    return any(part.needs_key or needs_keys(part.arrays) for part in parts)


def with_key_for_each_sample(objective: Objective) -> Objective:
    """The objective on (batch, keys), so that chunks and devices do not change what is drawn."""

    def losses(model: PyTree, keyed: PyTree) -> Float[Array, " batch"]:
        def one(sample: PyTree, key: PRNGKeyArray) -> Array:
            return objective(with_keys(model, key), jax.tree.map(lambda a: a[None], sample))[0]

        return jax.vmap(one)(*keyed)

    return losses
