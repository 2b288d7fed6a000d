"""The arrays of one side of a model: the channels of one array, or a dictionary."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np

from .._errors import InputError
from .._host import Samples, mapped
from ..spaces import Grid, Product, Side, Space, Stored
from ._arrays import DataFile
from ._entries import Entry
from ._functions import Functions, read_array
from ._labelled._order import named_like
from ._request import Request, Wanted, oriented


class Group(NamedTuple):
    """One array of a model, and the arrays of a file that are its channels."""

    arrays: list[Wanted]
    found: Functions


def wanted_from(request: Request, key: str, name: str, like: Side | None) -> list[Wanted]:
    """The arrays that a key lists with commas, each with what a model knows of it."""
    file = request.file
    whole = key in file or file.keys == ["array"]
    keys = [key] if whole else [part.strip() for part in key.split(",")]
    if isinstance(like, Product):
        pairs = zip(like.factors, _keys_of_factors(like, keys, file), strict=True)
        return [
            Wanted(request.for_space(cast(Space, own)), entry_of(file, k), own.name, k)
            for own, k in pairs
        ]
    if len(keys) == 1:
        return [Wanted(request, entry_of(file, key), name, key)]
    if request.like and sorted(keys) == sorted(request.like.parts):  # its names, in any order
        keys = list(request.like.parts)
    requests = [request.for_space(own) for own in parts_of(request.like, len(keys))]
    return [Wanted(own, entry_of(file, k), k, k) for own, k in zip(requests, keys, strict=True)]


def _keys_of_factors(like: Product, keys: list[str], file: DataFile) -> list[str]:
    """The model's own names may come in any order; others stand for them in theirs."""
    names = [factor.name for factor in like.factors]
    if len(keys) != len(names):
        if file.keys == ["array"]:
            remedy = f"{file.path} holds one array. Save them by name, as in a .npz file."
        else:
            remedy = f"{','.join(keys)!r} names {len(keys)}. Name an array for each, in order."
        raise InputError(f"The model has the {len(names)} quantities {like.name}, but {remedy}")
    return names if set(keys) == set(names) else keys


def parts_of(like: Space | None, count: int) -> list[Space | None]:
    """What a model knows of each array among its channels."""
    if like is None:
        return [None] * count
    if len(like.parts) == count:
        return [like.part(name) for name in like.parts]
    return [dataclasses.replace(like, channels=1, channel_axis=None, complex=False)] * count


def entry_of(file: DataFile, key: str) -> Entry:
    """An array. A table has no complex cells, so there `u` may be `u_real` and `u_imag`."""
    halves = f"{key}_real", f"{key}_imag"
    if file.is_table and key not in file and all(half in file for half in halves):
        real, imaginary = map(file.entry, halves)
        return dataclasses.replace(real, stored=real.whole() + 1j * imaginary.whole(), columns=())
    return file.entry(key)


def in_file(wanted: Wanted, file: DataFile) -> Wanted:
    """The same array of another file."""
    return wanted.asking(file=file)._replace(entry=entry_of(file, wanted.key))


def in_each_file(wanted: Wanted, most: int) -> Iterator[Wanted]:
    """The same array of the first few files of its set, which are opened as they are needed."""
    yield wanted
    for source in wanted.request.others[: most - 1]:
        yield in_file(wanted, DataFile(source, wanted.request.arrangement))


def read_sides(sides: Sequence[list[Wanted]], likes: Sequence[Side | None]) -> list[list[Group]]:
    """For each side, one group if its arrays are alike, and otherwise a group for each."""
    found: list[Functions] = []
    result = []
    for side, like in zip(sides, likes, strict=True):
        arrays = []
        for wanted in side:
            if found:  # named dimensions are put in the order that an earlier array has them in
                lender = max(found, key=lambda own: len(own.space.arrangement.dimensions)).space
                wanted = wanted._replace(request=named_like(wanted.request, lender))
            arrays.append(wanted)
            found.append(read_array(wanted, alone=len(side) == 1 or isinstance(like, Product)))
        parts = _with_constants(found[-len(side) :])
        if isinstance(like, Product) or not (like or _alike(arrays, parts)):
            result.append([Group([own], part) for own, part in zip(arrays, parts, strict=True)])
        else:
            result.append([Group(arrays, _joined(arrays, parts))])
    return result


def _with_constants(parts: list[Functions]) -> list[Functions]:
    """A file's single number, beside arrays of several samples, is that of each of them."""
    count = max(len(part.values) for part in parts)
    return [
        part._replace(values=np.repeat(part.values[:], count, 0)) if part.values.size == 1 else part
        for part in parts
    ]


