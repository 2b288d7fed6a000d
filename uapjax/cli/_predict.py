import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import uapjax as ux

from . import _figures, _model_files, _options, _reading, _rollout
from ._options import Data, Extrapolate, Float64, Key, Model, Out, Plot, Resolution, Seed
from ._outputs import Outputs, bounds, computed, report, shapes
from ._reading import Reading

if TYPE_CHECKING:
    from ._outputs import Rows, Samples, Space

# A picture is made from at most this many samples.
_MOST_DRAWN = 1000
# In a folder of meshes, the table of the targets that are numbers.
_NUMBERS = "predictions.csv"
# The formats that hold rollouts on meshes, and ensembles.
_PLAIN_ARRAYS = (".npy", ".npz", ".mat", ".h5", ".hdf5")


@_reading.reads
def predict(
    model: Model,
    data: Data,
    out: Out,
    input: Key = None,
    resolution: Resolution = None,
    rollout: Annotated[
        int | None, Option(min=1, help="For a trajectory model: how many time steps to take.")
    ] = None,
    lead_times: Annotated[
        str | None,
        Option(
            help="In place of --rollout: times after the start to give states at, like 0.5,1,4."
        ),
    ] = None,
    members: Annotated[
        int | None, Option(min=1, help="Draw this many rollouts of each sample.")
    ] = None,
    seed: Seed = 0,
    coverage: Annotated[
        float | None,
        Option(
            help="Also write error bands of this coverage, such as 0.9. They are named 'lower' and "
            "'upper', or for several targets 'lower_u' and so on."
        ),
    ] = None,
    extrapolate: Extrapolate = False,
    plot: Plot = None,
    float64: Float64 = False,
    devices: _options.Devices = None,
    *,
    reading: Reading,
) -> None:
    """Write a model's outputs, in the layout of its training targets, with the inputs' ids.

    If --out is a folder, each data file gives a file of its name there. A mesh file gives its
    mesh, with the outputs as point data.
    """
    _options.use_float64(float64)
    formats: list[str] = list(ux.io.FORMATS)
    if coverage is not None:
        formats.remove(".npy")  # which holds one array
    files = ux.io.list_files(data)
    _figures.check_plot(plot, model, out, *files)
    if coverage is not None and resolution is not None:
        raise ux.InputError("Bands hold at the training resolution; leave out --resolution.")
    meshes = list(filter(ux.io.is_mesh_file, files))
    to_folder = _is_folder(out, may_be_new=bool(meshes) or files != data[:1])
    if ux.io.is_mesh_file(out):
        _check_one_mesh(out, meshes)
        formats = [out.suffix.lower()]
    if not to_folder:
        ux.io.check_output(out, model, *_reading.all_read(files, reading), suffixes=formats)
        ux.io.check_replaceable(out, model)
    fitted = _model_files.with_fill(_model_files.load(model, generative=False), reading.get("fill"))
    if isinstance(fitted, ux.dynamics.Stepper):
        if coverage is not None and members is not None:
            raise ux.InputError("Give --coverage for bands or --members for an ensemble, not both.")
        if fitted.space.mesh or members is not None:
            labelled = () if fitted.space.mesh else (".nc", ".zarr")
            formats = [suffix for suffix in formats if suffix in (*_PLAIN_ARRAYS, *labelled)]
        if not to_folder:
            ux.io.check_output(out, suffixes=formats)
    else:
        for name, value in {
            "rollout": rollout,
            "lead_times": lead_times,
            "members": members,
        }.items():
            if value:
                raise ux.InputError(
                    f"{_options.flag(name)} needs a model from `fit --model trajectory`."
                )
        formats = _formats_for_targets(fitted.codomain, out, formats)

    onto_meshes = [out] if ux.io.is_mesh_file(out) else []
    if meshes and to_folder:
        onto_meshes = _mesh_outputs(out, meshes, model)

    def write(sources: list[Path], path: Path, picture: Path | None) -> None:
        if isinstance(fitted, ux.dynamics.Stepper):
            found = _reading.trajectories(sources, input, fitted, trajectories=None, **reading)
            seeds = seed, files.index(sources[0])
            asked = _rollout.Asked(
                rollout, lead_times, resolution, members, seeds, coverage, extrapolate
            )
            with ux.io.naming_files(found.ids):
                outputs = _rollout.rollout(fitted, found, path, asked)
            missing = 0
        else:
            found = ux.io.read_inputs(sources, input, like=fitted.domain, **reading)
            with ux.io.naming_files(found.ids):
                outputs = _outputs(fitted, found, path, resolution, coverage, extrapolate)
            missing = _not_observed(fitted.domain, found)
        gaps = f", from inputs with {missing:,} values not observed" if missing else ""
        if onto_meshes:
            _write_on_meshes(path, onto_meshes, meshes, outputs, found.ids)
        else:
            arrays, spaces = _with_points(path, outputs, found)
            ux.io.write(path, arrays, spaces, found.ids)
            print(f"wrote {path}: {shapes(path, outputs.arrays, outputs.spaces)}{gaps}")
        _figures.draw(picture, outputs.figure)

    if meshes or not to_folder:
        return write(files, out, plot)
    paths = ux.io.outputs_in(out, files, formats)
    for path in paths:
        ux.io.check_replaceable(path, model)
    for file, path in zip(files, paths, strict=True):
        write([file], path, plot if file == files[0] else None)


