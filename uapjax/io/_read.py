"""Pairs of functions from one file or two."""

import dataclasses
from typing import Any

import numpy as np

from .._errors import InputError
from .._host import subset
from ..spaces import Grid, Pairs, Space
from ._arrays import DataFile, Source
from ._functions import Functions, gather, oriented
from ._labelled._order import named_like
from ._request import OPTIONS, Request, check_options, key_for, request_for


def read(
    path: Source,
    targets: "Source | None" = None,
    *,
    input: str | None = None,
    target: str | None = None,
    grid: Grid | str | None = None,
    target_grid: Grid | str | None = None,
    input_channels: str | None = None,
    target_channels: str | None = None,
    mesh: int = 0,
    limit: int | None = None,
    like: tuple[Space, Space] | None = None,
    **options: Any,
) -> Pairs:
    """Read pairs of functions from one file, or inputs from one and `targets` from another.

    - `input` and `target` name the arrays: by default "x" and "y", or what the format means by
      them. Several names with commas become channels, and "first..last" is a table's columns.
    - `grid`: a layout, which the file's coordinates are then given; or a whole `Grid`.
    - `mesh=d`: samples are NaN-padded lists of nodes in d dimensions, as for `Pairs.of_meshes`.
    - `limit`: read only the first so many samples.
    - `like`: a model's `(domain, codomain)`, which supply every option that is not given. The
      file's coordinates must then cover the model's.

    The other options are those of `Arrangement` and of `Pairs`.
    """
    given = {name: options.pop(name, None) for name in OPTIONS}
    domain, codomain = like or (None, None)
    first = request_for(path, domain, grid, input_channels, limit, given)
    source = targets or first.file
    second = request_for(source, codomain, target_grid or grid, target_channels, limit, given)
    keys = key_for(first, input, "x"), key_for(second, target, "y", alone=bool(targets))
    if not targets:
        _check_apart(first.file, keys[0][0], keys[1][0], named=target is not None)
    elif all(r.file.ids(r.arrangement.id) for r in (first, second)):
        second = dataclasses.replace(second, limit=None)  # the ids choose among the targets
    x, y = _gather_both((first, second), keys)
    check_options(given, (first, second), (x, y), None if target_grid else grid)
    rows = _matched(x, y, whole=not limit) if targets else None
    values, names = (
        y.values if rows is None else subset(y.values, rows),
        (x.space.name, y.space.name),
    )
    if input is None and not like:
        mesh = mesh or first.file.contents.mesh
    if mesh := mesh or (domain.mesh if domain else 0):
        if options.get("codebook") or options.get("embedding") or given["stride"]:
            raise InputError("Meshes take numbers at their nodes; no labels, embedding or stride.")
        data = Pairs.of_meshes(
            x.values[:], values[:], mesh, names=names, weights=options.get("weights")
        )
    else:
        grids: Any = _grids(x, y, bool(like), grid, target_grid)
        if domain and codomain and options.get("gaps") is None:
            options["gaps"] = domain.gaps or codomain.gaps or None
        channels = {"input_channels": x.space.channel_axis, "target_channels": y.space.channel_axis}
        data = Pairs(x.values, values, names=names, **grids, **channels, **options)
    data.domain = dataclasses.replace(data.domain, arrangement=x.space.arrangement)
    data.codomain = dataclasses.replace(data.codomain, arrangement=y.space.arrangement)
    return data


def _check_apart(file: DataFile, input: str, target: str, named: bool) -> None:
    """Refuse one file that has no targets, or whose targets are among the inputs."""
    if not named and target not in file and target == "y" and (input in file or "," in input):
        entry = file.entry(input.split(",")[0])
        if entry.time or (len(file.keys) == 1 and len(entry.shape) > 2):
            raise InputError(
                f"{file.path} has no targets. If it holds trajectories, learn their time step with "
                "--model trajectory; otherwise use --target, a second file or --generative."
            )
    if len(file.keys) == 1 and not (file.is_table and named):
        rank = len(file.entry(file.keys[0]).shape)
        hint = " For trajectories, use --model trajectory." * (rank > 2)
        raise InputError(f"{file.path} holds one array; give the targets as a second file.{hint}")
    if file.is_table:
        columns = lambda keys: {
            c for key in keys.split(",") for c in file.entry(key.strip()).columns
        }
        if shared := sorted(columns(input) & columns(target)):
            raise InputError(
                f"The column {shared[0]!r} is both input and target. Name the input's columns, as "
                "in --input FIRST..LAST."
            )


