"""Pairs of functions from one file or two."""

import dataclasses
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from .._errors import InputError, require_kind, require_known
from .._host import Samples
from ..models import Operator
from ..spaces import Grid, Pairs, Product, Side
from ._axis_roles import with_channel_options, with_components, with_rows, with_states
from ._groups import with_groups
from ._listing import Sources, sources_of
from ._many._joining import naming_files
from ._many._reading import groups_over_files
from ._meshes._keys import keys_for
from ._meshes._read import is_on_meshes, read_mesh_pairs
from ._pairing import check_apart, holds_both, in_the_order_of
from ._request import OPTIONS, Request, check_options, key_for, request_for, sample_axes
from ._sample_axes import check_counts, with_sample_axes
from ._scales import with_scales
from ._sides import Group, read_sides, wanted_from, with_shared_grids
from ._tables import LONG

_OF_PAIRS = tuple(inspect.signature(Pairs).parameters)[2:]


def read(
    path: Sources,
    targets: "Sources | None" = None,
    *,
    input: str | None = None,
    target: str | None = None,
    grid: Grid | str | None = None,
    target_grid: Grid | str | None = None,
    input_channels: str | None = None,
    target_channels: str | None = None,
    points: str | None = None,
    cells: str | None = None,
    target_points: str | None = None,
    features: str | Sequence[str] | None = None,
    mesh: int = 0,
    limit: int | None = None,
    scale: str | Mapping[str, str] | None = None,
    like: Operator | tuple[Side, Side] | None = None,
    **options: Any,
) -> Pairs:
    """Read inputs and targets from data files, as `Pairs`.

    `path` is a file, a list of files, a folder or a pattern such as "runs/*.h5". The samples of
    several files are joined, with run2 before run10. If the targets are stored separately, give
    their files as `targets`. If `path` and `targets` each hold both, their samples are joined.

    - `input`, `target`: the names of the arrays. The default is "x" and "y", or the format's usual
      names. Several names, separated by commas, become channels if their shapes agree, and a
      dictionary if not. In a table, "first..last" is a range of columns.
    - `grid`: a `Grid`, or a layout such as "periodic" to apply to the file's coordinates.
    - `points`, `cells`, `weights`, `target_points`: the names of the arrays that hold a mesh. The
      mesh is then an input. Mesh files need none of these.
    - `features`: the geometric features of a mesh, as in `Pairs.of_meshes`.
    - `mesh=d`: each input is a list of nodes, padded with NaN, whose first d columns are
      coordinates.
    - `limit`: the largest number of samples to read.
    - `sample_axis`: "first" or "last", or "none" if each file is one sample. You can also list a
      word for each array, or one for the inputs and one for the targets: "first,last".
    - `scale`: as in `Pairs`, or as text such as "u=log,drag=asinh".
    - `like`: a model, or its `(domain, codomain)`. Options that you leave out are taken from its
      training file. The new file's coordinates must cover the model's.

    The other options are those of `Arrangement` and of `Pairs`.
    """
    require_kind("like", like, Operator | tuple | list | None, "a model")
    require_known(options, [*OPTIONS, *_OF_PAIRS])
    if isinstance(like, Operator):
        options = {"embedding": like.embedding, "codebook": like.codebook} | options
        like = like.domain, like.codomain
    given = {name: options.pop(name, None) for name in OPTIONS}
    likes, words = like or (None, None), sample_axes(given)
    is_apart = targets is not None
    sources, others = sources_of(path), [] if targets is None else sources_of(targets)
    named_arrays = {"points": points, "cells": cells, "target_points": target_points}
    named_arrays |= {"features": features}
    if isinstance(options.get("weights"), str):  # an array of them is for the samples
        named_arrays["weights"] = options.pop("weights")

    def on_meshes() -> Pairs:
        unused = {"input_channels": input_channels, "target_channels": target_channels}
        _check_mesh_options(options | unused | {"mesh": mesh, "target_grid": target_grid})
        keys = keys_for(input, target, likes, given | named_arrays)
        own = {name: options.get(name) for name in ("weights", "groups")} | {"grid": grid}
        data = read_mesh_pairs(sources, others, keys, likes, limit, own)
        return data if scale is None else with_scales(data, scale)

    if is_on_meshes(sources, likes[0], named_arrays):
        return on_meshes()
    first = request_for(sources, likes[0], grid, input_channels, limit, given)
    is_usual = input in (None, first.file.contents.defaults.get("x"))
    if first.file.contents.target_points and is_usual and not (like or mesh):
        return on_meshes()
    second = request_for(
        first if targets is None else targets,
        likes[1],
        target_grid or grid,
        target_channels,
        limit,
        given | {"sample_axis": words[-1]} if is_apart and words else given,
    )
    if is_apart and all(holds_both(own, input, target, likes) for own in (first, second)):
        joined = [*first.sources, *second.sources]
        first, is_apart = request_for(joined, likes[0], grid, input_channels, limit, given), False
        second = request_for(first, likes[1], target_grid or grid, target_channels, limit, given)
    keys = (
        key_for(first, input, "x", likes[0]),
        key_for(second, target, "y", likes[1], alone=is_apart),
    )
    if not is_apart:
        check_apart(first.file, keys[0][0], keys[1][0], named=target is not None)
    elif all(r.others or r.file.ids(r.arrangement.id) for r in (first, second)):
        second = dataclasses.replace(second, limit=None)  # the ids choose among the targets
    if like:
        mesh = mesh or max(factor.mesh for factor in like[0].factors)
    elif input is None:
        mesh = mesh or first.file.contents.mesh

    sides = [wanted_from(first, *keys[0], likes[0]), wanted_from(second, *keys[1], likes[1])]
    sides = with_sample_axes(list(map(with_channel_options, sides)), words, bool(mesh))
    if given["time_axis"] is not None:
        sides = with_states(sides)
    if not like and not mesh:
        uncoded = [options.get("embedding") is None, options.get("codebook") is None]
        sides = with_rows(with_components(sides), uncoded)
    x, y = read_sides(sides, likes)
    groups = with_shared_grids(x + y, lend_grid=not target_grid)
    x, y = groups[: len(x)], groups[len(x) :]
    found = [group.found for group in groups]
    check_options(given, (first, second), found, None if target_grid else grid)
    if is_apart:
        (x,), (y,) = (groups_over_files([side], bool(mesh)) for side in (x, y))
    else:
        x, y = groups_over_files([x, y], bool(mesh))
    x, y = with_groups((first, second), (x, y))
    if is_apart:
        y = in_the_order_of(x, y, whole=not limit)
    check_counts([group.arrays[0] for group in x + y], [len(g.found.values) for g in x + y])

    named = [len(own) > 1 or isinstance(k, Product) for own, k in zip((x, y), likes, strict=True)]
    options["fill"] = found[0].space.arrangement.fill
    if options.get("groups") is None:
        options["groups"] = y[0].found.groups if x[0].found.groups is None else x[0].found.groups
    if mesh:
        data = _meshes(x, y, named, mesh, given | options)
    else:
        options = _meaning_of_nan(options, like, (first, second))
        with naming_files(x[0].found.ids):
            data = _pairs(x, y, named, grid, target_grid, options)
        if not (like or grid or target_grid):
            data = data.with_periodic_axes(placed=any(own.has_coordinates for own in found))
    data.domain, data.codomain = _as_read(data.domain, x), _as_read(data.codomain, y)
    return data if scale is None else with_scales(data, scale)


