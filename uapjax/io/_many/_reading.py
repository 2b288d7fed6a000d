"""Reading each further file of a set as a model of the first would read it."""

import dataclasses
from collections.abc import Callable, Sequence

from ..._errors import InputError
from ...spaces import Product, Space
from .._arrays import DataFile
from .._functions import Functions
from .._listing import names_of
from .._request import Request
from .._sample_axes import check_counts
from .._sides import Group, in_file, parts_of, read_sides
from .._slabs import Spool
from ._joining import Piece, joined_pieces

Extract = Callable[[list[Group]], list[Functions]]
"""From the groups of one file to the arrays that are wanted of it."""


def found_in(groups: list[Group]) -> list[Functions]:
    return [group.found for group in groups]


def groups_over_files(sides: Sequence[list[Group]], mesh: bool) -> list[list[Group]]:
    """Each side's groups, with the samples of all the files."""
    found = iter(over_files(sides, mesh=mesh))
    return [[group._replace(found=next(found)) for group in side] for side in sides]


def over_files(
    sides: Sequence[list[Group]], extract: Extract = found_in, mesh: bool = False
) -> list[Functions]:
    """The arrays of all the files that were requested, given these groups from the first."""
    first = [group for side in sides for group in side]
    request = first[0].arrays[0].request
    found = extract(first)
    if not request.others:
        return found
    names, spool = names_of(request.sources), Spool()
    _check_counts(first)
    files = [[Piece.of(own, request.file.path, names[0]) for own in found]]
    count = len(files[0][0].values)
    for source, name in zip(request.others, names[1:], strict=True):
        if request.limit and count >= request.limit:
            break
        file = DataFile(source, request.arrangement)
        try:
            groups = [own for side in sides for own in _side_of(file, side, spool)]
            _check_counts(groups)
            files.append([Piece.of(own, file.path, name) for own in extract(groups)])
        except InputError as error:
            if str(file.path) in str(error):
                raise
            raise InputError(
                f"{file.path} is not like {request.file.path}, the first file, which decides how "
                f"the others are read. {error}"
            ) from error
        count += len(files[-1][0].values)
    arrays = zip(found, zip(*files, strict=True), strict=True)
    return [
        joined_pieces(own, pieces, request.limit, mesh, request.finest) for own, pieces in arrays
    ]


def _check_counts(groups: list[Group]) -> None:
    check_counts([own.arrays[0] for own in groups], [len(own.found.values) for own in groups])


def _side_of(file: DataFile, side: list[Group], spool: Spool) -> list[Group]:
    arrays = [
        in_file(wanted._replace(request=_following(wanted.request, part, spool)), file)
        for group in side
        for wanted, part in zip(
            group.arrays, parts_of(group.found.space, len(group.arrays)), strict=True
        )
    ]
    spaces = [group.found.space for group in side]
    like = Product(tuple(spaces)) if len(spaces) > 1 else spaces[0]
    return read_sides([arrays], [like])[0]


def _following(request: Request, space: Space | None, spool: Spool) -> Request:
    request = dataclasses.replace(request, spool=spool, limit=None)
    if request.like or space is None:
        return request
    return dataclasses.replace(request, like=space, arrangement=space.arrangement)
