"""Writing samples as delimited text, a workbook or a Parquet file, so that they read back."""

import itertools
import math
from pathlib import Path

import numpy as np
import pandas as pd

from ..._errors import InputError
from ...spaces import Space
from .._entries import Ids
from . import require_libraries
from ._cells import FORMULA, STATISTIC, SUMMARY, marked
from ._checks import LAST_ROWS
from ._frames import Arrays, Frames, Spaces, long_frames, wide_frames, with_marks
from ._headers import has_header

_MOST_ROWS = 2**20
_MOST_COLUMNS = 2**14


def write_table(path: Path, arrays: Arrays, given: Spaces, ids: Ids, steps: str) -> None:
    """`steps` names the column of steps, if the arrays have that axis after their samples."""
    require_libraries(path)
    name, first = next(iter(arrays.items()))
    space = given[name] if given else Space.of(first.shape[1:], None, name, None)
    spaces = {name: given.get(name, space) for name in arrays}
    ids = {key: _marked_ids(own) for key, own in ids.items()}
    has_steps = first.ndim > 1 + len(space.shape)
    if has_steps or not all(map(_fits_a_row, spaces.values())):
        ids = ids or {"id": np.arange(len(first))}
        return _save(path, long_frames(arrays, spaces, ids, steps if has_steps else ""), True, "")
    is_parquet = path.suffix.lower() == ".parquet"
    header = is_parquet or space.arrangement.header is not False
    if header and not ids and not is_parquet and not _shows_header(arrays, spaces):
        ids = {"": np.arange(len(first))}  # as in pandas, this shows that there is a header
    frames = wide_frames(arrays, spaces, ids)
    if space.arrangement.sample_axis != "last":
        return _save(path, frames, header, gap="" if ids else "NaN")  # an empty row is not read
    frame = pd.concat(frames, ignore_index=True)
    frame = frame.set_index(next(iter(ids))) if ids and header else frame
    frame = frame.T.rename_axis(frame.index.name).rename(columns=str)
    if is_parquet:
        return _save_parquet(path, iter([frame]), index=True)
    if header:
        frame = frame.reset_index(names=frame.index.name or "", allow_duplicates=True)
    _save(path, iter([frame]), header and bool(ids), gap="NaN")


def _marked_ids(ids: np.ndarray) -> np.ndarray:
    texts = with_marks(np.asarray(ids).astype(str), SUMMARY)
    for text in set(filter(STATISTIC.fullmatch, texts[-LAST_ROWS:])):
        texts[texts == text] = marked(text, STATISTIC)
    return texts


def _fits_a_row(space: Space) -> bool:
    curve = space.grid.ndim == space.channels == 1
    return not space.grid.ndim or (curve and not (space.arrangement.coordinates or space.mesh))


def _shows_header(arrays: Arrays, spaces: Spaces) -> bool:
    """Whether a reader can tell the header from the samples below it."""
    frame = next(wide_frames(arrays, spaces, {}))
    return bool(has_header([list(frame.columns), *frame.head(6).to_numpy(object).tolist()], "."))


def _save(path: Path, frames: Frames, header: bool, gap: str) -> None:
    if path.suffix.lower() == ".parquet":
        _save_parquet(path, frames, index=False)
    elif path.suffix.lower() == ".xlsx":
        _save_workbook(path, frames, header, gap)
    else:
        _save_text(path, frames, header, gap)


def _save_text(path: Path, frames: Frames, header: bool, gap: str) -> None:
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


def _save_workbook(path: Path, frames: Frames, header: bool, gap: str) -> None:
    """pandas would write text such as =1 as a formula, and drop a number's last digit."""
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


def _save_parquet(path: Path, frames: Frames, index: bool) -> None:
    import pyarrow.parquet

    first = next(frames)
    if first.columns.has_duplicates:
        raise InputError("The columns of a Parquet file need distinct names; write .csv instead.")
    schema = pyarrow.Schema.from_pandas(first, preserve_index=index)
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        for frame in itertools.chain([first], frames):
            writer.write_table(pyarrow.Table.from_pandas(frame, schema, preserve_index=index))
