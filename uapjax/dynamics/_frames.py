"""Users' trajectories, checked: their frames, their lengths, and what NaN means in them."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from .._errors import InputError, SampleError
from .._host import Samples, as_numbers, most_read, parts
from .._types import Numbers
from ..problems import Trajectories
from ..spaces import Domain, Grid, Space, blank_fills, check_fills, with_fills
from ._meshes import Meshes


class Holes(NamedTuple):
    """Where trajectories have NaN, apart from their padding."""

    masked: bool
    """Whether some places are outside the domain."""
    outside: np.ndarray | None
    """If frames have gaps too, those places, in the layout of a frame."""
    has_values: Bool[np.ndarray, "samples time"]


def unpacked[Layout: Grid | str | None](
    x: Any,
    grid: Layout,
    name: str,
    fills: tuple[float, ...] | None,
    meshes: Meshes | None,
    channels: str | None,
) -> tuple[Samples, Layout | Grid]:
    """The frames of trajectories, padded as any `meshes` are; and their grid, if they bring one."""
    if isinstance(x, Trajectories):
        if meshes is not None:
            raise InputError(f"These trajectories lie on a {x.grid} grid, and not on meshes.")
        if grid not in (None, x.grid):
            raise InputError(f"These trajectories have their own grid, {x.grid}; leave out `grid`.")
        return unpacked(x.x, x.grid, name, fills, None, channels)
    frames = loaded(x if meshes is None else meshes.aligned(x, name, channels, fills), name, fills)
    if frames.ndim < 3:
        raise InputError(
            f"Trajectories have shape (samples, time, *grid), but {name!r} has shape "
            f"{frames.shape}. For a single trajectory, add a first axis: x[None]."
        )
    return frames, grid


def times_of(x: Any, times: Numbers | None) -> Numbers | None:
    """Those that are given, or that generated trajectories bring."""
    if times is None and isinstance(x, Trajectories):
        return float(x.dt) * np.arange(x.x.shape[1])
    return times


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


def loaded(x: object, name: str, fills: tuple[float, ...] | None) -> Samples:
    """Floats with NaN for any fill values, left in their file if they are many."""
    samples = blank_fills(as_numbers(x, name), fills)
    return samples[:] if samples.nbytes <= most_read() else samples


def holes_in(x: Samples, name: str, lengths: Numbers | None = None, gaps: bool = False) -> Holes:
    """NaN that all of a trajectory's frames share is outside its domain, and any other is refused.

    With `gaps`, only NaN that all the trajectories share is outside; any other was not observed.
    """
    has_values = np.arange(x.shape[1]) < checked_lengths(lengths, x)[:, None]
    masked, shared, offset = False, np.ones(x.shape[2:], bool), 0
    places = tuple(range(2, x.ndim))
    for part in parts(x):
        rows, offset = slice(offset, offset + len(part)), offset + len(part)
        if np.isfinite(part).all() and has_values[rows].all():
            shared[...] = False
            continue
        is_padding = np.expand_dims(~has_values[rows], places)
        missing = np.isnan(part) | is_padding
        outside = missing.all(axis=1, keepdims=True)
        masked, shared = masked or bool(outside.any()), shared & outside.all(axis=(0, 1))
        wrong = np.isinf(part) | outside.all(axis=places, keepdims=True)
        wrong = wrong if gaps else wrong | (missing & ~outside)
        if len(bad := np.argwhere(wrong & ~is_padding)):
            sample, *rest = bad[0].tolist()
            raise SampleError(
                f"{name!r} has NaN or infinite values, the first at index "
                f"{(rows.start + sample, *rest)}; remove or repair those samples. NaN may mark "
                "places outside the domain, the same in all of a sample's frames, and pad "
                "trajectories whose `lengths` are given. If other NaN means not observed, fit with "
                "--gaps (`gaps=True` in Python).",
                rows.start + sample,
            )
        has_values[rows] &= ~missing.all(axis=places)
    if gaps:
        return Holes(bool(shared.any()), shared if shared.any() else None, has_values)
    return Holes(masked, None, has_values)


def space_of(
    x: Samples,
    grid: Grid | str | None,
    channels: str | None,
    name: str,
    masked: bool,
    gaps: bool,
    fills: tuple[float, ...] | None,
    meshes: Meshes | None,
) -> Space[Domain]:
    """The space of one frame. Fill values that were not stated are refused."""
    space = Space.of(x.shape[2:], channels, name, gaps, complex=x.dtype.kind == "c")
    if not space.grid.ndim:
        raise InputError(f"The frames of {name!r} are {space}, but must be functions on a grid.")
    if meshes is None:
        space = space.placed(grid or "closed", space.grid.ndim, exact=True)
    elif space.grid.ndim == 1:
        space = space.on(meshes.quantity.grid)
    else:
        raise InputError(f"{name!r} has shape {x.shape}, and not (samples, time, nodes, channels).")
    space = with_fills(dataclasses.replace(space, masked=masked and meshes is None), fills)
    check_fills(x, space)
    return space
