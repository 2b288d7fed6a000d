"""Spreading samples over all devices, of this process and of any others."""

import functools
from collections.abc import Callable

import equinox as eqx
import jax
import numpy as np
from jax import lax
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, PyTree

from ._machine import accelerated, cores, devices, for_any_thread
from ._memory import memory, side_by_side
from ._samples import count_of, in_chunks

AXIS = "samples"
# For code that runs once, optimising it takes longer than it saves.
RUN_ONCE = {"xla_backend_optimization_level": 0}
_MOST_THREADS = 8


def device_mesh() -> Mesh | None:
    """The devices in use along one axis, in the order of their processes; None for only one."""
    used = np.array(devices())
    return Mesh(used, (AXIS,), (AxisType.Auto,)) if len(used) > 1 else None


def own_rows(count: int) -> np.ndarray:
    """This process's rows of a batch that is padded, with its first rows, to divide evenly."""
    padded = np.arange(count + -count % len(devices())) % count
    return padded.reshape(jax.process_count(), -1)[jax.process_index()]


def from_shares(share: np.ndarray, mesh: Mesh, axis: int = 0) -> Array:
    """One array over all devices, from each process's `own_rows` along an axis."""
    sharding = NamedSharding(mesh, PartitionSpec(*[None] * axis, AXIS))
    return jax.make_array_from_process_local_data(sharding, share)


def on_devices(
    function: Callable[..., PyTree],
    x: PyTree,
    chunk: int,
    *args: PyTree,
    least: int = 1,
    sample_bytes: int | None = None,
    has_solves: bool = False,
) -> PyTree:
    """`function(rows, *args)` for all samples of `x`, compiled, `chunk` on a device at a time.

    Chunks may also be smaller, so each row's result must depend on that row alone. Every process
    must make the same call, and each gets the whole result. `least` is as for `in_chunks`.

    A chunk is too small to keep several cores busy, so on a CPU several run side by side. A single
    sample may take any amount of memory, so those do only as far as `sample_bytes` allows. None do
    if the function `has_solves`, since LAPACK's calls wait for XLA's threads and could deadlock.
    """
    if (mesh := device_mesh()) is None:
        threads = 1 if accelerated() or has_solves else min(cores(), _MOST_THREADS)
        if chunk <= 1:
            threads = min(threads, side_by_side(sample_bytes or memory()))
        elif threads > 1:
            chunk //= 2  # the threads share a cache
        compiled = _compiled(function)
        apply = for_any_thread(lambda rows: compiled(rows, *args))
        return in_chunks(apply, x, chunk, least, threads)

    def run(rows: PyTree) -> PyTree:
        count = count_of(rows)
        shares = jax.tree.map(lambda a: from_shares(a[own_rows(count)], mesh), rows)
        return jax.tree.map(lambda a: np.asarray(a)[:count], _sharded(function, mesh, shares, args))

    return in_chunks(run, x, max(chunk, 1) * mesh.size, least)


_compiled = functools.cache(eqx.filter_jit)


@eqx.filter_jit
def _sharded(function: Callable[..., PyTree], mesh: Mesh, rows: PyTree, args: tuple) -> PyTree:
    arrays, static = eqx.partition(args, eqx.is_array)

    def local(rows: PyTree, arrays: PyTree) -> PyTree:
        return lax.all_gather(function(rows, *eqx.combine(arrays, static)), AXIS, tiled=True)

    return with_shares(local, mesh)(rows, arrays)


def with_shares(function: Callable[..., PyTree], mesh: Mesh) -> Callable[..., PyTree]:
    """Run `function(share, whole)` on each device. It must return the same value on all."""
    specs = PartitionSpec(AXIS), PartitionSpec()
    return jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=specs[1], check_vma=False)


def agreed(*values: float) -> np.ndarray:
    """The largest of each value over all processes, so that they all decide alike."""
    if jax.process_count() == 1:
        return np.array(values)
    from jax.experimental import multihost_utils

    return multihost_utils.process_allgather(np.array(values, "f4")).max(axis=0).astype(float)
