"""The layout of DeepXDE's operator data."""

import dataclasses
import math
import warnings

import numpy as np

from .._entries import Contents, Coordinates, Entries, Entry, ready


def deepxde(sensors: np.ndarray, points: np.ndarray, y: np.ndarray) -> Contents:
    """Values at sensors, and the points at which `y` is known, which may run through a grid.

    In an unaligned file each row has one point of its own.
    """
    if len(points) == len(sensors) == y.size > 1:
        entries = {"X": Entry(sensors), "y": Entry(y), "X/1": Entry(points, channels="last")}
        are_scattered = True
    else:
        target = _on_a_grid(y, points.reshape(len(points), -1))
        entries = {"X": Entry(sensors), "y": target or Entry(y), "X/1": Entry(points)}
        are_scattered = target is None and y.shape[1:2] == (len(points),)
        if target is None and not are_scattered:
            warnings.warn("The points in 'X' do not fit 'y', so they are not used.", stacklevel=2)
    loaders = {name: ready(entry) for name, entry in entries.items()}
    if are_scattered:
        return Contents(loaders, {"x": "X"}, "DeepXDE", target_points="X/1")
    return Contents(loaders, kind="DeepXDE")


def deepxde_splits(entries: Entries) -> Contents | None:
    """`X_train0`, `X_train1` and `y_train`, or the same for "test", under the usual names too."""
    for split in ("train", "test"):
        names = f"X_{split}0", f"X_{split}1", f"y_{split}"
        if all(name in entries for name in names):
            found = deepxde(*(entries[name]().whole() for name in names))
            return dataclasses.replace(found, entries={**found.entries, **entries})
    return None


def _on_a_grid(y: np.ndarray, points: np.ndarray) -> Entry | None:
    """The grid has an axis for each column of the points, in the columns' order."""
    axes = [column[np.sort(np.unique(column, return_index=True)[1])] for column in points.T]
    shape = tuple(map(len, axes))
    if not y.shape[1:2] == (len(points),) == (math.prod(shape),):
        return None
    # The column that changes least often is the outermost one in the file.
    order = np.argsort(np.count_nonzero(np.diff(points, axis=0), axis=0), stable=True).tolist()
    nodes = np.stack(np.meshgrid(*(axes[column] for column in order), indexing="ij"), axis=-1)
    if not np.array_equal(nodes.reshape(points.shape), points[:, order]):
        return None
    coordinates = {axis: Coordinates(own) for axis, own in enumerate(axes, 1)}
    if len(axes) == 1:
        return Entry(y, coordinates=coordinates)
    return Entry(y, coordinates=coordinates, flat=shape, flat_order=tuple(order))


def unflattened(entry: Entry, as_stored: bool) -> Entry:
    """A flat entry with an axis for each of its grid's; `as_stored`, the outermost one first."""
    order = entry.flat_order or tuple(range(len(entry.flat)))
    values = entry.whole().reshape(-1, *(entry.flat[axis] for axis in order), *entry.shape[2:])
    if as_stored:
        coordinates = {new: entry.coordinates[1 + old] for new, old in enumerate(order, 1)}
        return dataclasses.replace(entry, stored=values, coordinates=coordinates, flat_order=())
    values = np.moveaxis(values, range(1, 1 + len(order)), [1 + axis for axis in order])
    return dataclasses.replace(entry, stored=values)
