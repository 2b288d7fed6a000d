"""VTK's formats, through VTK itself. This module imports it, so it is imported only on use."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from vtkmodules import vtkCommonCore, vtkFiltersCore, vtkFiltersGeneral, vtkIOLegacy, vtkIOXML
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from ._mesh import MARK, CellBlock, MeshFile

# VTK's numbers for each shape of cell, in all its orders. These list their corners first.
_TYPES = {
    "vertex": (0, 1, 2),
    "line": (3, 21, 35, 68, 75),
    "triangle": (5, 22, 34, 69, 76),
    "polygon": (7,),
    "quad": (8, 9, 23, 28, 30, 70, 77),
    "tetra": (10, 24, 71, 78),
    "hexahedron": (11, 12, 25, 29, 33, 72, 79),
    "wedge": (13, 26, 31, 32, 73, 80),
    "pyramid": (14, 27, 37),
}
_SHAPES = {number: shape for shape, numbers in _TYPES.items() for number in numbers}
# Pixels and voxels list their corners row by row, and not round each face.
_REORDERED = {8: [0, 1, 3, 2], 11: [0, 1, 3, 2, 4, 5, 7, 6]}
_XML_READERS = {
    ".vtu": vtkIOXML.vtkXMLUnstructuredGridReader,
    ".vtp": vtkIOXML.vtkXMLPolyDataReader,
    ".vts": vtkIOXML.vtkXMLStructuredGridReader,
    ".vtr": vtkIOXML.vtkXMLRectilinearGridReader,
    ".vti": vtkIOXML.vtkXMLImageDataReader,
}
_END = "uapjax_end"


def read_vtk(path: Path) -> MeshFile:
    with _raising():
        data = _load(path)
        grid = data if data.IsA("vtkUnstructuredGrid") else _unstructured(data)
        if not grid.GetNumberOfPoints():
            raise ValueError("it has no points")
        if not set(_distinct(_cell_types(grid))) <= set(_SHAPES):
            grid = _simplices(grid)
    points, blocks = np.array(vtk_to_numpy(grid.GetPoints().GetData())), _blocks(grid)
    cell_data = _arrays(grid.GetCellData(), grid.GetNumberOfCells())
    return MeshFile(
        points,
        [block for block, _ in blocks],
        _arrays(grid.GetPointData(), len(points)),
        {name: [values[rows] for _, rows in blocks] for name, values in cell_data.items()},
        _arrays(data.GetFieldData(), None),
    )


def write_vtk(
    path: Path, source: Path, fields: Mapping[str, np.ndarray], numbers: Mapping[str, np.ndarray]
) -> None:
    """A copy of `source`, with these in the place of any arrays of the same names."""
    with _raising():
        data = _load(source)
        for name, values in {**fields, **numbers}.items():
            for holder in (data.GetPointData(), data.GetCellData(), data.GetFieldData()):
                holder.RemoveArray(name)
            values = values[: data.GetNumberOfPoints()] if name in fields else values
            array = numpy_to_vtk(np.atleast_1d(values), deep=True)
            array.SetName(name)
            (data.GetPointData() if name in fields else data.GetFieldData()).AddArray(array)
        if path.suffix.lower() == ".vtk":
            writer: Any = vtkIOLegacy.vtkDataSetWriter()
            writer.SetFileTypeToBinary()
            writer.SetHeader(MARK)
            writer.SetFileVersion(42)  # meshio reads no grids in the later version
        else:
            writer = vtkIOXML.vtkXMLDataSetWriter()
            writer.SetDataModeToBinary()  # meshio cannot read the default, appended data
            data = _unstructured(data) if path.suffix.lower() == ".vtu" else data
        writer.SetFileName(str(path))
        writer.SetInputData(data)
        writer.Write()


@contextlib.contextmanager
def _raising() -> Iterator[None]:
    """VTK prints its errors and goes on, so they are collected and raised."""
    window, logger = vtkCommonCore.vtkOutputWindow, vtkCommonCore.vtkLogger
    usual, messages = window.GetInstance(), vtkCommonCore.vtkStringOutputWindow()
    verbosity = logger.GetCurrentVerbosityCutoff()
    window.SetInstance(messages)
    logger.SetStderrVerbosity(logger.VERBOSITY_OFF)
    try:
        yield
    finally:
        window.SetInstance(usual)
        logger.SetStderrVerbosity(verbosity)
        if lines := messages.GetOutput().splitlines():
            # The first line says where in VTK's source the message comes from.
            raise OSError(lines[1].rpartition("): ")[2])


def _load(path: Path) -> Any:
    if path.suffix.lower() == ".vtk":
        return _load_legacy(path)
    reader = _XML_READERS[path.suffix.lower()]()
    reader.SetFileName(str(path))
    reader.Update()
    return reader.GetOutputDataObject(0)


def _load_legacy(path: Path) -> Any:
    """VTK does not notice if a file ends within an array, so one more is put after the last."""
    content = path.read_bytes()
    data = _parsed(content + f"\n\nFIELD end 1\n{_END} 1 1 char\n0\n".encode())
    if data.GetFieldData().HasArray(_END):  # it has taken the place of the file's own field data
        return _parsed(content)
    for holder in (data.GetPointData(), data.GetCellData()):
        if holder.HasArray(_END):
            holder.RemoveArray(_END)
            return data
    raise ValueError("an array has too few values, or one that is no number")


def _parsed(content: bytes) -> Any:
    """Given as a string, a grid's description would end at the first zero byte."""
    reader = vtkIOLegacy.vtkDataSetReader()
    reader.ReadFromInputStringOn()
    reader.SetInputArray(
        numpy_to_vtk(np.frombuffer(content, np.int8), array_type=vtkCommonCore.VTK_CHAR)
    )
    for kind in ("Scalars", "Vectors", "Normals", "Tensors", "ColorScalars", "TCoords", "Fields"):
        getattr(reader, f"ReadAll{kind}On")()
    reader.Update()
    return reader.GetOutputDataObject(0)


