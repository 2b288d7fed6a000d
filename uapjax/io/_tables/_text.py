"""Delimited text, read by pandas in the way that its first lines call for."""

import csv
import itertools
import re
import warnings
from collections.abc import Iterable, Iterator
from typing import TextIO

import numpy as np
import pandas as pd

from ..._errors import InputError
from ...spaces import Arrangement
from ._cells import is_number, is_word, proven_decimal, to_numbers
from ._headers import ID, is_count, require_header
from ._table import Table

# The first lines have this many characters, and then six lines, since one can be that long.
_FIRST_CHARACTERS = 2**13
# As pandas's decimal mark, this leaves every number that has a real one as text.
_NO_MARK = "\x01"

Row = tuple[int, list[str]]
"""A line's number and its cells."""


def read_text(file: TextIO, source: str, given: Arrangement, separator: str | None = None) -> Table:
    """With a sample in each column, the first row is kept apart as the names, whatever it holds."""
    lines = [*file.readlines(_FIRST_CHARACTERS), *itertools.islice(file, 6)]
    separator = separator or _separator(lines)
    rows = _untitled(list(_split(lines, separator)), source)
    line, top = rows[0]
    _check_widths(rows[:-1] if len(rows) > 2 else rows, top, source)  # the last may be unfinished
    cells = np.array([(row + [""] * len(top))[: len(top)] for _, row in rows], object)
    samples = cells if given.header is False else cells[1:]
    decimal = proven_decimal(samples.flat[:500]) or given.decimal
    if not decimal and separator != ";" and not re.search(r"\d,\d", " ".join(cells.flat)):
        decimal = "." if "." in "".join(samples.flat) else None
    headed = True if given.sample_axis == "last" else given.header
    if headed is None:
        headed = require_header(cells, decimal or proven_decimal(cells[0]), source)
    names = top if headed else []
    # Ids and labels, such as 007, NA and TRUE, stay as they are written.
    ids = [name.casefold() for name in given.id]
    as_text = {i for i, name in enumerate(names) if ID.fullmatch(name) or name.casefold() in ids}
    as_text.update(np.flatnonzero(is_word(cells[:2][-1])).tolist())
    if is_count(to_numbers(cells[int(headed) :, 0], ".")) and not re.search(
        r"\b0\d", " ".join(cells[:, 0])
    ):
        as_text.discard(0)  # pandas reads the numbers of rows much faster than text
    dtypes = dict.fromkeys(as_text, "object")
    mark = decimal or (_NO_MARK if separator == ";" else ".")
    body = _read_body(file, source, separator, line + headed, top, dtypes, mark)
    return Table(source, names, body, "line", decimal)


def _read_body(
    file: TextIO,
    source: str,
    separator: str,
    start: int,
    top: list[str],
    dtypes: dict[int, str],
    mark: str,
) -> pd.DataFrame:
    """The rows from line `start` on that are not empty, with their lines as the index."""
    columns = range(len(top))

    def check_widths() -> None:
        file.seek(0)
        _check_widths((row for row in _split(file, separator) if row[0] >= start), top, source)

    file.seek(0)
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            warnings.simplefilter("error", pd.errors.ParserWarning)
            body = pd.read_csv(
                file,
                sep=r"\s+" if separator == " " else separator,
                skiprows=start - 1,
                names=columns,
                index_col=False,
                dtype=dtypes,
                decimal=mark,
                # A row of NA is a sample, unlike an empty row. Its first cell tells them apart.
                na_values={i: [""] if i in dtypes or not i else ["", "NA", "NaN"] for i in columns},
                keep_default_na=False,
                skip_blank_lines=False,
                skipinitialspace=separator not in "\t ",
                low_memory=len(top) < 2000,  # chunks are slow for very wide tables
            )
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        check_widths()
        raise InputError(f"{source} has an open quote or extra separators. {error}") from error
    body.index = pd.RangeIndex(start, start + len(body))
    if body[_extent(top) - 1].hasnans:  # pandas fills a short row with gaps and says nothing
        file.seek(0)
        lines = filter(str.strip, itertools.islice(file, start - 1, None))
        if separator == " " or any(line.count(separator) < _extent(top) - 1 for line in lines):
            check_widths()
    return body.dropna(how="all") if body[0].hasnans else body


def _split(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """The rows that are not empty."""
    if separator == " ":
        lines = (" ".join(line.split()) for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != "\t")
    for line, row in enumerate(reader, 1):
        if any(cells := [cell.strip() for cell in row]):
            yield line, cells


def _extent(row: list[str]) -> int:
    return next(n for n in range(len(row), 0, -1) if row[n - 1])


def _check_widths(rows: Iterable[Row], top: list[str], source: str) -> None:
    for line, row in rows:
        if len(row) < _extent(top) or _extent(row) > len(top):
            raise InputError(
                f"{source}, line {line}: {len(row)} cells from {row[0][:40]!r} on, in a table of "
                f"{len(top)} columns. Complete or remove that line, unless the file is cut off."
            )


def _separator(lines: list[str]) -> str:
    """One that splits most lines and sets numbers apart. Commas and spaces also occur in cells."""
    lines = [line[:300].strip("\n") for line in lines[-25:] if line.strip()]
    if re.fullmatch(r"[^,\n]+(\n-?\d+(,\d+)?)+", "\n".join(lines)):
        return ";"  # one column with decimal commas
    # Spaces also occur in labels, such as "class 2", but not between numbers or before fractions.
    has_spaces = any(re.search(r'[\d"] +[-\d]| -?\d*\.\d', line) for line in lines)
    numbers: dict[str, int] = {}
    for separator in "\t;|, " if has_spaces else "\t;|,":
        rows = [row for line in lines for _, row in _split([line], separator) if len(row) > 1]
        if rows and 2 * len(rows) >= len(lines) - 1:
            numbers[separator] = is_number(np.concatenate(rows).astype(object)).sum()
            if numbers[separator] and separator in "\t;|":
                return separator
    return max(numbers, key=numbers.__getitem__, default=",")


def _untitled(rows: list[Row], source: str) -> list[Row]:
    """The rows from the first that is not a comment or a little text above a wider table."""
    if not rows:
        raise InputError(f"{source} holds no rows.")
    width = int(np.ceil(np.median([_extent(row) for _, row in rows[len(rows) // 2 :]])))
    for start, ((_, row), (_, below)) in enumerate(itertools.pairwise(rows)):
        if row[0] == "#" and len(row) != len(below):  # np.savetxt's "# a b c", split at spaces
            row[:2] = ["# " + "".join(row[1:2])]
        if row[0].startswith("# ") and (_extent(row) != width or below[0].startswith("#")):
            continue
        row[0] = row[0].removeprefix("# ")
        filled = np.array([cell for cell in row if cell], object)
        is_short = len(row) < width - 1 or len(filled) <= max(1, width // 3)
        if is_short and _extent(row) < width and is_word(filled[:1]).all():
            continue
        if len(row) == width - 1 and is_word(filled[-1:]).all():
            row.insert(0, "")  # R writes no name above its row names
        return rows[start:]
    return rows[-1:]
