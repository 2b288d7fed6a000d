"""What mesh files hold, and which quantities on a mesh are to be learned from."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...spaces import Arrangement
from .._entries import Entry
from .._formats._mesh import MeshFile
from .._meshes._from_files import meshes_and_tables
from .._meshes._mesh_file import read_mesh_file
from .._meshes._table import Tables
from ._axes import Suggestion, Unclear

# This many files are compared, to find what changes from one to another.
_COMPARED = 8
_MOST_NUMBERS = 8
_WORDS = r"(.*[_/ ])?({})([_/ ].*)?"
_GIVEN_FIELDS = re.compile(
    _WORDS.format(
        r"in|a|c|f|k|kappa|rhs|bc|sdf|mask|thickness|distance|(input|init|param|coef|forc"
        r"|load|source|material|conductiv|permeab|modulus|young|boundary|inlet)\w*"
    ),
    re.I,
)
_FOUND_NUMBERS = re.compile(
    _WORDS.format(
        r"out|c[dlm]|max|mean|peak|total|heat|qoi|(output|target|result|drag|lift|stress|complian|energy"
        r"|efficien|loss|drop)\w*"
    ),
    re.I,
)
_OF_MESH = re.compile(_WORDS.format(r"(weight|normal|area|volume)s?"), re.I)
_POINTS = re.compile(r"points|nodes|vertices|coords|coordinates|pos|xy|xyz", re.I)
_CELLS = re.compile(r"cells|tri|triang\w*|tets|faces|elems?|elements|conn\w*", re.I)
_GUESS = (
    "Which quantities are inputs and which are targets is a guess, from their names. Move any that "
    "you would not know for a new case to --target."
)
_WHICH = "Add --target, and --input for what is known beside the mesh, to see a `fit` line."


def describe_mesh_files(files: Sequence[Path], given: Arrangement) -> list[str]:
    """Lines on the first mesh file and its tables."""
    meshes, tables = meshes_and_tables(files, given)
    mesh = read_mesh_file(meshes[0])
    cells = ", ".join(f"{len(nodes)} {shape}" for shape, nodes in mesh.blocks) or "none"
    lines = [f"{meshes[0]}: a mesh of {len(mesh.points)} nodes; cells: {cells}"]
    cell_data = {name: np.concatenate(parts) for name, parts in mesh.cell_data.items()}
    kinds = {"point": mesh.point_data, "cell": cell_data, "field": mesh.field_data}
    for kind, arrays in kinds.items():
        for name, values in arrays.items():
            text = f"{name!r}: {kind} data, shape {values.shape}, {values.dtype}"
            if (finite := values[np.isfinite(values)]).size:
                text += f", from {finite.min():.4g} to {finite.max():.4g}"
            lines.append(text)
    for table in tables.of(meshes[0]):
        lines.append(f"{table.path}: a table of {', '.join(map(repr, table.names[:60]))}")
    return lines


def for_mesh_files(files: Sequence[Path], given: Arrangement) -> Suggestion:
    """What is the same in every file is left out, and so are fields of whole numbers."""
    paths, tables = meshes_and_tables(files, given)
    if len(paths) == 1:
        raise Unclear("A mesh file is one sample. Name the folder, or a quoted pattern, of all.")
    chosen = np.linspace(0, len(paths) - 1, min(_COMPARED, len(paths))).astype(int)
    meshes = [read_mesh_file(paths[i]) for i in chosen]
    first, inputs, targets = meshes[0], [], []
    for name in first.names:
        values = [_stored(mesh, name) for mesh in meshes]
        is_field = name in first.point_data or name in first.cell_data
        is_bookkeeping = is_field and (values[0].dtype.kind != "f" or _OF_MESH.fullmatch(name))
        if is_bookkeeping or not _varies(values):
            continue
        is_input = _GIVEN_FIELDS.fullmatch(name) if is_field else not _FOUND_NUMBERS.fullmatch(name)
        (inputs if is_input else targets).append(name)
    for name in _columns(paths, tables):
        if name not in first.names:
            (targets if _FOUND_NUMBERS.fullmatch(name) else inputs).append(name)
    return _suggestion({}, inputs, targets)


def _stored(mesh: MeshFile, name: str) -> np.ndarray:
    if name in mesh.cell_data and name not in mesh.point_data:
        return np.concatenate(mesh.cell_data[name])
    return {**mesh.field_data, **mesh.point_data}.get(name, np.empty(0))


def _varies(values: Sequence[np.ndarray]) -> bool:
    return any(not np.array_equal(own, values[0]) for own in values)


def _columns(files: Sequence[Path], tables: Tables) -> list[str]:
    """The tables' columns of numbers that change from file to file, and do not name them."""
    found = {}
    for table in tables.of(files[0]):
        for name in (name for name in table.names if name not in table.keys):
            if np.can_cast(table.column(name).dtype, float):
                found[name] = [tables.value(file, name) for file in files]
    return [name for name, values in found.items() if _varies(values)]


