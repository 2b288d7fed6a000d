import filecmp
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import uapjax as ux

from ._options import Seed

_ON_GRIDS = {
    "darcy": "darcy",
    "options": "forward_options",
    "burgers": "burgers",
    "turbulence": "turbulence",
    "shocks": "shocks",
    "waves": "waves",
    "helmholtz": "helmholtz",
}
_EVOLVING = {
    "advection": "advection",
    "kolmogorov": "kolmogorov",
    "kuramoto-sivashinsky": "kuramoto_sivashinsky",
    "navier-stokes": "navier_stokes",
    "barotropic": "barotropic",
}
_ON_MESHES = {"plate": "plate", "solid": "solid"}
_PROBLEMS = _ON_GRIDS | _EVOLVING | _ON_MESHES
_GRID_RESOLUTION = 64


def generate(
    problem: Annotated[str, Argument(help=f"One of {', '.join(_PROBLEMS)}.")],
    out: Annotated[Path, Option(help="A .npz file; or for meshes, a new folder for VTU files.")],
    samples: Annotated[int, Option(help="How many pairs or trajectories.")] = 1000,
    resolution: Annotated[
        int | None,
        Option(help="Points per axis or latitudes (64); or around a plate (80) or a solid (32)."),
    ] = None,
    frames: Annotated[int | None, Option(help="States in each trajectory; 20 by default.")] = None,
    seed: Seed = 0,
) -> None:
    """Generate pairs x and y or trajectories x, with their grid; or solutions on meshes."""
    import jax

    if (name := problem.lower().replace("_", "-")) not in _PROBLEMS:
        raise ux.InputError(f"Unknown problem {problem!r}; use {', '.join(_PROBLEMS)}.")
    if frames is not None and name not in _EVOLVING:
        raise ux.InputError(f"--frames is for the trajectories of {', '.join(_EVOLVING)}.")
    to_folder = name in _ON_MESHES and (out.is_dir() or not out.suffix)
    if to_folder:
        ux.io.require_extra("fem", "Writing VTU files", "meshio")
        _make_folder(out)
    else:
        ux.io.check_output(out, suffixes=(".npz",))
    if resolution is None and name not in _ON_MESHES:
        resolution = _GRID_RESOLUTION
    given = {"resolution": resolution, "frames": frames}
    options = {option: value for option, value in given.items() if value is not None}
    data = getattr(ux.problems, _PROBLEMS[name])(samples, key=jax.random.key(seed), **options)
    if to_folder:
        _write_meshes(out, data)
    else:
        with ux.io.replacing(out) as scratch:
            _write_arrays(scratch, data)
            if out.exists() and not filecmp.cmp(scratch, out, shallow=False):
                ux.io.check_replaceable(out)
    print(f"{data}\nwrote {out}")


def _write_arrays(
    path: Path, data: "ux.Pairs | ux.problems.Trajectories | ux.problems.Simulations"
) -> None:
    if isinstance(data, ux.Pairs):
        ux.io.write_described(path, {"x": (data.x, data.domain), "y": (data.y, data.codomain)})
    elif isinstance(data, ux.problems.Trajectories):
        state = ux.spaces.Space(data.grid, arrangement=ux.spaces.Arrangement(time_step=data.dt))
        ux.io.write_described(path, {"x": (data.x, state)})
    else:
        ux.io.write(path, {"points": data.points, "cells": data.cells, **data.targets})


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise ux.InputError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    if any(folder.iterdir()):
        raise ux.InputError(f"The folder {folder} is not empty; name a new one.")


def _write_meshes(folder: Path, data: "ux.problems.Simulations") -> None:
    """A VTU file for each sample, and a table of the targets that are numbers."""
    import meshio
    import numpy as np

    fields = {name: values for name, values in data.targets.items() if values.ndim > 1}
    numbers = {name: values for name, values in data.targets.items() if values.ndim == 1}
    names = [f"sample-{i:04}.vtu" for i in range(len(data))]
    dimensions = data.points.shape[-1]
    cells: dict = {"triangle" if dimensions == 2 else "tetra": data.cells}
    for i, name in enumerate(names):
        points = np.pad(data.points[i], ((0, 0), (0, 3 - dimensions)))  # VTU has three coordinates
        mesh = meshio.Mesh(points, cells, {field: values[i] for field, values in fields.items()})
        with ux.io.replacing(folder / name) as scratch:
            mesh.write(scratch)
    if numbers:
        ux.io.write(folder / "numbers.csv", numbers, ids={"file": np.array(names)})
