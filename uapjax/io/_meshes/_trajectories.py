"""Trajectories, or first states, whose meshes are arrays in the same files."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._errors import InputError
from ...spaces import Arrangement, Domain, Geometry, Grid, Nodes, Space
from .._arrays import Source
from .._functions import Functions
from .._listing import Sources, names_of, sources_of
from .._read_functions import read_functions
from ._from_arrays import meshes_under
from ._joined import joined
from ._keys import POINTS, keys_for
from ._mesh_file import is_mesh_file
from ._read import groups_in, remembered_mesh

# The options that are for reading the meshes alone, and those that the states need too.
_OF_MESHES = ("points", "cells", "weights", "group", "stride", "coordinates")
_SHARED = ("sample_axis", "id")


def read_mesh_trajectories(
    path: Sources,
    key: str | None = None,
    *,
    trajectories: bool | None = True,
    like: Space[Domain] | None = None,
    mesh: Space[Domain] | None = None,
    limit: int | None = None,
    **options: Any,
) -> Functions:
    """Like `read_functions`, but for trajectories on meshes. The result has each one's `geometry`.

    A state has shape (nodes,) or (nodes, channels). Samples with fewer nodes or frames than the
    largest are padded with NaN. `points`, `cells` and `weights` name arrays, as in `read`. To read
    for a trained stepper, pass `like=stepper.space` and `mesh=stepper.geometry.space`.
    """
    sources = sources_of(path)
    for file in filter(is_mesh_file, sources):
        raise InputError(
            f"{file} holds one state. Give trajectories as an array (samples, time, nodes), beside "
            "those that --points and --cells name."
        )
    for name in ("grid", "target_points"):
        if options.pop(name, None):
            raise InputError(f"Trajectories on meshes take no --{name.replace('_', '-')}.")
    stated = {name: options.pop(name, None) for name in _OF_MESHES}
    stated |= {name: options.get(name) for name in _SHARED}
    if like is not None and mesh is not None:
        own = like.arrangement
        arrays = Arrangement(points=own.points, cells=own.cells, weights=own.weights)
        mesh = dataclasses.replace(mesh, arrangement=arrays)
    keys = dataclasses.replace(keys_for(None, None, [mesh], stated), inputs=())
    if not keys.points:
        raise InputError("Trajectories on meshes need --points, the array of their nodes.")
    files = [_states(own, key, like, trajectories=trajectories, **options) for own in sources]
    names = names_of(sources) if sources[1:] else [None]
    given = zip(sources, names, files, strict=True)
    batch = joined(
        (meshes_under(_first(own), s, keys, name) for s, name, own in given), keys, limit
    )
    found = _together(files, sources, batch.meshes)
    nodes = Nodes(found.space.grid.size, batch.meshes[0].points.shape[1])
    arrangement = remembered_mesh(found.space.arrangement, keys, batch.ends[POINTS] == "shared")
    space: Any = dataclasses.replace(found.space.on(nodes), arrangement=arrangement)
    return found._replace(
        space=space, ids=batch.ids, groups=groups_in(batch, keys), geometry=batch.meshes
    )


def _states(
    source: Source, key: str | None, like: Space[Domain] | None, **options: Any
) -> Functions:
    """One file's, read as if the nodes were the points of a line."""
    line = None if like is None else like.on(Grid(like.grid.size))
    found = read_functions(source, key, like=line, **options)
    if found.space.grid.ndim == 2 and not (like or found.space.channel_axis):
        options["channels"] = "last"
        found = read_functions(source, key, **options)
    if found.space.grid.ndim != 1 or found.space.arrangement.falling:
        raise InputError(
            f"The states of {found.space.name!r} in {source} are on a {found.space.grid} grid, but "
            "on a mesh each must be (nodes,) or (nodes, channels)."
        )
    return found


def _first(found: Functions) -> dict[str, np.ndarray]:
    """A field with the shape (samples, nodes), by its name."""
    states = found.values[:][:, 0] if found.has_time else found.values[:]
    return {found.space.name: found.space.to_field(states)[..., 0]}


def _together(
    files: Sequence[Functions], sources: Sequence[Source], meshes: Sequence[Geometry]
) -> Functions:
    """As many samples as there are meshes, each cut to its nodes and then padded."""
    first = files[0]
    for own, source in zip(files, sources, strict=True):
        if _outline(own) != _outline(first):
            raise InputError(
                f"{source} differs from {sources[0]} in its channels, parameters or times."
            )
    axis, counts = -1 - (first.space.channel_axis == "last"), [len(m.points) for m in meshes]
    states = [u for own in files for u in own.values[:]][: len(meshes)]
    values, parameters = _padded(states, counts, axis), None
    if _has_field(first):
        rows = [u for own in files for u in own.parameters[:]]
        parameters = _padded(rows, counts, -1 if first.space.channel_axis == "first" else 0)
    elif first.parameters is not None:
        parameters = np.concatenate([own.parameters for own in files])[: len(meshes)]
    frames = np.array([len(u) for u in states])
    return first._replace(
        values=values,
        space=first.space.on(Grid(values.shape[axis])),
        parameters=parameters,
        lengths=frames if first.has_time and np.ptp(frames) else None,
        times=None if first.times is None else _by_frame([own.times for own in files], counts),
        forcing=first.forcing and {name: _forcing(files, name, counts) for name in first.forcing},
    )


def _forcing(files: Sequence[Functions], name: str, counts: Sequence[int]) -> np.ndarray:
    arrays, space = [(own.forcing or {})[name] for own in files], files[0].space
    axis = -1 if arrays[0].ndim == 3 or space.channel_axis == "first" else -2
    if arrays[0].ndim == 2 or arrays[0].shape[axis] != space.grid.size:
        return _by_frame(arrays, counts)
    return _padded([u for array in arrays for u in array[:]], counts, axis)


def _by_frame(arrays: Sequence[Any], counts: Sequence[int]) -> np.ndarray:
    """Numbers for each frame of as many samples as there are `counts`, padded in time."""
    rows = [u for array in arrays for u in array[:]][: len(counts)]
    return _padded(rows, [len(u) for u in rows], 0)


def _has_field(found: Functions) -> bool:
    """Whether its parameters lie on the nodes."""
    shape = () if found.parameters is None else found.parameters.shape[1:]
    return len(shape) > 1 or shape == found.space.grid.shape


def _outline(found: Functions) -> tuple:
    """What the files of one set have in common."""
    space, rows = found.space, found.parameters
    numbers = None if rows is None or _has_field(found) else rows.shape[1:]
    kinds = found.has_time, found.times is None
    return space.channels, space.channel_axis, space.arrangement.parameters, numbers, kinds


def _padded(samples: Sequence[np.ndarray], counts: Sequence[int], axis: int) -> np.ndarray:
    kept = [u.take(np.arange(count), axis) for u, count in zip(samples, counts, strict=False)]
    shape = [max(sizes) for sizes in zip(*(u.shape for u in kept), strict=True)]
    array = np.full((len(kept), *shape), np.nan, np.result_type(kept[0], np.float32))
    for row, u in zip(array, kept, strict=True):
        row[tuple(map(slice, u.shape))] = u
    return array
