"""One axis of a grid: its points, and their quadrature weights."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Self

import jax
import numpy as np
from jaxtyping import Float

from .._errors import InputError
from .._types import Numbers

LAYOUTS = ("closed", "periodic", "left", "centred")


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Axis:
    """`size` points in an interval. On [0, 1], point i of n lies at:

    | layout     | point       | quadrature          |
    |------------|-------------|---------------------|
    | `closed`   | i / (n - 1) | trapezoid rule      |
    | `periodic` | i / n       | equal weights       |
    | `left`     | i / n       | equal weights       |
    | `centred`  | (i + ½) / n | equal weights       |

    `Axis.at` takes uneven coordinates.
    """

    size: int
    layout: str = "closed"
    bounds: tuple[float, float] = (0.0, 1.0)
    uneven: tuple[float, ...] | None = dataclasses.field(default=None, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "bounds", as_bounds(self.bounds))
        if self.layout not in LAYOUTS:
            raise InputError(
                f"Unknown grid layout {self.layout!r}; use {', '.join(LAYOUTS)}. For the globe, "
                "give 'sphere' alone as the grid, or a `ux.Sphere`."
            )
        if self.size < 2:
            raise InputError(f"A grid axis needs at least 2 points, not {self.size}.")

    @classmethod
    def at(cls, points: Numbers, *, period: float | None = None) -> Self:
        """An axis with the given coordinates. Each point weighs the cell that is nearest to it."""
        t = np.asarray(points, float)
        if t.ndim != 1 or t.size < 2 or not np.all(np.diff(t) > 0):
            raise InputError("Coordinates must be two or more numbers in increasing order.")
        if period is not None and period <= t[-1] - t[0]:
            raise InputError("The coordinates span a whole period; leave out the right end.")
        layout, upper = ("closed", t[-1]) if period is None else ("periodic", t[0] + period)
        even = cls(t.size, layout, (t[0], upper))
        if np.allclose(t, even.points, rtol=0, atol=1e-4 * even.length / t.size):
            return even
        return dataclasses.replace(even, uneven=tuple(t.tolist()))

    @property
    def periodic(self) -> bool:
        return self.layout == "periodic"

    @property
    def length(self) -> float:
        return self.bounds[1] - self.bounds[0]

    @property
    def points(self) -> Float[np.ndarray, " size"]:
        if self.uneven is not None:
            return np.array(self.uneven)
        shift = self.length / self.size / 2 if self.layout == "centred" else 0.0
        return np.linspace(*self.bounds, self.size, endpoint=self.layout == "closed") + shift

    @property
    def weights(self) -> Float[np.ndarray, " size"]:
        if self.uneven is None and self.layout != "closed":
            return np.full(self.size, self.length / self.size)
        t = self.points
        before, after = (t[-1] - self.length, t[0] + self.length) if self.periodic else t[[0, -1]]
        padded = np.r_[before, t, after]
        return (padded[2:] - padded[:-2]) / 2

    def resized(self, size: int) -> "Axis":
        """The same interval and layout with `size` points, evenly spaced if the size is new."""
        return self if size == self.size else Axis(size, self.layout, self.bounds)

    def following(self, trained: "Axis", given: "Axis") -> "Axis":
        """This axis, refined by the factor that takes `trained` to `given`."""
        if self == trained:
            return given
        if self.uneven or trained.uneven or self.bounds != trained.bounds:
            return self
        cells = round(self._cells * given._cells / trained._cells)
        return self.resized(max(2, cells + self.size - self._cells))

    @property
    def _cells(self) -> int:
        return self.size - 1 if self.layout == "closed" else self.size

    @property
    def irregular(self) -> bool:
        """Whether the spacing varies. A stride can leave equal steps that are in no layout."""
        return self.uneven is not None and bool(np.ptp(np.diff(self.uneven)) > 1e-9 * self.length)


def as_bounds(bounds: Sequence[float]) -> tuple[float, float]:
    lower, upper = map(float, bounds)
    if not -math.inf < lower < upper < math.inf:
        raise InputError(f"Bounds must be finite, the lower one first; got {bounds}.")
    return lower, upper
