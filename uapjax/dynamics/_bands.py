"""Split-conformal bands for rollouts, with a width for each lead time."""

from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._errors import InputError
from .._frozen import AbstractFrozen
from ..models import conformal_quantile

# Lead times are stored in float32.
_ROUNDING = 1e-5
# A model file holds only finite numbers, so these scores stand for NaN and for infinity.
_NOT_OBSERVED, _OVERFLOW = -1.0, float(np.finfo(np.float32).max)


class LeadBands(AbstractFrozen):
    """The `scores` of some calibration rollouts at their `leads`, counted in the model's steps.

    A score is the largest error anywhere in a frame, over the entry of `units` for its channel.
    """

    scores: Float[Array, "rollouts steps"]
    leads: Float[Array, "rollouts steps"]
    units: tuple[float, ...] = eqx.field(static=True)

    @classmethod
    def of(cls, scores: np.ndarray, leads: np.ndarray, units: np.ndarray) -> Self:
        """A score is NaN for a frame of which nothing was observed, and may be infinite."""
        scores = np.where(np.isnan(scores), _NOT_OBSERVED, np.minimum(scores, _OVERFLOW))
        scores, leads = scores.astype(np.float32), leads.astype(np.float32)
        return cls(jnp.asarray(scores), jnp.asarray(leads), tuple(units.tolist()))

    def __str__(self) -> str:
        count, steps = self.scores.shape
        return (
            f"bands: from {count} rollouts of {steps} steps, for a coverage of up to "
            f"{100 * count // (count + 1)}%"
        )

    def multiples(self, coverage: float, leads: np.ndarray) -> np.ndarray:
        """The half widths at these lead times, over `units`."""
        wanted, places = np.unique(leads, return_inverse=True)
        scores = np.array(
            [
                _scores_at(wanted, own, row)
                for own, row in zip(np.asarray(self.leads), np.asarray(self.scores), strict=True)
            ]
        )
        if np.isnan(scores[:, -1]).all():
            raise InputError(
                f"The bands reach {float(np.max(self.leads)):g} steps ahead, not {wanted[-1]:g}. "
                "Take fewer steps, or calibrate on longer trajectories."
            )
        found = [conformal_quantile(np.sort(own[~np.isnan(own)]), coverage) for own in scores.T]
        return np.array(found)[places].reshape(leads.shape)


def _scores_at(wanted: np.ndarray, leads: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Interpolated between the frames that were observed, and NaN after the last."""
    observed, scores = scores != _NOT_OBSERVED, np.where(scores < _OVERFLOW, scores, np.inf)
    found = np.interp(wanted, leads[observed], scores[observed])
    return np.where(wanted <= leads[observed][-1] * (1 + _ROUNDING), found, np.nan)
