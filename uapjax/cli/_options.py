"""Arguments that several commands take."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import uapjax as ux

from ._help import layout_option, mesh_option

Data = Annotated[
    list[Path],
    Argument(
        help="Files (NumPy, PyTorch, MATLAB, HDF5, NetCDF, Zarr, meshes or tables), a folder or a "
        "quoted pattern. Their samples are joined; or of two, the second has the targets."
    ),
]
Model = Annotated[Path, Argument(help="A model file from `uapjax fit`.")]
Out = Annotated[Path, Option(help="The file to write.")]
Seed = Annotated[int, Option(min=0, max=2**31 - 1, help="The seed of all random choices.")]
Key = Annotated[str | None, Option(help="The arrays' names; by default, those in training.")]
Resolution = Annotated[
    str | None, Option(help="Points per output axis; or one count per axis, with commas.")
]
Extrapolate = Annotated[
    bool, Option("--extrapolate", help="Go on with inputs that are far from the training data.")
]
Plot = Annotated[Path | None, Option(help="A picture to write: .png, .pdf or .svg.")]
Float64 = Annotated[bool, Option("--float64", help="Compute in double precision.")]
Reading = dict[str, Any]
type _Space = ux.spaces.Space[ux.spaces.Domain]

_READING = {
    "sample_axis": (
        str,
        "'first' or 'last'; or one per array, with commas; or 'none' if a file is one sample. In a "
        "table, 'last' is a sample to a column.",
    ),
    "time_axis": (str, "'last', or the number of the time axis; samples are axis 0."),
    "stride": (str, "Keep every so many points; one number, or one per axis with commas."),
    "limit": (int, "Read only the first so many samples."),
    "coordinates": (str, "Each axis's vector of coordinates, or its column in a long table."),
    "id": (str, "The columns, or arrays, that identify samples."),
    "header": (bool, "Whether a table's first row names its columns."),
    "decimal": (str, "A table's decimal mark, '.' or ',', if its numbers leave doubt."),
    "fill": (str, "Values that mean missing, such as -9999; or 'none', if all are real."),
}
_OF_MESHES = {
    "points": (
        str,
        "The array of a mesh's nodes, or one for each coordinate: x,y; or a .npy file.",
    ),
    "cells": (str, "The array of a mesh's cells, with a row of node numbers for each."),
    "weights": (str, "The array of the nodes' quadrature weights."),
    "target_points": (str, "The array of the points at which the targets lie, if not the nodes."),
}
_READING |= _OF_MESHES


def reads(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of `ux.read`; those in use arrive in its `reading`."""

    @functools.wraps(command)
    def run(**options: Any) -> None:
        given = {name: value for name in _READING if (value := options.pop(name)) is not None}
        command(**options, reading=given)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "reading"]
    shared = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[kind | None, _option_for(name)(help=text)],
        )
        for name, (kind, text) in _READING.items()
    ]
    annotations = {parameter.name: parameter.annotation for parameter in own + shared}
    vars(run)["__signature__"], run.__annotations__ = inspect.Signature(own + shared), annotations
    return run


def _option_for(name: str) -> Callable[..., Any]:
    return mesh_option if name in _OF_MESHES else layout_option


def refuse_meshes(reading: Reading, who: str) -> None:
    for name in (name for name in _OF_MESHES if name in reading):
        raise ux.InputError(f"{who} takes no --{name.replace('_', '-')}; leave that out.")


def all_read(files: list[Path], reading: Reading) -> list[Path]:
    """These files, and the others that their meshes and parameters are in."""
    keys = [key.strip() for name in _OF_MESHES for key in reading.get(name, "").split(",")]
    named = [Path(key) for key in keys if ux.io.DataFile.reads(key)]
    beside = [files[0].parent / path.name for path in named if not path.exists()]
    return [*files, *ux.io.companions(files), *named, *beside]


def use_float64(wanted: bool) -> None:
    if wanted:
        import jax

        jax.config.update("jax_enable_x64", True)


