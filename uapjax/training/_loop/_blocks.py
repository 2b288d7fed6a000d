"""Three ways to compile and run a block of steps, on a state that stays on the devices."""

import abc
import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import NamedSharding, PartitionSpec
from jax.stages import Compiled, Lowered
from jaxtyping import PyTree, Scalar

from ..._host import RUN_ONCE, accelerated, cores, for_any_thread, side_by_side
from ._feeds import Block
from ._recipe import Carry, Plan, Recipe
from ._soap import left_to_caller, renewals, renewed
from ._step import Slope, largest_divisor, start

# At this level a step compiles a quarter sooner, and runs as fast: its time is in matrix products.
_ON_A_CPU = {"xla_backend_optimization_level": 1}
# A thread pays for itself once it has this share of a chunk's work in each step.
_LEAST_FOR_A_THREAD = 0.2


class Runner(abc.ABC):
    """Call `compile(lower(block))` once, and then `advance` for each block."""

    programs: list[Compiled]
    compiler_options: dict[str, int] | None = _ON_A_CPU

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.everywhere = recipe.mesh and NamedSharding(recipe.mesh, PartitionSpec())
        first = jax.jit(lambda arrays: start(arrays, recipe.optimiser), compiler_options=RUN_ONCE)
        self.state = self._placed(first(eqx.filter(recipe.model, eqx.is_array)))

    @abc.abstractmethod
    def _lowered(self, carry: Carry, plan: Plan) -> list[Lowered]: ...

    @abc.abstractmethod
    def _through(self, carry: Carry, plan: Plan, numbers: range) -> Carry:
        """Take the steps that have these numbers in the run."""

    def lower(self, block: Block) -> list[Lowered]:
        return self._lowered(*self._arguments(block, np.zeros(0), 0))

    def compile(self, lowered: list[Lowered]) -> None:
        """Unlike `lower`, this may be left to another thread."""
        is_usual = not jax.config.read("jax_disable_most_optimizations")
        options = self.compiler_options if is_usual else None
        with ThreadPoolExecutor() as pool:
            self.programs = list(pool.map(lambda own: own.compile(options), lowered))

    def advance(self, block: Block, shares: np.ndarray, done: int) -> float:
        """Take a step at each of these shares of the budget, and return their mean loss."""
        numbers = range(done + 1, done + 1 + len(shares))
        carry = self._through(*self._arguments(block, shares, done), numbers)
        self.state = carry.state
        return float(carry.total) / len(shares)

    def restore(self, arrays: list[np.ndarray]) -> None:
        self.state = self._placed(jax.tree.structure(self.state).unflatten(arrays))

    def _jitted(self, function: Callable[..., Carry]) -> jax.stages.Wrapped:
        """For a function whose first argument is a carry, whose memory it reuses."""
        return jax.jit(function, donate_argnums=0, out_shardings=self.everywhere)

    def _arguments(self, block: Block, shares: np.ndarray, done: int) -> tuple[Carry, Plan]:
        padded = np.pad(shares, (0, len(block.order) - len(shares))).astype(np.float32)
        zero = np.zeros((), jnp.result_type(float))
        taken, total, *plan = self._placed((np.int32(0), zero, block.order, padded, np.int32(done)))
        return Carry(self.state, taken, total), Plan(block.samples, *plan)

    def _placed(self, state: PyTree) -> PyTree:
        if (everywhere := self.everywhere) is None:
            return jax.device_put(state)
        place = lambda a: jax.make_array_from_process_local_data(everywhere, np.array(a), a.shape)
        return jax.tree.map(place, state)


class Looped(Runner):
    """For small steps on a CPU: a block is one compiled loop."""

    def _lowered(self, carry: Carry, plan: Plan) -> list[Lowered]:
        def run(carry: Carry, plan: Plan, count: Scalar) -> Carry:
            advance = lambda carry: self.recipe.advance(carry, plan)
            return lax.while_loop(lambda carry: carry.taken < count, advance, carry)

        return [self._jitted(run).lower(carry, plan, 0)]

    def _through(self, carry: Carry, plan: Plan, numbers: range) -> Carry:
        return self.programs[0](carry, plan, len(numbers))


