"""The Lipschitz-free space of a pointed metric space, on finite sums of Dirac masses."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jaxtyping import ArrayLike

from .._errors import InputError
from .._types import AnyArray
from ._indicators import Indicators

_MOST_POINTS = 1000

# A metric space may hold objects of any kind.
type Point = Any


@dataclasses.dataclass(frozen=True, eq=False)
class Molecule:
    """An element of a Lipschitz-free space: a sum of Dirac masses, Σ weights[i] · δ(points[i]).

    The points may be numbers, vectors, functions or any other objects.

    >>> (2 * dirac(1.0) - dirac(3.0) + dirac(-2.0)).norm()
    5.0
    """

    points: Sequence[Point] | AnyArray
    weights: Sequence[ArrayLike] | AnyArray

    def __post_init__(self) -> None:
        if not 0 < len(self.points) == len(self.weights):
            raise InputError("A molecule needs one weight for each of its one or more points.")

    def __add__(self, other: "Molecule") -> "Molecule":
        return Molecule([*self.points, *other.points], [*self.weights, *other.weights])

    def __rmul__(self, factor: float) -> "Molecule":
        return Molecule(self.points, [factor * weight for weight in self.weights])

    def __sub__(self, other: "Molecule") -> "Molecule":
        return self + -1 * other

    def norm(
        self, metric: Callable[[Point, Point], float] | None = None, base: Point = None
    ) -> float:
        """The largest Σ αᵢ f(xᵢ) over 1-Lipschitz f that vanish at the base point.

        This is the optimal transport cost from the positive mass to the negative mass, where the
        base point absorbs any difference. The defaults are the Euclidean metric and the origin.
        """
        if metric is None and callable(self.points[0]):
            raise InputError("Points that are functions need a metric: norm(metric, base).")
        if metric is None and base is None and np.ndim(self.points[0]) == 0:
            return self._norm_on_the_line()
        if base is None and metric is not None:
            raise InputError("With your own metric, give the base point too: norm(metric, base).")
        if len(self.points) > _MOST_POINTS:
            raise InputError(
                f"The norm takes at most {_MOST_POINTS} points, unless they are numbers with the "
                "default metric and base point."
            )
        distance = metric or (lambda a, b: float(np.linalg.norm(np.subtract(a, b))))
        points = [*self.points, 0.0 if base is None else base]
        return _transport_cost(points, self._masses(), distance)

    def _masses(self) -> np.ndarray:
        """The weights, and then the base point's, which balances them."""
        weights = np.asarray(self.weights, float)
        return np.append(weights, -weights.sum())

    def _norm_on_the_line(self) -> float:
        """The L¹ norm of `eta`, in float64: the mass that must cross each gap, times its length."""
        places = np.array([*self.points, 0.0], float)
        order = np.argsort(places)
        crossing, gaps = np.cumsum(self._masses()[order]), np.diff(places[order])
        return float(np.abs(crossing[:-1]) @ gaps)

    def barycentre(self) -> ArrayLike | Callable:
        """ρ(Σ αᵢ δ(xᵢ)) = Σ αᵢ xᵢ, for points that are arrays or functions."""
        terms: list[tuple[Any, Point]] = list(zip(self.weights, self.points, strict=True))
        if callable(self.points[0]):
            return lambda x: sum(weight * f(x) for weight, f in terms)
        return sum(weight * np.asarray(point) for weight, point in terms)

    def eta(self) -> Indicators:
        """The image of a molecule on the real line under the isometry η onto L¹(R).

        η(δ(r)) is 1 on [0, r) if r > 0, and −1 on [r, 0) otherwise.
        """
        r = np.asarray(self.points, float).reshape(len(self.points), 1)
        return Indicators(np.sign(r[:, 0]) * self.weights, np.minimum(r, 0), np.maximum(r, 0))


def dirac(point: Point) -> Molecule:
    """δ(point): the isometric embedding of the metric space in its free space."""
    return Molecule([point], [1.0])


def _transport_cost(points: list, masses: np.ndarray, distance: Callable) -> float:
    from scipy import optimize, sparse

    sources, sinks = np.flatnonzero(masses > 0), np.flatnonzero(masses < 0)
    if not sources.size:
        return 0.0
    costs = np.array([distance(points[i], points[j]) for i, j in itertools.product(sources, sinks)])
    leaving = sparse.kron(sparse.eye_array(len(sources)), np.ones((1, len(sinks))))
    arriving = sparse.kron(np.ones((1, len(sources))), sparse.eye_array(len(sinks)))
    # The solver's tolerances are absolute, so it sees unit masses and costs.
    mass, unit = masses[sources].sum(), costs.max() or 1.0
    amounts = np.abs(masses[np.r_[sources, sinks]]) / mass
    plan = optimize.linprog(costs / unit, A_eq=sparse.vstack([leaving, arriving]), b_eq=amounts)
    return float(plan.fun * mass * unit)
