"""An `xarray.Dataset` as entries. xarray decodes packing, masks and dates, a part at a time."""

import contextlib
import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._errors import InputError
from .._entries import MOST_SPANNED, Contents, Coordinates, Dimension, Entry, Index, Lazy
from .._layouts._rigno import rigno
from ._dates import are_dates, as_numbers
from ._labels import Coordinate, Labels, kept_attributes
from ._roles import role_of, usual_axes

if TYPE_CHECKING:
    import xarray

Guard = Callable[[], contextlib.AbstractContextManager[None]]
"""Turns a failure to read into an `InputError` that names the file."""

PACKING = ("scale_factor", "add_offset", "_FillValue", "missing_value")

# NetCDF leaves this in floats that were never written, even if no attribute declares it.
_DEFAULT_FILL = 9.969209968386869e36
_PACKED_FILLS = {np.dtype("i2"): -32767, np.dtype("u2"): 65535, np.dtype("i4"): -2147483647}
# Coordinates go into the model file, so one with more values than this is not remembered.
_MOST_REMEMBERED = 2**18


def decoding() -> dict[str, Any]:
    """The options for xarray that every reader passes.

    A variable in "days" stays a number. So do times that are no dates in their calendar, such as
    "months since 1960-01-01".
    """
    import xarray

    class DatesOrNumbers(xarray.coders.CFDatetimeCoder):
        def decode(self, variable: xarray.Variable, name: Any = None) -> xarray.Variable:
            try:
                return super().decode(variable, name)
            except ValueError:
                return variable

    return {"decode_times": DatesOrNumbers(), "decode_timedelta": False}


def read_dataset(dataset: "xarray.Dataset") -> Contents:
    import xarray

    decoded = xarray.decode_cf(dataset, **decoding())
    return read_groups({"/": decoded}, "xarray", contextlib.nullcontext)


def read_groups(groups: Mapping[str, "xarray.Dataset"], kind: str, guard: Guard) -> Contents:
    """The variables of a file's groups, each under its path."""
    entries, axes, fields = {}, {}, []
    for group, own in groups.items():
        dataset = _with_inherited(own, group, groups)
        bounds = {variable.attrs.get("bounds") for variable in dataset.variables.values()}
        for name, variable in own.variables.items():
            key = f"{group}/{name}".lstrip("/")
            load = functools.cache(functools.partial(_entry, dataset, str(name), guard))
            if name in dataset.dims or name in bounds:
                axes[key] = load
            else:
                entries[key] = load
                if name in own.data_vars and variable.ndim > 1:
                    fields.append(key)
    defaults = {"x": fields[0]} if len(fields) == 1 else {}
    return rigno(entries) or Contents(entries, defaults, kind, unlisted=axes)


def unpacked(stored: Lazy, attributes: Mapping[str, object]) -> Lazy:
    """An array with no named dimensions, after the packing and masks that its attributes state."""
    import xarray

    given = {name: np.asarray(attributes[name]) for name in PACKING if name in attributes}
    packing = {name: value.squeeze()[()] for name, value in given.items()}
    names = [f"axis_{axis}" for axis in range(len(stored.shape))]

    def decode(block: np.ndarray) -> np.ndarray:
        return xarray.decode_cf(xarray.Dataset({"v": (names, block, packing)}))["v"].to_numpy()

    dtype = decode(np.zeros((1,) * len(names), stored.dtype)).dtype
    return Lazy(stored.shape, dtype, lambda index: decode(stored[index]))


def _with_inherited(
    dataset: "xarray.Dataset", group: str, groups: Mapping[str, "xarray.Dataset"]
) -> "xarray.Dataset":
    """A group with the coordinates of its dimensions, which the groups around it may hold."""
    while group != "/":
        group = group.rpartition("/")[0] or "/"
        outer = groups[group]
        for name, size in dataset.sizes.items():
            if name not in dataset.coords and name in outer.coords and outer[name].shape == (size,):
                dataset = dataset.assign_coords({name: outer[name].variable})
    return dataset


