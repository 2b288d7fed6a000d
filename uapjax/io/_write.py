"""Writing arrays, part by part, in the arrangement of a model's training file."""

import functools
import itertools
import json
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from .._errors import InputError
from .._host import Samples, as_numbers, mapped, parts
from ..spaces import Axis, Domain, Product, Side, Space, Sphere, Stored, single
from ._arrays import HDF5
from ._entries import Ids
from ._files import PathLike, check_output, replacing
from ._formats import _netcdf, _zarr
from ._formats._numpy import MARK
from ._labelled._dates import dates_as_text
from ._labelled._variables import plan
from ._names import by_name
from ._tables import WRITTEN_TABLES

FORMATS = (".npy", ".npz", ".mat", *HDF5, ".nc", ".zarr", *WRITTEN_TABLES)
Spaces = Side | Mapping[str, Space[Domain]] | None
_LARGEST_MAT, _AXIS_FIELDS = 2**31, ("layout", "bounds", "uneven")


def write(
    path: PathLike,
    arrays: Mapping[str, Samples],
    space: Spaces = None,
    ids: Ids | None = None,
    *,
    steps: str = "step",
) -> None:
    """Write named arrays of samples to a file, in the format that its extension names.

    The file is written completely or not at all.

    - `space`: one space for all the arrays, such as `model.codomain`, or one for each name. The
      arrays are then arranged like the file that this space was read from.
    - `ids`: columns with a value for each sample. A .npy file cannot hold them.
    - `steps`: the name of the time axis, if the arrays have one after their sample axis.

    If an array and its space are both named like "u,v", the channels are written as separate arrays
    "u" and "v". In a .npy file they stay together.
    """
    check_output(path, suffixes=FORMATS[len(arrays) > 1 :])
    suffix, ids = Path(path).suffix.lower(), ids or {}
    arrays = {name: as_numbers(u, name) if np.ma.is_masked(u) else u for name, u in arrays.items()}
    arrays, spaces = _as_written(suffix, arrays, space)
    with replacing(path) as scratch:
        if suffix == ".nc":
            _netcdf.require_libraries(scratch)
            return _netcdf.write_netcdf(scratch, plan(arrays, spaces, ids, steps))
        if suffix == ".zarr":
            _zarr.require_libraries(scratch)
            return _zarr.write_zarr(scratch, plan(arrays, spaces, ids, steps))
        ids = {name: dates_as_text(column) for name, column in ids.items()}
        if suffix in WRITTEN_TABLES:
            from ._tables._write import write_table

            return write_table(scratch, arrays, spaces, ids, steps)
        named: dict[str, Samples] = {name or "id": column for name, column in ids.items()}
        last = {name for name, own in spaces.items() if own.arrangement.sample_axis == "last"}
        if last:
            last |= set(named) - set(arrays)
        for name, samples in arrays.items():
            if name in spaces:
                samples = mapped(functools.partial(_arranged, space=spaces[name]), samples)
            named[name] = samples
        if suffix == ".npy":
            (name,) = arrays
            with scratch.open("wb") as file:
                return _write_npy(file, named[name], name in last)
        if suffix in HDF5:
            scales = {name: _scales(arrays[name].shape, own) for name, own in spaces.items()}
            return _write_hdf5(scratch, named, last, scales)
        {".npz": _write_npz, ".mat": _write_mat}[suffix](scratch, named, last)


def _as_written(
    suffix: str, arrays: Mapping[str, Samples], space: Spaces
) -> tuple[Mapping[str, Samples], Mapping[str, Any]]:
    if isinstance(space, Product):
        spaces = {factor.name: factor for factor in space.factors}
    else:
        spaces = dict.fromkeys(arrays, space) if isinstance(space, Space) else space or {}
    if suffix == ".npy":
        return arrays, spaces
    return by_name(arrays, spaces, for_table=suffix in WRITTEN_TABLES)


def written_shapes(
    path: PathLike, arrays: Mapping[str, Samples], space: Side | Mapping[str, Space[Domain]]
) -> dict[str, tuple[int, ...]]:
    """The name and the shape of each array that `write` puts in a file."""
    suffix = Path(path).suffix.lower()
    arrays, spaces = _as_written(".npy" if suffix in WRITTEN_TABLES else suffix, arrays, space)
    return {name: written_shape(samples, spaces[name]) for name, samples in arrays.items()}


def write_described(path: PathLike, arrays: Mapping[str, tuple[np.ndarray, Side]]) -> None:
    """Write a .npz file that also records each array's grid, so `read` needs no options for it.

    `arrays` maps each name to its samples and their space. An extra axis after the samples is time.
    """
    check_output(path, suffixes=(".npz",))
    description = {}
    for name, (array, side) in arrays.items():
        space = single(side, "A described file")
        time = array.ndim > 1 + len(space.shape)
        axes = dict(enumerate(space.grid.axes, 1 + time + (space.channel_axis == "first")))
        if time and (step := space.arrangement.time_step) and array.shape[1] > 1:
            axes[1] = Axis(array.shape[1], bounds=(0, step * (array.shape[1] - 1)))
        fields = {i: {key: getattr(a, key) for key in _AXIS_FIELDS} for i, a in axes.items()}
        description[name] = {"axes": fields, "time": time, "channels": space.channel_axis}
        if isinstance(space.grid, Sphere):
            fields[1 + time + (space.channel_axis == "first")]["latitudes"] = True
    if len(comment := MARK + json.dumps(description).encode()) >= 2**16:
        raise InputError("These grids have too many uneven coordinates; `write` them as arrays.")
    with replacing(path) as scratch:
        _write_npz(scratch, {name: array for name, (array, _) in arrays.items()}, set(), comment)


