"""All that `fit` finds out about some trajectories before it splits them."""

import dataclasses
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Int

from .._types import Data, Indexed, Numbers
from ..problems import Trajectories
from ..spaces import Grid
from ._build import Records
from ._conditions import Conditions
from ._frames import checked_lengths, holes_in, space_of, unpacked
from ._further import clock_for
from ._meshes import Meshes
from ._stepper import Stepper
from ._times import Clock
from ._windows import Timeline


class Layout(NamedTuple):
    """What the options of `fit` say of one frame."""

    grid: Grid | str | None
    meshes: Meshes | None
    channels: str | None
    name: str
    gaps: bool
    fills: tuple[float, ...] | None

    def following(self, trained: Stepper | None) -> Self:
        """With what a trained model remembers, where the options say nothing."""
        if trained is None:
            return self
        own = trained.space
        return self._replace(
            channels=self.channels or own.channel_axis,
            name=own.name,
            gaps=self.gaps or own.gaps,
            fills=own.arrangement.fill if self.fills is None else self.fills,
        )


class Survey(NamedTuple):
    data: Records
    lengths: Int[np.ndarray, " trajectories"]
    outside: np.ndarray | None
    """If frames have gaps, the places outside the domain."""
    has_grid: bool
    """Whether a grid was given, by the user or by a trained model."""
    clock: Clock
    timeline: Timeline
    notes: list[str]


def surveyed(
    x: Trajectories | Indexed,
    layout: Layout,
    parameters: Data | None,
    forcing: Data | None,
    times: Numbers | None,
    lengths: Numbers | None,
    trained: Stepper | None,
) -> Survey:
    """The arguments of `fit`, checked."""
    grid, meshes, channels, name, gaps, fills = layout
    frames, grid = unpacked(x, grid, name, fills, meshes, channels)
    holes, lengths = holes_in(frames, name, lengths, gaps), checked_lengths(lengths, frames)
    space = space_of(frames, grid, channels, name, holes.masked, gaps, fills, meshes)
    if trained is not None:
        placed = trained.space.holding(space.shape, None if meshes or not grid else space.grid)
        space = dataclasses.replace(placed, masked=space.masked, gaps=gaps)
    shape = len(frames), frames.shape[1]
    conditions = Conditions.of(shape, space, parameters, forcing, times, meshes, lengths)
    clock = Clock.of(conditions.times)
    if trained is None:
        conditions.check_constant(shape[1], space)
    else:
        clock = clock_for(trained, clock)
    timeline, notes = _timeline(holes.has_values, lengths, conditions.times, clock)
    data, has_grid = Records(frames, space, conditions), grid is not None or trained is not None
    return Survey(data, lengths, holes.outside, has_grid, clock, timeline, notes)


def _timeline(
    has_values: np.ndarray, lengths: np.ndarray, times: np.ndarray | None, clock: Clock
) -> tuple[Timeline, list[str]]:
    """With what to say of any breaks in the times."""
    follows = np.arange(1, has_values.shape[1]) < lengths[:, None]
    is_step = follows if times is None else clock.can_take(np.diff(times, axis=1))
    notes = [f"steps of {clock} are learned"] if clock.step_range else []
    if count := np.count_nonzero(follows & ~is_step):
        notes.append(f"{count} breaks in the times are left out; the other steps are {clock}")
    return Timeline(has_values, is_step), notes
