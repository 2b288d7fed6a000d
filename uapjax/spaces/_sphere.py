"""The sphere as a domain: a grid of latitudes and longitudes."""

import operator
from collections.abc import Sequence
from typing import Self

import jax
import numpy as np
from jaxtyping import Float

from .._errors import InputError, require_counts, require_kind
from .._types import AnyArray, Numbers
from ._axis import Axis
from ._domain import AbstractDomain
from ._grid import Grid, per_axis
from ._latitudes import ROUNDING, Latitudes


@jax.tree_util.register_static
class Sphere(Grid):
    """The unit sphere: rows of latitude from north to south, and even columns of longitude.

    `layout` is one of those of `Latitudes`, and `west` is the first longitude. Points are
    (latitude, longitude) in degrees. Weights are areas, and lengths are angles in radians.

    >>> sphere = Sphere(24, 48, layout="gaussian")
    >>> print(sphere, round(float(sphere.weights.sum() / np.pi), 6))
    24×48 sphere (gaussian) 4.0
    """

    def __init__(
        self,
        latitudes: int | Axis,
        longitudes: int | Axis,
        *,
        layout: str = "centred",
        west: float = 0.0,
    ) -> None:
        if not isinstance(latitudes, Axis):
            require_counts(latitudes=latitudes)
            latitudes = Latitudes(operator.index(latitudes), layout)
        if not isinstance(longitudes, Axis):
            require_counts(longitudes=longitudes)
            longitudes = Axis(operator.index(longitudes), "periodic", (west, west + 360))
        is_circle = longitudes.periodic and abs(longitudes.length - 360) < 1e-6
        if not isinstance(latitudes, Latitudes) or not is_circle or longitudes.uneven:
            raise InputError(
                "A sphere's axes are `Latitudes`, and an even periodic axis of 360 degrees."
            )
        super().__init__(latitudes, longitudes)

    @staticmethod
    def _is_made_of(axes: Sequence[object]) -> bool:
        return len(axes) == 2 and isinstance(axes[0], Latitudes)

    @classmethod
    def at(cls, latitudes: Numbers, longitudes: Numbers) -> Self:
        """The sphere with these coordinates in degrees: north to south, and west to east."""
        return cls(Latitudes.at(latitudes), longitudes_at(longitudes))

    @property
    def latitudes(self) -> Latitudes:
        assert isinstance(self.axes[0], Latitudes)
        return self.axes[0]

    @property
    def longitudes(self) -> Axis:
        return self.axes[1]

    @property
    def weights(self) -> Float[np.ndarray, "latitudes longitudes"]:
        """Quadrature weights, which sum to 4π."""
        return np.outer(self.latitudes.weights, np.radians(self.longitudes.weights))

    @property
    def degrees(self) -> int:
        """The rows resolve the spherical harmonics of every degree below this."""
        rows = self.latitudes.size
        return rows - 1 if self.latitudes.poles == 2 else rows

    @property
    def orders(self) -> int:
        """The columns resolve the spherical harmonics of every order below this."""
        return min(self.degrees, (self.longitudes.size + 1) // 2)

    @property
    def position_count(self) -> int:
        return 3

    def positions(self, points: AnyArray) -> AnyArray:
        """Points as a network input, at unit variance: their places in space."""
        xp = points.__array_namespace__()
        latitude, longitude = (points[..., i] * (np.pi / 180) for i in range(2))
        x, y = xp.cos(latitude) * xp.cos(longitude), xp.cos(latitude) * xp.sin(longitude)
        return 3**0.5 * xp.stack([x, y, xp.sin(latitude)], axis=-1)

    def resized(self, *sizes: int) -> "Sphere":
        """At another resolution. A single size counts latitudes, and keeps the cells' shape."""
        rows, columns = per_axis(sizes, 2, "sizes")
        latitudes = self.latitudes.resized(rows)
        if len(sizes) == 1:
            columns = round(self.longitudes.size * latitudes.steps / self.latitudes.steps)
        return Sphere(latitudes, self.longitudes.resized(columns))

    def holding(self, sizes: tuple[int, ...], given: AbstractDomain | None, name: str) -> "Sphere":
        if given is None:
            return self.resized(*sizes)
        require_kind("grid", given, AbstractDomain, "a `Sphere`")
        if not isinstance(given, Sphere):
            raise InputError(
                f"{name!r} lives on a sphere, and not on a {given} grid. Give a `ux.Sphere`, or "
                "--grid sphere."
            )
        return given

    def following(self, trained: AbstractDomain, given: AbstractDomain) -> "Sphere":
        if not isinstance(trained, Sphere) or not isinstance(given, Sphere):
            return self
        if self == trained:
            return given
        steps = self.latitudes.steps * given.latitudes.steps / trained.latitudes.steps
        rows = max(3, round(steps) + self.latitudes.size - self.latitudes.steps)
        columns = self.longitudes.size * given.longitudes.size / trained.longitudes.size
        return self.resized(rows, max(2, round(columns)))

    def shares_box(self, other: AbstractDomain) -> bool:
        return isinstance(other, Sphere)

    def __str__(self) -> str:
        return f"{self.latitudes.size}×{self.longitudes.size} sphere ({self.latitudes.layout})"


def longitudes_at(points: Numbers) -> Axis:
    """The axis with these longitudes, which must circle the globe eastwards in even steps."""
    t = np.ravel(np.asarray(points, float))
    west = round(float(t[0]), 5)
    axis = Axis(t.size, "periodic", (west, west + 360))
    if not np.abs(axis.points - t).max() <= ROUNDING * 360 / t.size:
        raise InputError(
            f"The {t.size} longitudes {t[0]:g}, {t[1]:g}, …, {t[-1]:g} do not circle the globe. "
            "They must be in degrees, evenly spaced, and not repeat the first at the end. Regrid "
            "the data, or use a flat grid for a region."
        )
    return axis


def latitudes_named(word: str) -> str | None:
    """The layout of latitudes that "sphere" or "sphere:LAYOUT" means; None for any other word."""
    kind, _, layout = word.strip().lower().partition(":")
    return (layout or "centred") if kind == "sphere" else None


def check_two_axes(sizes: tuple[int, ...], name: str) -> None:
    if len(sizes) != 2:
        raise InputError(
            f"A function on the sphere has the axes latitude and longitude, but {name!r} has axes "
            f"of lengths {sizes}. If one holds channels or levels, say whether it is first or "
            "last (--input-channels, --target-channels); if one is time, learn a time step."
        )
