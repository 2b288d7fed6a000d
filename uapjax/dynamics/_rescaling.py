"""Whether a trained stepper does better on new data with its own statistics, or with the data's."""

import dataclasses

import numpy as np
from jaxtyping import Array, Float

from .._host import on_devices
from ..models import AbstractNetwork
from ..spaces import Domain, Scaling
from ._build import Records, examples
from ._known import Known
from ._stepper import Stepper
from ._windows import Windows

# Scalings are compared on this many steps.
_COMPARED = 32
# To replace any of the model's statistics, the new data's must lower the error by this factor.
_CLEAR_GAIN = 1.25


def best_scaled(model: Stepper, fresh: Stepper, data: Records, few: Windows) -> Stepper:
    """`fresh` has the data's statistics. They serve data in other units, or with larger steps."""
    some = few[np.unique(np.linspace(0, len(few) - 1, _COMPARED).astype(int))]
    states = {"scaling": _if_unlike(model.scaling, fresh.scaling)}
    known = {
        "parameters": _renewed(model.parameters, fresh.parameters),
        "forcing": _renewed(model.forcing, fresh.forcing),
    }
    steps = {"increments": _if_unlike(model.increments, fresh.increments)}
    options = [states, known, states | known, states | known | steps]
    best, least = model, _error(model, data, some)
    for changes in options:
        other = dataclasses.replace(model, **changes)
        if _CLEAR_GAIN * (error := _error(other, data, some)) < least:
            best, least = other, error
    return best


def rate_errors(model: Stepper, data: Records, windows: Windows) -> Float[np.ndarray, " channels"]:
    """The RMSE of the network's own outputs."""
    (features, rates), grid = examples(model, data, windows), data.space.grid
    found = on_devices(_rates, np.asarray(features), model.network.chunk(grid), model.network, grid)
    errors = np.reshape(found - np.asarray(rates), (-1, model.space.channels))
    return np.sqrt(np.nanmean(errors**2, axis=0, dtype=float))


def _rates(features: Array, network: AbstractNetwork, grid: Domain) -> Array:
    return network.batch(features, grid, grid)


def _error(model: Stepper, data: Records, windows: Windows) -> float:
    """The geometric mean, over the channels that move, of a step's RMSE in the data's units."""
    units = np.multiply(model.increments.deviation, model.scaling.deviation)
    errors = (rate_errors(model, data, windows) * units)[units > 0]
    return float(np.exp(np.log(errors + 1e-300).sum() / max(len(errors), 1)))


def _if_unlike(old: Scaling, new: Scaling) -> Scaling:
    """The new one if a deviation has doubled or halved, or a mean has moved by one deviation."""
    if old.scales != new.scales:  # whose statistics cannot be compared
        return new
    narrow, wide = np.sort([old.deviation, new.deviation], axis=0)
    shifts = np.abs(np.subtract(new.mean, old.mean))
    return new if np.any((wide > 2 * narrow) | (shifts > wide)) else old


def _renewed(known: tuple[Known, ...], found: tuple[Known, ...]) -> tuple[Known, ...]:
    """With the data's statistics, for those that vary in it."""
    named = {own.space.name: own.scaling for own in found}
    renewed = []
    for own in known:
        scaling = named.get(own.space.name, found[0].scaling)  # one alone needs no name
        if len(scaling.mean) == len(own.scaling.mean) and all(scaling.deviation):
            own = dataclasses.replace(own, scaling=_if_unlike(own.scaling, scaling))
        renewed.append(own)
    return tuple(renewed)
