"""Named columns, as numbers or as text, with errors that say where a cell is."""

import dataclasses
import re
import warnings
from collections.abc import Iterable

import numpy as np
import pandas as pd

from ..._errors import InputError
from ._cells import is_gap, is_number, is_word, proven_decimal, to_number, to_text, unmarked

# A column is judged to be numbers or labels from this many rows.
SAMPLED_ROWS = 1000
_QUANTITY = re.compile(
    r"""[$€£¥<>~(] \s? -? \d[\d.,]* [)%]?     # $12, <0.1 or (2.5)
    | [-+−]? \d[\d.,]* ( [-%$€£¥°] \D*         # 12%, 12€ or 2.5-
        | \s\D+ | [a-zµ]{2}\D* | [.,]\d+\D*    # 12 kg, 12kg or 1.5m
        | \s? ± .* )""",
    re.VERBOSE,
)
# Up to this many quantities that repeat, such as doses, are labels. Percentages never are.
_MOST_QUANTITY_LABELS = 20


@dataclasses.dataclass(frozen=True)
class Table:
    """Columns are counted from 0, and `names` is empty if there is no header.

    The index of `body` has the `place` of each sample in the source: a line, a row or a column.
    """

    source: str
    names: list[str]
    body: pd.DataFrame
    place: str
    decimal: str | None

    def cells(self, column: int) -> pd.Series:
        return self.body.iloc[:, column]

    def unparsed(self, columns: Iterable[int]) -> list[int]:
        """Those of the columns that pandas did not read as numbers."""
        dtypes = self.body.dtypes.tolist()
        return [i for i in columns if dtypes[i].kind not in "iuf"]

    def is_text(self, column: int) -> bool:
        """Whether a column is mostly words, other than numbers with a unit."""
        if self.cells(column).dtype.kind in "iuf":
            return False
        cells = to_text(self.cells(column).head(SAMPLED_ROWS))
        words = list(filter(is_word, cells))
        quantities = set(filter(_QUANTITY.fullmatch, words))
        are_percentages = bool(quantities) and all(word.endswith("%") for word in words)
        if are_percentages or len(quantities) > min(_MOST_QUANTITY_LABELS, len(words) / 2):
            return False
        return len(words) > sum(map(is_number, cells))

    def ids(self, column: int) -> np.ndarray:
        cells = self.cells(column)
        if cells.dtype == np.int64:  # NumPy spells these out without making Python objects
            texts = cells.to_numpy().astype(np.dtypes.StringDType())
            return texts.astype(f"U{np.strings.str_len(texts).max()}")
        cells = cells.convert_dtypes() if cells.dtype.kind == "f" else cells  # 7.0 is the id 7
        return _as_read(cells)

    def words(self, column: int, missing: re.Pattern[str]) -> tuple[np.ndarray, np.ndarray]:
        """Which of a column's distinct labels or ids each row has, and those words.

        Words that differ only in Unicode's forms are one. Those that are `missing` are refused.
        """
        codes, cells = pd.factorize(self.cells(column), use_na_sentinel=False)
        texts = to_text(pd.Series(cells).convert_dtypes())
        if (gaps := np.array([bool(missing.fullmatch(text)) for text in texts])).any():
            fault = "stands for a missing value, where a label or an id is needed"
            raise self.error(gaps[codes], column, f"{fault}. Fill it in or remove that row")
        merged, forms = pd.factorize(pd.Series(texts).str.normalize("NFKC"))
        spellings = pd.Series(texts).groupby(merged)
        words = _as_read(pd.Series(spellings.min()))
        letters = pd.Index(forms).str.casefold().str.rstrip(".")
        if letters.has_duplicates:
            first, second, *_ = words[letters == letters[letters.duplicated()][0]].tolist()
            message = f"{self.source} has both {first!r} and {second!r}, which count as different."
            warnings.warn(message, stacklevel=2)
        return merged[codes], words

    def numbers(self, columns: list[int]) -> np.ndarray:
        block = self.body.iloc[:, columns]
        if not (unparsed := self.unparsed(columns)):
            return block.to_numpy(float, copy=True)
        values, is_unparsed = np.empty(block.shape), np.isin(columns, unparsed)
        values[:, ~is_unparsed] = block.iloc[:, ~is_unparsed].to_numpy(float)
        values[:, is_unparsed] = self._parse(unparsed)
        return values

    def _parse(self, columns: list[int]) -> np.ndarray:
        """Columns of numbers that have thousands marks, rarer kinds of gap, or a fault."""
        block = self.body.iloc[:, columns].to_numpy(object)
        codes, cells = pd.factorize(block.ravel(), use_na_sentinel=False)
        decimal = self.decimal or proven_decimal(cells)
        values = np.array([to_number(cell, decimal or ".") for cell in cells])
        wrong = np.isnan(values)
        wrong[wrong] = [not is_gap(cell) for cell in cells[wrong]]
        fault = "is not a number. Write it with no unit or % sign, or leave it empty for a gap"
        if wrong.any() and is_number(cells[wrong][0]):
            fault = "has another decimal mark than the numbers before it. Use one throughout"
        elif not wrong.any() and not decimal:
            wrong = ~np.isnan(values) & (values != [to_number(cell, ",") for cell in cells])
            fault = "could be thousands or a decimal. Say which with --decimal . or --decimal ,"
            fault += " (`decimal=` in Python)"
        if wrong.any():
            row, column = divmod(int(wrong[codes].argmax()), len(columns))
            raise self.error([row], columns[column], fault)
        return values[codes].reshape(block.shape)

    def error(self, rows: np.ndarray | list[int], column: int, fault: str) -> InputError:
        """An error about a column's cell in the first of some rows."""
        cell = self.cells(column).iloc[rows].head(1)
        place = f"{self.place} {cell.index[0]}"
        return InputError(f"{self.source}, {place}: {to_text(cell)[0]!r} {fault}.")


def _as_read(cells: pd.Series) -> np.ndarray:
    """Text with its accents composed, and without the ' that `marked` puts before it."""
    texts = cells.astype("str").fillna("").str.strip()
    found = np.array(texts.to_numpy(object), f"U{texts.str.len().max()}")
    unusual = (texts.str.startswith("'") | ~texts.str.isascii()).to_numpy()
    found[unusual] = texts[unusual].str.normalize("NFC").map(unmarked)
    return found
