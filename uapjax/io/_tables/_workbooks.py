"""Excel workbooks, through openpyxl: pandas would read errors such as #DIV/0! as gaps."""

import csv
import datetime
import io
import itertools
import warnings
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from ..._errors import InputError
from .._entries import check_declared
from . import check_size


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
        if any("" in row for row in rows):
            _check_formulas(path, sheets[0])
    rows = [row + [""] * (width - len(row)) for row in rows]
    margin = next((i for i in range(width) if any(row[i] for row in rows)), 0)
    text = io.StringIO(newline=None)
    csv.writer(text).writerows(row[margin:] for row in rows)
    text.seek(0)
    return text


def _check_formulas(path: Path, sheet: Any) -> None:
    """A formula that no spreadsheet program has worked out would be read as a gap."""
    import openpyxl

    with path.open("rb") as file:
        formulas: Any = openpyxl.load_workbook(file, read_only=True)[sheet.title]
        formulas.reset_dimensions()
        cells = (itertools.chain.from_iterable(own.rows) for own in (sheet, formulas))
        for saved, typed in zip(*cells, strict=True):
            if typed.data_type == "f" and saved.value is None and saved.data_type == "n":
                raise InputError(
                    f"{path}, cell {typed.coordinate}: the formula has no saved value. Open the "
                    "workbook in a spreadsheet program, and save it."
                )


def _has_numbers(rows: Iterable[tuple[object, ...]]) -> bool:
    return any(isinstance(cell, int | float) for row in rows for cell in row)


def _plain(cell: object) -> str:
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    if isinstance(cell, datetime.timedelta):
        return str(pd.Timedelta(cell))
    return "" if cell is None else str(cell)
