"""The cores and devices that this process may use, and the sizes that suit each kind of device."""

import contextlib
import contextvars
import functools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import jax

from .._errors import InputError

# A container's share of processor time, in microseconds for each period, on Linux.
_CONTAINER_QUOTA = "/sys/fs/cgroup/cpu.max"

type _Devices = Sequence[int | jax.Device] | str  # pyright: ignore[reportInvalidTypeForm]
_named = contextvars.ContextVar[list | None]("devices", default=None)
# JAX's settings that a `with` block changes for its own thread alone.
_SETTINGS = {
    "enable_x64": jax.enable_x64,
    "default_device": jax.default_device,
    "default_matmul_precision": jax.default_matmul_precision,
    "disable_jit": jax.disable_jit,
    "debug_nans": jax.debug_nans,
    "debug_infs": jax.debug_infs,
}


class Sizes(NamedTuple):
    """What suits one kind of device. Only the CPU's are measured; the others are estimates."""

    chunk_points: int
    """The points in a chunk of a batch. On a CPU, few enough that their features stay in cache.

    On an accelerator, few enough for a default network's gradient on a card of 16 GB.
    """
    matrix_modes: int
    """A matrix product beats the FFT up to about this many real coefficients per log₂(points)."""
    steps_per_second: int
    """Of a default network, for the settings that depend on the length of a timed run."""
    streamed_bytes: int
    """Of the batches that are read ahead for a block of steps, after which the host waits."""


_SIZES = {
    "cpu": Sizes(chunk_points=10_000, matrix_modes=32, steps_per_second=150, streamed_bytes=2**24),
    "gpu": Sizes(chunk_points=2**20, matrix_modes=32, steps_per_second=500, streamed_bytes=2**28),
    "tpu": Sizes(chunk_points=2**20, matrix_modes=256, steps_per_second=500, streamed_bytes=2**28),
}


@functools.cache
def cores() -> int:
    """The machine's, or fewer if a scheduler or a container allows fewer."""
    count = getattr(os, "process_cpu_count", os.cpu_count)() or 1  # Python 3.12 has only the latter
    with contextlib.suppress(OSError, ValueError):
        quota, period = map(int, Path(_CONTAINER_QUOTA).read_text(encoding="ascii").split())
        count = min(count, math.ceil(quota / period))
    return count


def devices() -> list:
    """Those that the user has named, or else all, in the order of their processes."""
    return _chosen() or sorted(jax.devices(), key=lambda device: device.process_index)


def own_device() -> jax.Device:  # pyright: ignore[reportInvalidTypeForm]
    """The first of the `devices` that belongs to this process."""
    return (_chosen() or jax.local_devices())[0]


def _chosen() -> list | None:
    """By `use_devices`, or by a `jax.default_device` of another kind than JAX would use."""
    default = getattr(jax.config, "jax_default_device", None)
    if _named.get() or default is None:
        return _named.get()
    default = jax.local_devices(backend=default)[0] if isinstance(default, str) else default
    return [default] if default.platform != jax.default_backend() else None


def platform() -> str:
    return own_device().platform


def accelerated() -> bool:
    return platform() != "cpu"


def sizes() -> Sizes:
    return _SIZES.get(platform(), _SIZES["gpu"])


@contextlib.contextmanager
def use_devices(chosen: _Devices) -> Iterator[None]:
    """A block in which fits, predictions and samples use only these devices.

    Give devices, their positions in `jax.devices()`, or a kind such as "cpu".

    >>> with use_devices([0]):
    ...     jax.numpy.ones(1).devices() == {jax.devices()[0]}
    True
    """
    token = _named.set(found := _found(chosen))
    try:
        with jax.default_device(found[0]):
            yield
    finally:
        _named.reset(token)


def _found(chosen: _Devices) -> list:
    if jax.process_count() > 1:
        raise InputError(
            "A job of several processes uses all their devices. To choose them, set "
            "CUDA_VISIBLE_DEVICES for each process."
        )
    present = jax.devices()
    listing = ", ".join(f"{i} ({own.device_kind})" for i, own in enumerate(present))
    if isinstance(chosen, str):
        try:
            return jax.devices(chosen.lower())
        except RuntimeError:
            raise InputError(f"There is no {chosen!r} device; JAX sees {listing}.") from None
    found = []
    for own in chosen if isinstance(chosen, Sequence) else [chosen]:
        if not isinstance(own, jax.Device) and own not in range(len(present)):
            raise InputError(f"There is no device {own!r}; JAX sees {listing}.")
        found.append(own if isinstance(own, jax.Device) else present[int(own)])
    if len({own.platform for own in found}) != 1 or len(set(found)) < len(found):
        raise InputError(f"Name one or more devices of one kind, each once; JAX sees {listing}.")
    return found


def for_any_thread[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """The function, with this thread's devices and JAX settings, which a new thread would lack."""
    settings = [(block, getattr(jax.config, f"jax_{name}")) for name, block in _SETTINGS.items()]
    context = contextvars.copy_context()

    def run(*args: Arguments.args, **options: Arguments.kwargs) -> Result:
        with contextlib.ExitStack() as stack:
            for block, value in settings:
                stack.enter_context(block(value))
            return context.copy().run(function, *args, **options)

    return run
