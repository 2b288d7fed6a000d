"""The compiled program of a run: a block of steps, on a state that stays on the devices."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, PRNGKeyArray, PyTree, Scalar

from ..._host import RUN_ONCE
from ._feeds import Block
from ._step import Objective, State, start, step

Augment = Callable[[PyTree, PyTree, PRNGKeyArray], PyTree]


class Runner:
    compiled: jax.stages.Compiled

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
        arrays, static = eqx.partition(model, eqx.is_array)
        self.everywhere = mesh and NamedSharding(mesh, PartitionSpec())
        begin = jax.jit(lambda arrays: start(arrays, optimiser), compiler_options=RUN_ONCE)
        self.state = self._placed(begin(arrays))

        def run(
            state: State, samples: PyTree, order: Array, shares: Array, done: Scalar, count: Scalar
        ) -> tuple[State, Scalar]:
            def advance(i: Scalar, carry: tuple[State, Scalar]) -> tuple[State, Scalar]:
                state = carry[0]._replace(model=eqx.combine(carry[0].model, static))
                batch = jax.tree.map(lambda a: a[order[i]][:batch_size], samples)
                if augment:
                    batch = augment(state.model, batch, jax.random.fold_in(key, done + i))
                options: dict[str, Any] = {"optimiser": optimiser, "chunk": chunk, "mesh": mesh}
                state, loss = step(state, batch, shares[i], objective=objective, **options)
                return eqx.filter(state, eqx.is_array), carry[1] + loss / count

            return lax.fori_loop(0, count, advance, (state, jnp.zeros(())))

        self.run = jax.jit(run, donate_argnums=0, out_shardings=self.everywhere)

    def lower(self, block: Block) -> jax.stages.Lowered:
        return self.run.lower(*self._arguments(block, np.zeros(0), 0))

    def advance(self, block: Block, shares: np.ndarray, done: int) -> float:
        """Take a step at each of these shares of the budget, and return their mean loss."""
        self.state, loss = self.compiled(*self._arguments(block, shares, done))
        return float(loss)

    def restore(self, arrays: list[np.ndarray]) -> None:
        self.state = self._placed(jax.tree.structure(self.state).unflatten(arrays))

    def _arguments(self, block: Block, shares: np.ndarray, done: int) -> tuple:
        padded = np.pad(shares, (0, len(block.order) - len(shares))).astype(np.float32)
        return self.state, block.samples, block.order, padded, done, len(shares)

    def _placed(self, state: State) -> State:
        if (everywhere := self.everywhere) is None:
            return jax.device_put(state)
        place = lambda a: jax.make_array_from_process_local_data(everywhere, np.array(a), a.shape)
        return jax.tree.map(place, state)
