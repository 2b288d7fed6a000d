"""Refusing rows that are not samples, and columns that have no usable name."""

import math
import re
import warnings

import pandas as pd

from ..._errors import InputError
from ._cells import STATISTIC, SUMMARY, is_number, is_word, to_text
from ._table import SAMPLED_ROWS, Table

_NO_NAME = re.compile(r"|nan|n/a|[-+]?inf(inity)?|#n/a|#.+[!?]", re.I)
_FRACTION = re.compile(r"-?\d+[.,]\d*[1-9]\d*")
# Rows that are not samples are looked for among this many at an end of a table.
_END_ROWS = 10
# A summary is known by its values within these limits, to this share of a column's deviation.
LAST_ROWS, _COMPARED_COLUMNS, _MOST_SUMMED_ROWS = 3, 20, 10**4
_ROUNDING = 0.01
# A row that is named as a statistic is one if most columns are within this share of it. That allows
# for few digits, and for either definition of a variance.
_ROUGHLY = 0.3
_NOT_A_SAMPLE = (
    "starts a summary, which is not a sample. Remove that row and any like it, or write a ' before "
    "a sample's name"
)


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
    has_id = any(map(is_word, rows[0]))
    for cell, *below in zip(*rows[:_END_ROWS], strict=True):
        # A dash is a gap beside a sample's id, and otherwise stands for no unit.
        is_unit = is_word(cell) or (cell in ("-", "–", "—") and not has_id)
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
                raise table.error(rows.to_numpy(), column, _NOT_A_SAMPLE)
        for row in range(max(len(cells) - LAST_ROWS, 2), len(cells)):
            word = str(cells.iloc[row]).strip().lower()
            is_once = STATISTIC.fullmatch(word) and cells.isin([cells.iloc[row]]).sum() == 1
            if is_once and _is_statistic(word, _values(table, columns), row):
                raise table.error([row], column, _NOT_A_SAMPLE)


def _values(table: Table, ids: list[int]) -> pd.DataFrame:
    """The first columns of numbers."""
    columns = range(table.body.shape[1])[:_COMPARED_COLUMNS]
    numeric = sorted(set(columns).difference(ids, table.unparsed(columns)))
    return pd.DataFrame(table.numbers(numeric)).replace([-math.inf, math.inf], math.nan)


def _is_statistic(word: str, values: pd.DataFrame, row: int) -> bool:
    """Whether a row is what it is named as, for the rows above."""
    above, own = values.iloc[:row], values.iloc[row]
    if values.empty:
        return False
    name = word.replace(".", "").rstrip(":")
    if name in ("max", "min"):
        statistic, unit = above.agg(name), _ROUGHLY * above.std()
    else:
        statistic = above.agg({"se": "sem", "sd": "std", "variance": "var"}.get(name, name))
        unit = statistic
    is_near = (own - statistic).abs() <= _ROUGHLY * unit
    return bool(2 * is_near.sum() > own.count())


def warn_of_summaries(table: Table, ids: list[int]) -> None:
    """One of the last rows that is the mean or the sum of those above, whatever it is called."""
    if not 2 * LAST_ROWS < len(table.body) <= _MOST_SUMMED_ROWS:
        return
    if (values := _values(table, ids)).shape[1] < 3:
        return
    for row in range(-LAST_ROWS, 0):
        above, own = values.iloc[:row], values.iloc[row]
        for name, summary in [("mean", above.mean()), ("sum", above.sum())]:
            if ((own - summary).abs() < _ROUNDING * above.std()).all():
                place = f"{table.source}, {table.place} {table.body.index[row]}"
                message = f"{place} is the {name} of the samples before it."
                warnings.warn(f"{message} If it is a summary, remove it.", stacklevel=2)
