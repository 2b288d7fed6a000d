"""Samples as frames: a row for each curve or vector, or else a row for each point."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..._errors import InputError
from ..._host import Samples, parts
from ...spaces import Space
from .._entries import Ids
from ._cells import MISSING, marked

_CELLS_PER_FRAME = 2**20
# The kinds of coordinates in the name that `read_long` gives a function, such as "u(date,number)".
_KINDS = re.compile(r"(?<=[(,])(?:number|clock|date)(?=[a-z,]*\)$)")

Arrays = Mapping[str, Samples]
Spaces = Mapping[str, Space]
Frames = Iterator[pd.DataFrame]


def with_marks(values: np.ndarray, misread: re.Pattern[str]) -> np.ndarray:
    if values.dtype.kind in "iuf":
        return values
    texts = [marked(text, misread) for text in values.astype(str).ravel().tolist()]
    return np.array(texts, object).reshape(values.shape)


def _batches(arrays: Arrays, spaces: Spaces, ids: Ids) -> Iterator[tuple[Ids, list[np.ndarray]]]:
    """The ids and the fields of some samples at a time."""
    cells = sum(math.prod(samples.shape[1:]) for samples in arrays.values())
    size, count = max(1, _CELLS_PER_FRAME // cells), len(next(iter(arrays.values())))
    streams = {name: itertools.chain.from_iterable(parts(own)) for name, own in arrays.items()}
    for start in range(0, count, size):
        batch = {name: np.array(list(itertools.islice(own, size))) for name, own in streams.items()}
        fields = [with_marks(spaces[name].to_field(u), MISSING) for name, u in batch.items()]
        yield {key: column[start : start + size] for key, column in ids.items()}, fields


def _channels(name: str, space: Space) -> list[str]:
    names, count = [part.strip() for part in space.name.split(",")], space.channels
    if len(names) != count:
        names = [space.name] if count == 1 else [f"{space.name}_{i + 1}" for i in range(count)]
    return [own if name == space.name else f"{name}_{own}" for own in names]


def _coordinates(points: np.ndarray, kind: str = "number") -> np.ndarray:
    """Points as numbers, times of day or dates, to within a small part of their step."""
    step = np.abs(np.diff(points)).min()
    if kind == "number":
        rounded = [round(t, 9 - math.floor(math.log10(step))) for t in points.tolist()]
        return np.array([np.format_float_positional(t, trim="-") for t in rounded], object)
    exact: Any = pd.to_datetime(points, unit="D" if kind == "date" else "h")
    tolerance = min((exact[1:] - exact[:-1]).min() / 1000, pd.Timedelta(seconds=20))
    roundings = (exact.round(unit) for unit in ("min", "s", "ms", "us"))
    times = next((own for own in roundings if abs(own - exact).max() <= tolerance), exact)
    if kind == "date":
        return times.astype(str).to_numpy(object)
    hours = (times - pd.Timestamp(0)) // pd.Timedelta(hours=1)
    if hours[0] < 24 and np.ptp(points) < 24:  # within a day, times pass midnight
        hours %= 24
    rest = times.strftime("%M:%S.%f").str.replace(r"(:00)?\.0+$", "", regex=True)
    return np.array([f"{hour:02}:{own}" for hour, own in zip(hours, rest, strict=True)], object)


def wide_frames(arrays: Arrays, spaces: Spaces, ids: Ids) -> Frames:
    header, orders = list(ids), []
    curves = {space.name for space in spaces.values() if space.grid.ndim}
    for name, space in spaces.items():
        orders.append(order := slice(None, None, -1 if space.arrangement.falling else 1))
        if not space.grid.ndim:
            header += _channels(name, space)
            continue
        labels = space.arrangement.columns
        is_named = name == space.name and (len(curves) == 1 or labels)
        if len(labels) != space.grid.size:
            labels = _coordinates(space.grid.axes[0].points)[order]
        header += [label if is_named else f"{name}_{label}" for label in labels]
    for own_ids, fields in _batches(arrays, spaces, ids):
        blocks = [u.reshape(len(u), -1)[:, order] for u, order in zip(fields, orders, strict=True)]
        frames = [pd.DataFrame(block) for block in [*own_ids.values(), *blocks]]
        yield pd.concat(frames, axis=1).set_axis(header, axis=1)


def long_frames(arrays: Arrays, spaces: Spaces, ids: Ids, steps: str) -> Frames:
    """Numbers beside fields are repeated in each of their sample's rows."""
    space = max(spaces.values(), key=lambda own: own.grid.ndim)
    if any(own.grid.ndim and own.grid != space.grid for own in spaces.values()):
        raise InputError("One table cannot hold fields on different grids; write .npz or .h5.")
    axes = [("node", np.arange(space.grid.size))] if space.mesh else _axes(space)
    if steps:
        axes.insert(0, (steps, np.arange(next(iter(arrays.values())).shape[1]) + 1))
    header = [*ids, *(name for name, _ in axes)]
    header += [label for name, own in spaces.items() for label in _channels(name, own)]
    for own_ids, fields in _batches(arrays, spaces, ids):
        shape = (len(fields[0]), *(len(points) for _, points in axes))
        sample, *indices = np.indices(shape).reshape(len(shape), -1)
        columns = [column[sample] for column in own_ids.values()]
        columns += [points[index] for (_, points), index in zip(axes, indices, strict=True)]
        for channels in (u.reshape(-1, u.shape[-1]).T for u in fields):
            columns += [np.repeat(own, len(sample) // len(own)) for own in channels]
        frame = pd.DataFrame(dict(enumerate(columns))).set_axis(header, axis=1)
        for own, points in zip(spaces.values(), fields, strict=True):
            if own.geometry:  # rows without coordinates are only padding
                frame = frame.loc[~np.isnan(points[..., 0].ravel())]
        yield frame


def _axes(space: Space) -> list[tuple[str, np.ndarray]]:
    """The name and the cells of each column of coordinates."""
    grid, names, axes = space.grid, space.arrangement.coordinates, []
    if len(names) != grid.ndim:
        names = [f"axis_{i + 1}" for i in range(grid.ndim)]
    kinds = _KINDS.findall("".join(space.arrangement.columns[:1]))
    if len(kinds) != grid.ndim:
        kinds = ["number"] * grid.ndim
    for name, axis, kind in zip(names, grid.axes, kinds, strict=True):
        cells = _coordinates(axis.points, kind)
        axes.append((name, pd.to_numeric(cells) if kind == "number" else cells))
    return axes
