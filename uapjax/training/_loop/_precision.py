from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PyTree

from ..._errors import InputError
from ..._frozen import split_parameters
from ...models import AbstractNetwork
from ...spaces import Grid
from ._step import Objective


def in_bfloat16(objective: Objective) -> Objective:
    """The objective with its networks computed in bfloat16. Parameters keep their type."""
    is_network = lambda part: isinstance(part, AbstractNetwork)

    def rounded(model: Any, batch: PyTree) -> Array:
        if not any(map(is_network, jax.tree.leaves(model, is_leaf=is_network))):
            raise InputError("This model has no `AbstractNetwork` to compute in bfloat16.")
        wrap = lambda part: _Rounded(part) if is_network(part) else part
        return objective(jax.tree.map(wrap, model, is_leaf=is_network), batch)

    return rounded


class _Rounded(AbstractNetwork):
    network: AbstractNetwork

    def __call__(self, u: Array, grid: Grid, onto: Any) -> Array:
        return self._rounded()(u.astype(jnp.bfloat16), grid, onto).astype(u.dtype)

    def batch(self, u: Array, grid: Grid, onto: Grid) -> Array:
        return self._rounded().batch(u.astype(jnp.bfloat16), grid, onto).astype(u.dtype)

    def _rounded(self) -> Any:
        parameters, rest = split_parameters(self.network)
        return eqx.combine(optax.tree.cast(parameters, jnp.bfloat16), rest)
