"""What a data file holds, and the command that would learn from it."""

import math
import os
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._errors import InputError
from ..spaces import Arrangement
from ._arrays import DataFile
from ._entries import Entry
from ._files import PathLike
from ._functions import TIMES
from ._listing import list_files
from ._pairing import are_coordinates
from ._read import read
from ._request import arranged
from ._slabs import slabs

_MOST_LISTED, _MOST_SCANNED, _MOST_CHANNELS = 60, 2**32, 4
_USUAL = (
    ("x", "y"),
    ("a", "u"),
    ("f", "u"),
    ("coeff", "sol"),
    ("nu", "tensor"),
    ("input", "output"),
)
_ENDINGS = ("", "_train", "s")


def inspect(
    path: PathLike | Sequence[PathLike],
    *,
    input: str | None = None,
    target: str | None = None,
    limit: int | None = None,
    **given: Any,
) -> str:
    """A line for each array in a data file, and a `fit` command with any options of `read`.

    With an `input` or a `target`, it also says how those are read. Of many files, the first is
    described.
    """
    files = list_files(path)
    file, entries = DataFile(files[0], arranged(Arrangement(), given)), {}
    lines = [f"{len(files)} files, from {files[0]} to {files[-1]}; the first:"] if files[1:] else []
    lines += [f"{file.path}: {file.contents.kind}"] * bool(file.contents.kind)
    for key in file.keys[:_MOST_LISTED]:
        try:
            lines.append(f"{key!r}: {_summary(entry := file.entry(key))}")
            entries[key] = entry
        except InputError as error:
            lines.append(f"{key!r}: unreadable. {error}")
    lines += [f"and {len(file.keys) - _MOST_LISTED} more"] * (len(file.keys) > _MOST_LISTED)
    lines += [f"ids: {name!r}, from {str(ids[0])!r}" for name, ids in file.contents.ids.items()]
    if entries:
        if input or target:
            lines.append(str(read(path, input=input, target=target, limit=limit, **given)))
        options, doubt = ([], "") if input or target else _options(file, entries)
        if files[1:] and "This takes" in doubt:
            doubt += " If each file is one sample, add --sample-axis none."
        for name, value in {"input": input, "target": target, **given, "limit": limit}.items():
            flag = f"--{'no-' * (value is False)}{name.replace('_', '-')}"
            if value is not None and flag not in options:
                text = ",".join(map(str, np.ravel(value)))
                options += [flag] if isinstance(value, bool) else [flag, text]
        named = [path] if isinstance(path, str | os.PathLike) else path
        words = ["uapjax", "fit", *map(str, named), *options, "--out", "model.uap"]
        lines += [f"try: {shlex.join(words)}", *filter(None, [doubt])]
    return "\n".join(lines)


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


def _options(file: DataFile, entries: Mapping[str, Entry]) -> tuple[list[str], str]:
    """Options for `fit`, and what about them is a guess."""
    keys = [k for k, e in entries.items() if e.fixed or sum(n > 1 for n in e.shape) > 1]
    keys.sort(key=lambda key: len(entries[key].shape) < 2)
    named = {key.casefold(): key for key, entry in entries.items() if entry.shape}
    usual = [[named.get(key + end) for key in pair] for pair in _USUAL for end in _ENDINGS]
    pair: Any = next((p for p in usual if all(p) and not are_coordinates(file, *map(str, p))), None)
    if file.contents.mesh or (file.contents.kind == "DeepXDE" and file.contents.defaults):
        return [], ""
    if pair is None and any(entry.time for entry in entries.values()):
        return ["--model", "trajectory"], ""
    if pair is None and keys and (options := _one_simulation(file, keys, entries)):
        return options, "This takes the file for one simulation."
    if pair is None and len(keys) < 2:
        return _alone(file, keys[0] if keys else next(iter(entries)))
    if pair is None and file.is_table and len(entries[keys[0]].shape) < 2:
        pair = [f"{keys[0]}..{keys[-2]}", keys[-1]]
    pair = pair or keys[:2]
    options = [
        word
        for flag, key, usual in zip(("--input", "--target"), pair, "xy", strict=True)
        for word in (flag, key)
        if key.casefold() != file.contents.defaults.get(usual, usual).casefold()
    ]
    guessed = options or (not file.contents.kind and len(keys) > 2)
    more, doubt = _axes(file.entry(pair[0]), file.entry(pair[1]), entries)
    doubt += _numbers_left_out(file, entries, pair, more)
    return options + more, ("The choice of arrays is a guess." * bool(guessed) + doubt).strip()


