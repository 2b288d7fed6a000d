"""Users' trajectories, checked, and the windows of frames that are cut from them."""

import dataclasses
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Int

from .._errors import InputError
from .._host import MOST_LOADED, Samples, as_floats, check_finite, spread
from ..problems import Trajectories
from ..spaces import Grid, Space, Stored

# Trajectories in a file are read this many bytes at a time.
_READ = 2**25
# Held out: a share of the trajectories, up to a count, or a share of the only one.
_SHARE, _MOST_HELD_OUT, _STRETCH = 0.05, 32, 0.1
# Validation rolls out this many steps, where there are as many.
_HORIZON = 16


def unpacked(x: Any, grid: Any, name: str) -> tuple[Samples, Any]:
    """Checked trajectories and their grid, which a generated problem brings with it."""
    if isinstance(x, Trajectories):
        if grid not in (None, x.grid):
            raise InputError(f"These trajectories have their own grid, {x.grid}; leave out `grid`.")
        x, grid = x.x, x.grid
    x = checked(x, name)
    if x.ndim < 3:
        raise InputError(
            f"Trajectories have shape (samples, time, *grid), but {name!r} has shape {x.shape}. "
            "For a single trajectory, add a first axis: x[None]."
        )
    return x, grid


def checked(x: Any, name: str) -> Samples:
    """Finite floats, left in their file if they are many."""
    x = as_floats(x, name)
    x = x[:] if x.nbytes <= MOST_LOADED else x
    check_finite(x, name, gaps=False)
    return x


def checked_parameters(parameters: Any, count: int) -> Samples | None:
    if parameters is not None and len(parameters := checked(parameters, "parameters")) != count:
        raise InputError(
            f"There are {count} trajectories but {len(parameters)} rows of `parameters`; "
            "give one for each trajectory."
        )
    return parameters


def parameter_space(shape: tuple[int, ...], space: Space) -> Space:
    """A parameter is a field on the states' grid, a vector or a number."""
    if shape == space.grid.shape:
        return Space(space.grid, name="parameters")
    if len(shape) < 2:
        return Space(Grid(), *shape, channel_axis="last" if shape else None, name="parameters")
    axis = space.channel_axis or "last"
    fields = Space(space.grid, shape[0 if axis == "first" else -1], axis, "parameters")
    if fields.shape != shape:
        raise InputError(
            f"The `parameters` of a sample have shape {shape}. Give a number, a vector, or a field "
            f"on the {space.grid} grid with any channels {axis}."
        )
    return fields


@dataclasses.dataclass(frozen=True)
class Windows:
    """Runs of `length` frames: each of `starts` in each of the `rows` of `x`. None is a copy."""

    x: Samples
    rows: Int[np.ndarray, " rows"]
    starts: range
    length: int

    def __len__(self) -> int:
        return len(self.rows) * len(self.starts)

    def trajectories(self, numbers: np.ndarray) -> np.ndarray:
        return self.rows[numbers // len(self.starts)]

    def read(self, numbers: Int[np.ndarray, " count"]) -> np.ndarray:
        rows, starts = self.trajectories(numbers), numbers % len(self.starts)
        times = self.starts.start + self.starts.step * starts[:, None] + np.arange(self.length)
        if not isinstance(self.x, Stored):
            return self.x[rows[:, None], times]
        frames = np.empty((*times.shape, *self.x.shape[2:]), self.x.dtype)
        if self.x.spans:
            for slot, row, start in zip(frames, rows, times[:, 0].tolist(), strict=True):
                slot[...] = self.x.window([row], slice(start, start + self.length))[0]
            return frames
        needed = np.unique(rows)
        most = max(1, _READ * len(self.x) // self.x.nbytes)
        for group in np.split(needed, range(most, len(needed), most)):
            here = np.isin(rows, group)
            frames[here] = self.x[group][np.searchsorted(group, rows[here])[:, None], times[here]]
        return frames

    def few(self, most: int, values: int) -> Int[np.ndarray, " count"]:
        """The numbers of a few windows, spread over trajectories and times, within both limits."""
        size = self.length * self.x.size // (len(self.x) * self.x.shape[1])
        return spread(len(self), min(most, max(2, values // size)))


class Split(NamedTuple):
    training: Windows
    held_out: Windows

    @classmethod
    def of(cls, x: Samples, history: int, unroll: int, generator: np.random.Generator) -> Self:
        """Whole trajectories are held out; of a single one, its last stretch."""
        count, time = x.shape[:2]
        if count == 1:
            end = time - max(1, round(_STRETCH * time))
            rows, held_out, first = np.zeros(1, int), np.zeros(1, int), end - history
        else:
            held = int(np.clip(np.ceil(_SHARE * count), 1, _MOST_HELD_OUT))
            held_out, rows = map(np.sort, np.split(generator.permutation(count), [held]))
            end, first = time, 0
        if end < history + unroll:
            raise InputError(
                f"A history of {history} and {unroll} unrolled step(s) need {history + unroll} "
                f"frames to train on, but there are {end}. Lower `history` or `unroll`, and check "
                "that the second axis is time."
            )
        horizon = min(time - first - history, max(_HORIZON, unroll))
        return cls(
            Windows(x, rows, range(end - history - unroll + 1), history + unroll),
            Windows(
                x, held_out, range(first, time - history - horizon + 1, horizon), history + horizon
            ),
        )
