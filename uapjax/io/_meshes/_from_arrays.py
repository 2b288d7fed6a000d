"""Samples from files whose meshes are arrays of points, cells and weights."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..._errors import InputError
from ...spaces import Geometry
from .._arrays import DataFile, Source
from .._entries import Ids
from .._groups import labels_in_file
from .._listing import names_of
from .._many._joining import FILE, INDEX
from .._pairing import matched_rows
from ._keys import POINTS, TARGET_POINTS, Batch, Keys
from ._lookup import arrays_in, geometry_array, holds, with_defaults
from ._shapes import Array, Arrays, Placed, Reading, by_sample

# An array of cells that is wider than this has a cell in each column.
_MOST_CELL_NODES = 27
_FEW_CELL_NODES = 4
_CELLS_PER_LABEL = 10


def from_arrays(
    sources: Sequence[Source], others: Sequence[Source], keys: Keys
) -> tuple[Keys, Iterator[Batch]]:
    """The keys with their defaults, and each file's samples. The `others` may have the targets."""
    first = _opened(sources[0], keys)
    wanted = keys.targets or (first.contents.defaults.get("y", "y"),)
    if all(holds(first, key) for key in wanted):
        sources, others = [*sources, *others], []
    elif others:
        others = _partners(sources, others)
    second = _opened(others[0], keys) if others else first
    if keys.targets != () and not others and first.keys == ["array"]:
        raise InputError(f"{first.path} holds one array; give the targets as a second file.")
    keys = with_defaults(keys, first, second)

    def batches() -> Iterator[Batch]:
        files = first, second
        for number, name in enumerate(names_of(sources)):
            if number:
                own = _opened(sources[number], keys)
                files = own, (_opened(others[number], keys) if others else own)
            yield _batch(*files, arrays_in(*files, keys), keys, name if sources[1:] else None)

    return keys, batches()


def meshes_under(
    fields: Mapping[str, np.ndarray], source: Source, keys: Keys, name: str | None
) -> Batch:
    """A file's meshes, for fields (samples, nodes) that have been read from it."""
    file = _opened(source, keys)
    targets = {key: Array(own, ("first",), fixed=True) for key, own in fields.items()}
    arrays = arrays_in(file, file, keys)._replace(targets=targets)
    return _batch(file, file, arrays, dataclasses.replace(keys, targets=tuple(fields)), name)


def _opened(source: Source, keys: Keys) -> DataFile:
    """A table with a column of these points has a row for each."""
    is_lone = keys.arrangement.sample_axis == "none"
    arrangement = dataclasses.replace(
        keys.arrangement,
        points=(*keys.points, *keys.target_points),
        sample_axis="none" if is_lone else "first",
    )
    return DataFile(source, arrangement)


def _partners(sources: Sequence[Source], others: Sequence[Source]) -> Sequence[Source]:
    if len(sources) == len(others) == 1:
        return others
    rows = matched_rows(*({FILE: np.array(names_of(own))} for own in (sources, others)))
    return others if rows is None else [others[row] for row in rows]


def _batch(
    first: DataFile, second: DataFile, arrays: Arrays, keys: Keys, name: str | None
) -> Batch:
    """`name` is that of the file, if there are many."""
    cells = geometry_array((first, second), keys.cells, "cells", keys) if keys.cells else None
    found = _reading(first, arrays, cells, keys, is_one_of_many=name is not None)
    count, ids = found.samples or 1, dict(first.ids(keys.arrangement.id))
    if second is not first:
        rows = matched_rows(ids, second.ids(keys.arrangement.id))
        found = found if rows is None else _reordered(found, rows, first, second, keys)
    weights = found.quantities.pop(keys.weights) if keys.weights else None
    if weights and not weights.is_field:
        raise InputError(f"{keys.weights!r} in {first.path} needs a weight for each node.")
    try:
        meshes = _geometries(found.points, count, _cells(cells, found), weights)
        queries = _geometries(found.queries, count, None, None)
        values = {
            key: _trimmed(key, own, queries if queries and key not in arrays.inputs else meshes)
            for key, own in found.quantities.items()
        }
    except InputError as error:
        raise InputError(f"{first.path}: {error}") from error
    ends = {key: own.end for key, own in found.quantities.items()}
    for role, mesh in ((POINTS, found.points), (TARGET_POINTS, found.queries)):
        if mesh:
            is_lone = keys.arrangement.sample_axis == "none" and first.is_table
            ends[role] = "none" if is_lone else mesh.end
    ids = {key: column for key, column in ids.items() if len(column) == count}
    if name is not None:
        ids = {FILE: np.full(count, name), **(ids or {INDEX: np.arange(count)})}
    fields = frozenset(key for key, own in found.quantities.items() if own.is_field)
    labels = _labels(first, keys, ids, count)
    return Batch(str(first.path), meshes, queries, values, fields, ends, ids, labels)


