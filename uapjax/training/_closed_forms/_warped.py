"""The kernel operator for inputs that are a few numbers. Each target tunes a kernel of its own."""

import math
from collections.abc import Sequence

import jax
import numpy as np

from ..._host import spread
from ...embeddings import AbstractEmbedding, Joint, numbers
from ...heads import ChannelHead
from ...models import AbstractSolved, GaussianSeries, Matern, SideBySide, Warp, WarpedKernel
from ...spaces import Pairs
from ._folds import Matrix
from ._regression import Regression
from ._target import Solved, Target, pooled
from ._tuning import GAUSSIAN, Kernel, Tuner, left_out, unlikelihood

_MOST_NUMBERS, _FEWEST_SAMPLES = 24, 10
# Each channel has its own kernel, if there are at most this many in all and solving is quick.
_MOST_CHANNELS = 8
# A lone kernel is tuned on at most this many samples, and each of several on fewer.
_TUNED = 256
# Tuning on n samples takes about as long as this many solves on them.
_SOLVES = 1000
_OTHER_SMOOTHNESS = (0.5, 1.5, 3.5)
# A Gaussian series takes at most this many numbers, terms, and degrees in one number.
_SERIES_NUMBERS, _SERIES_TERMS, _SERIES_DEGREE = 3, 2048, 100


def applies_to(data: Pairs) -> bool:
    inputs = data.quantities[0]
    few = sum(own.channels for own in inputs) <= _MOST_NUMBERS
    return few and len(data) >= _FEWEST_SAMPLES and not any(own.grid.ndim for own in inputs)


class Warped:
    """Kernels that are tuned on `some` samples, and their leave-one-out `score` on those."""

    def __init__(
        self,
        data: Pairs,
        targets: Sequence[Target],
        some: np.ndarray,
        checked: np.ndarray,
        work: float,
        refine: bool,
    ) -> None:
        self.data, self.some, self.checked = data, some, checked
        self.z = np.concatenate(data.input_fields(), axis=1, dtype=float)
        self.exact = len(data) ** 3 <= work
        channels = sum(own.channels for own in data.quantities[1])
        apart = channels <= _MOST_CHANNELS and _MOST_CHANNELS * len(data) ** 3 <= work
        self.parts = [_channels(data, i, own) if apart else [own] for i, own in enumerate(targets)]
        most = min(_TUNED, math.cbrt(work / _SOLVES)) / math.sqrt(sum(map(len, self.parts)))
        most, unchecked = max(int(most), 4 * _FEWEST_SAMPLES), np.setdiff1d(some, checked)
        rows = unchecked if len(unchecked) >= most else some
        self.rows = rows[spread(len(rows), most)]
        tuned = [[self._tuned(part, refine) for part in own] for own in self.parts]
        self.kernels = [[kernel for _, kernel in own] for own in tuned]
        self.score = pooled([sum(score for score, _ in own) for own in tuned])

    def _tuner(self, part: Target, rows: np.ndarray) -> Tuner:
        return Tuner(self.z[rows], part.leading(rows), part.weights[rows])

    def _tuned(self, part: Target, refine: bool) -> tuple[float, Kernel]:
        tuner = self._tuner(part, self.rows)
        kernels = [first := tuner.started()]
        if refine:
            others = [*_OTHER_SMOOTHNESS]
            if self.exact and self.z.shape[1] <= _SERIES_NUMBERS:
                others.append(GAUSSIAN)
            kernels += [tuner.descended(first._replace(smoothness=s), unlikelihood) for s in others]
        score, best = min(((self._score(part, own), own) for own in kernels), key=_first)
        if refine:
            polished = tuner.descended(best, left_out)
            score, best = min((score, best), (self._score(part, polished), polished), key=_first)
        # As in Akaike's criterion, each setting that was tuned flatters the score.
        return score * math.exp(2 * len(best.settings) / tuner.evidence), best

    def _score(self, part: Target, kernel: Kernel) -> float:
        form, z = _Form(kernel, self.z), self.z[self.some]
        if not form.is_summable:
            return math.inf
        groups = None if self.data.groups is None else self.data.groups[self.some]
        regression = form.regression(z, z, part.weights[self.some])
        return part.score(regression.grouped(groups), self.some)

    def solved(self, anchors: np.ndarray) -> tuple[AbstractEmbedding, AbstractSolved, list[Solved]]:
        """On all the samples, of which these are the anchors."""
        bodies, targets = [], []
        for parts, kernels in zip(self.parts, self.kernels, strict=True):
            found = []
            for part, kernel in zip(parts, kernels, strict=True):
                blind = self._blind(part, kernel)
                judge = None if blind is None else self._regression(part, blind, anchors)
                regression = self._regression(part, kernel, anchors)
                solved, weights = part.solve(regression, self.checked, judge)
                found.append(solved)
                bodies.append(_Form(kernel, self.z).body(self.z[anchors], weights))
            targets.append(_joined(found))
        embedding = Joint.of([numbers(own.channels) for own in self.data.quantities[0]])
        return embedding, SideBySide(tuple(bodies)), targets

    def _regression(self, part: Target, kernel: Kernel, anchors: np.ndarray) -> Regression:
        regression = _Form(kernel, self.z).regression(self.z, self.z[anchors], part.weights)
        return regression.grouped(self.data.groups)

    def _blind(self, part: Target, kernel: Kernel) -> Kernel | None:
        """If `checked` samples had a say in this kernel, one like it that is tuned without them.

        Otherwise so many settings would flatter the errors that are reported on those samples.
        """
        rows = np.setdiff1d(self.rows, self.checked)
        if len(rows) in (0, len(self.rows)):
            return None
        tuner = self._tuner(part, rows)
        start = tuner.started()
        blind = tuner.descended(start._replace(smoothness=kernel.smoothness), unlikelihood)
        return blind if _Form(blind, self.z).is_summable else start


