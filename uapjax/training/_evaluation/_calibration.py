"""Split-conformal error bands."""

import dataclasses
import itertools
import warnings

import jax
import jax.numpy as jnp
import numpy as np

from ..._errors import InputError
from ...models import Bands, Operator, described_with, local_squares, pursuit
from ...spaces import Codebook, Pairs, Quantity, together
from .._selection._groups import independent
from ._evaluate import conformed, predictions
from ._trained_on import unseen

# The fewest independent pairs that give bands a shape and a size.
_FEWEST = 5
# Bands are nowhere narrower than this share of their mean width.
_NARROWEST = 0.1
# A gap can hide the largest error, so complete targets alone size the bands, given this many.
_COMPLETE = 20
# With this many pairs, the width follows each input and its prediction.
_ADAPTIVE = 60
# Inputs are sorted by their expected error into this many strata, each calibrated by itself.
_STRATA = 3
# The weights tried for a prediction's size and slope, in units of their mean squares.
_WEIGHTS = (0.0, 0.3, 3.0, 30.0)
# A dependence is kept if it narrows the bands by about this share.
_WORTHWHILE = 0.02


def calibration_pairs(data: Pairs, codebook: Codebook | None) -> Pairs:
    """One pair of each group, or a refusal if those cannot give bands."""
    if codebook is not None:
        raise InputError("Bands need numerical targets, and these are classes or codewords.")
    chosen = independent(data) if len(data) else data
    _check_count(len(data), len(chosen))
    return chosen


def _check_count(pairs: int, groups: int) -> None:
    if groups >= _FEWEST:
        return
    cause = f"there are {pairs}"
    if groups < pairs:
        cause = (
            f"these {pairs} form only {groups} groups, such as repeats of one subject, and a "
            "group counts once"
        )
    raise InputError(
        f"Bands need at least {_FEWEST} pairs to calibrate on, but {cause}. Calibrate on more, or "
        "on a larger share."
    )


def calibrate(model: Operator, data: Pairs) -> Operator:
    """The model with split-conformal error bands, from pairs that it was not trained or chosen on.

    A fifth of the pairs gives the bands their shape along the function, and the rest their size.
    Of 60 or more, two fifths go to the shape, which then depends on the input too.
    The guarantee holds for each quantity, for new pairs that are exchangeable with these.
    """
    data = unseen(model, conformed(model, data), "calibrate")
    data = calibration_pairs(data, model.codebook).loaded()
    for own, trained in zip(data.codomain.factors, model.codomain.factors, strict=True):
        if own.grid.axes != trained.grid.axes:
            raise InputError(f"Calibrate on targets at the training resolution, {trained.grid}.")
    targets = model.quantities(data.domain, data.codomain)[1]
    arrays = map(data.codomain.take, (predictions(model, data), data.y))
    model = model if model.seen else model.having_seen(data)
    described = model.descriptors(data.x)
    given = zip(targets, *arrays, strict=True)
    bands = [_bands(own, guess, truth, described) for own, guess, truth in given]
    return dataclasses.replace(model, bands=together(bands))


def _bands(
    quantity: Quantity, prediction: np.ndarray, truth: np.ndarray, described: np.ndarray
) -> Bands:
    prediction, truth = quantity.space.to_field(prediction), quantity.space.to_field(truth)
    observed = ~np.isnan(truth).reshape(len(truth), -1).all(axis=1)
    count = int(observed.sum())
    _check_count(count, count)
    prediction, truth = prediction[observed], truth[observed]
    described = described_with(described[observed], prediction)

    def errors(bands: Bands) -> np.ndarray:
        factors = bands.factors(prediction, quantity, bands.levels_of(described))
        return np.abs(prediction - truth) / np.where(factors == 0, 1, factors)

    adaptive, axes = len(truth) >= _ADAPTIVE, quantity.grid.sample_axes
    shaping = np.isin(np.arange(len(truth)) % 5, (0, 2) if adaptive else 0)
    bands = Bands(jnp.ones(()), jnp.ones(0))
    if adaptive:
        squares = local_squares(prediction[shaping], quantity)
        bands = dataclasses.replace(
            bands, by_place=_by_place(errors(bands)[shaping], squares, axes)
        )
        shaped = errors(bands)[shaping]
        bands = _by_input(bands, shaped / _profile(shaped, axes), described[shaping])
    found = errors(bands)
    profile = _profile(found[shaping], axes)
    sizing = _sizing(np.isnan(truth) & ~np.isnan(prediction), ~shaping)
    scores = np.nanmax((found[sizing] / profile).reshape(sizing.sum(), -1), axis=1)
    order, strata = np.argsort(scores), bands.strata_of(bands.levels_of(described))
    return dataclasses.replace(
        bands,
        profile=jax.device_put(profile),
        scores=jax.device_put(scores[order]),
        strata=jax.device_put(strata[sizing][order]) if bands.by_input else None,
    )


def _profile(errors: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    """The root mean square error at each place."""
    seen = np.sum(~np.isnan(errors), axes, keepdims=True)[0]
    profile = np.sqrt(np.nansum(errors**2, axes, keepdims=True)[0] / np.maximum(seen, 1))
    profile = np.where(seen > 0, profile, profile.max())
    return np.maximum(profile, _NARROWEST * profile.mean() or 1.0)


def _sizes(errors: np.ndarray) -> np.ndarray:
    """The root mean square error of each sample."""
    sizes = np.sqrt(np.nanmean(errors.reshape(len(errors), -1) ** 2, axis=1))
    return np.maximum(sizes, _NARROWEST * np.median(sizes) or 1.0)


def _by_place(errors: np.ndarray, squares: np.ndarray, axes: tuple) -> tuple[float, float]:
    """The weights that make Gaussian errors likeliest, with each sample at its own size."""
    units = np.array([1 / (own.mean() or np.inf) for own in squares])

    def log_width(weights: tuple[float, float]) -> float:
        factors = np.sqrt(1 + np.tensordot(units * weights, squares, 1))
        widths = factors * _profile(errors / factors, axes)
        widths = widths * _sizes(errors / widths).reshape(-1, *[1] * (errors.ndim - 1))
        return np.log(widths[~np.isnan(errors)]).mean() + _WORTHWHILE * np.count_nonzero(weights)

    size, slope = (units * min(itertools.product(_WEIGHTS, _WEIGHTS), key=log_width)).tolist()
    return size, slope


def _by_input(bands: Bands, errors: np.ndarray, described: np.ndarray) -> Bands:
    """With a model of the logarithm of each sample's error, if that can be predicted."""
    bands = dataclasses.replace(bands, by_input=pursuit(described, np.log(_sizes(errors))))
    borders = np.quantile(bands.levels_of(described), np.arange(1, _STRATA) / _STRATA)
    return dataclasses.replace(bands, borders=tuple(borders.tolist()))


def _sizing(gaps: np.ndarray, left: np.ndarray) -> np.ndarray:
    """Which of the samples that are `left` are to size the bands."""
    complete = left & ~gaps.reshape(len(gaps), -1).any(axis=1)
    if complete.sum() >= min(_COMPLETE, left.sum()):
        return complete
    message = (
        "Most calibration targets have gaps, so the bands hold for values that are observed "
        "as these are, and less often for whole functions. Calibrate on whole targets."
    )
    warnings.warn(message, stacklevel=5)
    return left
