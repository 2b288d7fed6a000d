from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PyTree

from ..._errors import InputError
from ..._frozen import split_parameters
from ...models import AbstractNetwork
from ._step import Objective


def in_bfloat16(objective: Objective) -> Objective:
    """The objective with its networks computed in bfloat16. Parameters keep their type."""
    is_network = lambda part: isinstance(part, AbstractNetwork)

    def rounded(model: PyTree, batch: PyTree) -> Array:
        if not any(map(is_network, jax.tree.leaves(model, is_leaf=is_network))):
            raise InputError("This model has no `AbstractNetwork` to compute in bfloat16.")
        wrap = lambda part: _Rounded(part) if is_network(part) else part
        return objective(jax.tree.map(wrap, model, is_leaf=is_network), batch)

    return rounded


class _Rounded(AbstractNetwork):
    network: AbstractNetwork

    def __call__(self, u: PyTree, grid: PyTree, onto: PyTree) -> PyTree:
        return _in_half(self._rounded(), u, grid, onto)

    def batch(self, u: PyTree, grid: PyTree, onto: PyTree) -> PyTree:
        return _in_half(self._rounded().batch, u, grid, onto)

    def _rounded(self) -> AbstractNetwork:
        parameters, rest = split_parameters(self.network)
        rounded: PyTree = optax.tree.cast(parameters, jnp.bfloat16)
        return eqx.combine(rounded, rest)


def _in_half(network: Callable[..., PyTree], u: PyTree, grid: PyTree, onto: PyTree) -> PyTree:
    v = network(optax.tree.cast(u, jnp.bfloat16), grid, onto)
    return optax.tree.cast(v, jax.tree.leaves(u)[0].dtype)