class _Form:
    """How a kernel is summed for inputs like `z`, so that float32 loses least."""

    def __init__(self, kernel: Kernel, z: Matrix) -> None:
        self.kernel, warped = kernel, kernel.warped(z)
        self.middle, reach = (warped.max(0) + warped.min(0)) / 2, np.ptp(warped, axis=0) / 2
        # The squares of a series' terms are Poisson probabilities, with a mean of reach².
        self.degrees = tuple(np.ceil(reach**2 + 8 * reach + 6).astype(int).tolist())
        terms = math.prod(degree + 1 for degree in self.degrees)
        is_short = terms <= _SERIES_TERMS and max(self.degrees) <= _SERIES_DEGREE
        self.is_summable = is_short or kernel.smoothness != GAUSSIAN

    def regression(self, z: Matrix, anchors: Matrix, weights: np.ndarray) -> Regression:
        if self.kernel.smoothness == GAUSSIAN:
            features = GaussianSeries.features(self.kernel.warped(z) - self.middle, self.degrees)
            return Regression.graded(features, weights)
        return Regression.of_gram(z, anchors, self.kernel, self._summed(anchors)[0], weights)

    def body(self, anchors: Matrix, weights: Matrix) -> AbstractSolved:
        kernel = self.kernel
        warp = Warp(*map(jax.device_put, (*kernel.warp, -self.middle)))
        if kernel.smoothness == GAUSSIAN:
            return GaussianSeries(warp, jax.device_put(weights), self.degrees)
        places = kernel.warped(anchors) - self.middle, anchors * kernel.slopes
        shape = kernel.smoothness, self._summed(anchors)[1]
        return WarpedKernel.of(warp, kernel.slopes, *places, weights, *shape)

    def _summed(self, anchors: Matrix) -> tuple[float, float]:
        """The size of the terms that a prediction sums, and the bend that makes it least."""
        kernel, matern = self.kernel, Matern(self.kernel.smoothness, 1.0)
        some = anchors[spread(len(anchors), 64)]
        squares = kernel.squares(some, some)
        linear = 1 + (some * kernel.slopes**2) @ some.T
        size = lambda bend: np.std(linear * (matern(squares) - 1 - bend * matern.rate * squares))
        return min((2 * float(size(bend)), bend) for bend in (0.0, matern.series[2]))


def _channels(data: Pairs, index: int, whole: Target) -> list[Target]:
    count = whole.y.shape[-1]
    return [Target(data, index, slice(i, i + 1)) for i in range(count)] if count > 1 else [whole]


def _joined(channels: Sequence[Solved]) -> Solved:
    if len(channels) == 1:
        return channels[0]
    head = ChannelHead(tuple(own.head for own in channels))
    shifts = np.concatenate([own.shifts for own in channels], axis=-1)
    return Solved(head, sum(own.error for own in channels), shifts)


def _first(pair: tuple[float, Kernel]) -> float:
    return pair[0]
