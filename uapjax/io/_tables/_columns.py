"""The roles of a table's columns: the points of curves, ids, and single values."""

import warnings
from collections.abc import Sequence

import numpy as np

from ..._errors import InputError
from .._entries import Coordinates, Entry
from ._cells import CLOCK, MISSING, to_coordinates, unmarked
from ._headers import ID, is_count, past_midnight, split_names
from ._table import SAMPLED_ROWS, Table

# Fewer rows than this may count up by chance.
_SHORTEST_INDEX = 5
_HOURS = {"h", "hr", "hour"}


class Columns:
    """`curves` has the columns of each curve that the header names, and `others` the rest."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.names = [unmarked(name) for name in table.names]
        self.names = self.names or [str(i + 1) for i in range(table.body.shape[1])]
        self.stems, self.points = split_names(self.names, table.decimal or ".")
        if not table.names:
            self.points[:] = np.nan
        groups: dict[str, list[int]] = {}
        for i in np.flatnonzero(~np.isnan(self.points)).tolist():
            groups.setdefault(self.stems[i].casefold(), []).append(i)
        self.curves = {self.stems[own[0]]: own for own in groups.values() if len(own) > 1}
        self.others = sorted(set(range(len(self.names))).difference(*self.curves.values()))

    def find(self, name: str) -> int | None:
        """A column by its name, in any letter case, or by its coordinate."""
        if name in self.names:
            return self.names.index(name)
        alike = [i for i, own in enumerate(self.names) if own.casefold() == name.strip().casefold()]
        at_point = np.flatnonzero(self.points == to_coordinates([name])).tolist()
        return next(iter(alike + [i for i in at_point if self.stems[i] == "curve"]), None)

    def require(self, name: str) -> int:
        if (found := self.find(name)) is None:
            shown = self.names if len(self.names) < 12 else [*self.names[:5], "…", *self.names[-5:]]
            source = self.table.source
            raise InputError(f"{source} has no column {name!r}. It has {', '.join(shown)}.")
        return found

    def is_id(self, column: int, is_long: bool) -> bool:
        name, cells = self.names[column], self.table.cells(column)
        if ID.fullmatch(name):  # in a long table, a number for each row does not group rows
            return not (is_long and cells.head(SAMPLED_ROWS).is_unique and cells.is_unique)
        if is_long or name.lower() == "y" or len(self.names) == 1:
            return False
        if self.table.is_text(column):
            return (len(cells) > 2 or not column) and cells.is_unique
        return not column and name.lower() != "x" and self._starts_with_an_index()

    def _starts_with_an_index(self) -> bool:
        """Whether the first column counts the rows. Other whole numbers are values, if in doubt."""
        first, second = self.table.cells(0), self.table.cells(1)
        if len(first) < _SHORTEST_INDEX or first.dtype.kind != "i":
            return False
        if is_count(first.to_numpy()):
            return True
        is_odd_one_out = second.dtype.kind == "f" and not self.table.names and first.is_unique
        if is_odd_one_out and (second % 1 > 0).any():
            message = f"The first column of {self.table.source} has distinct whole numbers."
            warnings.warn(f"{message} If they are ids, give --id 1.", stacklevel=2)
        return False

    def single(self, column: int) -> Entry:
        """Numbers or, in a column that is mostly text, labels."""
        if self.table.is_text(column):
            codes, words = self.table.words(column, MISSING)
            values = words[codes]
        else:
            values = self.table.numbers([column])[:, 0]
        return Entry(values, fixed=True, columns=(self.names[column],))

    def curve(self, columns: list[int]) -> Entry:
        """Columns as one curve, at the coordinates in their names if they all have one."""
        points, axes = self.points[columns], {}
        stems = {self.stems[i].casefold() for i in columns}
        if len(stems) == 1 < len(points) and not np.isnan(points).any():
            are_hours = stems <= _HOURS and points.min() >= 0 and points.max() <= 24
            if are_hours or all(CLOCK.fullmatch(self.names[i]) for i in columns):
                points = past_midnight(points, np.zeros(len(points)))
            if not np.all(np.diff(points) < 0):
                columns, points = [columns[i] for i in np.argsort(points)], np.sort(points)
            axes = {1: Coordinates(points)}
        names = tuple(self.names[i] for i in columns)
        return Entry(self.table.numbers(columns), coordinates=axes, fixed=True, columns=names)

    def span(self, first: str, last: str, skipped: Sequence[int] = ()) -> Entry:
        lower, upper = sorted((self.require(first), self.require(last)))
        kept = [i for i in range(lower, upper + 1) if i in (lower, upper) or i not in skipped]
        return self.single(lower) if first == last else self.curve(kept)
