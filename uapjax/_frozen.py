import weakref
from typing import TYPE_CHECKING, Any, Self

import equinox as eqx
import jax
from jax.core import Tracer
from jaxtyping import PyTree

# By their ids, the parts that a constructor made. JAX rebuilds a traced argument without one.
_CONSTRUCTED = weakref.WeakValueDictionary[int, "AbstractFrozen"]()


class AbstractFrozen(eqx.Module):
    """A part of a model whose arrays are data. Their gradient is zero, in any training loop.

    Arrays that you differentiate and then build such a part from keep their gradient.
    """

    if not TYPE_CHECKING:

        def __new__(cls, *args: object, **kwargs: object) -> Self:
            # This must come first, since `__init__` and converters already read the fields.
            self = super().__new__(cls, *args, **kwargs)
            _CONSTRUCTED[id(self)] = self
            return self

        def __getattribute__(self, name: str) -> Any:
            value = super().__getattribute__(name)
            is_field = name in type(self).__dataclass_fields__
            if is_field and id(self) not in _CONSTRUCTED and _is_traced(value):
                return jax.tree.map(_without_gradient, value)
            return value


def _is_traced(value: PyTree) -> bool:
    return any(isinstance(leaf, Tracer) for leaf in jax.tree.leaves(value))


def _without_gradient(leaf: object) -> object:
    return jax.lax.stop_gradient(leaf) if isinstance(leaf, Tracer) else leaf


class Frozen(AbstractFrozen):
    """Keep an array, or a callable part of a model, out of training."""

    value: Any

    def __init__(self, value: PyTree) -> None:
        self.value = jax.tree.map(_without_gradient, value)

    def __call__(self, *args: Any) -> Any:
        return self.value(*args)


def split_parameters(model: PyTree) -> tuple[PyTree, PyTree]:
    """Split a model into its trainable arrays and the rest; `eqx.combine` joins them.

    Give an optimiser only the first part if it has weight decay, which needs no gradient.
    """
    return eqx.partition(
        model, eqx.is_inexact_array, is_leaf=lambda part: isinstance(part, AbstractFrozen)
    )


def trainable(model: PyTree) -> PyTree:
    """The model's structure, with True for each array that training changes and False elsewhere.

    It is a filter for `eqx.filter` and `eqx.partition`.
    """
    is_frozen = lambda part: isinstance(part, AbstractFrozen)

    def marked(part: PyTree) -> PyTree:
        if is_frozen(part):
            return jax.tree.map(lambda _: False, part)
        return eqx.is_inexact_array(part)

    return jax.tree.map(marked, model, is_leaf=is_frozen)
