"""Ridge regression in float64, diagonalised once so that leave-one-out tuning is nearly free."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int

from ..._host import eigh, product, spread, squared_distances
from ...models import Matern
from ._folds import Folds, Matrix

_PENALTIES = np.logspace(-12, 1.5, 28)
_SCORED_ROWS, _BLOCK, _ITERATIONS = 8192, 8192, 60
_ROUNDING = 3e-8
# However large they are, this many groups are scored.
_SCORED_GROUPS = 8


@dataclasses.dataclass(frozen=True)
class Regression:
    """The Gram matrix U diag(values) Uᵀ of the samples, whose rows are scaled by `root` weights.

    `back` takes the solution in that basis to one weight for each feature.
    """

    U: Matrix
    values: Float[np.ndarray, " rank"]
    back: Matrix
    root: Float[np.ndarray, "samples 1"]
    term: float = 1.0
    """The typical size of the features that a prediction sums."""
    groups: Int[np.ndarray, " samples"] | None = None
    """Samples of one group are left out together."""

    def grouped(self, groups: np.ndarray | None) -> Self:
        """A single group leaves nothing to predict it from, so then its samples count alone."""
        several = groups is not None and np.any(groups != groups[0])
        return dataclasses.replace(self, groups=groups if several else None)

    @classmethod
    def linear(cls, features: Matrix, weights: np.ndarray) -> Self:
        root = np.sqrt(weights, dtype=float)[:, None]
        rows = features * root
        if len(rows) > 2 * rows.shape[1]:
            return cls._tall(rows, np.eye(rows.shape[1]), root)
        values, U = eigh(product(rows, rows.T))
        return cls(U, np.maximum(values, 0), product(rows.T, U), root)

    @classmethod
    def graded(cls, features: Matrix, weights: np.ndarray) -> Self:
        """As `linear`, but slower, and with the digits that a Gram matrix would lose."""
        root = np.sqrt(weights, dtype=float)[:, None]
        U, sizes, directions = np.linalg.svd(features * root, full_matrices=False)
        return cls(U, sizes**2, directions.T * sizes, root)

    @classmethod
    def kernel(cls, z: Matrix, anchors: Matrix, kernel: Matern, weights: np.ndarray) -> Self:
        sizes = np.sum((anchors - anchors.mean(axis=0)) ** 2, axis=1)
        top = kernel.rate * float(sizes.max() + sizes.mean())
        term = min(kernel.series[4] * top**2, -kernel.series[2] * top)
        gram = lambda a, b: kernel(squared_distances(a, b))
        return cls.of_gram(z, anchors, gram, term, weights)

    @classmethod
    def of_gram(
        cls,
        z: Matrix,
        anchors: Matrix,
        gram: Callable[[Matrix, Matrix], Matrix],
        term: float,
        weights: np.ndarray,
    ) -> Self:
        """Exact if every sample is an anchor; otherwise Nyström's low-rank approximation."""
        root, among = np.sqrt(weights, dtype=float)[:, None], gram(anchors, anchors)
        if len(anchors) == len(z):
            values, U = eigh(root * among * root.T)
            return cls(U, np.maximum(values, 0), root * U, root, term)
        values, vectors = _leading(among)
        whiten, rows = vectors / np.sqrt(values), np.empty((len(z), len(values)))
        for i in range(0, len(z), _BLOCK):
            block = gram(z[i : i + _BLOCK], anchors)
            rows[i : i + _BLOCK] = product(root[i : i + _BLOCK] * block, whiten)
        return dataclasses.replace(cls._tall(rows, whiten, root), term=term)

    @classmethod
    def _tall(cls, rows: Matrix, back: Matrix, root: np.ndarray) -> Self:
        """Diagonalise through the small Gram matrix, overwriting `rows`."""
        values, vectors = _leading(product(rows.T, rows))
        for i in range(0, len(rows), _BLOCK):
            rows[i : i + _BLOCK, : len(values)] = product(
                rows[i : i + _BLOCK], vectors / np.sqrt(values)
            )
        return cls(rows[:, : len(values)], values, product(back, vectors * np.sqrt(values)), root)

    def tune(self, y: Matrix, observed: np.ndarray | None = None) -> tuple[float, float]:
        """The least leave-one-out squared error per sample, and the penalty that gives it.

        The error includes what float32 will add at prediction, which rules out huge weights.
        """
        y, folds = self.root * y, self._folds(self._scored())
        c, U, mask = self.U.T @ y, folds.U, 1 if observed is None else observed[folds.rows]
        outside = 0 if folds.complete else y[folds.rows] - U @ c
        sizes = np.sum(self.back**2, axis=0) * np.sum(c**2, axis=1)

        def score(penalty: float) -> float:
            left = penalty / (self.values + penalty)
            errors = folds.errors(outside + U @ (left[:, None] * c), left)
            rounding = (_ROUNDING * self.term) ** 2 * np.sum(sizes / (self.values + penalty) ** 2)
            return float(np.sum(mask * errors**2) / len(U) + rounding)

        # Every third penalty, then those around the best.
        penalties, score = (
            (_PENALTIES * self.values.sum() / len(y)).tolist(),
            functools.cache(score),
        )
        best = min(range(0, len(penalties), 3), key=lambda i: score(penalties[i]))
        return min((score(p), p) for p in penalties[max(best - 2, 0) : best + 3])

    def left_out(self, y: Matrix, penalty: float) -> Matrix:
        """What each sample would be predicted as, by the fit to all the other groups."""
        return y - self.residuals(y, penalty, np.arange(len(y)))[1]

    def residuals(self, y: Matrix, penalty: float, rows: np.ndarray) -> tuple[Matrix, Matrix]:
        """Those of some samples: in this fit, and in the fit to all the other groups."""
        y, folds, left = self.root * y, self._folds(rows), penalty / (self.values + penalty)
        c = self.U.T @ y
        outside = 0 if folds.complete else y[folds.rows] - folds.U @ c
        own = outside + folds.U @ (left[:, None] * c)
        order = np.argsort(folds.rows)
        wanted, root = order[np.searchsorted(folds.rows[order], rows)], self.root[rows]
        return own[wanted] / root, folds.errors(own, left)[wanted] / root

    def _folds(self, rows: np.ndarray) -> Folds:
        """The groups that these samples are in."""
        groups = np.arange(len(self.U)) if self.groups is None else self.groups
        return Folds(self.U, groups, np.flatnonzero(np.isin(groups, groups[rows])))

    def _scored(self) -> np.ndarray:
        """One sample of each group that tuning goes by."""
        firsts = np.arange(len(self.U))
        firsts = firsts if self.groups is None else np.unique(self.groups, return_index=True)[1]
        most = max(_SCORED_ROWS * len(firsts) // len(self.U), _SCORED_GROUPS)
        return firsts[spread(len(firsts), most)]

    def solve(self, y: Matrix, penalty: float) -> Float[np.ndarray, "features outputs"]:
        return self.back @ (self.U.T @ (self.root * y) / (self.values + penalty)[:, None])

    def completed(self, y: Matrix, observed: Bool[np.ndarray, "..."], penalty: float) -> Matrix:
        """y with its gaps set to the fit's own values, so that they have no say in the solution.

        That makes their residuals zero: a linear system per column, for conjugate gradients.
        """
        kept = (self.values / (self.values + penalty))[:, None]
        residual_at_gaps = lambda v: ~observed * (v - self.U @ (kept * (self.U.T @ v)))
        ratio = lambda a, b: a / np.where(b > 0, b, np.inf)
        change, residual = np.zeros_like(y), -residual_at_gaps(self.root * y)
        direction, size = residual, np.sum(residual**2, axis=0)
        for _ in range(_ITERATIONS):
            image = residual_at_gaps(direction)
            stride = ratio(size, np.sum(direction * image, axis=0))
            change, residual = change + stride * direction, residual - stride * image
            size, before = np.sum(residual**2, axis=0), size
            direction = residual + ratio(size, before) * direction
        return y + ratio(change, self.root)


def _leading(gram: Matrix) -> tuple[np.ndarray, Matrix]:
    values, vectors = eigh(gram)
    kept = values > 1e-12 * values[-1]
    return values[kept], vectors[:, kept]
