"""Which scales a quantity could be fitted on, and their reference values."""

import math

import numpy as np
from jaxtyping import Float

from ..._errors import InputError
from ..._host import Samples, parts, spread, surveyed
from .._mesh import Domain
from ._scaling import Scale, sizes
from ._space import Space

Scales = tuple[Scale, ...]
"""One for each channel, or none if all are linear."""

# Values span decades if their 95th percentile is this many times their 5th.
_DECADES = 100
# With more zeros than this share, small values are not the low end of a range but a kind apart.
_MOST_ZEROS = 0.1
_FEWEST_SAMPLES, _MOST_SAMPLES = 10, 1000


def stated_scales(kind: str, samples: Samples, space: Space[Domain]) -> Scales:
    """The scale that a user asked for, on every channel."""
    if Scale(kind).kind == "linear":
        return ()
    if kind == "size" and not space.grid.ndim:
        raise InputError(f"{space.name!r} is not a function, so use the 'log' or 'asinh' scale.")
    if kind == "log" and not _one_sign(samples, space).all():
        raise InputError(
            f"{space.name!r} has zeros or both signs, so it has no logarithm; use the 'asinh' or "
            "'size' scale."
        )
    fields = _some_fields(samples, space)
    return tuple(_scale(kind, fields[..., i], space.grid) for i in range(space.channels))


def candidate_scales(samples: Samples, space: Space[Domain]) -> list[Scales]:
    """The scales that are worth trying beside the linear one; none for most data."""
    if len(samples) < _FEWEST_SAMPLES:
        return []
    fields, grid = _some_fields(samples, space), space.grid
    channels = [fields[..., i] for i in range(space.channels)]
    by_size = np.array([_spans_decades(sizes(u, grid).reshape(len(u), 1)) for u in channels])
    by_value = np.array([_spans_decades(_some_places(u)) for u in channels])
    logarithmic = by_size | by_value
    if logarithmic.any():
        logarithmic &= _one_sign(samples, space) & (not space.complex)
    signed = "size" if grid.ndim else "asinh"
    without_logs: np.ndarray = np.where(by_size, signed, "linear")
    options: list[np.ndarray] = [np.where(logarithmic, "log", without_logs)]
    if grid.ndim:
        options.append(without_logs)
    if grid.axes:  # zeros, as on a boundary, are all that keeps these from a logarithm
        unsigned = np.array([not ((u < 0).any() and (u > 0).any()) for u in channels])
        options.append(np.where(by_value & unsigned & ~logarithmic, "asinh", options[0]))
    return [
        tuple(_scale(kind, u, grid) for kind, u in zip(kinds, channels, strict=True))
        for kinds in dict.fromkeys(tuple(option.tolist()) for option in options)
        if set(kinds) != {"linear"}
    ]


def scales_of_numbers(samples: Samples, space: Space) -> Scales:
    """The "asinh" scale, which takes any later value, for those numbers that span decades."""
    columns = _some_fields(samples, space).T
    kinds = ["asinh" if _spans_decades(np.abs(u)[:, None]) else "linear" for u in columns]
    scales = tuple(_scale(kind, u, space.grid) for kind, u in zip(kinds, columns, strict=True))
    return scales if "asinh" in kinds else ()


def _some_fields(samples: Samples, space: Space[Domain]) -> np.ndarray:
    return space.to_field(samples[surveyed(samples, fewest=32, most=_MOST_SAMPLES)])


def _some_places(u: np.ndarray) -> Float[np.ndarray, "samples places"]:
    rows = u.reshape(len(u), -1)
    return np.abs(rows[:, spread(rows.shape[1], 15)])


def _spans_decades(magnitudes: Float[np.ndarray, "samples places"]) -> bool:
    """Whether, at most places, these differ by decades from sample to sample."""
    spans = []
    for column in magnitudes.T:
        positive = column[column > 0]
        if len(positive) < max(_FEWEST_SAMPLES, (1 - _MOST_ZEROS) * np.sum(column >= 0)):
            spans.append(False)
            continue
        low, high = np.quantile(positive, [0.05, 0.95])
        spans.append(high / _DECADES > low)
    return bool(np.mean(spans) > 0.5)


def _one_sign(samples: Samples, space: Space[Domain]) -> np.ndarray:
    """For each channel, whether all of its values are positive or all are negative."""
    positive = negative = np.ones(space.channels, bool)
    for part in parts(samples):
        rows = space.to_field(part).reshape(-1, space.channels)
        positive, negative = positive & ~(rows <= 0).any(0), negative & ~(rows >= 0).any(0)
    return positive | negative


def _scale(kind: str, u: np.ndarray, grid: Domain) -> Scale:
    magnitudes = sizes(u, grid) if kind == "size" else np.abs(u)
    magnitudes = magnitudes[magnitudes > 0]
    if kind == "linear" or not magnitudes.size:
        return Scale()
    if kind == "log":
        largest, typical = float(np.nanmax(u)), float(np.median(magnitudes))
        return Scale(kind, math.copysign(typical, largest))
    return Scale(kind, float(np.quantile(magnitudes, 0.05)))
