import filecmp
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import uapjax as ux

from ._options import Out, Reading, Seed, reads

_PROBLEMS = {
    "darcy": "darcy",
    "options": "forward_options",
    "burgers": "burgers",
    "advection": "advection",
    "kuramoto-sivashinsky": "kuramoto_sivashinsky",
    "navier-stokes": "navier_stokes",
}
_EVOLVING = list(_PROBLEMS)[3:]


def generate(
    problem: Annotated[str, Argument(help=f"One of {', '.join(_PROBLEMS)}.")],
    out: Out,
    samples: Annotated[int, Option(help="How many pairs or trajectories.")] = 1000,
    resolution: Annotated[int, Option(help="Points per axis.")] = 64,
    frames: Annotated[int | None, Option(help="States in each trajectory; 20 by default.")] = None,
    seed: Seed = 0,
) -> None:
    """Generate a .npz file: pairs x and y, or trajectories x, with their grid."""
    import jax

    if (name := problem.lower().replace("_", "-")) not in _PROBLEMS:
        raise ux.InputError(f"Unknown problem {problem!r}; use {', '.join(_PROBLEMS)}.")
    if frames is not None and name not in _EVOLVING:
        raise ux.InputError(f"--frames is for the trajectories of {', '.join(_EVOLVING)}.")
    ux.io.check_output(out, suffixes=(".npz",))
    options = {} if frames is None else {"frames": frames}
    solve = getattr(ux.problems, _PROBLEMS[name])
    data = solve(samples, resolution, key=jax.random.key(seed), **options)
    if isinstance(data, ux.Pairs):
        arrays = {"x": (data.x, data.domain), "y": (data.y, data.codomain)}
    else:
        state = ux.spaces.Space(data.grid, arrangement=ux.spaces.Arrangement(time_step=data.dt))
        arrays = {"x": (data.x, state)}
    with ux.io.replacing(out) as scratch:
        ux.io.write_described(scratch, arrays)
        if out.exists() and not filecmp.cmp(scratch, out, shallow=False):  # else nothing is lost
            ux.io.check_replaceable(out)
    print(f"{data}\nwrote {out}")


@reads
def inspect(
    files: Annotated[
        list[Path], Argument(help="A model file; or data files, a folder or a quoted pattern.")
    ],
    input: Annotated[str | None, Option(help="Show how these inputs would be read.")] = None,
    target: Annotated[str | None, Option(help="Show how these targets would be read.")] = None,
    *,
    reading: Reading,
) -> None:
    """Show what a data file or a model file holds, and suggest a `fit` command for data."""
    if len(files) == 1 and ux.io.is_model(files[0]):
        print(ux.load(files[0]))
    else:
        print(ux.io.inspect(files, input=input, target=target, **reading))
