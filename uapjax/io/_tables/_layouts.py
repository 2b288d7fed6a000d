"""Tables, wide (a curve to a row) or long (a value to a row), as named arrays."""

import dataclasses
import functools
import math
import warnings

import numpy as np
import pandas as pd

from ..._errors import InputError
from ...spaces import Arrangement
from .._entries import Contents, Coordinates, Entry, refusal
from . import LONG
from ._cells import CLOCK, MISSING, is_number, to_coordinates, to_text
from ._checks import check_header, check_summaries, tidy
from ._headers import ID, is_count, past_midnight, split_names
from ._table import Table

# Once arranged, a long table may have this many values for each of its rows. The rest are gaps.
_MOST_VALUES_PER_ROW = 50
_ALWAYS_ARRANGED = 2**20
_MOST_ARRANGED = 2**28


def contents_of(table: Table, given: Arrangement) -> Contents:
    tidy(table)
    check_header(table)
    layout = _Layout(table)
    others = sorted(set(range(len(layout.names))).difference(*layout.curves.values()))
    is_long = any(layout.find(name) is not None for name in given.coordinates)
    axes = [layout.column(name) for name in given.coordinates] if is_long else []
    ids = [i for name in given.id if (i := layout.find(name)) is not None]
    ids = ids or [i for i in others if i not in axes and layout.is_id(i, is_long)]
    if len(layout.names) > 1 or not table.is_text(0):  # a lone label may be "average"
        check_summaries(table, [0, *ids])
    contents = layout.long(ids, axes) if axes else layout.wide(ids, others)
    return dataclasses.replace(contents, names=tuple(layout.names))


