"""What to read: the options given, over those that a model remembers."""

import dataclasses
import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self, cast

import numpy as np

from .._errors import InputError, require_kind, require_positive
from ..spaces import Arrangement, Grid, Side, Space, stated_fills
from ..spaces._grid import A_GRID, per_axis
from ._arrays import DataFile, Source
from ._entries import NAMELESS, Entry
from ._listing import Sources, sources_of
from ._meshes._mesh_file import is_mesh_file
from ._slabs import Spool

_LISTS = ("stride", "coordinates", "parameters", "forcing", "id", "group")
OPTIONS = (*_LISTS, "sample_axis", "time_axis", "header", "decimal", "fill")


@dataclasses.dataclass(frozen=True)
class Request:
    """How to read one array. `trajectories` is None if the rank of `like` is to settle that."""

    file: DataFile
    arrangement: Arrangement
    like: Space | None = None
    layouts: tuple[str, ...] = ()
    given_channels: str | None = None
    limit: int | None = None
    trajectories: bool | None = False
    lone: bool = False
    finest: bool = False
    """Whether files are joined on the finest grid, with gaps, and not on the most usual one."""
    row: bool = False
    """Whether the array's one axis holds unrelated numbers."""
    grid: Grid | None = None
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    sources: Sequence[Source] = ()
    """All the files of its data set, of which `file` is the first."""
    spool: Spool | None = None

    @property
    def others(self) -> Sequence[Source]:
        return self.sources[1:]

    @property
    def channels(self) -> str | None:
        if self.like and not self.like.block:
            return self.given_channels or self.like.channel_axis
        return self.given_channels

    def for_space(self, like: Space | None) -> Self:
        """The same options, over those that a model remembers of another array."""
        if like is None:
            return self
        arrangement = arranged(like.arrangement, self.options)
        return dataclasses.replace(self, like=like, arrangement=arrangement)


class Wanted(NamedTuple):
    """An array of a file, how it is to be read, and the name that a model keeps for it."""

    request: Request
    entry: Entry
    name: str
    key: str

    def asking(self, **changes: object) -> "Wanted":
        return self._replace(request=dataclasses.replace(self.request, **changes))

    def rearranged(self, **changes: object) -> "Wanted":
        return self.asking(arrangement=dataclasses.replace(self.request.arrangement, **changes))


def arranged(start: Arrangement, options: Mapping[str, Any]) -> Arrangement:
    """An arrangement with the options that are given, in Python's form or as text.

    Of several sample axes it has the first.
    """
    given = {name: _option(name, value) for name, value in options.items() if value is not None}
    if words := sample_axes(options):
        given["sample_axis"] = words[0]
    return dataclasses.replace(start, **given)


def sample_axes(options: Mapping[str, Any]) -> tuple[str, ...]:
    """The words of the option `sample_axis`, if it is given."""
    given = options.get("sample_axis")
    words = given.split(",") if isinstance(given, str) else given or ()
    return tuple(str(word).strip() for word in words)


def request_for(
    source: "Sources | Request",
    like: Side | None,
    grid: Grid | str | None,
    channels: str | None,
    limit: int | None,
    options: Mapping[str, Any],
) -> Request:
    """The request for a side's first array, from its files or from those of another request."""
    require_positive(limit=1 if limit is None else limit)
    require_kind("grid", grid, Grid | str | None, A_GRID)
    space = cast(Space, like.factors[0]) if like else None
    arrangement = arranged(space.arrangement if space else Arrangement(), options)
    sources = source.sources if isinstance(source, Request) else sources_of(source)
    if is_mesh_file(sources[0]):
        raise InputError(
            f"{sources[0]} is a mesh file, which cannot be used for a time step, for a generative "
            "model or with --mesh. For those, save the values as arrays."
        )
    file = source.file if isinstance(source, Request) else DataFile(sources[0], arrangement)
    layouts = tuple(w.strip().lower() for w in grid.split(",")) if isinstance(grid, str) else ()
    whole = grid if isinstance(grid, Grid) else None
    return Request(
        file,
        arrangement,
        space,
        layouts,
        channels,
        limit,
        grid=whole,
        options=options,
        sources=sources,
    )


def oriented(request: Request, lender: Space, ndim: int | None = None) -> Request:
    """For an array with no coordinates, whose `ndim` axes run as the last of another's do."""
    skipped = 0 if ndim is None else lender.grid.ndim - ndim
    falling = tuple(i - skipped for i in lender.arrangement.falling if i >= skipped)
    arrangement = dataclasses.replace(request.arrangement, falling=falling)
    return dataclasses.replace(request, arrangement=arrangement)


def _option(name: str, value: Any) -> Any:
    """An option in its usual form, from that or from text."""
    if name == "fill":
        return stated_fills(value)
    whole = lambda n: int(n) if isinstance(n, str) else operator.index(n)
    items = value.split(",") if isinstance(value, str) else np.ravel(value).tolist()
    try:
        if name == "time_axis":
            return whole({"first": 1, "last": -1}.get(value, value))
        return (
            tuple(map(whole if name == "stride" else str.strip, items)) if name in _LISTS else value
        )
    except (TypeError, ValueError) as error:
        raise InputError(
            f"--{name.replace('_', '-')} takes whole numbers, not {value!r}."
        ) from error


def key_for(
    request: Request, given: str | None, usual: str, like: Side | None, alone: bool = True
) -> tuple[str, str]:
    """The key to read, and the name that a model keeps for it."""
    require_kind("input" if usual == "x" else "target", given, str | None, "names with commas")
    file, name = request.file, given or (like.name if like else usual)
    if not given and not like and usual in file and not file.is_table:
        name = file.contents.defaults.get(usual, usual)  # a layout may mean more by it
        return name, usual if name in NAMELESS else name
    if given or name in file:
        return name, name
    key = file.default(name) if alone else file.contents.defaults.get(name, name)
    if alone and key == name == "y":  # a file of targets alone
        key = file.contents.defaults.get("x", key)
    return key, name if key in NAMELESS else key


def check_options(given: Mapping[str, Any], requests: Any, found: Any, grid: Any) -> None:
    """Refuse options that would otherwise be passed over."""
    counts = [f.values.ndim - 1 - bool(f.space.channel_axis) for f in found]
    most = max(zip(counts, (f.has_time for f in found), strict=True))
    lists = {"layouts": grid.split(",") if isinstance(grid, str) else None}
    lists["strides"] = given.get("stride") and requests[0].arrangement.stride
    for what, values in lists.items():
        if values and most[0] and len(values) != most[0] - most[1]:
            per_axis(values, most[0], what)
    for option in ("coordinates", "id"):
        for name in _option(option, given[option]) if given.get(option) else ():
            if not any(_holds(request.file, name) for request in requests):
                raise InputError(
                    f"{requests[0].file.path} has no {name!r}, which --{option} names."
                )


def _holds(file: DataFile, name: str) -> bool:
    names = file.contents.names or [key for key in file.keys if key != "array"]
    return name.casefold() in map(str.casefold, [*names, *file.contents.unlisted])
