from typing import Annotated, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._errors import InputError
from .._host import eigh, product
from .._types import Numbers
from ._basis import AbstractBasis, Where
from ._grid import Grid
from ._local import interpolate
from ._transform import EXACT, as_float

# The share of the leading energy that is lost in rounding.
_NEGLIGIBLE = 1e-13


class POD(AbstractBasis):
    """The orthonormal functions that hold most of a data set's L² energy.

    If the samples have channels, each basis function has them too. Off the samples' grid, the
    functions are interpolated.
    """

    functions: Float[Array, "... size"]
    energies: Float[Array, " size"]
    grid: Grid

    @classmethod
    def of(cls, samples: Annotated[Numbers, "samples ..."], grid: Grid, size: int) -> Self:
        """The leading `size` functions, or fewer if the rest hold no energy.

        Subtract the mean first for principal components.
        """
        values = np.asarray(samples, float)
        grid.check(values.shape[1:])
        rows = values.reshape(len(values), -1)
        if not 0 < size <= min(rows.shape):
            raise InputError(
                f"{len(rows)} samples of {rows.shape[1]} values have at most {min(rows.shape)} "
                f"POD functions; `size` cannot be {size}."
            )
        root = _root_weights(grid, rows.shape[1])
        directions, energies = principal_axes(rows * root, size)
        functions = (directions / root[:, None]).reshape(*values.shape[1:], len(energies))
        return cls(jax.device_put(functions), jax.device_put(energies), grid)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.functions.shape[-1:]

    def analyse(self, u: Numbers, grid: Grid) -> Array:
        u = interpolate(u, grid, self.grid)
        columns = self.functions.reshape(-1, *self.shape)
        weights = jnp.asarray(_root_weights(self.grid, len(columns))[:, None] ** 2, u.dtype)
        dual = (columns * weights).reshape(self.functions.shape)
        return jnp.tensordot(jnp.moveaxis(dual, -1, 0), u, dual.ndim - 1, precision=EXACT)

    def synthesise(self, coefficients: Numbers, where: Where) -> Array:
        u = jnp.tensordot(self.functions, as_float(coefficients), 1, precision=EXACT)
        return interpolate(u, self.grid, where)


def principal_axes(rows: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The leading right singular vectors, as columns, and the rows' mean square along each."""
    wide = rows.shape[1] > len(rows)
    squares, vectors = eigh(product(rows, rows.T) if wide else product(rows.T, rows))
    kept = min(most, max(1, np.sum(squares > _NEGLIGIBLE * squares[-1])))
    squares, vectors = np.maximum(squares[::-1][:kept], 0), vectors[:, ::-1][:, :kept]
    if wide:
        vectors = product(rows.T, vectors) / np.sqrt(np.where(squares > 0, squares, 1))
    return vectors, squares / len(rows)


def _root_weights(grid: Grid, values: int) -> Float[np.ndarray, " values"]:
    return np.repeat(np.sqrt(grid.weights).ravel(), values // grid.size)
