"""Arguments that several commands take."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import uapjax as ux

Data = Annotated[
    list[Path],
    Argument(
        help="Files (NumPy, PyTorch, MATLAB, HDF5, NetCDF, Zarr, meshes or tables), a folder or a "
        "quoted pattern. Their samples are joined. Of two files, the second has the targets, "
        "unless each has both inputs and targets."
    ),
]
Model = Annotated[Path, Argument(help="A model file from `uapjax fit`.")]
Out = Annotated[Path, Option(help="The file to write.")]
Seed = Annotated[int, Option(min=0, max=2**31 - 1, help="The seed of all random choices.")]
Key = Annotated[
    str | None, Option(help="The arrays' names. By default, the names that they had in training.")
]
Resolution = Annotated[
    str | None,
    Option(help="The points on each axis of the output: one count, or one per axis with commas."),
]
Evaluations = Annotated[
    int | None,
    Option(
        min=1,
        help="For a generative model: how often its network runs for each sample. More runs are "
        "slower and more accurate.",
    ),
]
Extrapolate = Annotated[
    bool, Option("--extrapolate", help="Accept inputs that are far from the training data.")
]
Plot = Annotated[Path | None, Option(help="A picture to write: .png, .pdf or .svg.")]
Float64 = Annotated[bool, Option(help="Compute in double precision.")]


def _use_devices(context: Context, text: str | None) -> str | None:
    """For the rest of the command."""
    if text is not None:
        words = [word.strip() for word in text.split(",")]
        are_numbers = all(word.isdecimal() for word in words)
        context.with_resource(ux.use_devices(list(map(int, words)) if are_numbers else text))
    return text


Devices = Annotated[
    str | None,
    Option(
        help="The devices to use, such as 0,2, or a kind: cpu, gpu or tpu. By default, all.",
        callback=_use_devices,
    ),
]


def flag(name: str) -> str:
    """A parameter's name as a user types it."""
    return "--" + name.replace("_", "-")


def refuse(reason: str, names: Iterable[str]) -> None:
    """Refuse the first of these options, if there is one. Its flag completes the `reason`."""
    for name in names:
        raise ux.InputError(f"{reason} {flag(name)}; leave that out.")


def use_float64(wanted: bool) -> None:
    if wanted:
        import jax

        jax.config.update("jax_enable_x64", True)


def resized(grid: "ux.spaces.Domain", resolution: str) -> "ux.Grid":
    """The grid at the value of --resolution."""
    counts = resolution.split(",")
    are_numbers = all(count.strip().isdecimal() for count in counts)
    if not (isinstance(grid, ux.Grid) and grid.ndim and are_numbers):
        raise ux.InputError(
            f"--resolution is like 64 or 64,32, for outputs on a grid; not {resolution!r}."
        )
    return grid.resized(*map(int, counts))
