"""Parameters from tables beside mesh files. Rows go with files by name, never by their order."""

import contextlib
import decimal
import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..._errors import InputError
from ...spaces import Arrangement
from .._arrays import DataFile
from .._tables import TABLES
from ._mesh_file import MESH_FILES, is_mesh_file

Rows = dict[str, list[int]]
# A column of numbers stands for the numbers in the files' names only if it is called like this.
_NUMBERS_FILES = re.compile(
    r"(.*[ _.])?id|(file|name|run|case|sample|sim|simulation|design)[ _.]?(name|number|no)?", re.I
)
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


class Table:
    """A table with a row for each mesh file."""

    def __init__(self, path: Path, arrangement: Arrangement) -> None:
        self.path, self.file = path, DataFile(path, arrangement)
        self.names = [name for name in self.file.contents.names if name]
        self.column, self.row_of = functools.cache(self._column), functools.cache(self._row_of)
        self._known = {own.casefold() for own in [*self.names, *self.file.keys]}
        self._stated = self._known & {name.casefold() for name in arrangement.id}

    def holds(self, name: str) -> bool:
        """Whether this is a column, a curve such as `p` for `p1` and `p2`, or "first..last"."""
        return all(part.casefold() in self._known for part in name.split(".."))

    def _column(self, name: str) -> np.ndarray:
        ids = {own.casefold(): column for own, column in self.file.contents.ids.items()}
        if name.casefold() not in ids:
            return self.file.entry(name).whole()
        with contextlib.suppress(ValueError):
            return ids[name.casefold()].astype(float)
        return ids[name.casefold()]

    @functools.cached_property
    def keys(self) -> dict[str, Rows]:
        """For each column that could name files, the rows that have each name or number."""
        found = {}
        columns = dict(self.file.contents.ids)
        for name in self.file.keys:
            with contextlib.suppress(InputError):  # a fault matters only in a column that is used
                columns[name] = self.file.entry(name).whole()
        has_names = any(is_mesh_file(str(cells.flat[0])) for cells in columns.values())
        for name, cells in columns.items():
            texts = cells.astype(str).tolist() if cells.ndim == 1 else []
            are_numbers = cells.dtype.kind != "U" or all(map(_NUMBER.fullmatch, texts))
            is_key = not are_numbers or (_NUMBERS_FILES.fullmatch(name) and not has_names)
            if texts and (name.casefold() in self._stated if self._stated else is_key):
                found[name] = rows = {}
                for row, text in enumerate(texts):
                    rows.setdefault(_plain(text), []).append(row)
        return found

    @functools.cached_property
    def _patterns(self) -> set[str]:
        """The names in it, such as run7, without their numbers."""
        return {_NUMBER.sub("#", name) for rows in self.keys.values() for name in rows}

    @functools.cached_property
    def _numberings(self) -> list[str]:
        return [name for name, rows in self.keys.items() if all(map(_NUMBER.fullmatch, rows))]

    def _number_in(self, name: str) -> list[str]:
        """The only number in a name, unless the table spells such names out."""
        numbers = _NUMBER.findall(name)
        is_spelled = _NUMBER.sub("#", _plain(name)) in self._patterns
        return numbers if len(numbers) == 1 and not is_spelled else []

    def _row_of(self, file: Path, is_beside: bool) -> int | None:
        """A table in the folder above must name the file's folder, since others may be alike."""
        folder, stem = file.absolute().parent.name, file.stem
        if is_beside:
            spellings = [f"{folder}/{stem}", stem, *self._number_in(stem), folder]
        elif _NUMBER.search(stem):  # batch1/run7 is not run 1
            spellings = [f"{folder}/{stem}", folder]
        else:
            spellings = [f"{folder}/{stem}", folder, *self._number_in(folder)]
        for spelling in map(_plain, spellings):
            if len({tuple(self.keys[name].get(spelling, [])) for name in self._numberings}) > 1:
                raise InputError(
                    f"In {self.path}, {' or '.join(map(repr, self._numberings))} could hold the "
                    f"number of {file}. Name the right column with --id (`id=` in Python)."
                )
            for name, rows in self.keys.items():
                found = rows.get(spelling, [])
                if len(found) > 1 and spelling != _plain(folder):
                    raise InputError(
                        f"{self.path} has {len(found)} rows for {file} in its column {name!r}; "
                        "keep one."
                    )
                if len(found) == 1:
                    return found[0]
        return None


