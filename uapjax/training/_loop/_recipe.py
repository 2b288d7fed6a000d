"""One step of a run, as pure functions of the arrays that stay on the devices."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import optax
from jax.sharding import Mesh
from jaxtyping import Array, PRNGKeyArray, PyTree, Scalar

from ..._host import count_of
from ._keys import needs_keys, with_key_for_each_sample
from ._step import Objective, Slope, State, slope, updated

Augment = Callable[[PyTree, PyTree, PRNGKeyArray], PyTree]


class Carry(NamedTuple):
    """`taken` counts the steps taken in this block, and `total` sums their losses."""

    state: State
    taken: Scalar
    total: Scalar


class Plan(NamedTuple):
    """The batches of a block, the share of the budget at each, and the steps before it."""

    samples: PyTree
    order: Array
    shares: Array
    done: Scalar


@dataclasses.dataclass(frozen=True, eq=False)
class Recipe:
    """`model` is where the run starts. The methods take only a model's arrays, and add the rest."""

    model: PyTree
    objective: Objective
    optimiser: optax.GradientTransformation
    augment: Augment | None
    batch_size: int
    chunk: int | None
    key: PRNGKeyArray
    mesh: Mesh | None

    def advance(self, carry: Carry, plan: Plan) -> Carry:
        batch = self.batch(carry.state.model, plan, carry.taken)
        return self.updated(carry, plan, batch, self.slope(carry.state.model, batch))

    def batch(self, arrays: PyTree, plan: Plan, i: Scalar) -> PyTree:
        """That of a block's step `i`. If the model needs keys, with one for each sample."""
        batch = jax.tree.map(lambda a: a[plan.order[i]][: self.batch_size], plan.samples)
        if self.augment:
            key = jax.random.fold_in(self.key, plan.done + i)
            batch = self.augment(self._whole(arrays), batch, key)
        if not needs_keys(self.model):
            return batch
        key = jax.random.fold_in(jax.random.split(self.key)[0], plan.done + i)
        return batch, jax.random.split(key, count_of(batch))

    def slope(self, arrays: PyTree, batch: PyTree) -> Slope:
        return slope(self._whole(arrays), batch, self._objective, self.chunk, self.mesh)

    def updated(self, carry: Carry, plan: Plan, batch: PyTree, found: Slope) -> Carry:
        state = carry.state._replace(model=self._whole(carry.state.model))
        progress = plan.shares[carry.taken]
        state = updated(state, found, batch, progress, self._objective, self.optimiser)
        return Carry(eqx.filter(state, eqx.is_array), carry.taken + 1, carry.total + found.loss)

    def _whole(self, arrays: PyTree) -> PyTree:
        return eqx.combine(arrays, eqx.filter(self.model, eqx.is_array, inverse=True))

    @property
    def _objective(self) -> Objective:
        is_random = needs_keys(self.model)
        return with_key_for_each_sample(self.objective) if is_random else self.objective
