"""Which of a file's arrays are to be learned from, and as what."""

import math
import re
from collections.abc import Mapping

import numpy as np

from ...spaces import Axis
from .._arrays import DataFile
from .._entries import Entry
from ._axes import (
    Clues,
    Suggestion,
    Unclear,
    axes_of_sample,
    is_time,
    pair_axes,
    sample_axis_doubt,
)

_USUAL = (
    ("x", "y"),
    ("a", "u"),
    ("f", "u"),
    ("coeff", "sol"),
    ("nu", "tensor"),
    ("input", "output"),
)
_ENDINGS = ("", "_train", "s")
_WORDS = r"(.*[_/])?({})([_/].*)?"
_OF_INPUTS = re.compile(_WORDS.format(r"in|ic|u_?0|(input|init|param|coef|forc)\w*"), re.I)
_OF_TARGETS = re.compile(_WORDS.format(r"out|[uvw](train)?|(output|target|sol|label)\w*"), re.I)
_MOST_PARAMETERS = 8
_WHICH = (
    "The names do not say what is to be learned. Add --input and --target to see how those arrays "
    "are read, and a `fit` line for them."
)

Pair = tuple[str, str]


def suggested(
    file: DataFile, listed: Mapping[str, Entry], given: Mapping[str, object]
) -> Suggestion:
    """Options for `fit`, beside those `given`. It raises `Unclear` where too much is a guess."""
    if file.contents.mesh or file.contents.target_points:
        return Suggestion({}, [])
    clues = Clues.of({} if file.is_table else listed, given)
    meshed = " and ".join(clues.meshed)
    if not clues.stated and any(Axis.at(np.sort(line)).uneven for line in clues.meshed.values()):
        raise Unclear(
            f"The grid in {meshed} is uneven. Save a vector of coordinates for each axis, and "
            "name them with --coordinates."
        )
    options, notes = _chosen(file, listed, clues)
    if meshed and "coordinates" not in options:
        notes.append(f"The coordinates in {meshed} are not read; the grid is the unit box.")
    return Suggestion(options, notes)


def _chosen(file: DataFile, listed: Mapping[str, Entry], clues: Clues) -> Suggestion:
    entries = {k: e for k, e in listed.items() if not clues.holds_coordinates(k, listed)}
    keys = [k for k, e in entries.items() if e.fixed or sum(n > 1 for n in e.shape) > 1]
    keys.sort(key=lambda key: len(entries[key].shape) < 2)
    if any(entry.time for entry in entries.values()) and not _usual_pair(entries):
        return Suggestion({"model": "trajectory"}, [])
    if pair := _usual_pair(entries) or _default_pair(file, entries):
        unsure = not file.contents.kind and len(keys) > 2
    elif (pair := _usual_pair(listed)) and _could_be_sorted(*(listed[key].shape for key in pair)):
        raise Unclear(f"Is {pair[0]!r} a number for each sample, or coordinates? {_WHICH}")
    elif keys and (found := _trajectories(file, keys, entries, clues)):
        return found
    elif pair := _other_pair(file, keys, entries):
        unsure = not file.is_table
    elif len(keys) == 1 and (file.is_table or not _numbers_beside(keys[0], entries)):
        return _alone(file, keys[0], clues)
    elif len(listed) == 1 and np.can_cast(next(iter(listed.values())).stored.dtype, complex):
        return _alone(file, next(iter(listed)), Clues({}, {}))
    else:
        raise Unclear(_WHICH)
    return _for_pair(file, entries, pair, clues, unsure)


def _usual_pair(entries: Mapping[str, Entry]) -> Pair | None:
    named = {key.casefold(): key for key, entry in entries.items() if entry.shape}
    for first, second in ((a + end, b + end) for a, b in _USUAL for end in _ENDINGS):
        if first not in named or second not in named:
            continue
        pair = named[first], named[second]
        shapes = {entries[key].shape for key in (*pair, named.get("u", pair[0]))}
        are_nodes = first == "x" and "u" in named and len(shapes) == 1
        if not are_nodes:
            return pair
    return None


def _default_pair(file: DataFile, entries: Mapping[str, Entry]) -> Pair | None:
    """The arrays that a format means by "x" and "y", as in a `TensorDataset`."""
    x, y = (file.contents.defaults.get(side, "") for side in "xy")
    return (x, y) if x in entries and y in entries and not file.is_table else None


def _could_be_sorted(vector: tuple[int, ...], field: tuple[int, ...]) -> bool:
    return math.prod(vector) == field[0] < math.prod(field)


def _other_pair(file: DataFile, keys: list[str], entries: Mapping[str, Entry]) -> Pair | None:
    """A table's first columns and its last; or two arrays, if a name says which is which."""
    if file.is_table:
        if len(keys) > 1 and len(entries[keys[0]].shape) < 2:
            return f"{keys[0]}..{keys[-2]}", keys[-1]
        return (keys[0], keys[1]) if len(keys) > 1 else None
    leading = {tuple(own.name for own in entries[key].dimensions[:1]) for key in keys}
    pair = _parameters_and_field(keys, entries)
    if pair is None and len(keys) == 2 and len(leading) == 1:
        pair = keys[0], keys[1]
    if pair is None or _leaning(pair[0]) == _leaning(pair[1]) == 0:
        return None
    first, second = sorted(pair, key=_leaning)
    is_row = math.prod(entries[first].shape) < math.prod(entries[second].shape) and first == pair[0]
    return (first, second) if is_row or _leaning(first) < _leaning(second) else None


def _leaning(key: str) -> int:
    """-1 for the name of an input, 1 for that of a target, and 0 for any other."""
    return -1 if _OF_INPUTS.fullmatch(key) else int(bool(_OF_TARGETS.fullmatch(key)))