def _reading(
    file: DataFile, arrays: Arrays, cells: Array | None, keys: Keys, is_one_of_many: bool
) -> Reading:
    """The likeliest that fits the shapes and, if any does, the cells."""
    counts: list[int | None] = [*arrays.counts()]
    if keys.arrangement.sample_axis == "none":
        counts.insert(0, None)
    elif not keys.ends:
        counts.insert(1 if is_one_of_many else len(counts), None)
    readings = [own for own in map(arrays.reading, counts) if own]
    if not readings:
        names = [*keys.points, *keys.target_points, *arrays.inputs, *arrays.targets]
        given = [*arrays.points, *arrays.queries, *arrays.inputs.values(), *arrays.targets.values()]
        shapes = [f"{key!r} {own.values.shape}" for key, own in zip(names, given, strict=True)]
        needs = "".join(f" The model has {own.describe()}." for own in keys.known.values())
        raise InputError(
            f"The shapes in {file.path} do not fit together: {', '.join(shapes)}. Points are "
            "(nodes, dimensions) for all samples or (samples, nodes, dimensions), and a field is "
            f"(samples, nodes), with any channels after that. Samples may also come last.{needs}"
        )
    highest = np.nanmax(cells.values, initial=0) if cells else 0
    fitting = (own for own in readings if own.points and highest <= own.points.values.shape[1])
    return next(fitting, readings[0])


def _reordered(
    found: Reading, rows: np.ndarray, first: DataFile, second: DataFile, keys: Keys
) -> Reading:
    """With the arrays of the targets' file in the order of the inputs."""

    def moved(own: Placed | None, is_theirs: bool) -> Placed | None:
        if own is None or not is_theirs or len(own.values) != len(rows):
            return own
        return own._replace(values=own.values[rows])

    def theirs(names: Sequence[str]) -> bool:
        return all(holds(second, name) and not holds(first, name) for name in names)

    if keys.cells and theirs([keys.cells]):
        raise InputError(f"The targets' ids are in another order than in {first.path}; sort them.")
    quantities = {
        key: moved(own, key in (keys.targets or ()) or theirs([key])) or own
        for key, own in found.quantities.items()
    }
    points = moved(found.points, theirs(keys.points))
    queries = moved(found.queries, all(holds(second, name) for name in keys.target_points))
    return Reading(found.samples, points, queries, quantities)


def _cells(cells: Array | None, found: Reading) -> np.ndarray | None:
    """(samples or 1, cells, corners)."""
    if cells is None:
        return None
    values = np.atleast_2d(np.squeeze(cells.values))[None]
    if values.ndim > 3:
        own = by_sample(cells._replace(ends=("first", "last")), found.samples)
        if own is None or own.values.ndim != 3:
            raise InputError(
                "Cells are (cells, corners) for all samples, or (samples, cells, corners); not "
                f"{cells.values.shape}."
            )
        values = own.values
    rows, columns = values.shape[1:]
    in_columns = columns > max(rows, _MOST_CELL_NODES) or 1 < rows <= _FEW_CELL_NODES < columns
    return _without_labels(values.swapaxes(1, 2) if in_columns else values)


def _without_labels(cells: np.ndarray) -> np.ndarray:
    """PyVista starts each cell with its size, and MATLAB's PDE Toolbox ends it with its region.

    Such a column has few values, and would give some cell the same corner twice.
    """
    rows = cells[0][(cells[0] >= 0).all(axis=1)]
    for column in (0, -1) if rows.shape[1] > 3 else ():
        are_few = _CELLS_PER_LABEL * len(np.unique(rows[:, column])) <= len(rows)
        if are_few and (np.delete(rows, column, axis=1) == rows[:, [column]]).any():
            return np.delete(cells, column, axis=2)
    return cells


def _geometries(
    points: Placed | None, count: int, cells: np.ndarray | None, weights: Placed | None
) -> list[Geometry]:
    """Rows of NaN at the end are padding. What the samples share is worked out once."""
    if points is None:
        return []
    found: list[Geometry] = []
    has_own_cells = cells is not None and len(cells) > 1
    is_shared = len(points.values) == 1 and not has_own_cells
    for i in range(1 if is_shared and (not weights or weights.end == "shared") else count):
        nodes = points.values[i % len(points.values)]
        nodes = nodes[: len(nodes) - np.isnan(nodes).all(axis=1)[::-1].argmin()]
        if found and not has_own_cells and len(nodes) == len(found[0].points):
            own = found[0].cells
        else:
            own = None if cells is None else _from_zero(cells[i % len(cells)], len(nodes))
        try:
            found.append(Geometry(nodes, own, weights.values[i, : len(nodes)] if weights else None))
        except InputError as error:
            raise error if is_shared else InputError(f"In sample {i}: {error}") from None
    return found * (count // len(found))


def _from_zero(cells: np.ndarray, nodes: int) -> np.ndarray:
    """Cells that name a node one past the last, and never node 0, count from 1 as in MATLAB."""
    if np.nanmax(cells, initial=0) == nodes and not (cells == 0).any():
        return np.where(cells > 0, cells - 1, cells)
    return cells


def _trimmed(key: str, own: Placed, meshes: Sequence[Geometry]) -> list[np.ndarray]:
    if not own.is_field:
        return [np.asarray(sample) for sample in own.values]
    counts = [len(mesh.points) for mesh in meshes]
    for i, (sample, count) in enumerate(zip(own.values, counts, strict=True)):
        if np.nan_to_num(sample[count:]).any():
            raise InputError(
                f"Sample {i} has values of {key!r} at nodes whose coordinates are NaN; repair "
                "those, or pad the values with NaN too."
            )
    return [sample[:count] for sample, count in zip(own.values, counts, strict=True)]


def _labels(first: DataFile, keys: Keys, ids: Ids, count: int) -> Ids:
    known = {name.casefold() for name in [*ids, "none"]}
    return {
        key: labels_in_file(first, key, count, limited=False)
        for key in keys.groups
        if key.casefold() not in known
    }
