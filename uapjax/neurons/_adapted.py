"""Equinox's own layers, and layers that need a random key, among the library's."""

import functools
import inspect
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from .._errors import InputError

# These take a whole field as (channels, *grid). Equinox's other layers take one vector.
_ON_FIELDS = (eqx.nn.Conv, eqx.nn.ConvTranspose, eqx.nn.GroupNorm, eqx.nn.Pool)


class AdaptedLayer(eqx.Module):
    """A module that is called as `layer(x, grid)`, and whose leaves are all arrays.

    A layer of `equinox.nn` acts on the channels at each point; a convolution, a pool or a
    `GroupNorm` gets the whole field, channels first. A module of your own gets every argument.

    If it `needs_key`, training sets `key` anew for each sample at each step. At all other times
    the key is None, and the module is in Equinox's inference mode, which turns dropout off.
    """

    arrays: PyTree
    rest: PyTree = eqx.field(static=True)
    needs_key: bool = eqx.field(static=True)
    key: Array | None

    def __init__(self, module: PyTree) -> None:
        if _has_part(module, eqx.nn.StateIndex):
            raise InputError(
                f"This {type(module).__name__} keeps a state between calls, as BatchNorm does, "
                "which a layer here cannot. Use LayerNorm, RMSNorm or GroupNorm."
            )
        self.arrays, self.rest = eqx.partition(module, eqx.is_array)
        if _is_equinox_layer(module):
            self.needs_key = _has_part(module, eqx.nn.Dropout)
        else:
            self.needs_key = _takes_key(type(module))
        self.key = None

    @property
    def module(self) -> Any:
        """The module as it was given, with the present parameters."""
        return eqx.combine(self.arrays, self.rest)

    def __call__(self, x: PyTree, *args: PyTree) -> PyTree:
        module = self.module
        if self.needs_key and self.key is None:
            module = eqx.nn.inference_mode(module)
        if not _is_equinox_layer(module):
            return module(x, *args, key=self.key) if self.needs_key else module(x, *args)
        if _has_part(module, _ON_FIELDS):
            return jnp.moveaxis(module(jnp.moveaxis(x, -1, 0), key=self.key), 0, -1)
        rows = x.reshape(-1, x.shape[-1])
        keys = None if self.key is None else jax.random.split(self.key, len(rows))
        results = jax.vmap(lambda row, key: module(row, key=key))(rows, keys)
        return results.reshape(*x.shape[:-1], -1)


def as_layer(layer: Any) -> Any:
    """An `AdaptedLayer` for a layer of `equinox.nn`, or one whose call takes a `key`.

    Any other stays as it is. `Chain`, `Residual`, `Stack` and `FieldNetwork` apply this to their
    parts, so it is needed only for a layer that is put in with `equinox.tree_at`.
    """
    if isinstance(layer, eqx.Module) and (_is_equinox_layer(layer) or _takes_key(type(layer))):
        return AdaptedLayer(layer)
    return layer


def _is_equinox_layer(module: object) -> bool:
    return type(module).__module__.startswith("equinox.nn.")


@functools.cache
def _takes_key(kind: type) -> bool:
    call = inspect.getattr_static(kind, "__call__", None)
    call = getattr(call, "method", call)  # Equinox wraps a module's methods
    return callable(call) and "key" in inspect.signature(call).parameters


def _has_part(module: PyTree, kind: type | tuple[type, ...]) -> bool:
    is_wanted = lambda part: isinstance(part, kind)
    return any(map(is_wanted, jax.tree.leaves(module, is_leaf=is_wanted)))
