"""Delimited text, read by pandas in the way that its first lines call for."""

import functools
import itertools
import re
import warnings
from collections.abc import Iterable
from typing import Any, TextIO

import pandas as pd

from ..._errors import InputError
from ...spaces import Arrangement
from ._cells import GAPS, is_number, is_word, proven_decimal, to_number
from ._checks import check_units
from ._dialect import extent, find_decimal, find_separator, split, untitled
from ._headers import ID, require_header
from ._table import Table

# The first lines have this many characters, and then six lines, since one can be that long.
_FIRST_CHARACTERS = 2**13
# As pandas's decimal mark, this leaves every number that has a real one as text.
_NO_MARK = "\x01"
# pandas is slow to read a table of more columns than this in chunks.
_WIDEST_CHUNK = 2000
_WHOLE_NUMBER = re.compile(r"0|[1-9][0-9]{0,14}")


def read_text(file: TextIO, source: str, given: Arrangement, separator: str | None = None) -> Table:
    """With a sample in each column, the first row is kept apart as the names, whatever it holds."""
    lines = [*file.readlines(_FIRST_CHARACTERS), *itertools.islice(file, 6)]
    separator = separator or find_separator(lines)
    if not (first := dict(split(lines, separator))):
        raise InputError(f"{source} holds no rows.")
    first = untitled(first)
    top = first[min(first)]
    _check_widths(list(first.items())[:-1], top, source)  # the last may go on in another line
    rows = [(row + [""] * len(top))[: len(top)] for row in first.values()]
    decimal = find_decimal(rows if given.header is False else rows[1:], separator, given.decimal)
    headed = True if given.sample_axis == "last" else given.header
    if headed is None:
        headed = require_header(rows, decimal or proven_decimal(top), source)
    names, samples = (top, rows[1:]) if headed else ([], rows)
    if headed and samples and given.sample_axis != "last":
        check_units(samples, f"{source}, line {list(first)[1]}")
    texts = _text_columns(names, samples, given)
    options = {
        "decimal": decimal or (_NO_MARK if separator == ";" else "."),
        "na_values": _gaps(rows, texts),
    }
    read = functools.partial(_read_body, file, source, separator, min(first) + headed, top)
    # pandas is fastest if it finds the types itself, but it can take some text for numbers.
    body = read(options) if all(is_word(samples[0][i]) for i in texts) else None
    if body is None or any(body[i].dtype != "str" for i in texts):
        body = read(options | {"dtype": dict.fromkeys(texts, "str")})
    body = _without_headers(body, names, decimal or ".")
    # With no header, an empty column before the last filled one is a gap in every curve.
    blank = [i for i, cell in enumerate(top) if not cell and (headed or i >= extent(top))]
    if empty := [i for i in blank if body[i].first_valid_index() is None]:
        body, names = body.drop(columns=empty), [n for i, n in enumerate(names) if i not in empty]
    return Table(source, names, body, "line", decimal)


def _text_columns(names: list[str], samples: list[list[str]], given: Arrangement) -> set[int]:
    """Ids and labels, such as 007, NA and TRUE, stay as they are written."""
    ids, found = [name.casefold() for name in given.id], set()
    for i, cells in enumerate(zip(*samples, strict=True)):
        if names and (ID.fullmatch(names[i]) or names[i].casefold() in ids):
            if not all(map(_WHOLE_NUMBER.fullmatch, cells)):
                found.add(i)
        elif any(cells) and not any(map(is_number, cells)):
            found.add(i)
    return found


def _gaps(rows: list[list[str]], texts: set[int]) -> dict[int, set[str]]:
    """pandas spends time on each kind of gap in each column, so the rarer kinds stay text."""
    usual = {"", "NA", "NaN", *GAPS.intersection(itertools.chain(*rows))}
    # A row of NA is a sample, unlike an empty row. Its first cell tells them apart.
    # One column more lets pandas drop a separator that ends every row but the header.
    return {i: usual if i and i not in texts else {""} for i in range(len(rows[0]) + 1)}


def _read_body(
    file: TextIO, source: str, separator: str, start: int, top: list[str], options: dict[str, Any]
) -> pd.DataFrame:
    """The rows from line `start` on that are not empty, with their lines as the index."""

    def check_widths() -> None:
        file.seek(0)
        _check_widths((row for row in split(file, separator) if row[0] >= start), top, source)

    file.seek(0)
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            warnings.simplefilter("error", pd.errors.ParserWarning)
            body = pd.read_csv(
                file,
                sep=r"\s+" if separator == " " else separator,
                skiprows=start - 1,
                names=range(len(top)),
                index_col=False,
                keep_default_na=False,
                skip_blank_lines=False,
                skipinitialspace=separator not in "\t ",
                low_memory=len(top) < _WIDEST_CHUNK,
                **options,
            )
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        check_widths()
        raise InputError(f"{source} has an open quote or extra separators. {error}") from error
    body.index = pd.RangeIndex(start, start + len(body))
    last = extent(top) - 1
    if body[last].hasnans:  # pandas fills a short row with gaps and says nothing
        file.seek(0)
        lines = filter(str.strip, itertools.islice(file, start - 1, None))
        if separator == " " or any(line.count(separator) < last for line in lines):
            check_widths()
        body = body.dropna(how="all") if body[0].hasnans else body
    return body


def _check_widths(rows: Iterable[tuple[int, list[str]]], top: list[str], source: str) -> None:
    for line, row in rows:
        if len(row) < extent(top) or extent(row) > len(top):
            raise InputError(
                f"{source}, line {line}: {len(row)} cells, starting with {row[0][:40]!r}, in a "
                f"table of {len(top)} columns. Complete or remove that line, and check that the "
                "file is not cut off."
            )


def _without_headers(body: pd.DataFrame, names: list[str], decimal: str) -> pd.DataFrame:
    """Files that were joined leave their headers among the samples."""

    def is_name(cell: Any, name: str) -> bool:
        return cell == name or to_number(cell, decimal) == to_number(name, decimal)

    words = [i for i, name in enumerate(names) if is_word(name)]
    if not words or len(names) == 1 or any(body[i].dtype.kind != "O" for i in words):
        return body
    suspects = body[body[words[0]].isin([names[words[0]]])]
    rows = zip(suspects.index, suspects.to_numpy(object, na_value=""), strict=True)
    again = [line for line, row in rows if all(map(is_name, row, names))]
    return body.drop(again) if again else body
