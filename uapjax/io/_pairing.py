"""Which targets go with which inputs, in one source of data or across two."""

import collections
import contextlib
import decimal
import re
from collections.abc import Sequence

import numpy as np

from .._errors import InputError
from .._host import subset
from ..spaces import Side
from ._arrays import DataFile
from ._coordinates import line_of
from ._entries import Ids
from ._functions import Functions
from ._many._joining import FILE
from ._request import Request, key_for
from ._sides import Group, entry_of


def holds_both(
    request: Request, input: str | None, target: str | None, likes: Sequence[Side | None]
) -> bool:
    """Whether a file has the inputs and the targets, as different arrays."""
    file = request.file
    keys = [
        key_for(request, given, usual, like, alone=usual == "x")[0]
        for given, usual, like in zip((input, target), "xy", likes, strict=True)
    ]
    parts = [
        {key} if key in file else {part.strip() for part in key.split(",")}
        for key in map(str.casefold, keys)
    ]
    if file.keys == ["array"] or parts[0] & parts[1]:
        return False
    if not file.is_table:
        return all(key in file for key in parts[0] | parts[1])
    try:
        check_apart(file, *keys, named=target is not None)
    except InputError:
        return False
    return True


def check_apart(file: DataFile, input: str, target: str, named: bool) -> None:
    """Refuse one file that has no targets, or whose targets are among the inputs."""
    if not named and target not in file and target == "y" and (input in file or "," in input):
        entry = file.entry(input.split(",")[0])
        if entry.time or (len(file.keys) == 1 and len(entry.shape) > 2):
            raise InputError(
                f"{file.path} has no targets. If it holds trajectories, learn their time step with "
                "--model trajectory; otherwise use --target, a second file or --generative."
            )
    if len(file.keys) == 1 and not (file.is_table and named):
        rank = len(file.entry(file.keys[0]).shape)
        hint = " For trajectories, use --model trajectory." * (rank > 2)
        raise InputError(
            f"{file.path} holds one array; give the targets as a second file, folder or "
            f"quoted pattern.{hint}"
        )
    if not named and are_coordinates(file, input, target):
        raise InputError(
            f"In {file.path}, {input!r} and {target!r} are the coordinates of other arrays, not a "
            "training pair. Name the fields with --input and --target; `inspect` lists them."
        )
    if file.is_table:
        columns = lambda keys: {
            c for key in keys.split(",") for c in entry_of(file, key.strip()).columns
        }
        if shared := sorted(columns(input) & columns(target)):
            raise InputError(
                f"The column {shared[0]!r} is both input and target. Name the input's columns, as "
                "in --input FIRST..LAST."
            )


def are_coordinates(file: DataFile, *keys: str) -> bool:
    """Whether these rise or fall along the axes of one other array, as vectors or on its grid."""
    if file.is_table or not all(key in file for key in keys):
        return False
    lines = [line for key in keys if (line := line_of(file.entry(key))) is not None]
    if len(lines) < len(keys):
        return False
    sizes = collections.Counter(map(len, lines))
    own = {key.casefold() for key in keys}
    for key in (key for key in file.keys if key.casefold() not in own):
        with contextlib.suppress(InputError):
            if sizes <= collections.Counter(file.entry(key).shape):
                return True
    return False


def in_the_order_of(x: list[Group], y: list[Group], whole: bool) -> list[Group]:
    counts = len(x[0].found.values), len(y[0].found.values)
    rows = _matched(*_comparable(x[0].found.ids, y[0].found.ids), min(counts), whole)
    if rows is None:
        return y

    def ordered(found: Functions) -> Functions:
        groups = None if found.groups is None else found.groups[rows]
        return found._replace(values=subset(found.values, rows), groups=groups)

    return [own._replace(found=ordered(own.found)) for own in y]


def matched_rows(x: Ids, y: Ids) -> np.ndarray | None:
    """The row of `y` for each of `x`; None if they have no ids, or the same in the same order."""
    return _matched(*_comparable(x, y), count=0, whole=True)


def _comparable(x: Ids, y: Ids) -> tuple[Ids, Ids]:
    """Two sets of files that share no name, such as x_7 and y_7, go by what varies in those."""
    if FILE not in x or FILE not in y or set(x[FILE]) & set(y[FILE]):
        return x, y
    return {**x, FILE: _marks(x[FILE])}, {**y, FILE: _marks(y[FILE])}


def _marks(files: np.ndarray) -> np.ndarray:
    """The numbers in each name and, if those do not tell the files apart, the words that do.

    >>> _marks(np.array(["x_007", "x_0.50"])).tolist(), _marks(np.array(["x_a", "x_b"])).tolist()
    (['7', '0.5'], ['a', 'b'])
    """
    names, rows = np.unique(files.astype(str), return_inverse=True)
    marks = [list(map(_plain, re.findall(r"\d+(?:\.\d+)?", name))) for name in names]
    if len(set(map(tuple, marks))) < len(names):
        words = [re.findall(r"[^\W\d_]+", name.casefold()) for name in names]
        shared = set(words[0]).intersection(*words)
        for mark, own in zip(marks, words, strict=True):
            mark += [word for word in own if word not in shared]
    return np.array([" ".join(mark) for mark in marks])[rows]


def _plain(number: str) -> str:
    return f"{decimal.Decimal(number).normalize():f}"


def _matched(x: Ids, y: Ids, count: int, whole: bool) -> np.ndarray | None:
    """The rows of the targets that go with the inputs, if both have ids."""
    theirs = {name.casefold(): column for name, column in y.items()}
    shared = [(ids, theirs[n.casefold()]) for n, ids in x.items() if n.casefold() in theirs]
    if not shared and len(x) == len(y) == 1:
        shared = [(*x.values(), *y.values())]
    inputs, outputs = (
        [*zip(*(pair[i].astype(str).tolist() for pair in shared), strict=True)] for i in (0, 1)
    )
    if inputs == outputs:
        return None if whole else np.arange(count)
    if not whole and inputs == outputs[: len(inputs)]:
        return np.arange(len(inputs))
    rows = {key: row for row, key in enumerate(outputs)}
    if lone := sorted(set(inputs) ^ set(outputs) if whole else set(inputs) - set(outputs)):
        raise InputError(
            f"{len(lone)} ids, such as {' '.join(lone[0])!r}, are in only one of the two files. "
            "Give each input a target with the same id."
        )
    if len(rows) < len(outputs) or len(set(inputs)) < len(inputs):
        raise InputError("The two files have ids that repeat and differ in order; sort them alike.")
    return np.array([rows[key] for key in inputs])
