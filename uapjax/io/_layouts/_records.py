"""Arrays in nested dictionaries and lists. A list of like items is a list of samples."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ..._errors import InputError
from .._entries import Contents, Entry, check_declared

# A file that is a list of no more tensors than this holds inputs and targets, not samples.
_MOST_UNSTACKED = 3
_MOST_NESTED = 32

Loaders = dict[str, Callable[[], np.ndarray]]


@dataclasses.dataclass
class _Found:
    """Arrays by name. Single numbers and the items of a stacked list are not listed."""

    listed: Loaders = dataclasses.field(default_factory=dict)
    scalars: Loaders = dataclasses.field(default_factory=dict)
    items: Loaders = dataclasses.field(default_factory=dict)

    def add(self, key: object, inner: "_Found") -> None:
        for own, theirs in zip(vars(self).values(), vars(inner).values(), strict=True):
            own |= {f"{key}/{name}" if name else str(key): load for name, load in theirs.items()}


def records(path: Path, root: object) -> Contents:
    """The arrays under `root`, named by their keys and positions, joined with slashes."""
    found = _search(path, root, set(), is_root=True)
    pair = set(found.listed) == {"0", "1"}
    entries = {name or "array": _entry(load) for name, load in found.listed.items()}
    unlisted = {name: _entry(load) for name, load in (found.scalars | found.items).items()}
    return Contents(entries, {"x": "0", "y": "1"} if pair else {}, unlisted=unlisted)


def _entry(load: Callable[[], np.ndarray]) -> Callable[[], Entry]:
    return functools.cache(lambda: Entry(load()))


def _search(path: Path, value: object, seen: set[int], is_root: bool = False) -> _Found:
    if isinstance(value, np.ndarray):
        return _Found({"": lambda: value})
    if isinstance(value, int | float | complex | str | np.generic):
        return _Found(scalars={"": lambda: np.array(value)})
    if not isinstance(value, dict | list | tuple) or id(value) in seen:
        return _Found()
    seen.add(id(value))
    if isinstance(value, list) and (shape := _shape_of_numbers(value)):
        whole = functools.cache(functools.partial(_numbers, path, value, shape))
        rows = range(len(value)) if len(shape) > 1 else ()
        return _Found({"": whole}, items={str(i): lambda i=i: whole()[i] for i in rows})
    keys = list(value) if isinstance(value, dict) else range(len(value))
    inner, found = [_search(path, value[key], seen) for key in keys], _Found()
    for key, own in zip(keys, inner, strict=True):
        found.add(key, own)
    if not isinstance(value, list) or not value:
        return found
    if is_root and len(value) <= _MOST_UNSTACKED and not isinstance(value[0], dict):
        return found
    fields = [own.listed | own.scalars for own in inner]
    if any(set(own) != set(fields[0]) for own in fields):
        return found
    stacked: Loaders = {
        name: functools.partial(_stacked, path, name, [own[name] for own in fields])
        for name in fields[0]
    }
    return _Found(stacked, items=found.listed | found.items)


def _stacked(path: Path, name: str, loaders: list[Callable[[], np.ndarray]]) -> np.ndarray:
    first = loaders[0]()
    check_declared(path, name, (len(loaders), *first.shape), first.itemsize)
    samples = [first]
    for number, load in enumerate(loaders[1:], 1):
        samples.append(load())
        if samples[-1].shape != first.shape:
            raise InputError(
                f"The samples of {name or 'a list'!r} in {path} differ in shape: {first.shape} for "
                f"the first, and {samples[-1].shape} for number {number}. Save those of one shape "
                "together or, for meshes, pad them with rows of NaN."
            )
    return np.stack(samples)


def _shape_of_numbers(value: object) -> tuple[int, ...]:
    """The shape of nested lists, by their first items, if the innermost of those holds numbers."""
    shape, innermost = [], []
    while isinstance(value, list) and value and len(shape) < _MOST_NESTED:
        shape.append(len(value))
        innermost, value = value, value[0]
    return tuple(shape) if all(isinstance(item, int | float) for item in innermost) else ()


def _numbers(path: Path, value: list, shape: tuple[int, ...]) -> np.ndarray:
    check_declared(path, "a list", shape, np.dtype(float).itemsize)
    try:
        return np.array(value)
    except ValueError as error:
        raise InputError(f"A list in {path} has rows of unequal lengths; pad them.") from error