def _numbers_left_out(
    file: DataFile, entries: Mapping[str, Entry], pair: list[str], options: list[str]
) -> str:
    """A hint if other arrays have one number for each sample."""
    shape = file.entry(pair[0]).shape
    count = shape[-1] if "--sample-axis" in options else shape[0]
    numbers = [
        key
        for key, entry in entries.items()
        if math.prod(entry.shape) == max(entry.shape, default=0) == count
        and np.can_cast(entry.stored.dtype, complex)
        and key.casefold() != "id"
        and key not in pair
    ]
    if not numbers or ".." in pair[0]:
        return ""
    return (
        f" There is also a number for each sample in {', '.join(numbers)}; to use one, name it "
        f"too, as in --input {pair[0]},{numbers[0]}."
    )


def _one_simulation(file: DataFile, keys: list[str], entries: Mapping[str, Entry]) -> list[str]:
    """The options for fields that have a vector of coordinates along each axis, time among them."""
    shapes = {entries[key].shape for key in keys}
    if file.contents.kind or file.is_table or len(shapes) > 1:
        return []
    names = _vectors_along(min(shapes), entries)
    times = [name for name in names if name.casefold() in TIMES]
    if len(times) != 1 or not are_coordinates(file, *names):
        return []
    axis = names.index(times[0])
    names.insert(0, names.pop(axis))
    options = ["--model", "trajectory", "--input", ",".join(keys), "--sample-axis", "none"]
    if axis:
        options += ["--time-axis", str(1 + axis)]
    return [*options, "--coordinates", ",".join(names)]


def _vectors_along(shape: tuple[int, ...], entries: Mapping[str, Entry]) -> list[str]:
    """A vector as long as each axis, or none if that is in doubt. x, y and z go in that order."""
    lengths = {k: max(e.shape) for k, e in entries.items() if sum(n > 1 for n in e.shape) == 1}
    found = {n: sorted(key for key, size in lengths.items() if size == n) for n in shape}
    for size, names in found.items():
        is_space = {name.casefold() for name in names} <= set("xyz")
        if len(names) != shape.count(size) or (len(names) > 1 and not is_space):
            return []
    return [found[size].pop(0) for size in shape]


def _alone(file: DataFile, key: str) -> tuple[list[str], str]:
    shape = file.entry(key).shape
    doubt = "To learn an operator instead, give the targets as a second file."
    doubt += " If an axis is time, use --model trajectory and --time-axis." * (len(shape) > 2)
    doubt += _sample_axis_doubt(shape) if shape[1:] and not file.is_table else ""
    return ["--input", key] * (file.default("x") not in file) + ["--generative"], doubt


def _axes(x: Entry, y: Entry, entries: Mapping[str, Entry]) -> tuple[list[str], str]:
    """The options that the shapes of an input and a target call for, and any doubt."""
    if x.fixed or y.coordinates:
        return [], ""
    same_end = x.shape[-1] == y.shape[-1]
    if x.shape[0] != y.shape[0] and same_end:
        return ["--sample-axis", "last"], ""
    unique = [] if y.shape[0] in y.shape[1:] else _vectors_along(y.shape[1:], entries)
    options = ["--coordinates", ",".join(unique)] if unique else []
    channels = [
        word
        for side, entry in (("input", x), ("target", y))
        if not unique and (end := _channel_end(entry.shape[1:]))
        for word in (f"--{side}-channels", end)
    ]
    if channels:
        return channels, " Short axes are taken for channels; leave that out if they are not."
    if y.shape[:-1] == x.shape and x.shape[1:]:
        return options, " If the target's last axis is time, add --time-axis last."
    return options, _sample_axis_doubt(x.shape) if same_end and x.shape[1:] and not unique else ""


def _channel_end(shape: tuple[int, ...]) -> str | None:
    """The end of a sample whose axis is too short for a grid, beside the others.

    >>> [_channel_end(shape) for shape in [(16, 16, 3), (2, 64), (4, 4), (3,), (16, 16, 1)]]
    ['last', 'first', None, None, None]
    """
    for end, (size, *others) in (("last", shape[::-1]), ("first", shape)) if shape[1:] else ():
        if 1 < size <= _MOST_CHANNELS and 2 * size <= min(others):
            return end
    return None


def _sample_axis_doubt(shape: tuple[int, ...]) -> str:
    return f" This takes {shape[0]} samples; if there are {shape[-1]}, add --sample-axis last."
