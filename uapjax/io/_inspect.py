"""What a data file holds, and the command that would learn from it."""

import dataclasses
import math
import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import InputError
from .._host import MOST_LOADED
from ..spaces import Arrangement
from ._arrays import DataFile
from ._entries import Entry
from ._files import PathLike
from ._listing import list_files
from ._meshes._keys import MESH_OPTIONS, names_in
from ._meshes._mesh_file import is_mesh_file
from ._read import read
from ._request import arranged
from ._slabs import slabs
from ._spheres import covers_globe
from ._suggestions._arrays import axes_of_pair, suggested
from ._suggestions._axes import Clues, Suggestion, Unclear
from ._suggestions._meshes import describe_mesh_files, for_arrays, for_mesh_files
from ._suggestions._trial import read_as_fit

_MOST_LISTED = 60
_MOST_SCANNED = 2**32
# Of large data, this many samples are read to try a line.
_TRIED = 16


def inspect(
    path: PathLike | Sequence[PathLike],
    *,
    input: str | None = None,
    target: str | None = None,
    limit: int | None = None,
    **given: Any,
) -> str:
    """Describe the arrays in a data file, and suggest a `uapjax fit` command for them.

    If the file is ambiguous, the text ends with a question instead. If you name an `input` or a
    `target`, it also says how those would be read. For many files, it describes the first. The
    other options are those of `read`.
    """
    files = list_files(path)
    options = {"input": input, "target": target, **given, "limit": limit}
    options = {name: value for name, value in options.items() if value is not None}
    arrangement = arranged(Arrangement(), {k: v for k, v in given.items() if k not in MESH_OPTIONS})
    if any(map(is_mesh_file, files)):
        return "\n".join(_of_mesh_files(path, files, arrangement, options))
    arrangement = dataclasses.replace(arrangement, points=names_in(given, "points"))
    file, entries, lines = DataFile(files[0], arrangement), {}, _heading(files)
    lines += [f"{file.path}: {file.contents.kind}"] * bool(file.contents.kind)
    for key in file.keys[:_MOST_LISTED]:
        try:
            lines.append(f"{key!r}: {_summary(entry := file.entry(key))}")
            entries[key] = entry
        except InputError as error:
            lines.append(f"{key!r}: unreadable. {error}")
    lines += [f"and {len(file.keys) - _MOST_LISTED} more"] * (len(file.keys) > _MOST_LISTED)
    lines += [f"ids: {name!r}, from {str(ids[0])!r}" for name, ids in file.contents.ids.items()]
    if any(map(covers_globe, entries.values())):
        lines.append("The coordinates cover the globe; --grid sphere takes it for a sphere.")
    if entries:
        try:
            _check_last(file, files)
            lines += _advice(path, file, entries, options, is_many=len(files) > 1)
        except Unclear as question:
            lines.append(str(question))
    return "\n".join(lines)


def _heading(files: Sequence[Path]) -> list[str]:
    return [f"{len(files)} files, from {files[0]} to {files[-1]}; the first:"] if files[1:] else []


def _of_mesh_files(
    path: PathLike | Sequence[PathLike],
    files: Sequence[Path],
    arrangement: Arrangement,
    given: Mapping[str, Any],
) -> list[str]:
    lines = _heading(list(filter(is_mesh_file, files))) + describe_mesh_files(files, arrangement)
    try:
        if "target" in given:
            return [*lines, str(read(path, **given)), _line(path, given)]
        try:
            found = for_mesh_files(files, arrangement)
        except InputError as error:
            raise Unclear(f"As it stands, `fit` would refuse this. {error}") from error
        return lines + _tried(path, found, given, is_large=True)
    except Unclear as question:
        return [*lines, str(question)]


def _tried(
    path: PathLike | Sequence[PathLike], found: Suggestion, given: Mapping[str, Any], is_large: bool
) -> list[str]:
    """The line of a suggestion, and its notes, if the data can be read with it."""
    options = {**found.options, **given}
    if "coordinates" in found.options:  # in the order that the other options need
        options["coordinates"] = found.options["coordinates"]
    try:
        read_as_fit(path, {"limit": _TRIED} | options if is_large else options)
    except InputError as error:
        raise Unclear(f"As it stands, `fit` would refuse this. {error}") from error
    return [_line(path, options), *filter(None, [" ".join(found.notes)])]