def _parameters_and_field(keys: list[str], entries: Mapping[str, Entry]) -> Pair | None:
    """A few numbers for each sample, and the only field. Nodes and indices are neither."""
    others = {
        key: entry.shape
        for key, entry in entries.items()
        if key.casefold() not in ("x", "y", "z", "id")
        and not is_time(key)
        and entry.stored.dtype.kind in "fc"
    }
    rows = [k for k, s in others.items() if 0 < len(s) < 3 and math.prod(s[1:]) <= _MOST_PARAMETERS]
    fields = [key for key in keys if key in others and key not in rows]
    if len(fields) != 1:
        return None
    first, last = others[fields[0]][0], others[fields[0]][-1]
    rows = [k for k in rows if others[k][0] == first or (others[k][0] == last and k in keys)]
    return (rows[0], fields[0]) if rows else None


def _for_pair(
    file: DataFile, entries: Mapping[str, Entry], pair: Pair, clues: Clues, unsure: bool
) -> Suggestion:
    names: dict[str, str | bool] = {
        option: key
        for option, key, usual in zip(("input", "target"), pair, "xy", strict=True)
        if key.casefold() != file.contents.defaults.get(usual, usual).casefold()
    }
    options, notes = axes_of_pair(file, pair, clues)
    if names or unsure:
        notes.insert(0, "The choice of arrays is a guess.")
    is_last = str(options.get("sample_axis")).startswith("last")
    numbers = [] if ".." in pair[0] else _numbers_beside(pair[0], entries, is_last)
    numbers = [key for key in numbers if key not in pair]
    if inputs := [key for key in numbers if _leaning(key) < 0]:
        names["input"] = ",".join([pair[0], *inputs])
    if numbers := [key for key in numbers if key not in inputs]:
        notes.append(
            f"There is also a number for each sample in {', '.join(numbers)}; to use one, name it "
            f"too, as in --input {','.join([pair[0], *inputs, numbers[0]])}."
        )
    return Suggestion(names | options, notes)


def axes_of_pair(file: DataFile, pair: Pair, clues: Clues) -> Suggestion:
    x, y = map(file.entry, pair)
    if x.fixed or y.coordinates or not (x.shape and y.shape):
        return Suggestion({}, [])
    return pair_axes(x.shape, y.shape, clues, file.path.suffix.lower() == ".mat")


def _numbers_beside(key: str, entries: Mapping[str, Entry], is_last: bool = False) -> list[str]:
    """The arrays that have one number for each of this one's samples."""
    count = entries[key].shape[-1 if is_last else 0]
    return [
        other
        for other, entry in entries.items()
        if math.prod(entry.shape) == max(entry.shape, default=0) == count
        and np.can_cast(entry.stored.dtype, complex)
        and other.casefold() != "id"
    ]


def _trajectories(
    file: DataFile, keys: list[str], entries: Mapping[str, Entry], clues: Clues
) -> Suggestion | None:
    """For fields of one shape, with a vector of times along one of their axes."""
    shapes = {entries[key].shape for key in keys}
    if file.contents.kind or len(shapes) > 1 or not any(map(is_time, clues.lines)):
        return None
    (shape,) = shapes
    is_one = any(is_time(k) and len(t) == shape[0] for k, t in clues.lines.items())
    is_one = (is_one and shape[0] not in shape[1:]) or clues.covers(shape, 0)
    is_one = is_one or len(clues.stated) == len(shape) or "none" in clues.ends
    if "last" in clues.ends:
        return None
    if not is_one and shape[0] in shape[1:]:
        clues.along(shape)  # which asks, if a vector could be for the first axis too
    own = shape if is_one else shape[1:]
    grid, names, channels = axes_of_sample(own, clues, None if is_one else shape[0])
    axis = next((i for i, name in enumerate(names) if is_time(name)), None)
    if axis is None or len(grid) < 2 or (len(keys) > 1 and not is_one):
        return None
    if 1 in own or channels == "first":
        raise Unclear("Is this a trajectory? Then use --model trajectory, with --time-axis.")
    options: dict[str, str | bool] = {"model": "trajectory", "input": ",".join(keys)}
    if is_one:
        options["sample_axis"] = "none"
    if axis:
        options["time_axis"] = str(1 + axis)
    if any(names[:axis] + names[axis + 1 :]):  # times alone are found by their name
        order = [axis, *(i for i in range(len(grid)) if i != axis)]
        options |= clues.option([(tuple(grid[i] for i in order), [names[i] for i in order])])
    if channels:
        options["input_channels"] = channels
    return Suggestion(options, ["This takes the file for one simulation."] if is_one else [])


def _alone(file: DataFile, key: str, clues: Clues) -> Suggestion:
    entry = file.entry(key)
    is_default = file.keys == ["array"] or file.default("x").casefold() == key.casefold()
    options: dict[str, str | bool] = {} if is_default else {"input": key}
    options["generative"] = True
    notes = ["To learn an operator instead, give the targets as a second file."]
    if any(own.role == "time" for own in entry.dimensions):
        notes.append(
            "This takes each time for a sample; to learn a time step, use --model trajectory."
        )
    elif entry.shape[1:] and not entry.fixed and not file.is_table:
        if len(entry.shape) > 2:
            notes.append("If an axis is time, use --model trajectory and --time-axis.")
        axes = axes_of_pair(file, (key, key), clues)
        options |= {name: v for name, v in axes.options.items() if name != "target_channels"}
        notes += axes.notes if axes.options else sample_axis_doubt(entry.shape)
    return Suggestion(options, notes)
