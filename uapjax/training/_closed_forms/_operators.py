"""Linear and kernel operators: principal components in, ridge regression, POD out."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..._errors import InputError
from ..._host import in_chunks, spread
from ...embeddings import Principal
from ...embeddings._fields import coarsened
from ...heads import PODHead
from ...models import CoordinateNetwork, Operator, Ridge
from ...models._operator import input_fields, target_fields
from ...models._ridge import POLYNOMIALS, Matern
from ...spaces import Grid, Pairs, restrict
from ._regression import Regression

# Components of inputs and targets; and how many of the latter are scored in screening.
_COMPONENTS, _VECTORS, _SCORED = 2048, 2048, 48
# The metric and a first length scale are chosen on this many samples, and points of a field.
_SCREENED, _SCREENED_POINTS = 384, 600
_MOST_SAMPLES = 2**19
# Samples × anchors²: 3000 samples are solved exactly, and more through fewer anchors.
MOST_WORK = 3000**3
# Length scales are powers of this factor, times the typical distance between inputs.
_STRIDE, _FIRST, _SHORTEST, _LONGEST = 2.0, 2, -4, 9


class Solution(NamedTuple):
    model: Operator
    error: float
    """The leave-one-out squared error of the standardised targets."""
    note: str


class ClosedForm:
    """The work that the closed-form models of one data set share."""

    def __init__(self, data: Pairs, order: int | None = None, work: float = MOST_WORK) -> None:
        if data.domain.mesh:
            raise InputError("Closed-form models need one set of nodes; use the 'mesh' model.")
        if order not in (None, 0, 1, 2) or (order and not data.domain.grid.ndim):
            raise InputError(f"`order` is 0, 1 or 2, and 0 for vector inputs; not {order}.")
        self.data = data = data.excerpt(min(_MOST_SAMPLES, int(work) // 64**2))
        self.work, self.some = work, spread(len(data), _SCREENED)
        self.x, self.y = input_fields(data), target_fields(data)
        self.head = PODHead.of(self.y, data.codomain.grid, _VECTORS)
        self.targets = self.head.coefficients(self.y)
        self.metrics = self._metrics(order)
        grid, x = data.domain.grid, self.x[self.some]
        coarse = coarsened(grid, _SCREENED_POINTS) if grid.ndim > 1 else grid
        if coarse != grid:
            x = in_chunks(
                jax.jit(jax.vmap(lambda u: restrict(u, grid, coarse))), x, 2**22 // x[0].size
            )
        self.screened = {name: self._embed(name, x, coarse)[1] for name in self.metrics}
        self.embedded = functools.cache(lambda name: self._embed(name, self.x, grid))

    def _metrics(self, order: int | None) -> dict[str, dict[str, Any]]:
        """The options of `Principal.of`, by the metric's name."""
        grid = self.data.domain.grid
        if not grid.ndim:
            deviations = np.array(self.data.scalings[0].deviation)
            return {
                "standardised": {},
                "Euclidean": {"gains": deviations / (deviations.max() or 1)},
            }
        orders = [k for k in range(3) if k < max(grid.shape)] if order is None else [order]
        return {("L²", "H¹", "H²")[k]: {"order": k} for k in orders}

    def _embed(self, metric: str, x: np.ndarray, grid: Grid) -> tuple[Principal, np.ndarray]:
        embedding = Principal.of(x, grid, _COMPONENTS, **self.metrics[metric])
        return embedding, embedding.coordinates(x, grid).astype(float)

    def _screen(self, regression: Callable[[np.ndarray], Regression]) -> float:
        return regression(self.data.weights[self.some]).tune(self.targets[self.some, :_SCORED])[0]

    def linear(self) -> Solution:
        def score(name: str) -> float:
            return self._screen(functools.partial(Regression.linear, _affine(self.screened[name])))

        name = min(self.metrics, key=score)
        z = _affine(self.embedded(name)[1])
        head, weights, error = self._solve(Regression.linear(z, self.data.weights))
        ridge = Ridge(jnp.asarray(np.r_[weights[-1:] * z[0, -1], weights[:-1]]))
        return Solution(self._operator(name, ridge, head), error, f"{name} metric")

    def kernel(self, refine: bool = False) -> Solution:
        """With `refine`, the smoothness is chosen too, and the length is tuned on all samples."""

        @functools.cache
        def score(name: str, smoothness: float, power: float) -> float:
            z = self.screened[name]
            shape = Matern(smoothness, _length(z, power))
            return self._screen(functools.partial(Regression.kernel, z, z, shape))

        def tuned(name: str, smoothness: float) -> tuple[float, str, float, float]:
            power = _descend(functools.partial(score, name, smoothness), _FIRST, 1 if refine else 2)
            return score(name, smoothness, power), name, smoothness, power

        choices = itertools.product(self.metrics, POLYNOMIALS if refine else [min(POLYNOMIALS)])
        _, name, smoothness, power = min(itertools.starmap(tuned, choices))
        z = self.embedded(name)[1]
        exact = len(z) ** 3 <= self.work
        anchors = (
            z
            if exact
            else z[spread(len(z), min(math.isqrt(int(self.work) // len(z)), len(z) // 2))]
        )

        @functools.cache
        def solved(power: float) -> tuple[PODHead, np.ndarray, float]:
            shape = Matern(smoothness, _length(z, power))
            return self._solve(Regression.kernel(z, anchors, shape, self.data.weights))

        power = _descend(lambda power: solved(power)[2], power, 1) if refine else power
        head, weights, error = solved(power)
        ridge = Ridge.of_kernel(weights, anchors, Matern(smoothness, _length(z, power)))
        note = f"{name} metric" + ("" if exact else f", {len(anchors)} anchors")
        return Solution(self._operator(name, ridge, head), error, note)

    def _solve(self, regression: Regression) -> tuple[PODHead, np.ndarray, float]:
        head, targets = self.head, self.targets
        error, penalty = regression.tune(targets[:, : 2 * _SCORED])
        observed = ~np.isnan(self.data.codomain.to_field(self.data.y)).reshape(len(self.y), -1)
        if not observed.all():
            mean = self.y.mean(axis=0)
            y = regression.completed((self.y - mean).reshape(len(observed), -1), observed, penalty)
            error, penalty = regression.tune(y, observed)
            y = regression.completed(y, observed, penalty).reshape(self.y.shape)
            head = PODHead.of(np.concatenate([y, -y]) + mean, self.data.codomain.grid, _VECTORS)
            targets = head.coefficients(y + mean)
        return head, regression.solve(targets, penalty), error

    def _operator(self, metric: str, ridge: Ridge, head: PODHead) -> Operator:
        return Operator.around(CoordinateNetwork(self.embedded(metric)[0], ridge, head), self.data)


def linear_operator(data: Pairs, *, order: int | None = None) -> Operator:
    """The best affine operator under a ridge penalty; see `kernel_operator`."""
    return ClosedForm(data, order).linear().model


def kernel_operator(data: Pairs, *, order: int | None = None) -> Operator:
    """Kernel ridge regression with a Matérn 5/2 or 7/2 kernel, tuned by leave-one-out error.

    Inputs are compared in L² (`order=0`) or in H¹ or H² (`order=1`, `order=2`); by default, in
    whichever does best. Past 3000 samples a low-rank approximation keeps memory under 1 GB.
    """
    return ClosedForm(data, order).kernel(refine=True).model


def _affine(z: np.ndarray) -> np.ndarray:
    """The coordinates beside a constant, large enough for the penalty to leave it alone."""
    return np.c_[z, np.full(len(z), 3 * math.sqrt(z.shape[1]))]


def _length(z: np.ndarray, power: float) -> float:
    return (math.sqrt(2 * z.var(axis=0).sum()) or 1) * _STRIDE**power


def _descend(score: Callable[[float], float], start: float, step: float) -> float:
    """Walk from `start` while the score falls by more than a thousandth."""
    here = start
    for move in (-step, step):
        while _SHORTEST <= here + move <= _LONGEST and score(here + move) < 0.999 * score(here):
            here += move
        if here != start:
            break
    return here