def for_arrays(entries: Mapping[str, Entry], given: Mapping[str, Any]) -> Suggestion | None:
    """None unless the arrays' names, or the options that are `given`, show a mesh."""
    cells = [key for key in entries if _CELLS.fullmatch(key) and _is_whole(entries[key])]
    points = [key for key in entries if _POINTS.fullmatch(key) and len(entries[key].shape) > 1][:1]
    if cells and not points:
        points = [key for key in entries if key.casefold() in ("x", "y", "z")]
    if "points" in given:
        points = [key.strip() for key in given["points"].split(",")]
    if not points:
        return None
    options = {"points": ",".join(points)} | ({"cells": cells[0]} if cells else {})
    taken = [*points, *cells, given.get("cells"), given.get("weights"), given.get("target_points")]
    if "weights" in entries and "weights" not in given:
        options["weights"] = "weights"
        taken.append("weights")
    if points[0] not in entries:
        raise Unclear(_WHICH)
    shapes = {
        key: entry.shape
        for key, entry in entries.items()
        if key not in taken and entry.stored.dtype.kind in "fc" and not _OF_MESH.fullmatch(key)
    }
    nodes = _nodes(entries[points[0]].shape, list(shapes.values()))
    fields = [key for key, shape in shapes.items() if nodes in shape and len(shape) <= 3]
    counts = {size for key in (points[0], *fields) for size in entries[key].shape} - {nodes}
    inputs, targets = [], []
    for key, shape in shapes.items():
        if key in fields:
            (inputs if _GIVEN_FIELDS.fullmatch(key) else targets).append(key)
        elif not shape or any(_has_numbers(shape, count) for count in counts):
            (targets if _FOUND_NUMBERS.fullmatch(key) else inputs).append(key)
    return _suggestion(options, inputs, targets)


def _nodes(points: tuple[int, ...], others: Sequence[tuple[int, ...]]) -> int:
    """Of the long axes of some points, one that plain numbers share counts samples."""
    sizes = [size for size in points if size > 3] or [0]
    return max([n for n in sizes if not any(_has_numbers(own, n) for own in others)] or sizes)


def _has_numbers(shape: tuple[int, ...], count: int) -> bool:
    """Whether this is the shape of a few numbers for each of `count` samples."""
    return len(shape) < 3 and count in shape and math.prod(shape) <= _MOST_NUMBERS * count


def _is_whole(entry: Entry) -> bool:
    """MATLAB keeps node numbers as floats."""
    return len(entry.shape) > 1 and not np.nan_to_num(entry.whole() % 1).any()


def _suggestion(options: dict, inputs: list[str], targets: list[str]) -> Suggestion:
    if not targets:
        raise Unclear(f"Nothing here looks like a result. {_WHICH}")
    if inputs:
        options["input"] = ",".join(inputs)
    options["target"] = ",".join(targets)
    return Suggestion(options, [_GUESS] if len(inputs) + len(targets) > 1 else [])
