"""Reading and writing a mesh file, by the library that knows its format."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ..._errors import InputError
from .._entries import Contents, Entry, ready
from .._files import parsing, replacing, require_extra
from .._formats._mesh import MARK, MESHIO_FORMATS, VTK, XDMF, MeshFile
from .._signatures import identify

MESH_FILES = (*VTK, *MESHIO_FORMATS)
# Results on a mesh of any other format are written as .vtu.
WRITTEN_MESHES = (*VTK, *XDMF, ".msh")
# A file of results has its mark within so many bytes of its start or its end.
_MARGIN = 128


def is_mesh_file(source: object) -> bool:
    """Whether this is a path with the extension of a mesh format, such as ".vtu"."""
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in MESH_FILES


def read_mesh_file(path: Path) -> MeshFile:
    with parsing(path, f"a {path.suffix} mesh"):
        if (kind := identify(path)) and path.suffix.lower() not in kind.suffixes:
            raise InputError(kind.refusal(path))
        if path.suffix.lower() in VTK:
            require_extra("mesh", path.name, "vtkmodules")
            from .._formats._vtk import read_vtk

            return read_vtk(path)
        require_extra("mesh", path.name, "meshio")
        from .._formats._meshio import read_meshio

        return read_meshio(path)


def mesh_contents(path: Path) -> Contents:
    """The file's arrays by name; cell data have a row for each cell."""
    mesh = read_mesh_file(path)
    cell_data = {name: np.concatenate(parts) for name, parts in mesh.cell_data.items()}
    arrays = {"points": mesh.points, **mesh.field_data, **cell_data, **mesh.point_data}
    return Contents({name: ready(Entry(values)) for name, values in arrays.items()}, kind="a mesh")


def write_mesh_file(
    path: Path, source: Path, fields: Mapping[str, np.ndarray], numbers: Mapping[str, np.ndarray]
) -> None:
    """The mesh of `source` with `fields`, which may be padded, as point data.

    VTK's formats also hold the `numbers`.
    """
    with replacing(path) as scratch:
        if source.suffix.lower() in VTK:
            from .._formats._vtk import write_vtk

            write_vtk(scratch, source, fields, numbers)
        else:
            from .._formats._meshio import write_meshio

            write_meshio(scratch, source, fields)
        if (suffix := path.suffix.lower()) != ".vtk":  # that has the mark as its title
            comment = "$Comments\n{}\n$EndComments\n" if suffix == ".msh" else "\n<!-- {} -->\n"
            with scratch.open("ab") as file:
                file.write(comment.format(MARK).encode())


def holds_results(path: Path) -> bool:
    """Whether a mesh file is one that `write_mesh_file` wrote."""
    with path.open("rb") as file:
        start = file.read(_MARGIN)
        file.seek(max(0, path.stat().st_size - _MARGIN))
        return MARK.encode() in start + file.read()
