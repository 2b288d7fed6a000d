"""Scores of ensembles: several draws for each case, beside the one value that occurred."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np
from jaxtyping import Float

from ..._errors import InputError

_COVERAGE = 0.9


@dataclasses.dataclass(frozen=True)
class EnsembleScores:
    """Means over cases and places, in the data's units.

    If the truth is like one more member, `spread` equals `error`, the `ranks` are flat and
    `coverage` is 0.9, for any number of members.
    """

    crps: float
    """The continuous ranked probability score, in the fair form that no ensemble size biases."""
    spread: float
    """The members' root mean variance, times (M + 1) / M under the root for M members."""
    error: float
    """The root mean square error of the members' mean."""
    ranks: tuple[float, ...]
    """How often the truth has 0, 1, … M members below it."""
    coverage: float
    """How often the truth is in the central 90% of the ranks."""
    weight: float
    """The sum of the weights of the values that were scored."""

    @classmethod
    def of(
        cls,
        members: Float[np.ndarray, "cases members values"],
        truth: Float[np.ndarray, "cases values"],
        weights: np.ndarray | float = 1.0,
    ) -> Self:
        """`weights` broadcast to the truth. Values that are NaN in it are left out."""
        count = members.shape[1]
        if count < 2:
            raise InputError(f"An ensemble's scores need at least 2 members, not {count}.")
        observed = ~np.isnan(truth)
        weights = np.broadcast_to(weights, truth.shape)[observed].astype(float)
        errors = np.moveaxis(members, 1, -1)[observed] - truth[observed][:, None].astype(float)
        errors.sort(axis=1)
        weight = float(weights.sum())
        shares = weights / (weight or 1)
        # Half the mean distance between two members, from their order.
        apart = errors @ (2 * np.arange(count) - count + 1) / (count * (count - 1))
        variance = shares @ errors.var(axis=1, ddof=1) * (count + 1) / count
        ranks = _ranks(errors, shares)
        return cls(
            crps=float(shares @ (np.abs(errors).mean(axis=1) - apart)),
            spread=float(np.sqrt(variance)),
            error=float(np.sqrt(shares @ errors.mean(axis=1) ** 2)),
            ranks=tuple(ranks.tolist()),
            coverage=_coverage(ranks),
            weight=weight,
        )

    @classmethod
    def pooled(cls, parts: Sequence[Self]) -> Self:
        """The scores of all the cases of these parts together."""
        weight = sum(part.weight for part in parts)
        shares = np.array([part.weight for part in parts]) / (weight or 1)
        ranks = shares @ np.array([part.ranks for part in parts])
        return cls(
            crps=float(shares @ [part.crps for part in parts]),
            spread=float(np.sqrt(shares @ [part.spread**2 for part in parts])),
            error=float(np.sqrt(shares @ [part.error**2 for part in parts])),
            ranks=tuple(ranks.tolist()),
            coverage=_coverage(ranks),
            weight=weight,
        )

    @property
    def spread_over_error(self) -> float:
        """Below 1, the ensemble is too sure of itself."""
        return self.spread / self.error if self.error else float("nan")


def _ranks(errors: Float[np.ndarray, "values members"], shares: np.ndarray) -> np.ndarray:
    """A truth that equals some members counts alike for each rank that it could have."""
    lowest, highest = (errors < 0).sum(axis=1), (errors <= 0).sum(axis=1)
    each, bins = shares / (highest - lowest + 1), errors.shape[1] + 2
    changes = np.bincount(lowest, each, bins) - np.bincount(highest + 1, each, bins)
    return np.cumsum(changes)[:-1].clip(0).astype(float)


def _coverage(ranks: np.ndarray) -> float:
    edges, below = np.linspace(0, 1, len(ranks) + 1), np.r_[0, np.cumsum(ranks)]
    lower, upper = np.interp([(1 - _COVERAGE) / 2, (1 + _COVERAGE) / 2], edges, below)
    return float(upper - lower)
