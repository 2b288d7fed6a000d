"""One array of functions or trajectories, with any parameters."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._errors import InputError
from .._host import mapped, subset
from ..spaces import Space
from ._arrays import Source
from ._functions import Functions, gather, oriented
from ._labelled._order import named_like
from ._request import OPTIONS, Request, check_options, key_for, request_for


def read_functions(
    path: Source,
    key: str | None = None,
    *,
    trajectories: bool | None = False,
    lone: bool = False,
    grid: str | None = None,
    channels: str | None = None,
    limit: int | None = None,
    like: Space | None = None,
    **options: Any,
) -> Functions:
    """Read one array of functions, with its space, ids and parameters. Time becomes axis 1.

    With `trajectories`, time is no part of the space, which is that of one state; None leaves that
    to the rank of `like`. With `lone`, an array with the rank of `like` is a single sample. The
    other options are those of `read`.
    """
    if unknown := set(options) - set(OPTIONS):
        raise TypeError(f"read_functions() has no option {unknown.pop()!r}")
    request = request_for(path, like, grid, channels, limit, options)
    request = dataclasses.replace(request, trajectories=trajectories, lone=lone)
    found = gather(request, *key_for(request, key, "x"))
    check_options(options, (request,), (found,), grid)
    names: Any = request.arrangement.parameters or (
        () if like else request.file.contents.parameters
    )
    if not names:
        return found
    values = _field(request, names, found.space, len(found.values))
    if values is None:
        columns = [_parameter(request, name, len(found.values)) for name in names]
        values = np.concatenate(columns, axis=1)
    arrangement = dataclasses.replace(found.space.arrangement, parameters=names)
    space = dataclasses.replace(found.space, arrangement=arrangement)
    return found._replace(space=space, parameters=values)


def _field(request: Request, names: Sequence[str], space: Space, count: int) -> Any:
    """The parameters, if they are one function on the states' grid."""
    ndim, arrangement = space.grid.ndim, dataclasses.replace(request.arrangement, time_axis=None)
    if len(names) > 1 or request.file.keys == ["array"]:
        return None
    entry, grid_names = request.file.entry(names[0]), set(space.arrangement.dimensions[1:])
    if entry.dimensions and grid_names:
        on_the_grid = grid_names <= {own.name for own in entry.dimensions}
    else:
        shape = entry.shape[:-1] if arrangement.sample_axis == "last" else entry.shape[1:]
        shape = {"first": shape[1:], "last": shape[:-1]}.get(entry.channels or "", shape)
        strides = (arrangement.stride * ndim)[-ndim:]
        kept = tuple(len(range(0, n, step)) for n, step in zip(shape, strides, strict=False))
        on_the_grid = len(shape) == ndim and kept == space.grid.shape
    if not on_the_grid:
        return None
    plain = Request(request.file, arrangement, None, (), None, request.limit)
    field = gather(named_like(oriented(plain, space), space), names[0], names[0])
    values = field.values
    if field.space.channel_axis:  # to the end that the states have theirs at
        own = dataclasses.replace(field.space, channel_axis=space.channel_axis or "last")
        values = mapped(lambda part: own.from_field(field.space.to_field(part)), values)
    return subset(values, np.zeros(count, int)) if len(values) == 1 else values


def _parameter(request: Request, name: str, count: int) -> np.ndarray:
    if request.file.keys == ["array"]:
        raise InputError(
            f"{request.file.path} has one array, but {name!r} is needed too; use .npz."
        )
    values = np.atleast_1d(request.file.entry(name).whole().squeeze())
    values = values.T if request.arrangement.sample_axis == "last" else values
    values = (values[None] if count == 1 and not request.limit else values)[: request.limit]
    if len(values) not in (1, count) or values.dtype.kind not in "biuf":
        raise InputError(f"The parameter {name!r} must have numbers for each of {count} samples.")
    return np.repeat(values.reshape(len(values), -1), count // len(values), axis=0)
