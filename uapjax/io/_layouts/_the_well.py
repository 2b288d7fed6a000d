"""The layout of The Well."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..._errors import InputError
from .._axes import shared_times
from .._entries import Contents, Coordinates, Entries, Entry, Index, Lazy

# A number with this many decimal places is not round.
_MOST_DECIMALS = 4


def the_well(entries: Entries, attributes: Mapping[str, Any], count: int) -> Contents:
    """Each field as (samples, time, *grid), with components last and absent axes filled in."""
    periodic = {
        dimension
        for name, boundary in attributes.items()
        if name.startswith("boundary_conditions/")
        and [word.lower() for word in _words(boundary.get("bc_type", ()))] == ["periodic"]
        for dimension in _words(boundary["associated_dims"])
    }
    axes = [
        _dimension(name, entries[f"dimensions/{name}"]().whole(), name in periodic)
        for name in ("time", *_words(attributes["dimensions"]["spatial_dims"]))
    ]
    members = lambda group: {
        name: f"{group}/{name}" for name in _words(attributes.get(group, {}).get("field_names", ()))
    }
    keys = {n: (k, order) for order in range(3) for n, k in members(f"t{order}_fields").items()}
    fields = {
        name: functools.partial(_well_field, entries[key], attributes[key], order, axes, count)
        for name, (key, order) in keys.items()
    }
    moving = [name for name, (key, _) in keys.items() if attributes[key]["time_varying"]]
    steady = {
        name: functools.partial(_without_time, field)
        for name, field in fields.items()
        if moving and name not in moving
    }
    constants = {n: k for n, k in members("scalars").items() if not attributes[k]["time_varying"]}
    scalars = {
        name: lambda key=key: Entry(np.broadcast_to(entries[key]().whole().ravel(), count))
        for name, key in constants.items()
    }
    varying = tuple(name for name, key in constants.items() if attributes[key]["sample_varying"])
    return Contents(
        scalars | fields,
        {"x": ",".join(moving or fields)},
        "The Well",
        parameters=(*steady, *varying),
        settings=tuple(name for name in constants if name not in varying),
        steady=steady,
    )


def _without_time(load: Callable[[], Entry]) -> Entry:
    entry = load()
    source, (count, _, *rest) = entry.stored, entry.shape
    read = lambda index: source[(index[0], slice(0, 1), *index[1:])][:, 0]
    coordinates = {axis - 1: own for axis, own in entry.coordinates.items() if axis > 1}
    stored = Lazy((count, *rest), source.dtype, read)
    return Entry(stored, coordinates=coordinates, fixed=True, channels=entry.channels)


def _words(attribute: Any) -> list[str]:
    return [w.decode() if isinstance(w, bytes) else str(w) for w in np.ravel(attribute)]


def _dimension(name: str, points: np.ndarray, periodic: bool) -> Coordinates:
    if name == "time":
        return Coordinates(shared_times(points))
    rows = points.reshape(-1, points.shape[-1])
    if not np.allclose(rows, rows[:1], 1e-4, 0):
        raise InputError(
            f"The coordinates of {name!r} differ by sample. Save a file for each grid."
        )
    if periodic:
        return Coordinates(rows[0], "periodic")
    return Coordinates(rows[0], "centred" if _are_centres(rows[0].astype(float)) else "closed")


def _are_centres(points: np.ndarray) -> bool:
    """The file does not say; but a box starts at zero, or has rounder ends than its cells do."""
    if len(points) < 2:
        return False
    step, ends = (points[-1] - points[0]) / (len(points) - 1), points[[0, -1]]
    if np.allclose(points[1], 3 * points[0], 1e-4, 0):
        return True
    return _decimals(ends + np.array([-step, step]) / 2, step) < _decimals(ends, step)


def _decimals(values: np.ndarray, step: float) -> int:
    """How many decimal places these need, to within the rounding of float32."""
    error = 1e-6 * max(np.abs(values).max(), abs(step))
    places = range(_MOST_DECIMALS)
    return next((n for n in places if np.allclose(values, values.round(n), 0, error)), len(places))


def _well_field(
    load: Callable[[], Entry], attributes: Any, order: int, axes: list[Coordinates], count: int
) -> Entry:
    source, ndim = load().stored, len(axes) - 1
    sizes = (count, *(len(axis.points) for axis in axes))
    varies = [attributes["sample_varying"], attributes["time_varying"], *attributes["dim_varying"]]
    # An axis along which nothing varies is left out or, in space, may have length one.
    choices = (varies, [*varies[:2], *[True] * ndim])
    for present in choices:
        lead = [i for i, there in enumerate(present) if there]
        head, tail = source.shape[: len(lead)], source.shape[len(lead) :]
        fits = len(head) == len(lead) and all(
            n == sizes[i] or (n == 1 and not varies[i]) for i, n in zip(lead, head, strict=True)
        )
        if fits and len(tail) <= order and math.prod(tail) == ndim**order:
            break
    else:
        raise ValueError(f"a field of shape {source.shape} does not fit the dimensions {sizes}")

    def read(index: Index) -> np.ndarray:
        own = [index[i] if varies[i] else slice(0, 1) for i in lead]
        kept = [len(range(n)[part]) for n, part in zip(sizes, index, strict=False)]
        block = source[(*own, *[slice(None)] * len(tail))]
        block = block.reshape(*(n if v else 1 for n, v in zip(kept, varies, strict=True)), -1)
        block = np.broadcast_to(block, (*kept, ndim**order))
        return block[..., index[-1] if order else 0]

    stored = Lazy((*sizes, ndim**order) if order else sizes, source.dtype, read)
    coordinates, channels = dict(enumerate(axes, 1)), "last" if order else None
    return Entry(stored, coordinates=coordinates, fixed=True, time=True, channels=channels)
