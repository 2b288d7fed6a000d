"""Embeddings of inputs with any number of rows. A row with NaN in it counts as absent."""

from collections.abc import Sequence
from typing import cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._errors import InputError
from .._host import padded
from .._types import Function, Indexed, Numbers
from ..neurons._activations import as_activation
from ..spaces import AbstractIntervalBasis, Grid, Tensor
from ..spaces._transform import EXACT, as_float
from ._base import AbstractEmbedding


def _rows(x: Numbers, columns: int, meaning: str) -> Array:
    x = as_float(x)
    x = x[:, None] if x.ndim == 1 else x
    if x.ndim != 2 or x.shape[1] != columns:
        raise InputError(f"Expected rows of {columns} numbers ({meaning}), not shape {x.shape}.")
    return x


class Integrals(AbstractEmbedding):
    """Embed a point cloud, or measure ν, by the integrals ∫ gᵢ dν of some test functions.

    An input has a row of `ndim` coordinates for each point. If `weighted`, each row also ends with
    the point's mass; otherwise the masses are equal and sum to one. Rows with NaN are ignored.

    `tests` gives the gᵢ. It is a basis, or any function from (n, ndim) points to (n, size) values.
    """

    tests: Function
    ndim: int = eqx.field(static=True)
    weighted: bool = eqx.field(static=True)

    def __init__(self, tests: Function, ndim: int, weighted: bool = False) -> None:
        self.tests = (
            Tensor(tests) if isinstance(tests, AbstractIntervalBasis) else as_activation(tests)
        )
        self.ndim, self.weighted = ndim, weighted

    @property
    def size(self) -> int:
        return jax.eval_shape(lambda points: self.tests(points), jnp.zeros((1, self.ndim))).shape[1]

    def stacked(self, samples: Indexed, grid: Grid | None = None) -> np.ndarray:
        return padded(cast(Sequence, samples))

    def functionals(self, x: Numbers, grid: Grid | None = None) -> Float[Array, " size"]:
        x = _rows(x, self.ndim + self.weighted, "coordinates, then a mass if weighted")
        present = ~jnp.isnan(x).any(axis=1)
        x = jnp.where(present[:, None], x, x[jnp.argmax(present)][None])
        mass = present * x[:, -1] if self.weighted else present / present.sum()
        return jnp.matmul(mass, self.tests(x[:, : self.ndim]), precision=EXACT)


class Path(AbstractEmbedding):
    """Embed an irregularly sampled time series by its values at fixed `times`.

    An input has a row for each observation, in any order: a time, then `channels` values. NaN in
    one channel does not affect the others. Values are interpolated linearly between observations,
    and held constant before the first and after the last.
    """

    times: Float[Array, " times"] = eqx.field(converter=as_float)
    channels: int = eqx.field(static=True, default=1)

    @property
    def size(self) -> int:
        return len(self.times) * self.channels

    def stacked(self, samples: Indexed, grid: Grid | None = None) -> np.ndarray:
        return padded(cast(Sequence, samples))

    def functionals(self, x: Numbers, grid: Grid | None = None) -> Float[Array, " size"]:
        x = _rows(x, 1 + self.channels, "a time, then the values")

        def channel(values: Array) -> Array:
            absent = jnp.isnan(x[:, 0]) | jnp.isnan(values)
            last = jnp.argmax(jnp.where(absent, -jnp.inf, x[:, 0]))
            t, values = (jnp.where(absent, a[last], a) for a in (x[:, 0], values))
            order = jnp.argsort(t)
            return jnp.interp(self.times, t[order], values[order])

        return jax.vmap(channel, 1, 1)(x[:, 1:]).ravel()