def _entry(dataset: "xarray.Dataset", name: str, guard: Guard) -> Entry:
    variable = dataset.variables[name]
    if variable.dtype.kind in "OSUT":
        return Entry(_whole(variable), dimensions=_dimensions(dataset, variable))
    if variable.dtype.kind not in "biufcmM":
        raise InputError(f"{name!r} holds records; save each of their fields as a variable.")

    unwritten = _unwritten(variable)

    def read(index: Index) -> np.ndarray:
        with guard():
            block = variable[index].to_numpy()
        if block.dtype.kind == "f" and block.itemsize > 2 and (block == unwritten).any():
            return np.where(block == unwritten, np.nan, block)
        return block

    dimensions = _dimensions(dataset, variable)
    chunks = variable.encoding.get("preferred_chunks", {})
    packed = any(map(variable.encoding.get, ("zlib", "compression", "chunks")))
    sample, time = usual_axes(dimensions)
    return Entry(
        Lazy(variable.shape, variable.dtype, read),
        entangled=packed and variable.ndim > 0 and chunks.get(variable.dims[0], 1) > MOST_SPANNED,
        coordinates={
            axis: Coordinates(as_numbers(own.values), own.layout)
            for axis, own in enumerate(dimensions)
            if own.values is not None and axis != sample and own.role != "channel"
        },
        fixed=variable.ndim > 1 and name in dataset.data_vars,
        time=(sample, time) == (0, 1) and variable.shape[1] > 1,
        dimensions=dimensions,
        units=str(variable.attrs.get("units", "")),
        labels=functools.partial(_labels, dataset, name),
    )


def _unwritten(variable: "xarray.Variable") -> float:
    """NetCDF's default fill value, as it is once a packed variable has been unpacked."""
    import xarray

    packing = {name: variable.encoding[name] for name in PACKING if name in variable.encoding}
    stored = np.dtype(variable.encoding.get("dtype", float)).newbyteorder("=")
    is_packed = "scale_factor" in packing or "add_offset" in packing
    if not is_packed or "_FillValue" in packing or stored not in _PACKED_FILLS:
        return _DEFAULT_FILL
    raw = xarray.Dataset({"v": ("axis", np.array([_PACKED_FILLS[stored]], stored), packing)})
    return xarray.decode_cf(raw)["v"].item()


def _whole(variable: "xarray.Variable") -> np.ndarray:
    """All the values, with text of any kind as NumPy's."""
    values = variable.to_numpy()
    if values.dtype.kind == "S":
        return np.strings.decode(values, "utf-8")
    if values.dtype.kind in "OT" and not are_dates(values):
        return np.array(values.tolist())
    return values


def _dimensions(dataset: "xarray.Dataset", variable: "xarray.Variable") -> tuple[Dimension, ...]:
    dimensions = []
    for name in variable.dims:
        own = dataset.variables.get(name)
        if own is None or own.dims != (name,):
            dimensions.append(Dimension(str(name), role_of(str(name), None, {})))
            continue
        values = _whole(own)
        layout = "periodic" if _circles_the_globe(str(name), values, own.attrs) else "closed"
        role = role_of(str(name), values, own.attrs)
        dimensions.append(Dimension(str(name), role, values, layout))
    return tuple(dimensions)


def _circles_the_globe(name: str, values: np.ndarray, attributes: Mapping[str, object]) -> bool:
    """Whether these are longitudes that one more step would bring back to the first."""
    east = str(attributes.get("units")).lower().endswith(("_east", "_e"))
    longitude = east or name.lower() in ("lon", "longitude")
    if not longitude or values.dtype.kind not in "iuf" or len(values) < 2:
        return False
    return np.allclose(np.abs(np.diff(values.astype(float))), 360 / len(values), rtol=0.01, atol=0)


def _labels(dataset: "xarray.Dataset", name: str, kept: Mapping[str, range]) -> Labels:
    """The labels of a variable, with the `kept` part of its coordinates along those dimensions."""
    array = dataset[name]
    variables = {str(key): own.variable for key, own in array.coords.items() if key != name}
    if (projection := str(array.attrs.get("grid_mapping"))) in dataset.variables:
        variables[projection] = dataset.variables[projection]
    coordinates = {}
    for key, variable in variables.items():
        dimensions, attributes = list(map(str, variable.dims)), kept_attributes(variable.attrs)
        coordinates[key] = Coordinate(dimensions, attributes)
        if not set(dimensions) <= set(kept):
            continue
        part = variable[tuple(slice(kept[d].start, kept[d].stop, kept[d].step) for d in dimensions)]
        if part.size > _MOST_REMEMBERED:
            continue
        values = _whole(part)
        if values.dtype.kind == "m":
            attributes = attributes | {"units": "days"}
        if dimensions == [key]:
            values = as_numbers(_whole(variable))[kept[key]]
        if values.dtype.kind in "biufU":
            coordinates[key] = Coordinate(dimensions, attributes, values.tolist(), values.dtype.str)
    return Labels(
        name,
        list(map(str, array.dims)),
        kept_attributes(array.attrs),
        kept_attributes(dataset.attrs),
        coordinates,
    )
