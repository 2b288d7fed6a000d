"""Reading part of a stored array, with its axes reordered, in bounded memory."""

import functools
import math
import mmap
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from .._errors import InputError
from .._host import Stored, _stored
from ._entries import Entry, Index, Lazy
from ._files import reporting
from ._handles import Handle, Open

_SLAB, _MOST_SAMPLES, _LARGEST_SAMPLE = 2**26, 2**26, 2**30
# An array of up to this many bytes takes less memory than the means to read it later.
SMALL = 2**12


def in_place(path: Path, dtype: np.dtype, shape: tuple[int, ...], offset: int) -> Lazy:
    """Raw values in a file."""
    handle = Handle(path, lambda place: place.open("rb", buffering=0))

    def read(index: Index) -> np.ndarray:
        with reporting(path, f"a {path.suffix} file"), handle.opened() as file:
            return _mapped(file, dtype, shape, offset, index)

    return Lazy(shape, dtype, read)


def _mapped(
    file: IO[bytes], dtype: np.dtype, shape: tuple[int, ...], offset: int, index: Index
) -> np.ndarray:
    """Each read maps the file afresh, so that no page stays resident.

    One stretch of bytes is read in a third of the time with no map, where the system can do that.
    """
    kept = [range(size)[part] for size, part in zip(shape, index, strict=False)]
    is_stretch = kept and kept[0].step == 1 and kept[1:] == list(map(range, shape[1:]))
    if is_stretch and sys.platform != "win32":
        block = np.empty(tuple(map(len, kept)), dtype)
        start = offset + kept[0].start * math.prod(shape[1:]) * dtype.itemsize
        if os.preadv(file.fileno(), [block.reshape(-1).view(np.uint8)], start) == block.nbytes:
            return block
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as pages:
        return np.ndarray(shape, dtype, pages, offset)[(*index, ...)].copy()


class Spool:
    """Room for arrays that are not read where they lie: some memory, then a temporary file."""

    def __init__(self) -> None:
        self._room = _stored.MOST_LOADED

    def has_room(self, size: int) -> bool:
        """Whether so many bytes may be loaded. If so, they are counted."""
        fits = size <= self._room
        self._room -= size * fits
        return fits

    @functools.cached_property
    def _scratch(self) -> Open[IO[bytes]]:
        return Open(tempfile.TemporaryFile())

    def by_sample(self, stored: np.ndarray | Lazy, ranges: list[range], axis: int) -> Lazy:
        """A copy in the temporary file, with this axis first."""
        to_front: Any = lambda items: (items[axis], *items[:axis], *items[axis + 1 :])
        shape, dtype, scratch = to_front([len(r) for r in ranges]), stored.dtype, self._scratch
        offset = scratch.file.seek(0, os.SEEK_END)
        for slab, block in _blocks(stored, ranges):
            start = int(np.ravel_multi_index(to_front([part.start for part in slab]), shape))
            for i, piece in enumerate(np.moveaxis(block, axis, 0)):
                scratch.file.seek(offset + (start + i * math.prod(shape[1:])) * dtype.itemsize)
                scratch.file.write(np.asarray(piece, dtype).tobytes())
        scratch.file.flush()
        return Lazy(shape, dtype, lambda index: _mapped(scratch.file, dtype, shape, offset, index))


def slabs(shape: tuple[int, ...], itemsize: int) -> Iterator[Index]:
    """Blocks of bounded size that cover an array in order, each contiguous in it."""
    if not shape:
        yield ()
        return
    sizes = [itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    axis = next((axis for axis, size in enumerate(sizes) if size <= _SLAB), len(shape) - 1)
    step, rest = max(1, _SLAB // max(sizes[axis], 1)), [slice(0, n) for n in shape[axis + 1 :]]
    for lead in np.ndindex(shape[:axis]):
        for start in range(0, shape[axis], step):
            yield (*(slice(i, i + 1) for i in lead), slice(start, start + step), *rest)


def select(
    entry: Entry, order: Sequence[int], kept: Sequence[range], spool: Spool | None = None
) -> np.ndarray | Stored:
    """The array with its axes in `order`, and then only the `kept` indices along each.

    A large result stays in its file. If its samples are scattered there, it is first copied to a
    temporary file in which they are not. The files of a set share a `spool`, so that together they
    are loaded no further than one would be.
    """
    order = [len(order) - 1 - axis for axis in order] if entry.reversed else list(order)
    stored, ranges = entry.stored, [kept[place] for place in np.argsort(order).tolist()]
    if isinstance(stored, np.ndarray) and (spool is None or stored.dtype.kind not in "biufc"):
        return stored[_index(ranges)].transpose(order)
    count, size = len(kept[0]), math.prod(map(len, kept[1:])) * stored.dtype.itemsize
    if count > _MOST_SAMPLES or size > _LARGEST_SAMPLE:
        raise InputError(
            f"{count:,} samples of {size:,} bytes are past the limits of {_MOST_SAMPLES:,} samples "
            f"and {_LARGEST_SAMPLE:,} bytes each; use --limit or --stride."
        )
    if (spool and count * size <= SMALL) or (spool := spool or Spool()).has_room(count * size):
        return _loaded(stored, ranges).transpose(order)
    # xarray takes far longer to open a file again than to read a small one.
    is_slow = entry.labels is not None and count * size <= _stored.MOST_LOADED
    if order[0] or entry.entangled or is_slow or isinstance(stored, np.ndarray):
        stored = spool.by_sample(stored, ranges, order[0])
        ranges = [range(n) for n in stored.shape]
        order = [0, *(axis + (axis < order[0]) for axis in order[1:])]

    def read(rows: np.ndarray, span: slice = slice(None)) -> np.ndarray:
        rest = [r[span] if axis == order[1] else r for axis, r in enumerate(ranges[1:], 1)]
        is_run = rows[-1] - rows[0] < len(rows)
        runs = [rows] if is_run else np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
        blocks = [stored[_index([ranges[0][run[0] : run[-1] + 1], *rest])] for run in runs]
        return (np.concatenate(blocks) if blocks[1:] else blocks[0]).transpose(order)

    return Stored(read, count, spans=True)


def _index(ranges: Sequence[range]) -> Index:
    return tuple(slice(r.start, r.stop, r.step) for r in ranges)


def _blocks(stored: np.ndarray | Lazy, ranges: list[range]) -> Iterator[tuple[Index, np.ndarray]]:
    """Each slab of the selection, sized by the bytes that it spans in the file."""
    spanned = stored.dtype.itemsize * math.prod(r.step for r in ranges)
    for slab in slabs(tuple(map(len, ranges)), spanned):
        yield slab, stored[_index([r[part] for r, part in zip(ranges, slab, strict=True)])]


def _loaded(stored: np.ndarray | Lazy, ranges: list[range]) -> np.ndarray:
    array = np.empty(tuple(map(len, ranges)), stored.dtype)
    for slab, block in _blocks(stored, ranges):
        array[slab] = block
    return array
