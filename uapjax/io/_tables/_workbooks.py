"""Excel workbooks, through openpyxl.

pandas would read errors such as #DIV/0! as gaps, write text such as =1 as a formula, and drop a
number's last digit.
"""

import csv
import datetime
import io
import itertools
import math
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd

from ..._errors import InputError
from .._entries import check_declared
from . import check_size

_MOST_ROWS = 2**20
_MOST_COLUMNS = 2**14


def sheet_as_csv(path: Path) -> io.StringIO:
    """A workbook's one visible sheet of numbers, with each formula's saved value."""
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        check_declared(path, "its sheets", (sum(m.file_size for m in archive.infolist()),), 1)
    with path.open("rb") as file, warnings.catch_warnings(action="ignore", category=UserWarning):
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        for sheet in visible:
            sheet.reset_dimensions()  # some programs state them wrongly
        sheets = [sheet for sheet in visible if _has_numbers(sheet.values)] or visible[:1]
        if len(sheets) > 1:
            titles = ", ".join(repr(sheet.title) for sheet in sheets)
            raise InputError(f"{path} has numbers on the sheets {titles}. Hide all but one.")
        rows, width = [], 0
        for row in sheets[0].values:
            rows.append([_plain(cell) for cell in row])
            width = max(width, len(row))
            check_size(path, 8 * len(rows) * width)
    rows = [row + [""] * (width - len(row)) for row in rows]
    margin = next((i for i in range(width) if any(row[i] for row in rows)), 0)
    text = io.StringIO(newline=None)
    csv.writer(text).writerows(row[margin:] for row in rows)
    text.seek(0)
    return text


def _has_numbers(rows: Iterable[tuple[object, ...]]) -> bool:
    return any(isinstance(cell, int | float) for row in rows for cell in row)


def _plain(cell: object) -> str:
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    if isinstance(cell, datetime.timedelta):
        return str(pd.Timedelta(cell))
    return "" if cell is None else str(cell)


def save_workbook(path: Path, frames: Iterator[pd.DataFrame], header: bool, gap: str) -> None:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, Cell, WriteOnlyCell

    def cell(value: str | float) -> Cell | str | None:
        if pd.isna(value):
            return gap or None
        if ILLEGAL_CHARACTERS_RE.search(text := str(value)):
            raise InputError(f"A workbook cannot hold the control characters in {text!r}.")
        written = WriteOnlyCell(sheet, text)
        written.data_type = "s" if isinstance(value, str) or math.isinf(value) else "n"
        return written

    held: list[pd.DataFrame] = []
    for frame in frames:
        held.append(frame)
        if sum(map(len, held)) >= _MOST_ROWS or frame.shape[1] > _MOST_COLUMNS:
            raise InputError(
                f"A sheet holds at most {_MOST_ROWS:,} rows and {_MOST_COLUMNS:,} columns; "
                "write .csv or .parquet."
            )
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    rows = pd.concat(held).itertuples(index=False, name=None)
    try:
        for row in itertools.chain([held[0].columns] if header else [], rows):
            sheet.append([cell(value) for value in row])
    finally:
        book.save(path)  # this also removes openpyxl's temporary file
