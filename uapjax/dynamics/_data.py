"""Users' trajectories, checked, and the windows of frames that are cut from them."""

import dataclasses
import functools
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Int

from .._errors import InputError, SampleError
from .._host import MOST_LOADED, Samples, as_numbers, check_finite, parts, spread
from .._types import Numbers
from ..problems import Trajectories
from ..spaces import Domain, Grid, Space, Stored, blank_fills, check_fills, is_row, with_fills
from ..training import split_rows
from ._meshes import Meshes

# Trajectories in a file are read this many bytes at a time.
_READ = 2**25
# Held out: a share of the trajectories, up to a count, or a share of the only one.
_SHARE, _MOST_HELD_OUT, _STRETCH = 0.05, 32, 0.1
# Validation rolls out this many steps, where there are as many.
_HORIZON = 16
# Up to this many frames, as many parameters are likelier to be a coincidence than a forcing.
_FEW_FRAMES = 6


class Constants(NamedTuple):
    """What each trajectory keeps for all time."""

    parameters: Samples | None
    meshes: Meshes | None

    def subset(self, rows: np.ndarray | slice) -> "Constants":
        parameters = None if self.parameters is None else self.parameters[rows]
        return Constants(parameters, self.meshes and self.meshes.subset(rows))


def unpacked[Layout: Grid | str | None](
    x: Any,
    grid: Layout,
    name: str,
    fills: tuple[float, ...] | None,
    lengths: Numbers | None,
    meshes: Meshes | None,
    channels: str | None,
) -> tuple[Samples, Layout | Grid, bool]:
    """Checked trajectories; their grid, if they bring one; and whether they have a mask of NaN.

    Those on `meshes` are padded as these are, and have no mask.
    """
    if isinstance(x, Trajectories):
        if meshes is not None:
            raise InputError(f"These trajectories lie on a {x.grid} grid, and not on meshes.")
        if grid not in (None, x.grid):
            raise InputError(f"These trajectories have their own grid, {x.grid}; leave out `grid`.")
        return unpacked(x.x, x.grid, name, fills, lengths, None, channels)
    frames = _loaded(x if meshes is None else meshes.aligned(x, name, channels, fills), name, fills)
    if frames.ndim < 3:
        raise InputError(
            f"Trajectories have shape (samples, time, *grid), but {name!r} has shape "
            f"{frames.shape}. For a single trajectory, add a first axis: x[None]."
        )
    return frames, grid, has_mask(frames, name, lengths) and meshes is None


def checked_lengths(lengths: Numbers | None, x: Samples) -> Int[np.ndarray, " samples"]:
    """How many frames each trajectory has; by default, all."""
    count, time = x.shape[:2]
    given = np.full(count, time) if lengths is None else np.asarray(lengths)
    if (
        given.shape != (count,)
        or given.dtype.kind not in "iu"
        or np.any(given.clip(1, time) != given)
    ):
        raise InputError(f"`lengths` must be {count} whole numbers of frames, from 1 to {time}.")
    return given.astype(int)


def _loaded(x: object, name: str, fills: tuple[float, ...] | None) -> Samples:
    """Floats with NaN for any fill values, left in their file if they are many."""
    samples = blank_fills(as_numbers(x, name), fills)
    return samples[:] if samples.nbytes <= MOST_LOADED else samples


def has_mask(x: Samples, name: str, lengths: Numbers | None = None) -> bool:
    """Whether there is NaN that all of a trajectory's frames share. Any other is refused."""
    found, offset, lengths = False, 0, checked_lengths(lengths, x)
    for part in parts(x):
        if not np.isfinite(part).all():
            padding = np.arange(part.shape[1]) >= lengths[offset : offset + len(part), None]
            padding = padding.reshape(*padding.shape, *[1] * (part.ndim - 2))
            outside = (np.isnan(part) | padding).all(axis=1, keepdims=True)
            found = found or bool(outside.any())
            empty = np.all(outside, axis=tuple(range(1, part.ndim)), keepdims=True)
            wrong = np.isinf(part) | (np.isnan(part) & ~outside) | empty
            if len(bad := np.argwhere(wrong & ~padding)):
                sample, *rest = bad[0].tolist()
                raise SampleError(
                    f"{name!r} has NaN or infinite values, the first at index "
                    f"{(offset + sample, *rest)}; remove or repair those samples. NaN may only "
                    "mark places outside the domain, the same in all of a sample's frames, and "
                    "pad trajectories whose `lengths` are given.",
                    offset + sample,
                )
        offset += len(part)
    return found


def space_of(
    x: Samples,
    grid: Grid | str | None,
    channels: str | None,
    name: str,
    masked: bool,
    fills: tuple[float, ...] | None,
    meshes: Meshes | None,
) -> Space[Domain]:
    """The space of one frame. Fill values that were not stated are refused."""
    space = Space.of(x.shape[2:], channels, name, gaps=False, complex=x.dtype.kind == "c")
    if not space.grid.ndim:
        raise InputError(f"The frames of {name!r} are {space}, but must be functions on a grid.")
    if meshes is None:
        space = space.placed(grid or "closed", space.grid.ndim, exact=True)
    elif space.grid.ndim == 1:
        space = space.on(meshes.quantity.grid)
    else:
        raise InputError(f"{name!r} has shape {x.shape}, and not (samples, time, nodes, channels).")
    space = with_fills(dataclasses.replace(space, masked=masked), fills)
    check_fills(x, space)
    return space


