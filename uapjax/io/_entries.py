"""What every format's reader returns: named arrays, unread, with what the file says of them."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._errors import InputError

if TYPE_CHECKING:
    from ._labelled._labels import Labels

# Deflate packs about 1000 to 1 at best, so a larger claim is not backed by data.
_MOST_PACKED, _ALWAYS_PLAUSIBLE = 2000, 2**30
NAMELESS = ("array", "curve")
# A compressed chunk that spans more samples than this makes random reads slow.
MOST_SPANNED = 4

Index = tuple[slice, ...]
Ids = Mapping[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Lazy:
    """An array that is read by one slice for each axis."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[Index], np.ndarray]

    def __getitem__(self, index: Index) -> np.ndarray:
        return self.read(index)


class Coordinates(NamedTuple):
    """An axis's points, and the layout that the file gives them."""

    points: np.ndarray
    layout: str = "closed"


class Dimension(NamedTuple):
    """A named axis, what it is for, and the values of its coordinate, which may be dates."""

    name: str
    role: str = ""
    values: np.ndarray | None = None
    layout: str = "closed"


@dataclasses.dataclass(frozen=True)
class Entry:
    """An array in a file."""

    stored: np.ndarray | Lazy
    reversed: bool = False
    """Whether `stored` has its axes in the opposite order to the user's, as in Fortran."""
    entangled: bool = False
    """Whether reading one index of the first stored axis unpacks many others."""
    coordinates: Mapping[int, Coordinates] = dataclasses.field(default_factory=dict)
    fixed: bool = False
    """Whether the format settles the axes: samples first, then `time` and `channels` as below."""
    time: bool = False
    channels: str | None = None
    columns: tuple[str, ...] = ()
    flat: tuple[int, ...] = ()
    """The shape of the grid that the last axis runs through, which `coordinates` are for."""
    flat_order: tuple[int, ...] = ()
    """That grid's axes, from the outermost in the file to the innermost."""
    dimensions: tuple[Dimension, ...] = ()
    """The axes' names, if the format has them. They then settle `order` and `ids`."""
    order: tuple[int, ...] = ()
    """For a `fixed` entry, its axes as (samples, time, the rest), if they are not stored so."""
    ids: Ids = dataclasses.field(default_factory=dict)
    units: str = ""
    labels: "Callable[[Mapping[str, range]], Labels] | None" = None
    """Its attributes and coordinates, given the indices that are kept along each dimension."""
    original: "Entry | None" = None
    """The array as its format's own library gives it, if a layout has changed its shape."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.shape[::-1] if self.reversed else self.stored.shape

    def whole(self) -> np.ndarray:
        array = np.asarray(self.stored[(slice(None),) * len(self.shape)])
        return array.T if self.reversed else array


def with_axes(stored: np.ndarray | Lazy, kept: list[int], add_first: bool) -> np.ndarray | Lazy:
    """Only the `kept` axes, the others being of length one; and perhaps a new first one."""
    shape = tuple(stored.shape[axis] for axis in kept)
    if add_first:
        shape = (1, *shape)
    if isinstance(stored, np.ndarray):
        return stored.reshape(shape)

    def read(index: Index) -> np.ndarray:
        parts = dict(zip(kept, index[1:] if add_first else index, strict=True))
        block = stored[tuple(parts.get(axis, slice(None)) for axis in range(len(stored.shape)))]
        return block.reshape([len(range(n)[part]) for n, part in zip(shape, index, strict=True)])

    return Lazy(shape, stored.dtype, read)


Entries = Mapping[str, Callable[[], Entry]]


@dataclasses.dataclass(frozen=True)
class Contents:
    """A file's arrays. `defaults` has the keys that its format means by "x" and "y"."""

    entries: Entries
    defaults: Mapping[str, str] = dataclasses.field(default_factory=dict)
    kind: str = ""
    ids: Ids = dataclasses.field(default_factory=dict)
    parameters: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()
    """Numbers of the whole file, which are parameters too if the files of a set differ in them."""
    steady: Entries = dataclasses.field(default_factory=dict)
    """The fields that are constant in time, without that axis."""
    names: tuple[str, ...] = ()
    """The names of a table's columns."""
    span: Callable[[str, str], Entry] | None = None
    """The columns of a table, from one to another."""
    unlisted: Entries = dataclasses.field(default_factory=dict)
    """Arrays that are read only if they are asked for, such as a dimension's coordinate."""
    mesh: int = 0
    """If the default input is a list of nodes, how many coordinates it starts with."""
    target_points: str = ""
    """The array with the points at which the targets lie, if those form no grid."""


def ready(entry: Entry) -> Callable[[], Entry]:
    return lambda: entry


def refusal(message: str) -> Callable[[], Any]:
    """Stands for an array that cannot be read, so that the file's other arrays still can."""

    def refuse() -> None:
        raise InputError(message)

    return refuse


def check_declared(
    path: Path, name: str, shape: tuple[int, ...], itemsize: int, held: int | None = None
) -> None:
    """Refuse an array that its file, or the `held` bytes of a folder, is far too small to hold."""
    size, held = math.prod(map(int, shape)) * itemsize, held or path.stat().st_size
    if size > max(_ALWAYS_PLAUSIBLE, _MOST_PACKED * held):
        raise InputError(
            f"{path} has {held:,} bytes, but declares {size:,} for {name!r}, of shape {shape}: "
            f"past the limit of {_MOST_PACKED} times its size. It is damaged or was never filled."
        )
