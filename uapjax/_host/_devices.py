"""Spreading samples over all devices, of this process and of any others."""

import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax import lax
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array

from ._samples import in_chunks

AXIS = "samples"


def device_mesh() -> Mesh | None:
    """All devices along one axis, in the order of their processes; None if there is only one."""
    devices = sorted(jax.devices(), key=lambda device: device.process_index)
    return Mesh(np.array(devices), (AXIS,), (AxisType.Auto,)) if len(devices) > 1 else None


def own_rows(count: int) -> np.ndarray:
    """This process's rows of a batch that is padded, with its first rows, to divide evenly."""
    padded = np.arange(count + -count % jax.device_count()) % count
    return padded.reshape(jax.process_count(), -1)[jax.process_index()]


def from_shares(share: np.ndarray, mesh: Mesh, axis: int = 0) -> Array:
    """One array over all devices, from each process's `own_rows` along an axis."""
    sharding = NamedSharding(mesh, PartitionSpec(*[None] * axis, AXIS))
    return jax.make_array_from_process_local_data(sharding, share)


def on_devices(function: Callable[..., Array], x: np.ndarray, chunk: int, *args: Any) -> np.ndarray:
    """`function(rows, *args)` for all of `x`, compiled, with `chunk` rows on a device at a time.

    Every process must make the same call, and each gets the whole result.
    """
    if (mesh := device_mesh()) is None:
        return in_chunks(lambda rows: _compiled(function)(rows, *args), x, chunk)

    def run(rows: np.ndarray) -> np.ndarray:
        shares = from_shares(rows[own_rows(len(rows))], mesh)
        return np.asarray(_sharded(function, mesh, shares, args))[: len(rows)]

    return in_chunks(run, x, max(chunk, 1) * mesh.size)


_compiled = functools.cache(eqx.filter_jit)


@eqx.filter_jit
def _sharded(function: Callable[..., Array], mesh: Mesh, rows: Array, args: tuple) -> Array:
    arrays, static = eqx.partition(args, eqx.is_array)

    def local(rows: Array, arrays: Any) -> Array:
        return lax.all_gather(function(rows, *eqx.combine(arrays, static)), AXIS, tiled=True)

    return with_shares(local, mesh)(rows, arrays)


def with_shares(function: Callable[[Any, Any], Any], mesh: Mesh) -> Callable[[Any, Any], Any]:
    """Run `function(share, whole)` on each device. It must return the same value on all."""
    specs = PartitionSpec(AXIS), PartitionSpec()
    return jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=specs[1], check_vma=False)


def agreed(*values: float) -> np.ndarray:
    """The largest of each value over all processes, so that they all decide alike."""
    if jax.process_count() == 1:
        return np.array(values)
    from jax.experimental import multihost_utils

    return multihost_utils.process_allgather(np.array(values, "f4")).max(axis=0).astype(float)