class Queued(Runner):
    """For an accelerator, where a loop or a branch would wait for the host at each turn.

    The program is one step, and a block queues it many times without waiting. SOAP's renewal is a
    second program, which is queued when it is due.
    """

    compiler_options = None

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        self.state = left_to_caller(self.state)
        self.renewals = renewals(self.state)

    def _lowered(self, carry: Carry, plan: Plan) -> list[Lowered]:
        advance, renew = self._jitted(self.recipe.advance), self._jitted(renewed)
        return [advance.lower(carry, plan), renew.lower(carry)]

    def _through(self, carry: Carry, plan: Plan, numbers: range) -> Carry:
        advance, renew = self.programs
        for number in numbers:
            if any(renewal.due(number) for renewal in self.renewals):
                carry = renew(carry)
            carry = advance(carry, plan)
        return carry


class Threaded(Runner):
    """For larger steps on a CPU: each of several threads differentiates a share of the batch.

    XLA alone spreads only large operations over the cores, and most of a step's are short.
    """

    def __init__(self, recipe: Recipe, threads: int) -> None:
        super().__init__(recipe)
        self.indices = [jax.device_put(np.int32(i)) for i in range(threads)]

    def _lowered(self, carry: Carry, plan: Plan) -> list[Lowered]:
        recipe, threads = self.recipe, len(self.indices)

        def part(arrays: PyTree, plan: Plan, i: Scalar, thread: Scalar) -> Slope:
            own = lambda a: a.reshape(threads, -1, *a.shape[1:])[thread]
            return recipe.slope(arrays, jax.tree.map(own, recipe.batch(arrays, plan, i)))

        def finish(carry: Carry, plan: Plan, parts: list[Slope]) -> Carry:
            mean = jax.tree.map(lambda *each: sum(each) / threads, *parts)
            batch = recipe.batch(carry.state.model, plan, carry.taken)
            return recipe.updated(carry, plan, batch, mean)

        first = jax.jit(part).lower(carry.state.model, plan, carry.taken, self.indices[0])
        return [first, self._jitted(finish).lower(carry, plan, [first.out_info] * threads)]

    def compile(self, lowered: list[Lowered]) -> None:
        """JAX runs the calls of one thread in turn, so fewer threads give the same result.

        There are fewer if memory is short, and only one if LAPACK is called, which could deadlock.
        """
        super().compile(lowered)
        size = getattr(self.programs[0].memory_analysis(), "temp_size_in_bytes", 0)
        most = 1 if "@lapack_" in lowered[0].as_text() else side_by_side(size)
        self.pools = [ThreadPoolExecutor(1) for _ in self.indices[:most]]

    def _through(self, carry: Carry, plan: Plan, numbers: range) -> Carry:
        part, finish = for_any_thread(self.programs[0]), self.programs[1]
        for _ in numbers:
            given = carry.state.model, plan, carry.taken
            turns = zip(itertools.cycle(self.pools), self.indices)
            parts = [pool.submit(part, *given, thread) for pool, thread in turns]
            carry = finish(carry, plan, [own.result() for own in parts])
        return carry


def runner_for(recipe: Recipe) -> Runner:
    if accelerated():
        return Queued(recipe)
    threads = _threads_for(recipe)
    return Threaded(recipe, threads) if threads > 1 else Looped(recipe)


def _threads_for(recipe: Recipe) -> int:
    """The most that divide the batch evenly, and each have a core and enough work."""
    if recipe.mesh is not None or recipe.chunk is None:
        return 1
    chunks = recipe.batch_size / recipe.chunk
    return largest_divisor(recipe.batch_size, min(cores(), int(chunks / _LEAST_FOR_A_THREAD)))
