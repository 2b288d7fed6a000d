import math

import equinox as eqx
import numpy as np
from jaxtyping import Array, Float, Int

from .._errors import InputError, require_positive
from .._frozen import AbstractFrozen
from ..spaces import Quantity
from ._pursuit import BrokenLine

# A stratum has its own quantile if this many of its scores are expected above that.
_IN_THE_TAIL = 4


class Bands(AbstractFrozen):
    """A split-conformal calibration: the shape of the errors, and how far samples exceeded it.

    The shape is `profile` times `factors`. These follow the prediction's size and slope at each
    place, by the two weights `by_place`, and each input's level: the logarithm of its expected
    error, which is the sum of the lines `by_input` at the result of `described_with`.

    `borders` divide the levels into strata, and `strata` says which stratum each of the
    rising `scores` came from.
    """

    profile: Float[Array, "..."]
    scores: Float[Array, " samples"]
    by_place: tuple[float, float] = eqx.field(static=True, default=(0.0, 0.0))
    by_input: tuple[BrokenLine, ...] = ()
    borders: tuple[float, ...] = eqx.field(static=True, default=())
    strata: Int[Array, " samples"] | None = None

    def levels_of(self, described: np.ndarray) -> Float[np.ndarray, " samples"]:
        return sum((line(described) for line in self.by_input), np.zeros(len(described)))

    def strata_of(self, levels: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.borders, levels)

    def factors(self, fields: np.ndarray, quantity: Quantity, levels: np.ndarray) -> np.ndarray:
        """What takes `profile` to the data's units, for these predictions."""
        factors = quantity.scaling.unit(fields, quantity.grid) * _by_sample(np.exp(levels), fields)
        if not any(self.by_place):
            return factors
        return factors * np.sqrt(
            1 + np.tensordot(self.by_place, local_squares(fields, quantity), 1)
        )

    def half_widths(
        self, coverage: float, fields: np.ndarray, quantity: Quantity, described: np.ndarray
    ) -> np.ndarray:
        """Around these predictions. A band holds a whole new function with at least this chance."""
        scores, levels = np.asarray(self.scores), self.levels_of(described_with(described, fields))
        multiples = np.full(len(fields), conformal_quantile(scores, coverage))
        if self.strata is not None:
            apart = [scores[np.asarray(self.strata) == i] for i in range(len(self.borders) + 1)]
            if min(map(len, apart)) * (1 - coverage) >= _IN_THE_TAIL:
                multiples = np.array([conformal_quantile(s, coverage) for s in apart])[
                    self.strata_of(levels)
                ]
        shape = self.factors(fields, quantity, levels) * np.asarray(self.profile)
        return np.broadcast_to(_by_sample(multiples, fields) * shape, fields.shape).astype(
            fields.dtype
        )


def conformal_quantile(scores: np.ndarray, coverage: float) -> float:
    """The least of some rising scores that a new one stays within, with this chance."""
    require_positive(coverage=coverage)
    if not coverage < 1:
        raise InputError(f"The coverage must lie between 0 and 1, such as 0.9; not {coverage}.")
    rank = math.ceil((len(scores) + 1) * coverage - 1e-9)
    if rank > len(scores):
        raise InputError(
            f"{len(scores)} calibration scores support a coverage of at most "
            f"{len(scores) / (len(scores) + 1):.3f}; calibrate on more samples."
        )
    return float(scores[rank - 1])


def _by_sample(numbers: np.ndarray, fields: np.ndarray) -> np.ndarray:
    return numbers.reshape(-1, *[1] * (fields.ndim - 1))


def local_squares(fields: np.ndarray, quantity: Quantity) -> Float[np.ndarray, "2 ..."]:
    """The squares of some fields, and of their changes from point to point, without units."""
    unit = quantity.scaling.unit(fields, quantity.grid)
    steps = (np.gradient(fields, axis=1 + i) for i in range(len(quantity.grid.axes)))
    slopes = sum((np.nan_to_num(step / np.where(unit, unit, 1)) ** 2 for step in steps), 0 * fields)
    return np.nan_to_num([(fields / np.where(unit, unit, 1)) ** 2, slopes])


def described_with(descriptors: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """The inputs' `Operator.descriptors`, then the mean and deviation of each prediction."""
    rows = np.nan_to_num(predictions.reshape(len(predictions), -1).astype(float))
    return np.c_[descriptors, rows.mean(axis=1), rows.std(axis=1)]
