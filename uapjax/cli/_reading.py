"""The options that say how files are laid out, and reading data as a model read its own."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import uapjax as ux

from ._help import layout_option, mesh_option
from ._options import refuse

Reading = dict[str, Any]
"""The options of `ux.read` that were given, by name."""
type _Space = ux.spaces.Space[ux.spaces.Domain]

_OF_LAYOUTS = {
    "sample_axis": (
        str,
        "The axis that counts samples: 'first' or 'last', or one word per array with commas. "
        "'none' means that a file is one sample. In a table, 'last' means one sample per column.",
    ),
    "time_axis": (str, "The axis of time: 'last', or its number when samples are axis 0."),
    "stride": (str, "Keep every Nth point. Give one number, or one per axis with commas."),
    "limit": (int, "Read only this many samples, from the start."),
    "coordinates": (str, "Each axis's vector of coordinates, or its column in a long table."),
    "id": (str, "The columns or arrays that identify samples."),
    "header": (bool, "Whether a table's first row names its columns."),
    "decimal": (str, "A table's decimal mark, '.' or ',', if its numbers leave that in doubt."),
    "fill": (str, "Values that mean missing, such as -9999. 'none' says that all values are real."),
}
_OF_MESHES = {
    "points": (
        str,
        "The array of a mesh's nodes; or one array per coordinate, as in x,y; or a .npy file.",
    ),
    "cells": (str, "The array of a mesh's cells, with a row of node numbers for each."),
    "weights": (str, "The array of the nodes' quadrature weights."),
    "target_points": (str, "The array of the points at which the targets lie, if not the nodes."),
}


def reads(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of `ux.read`. Those that are given arrive in its `reading`."""
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "reading"]
    shared = _parameters(_OF_LAYOUTS, layout_option) + _parameters(_OF_MESHES, mesh_option)

    @functools.wraps(command)
    def run(**options: Any) -> None:
        values = {parameter.name: options.pop(parameter.name) for parameter in shared}
        reading = {name: value for name, value in values.items() if value is not None}
        command(**options, reading=reading)

    # Typer finds a command's options in these two.
    vars(run)["__signature__"] = inspect.Signature(own + shared)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in own + shared}
    return run


def _parameters(table: dict[str, Any], option: Callable[..., Any]) -> list[inspect.Parameter]:
    return [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[kind | None, option(help=text)],
        )
        for name, (kind, text) in table.items()
    ]


def refuse_meshes(reading: Reading, who: str) -> None:
    refuse(f"{who} takes no", [name for name in _OF_MESHES if name in reading])


def all_read(files: list[Path], reading: Reading) -> list[Path]:
    """These files, and the others that their meshes and parameters are in."""
    keys = [key.strip() for name in _OF_MESHES for key in reading.get(name, "").split(",")]
    named = [Path(key) for key in keys if ux.io.DataFile.reads(key)]
    beside = [files[0].parent / path.name for path in named if not path.exists()]
    return [*files, *ux.io.companions(files), *named, *beside]


def listed(names: str | None) -> list[str]:
    """The names in an option's value, which has commas between them."""
    return [name.strip() for name in names.split(",")] if names else []


def rearranged[Own: _Space](space: Own, **changes: object) -> Own:
    return dataclasses.replace(space, arrangement=dataclasses.replace(space.arrangement, **changes))


def pairs(data: list[Path], **options: Any) -> "ux.Pairs":
    """Of two sources, the second has the targets, unless each holds both sides."""
    return ux.read(*data, **options) if len(data) == 2 else ux.read(data, **options)


def classes(paths: list[Path], names: Sequence[str], reading: Reading) -> dict[str, Any]:
    """The labels in the arrays or columns of these names."""
    kept = {name: reading[name] for name in ("limit", "header", "decimal") if name in reading}
    return {name: ux.io.read_functions(paths, name, **kept).values[:] for name in names}


def trajectories(
    data: list[Path], key: str | None, stepper: Any, may_add: bool = False, **reading: Any
) -> "ux.io.Functions":
    """A file's trajectories or states, as a learned time step read its own.

    For fine-tuning, the options `may_add` parameters to the model's.
    """
    step = None if stepper.step_range else stepper.dt
    forcing = tuple(known.space.name for known in stepper.forcing)

    def read(parameters: Sequence[str]) -> "ux.io.Functions":
        like = rearranged(
            stepper.space, time_step=step, forcing=forcing, parameters=tuple(parameters)
        )
        if stepper.geometry is not None:
            mesh = stepper.geometry.space
            return ux.io.read_mesh_trajectories(data, key, like=like, mesh=mesh, **reading)
        refuse_meshes(reading, "A trajectory model on a grid")
        return ux.io.read_functions(data, key, like=like, **reading)

    names = [known.space.name for known in stepper.parameters]
    if len(names) == 1:
        names = [",".join(stepper.space.arrangement.parameters or names)]
    own, stated = listed(",".join(names)), listed(reading.get("parameters"))
    if may_add and own and set(own) < set(stated):
        names += [name for name in stated if name not in own]
    elif len(names) < 2:
        if set(stated) == set(own):  # the model's order counts
            reading.pop("parameters", None)
        return read(own)
    elif stated and set(stated) != set(own):
        raise ux.InputError(
            f"The model's parameters are {','.join(names)}; name those with --parameters, or "
            "leave that out."
        )
    # The readers join parameters into one array, but this model takes a dictionary of them.
    reading.pop("parameters", None)
    found = read(listed(names[0]))
    parameters = {names[0]: found.parameters}
    for name in names[1:]:
        parameters[name] = read(listed(name)).parameters
    space = rearranged(found.space, parameters=tuple(names))
    return found._replace(space=space, parameters=parameters)


def known_of(found: "ux.io.Functions", rows: Any, frames: int, grid: Any) -> dict[str, Any]:
    """The keywords that give a stepper what is known of some trajectories' first frames."""
    import jax
    import numpy as np

    forcing = {name: values[rows][:, :frames] for name, values in (found.forcing or {}).items()}
    known = {
        "parameters": jax.tree.map(lambda values: values[rows], found.parameters),
        "forcing": forcing or None,
    }
    if not found.geometry:
        return known | {"grid": grid}
    numbers = np.arange(len(found.geometry))[rows]
    return known | {"geometry": [found.geometry[i] for i in numbers]}


def own_grid(found: _Space, known: _Space) -> "ux.Grid | None":
    """The grid that was read; None if it cannot be the model's, which then says why."""
    alike = (found.grid.ndim, found.channel_axis) == (known.grid.ndim, known.channel_axis)
    return ux.Grid(*found.grid.axes) if alike and not known.mesh else None


def require_usual(found: _Space, known: _Space) -> None:
    """Refuse coordinates that the model would not assume, where it takes no others."""
    grid = own_grid(found, known)
    if grid is not None and grid != known.holding(found.shape).grid:
        raise ux.InputError(
            f"The points of {found.name!r} are not those of the model's {known.grid} grid at any "
            "resolution, as is needed here. Interpolate the samples onto that grid."
        )
