import dataclasses
from typing import Self

import jax
import numpy as np
from jaxtyping import Bool, Float

from .._errors import InputError
from .._types import AnyArray, ArrayT, Numbers
from ..spaces import Domain, Scaling, Space

# Data may break a constraint by this share of its typical change in a step, or by its rounding.
_SLACK, _ROUNDING = 0.1, 1e-5


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Constraints:
    """What every step keeps, in each channel.

    - `conserve_mean`: the mean, by the quadrature of the grid or the mesh.
    - `dirichlet`: the values at both ends of each closed axis. They stay as they start, or, if
      there are `values` (one per channel, in the data's units), are set to those.
    - `steady`: the means that are kept because the training data keeps them. Each is a channel,
      and the least and the greatest mean for which that holds, in the data's units.
    """

    conserve_mean: bool = False
    dirichlet: bool = False
    values: tuple[float, ...] | None = None
    steady: tuple[tuple[int, float, float], ...] = dataclasses.field(default=(), repr=False)

    @classmethod
    def of(
        cls, conserve_mean: bool | None, dirichlet: Numbers | None, space: Space[Domain]
    ) -> Self:
        """The constraints that these options of `fit` ask for."""
        if dirichlet is None or isinstance(dirichlet, bool | np.bool_):
            return cls(bool(conserve_mean), bool(dirichlet))
        values = np.ravel(dirichlet)
        kinds = "iufc" if space.complex else "iuf"
        numbers = values.dtype.kind in kinds and np.isfinite(values).all()
        if not numbers or values.size not in (1, space.array_channels):
            raise InputError(
                "`dirichlet` is True to keep each trajectory's boundary values, or a finite number "
                f"for all channels or for each of the {space.array_channels}; not {dirichlet!r}."
            )
        values = np.resize(values, space.array_channels)
        values = values.astype(complex if space.complex else float).view(float)
        return cls(bool(conserve_mean), True, tuple(values.tolist()))

    def for_changes(self) -> Self:
        """Those that the difference between two of a step's results meets, from a start of zero."""
        steady = tuple((channel, -np.inf, np.inf) for channel, _, _ in self.steady)
        return dataclasses.replace(self, values=None, steady=steady)

    def pin(
        self, new: ArrayT, old: AnyArray, grid: Domain, scaling: Scaling | None = None
    ) -> ArrayT:
        """Fields with the right boundary values; with `scaling`, in standardised units."""
        if not self.dirichlet:
            return new
        if self.values is not None:
            old = np.array(self.values)
            old = _aligned(scaling.encode(old) if scaling else old, new)
        xp = new.__array_namespace__()
        return xp.where((_aligned(boundary(grid), new) > 0) & ~xp.isnan(new), old, new)

    def project(
        self,
        new: ArrayT,
        old: ArrayT,
        grid: Domain,
        scaling: Scaling,
        node_weights: AnyArray | None = None,
    ) -> ArrayT:
        """The nearest field in L² to `new` that may follow `old`. Both are standardised.

        The mean is that over the places where `old` is not NaN. Meshes bring `node_weights`, with
        a row for each sample.
        """
        new = self.pin(new, old, grid, scaling)
        if not (self.conserve_mean or self.steady):
            return new
        free = ~boundary(grid) if self.dirichlet else np.ones((*grid.shape, 1), bool)
        xp, axes = new.__array_namespace__(), tuple(range(-1 - grid.ndim, -1))
        mean = lambda u: xp.expand_dims(mean_of(u, grid, node_weights), axes)
        free = _aligned(free, new)
        correction = mean(new - old) / mean(xp.where(xp.isnan(old), np.nan, free)) * free
        if self.conserve_mean:
            return new - correction
        least, most = (_aligned(limit, new) for limit in self._steady_means(scaling))
        before = mean(old)
        return new - xp.where((least <= before) & (before <= most), correction, 0)

    def _steady_means(self, scaling: Scaling) -> Float[np.ndarray, "2 channels"]:
        """Standardised, and with an empty range for the other channels."""
        limits = np.full((2, len(scaling.mean)), np.nan)
        for channel, least, most in self.steady:
            limits[:, channel] = least, most
        return (limits - np.array([scaling.mean])) / np.array([scaling.deviation])

    def check(
        self,
        new: np.ndarray,
        old: np.ndarray,
        grid: Domain,
        scaling: Scaling,
        node_weights: np.ndarray | None = None,
    ) -> None:
        """Refuse constraints that these consecutive, standardised frames clearly break."""
        size = lambda u: np.sqrt(np.mean(np.nan_to_num(u).reshape(-1, u.shape[-1]) ** 2, axis=0))
        allowed = _SLACK * size(new - old) + _ROUNDING
        if self.dirichlet:
            moved = (self.pin(new, old, grid, scaling) - new)[:, boundary(grid)[..., 0]]
            if np.any(size(moved) > allowed):
                what = "change in time" if self.values is None else f"are not {self.values}"
                raise InputError(f"The data's boundary values {what}; leave out `dirichlet`.")
        if self.conserve_mean and np.any(size(mean_of(new - old, grid, node_weights)) > allowed):
            where = f"the {grid} grid. Check the grid's layout"
            if node_weights is not None:
                where = "its meshes. Check their cells or weights"
            raise InputError(
                f"The data's mean is not conserved on {where}, or leave out `conserve_mean`."
            )


def mean_of(u: ArrayT, grid: Domain, node_weights: AnyArray | None) -> ArrayT:
    """Each channel's mean by the quadrature, over the places where it is not NaN."""
    xp, axes = u.__array_namespace__(), tuple(range(-1 - grid.ndim, -1))
    weights = _aligned(grid.weights[..., None], u)
    if node_weights is not None:
        weights = node_weights[..., None].astype(u.dtype)
    is_outside = xp.isnan(u) | xp.isnan(weights)
    u, weights = xp.where(is_outside, 0, u), xp.where(is_outside, 0, weights)
    return (u * weights).sum(axes) / weights.sum(axes)


def boundary(grid: Domain) -> Bool[np.ndarray, "*grid 1"]:
    """The points at the ends of the closed axes."""
    layouts = {axis.layout for axis in grid.axes} - {"periodic"}
    if layouts != {"closed"} or any(a.size < 3 and not a.periodic for a in grid.axes):
        raise InputError(
            f"Dirichlet values need points on the boundary and inside it, which the {grid} grid "
            "lacks: each axis must be closed or periodic, and at least one closed."
        )
    inside = np.zeros((*grid.shape, 1), bool)
    inside[tuple(slice(None) if axis.periodic else slice(1, -1) for axis in grid.axes)] = True
    return ~inside


def _aligned(values: np.ndarray, u: AnyArray) -> np.ndarray:
    return np.array(values, u.dtype, ndmin=u.ndim)
