"""The layout of DeepXDE's aligned operator data."""

import dataclasses
import math
import warnings

import numpy as np

from .._entries import Contents, Coordinates, Entry, ready


def deepxde(sensors: np.ndarray, points: np.ndarray, y: np.ndarray) -> Contents:
    """Values at sensors, and the points at which `y` is known, which may run through a grid."""
    target, points = Entry(y), points.reshape(len(points), -1)
    # The column that changes least often is the outermost axis.
    points = points[:, np.argsort(np.count_nonzero(np.diff(points, axis=0), axis=0), stable=True)]
    axes = [column[np.sort(np.unique(column, return_index=True)[1])] for column in points.T]
    shape = tuple(map(len, axes))
    if y.shape[1:2] == (len(points),) == (math.prod(shape),) and np.array_equal(
        np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(points.shape), points
    ):
        coordinates = {1 + i: Coordinates(axis) for i, axis in enumerate(axes)}
        target = dataclasses.replace(target, coordinates=coordinates, flat=shape * (len(axes) > 1))
    else:
        warnings.warn("The points in 'X' are no grid for 'y', so they are not used.", stacklevel=2)
    entries = {"X": Entry(sensors), "y": target, "X/1": Entry(points)}
    return Contents({name: ready(entry) for name, entry in entries.items()}, kind="DeepXDE")
