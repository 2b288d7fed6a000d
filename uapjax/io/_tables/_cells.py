"""What a cell means, where pandas has left it as text."""

import math
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

_MISSING = ("", "NA", "N/A", "NaN", "NULL", "#N/A", "<NA>", ".", "?")
# Among numbers, a few more words are gaps than among labels.
GAPS = {own for gap in (*_MISSING, "None", "-", "–", "—") for own in (gap, gap.lower())}
MISSING = re.compile("|".join(map(re.escape, _MISSING)), re.I)
SUMMARY = re.compile(
    r"((grand |sub)?totals?|sum|mean|average|avg|median|overall)( [^\d].*|[:(±].*)?"
    r"|(std?\.? ?dev\.?|standard deviation|min|m..imum):?",
    re.I,
)
# These are also the names of people and places.
STATISTIC = re.compile(r"(max|min|s\.?d|std|s\.?e|sem|var|variance)[.:]?", re.I)
FORMULA = re.compile(r"\s*[=@].*|\s*[-+](?![\d.]+$).*", re.S)
CLOCK = re.compile(r"(\d+ days )?\d+:\d\d(:[\d.]+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([, '’]\d{3})+(\.\d*)?")
_FORTRAN = re.compile(r"[-+]?\d*(\.\d*D[-+]?|D[-+])\d+", re.I)
_SWAP_MARKS = str.maketrans(".,", ",.")


def to_text(cells: pd.Series | pd.Index) -> list[str]:
    """An empty cell is the empty string."""
    return [text.strip().rstrip("\0") for text in cells.astype("string").fillna("").tolist()]


def to_number(cell: Any, decimal: str = ".") -> float:
    """NaN for a cell that is not a number with this decimal mark.

    >>> [to_number(cell, ",") for cell in ("−1.234,5", "1.5", 0.125)]
    [-1234.5, nan, 0.125]
    """
    if isinstance(cell, str):
        cell = unicodedata.normalize("NFKC", cell).strip().replace("−", "-")
        if decimal == ",":
            cell = cell.translate(_SWAP_MARKS)
        if _THOUSANDS.fullmatch(cell):
            cell = re.sub("[, '’]", "", cell)
        if _FORTRAN.fullmatch(cell):
            cell = cell.upper().replace("D", "E")
        if "_" in cell:  # only Python takes 1_2 for a number
            return math.nan
    try:
        return float(cell)
    except (TypeError, ValueError):
        return math.nan


def is_number(cell: Any) -> bool:
    """With either decimal mark."""
    return not (math.isnan(to_number(cell, ".")) and math.isnan(to_number(cell, ",")))


def is_gap(cell: Any) -> bool:
    return cell.strip().lower() in GAPS if isinstance(cell, str) else bool(pd.isna(cell))


def is_word(cell: Any) -> bool:
    return not is_number(cell) and not is_gap(cell)


def proven_decimal(cells: Iterable[Any]) -> str | None:
    """The decimal mark of the first cell that is a number with only one of the two."""
    for cell in cells:
        marks = [mark for mark in ".," if not math.isnan(to_number(cell, mark))]
        if len(marks) == 1:
            return marks[0]
    return None


def to_coordinates(texts: list[str], decimal: str = ".") -> np.ndarray:
    """Numbers, times of day in hours, and dates that cannot be misread in days since 1970."""
    points = np.array([to_number(text, decimal) for text in texts])
    points[np.isinf(points)] = np.nan
    if clocks := [i for i, text in enumerate(texts) if CLOCK.fullmatch(text)]:
        with_seconds = [re.sub(r"^\d+:\d+$", r"\g<0>:00", texts[i]) for i in clocks]
        points[clocks] = pd.to_timedelta(with_seconds, errors="coerce") / pd.Timedelta(hours=1)
    iso = [re.sub(r"^(\d\d)\.(\d\d)\.(\d{4})", r"\3-\2-\1", text) for text in texts]
    if dates := [i for i, text in enumerate(iso) if re.match(r"\d{4}[-/]\d\d", text)]:
        times = pd.to_datetime([iso[i] for i in dates], format="ISO8601", errors="coerce", utc=True)
        points[dates] = (times - pd.Timestamp(0, unit="s", tz="UTC")) / pd.Timedelta(days=1)
    return points


def marked(text: str, misread: re.Pattern[str]) -> str:
    """With a ' before it, if the text would otherwise be taken for something else."""
    return f"'{text}" if text and (misread.fullmatch(text) or unmarked(text) != text) else text


def unmarked(text: str) -> str:
    bare = text.startswith("'") and text.lstrip("'")
    if bare and any(own.fullmatch(bare) for own in (MISSING, SUMMARY, STATISTIC, FORMULA)):
        return text[1:]
    return text
