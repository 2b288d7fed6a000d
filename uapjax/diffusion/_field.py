"""A denoiser from any operator's network."""

import dataclasses
from collections.abc import Callable
from typing import Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from ..embeddings import AbstractEmbedding
from ..models import AbstractNetwork, Operator
from ..spaces import Grid, Pairs, Several, each, interpolate, together
from ._bochner import Examples, joint_embedding
from ._denoisers import AbstractDenoiser, Conditions, Level, level_features
from ._modes import Modes
from ._process import Coefficients

_EXAMPLES = 256
# A given field on another domain enters as this many principal components.
_COMPONENTS = 32


class FieldDenoiser(AbstractDenoiser):
    """Any operator's network, on the training grid.

    Its channels are w coloured as the data and as the noise, the level, any given fields on the
    same box, and then the coordinates of the other given quantities, which a preset passes to
    every layer.
    """

    network: AbstractNetwork
    given_grid: Several[Grid] | None
    embedding: AbstractEmbedding | None = None

    @classmethod
    def of(
        cls,
        preset: Callable[[Pairs], Operator],
        modes: Modes,
        given: Examples,
        *,
        key: PRNGKeyArray,
    ) -> Self:
        """Build a preset for examples of what it will be given, and what it must return."""
        count = min(_EXAMPLES, len(given[0][0])) if given else _EXAMPLES
        keys = jax.random.split(key)
        w = jax.random.normal(keys[0], (count, *modes.variances.shape))
        level = level_features(jnp.exp(2 * jax.random.normal(keys[1], (count,))))
        grids = together([grid for _, grid in given]) if given else None
        fields = together([jnp.asarray(u[:count]) for u, _ in given]) if given else None
        others = [(u, grid) for u, grid in given if not _is_channel(grid, modes)]
        embedding = joint_embedding(others, _COMPONENTS) if others else None
        x = _channels(w, level, _given_channels(fields, grids, embedding, modes), modes)
        y = _coloured(w, modes.noise, modes)
        examples = Pairs(x, y, modes.grid, input_channels="last", target_channels="last")
        if embedding is not None:
            domain = dataclasses.replace(examples.domain, constants=embedding.size)
            examples = examples.replace(domain=domain)
        return cls(preset(examples).network, grids, embedding)

    def __call__(self, w: Coefficients, sigma: Array, given: Conditions, modes: Modes) -> Array:
        return self._slope(w, level_features(sigma), given, modes)

    def jump(
        self,
        w: Coefficients,
        level: Level,
        start: Array,
        end: Array,
        given: Conditions,
        modes: Modes,
    ) -> Coefficients:
        """The network gives the average slope between the two angles."""
        return w + (end - start) * self._slope(w, level, given, modes)

    @property
    def can_jump(self) -> bool:
        return True

    def _slope(self, w: Coefficients, level: Level, given: Conditions, modes: Modes) -> Array:
        grid, more = modes.grid, _given_channels(given, self.given_grid, self.embedding, modes)
        out = self.network.batch(_channels(w, level, more, modes), grid, grid)
        return jax.vmap(lambda u: modes.basis.analyse(u, grid))(out) / _colour(modes.noise, modes)

    def chunk(self, modes: Modes) -> int:
        return self.network.chunk(modes.grid)


def _colour(variances: Array, modes: Modes) -> Array:
    """Deviations in proportion to √variances, which give fields a mean square of one."""
    volume = float(modes.grid.weights.sum()) * modes.mean.shape[-1]
    return jnp.sqrt(variances / variances.sum() * volume)[None]


def _coloured(w: Array, variances: Array, modes: Modes) -> Array:
    return jax.vmap(lambda c: modes.basis.synthesise(c, modes.grid))(w * _colour(variances, modes))


def _is_channel(grid: Grid, modes: Modes) -> bool:
    return grid.shares_box(modes.grid)


def _everywhere(values: Array, grid: Grid) -> Array:
    """Each sample's numbers as constant channels."""
    constants = jnp.expand_dims(values, range(1, 1 + grid.ndim))
    return jnp.broadcast_to(constants, (len(values), *grid.shape, values.shape[-1]))


def _given_channels(
    given: Conditions,
    grids: Several[Grid] | None,
    embedding: AbstractEmbedding | None,
    modes: Modes,
) -> list[Array]:
    if given is None or grids is None:
        return []
    channels, others = [], []
    for u, grid in zip(each(given), each(grids), strict=True):
        if _is_channel(grid, modes):
            channels.append(jax.vmap(lambda u, grid=grid: interpolate(u, grid, modes.grid))(u))
        else:
            others.append(u)
    if embedding is not None:
        channels.append(_everywhere(jax.vmap(embedding.functionals)(together(others)), modes.grid))
    return channels


def _channels(w: Array, level: Level, given: list[Array], modes: Modes) -> Array:
    coloured = [_coloured(w, variances, modes) for variances in (modes.variances, modes.noise)]
    return jnp.concat([*coloured, _everywhere(level, modes.grid), *given], axis=-1)
