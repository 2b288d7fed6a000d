"""What the axes of some plain arrays are, by their shapes and the vectors beside them."""

import dataclasses
import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from ...spaces import Arrangement
from .._coordinates import line_of, names_for
from .._entries import Entry
from .._functions import TIMES
from .._request import arranged, sample_axes

Shape = tuple[int, ...]

_SPACE = ("x", "y", "z")
_OF_SPACE = re.compile(r"(.*[_/])?([xyzr]s?\d?|lat\w*|lon\w*|grid\w*|coord\w*)([-_].*)?", re.I)
_MOST_CHANNELS = 4
_SAY_COORDINATES = "Add --coordinates with a vector for each axis, in the order of the axes."


class Unclear(Exception):
    """The file could mean several things. The message asks which."""


class Suggestion(NamedTuple):
    """Options of `fit`, by their names in Python, and what to say of them."""

    options: dict[str, str | bool]
    notes: list[str]


@dataclasses.dataclass(frozen=True)
class Clues:
    """What tells the axes of a file's plain arrays apart."""

    lines: Mapping[str, np.ndarray]
    """The vectors that rise or fall."""
    meshed: Mapping[str, np.ndarray]
    """The coordinates in each array from `meshgrid`."""
    stated: tuple[str, ...] = ()
    """The vectors that the user has named, in the order of the axes."""
    ends: tuple[str, ...] = ()
    """Where the user has said that samples are."""

    @classmethod
    def of(cls, entries: Mapping[str, Entry], given: Mapping[str, object]) -> Self:
        found = {key: line_of(entry) for key, entry in entries.items() if key.casefold() != "id"}
        lines = {key: line for key, line in found.items() if line is not None}
        meshed = {k: line for k, line in lines.items() if math.prod(entries[k].shape) > len(line)}
        lines = {key: line for key, line in lines.items() if key not in meshed}
        stated = arranged(Arrangement(), {"coordinates": given.get("coordinates")}).coordinates
        meshed = {key: line for key, line in meshed.items() if _is_named(key)}
        return cls(lines, meshed, tuple(k for k in stated if k in lines), sample_axes(given))

    def holds_coordinates(self, key: str, entries: Mapping[str, Entry]) -> bool:
        """Whether an array lies along a field's axes, and is no sorted number for each sample."""
        fields = [e.shape for k, e in entries.items() if k not in self.lines and k != key]
        if key not in self.lines:
            return key in self.meshed
        start = 0 if _is_named(key) else 1
        return any(len(self.lines[key]) in shape[start:] for shape in fields if _is_field(shape))

    def covers(self, shape: Shape, end: int) -> bool:
        """Whether vectors that are named as places leave no room for samples at this end."""
        places = [k for k, line in self.lines.items() if len(line) == shape[end]]
        return sum(bool(_OF_SPACE.fullmatch(key)) for key in places) >= shape.count(shape[end])

    def along(self, shape: Shape, samples: int | None = None) -> list[str | None]:
        """The vector of each axis of a sample, if it has one."""
        found = {size: self._of_length(size, shape.count(size), samples) for size in set(shape)}
        return [found[size].pop(0) if found[size] else None for size in shape]

    def _of_length(self, size: int, axes: int, samples: int | None) -> list[str]:
        if names := [key for key in self.stated if len(self.lines[key]) == size]:
            names = [key for key in names if len(names) <= axes or not is_time(key)]
            return (names * axes)[-axes:]
        names = sorted(key for key, line in self.lines.items() if len(line) == size)
        names = list(filter(_is_named, names)) or ([] if size == samples else names)
        if len(names) == axes == 1 or not names:
            return names
        if len(names) == axes and {name.casefold() for name in names} <= set(_SPACE):
            return sorted(names, key=str.casefold)
        are_alike = all(np.array_equal(self.lines[name], self.lines[names[0]]) for name in names)
        if are_alike and not any(map(is_time, names)):
            return (names * axes)[:axes]
        listed = " and ".join(names)
        raise Unclear(f"Which axes of {size} points are {listed} for? {_SAY_COORDINATES}")

    def option(self, intended: Sequence[tuple[Shape, list[str | None]]]) -> dict[str, str]:
        """The `coordinates` that give each of some arrays the vectors intended for its axes."""
        lengths = {key: len(line) for key, line in self.lines.items()}
        wanted = [(shape, [name for name in names if name]) for shape, names in intended if shape]
        lists = [names for _, names in wanted]
        if not any(lists):
            return {}

        def serves(names: list[str], shape: Shape, own: list[str | None]) -> bool:
            given = names_for(shape, names, lengths)
            given = [None] * (len(shape) - len(given)) + given
            pairs = zip(given, own, strict=True)
            return all(a == b or (a and b and self._are_equal(a, b)) for a, b in pairs)

        joined = list(dict.fromkeys(name for names in lists for name in names))
        for names in (*reversed(lists), joined):
            if all(serves(names, shape, own) for shape, own in intended if shape):
                return {"coordinates": ",".join(names)}
        raise Unclear(
            f"Only some axes have coordinates, in {', '.join(joined)}. To use them, save a vector "
            "for each of the others too. Otherwise add --input and --target."
        )

    def _are_equal(self, first: str, second: str) -> bool:
        return np.array_equal(self.lines[first], self.lines[second])


