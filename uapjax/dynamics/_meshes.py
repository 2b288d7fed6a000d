"""The mesh of each trajectory, and values that are padded to match it."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from .._errors import InputError, SampleError
from .._host import Samples, as_numbers, mapped, parts
from .._types import AnyArray, Indexed
from ..spaces import Geometry, Pairs, Quantity, blank_fills

# One mesh for all the trajectories, or one for each.
Geometries = Geometry | Indexed
NAME = "geometry"


class Meshes(NamedTuple):
    """A geometry for each trajectory, as a model's input has it: rows of NaN are padding."""

    quantity: Quantity
    array: Samples

    @classmethod
    def of(cls, geometry: Geometries, count: int, features: Sequence[str] | None) -> Self:
        """For training, with their own statistics."""
        _require_geometries(geometry, count)
        distinct = np.zeros(1 if isinstance(geometry, Geometry) else count)
        pairs = Pairs.of_meshes(geometry, distinct, features=features, names=(NAME, "y"))
        return cls(pairs.quantities[0][0], np.broadcast_to(pairs.x, (count, *pairs.x.shape[1:])))

    @classmethod
    def like(
        cls, trained: Quantity, geometry: Geometries, x: Indexed, channels: str | None
    ) -> Self:
        """New meshes for a model, with any numbers of nodes, and no less padding than `x` has."""
        _require_geometries(geometry, count := len(x))
        array = trained.checked(trained.grid.stack(geometry, trained.space.name))[:]
        if isinstance(x, np.ndarray) and x.ndim > -(axis := _node_axis(channels)):
            array = _resized(array, 1, max(array.shape[1], x.shape[axis]))
        quantity = dataclasses.replace(trained, space=trained.space.holding(array.shape[1:]))
        return cls(quantity, np.broadcast_to(array, (count, *array.shape[1:])))

    def could_hold(self, samples: object, leading: int = 0) -> bool:
        """Whether these are fields on each mesh, after any `leading` axes, or plain numbers."""
        if not isinstance(samples, Indexed) or len(samples) != len(self.array):
            return False
        first, nodes = np.asarray(samples[0]), self.quantity.grid.present(self.array[0]).sum()
        shape = first.shape[leading:]
        return len(shape) > 1 or (len(shape) == 1 and shape[0] >= int(nodes))

    def aligned(
        self, samples: Indexed, name: str, channels: str | None, fills: tuple | None
    ) -> Samples:
        """Samples with a value at each node, padded as the nodes are.

        The nodes are on their last axis, or on the one before it if `channels` are "last".
        """
        axis, size = _node_axis(channels), self.quantity.grid.size
        if isinstance(samples, list | tuple):
            own = [as_numbers(u, name) for u in samples]
            if min(u.ndim for u in own) >= -axis:
                widest = max(u.shape[axis] for u in own)
                samples = [_resized(u, axis, widest) for u in own]
        array = blank_fills(as_numbers(samples, name), fills)
        if array.ndim <= -axis:
            raise InputError(f"{name!r} has shape {array.shape}, with no axis of nodes.")
        each = (u for part in parts(array) for u in part)
        for i, (u, mesh) in enumerate(zip(each, self.array[:], strict=True)):
            opening = u[(0,) * (u.ndim - 1 - bool(channels))]
            _check_nodes(np.moveaxis(opening, axis, 0), self.quantity.grid.present(mesh), name, i)
        if array.shape[axis] == size:
            return array
        return mapped(lambda u: _resized(u, axis, size), array)


def _node_axis(channels: str | None) -> int:
    return -2 if channels == "last" else -1


def _require_geometries(geometry: object, count: int) -> None:
    if isinstance(geometry, Geometry):
        return
    if not isinstance(geometry, list | tuple) or not all(isinstance(g, Geometry) for g in geometry):
        raise InputError(
            "`geometry` must be a `ux.Geometry(points, cells)` that all trajectories share, or a "
            "list with one for each."
        )
    if len(geometry) != count:
        raise InputError(f"There are {count} trajectories but {len(geometry)} meshes.")


def _resized(u: np.ndarray, axis: int, size: int) -> np.ndarray:
    """Cut, or padded with NaN, along one axis."""
    widths = [(0, 0)] * u.ndim
    widths[axis] = (0, max(0, size - u.shape[axis]))
    return np.pad(u, widths, constant_values=np.nan).take(np.arange(size), axis)


def _check_nodes(values: np.ndarray, present: AnyArray, name: str, sample: int) -> None:
    """One field, nodes first, must have numbers at its mesh's nodes and NaN in any other rows."""
    missing, nodes = np.isnan(values).reshape(len(values), -1), int(present.sum())
    if len(values) < nodes or missing[:nodes].any() or not missing[nodes:].all():
        raise SampleError(
            f"Sample {sample} of {name!r} has values in {np.sum(~missing.any(axis=1))} rows, but "
            f"its mesh has {nodes} nodes. Give a value at each node; NaN may only follow those, as "
            "padding. Check the order of the axes too: time, nodes, then any channels.",
            sample,
        )