def _gather_both(requests: tuple[Request, Request], keys: Any) -> list[Functions]:
    """Both sides. If one has fewer axes, it is a state, and `time_axis` is for the other."""
    ranks = [
        len(r.file.entry(key if key in r.file else key.split(",")[0]).shape) - bool(r.channels)
        if r.arrangement.time_axis and not r.like
        else 0
        for r, (key, _) in zip(requests, keys, strict=True)
    ]
    timeless = lambda r: dataclasses.replace(
        r, arrangement=dataclasses.replace(r.arrangement, time_axis=None)
    )
    own = [timeless(r) if n < max(ranks) else r for r, n in zip(requests, ranks, strict=True)]
    sides = [gather(own[0], *keys[0])]
    sides.append(gather(named_like(own[1], sides[0].space), *keys[1]))
    if (i := _borrower(*sides)) is not None and not own[i].like:
        lender = sides[1 - i].space
        if lender.arrangement.falling:
            sides[i] = gather(oriented(own[i], lender, sides[i].space.grid.ndim), *keys[i])
    return sides


def _borrower(x: Functions, y: Functions) -> int | None:
    """The side that has no coordinates and takes the other's, since the sizes agree."""
    grids, i = [x.space.grid, y.space.grid], int(x.has_coordinates)
    alike = grids[i].ndim and grids[1 - i].shape[-grids[i].ndim :] == grids[i].shape
    return i if alike and x.has_coordinates != y.has_coordinates else None


def _matched(x: Functions, y: Functions, whole: bool) -> np.ndarray | None:
    """The rows of the targets that go with the inputs, if both have ids."""
    theirs = {name.casefold(): column for name, column in y.ids.items()}
    shared = [(ids, theirs[n.casefold()]) for n, ids in x.ids.items() if n.casefold() in theirs]
    if not shared and len(x.ids) == len(y.ids) == 1:
        shared = [(*x.ids.values(), *y.ids.values())]
    inputs, outputs = (
        [*zip(*(pair[i].astype(str).tolist() for pair in shared), strict=True)] for i in (0, 1)
    )
    if inputs == outputs:
        return None if whole else np.arange(min(len(x.values), len(y.values)))
    if not whole and inputs == outputs[: len(inputs)]:
        return np.arange(len(inputs))
    rows = {key: row for row, key in enumerate(outputs)}
    if lone := sorted(set(inputs) ^ set(outputs) if whole else set(inputs) - set(outputs)):
        raise InputError(
            f"{len(lone)} ids, such as {' '.join(lone[0])!r}, are in only one of the two files. "
            "Give each input a target with the same id."
        )
    if len(rows) < len(outputs) or len(set(inputs)) < len(inputs):
        raise InputError("The two files have ids that repeat and differ in order; sort them alike.")
    return np.array([rows[key] for key in inputs])


def _grids(x: Functions, y: Functions, known: bool, grid: Any, target_grid: Any) -> dict[str, Any]:
    """The grids for `Pairs`. A side without coordinates takes the other's, if the sizes agree."""
    if isinstance(grid, Grid):
        return {"grid": grid, "target_grid": target_grid}
    grids = [x.space.grid, y.space.grid]
    if not known and not target_grid and (i := _borrower(x, y)) is not None:
        grids[i] = Grid(*grids[1 - i].axes[-grids[i].ndim :])
    return {
        "grid": grids[0],
        "target_grid": target_grid if isinstance(target_grid, Grid) else grids[1],
    }
