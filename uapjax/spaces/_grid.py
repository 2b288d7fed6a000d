import dataclasses
import functools
import operator
from collections.abc import Sequence
from typing import Self, cast

import jax
import numpy as np
from jaxtyping import Array, Bool, Float

from .._errors import InputError, require_kind
from .._host import Samples, as_numbers
from .._types import AnyArray, Numbers
from ._axis import Axis
from ._domain import AbstractDomain

A_GRID = "a layout such as 'periodic', or a grid such as `Grid(64)` or `Grid(Axis.at(points))`"
MAX_POINTS = 2**26
# A coarsened grid with one axis has at most this many points.
_MOST_ON_A_LINE = 512


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True, init=False)
class Grid(AbstractDomain):
    """A product of axes: where a function on a box is sampled.

    Give each axis as a size or as an `Axis`. For sizes, `layout` is one word or one per axis, and
    `bounds` is one (lower, upper) pair or one per axis. `Grid()` is a single point, so a function
    on it is a vector.

    >>> grid = Grid(5, 4, layout="closed,periodic", bounds=[(0, 2), (0, 1)])
    >>> grid.shape, float(grid.weights.sum())
    ((5, 4), 2.0)
    """

    axes: tuple[Axis, ...]

    def __new__(cls, *axes: object, **options: object) -> Self:
        """A grid that is put together from a sphere's two axes is a `Sphere` again."""
        for kind in cls.__subclasses__():
            if cls is Grid and kind._is_made_of(axes):
                return cast(Self, object.__new__(kind))
        return cast(Self, object.__new__(cls))

    @staticmethod
    def _is_made_of(axes: Sequence[object]) -> bool:
        """Whether `Grid(*axes)` is to be of this subclass."""
        return False

    def __init__(
        self, *axes: int | Axis, layout: str | Sequence[str] = "closed", bounds: Numbers = (0, 1)
    ) -> None:
        for axis in axes:
            if getattr(axis, "ndim", 0) or not hasattr(axis, "__index__"):
                require_kind("axes", axis, Axis, "sizes, as in `Grid(8, 4)`, or `Axis.at(points)`")
        if np.size(bounds) % 2:
            raise InputError("`bounds` are (lower, upper), or one such pair for each axis.")
        words = layout.split(",") if isinstance(layout, str) else layout
        layouts = per_axis([word.strip().lower() for word in words], len(axes), "layouts")
        intervals = per_axis(np.reshape(bounds, (-1, 2)).tolist(), len(axes), "pairs of bounds")
        built = tuple(
            axis if isinstance(axis, Axis) else Axis(operator.index(axis), word, tuple(interval))
            for axis, word, interval in zip(axes, layouts, intervals, strict=True)
        )
        object.__setattr__(self, "axes", built)
        if self.size > MAX_POINTS:
            raise InputError(
                f"A grid of shape {self.shape} is past the limit of {MAX_POINTS:,} points; "
                "use a lower resolution."
            )

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def coordinates(self) -> int:
        return 0

    @property
    def points(self) -> Float[np.ndarray, "*grid ndim"]:
        mesh = np.meshgrid(*(axis.points for axis in self.axes), indexing="ij")
        return np.stack(mesh, axis=-1) if mesh else np.zeros(0)

    @property
    def weights(self) -> Float[np.ndarray, "*grid"]:
        """Quadrature weights, which sum to the volume of the box."""
        return functools.reduce(np.multiply.outer, (a.weights for a in self.axes), np.ones(()))

    @property
    def position_count(self) -> int:
        """How many numbers `positions` gives for each point."""
        return sum(1 + axis.periodic for axis in self.axes)

    def positions(self, points: AnyArray) -> AnyArray:
        """Points as a network input, at unit variance: a line per axis, a circle if periodic."""
        xp, features = points.__array_namespace__(), []
        for i, axis in enumerate(self.axes):
            t = (points[..., i] - axis.bounds[0]) / axis.length
            circle = [2**0.5 * wave(2 * np.pi * t) for wave in (xp.cos, xp.sin)]
            features += circle if axis.periodic else [12**0.5 * (t - 0.5)]
        return xp.stack(features, axis=-1)

    def resized(self, *sizes: int) -> "Grid":
        """The same box and layouts at another resolution: one size, or one per axis."""
        return Grid(*map(Axis.resized, self.axes, per_axis(sizes, self.ndim, "sizes")))

    def coarsened(self, most: int) -> "Grid":
        """This grid, or one on its box with about `most` points at most."""
        if self.size <= most:
            return self
        if self.ndim == 1:
            most = min(most, _MOST_ON_A_LINE)
        shrink = (most / self.size) ** (1 / self.ndim)
        return self.resized(*(max(2, int(size * shrink)) for size in self.shape))

    def stack(self, samples: object, name: str) -> Samples:
        return as_numbers(samples, name)

    def present(self, u: Float[Array | np.ndarray, "..."]) -> Bool[Array | np.ndarray, "..."]:
        return np.broadcast_to(True, u.shape[:-1])

    def holding(self, sizes: tuple[int, ...], given: AbstractDomain | None, name: str) -> "Grid":
        if given is None:
            if any(a.irregular and a.size != n for a, n in zip(self.axes, sizes, strict=True)):
                raise InputError(
                    f"{name!r} was on uneven coordinates of shape {self.shape}, so those of shape "
                    f"{sizes} are unknown; pass them as `grid`."
                )
            return self.resized(*sizes)
        require_kind("grid", given, AbstractDomain, "a `Grid`")
        own, other = ([(*a.bounds, a.periodic) for a in grid.axes] for grid in (self, given))
        if len(own) != len(other) or not np.allclose(own, other, 1e-6, 0):
            raise InputError(
                f"{name!r} lives on axes with (lower, upper, periodic) = {own}, "
                f"but this grid has {other}."
            )
        return Grid(*given.axes)

    def following(self, trained: AbstractDomain, given: AbstractDomain) -> "Grid":
        return Grid(*map(Axis.following, self.axes, trained.axes, given.axes))

    def __str__(self) -> str:
        layouts = ["uneven" if axis.uneven else axis.layout for axis in self.axes]
        words = layouts[:1] if len(set(layouts)) == 1 else layouts
        return f"{'×'.join(map(str, self.shape))} {','.join(words)}"


def per_axis(values: Sequence, ndim: int, what: str) -> list:
    """One value for each axis, from either one value or exactly `ndim` of them."""
    if len(values) not in (1, ndim):
        raise InputError(
            f"Got {len(values)} {what} for a grid with {ndim} axes; give one, or one per axis."
        )
    return list(values) * ndim if len(values) == 1 else list(values)