def checked_parameters(
    parameters: Any, count: int, space: Space[Domain], meshes: Meshes | None = None
) -> Samples | None:
    """Only a field beside masked states may have NaN, which `Stepper.standardised` sees to; or one
    on meshes, as padding."""
    if parameters is None:
        return None
    fills, has_padding = space.arrangement.fill, False
    if meshes is not None and meshes.could_hold(parameters):
        channels = (space.channel_axis or "last") if np.ndim(parameters[0]) > 1 else None
        parameters, has_padding = meshes.aligned(parameters, "parameters", channels, fills), True
    rows = _loaded(parameters, "parameters", fills)
    check_finite(rows, "parameters", gaps=space.masked or has_padding)
    if len(rows) != count:
        raise InputError(
            f"There are {count} trajectories but {len(rows)} rows of `parameters`; "
            "give one for each trajectory."
        )
    return rows


def check_constant(parameters: Samples | None, frames: int, space: Space[Domain]) -> None:
    """A number for each frame, or for each step, is a forcing."""
    shape = () if parameters is None else parameters.shape[1:]
    if frames > _FEW_FRAMES and shape in ((frames,), (frames - 1,)) and shape != space.grid.shape:
        raise InputError(
            f"The `parameters` have {max(shape)} numbers for {frames} frames, so they seem to "
            "change with time. If they do, fit pairs from a state and its forcing to the next "
            "state. If they are constants, add a column of zeros or two."
        )


def parameter_space(parameters: Samples, space: Space[Domain], as_stated: bool) -> Space[Domain]:
    """A parameter is a field on the states' grid, a vector or a number."""
    shape, is_complex = parameters.shape[1:], parameters.dtype.kind == "c"
    is_field = shape == space.grid.shape
    if is_field and len(shape) == 1 and not (as_stated or space.mesh):
        is_field = not is_row(parameters, likely_curve=True)
    if is_field:
        return Space.of(shape, None, "parameters", False, is_complex).on(space.grid)
    if len(shape) < 2:
        return Space.of(shape, "last", "parameters", False, is_complex)
    axis = space.channel_axis or "last"
    channels = parameters.shape[1 if axis == "first" else -1] * (2 if is_complex else 1)
    fields = Space(space.grid, channels, axis, "parameters", complex=is_complex)
    if fields.shape != shape:
        raise InputError(
            f"The `parameters` of a sample have shape {shape}. Give a number, a vector, or a field "
            f"on the {space.grid} grid with any channels {axis}."
        )
    return fields


@dataclasses.dataclass(frozen=True)
class Windows:
    """Runs of `length` frames: each of `starts` in each of the `rows` of `x`. None is a copy.

    A trajectory has only those windows that end within its entry of `lengths`.
    """

    x: Samples
    rows: Int[np.ndarray, " rows"]
    starts: range
    length: int
    lengths: Int[np.ndarray, " samples"]

    @functools.cached_property
    def _firsts(self) -> np.ndarray:
        """The number of each row's first window, and then the count of all."""
        counts = np.searchsorted(self.starts, self.lengths[self.rows] - self.length, "right")
        return np.r_[0, np.cumsum(counts)]

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def _places(self, numbers: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._firsts, numbers, "right") - 1

    def trajectories(self, numbers: np.ndarray) -> np.ndarray:
        return self.rows[self._places(numbers)]

    def outermost(self, numbers: np.ndarray) -> np.ndarray:
        """The first and the last window of each trajectory that these are in."""
        places = self._places(numbers)
        return np.r_[self._firsts[places], self._firsts[places + 1] - 1]

    def openings(self, length: int) -> Stored:
        """The first `length` frames of each trajectory."""
        firsts = dataclasses.replace(self, starts=self.starts[:1], length=length)
        return Stored(firsts.read, len(firsts))

    def read(self, numbers: Int[np.ndarray, " count"]) -> np.ndarray:
        rows, starts = self.trajectories(numbers), numbers - self._firsts[self._places(numbers)]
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
    def of(
        cls,
        x: Samples,
        groups: Int[np.ndarray, " trajectories"],
        history: int,
        unroll: int,
        generator: np.random.Generator,
        lengths: Numbers | None = None,
    ) -> Self:
        """Whole groups of trajectories are held out; of a single trajectory, its last stretch."""
        lengths = checked_lengths(lengths, x)
        count, time = len(x), int(lengths.max())
        if count == 1:
            end = time - max(1, round(_STRETCH * time))
            rows, held_out, first = np.zeros(1, int), np.zeros(1, int), end - history
        else:
            held = int(np.clip(np.ceil(_SHARE * count), 1, _MOST_HELD_OUT))
            rows, held_out = map(np.sort, split_rows(groups, held, generator))
            held_out = held_out[spread(len(held_out), _MOST_HELD_OUT)]
            end, first = time, 0
        if (fewest := min(end, lengths.min())) < history + unroll:
            raise InputError(
                f"A history of {history} and {unroll} unrolled step(s) need {history + unroll} "
                f"frames to train on, but there are {fewest}. Lower `history` or `unroll`, and "
                "check that the second axis is time."
            )
        horizon = min(int(lengths[held_out].min()) - first - history, max(_HORIZON, unroll))
        return cls(
            Windows(x, rows, range(end - history - unroll + 1), history + unroll, lengths),
            Windows(
                x,
                held_out,
                range(first, time - history - horizon + 1, horizon),
                history + horizon,
                lengths,
            ),
        )
