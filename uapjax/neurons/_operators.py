"""Linear operators that act on the last axis: a vector's coefficients, or a field's channels."""

import abc
from typing import Annotated, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from .._errors import InputError
from .._types import Numbers
from ..spaces import Domain, Mesh
from ..spaces._transform import as_float

# Where a layer's input is sampled. A vector has None.
LayerDomain = Domain | Mesh | None


class AbstractLinear(eqx.Module):
    """A linear operator A. `A + B` and `A @ B` build sums and products.

    Operators on fields take arrays of shape (*grid, ..., channels) and their grid. The others
    ignore the grid.
    """

    @abc.abstractmethod
    def __call__(self, x: Array, grid: LayerDomain = None) -> Array: ...

    def __add__(self, other: "AbstractLinear") -> "Sum":
        return Sum(self, other)

    def __matmul__(self, other: "AbstractLinear") -> "Product":
        return Product(self, other)


def as_linear(A: AbstractLinear | Numbers) -> AbstractLinear:
    """An operator as it is, or a matrix as a `Dense` one."""
    return A if isinstance(A, AbstractLinear) else Dense(A)


def check_width(x: Array, expected: int) -> None:
    if x.shape[-1:] != (expected,):
        raise InputError(
            f"Expected {expected} coefficients or channels on the last axis, "
            f"but received shape {x.shape}."
        )


def broadcast_last(vector: Array, x: Array) -> Array:
    """Give a vector the rank of `x`, so that nothing relies on rank promotion."""
    return jnp.expand_dims(vector, range(x.ndim - vector.ndim))


class Identity(AbstractLinear):
    def __call__(self, x: Array, grid: LayerDomain = None) -> Array:
        return x


class Diagonal(AbstractLinear):
    diagonal: Float[Array, " D"] = eqx.field(converter=as_float)

    def __call__(self, x: Array, grid: LayerDomain = None) -> Array:
        return broadcast_last(self.diagonal, x) * x


class Dense(AbstractLinear):
    """A matrix: dense on coefficients, and pointwise in the channels of a field."""

    matrix: Float[Array, "outputs inputs"] = eqx.field(converter=as_float)

    @classmethod
    def random(cls, inputs: int, outputs: int, *, key: PRNGKeyArray, gain: float = 1.0) -> Self:
        """Entries of variance gain² / inputs."""
        return cls(random_weights(key, (outputs, inputs), gain / inputs**0.5))

    def __call__(self, x: Array, grid: LayerDomain = None) -> Array:
        outputs, inputs = self.matrix.shape
        check_width(x, inputs)
        return (x.reshape(-1, inputs) @ self.matrix.T).reshape(*x.shape[:-1], outputs)


class LowRank(AbstractLinear):
    """x ↦ Σ_r ⟨right_r, x⟩ left_r."""

    left: Float[Array, "rank outputs"] = eqx.field(converter=as_float)
    right: Float[Array, "rank inputs"] = eqx.field(converter=as_float)

    def __call__(self, x: Array, grid: LayerDomain = None) -> Array:
        return Dense(self.right)(x) @ self.left


class Sparse(AbstractLinear):
    """A matrix with at most k entries in each row: (Ax)_i = Σ_j values[i, j] x[columns[i, j]]."""

    values: Float[Array, "outputs k"]
    columns: Int[Array, "outputs k"]
    inputs: int = eqx.field(static=True)

    @classmethod
    def of(cls, matrix: Annotated[Numbers, "outputs inputs"]) -> Self:
        """Keep the non-zero entries of a matrix. Rows with fewer are padded with zeros."""
        matrix = np.asarray(matrix)
        count = max(1, np.count_nonzero(matrix, axis=1).max())
        columns = np.argsort(matrix == 0, axis=1, kind="stable")[:, :count]
        values = np.take_along_axis(matrix, columns, axis=1)
        return cls(as_float(values), jnp.asarray(columns), matrix.shape[1])

    def __call__(self, x: Array, grid: LayerDomain = None) -> Array:
        check_width(x, self.inputs)
        picked = x[..., self.columns]
        return jnp.sum(broadcast_last(self.values, picked) * picked, axis=-1)


class Sum(AbstractLinear):
    first: AbstractLinear
    second: AbstractLinear

    def __call__(self, x: Array, grid: LayerDomain = None) -> Array:
        return self.first(x, grid) + self.second(x, grid)


class Product(AbstractLinear):
    outer: AbstractLinear
    inner: AbstractLinear

    def __call__(self, x: Array, grid: LayerDomain = None) -> Array:
        return self.outer(self.inner(x, grid), grid)


def random_weights(key: PRNGKeyArray, shape: tuple[int, ...], deviation: float) -> Array:
    """Uniform values with mean zero and the given standard deviation."""
    return (3**0.5 * deviation) * jax.random.uniform(key, shape, minval=-1)
