"""Networks that correct the Gaussian denoiser.

Each takes w = v / deviation, which has unit variance in every mode and at every level, and predicts
cos θ · ξ/√c − sin θ · u/√s. For Gaussian data that is zero, so an untrained network samples the
fitted Gaussian, and a mode that a network leaves out still has its restoring force.
"""

import abc
from collections.abc import Callable
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from ..composition import Stack, iterate
from ..embeddings import Principal
from ..heads import SequenceHead
from ..models import AbstractNetwork, Operator
from ..neurons import Chain, Dense, Layer, Neurons, RankOne, Residual, gelu
from ..spaces import Grid, Pairs, interpolate
from ._modes import Modes
from ._process import Coefficients

_LEADING = 64


class AbstractDenoiser(eqx.Module):
    @abc.abstractmethod
    def __call__(
        self, w: Coefficients, sigma: Float[Array, " batch"], given: Array | None, modes: Modes
    ) -> Coefficients:
        """`given` is None, or the batch's standardised input fields."""

    @abc.abstractmethod
    def chunk(self, modes: Modes) -> int:
        """How many samples to compute at once."""


def _level(sigma: Float[Array, " batch"]) -> Float[Array, "batch 4"]:
    t = jnp.log(sigma) / 2
    return jnp.stack([t / 2, jnp.sin(t), jnp.cos(t), jnp.tanh(2 * t)], axis=-1)


class BochnerDenoiser(AbstractDenoiser):
    """Σ N_m(w, σ) e_m over the leading modes: a network on coordinates with a Bochner head."""

    body: Neurons | tuple[Layer, Stack, Layer]
    leading: Array
    embedding: Principal | None

    @classmethod
    def random(
        cls,
        modes: Modes,
        given: tuple[np.ndarray, Grid] | None,
        *,
        key: PRNGKeyArray,
        neurons: bool = False,
        width: int = 128,
        depth: int = 3,
    ) -> Self:
        """Residual dense layers; or, with `neurons`, the papers' rank-one neurons."""
        leading = np.argsort(-np.asarray(modes.variances).ravel())[:_LEADING]
        embedding = given and Principal.of(*given, _LEADING)
        inputs, keys = (
            len(leading) + 4 + (embedding.size if embedding else 0),
            jax.random.split(key, 3),
        )
        if neurons:
            unit = np.full(inputs, inputs**-0.5)
            body = Neurons.random(
                inputs, len(leading), RankOne(unit, unit), width=2 * width, key=key
            )
            return cls(body, jnp.asarray(leading), embedding)

        def block(key: PRNGKeyArray) -> Residual:
            keys = jax.random.split(key)
            V = Dense.random(width, width, key=keys[1], gain=0.5)
            return Residual(Chain(Layer.dense(width, width, gelu, key=keys[0]), V))

        parts = (
            Layer.dense(inputs, width, key=keys[0]),
            Stack(jax.vmap(block)(jax.random.split(keys[1], depth))),
            Layer.dense(width, len(leading), key=keys[2], gain=0.01),
        )
        return cls(parts, jnp.asarray(leading), embedding)

    def __call__(self, w: Array, sigma: Array, given: Array | None, modes: Modes) -> Array:
        flat = w.reshape(len(w), -1)
        # Modes enter at the deviation of their noise, so that the finest have little say.
        gains = (modes.noise.ravel()[self.leading] / modes.noise.max())[None] ** 0.5
        inputs = [3 * gains * flat[:, self.leading], 2 * _level(sigma)]
        if self.embedding is not None:
            inputs.append(jax.vmap(self.embedding.functionals)(given))
        z = jnp.concat(inputs, axis=1)
        if isinstance(self.body, Neurons):
            outputs = jax.vmap(self.body)(z)
        else:
            first, blocks, last = self.body
            outputs = last(iterate(blocks, first(z), len(blocks)))
        return jax.vmap(SequenceHead(self.leading, w.shape[1:]))(outputs)

    def chunk(self, modes: Modes) -> int:
        return max(1, min(1024, 2**22 // modes.mean.size))


class FieldDenoiser(AbstractDenoiser):
    """Any operator's network, on the training grid.

    Its channels are w coloured as the data and as the noise, the level, and any given function.
    """

    network: AbstractNetwork
    given_grid: Grid | None

    @classmethod
    def of(
        cls,
        preset: Callable[[Pairs], Operator],
        modes: Modes,
        given: tuple[np.ndarray, Grid] | None,
        *,
        key: PRNGKeyArray,
    ) -> Self:
        """Build a preset for examples of what it will be given, and what it must return."""
        count, keys = min(256, len(given[0])) if given else 256, jax.random.split(key)
        w = jax.random.normal(keys[0], (count, *modes.variances.shape))
        sigma = jnp.exp(2 * jax.random.normal(keys[1], (count,)))
        x = _channels(w, sigma, given and jnp.asarray(given[0][:count]), given and given[1], modes)
        y = _coloured(w, modes.noise, modes)
        examples = Pairs(x, y, modes.grid, input_channels="last", target_channels="last")
        return cls(preset(examples).network, given and given[1])

    def __call__(self, w: Array, sigma: Array, given: Array | None, modes: Modes) -> Array:
        grid = modes.grid
        out = self.network.batch(_channels(w, sigma, given, self.given_grid, modes), grid, grid)
        return jax.vmap(lambda u: modes.basis.analyse(u, grid))(out) / _colour(modes.noise, modes)

    def chunk(self, modes: Modes) -> int:
        return self.network.chunk(modes.grid)


def _colour(variances: Array, modes: Modes) -> Array:
    """Deviations in proportion to √variances, which give fields a mean square of one."""
    volume = float(modes.grid.weights.sum()) * modes.mean.shape[-1]
    return jnp.sqrt(variances / variances.sum() * volume)[None]


def _coloured(w: Array, variances: Array, modes: Modes) -> Array:
    return jax.vmap(lambda c: modes.basis.synthesise(c, modes.grid))(w * _colour(variances, modes))


def _channels(
    w: Array, sigma: Array, given: Array | None, given_grid: Grid | None, modes: Modes
) -> Array:
    parts = [_coloured(w, variances, modes) for variances in (modes.variances, modes.noise)]
    level = jnp.expand_dims(_level(sigma), range(1, 1 + modes.grid.ndim))
    parts.append(jnp.broadcast_to(level, (len(w), *modes.grid.shape, level.shape[-1])))
    if given is not None and given_grid is not None:
        parts.append(jax.vmap(lambda x: interpolate(x, given_grid, modes.grid))(given))
    return jnp.concat(parts, axis=-1)
