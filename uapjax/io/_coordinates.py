"""Arrays that hold coordinates, and which axes they are for."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ._entries import Entry

# A larger array is not looked at, to see whether it holds the coordinates of a grid's points.
_MOST_LOOKED_AT = 2**22


def line_of(entry: Entry) -> np.ndarray | None:
    """Its values, if they rise or fall along one axis and are the same along any other.

    That is so of a vector of coordinates, and of each array from `numpy.meshgrid`.
    """
    if entry.dimensions or entry.fixed or entry.stored.dtype.kind not in "iuf":
        return None
    if not 1 < math.prod(entry.shape) <= _MOST_LOOKED_AT:
        return None
    values = entry.whole()
    for axis in np.flatnonzero(np.array(values.shape) > 1):
        rows = np.moveaxis(values, axis, -1).reshape(-1, values.shape[axis])
        line = rows[0]
        is_monotone = (line[1:] > line[:-1]).all() or (line[1:] < line[:-1]).all()
        if is_monotone and (rows == line).all():
            return line
    return None


def names_for(sizes: Sequence[int], names: Sequence[str], lengths: Mapping[str, int]) -> list[str]:
    """Of some vectors, those for an array's last axes, which have these `sizes`.

    They are the last names. If those do not fit, each axis takes the only vector of its length.

    >>> names_for([8], ["x", "t"], {"x": 8, "t": 5}), names_for([8], ["t", "x"], {"x": 8, "t": 8})
    (['x'], ['x'])
    """
    last = list(names[max(0, len(names) - len(sizes)) :])
    if [lengths[name] for name in last] == list(sizes[len(sizes) - len(last) :]):
        return last
    fitting = [{name for name in names if lengths[name] == size} for size in sizes]
    return [min(own) for own in fitting] if all(len(own) == 1 for own in fitting) else last
