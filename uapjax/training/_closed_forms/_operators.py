"""Linear and kernel operators: principal components in, ridge regression, POD out."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from ..._errors import require_kind
from ..._host import spread
from ...heads import AbstractHead, JointHead
from ...models import CoordinateNetwork, Matern, Operator, Ridge
from ...spaces import Pairs
from ._metrics import Inputs, Metric
from ._regression import Regression
from ._target import Target

# The metric and a first length scale are chosen on this many samples.
_SCREENED = 384
_MOST_SAMPLES = 2**19
# Samples × anchors²: 3000 samples are solved exactly, and more through fewer anchors.
MOST_WORK = 3000**3
# Length scales and gains are powers of this factor; the former times the inputs' typical distance.
_STRIDE = 2.0
_SMOOTHNESS = (2.5, 3.5)
_FIRST, _SHORTEST, _LONGEST = 2, -4, 9

Weighted = Callable[[np.ndarray], Regression]
"""A regression, for any weights of its samples."""


class Solution(NamedTuple):
    model: Operator
    error: float
    """The leave-one-out squared error of the standardised targets."""
    note: str


class ClosedForm:
    """The work that the closed-form models of one data set share."""

    def __init__(self, data: Pairs, order: int | None = None, work: float = MOST_WORK) -> None:
        require_kind("data", data, Pairs, "`ux.Pairs(x, y)`")
        self.data = data = data.excerpt(min(_MOST_SAMPLES, int(work) // 64**2))
        self.work, self.some = work, spread(len(data), _SCREENED)
        self.inputs = Inputs(data, self.some)
        self.metrics = self.inputs.metrics(order)
        self.targets = [Target(data, i) for i in range(len(data.targets))]

    def _screen(self, regression: Weighted) -> float:
        errors = [own.score(regression(own.weights[self.some]), self.some) for own in self.targets]
        return _pooled(errors)

    def linear(self) -> Solution:
        def score(metric: Metric) -> float:
            z = _affine(self.inputs.coordinates(metric, screened=True))
            return self._screen(functools.partial(Regression.linear, z))

        metric = min(self.metrics, key=score)
        z = _affine(self.inputs.coordinates(metric, screened=False))
        head, weights, error = self._solve(functools.partial(Regression.linear, z))
        ridge = Ridge(jnp.asarray(np.r_[weights[-1:] * z[0, -1], weights[:-1]]))
        return Solution(self._operator(metric, ridge, head), error, f"{metric.name} metric")

    def kernel(self, refine: bool = False) -> Solution:
        """With `refine`, the smoothness is chosen too, and the length is tuned on all samples."""

        @functools.cache
        def score(metric: Metric, smoothness: float, power: float) -> float:
            z = self.inputs.coordinates(metric, screened=True)
            shape = Matern(smoothness, _length(z, power))
            return self._screen(functools.partial(Regression.kernel, z, z, shape))

        def tuned(metric: Metric, smoothness: float) -> tuple[float, Metric, float, float]:
            step = 1 if refine else 2
            power = _descend(functools.partial(score, metric, smoothness), _FIRST, step)
            return score(metric, smoothness, power), metric, smoothness, power

        choices = itertools.product(self.metrics, _SMOOTHNESS if refine else _SMOOTHNESS[:1])
        _, metric, smoothness, power = min(itertools.starmap(tuned, choices))
        metric = _with_gains(metric, lambda metric: score(metric, smoothness, power))
        z = self.inputs.coordinates(metric, screened=False)
        exact = len(z) ** 3 <= self.work
        count = min(math.isqrt(int(self.work) // len(z)), len(z) // 2)
        anchors = z if exact else z[spread(len(z), count)]

        @functools.cache
        def solved(power: float) -> tuple[AbstractHead, np.ndarray, float]:
            shape = Matern(smoothness, _length(z, power))
            return self._solve(functools.partial(Regression.kernel, z, anchors, shape))

        power = _descend(lambda power: solved(power)[2], power, 1) if refine else power
        head, weights, error = solved(power)
        ridge = Ridge.of_kernel(weights, anchors, Matern(smoothness, _length(z, power)))
        note = f"{metric.name} metric" + ("" if exact else f", {len(anchors)} anchors")
        return Solution(self._operator(metric, ridge, head), error, note)

    def _solve(self, regression: Weighted) -> tuple[AbstractHead, np.ndarray, float]:
        """Each target has its own weights and its own penalty."""
        solutions = [target.solve(regression(target.weights)) for target in self.targets]
        heads, weights, errors = zip(*solutions, strict=True)
        return JointHead.of(heads), np.concatenate(weights, axis=1), _pooled(errors)

    def _operator(self, metric: Metric, ridge: Ridge, head: AbstractHead) -> Operator:
        network = CoordinateNetwork(self.inputs.embedding(metric), ridge, head)
        return Operator.around(network, self.data)


def _pooled(squared_errors: Sequence[float]) -> float:
    return float(np.mean(np.sqrt(squared_errors)) ** 2)


def _with_gains(metric: Metric, score: Callable[[Metric], float]) -> Metric:
    """The metric with each of several inputs weighed, in turn, by how much it matters."""

    def changed(metric: Metric, i: int, power: float) -> Metric:
        return metric._replace(gains=(*metric.gains[:i], _STRIDE**power, *metric.gains[i + 1 :]))

    for i in range(1, len(metric.gains)):
        best = _descend(lambda power, i=i, start=metric: score(changed(start, i, power)), 0, 1)
        metric = changed(metric, i, best)
    return metric


def linear_operator(data: Pairs, *, order: int | None = None) -> Operator:
    """The best affine operator under a ridge penalty; see `kernel_operator`."""
    return ClosedForm(data, order).linear().model.having_seen(data)


def kernel_operator(data: Pairs, *, order: int | None = None) -> Operator:
    """Kernel ridge regression with a Matérn 5/2 or 7/2 kernel, tuned by leave-one-out error.

    Inputs are compared in L² (`order=0`) or in H¹ or H² (`order=1`, `order=2`); by default, in
    whichever does best. Past 3000 samples a low-rank approximation keeps memory under 1 GB.
    """
    return ClosedForm(data, order).kernel(refine=True).model.having_seen(data)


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
