"""Getting batches to the devices. Which samples a step sees depends only on its number."""

import functools
import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Int, PRNGKeyArray, PyTree

from ..._host import device_room, for_any_thread, from_shares, most_read, own_rows, sizes
from ...spaces import Stored

# The most steps in a dispatch.
_STEPS = 256
# Small data sets are shuffled many times at once, up to this many samples.
_SHUFFLED = 2**14


class Block(NamedTuple):
    """Step i of the `steps` takes the batch `samples[order[i]]`, less any padding."""

    samples: PyTree
    order: Int[np.ndarray, "most ..."]
    steps: int


Feed = Callable[[int], Block]
"""From a step's number to the block of steps that starts there."""


def feed_of(samples: PyTree, batch_size: int, key: PRNGKeyArray, mesh: Mesh | None) -> Feed:
    """Arrays stay on the devices if they fit. `Stored` ones and iterators are read ahead."""
    if isinstance(samples, Iterator):
        first = next(samples)
        steps = _streamed_steps(first, batch_size)
        rows = _Rows(itertools.chain([first], samples), len(own_rows(batch_size)), steps)
        return _Streamed(rows, steps, mesh)
    leaves = jax.tree.leaves(samples)
    order = functools.partial(_order, _shuffles(len(leaves[0]), key), batch_size)
    if jax.process_count() == 1 and _fit_on_device(leaves):
        everywhere = mesh and NamedSharding(mesh, PartitionSpec())
        loaded = jax.tree.map(lambda a: a[:] if isinstance(a, Stored) else a, samples)
        resident = jax.device_put(loaded, everywhere)
        return lambda step: Block(resident, order(step, _STEPS), _STEPS)
    samples = jax.tree.map(lambda a: a if isinstance(a, Stored) else np.asarray(a), samples)
    steps = _streamed_steps(samples, batch_size)

    def read(block: int) -> PyTree:
        rows = order(block * steps, steps)[:, own_rows(batch_size)]
        return jax.tree.map(lambda a: a[rows.ravel()].reshape(*rows.shape, *a.shape[1:]), samples)

    return _Streamed(read, steps, mesh)


def _fit_on_device(leaves: list) -> bool:
    unread = sum(a.nbytes for a in leaves if isinstance(a, Stored))
    return unread <= most_read() and sum(a.nbytes for a in leaves) <= device_room()


def _streamed_steps(samples: PyTree, batch_size: int) -> int:
    batch_bytes = batch_size * sum(a.nbytes / len(a) for a in jax.tree.leaves(samples))
    return int(np.clip(sizes().streamed_bytes / batch_bytes, 1, _STEPS))


def _shuffles(count: int, key: PRNGKeyArray) -> Callable[[int], np.ndarray]:
    """Round number to sample numbers: one shuffle, or several of a small set."""
    seed = np.asarray(jax.random.key_data(key)).tolist()

    @functools.lru_cache(3)
    def shuffle(number: int) -> np.ndarray:
        epochs = np.tile(np.arange(count, dtype=np.int32), (-(-_SHUFFLED // count), 1))
        return np.random.default_rng([*seed, number]).permuted(epochs, axis=1).ravel()

    return shuffle


def _order(shuffle: Callable[[int], np.ndarray], size: int, step: int, steps: int) -> np.ndarray:
    """Batches come from one shuffle after another, so none is short and no sample is dropped."""
    start, stop = step * size, (step + steps) * size
    length = len(shuffle(0))
    rounds = range(start // length, -(-stop // length))
    pieces = [shuffle(r)[max(start - r * length, 0) : stop - r * length] for r in rounds]
    return np.concatenate(pieces).reshape(steps, size)


class _Streamed:
    """Reads and places the next block of batches while the devices work on this one."""

    def __init__(self, read: Callable[[int], PyTree], steps: int, mesh: Mesh | None) -> None:
        self.read, self.steps, self.mesh = read, steps, mesh
        self.pool, self.coming = ThreadPoolExecutor(1), dict[int, Future]()

    def __call__(self, step: int) -> Block:
        block, first = divmod(step, self.steps)
        placed = for_any_thread(self._placed)
        self.coming = {
            i: self.coming.get(i) or self.pool.submit(placed, i) for i in (block, block + 1)
        }
        samples, steps = self.coming[block].result()
        return Block(samples, np.roll(np.arange(self.steps, dtype=np.int32), -first), steps - first)

    def _placed(self, block: int) -> tuple[PyTree, int]:
        batches = self.read(block)
        steps = len(jax.tree.leaves(batches)[0])

        def place(a: np.ndarray) -> jax.Array:
            a = a if steps == self.steps else np.resize(a, (self.steps, *a.shape[1:]))
            return from_shares(a, self.mesh, axis=1) if self.mesh else jax.device_put(a)

        return jax.tree.map(place, batches), steps


class _Rows:
    """Cuts pieces of any length into blocks of whole batches. The last block may be short."""

    def __init__(self, pieces: Iterator[PyTree], size: int, steps: int) -> None:
        self.pieces, self.size, self.steps = pieces, size, steps
        self.rest, self.done = next(pieces), 0

    def __call__(self, block: int) -> PyTree:
        for _ in range(self.done, block):  # a resumed run passes over what it has seen
            self._next()
        self.done = block + 1
        return self._next()

    def _next(self) -> PyTree:
        length = lambda piece: len(jax.tree.leaves(piece)[0])
        taken, count = [self.rest], length(self.rest)
        while count < self.size * self.steps and (piece := next(self.pieces, None)) is not None:
            taken, count = [*taken, piece], count + length(piece)
        rows = jax.tree.map(lambda *parts: np.concatenate(parts), *taken)
        steps = min(count // self.size, self.steps)
        self.rest = jax.tree.map(lambda a: a[steps * self.size :], rows)
        return jax.tree.map(
            lambda a: a[: steps * self.size].reshape(steps, self.size, *a.shape[1:]), rows
        )
