"""The samples of many files as one batch, with their meshes as a model takes them."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from ..._errors import InputError
from ...spaces import Geometry, Nodes, Space
from .._entries import Ids
from ._keys import Batch, Keys

# Along a flat axis, a mesh is at most this share of its length.
_FLAT = 1e-9


def joined(batches: Iterable[Batch], keys: Keys, limit: int | None) -> Batch:
    """No file is read beyond the `limit` of samples."""
    found, count = [], 0
    for batch in batches:
        _check_numbers(batch)
        _check_alike(batch, found[0] if found else batch, keys)
        found.append(batch)
        count += len(batch.meshes or batch.queries)
        if limit and count >= limit:
            break

    def chained(lists: Iterable[list]) -> list:
        return list(itertools.chain.from_iterable(lists))[:limit]

    def columns(tables: Sequence[Ids]) -> Ids:
        names = [name for name in tables[0] if all(name in own for own in tables)]
        return {name: np.concatenate([own[name] for own in tables])[:limit] for name in names}

    paths = chained([own.path] * len(own.meshes or own.queries) for own in found)
    meshes, queries = chained(own.meshes for own in found), chained(own.queries for own in found)
    return found[0]._replace(
        meshes=_for_model(meshes, paths, keys.mesh, may_be_flat=not queries),
        queries=_for_model(queries, paths, keys.queries, may_be_flat=False),
        values={key: chained(own.values[key] for own in found) for key in found[0].values},
        ids=columns([own.ids for own in found]),
        labels=columns([own.labels for own in found]),
    )


def _check_numbers(batch: Batch) -> None:
    for key, (first, *_) in batch.values.items():
        if not np.can_cast(first.dtype, complex):
            raise InputError(
                f"Meshes take numbers, but {key!r} is {first.tolist()!r} for {batch.path}. "
                "Encode it as numbers, such as a column of 0 and 1 for each category."
            )


def _check_alike(batch: Batch, first: Batch, keys: Keys) -> None:
    for key in batch.values:
        own, usual = (_described(each, key) for each in (batch, first))
        known, who = keys.known.get(key), first.path
        if known and (known.mesh or not known.grid.ndim):
            usual, who = _words(known.array_channels, bool(known.mesh)), "the model"
        if own != usual:
            raise InputError(
                f"{key!r} is {own} in {batch.path}, but {usual} in {who}. Every file needs the "
                "same quantities."
            )


def _described(batch: Batch, key: str) -> str:
    sample = batch.values[key][0]
    if key in batch.fields:
        return _words(sample[0].size, True)
    return _words(sample.size, False) if sample.ndim < 2 else f"of shape {sample.shape}"


def _words(count: int, is_field: bool) -> str:
    numbers = "one number" if count == 1 else f"{count} numbers"
    return f"{numbers} at each node" if is_field else numbers


def _for_model(
    meshes: list[Geometry], paths: Sequence[str], known: Space[Nodes] | None, may_be_flat: bool
) -> list[Geometry]:
    """Without the axes along which they are flat, such as z = 0. Equal ones become one object."""
    if not meshes:
        return []
    axes = _extended_axes(meshes, paths) if may_be_flat and not known else None
    is_weighted = known.grid.weighted if known else any(map(_has_weights, meshes))
    found: list[Geometry] = []
    for i, (mesh, path) in enumerate(zip(meshes, paths, strict=True)):
        if i and _are_equal(mesh, meshes[i - 1]):
            found.append(found[-1])
            continue
        if is_weighted and not _has_weights(mesh):
            raise InputError(
                f"The mesh in {path} has no cells, unlike the {'training' if known else 'other'} "
                "meshes. Save it with its cells or, for arrays, name them with --cells."
            )
        first = meshes[0].cells
        if is_weighted and first and mesh.cells and mesh.cells.dimensions != first.dimensions:
            raise InputError(
                f"The mesh in {path} has {mesh.cells}, but that in {paths[0]} has {first}. Give "
                "only volumes, only surfaces or only curves."
            )
        kept = _axes_of_model(mesh, path, known) if known else axes
        points = mesh.points if kept is None else mesh.points[:, kept]
        if mesh.cells and mesh.cells.dimensions > points.shape[1]:
            raise InputError(f"The mesh in {path} is flat, but has {mesh.cells}; repair it.")
        found.append(
            Geometry(points, mesh.cells, mesh.weights) if is_weighted else Geometry(points)
        )
    return found


def _has_weights(mesh: Geometry) -> bool:
    return mesh.cells is not None or mesh.weights is not None


def _are_equal(mesh: Geometry, other: Geometry) -> bool:
    return mesh is other or (
        mesh.cells == other.cells
        and np.array_equal(mesh.points, other.points)
        and np.array_equal(mesh.weights, other.weights)
    )


def _extended_axes(meshes: Sequence[Geometry], paths: Sequence[str]) -> np.ndarray | None:
    for mesh, path in zip(meshes, paths, strict=True):
        if mesh.points.shape[1] != meshes[0].points.shape[1]:
            raise InputError(
                f"The points in {path} have {mesh.points.shape[1]} coordinates, but those in "
                f"{paths[0]} have {meshes[0].points.shape[1]}; save them alike."
            )
    distinct = {id(mesh): mesh.points for mesh in meshes}
    extended = np.flatnonzero(~_is_flat(np.concatenate(list(distinct.values()))))
    return extended if extended.size else None


def _is_flat(points: np.ndarray) -> np.ndarray:
    lengths = np.array([np.ptp(column) for column in points.T])
    return lengths <= _FLAT * lengths.max()


def _axes_of_model(mesh: Geometry, path: str, known: Space[Nodes]) -> np.ndarray:
    """All but as many of the last flat axes as the model has fewer."""
    count, flat = mesh.points.shape[1], np.flatnonzero(_is_flat(mesh.points))
    if not 0 <= count - known.mesh <= len(flat):
        raise InputError(
            f"The points in {path} are {count - len(flat)}-D, but the model's are {known.mesh}-D."
        )
    return np.delete(np.arange(count), flat[::-1][: count - known.mesh])
