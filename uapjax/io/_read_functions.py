"""One array of functions or trajectories, with any parameters; or a model's inputs."""

import dataclasses
from typing import Any, NamedTuple

from .._errors import InputError, require_known
from .._host import Samples
from ..spaces import Product, Side, Space
from ._axis_roles import with_channel_options, with_rows, with_states
from ._entries import Ids
from ._forcing import known_times, read_forcing, read_times
from ._functions import Functions
from ._groups import groups_of
from ._listing import Sources, sources_of
from ._many._reading import over_files
from ._meshes._keys import MESH_OPTIONS, keys_for
from ._meshes._read import is_on_meshes, read_mesh_inputs
from ._parameters import parameter_names, read_parameter, with_parameters
from ._request import (
    OPTIONS,
    Request,
    check_options,
    key_for,
    request_for,
    sample_axes,
)
from ._sample_axes import check_counts, with_sample_axes
from ._sides import Group, joined, read_sides, wanted_from

# A file's time step is a model's if they differ by this share.
_SAME_STEP = 0.01


class Inputs(NamedTuple):
    """The result of `read_inputs`. `values` is a dictionary if the model takes one."""

    values: Samples | dict[str, Samples]
    space: Side
    ids: Ids


def read_inputs(
    path: Sources,
    key: str | None = None,
    *,
    like: Side,
    limit: int | None = None,
    **options: Any,
) -> Inputs:
    """Read inputs for a trained model, with no targets. Pass `like=model.domain`.

    `key` names the arrays, if their names differ from those in training. The other options are
    those of `read`.
    """
    sources, on_mesh = sources_of(path), {name: options.pop(name, None) for name in MESH_OPTIONS}
    if is_on_meshes(sources, like, on_mesh):
        require_known(options, OPTIONS)
        keys = keys_for(key, None, [like], options | on_mesh)
        arrays, ids = read_mesh_inputs(sources, keys, like, limit)
        spaces = [own.holding(x.shape[1:]) for own, x in zip(like.factors, arrays, strict=True)]
        return Inputs(like.give(arrays), like.with_factors(spaces), ids)
    request = request_for(sources, like, None, None, limit, options)
    groups = _groups(request, key, like)
    check_counts([own.arrays[0] for own in groups], [len(own.found.values) for own in groups])
    found = over_files([groups], mesh=any(factor.mesh for factor in like.factors))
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


def _check_step(found: Space, like: Space) -> None:
    own, step = found.arrangement.time_step, like.arrangement.time_step
    if own and step and abs(own - step) > _SAME_STEP * step:
        raise InputError(
            f"The states of {like.name!r} are {own:g} apart in time, but the model steps by "
            f"{step:g}. Give --stride one number for time and one for each other axis."
        )


def read_functions(
    path: Sources,
    key: str | None = None,
    *,
    trajectories: bool | None = False,
    lone: bool = False,
    finest: bool = False,
    grid: str | None = None,
    channels: str | None = None,
    limit: int | None = None,
    like: Space | None = None,
    **options: Any,
) -> Functions:
    """Read the array `key` with its space, ids and parameters, for data that has no targets.

    Use it for trajectories, or for the samples of a generative model. Any time axis is moved to
    axis 1.

    - `trajectories`: if True, the returned space describes one state, and time is not an axis of
      its grid. If None, this is decided by comparing the number of axes with that of `like`.
    - `like`: a model's space. Options that you leave out are taken from its training file.
    - `lone`: accept an array with no sample axis, shaped like one sample of `like`.
    - `finest`: join files of different resolutions on the finest grid. The coarser samples then
      have gaps.

    The other options are those of `read`.
    """
    request = request_for(path, like, grid, channels, limit, options)
    request = dataclasses.replace(request, trajectories=trajectories, lone=lone, finest=finest)
    groups = _groups(request, key, like)
    check_options(options, (request,), (joined(groups),), grid)
    if like is not None and trajectories is not False:
        _check_step(groups[0].found.space, like)
    names, driving = parameter_names(request), request.arrangement.forcing

    def extract(groups: list[Group]) -> list[Functions]:
        states, own = joined(groups), groups[0].arrays[0].request
        parameters = [read_parameter(own, name, states) for name in names]
        if trajectories is False:
            return [states, *parameters]
        forcing = [read_forcing(own, name, states) for name in driving]
        return [states, *parameters, *forcing, read_times(own, states, forcing)]

    states, *others = over_files([groups], extract)
    states, parameters = states._replace(groups=groups_of(request, states)), others[: len(names)]
    if trajectories is not False:
        *forcing, times = others[len(names) :]
        named = {name: own.values for name, own in zip(driving, forcing, strict=True)}
        states = states._replace(forcing=named or None, times=known_times(times, states.ids))
    return with_parameters(request, states, dict(zip(names, parameters, strict=True)))
