"""Samples as a table: a row for each curve or vector, and otherwise a row for each point."""

import csv
import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import InputError
from .._host import Samples, parts
from ..spaces import Space
from ._cells import number
from ._entries import Ids


def write_table(
    path: Path, arrays: Mapping[str, Samples], given: Mapping[str, Space], ids: Ids, label: str
) -> None:
    first_name, first = next(iter(arrays.items()))
    plain = Space.of(first.shape[1:], None, first_name, None) if not given else given[first_name]
    spaces = {name: given.get(name, plain) for name in arrays}
    steps = first.ndim > 1 + len(plain.shape)
    if not steps and all(map(_fits_a_row, spaces.values())):
        rows = _wide(arrays, spaces, ids)
        rows = zip(*rows, strict=True) if plain.arrangement.sample_axis == "last" else rows
    else:
        rows = _long(arrays, spaces, ids or {"id": np.arange(len(first))}, label * steps)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter="\t" if path.suffix.lower() == ".tsv" else ",").writerows(rows)


def _fits_a_row(space: Space) -> bool:
    curve = space.grid.ndim == space.channels == 1
    return not space.grid.ndim or (curve and not (space.arrangement.coordinates or space.mesh))


def _text(value: Any) -> str:
    """Text that a spreadsheet would run as a formula gets the mark that keeps it text."""
    text = str(value)
    formula = text.lstrip().startswith(("=", "+", "-", "@")) and number(text) is None
    return f"'{text}" if formula else text


def _cells(values: np.ndarray) -> list[str]:
    if values.dtype.kind == "U":
        return [_text(value) for value in values.ravel()]
    return np.where(np.isnan(values), "", values.astype(str)).ravel().tolist()


def _samples(arrays: Mapping[str, Samples], ids: Ids) -> Iterator[tuple[list[str], Any]]:
    streams = [itertools.chain.from_iterable(parts(samples)) for samples in arrays.values()]
    for i, values in enumerate(zip(*streams, strict=True)):
        yield [_text(column[i]) for column in ids.values()], [np.asarray(v) for v in values]


def _channels(name: str, space: Space, count: int) -> list[str]:
    names = [part.strip() for part in space.name.split(",")]
    if len(names) != count:
        names = [space.name] if count == 1 else [f"{space.name}_{i + 1}" for i in range(count)]
    return [_text(own if name == space.name else f"{name}_{own}") for own in names]


def _wide(
    arrays: Mapping[str, Samples], spaces: Mapping[str, Space], ids: Ids
) -> Iterator[list[str]]:
    header = [_text(name) for name in ids]
    orders = [slice(None, None, -1 if s.arrangement.falling else 1) for s in spaces.values()]
    curves = {space.name for space in spaces.values() if space.grid.ndim}
    for (name, space), order in zip(spaces.items(), orders, strict=True):
        if not space.grid.ndim:
            header += _channels(name, space, space.channels)
            continue
        labels = list(space.arrangement.columns)
        if len(labels) != space.grid.size:
            labels = [f"{t:.10g}" for t in space.grid.axes[0].points[order]]
        own = name == space.name and (len(curves) == 1 or space.arrangement.columns)
        header += [_text(label if own else f"{name}_{label}") for label in labels]
    yield header
    for own_ids, values in _samples(arrays, ids):
        parts = zip(spaces.values(), values, orders, strict=True)
        yield own_ids + [cell for s, u, order in parts for cell in _cells(s.to_field(u))[order]]


def _long(
    arrays: Mapping[str, Samples], spaces: Mapping[str, Space], ids: Ids, steps: str
) -> Iterator[Any]:
    """Numbers beside fields are repeated in each of their sample's rows."""
    space = max(spaces.values(), key=lambda own: own.grid.ndim)
    grid, names = space.grid, list(space.arrangement.coordinates)
    if any(own.grid.ndim and own.grid != grid for own in spaces.values()):
        raise InputError("One table cannot hold fields on different grids; write .npz or .h5.")
    names = names if len(names) == grid.ndim else [f"axis_{i + 1}" for i in range(grid.ndim)]
    axes = [[f"{t:.10g}" for t in axis.points] for axis in grid.axes]
    if space.mesh:
        names, axes = ["node"], [range(grid.size)]
    if steps:
        names, axes = [steps, *names], [range(1, next(iter(arrays.values())).shape[1] + 1), *axes]
    columns = [
        label for name, own in spaces.items() for label in _channels(name, own, own.channels)
    ]
    yield [*map(_text, [*ids, *names]), *columns]
    for own_ids, values in _samples(arrays, ids):
        fields = [own.to_field(u) for own, u in zip(spaces.values(), values, strict=True)]
        fields = [np.broadcast_to(u, (*map(len, axes), u.shape[-1])) for u in fields]
        cells = zip(*map(_cells, np.moveaxis(np.concatenate(fields, -1), -1, 0)), strict=True)
        for point, row in zip(itertools.product(*axes), cells, strict=True):
            yield [*own_ids, *point, *row]
