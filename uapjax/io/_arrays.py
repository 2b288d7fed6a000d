"""Data files as named arrays."""

import contextlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .._errors import InputError
from ..spaces import Arrangement
from ._entries import NAMELESS, Contents, Entry, Ids
from ._files import PathLike, parsing
from ._formats._hdf5 import read_hdf5_or_netcdf
from ._formats._matlab import read_mat
from ._formats._numpy import read_npy, read_npz
from ._formats._torch import read_torch
from ._formats._zarr import read_zarr
from ._labelled._datasets import read_dataset
from ._meshes._mesh_file import MESH_FILES, mesh_contents
from ._signatures import NETCDF, identify
from ._tables import TABLES, TEXT_TABLES, is_frame, read_table

if TYPE_CHECKING:
    import pandas
    import xarray

HDF5 = (".h5", ".hdf5")
_READERS: dict[str, Callable[[Path], Contents]] = {
    ".npz": read_npz,
    ".npy": read_npy,
    **dict.fromkeys((".pt", ".pth"), read_torch),
    ".mat": read_mat,
    **dict.fromkeys((*HDF5, *NETCDF), read_hdf5_or_netcdf),
    ".zarr": read_zarr,
    **dict.fromkeys(MESH_FILES, mesh_contents),
}

type Source = PathLike | xarray.Dataset | pandas.DataFrame | pandas.Series


class DataFile:
    """The arrays in a data file, by name. `keys` lists them, and `file[key]` loads one.

    An array is returned as the format's own library would return it. No code from the file is run.
    `path` may also be an `xarray.Dataset` or a pandas `DataFrame`.
    """

    def __init__(self, path: Source, arrangement: Arrangement | None = None) -> None:
        self._on_disk = isinstance(path, str | os.PathLike)
        self.path = Path(
            path if isinstance(path, str | os.PathLike) else f"<{type(path).__name__}>"
        )
        self._suffix = self.path.suffix.lower()
        self.is_table = self._suffix in TABLES or is_frame(path)
        with self._parsing():
            if is_frame(path):
                self.contents = read_table(path, arrangement or Arrangement())
            elif not isinstance(path, str | os.PathLike):
                self.contents = _read_object(path)
            elif refusal := _refusal(self.path):
                raise InputError(refusal)
            elif self.is_table:
                self.contents = read_table(self.path, arrangement or Arrangement())
            else:
                self.contents = _READERS[self._suffix](self.path)
        self.keys = list(self.contents.entries)
        if not self.keys:
            raise InputError(f"{self.path} holds no arrays of numbers; check how it was saved.")

    def __getitem__(self, key: str) -> np.ndarray:
        """Load the array `key`, in any letter case. A file's one unnamed array matches any key."""
        named = key in self or key in self.contents.unlisted
        entry = self.entry(key if named else self.default(key))
        with self._parsing():
            return (entry.original or entry).whole()

    def __contains__(self, key: str) -> bool:
        return self._find(key) is not None

    def default(self, key: str) -> str:
        """`key` if the file has it, and otherwise the format's usual name for that array."""
        main = self.contents.defaults.get("x")
        stand_in = self.contents.defaults.get(key, main if main in NAMELESS else key)
        return key if key in self else stand_in

    def entry(self, key: str) -> Entry:
        """An array and its metadata, not yet loaded. In a table, `key` may be "first..last"."""
        with self._parsing():
            if key in self.contents.unlisted and key not in self.contents.entries:
                return self.contents.unlisted[key]()
            if (found := self._find(key)) is not None:
                return self.contents.entries[found]()
            first, dots, last = key.partition("..")
            if self.contents.span:
                is_known = dots or key in self.contents.names
                with contextlib.nullcontext() if is_known else contextlib.suppress(InputError):
                    return self.contents.span(first, last or first)
            if self.is_table and not self.contents.ids:
                self.entry(self.keys[0])  # a table that cannot be read says why
        shown = ", ".join(map(repr, self.keys[:20])) + ", …" * (len(self.keys) > 20)
        raise InputError(
            f"{self.path} has no array {key!r}. It holds {shown}; choose among them with --input "
            "and --target (`input=` and `target=` in Python)."
        )

    def ids(self, names: tuple[str, ...]) -> Ids:
        """The samples' ids: a table's id columns, or the arrays `names` (by default, "id")."""
        if self.is_table:
            return self.contents.ids
        return {
            key: self[key].ravel()
            for key in names or ("id",)
            if self._find(key) not in (None, "array") or key in self.contents.unlisted
        }

    @staticmethod
    def reads(path: PathLike) -> bool:
        """Whether the path has the extension of a supported array or table format."""
        return Path(path).suffix.lower() in (*_READERS, *TABLES)

    def _find(self, key: str) -> str | None:
        key = key.removeprefix("/")
        if key in self.contents.entries:
            return key
        alike = [k for k in self.keys if k.casefold() == key.casefold() or self.keys == ["array"]]
        return alike[0] if len(alike) == 1 else None

    def _parsing(self) -> contextlib.AbstractContextManager[None]:
        if not self._on_disk:
            return contextlib.nullcontext()
        return parsing(self.path, f"a {self._suffix} file")


def _refusal(path: Path) -> str | None:
    """Why a file is not even tried: it is of another kind than its name says, or of none known."""
    kind, suffix = identify(path), path.suffix.lower()
    if kind and not (suffix in kind.suffixes and DataFile.reads(path)):
        return kind.refusal(path)
    if path.is_dir() and suffix != ".zarr":
        return f"{path} is a Zarr store. Rename it to end in .zarr."
    if not DataFile.reads(path):
        endings = ", ".join([*_READERS, *TABLES])
        return f"{path} is of no known kind. Convert or rename it; data files end in {endings}."
    if suffix not in TEXT_TABLES and path.is_file() and not path.stat().st_size:
        return f"{path} is empty. It may have been cut off; copy or save it again."
    return None


def _read_object(source: "xarray.Dataset") -> Contents:
    # Whoever holds a Dataset has imported xarray.
    if "xarray" in sys.modules and isinstance(source, sys.modules["xarray"].Dataset):
        return read_dataset(source)
    raise InputError(
        f"Expected a path, a data frame or an xarray.Dataset, not a {type(source).__name__}. "
        "Give a DataArray as `array.to_dataset()`, and plain arrays to `ux.Pairs`."
    )
