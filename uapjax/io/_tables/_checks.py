"""Refusing rows that are not samples, and columns that have no usable name."""

import re

import pandas as pd

from ..._errors import InputError
from ._cells import SUMMARY, is_number, is_word, to_text
from ._table import SAMPLED_ROWS, Table

_NO_NAME = re.compile(r"|nan|n/a|[-+]?inf(inity)?|#n/a|#.+[!?]", re.I)
_FRACTION = re.compile(r"-?\d+[.,]\d*[1-9]\d*")
# Rows that are not samples are looked for among this many at an end of a table.
_END_ROWS = 10


def check_header(table: Table) -> None:
    if table.body.empty:
        raise InputError(f"{table.source} has a header but no samples.")
    is_index = not any(map(_FRACTION.fullmatch, to_text(table.cells(0).head(SAMPLED_ROWS))))
    for column, name in enumerate(table.names):
        if _NO_NAME.fullmatch(name) and (column or name or not is_index):
            place = f"{'row' if table.place == 'column' else 'column'} {column + 1}"
            raise InputError(
                f"{table.source} has {name!r} in the header of {place}, which needs a name. "
                "Fill it in, and keep the header to a single line."
            )
    if (names := pd.Index(table.names)).has_duplicates:
        twice = names[names.duplicated()][0]
        raise InputError(f"{table.source} has two columns named {twice!r}; rename or remove one.")


def check_units(rows: list[list[str]], place: str) -> None:
    """Refuse a first row with no number in it, which has text above a column of numbers."""
    if len(rows) < 2 or any(map(is_number, rows[0])):
        return
    for cell, *below in zip(*rows[:_END_ROWS], strict=True):
        # A dash is a gap after a sample's id, and otherwise stands for no unit.
        is_unit = is_word(cell) or (cell in ("-", "–", "—") and not rows[0][0])
        if is_unit and all(map(is_number, below)):
            raise InputError(
                f"{place}: {cell!r} is not a number. If that row has units or a second header, "
                "remove it."
            )


def check_summaries(table: Table, columns: list[int]) -> None:
    """A word such as "Total" that occurs once in one of these columns."""
    for column in table.unparsed(columns):
        cells = table.cells(column)
        ends = [*cells.head(_END_ROWS), *cells.tail(_END_ROWS)]
        words = {str(cell).strip().lower(): cell for cell in ends}
        if "max" not in words:
            words.pop("min", None)  # alone, it is a person's name
        for word, cell in words.items():
            if SUMMARY.fullmatch(word) and (rows := cells.isin([cell])).sum() == 1:
                fault = "starts a summary, which is not a sample. Remove that row and any like it"
                fault += ", or write a ' before a sample's name"
                raise table.error(rows.to_numpy(), column, fault)
