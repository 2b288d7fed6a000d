"""What a file is, by its first bytes, so that a refusal can name the true cause."""

import contextlib
import re
import zipfile
from pathlib import Path
from typing import NamedTuple

_HEAD = 1024


class Kind(NamedTuple):
    """A kind of file, the endings under which it is read, and what to do with it otherwise."""

    name: str
    suffixes: tuple[str, ...] = ()
    remedy: str = ""

    def refusal(self, path: Path) -> str:
        remedy = self.remedy or f"Rename it to end in {self.suffixes[0]}."
        return f"{path} is {self.name}. {remedy}"


NETCDF = (".nc", ".nc4", ".cdf", ".netcdf")
MODEL = Kind("a model file", (), "Give it as the model, or open it with `ux.load`.")

_HDF5 = (".h5", ".hdf5")
_UNPACK = "Unpack it, and give a file from inside."
_TO_ARRAYS = "Read it with {}, and save its arrays as .npz."
_KINDS = {
    # First, since a model starts with a length, which may be any bytes.
    rb'.{4}\x00{4}\{\s*"': MODEL,
    rb"\x93NUMPY": Kind("a NumPy array", (".npy",)),
    rb"MATLAB 5\.0": Kind("a MATLAB file", (".mat",)),
    rb"MATLAB 7\.3": Kind("a MATLAB v7.3 file", (".mat", *_HDF5)),
    rb"\x89HDF\r\n": Kind("an HDF5 or NetCDF 4 file", (*_HDF5, *NETCDF, ".med")),
    rb"CDF[\x01\x02]": Kind("a NetCDF 3 file", (*NETCDF, *_HDF5)),
    rb"CDF\x05": Kind("NetCDF of the CDF-5 kind", (), "Convert it with `nccopy -k nc4`."),
    rb"\x0e\x03\x13\x01": Kind("an HDF4 file", (), "Convert it with `h4toh5`."),
    rb"GRIB...[\x01\x02]": Kind("a GRIB file", (), "Convert it with `grib_to_netcdf`."),
    rb"PAR1\x15": Kind("a Parquet table", (".parquet", ".pq")),
    rb"\xd0\xcf\x11\xe0": Kind("an old or encrypted Office file", (), "Save it as .xlsx or .csv."),
    rb"# vtk DataFile": Kind("a VTK mesh", (".vtk",)),
    rb"(<\?xml[^>]*>\s*)?<VTKFile": Kind(
        "a VTK file",
        (".vtu", ".vtp", ".vts", ".vtr", ".vti"),
        "Save each simulation whole, as one .vtu or .vtp file.",
    ),
    rb"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46": Kind(
        "in PyTorch's format from before version 1.6", (), "Load and save it with a later PyTorch."
    ),
    rb"\x80[\x02\x03][\x28\x5d\x63\x7d]|\x80[\x04\x05]\x95.{4}\x00{4}": Kind(
        "a Python pickle, which can run code and so is not opened", (), _TO_ARRAYS.format("pickle")
    ),
    rb"\x1f\x8b\x08": Kind("compressed with gzip", (".gz",), _UNPACK),
    rb"BZh\d1AY&SY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|.{257}ustar[\x00 ][0 ]": Kind(
        "an archive", (), _UNPACK
    ),
    rb"\x89PNG|\xff\xd8\xff|%PDF-": Kind("a picture or a document", (), "Check the path."),
    rb"version https://git-lfs": Kind(
        "a Git LFS pointer, not the data", (), "Fetch the data with `git lfs pull`."
    ),
    rb"\s*(?i:<!doctype html|<html)": Kind(
        "a web page, as a failed download leaves", (), "Download it again."
    ),
}
# A zip archive is known by the name of a member.
_ARCHIVES = {
    r".*/data\.pkl": Kind("a PyTorch file", (".pt", ".pth")),
    r"xl/workbook\.xml": Kind("an Excel workbook", (".xlsx", ".xlsm")),
    r"(.*/)?(\.zgroup|\.zarray|zarr\.json)": Kind(
        "a zipped Zarr store", (), "Unzip it into a folder whose name ends in .zarr."
    ),
    r".*\.npy": Kind("a NumPy archive", (".npz",)),
}


def identify(path: Path) -> Kind | None:
    """None if nothing is sure: for text, a folder, an unknown format or a damaged start."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        head = file.read(_HEAD)
    if head.startswith(b"PK\x03\x04"):
        return _archive(path)
    return next((kind for start, kind in _KINDS.items() if re.match(start, head, re.DOTALL)), None)


def _archive(path: Path) -> Kind | None:
    damage = (zipfile.BadZipFile, NotImplementedError, OSError, ValueError)
    with contextlib.suppress(*damage), zipfile.ZipFile(path) as archive:
        for member, kind in _ARCHIVES.items():
            if any(re.fullmatch(member, name) for name in archive.namelist()):
                return kind
        return Kind("a zip archive", (".npz",), _UNPACK)
    return None


def is_model(path: str | Path) -> bool:
    """Whether a file is a model. If its content is not recognised, the extension .uap decides."""
    kind = identify(Path(path))
    return kind is MODEL or (kind is None and Path(path).suffix.lower() == ".uap")