def _is_folder(out: Path, may_be_new: bool) -> bool:
    """Whether --out names a folder. A Zarr store is a folder too, but counts as a file."""
    if ux.io.DataFile.reads(out):
        return False
    return out.is_dir() or (may_be_new and not out.suffix)


def _formats_for_targets(codomain: "ux.spaces.Side", out: Path, formats: list[str]) -> list[str]:
    if len(codomain.factors) == 1:
        return formats
    if out.suffix.lower() == ".npy":
        raise ux.InputError(
            f"A .npy file holds one array, but the targets {codomain.name} differ in shape. Write "
            ".npz or .h5, which have an array for each."
        )
    return [suffix for suffix in formats if suffix != ".npy"]


def _check_one_mesh(out: Path, meshes: Sequence[Path]) -> None:
    if len(meshes) != 1:
        remedy = "Name a folder, for a file each." if meshes else "Write .npz, or give mesh files."
        raise ux.InputError(f"{out} can hold the outputs for one mesh file. {remedy}")


def _mesh_outputs(folder: Path, meshes: Sequence[Path], model: Path) -> list[Path]:
    paths = ux.io.outputs_in(folder, meshes, ux.io.WRITTEN_MESHES)
    for path in [*paths, folder / _NUMBERS]:
        ux.io.check_replaceable(path, model)
    return paths


def _write_on_meshes(
    out: Path, paths: Sequence[Path], meshes: Sequence[Path], outputs: Outputs, ids: Mapping
) -> None:
    """Not every format holds numbers, so those also go in a folder's table, or are printed."""
    count = len(next(iter(outputs.arrays.values())))
    ux.io.write_meshes(paths[:count], meshes[:count], outputs.arrays, outputs.spaces)
    spaces = {name: space for name, space in outputs.spaces.items() if not space.mesh}
    fields = ", ".join(name.replace(",", ", ") for name in outputs.arrays if name not in spaces)
    print(f"wrote {out}: {fields or 'no fields'} on {count} {'mesh' if count == 1 else 'meshes'}")
    if not out.is_dir():
        for name in spaces:
            print(f"{name} = {', '.join(f'{v:.7g}' for v in outputs.arrays[name][:].ravel())}")
    elif spaces:
        ux.io.write(out / _NUMBERS, {name: outputs.arrays[name] for name in spaces}, spaces, ids)
        print(f"wrote {out / _NUMBERS}")


