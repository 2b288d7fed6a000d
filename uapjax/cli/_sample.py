import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import uapjax as ux

from . import _conditions, _figures, _model_files, _options, _reading
from ._options import Evaluations, Extrapolate, Float64, Model, Out, Plot, Resolution, Seed
from ._outputs import shapes
from ._reading import Reading

if TYPE_CHECKING:
    import numpy as np


@_reading.reads
def sample(
    model: Model,
    out: Out,
    count: Annotated[int, Option(min=1, help="How many functions to draw.")] = 1,
    resolution: Resolution = None,
    onto_mesh: Annotated[
        Path | None,
        Option("--onto", help="For a model on a mesh: a mesh file whose nodes to draw at."),
    ] = None,
    evaluations: Evaluations = None,
    seed: Seed = 0,
    given: Annotated[
        Path | None, Option(help="A file of inputs, for a --conditional model.")
    ] = None,
    label: Annotated[
        list[str] | None,
        Option("--class", help="The class to draw from: LABEL, or NAME=LABEL for each kind."),
    ] = None,
    observed: Annotated[
        Path | None, Option(help="A file of values to condition on. NaN means not observed.")
    ] = None,
    noise: Annotated[
        float, Option(min=0, help="The standard deviation of the observations' errors.")
    ] = 0,
    through: Annotated[
        Path | None,
        Option(help="An operator's model file. --observed then has readings of its output."),
    ] = None,
    known: Annotated[
        str | None, Option(help="The names of the operator's other inputs in --observed.")
    ] = None,
    held_out: Annotated[
        Path | None,
        Option(help="Pairs to measure the operator's own error on. It is added to the noise."),
    ] = None,
    particles: Annotated[
        int | None,
        Option(
            min=1,
            help="Condition by sequential Monte Carlo with this many particles. With --through, "
            "the default is 256.",
        ),
    ] = None,
    extrapolate: Extrapolate = False,
    plot: Plot = None,
    float64: Float64 = False,
    devices: _options.Devices = None,
    *,
    reading: Reading,
) -> None:
    """Draw functions from a generative model.

    If --observed or --given holds several functions, the output has --count draws for each.
    """
    import jax
    import numpy as np

    _options.use_float64(float64)
    files = ux.io.list_files(
        [path for path in (observed, given, through, held_out, onto_mesh) if path]
    )
    formats = (*ux.io.FORMATS, ".vtu") if onto_mesh else ux.io.FORMATS
    ux.io.check_output(out, model, *files, suffixes=formats)
    ux.io.check_replaceable(out, model)
    _figures.check_plot(plot, model, out, *files)
    _require("--observed", observed, through=through, particles=particles)
    _require("--through", through, known=known, held_out=held_out)
    fitted = _model_files.load(model, generative=True)
    if not (fitted.region and given):
        _reading.refuse_meshes(reading, "Without --given for a model on a mesh, `sample`")
    inputs = _conditions.inputs(fitted, given, label or [], reading, extrapolate)
    if observed and through:
        seen = _conditions.readings(fitted, observed, through, known, held_out, reading)
    else:
        seen = _conditions.observations(fitted, observed, reading) if observed else None
    cases, ids = _cases([found for found in (inputs, seen) if found])
    onto = None if resolution is None else _options.resized(fitted.space.grid, resolution)
    if onto_mesh:
        onto = _nodes_of(onto_mesh, fitted, resolution)
    key = jax.random.key(seed)
    common = {"onto": onto, "extrapolate": True}  # the inputs were checked as they were read

    def draw(i: int) -> "np.ndarray":
        evidence = seen and seen.case(i % seen.cases, noise, extrapolate)
        method: dict[str, Any] = {"evaluations": evaluations}
        if evidence is not None and particles:
            method = {"sampler": ux.diffusion.SMC(particles, evaluations=evaluations)}
        x = inputs and inputs.case(i % inputs.cases)
        own_key = jax.random.fold_in(key, i) if i else key
        return fitted.sample(own_key, count, given=x, evidence=evidence, **method, **common)

    if inputs and not seen:
        samples = fitted.sample_each(key, inputs.values, count, evaluations=evaluations, **common)
    else:
        samples = np.stack([draw(i) for i in range(cases)])
    space = fitted.space.at(fitted.space.grid if onto is None else onto)
    if onto_mesh and ux.io.is_mesh_file(out):
        _write_on_mesh(out, onto_mesh, samples, fitted)
    else:
        _write(out, samples, space, ids)
    _figures.draw(plot, lambda: ux.plot.samples(samples[0], None, fitted.space))


def _nodes_of(path: Path, fitted: Any, resolution: str | None) -> "np.ndarray":
    if fitted.modes.nodes is None or resolution is not None or not ux.io.is_mesh_file(path):
        raise ux.InputError("--onto takes a mesh file, for a model on a mesh, and no --resolution.")
    points = next(space for space in fitted.region.domain.factors if space.geometry)
    (geometry,) = points.take(ux.io.read_inputs(path, like=points).values)
    return geometry[0][:, : points.mesh]


def _write_on_mesh(out: Path, source: Path, samples: "np.ndarray", fitted: Any) -> None:
    """Each draw of each quantity is an array of point data, numbered from 0."""
    space, arrays, spaces = fitted.region.codomain.factors[0], {}, {}
    for i, draw in enumerate(samples.reshape(-1, *samples.shape[2:])):
        for name, channels in space.parts.items():
            own = dataclasses.replace(space.part(name), name=f"{name}_{i}")
            arrays[own.name] = own.from_field(space.to_field(draw)[None, :, channels])
            spaces[own.name] = own
    ux.io.write_meshes([out], [source], arrays, spaces)
    names = list(arrays)
    print(f"wrote {out}: point data {names[0]} to {names[-1]}")


def _write(out: Path, samples: "np.ndarray", space: Any, ids: Any) -> None:
    cases, count = samples.shape[:2]
    if cases == 1:
        values, ids = samples[0], {name: column.repeat(count) for name, column in ids.items()}
    else:
        values, space = samples, _reading.rearranged(space, time_axis=None)
    ux.io.write(out, {space.name: values}, space, ids, steps="draw")
    print(f"wrote {out}: {shapes(out, {space.name: values}, {space.name: space})}")


def _require(needed: str, value: object, **options: object) -> None:
    for name, given in options.items():
        if given is not None and value is None:
            raise ux.InputError(f"{_options.flag(name)} needs {needed}.")


def _cases(files: list[Any]) -> tuple[int, Any]:
    """How many functions there are to condition on, and their ids."""
    cases = max((found.cases for found in files), default=1)
    if {found.cases for found in files} - {1, cases}:
        raise ux.InputError("--observed and --given hold different numbers of functions.")
    named = [found.ids for found in files if found.ids and found.cases == cases]
    if len({tuple(next(iter(ids.values()))) for ids in named}) > 1:
        raise ux.InputError("--observed and --given must have the same ids, in the same order.")
    return cases, named[0] if named else {}
