"""Which channels of a model's targets are drawn, and what each is called."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._errors import InputError
from ..spaces import Domain, Geometry, Nodes, Side, Space
from ._draw import View, pick

# The most numbers of one quantity that are drawn unasked.
_MOST_NUMBERS = 4


class Channel(NamedTuple):
    """One real channel of one of a side's arrays."""

    factor: int
    place: int
    name: str


def channel_names(space: Space[Domain]) -> list[str]:
    """For each real channel: "u", "u[1]" among several, or "Re u" and "Im u"."""
    halves, names = ("Re ", "Im ") if space.complex else ("",), []
    for name, channels in space.parts.items():
        count = (channels.stop - channels.start) // len(halves)
        own = [name] if count == 1 else [f"{name}[{i}]" for i in range(count)]
        names += [half + label for label in own for half in halves]
    return names


def chosen(side: Side, target: str | None, channel: int | None) -> list[Channel]:
    """By default, the first channel of every field and the first few of each row of numbers.

    `channel` counts within `target` if that is named, and otherwise through all the arrays.
    """
    quantities: dict[str, list[Channel]] = {}
    usual: dict[str, list[Channel]] = {}
    for factor, space in enumerate(side.factors):
        names = channel_names(space)
        for name, channels in space.parts.items():
            own = [Channel(factor, i, names[i]) for i in range(channels.start, channels.stop)]
            count = (2 if space.complex else 1) if space.grid.ndim else _MOST_NUMBERS
            quantities[name], usual[name] = own, own[:count]
    if target is not None and target not in quantities:
        raise InputError(f"There is no target {target!r}, only {', '.join(quantities)}.")
    wanted = list(quantities) if target is None else [target]
    if channel is None:
        return [own for name in wanted for own in usual[name]]
    channels = [own for name in wanted for own in quantities[name]]
    return [channels[pick(np.arange(len(channels)), channel)]]


def first(samples: Any, count: int) -> Any:
    """The first samples of an array, a list or a dictionary of them."""
    if isinstance(samples, Mapping):
        return {name: first(own, count) for name, own in samples.items()}
    return samples if isinstance(samples, Geometry) else samples[:count]


class Sample(NamedTuple):
    """The inputs of one sample, which hold the nodes of any mesh."""

    domain: Side
    arrays: Sequence[np.ndarray]

    @classmethod
    def each(cls, domain: Side, x: object) -> list["Sample"]:
        arrays = [np.asarray(samples) for samples in domain.take(x)]
        return [cls(domain, own) for own in zip(*arrays, strict=True)]

    @property
    def given(self) -> list[tuple[Space[Domain], np.ndarray]]:
        return list(zip(self.domain.factors, self.arrays, strict=True))

    def view(self, y: np.ndarray, space: Space[Domain], channel: int) -> View:
        """One channel of a function that goes with these inputs."""
        if not space.mesh:
            return View.of(y, space, channel)
        return self._on_nodes(pick(space.to_field(y), channel), space)

    def shown(self) -> tuple[str, View]:
        """The first input with the most axes, and a title that has any single numbers.

        On a mesh it is the first value at the nodes, or else their first coordinate.
        """
        space, x = max(self.given, key=lambda pair: (pair[0].grid.ndim, not _is_queries(pair[0])))
        if space.mesh:
            title, values = self._first_value(space)
            view = self._on_nodes(values, space)
        else:
            title, view = space.name, View.of(x, space)
            if space.grid.ndim:
                title = f"{channel_names(space)[0]}, {'×'.join(map(str, view.values.shape))}"
        others = [(own, u) for own, u in self.given if own is not space and u.size == 1]
        numbers = "".join(f"\n{own.name} = {u.item():.3g}" for own, u in others)
        return f"input {title}{numbers}", view

    def _beside(self, space: Space[Domain]) -> list[tuple[str, np.ndarray]]:
        """The inputs on the same points as this space. The first has their coordinates."""
        alike = [pair for pair in self.given if _is_queries(pair[0]) == _is_queries(space)]
        return [(own.name, own.to_field(x)) for own, x in alike if own.mesh]

    def _first_value(self, space: Space[Domain]) -> tuple[str, np.ndarray]:
        """Weights and features come from the mesh, and are no values."""
        (name, geometry), *others = self._beside(space)
        skipped = space.grid.geometry_channels if isinstance(space.grid, Nodes) else 0
        for title, field in [(name, geometry[:, skipped:]), *others]:
            if field.shape[1]:
                return title, field[:, 0]
        return f"{name}, first coordinate", geometry[:, 0]

    def _on_nodes(self, values: np.ndarray, space: Space[Domain]) -> View:
        points = self._beside(space)[0][1][:, : space.mesh]
        present = ~np.isnan(points).any(axis=1)
        return View(values[present], points[present])


def _is_queries(space: Space[Domain]) -> bool:
    return isinstance(space.grid, Nodes) and space.grid.queries
