import itertools
from collections.abc import Sequence
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from .._errors import require_positive
from .._types import Activation, LayerLike
from ..spaces._transform import as_float
from ._activations import as_activation, gelu
from ._adapted import as_layer
from ._operators import (
    AbstractLinear,
    Dense,
    LayerDomain,
    as_linear,
    broadcast_last,
    random_weights,
)


class Layer(eqx.Module):
    """x ↦ σ(Ax + b), on vectors or on fields. With no activation it is affine."""

    A: AbstractLinear = eqx.field(converter=as_linear)
    b: Float[Array, "..."] = eqx.field(converter=as_float)
    activation: Activation | None = eqx.field(default=None, converter=as_activation)

    @classmethod
    def dense(
        cls,
        inputs: int,
        outputs: int,
        activation: Activation | None = None,
        *,
        key: PRNGKeyArray,
        gain: float = 1.0,
    ) -> Self:
        """A layer with a random matrix and zero bias."""
        return cls(
            Dense.random(inputs, outputs, key=key, gain=gain), jnp.zeros(outputs), activation
        )

    def __call__(self, x: Array, grid: LayerDomain = None) -> Array:
        y = self.A(x, grid)
        y = y + broadcast_last(self.b, y)
        return y if self.activation is None else self.activation(y)


class Chain(eqx.Module):
    """Layers applied in order."""

    layers: tuple[LayerLike, ...]

    def __init__(self, *layers: LayerLike) -> None:
        self.layers = tuple(map(as_layer, layers))

    def __call__(self, x: Array, grid: LayerDomain = None) -> Array:
        for layer in self.layers:
            x = layer(x, grid)
        return x


def mlp(
    sizes: Sequence[int],
    activation: Activation = gelu,
    *,
    key: PRNGKeyArray,
    scale: float = 1.0,
) -> Chain:
    """Dense layers from `sizes[0]` numbers to `sizes[-1]`, the last one affine.

    The first layer starts out varying over lengths of about `scale`, all over a few times that.
    """
    require_positive(layers=len(sizes) - 1, scale=scale)
    *keys, bias_key = jax.random.split(key, len(sizes))
    layers = [
        Layer.dense(*pair, activation, key=key, gain=1.0 if i else 1 / scale)
        for i, (pair, key) in enumerate(zip(itertools.pairwise(sizes[:-1]), keys, strict=False))
    ]
    if layers:
        layers[0] = Layer(layers[0].A, random_weights(bias_key, (sizes[1],), 1.0), activation)
    return Chain(*layers, Layer.dense(sizes[-2], sizes[-1], key=keys[-1], gain=0.1))


class Residual(eqx.Module):
    """x ↦ x + layer(x)."""

    layer: LayerLike = eqx.field(converter=as_layer)

    def __call__(self, x: Array, grid: LayerDomain = None) -> Array:
        return x + self.layer(x, grid)


class Parallel(eqx.Module):
    """x ↦ first(x) + second(x), on vectors."""

    first: LayerLike
    second: LayerLike

    def __call__(self, x: Array, grid: None = None) -> Array:
        return self.first(x) + self.second(x)