def _check_mesh_options(options: Mapping[str, Any]) -> None:
    for name, value in options.items():
        is_given = value is not None and value is not False and not (name == "mesh" and not value)
        if is_given and name not in ("weights", "groups", "gaps"):
            flag = "labels" if name == "codebook" else name.replace("_", "-")
            raise InputError(f"With --points or mesh files, leave out --{flag}.")


def _meaning_of_nan(
    options: Mapping[str, Any], like: tuple[Side, Side] | None, requests: Sequence[Request]
) -> dict[str, Any]:
    """Unless it is stated, NaN means what it did to a model; in a long table, not observed."""
    known = [factor for side in like or () for factor in side.factors]
    defaults = {"gaps": any(factor.gaps for factor in known) or None, "outside": None}
    if like or any(request.file.contents.kind == LONG for request in requests):
        defaults["outside"] = any(factor.masked for factor in known)
    return defaults | {name: value for name, value in options.items() if value is not None}


def _pairs(
    x: list[Group],
    y: list[Group],
    named: Sequence[bool],
    grid: Grid | str | None,
    target_grid: Grid | str | None,
    options: Mapping[str, Any],
) -> Pairs:
    def grids(side: list[Group]) -> dict[str, Grid]:
        return {group.found.space.name: group.found.space.grid for group in side}

    def channels(side: list[Group]) -> dict[str, str | None]:
        """A row has none, so that `Pairs` treats it as one that it has recognised itself."""
        found = {}
        for arrays, (_, space, *_) in side:
            is_row = space.block or (len(arrays) == 1 and arrays[0].request.row)
            found[space.name] = None if is_row else space.channel_axis
        return found

    own_grid = isinstance(grid, Grid) or isinstance(target_grid, Grid)
    return Pairs(
        _values(x, named[0]),
        _values(y, named[1]),
        grid if isinstance(grid, Grid) else grids(x),
        target_grid=target_grid if own_grid else grids(y),
        input_channels=channels(x),
        target_channels=channels(y),
        names=(x[0].found.space.name, y[0].found.space.name),
        **options,
    )


def _meshes(
    x: list[Group], y: list[Group], named: Sequence[bool], ndim: int, options: Mapping[str, Any]
) -> Pairs:
    if options.get("codebook") or options.get("embedding") or options["stride"]:
        raise InputError(
            "Data on meshes must be numbers at the nodes, so it takes no labels, embedding or "
            "stride. Leave that option out."
        )
    if options.get("outside"):
        raise InputError("A mesh has nodes only inside its domain; leave out --outside.")
    x, y = (
        [g._replace(found=g.found._replace(values=g.found.values[:])) for g in side]
        for side in (x, y)
    )
    names = x[0].found.space.name, y[0].found.space.name
    return Pairs.of_meshes(
        _values(x, named[0]),
        _values(y, named[1]),
        ndim,
        names=names,
        **{name: options.get(name) for name in ("weights", "groups", "fill")},
    )


def _values(side: list[Group], named: bool) -> Samples | dict[str, Samples]:
    if not named:
        return side[0].found.values
    return {group.found.space.name: group.found.values for group in side}


def _as_read(side: Side, groups: list[Group]) -> Side:
    """A side that remembers how its file was arranged, and which quantity has which channels."""
    factors = []
    for factor, group in zip(side.factors, groups, strict=True):
        read = group.found.space
        widths = read.widths if sum(read.widths) == factor.array_channels else ()
        factors.append(dataclasses.replace(factor, arrangement=read.arrangement, widths=widths))
    return side.with_factors(factors)