def load(path: Path, generative: bool | None = None) -> Any:
    """A model from `fit`; generative or not, if that is stated."""
    model = ux.load(path)
    if not isinstance(model, ux.models.Operator | ux.diffusion.Diffusion | ux.dynamics.Stepper):
        raise ux.InputError(f"{path} holds a {type(model).__name__}, not a model from `fit`.")
    if generative and not isinstance(model, ux.diffusion.Diffusion):
        raise ux.InputError(f"{path} is an operator: use `predict`, or fit with --generative.")
    if generative is False and isinstance(model, ux.diffusion.Diffusion):
        raise ux.InputError(f"{path} is a generative model: use `sample`.")
    return model


def with_fill(model: Any, reading: Reading) -> Any:
    """The model, with what --fill says of a new file in the place of what it remembers."""
    fills = ux.spaces.stated_fills(reading.get("fill"))
    changes = {
        name: side.with_factors([ux.spaces.with_fills(space, fills) for space in side.factors])
        for name, side in vars(model).items()
        if isinstance(side, ux.spaces.Space | ux.spaces.Product)
    }
    return model if fills is None else dataclasses.replace(model, **changes)


def resized(grid: "ux.spaces.Domain", resolution: str) -> "ux.Grid":
    whole = all(n.strip().isdecimal() for n in resolution.split(","))
    if not (isinstance(grid, ux.Grid) and grid.ndim and whole):
        raise ux.InputError(
            f"--resolution is like 64 or 64,32, for outputs on a grid; not {resolution!r}."
        )
    return grid.resized(*map(int, resolution.split(",")))


def rearranged[Own: _Space](space: Own, **changes: object) -> Own:
    return dataclasses.replace(space, arrangement=dataclasses.replace(space.arrangement, **changes))


def pairs(data: list[Path], **options: Any) -> "ux.Pairs":
    """Of two sources, the second has the targets, unless each holds both sides."""
    return ux.read(*data, **options) if len(data) == 2 else ux.read(data, **options)


def trajectories(
    data: list[Path], key: str | None, stepper: Any, **reading: Any
) -> "ux.io.Functions":
    """A file's trajectories or states, as a learned time step read its own."""
    step = None if stepper.step_range else stepper.dt
    forcing = tuple(known.space.name for known in stepper.forcing)
    like = rearranged(stepper.space, time_step=step, forcing=forcing)
    if stepper.geometry is not None:
        mesh = stepper.geometry.space
        return ux.io.read_mesh_trajectories(data, key, like=like, mesh=mesh, **reading)
    refuse_meshes(reading, "A trajectory model on a grid")
    return ux.io.read_functions(data, key, like=like, **reading)


def known_of(found: "ux.io.Functions", rows: Any, frames: int, grid: Any) -> dict[str, Any]:
    """The keywords that give a stepper what is known of some trajectories' first frames."""
    import numpy as np

    meshes, parameters = found.geometry, found.parameters
    forcing = {name: values[rows][:, :frames] for name, values in (found.forcing or {}).items()}
    return {
        "parameters": None if parameters is None else parameters[rows],
        "forcing": forcing or None,
        "geometry": meshes and [meshes[i] for i in np.arange(len(meshes))[rows]],
        "grid": None if meshes else grid,
    }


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


def shapes(out: Path, arrays: Mapping[str, Any], spaces: Mapping[str, _Space]) -> str:
    """The shapes of the arrays in an output, by name if there are several."""
    found = ux.io.written_shapes(out, arrays, spaces)
    if len(set(found.values())) > 1:
        return ", ".join(f"{name} of shape {shape}" for name, shape in found.items())
    names = f" for {', '.join(found)}" if len(found) > 1 else ""
    return f"shape {next(iter(found.values()))}{names}"


def check_plot(plot: Path | None, *others: Path | None) -> None:
    if plot is not None:
        if any(other and other.resolve() == plot.resolve() for other in others):
            raise ux.InputError(f"{plot} is named twice; give the picture a name of its own.")
        ux.io.check_output(plot, *others, suffixes=(".png", ".pdf", ".svg"))


def draw(plot: Path | None, figure: Callable[[], Any]) -> None:
    """Write a figure, if one is wanted. Only then is it made."""
    if plot is not None:
        with ux.io.replacing(plot) as scratch:
            figure().savefig(scratch, dpi=110)
