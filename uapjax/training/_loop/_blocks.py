"""The compiled program of a run: a block of steps, on a state that stays on the devices."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, PRNGKeyArray, PyTree, Scalar

from ..._host import RUN_ONCE, accelerated
from ._feeds import Block
from ._keys import needs_keys, with_key_for_each_sample
from ._optimiser import left_to_caller, renewals, renewed
from ._step import Objective, State, start, step

# At this level a step compiles a quarter sooner, and runs as fast: its time is in matrix products.
_ON_A_CPU = {"xla_backend_optimization_level": 1}

Augment = Callable[[PyTree, PyTree, PRNGKeyArray], PyTree]


class _Carry(NamedTuple):
    """`taken` counts the steps taken in this block, and `total` sums their losses."""

    state: State
    taken: Scalar
    total: Scalar


class _Plan(NamedTuple):
    """The batches of a block, the share of the budget at each, and the steps before it."""

    samples: PyTree
    order: Array
    shares: Array
    done: Scalar


class Programs[Program](NamedTuple):
    """`renew` is None on a CPU, where SOAP's renewal is a part of `steps`."""

    steps: Program
    renew: Program | None


class Runner:
    """On a CPU, a block is one compiled loop.

    On an accelerator, such a loop would wait for the host at each turn to learn whether to go on,
    and so would a branch. There the program is one step, and a block queues it many times without
    waiting; SOAP's renewal is a second program, which is queued when it is due.
    """

    compiled: Programs[jax.stages.Compiled]

    def __init__(
        self,
        model: PyTree,
        objective: Objective,
        optimiser: optax.GradientTransformation,
        augment: Augment | None,
        batch_size: int,
        chunk: int | None,
        key: PRNGKeyArray,
        mesh: Mesh | None,
    ) -> None:
        is_random = needs_keys(model)
        objective = with_key_for_each_sample(objective) if is_random else objective
        arrays, static = eqx.partition(model, eqx.is_array)
        self.everywhere, self.queued = mesh and NamedSharding(mesh, PartitionSpec()), accelerated()
        state = jax.jit(lambda arrays: start(arrays, optimiser), compiler_options=RUN_ONCE)(arrays)
        self.state = self._placed(left_to_caller(state) if self.queued else state)
        self.renewals = renewals(self.state) if self.queued else []

        def advance(carry: _Carry, plan: _Plan) -> _Carry:
            i, whole = carry.taken, eqx.combine(carry.state.model, static)
            state = carry.state._replace(model=whole)
            batch = jax.tree.map(lambda a: a[plan.order[i]][:batch_size], plan.samples)
            if augment:
                batch = augment(state.model, batch, jax.random.fold_in(key, plan.done + i))
            if is_random:
                own = jax.random.fold_in(jax.random.split(key)[0], plan.done + i)
                batch = batch, jax.random.split(own, len(jax.tree.leaves(batch)[0]))
            options: dict[str, Any] = {"optimiser": optimiser, "chunk": chunk, "mesh": mesh}
            state, loss = step(state, batch, plan.shares[i], objective=objective, **options)
            return _Carry(eqx.filter(state, eqx.is_array), i + 1, carry.total + loss)

        def run(carry: _Carry, plan: _Plan, count: Scalar) -> _Carry:
            return lax.while_loop(lambda c: c.taken < count, lambda c: advance(c, plan), carry)

        jitted = functools.partial(jax.jit, donate_argnums=0, out_shardings=self.everywhere)
        self.program, self.renew = jitted(advance if self.queued else run), jitted(renewed)

    def lower(self, block: Block) -> Programs[jax.stages.Lowered]:
        carry, plan = self._arguments(block, np.zeros(0), 0)
        if not self.queued:
            return Programs(self.program.lower(carry, plan, 0), None)
        return Programs(self.program.lower(carry, plan), self.renew.lower(carry))

    def compile(self, lowered: Programs[jax.stages.Lowered]) -> None:
        """Do this before `advance`. Unlike `lower`, it may be left to another thread."""
        is_usual = not (self.queued or jax.config.read("jax_disable_most_optimizations"))
        steps = lowered.steps.compile(_ON_A_CPU if is_usual else None)
        self.compiled = Programs(steps, lowered.renew and lowered.renew.compile())

    def advance(self, block: Block, shares: np.ndarray, done: int) -> float:
        """Take a step at each of these shares of the budget, and return their mean loss."""
        carry, plan = self._arguments(block, shares, done)
        if self.compiled.renew is not None:
            for number in range(done + 1, done + 1 + len(shares)):
                if any(renewal.due(number) for renewal in self.renewals):
                    carry = self.compiled.renew(carry)
                carry = self.compiled.steps(carry, plan)
        else:
            carry = self.compiled.steps(carry, plan, len(shares))
        self.state = carry.state
        return float(carry.total) / len(shares)

    def restore(self, arrays: list[np.ndarray]) -> None:
        self.state = self._placed(jax.tree.structure(self.state).unflatten(arrays))

    def _arguments(self, block: Block, shares: np.ndarray, done: int) -> tuple[_Carry, _Plan]:
        padded = np.pad(shares, (0, len(block.order) - len(shares))).astype(np.float32)
        zero = np.zeros((), jnp.result_type(float))
        numbers = np.int32(0), zero, block.order, padded, np.int32(done)
        placed: PyTree = self._placed(numbers) if self.queued else numbers
        taken, total, *plan = placed
        return _Carry(self.state, taken, total), _Plan(block.samples, *plan)

    def _placed(self, state: PyTree) -> PyTree:
        if (everywhere := self.everywhere) is None:
            return jax.device_put(state)
        place = lambda a: jax.make_array_from_process_local_data(everywhere, np.array(a), a.shape)
        return jax.tree.map(place, state)
