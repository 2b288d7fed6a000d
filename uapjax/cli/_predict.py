import dataclasses
import math
import shutil
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Option

import uapjax as ux

from . import _options
from ._options import Data, Extrapolate, Float64, Key, Model, Out, Plot, Reading, Resolution

if TYPE_CHECKING:
    import numpy as np
    from matplotlib.figure import Figure

    Samples = np.ndarray | ux.spaces.Stored
    Rows = np.ndarray | slice
    Space = ux.spaces.Space[ux.spaces.Domain]

# Outputs larger than this many bytes are computed while they are written.
_MOST_HELD = 2**28
# A picture is made from at most this many samples.
_MOST_DRAWN = 1000
# In a folder of meshes, the table of the targets that are numbers.
_NUMBERS = "predictions.csv"
# The formats that hold rollouts on meshes.
_PLAIN_ARRAYS = (".npy", ".npz", ".mat", ".h5", ".hdf5")


class Outputs(NamedTuple):
    """The arrays to write, the space of each, and their picture."""

    arrays: dict[str, "Samples"]
    spaces: dict[str, "Space"]
    figure: Callable[[], "Figure"]


@_options.reads
def predict(
    model: Model,
    data: Data,
    out: Out,
    input: Key = None,
    resolution: Resolution = None,
    rollout: Annotated[
        int | None, Option(min=1, help="For a trajectory model: how many time steps to take.")
    ] = None,
    coverage: Annotated[
        float | None,
        Option(help="Such as 0.9: add 'lower' and 'upper', or 'lower_u' and so on by name."),
    ] = None,
    extrapolate: Extrapolate = False,
    plot: Plot = None,
    float64: Float64 = False,
    *,
    reading: Reading,
) -> None:
    """Write a model's outputs, in the layout of its training targets, with the inputs' ids.

    If --out is a folder, each data file gives a file of its name there. A mesh file gives its
    mesh, with the outputs as point data.
    """
    _options.use_float64(float64)
    formats = [suffix for suffix in ux.io.FORMATS if coverage is None or suffix != ".npy"]
    files = ux.io.list_files(data)
    _options.check_plot(plot, model, out, *files)
    if coverage is not None and resolution is not None:
        raise ux.InputError("Bands hold at the training resolution; leave out --resolution.")
    meshes = list(filter(ux.io.is_mesh_file, files))
    to_folder = not ux.io.DataFile.reads(out) and (
        out.is_dir() or (not out.suffix and bool(meshes or files != data[:1]))
    )
    if ux.io.is_mesh_file(out):
        _check_one_mesh(out, meshes)
        formats = [out.suffix.lower()]
    if not to_folder:
        ux.io.check_output(out, model, *_options.all_read(files, reading), suffixes=formats)
        ux.io.check_replaceable(out, model)
    fitted = _options.with_fill(_options.load(model, generative=False), reading)
    if isinstance(fitted, ux.dynamics.Stepper):
        if coverage is not None:
            raise ux.InputError("A trajectory model has no error bands; leave out --coverage.")
        if fitted.space.mesh:
            formats = list(_PLAIN_ARRAYS)
        if not to_folder:
            ux.io.check_output(out, suffixes=formats)
    elif rollout is not None:
        raise ux.InputError("--rollout needs a model from `fit --model trajectory`.")
    elif len(fitted.codomain.factors) > 1:
        formats = [suffix for suffix in formats if suffix != ".npy"]
        if out.suffix.lower() == ".npy":
            raise ux.InputError(
                f"A .npy file holds one array, but the targets {fitted.codomain.name} differ in "
                "shape. Write .npz or .h5, which have an array for each."
            )

    onto_meshes = [out] if ux.io.is_mesh_file(out) else []
    if meshes and to_folder:
        onto_meshes = _mesh_outputs(out, meshes, model)

    def write(sources: list[Path], path: Path, picture: Path | None) -> None:
        if isinstance(fitted, ux.dynamics.Stepper):
            found = _options.trajectories(sources, input, fitted, trajectories=None, **reading)
            outputs, missing = (
                _rollout(fitted, found, path, resolution, rollout or 1, extrapolate),
                0,
            )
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
            print(f"wrote {path}: {_options.shapes(path, outputs.arrays, outputs.spaces)}{gaps}")
        _options.draw(picture, outputs.figure)

    if meshes or not to_folder:
        return write(files, out, plot)
    paths = ux.io.outputs_in(out, files, formats)
    for path in paths:
        ux.io.check_replaceable(path, model)
    for file, path in zip(files, paths, strict=True):
        write([file], path, plot if file == files[0] else None)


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
        int((x != x).sum())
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
    grid = {known.name: _options.own_grid(own, known) for own, known in pairs}
    onto = _resized(codomain, resolution)
    if coverage is not None:
        onto = {space.name: space.grid for space in codomain.factors if not space.mesh}
        for own, known in pairs:
            _options.require_usual(own, known)

    def some(rows: "Rows") -> object:
        return domain.give([x[rows] for x in inputs])

    def computed(function: Callable[[object], object]) -> list["Samples"]:
        return _computed(lambda rows: codomain.take(function(some(rows))), inputs, spaces, out)

    shapes = [x.shape[1:] for x in domain.take(model.inputs(some(slice(1))))]
    spaces: list[Space] = []
    refined = model.spaces(domain.give(shapes), grid, onto)[1]
    for space, trained in zip(refined.factors, codomain.factors, strict=True):
        space = space if space.grid == trained.grid else _options.rearranged(space, columns=())
        spaces.append(ux.io.dated_after(space, found.space, domain))
    _report(model.novelty(found.values, grid=grid).check(extrapolate), bands=coverage is not None)
    values = computed(lambda x: model.predict(x, grid=grid, onto=onto, extrapolate=True))
    if model.codebook is not None:
        labels = ux.spaces.Space.of(values[0].shape[1:], None, codomain.name, None)
        spaces = [dataclasses.replace(labels, arrangement=spaces[0].arrangement)]
    named = {space.name: space for space in spaces}
    if coverage is None:
        figure = lambda: ux.plot.outputs(model, some(slice(_MOST_DRAWN)), onto=onto)
        return Outputs(dict(zip(named, values, strict=True)), named, figure)
    values += computed(lambda x: model.predict_bands(x, coverage, extrapolate=True)[0])
    values += computed(lambda x: model.predict_bands(x, coverage, extrapolate=True)[1])
    named |= _bounds("lower", spaces) | _bounds("upper", spaces)
    if len(named) < len(values):
        raise ux.InputError("A target has the name of a bound; rename it, and fit again.")
    figure = lambda: ux.plot.bands(model, some(slice(_MOST_DRAWN)), coverage=coverage)
    return Outputs(dict(zip(named, values, strict=True)), named, figure)


