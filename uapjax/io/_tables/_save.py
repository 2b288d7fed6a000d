"""Frames of rows, saved as delimited text, a workbook or a Parquet file."""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from ..._errors import InputError
from ._cells import FORMULA

_MOST_SHEET_ROWS = 2**20
_MOST_SHEET_COLUMNS = 2**14


def save_text(path: Path, frames: Iterator[pd.DataFrame], header: bool, gap: str) -> None:
    def inert(cell: object) -> object:
        """Text that a spreadsheet would run as a formula gets the mark that keeps it text."""
        return f"'{cell}" if isinstance(cell, str) and FORMULA.fullmatch(cell) else cell

    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    with path.open("w", newline="", encoding="utf-8") as file:
        for frame in frames:
            for i, dtype in enumerate(frame.dtypes):
                if dtype.kind == "O":
                    frame.isetitem(i, frame.iloc[:, i].map(inert).to_numpy())
            frame = frame.rename(columns=inert)
            frame.to_csv(
                file, sep=separator, na_rep=gap, header=header, index=False, lineterminator="\r\n"
            )
            header = False


def save_parquet(path: Path, frames: Iterator[pd.DataFrame], index: bool) -> None:
    import pyarrow.parquet

    first = next(frames)
    if first.columns.has_duplicates:
        raise InputError("The columns of a Parquet file need distinct names; write .csv instead.")
    schema = pyarrow.Schema.from_pandas(first, preserve_index=index)
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        for frame in itertools.chain([first], frames):
            writer.write_table(pyarrow.Table.from_pandas(frame, schema, preserve_index=index))


def save_workbook(path: Path, frames: Iterator[pd.DataFrame], header: bool, gap: str) -> None:
    """`to_excel` would write text such as =1 as a formula, and drop a number's last digit."""
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, Cell, WriteOnlyCell

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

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
        if sum(map(len, held)) >= _MOST_SHEET_ROWS or frame.shape[1] > _MOST_SHEET_COLUMNS:
            raise InputError(
                f"A sheet holds at most {_MOST_SHEET_ROWS:,} rows and {_MOST_SHEET_COLUMNS:,} "
                "columns; write .csv or .parquet."
            )
    rows = pd.concat(held).itertuples(index=False, name=None)
    try:
        for row in itertools.chain([held[0].columns] if header else [], rows):
            sheet.append([cell(value) for value in row])
    finally:
        book.save(path)  # this also removes openpyxl's temporary file
