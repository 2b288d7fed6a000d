"""Whether the spread of draws is honest: is the true function like one more of them?"""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Self

import numpy as np
from jaxtyping import Float

from ..spaces import Space
from ..training import EnsembleScores

DRAWS = 32
_PRINTED_BINS = 11
# Kolmogorov's distance for n independent cases stays below this over √n, 95 times in 100.
_BY_CHANCE = 1.36
# A draw within this share of the range equals it, as on a boundary that never varies.
_ROUNDING = 1e-6


@dataclasses.dataclass(frozen=True)
class Calibration:
    """How one quantity's true values lie among the draws, over all cases and places."""

    coverage: float
    """How often a true value is in the draws' central 90% interval."""
    spread: float
    """The draws' standard deviation, in the data's units."""
    error: float
    """The root mean square error of their mean, which an honest spread equals."""
    ranks: tuple[float, ...]
    """The rank histogram: how often a true value has 0, 1, 2, … draws below it."""
    unevenness: float
    """The largest gap between the running sums of the ranks and those of a flat histogram."""
    by_chance: float
    """What chance can make of that gap, for this number of cases."""

    @classmethod
    def of(cls, scores: EnsembleScores, cases: float) -> Self:
        gaps = np.cumsum(np.array(scores.ranks) - 1 / len(scores.ranks))
        uneven, limit = float(np.abs(gaps).max()), _BY_CHANCE / cases**0.5
        return cls(scores.coverage, scores.spread, scores.error, scores.ranks, uneven, limit)

    def __str__(self) -> str:
        edges, sums = np.linspace(0, 1, len(self.ranks) + 1), np.cumsum([0, *self.ranks])
        bins = np.diff(np.interp(np.linspace(0, 1, _PRINTED_BINS + 1), edges, sums))
        verdict = "flat" if self.unevenness <= self.by_chance else "uneven, so the draws are off"
        return (
            f"90% intervals cover {self.coverage:.1%}; spread {self.spread:.3g} against error "
            f"{self.error:.3g}\n    ranks {' '.join(f'{share:.0%}' for share in bins)}: {verdict} "
            f"({self.unevenness:.2g}; chance gives up to {self.by_chance:.2g})"
        )


def lines(calibration: Mapping[str, Calibration]) -> list[str]:
    return [f"  {name}: {own}" for name, own in calibration.items()]


Scores = dict[str, EnsembleScores]


def scores_of(
    draws: Float[np.ndarray, "cases draws ..."],
    truth: np.ndarray,
    space: Space,
    weights: np.ndarray,
) -> Scores:
    """For each named quantity of `space`. `weights` are those of its points."""
    draws, truth, found = space.to_field(draws), space.to_field(truth), {}
    for name, channels in space.parts.items():
        own, real = draws[..., channels], truth[..., channels]
        shares = np.broadcast_to(weights[..., None], real.shape[1:]).ravel()
        own, real = own.reshape(*own.shape[:2], -1), real.reshape(len(real), -1)
        real = np.where(np.isnan(own[:, 0]), np.nan, real)  # outside the domain
        ties = np.abs(own - real[:, None]) <= _ROUNDING * (np.nanmax(own) - np.nanmin(own))
        found[name] = EnsembleScores.of(np.where(ties, real[:, None], own), real, shares)
    return found


def pooled(parts: Iterable[Scores]) -> Scores:
    parts = list(parts)
    return {name: EnsembleScores.pooled([part[name] for part in parts]) for name in parts[0]}
