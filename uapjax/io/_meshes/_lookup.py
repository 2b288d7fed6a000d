"""Finding the arrays of a mesh, and of the quantities on it, in one data file or two."""

import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..._errors import InputError
from ...spaces import Domain, Space
from .._arrays import DataFile
from .._sides import entry_of
from ._keys import Keys
from ._shapes import Array, Arrays

_MEANINGS = {
    "points": "the points of its mesh",
    "target_points": "the points to predict at",
    "cells": "the cells of its mesh",
    "weights": "the weights of its nodes",
}


def with_defaults(keys: Keys, first: DataFile, second: DataFile) -> Keys:
    """Left out, the inputs are what the format means by that, if anything, beside the mesh."""
    if not (keys.points or keys.target_points):
        keys = dataclasses.replace(keys, target_points=(first.contents.target_points,))
    taken = {*keys.points, *keys.target_points, keys.cells, keys.weights}
    inputs, targets = keys.inputs, keys.targets
    if inputs is None:
        usual = "" if first.is_table else first.contents.defaults.get("x", "")
        if _is_nameless(first):
            usual = "" if any(Path(key).name == first.path.name for key in taken) else "x"
        elif not keys.points and not usual:
            usual = "x"
        inputs = tuple(key for key in usual.split(",") if key and key not in taken)
    if targets is None:
        rest = [key for key in second.keys if key not in (*taken, *inputs)]
        usual = second.contents.defaults.get("y", "y")
        if usual not in rest and len(rest) != 1:
            raise InputError(
                "Name what is to be learned with --target (`target=` in Python). "
                f"{second.path} holds {', '.join(map(repr, second.keys[:20]))}."
            )
        targets = (usual if usual in rest or _is_nameless(second) else rest[0],)
    return dataclasses.replace(keys, inputs=inputs, targets=targets)


def arrays_in(first: DataFile, second: DataFile, keys: Keys) -> Arrays:
    ends = _stated_ends(keys)

    def quantities(file: DataFile, names: Sequence[str] | None) -> dict[str, Array]:
        return {key: _array(file, key, keys.known.get(key), ends.get(key)) for key in names or ()}

    points = [geometry_array((first, second), key, "points", keys) for key in keys.points]
    queries = [
        geometry_array((second, first), k, "target_points", keys) for k in keys.target_points
    ]
    inputs = quantities(first, keys.inputs)
    if keys.weights:
        inputs[keys.weights] = geometry_array((first, second), keys.weights, "weights", keys)
    return Arrays(points, queries, inputs, quantities(second, keys.targets))


def geometry_array(files: Sequence[DataFile], key: str, option: str, keys: Keys) -> Array:
    """An array of these files, or else another file: at that path, or beside the first."""
    known = {"points": keys.mesh, "target_points": keys.queries}.get(option)
    end = keys.ends[0] if len(keys.ends) == 1 else None
    for file in files:
        if holds(file, key):
            return _array(file, key, known, end)
    path, is_stated = files[0].path, option in keys.stated
    if known and not is_stated and not keys.inputs and _is_nameless(files[0]):
        return _array(files[0], "array", known, end)
    for other in [Path(key)] * is_stated + [path.parent / Path(key).name]:
        if DataFile.reads(other) and other.exists():
            return _only_array(DataFile(other), option, known, end)
    flag = f"--{option.replace('_', '-')}"
    cause = f"which {flag} names" if is_stated else f"and the model needs {_MEANINGS[option]}"
    raise InputError(
        f"{path} has no {key!r}, {cause}. It holds {', '.join(map(repr, files[0].keys[:20]))}. "
        f"Add that array; or give {flag} another array's name, or the path of a .npy file."
    )


def holds(file: DataFile, key: str) -> bool:
    if _is_nameless(file):
        return key == "array"
    return key in file or key in file.contents.unlisted


def _is_nameless(file: DataFile) -> bool:
    return file.keys == ["array"]


def _only_array(file: DataFile, option: str, known: Space[Domain] | None, end: str | None) -> Array:
    if len(file.keys) > 1 and option not in file:
        raise InputError(f"{file.path} holds several arrays, and none is named {option!r}.")
    return _array(file, option if option in file else file.keys[0], known, end)


def _array(file: DataFile, key: str, known: Space[Domain] | None, end: str | None) -> Array:
    """A model's sample axis is tried first, and a stated one alone."""
    if f"0/{key}" in file.contents.unlisted:
        return Array(_padded_records(file, key), ("first",), known, fixed=True)
    entry = entry_of(file, key)
    values = entry.whole()
    if not np.can_cast(values.dtype, complex):
        raise InputError(
            f"Meshes take numbers, but {key!r} in {file.path} has text. Encode it as numbers."
        )
    if entry.fixed or file.is_table:
        return Array(values, ("first",), known, fixed=True)
    is_last = known is not None and known.arrangement.sample_axis == "last"
    usual = ("last", "first") if is_last else ("first", "last")
    return Array(values, (end,) if end else usual, known)


def _padded_records(file: DataFile, key: str) -> np.ndarray:
    """The array `key` of each record in a list, with NaN after the shorter ones."""
    names = (f"{number}/{key}" for number in itertools.count())
    records = [file[name] for name in itertools.takewhile(file.contents.unlisted.get, names)]
    if len({own.ndim for own in records}) > 1:
        raise InputError(f"The records of {file.path} differ in the axes of {key!r}.")
    shape = [max(sizes) for sizes in zip(*(own.shape for own in records), strict=True)]
    stacked = np.full((len(records), *shape), np.nan, np.result_type(records[0], np.float32))
    for slot, own in enumerate(records):
        stacked[slot, *map(slice, own.shape)] = own
    return stacked


def _stated_ends(keys: Keys) -> dict[str, str]:
    """One word serves all the arrays; several are one for each quantity, or for each side."""
    words, names = keys.ends, keys.quantities
    if len(words) == 1:
        return dict.fromkeys(names, words[0])
    if not words or len(words) == len(names) or (len(words) > len(names) and not keys.targets):
        return dict(zip(names, words, strict=False))
    if len(words) == 2:
        return {key: words[key not in (keys.inputs or ())] for key in names}
    raise InputError(
        f"--sample-axis has {len(words)} words. Give one for all the arrays, or one for each of "
        f"{', '.join(names)}."
    )