def _unstructured(data: Any) -> Any:
    converter = vtkFiltersCore.vtkAppendFilter()
    converter.AddInputData(data)
    converter.Update()
    return converter.GetOutput()


def _simplices(grid: Any) -> Any:
    """Polyhedra, strips and the like are cut into simplices on the same nodes."""
    nodes = vtk_to_numpy(grid.GetCells().GetConnectivityArray())
    if nodes.min() < 0 or nodes.max() >= grid.GetNumberOfPoints():
        raise ValueError("a cell names a node that does not exist")
    cutter = vtkFiltersGeneral.vtkDataSetTriangleFilter()
    cutter.SetInputData(grid)
    cutter.Update()
    return cutter.GetOutput()


def _cell_types(grid: Any) -> np.ndarray:
    if not grid.GetNumberOfCells():
        return np.empty(0, int)
    return np.asarray(vtk_to_numpy(grid.GetCellTypes()))


def _blocks(grid: Any) -> list[tuple[CellBlock, np.ndarray]]:
    """The cells of each type and size, and their numbers among all the cells."""
    if not grid.GetNumberOfCells():
        return []
    nodes = np.asarray(vtk_to_numpy(grid.GetCells().GetConnectivityArray()))
    offsets = np.asarray(vtk_to_numpy(grid.GetCells().GetOffsetsArray()))
    types, sizes, blocks = _cell_types(grid), np.diff(offsets), []
    for number in _distinct(types):
        for size in _distinct(sizes[types == number]):
            is_chosen = (types == number) & (sizes == size)
            own = nodes if is_chosen.all() else nodes[np.repeat(is_chosen, sizes)]
            own = own.reshape(is_chosen.sum(), size)[:, _REORDERED.get(number, slice(None))]
            blocks.append((CellBlock(_SHAPES[number], own.copy()), np.flatnonzero(is_chosen)))
    return blocks


def _distinct(counts: np.ndarray) -> list[int]:
    return np.flatnonzero(np.bincount(counts)).tolist()


def _arrays(holder: Any, count: int | None) -> dict[str, np.ndarray]:
    """The arrays of numbers, each of which must have `count` rows."""
    found = {}
    for index in range(holder.GetNumberOfArrays()):
        array = holder.GetArray(index)
        if array is None or array.IsA("vtkBitArray") or not array.GetName():
            continue
        found[array.GetName()] = values = np.array(vtk_to_numpy(array))
        if count is not None and len(values) != count:
            raise ValueError(f"{array.GetName()!r} has {len(values)} values, not {count}")
    return found
