"""Linear and kernel operators: principal components in, ridge regression, POD out."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np

from ..._errors import InputError, require_kind
from ..._host import spread
from ...embeddings import AbstractEmbedding
from ...heads import JointHead
from ...models import AbstractSolved, CoordinateNetwork, Matern, Numbering, Operator, Ridge
from ...spaces import Pairs, each
from .._evaluation._trained_on import recorded
from .._selection._groups import grouped
from ._metrics import Inputs, Metric
from ._regression import Regression
from ._target import Solved, Target, pooled
from ._warped import Warped, applies_to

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
    shifts: list[np.ndarray]
    """For each target, what leaving out their groups adds to the `checked` samples' fields."""


def most_samples(work: float) -> int:
    """A closed form is solved on an excerpt of any more."""
    return min(_MOST_SAMPLES, int(work) // 64**2)


class ClosedForm:
    """The work that the closed-form models of one data set share."""

    def __init__(
        self,
        data: Pairs,
        order: int | None = None,
        work: float = MOST_WORK,
        checked: np.ndarray | None = None,
    ) -> None:
        self.given = data.excerpt(most_samples(work))
        self.numbering = Numbering.required(self.given)
        self.data = data = self.numbering.pairs(self.given)
        on_nodes = {mesh.grid for mesh in self.numbering.meshes} & set(each(data.domain.grid))
        if on_nodes and order:
            raise InputError(f"`order` is 0 for inputs on a mesh, not {order}.")
        self.checked = np.zeros(0, int) if checked is None else checked
        self.work, self.some = work, spread(len(data), _SCREENED)
        self.inputs = Inputs(data, self.some)
        self.metrics = self.inputs.metrics(0 if on_nodes else order)
        self.targets = [Target(data, i) for i in range(len(data.targets))]

    def _screen(self, regression: Weighted) -> float:
        groups = None if self.data.groups is None else self.data.groups[self.some]
        errors = [
            own.score(regression(own.weights[self.some]).grouped(groups), self.some)
            for own in self.targets
        ]
        return pooled(errors)

    def linear(self) -> Solution:
        def score(metric: Metric) -> float:
            z = _affine(self.inputs.coordinates(metric, screened=True))
            return self._screen(functools.partial(Regression.linear, z))

        metric = min(self.metrics, key=score)
        z = _affine(self.inputs.coordinates(metric, screened=False))
        solved, weights = self._solve(functools.partial(Regression.linear, z))
        ridge = Ridge(jax.device_put(np.r_[weights[-1:] * z[0, -1], weights[:-1]]))
        return self._solution(self.inputs.embedding(metric), ridge, solved, f"{metric.name} metric")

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
        if applies_to(self.data):
            warped = Warped(self.data, self.targets, self.some, self.checked, self.work, refine)
            if warped.score < score(metric, smoothness, power):
                return self._solution(*warped.solved(self._anchors), "warped numbers")
        z = self.inputs.coordinates(metric, screened=False)
        anchors = z[self._anchors]

        @functools.cache
        def solution(power: float) -> tuple[list[Solved], np.ndarray]:
            shape = Matern(smoothness, _length(z, power))
            return self._solve(functools.partial(Regression.kernel, z, anchors, shape))

        power = _descend(lambda power: _error(solution(power)[0]), power, 1) if refine else power
        solved, weights = solution(power)
        ridge = Ridge.of_kernel(weights, anchors, Matern(smoothness, _length(z, power)))
        note = f"{metric.name} metric"
        note += f", {len(anchors)} anchors" if len(anchors) < len(z) else ""
        return self._solution(self.inputs.embedding(metric), ridge, solved, note)

    @property
    def _anchors(self) -> np.ndarray:
        """All the samples, or as many as the work allows."""
        count = len(self.data)
        if count**3 <= self.work:
            return np.arange(count)
        return spread(count, min(math.isqrt(int(self.work) // count), count // 2))

    def _solve(self, regression: Weighted) -> tuple[list[Solved], np.ndarray]:
        """Each target weighs the samples in its own way, and has its own penalty."""
        found = [
            own.solve(regression(own.weights).grouped(self.data.groups), self.checked)
            for own in self.targets
        ]
        return [solved for solved, _ in found], np.concatenate([own for _, own in found], axis=1)

    def _solution(
        self, embedding: AbstractEmbedding, body: AbstractSolved, solved: list[Solved], note: str
    ) -> Solution:
        head = JointHead.of([own.head for own in solved])
        network = CoordinateNetwork(embedding, body, head)
        shifts = [own.shifts for own in solved[: len(self.given.targets)]]
        return Solution(self.numbering.operator(network, self.given), _error(solved), note, shifts)


def _error(solved: Sequence[Solved]) -> float:
    return pooled([own.error for own in solved])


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
    return _fitted(data, order, ClosedForm.linear)


def kernel_operator(data: Pairs, *, order: int | None = None) -> Operator:
    """Kernel ridge regression with a Matérn 5/2 or 7/2 kernel, tuned by leaving out each group.

    Inputs are compared in L² (`order=0`) or in H¹ or H² (`order=1`, `order=2`); by default, in
    whichever does best. Inputs that are all numbers may instead each get a warp and a length of
    their own. Past 3000 samples a low-rank approximation keeps memory under 1 GB.
    """
    return _fitted(data, order, functools.partial(ClosedForm.kernel, refine=True))


def _fitted(data: Pairs, order: int | None, solve: Callable[[ClosedForm], Solution]) -> Operator:
    require_kind("data", data, Pairs, "`ux.Pairs(x, y)`")
    model = solve(ClosedForm(grouped(data)[0], order)).model
    return dataclasses.replace(model.having_seen(data), trained_on=recorded(data))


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
