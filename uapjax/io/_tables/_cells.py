"""Numbers, times and labels in the cells that pandas leaves as text."""

import re

import numpy as np
import pandas as pd

MISSING = re.compile(r"|na|n/a|nan|null|#n/a|<na>|\.|\?", re.I)
SUMMARY = re.compile(
    r"((grand |sub)?totals?|sum|mean|average|avg|median|std|std?\.? ?dev\.?|min|m..imum):?", re.I
)
FORMULA = re.compile(r"\s*[=@].*|\s*[-+](?![\d.]+$).*", re.S)
CLOCK = r"(\d+ days )?\d+:\d\d(:[\d.]+)?"
# Among numbers, these are gaps too.
_GAP = re.compile(MISSING.pattern + "|none|-|–|—", re.I)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([, '’]\d{3})+(\.\d*)?")


def to_text(cells: np.ndarray | pd.Series | pd.Index | list[str]) -> pd.Series:
    """Cells as one stripped string each; an empty cell is the empty string."""
    flat = pd.Series(cells.ravel() if isinstance(cells, np.ndarray) else cells)
    return flat.astype("string[python]").fillna("").str.strip().str.rstrip("\0").astype(object)


def to_numbers(cells: np.ndarray, decimal: str) -> np.ndarray:
    """NaN for a cell that is not a number with this decimal mark.

    >>> to_numbers(np.array(["−1.234,5", "1.5", 0.125], object), ",").tolist()
    [-1234.5, nan, 0.125]
    """
    flat = pd.Series(cells.ravel(), dtype=object)
    values = pd.to_numeric(flat, errors="coerce").to_numpy(float, copy=True)
    # Text is tidied only if pandas has not read it, or may have read it with the wrong mark.
    unread = flat if decimal == "," else flat[np.isnan(values)]
    if unread.empty:
        return values.reshape(cells.shape)
    text = unread[unread.map(type).isin([str])].str.normalize("NFKC").str.strip()
    text = text.str.replace("−", "-")
    if decimal == ",":
        text = text.str.translate(str.maketrans(".,", ",."))
    grouped = text.str.fullmatch(_THOUSANDS)
    text[grouped] = text[grouped].str.replace("[, '’]", "", regex=True)
    values[text.index] = pd.to_numeric(text, errors="coerce")
    return values.reshape(cells.shape)


def is_number(cells: np.ndarray) -> np.ndarray:
    """With either decimal mark."""
    found = ~np.isnan(to_numbers(cells, "."))
    found[~found] = ~np.isnan(to_numbers(cells[~found], ","))
    return found


def is_gap(cells: np.ndarray) -> np.ndarray:
    return to_text(cells).str.fullmatch(_GAP).to_numpy(bool).reshape(cells.shape)


def is_word(cells: np.ndarray) -> np.ndarray:
    found = ~is_number(cells)
    found[found] = ~is_gap(cells[found])
    return found


def proven_decimal(cells: np.ndarray) -> str | None:
    """The decimal mark of the first cell that is a number with only one of the two."""
    point, comma = np.isnan(to_numbers(cells, ",")), np.isnan(to_numbers(cells, "."))
    if not (point != comma).any():
        return None
    return "." if point[point != comma][0] else ","


def to_coordinates(text: pd.Series, decimal: str) -> np.ndarray:
    """Numbers, times of day in hours, and dates that cannot be misread in days since 1970."""
    clock = text.where(text.str.fullmatch(CLOCK), "").replace(r"^\d+:\d+$", r"\g<0>:00", regex=True)
    hours = pd.to_timedelta(clock, errors="coerce") / pd.Timedelta(hours=1)
    iso = text.str.replace(r"^(\d\d)\.(\d\d)\.(\d{4})", r"\3-\2-\1", regex=True)
    iso = iso.where(iso.str.match(r"\d{4}[-/]\d\d"))
    dates = pd.to_datetime(iso, format="ISO8601", errors="coerce", utc=True)
    days = (dates - pd.Timestamp(0, unit="s", tz="UTC")) / pd.Timedelta(days=1)
    numbers = pd.Series(to_numbers(text.to_numpy(), decimal), text.index)
    return numbers.where(np.isfinite(numbers)).fillna(hours).fillna(days).to_numpy(float, copy=True)


def marked(text: str, misread: re.Pattern[str]) -> str:
    """With a ' before it, if the text would otherwise be taken for something else."""
    return f"'{text}" if text and (misread.fullmatch(text) or unmarked(text) != text) else text


def unmarked(text: str) -> str:
    bare = text.startswith("'") and text.lstrip("'")
    if bare and any(own.fullmatch(bare) for own in (MISSING, SUMMARY, FORMULA)):
        return text[1:]
    return text
