import contextlib
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

import uapjax as ux

from . import _figures, _model_files, _options, _reading
from ._choices import Choices, counts_of_modes
from ._help import (
    data_option,
    generative_option,
    mesh_option,
    model_option,
    scale_option,
    stepping_option,
    training_option,
)
from ._jobs import Source, job_for
from ._options import Data, Float64, Out, Plot, Seed
from ._reading import Reading
from ._settings import Config, budget_of, settings_of

Channels = Annotated[
    str | None, data_option(help="'first' or 'last', if that axis holds channels.")
]

_MODELS = (
    "linear, kernel, spectral, multilevel, fno, frechet, quasi-polish, deeponet, pod-deeponet, "
    "pca-net, attention or mesh. A generative model may also be bochner. 'trajectory' learns a "
    "time step. By default, the model is chosen for you."
)
_KEYS = (
    "The name of the {} array; by default {}. Give several with commas, or a table's columns as "
    "FIRST..LAST."
)
# A budget in seconds keeps this many for Python to start and exit, and for writing the model.
_OVERHEAD_SECONDS = 0.5
_PLOTTING_SECONDS = 1.5


@_reading.reads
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
            help="The grid's layout: closed, periodic, left or centred, or one word per axis with "
            "commas; or sphere. By default it is the file's. If the file has none, an axis is "
            "periodic where the data is, and otherwise closed."
        ),
    ] = None,
    input_channels: Channels = None,
    target_channels: Channels = None,
    gaps: Annotated[
        bool, data_option(help="NaN means not observed, as it does in curves by default.")
    ] = False,
    outside: Annotated[
        bool | None,
        data_option(
            help="NaN marks places outside the domain. By default it does if inputs and targets "
            "have it at the same places."
        ),
    ] = None,
    scale: Annotated[
        str | None,
        data_option(
            help="The scale to fit on: linear, log, asinh or size, or NAME=KIND,... by quantity. "
            "By default, it is chosen for you."
        ),
    ] = None,
    group: Annotated[
        str | None,
        data_option(
            help="Samples that share a value of this array are held out together. 'file' groups "
            "them by file, and 'none' turns grouping off."
        ),
    ] = None,
    labels: Annotated[bool, data_option(help="The targets are classes.")] = False,
    mesh: Annotated[
        int, mesh_option(min=0, help="Each input is a list of nodes with this many coordinates.")
    ] = 0,
    features: Annotated[
        str | None,
        mesh_option(
            help="Inputs to compute from a mesh's cells: any of boundary, distance and normal, or "
            "none. By default, distance,normal."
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
        list[str] | None,
        model_option(
            help="A symmetry of the operator: flip:AXIS, shift:AXIS or transpose. Repeat the "
            "option for several."
        ),
    ] = None,
    calibration: Annotated[
        float, model_option(help="The share of the samples to keep apart for error bands.")
    ] = 0,
    generative: Annotated[
        bool, generative_option(help="Learn the distribution of the inputs.")
    ] = False,
    conditional: Annotated[
        bool, generative_option(help="Learn the distribution of the target, given the input.")
    ] = False,
    classes: Annotated[
        str | None,
        generative_option(help="Arrays or columns of class labels to condition on."),
    ] = None,
    parameters: Annotated[
        str | None, stepping_option(help="Arrays that are constant along each trajectory.")
    ] = None,
    forcing: Annotated[
        str | None,
        stepping_option(help="Arrays of numbers or fields that are known at every frame."),
    ] = None,
    members: Annotated[
        int | None, stepping_option(min=2, help="Also learn to draw ensembles of this size.")
    ] = None,
    history: Annotated[
        int | None, stepping_option(min=1, help="How many states a time step starts from.")
    ] = None,
    unroll: Annotated[
        int | None,
        stepping_option(
            min=1,
            help="How many time steps in a row the loss takes. By default, as many as long "
            "rollouts turn out to need.",
        ),
    ] = None,
    conserve_mean: Annotated[
        bool | None, stepping_option(help="Time steps keep the mean; by default, if the data does.")
    ] = None,
    dirichlet: Annotated[
        bool, stepping_option(help="Time steps keep the boundary values.")
    ] = False,
    seconds: Annotated[
        float | None, training_option(help="A budget in seconds for the whole command.")
    ] = None,
    steps: Annotated[
        int | None,
        training_option(min=1, help="A budget in training steps, so that the fit repeats exactly."),
    ] = None,
    batch_size: Annotated[
        int | None, training_option(min=1, help="The samples in a step, over all devices.")
    ] = None,
    learning_rate: Annotated[
        float | None, training_option(help="The peak rate. By default, one that suits the model.")
    ] = None,
    log: Annotated[
        Path | None, training_option(help="A .jsonl file for the losses, written during training.")
    ] = None,
    log_every: Annotated[int, training_option(min=1, help="Steps between lines of the log.")] = 100,
    seed: Seed = 0,
    resume: Annotated[bool, scale_option(help="Continue from OUT.checkpoint.")] = False,
    checkpoint_every: Annotated[float, scale_option(help="Seconds between checkpoints.")] = 60,
    bfloat16: Annotated[bool, scale_option(help="Train in half precision.")] = False,
    float64: Float64 = False,
    devices: _options.Devices = None,
    distributed: Annotated[
        bool, scale_option(help="Run as one process of a job that JAX detects, as under Slurm.")
    ] = False,
    plot: Plot = None,
    *,
    reading: Reading,
) -> None:
    """Learn an operator from pairs of functions, a time step, or a distribution of functions."""
    import jax

    _options.use_float64(float64)
    if distributed and devices is not None:
        raise ux.InputError("--distributed uses every device of the job; leave out --devices.")
    if distributed:
        _join_processes()
    is_first_process = jax.process_index() == 0
    budget = budget_of(context)
    seconds, steps = budget["seconds"], budget["steps"]
    _require_positive(seconds=seconds, learning_rate=learning_rate)
    files = ux.io.list_files(data)
    inputs = _reading.all_read(files, reading)
    if is_first_process:
        _check_outputs(out, plot, log, start, config, *inputs)
    checkpoints = ux.training.Checkpoints(
        f"{out}.checkpoint", resume=resume, every=checkpoint_every
    )

    choices = Choices(
        input=input,
        target=target,
        grid=grid,
        input_channels=input_channels,
        target_channels=target_channels,
        gaps=gaps,
        outside=outside,
        scale=scale,
        group=group,
        labels=labels,
        mesh=mesh,
        features=features,
        model=model,
        width=width,
        depth=depth,
        modes=counts_of_modes(modes),
        symmetry=symmetry,
        calibration=calibration,
        generative=generative,
        conditional=conditional,
        classes=classes,
        parameters=parameters,
        forcing=forcing,
        members=members,
        history=history,
        unroll=unroll,
        conserve_mean=conserve_mean,
        dirichlet=dirichlet,
    )
    if start is not None:
        trained = _model_files.with_fill(_model_files.load(start), reading.get("fill"))
        choices = choices.starting_from(trained)
    on_meshes = "points" in reading or any(map(ux.io.is_mesh_file, files))
    # A run from a checkpoint of format 1 goes on with the layout that it had.
    as_stated = bool(grid) or any(own.version == 1 for own in checkpoints.origins())
    job = job_for(Source(data, reading, on_meshes, as_stated), choices)
    digests = {}
    if is_first_process:
        if len(files) > len(data):
            print(f"{len(files)} files, from {files[0]} to {files[-1]}")
        print(job.summary, flush=True)
        digests["data"] = ux.io.data_digest(inputs)
        if start is not None:
            digests["from"] = ux.io.data_digest(start)

    allowance = _allowance(seconds, began=context.obj, has_plot=plot is not None)
    with _printing_notes(is_first_process), checkpoints.guard():
        with ux.training.ProgressBar() if is_first_process else contextlib.nullcontext() as bar:
            result = job.learn(
                key=jax.random.key(seed),
                seconds=allowance,
                steps=steps,
                batch_size=batch_size,
                learning_rate=learning_rate,
                log=log,
                log_every=log_every,
                progress=bar,
                checkpoints=checkpoints,
                bfloat16=bfloat16,
            )
        if not is_first_process:
            return
        settings = settings_of(context)
        _model_files.save(out, result.model, trained_on=inputs, settings=settings, digests=digests)
    print(f"{result}\nwrote {out}")
    _figures.draw(plot, lambda: ux.plot.report(result, job.figure and job.figure(result.model)))


