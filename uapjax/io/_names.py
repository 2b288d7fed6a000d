"""Taking apart the named quantities that share an array, and naming a table's columns."""

import dataclasses
import functools
from collections.abc import Mapping

import numpy as np

from .._host import Samples, mapped
from ..spaces import Domain, Space

Named = dict[str, tuple[Space[Domain], Samples]]


def separated(space: Space[Domain], samples: Samples) -> Named:
    """The space and the samples of each quantity among an array's channels."""
    if len(space.parts) == 1:
        return {space.name: (space, samples)}
    labels, found = space.arrangement.labels, {}
    for i, (name, channels) in enumerate(space.parts.items()):
        own_labels = labels[i : i + 1] if len(labels) == len(space.parts) else ()
        own = _rearranged(space.part(name), columns=(), labels=own_labels)
        found[name] = own, mapped(functools.partial(_channels, space, own, channels), samples)
    return found


def _channels(whole: Space[Domain], part: Space[Domain], which: slice, u: np.ndarray) -> np.ndarray:
    return part.from_field(whole.to_field(u)[..., which])


def by_name(
    arrays: Mapping[str, Samples], spaces: Mapping[str, Space[Domain]], for_table: bool = False
) -> tuple[dict[str, Samples], dict[str, Space[Domain]]]:
    """An array that has its space's name, such as "u,v", as an array for each quantity."""
    new_arrays, new_spaces = {}, {}
    for name, samples in arrays.items():
        if (space := spaces.get(name)) is None:
            new_arrays[name] = samples
            continue
        found = {name: (space, samples)}
        # A table has a column for each channel anyway, which one name to a channel labels.
        labelled = for_table and not space.complex and len(space.parts) == space.channels
        if name == space.name and not labelled:
            found = separated(space, samples)
        if for_table:
            found = {k: v for key, part in found.items() for k, v in _tabled(key, *part).items()}
        for key, (own, values) in found.items():
            new_arrays[key], new_spaces[key] = values, own
    return new_arrays, new_spaces


def _tabled(name: str, space: Space[Domain], samples: Samples) -> Named:
    """A complex array is two real ones, and a row of numbers has the columns that it came in."""
    if space.complex:
        real = dataclasses.replace(space, complex=False, channels=space.array_channels)
        halves = {f"{name}_real": np.real, f"{name}_imag": np.imag}
        return {key: (renamed(real, key), mapped(half, samples)) for key, half in halves.items()}
    columns = space.arrangement.columns
    is_row = not space.grid.ndim and len(space.parts) == 1 and len(columns) == space.channels > 1
    if is_row and not any("," in column or column.isdecimal() for column in columns):
        own = dataclasses.replace(space, name=",".join(columns))
        return {own.name if name == space.name else name: (own, samples)}
    return {name: (space, samples)}


def renamed(space: Space[Domain], name: str) -> Space[Domain]:
    """The space of another quantity that is laid out alike, such as a bound on this one."""
    return _rearranged(dataclasses.replace(space, name=name), columns=())


def _rearranged(space: Space[Domain], **changes: tuple[str, ...]) -> Space[Domain]:
    return dataclasses.replace(space, arrangement=dataclasses.replace(space.arrangement, **changes))
