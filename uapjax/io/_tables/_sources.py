"""Each kind of source as a `Table` with a sample, or a value of a long table, in each row."""

import dataclasses
import io
import warnings
import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from ..._errors import InputError
from ...spaces import Arrangement
from .._entries import check_declared
from . import require_libraries
from ._cells import to_text
from ._headers import require_header
from ._table import Table
from ._text import read_text

_LARGEST_TEXT = 2**30


def open_table(source: Path | pd.DataFrame | pd.Series, given: Arrangement) -> Table:
    if not isinstance(source, Path):
        return _from_frame(pd.DataFrame(source), "The data frame", given)
    require_libraries(source)
    if source.suffix.lower() == ".parquet":
        import pyarrow.parquet

        metadata = pyarrow.parquet.read_metadata(source)
        check_declared(source, "the table", (metadata.num_rows, metadata.num_columns), itemsize=8)
        return _from_frame(pd.read_parquet(source, engine="pyarrow"), str(source), given)
    if source.suffix.lower() in (".xlsx", ".xlsm"):
        given = dataclasses.replace(given, decimal=".")
        table = read_text(_sheet_as_csv(source), str(source), given, separator=",")
    else:
        _check_size(source, source.stat().st_size)
        try:
            with source.open(encoding="utf-8-sig") as file:
                table = read_text(file, str(source), given)
        except UnicodeDecodeError as error:
            raise InputError(f"{source} is not UTF-8 text; save it as 'CSV UTF-8'.") from error
    return _transposed(table, given.header) if given.sample_axis == "last" else table


def _from_frame(frame: pd.DataFrame, source: str, given: Arrangement) -> Table:
    """The index becomes the first columns, unless it only numbers the rows."""
    if (
        frame.empty
        or frame.columns.nlevels > 1
        or not all(map(pd.api.types.is_scalar, frame.iloc[0]))
    ):
        raise InputError(f"{source} needs rows, one level of names, and one value in each cell.")
    if given.sample_axis == "last":
        if frame.index.equals(pd.RangeIndex(len(frame))) and frame.index.name is None:
            raise InputError(
                f"{source} has a sample in each column, so its index must have the coordinates. "
                "Set it with `set_index` or `rename_axis`, or transpose the frame."
            )
        frame = frame.T.rename_axis(frame.index.name).infer_objects()
    names = to_text(frame.columns).tolist()
    if any(frame.index.names) or frame.index.dtype.kind not in "iu":
        names = to_text(list(frame.index.names)).tolist() + names
        frame = frame.reset_index(allow_duplicates=True)
    return Table(source, names, frame, "row", given.decimal)


def _transposed(table: Table, headed: bool | None) -> Table:
    """A table with a sample in each column. Its names are the first cells of those columns."""
    top = np.array(table.names, object)
    if headed is None:
        cells = np.vstack([top[:50], table.body.iloc[:, :50].to_numpy(object, na_value="")])
        headed = require_header(cells.T, table.decimal, table.source)
    names = [top[0], *to_text(table.body.iloc[:, 0])] if headed else []
    body = table.body.iloc[:, int(headed) :].T.set_axis(range(1, len(table.body) + 1), axis=1)
    body.index = pd.RangeIndex(1 + headed, 1 + len(top))
    body.insert(0, 0, top[int(headed) :])
    return Table(table.source, names, body, "column", table.decimal)


def _sheet_as_csv(path: Path) -> io.StringIO:
    """A workbook's one visible sheet of numbers, with each formula's saved value."""
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        check_declared(path, "its sheets", (sum(m.file_size for m in archive.infolist()),), 1)
    # `pd.read_excel` would turn errors such as #DIV/0! into gaps.
    with path.open("rb") as file, warnings.catch_warnings(action="ignore", category=UserWarning):
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        for sheet in visible:
            sheet.reset_dimensions()  # some programs state them wrongly
        sheets = [sheet for sheet in visible if _has_numbers(sheet.values)] or visible[:1]
        if len(sheets) > 1:
            titles = ", ".join(repr(sheet.title) for sheet in sheets)
            raise InputError(
                f"{path} has numbers on the sheets {titles}. Hide all but the one to read."
            )
        rows, width = [], 0
        for row in sheets[0].values:
            rows.append(row)
            _check_size(path, 8 * len(rows) * (width := max(width, len(row))))
    cells = pd.DataFrame([[*row, *[None] * (width - len(row))] for row in rows], dtype=object)
    cells = cells.loc[:, cells.notna().any().cummax()]  # without a margin on the left
    return io.StringIO(cells.to_csv(header=False, index=False).replace(" 00:00:00,", ","))


def _has_numbers(rows: Iterable[tuple[object, ...]]) -> bool:
    return any(isinstance(cell, int | float) for row in rows for cell in row)


def _check_size(path: Path, size: int) -> None:
    if size > _LARGEST_TEXT:
        raise InputError(
            f"{path} is past the limit of {_LARGEST_TEXT:,} bytes for a table; use HDF5."
        )