def _require_positive(**options: float | None) -> None:
    for name, value in options.items():
        if value is not None and not value > 0:
            raise ux.InputError(f"{_options.flag(name)} must be a positive number, not {value}.")


def _allowance(
    seconds: float | None, began: float, has_plot: bool
) -> "ux.training.Allowance | None":
    """The budget in seconds, with the part of it that the rest of the command takes."""
    if seconds is None:
        return None
    spent = time.monotonic() - began + _OVERHEAD_SECONDS
    if has_plot:
        spent += _PLOTTING_SECONDS
    return ux.training.Allowance(seconds, spent)


def _join_processes() -> None:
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
    _figures.check_plot(plot, out, *inputs)
    if log is not None:
        if log.resolve() == out.resolve():
            raise ux.InputError(f"{log} is named twice; give the log a name of its own.")
        ux.io.check_output(log, *inputs, suffixes=(".jsonl",))
    if ux.io.DataFile.reads(out):
        raise ux.InputError(f"{out} is a data file's name; end the model's in .uap.")


@contextlib.contextmanager
def _printing_notes(aloud: bool) -> Iterator[None]:
    """Print what training says about its checkpoint when it is interrupted."""
    try:
        yield
    except (KeyboardInterrupt, SystemExit) as stop:
        if aloud and hasattr(stop, "__notes__"):
            print(*stop.__notes__, sep="\n", file=sys.stderr)
        raise
