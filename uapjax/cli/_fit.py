import contextlib
import dataclasses
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

import uapjax as ux

from . import _conditions, _jobs, _options
from ._help import (
    data_option,
    generative_option,
    mesh_option,
    model_option,
    scale_option,
    stepping_option,
    training_option,
)
from ._options import Data, Float64, Out, Plot, Reading, Seed
from ._saving import save_model
from ._settings import Config, budget_of, settings_of

Channels = Annotated[
    str | None, data_option(help="'first' or 'last', if that axis holds channels.")
]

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
    config: Config = None,
    input: Annotated[str | None, data_option(help=_KEYS.format("input", "x"))] = None,
    target: Annotated[str | None, data_option(help=_KEYS.format("target", "y"))] = None,
    grid: Annotated[
        str | None,
        data_option(
            help="closed, periodic, left or centred; or one per axis, with commas; or sphere. By "
            "default, the file's; else periodic where the data is, or closed."
        ),
    ] = None,
    input_channels: Channels = None,
    target_channels: Channels = None,
    gaps: Annotated[
        bool, data_option("--gaps", help="NaN means not observed, as in curves.")
    ] = False,
    outside: Annotated[
        bool | None,
        data_option(
            help="NaN marks places outside the domain. By default, if both sides share it."
        ),
    ] = None,
    scale: Annotated[
        str | None,
        data_option(help="linear, log, asinh or size; or NAME=KIND,... By default, it is chosen."),
    ] = None,
    group: Annotated[
        str | None,
        data_option(
            help="Hold out samples with one value of this array together; or 'file', 'none'."
        ),
    ] = None,
    labels: Annotated[bool, data_option("--labels", help="The targets are classes.")] = False,
    mesh: Annotated[
        int, mesh_option(min=0, help="Each input is a list of nodes with this many coordinates.")
    ] = 0,
    features: Annotated[
        str | None,
        mesh_option(
            help="Inputs from a mesh's cells: distance,normal by default; boundary; or none."
        ),
    ] = None,
    model: Annotated[str | None, model_option(help=_MODELS)] = None,
    width: Annotated[int | None, model_option(min=1, help="The network's hidden channels.")] = None,
    depth: Annotated[int | None, model_option(min=1, help="The network's layers.")] = None,
    modes: Annotated[
        str | None, model_option(help="Fourier modes: one number, or one per axis with commas.")
    ] = None,
    start: Annotated[
        Path | None, model_option("--from", help="A model file to fine-tune on this data.")
    ] = None,
    symmetry: Annotated[
        list[str] | None, model_option(help="flip:AXIS, shift:AXIS or transpose; may be repeated.")
    ] = None,
    calibration: Annotated[
        float, model_option(help="A share of samples to keep for error bands.")
    ] = 0,
    generative: Annotated[
        bool, generative_option("--generative", help="Learn the inputs' law.")
    ] = False,
    conditional: Annotated[
        bool,
        generative_option("--conditional", help="Learn the law of the target, given the input."),
    ] = False,
    classes: Annotated[
        str | None,
        generative_option(help="Arrays or columns of class labels to condition a law on."),
    ] = None,
    parameters: Annotated[
        str | None, stepping_option(help="Arrays of each trajectory's constants.")
    ] = None,
    forcing: Annotated[
        str | None, stepping_option(help="Arrays of numbers or fields, known at every frame.")
    ] = None,
    members: Annotated[
        int | None, stepping_option(min=2, help="Also learn to draw ensembles, of this size.")
    ] = None,
    history: Annotated[
        int | None, stepping_option(min=1, help="States that a time step starts from.")
    ] = None,
    unroll: Annotated[
        int | None,
        stepping_option(min=1, help="Time steps in a row in the loss; by default, as needed."),
    ] = None,
    conserve_mean: Annotated[
        bool, stepping_option("--conserve-mean", help="Time steps keep the mean.")
    ] = False,
    dirichlet: Annotated[
        bool, stepping_option("--dirichlet", help="Time steps keep boundary values.")
    ] = False,
    seconds: Annotated[
        float | None, training_option(help="A budget for the whole command.")
    ] = None,
    steps: Annotated[
        int | None, training_option(min=1, help="A budget that repeats exactly.")
    ] = None,
    batch_size: Annotated[
        int | None, training_option(min=1, help="Samples in a step, over all devices.")
    ] = None,
    learning_rate: Annotated[
        float | None, training_option(help="The peak rate. By default, one that suits the model.")
    ] = None,
    log: Annotated[
        Path | None, training_option(help="A .jsonl file for the losses, written as training goes.")
    ] = None,
    log_every: Annotated[int, training_option(min=1, help="Steps between lines of the log.")] = 100,
    seed: Seed = 0,
    resume: Annotated[bool, scale_option("--resume", help="Go on from OUT.checkpoint.")] = False,
    checkpoint_every: Annotated[float, scale_option(help="Seconds between checkpoints.")] = 60,
    bfloat16: Annotated[bool, scale_option("--bfloat16", help="Train in half precision.")] = False,
    float64: Float64 = False,
    distributed: Annotated[
        bool, scale_option("--distributed", help="Be one process of a job that JAX detects.")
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
    seconds, steps = budget_of(context).values()
    _require_positive(seconds=seconds, learning_rate=learning_rate)
    files = ux.io.list_files(data)
    inputs = _options.all_read(files, reading)
    if first := not jax.process_index():
        _check_outputs(out, plot, log, start, config, *inputs)
    sizes = _used(width=width, depth=depth, modes=_counts(modes))
    if trained := start and _options.load(start):
        _refuse("--from keeps the model's own architecture, so it", sizes)
        model, generative, conditional = _kind_of(trained, model, generative, conditional)
        trained = _options.with_fill(trained, reading)
    checkpoints = ux.training.Checkpoints(
        f"{out}.checkpoint", resume=resume, every=checkpoint_every
    )
    stepping = _used(
        history=history,
        unroll=unroll,
        conserve_mean=conserve_mean,
        dirichlet=dirichlet,
        members=members,
    )
    operating = _used(symmetry=symmetry, mesh=mesh, labels=labels)
    pairing = _used(target=target, target_channels=target_channels, scale=scale)
    reading |= {"grid": grid, "group": group}
    if not (generative or conditional):
        _refuse("Only a law", _used(classes=classes), "takes")
    kinds = classes.split(",") if classes else getattr(trained, "classes", ())
    labelled = _conditions.classes(data, kinds, reading) or None
    # A run from a checkpoint of format 1 goes on with the layout that it had.
    as_stated = bool(grid) or 1 in checkpoints.older_versions()
    if model and model.lower() == "trajectory":
        # There, NaN that all the frames share always marks places outside the domain.
        _refuse("--model trajectory", _used(no_outside=outside is False))
        _refuse(
            "--model trajectory",
            operating | pairing | _used(generative=generative, conditional=conditional),
        )
        reading |= {"channels": input_channels, "parameters": parameters, "trajectories": True}
        reading |= _used(forcing=forcing)
        stepping |= _used(gaps=gaps, calibration=calibration)
        if trained:
            _refuse("--from keeps the model's own inputs, so it", _used(features=features))
            found = _options.trajectories(data, input, trained, **reading)
        elif "points" in reading or any(map(ux.io.is_mesh_file, files)):
            found = ux.io.read_mesh_trajectories(data, input, **reading)
            stepping["features"] = ux.io.features_in(features)
        else:
            _options.refuse_meshes(reading, "Without --points, --model trajectory")
            _refuse("Without --points, --model trajectory", _used(features=features))
            found = _functions(data, input, reading, as_stated, bool(dirichlet))
        job = _jobs.stepper(found, stepping | _used(model=trained), sizes)
    else:
        _refuse(
            "Only --model trajectory",
            stepping | _used(parameters=parameters, forcing=forcing),
            "takes",
        )
        if generative or conditional:
            _refuse("A law", operating | _used(features=features, calibration=calibration))
        on_meshes = "points" in reading or any(map(ux.io.is_mesh_file, files))
        if generative and not conditional and (on_meshes or getattr(trained, "region", None)):
            _refuse("Unlike --conditional, --generative", _used(target=target, scale=scale))
            reading |= (
                _as_trained(trained, input, target) if trained else {"input": reading.get("points")}
            )
            pairs = _options.pairs(data, target=input, **reading)
            job = _jobs.conditional(pairs, trained or model, sizes, labelled)
        elif generative and not conditional:
            _refuse("Unlike --conditional, --generative", pairing | _used(outside=outside))
            _options.refuse_meshes(reading, "Without --points, a law")
            reading |= {"channels": input_channels, "finest": True}
            reading |= {"like": trained.space} if trained else {}
            found = _functions(data, input, reading, as_stated or bool(trained))
            found = found._replace(
                space=dataclasses.replace(found.space, gaps=gaps or found.space.gaps)
            )
            job = _jobs.law(found, trained or model, sizes, labelled)
        else:
            reading |= {"input_channels": input_channels, "target_channels": target_channels}
            reading |= {"gaps": gaps or None, "codebook": "labels" if labels else None}
            reading |= {"scale": scale, "outside": outside, "features": features}
            reading |= _as_trained(trained, input, target) if trained else {}
            pairs = _options.pairs(data, **{"input": input, "target": target} | reading, mesh=mesh)
            job = (
                _jobs.conditional(pairs, trained or model, sizes, labelled)
                if conditional
                else _jobs.operator(pairs, trained or model, sizes, calibration, symmetry)
            )
    if first:
        if len(files) > len(data):
            print(f"{len(files)} files, from {files[0]} to {files[-1]}")
        print(job.summary, flush=True)
    read = {"data": inputs, "from": [start]} if start else {"data": inputs}
    digests = {name: ux.io.data_digest(paths) for name, paths in read.items() if first}
    spent = _OVERHEAD + _PLOTTING * bool(plot) + time.monotonic() - context.obj
    budget = {
        "seconds": seconds and ux.training.Allowance(seconds, spent),
        "steps": steps,
        "batch_size": batch_size,
    }
    with _noting(first), checkpoints.guard():
        with ux.training.ProgressBar() if first else contextlib.nullcontext() as bar:
            options = {"progress": bar, "checkpoints": checkpoints, "bfloat16": bfloat16}
            options |= {"learning_rate": learning_rate, "log": log, "log_every": log_every}
            result = job.learn(key=jax.random.key(seed), **budget, **options)
        if first:
            settings = settings_of(context)
            save_model(out, result.model, trained_on=inputs, settings=settings, digests=digests)
    if first:
        print(f"{result}\nwrote {out}")
        _options.draw(plot, lambda: ux.plot.report(result, job.figure and job.figure(result.model)))


def _require_positive(**options: float | None) -> None:
    for name, value in options.items():
        if value is not None and not value > 0:
            flag = name.replace("_", "-")
            raise ux.InputError(f"--{flag} must be a positive number, not {value}.")


def _counts(modes: str | None) -> list[int] | None:
    if modes is None:
        return None
    if not all(count.strip().isdecimal() for count in modes.split(",")):
        raise ux.InputError(f"--modes is like 16 or 16,8; not {modes!r}.")
    return [int(count) for count in modes.split(",")]


def _kind_of(
    trained: Any, model: str | None, generative: bool, conditional: bool
) -> tuple[str | None, bool, bool]:
    """The values of --model, --generative and --conditional that go with a trained model."""
    steps = isinstance(trained, ux.dynamics.Stepper)
    draws = isinstance(trained, ux.diffusion.Diffusion)
    is_given = draws and bool(trained.given_space and trained.inputs.without_classes)
    others = _used(
        model=model and not (steps and model.lower() == "trajectory"),
        generative=generative and not draws,
        conditional=conditional and not is_given,
    )
    _refuse("--from keeps the kind of its model, so it", others)
    return "trajectory" if steps else None, draws, is_given


def _as_trained(trained: Any, input: str | None, target: str | None) -> Reading:
    """How to read pairs for a trained model: as it read its own, unless quantities are added."""
    if isinstance(trained, ux.diffusion.Diffusion):
        return {"like": _conditions.sides_in_files(trained)}
    keys, is_same = {}, True
    for key, given, side in (
        ("input", input, trained.domain),
        ("target", target, trained.codomain),
    ):
        known = [name for own in side.factors if not own.geometry for name in own.parts]
        names = [name.strip() for name in given.split(",")] if given else known
        is_renamed = len(names) == len(known) and not set(names) & set(known)
        is_same &= names == known or is_renamed or any(".." in name for name in names)
        keys[key] = ",".join(names) or None
    return {"like": trained} if is_same else keys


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


def _check_outputs(out: Path, plot: Path | None, log: Path | None, *inputs: Path | None) -> None:
    ux.io.check_model_output(out, *inputs)
    _options.check_plot(plot, out, *inputs)
    if log is not None:
        if log.resolve() == out.resolve():
            raise ux.InputError(f"{log} is named twice; give the log a name of its own.")
        ux.io.check_output(log, *inputs, suffixes=(".jsonl",))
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