def written_shape(samples: Samples, space: Space) -> tuple[int, ...]:
    """The shape that `write` gives an array."""
    sample = _arranged(np.broadcast_to(0, (1, *samples.shape[1:])), space).shape[1:]
    last = space.arrangement.sample_axis == "last"
    return (*sample, len(samples)) if last else (len(samples), *sample)


def _arranged(u: np.ndarray, space: Space) -> np.ndarray:
    """Samples with their own axes as they were in the file; the samples stay first."""
    arrangement, end = space.arrangement, u.ndim - (space.channel_axis == "last")
    u = np.flip(u, tuple(end - space.grid.ndim + axis for axis in arrangement.falling))
    if arrangement.flat:
        first, order = end - space.grid.ndim, arrangement.flat_order
        u = np.moveaxis(u, [first + axis for axis in order], range(first, first + len(order)))
        return u.reshape(*u.shape[: end - space.grid.ndim], -1, *u.shape[end:])
    return np.moveaxis(u, 1, arrangement.time_axis) if arrangement.time_axis else u


def _scales(shape: tuple[int, ...], space: Space) -> dict[int, np.ndarray]:
    """The grid's coordinates, by the axis that each takes in an arranged array of this shape."""
    if space.mesh or space.arrangement.flat:
        return {}
    scales, first = {}, len(shape) - space.grid.ndim - (space.channel_axis == "last")
    for own, axis in enumerate(space.grid.axes, first):
        if axis.size == shape[own]:
            lengths = np.where(np.arange(len(shape)) == own, axis.size, 1)
            points = _arranged(axis.points.reshape(tuple(lengths)), space)
            scales[int(np.argmax(points.shape))] = points.ravel()
    return scales


def _shape(samples: Samples, last: bool) -> tuple[int, ...]:
    return (*samples.shape[1:], *samples.shape[:1]) if last else samples.shape


def _write_npy(file: IO[bytes], samples: Samples, last: bool) -> None:
    samples = samples if isinstance(samples, Stored) else np.asarray(samples)
    if samples.dtype.hasobject:
        raise InputError(
            "Arrays of Python objects are not written; convert them to numbers or text."
        )
    # In Fortran order, samples on the last axis follow one another in the file.
    header = {"descr": samples.dtype.str, "fortran_order": last, "shape": _shape(samples, last)}
    np.lib.format.write_array_header_1_0(file, header)
    for part in parts(samples) if samples.ndim else [np.asarray(samples)]:
        part = part.astype(samples.dtype, copy=False)
        file.write(np.moveaxis(part, 0, -1).tobytes("F") if last else part.tobytes())


def _write_npz(
    path: Path, arrays: Mapping[str, Samples], last: set[str], comment: bytes = b""
) -> None:
    """`last` names the arrays whose samples go on their last axis."""
    with zipfile.ZipFile(path, "w") as archive:
        archive.comment = comment
        for name, samples in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                _write_npy(file, samples, name in last)


def _write_hdf5(
    path: Path, arrays: Mapping[str, Samples], last_names: set[str], scales: Mapping[str, Mapping]
) -> None:
    import h5py

    with h5py.File(path, "w") as file:
        for name, samples in arrays.items():
            text, start, last = samples.dtype.kind == "U", 0, name in last_names
            dtype = h5py.string_dtype() if text else samples.dtype
            dataset = file.create_dataset(name, _shape(samples, last), dtype)
            for part in parts(samples):
                rows, start = slice(start, start + len(part)), start + len(part)
                part = part.astype(object) if text else part
                dataset[(..., rows) if last else rows] = np.moveaxis(part, 0, -1 if last else 0)
            for axis, points in scales.get(name, {}).items():
                key = f"coordinates/axis_{axis - last}"
                if key in file and not np.array_equal(np.asarray(file[key]), points):
                    key += f"_{name}"
                scale = file.require_dataset(key, points.shape, float, data=points)
                scale.make_scale()
                dataset.dims[axis - last].attach_scale(scale)


def _write_mat(path: Path, arrays: Mapping[str, Samples], last: set[str]) -> None:
    import scipy.io

    if any(samples.nbytes >= _LARGEST_MAT for samples in arrays.values()):
        raise InputError("A .mat array has a limit of 2 GiB; write .h5, which MATLAB also reads.")
    variables: dict[str, Any] = {}
    for name, samples in arrays.items():
        array = np.moveaxis(np.asarray(samples), 0, -1 if name in last else 0)
        legal = re.sub(r"^(?=[\d_])", "v", re.sub(r"\W", "_", name, flags=re.ASCII))[:60]
        names = itertools.chain([legal], (f"{legal}_{i}" for i in itertools.count(2)))
        free = next(name for name in names if name not in variables)
        variables[free] = array.astype(object) if array.dtype.kind == "U" else array
    scipy.io.savemat(str(path), variables, appendmat=False, oned_as="row" if last else "column")
