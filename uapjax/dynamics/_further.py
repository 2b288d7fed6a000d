"""A trained stepper, made ready to learn from other trajectories."""

import dataclasses

import numpy as np
from jaxtyping import Bool

from .._errors import InputError
from ._build import SURVEYED, Records, check_constraints, openings
from ._conditions import FORCING, PARAMETERS
from ._known import Known, by_their_names
from ._start import check_conditions
from ._stepper import Stepper
from ._times import Clock
from ._windows import Windows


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
    return record.holds(openings(model, data, rows, record.wide))


def continued(model: Stepper, data: Records, training: Windows, fresh: Stepper) -> Stepper:
    """The model on the data's grid. `fresh` has the data's own statistics, and no network.

    The model keeps its scalings, and so its predictions. Only a parameter or a forcing that was
    constant before takes the new deviation, so that it can come to matter.
    """
    if data.space.masked != model.space.masked:
        which = "these trajectories have" if data.space.masked else "this model was trained with"
        raise InputError(f"Only {which} NaN for places outside the domain; fit a new model.")
    shape, conditions = (len(data.x), data.x.shape[1]), data.conditions
    check_conditions(model, conditions, shape, data.space.grid)

    def adapted(known: tuple[Known, ...], found: tuple[Known, ...], kind: str) -> tuple[Known, ...]:
        pairs = by_their_names(known, {own.space.name: own for own in found}, kind)
        return tuple(_adapted(old, new) for old, new in pairs)

    meshes = conditions.meshes
    model = dataclasses.replace(
        model,
        space=data.space,
        constraints=fresh.constraints,
        parameters=adapted(model.parameters, fresh.parameters, PARAMETERS),
        forcing=adapted(model.forcing, fresh.forcing, FORCING),
        geometry=meshes and Known(meshes.quantity.space, meshes.quantity.scaling),
        dt=fresh.dt,
        outside=fresh.outside,
        scatter=None,
        bands=None,
    )
    check_constraints(model, data, training.few(data.x, *SURVEYED))
    return model


def _adapted(old: Known, new: Known) -> Known:
    deviations = old.scaling.deviation
    if old.scaling.scales == new.scaling.scales:
        shifts = np.array(new.scaling.mean) - np.array(old.scaling.mean)
        spreads = np.hypot(new.scaling.deviation, shifts)
        deviations = tuple(np.where(deviations, deviations, spreads).tolist())
    elif not all(deviations):
        return new
    space = old.space.on(new.space.grid) if old.is_field else old.space
    return Known(space, dataclasses.replace(old.scaling, deviation=deviations))
