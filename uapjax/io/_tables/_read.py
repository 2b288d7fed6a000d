"""Each kind of source as a `Table`, and that as named arrays."""

import dataclasses
from pathlib import Path

import pandas as pd

from ..._errors import InputError
from ...spaces import Arrangement
from .._entries import Contents, check_declared
from . import WORKBOOKS, check_size, require_libraries
from ._cells import is_word, to_text
from ._checks import check_header, check_summaries, warn_of_summaries
from ._columns import Columns
from ._headers import has_header, require_header
from ._long import read_long, read_scattered
from ._table import Table
from ._text import read_text
from ._wide import read_wide
from ._workbooks import sheet_as_csv

# Whether the first column has coordinates is judged from this many columns.
_SAMPLED_COLUMNS = 50


def read(source: Path | pd.DataFrame | pd.Series, given: Arrangement) -> Contents:
    if isinstance(source, Path):
        table = _from_file(source, given)
    else:
        table = _from_frame(pd.DataFrame(source), "The data frame", given)
    check_header(table)
    columns = Columns(table)
    located = given.points or given.coordinates
    is_long = any(columns.find(name) is not None for name in located)
    axes = [columns.require(name) for name in located] if is_long else []
    ids = [i for name in given.id if (i := columns.find(name)) is not None]
    ids = ids or [i for i in columns.others if i not in axes and columns.is_id(i, is_long)]
    if len(columns.names) > 1 or not table.is_text(0):  # a lone label may be "average"
        check_summaries(table, [0, *ids])
    if not is_long:
        warn_of_summaries(table, ids)
    if is_long and not ids and given.sample_axis != "none":
        raise InputError(
            f"Name the column of {table.source} that tells samples apart, with --id. If the file "
            "is one sample, add --sample-axis none."
        )
    groups = [i for name in given.group if (i := columns.find(name)) is not None]
    if ids or not is_long:
        ids += [i for i in groups if i not in ids]
    if is_long and given.points:
        return read_scattered(columns, ids, axes)
    return read_long(columns, ids, axes) if is_long else read_wide(columns, ids, groups)


def _from_file(path: Path, given: Arrangement) -> Table:
    require_libraries(path)
    if path.suffix.lower() == ".parquet":
        import pyarrow.parquet

        metadata = pyarrow.parquet.read_metadata(path)
        check_declared(path, "the table", (metadata.num_rows, metadata.num_columns), itemsize=8)
        return _from_frame(pd.read_parquet(path, engine="pyarrow"), str(path), given)
    if path.suffix.lower() in WORKBOOKS:
        given = dataclasses.replace(given, decimal=".")
        table = read_text(sheet_as_csv(path), str(path), given, separator=",")
    else:
        check_size(path, path.stat().st_size)
        try:
            with path.open(encoding="utf-8-sig") as file:
                table = read_text(file, str(path), given)
        except UnicodeDecodeError as error:
            raise InputError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'.") from error
    return _transposed(table, given.header) if given.sample_axis == "last" else table


def _from_frame(frame: pd.DataFrame, source: str, given: Arrangement) -> Table:
    """The index becomes the first columns, unless it only numbers the rows."""
    is_flat = not frame.empty and all(map(pd.api.types.is_scalar, frame.iloc[0]))
    if not is_flat or frame.columns.nlevels > 1:
        raise InputError(f"{source} needs rows, one level of names, and one value in each cell.")
    if given.sample_axis == "last":
        if frame.index.equals(pd.RangeIndex(len(frame))) and frame.index.name is None:
            raise InputError(
                f"{source} has a sample in each column, so its index must have the coordinates. "
                "Set it with `set_index` or `rename_axis`, or transpose the frame."
            )
        frame = frame.T.rename_axis(frame.index.name).infer_objects()
    names = to_text(frame.columns)
    if any(frame.index.names) or frame.index.dtype.kind not in "iu":
        names = to_text(pd.Index(frame.index.names)) + names
        frame = frame.reset_index(allow_duplicates=True)
    return Table(source, names, frame, "row", given.decimal)


def _transposed(table: Table, headed: bool | None) -> Table:
    """A table with a sample in each column. Its names are the first cells of those columns."""
    top, indices = table.names, range(len(table.names))

    def as_rows(columns: range) -> list[list[object]]:
        return [[top[i], *table.cells(i)] for i in columns[:_SAMPLED_COLUMNS]]

    if headed is None:
        headed = require_header(as_rows(indices), table.decimal, table.source)
        if not headed and is_word(top[-1]) and has_header(as_rows(indices[::-1]), table.decimal):
            raise InputError(
                f"{table.source}: {top[-1]!r} starts what could be coordinates, in the last "
                "column. Move it to the front or, if it is a sample, give --no-header."
            )
    names = [top[0], *to_text(table.cells(0))] if headed else []
    body = table.body.iloc[:, int(headed) :].T.set_axis(range(1, len(table.body) + 1), axis=1)
    body.index += 1
    body.insert(0, 0, top[int(headed) :])
    return Table(table.source, names, body, "column", table.decimal)
