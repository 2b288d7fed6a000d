"""Samples as a table: a row for each curve or vector, and otherwise a row for each point."""

import csv
import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .._host import Samples, parts
from ..spaces import Space
from ._cells import number
from ._entries import Ids


def write_table(
    path: Path, arrays: Mapping[str, Samples], space: Space | None, ids: Ids, label: str
) -> None:
    name, first = next(iter(arrays.items()))
    space = space or Space.of(first.shape[1:], None, name, None)
    arrangement, steps = space.arrangement, first.ndim > 1 + len(space.shape)
    curve = space.grid.ndim == space.channels == 1 and not (arrangement.coordinates or space.mesh)
    if not steps and (curve or not space.grid.ndim):
        rows = _wide(arrays, space, ids)
        rows = zip(*rows, strict=True) if arrangement.sample_axis == "last" else rows
    else:
        rows = _long(arrays, space, ids or {"id": np.arange(len(first))}, label * steps)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter="\t" if path.suffix.lower() == ".tsv" else ",").writerows(rows)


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


def _wide(arrays: Mapping[str, Samples], space: Space, ids: Ids) -> Iterator[list[str]]:
    arrangement, header = space.arrangement, [_text(name) for name in ids]
    order = slice(None, None, -1 if arrangement.falling else 1)
    for name, samples in arrays.items():
        count = samples.size // len(samples)
        if not space.grid.ndim:
            header += _channels(name, space, count)
            continue
        labels = list(arrangement.columns)
        if len(labels) != count:
            labels = [f"{t:.10g}" for t in space.grid.axes[0].points[order]]
        header += [_text(label if name == space.name else f"{name}_{label}") for label in labels]
    yield header
    for own_ids, values in _samples(arrays, ids):
        yield own_ids + [cell for u in values for cell in _cells(u)[order]]


def _long(arrays: Mapping[str, Samples], space: Space, ids: Ids, steps: str) -> Iterator[Any]:
    grid, names = space.grid, list(space.arrangement.coordinates)
    names = names if len(names) == grid.ndim else [f"axis_{i + 1}" for i in range(grid.ndim)]
    axes = [[f"{t:.10g}" for t in axis.points] for axis in grid.axes]
    if space.mesh:
        names, axes = ["node"], [range(grid.size)]
    if steps:
        names, axes = [steps, *names], [range(1, next(iter(arrays.values())).shape[1] + 1), *axes]
    columns = [label for name in arrays for label in _channels(name, space, space.channels)]
    yield [*map(_text, [*ids, *names]), *columns]
    for own_ids, values in _samples(arrays, ids):
        fields = np.concatenate([space.to_field(u) for u in values], axis=-1)
        cells = zip(*map(_cells, np.moveaxis(fields, -1, 0)), strict=True)
        for point, row in zip(itertools.product(*axes), cells, strict=True):
            yield [*own_ids, *point, *row]
