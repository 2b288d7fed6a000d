"""Choosing a scale for each quantity that spans decades, by how well quick regressions do on it."""

import functools
import itertools

import numpy as np

from ..._host import spread
from ...models import Matern, Numbering
from ...spaces import Pairs, Quantity, Scales, candidate_scales
from .._closed_forms._regression import Regression
from .._closed_forms._target import relative_weights
from .._evaluation._errors import root_mean_squares

_SAMPLES, _PLACES = 200, 512
# Kernel lengths to try, in typical distances between inputs.
_LENGTHS = (1, 8)
# The factor by which a scale must lower the error. A target's changes which mean is learned from
# noisy data, and a field's may refuse later inputs, so both need more reason than a number's.
_NEEDED_FOR_TARGET, _NEEDED_FOR_FIELD, _NEEDED_FOR_NUMBER = 1.5, 1.1, 1.0
# With more combinations than this, one quantity is changed at a time.
_MOST_COMBINATIONS = 16
# Below this error, rounding decides.
_EXACT = 1e-5


def suited(data: Pairs, kinds: tuple[str, ...] = ("linear", "kernel"), sizes: bool = True) -> Pairs:
    """The pairs, with a scale chosen for each quantity that spans decades and has none stated.

    The choice is by the leave-one-out error of the best of these `kinds` of regression. Without
    `sizes`, the "size" scale is not considered, which keeps the number of channels.
    """
    options = [_options(data, i, sizes) for i in range(len(data.scales))]
    if all(len(own) == 1 for own in options):
        return data
    some = data.loaded(_SAMPLES)
    if Numbering.of(some) is None:  # no regression applies, so take each quantity's first guess
        return data.replace(scales=[own[min(1, len(own) - 1)] for own in options])
    cost = functools.cache(lambda scales: _cost(some.replace(scales=list(scales)), kinds))
    if np.prod([len(own) for own in options]) <= _MOST_COMBINATIONS:
        return data.replace(scales=list(min(itertools.product(*options), key=cost)))
    starts = [tuple(own[min(k, len(own) - 1)] for own in options) for k in range(3)]
    best = min(starts, key=cost)
    for i, own in enumerate(options):
        best = min(((*best[:i], scales, *best[i + 1 :]) for scales in own), key=cost)
    return data.replace(scales=list(best))


def _options(data: Pairs, i: int, sizes: bool) -> list[Scales]:
    (space, samples), stated = (data.inputs + data.targets)[i], data.scales[i]
    is_input = i < len(data.inputs)
    coded = (data.embedding if is_input else data.codebook) is not None
    if stated is not None or coded or (is_input and space.mesh):
        return [stated or ()]
    found = candidate_scales(samples, space)
    return [(), *(s for s in found if sizes or all(scale.kind != "size" for scale in s))]


def _cost(data: Pairs, kinds: tuple[str, ...]) -> float:
    """The logarithm of the error, plus what each scale that is not linear must make up for."""
    data = Numbering.required(data).pairs(data)
    inputs, targets = data.quantities
    z = np.concatenate([_rows(q, x[:]) for q, (_, x) in zip(inputs, data.inputs, strict=True)], 1)
    distance = np.sqrt(2 * z.var(axis=0).sum()) or 1
    cost = sum(_needed(quantity) for quantity in inputs + targets if quantity.scaling.scales)
    for quantity, (_, y) in zip(targets, data.targets, strict=True):
        weights = np.maximum(data.weights * relative_weights(quantity, y[:]), 1e-12)
        regressions = []
        if "linear" in kinds:
            regressions.append(Regression.linear(np.c_[z, np.full(len(z), 3 * distance)], weights))
        if "kernel" in kinds:
            kernels = (Matern(2.5, length * distance) for length in _LENGTHS)
            regressions += [Regression.kernel(z, z, kernel, weights) for kernel in kernels]
        errors = [_error(own.grouped(data.groups), quantity, y[:]) for own in regressions]
        cost += np.log(max(min(errors), _EXACT))
    return float(cost)


def _needed(quantity: Quantity) -> float:
    if not quantity.is_input:
        return np.log(_NEEDED_FOR_TARGET)
    return np.log(_NEEDED_FOR_FIELD if quantity.grid.ndim else _NEEDED_FOR_NUMBER)


def _places(fields: np.ndarray) -> np.ndarray:
    """Fields at some of their points, as (samples, places, channels)."""
    flat = fields.reshape(len(fields), -1, fields.shape[-1])
    return flat[:, spread(flat.shape[1], _PLACES)].astype(float)


def _rows(quantity: Quantity, samples: np.ndarray) -> np.ndarray:
    fields = np.nan_to_num(_places(quantity.encode_checked(samples)))
    return (fields - fields.mean(axis=0)).reshape(len(fields), -1) / np.sqrt(fields.shape[1])


def _error(regression: Regression, quantity: Quantity, samples: np.ndarray) -> float:
    """The mean relative error over channels; for numbers, balanced against the RMSE."""
    encoded, truth = (
        _places(quantity.encode_checked(samples)),
        _places(quantity.space.to_field(samples)),
    )
    filled = np.nan_to_num(encoded)
    mean = filled.mean(axis=0)
    rows = (filled - mean).reshape(len(filled), -1)
    guess = regression.left_out(rows, regression.tune(rows)[1]).reshape(filled.shape) + mean
    errors = []
    with np.errstate(all="ignore"):
        difference = np.nan_to_num(quantity.scaling.decode(guess), nan=np.inf) - truth
        for wrong, right in zip(*(np.moveaxis(u, -1, 0) for u in (difference, truth)), strict=True):
            error, size = (root_mean_squares(u, np.ones(u.shape[1])) for u in (wrong, right))
            if not (seen := size > 0).any():
                continue
            relative = np.mean(error[seen] / np.maximum(size[seen], np.quantile(size[seen], 0.1)))
            pooled = np.linalg.norm(error[seen]) / np.linalg.norm(size[seen])
            errors.append(relative if quantity.grid.ndim else np.sqrt(relative * pooled))
    return float(np.nan_to_num(np.mean(errors or [0]), nan=np.inf))
