"""The layout of RIGNO and GAOT: nodes `x`, coefficients `c` and solutions `u` on point clouds."""

import dataclasses
import warnings

import numpy as np

from ..._errors import InputError
from .._entries import Contents, Dimension, Entries, Entry, Index, Lazy, ready

_ROLES = ("sample", "time", "space", "channel")
_NAMES = ("sample", "time", "node", "channel")


def rigno(entries: Entries) -> Contents | None:
    """Each array is (samples or 1, times or 1, nodes, channels), and the nodes do not move."""
    if "x" not in entries or "u" not in entries:
        return None
    try:
        arrays = {name: entries[name]() for name in ("x", "c", "u") if name in entries}
    except InputError:  # the file's other arrays can still be read
        return None
    shapes = {name: entry.shape for name, entry in arrays.items()}
    if any(len(shape) != 4 for shape in shapes.values()):
        return None
    count, times, nodes, _ = shapes["u"]
    fits = all(s[0] in (1, count) and s[1] in (1, times) and s[2] == nodes for s in shapes.values())
    if not fits or shapes["x"][1] != 1 or shapes["x"][3] > 3:
        return None
    fields = {**entries, **{name: ready(_field(entry, count)) for name, entry in arrays.items()}}
    if times > 1:
        message = (
            "These trajectories lie on a point cloud. Unless you give --points x, its nodes are "
            "read as a grid axis."
        )
        warnings.warn(message, stacklevel=2)
        return Contents(fields, {"x": "u"}, "RIGNO")
    defaults = {"x": "x,c" if "c" in entries else "x", "y": "u"}
    return Contents(fields, defaults, "RIGNO", mesh=shapes["x"][3])


def _field(entry: Entry, count: int) -> Entry:
    """An array that all samples share is repeated for each."""

    def read(index: Index) -> np.ndarray:
        block = entry.stored[(slice(None), *index[1:])]
        return np.broadcast_to(block, (len(range(count)[index[0]]), *block.shape[1:]))

    repeated = Lazy((count, *entry.shape[1:]), entry.stored.dtype, read)
    names = [own.name for own in entry.dimensions] or _NAMES
    dimensions = list(map(Dimension, names, _ROLES))
    if entry.dimensions:
        dimensions[1] = entry.dimensions[1]._replace(role="time")
    return dataclasses.replace(
        entry,
        stored=repeated if entry.shape[0] < count else entry.stored,
        coordinates={},
        fixed=True,
        time=entry.shape[1] > 1,
        dimensions=tuple(dimensions),
        original=entry,
    )
