"""What to read: the options given, over those that a model remembers."""

import dataclasses
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._errors import InputError, require_positive
from ..spaces import Arrangement, Grid, Space
from ..spaces._grid import per_axis
from ._arrays import DataFile, Source
from ._entries import NAMELESS

_LISTS = ("stride", "coordinates", "parameters", "id")
OPTIONS = (*_LISTS, "sample_axis", "time_axis", "header", "decimal")


@dataclasses.dataclass(frozen=True)
class Request:
    """How to read one key. `trajectories` is None if the rank of `like` is to settle that."""

    file: DataFile
    arrangement: Arrangement
    like: Space | None
    layouts: tuple[str, ...]
    channels: str | None
    limit: int | None
    trajectories: bool | None = False
    lone: bool = False


def arranged(start: Arrangement, options: Mapping[str, Any]) -> Arrangement:
    """An arrangement with the options that are given, in Python's form or as text."""
    given = {name: _option(name, value) for name, value in options.items() if value is not None}
    return dataclasses.replace(start, **given)


def request_for(
    source: "Source | DataFile",
    like: Space | None,
    grid: Grid | str | None,
    channels: str | None,
    limit: int | None,
    options: Mapping[str, Any],
) -> Request:
    require_positive(limit=1 if limit is None else limit)
    arrangement = arranged(like.arrangement if like else Arrangement(), options)
    file = source if isinstance(source, DataFile) else DataFile(source, arrangement)
    layouts = tuple(w.strip().lower() for w in grid.split(",")) if isinstance(grid, str) else ()
    channels = channels or (like.channel_axis if like else None)
    return Request(file, arrangement, like, layouts, channels, limit)


def _option(name: str, value: Any) -> Any:
    """An option in its usual form, from that or from text."""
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


def key_for(request: Request, given: str | None, usual: str, alone: bool = True) -> tuple[str, str]:
    """The key to read, and the name that a model keeps for it."""
    file, name = request.file, given or (request.like.name if request.like else usual)
    if not given and not request.like and usual in file and not file.is_table:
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
