"""A table with a value in each row, as named arrays with an axis for each coordinate."""

import dataclasses
import functools
import math
import re

import numpy as np
import pandas as pd

from ..._errors import InputError
from .._entries import Contents, Coordinates, Entry, Ids
from . import LONG
from ._cells import CLOCK, is_number, to_coordinates, to_text
from ._columns import Columns
from ._headers import past_midnight
from ._table import SAMPLED_ROWS, Table

# Once arranged, a long table may have this many values for each of its rows. The rest are gaps.
_MOST_VALUES_PER_ROW = 50
_ALWAYS_ARRANGED = 2**20
_MOST_ARRANGED = 2**28
_EMPTY = re.compile("")


def read_long(columns: Columns, ids: list[int], axes: list[int]) -> Contents:
    """With no `ids`, all the rows are one sample."""
    table, names = columns.table, columns.names
    sample, first, named = _samples(columns, ids)
    indices, points, kinds = zip(*(_axis(table, i, sample) for i in axes), strict=True)
    shape = (len(first), *map(len, points))
    _check_size(table, shape, "Round them to a common grid, or name their column with --points.")
    places = np.ravel_multi_index((sample, *indices), shape)
    filled = np.zeros(math.prod(shape), bool)
    filled[places] = True
    if np.count_nonzero(filled) < len(places):
        fault = "already has a row at this coordinate. Keep one"
        if "clock" in kinds:
            fault += " or, if they are on different days, write the date before each time"
        raise table.error(pd.Index(places).duplicated(), [*ids, *axes][0], fault)
    coordinates = {axis: Coordinates(own) for axis, own in enumerate(points, 1)}

    def pivot(column: int) -> Entry:
        values = columns.single(column).whole()
        if len(first) < len(values) and all(
            np.array_equal(values[rows], values[first[sample[rows]]])
            for rows in (slice(SAMPLED_ROWS), slice(None))  # the first rows mostly settle it
        ):
            return Entry(values[first], fixed=True, columns=(names[column],))
        if values.dtype != float:
            fault = "is not the label in its sample's first row. Give each sample one label"
            raise table.error(values != values[first[sample]], column, fault)
        array = np.full(shape, np.nan)
        array.ravel()[places] = values
        # A name like "u(date)" lets the coordinates be written as they were read.
        label = () if set(kinds) == {"number"} else (f"{names[column]}({','.join(kinds)})",)
        return Entry(array, coordinates=coordinates, fixed=True, columns=label)

    rest = [i for i, name in enumerate(names) if name and i not in ids + axes]
    entries = {names[i]: functools.partial(pivot, i) for i in rest}
    defaults = {"x": names[rest[0]]} if len(rest) == 1 else {}
    return Contents(entries, defaults, LONG, named, names=tuple(names))


def read_scattered(columns: Columns, ids: list[int], axes: list[int]) -> Contents:
    """Each sample keeps its own points, in the order of its rows, and NaN pads the shorter."""
    table, names = columns.table, columns.names
    sample, first, named = _samples(columns, ids)
    place = pd.Series(sample).groupby(sample).cumcount().to_numpy()
    shape = (len(first), int(place.max()) + 1)
    _check_size(table, shape, "Split the longest samples, or thin them.")

    def padded(column: int) -> Entry:
        if column in axes:
            index, points, _ = _axis(table, column, sample)
            values = points[index]
        else:
            values = columns.single(column).whole()
            if len(first) < len(values) and np.array_equal(values, values[first[sample]]):
                return Entry(values[first], fixed=True)
        if values.dtype != float:
            fault = "is not the label in its sample's first row. Give each sample one label"
            raise table.error(values != values[first[sample]], column, fault)
        array = np.full(shape, np.nan)
        array[sample, place] = values
        return Entry(array, fixed=True)

    rest = [i for i, name in enumerate(names) if name and i not in ids]
    entries = {names[i]: functools.partial(padded, i) for i in rest}
    return Contents(entries, {}, LONG, named, names=tuple(names))


def _samples(columns: Columns, ids: list[int]) -> tuple[np.ndarray, np.ndarray, Ids]:
    """Each row's sample, each sample's first row, and its ids. Those rows give their order."""
    table = columns.table
    keys = {columns.names[i]: table.words(i, missing=_EMPTY) for i in ids}
    (sample, _), *further = keys.values() or [(np.zeros(len(table.body), int), np.empty(0))]
    for codes, words in further:
        sample, _ = pd.factorize(sample * len(words) + codes)
    first = _first_rows(sample)
    return sample, first, {name: words[codes[first]] for name, (codes, words) in keys.items()}


def _first_rows(codes: np.ndarray) -> np.ndarray:
    """Where each code first occurs, for codes that are numbered in that order."""
    highest = np.maximum.accumulate(codes)
    return np.searchsorted(highest, np.arange(highest[-1] + 1))


def _axis(table: Table, column: int, sample: np.ndarray) -> tuple[np.ndarray, np.ndarray, str]:
    """Each row's index along an axis; the axis's points; and "number", "clock" or "date"."""
    codes, _ = pd.factorize(table.cells(column), use_na_sentinel=False)
    first = _first_rows(codes)
    distinct = dataclasses.replace(table, body=table.body.iloc[first])
    if is_number(to_text(distinct.cells(column).head(1))[0]):
        values, kind = distinct.numbers([column])[:, 0], "number"
    else:
        texts = to_text(distinct.cells(column))
        values, is_clock = to_coordinates(texts), [bool(CLOCK.fullmatch(own)) for own in texts]
        values[np.not_equal(is_clock, is_clock[0]) | list(map(is_number, texts))] = np.nan
        kind = "clock" if is_clock[0] else "date"
    if not np.isfinite(values).all():
        fault = "is not a coordinate. Write all as numbers, as times of day or as YYYY-MM-DD dates"
        raise distinct.error(~np.isfinite(values), column, fault)
    if kind == "clock":
        values = past_midnight(values[codes], sample)[first]
    points, index = np.unique(values, return_inverse=True)
    return index[codes], points, kind


def _check_size(table: Table, shape: tuple[int, ...], remedy: str) -> None:
    limit = np.clip(_MOST_VALUES_PER_ROW * len(table.body), _ALWAYS_ARRANGED, _MOST_ARRANGED)
    if math.prod(shape) > limit:
        raise InputError(
            f"The samples in {table.source} have their own coordinates: its {len(table.body):,} "
            f"rows would make an array of shape {shape}, past the limit of {limit:,} values. "
            f"{remedy}"
        )
