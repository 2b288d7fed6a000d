"""Pairs on meshes, or a model's inputs, from mesh files or from arrays."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..._errors import InputError, require_positive
from ...spaces import Arrangement, Domain, Geometry, Grid, Pairs, Side, Space, as_groups
from ...spaces._data._meshes import stacked
from .._arrays import DataFile, Source
from .._entries import Ids
from .._groups import repeated_ids
from .._many._joining import FILE, INDEX, naming_files
from ._from_arrays import from_arrays
from ._from_files import from_mesh_files
from ._joined import joined
from ._keys import POINTS, TARGET_POINTS, Batch, Keys, has_geometry
from ._mesh_file import is_mesh_file

# Up to this many values that are not on the nodes are plain numbers, whatever --grid says.
_MOST_NUMBERS = 8


def is_on_meshes(sources: Sequence[Source], domain: Side | None, given: Mapping[str, Any]) -> bool:
    """Whether the files, a model or the options of `MESH_OPTIONS` say where the meshes are."""
    if given.get("points") or any(map(is_mesh_file, sources)) or has_geometry(domain):
        return True
    for name in ("cells", "weights", "features"):
        if given.get(name):
            raise InputError(f"--{name} is for meshes; name their nodes with --points.")
    return bool(given.get("target_points"))


def read_mesh_pairs(
    sources: Sequence[Source],
    others: Sequence[Source],
    keys: Keys,
    likes: Sequence[Side | None],
    limit: int | None,
    options: Mapping[str, Any],
) -> Pairs:
    """The `others` may hold the targets. The `options` are for `Pairs.of_meshes`."""
    keys, batch = _read(sources, others, keys, limit)
    if both := set(keys.inputs or ()) & set(keys.targets or ()):
        raise InputError(f"{min(both)!r} is both input and target; name two different arrays.")
    if batch.ends.get(TARGET_POINTS) == "rows" and not batch.meshes:
        batch = _rows_merged(batch, keys)
    names = _geometry_names(keys)
    x = _geometries(batch, names) | _side(batch, keys, keys.inputs or (), likes[0], is_input=True)
    y = _side(batch, keys, keys.targets or (), likes[1], is_input=False)
    options = dict(options)
    if options.get("groups") is None:
        options["groups"] = groups_in(batch, keys)
    with naming_files(batch.ids):
        data = Pairs.of_meshes(
            _as_given(x, likes[0]),
            _as_given(y, likes[1]),
            target_points=names.get(TARGET_POINTS),
            features=keys.features,
            names=(next(iter(x)), next(iter(y))),
            grid=_grids(batch, keys, options.pop("grid", None)),
            fill=keys.arrangement.fill,
            **options,
        )
    data.domain, data.codomain = (
        side.with_factors([_as_read(space, batch, keys, names) for space in side.factors])
        for side in (data.domain, data.codomain)
    )
    return data


def read_mesh_inputs(
    sources: Sequence[Source], keys: Keys, domain: Side, limit: int | None
) -> tuple[list[np.ndarray], Ids]:
    """An array for each of a model's inputs, in which meshes are padded with NaN."""
    keys, batch = _read(sources, (), keys, limit)
    x = _geometries(batch, _geometry_names(keys))
    x |= _side(batch, keys, keys.inputs or (), domain, is_input=True)
    with naming_files(batch.ids):
        arrays = stacked(domain.factors, [x[space.name] for space in domain.factors])
    return [np.asarray(own) for own in arrays], batch.ids


def _read(
    sources: Sequence[Source], others: Sequence[Source], keys: Keys, limit: int | None
) -> tuple[Keys, Batch]:
    require_positive(limit=1 if limit is None else limit)
    files = list(filter(is_mesh_file, [*sources, *others]))
    if files and keys.known and not (keys.mesh or keys.queries):
        raise InputError(f"{files[0]} is a mesh, but the model was not trained on meshes.")
    if keys.mesh and keys.mesh.channels > keys.mesh.grid.geometry_channels:
        raise InputError(
            f"The model's input {keys.mesh.name!r} has coordinates and values in one array, as "
            "with --mesh; give it such an array, and no --points or mesh file."
        )
    if files:
        keys, batches = from_mesh_files([*sources, *others], keys)
    else:
        keys, batches = from_arrays(sources, others, keys)
    return keys, joined(batches, keys, limit)


def _geometry_names(keys: Keys) -> dict[str, str]:
    """What a model calls its nodes and its target points: as their array is, if they have one."""
    names = {}
    for role, own, known in (
        (POINTS, keys.points, keys.mesh),
        (TARGET_POINTS, keys.target_points, keys.queries),
    ):
        if own:
            is_name = len(own) == 1 and not DataFile.reads(own[0]) and own[0] != "array"
            names[role] = known.name if known else own[0] if is_name else role
    if clash := set(names.values()) & set(keys.quantities):
        raise InputError(f"{min(clash)!r} is the name of the mesh; leave it out, or rename it.")
    return names


def _geometries(batch: Batch, names: Mapping[str, str]) -> dict[str, Any]:
    meshes = {POINTS: batch.meshes, TARGET_POINTS: batch.queries}
    return {name: meshes[role] for role, name in names.items()}


