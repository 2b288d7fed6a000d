"""One array of samples from its piece in each file."""

import collections
import contextlib
import dataclasses
import itertools
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from ..._errors import InputError, SampleError
from ..._host import Samples, Stored, _stored, subset
from ...spaces import Grid, Space
from .._entries import Ids
from .._functions import Functions
from ._resampling import resampled, thinned

FILE, INDEX = "file", "index"


class Piece(NamedTuple):
    """The samples of one file. Nothing here keeps that file open."""

    path: Path
    name: str
    values: Samples
    space: Space
    ids: Ids

    @classmethod
    def of(cls, found: Functions, path: Path, name: str) -> Self:
        arrangement = dataclasses.replace(found.space.arrangement, labels=())
        space = dataclasses.replace(found.space, arrangement=arrangement)
        return cls(path, name, found.values, space, found.ids)


def joined_pieces(
    first: Functions, pieces: Sequence[Piece], limit: int | None, mesh: bool, finest: bool = False
) -> Functions:
    """Trajectories and lists of nodes are padded with NaN, and grids are brought to one."""
    for piece in pieces:
        _check_alike(first, pieces[0], piece, mesh)
    if mesh:
        space = max(pieces, key=lambda piece: piece.values.shape[1:2]).space
        space, arrays = first.space.on(space.grid), [piece.values for piece in pieces]
    elif finest and len(grids := {piece.space.grid for piece in pieces}) > 1:
        grid = max(grids, key=lambda grid: grid.size)
        space = dataclasses.replace(first.space, grid=grid, gaps=True)
        arrays = [thinned(piece.values, piece.space, grid) for piece in pieces]
    else:
        space = first.space.on(_usual_grid(pieces))
        arrays = [resampled(piece.values, piece.space, space.grid) for piece in pieces]
    lengths = None
    if not mesh and len({array.shape[1:] for array in arrays}) > 1:
        lengths = np.repeat([array.shape[1] for array in arrays], list(map(len, arrays)))[:limit]
    values = subset(_concatenated(arrays), slice(limit))
    if values.nbytes <= _stored.MOST_LOADED:
        values = values[:]
    ids = {name: column[:limit] for name, column in _ids(pieces).items()}
    return first._replace(values=values, space=_undated(space, pieces), ids=ids, lengths=lengths)


def _check_alike(found: Functions, first: Piece, piece: Piece, mesh: bool) -> None:
    def kind(own: Piece) -> tuple[object, ...]:
        is_numbers = np.can_cast(own.values.dtype, complex)
        space, columns = own.space, own.values.shape[2:] if mesh else ()
        return is_numbers, own.values.ndim, columns, space.grid.ndim, space.channels, space.complex

    name, shapes = found.space.name, (piece.values.shape[1:], first.values.shape[1:])
    if kind(piece) != kind(first):
        raise InputError(
            f"A sample of {name!r} has shape {shapes[0]} and type {piece.values.dtype} in "
            f"{piece.path}, but {shapes[1]} and {first.values.dtype} in {first.path}. The files "
            "must hold the same quantities; leave one out, or convert it."
        )
    grids = piece.space.grid.shape, first.space.grid.shape
    if grids[0] != grids[1] and sorted(grids[0]) == sorted(grids[1]) and not found.has_coordinates:
        raise InputError(
            f"A sample of {name!r} has shape {shapes[0]} in {piece.path}, but {shapes[1]} in "
            f"{first.path}. Save their axes in one order."
        )
    time_is_on_the_grid = found.has_time and len(shapes[0]) == len(piece.space.shape)
    if time_is_on_the_grid and not found.has_coordinates and shapes[0][0] != shapes[1][0]:
        raise InputError(
            f"{name!r} has {shapes[0][0]} times in {piece.path}, but {shapes[1][0]} in "
            f"{first.path}. Cut them to one length, or learn a time step with --model trajectory."
        )


def _usual_grid(pieces: Sequence[Piece]) -> Grid:
    """The grid that most samples are on. Of two, the coarser, for which no detail is made up."""
    counts = collections.Counter[Grid]()
    for piece in pieces:
        counts[piece.space.grid] += len(piece.values)
    grid = max(counts, key=lambda own: (counts[own], -own.size))
    if others := [piece for piece in pieces if piece.space.grid != grid]:
        warnings.warn(
            f"{pieces[0].space.name!r} is interpolated onto the {grid} grid, which most samples "
            f"are on, in {len(others)} of {len(pieces)} files, such as {others[0].path}.",
            stacklevel=2,
        )
    return grid


def _concatenated(arrays: Sequence[Samples]) -> Stored:
    """Arrays one after another. Those that are short along axis 1 are padded with NaN."""
    starts = np.cumsum([0, *map(len, arrays)])
    shape, dtypes = max(array.shape[1:] for array in arrays), {array.dtype for array in arrays}
    padded = any(array.shape[1:] != shape for array in arrays)
    dtype = np.result_type(*dtypes, *([np.float32] if padded else []))

    def read(rows: np.ndarray, span: slice | None = None) -> np.ndarray:
        sizes = shape if span is None else (len(range(shape[0])[span]), *shape[1:])
        result = np.empty((len(rows), *sizes), dtype)
        owners = np.searchsorted(starts, rows, "right") - 1
        edges = [0, *(np.flatnonzero(np.diff(owners)) + 1).tolist(), len(rows)]
        for start, stop in itertools.pairwise(edges):
            owner = owners[start]
            block = _block(arrays[owner], rows[start:stop] - starts[owner], span)
            if block.shape[1:] == sizes:
                result[start:stop] = block
            else:
                result[start:stop, : block.shape[1]] = block
                result[start:stop, block.shape[1] :] = np.nan
        return result

    return Stored(read, int(starts[-1]), spans=bool(shape))


def _block(array: Samples, rows: np.ndarray, span: slice | None) -> np.ndarray:
    if isinstance(array, np.ndarray):
        return array[rows] if span is None else array[rows, span]
    return array.window(rows, span or slice(None)) if array.spans or span else array[rows]


def _ids(pieces: Sequence[Piece]) -> Ids:
    """Each sample's file; and its own ids, or else its place there if any file has several."""
    counts = [len(piece.values) for piece in pieces]
    ids = {FILE: np.repeat([piece.name for piece in pieces], counts)}
    for name in pieces[0].ids:
        columns = [piece.ids[name] for piece in pieces if name in piece.ids]
        if len(columns) == len(pieces):
            alike = len({column.dtype.kind for column in columns}) == 1
            ids[name] = np.concatenate([own if alike else own.astype(str) for own in columns])
    if len(ids) == 1 and max(counts) > 1:
        ids[INDEX] = np.concatenate([np.arange(count) for count in counts])
    return ids


@contextlib.contextmanager
def naming_files(ids: Ids) -> Iterator[None]:
    """A context in which an error about one sample also names the file that it came from."""
    try:
        yield
    except SampleError as error:
        if FILE not in ids:
            raise
        raise InputError(f"In the file {ids[FILE][error.sample]}: {error}") from error


def _undated(space: Space, pieces: Sequence[Piece]) -> Space:
    """Files that start at different times share no date to write predictions with."""
    starts = {(p.space.arrangement.first_time, p.space.arrangement.first_date) for p in pieces}
    if len(starts) == 1:
        return space
    arrangement = dataclasses.replace(space.arrangement, first_time=None, first_date=())
    return dataclasses.replace(space, arrangement=arrangement)
