"""Data files as named arrays."""

import contextlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from .._errors import InputError
from ..spaces import Arrangement
from ._entries import NAMELESS, Contents, Entry, Ids, ready
from ._files import PathLike, parsing
from ._formats._hdf5 import read_hdf5
from ._formats._matlab import read_mat
from ._formats._numpy import read_npy, read_npz
from ._formats._torch import read_torch
from ._tables import read_table

HDF5, TABLES = (".h5", ".hdf5"), (".csv", ".tsv", ".txt")
_READERS: dict[str, Callable[[Path], Contents]] = {
    ".npz": read_npz,
    ".npy": read_npy,
    **dict.fromkeys(
        (".pt", ".pth"),
        lambda path: Contents({key: ready(Entry(a)) for key, a in read_torch(path).items()}),
    ),
    ".mat": read_mat,
    **dict.fromkeys(HDF5, read_hdf5),
}


class DataFile:
    """The arrays in a data file, as its own library gives them. Nothing in it is executed."""

    def __init__(self, path: PathLike, arrangement: Arrangement | None = None) -> None:
        self.path, self._suffix = Path(path), Path(path).suffix.lower()
        self.is_table = self._suffix in TABLES
        with self._parsing():
            if not self.reads(path):
                endings = ", ".join([*_READERS, *TABLES])
                raise InputError(f"{path} is not a data file that ends in {endings}.")
            if self.is_table:
                self.contents = read_table(self.path, arrangement or Arrangement())
            else:
                self.contents = _READERS[self._suffix](self.path)
        self.keys = list(self.contents.entries)
        if not self.keys:
            raise InputError(f"{path} holds no arrays of numbers; check how it was saved.")

    def __getitem__(self, key: str) -> np.ndarray:
        """The whole array under `key`, in any letter case. One with no name answers to any key."""
        entry = self.entry(key if key in self else self.default(key))
        with self._parsing():
            return entry.whole()

    def __contains__(self, key: str) -> bool:
        return self._find(key) is not None

    def default(self, key: str) -> str:
        """What stands for a key that the user did not choose, if the file has none like it."""
        main = self.contents.defaults.get("x")
        stand_in = self.contents.defaults.get(key, main if main in NAMELESS else key)
        return key if key in self else stand_in

    def entry(self, key: str) -> Entry:
        """An array, unread, with what the file says about it. A table also takes "first..last"."""
        with self._parsing():
            if (found := self._find(key)) is not None:
                return self.contents.entries[found]()
            first, dots, last = key.partition("..")
            if self.contents.span:
                with contextlib.nullcontext() if dots else contextlib.suppress(InputError):
                    return self.contents.span(first, last or first)
            if self.is_table and not self.contents.ids:
                self.entry(self.keys[0])  # a table that cannot be read says why
        shown = ", ".join(map(repr, self.keys[:20])) + ", …" * (len(self.keys) > 20)
        raise InputError(
            f"{self.path} has no array {key!r}. It holds {shown}; choose among them with --input "
            "and --target (`input=` and `target=` in Python)."
        )

    def ids(self, names: tuple[str, ...]) -> Ids:
        """A table's columns of ids, or the arrays with these names: by default, "id"."""
        if self.is_table:
            return self.contents.ids
        return {
            key: self[key].ravel()
            for key in names or ("id",)
            if self._find(key) not in (None, "array")
        }

    @staticmethod
    def reads(path: PathLike) -> bool:
        """Whether a name ends as a data file's does."""
        return Path(path).suffix.lower() in (*_READERS, *TABLES)

    def _find(self, key: str) -> str | None:
        key = key.removeprefix("/")
        if key in self.contents.entries:
            return key
        alike = [k for k in self.keys if k.casefold() == key.casefold() or self.keys == ["array"]]
        return alike[0] if len(alike) == 1 else None

    def _parsing(self) -> contextlib.AbstractContextManager[None]:
        return parsing(self.path, f"a {self._suffix} file")
