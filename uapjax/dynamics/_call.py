"""One step of one sample, which is pure if its arguments are traced and checked if not."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jaxtyping import Array, PRNGKeyArray

from .._errors import InputError, require_kind
from .._host import as_inexact
from .._types import Numbers
from ..spaces import (
    Domain,
    Geometry,
    Grid,
    Space,
    blanked,
)
from ._conditions import FORCING, PARAMETERS, Conditions, by_name
from ._known import Drive
from ._rollout import check_bounded, check_ensemble
from ._start import (
    check_conditions,
    checked_states,
    geometry_quantity,
    histories,
    resolution_of,
    without_gaps,
)

if TYPE_CHECKING:
    from ._stepper import Stepper


def one_step(
    model: "Stepper",
    x: Numbers,
    parameters: Any,
    forcing: Any,
    dt: Numbers | None,
    grid: Grid | None,
    geometry: Geometry | None,
    key: PRNGKeyArray | None,
) -> Array:
    """A call of the model, in which any argument may be traced."""
    states, mesh = as_inexact(x)[None], _encoded_mesh(model, geometry, grid)
    if not isinstance(states, Tracer):
        states = checked_states(model, np.asarray(states), grid)
    frames, space = histories(model, blanked(states, model.space.arrangement.fill or ()), grid)
    if mesh is not None and mesh.shape[1] != space.grid.size:
        raise InputError(
            f"{space.name!r} has {space.grid.size} rows for a mesh of {mesh.shape[1]} nodes."
        )
    if key is not None:
        check_ensemble(model, space, 1, key)
    resolved = resolution_of(model)
    resolved.check_precision(frames.dtype, space.name)
    drive = _drive_of_one(model, space, parameters, forcing, dt)._replace(geometry=mesh)
    if isinstance(frames, np.ndarray):
        frames = without_gaps(model, frames, space.grid)
    else:
        frames = model.completed(frames, space.grid)
    keys = None if key is None else key[None]
    new = model.unroll(jnp.asarray(model.scaling.encode(frames)), drive, space.grid, 1, keys)
    new = model.scaling.decode(resolved.widened(new, space.name))
    new = model.constraints.pin(new, frames[:, -1:], space.grid)
    if not isinstance(new, Tracer):
        check_bounded(model, np.asarray(new), np.asarray(frames[:, -1:]), extrapolate=True)
    return space.from_field(new[0, 0])


def _encoded_mesh(model: "Stepper", geometry: Geometry | None, grid: Grid | None) -> Array | None:
    """One geometry as a standardised batch."""
    if (trained := geometry_quantity(model, geometry, grid)) is None:
        return None
    require_kind("geometry", geometry, Geometry, "a `ux.Geometry`")
    return trained.encode_one(trained.grid.as_array(geometry))[None]


def _drive_of_one(
    model: "Stepper", space: Space[Domain], parameters: Any, forcing: Any, dt: Numbers | None
) -> Drive:
    def rows(given: Any, kind: str) -> Mapping[str, Any]:
        return {name: as_inexact(values)[None] for name, values in by_name(given, kind).items()}

    shape = 1, model.history + 1
    conditions = Conditions(rows(parameters, PARAMETERS), rows(forcing, FORCING), None, None)
    if not any(isinstance(values, Tracer) for values in conditions.arrays):
        conditions = Conditions.of(shape, space, *conditions)
    check_conditions(model, conditions, shape, space.grid)
    return model.drive(conditions, space.grid, _spans_of_one(model, dt))


def _spans_of_one(model: "Stepper", dt: Numbers | None) -> Array | None:
    if model.step_range is None or model.dt is None:
        if dt is not None:
            raise InputError(f"This model always steps by {model.clock}; leave out `dt`.")
        return None
    if dt is None or np.shape(dt) not in ((), (model.history,)):
        raise InputError(
            f"This model steps by {model.clock}; give `dt`, as one number or as {model.history}."
        )
    lengths = as_inexact(dt)
    if not (isinstance(lengths, Tracer) or model.clock.can_take(np.asarray(lengths)).all()):
        raise InputError(
            f"This model steps by {model.clock}, not {dt}. For other lead times, use `rollout`."
        )
    return jnp.broadcast_to(lengths / model.dt, (1, model.history))
