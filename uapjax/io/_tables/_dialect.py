"""How a text table is written: its separator, its decimal mark, and the line where it starts."""

import csv
import math
import re
import statistics
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

from ._cells import is_number, is_word, proven_decimal

Rows = dict[int, list[str]]
"""The cells of each line, by its number."""


def split(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """The number and the cells of each line that is not empty."""
    if separator == " ":
        lines = (" ".join(line.split()) for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != "\t")
    for line, row in enumerate(reader, 1):
        if any(cells := [cell.strip() for cell in row]):
            yield line, cells


def extent(row: list[str]) -> int:
    """The number of cells up to the last that is filled."""
    return next(n for n in range(len(row), 0, -1) if row[n - 1])


def find_separator(lines: list[str]) -> str:
    """One that splits most lines and sets numbers apart. Commas and spaces also occur in cells."""
    lines = [line[:300].strip("\n") for line in lines[-25:] if line.strip()]
    if re.fullmatch(r"[^,\n]+(\n-?\d+(,\d+)?)+", "\n".join(lines)):
        return ";"  # one column with decimal commas
    # Spaces also occur in labels, such as "class 2", but not between numbers or before fractions.
    # A lone number such as 1 234.5 has a thousands mark.
    several = [line for line in lines if line.count(" ") > 1 or not is_number(line)]
    has_spaces = any(re.search(r'[\d"] +[-\d]| -?\d*\.\d', line) for line in several)
    numbers: dict[str, int] = {}
    for separator in "\t;|, " if has_spaces else "\t;|,":
        rows = [row for line in lines for _, row in split([line], separator) if len(row) > 1]
        if rows and 2 * len(rows) >= len(lines) - 1:
            numbers[separator] = sum(map(is_number, chain(*rows)))
            if numbers[separator] and separator in "\t;|":
                return separator
    return max(numbers, key=numbers.__getitem__, default=",")


def find_decimal(samples: list[list[str]], separator: str, given: str | None) -> str | None:
    """The mark that these rows prove, or else the given one; None if they leave it open."""
    cells = [cell for row in samples for cell in row[:1000]]
    if decimal := proven_decimal(cells) or given:
        return decimal
    text = " ".join(cells)
    return "." if separator != ";" and "." in text and not re.search(r"\d,\d", text) else None


def untitled(rows: Rows) -> Rows:
    """The rows from the first that is not a comment or a little text above a wider table."""
    lower_half = list(rows.values())[len(rows) // 2 :]
    width, start = math.ceil(statistics.median(map(extent, lower_half))), max(rows)
    has_comments = not lower_half[-1][0].startswith("#")  # or else ids such as "# 1"
    for (line, row), (_, below) in pairwise(rows.items()):
        if row[0] == "#" and len(row) != len(below):  # np.savetxt's "# a b c", split at spaces
            row[:2] = ["# " + "".join(row[1:2])]
        is_continued = has_comments and below[0].startswith("#")
        if row[0].startswith("# ") and (extent(row) != width or is_continued):
            continue
        row[0] = row[0].removeprefix("# ")
        filled = [cell for cell in row if cell]
        is_short = len(row) < width - 1 or len(filled) <= max(1, width // 3)
        if is_short and extent(row) < width and is_word(filled[0]):
            continue
        if len(row) == width - 1 and is_word(filled[-1]):
            row.insert(0, "")  # R writes no name above its row names
        start = line
        break
    return {line: row for line, row in rows.items() if line >= start}