def _report(novelty: "ux.models.Novelty", bands: bool = False) -> None:
    if novelty.unusual.any():
        print(f"warning: {novelty.caution(bands)}", file=sys.stderr)


def _resized(side: "ux.spaces.Side", resolution: str | None) -> dict[str, "ux.spaces.Domain"]:
    """One size is for every field; several are for those with that many axes."""
    if resolution is None:
        return {}
    fields = [space for space in side.factors if space.grid.axes]
    sizes = resolution.count(",") + 1
    chosen = [space for space in fields if sizes in (1, space.grid.ndim)] or fields or side.factors
    return {space.name: _options.resized(space.grid, resolution) for space in chosen}


def _bounds(word: str, spaces: Sequence["Space"]) -> dict[str, "Space"]:
    """The name and the space of a bound on each array of targets."""
    if len(spaces) == 1 and len(spaces[0].parts) == 1:
        return {word: spaces[0]}
    bounds = {}
    for space in spaces:
        name = ",".join(f"{word}_{part}" for part in space.parts)
        bounds[name] = _options.rearranged(dataclasses.replace(space, name=name), columns=())
    return bounds


def _rollout(
    model: "ux.dynamics.Stepper",
    found: "ux.io.Functions",
    out: Path,
    resolution: str | None,
    steps: int,
    extrapolate: bool,
) -> Outputs:
    import numpy as np

    x, given, grid = found.values, found.parameters, _options.own_grid(found.space, model.space)
    own, meshes = model.space.holding(found.space.shape, grid), found.geometry
    space = own if resolution is None else own.on(_options.resized(own.grid, resolution))
    if found.lengths is not None and found.lengths.min() < model.history:
        raise ux.InputError(f"Each trajectory needs {model.history} states to start from.")
    if found.has_time and x.shape[1] > model.history:
        print(f"starting from the first {model.history} of each sample's {x.shape[1]} states")

    def first(rows: "Rows") -> "np.ndarray":
        return x[rows][:, : model.history] if found.has_time else x[rows]

    def roll(rows: "Rows") -> list["np.ndarray"]:
        initial, parameters = first(rows), None if given is None else given[rows]
        geometry = meshes and [meshes[i] for i in np.arange(len(x))[rows]]
        with warnings.catch_warnings(action="ignore"):  # they are counted below, for all parts
            future = model.rollout(
                initial, steps, parameters, grid=grid, geometry=geometry, extrapolate=extrapolate
            )
        return [future if space == own else _resampled(future, own, space)]

    starts = np.concatenate([first(slice(i, i + 16)).copy() for i in range(0, len(x), 16)])
    _report(model.novelty(starts, given, grid=grid, geometry=meshes).check(extrapolate))
    (y,) = _computed(roll, [x], [space], out, steps)
    dated = ux.io.dated_after(space, found.space, model.space, frames=model.history)
    figure = lambda: ux.plot.rollout(y[:1], None, space, geometry=meshes[0] if meshes else None)
    return Outputs({space.name: y}, {space.name: dated}, figure)