class Row(NamedTuple):
    table: Table
    number: int


class Tables:
    """The tables that are named, or else those in each file's folder or the one above it."""

    def __init__(self, named: Sequence[Path], arrangement: Arrangement) -> None:
        self._named = named
        self._read = functools.cache(lambda path: Table(path, arrangement))
        self._in = functools.cache(_tables_in)
        self._above = functools.cache(self._readable_in)
        self._owners: dict[Row, Path] = {}

    def near(self, file: Path) -> list[tuple[Table, bool]]:
        """Each table that may be for a file, and whether it is surely for that file's folder."""
        if beside := self._named or self._in(file.parent):
            return [(self._read(path), True) for path in beside]
        return self._in_folder_above(file)

    def _in_folder_above(self, file: Path) -> list[tuple[Table, bool]]:
        return [(table, False) for table in self._above(file.absolute().parent.parent)]

    def of(self, file: Path) -> list[Table]:
        """The tables with a row for a file; or if none has one, those beside it."""
        near = self.near(file)
        for tables in (near, [] if self._named else self._in_folder_above(file)):
            if found := [own for own, beside in tables if own.row_of(file, beside) is not None]:
                return found
        return [table for table, is_beside in near if is_beside]

    def paths(self, files: Sequence[Path]) -> list[Path]:
        """Those of the tables beside some files, and of any above that name their folders."""
        folders = {file.parent: file for file in files}
        found = [path for folder in folders for path in self._in(folder)]
        for file in folders.values() if len(folders) > 1 else ():
            for table, _ in self._in_folder_above(file):
                with contextlib.suppress(InputError):
                    if table.row_of(file, False) is not None:
                        found.append(table.path)
        return list(dict.fromkeys(found))

    def _readable_in(self, folder: Path) -> list[Table]:
        tables = []
        for path in self._in(folder):
            with contextlib.suppress(InputError):  # it may have nothing to do with these files
                tables.append(self._read(path))
        return tables

    def value(self, file: Path, name: str) -> np.ndarray | None:
        """None if no table has such a column."""
        holding = [(table, beside) for table, beside in self.near(file) if table.holds(name)]
        if not holding and not self._named:  # a run's folder often has logs of its own
            holding = [own for own in self._in_folder_above(file) if own[0].holds(name)]
        rows = [Row(t, n) for t, beside in holding if (n := t.row_of(file, beside)) is not None]
        if not rows:
            for table in (table for table, beside in holding if beside):
                raise InputError(
                    f"{table.path} has {name!r}, but no row for {file}. Rows are matched by name, "
                    f"never by order: give it a column `file` with names such as {file.name}."
                )
            return None
        values = [np.asarray(row.table.column(name)[row.number]) for row in rows]
        for row, value in zip(rows, values, strict=True):
            if value.tolist() != values[0].tolist() and row != rows[0]:
                raise InputError(
                    f"{rows[0].table.path} and {row.table.path} differ in {name!r} for {file}. "
                    "Name the right one after the mesh files."
                )
        self._claim(rows[0], file)
        return values[0]

    def _claim(self, row: Row, file: Path) -> None:
        if (owner := self._owners.setdefault(row, file)) != file:
            raise InputError(
                f"One row of {row.table.path} fits both {owner} and {file}. Give each a row, with "
                f"a column `file` that has names such as {file.absolute().parent.name}/{file.name}."
            )


def _tables_in(folder: Path) -> list[Path]:
    """Text files are notes and logs, unless they are named."""
    suffixes = set(TABLES) - {".txt"}
    visible = (path for path in folder.glob("*") if not path.name.startswith((".", "~$")))
    return sorted(path for path in visible if path.suffix.lower() in suffixes)


def _plain(text: str) -> str:
    r"""A name as it is compared: its last two parts, without an ending or leading zeros.

    >>> _plain(r"C:\work\Runs\a1.vtu"), _plain("./a1"), _plain("007"), _plain("7.0")
    ('runs/a1', 'a1', '7', '7')
    """
    parts = [part for part in re.split(r"[\\/]", text.strip().casefold()) if part != "."]
    name = "/".join(parts[-2:])
    name = name.rpartition(".")[0] if name.endswith(MESH_FILES) else name
    return f"{decimal.Decimal(name).normalize():f}" if _NUMBER.fullmatch(name) else name