def _side(
    batch: Batch, keys: Keys, own: Sequence[str], like: Side | None, is_input: bool
) -> dict[str, Any]:
    """Each quantity's samples. Targets of one shape are the channels of one array."""
    if like:
        remaining, found = iter(own), {}
        for space in (space for space in like.factors if not space.geometry):
            parts = [next(remaining) for _ in space.parts]
            found[space.name] = _laid_out(_channels(batch, parts), space)
        return found
    kinds = {(key in batch.fields, batch.values[key][0].shape, batch.ends.get(key)) for key in own}
    is_plain = all(batch.values[key][0].ndim == (key in batch.fields) for key in own)
    is_real = all(batch.values[key][0].dtype.kind != "c" for key in own)
    if not is_input and len(kinds) == 1 and is_plain and is_real:
        return {",".join(own): _channels(batch, own)}
    return {key: _channels(batch, [key]) for key in own}


def _channels(batch: Batch, own: Sequence[str]) -> list[np.ndarray] | np.ndarray:
    """Fields stay a list, and other values become an array."""
    samples = batch.values[own[0]]
    if len(own) > 1:
        join = np.column_stack if own[0] in batch.fields else np.hstack
        samples = list(map(join, zip(*(batch.values[key] for key in own), strict=True)))
    return samples if own[0] in batch.fields else np.stack(samples)


def _laid_out(samples: list[np.ndarray] | np.ndarray, space: Space[Domain]) -> Any:
    """With the axes of length one that a model has."""
    if isinstance(samples, list):
        channels = space.block or (-1,)
        return [own.reshape(len(own), *channels) if space.channel_axis else own for own in samples]
    sizes = iter(samples.shape[1:])
    return samples.reshape(len(samples), *(next(sizes) if n > 1 else 1 for n in space.shape))


def _as_given(side: dict[str, Any], like: Side | None) -> Any:
    if like is None:
        return side if len(side) > 1 else next(iter(side.values()))
    return like.give([side[space.name] for space in like.factors])


def _grids(batch: Batch, keys: Keys, stated: Grid | str | None) -> dict[str, Any] | None:
    """Those of the quantities that are on no mesh: a model's, or else the one that is stated."""
    grids = {}
    for key, (sample, *_) in batch.values.items():
        known = keys.known.get(key)
        if key in batch.fields or sample.size <= _MOST_NUMBERS:
            continue
        if known:
            grids[known.name] = known.grid.resized(*sample.shape) if known.grid.ndim else Grid()
        elif stated:
            grids[key] = stated
    if stated and not grids:
        raise InputError("No array here is on a grid; leave out --grid.")
    return grids or None


def _rows_merged(batch: Batch, keys: Keys) -> Batch:
    """Rows with the same inputs, and a target point each, become one sample with many points."""
    inputs = [np.stack(batch.values[key]) for key in keys.inputs or ()]
    samples: dict[bytes, list[int]] = {}
    for row in range(len(batch.queries)):
        samples.setdefault(b"".join(own[row].tobytes() for own in inputs), []).append(row)
    rows, firsts = list(samples.values()), [own[0] for own in samples.values()]
    values = {
        key: [np.concatenate([own[row] for row in each]) for each in rows]
        if key in batch.fields
        else [own[row] for row in firsts]
        for key, own in batch.values.items()
    }
    points = np.concatenate([own.points for own in batch.queries])
    return batch._replace(
        queries=[Geometry(points[each]) for each in rows],
        values=values,
        ids={name: column[firsts] for name, column in batch.ids.items()},
        labels={name: column[firsts] for name, column in batch.labels.items()},
    )


def groups_in(batch: Batch, keys: Keys) -> np.ndarray | None:
    count = len(batch.meshes or batch.queries)
    if not keys.groups:
        return repeated_ids(batch.ids, count, (FILE, INDEX))
    known = {name.casefold(): own for name, own in {**batch.ids, **batch.labels}.items()}
    columns = [known.get(key.casefold(), np.arange(count)) for key in keys.groups]
    return as_groups(np.array([as_groups(own, count) for own in columns]).T, count)


def _as_read(
    space: Space[Domain], batch: Batch, keys: Keys, names: Mapping[str, str]
) -> Space[Domain]:
    """A space that remembers how its file was arranged, and where its mesh came from."""
    role = next((role for role, name in names.items() if space.geometry and name == space.name), "")
    end = batch.ends.get(role or next(iter(space.parts)), "first")
    arrangement = dataclasses.replace(
        keys.arrangement,
        sample_axis=end if end in ("last", "none") else "first",
        flat=end == "rows",
        fill=space.arrangement.fill,
        points=(),
        cells="",
        weights="",
    )
    if role == POINTS and space.weighted:
        arrangement = remembered_mesh(arrangement, keys, end == "shared")
    elif role:
        own = keys.points if role == POINTS else keys.target_points
        points = tuple(_remembered(key, role, end == "shared") for key in own)
        arrangement = dataclasses.replace(arrangement, points=points)
    return dataclasses.replace(space, arrangement=arrangement)


def remembered_mesh(arrangement: Arrangement, keys: Keys, is_shared: bool) -> Arrangement:
    """With the arrays that the meshes came from."""
    return dataclasses.replace(
        arrangement,
        points=tuple(_remembered(key, POINTS, is_shared) for key in keys.points),
        cells=_remembered(keys.cells, "cells", True),
        weights=_remembered(keys.weights, "weights", is_shared),
    )


def _remembered(key: str, role: str, is_shared: bool) -> str:
    """A file of one mesh is looked for beside other data; one of these samples' meshes is not."""
    if not DataFile.reads(key):
        return key
    return Path(key).name if is_shared else role
