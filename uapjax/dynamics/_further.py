"""A trained stepper, made ready to learn from other trajectories."""

import dataclasses
import functools

import numpy as np
from jaxtyping import Bool, PRNGKeyArray

from .._errors import InputError
from ..models import Corrected, Rewired, Wire, attention_operator, field_operator
from ._build import SURVEYED, Records, check_constraints, examples, openings, with_network
from ._conditions import FORCING, PARAMETERS
from ._known import Known, by_their_names
from ._rescaling import best_scaled, rate_errors
from ._start import check_conditions
from ._stepper import Stepper
from ._times import Clock
from ._windows import Windows

# The layers of a network that corrects another.
_DEPTH = 2


def clock_for(model: Stepper, found: Clock) -> Clock:
    """That of the model, after it has been trained on steps like these too."""
    if found.dt is None and model.step_range is None:
        return model.clock
    if model.dt is None and found.step_range is None:
        return found
    is_possible = model.clock.has_step_of(found)
    if model.step_range is not None and found.dt is not None:
        is_possible = model.clock.can_take(np.array(found.step_range or found.dt)).all()
    if not is_possible:
        raise InputError(
            f"This model steps by {model.clock}, but these trajectories by {found}. Give `times` "
            "with its steps, or fit a new model."
        )
    return model.clock


def trained_before(model: Stepper, data: Records) -> Bool[np.ndarray, " trajectories"]:
    """Which of the trajectories the model is known to have been trained on."""
    record, rows = model.trained_on, np.arange(len(data.x))
    if record is None or data.x.shape[1] <= model.history:
        return np.zeros(len(rows), bool)
    if len(given := data.conditions.parameters) > len(model.parameters):
        names = _names_among(model.parameters, list(given), PARAMETERS)
        own = {name: given[name] for name in names}
        data = data._replace(conditions=data.conditions._replace(parameters=own))
    return record.holds(openings(model, data, rows, record.wide))


def continued(
    model: Stepper, data: Records, training: Windows, fresh: Stepper, key: PRNGKeyArray
) -> Stepper:
    """The model on the data's grid. `fresh` has the data's own statistics, and no network.

    A parameter or a forcing that was constant before takes the new deviation, so that it can come
    to matter. If any is new, a second network learns a correction from all of them.
    """
    if data.space.masked != model.space.masked:
        which = "these trajectories have" if data.space.masked else "this model was trained with"
        raise InputError(f"Only {which} NaN for places outside the domain; fit a new model.")
    meshes, few = data.conditions.meshes, training.few(data.x, *SURVEYED)
    start = dataclasses.replace(
        model,
        space=data.space,
        constraints=fresh.constraints,
        parameters=_joined(model.parameters, fresh.parameters, PARAMETERS),
        forcing=_joined(model.forcing, fresh.forcing, FORCING),
        geometry=meshes and Known(meshes.quantity.space, meshes.quantity.scaling),
        dt=fresh.dt,
        outside=fresh.outside,
        scatter=None,
        bands=None,
    )
    check_conditions(start, data.conditions, (len(data.x), data.x.shape[1]), data.space.grid)
    if added := _added(model, start):
        start = dataclasses.replace(start, network=_rewired(model, start, data, few))
    start = best_scaled(start, fresh, data, few)
    if added:
        start = _with_correction(start, data, training, key)
    check_constraints(start, data, few)
    return start


def changes(model: object, start: Stepper) -> list[str]:
    """What to say of how the first model of a fit differs from any that it was given."""
    if not isinstance(model, Stepper):
        return []
    notes = [f"a correction learns what {own.space.name!r} does" for own in _added(model, start)]
    if (start.scaling, start.increments) != (model.scaling, model.increments):
        notes.append("the states are standardised with the new data's statistics")
    return notes


def _added(model: Stepper, start: Stepper) -> tuple[Known, ...]:
    return start.parameters[len(model.parameters) :] + start.forcing[len(model.forcing) :]


def _names_among(known: tuple[Known, ...], given: list[str], kind: str) -> list[str]:
    """Those of the model's quantities, among more. One that had no name is the first."""
    names = [own.space.name for own in known]
    if names == [kind] and kind not in given:
        return given[:1]
    if missing := [name for name in names if name not in given]:
        raise InputError(f"This model needs {', '.join(map(repr, missing))} among its `{kind}`.")
    return names


def _joined(known: tuple[Known, ...], found: tuple[Known, ...], kind: str) -> tuple[Known, ...]:
    """The model's quantities, then the new ones."""
    given, kept = {own.space.name: own for own in found}, []
    if len(found) <= len(known):
        return tuple(_adapted(old, new) for old, new in by_their_names(known, given, kind))
    for old, name in zip(known, _names_among(known, list(given), kind), strict=True):
        named = dataclasses.replace(old, space=dataclasses.replace(old.space, name=name))
        kept.append(_adapted(named, given.pop(name)))
    return (*kept, *given.values())


def _known_channels(model: Stepper) -> list[tuple]:
    """A label for each of the last channels of `Stepper.features`, from the known fields on."""
    parts = [((PARAMETERS, i), own) for i, own in enumerate(model.parameters)]
    for i, own in enumerate(model.forcing):
        parts += [((FORCING, i, frame), own) for frame in range(model.history + 1)]
    parts.sort(key=lambda part: not part[1].is_field)
    labels = [(*label, channel) for label, own in parts for channel in range(len(own.scaling.mean))]
    return labels + [("span", i) for i in range(model.history) if model.step_range]


def _rewired(model: Stepper, start: Stepper, data: Records, few: Windows) -> Rewired:
    """The model's network, which finds its own channels among the features of `start`."""
    old, new = _known_channels(model), _known_channels(start)
    leading = examples(start, data, few[:1])[0].shape[-1] - len(new)
    channels = [*range(leading), *(leading + new.index(label) for label in old)]
    wires = lambda channels: (tuple(Wire(0, channel, True) for channel in channels),)
    return Rewired(model.network, wires(channels), wires(range(model.space.channels)), (0,))


def _with_correction(
    start: Stepper, data: Records, training: Windows, key: PRNGKeyArray
) -> Stepper:
    preset = attention_operator if start.geometry else field_operator
    small = functools.partial(preset, depth=_DEPTH)
    correction = with_network(start, small, data, training, None, False, key).network
    sizes = (tuple(rate_errors(start, data, training.few(data.x, *SURVEYED)).tolist()),)
    network = Corrected(start.network, correction, sizes, (), (data.space.grid,))
    return dataclasses.replace(start, network=network)


def _adapted(old: Known, new: Known) -> Known:
    if old.space.channels != new.space.channels:
        raise InputError(
            f"{old.space.name!r} had {old.space.channels} channels or columns in training, and now "
            f"has {new.space.channels}. To add one, give a dictionary with the old one first."
        )
    deviations = old.scaling.deviation
    if old.scaling.scales == new.scaling.scales:
        shifts = np.array(new.scaling.mean) - np.array(old.scaling.mean)
        spreads = np.hypot(new.scaling.deviation, shifts)
        deviations = tuple(np.where(deviations, deviations, spreads).tolist())
    elif not all(deviations):
        return new
    space = old.space.on(new.space.grid) if old.is_field else old.space
    return Known(space, dataclasses.replace(old.scaling, deviation=deviations))
