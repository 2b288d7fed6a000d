"""Samples from mesh files, one to a file, with any parameters from tables beside them."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ..._errors import InputError
from ...spaces import Arrangement, Geometry
from .._arrays import HDF5
from .._formats._mesh import XDMF, MeshFile
from .._listing import names_of
from .._many._joining import FILE
from .._tables import TABLES
from ._keys import POINTS, Batch, Keys
from ._mesh_file import is_mesh_file, read_mesh_file
from ._table import Tables


def meshes_and_tables(sources: Sequence[object], given: Arrangement) -> tuple[list[Path], Tables]:
    paths = [Path(str(source)) for source in sources]
    meshes, tables = list(filter(is_mesh_file, paths)), []
    for path in (path for path in paths if not is_mesh_file(path)):
        if path.suffix.lower() not in TABLES:
            raise InputError(
                f"{path} is neither a mesh file, like {meshes[0]}, nor a table of parameters; "
                "leave it out."
            )
        tables.append(path)
    own = Arrangement(id=given.id, header=given.header, decimal=given.decimal)
    return meshes, Tables(tables, own)


def companions(files: Sequence[Path]) -> list[Path]:
    """The other files that are read with these mesh files: tables, and the HDF5 files of XDMF."""
    meshes = list(filter(is_mesh_file, files))
    folders = {file.parent for file in meshes if file.suffix.lower() in XDMF}
    heavy = [own for folder in folders for own in folder.glob("*") if own.suffix.lower() in HDF5]
    return [*Tables((), Arrangement()).paths(meshes), *sorted(heavy)]


def from_mesh_files(sources: Sequence[object], keys: Keys) -> tuple[Keys, Iterator[Batch]]:
    """The keys with their defaults, and each file's sample, which is read when it is asked for."""
    files, tables = meshes_and_tables(sources, keys.arrangement)
    for option in ("points", "cells", "target_points", "sample_axis"):
        if option in keys.stated:
            raise InputError(
                f"{files[0]} is one sample with its own mesh; leave out "
                f"--{option.replace('_', '-')}."
            )
    if keys.queries:
        raise InputError(
            f"The model needs target points, which {files[0]} cannot hold; give it arrays."
        )
    if keys.targets is None:
        keys = dataclasses.replace(keys, targets=_only_target(files[0], keys))
    keys = dataclasses.replace(keys, inputs=keys.inputs or (), points=(POINTS,), cells="cells")
    named = zip(files, names_of(files), strict=True)
    return keys, (_sample(file, name, keys, tables) for file, name in named)


def _only_target(file: Path, keys: Keys) -> tuple[str, ...]:
    names = read_mesh_file(file).names
    rest = [name for name in names if name not in (*keys.quantities, keys.weights)]
    if len(rest) != 1:
        raise InputError(
            f"Name what is to be learned with --target (`target=` in Python). {file} holds "
            f"{_listed(names)}; `inspect` suggests a choice."
        )
    return (rest[0],)


def _sample(file: Path, name: str, keys: Keys, tables: Tables) -> Batch:
    mesh = read_mesh_file(file)
    try:
        geometry = Geometry(mesh.points, mesh.cells)
        if keys.weights:
            weights = _value(mesh, file, keys.weights, tables)[0]
            geometry = Geometry(mesh.points, geometry.cells, weights)
        found = {key: _value(mesh, file, key, tables) for key in keys.quantities}
        groups = [key for key in keys.groups if key.casefold() not in (FILE, "none")]
        labels = {key: _value(mesh, file, key, tables)[0].ravel() for key in groups}
    except InputError as error:
        if str(file) in str(error):
            raise
        raise InputError(f"{file}: {error}") from error
    values = {key: [own] for key, (own, _) in found.items()}
    fields = frozenset(key for key, (_, is_field) in found.items() if is_field)
    return Batch(str(file), [geometry], [], values, fields, {}, {FILE: np.array([name])}, labels)


def _value(mesh: MeshFile, file: Path, key: str, tables: Tables) -> tuple[np.ndarray, bool]:
    """A quantity, and whether it lies on the nodes. The file's own come before a table's."""
    alike = [name for name in mesh.names if name.casefold() == key.casefold()]
    name = alike[0] if len(alike) == 1 else key
    if name in mesh.point_data or name in mesh.cell_data:
        values = mesh.at_nodes(name)
        return (values[:, 0] if values.shape[1] == 1 else values), True
    if name in mesh.field_data:
        return np.squeeze(np.ravel(mesh.field_data[name])), False
    if (value := tables.value(file, key)) is not None:
        return value, False
    beside = [table for table, is_beside in tables.near(file) if is_beside]
    columns = "".join(f", and {own.path.name} has {_listed(own.names)}" for own in beside)
    raise InputError(
        f"{file} has no {key!r}. It holds {_listed(mesh.names)}{columns}. Every file needs each "
        "quantity, as its own data or in a table beside it with a column of file names."
    )


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:20])) + ", …" * (len(names) > 20) or "only a mesh"
