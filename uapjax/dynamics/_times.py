"""The times of frames, and the steps by which a model gets from each to the next."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from .._errors import InputError, SampleError
from .._host import require_memory

# Times are stored with few digits, so steps that differ by this share are one step.
_ROUNDING = 0.05
# Over many steps, rounding does not add up; so their mean must agree to this share.
_DRIFT = 0.005
# Two records have the same step if their means agree to this share.
_SAME_STEP = 0.01
# If this share of the steps are alike, the others are breaks in an even record.
_MOSTLY = 0.9
# Among uneven steps, one this many times as long as most of them is a break too.
_BREAK = 5
# A model may take steps that are this factor beyond those in training.
_MARGIN = 1.1
# About the bytes that planning takes for each step of each sample.
_PER_STEP = 64

Times = Float[np.ndarray, "samples _"]


def checked_times(times: object, count: int, frames: int, lengths: np.ndarray | None) -> Times:
    """A row of rising numbers for each trajectory. Dates and durations become days."""
    given = np.asarray(times)
    if given.dtype.kind in "mM" and given.ndim:
        given = (given - given[..., :1]) / np.timedelta64(1, "D")
    if given.dtype.kind not in "iuf" or given.shape not in ((frames,), (count, frames)):
        raise InputError(
            f"`times` must be the time of each of {frames} frames, as numbers or NumPy dates: one "
            f"row for all, or one for each of {count} samples. These have shape {given.shape}."
        )
    given = np.array(np.broadcast_to(given, (count, frames)), float)
    is_padding = (
        np.arange(frames) >= (np.full(count, frames) if lengths is None else lengths)[:, None]
    )
    given[is_padding] = np.nan
    steps = np.diff(given, axis=1)
    if len(bad := np.argwhere(~(np.isfinite(steps) & (steps > 0)) & ~is_padding[:, 1:])):
        sample, frame = bad[0].tolist()
        raise SampleError(
            f"The times of sample {sample} go from {given[sample, frame]:g} to "
            f"{given[sample, frame + 1]:g} at frame {frame + 1}. They must rise; sort the frames, "
            "and remove any that repeat.",
            sample,
        )
    return given


class Clock(NamedTuple):
    """A usual step; and, unless every step is that one, the shortest and the longest."""

    dt: float | None = None
    step_range: tuple[float, float] | None = None

    @classmethod
    def of(cls, times: Times | None) -> Self:
        """That of some trajectories, leaving out their breaks."""
        steps = np.zeros((0, 0)) if times is None else np.diff(times, axis=1)
        if not (known := steps[~np.isnan(steps)]).size:
            return cls()
        is_usual = np.abs(steps / np.quantile(known, 0.5, method="lower") - 1) <= _ROUNDING
        dt, counts = float(steps[is_usual].mean()), is_usual.sum(axis=1)
        drifts = np.sum(steps / dt - 1, axis=1, where=is_usual)
        if counts.sum() >= _MOSTLY * known.size and _is_rounding(drifts, counts).all():
            return cls(dt)
        kept = known[known <= _BREAK * np.quantile(known, _MOSTLY, method="lower")]
        return cls(float(np.median(kept)), (float(kept.min()), float(kept.max())))

    def can_take(self, steps: np.ndarray) -> Bool[np.ndarray, "..."]:
        """Which of these lengths of time are one step."""
        if self.step_range is not None:
            shortest, longest = self.step_range
            return (steps >= shortest / _MARGIN) & (steps <= longest * _MARGIN)
        return np.abs(steps / (self.dt or np.nan) - 1) <= 2 * _ROUNDING

    def has_step_of(self, other: Self) -> bool:
        """Whether both are even, with the same step."""
        if self.dt is None or other.dt is None or self.step_range or other.step_range:
            return False
        return abs(self.dt / other.dt - 1) <= _SAME_STEP

    def __str__(self) -> str:
        if self.step_range is not None:
            return "{:.4g} to {:.4g}".format(*self.step_range)
        return "one frame" if self.dt is None else f"{self.dt:g}"


def _is_rounding(drifts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.abs(drifts) <= _ROUNDING + _DRIFT * counts


class Schedule(NamedTuple):
    """A model's own steps through some frames, where those are too far apart for one step each."""

    places: Float[np.ndarray, "samples states"]
    """Each state's place among the frames, such as 2.5. The last repeats, if others need more."""
    kept: Int[np.ndarray, "samples _"]
    """The steps that end at a frame."""

    @classmethod
    def of(cls, times: Times, history: int, clock: Clock, extrapolate: bool) -> Self | None:
        """None if one step leads from each frame to the next."""
        counts = _counts(times, clock, extrapolate)
        if np.all(counts == 1):
            return None
        if np.any(counts[:, : history - 1] > 1):
            raise InputError(
                f"This model steps by {clock}, and the {history} frames that it starts from must "
                "be one step apart."
            )
        most = float(counts.sum(axis=1).max())
        job = f"{len(times)} rollouts of {most:.0f} steps of {clock}"
        require_memory(int(_PER_STEP * len(times) * most), job, "check the units of the times")
        ends = np.cumsum(counts, axis=1).astype(int)
        states, frames = np.arange(int(most) + 1), np.arange(times.shape[1])
        places = np.array([np.interp(states, np.r_[0, row], frames) for row in ends])
        return cls(places, ends[:, history - 1 :] - history)

    def between(self, values: np.ndarray) -> np.ndarray:
        """Values at each frame, interpolated linearly to each state."""
        before = np.minimum(self.places.astype(int), values.shape[1] - 2)
        share = (self.places - before).reshape(*before.shape, *[1] * (values.ndim - 2))
        rows = np.arange(len(values))[:, None]
        first, second = values[rows, before], values[rows, before + 1]
        return (first + share * (second - first)).astype(values.dtype)


def _counts(times: Times, clock: Clock, extrapolate: bool) -> Float[np.ndarray, "samples _"]:
    """How many equal steps lead from each frame to the next."""
    steps = np.diff(times, axis=1)
    if clock.dt is None:
        clock = Clock.of(times)
        if clock.step_range or not clock.can_take(steps).all():
            raise InputError(
                "These times are uneven, but this model was trained without times, so it does not "
                "know the length of its step. Fit it with `times`."
            )
        return np.ones(steps.shape)
    counts = np.maximum(np.round(steps / clock.dt), 1)
    if clock.step_range is None:
        taken = np.cumsum(counts, axis=1)
        fits = _is_rounding((times[:, 1:] - times[:, :1]) / clock.dt - taken, taken)
        fits &= np.abs(steps / clock.dt - counts) <= 2 * _ROUNDING + _DRIFT * counts
        remedy = "Give times that are whole steps apart, or train on steps of several lengths."
    else:
        fewest = np.ceil(steps / (_MARGIN * clock.step_range[1]))
        counts = np.where((fewest > 1) & clock.can_take(steps / counts), counts, fewest)
        fits = clock.can_take(steps / counts) | extrapolate
        remedy = "Check the units of the times, or use --extrapolate (`extrapolate=True`)."
    if len(bad := np.argwhere(~fits)):
        sample, frame = bad[0].tolist()
        raise SampleError(
            f"This model steps by {clock}, but frames {frame} and {frame + 1} of sample {sample} "
            f"are {steps[sample, frame]:g} apart. {remedy}",
            sample,
        )
    return counts
