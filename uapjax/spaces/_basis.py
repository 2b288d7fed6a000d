import abc
import bisect
from types import ModuleType
from typing import Annotated, ClassVar, cast

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Real

from .._errors import InputError, require_positive
from .._frozen import AbstractFrozen
from .._types import ArrayT, Numbers
from ._grid import Axis, Grid, as_bounds
from ._local import as_points
from ._transform import EXACT, along_each, as_float

# A grid resolves orthonormal functions if sampling shrinks no combination of them below this.
_RESOLVED = 0.1

Where = Grid | Annotated[Numbers, "n ndim"]


class AbstractBasis(AbstractFrozen):
    """The first functions of a basis. Axes after the grid's, such as channels, pass through."""

    @property
    @abc.abstractmethod
    def shape(self) -> tuple[int, ...]:
        """The shape of one function's coefficients."""

    @abc.abstractmethod
    def analyse(self, u: Numbers, grid: Grid) -> Array:
        """The coefficients of the best approximation to `u`, in the grid's L² norm."""

    @abc.abstractmethod
    def synthesise(self, coefficients: Numbers, where: Where) -> Array:
        """Σ c_k e_k, on a grid or at a list of points."""

    def project(self, u: Numbers, grid: Grid) -> Array:
        """The projection Π_D u onto the span of these functions."""
        return self.synthesise(self.analyse(u, grid), grid)


class AbstractIntervalBasis(AbstractBasis):
    """`size` functions on the interval `bounds`.

    A new basis implements `on_unit_interval`, and sets `orthonormal` if it is so in L²(0, 1).
    """

    size: int = eqx.field(static=True)
    bounds: tuple[float, float] = eqx.field(static=True, default=(0.0, 1.0), converter=as_bounds)
    orthonormal: ClassVar[bool] = False

    def __check_init__(self) -> None:
        require_positive(size=self.size)

    @abc.abstractmethod
    def on_unit_interval(self, t: Float[ArrayT, "n 1"], xp: ModuleType) -> Float[ArrayT, "n size"]:
        """The functions at points of [0, 1]. `xp` is `numpy` or `jax.numpy`, to match `t`."""

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.size,)

    @property
    def length(self) -> float:
        return float(self.bounds[1] - self.bounds[0])

    def __call__(self, t: Real[ArrayT, " n"]) -> Float[ArrayT, "n size"]:
        """The functions at points of the interval; in float64 NumPy for NumPy points."""
        unit = (t[:, None] - self.bounds[0]) / self.length
        values = self.on_unit_interval(unit, t.__array_namespace__())
        return cast(ArrayT, values / self.length**0.5 if self.orthonormal else values)

    def analysis(
        self, axis: Axis, weights: np.ndarray | None = None
    ) -> Float[np.ndarray, "size n"]:
        """The matrix from samples to coefficients, by weighted least squares.

        Quadrature alone would make the coefficients of a smooth function drift with the
        resolution. Orthonormal functions too fine for the axis get the coefficient zero.
        """
        if not np.allclose(axis.bounds, self.bounds, rtol=0, atol=1e-6 * self.length):
            raise InputError(
                f"The basis is on {self.bounds} but the grid is on {axis.bounds}; "
                "give both the same `bounds`."
            )
        root = np.sqrt(axis.weights if weights is None else weights)
        sampled = root[:, None] * self(axis.points)
        gram = sampled.T @ sampled
        if self.orthonormal:
            too_fine = lambda k: np.linalg.eigvalsh(gram[:k, :k])[0] < _RESOLVED**2
            kept = bisect.bisect(range(1, self.size + 1), False, key=too_fine)
        elif (kept := np.linalg.matrix_rank(gram)) < self.size:
            raise InputError(
                f"These {axis.size} points do not determine {self.size} coefficients of "
                f"{type(self).__name__}; use fewer functions or a finer grid."
            )
        solved = np.linalg.solve(gram[:kept, :kept], sampled[:, :kept].T * root)
        return np.pad(solved, ((0, self.size - kept), (0, 0)))

    def analyse(self, u: Numbers, grid: Grid) -> Array:
        return Tensor(self).analyse(u, grid)

    def synthesise(self, coefficients: Numbers, where: Where) -> Array:
        return Tensor(self).synthesise(coefficients, where)


class Tensor(AbstractBasis):
    """Products of one basis per axis, in the order of the grid's axes."""

    factors: tuple[AbstractIntervalBasis, ...]

    def __init__(self, *factors: AbstractIntervalBasis) -> None:
        self.factors = factors

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(factor.size for factor in self.factors)

    def paired(self, grid: Grid) -> list[tuple[AbstractIntervalBasis, Axis]]:
        """Each factor with its axis of the grid."""
        if grid.ndim != len(self.factors):
            raise InputError(
                f"The basis has {len(self.factors)} axes and the grid has {grid.ndim}; "
                "use a Tensor with one basis per axis."
            )
        return list(zip(self.factors, grid.axes, strict=True))

    def __call__(self, points: Annotated[Numbers, "n ndim"]) -> Float[Array, "n functions"]:
        """All the products at each point, in row-major order."""
        points = as_points(points, len(self.factors))
        values = jnp.ones((len(points), 1), points.dtype)
        for factor, t in zip(self.factors, points.T, strict=True):
            values = (values[:, :, None] * factor(t)[:, None]).reshape(len(t), -1)
        return values

    def analyse(self, u: Numbers, grid: Grid) -> Array:
        u = as_float(u)
        grid.check(u.shape)
        return along_each([factor.analysis(axis) for factor, axis in self.paired(grid)], u)

    def synthesise(self, coefficients: Numbers, where: Where) -> Array:
        c = as_float(coefficients)
        if c.shape[: len(self.shape)] != self.shape:
            raise InputError(
                f"Expected coefficients of shape {self.shape}, but received {c.shape}. "
                "Use jax.vmap for a batch."
            )
        if isinstance(where, Grid):
            return along_each([factor(axis.points) for factor, axis in self.paired(where)], c)
        first, *rest = as_points(where, len(self.factors)).T
        c = jnp.tensordot(self.factors[0](first), c, axes=1, precision=EXACT)
        for factor, t in zip(self.factors[1:], rest, strict=True):
            c = jnp.einsum("nk,nk...->n...", factor(t), c, precision=EXACT)
        return c