def _read_again(group: Group, lender: Space) -> Group:
    """A group that has no coordinates, with its axes running as those of `lender` do."""
    return group._replace(found=_joined(group.arrays, _reoriented(group, lender)))


def _reoriented(group: Group, lender: Space) -> list[Functions]:
    ndim, alone = group.found.space.grid.ndim, len(group.arrays) == 1
    return [
        read_array(own._replace(request=oriented(own.request, lender, ndim)), alone)
        for own in group.arrays
    ]


def _alike(arrays: Sequence[Wanted], parts: Sequence[Functions]) -> bool:
    """Whether these have one shape, but for any axis of components that their format declares."""
    kinds = set()
    for wanted, part in zip(arrays, parts, strict=True):
        space = part.space
        channels = space.array_channels if wanted.request.channels or wanted.request.row else 1
        kinds.add((space.grid.shape, channels, space.complex, space.arrangement.sample_axis))
    return len(kinds) == 1 and all(np.can_cast(part.values.dtype, complex) for part in parts)


def joined(groups: Sequence[Group]) -> Functions:
    """One array with all of these as its channels, for a model that takes no dictionary."""
    arrays = [wanted for group in groups for wanted in group.arrays]
    return _joined(arrays, [group.found for group in groups])


def _joined(arrays: Sequence[Wanted], parts: Sequence[Functions]) -> Functions:
    if len(parts) == 1:
        return parts[0]
    name = ",".join(wanted.name for wanted in arrays)
    stated = next((part for part in parts if part.has_coordinates), parts[0])
    _check_joinable(name, parts)
    if stated.space.arrangement.falling:
        parts = _reoriented(Group(list(arrays), stated), stated.space)
    labels = tuple(text for part in parts for text in part.space.arrangement.labels)
    columns = () if stated.space.grid.ndim else tuple(wanted.name for wanted in arrays)
    first = all(wanted.request.channels == "first" for wanted in arrays)
    space = dataclasses.replace(
        stated.space,
        name=name,
        channels=sum(part.space.channels for part in parts),
        channel_axis="first" if first else "last",
        widths=tuple(part.space.array_channels for part in parts),
        block=(),
        arrangement=dataclasses.replace(stated.space.arrangement, columns=columns, labels=labels),
    )
    fields = [mapped(part.space.to_field, part.values, spans=True) for part in parts]
    return stated._replace(values=_concatenated(fields, space), space=space)


def _check_joinable(name: str, parts: Sequence[Functions]) -> None:
    shapes = {
        part.values.shape[: part.values.ndim - len(part.space.shape)] + part.space.grid.shape
        for part in parts
    }
    numbers = all(np.can_cast(part.values.dtype, complex) for part in parts)
    if len(shapes) > 1 or not numbers:
        listed = ", ".join(str(part.values.shape) for part in parts)
        raise InputError(
            f"The arrays {name!r} become the channels of one array here, so they must be numbers "
            f"of one shape, not {listed}. If some are constants of a trajectory, name those with "
            "--parameters."
        )
    if len({part.space.complex for part in parts}) > 1:
        raise InputError(
            f"The arrays {name!r} become the channels of one array, so they must be all real or "
            "all complex. Convert them."
        )


def _concatenated(fields: Sequence[Samples], space: Space) -> Samples:
    def join(rows: np.ndarray | slice, *span: slice) -> np.ndarray:
        pieces = [
            field.window(rows, *span) if span and isinstance(field, Stored) else field[rows]
            for field in fields
        ]
        return space.from_field(np.concatenate(pieces, axis=-1))

    if not any(isinstance(field, Stored) for field in fields):
        return join(slice(None))
    spans = all(isinstance(field, Stored) and field.spans for field in fields)
    return Stored(join, len(fields[0]), spans=spans)


def with_shared_grids(groups: Sequence[Group], lend_grid: bool) -> list[Group]:
    """An array with no coordinates takes those of another whose last axes are as long as its own.

    It always takes their direction, and with `lend_grid` their grid too.
    """
    lenders = [group.found.space for group in groups if group.found.has_coordinates]
    result = []
    for group in groups:
        grid = group.found.space.grid
        fitting = [own for own in lenders if own.grid.shape[-grid.ndim :] == grid.shape]
        borrows = grid.ndim and not group.found.has_coordinates and not group.arrays[0].request.like
        if borrows and fitting:
            if fitting[0].arrangement.falling:
                group = _read_again(group, fitting[0])
            if lend_grid:
                space = group.found.space.on(Grid(*fitting[0].grid.axes[-grid.ndim :]))
                group = group._replace(found=group.found._replace(space=space))
        result.append(group)
    return result
