"""Which axes of some arrays count samples, nodes and channels: those on which they all agree."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...spaces import Domain, Space

# An axis this short holds coordinates, and not nodes.
_MOST_DIMENSIONS = 3
# In a file that is one sample, an array that is not on the nodes has up to this many numbers.
_MOST_NUMBERS = 8

Count = int | None
"""How many samples a file has; None if it is one, with no axis for them."""


class Array(NamedTuple):
    """An array, the ends at which its samples may be with the likelier first, and a model's space.

    If it is `fixed`, its format says that its first axis counts samples.
    """

    values: np.ndarray
    ends: tuple[str, ...]
    known: Space[Domain] | None = None
    fixed: bool = False


class Placed(NamedTuple):
    """An array with its samples first. Its `end` is where they were, or "shared" or "rows"."""

    values: np.ndarray
    end: str
    is_field: bool = False


class Reading(NamedTuple):
    """Points are (samples or 1, nodes, dimensions), and fields (samples, nodes, *channels)."""

    samples: Count
    points: Placed | None
    queries: Placed | None
    quantities: dict[str, Placed]


class Arrays(NamedTuple):
    """`points` and `queries` are one array of coordinates, or an array for each, or none."""

    points: Sequence[Array]
    queries: Sequence[Array]
    inputs: Mapping[str, Array]
    targets: Mapping[str, Array]

    def counts(self) -> list[int]:
        """The likelier come first."""
        arrays = [*self.targets.values(), *self.inputs.values()] or [*self.points, *self.queries]
        found = [
            own.values.shape[0 if end == "first" else -1]
            for choice in (0, 1)
            for own in arrays
            for end in own.ends[choice : choice + 1]
            if own.values.ndim and end != "none"
        ]
        return list(dict.fromkeys(found))

    def reading(self, count: Count) -> Reading | None:
        """None if the shapes do not allow so many samples."""
        points = _points(self.points, count)
        queries = self._one_point_to_a_row(count) or _points(self.queries, count)
        if bool(points) != bool(self.points) or bool(queries) != bool(self.queries):
            return None
        quantities = {}
        for side, mesh in ((self.inputs, points), (self.targets, queries or points)):
            for key, array in side.items():
                own = _quantity(array, count, mesh, may_be_shared=side is self.inputs)
                if own is None or not _fits(own, array.known):
                    return None
                quantities[key] = own
        found = Reading(count, points, queries, quantities)
        return found if self._is_borne_out(found) else None

    def _is_borne_out(self, found: Reading) -> bool:
        """Any shapes would do for a mesh and some numbers that have nothing to do with it."""
        if found.queries and self.targets:
            return any(found.quantities[key].is_field for key in self.targets)
        quantities = found.quantities.values()
        if any(own.known for own in self.inputs.values()):
            return True
        if any(own.is_field and own.end != "shared" for own in quantities):
            return True
        if found.samples is None:
            return all(own.values.size <= _MOST_NUMBERS for own in quantities)
        return any(mesh and mesh.end != "shared" for mesh in (found.points, found.queries))

    def _one_point_to_a_row(self, count: Count) -> Placed | None:
        """Target points (samples, dimensions), as in DeepXDE's unaligned files."""
        arrays = [own.values for own in self.queries]
        if not arrays or any(own.ndim > 2 or own.shape[:1] != (count,) for own in arrays):
            return None
        points, known = np.column_stack(arrays), self.queries[0].known
        shapes = [own.values.shape[1:] for own in self.targets.values()]
        if shapes:
            is_narrow = points.shape[1] <= _MOST_DIMENSIONS or set(shapes) <= {(), (1,)}
            are_rows = is_narrow and not any(count in shape for shape in shapes)
        else:
            are_rows = bool(known and known.arrangement.flat and points.shape[1] == known.mesh)
        return Placed(points[:, None], "rows") if are_rows else None


def by_sample(array: Array, count: Count) -> Placed | None:
    """Without its other axes of length one."""
    values = array.values
    if count is None:
        return None if array.fixed else Placed(np.squeeze(values)[None], "none")
    for end in array.ends if values.ndim else ():
        axis = 0 if end == "first" else -1
        if end != "none" and values.shape[axis] == count:
            values = np.moveaxis(values, axis, 0)
            return Placed(values.reshape(count, *(n for n in values.shape[1:] if n != 1)), end)
    return None


def _points(arrays: Sequence[Array], count: Count) -> Placed | None:
    found = [_coordinates(own, count, is_one=len(arrays) > 1) for own in arrays]
    columns = [own for own in found if own is not None]
    if not columns or len(columns) < len(found) or len({c.values.shape[1] for c in columns}) > 1:
        return None
    if len(columns) == 1:
        return columns[0]
    leader = max(columns, key=lambda own: len(own.values))
    joined = np.concatenate(np.broadcast_arrays(*(own.values for own in columns)), axis=-1)
    return Placed(joined, leader.end)


def _coordinates(array: Array, count: Count, is_one: bool) -> Placed | None:
    """`is_one` says that the array has only one of the coordinates."""
    whole, own = np.squeeze(array.values), by_sample(array, count)
    is_line = is_one or bool(own and array.known and array.known.mesh == 1)
    is_table = whole.ndim == 2 and not is_line and min(whole.shape) <= _MOST_DIMENSIONS
    if not array.fixed and (whole.ndim == 1 or is_table):
        own = Placed(whole[None], "none" if count is None else "shared")
    if own is None or own.values.ndim > (2 if is_one else 3):
        return None
    points = own.values.reshape((*own.values.shape, 1, 1)[:3])
    if points.shape[2] > max(points.shape[1], _MOST_DIMENSIONS):
        points = points.swapaxes(1, 2)
    most = max(_MOST_DIMENSIONS, array.known.mesh) if array.known else points.shape[2]
    return Placed(points, own.end) if points.shape[2] <= most else None


def _quantity(
    array: Array, count: Count, mesh: Placed | None, may_be_shared: bool
) -> Placed | None:
    own, nodes = by_sample(array, count), mesh.values.shape[1] if mesh else None
    if own is None:
        whole = np.squeeze(array.values)
        if whole.ndim and not (may_be_shared and whole.shape == (nodes,)):
            return None
        own = Placed(np.broadcast_to(whole, (count or 1, *whole.shape)), "shared")
    shape = own.values.shape[1:]
    if len(shape) > 3 or (array.known and not array.known.mesh):
        return own
    if nodes == 1 and len(shape) < 2:
        return Placed(own.values[:, None], own.end, True)
    if shape[:1] == (nodes,):
        return Placed(own.values, own.end, True)
    if shape[1:] == (nodes,):
        return Placed(own.values.swapaxes(1, 2), own.end, True)
    return own


def _fits(own: Placed, known: Space[Domain] | None) -> bool:
    if known is None:
        return True
    sample = own.values[0]
    if known.mesh:
        return own.is_field and sample[0].size == known.array_channels
    if known.grid.ndim:
        return sample.ndim == sum(size > 1 for size in known.shape)
    return sample.size == known.array_channels
