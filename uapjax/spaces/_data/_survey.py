"""Reading stored pairs once, for all that their checks, their scaling and `fit` need to know."""

from collections.abc import Sequence

import numpy as np

from ..._host import (
    FLAWS,
    Measure,
    Samples,
    Stored,
    fingerprinting,
    hashing,
    mapped,
    remembered,
    survey,
)
from .._mesh import Domain
from ._fills import extremes
from ._scaling import Scale, Scaling, moments
from ._space import Space

# With fewer points in a sample, its results would take a good part of the memory that it does.
_FEWEST_POINTS = 256


def survey_stored(given: Sequence[tuple[Space[Domain], Samples]]) -> None:
    """For the inputs and then the targets. It changes no result, and only saves later readings."""
    for place, (space, samples) in enumerate(given):
        if isinstance(samples, Stored) and space.grid.size >= _FEWEST_POINTS:
            hashes = hashing(), fingerprinting(seed=place)
            survey(samples, [FLAWS, extremes(space), _moments(space), *hashes])


def scaling_of(space: Space[Domain], samples: Samples, scales: tuple[Scale, ...]) -> Scaling:
    known = None if scales else remembered(samples, _moments(space))
    fields = mapped(space.to_field, samples)
    if known is None:
        return Scaling.of(fields, scales, space.grid)
    return Scaling.of_moments(known, fields.dtype)


def _moments(space: Space[Domain]) -> Measure:
    def of_each(samples: np.ndarray) -> np.ndarray:
        fields = space.to_field(samples)
        with np.errstate(invalid="ignore"):  # infinities are refused after the survey
            return moments(fields.reshape(len(fields), -1, fields.shape[-1]))

    return Measure(("moments", space.channel_layout), of_each)
