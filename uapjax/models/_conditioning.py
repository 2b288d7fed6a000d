"""Letting plain numbers, such as a viscosity, act in every layer of a network."""

from collections.abc import Callable
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from .._types import LayerLike
from ..composition import Stack
from ..neurons import Chain, Layer, gelu, mlp

_HIDDEN = 32


class Conditioning(eqx.Module):
    """From `count` numbers, a gain and a shift for each channel that enters each of `layers`.

    This is FiLM (Perez et al., 2018). The numbers are the last channels of the input field, and
    are the same at every point.
    """

    network: Chain
    count: int = eqx.field(static=True)
    layers: int = eqx.field(static=True)

    @classmethod
    def random(cls, count: int, layers: int, width: int, *, key: PRNGKeyArray) -> Self:
        return cls(mlp([count, _HIDDEN, 2 * layers * width], key=key), count, layers)

    def __call__(self, numbers: Float[Array, "*batch count"]) -> Float[Array, "layers *batch both"]:
        values = self.network(numbers)
        return jnp.moveaxis(values.reshape(*values.shape[:-1], self.layers, -1), -2, 0)

    def applied(
        self, blocks: Stack, last: Callable[..., Array], numbers: Array
    ) -> tuple[Stack, Callable[..., Array]]:
        """The blocks and the layer after them, each with its input modulated."""
        modulations = self(numbers)
        return Stack(_Modulated(blocks.layers, modulations[:-1])), _Modulated(last, modulations[-1])


class _Modulated(eqx.Module):
    layer: Callable[..., Array]
    modulation: Array

    def __call__(self, h: Array, *grid: object) -> Array:
        modulation = jnp.expand_dims(self.modulation, range(h.ndim - self.modulation.ndim))
        gain, shift = jnp.split(modulation, 2, axis=-1)
        return self.layer(h * (1 + gain) + shift, *grid)


class ConditionedLayers(eqx.Module):
    """Dense layers on coordinates, each of which also receives those at the places `numbers`."""

    layers: tuple[LayerLike, ...]
    numbers: tuple[int, ...] = eqx.field(static=True)

    @classmethod
    def random(
        cls,
        sizes: list[int],
        numbers: tuple[int, ...],
        activation: Callable[[Array], Array] = gelu,
        *,
        key: PRNGKeyArray,
    ) -> Self:
        """As `mlp`, from `sizes[0]` coordinates to `sizes[-1]`."""
        keys, extra = jax.random.split(key, len(sizes)), len(numbers)
        layers = [mlp([*sizes[:2], 1], activation, key=keys[0]).layers[0]]
        for i in range(1, len(sizes) - 2):
            layers.append(Layer.dense(sizes[i] + extra, sizes[i + 1], activation, key=keys[i]))
        last = Layer.dense(sizes[-2] + extra, sizes[-1], key=keys[-1], gain=0.1)
        return cls((*layers, last), numbers)

    def __call__(self, z: Float[Array, " size"], grid: None = None) -> Array:
        h, numbers = self.layers[0](z), z[np.array(self.numbers)]
        for layer in self.layers[1:]:
            h = layer(jnp.concat([h, numbers]))
        return h
