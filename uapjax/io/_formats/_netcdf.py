"""NetCDF 3 and 4, through xarray."""

import functools
from pathlib import Path

from .._entries import Contents
from .._files import parsing, require_extra
from .._labelled._datasets import decoding, read_groups
from .._labelled._variables import Plan


def require_libraries(path: Path) -> None:
    require_extra("netcdf", f"NetCDF ({path.name})", "xarray", "h5netcdf", "cftime")


def read_netcdf3(path: Path) -> Contents:
    require_libraries(path)
    import xarray

    dataset = xarray.open_dataset(path, engine="scipy", cache=False, **decoding())
    return read_groups({"/": dataset}, "NetCDF", functools.partial(parsing, path, "NetCDF"))


def read_netcdf4(path: Path) -> Contents:
    """For an HDF5 file that is known to refer to no other files."""
    require_libraries(path)
    import xarray

    # Without a chunk cache, a row is read alone and not with the rest of its chunks.
    options = {"phony_dims": "sort", "driver_kwds": {"rdcc_nbytes": 0}}
    groups = xarray.open_groups(path, engine="h5netcdf", cache=False, **decoding(), **options)
    return read_groups(groups, "NetCDF", functools.partial(parsing, path, "NetCDF"))


def write_netcdf(path: Path, plan: Plan) -> None:
    import h5netcdf
    import h5py

    # A coordinate has no gaps, so it needs no value that marks them.
    encoding = {name: {"_FillValue": None} for name in plan.frame.coords}
    plan.frame.reset_coords().to_netcdf(path, engine="h5netcdf", encoding=encoding)
    with h5netcdf.File(path, "a") as file:
        for name, variable in plan.variables.items():
            for dimension, size in variable.sizes.items():
                if dimension not in file.dimensions:
                    file.dimensions[dimension] = size
            kind = variable.dtype.kind
            stored = file.create_variable(
                name,
                tuple(variable.sizes),
                h5py.string_dtype() if kind == "U" else variable.dtype,
                fillvalue=float("nan") if kind == "f" else None,
            )
            stored.attrs.update(variable.attributes)
            for index, block in variable.blocks():
                stored[index] = block
