"""The summary of one input quantity that a trained model keeps."""

import dataclasses
from typing import Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from ..._frozen import AbstractFrozen
from ..._host import Samples, parts, spread
from ...spaces import Domain, Quantity
from ._sketch import Sketch, mean_of_known

KINDS = (
    "values outside the training range",
    "values far from the usual ones",
    "shapes unlike any in training",
    "finer detail than in training",
    "values much smaller than in training",
)
RANGE, USUAL = 0, 1

_COMPONENTS, _SPANNING = 32, 512
# The share of the training samples that count as small, and what rounding may add to a range.
_SMALL, _ROUNDING = 0.05, 1e-6
# In deviations: variation this small is never unusual. Interpolation from another grid adds some.
_NEGLIGIBLE, _INTERPOLATED = 0.1, 0.2
# A limit is this factor above the largest score in training, and these deviations above the mean.
_MARGIN, _DEVIATIONS = 1.15, 4.5
# In half-widths of the training range, from its middle.
_WIDEST = 3.0
# Stands for infinity, which a model file refuses as a sign of failed training.
_UNBOUNDED = 1e30


class Seen(AbstractFrozen):
    """The range, the principal components and the detail of one quantity's training samples.

    All is standardised, but for the logarithms of each channel's least, small and median size.
    """

    middle: Float[np.ndarray, " channels"]
    reach: Float[np.ndarray, " channels"]
    mean: Float[np.ndarray, " values"]
    components: Float[np.ndarray, "values rank"]
    spreads: Float[np.ndarray, " rank"]
    log_sizes: Float[np.ndarray, "3 given"]
    limits: Float[np.ndarray, " kinds"]

    @classmethod
    def of(cls, samples: Samples, quantity: Quantity, trained: Domain) -> Self:
        """Each half of the samples is scored against the other, and the limits lie above that."""
        sketches = [Sketch.of(part, quantity, trained) for part in parts(samples)]
        sketch = Sketch(*map(np.concatenate, zip(*sketches, strict=True)))
        count, masked = len(sketch.values), quantity.space.masked
        whole = cls._unlimited(sketch)
        if count < 4:
            return dataclasses.replace(whole, limits=_floats(np.full(len(KINDS), np.inf)))
        halves = sketch.some(slice(count // 2)), sketch.some(slice(count // 2, None))
        across = zip(halves, halves[::-1], strict=True)
        found = np.concatenate([cls._unlimited(a)._measures(b, masked) for a, b in across])
        limits = [_limit(column[~np.isnan(column)]) for column in found.T]
        least = [_MARGIN, 1, _NEGLIGIBLE, _NEGLIGIBLE, 1]
        most = [_WIDEST, np.inf, np.inf, np.inf, 1]
        return dataclasses.replace(whole, limits=_floats(np.clip(limits, least, most)))

    @classmethod
    def _unlimited(cls, sketch: Sketch) -> Self:
        low, high = np.fmin.reduce(sketch.extremes[:, 0]), np.fmax.reduce(sketch.extremes[:, 1])
        rows = sketch.rows[spread(len(sketch.values), _SPANNING)].astype(float)
        mean = mean_of_known(rows, axis=0)
        components, spreads = _principal(np.nan_to_num(rows - mean))
        sizes = [_log_sizes(own) for own in sketch.sizes.T]
        middle, reach = np.nan_to_num([(low + high) / 2, (high - low) / 2])
        arrays = middle, reach, mean, components, spreads, np.transpose(sizes), np.ones(len(KINDS))
        return cls(*map(_floats, arrays))

    @property
    def sizes(self) -> Float[np.ndarray, "3 given"]:
        return np.exp(np.asarray(self.log_sizes, float))

    @property
    def constant(self) -> Bool[np.ndarray, " channels"]:
        """Which channels had one value throughout."""
        return np.asarray(self.reach) == 0

    @property
    def peak(self) -> float:
        """The greatest size of a standardised value."""
        return float(np.max(np.abs(self.middle) + np.maximum(self.reach, 1)))

    def scores(self, sketch: Sketch, masked: bool, interpolated: bool) -> np.ndarray:
        """For each sample and each of `KINDS`, a number that is above one if it is unusual."""
        limits = np.array(self.limits)
        if interpolated:
            limits[1:4] = np.hypot(
                limits[1:4], [limits[1], _INTERPOLATED + limits[2], 2 * limits[3]]
            )
        return np.fmax(self._measures(sketch, masked) / limits[None], 0)

    def coordinates(self, sketch: Sketch) -> Float[np.ndarray, "samples rank"]:
        """Along the principal components, with any gaps at the mean."""
        return np.nan_to_num(sketch.rows - np.asarray(self.mean)) @ np.asarray(self.components)

    def _measures(self, sketch: Sketch, masked: bool) -> Float[np.ndarray, "samples kinds"]:
        """NaN where gaps leave one unknown."""
        middle, reach, mean, components, spreads, (least, _, median) = map(
            np.asarray,
            (self.middle, self.reach, self.mean, self.components, self.spreads, self.sizes),
        )
        rows = np.nan_to_num(sketch.rows - mean) if masked else sketch.rows - mean
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            squares, count = (rows @ components) ** 2, rows.shape[1]
            within = squares @ spreads**-2 / max(len(spreads), 1)
            off = (np.einsum("ij,ij->i", rows, rows) - squares.sum(axis=1)) / count
            outside = np.abs(sketch.extremes - middle) / np.maximum(reach, 1)
            # Sizes that came near zero in training may come nearer.
            smallest = least * (least / median) / 2
            smaller = smallest / np.where(sketch.sizes > 0, sketch.sizes, np.inf)
            if smaller.shape == outside[:, 0].shape:
                # A parameter within its range is interpolated, however near it is to zero.
                is_number = sketch.extremes[:, 0] == sketch.extremes[:, 1]
                smaller[is_number & (outside[:, 0] <= 1 + _ROUNDING)] = 0
            measures = [
                np.fmax.reduce(outside.reshape(len(rows), -1), axis=1),
                np.sqrt(within),
                np.sqrt(np.maximum(off, 0)),
                sketch.detail(),
                np.fmax.reduce(smaller, axis=1),
            ]
        return np.stack(measures, axis=1)


def _log_sizes(sizes: np.ndarray) -> np.ndarray:
    """The least, a small and the median one. Only the least may be zero, unless all are."""
    if not (positive := sizes[sizes > 0]).size:
        return np.full(3, -np.inf)
    least, small, median = np.quantile(np.log(positive), [0, _SMALL, 0.5])
    # One blank sample is more likely a failed run than the low end of a range.
    return np.array([-np.inf if np.sum(sizes == 0) > 1 else least, small, median])


def _floats(values: np.ndarray) -> np.ndarray:
    """In the type of a model's other arrays, and finite as they are."""
    return np.clip(values, -_UNBOUNDED, _UNBOUNDED).astype(jnp.result_type(float))


def _principal(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The leading directions of centred rows, and the deviation along each, with a floor."""
    count, width = rows.shape
    wide = width > count
    values, vectors = np.linalg.eigh(rows @ rows.T if wide else rows.T @ rows)
    kept = np.flatnonzero(values > 1e-8 * count * width)[::-1][:_COMPONENTS]
    directions = rows.T @ vectors[:, kept] / np.sqrt(values[kept]) if wide else vectors[:, kept]
    return directions, np.sqrt(values[kept] / count + _NEGLIGIBLE**2 * width / max(len(kept), 1))


def _limit(scores: np.ndarray) -> float:
    """Few scores say little of their tail, so the limit is then further out."""
    if len(scores) < 4:
        return np.inf
    deviations = _DEVIATIONS * (1 + 8 / len(scores))
    return max(_MARGIN * scores.max(), scores.mean() + deviations * scores.std())
