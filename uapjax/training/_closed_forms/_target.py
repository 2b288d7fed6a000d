"""One target of a closed form: its head, its samples' weights, and its part of the solution."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from ...heads import AbstractHead, PODHead
from ...spaces import Pairs, Quantity, single
from .._evaluation._errors import root_mean_squares
from ._regression import Regression

_VECTORS = 2048
# This many of the leading coefficients are scored in screening, and twice as many after it.
_SCORED = 48
# A target counts as no smaller than this share of the typical one, unless this share of all is.
_FLOOR = 0.1
# Targets weigh alike if the middle 80% of their sizes lie within this factor.
_ALIKE = 2


class Solved(NamedTuple):
    head: AbstractHead
    error: float
    """The leave-one-out squared error."""
    shifts: Float[np.ndarray, "checked *grid channels"]
    """How the outputs for some samples would change if their groups were left out."""


class Target:
    """One of the targets, or some of its channels."""

    def __init__(self, data: Pairs, index: int, channels: slice = slice(None)) -> None:
        quantity, given = data.quantities[1][index], data.targets[index]
        self.grid = single(quantity.space, "A closed form").grid
        self.y = quantity.fields(given[1])[:][..., channels]
        self.head = PODHead.of(self.y, self.grid, _VECTORS)
        self.coefficients = self.head.coefficients(self.y)
        # Tuning sees each channel as the reported error does.
        self.gains = quantity.scaling.gains[channels]
        self.scored = self.coefficients * self.gains[0]
        if np.ptp(self.gains):
            weighed = self.y * self.gains
            self.scored = PODHead.of(weighed, self.grid, 2 * _SCORED).coefficients(weighed)
        self.weights = data.weights * relative_weights(quantity, given[1][:])
        # Outside the domain any values will do, so only gaps need solving for.
        samples = data.zero_outside(index)
        self.observed = ~np.isnan(quantity.encode(samples[:])[..., channels])
        self.observed = self.observed.reshape(len(self.y), -1)

    def leading(self, some: np.ndarray) -> Float[np.ndarray, "some coefficients"]:
        """What screening scores, for some of the samples."""
        return self.scored[some, :_SCORED]

    def score(self, regression: Regression, some: np.ndarray) -> float:
        return regression.tune(self.leading(some))[0]

    def solve(
        self, regression: Regression, checked: np.ndarray, judge: Regression | None = None
    ) -> tuple[Solved, np.ndarray]:
        """With the weights that give the head's coefficients.

        Any `judge` stands in for the regression where the `checked` samples are left out.
        """
        head, coefficients, observed = self.head, self.coefficients, self.observed
        error, penalty = regression.tune(self.scored[:, : 2 * _SCORED])
        if not observed.all():
            mean = self.y.mean(axis=0)
            y = regression.completed((self.y - mean).reshape(len(observed), -1), observed, penalty)
            error, penalty = regression.tune(y * np.tile(self.gains, self.grid.size), observed)
            y = regression.completed(y, observed, penalty).reshape(self.y.shape)
            head = PODHead.of(np.concatenate([y, -y]) + mean, self.grid, _VECTORS)
            coefficients = head.coefficients(y + mean)
        shifts = self.y[:0]
        if len(checked):
            own, left_out = regression.residuals(coefficients, penalty, checked)
            if judge is not None:
                left_out = judge.residuals(coefficients, judge.tune(coefficients)[1], checked)[1]
            shifts = head.deviations(own - left_out)
        return Solved(head, error, shifts), regression.solve(coefficients, penalty)


def pooled(squared_errors: Sequence[float]) -> float:
    """Those of several targets, as the square of the mean error."""
    return float(np.mean(np.sqrt(squared_errors)) ** 2)


def relative_weights(quantity: Quantity, samples: np.ndarray) -> Float[np.ndarray, " samples"]:
    """1 / ‖target‖², with mean one, which makes least squares minimise the relative error.

    Numbers are judged by their RMSE, and errors on other scales are relative as they are. Among
    targets of like size, these weights would only favour those that noise has made small.
    """
    scaling = quantity.scaling
    if scaling.scales or not quantity.grid.ndim:
        return np.ones(len(samples))
    fields = quantity.space.to_field(samples) / np.array([d or np.inf for d in scaling.deviation])
    sizes = root_mean_squares(fields, np.repeat(quantity.grid.weights.ravel(), quantity.channels))
    small, large = np.quantile(np.nan_to_num(sizes), [_FLOOR, 1 - _FLOOR])
    if not sizes.any() or large < _ALIKE * small:
        return np.ones(len(samples))
    typical = np.sqrt(np.mean(sizes**2))
    floor = min(_FLOOR * typical, np.quantile(sizes[sizes > 0], _FLOOR))
    weights = (typical / np.where(sizes > 0, np.maximum(sizes, floor), typical)) ** 2
    return weights / weights.mean()
