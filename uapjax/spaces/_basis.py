import abc
import bisect
import functools
from types import ModuleType
from typing import Annotated, ClassVar, cast

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Real

from .._errors import InputError, require_positive
from .._frozen import AbstractFrozen
from .._host import require_memory
from .._types import ArrayT, Numbers
from ._axis import Axis, as_bounds
from ._grid import Grid
from ._local import as_points
from ._transform import BLOCK, EXACT, along, along_each, as_float, at_each

# A grid resolves orthonormal functions if sampling shrinks no combination of them below this.
_RESOLVED = 0.1
# The most entries in a matrix of functions at points, and the copies that solving with it makes.
_MOST_ENTRIES = 2**22
_COPIES = 5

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
        return self._at_unit(cast(ArrayT, (t - self.bounds[0]) / self.length))

    def analysis(
        self, axis: Axis, weights: np.ndarray | None = None
    ) -> Float[np.ndarray, "size n"]:
        """The matrix from samples to coefficients, by weighted least squares.

        Quadrature alone would make the coefficients of a smooth function drift with the
        resolution. Orthonormal functions too fine for the axis get the coefficient zero.
        """
        self._check_memory(axis.size)
        root = np.sqrt(axis.weights if weights is None else weights)
        sampled = root[:, None] * self(axis.points)
        return self._solved(axis, sampled.T @ sampled, sampled.T * root)

    def _check_memory(self, points: int) -> None:
        job = f"Finding {self.size:,} coefficients from {points:,} points at a time"
        size = _COPIES * 8 * self.size * max(points, self.size)
        require_memory(size, job, "use fewer modes, or a lower resolution")

    def _solved(self, axis: Axis, gram: np.ndarray, moments: np.ndarray) -> np.ndarray:
        if not np.allclose(axis.bounds, self.bounds, rtol=0, atol=1e-6 * self.length):
            raise InputError(
                f"The basis is on {self.bounds} but the grid is on {axis.bounds}; "
                "give both the same `bounds`."
            )
        if self.orthonormal:
            # Bisection finds the most leading functions that the axis resolves.
            too_fine = lambda k: np.linalg.eigvalsh(gram[:k, :k])[0] < _RESOLVED**2
            kept = bisect.bisect(range(1, self.size + 1), False, key=too_fine)
        elif (kept := np.linalg.matrix_rank(gram)) < self.size:
            raise InputError(
                f"These {axis.size} points do not determine {self.size} coefficients of "
                f"{type(self).__name__}; use fewer functions or a finer grid."
            )
        solved = np.linalg.solve(gram[:kept, :kept], moments[:kept])
        return np.pad(solved, ((0, self.size - kept), (0, 0)))

    def _is_long(self, axis: Axis) -> bool:
        """Whether a matrix of its functions on this axis would dwarf a function there."""
        return axis.size > BLOCK and axis.size * self.size > _MOST_ENTRIES

    def _unit_points(self, axis: Axis, like: Array) -> Array:
        """Moved to [0, 1] before they are rounded, since the bounds may be far from zero."""
        unit = (axis.points - self.bounds[0]) / self.length
        return jnp.asarray(unit, jnp.promote_types(like.real.dtype, np.float32))

    def _at_unit(self, unit: Float[ArrayT, " n"]) -> Float[ArrayT, "n size"]:
        values = self.on_unit_interval(unit[:, None], unit.__array_namespace__())
        return cast(ArrayT, values / self.length**0.5 if self.orthonormal else values)

    def _synthesise_long(self, c: Array, axis: Axis, i: int) -> Array:
        rows = jnp.moveaxis(c, i, 0)
        at = lambda unit: jnp.tensordot(self._at_unit(unit), rows, 1, precision=EXACT)
        return jnp.moveaxis(at_each(at, self._unit_points(axis, c)), 0, i).astype(c.dtype)

    def _analyse_long(self, u: Array, axis: Axis, i: int) -> Array:
        """The same least squares as `analysis`, with its sums taken a block at a time."""
        self._check_memory(BLOCK)
        points, weights, gram = axis.points, axis.weights, np.zeros((self.size, self.size))
        for start in range(0, axis.size, BLOCK):
            values = self(points[start : start + BLOCK])
            gram += (values.T * weights[start : start + BLOCK]) @ values

        def in_blocks(a: Array) -> Array:
            padded = jnp.pad(a, [(0, -len(a) % BLOCK)] + [(0, 0)] * (a.ndim - 1))
            return padded.reshape(-1, BLOCK, *a.shape[1:])

        def moments(block: tuple[Array, Array, Array]) -> Array:
            unit, weights, rows = block
            return jnp.tensordot(self._at_unit(unit).T * weights[None], rows, 1, precision=EXACT)

        unit = self._unit_points(axis, u)
        arrays = unit, jnp.asarray(weights, unit.dtype), jnp.moveaxis(u, i, 0)
        sums = lax.map(moments, tuple(map(in_blocks, arrays))).sum(axis=0).astype(u.dtype)
        return jnp.moveaxis(along(self._solved(axis, gram, np.eye(self.size)), sums, 0), 0, i)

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
        pairs = self.paired(grid)
        if not any(factor._is_long(axis) for factor, axis in pairs):
            return along_each([factor.analysis(axis) for factor, axis in pairs], u)
        for i, (factor, axis) in enumerate(pairs):
            is_long = factor._is_long(axis)
            u = factor._analyse_long(u, axis, i) if is_long else along(factor.analysis(axis), u, i)
        return u

    def synthesise(self, coefficients: Numbers, where: Where) -> Array:
        c = as_float(coefficients)
        if c.shape[: len(self.shape)] != self.shape:
            raise InputError(
                f"Expected coefficients of shape {self.shape}, but received {c.shape}. "
                "Use jax.vmap for a batch."
            )
        if not isinstance(where, Grid):
            return at_each(functools.partial(self._at, c), as_points(where, len(self.factors)))
        pairs = self.paired(where)
        if not any(factor._is_long(axis) for factor, axis in pairs):
            return along_each([factor(axis.points) for factor, axis in pairs], c)
        for i, (factor, axis) in enumerate(pairs):
            is_long = factor._is_long(axis)
            c = factor._synthesise_long(c, axis, i) if is_long else along(factor(axis.points), c, i)
        return c

    def _at(self, c: Array, points: Array) -> Array:
        first, *rest = points.T
        c = jnp.tensordot(self.factors[0](first), c, axes=1, precision=EXACT)
        for factor, t in zip(self.factors[1:], rest, strict=True):
            c = jnp.einsum("nk,nk...->n...", factor(t), c, precision=EXACT)
        return c
