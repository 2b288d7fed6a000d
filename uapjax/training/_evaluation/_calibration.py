"""Split-conformal error bands."""

import dataclasses
import warnings

import jax.numpy as jnp
import numpy as np

from ..._errors import InputError
from ...models import Bands, Operator
from ...spaces import Codebook, Pairs, Quantity, together
from ._evaluate import conformed, predictions

# Bands are nowhere narrower than this share of their mean width.
_NARROWEST = 0.1
# A gap can hide the largest error, so complete targets alone size the bands, given this many.
_COMPLETE = 20


def check_calibration(codebook: Codebook | None, count: int) -> None:
    if codebook is not None or count < 5:
        raise InputError("Bands need numerical targets, and at least 5 pairs to calibrate on.")


def calibrate(model: Operator, data: Pairs) -> Operator:
    """The model with split-conformal error bands, from pairs that it was not trained or chosen on.

    A fifth of the pairs gives the bands their shape along the function, and the rest their size.
    The guarantee holds for each quantity, for new pairs that are exchangeable with these.
    """
    data = conformed(model, data).loaded()
    check_calibration(model.codebook, len(data))
    for own, trained in zip(data.codomain.factors, model.codomain.factors, strict=True):
        if own.grid.axes != trained.grid.axes:
            raise InputError(f"Calibrate on targets at the training resolution, {trained.grid}.")
    targets = model.quantities(data.domain, data.codomain)[1]
    arrays = map(data.codomain.take, (predictions(model, data), data.y))
    return dataclasses.replace(model, bands=together(list(map(_bands, targets, *arrays))))


def _bands(quantity: Quantity, prediction: np.ndarray, truth: np.ndarray) -> Bands:
    space = quantity.space
    prediction, truth = space.to_field(prediction), space.to_field(truth)
    unit = quantity.scaling.unit(prediction, space.grid)
    errors = np.abs(prediction - truth) / np.where(unit == 0, 1, unit)
    shaping, sizing = errors[::5], np.delete(errors, np.s_[::5], axis=0)
    gaps = np.delete(np.isnan(truth) & ~np.isnan(prediction), np.s_[::5], axis=0)
    complete = ~gaps.reshape(len(gaps), -1).any(axis=1)
    if complete.sum() >= min(_COMPLETE, len(sizing)):
        sizing = sizing[complete]
    else:
        message = (
            "Most calibration targets have gaps, so the bands hold for values that are observed "
            "as these are, and less often for whole functions. Calibrate on whole targets."
        )
        warnings.warn(message, stacklevel=3)
    axes = space.grid.sample_axes
    seen = np.sum(~np.isnan(shaping), axes, keepdims=True)[0]
    profile = np.sqrt(np.nansum(shaping**2, axes, keepdims=True)[0] / np.maximum(seen, 1))
    profile = np.where(seen > 0, profile, profile.max())
    profile = np.maximum(profile, _NARROWEST * profile.mean() or 1.0)
    scores = np.sort(np.nanmax((sizing / profile).reshape(len(sizing), -1), axis=1))
    return Bands(jnp.asarray(profile), jnp.asarray(scores))
