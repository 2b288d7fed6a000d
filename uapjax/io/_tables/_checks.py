"""Refusing rows that are not samples, and columns that have no usable name."""

import re

import numpy as np
import pandas as pd

from ..._errors import InputError
from ._cells import SUMMARY, is_number, is_word, to_numbers, to_text, unmarked
from ._table import Table

_NO_NAME = re.compile(r"|nan|n/a|[-+]?inf(inity)?|#n/a|#.+[!?]", re.I)
# Rows that are not samples are looked for among this many at an end of a table.
_END_ROWS = 10


def tidy(table: Table) -> None:
    """Drop the headers that joined files leave inside a table, and empty columns with no name."""
    names, body = table.names, table.body
    words = table.unparsed(np.flatnonzero(is_word(np.array(names, object))).tolist())
    if len(names) > 1 and words:
        suspects = body.iloc[:, words[0]].isin([names[words[0]]]).to_numpy()
        cells, top = body[suspects].to_numpy(object, na_value=""), np.array(names, object)
        numbers = [to_numbers(own, table.decimal or ".") for own in (cells, top)]
        again = ((cells == top) | (numbers[0] == numbers[1])).all(axis=1)
        body = body.drop(body.index[suspects][again]) if again.any() else body
    if body.empty:
        raise InputError(f"{table.source} has a header but no samples.")
    # With no header, an empty column before the last is a gap in every curve.
    unnamed = [i for i, name in enumerate(names) if not name] if names else [body.shape[1] - 1]
    empty = {i for i in unnamed if body.iloc[:, i].first_valid_index() is None}
    table.names = [unmarked(name) for i, name in enumerate(names) if i not in empty]
    table.body = body.iloc[:, ~np.isin(range(body.shape[1]), list(empty))] if empty else body


def check_header(table: Table) -> None:
    first_row, names = np.arange(len(table.body)) == 0, pd.Index(table.names)
    unparsed = table.unparsed(list(range(len(names))))
    cells = table.body.iloc[:_END_ROWS, unparsed].to_numpy(object)
    if len(cells) > 1 and not is_number(table.body.iloc[0].to_numpy(object)).any():
        # A dash is a gap after a sample's id, and otherwise stands for no unit.
        is_unit = is_word(cells[0]) | (pd.isna(table.body.iat[0, 0]) & pd.notna(cells[0]))
        units = is_unit & is_number(cells[1:]).all(axis=0)
        if units.any():
            fault = (
                "is not a number. Correct it or, if its row has units or more names, remove that"
            )
            raise table.error(first_row, unparsed[units.argmax()], fault)
    has_fractions = to_text(table.body.iloc[:1000, 0]).str.fullmatch(r"-?\d+[.,]\d*[1-9]\d*").any()
    for column, name in enumerate(table.names):
        if _NO_NAME.fullmatch(name) and (column or name or has_fractions):
            fault = f"is in column {column + 1}, which needs a name in a single header row"
            raise table.error(first_row, column, fault)
    if names.has_duplicates:
        twice = names[names.duplicated()][0]
        raise InputError(f"{table.source} has two columns named {twice!r}; rename or remove one.")


def check_summaries(table: Table, columns: list[int]) -> None:
    """A word such as "Total" that occurs once in one of these columns."""
    for column in table.unparsed(columns):
        cells = table.body.iloc[:, column]
        ends = pd.concat([cells.iloc[:_END_ROWS], cells.iloc[-_END_ROWS:]])
        for word in ends[to_text(ends).str.fullmatch(SUMMARY)].unique():
            if (rows := cells.isin([word]).to_numpy()).sum() == 1:
                fault = "starts a summary, which is not a sample. Remove that row and any like it"
                raise table.error(rows, column, f"{fault}, or write a ' before a sample's name")
