"""The groups of a data set's samples: by an array that the user names, or by ids that repeat."""

import collections
from collections.abc import Sequence

import numpy as np

from .._errors import InputError
from ..spaces import as_groups
from ._arrays import DataFile
from ._entries import Ids
from ._functions import Functions
from ._listing import names_of
from ._many._joining import FILE, INDEX
from ._request import Request
from ._sides import Group

# One of several columns of ids names subjects only if it has this many values.
_FEWEST = 8


def with_groups(requests: Sequence[Request], sides: Sequence[list[Group]]) -> list[list[Group]]:
    """The sides, with `groups` on the first array of the first one that has their labels."""
    holds = [_has_labels(own, side[0].found.ids) for own, side in zip(requests, sides, strict=True)]
    result, holder = list(sides), int(np.argmax(holds))
    first, *rest = sides[holder]
    found = first.found._replace(groups=groups_of(requests[holder], first.found))
    result[holder] = [first._replace(found=found), *rest]
    return result


def groups_of(request: Request, found: Functions) -> np.ndarray | None:
    """A number for each sample, unless the files say nothing of groups."""
    keys, ids, count = _keys(request), found.ids, len(found.values)
    if not keys:
        return repeated_ids(ids, count, (FILE, INDEX) if request.others else ())
    if [key.casefold() for key in keys] == ["none"] and not _has_labels(request, ids):
        return np.arange(count)
    known = {name.casefold(): column for name, column in ids.items()}
    columns = []
    for key in keys:
        labels = known.get(key.casefold())
        labels = _labels(request, key, ids, count) if labels is None else labels
        columns.append(as_groups(labels, count))
    return as_groups(np.column_stack(columns), count)


def _keys(request: Request) -> tuple[str, ...]:
    """Those that are given now. A file for a model need not have the ones that it remembers."""
    return () if request.options.get("group") is None else request.arrangement.group


def _has_labels(request: Request, ids: Ids) -> bool:
    keys, names = _keys(request), {name.casefold() for name in ids}
    if not keys:
        return bool(ids)
    return all(key.casefold() in names or _holds(request.file, key) for key in keys)


def _holds(file: DataFile, key: str) -> bool:
    return file.keys != ["array"] and (key in file or key in file.contents.unlisted)


def _labels(request: Request, key: str, ids: Ids, count: int) -> np.ndarray:
    """The array `key` of each file that the samples are from."""
    if not request.others:
        return labels_in_file(request.file, key, count, bool(request.limit))
    counts, found = collections.Counter(ids[FILE].tolist()), []
    for source, name in zip(request.sources, names_of(request.sources), strict=True):
        if counts[name]:
            file = DataFile(source, request.arrangement)
            found.append(labels_in_file(file, key, counts[name], bool(request.limit)))
    if len({labels.shape[1:] for labels in found}) > 1:
        raise InputError(f"The labels in {key!r} differ in shape between files; make them alike.")
    return np.concatenate(found)


def labels_in_file(file: DataFile, key: str, count: int, limited: bool) -> np.ndarray:
    """A label for each of the file's `count` samples. A single one is that of them all."""
    if not _holds(file, key):
        raise InputError(
            f"{file.path} has no {key!r}, which --group (`group=` in Python) names. Give an array "
            "or a column with a label for each sample; `inspect` lists them."
        )
    labels = np.atleast_1d(np.squeeze(file.entry(key).whole()))
    labels = np.repeat(labels, count) if labels.size == 1 else labels
    labels = labels[:count] if limited else labels
    if len(labels) != count:
        raise InputError(
            f"The groups need one label for each of the {count} samples in {file.path}, but "
            f"{key!r} has shape {labels.shape}."
        )
    return labels


def repeated_ids(ids: Ids, count: int, places: tuple[str, ...]) -> np.ndarray | None:
    """Ids that never repeat, or are all the same, say nothing. Nor do a sample's `places`."""
    names = sorted(ids, key=lambda name: (name in places, name.casefold() != "id"))
    if not names or names[0] in places or _surely_distinct(np.asarray(ids[names[0]])[:count]):
        return None
    rows = np.column_stack([np.asarray(ids[name]).astype(str) for name in names])[:count]
    for labels, fewest in ((rows[:, 0], _FEWEST), (rows, 2)):
        groups = as_groups(labels, count)
        if groups is not None and fewest <= groups.max() + 1 < count:
            return groups
    return None


def _surely_distinct(ids: np.ndarray) -> bool:
    """By a hash of each id, since sorting a million texts takes longer than reading their table."""
    if ids.dtype.kind != "U" or ids.ndim != 1 or not ids.size:
        return False
    letters = np.ascontiguousarray(ids).view(np.uint32).reshape(len(ids), -1)
    factors = np.random.default_rng(0).integers(0, 2**64, letters.shape[1], np.uint64)
    return bool(np.diff(np.sort(np.einsum("ij,j->i", letters, factors))).all())
