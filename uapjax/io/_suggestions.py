"""The options that `fit` would need for a file, as far as its names and shapes tell."""

import math
from collections.abc import Mapping

import numpy as np

from ._arrays import DataFile
from ._entries import Entry
from ._functions import TIMES
from ._pairing import are_coordinates

_USUAL = (
    ("x", "y"),
    ("a", "u"),
    ("f", "u"),
    ("coeff", "sol"),
    ("nu", "tensor"),
    ("input", "output"),
)
_ENDINGS = ("", "_train", "s")
_SPACE = ("x", "y", "z")
_MOST_CHANNELS = 4
_MOST_PARAMETERS = 8

Pair = tuple[str, str]


def suggested(
    file: DataFile, entries: Mapping[str, Entry], among_many: bool
) -> tuple[list[str] | None, str]:
    """Options for `fit`, and what about them is a guess. None if too much would be."""
    if file.contents.mesh or (file.contents.kind == "DeepXDE" and file.contents.defaults):
        return [], ""
    if among_many and "x" in entries and "y" in entries and not entries["y"].shape:
        return [], ""  # each file is one sample
    keys = [k for k, e in entries.items() if e.fixed or sum(n > 1 for n in e.shape) > 1]
    keys.sort(key=lambda key: len(entries[key].shape) < 2)
    if pair := _usual_pair(file, entries):
        return _for_pair(file, entries, pair, unsure=not file.contents.kind and len(keys) > 2)
    if any(entry.time for entry in entries.values()):
        return ["--model", "trajectory"], ""
    if keys and (options := _one_simulation(file, keys, entries)):
        return options, "This takes the file for one simulation."
    if not file.is_table and (pair := _parameters_and_field(keys, entries)):
        return _for_pair(file, entries, pair, unsure=True)
    if len(keys) < 2:
        return _alone(file, keys[0] if keys else next(iter(entries)))
    if file.is_table and len(entries[keys[0]].shape) < 2:
        return _for_pair(file, entries, (f"{keys[0]}..{keys[-2]}", keys[-1]), unsure=False)
    leading = {tuple(own.name for own in entries[key].dimensions[:1]) for key in keys}
    if file.is_table or (len(keys) == 2 and len(leading) == 1):
        return _for_pair(file, entries, (keys[0], keys[1]), unsure=False)
    return None, (
        "The names do not say what is to be learned. Add --input and --target to see how those "
        "arrays are read, and a `fit` line for them."
    )


def _usual_pair(file: DataFile, entries: Mapping[str, Entry]) -> Pair | None:
    named = {key.casefold(): key for key, entry in entries.items() if entry.shape}
    for first, second in ((a + end, b + end) for a, b in _USUAL for end in _ENDINGS):
        if first not in named or second not in named:
            continue
        pair = named[first], named[second]
        shapes = {entries[key].shape for key in (*pair, named.get("u", pair[0]))}
        are_nodes = first == "x" and "u" in named and len(shapes) == 1
        if not are_nodes and not are_coordinates(file, *pair):
            return pair
    return None


def _parameters_and_field(keys: list[str], entries: Mapping[str, Entry]) -> Pair | None:
    """A few numbers for each sample, and the only field. Coordinates and indices are neither."""
    others = {
        key: entry.shape
        for key, entry in entries.items()
        if key.casefold() not in (*_SPACE, *TIMES, "id") and entry.stored.dtype.kind in "fc"
    }
    rows = [k for k, s in others.items() if 0 < len(s) < 3 and math.prod(s[1:]) <= _MOST_PARAMETERS]
    fields = [key for key in keys if key in others and key not in rows]
    if len(fields) != 1:
        return None
    first, last = others[fields[0]][0], others[fields[0]][-1]
    # A vector as long as the last axis is more likely its coordinates.
    rows = [k for k in rows if others[k][0] == first or (others[k][0] == last and k in keys)]
    return (rows[0], fields[0]) if rows else None


def _for_pair(
    file: DataFile, entries: Mapping[str, Entry], pair: Pair, unsure: bool
) -> tuple[list[str], str]:
    options = [
        word
        for flag, key, usual in zip(("--input", "--target"), pair, "xy", strict=True)
        for word in (flag, key)
        if key.casefold() != file.contents.defaults.get(usual, usual).casefold()
    ]
    more, doubt = _axes(file.entry(pair[0]), file.entry(pair[1]), entries)
    doubt += _numbers_left_out(file, entries, pair, more)
    if options or unsure:
        doubt = f"The choice of arrays is a guess.{doubt}"
    return options + more, doubt.strip()


def _numbers_left_out(
    file: DataFile, entries: Mapping[str, Entry], pair: Pair, options: list[str]
) -> str:
    """A hint if other arrays have one number for each sample."""
    shape = file.entry(pair[0]).shape
    count = shape[-1] if options[:2] == ["--sample-axis", "last"] else shape[0]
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
        is_space = {name.casefold() for name in names} <= set(_SPACE)
        if len(names) != shape.count(size) or (len(names) > 1 and not is_space):
            return []
    return [found[size].pop(0) for size in shape]


def _alone(file: DataFile, key: str) -> tuple[list[str], str]:
    entry = file.entry(key)
    shape, doubt = entry.shape, "To learn an operator instead, give the targets as a second file."
    if any(own.role == "time" for own in entry.dimensions):
        doubt += " This takes each time for a sample; to learn a time step, use --model trajectory."
    elif shape[1:] and not entry.fixed and not file.is_table:
        doubt += " If an axis is time, use --model trajectory and --time-axis." * (len(shape) > 2)
        doubt += _sample_axis_doubt(shape) if shape[-1] > 1 else ""
    is_default = file.keys == ["array"] or file.default("x").casefold() == key.casefold()
    return ([] if is_default else ["--input", key]) + ["--generative"], doubt


def _axes(x: Entry, y: Entry, entries: Mapping[str, Entry]) -> tuple[list[str], str]:
    """The options that the shapes of an input and a target call for, and any doubt."""
    if x.fixed or y.coordinates:
        return [], ""
    same_end = x.shape[-1] == y.shape[-1]
    if x.shape[0] != y.shape[0] and same_end:
        return ["--sample-axis", "last"], ""
    if x.shape[0] == y.shape[-1] != y.shape[0]:
        return ["--sample-axis", "first,last"], ""
    grid = y.shape[1:]
    unique = [] if y.shape[0] in grid else _vectors_along(grid, entries)
    if not unique and _channel_end(grid) == "last" and y.shape[0] not in grid:
        names = _vectors_along(grid[:-1], entries)
    else:
        names = unique
    options = ["--coordinates", ",".join(names)] if names else []
    channels = [
        word
        for side, entry in (("input", x), ("target", y))
        if not unique and (end := _channel_end(entry.shape[1:]))
        for word in (f"--{side}-channels", end)
    ]
    if channels:
        return (
            options + channels,
            " Short axes are taken for channels; leave that out if they are not.",
        )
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