def _resampled(states: "np.ndarray", own: Any, space: Any) -> "np.ndarray":
    import numpy as np

    def moved(fields: np.ndarray) -> np.ndarray:
        return np.asarray(ux.spaces.interpolate(fields, own.grid, space.grid))

    fields = np.moveaxis(own.to_field(states), (0, 1), (-2, -1))
    if own.masked:  # as a model moves a mask: to the points that are mostly outside
        columns = fields.reshape(*own.grid.shape, -1)
        filled = np.asarray(ux.spaces.fill_gaps(columns, own.grid)).reshape(fields.shape)
        fields = np.where(moved(np.isnan(fields).astype(fields.dtype)) > 0.5, np.nan, moved(filled))
    else:
        fields = moved(fields)
    return space.from_field(np.moveaxis(fields, (-2, -1), (0, 1)))


def _computed(
    function: Callable[["Rows"], list["np.ndarray"]],
    inputs: Sequence["Samples"],
    spaces: Sequence["Space"],
    out: Path,
    steps: int = 1,
) -> list["Samples"]:
    """An array in each space, from sample numbers: now, or part by part if anything is large."""
    import numpy as np

    count, room = len(inputs[0]), shutil.disk_usage(out.resolve().parent).free
    size = 4 * count * steps * sum(math.prod(own.grid.shape) * own.channels for own in spaces)
    if size > room:
        raise ux.InputError(
            f"The output needs {size:,} bytes, past the limit of the {room:,} free on its disk; "
            "ask for a lower resolution or fewer steps, or use --limit."
        )
    if size <= _MOST_HELD and not any(isinstance(x, ux.spaces.Stored) for x in inputs):
        return list(function(slice(None)))
    # A part of small outputs may come from many large inputs, so those are read a few at a time.
    step = max(1, _MOST_HELD // 8 * count // sum(x.nbytes for x in inputs))

    def stored(output: int) -> ux.spaces.Stored:
        def read(rows: np.ndarray) -> np.ndarray:
            groups = np.split(rows, range(step, len(rows), step))
            return np.concatenate([function(group)[output] for group in groups])

        return ux.spaces.Stored(read, count)

    return [stored(output) for output in range(len(spaces))]
