"""The rows of a grid on the sphere."""

import dataclasses
import functools
from typing import Self

import jax
import numpy as np
from jaxtyping import Float

from .._errors import InputError
from .._types import Numbers
from ._axis import Axis

# For evenly spaced rows, the steps from the north pole to the first and from the last to the south.
_MARGINS = {
    "centred": (0.5, 0.5),
    "poles": (0, 0),
    "inner": (1, 1),
    "north-pole": (0, 1),
    "south-pole": (1, 0),
}
_LAYOUTS = (*_MARGINS, "gaussian")
# Transforms and quadrature solve systems with this many unknowns at most.
_MOST_ROWS = 4096
# Stored coordinates are right to this share of a cell.
ROUNDING = 0.02


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Latitudes(Axis):
    """`size` latitudes in degrees, from north to south. Row i of n lies this far from the pole:

    | layout       | degrees from the north pole           |
    |--------------|---------------------------------------|
    | `centred`    | 180 (i + ½) / n                       |
    | `poles`      | 180 i / (n - 1)                       |
    | `inner`      | 180 (i + 1) / (n + 1)                 |
    | `north-pole` | 180 i / n                             |
    | `south-pole` | 180 (i + 1) / n                       |
    | `gaussian`   | at the roots of a Legendre polynomial |
    """

    layout: str = "centred"
    bounds: tuple[float, float] = dataclasses.field(default=(-90.0, 90.0), repr=False)

    def __post_init__(self) -> None:
        if self.layout not in _LAYOUTS:
            raise InputError(
                f"Unknown layout of latitudes {self.layout!r}; use {', '.join(_LAYOUTS)}."
            )
        if not 3 <= self.size <= _MOST_ROWS:
            raise InputError(f"A sphere has 3 to {_MOST_ROWS} latitudes, not {self.size}.")
        if self.bounds != (-90, 90) or self.uneven is not None:
            raise InputError("Latitudes span the globe, at the points that their layout gives.")

    @classmethod
    def at(cls, points: Numbers, *, period: float | None = None) -> Self:
        """The layout that has these latitudes, which run from north to south."""
        t = np.ravel(np.asarray(points, float))
        for layout in _LAYOUTS:
            if np.abs(cls(t.size, layout).points - t).max() <= ROUNDING * 180 / t.size:
                return cls(t.size, layout)
        raise InputError(
            f"The {t.size} latitudes {t[0]:g}, {t[1]:g}, …, {t[-1]:g} fit no rule of the sphere. "
            "They must be in degrees, and run from north to south over the whole globe, either "
            "evenly spaced or Gaussian. Regrid the data, or use a flat grid for a region."
        )

    @property
    def points(self) -> Float[np.ndarray, " size"]:
        return 90 - np.degrees(self.colatitudes)

    @property
    def colatitudes(self) -> Float[np.ndarray, " size"]:
        """The angles from the north pole, in radians."""
        return _colatitudes(self.size, self.layout).copy()

    @property
    def weights(self) -> Float[np.ndarray, " size"]:
        """Those of an integral over the sine of the latitude, so they follow area and sum to 2."""
        return _weights(self.size, self.layout).copy()

    @property
    def poles(self) -> int:
        """How many of the rows are poles."""
        return _MARGINS.get(self.layout, ()).count(0)

    def resized(self, size: int) -> "Latitudes":
        return Latitudes(size, self.layout)

    @property
    def steps(self) -> int:
        """The number of spaces between rows that reach from pole to pole."""
        return self.size - 1 + round(sum(_MARGINS.get(self.layout, _MARGINS["centred"])))


@functools.lru_cache(64)
def _colatitudes(size: int, layout: str) -> Float[np.ndarray, " size"]:
    if layout == "gaussian":
        from scipy.special import roots_legendre

        return np.arccos(roots_legendre(size)[0][::-1])
    north, south = _MARGINS[layout]
    return np.pi * (np.arange(size) + north) / (size - 1 + north + south)


@functools.lru_cache(64)
def _weights(size: int, layout: str) -> Float[np.ndarray, " size"]:
    """The weights that integrate cos kθ exactly for each k below `size`.

    With a single pole those would give it no weight. It takes the rule for both poles instead, and
    the row beside the missing pole stands in for that.
    """
    if layout == "south-pole":
        return _weights(size, "north-pole")[::-1]
    if layout == "north-pole":
        both = _weights(size + 1, "poles")
        return np.append(both[:-2], both[-2:].sum())
    k, integrals = np.arange(size), np.zeros(size)
    integrals[::2] = 2 / (1 - k[::2] ** 2)
    return np.linalg.solve(np.cos(np.outer(k, _colatitudes(size, layout))), integrals)
