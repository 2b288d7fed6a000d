"""Reading part of a stored array, with its axes reordered, in bounded memory."""

import math
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np

from .._errors import InputError
from .._host import Stored, _stored
from ._entries import Entry, Index, Lazy

_SLAB, _MOST_SAMPLES, _LARGEST_SAMPLE = 2**26, 2**27, 2**33


def mapped_file(file: IO[bytes], dtype: np.dtype, shape: tuple[int, ...], offset: int = 0) -> Lazy:
    """Raw values in an open file. Each read maps it afresh, so that no page stays resident."""

    def read(index: Index) -> np.ndarray:
        return np.array(np.memmap(file, dtype, "r", offset, shape)[index])

    weakref.finalize(read, file.close)
    return Lazy(shape, dtype, read)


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


def select(entry: Entry, order: Sequence[int], kept: Sequence[range]) -> np.ndarray | Stored:
    """The array with its axes in `order`, and then only the `kept` indices along each.

    A large result stays in its file. If its samples are scattered there, it is first copied to a
    temporary file in which they are not.
    """
    order = [len(order) - 1 - axis for axis in order] if entry.reversed else list(order)
    stored, ranges = entry.stored, [kept[place] for place in np.argsort(order)]
    if isinstance(stored, np.ndarray):
        return stored[_index(ranges)].transpose(order)
    count, size = len(kept[0]), math.prod(map(len, kept[1:])) * stored.dtype.itemsize
    if count > _MOST_SAMPLES or size > _LARGEST_SAMPLE:
        raise InputError(
            f"{count:,} samples of {size:,} bytes are past the limits of {_MOST_SAMPLES:,} samples "
            f"and {_LARGEST_SAMPLE:,} bytes each; use --limit or --stride."
        )
    if count * size <= _stored.MOST_LOADED:
        return _loaded(stored, ranges).transpose(order)
    if order[0] or entry.entangled:
        stored = _by_sample(stored, ranges, order[0])
        ranges = [range(n) for n in stored.shape]
        order = [0, *(axis + (axis < order[0]) for axis in order[1:])]

    def read(rows: np.ndarray, span: slice = slice(None)) -> np.ndarray:
        rest = [r[span] if axis == order[1] else r for axis, r in enumerate(ranges[1:], 1)]
        runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
        blocks = [stored[_index([ranges[0][run[0] : run[-1] + 1], *rest])] for run in runs]
        return (np.concatenate(blocks) if blocks[1:] else blocks[0]).transpose(order)

    return Stored(read, count, spans=True)


def _index(ranges: Sequence[range]) -> Index:
    return tuple(slice(r.start, r.stop, r.step) for r in ranges)


def _blocks(stored: Lazy, ranges: list[range]) -> Iterator[tuple[Index, np.ndarray]]:
    """Each slab of the selection, sized by the bytes that it spans in the file."""
    spanned = stored.dtype.itemsize * math.prod(r.step for r in ranges)
    for slab in slabs(tuple(map(len, ranges)), spanned):
        yield slab, stored[_index([r[part] for r, part in zip(ranges, slab, strict=True)])]


def _loaded(stored: Lazy, ranges: list[range]) -> np.ndarray:
    array = np.empty(tuple(map(len, ranges)), stored.dtype)
    for slab, block in _blocks(stored, ranges):
        array[slab] = block
    return array


def _by_sample(stored: Lazy, ranges: list[range], axis: int) -> Lazy:
    to_front: Any = lambda items: (items[axis], *items[:axis], *items[axis + 1 :])
    shape, file = to_front([len(r) for r in ranges]), tempfile.TemporaryFile()  # noqa: SIM115
    copy, size = mapped_file(file, stored.dtype, shape), stored.dtype.itemsize
    for slab, block in _blocks(stored, ranges):
        start = int(np.ravel_multi_index(to_front([part.start for part in slab]), shape))
        for i, piece in enumerate(np.moveaxis(block, axis, 0)):
            file.seek((start + i * math.prod(shape[1:])) * size)
            file.write(np.asarray(piece, stored.dtype).tobytes())
    file.flush()
    return copy
