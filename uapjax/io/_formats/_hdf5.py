"""HDF5, and the NetCDF 4 and MATLAB v7.3 within it. Nothing outside the file is ever opened."""

import functools
import posixpath
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ..._errors import InputError
from .._entries import (
    MOST_SPANNED,
    Contents,
    Coordinates,
    Entry,
    Index,
    Lazy,
    check_declared,
    refusal,
)
from .._files import reporting, require_extra
from .._handles import Handle
from .._labelled._datasets import PACKING, unpacked
from .._layouts._pdebench import pdebench
from .._layouts._rigno import rigno
from .._layouts._the_well import the_well
from .._slabs import in_place
from ._heaps import check_heaps
from ._netcdf import read_netcdf3, read_netcdf4

if TYPE_CHECKING:
    import h5py

_COMPLEX_PARTS = (("real", "imag"), ("real", "imaginary"), ("re", "im"), ("r", "i"))
_NETCDF_MARKS = ("_NCProperties", "_nc3_strict", "_Netcdf4Dimid", "_Netcdf4Coordinates")
_OUTSIDE = "{!r} is kept in another file, and such links are not followed. Read that file instead."


def read_hdf5_or_netcdf(path: Path) -> Contents:
    """Either is often named as the other, so the content decides."""
    with path.open("rb") as file:
        classic = file.read(3) == b"CDF"
    return read_netcdf3(path) if classic else read_hdf5(path)


def read_hdf5(path: Path) -> Contents:
    import h5py

    # Without a chunk cache, a row is read alone and not with the rest of its chunks.
    handle = Handle(path, lambda place: h5py.File(place, "r", rdcc_nbytes=0))
    with handle.opened() as file:
        contents = _contents(handle, file)
    return contents or read_netcdf4(path)


def _contents(handle: "Handle[h5py.File]", file: "h5py.File") -> Contents | None:
    """None for NetCDF. Entries know their arrays by name, so that the file can be closed."""
    import h5py

    links = {}
    file.visititems_links(links.__setitem__)
    nodes: dict[str, Any] = {
        name: file[name] for name, link in links.items() if isinstance(link, h5py.HardLink)
    }
    check_heaps(handle.path, file, nodes)
    if any(mark in node.attrs for node in (file, *nodes.values()) for mark in _NETCDF_MARKS):
        _check_all(handle, links, nodes)
        file.close()
        return None
    for name, link in links.items():
        if isinstance(link, h5py.SoftLink):
            target = posixpath.normpath(posixpath.join("/", posixpath.dirname(name), link.path))
            nodes[name] = nodes.get(target[1:])
    entries = {
        name: functools.cache(functools.partial(_entry, handle, name, str(node.name)))
        for name, node in nodes.items()
        if isinstance(node, h5py.Dataset) and not name.startswith("#")
    } | {
        name: refusal(_OUTSIDE.format(name))
        for name, link in links.items()
        if isinstance(link, h5py.ExternalLink)
    }
    if nodes.get("dimensions") is not None and "spatial_dims" in nodes["dimensions"].attrs:
        attributes = {name: dict(node.attrs) for name, node in nodes.items() if node is not None}
        return the_well(entries, attributes, np.asarray(file.attrs["n_trajectories"]).item())
    return pdebench(entries) or rigno(entries) or Contents(entries)


def _check_all(
    handle: "Handle[h5py.File]", links: Mapping[str, object], nodes: Mapping[str, object]
) -> None:
    """xarray opens every array of a file at once, so each must be safe to open."""
    import h5py

    for name, link in links.items():
        if isinstance(link, h5py.ExternalLink):
            raise InputError(_OUTSIDE.format(name))
    for name, node in nodes.items():
        if isinstance(node, h5py.Dataset):
            _check(handle.path, name, node)


def _entry(handle: "Handle[h5py.File]", name: str, key: str) -> Entry:
    with handle.opened() as file:
        return _entry_of(handle, name, file[key])


def _entry_of(handle: "Handle[h5py.File]", name: str, dataset: Any) -> Entry:
    import h5py

    stored, attributes = _lazy(handle, name, dataset), dataset.attrs
    if attributes.get("MATLAB_empty"):
        return Entry(np.empty((0, 0)))
    matlab = handle.path.suffix.lower() == ".mat" or "MATLAB_class" in attributes
    if attributes.get("MATLAB_class") == b"char":
        rows = Entry(stored, reversed=True).whole()
        return Entry(np.array(["".join(map(chr, row)).rstrip() for row in rows]))
    if h5py.check_string_dtype(dataset.dtype):
        return Entry(np.array(dataset.asstr("utf-8")[()], object).astype(str))
    if stored.dtype.kind not in "biufc" or "MATLAB_object_decode" in attributes:
        raise InputError(f"{name!r} holds cells, records or objects; save an array of numbers.")
    if any(key in attributes for key in PACKING):
        require_extra("netcdf", f"The packed or masked array {name!r}", "xarray")
        stored = unpacked(stored, attributes)
    scales = [dataset.file[refs[0]] if len(refs) else None for refs in _scales(dataset)]
    coordinates = {
        axis: Coordinates(Entry(_lazy(handle, scale.name, scale)).whole())
        for axis, scale in enumerate(scales)
        if scale is not None and scale.dtype.kind in "iuf"
    }
    entangled = dataset.compression is not None and dataset.chunks[0] > MOST_SPANNED
    return Entry(stored, matlab, entangled, coordinates)


def _scales(dataset: Any) -> Any:
    return dataset.attrs.get("DIMENSION_LIST", ())


def _check(path: Path, name: str, dataset: Any) -> None:
    if dataset.is_virtual or dataset.external:
        raise InputError(_OUTSIDE.format(name))
    check_declared(path, name, dataset.shape, dataset.dtype.itemsize)


def _lazy(handle: "Handle[h5py.File]", name: str, dataset: Any) -> Lazy:
    _check(handle.path, name, dataset)
    if (offset := _raw_offset(dataset)) is not None:
        return in_place(handle.path, dataset.dtype, dataset.shape, offset)
    key = dataset.name

    def read(index: Index) -> np.ndarray:
        with reporting(handle.path, "an HDF5 file"), handle.opened() as file:
            return cast("h5py.Dataset", file[key])[index]

    return _as_complex(Lazy(dataset.shape, dataset.dtype, read))


def _raw_offset(dataset: Any) -> int | None:
    """Where numbers lie just as NumPy would have them. They are read faster without the library."""
    import h5py

    if dataset.dtype.kind not in "iuf" or not 0 < dataset.nbytes == dataset.id.get_storage_size():
        return None
    is_native = dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype)
    return dataset.id.get_offset() if is_native else None


def _as_complex(stored: Lazy) -> Lazy:
    """Records of a real and an imaginary part, as MATLAB and others save complex numbers."""
    names = list(stored.dtype.names or ())
    if tuple(map(str.lower, names)) not in _COMPLEX_PARTS:
        return stored
    real, imaginary = names
    dtype = np.result_type(stored.dtype[real], stored.dtype[imaginary], np.complex64)

    def read(index: Index) -> np.ndarray:
        parts = stored[index]
        values = np.empty(parts.shape, dtype)
        values.real, values.imag = parts[real], parts[imaginary]
        return values

    return Lazy(stored.shape, dtype, read)