def is_time(key: str | None) -> bool:
    return key is not None and key.casefold() in TIMES


def _is_named(key: str) -> bool:
    return is_time(key) or bool(_OF_SPACE.fullmatch(key))


def _is_field(shape: Shape) -> bool:
    return sum(size > 1 for size in shape) > 1


def pair_axes(x: Shape, y: Shape, clues: Clues, is_matlab: bool) -> Suggestion:
    """The options that the shapes of an input and a target call for."""
    options: dict[str, str | bool] = {}
    notes, ends = [], _sample_ends(x, y, clues, is_matlab)
    if "last" in ends:
        options["sample_axis"] = ",".join(dict.fromkeys(ends))
    samples = x[0 if ends[0] == "first" else -1]
    intended, channels = [], {}
    for side, shape, end in zip(("input", "target"), (x, y), ends, strict=True):
        sample = {"first": shape[1:], "last": shape[:-1]}.get(end, shape)
        grid, names, channel = axes_of_sample(sample, clues, samples)
        intended.append((grid, names))
        if channel:
            channels[f"{side}_channels"] = channel
    (inner, _), (outer, names) = intended
    if len(outer) > len(inner) > 0 and any(name and names.count(name) > 1 for name in names):
        raise Unclear(f"Which of the target's axes is the input's? {_SAY_COORDINATES}")
    if inner and outer[:-1] == inner and not channels:
        if is_time(names[-1]):
            options["time_axis"] = "last"
            intended[1] = (outer[-1], *inner), [names[-1], *names[:-1]]
        elif names[-1] is None:
            notes.append("If the target's last axis is time, add --time-axis last.")
    options |= clues.option(intended) | channels
    if channels:
        notes.append("Short axes are taken for channels. If they are not, drop the channel option.")
    elif not (options or notes or clues.ends) and x[-1] == y[-1]:
        notes += sample_axis_doubt(x)
    return Suggestion(options, notes)


def axes_of_sample(
    shape: Shape, clues: Clues, samples: int | None
) -> tuple[Shape, list[str | None], str | None]:
    """A sample's grid, the vector of each of its axes, and the end at which it has channels."""
    shape = tuple(size for size in shape if size > 1)
    names, end = clues.along(shape, samples), _channel_end(shape)
    if end is None or names[0 if end == "first" else -1]:
        return shape, names, None
    grid = slice(1, None) if end == "first" else slice(-1)
    return shape[grid], names[grid], end


def _sample_ends(x: Shape, y: Shape, clues: Clues, is_matlab: bool) -> tuple[str, str]:
    if clues.ends:
        return clues.ends[0], clues.ends[-1]
    larger = max(x, y, key=len)
    is_place = _is_field(larger) and clues.covers(larger, 0)
    if is_place and clues.covers(larger, -1):
        raise Unclear("Every axis has coordinates, so which one counts samples? Add --sample-axis.")
    if x[0] == y[0] and not is_place:
        return "first", "first"
    if x[-1] == y[-1]:
        if is_place or is_matlab or len(x) != len(y) or x[-1] > max(x[0], y[0]):
            return "last", "last"
        raise Unclear(
            f"Are there {x[-1]} samples, on the last axis? Then add --sample-axis last. Otherwise "
            f"there are {x[0]} inputs but {y[0]} targets."
        )
    return ("first", "last") if x[0] == y[-1] else ("first", "first")


def _channel_end(shape: Shape) -> str | None:
    """The end of a sample whose axis is too short for a grid, beside the others.

    >>> [_channel_end(shape) for shape in [(16, 16, 3), (2, 64), (4, 4), (3,), (16, 16, 1)]]
    ['last', 'first', None, None, None]
    """
    for end, (size, *others) in (("last", shape[::-1]), ("first", shape)) if shape[1:] else ():
        if 1 < size <= _MOST_CHANNELS and 2 * size <= min(others):
            return end
    return None


def sample_axis_doubt(shape: Shape) -> list[str]:
    if shape[-1] in (1, shape[0]):
        return []
    return [f"This takes {shape[0]} samples; if there are {shape[-1]}, add --sample-axis last."]
