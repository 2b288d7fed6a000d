"""A file that cannot be read is called what it is."""

import gzip
import pickle
import shutil
import zipfile
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import scipy.io

import uapjax as ux

MODEL = Path(__file__).parent / "files/version-1.uap"
U = np.ones((3, 4))


def archive(*members):
    def save(path):
        with zipfile.ZipFile(path, "w") as file:
            for member in members:
                file.writestr(member, "")

    return save


def content(data):
    return lambda path: path.write_bytes(data)


def saved_with(function):
    def save(path):
        with path.open("wb") as file:
            function(file)

    return save


KINDS = {
    "a NumPy array": saved_with(lambda file: np.save(file, U)),
    "a NumPy archive": saved_with(lambda file: np.savez(file, u=U)),
    "a MATLAB file": saved_with(lambda file: scipy.io.savemat(file, {"u": U})),
    "an HDF5": lambda path: h5py.File(path, "w").close(),
    "a NetCDF 3 file": lambda path: netCDF4.Dataset(path, "w", format="NETCDF3_CLASSIC").close(),
    "CDF-5": lambda path: netCDF4.Dataset(path, "w", format="NETCDF3_64BIT_DATA").close(),
    "a Python pickle": content(pickle.dumps({"u": U})),
    "gzip": content(gzip.compress(b"1,2\n")),
    "an Excel workbook": archive("xl/workbook.xml"),
    "a zipped Zarr store": archive("a.zarr/.zgroup"),
    "a zip archive": archive("a.csv"),
    "a VTK mesh": content(b"# vtk DataFile Version 2.0\n"),
    "a Git LFS pointer": content(b"version https://git-lfs.github.com/spec/v1\nsize 9\n"),
    "a web page": content(b"\n<!DOCTYPE html>\n<html>"),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["a.dat", "a.pt", "a.csv", "a.uap"])
def test_a_file_of_another_kind_is_named(kind, name, run):
    KINDS[kind](Path(name))
    for line in (f"inspect {name}", f"fit {name} --out m.uap", f"predict {name} x.npy --out y.npy"):
        message = run(line, status=1)
        assert kind in message and "damaged" not in message


def test_an_unknown_file_is_not_a_damaged_model(run):
    Path("a.xyz").write_bytes(bytes(range(256)))
    assert "of no known kind" in (message := run("inspect a.xyz", status=1))
    assert "model" not in message and ".nc" in message
    assert "a.xyz is not a uapjax model" in run("predict a.xyz x.npy --out y.npy", status=1)


def test_folders_and_empty_or_missing_files(run):
    Path("runs").mkdir()
    Path("a.nc").touch()
    assert "holds no data files" in run("inspect runs", status=1)
    assert "is empty" in run("inspect a.nc", status=1)
    assert "There is no file" in run("inspect b.xyz", status=1)
    ux.io.write("a.zarr", {"u": U})
    Path("a.zarr").rename("store")
    assert "is a Zarr store" in run("inspect store", status=1)


def test_a_model_is_known_by_its_content_or_else_by_its_name(run):
    shutil.copy(MODEL, "model.npz")
    assert run("inspect model.npz") == f"{ux.load(MODEL)}\n"
    assert "is a model file" in run("fit model.npz --out m.uap", status=1)
    Path("cut").write_bytes(MODEL.read_bytes()[:-9])
    Path("cut.uap").write_bytes(MODEL.read_bytes()[:5])
    for name in ("cut", "cut.uap"):
        assert "as a uapjax model. It may be cut off" in run(f"inspect {name}", status=1)


@pytest.mark.parametrize("header", ["GRIB", "CDF", "PAR1", "MATLAB", "PK", "BZh"])
def test_a_table_is_not_mistaken_for_another_kind(header, tmp_path):
    (tmp_path / "a.csv").write_text(f"{header},x0,x1\n1,2,3\n4,5,6\n")
    assert header in ux.io.DataFile(tmp_path / "a.csv")
