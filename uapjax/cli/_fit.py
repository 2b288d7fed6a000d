import contextlib
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import uapjax as ux

from . import _jobs, _options
from ._options import Data, Float64, Out, Plot, Reading, Seed
from ._saving import save_model

Channels = Annotated[str | None, Option(help="'first' or 'last', if that axis holds channels.")]

_MODELS = (
    "linear, kernel, spectral, fno, frechet, quasi-polish, deeponet, pod-deeponet, pca-net or "
    "mesh; for a law, also bochner; or trajectory, to learn a time step. By default, it is chosen "
    "for you."
)
_KEYS = "The {} array, {} by default; several with commas, or a table's columns FIRST..LAST."
# Of a budget in seconds: the interpreter's start, writing the model, and the interpreter's exit.
_OVERHEAD, _PLOTTING = 0.5, 1.5


@_options.reads
def fit(
    context: typer.Context,
    data: Data,
    out: Out,
    input: Annotated[str | None, Option(help=_KEYS.format("input", "x"))] = None,
    target: Annotated[str | None, Option(help=_KEYS.format("target", "y"))] = None,
    grid: Annotated[
        str | None,
        Option(
            help="closed, periodic, left or centred; or one per axis, with commas. By default, "
            "the file's; else periodic where the data is, or closed."
        ),
    ] = None,
    input_channels: Channels = None,
    target_channels: Channels = None,
    gaps: Annotated[bool, Option("--gaps", help="NaN means not observed, as in curves.")] = False,
    outside: Annotated[
        bool | None,
        Option(help="NaN marks places outside the domain. By default, if both sides share it."),
    ] = None,
    scale: Annotated[
        str | None,
        Option(help="linear, log, asinh or size; or NAME=KIND,... By default, it is chosen."),
    ] = None,
    group: Annotated[
        str | None,
        Option(help="Hold out samples with one value of this array together; or 'file', 'none'."),
    ] = None,
    labels: Annotated[bool, Option("--labels", help="The targets are classes.")] = False,
    mesh: Annotated[
        int, Option(min=0, help="Each input is a list of nodes with this many coordinates.")
    ] = 0,
    features: Annotated[
        str | None,
        Option(help="Inputs from a mesh's cells: distance,normal by default; boundary; or none."),
    ] = None,
    model: Annotated[str | None, Option(help=_MODELS)] = None,
    symmetry: Annotated[
        list[str] | None, Option(help="flip:AXIS, shift:AXIS or transpose; may be repeated.")
    ] = None,
    calibration: Annotated[float, Option(help="A share of samples to keep for error bands.")] = 0,
    generative: Annotated[bool, Option("--generative", help="Learn the inputs' law.")] = False,
    conditional: Annotated[
        bool, Option("--conditional", help="Learn the law of the target, given the input.")
    ] = False,
    parameters: Annotated[str | None, Option(help="Arrays of each trajectory's constants.")] = None,
    history: Annotated[
        int | None, Option(min=1, help="States that a time step starts from.")
    ] = None,
    unroll: Annotated[int | None, Option(min=1, help="Time steps in a row in the loss.")] = None,
    conserve_mean: Annotated[
        bool, Option("--conserve-mean", help="Time steps keep the mean.")
    ] = False,
    dirichlet: Annotated[
        bool, Option("--dirichlet", help="Time steps keep boundary values.")
    ] = False,
    seconds: Annotated[float | None, Option(help="A budget for the whole command.")] = None,
    steps: Annotated[int | None, Option(min=1, help="A budget that repeats exactly.")] = None,
    batch_size: Annotated[
        int | None, Option(min=1, help="Samples in a step, over all devices.")
    ] = None,
    seed: Seed = 0,
    resume: Annotated[bool, Option("--resume", help="Go on from OUT.checkpoint.")] = False,
    checkpoint_every: Annotated[float, Option(help="Seconds between checkpoints.")] = 60,
    bfloat16: Annotated[bool, Option("--bfloat16", help="Train in half precision.")] = False,
    float64: Float64 = False,
    distributed: Annotated[
        bool, Option("--distributed", help="Be one process of a job that JAX detects.")
    ] = False,
    plot: Plot = None,
    *,
    reading: Reading,
) -> None:
    """Learn an operator from pairs of functions, a time step, or a law of functions."""
    import jax

    _options.use_float64(float64)
    if distributed:
        _join()
    if seconds is not None and not seconds > 0:
        raise ux.InputError(f"--seconds must be a positive number, not {seconds}.")
    files = ux.io.list_files(data)
    inputs = _options.all_read(files, reading)
    if first := not jax.process_index():
        _check_outputs(out, plot, *inputs)
    checkpoints = ux.training.Checkpoints(
        f"{out}.checkpoint", resume=resume, every=checkpoint_every
    )
    stepping = _used(
        history=history, unroll=unroll, conserve_mean=conserve_mean, dirichlet=dirichlet
    )
    operating = _used(symmetry=symmetry, calibration=calibration, mesh=mesh, labels=labels)
    pairing = _used(target=target, target_channels=target_channels, gaps=gaps)
    pairing |= _used(scale=scale)
    reading |= {"grid": grid, "group": group}
    # A run from a checkpoint of format 1 goes on with the layout that it had.
    as_stated = bool(grid) or 1 in checkpoints.older_versions()
    if model and model.lower() == "trajectory":
        # There, NaN can only mark places outside the domain.
        _refuse("--model trajectory", _used(no_outside=outside is False))
        _refuse(
            "--model trajectory",
            operating | pairing | _used(generative=generative, conditional=conditional),
        )
        reading |= {"channels": input_channels, "parameters": parameters, "trajectories": True}
        if "points" in reading or any(map(ux.io.is_mesh_file, files)):
            found = ux.io.read_mesh_trajectories(data, input, **reading)
            stepping["features"] = _options.features_in(features)
        else:
            _options.refuse_meshes(reading, "Without --points, --model trajectory")
            _refuse("Without --points, --model trajectory", _used(features=features))
            found = _functions(data, input, reading, as_stated, bool(dirichlet))
        job = _jobs.stepper(found, stepping)
    else:
        _refuse("Only --model trajectory", stepping | _used(parameters=parameters), "takes")
        if generative or conditional:
            _refuse("A law", operating | _used(features=features))
            _options.refuse_meshes(reading, "A law")
        if generative and not conditional:
            _refuse("Unlike --conditional, --generative", pairing | _used(outside=outside))
            reading |= {"channels": input_channels}
            job = _jobs.law(_functions(data, input, reading, as_stated), model)
        else:
            reading |= {"input_channels": input_channels, "target_channels": target_channels}
            reading |= {"gaps": gaps or None, "codebook": "labels" if labels else None}
            reading |= {"scale": scale, "outside": outside, "features": features}
            pairs = _options.pairs(data, input=input, target=target, mesh=mesh, **reading)
            job = (
                _jobs.conditional(pairs, model)
                if conditional
                else _jobs.operator(pairs, model, calibration, symmetry)
            )
    if first:
        if len(files) > len(data):
            print(f"{len(files)} files, from {files[0]} to {files[-1]}")
        print(job.summary, flush=True)
    spent = _OVERHEAD + _PLOTTING * bool(plot) + time.monotonic() - context.obj
    budget = {
        "seconds": seconds and ux.training.Allowance(seconds, spent),
        "steps": steps,
        "batch_size": batch_size,
    }
    with _noting(first), checkpoints.guard():
        with ux.training.ProgressBar() if first else contextlib.nullcontext() as bar:
            options = {"progress": bar, "checkpoints": checkpoints, "bfloat16": bfloat16}
            result = job.learn(key=jax.random.key(seed), **budget, **options)
        if first:
            save_model(out, result.model, inputs)
    if first:
        print(f"{result}\nwrote {out}")
        _options.draw(plot, lambda: job.figure(result.model))