class _Layout:
    """The roles of a table's columns."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.names = table.names or [str(i + 1) for i in range(table.body.shape[1])]
        self.stems, self.points = split_names(self.names, table.decimal or ".")
        if not table.names:
            self.points[:] = np.nan
        numbered = pd.Series(self.stems)[~np.isnan(self.points)]
        groups = [group for _, group in numbered.groupby(numbered.str.casefold(), sort=False)]
        self.curves = {own.iloc[0]: own.index.tolist() for own in groups if len(own) > 1}

    def find(self, name: str) -> int | None:
        """A column by its name, in any letter case, or by its coordinate."""
        names = pd.Index(self.names)
        at_point = (self.stems == "curve") & (self.points == to_coordinates(to_text([name]), "."))
        for found in (names == name, names.str.casefold() == name.strip().casefold(), at_point):
            if found.any():
                return int(found.argmax())
        return None

    def column(self, name: str) -> int:
        if (found := self.find(name)) is None:
            shown = self.names if len(self.names) < 12 else [*self.names[:5], "…", *self.names[-5:]]
            source = self.table.source
            raise InputError(f"{source} has no column {name!r}. It has {', '.join(shown)}.")
        return found

    def is_id(self, column: int, is_long: bool) -> bool:
        table, name, cells = self.table, self.names[column], self.table.body.iloc[:, column]
        if ID.fullmatch(name):  # in a long table, a number for each row does not group rows
            return not (is_long and cells.iloc[:1000].is_unique and cells.is_unique)
        if is_long or name.lower() == "y" or len(self.names) == 1:
            return False
        if table.is_text(column):
            return (len(cells) > 2 or not column) and cells.is_unique
        if table.names or column or len(cells) < 5 or cells.dtype.kind != "i":
            return False
        if is_count(cells.to_numpy()):
            return True
        if is_index := cells.is_unique and table.body.iloc[:, 1].dtype.kind == "f":
            message = (
                f"The first column of {table.source} has distinct whole numbers, taken as ids."
            )
            warnings.warn(f"{message} If not, give --input 1..{len(self.names)}.", stacklevel=2)
        return is_index

    def single(self, column: int) -> Entry:
        """Numbers or, in a column that is mostly text, labels."""
        if self.table.is_text(column):
            codes, words = self.table.words(column, MISSING.pattern)
            return Entry(words[codes], fixed=True, columns=(self.names[column],))
        return Entry(self.table.numbers([column])[:, 0], fixed=True, columns=(self.names[column],))

    def curve(self, columns: list[int]) -> Entry:
        """Columns as one curve, at the coordinates in their names if they all have one."""
        points, axes = self.points[columns], {}
        stems = {stem.casefold() for stem in self.stems[columns]}
        if len(stems) == 1 < len(points) and not np.isnan(points).any():
            if to_text(self.names)[columns].str.fullmatch(CLOCK).all():
                points = past_midnight(points, np.zeros(len(points)))
            if not np.all(np.diff(points) < 0):
                columns, points = [columns[i] for i in np.argsort(points)], np.sort(points)
            axes = {1: Coordinates(points)}
        names = tuple(self.names[i] for i in columns)
        return Entry(self.table.numbers(columns), coordinates=axes, fixed=True, columns=names)

    def span(self, first: str, last: str) -> Entry:
        lower, upper = sorted((self.column(first), self.column(last)))
        return self.single(lower) if first == last else self.curve(list(range(lower, upper + 1)))

    def wide(self, ids: list[int], others: list[int]) -> Contents:
        table, names, curves = self.table, self.names, self.curves
        named, rest = {names[i]: table.ids(i) for i in ids}, [i for i in others if i not in ids]
        numeric = [i for i in rest if not table.is_text(i)]
        if not table.names and len(numeric) > 1:
            curves, rest = {"curve": numeric}, sorted(set(rest) - set(numeric))
        entries = {stem: functools.partial(self.curve, columns) for stem, columns in curves.items()}
        entries |= {names[i]: functools.partial(self.single, i) for i in rest}
        if ids and rest[1:] and not curves and table.body.iloc[:, ids].duplicated().mean() >= 0.5:
            message = (
                f"The ids in {table.source} repeat, as in a long table with one value to a row. "
                f"Name its columns of ids and coordinates, as in --id {','.join(named)} "
                f"--coordinates {names[(numeric or rest)[0]]} (`id=` and `coordinates=` in Python)."
            )
            return Contents(dict.fromkeys(entries, refusal(message)), kind=LONG)
        main = list(curves or entries)
        if not curves and len(numeric) > 1:
            main = [f"{names[numeric[0]]}..{names[numeric[-1]]}"]
        defaults = {"x": main[0]} if len(main) == 1 else {}
        return Contents(entries, defaults, "a wide table", named, span=self.span)

    def long(self, ids: list[int], axes: list[int]) -> Contents:
        table, names = self.table, self.names
        if not ids:
            raise InputError(
                f"Name the column of {table.source} that tells samples apart, with --id."
            )
        keys = {names[i]: table.words(i, missing="") for i in ids}
        (sample, _), *further = keys.values()
        for codes, words in further:
            sample, _ = pd.factorize(sample * len(words) + codes)
        indices, points, kinds = zip(*(_axis(table, i, sample) for i in axes), strict=True)
        shape = (int(sample.max()) + 1, *map(len, points))
        limit = np.clip(_MOST_VALUES_PER_ROW * len(sample), _ALWAYS_ARRANGED, _MOST_ARRANGED)
        if math.prod(shape) > limit:
            raise InputError(
                f"The samples in {table.source} have their own coordinates: its {len(sample):,} "
                f"rows would make an array of shape {shape}, past the limit of {limit:,} values. "
                "Round the coordinates to a common grid."
            )
        places = np.ravel_multi_index((sample, *indices), shape)
        if np.bincount(places).max() > 1:
            fault = "already has a row at this coordinate. Keep one"
            raise table.error(pd.Index(places).duplicated(), ids[0], fault)
        # Samples are numbered in the order of their first rows.
        first = np.searchsorted(np.maximum.accumulate(sample), np.arange(shape[0]))
        coordinates = {axis: Coordinates(own) for axis, own in enumerate(points, 1)}

        def pivot(column: int) -> Entry:
            values = self.single(column).whole()
            if len(first) < len(values) and np.array_equal(values, values[first][sample]):
                return Entry(values[first], fixed=True, columns=(names[column],))
            array = np.full(shape, np.nan)
            array.ravel()[places] = table.numbers([column])[:, 0]
            # A name like "u(date)" lets the coordinates be written as they were read.
            columns = () if set(kinds) == {"number"} else (f"{names[column]}({','.join(kinds)})",)
            return Entry(array, coordinates=coordinates, fixed=True, columns=columns)

        rest = [i for i, name in enumerate(names) if name and i not in ids + axes]
        entries = {names[i]: functools.partial(pivot, i) for i in rest}
        defaults = {"x": names[rest[0]]} if len(rest) == 1 else {}
        named = {name: words[codes[first]] for name, (codes, words) in keys.items()}
        return Contents(entries, defaults, LONG, named)


def _axis(table: Table, column: int, sample: np.ndarray) -> tuple[np.ndarray, np.ndarray, str]:
    """Each row's index along an axis; the axis's points; and "number", "clock" or "date"."""
    if is_number(to_text(table.body.iloc[:1, column]).to_numpy())[0]:
        values, kind = table.numbers([column])[:, 0], "number"
    else:
        codes, texts = table.distinct(column)
        is_clock = texts.str.fullmatch(CLOCK).to_numpy(bool)
        points = to_coordinates(texts, ".")
        points[(is_clock != is_clock[0]) | is_number(texts.to_numpy())] = np.nan
        values, kind = points[codes], "clock" if is_clock[0] else "date"
    if not np.isfinite(values).all():
        fault = "is not a coordinate. Write all as numbers, as times of day or as YYYY-MM-DD dates"
        raise table.error(~np.isfinite(values), column, fault)
    if kind == "clock":
        values = past_midnight(values, sample)
    index, points = pd.factorize(values, sort=True)
    return index, np.asarray(points), kind