def _with_points(
    path: Path, outputs: Outputs, found: "ux.io.Inputs | ux.io.Functions"
) -> tuple[dict[str, "Samples"], dict[str, "Space"]]:
    """A table of fields on meshes also has the coordinates of each row."""
    on_nodes = [space for space in outputs.spaces.values() if space.mesh]
    if not on_nodes or path.suffix.lower() not in (".csv", ".tsv", ".xlsx", ".parquet"):
        return outputs.arrays, outputs.spaces
    points, spaces = ux.io.coordinates_of(found.space, found.values, on_nodes[0])
    return points | outputs.arrays, spaces | outputs.spaces


def _not_observed(domain: "ux.spaces.Side", found: "ux.io.Inputs") -> int:
    return sum(
        int((x != x).sum())  # NaN; the inputs of an embedding need not be numbers
        for space, x in zip(domain.factors, domain.take(found.values), strict=True)
        if not (space.masked or space.mesh or isinstance(x, ux.spaces.Stored))
    )


def _outputs(
    model: "ux.models.Operator",
    found: "ux.io.Inputs",
    out: Path,
    resolution: str | None,
    coverage: float | None,
    extrapolate: bool,
) -> Outputs:
    domain, codomain, inputs = model.domain, model.codomain, model.domain.take(found.values)
    pairs = [] if model.embedding else list(zip(found.space.factors, domain.factors, strict=True))
    grid = {known.name: _reading.own_grid(own, known) for own, known in pairs}
    onto = _resized(codomain, resolution)
    if coverage is not None:
        onto = {space.name: space.grid for space in codomain.factors if not space.mesh}
        for own, known in pairs:
            _reading.require_usual(own, known)

    def some(rows: "Rows") -> object:
        return domain.give([x[rows] for x in inputs])

    def for_all(function: Callable[[object], object]) -> list["Samples"]:
        return computed(lambda rows: codomain.take(function(some(rows))), inputs, spaces, out)

    input_shapes = [x.shape[1:] for x in domain.take(model.inputs(some(slice(1))))]
    spaces: list[Space] = []
    refined = model.spaces(domain.give(input_shapes), grid, onto)[1]
    for space, trained in zip(refined.factors, codomain.factors, strict=True):
        space = space if space.grid == trained.grid else _reading.rearranged(space, columns=())
        spaces.append(ux.io.dated_after(space, found.space, domain))
    report(model.novelty(found.values, grid=grid).check(extrapolate), bands=coverage is not None)
    values = for_all(lambda x: model.predict(x, grid=grid, onto=onto, extrapolate=True))
    if model.codebook is not None:
        labels = ux.spaces.Space.of(values[0].shape[1:], None, codomain.name, None)
        spaces = [dataclasses.replace(labels, arrangement=spaces[0].arrangement)]
    named = {space.name: space for space in spaces}
    if coverage is None:
        figure = lambda: ux.plot.outputs(model, some(slice(_MOST_DRAWN)), onto=onto)
        return Outputs(dict(zip(named, values, strict=True)), named, figure)
    values += for_all(lambda x: model.predict_bands(x, coverage, extrapolate=True)[0])
    values += for_all(lambda x: model.predict_bands(x, coverage, extrapolate=True)[1])
    named |= bounds("lower", spaces) | bounds("upper", spaces)
    if len(named) < len(values):
        raise ux.InputError("A target has the name of a bound; rename it, and fit again.")
    figure = lambda: ux.plot.bands(model, some(slice(_MOST_DRAWN)), coverage=coverage)
    return Outputs(dict(zip(named, values, strict=True)), named, figure)


def _resized(side: "ux.spaces.Side", resolution: str | None) -> dict[str, "ux.spaces.Domain"]:
    """One size is for every field; several are for those with that many axes."""
    if resolution is None:
        return {}
    fields = [space for space in side.factors if space.grid.axes]
    sizes = resolution.count(",") + 1
    chosen = [space for space in fields if sizes in (1, space.grid.ndim)] or fields or side.factors
    return {space.name: _options.resized(space.grid, resolution) for space in chosen}