def _check_last(first: DataFile, files: Sequence[PathLike]) -> None:
    """A line is tried on the first samples alone, so the last file stands for the others."""
    if len(files) == 1 or first.is_table:
        return
    try:
        last = DataFile(files[-1])
    except InputError as error:
        raise Unclear(f"As it stands, `fit` would refuse this. {error}") from error
    if not last.is_table and not any(key in last for key in first.keys):
        raise Unclear(
            f"{last.path} holds none of these arrays, so the files are not one data set. Name "
            "those that are, with a quoted pattern."
        )


def _advice(
    path: PathLike | Sequence[PathLike],
    file: DataFile,
    entries: Mapping[str, Entry],
    given: Mapping[str, Any],
    is_many: bool,
) -> list[str]:
    if "input" in given or "target" in given:
        options = {**given, **_axes_of_named(file, entries, given)}
        return [str(read(path, **options)), _line(path, options)]
    size = sum(math.prod(own.shape) * own.stored.dtype.itemsize for own in entries.values())
    is_large = is_many or size > MOST_LOADED
    try:
        if on_mesh := for_arrays(entries, given):
            return _tried(path, on_mesh, given, is_large)
    except Unclear:
        if "points" in given:  # otherwise, an array only had a name like that of a mesh
            raise
    found = suggested(file, entries, given)
    if is_many and any(note.startswith("This takes") for note in found.notes):
        found.notes.append("If each file is one sample, add --sample-axis none.")
    return _tried(path, found, given, is_large)


def _axes_of_named(
    file: DataFile, entries: Mapping[str, Entry], given: Mapping[str, Any]
) -> Mapping[str, object]:
    """Options for the axes of two arrays that the user has chosen, and said nothing more of."""
    pair = given.get("input", "x"), given.get("target", "y")
    if file.is_table or set(given) - {"input", "target", "limit"} or not set(pair) <= set(entries):
        return {}
    others = {key: entry for key, entry in entries.items() if key not in pair}
    try:
        return axes_of_pair(file, pair, Clues.of(others, {})).options
    except Unclear:
        return {}


def _line(path: PathLike | Sequence[PathLike], options: Mapping[str, Any]) -> str:
    words = ["uapjax", "fit", *map(str, [path] if isinstance(path, str | os.PathLike) else path)]
    for name, value in options.items():
        words.append(f"--{'no-' * (value is False)}{name.replace('_', '-')}")
        if not isinstance(value, bool):
            words.append(",".join(map(str, np.ravel(value))))
    return f"try: {shlex.join([*words, '--out', 'model.uap'])}"


def _summary(entry: Entry) -> str:
    stored = entry.stored
    text = f"shape {entry.shape}, {stored.dtype}"
    if entry.dimensions:
        text += f", on ({', '.join(own.name for own in entry.dimensions)})"
    if entry.units:
        text += f", in {entry.units}"
    if np.can_cast(stored.dtype, float):
        low, high, seen, bad = np.inf, -np.inf, 0, 0
        for slab in slabs(stored.shape, stored.dtype.itemsize):
            block = np.asarray(stored[slab])
            finite = block[np.isfinite(block)]
            if finite.size:
                low, high = min(low, float(finite.min())), max(high, float(finite.max()))
            seen, bad = seen + block.size, bad + block.size - finite.size
            if seen * block.itemsize >= _MOST_SCANNED:
                break
        text += f", from {low:.4g} to {high:.4g}" * (low <= high)
        text += f", {bad} NaN or infinite" * bool(bad)
        text += f" in the first {seen:,} values" * (seen < math.prod(stored.shape))
    for axis, (points, layout) in sorted(entry.coordinates.items()):
        if points.size and points.dtype.kind in "iuf":
            role = "time" if entry.time and axis == 1 else layout
            text += f"; axis {axis} at {points.flat[0]:.6g} to {points.flat[-1]:.6g} ({role})"
    return text
