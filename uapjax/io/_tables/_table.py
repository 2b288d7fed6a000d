"""Named columns, as numbers or as text, with errors that say where a cell is."""

import dataclasses
import warnings

import numpy as np
import pandas as pd

from ..._errors import InputError
from ._cells import is_gap, is_number, is_word, proven_decimal, to_numbers, to_text, unmarked

# A column is judged to be numbers or labels from this many rows.
_SAMPLED_ROWS = 1000
# A number with something attached: 12%, $12, <0.1, (2.5), 2.5- or 12 kg.
_QUANTITY = r"[$€£¥<>~(] ?-?\d[\d.,]*\)?|-?\d[\d.,]*([-%]| \D+)|-?\d+[.,]\d+\D*"


@dataclasses.dataclass
class Table:
    """Columns are counted from 0, and `names` is empty if there is no header.

    The index of `body` has the `place` of each sample in the source: a line, a row or a column.
    """

    source: str
    names: list[str]
    body: pd.DataFrame
    place: str
    decimal: str | None

    def unparsed(self, columns: list[int]) -> list[int]:
        """Those of the columns that pandas did not read as numbers."""
        dtypes = self.body.dtypes.tolist()
        return [i for i in columns if dtypes[i].kind not in "iuf"]

    def distinct(self, column: int) -> tuple[np.ndarray, pd.Series]:
        """Which of a column's distinct cells each row has, and those cells as text."""
        codes, cells = pd.factorize(self.body.iloc[:, column], use_na_sentinel=False)
        return codes, to_text(pd.Series(cells).convert_dtypes())  # 7.0 is the id 7

    def ids(self, column: int) -> np.ndarray:
        """As text, unless they are already whole numbers."""
        cells = self.body.iloc[:, column]
        if cells.dtype == np.int64:
            return cells.to_numpy(copy=True)
        cells = cells if cells.dtype == object else to_text(cells.convert_dtypes())
        return np.array([unmarked(str(cell).strip()) for cell in cells.fillna("").tolist()])

    def is_text(self, column: int) -> bool:
        """Whether a column is mostly words. Quantities such as 12 kg are labels if they repeat."""
        if self.body.iloc[:, column].dtype.kind in "iuf":
            return False
        cells = to_text(self.body.iloc[:_SAMPLED_ROWS, column])
        words = cells[is_word(cells.to_numpy())]
        if words[words.str.fullmatch(_QUANTITY)].nunique() > min(20, len(words) / 2):
            return False
        return len(words) > is_number(cells.to_numpy()).sum()

    def words(self, column: int, missing: str) -> tuple[np.ndarray, np.ndarray]:
        """As `distinct`, for labels or ids. Those that differ only in Unicode's forms are one."""
        codes, texts = self.distinct(column)
        if (gaps := texts.str.fullmatch(missing, case=False).to_numpy(bool)).any():
            fault = "stands for a missing value, where a label or an id is needed"
            raise self.error(gaps[codes], column, f"{fault}. Fill it in or remove that row")
        merged, forms = pd.factorize(texts.str.normalize("NFKC"))
        words = (
            texts.str.normalize("NFC")
            .sort_values()
            .groupby(pd.Series(merged))
            .first()
            .map(unmarked)
        )
        letters = forms.str.casefold().str.rstrip(".")
        if letters.has_duplicates:
            first, second, *_ = words[letters == letters[letters.duplicated()][0]]
            message = f"{self.source} has both {first!r} and {second!r}, which are kept apart."
            warnings.warn(message, stacklevel=2)
        return merged[codes], words.to_numpy(str)

    def numbers(self, columns: list[int]) -> np.ndarray:
        block = self.body.iloc[:, columns]
        if not (unparsed := self.unparsed(columns)):
            return block.to_numpy(float, copy=True)
        values, is_unparsed = np.empty(block.shape), np.isin(columns, unparsed)
        values[:, ~is_unparsed] = block.iloc[:, ~is_unparsed].to_numpy(float)
        cells = block.iloc[:, is_unparsed].to_numpy(object)
        codes, cells = pd.factorize(cells.ravel(), use_na_sentinel=False)
        codes = codes.reshape(len(block), -1)
        decimal = self.decimal or proven_decimal(cells)
        parsed = to_numbers(cells, decimal or ".")
        wrong = np.isnan(parsed)
        wrong[wrong] = ~is_gap(cells[wrong])
        fault = "is not a number. Write it with no unit or % sign, or leave it empty for a gap"
        if is_number(cells[wrong][:1]).any():
            fault = "has another decimal mark than the numbers before it. Use one throughout"
        elif not decimal and not wrong.any():
            wrong = ~np.isnan(parsed) & (parsed != to_numbers(cells, ","))
            fault = "could be thousands or a decimal. Say which with --decimal . or --decimal ,"
            fault += " (`decimal=` in Python)"
        if wrong.any():
            rows = wrong[codes].any(axis=1)
            raise self.error(rows, unparsed[wrong[codes[rows][0]].argmax()], fault)
        values[:, is_unparsed] = parsed[codes]
        return values

    def error(self, rows: np.ndarray, column: int, fault: str) -> InputError:
        """An error about a column's cell in the first of a mask of rows."""
        where, cell = self.body.index[rows][0], to_text(self.body.iloc[:, column][rows]).iloc[0]
        return InputError(f"{self.source}, {self.place} {where}: {cell!r} {fault}.")
