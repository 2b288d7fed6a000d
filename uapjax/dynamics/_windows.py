"""Runs of frames that are cut from trajectories, and their split for validation."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Int

from .._errors import InputError
from .._host import Samples, Stored, spread
from ..training import split_rows

# Trajectories in a file are read this many bytes at a time.
_READ = 2**25
# Held out: a share of the trajectories, up to a count, or a share of the only one.
_SHARE, _MOST_HELD_OUT, _STRETCH = 0.05, 32, 0.1
# Validation rolls out this many steps, where there are as many.
_HORIZON = 16


@dataclasses.dataclass(frozen=True)
class Windows:
    """Runs of `length` frames, each from one of `starts` in the trajectory that `rows` gives."""

    rows: Int[np.ndarray, " windows"]
    starts: Int[np.ndarray, " windows"]
    length: int

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, numbers: np.ndarray | slice) -> Self:
        return dataclasses.replace(self, rows=self.rows[numbers], starts=self.starts[numbers])

    def cut_to(self, length: int) -> Self:
        return dataclasses.replace(self, length=length)

    def read(self, x: Samples) -> np.ndarray:
        """These windows of any array of shape (samples, time, ...)."""
        rows, times = self.rows, self.starts[:, None] + np.arange(self.length)
        if not isinstance(x, Stored):
            return x[rows[:, None], times]
        frames = np.empty((*times.shape, *x.shape[2:]), x.dtype)
        if x.spans:
            for slot, row, start in zip(frames, rows, self.starts.tolist(), strict=True):
                slot[...] = x.window([row], slice(start, start + self.length))[0]
            return frames
        needed = np.unique(rows)
        most = max(1, _READ * len(x) // x.nbytes)
        for group in np.split(needed, range(most, len(needed), most)):
            here = np.isin(rows, group)
            frames[here] = x[group][np.searchsorted(group, rows[here])[:, None], times[here]]
        return frames

    def stored(self, x: Samples) -> Stored:
        """As `read`, but each window is read only when it is needed."""
        return Stored(lambda numbers: self[numbers].read(x), len(self))

    def _values(self, x: Samples) -> int:
        return self.length * x.size // (len(x) * x.shape[1])

    def few(self, x: Samples, most: int, values: int) -> Self:
        """A few windows, spread over trajectories and times, within both limits."""
        return self[spread(len(self), min(most, max(2, values // self._values(x))))]

    def parts(self, x: Samples, values: int) -> Iterator[Self]:
        """All of them in order, with about so many values at a time."""
        size = max(1, values // self._values(x))
        return (self[start : start + size] for start in range(0, len(self), size))

    def every(self, frames: int, first: int = 0) -> Self:
        """The earliest window in each stretch of so many frames of each trajectory."""
        stretches = np.c_[self.rows, (self.starts - first) // frames]
        return self[np.unique(stretches, axis=0, return_index=True)[1]]

    def ends(self) -> tuple[Self, Self]:
        """The first and the last window of each trajectory."""
        firsts = np.unique(self.rows, return_index=True)[1]
        return self[firsts], self[np.r_[firsts[1:], len(self)] - 1]


class Timeline(NamedTuple):
    """Which frames of the trajectories can serve."""

    has_values: Bool[np.ndarray, "samples time"]
    """False for padding, and for a frame of which nothing was observed."""
    is_step: Bool[np.ndarray, "samples _"]
    """Whether each frame is followed by another, one step later."""

    def within(self, rows: np.ndarray, first: int = 0, end: int | None = None) -> Self:
        """Only these trajectories, from one frame to just before another."""
        kept = np.zeros(self.has_values.shape, bool)
        kept[rows, first:end] = True
        is_step = self.is_step & kept[:, :-1] & kept[:, 1:]
        return self._replace(has_values=self.has_values & kept, is_step=is_step)

    def windows(self, history: int, steps: int) -> Windows:
        """All those with no break, that have values in their history and in some later frame."""
        count = max(self.has_values.shape[1] - history - steps + 1, 0)

        def totals(marks: np.ndarray, first: int, size: int) -> np.ndarray:
            sums = np.pad(np.cumsum(marks, axis=1), ((0, 0), (1, 0)))
            return sums[:, first + size :][:, :count] - sums[:, first:][:, :count]

        usable = totals(~self.is_step, 0, history + steps - 1) == 0
        usable &= totals(~self.has_values, 0, history) == 0
        usable &= totals(self.has_values, history, steps) > 0
        rows, starts = np.nonzero(usable)
        return Windows(rows, starts, history + steps)

    def longest_runs(self) -> Int[np.ndarray, " trajectories"]:
        """For each trajectory that has values, the most frames in a row with no break."""
        places = np.arange(1, self.has_values.shape[1])
        last_breaks = np.maximum.accumulate(np.where(self.is_step, 0, places), axis=1)
        return 1 + (places - last_breaks).max(axis=1, initial=0)[self.has_values.any(axis=1)]


class Split(NamedTuple):
    """The frames for training, and windows for validation and for any calibration."""

    training: Timeline
    held_out: Windows
    calibration: Windows | None

    @classmethod
    def of(
        cls,
        timeline: Timeline,
        groups: Int[np.ndarray, " trajectories"],
        history: int,
        unroll: int,
        generator: np.random.Generator,
        calibration: float = 0.0,
        seen: Bool[np.ndarray, " trajectories"] | None = None,
    ) -> Self:
        """Whole groups of trajectories are held out; of a single trajectory, its last stretch.

        Of several, those that the model has `seen` are the last to validate, and never calibrate.
        """
        horizon, rows, apart = max(_HORIZON, unroll), np.arange(len(groups)), None
        if len(rows) == 1:
            time = 1 + int(np.flatnonzero(timeline.has_values[0])[-1])
            if calibration:
                time -= max(1, round(calibration * time))
                apart = _rollouts(timeline, rows, history, horizon, max(time - history, 0))
            end = time - max(1, round(_STRETCH * time))
            training = timeline.within(rows, 0, end)
            _require_windows(training, history, unroll, "train on")
            known = timeline.within(rows, 0, time)
            return cls(training, _rollouts(known, rows, history, horizon, end - history), apart)
        seen = np.zeros(len(rows), bool) if seen is None else seen
        rows = np.unique(_require_windows(timeline, history, unroll, "train on").rows)
        if calibration:
            rows, others = _split(rows, groups, round(calibration * len(rows)), generator, seen)
            if not len(others := others[~seen[others]]):
                raise InputError(
                    "The model was trained on these trajectories, so its errors there are too "
                    "small to calibrate on. Add some that it has not seen, or leave out "
                    "`calibration`."
                )
            apart = _rollouts(timeline, others, history, timeline.has_values.shape[1]).ends()[0]
        count = int(np.clip(np.ceil(_SHARE * len(rows)), 1, _MOST_HELD_OUT))
        rows, held_out = _split(rows, groups, count, generator, seen)
        held_out = held_out[spread(len(held_out), _MOST_HELD_OUT)]
        return cls(timeline.within(rows), _rollouts(timeline, held_out, history, horizon), apart)


def _split(
    rows: np.ndarray,
    groups: np.ndarray,
    count: int,
    generator: np.random.Generator,
    seen: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    staying, leaving = split_rows(groups[rows], max(count, 1), generator, seen[rows])
    return np.sort(rows[staying]), np.sort(rows[leaving])


def _rollouts(
    timeline: Timeline, rows: np.ndarray, history: int, most: int, first: int = 0
) -> Windows:
    """Windows one after another, of as many steps as half of these trajectories have."""
    timeline = timeline.within(rows, first)
    _require_windows(timeline, history, 1, "validate on")
    steps = int(np.clip(np.median(timeline.longest_runs()) - history, 1, most))
    while not len(windows := timeline.windows(history, steps)):
        steps //= 2
    return windows.every(steps, first)


def _require_windows(timeline: Timeline, history: int, unroll: int, purpose: str) -> Windows:
    if not len(windows := timeline.windows(history, unroll)):
        raise InputError(
            f"A history of {history} and {unroll} unrolled step(s) need {history + unroll} frames "
            f"in a row to {purpose}, with values, but there are "
            f"{timeline.longest_runs().max(initial=0)}. Lower `history` or `unroll`, and check "
            "that the second axis is time."
        )
    return windows
