"""The papers' denoisers: H, then neurons on its coordinates, then a head."""

import math
from collections.abc import Sequence
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from ..composition import Stack, iterate
from ..embeddings import AbstractEmbedding, FromCube, Joint, Principal, Standardised, numbers
from ..heads import SequenceHead
from ..neurons import Chain, Dense, Layer, Neurons, Parallel, RankOne, Residual, gelu, ramp
from ..spaces import Grid
from ._denoisers import AbstractDenoiser, Conditions, Level, angles, level_features
from ._modes import Modes
from ._process import Coefficients

_LEADING = 64
# H squashes with an arctangent, which is nearly linear for coordinates well below this.
_LINEAR_RANGE = 8.0
# The sum of the variances of each given quantity's coordinates.
_GIVEN_VARIANCE = 8.0
# Above this noise level the given coordinates shrink, down to this share.
_FOCUS_LEVEL, _LEAST_FOCUS = 0.25, 0.15
# A mode's variance differs from the data's by a factor of at most e to this power.
_MOST_LOG_VARIANCE = 14.0

Examples = Sequence[tuple[np.ndarray, Grid]]
"""Standardised samples of each given quantity, with its grid."""
Blocks = tuple[Layer, Stack, Layer]


class BochnerDenoiser(AbstractDenoiser):
    """Σ N_m(H(w, σ, given)) e_m over the leading modes: neurons with a Bochner head.

    The network gives a mean and a variance in each mode, of a Gaussian that stands for the
    distribution near w; the slope is that Gaussian's. So a narrow branch needs no large output.
    With no `H`, the network takes the coordinates themselves, and gives the slope itself.
    """

    body: Neurons | Parallel | Blocks
    leading: Array
    embedding: AbstractEmbedding | None
    """The coordinates of the given quantities."""
    H: AbstractEmbedding | None = None

    @classmethod
    def random(
        cls,
        modes: Modes,
        given: Examples,
        *,
        key: PRNGKeyArray,
        neurons: bool = False,
        width: int = 128,
        depth: int = 3,
    ) -> Self:
        """Residual dense layers; or, with `neurons`, one sum of the papers' rank-one neurons."""
        leading, embedding = _leading(modes), joint_embedding(given, _LEADING) if given else None
        inputs, outputs = _inputs(leading, embedding), 2 * len(leading)
        H = Standardised(numbers(inputs), np.full(inputs, 1 / _LINEAR_RANGE), np.zeros(inputs))
        if neurons:
            return cls(_rank_one_sum(inputs, outputs, 2 * width, key), leading, embedding, H)
        return cls(_blocks(inputs, outputs, width, depth, key), leading, embedding, H)

    @classmethod
    def of_slopes(cls, modes: Modes, given: Examples, *, key: PRNGKeyArray, neurons: bool) -> Self:
        """With no `H`, as a checkpoint of format 1 has it."""
        leading, embedding = _leading(modes), Principal.of(*given[0], _LEADING) if given else None
        inputs, outputs = _inputs(leading, embedding), len(leading)
        if not neurons:
            return cls(_blocks(inputs, outputs, 128, 3, key), leading, embedding)
        unit = np.full(inputs, inputs**-0.5)
        body = Neurons.random(inputs, outputs, RankOne(unit, unit), width=256, key=key)
        return cls(body, leading, embedding)

    def __call__(self, w: Coefficients, sigma: Array, given: Conditions, modes: Modes) -> Array:
        outputs = self._outputs(w, level_features(sigma), given, modes)
        if self.H is None:
            return self._head(outputs, modes)
        (mean, variance), angle = self._gaussian(outputs, modes), angles(sigma, modes)
        cos, sin = jnp.cos(angle), jnp.sin(angle)
        return sin * (cos * (1 - variance) * w - mean) / _noisy_variance(variance, angle)

    def jump(
        self,
        w: Coefficients,
        level: Level,
        start: Array,
        end: Array,
        given: Conditions,
        modes: Modes,
    ) -> Coefficients:
        """Along the flow of the network's Gaussian, which is known in closed form."""
        mean, variance = self._gaussian(self._outputs(w, level, given, modes), modes)
        gain = jnp.sqrt(_noisy_variance(variance, end) / _noisy_variance(variance, start))
        return jnp.cos(end) * mean + gain * (w - jnp.cos(start) * mean)

    @property
    def can_jump(self) -> bool:
        return self.H is not None

    def _outputs(self, w: Coefficients, level: Level, given: Conditions, modes: Modes) -> Array:
        # Modes enter at the deviation of their noise, so that the finest have little say.
        gains = (modes.noise.ravel()[self.leading] / modes.noise.max())[None] ** 0.5
        inputs = [3 * gains * w.reshape(len(w), -1)[:, self.leading], 2 * level]
        if self.embedding is not None:
            coordinates = jax.vmap(self.embedding.functionals)(given)
            inputs.append(coordinates if self.H is None else _focus(level) * coordinates)
        z = jnp.concat(inputs, axis=1)
        if self.H is not None:
            z = _LINEAR_RANGE * jax.vmap(FromCube())(jax.vmap(self.H)(z))
        if isinstance(self.body, eqx.Module):
            return jax.vmap(self.body)(z)
        first, blocks, last = self.body
        return last(iterate(blocks, first(z), len(blocks)))

    def _head(self, outputs: Float[Array, "batch leading"], modes: Modes) -> Array:
        return jax.vmap(SequenceHead(self.leading, modes.variances.shape))(outputs)

    def _gaussian(self, outputs: Array, modes: Modes) -> tuple[Array, Array]:
        """The mean and the variance of u/√s. In the other modes they are zero and one."""
        mean, logarithm = jnp.split(outputs, 2, axis=1)
        logarithm = _MOST_LOG_VARIANCE * jnp.tanh(2 * logarithm / _MOST_LOG_VARIANCE)
        return self._head(mean, modes), jnp.exp(self._head(logarithm, modes))

    def chunk(self, modes: Modes) -> int:
        return max(1, min(1024, 2**22 // modes.variances.size))


def joint_embedding(given: Examples, size: int) -> AbstractEmbedding:
    """Numbers as they are and up to `size` components of a field, each quantity with equal say."""
    parts = [
        Principal.of(u, grid, size) if grid.ndim else numbers(u.shape[-1]) for u, grid in given
    ]
    sizes = np.array([part.size for part in parts])
    gains = np.repeat(np.sqrt(_GIVEN_VARIANCE / sizes), sizes)
    return Standardised(Joint.of(parts), gains, np.zeros(len(gains)))


def _focus(level: Level) -> Float[Array, "batch 1"]:
    """A gain for the given coordinates, which falls as the noise rises.

    High levels decide between branches, and learn their chances from one outcome for each input.
    With small coordinates the network is smooth in them, and so does not fit those outcomes' luck.
    """
    log_sigma = 4 * level[:, :1]
    sharp = jax.nn.sigmoid(2 * (math.log(_FOCUS_LEVEL) - log_sigma))
    return _LEAST_FOCUS + (1 - _LEAST_FOCUS) * sharp


def _noisy_variance(variance: Array, angle: Array) -> Array:
    """That of w, where u/√s has this variance."""
    return jnp.cos(angle) ** 2 * variance + jnp.sin(angle) ** 2


def _leading(modes: Modes) -> Array:
    return jnp.asarray(np.argsort(-np.asarray(modes.variances).ravel())[:_LEADING])


def _inputs(leading: Array, embedding: AbstractEmbedding | None) -> int:
    return len(leading) + 4 + (embedding.size if embedding else 0)


def _blocks(inputs: int, outputs: int, width: int, depth: int, key: PRNGKeyArray) -> Blocks:
    def block(key: PRNGKeyArray) -> Residual:
        keys = jax.random.split(key)
        V = Dense.random(width, width, key=keys[1], gain=0.5)
        return Residual(Chain(Layer.dense(width, width, gelu, key=keys[0]), V))

    keys = jax.random.split(key, 3)
    return (
        Layer.dense(inputs, width, key=keys[0]),
        Stack(jax.vmap(block)(jax.random.split(keys[1], depth))),
        Layer.dense(width, outputs, key=keys[2], gain=0.01),
    )


def _rank_one_sum(inputs: int, outputs: int, width: int, key: PRNGKeyArray) -> Parallel:
    """Σ_n ⟨ℓ_n, σ(A_n x + b_n)⟩ with σ `RankOne`, in two groups that SOAP can precondition.

    Such a neuron is ⟨ℓ, z⟩ ramp(⟨Aᵀψ, x⟩ + ⟨ψ, b⟩), so only those three pairings are parameters.
    """

    def group(key: PRNGKeyArray) -> Chain:
        keys = jax.random.split(key, 3)
        functionals = Dense.random(inputs, width, key=keys[0])
        offsets = 0.5 * jax.random.normal(keys[1], (width,))
        readout = Layer.dense(width, outputs, key=keys[2], gain=0.01)
        return Chain(Layer(functionals, offsets, ramp), readout)

    return Parallel(*map(group, jax.random.split(key)))
