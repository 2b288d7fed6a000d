"""What a data file holds, and the command that would learn from it."""

import math
import os
import shlex
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._errors import InputError
from ..spaces import Arrangement
from ._arrays import DataFile
from ._entries import Entry
from ._files import PathLike
from ._listing import list_files
from ._read import read
from ._request import arranged
from ._slabs import slabs
from ._suggestions import suggested

_MOST_LISTED = 60
_MOST_SCANNED = 2**32


def inspect(
    path: PathLike | Sequence[PathLike],
    *,
    input: str | None = None,
    target: str | None = None,
    limit: int | None = None,
    **given: Any,
) -> str:
    """A line for each array in a data file, and a `fit` command with any options of `read`.

    With an `input` or a `target`, it also says how those are read. Of many files, the first is
    described.
    """
    files = list_files(path)
    file, entries = DataFile(files[0], arranged(Arrangement(), given)), {}
    lines = [f"{len(files)} files, from {files[0]} to {files[-1]}; the first:"] if files[1:] else []
    lines += [f"{file.path}: {file.contents.kind}"] * bool(file.contents.kind)
    for key in file.keys[:_MOST_LISTED]:
        try:
            lines.append(f"{key!r}: {_summary(entry := file.entry(key))}")
            entries[key] = entry
        except InputError as error:
            lines.append(f"{key!r}: unreadable. {error}")
    lines += [f"and {len(file.keys) - _MOST_LISTED} more"] * (len(file.keys) > _MOST_LISTED)
    lines += [f"ids: {name!r}, from {str(ids[0])!r}" for name, ids in file.contents.ids.items()]
    if entries:
        if input or target:
            lines.append(str(read(path, input=input, target=target, limit=limit, **given)))
        options, doubt = ([], "") if input or target else suggested(file, entries, len(files) > 1)
        if options is None:
            return "\n".join([*lines, doubt])
        if files[1:] and "--sample-axis" in doubt:
            doubt += " If each file is one sample, add --sample-axis none."
        for name, value in {"input": input, "target": target, **given, "limit": limit}.items():
            flag = f"--{'no-' * (value is False)}{name.replace('_', '-')}"
            if value is not None and flag not in options:
                text = ",".join(map(str, np.ravel(value)))
                options += [flag] if isinstance(value, bool) else [flag, text]
        named = [path] if isinstance(path, str | os.PathLike) else path
        words = ["uapjax", "fit", *map(str, named), *options, "--out", "model.uap"]
        lines += [f"try: {shlex.join(words)}", *filter(None, [doubt])]
    return "\n".join(lines)


def _summary(entry: Entry) -> str:
    stored = entry.stored
    text = f"shape {entry.shape}, {stored.dtype}"
    if entry.dimensions:
        text += f", on ({', '.join(own.name for own in entry.dimensions)})"
    if entry.units:
        text += f", in {entry.units}"
    if np.can_cast(stored.dtype, float):
        low, high, seen, bad = np.inf, -np.inf, 0, 0
        for slab in slabs(stored.shape, stored.dtype.itemsize):
            block = np.asarray(stored[slab])
            finite = block[np.isfinite(block)]
            if finite.size:
                low, high = min(low, float(finite.min())), max(high, float(finite.max()))
            seen, bad = seen + block.size, bad + block.size - finite.size
            if seen * block.itemsize >= _MOST_SCANNED:
                break
        text += f", from {low:.4g} to {high:.4g}" * (low <= high)
        text += f", {bad} NaN or infinite" * bool(bad)
        text += f" in the first {seen:,} values" * (seen < math.prod(stored.shape))
    for axis, (points, layout) in sorted(entry.coordinates.items()):
        if points.size and points.dtype.kind in "iuf":
            role = "time" if entry.time and axis == 1 else layout
            text += f"; axis {axis} at {points.flat[0]:.6g} to {points.flat[-1]:.6g} ({role})"
    return text