def _functions(
    paths: list[Path], key: str | None, reading: Reading, as_stated: bool, bounded: bool = False
) -> "ux.io.Functions":
    found = ux.io.read_functions(paths, key, **reading)
    if as_stated:
        return found
    space = ux.spaces.periodic_space(
        found.space, found.values, placed=found.has_coordinates, bounded=bounded
    )
    return found._replace(space=space)


def _join() -> None:
    import jax

    jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
    try:
        jax.distributed.initialize()
    except (ValueError, RuntimeError) as error:
        raise ux.InputError(
            f"--distributed needs a job that JAX detects, as under Slurm or Open MPI. ({error})"
        ) from error


def _check_outputs(out: Path, plot: Path | None, *inputs: Path | None) -> None:
    ux.io.check_model_output(out, *inputs)
    _options.check_plot(plot, out, *inputs)
    if ux.io.DataFile.reads(out):
        raise ux.InputError(f"{out} is a data file's name; end the model's in .uap.")


def _used(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value}


def _refuse(who: str, options: dict[str, Any], verb: str = "takes no") -> None:
    for name in options:
        raise ux.InputError(f"{who} {verb} --{name.replace('_', '-')}; leave that out.")


@contextlib.contextmanager
def _noting(aloud: bool) -> Iterator[None]:
    """Print what training says about its checkpoint when it is interrupted."""
    try:
        yield
    except (KeyboardInterrupt, SystemExit) as stop:
        if aloud and hasattr(stop, "__notes__"):
            print(*stop.__notes__, sep="\n", file=sys.stderr)
        raise
