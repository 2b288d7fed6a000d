"""One array of functions or trajectories, with any parameters; or a model's inputs."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._errors import InputError
from .._host import Samples, mapped, subset
from ..spaces import Product, Side, Space
from ._arrays import Source
from ._axis_roles import with_channel_options, with_rows, with_states
from ._entries import Ids
from ._functions import Functions, read_array
from ._labelled._order import named_like
from ._request import (
    OPTIONS,
    Request,
    Wanted,
    check_options,
    key_for,
    oriented,
    request_for,
    sample_axes,
)
from ._sample_axes import check_counts, with_sample_axes
from ._sides import Group, joined, read_sides, wanted_from


class Inputs(NamedTuple):
    """A model's inputs from a file: an array or a dictionary, as its `space` is."""

    values: Samples | dict[str, Samples]
    space: Side
    ids: Ids


def read_inputs(
    path: Source,
    key: str | None = None,
    *,
    like: Side,
    limit: int | None = None,
    **options: Any,
) -> Inputs:
    """Read the inputs of a model whose `domain` is `like`. The options are those of `read`."""
    request = request_for(path, like, None, None, limit, options)
    groups = _groups(request, key, like)
    found = [group.found for group in groups]
    check_counts([group.arrays[0] for group in groups], [len(own.values) for own in found])
    check_options(options, (request,), found, None)
    space = like.with_factors([own.space for own in found])
    return Inputs(space.give([own.values for own in found]), space, found[0].ids)


def _groups(request: Request, key: str | None, like: Side | None) -> list[Group]:
    if unknown := set(request.options) - set(OPTIONS):
        raise TypeError(f"There is no option {min(unknown)!r}.")
    side = with_channel_options(wanted_from(request, *key_for(request, key, "x", like), like))
    sides = with_sample_axes([side], sample_axes(request.options))
    if isinstance(like, Product) and request.options.get("time_axis") is not None:
        sides = with_states(sides)
    if like is None and request.trajectories is False:
        sides = with_rows(sides, [True])
    return read_sides(sides, [like])[0]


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
    request = request_for(path, like, grid, channels, limit, options)
    request = dataclasses.replace(request, trajectories=trajectories, lone=lone)
    found = joined(_groups(request, key, like))
    check_options(options, (request,), (found,), grid)
    names: Any = request.arrangement.parameters or (
        () if like else request.file.contents.parameters
    )
    if not names:
        return found
    values = _field(request, names, found.space, len(found.values))
    if values is None:
        for name in () if like else names:
            _check_numbers(name, request.file.entry(name).shape, found)
        columns = [_parameter(request, name, len(found.values)) for name in names]
        values = np.concatenate(columns, axis=1)
    arrangement = dataclasses.replace(found.space.arrangement, parameters=names)
    space = dataclasses.replace(found.space, arrangement=arrangement)
    return found._replace(space=space, parameters=values)


def _check_numbers(name: str, shape: tuple[int, ...], found: Functions) -> None:
    """A forcing, or a field among other parameters, must not pass for a long row of numbers."""
    sizes = [size for size in shape if size > 1]
    if len(sizes) > 2 and set(found.space.grid.shape) <= set(sizes):
        raise InputError(
            f"The parameter {name!r} has shape {shape}. Parameters are constant in time, and are "
            "either numbers or a single field on the states' grid. If it changes with time, make "
            "pairs from a state and its forcing to the next state, and fit those."
        )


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
    plain = Request(request.file, arrangement, limit=request.limit)
    field = read_array(Wanted(named_like(oriented(plain, space), space), entry, names[0]))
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
    if values.ndim == 2 and not request.limit and values.shape[1] == count != len(values) > 1:
        values = values.T  # its samples are at the other end than those of the states
    values = (values[None] if count == 1 and not request.limit else values)[: request.limit]
    if len(values) not in (1, count) or values.dtype.kind not in "biuf":
        raise InputError(f"The parameter {name!r} must have numbers for each of {count} samples.")
    return np.repeat(values.reshape(len(values), -1), count // len(values), axis=0)
