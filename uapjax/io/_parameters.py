"""What is constant along each trajectory: numbers, and fields on the states' grid."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from .._errors import InputError
from .._host import Samples, mapped_together, subset
from ..spaces import Space, blank_fills
from ._entries import Entry
from ._functions import Functions, read_array
from ._labelled._order import named_like
from ._request import Request, Wanted, oriented
from ._spheres import on_sphere_of


def parameter_names(request: Request) -> tuple[str, ...]:
    """Those that are stated, or that a model remembers, or else that the format suggests."""
    if request.arrangement.parameters or request.like:
        return request.arrangement.parameters
    contents = request.file.contents
    return contents.parameters + (contents.settings if request.others else ())


def read_parameter(request: Request, name: str, states: Functions) -> Functions:
    """One array of the file that these `states` are from."""
    file, count, own = request.file, len(states.values), states.space.arrangement
    # The states may not have needed every option that a model remembers.
    needed = dataclasses.replace(
        request.arrangement, stride=own.stride, sample_axis=own.sample_axis
    )
    request = dataclasses.replace(request, arrangement=needed)
    if file.keys == ["array"]:
        raise InputError(f"{file.path} has one array, but {name!r} is needed too; use .npz.")
    entry = file.contents.steady[name]() if name in file.contents.steady else file.entry(name)
    if field := _field(request, entry, name, states.space):
        values = subset(field.values, np.zeros(count, int)) if len(field.values) == 1 else None
        return field if values is None else field._replace(values=values)
    if not request.like:
        _check_numbers(name, entry.shape, states.space)
    values = blank_fills(_numbers(request, entry, name, count), request.arrangement.fill)
    return Functions(
        values, Space.of(values.shape[1:], "last", name, False), {}, None, False, False
    )


def with_parameters(
    request: Request, states: Functions, parameters: Mapping[str, Functions]
) -> Functions:
    """The states with one array of parameters. Beside a field, a number is a constant channel."""
    unasked = () if request.arrangement.parameters else request.file.contents.settings
    parameters = {
        name: own for name, own in parameters.items() if name not in unasked or np.ptp(own.values)
    }
    if not parameters:
        return states
    arrangement = dataclasses.replace(states.space.arrangement, parameters=tuple(parameters))
    space = dataclasses.replace(states.space, arrangement=arrangement)
    return states._replace(space=space, parameters=_together([*parameters.values()], space))


def _together(parts: list[Functions], states: Space) -> Samples:
    if not any(part.space.grid.ndim for part in parts):
        return np.concatenate([part.values[:] for part in parts], axis=1)
    if len(parts) == 1 and not parts[0].space.channel_axis:
        return parts[0].values
    ndim, axis = states.grid.ndim, 1 if states.channel_axis == "first" else -1

    def channels(space: Space, u: np.ndarray) -> np.ndarray:
        u = np.moveaxis(u, 1, -1) if space.channel_axis == "first" else u
        u = u.reshape(len(u), *(space.grid.shape or (1,) * ndim), -1)
        return np.moveaxis(np.broadcast_to(u, (len(u), *states.grid.shape, u.shape[-1])), -1, axis)

    spaces = [part.space for part in parts]
    join = lambda arrays: np.concatenate(list(map(channels, spaces, arrays)), axis)
    return mapped_together(join, [part.values for part in parts])


def _field(request: Request, entry: Entry, name: str, space: Space) -> Functions | None:
    """The array, if it is a function on the states' grid."""
    ndim, arrangement = space.grid.ndim, dataclasses.replace(request.arrangement, time_axis=None)
    if arrangement.sample_axis == "none" and len(entry.shape) != ndim:
        arrangement = dataclasses.replace(arrangement, sample_axis="first")
    grid_names = set(space.arrangement.dimensions[1:])
    if entry.dimensions and grid_names:
        on_the_grid = grid_names <= {own.name for own in entry.dimensions}
    else:
        without = {"first": slice(1, None), "last": slice(-1)}
        shape = entry.shape[without.get(arrangement.sample_axis, slice(None))]
        shape = shape[without.get(entry.channels or "", slice(None))]
        strides = (arrangement.stride * ndim)[-ndim:]
        kept = tuple(len(range(0, n, step)) for n, step in zip(shape, strides, strict=False))
        on_the_grid = len(shape) == ndim > 0 and kept == space.grid.shape
    if not on_the_grid:
        return None
    plain = Request(request.file, arrangement, limit=request.limit, spool=request.spool)
    plain = on_sphere_of(plain, space)
    field = read_array(Wanted(named_like(oriented(plain, space), space), entry, name, name))
    return field._replace(space=field.space.on(space.grid))


def _check_numbers(name: str, shape: tuple[int, ...], states: Space) -> None:
    """A forcing must not pass for a long row of numbers."""
    sizes = [size for size in shape if size > 1]
    if len(sizes) > 2 and set(states.grid.shape) <= set(sizes):
        raise InputError(
            f"The parameter {name!r} has shape {shape}. Parameters are constant in time, and are "
            "either numbers or fields on the states' grid. If it changes with time, name it with "
            "--forcing."
        )


def _numbers(request: Request, entry: Entry, name: str, count: int) -> np.ndarray:
    values, limit = np.atleast_1d(entry.whole().squeeze()), request.limit
    values = values.T if request.arrangement.sample_axis == "last" else values
    if values.ndim == 2 and not limit and values.shape[1] == count != len(values) > 1:
        values = values.T  # its samples are at the other end than those of the states
    is_lone = count == 1 and (limit != 1 or request.arrangement.sample_axis == "none")
    values = (values[None] if is_lone else values)[:limit]
    if len(values) not in (1, count) or values.dtype.kind not in "biuf":
        raise InputError(f"The parameter {name!r} must have numbers for each of {count} samples.")
    return np.repeat(values.reshape(len(values), -1), count // len(values), axis=0)
