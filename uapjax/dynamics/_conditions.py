"""What is known of trajectories beside their states: parameters, forcing, times and meshes."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from .._errors import InputError, SampleError
from .._host import Samples, Stored, check_finite, parts
from .._types import Data, Numbers
from ..spaces import Domain, Space
from ._frames import loaded
from ._meshes import Meshes
from ._times import Times, checked_times
from ._windows import Windows

PARAMETERS, FORCING = "parameters", "forcing"
# Up to this many frames, as many parameters are likelier to be a coincidence than a forcing.
_FEW_FRAMES = 6


class Conditions(NamedTuple):
    """Arrays by name, with a row for each trajectory. A forcing's second axis is time."""

    parameters: Mapping[str, Any]
    forcing: Mapping[str, Any]
    times: Times | None
    meshes: Meshes | None

    @classmethod
    def of(
        cls,
        shape: tuple[int, int],
        space: Space[Domain],
        parameters: Data | None,
        forcing: Data | None,
        times: Numbers | None,
        meshes: Meshes | None,
        lengths: np.ndarray | None = None,
        may_go_on: bool = False,
    ) -> Self:
        """A user's arguments for so many samples and frames, checked.

        If the times `may_go_on` after those frames, the rest is dropped.
        """
        count, frames = shape
        constant = {
            name: _checked_parameter(values, name, count, space, meshes)
            for name, values in by_name(parameters, PARAMETERS).items()
        }
        varying = {}
        for name, values in by_name(forcing, FORCING).items():
            values = _forcing_for(values, name, shape, space, meshes)
            _check_forcing_values(values, name, space, lengths)
            varying[name] = values
        if times is not None:
            times = np.asarray(times)
            times = times[..., :frames] if may_go_on and times.ndim else times
            times = checked_times(times, count, frames, lengths)
        return cls(constant, varying, times, meshes)

    def at(self, windows: Windows) -> Self:
        """Those of each window, unread."""

        def constant(values: Samples) -> Stored:
            return Stored(lambda numbers: values[windows.rows[numbers]], len(windows))

        meshes = self.meshes and self.meshes._replace(array=constant(self.meshes.array))
        times = None if self.times is None else windows.read(self.times)
        return self._changed(constant, windows.stored)._replace(times=times, meshes=meshes)

    def loaded(self) -> Self:
        read = lambda values: values[:]
        meshes = self.meshes and self.meshes._replace(array=self.meshes.array[:])
        return self._changed(read, read)._replace(meshes=meshes)

    def _changed(self, constant: Callable, varying: Callable) -> Self:
        return self._replace(
            parameters={name: constant(values) for name, values in self.parameters.items()},
            forcing={name: varying(values) for name, values in self.forcing.items()},
        )

    @property
    def arrays(self) -> list[Samples]:
        times, meshes = self.times, self.meshes and self.meshes.array
        others = [array for array in (times, meshes) if array is not None]
        return [*self.parameters.values(), *self.forcing.values(), *others]

    def check_constant(self, frames: int, space: Space[Domain]) -> None:
        """Parameters with a number or a field for each frame, or for each step, are a forcing."""
        for name, values in self.parameters.items():
            count, *rest = values.shape[1:] or (1,)
            is_state_like = values.shape[1:] in (space.grid.shape, space.shape)
            is_by_frame = frames > _FEW_FRAMES and count in (frames, frames - 1)
            if is_by_frame and not is_state_like and tuple(rest) in ((), space.grid.shape):
                raise InputError(
                    f"{name!r} has {count} entries for {frames} frames, so it seems to change with "
                    "time. If it does, give it as --forcing (`forcing=` in Python). If these are "
                    "constants, add a column of zeros or two."
                )


def by_name(given: Any, name: str) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return dict(given)
    return {} if given is None else {name: given}


def _checked_parameter(
    values: Any, name: str, count: int, space: Space[Domain], meshes: Meshes | None
) -> Samples:
    """Only a field beside masked states may have NaN; or one on meshes, as padding."""
    fills, has_padding = space.arrangement.fill, False
    if meshes is not None and meshes.could_hold(values):
        channels = (space.channel_axis or "last") if np.ndim(values[0]) > 1 else None
        values, has_padding = meshes.aligned(values, name, channels, fills), True
    rows = loaded(values, name, fills)
    check_finite(rows, name, gaps=space.masked or has_padding)
    _require_rows(rows, name, count)
    return rows


def _require_rows(rows: Samples, name: str, count: int) -> None:
    if len(rows) != count:
        raise InputError(
            f"There are {count} trajectories but {len(rows)} rows of {name!r}; "
            "give one for each trajectory."
        )


def _forcing_for(
    values: Any,
    name: str,
    shape: tuple[int, int],
    space: Space[Domain],
    meshes: Meshes | None,
) -> Samples:
    (count, frames), fills = shape, space.arrangement.fill
    if meshes is not None and meshes.could_hold(values, leading=1):
        channels = (space.channel_axis or "last") if np.ndim(values[0]) > 2 else None
        values = meshes.aligned(values, name, channels, fills)
    rows = loaded(values, name, fills)
    if rows.ndim < 2:
        raise InputError(
            f"A forcing has shape (samples, time) or (samples, time, ...), but {name!r} has shape "
            f"{rows.shape}. What is constant in time is a parameter."
        )
    _require_rows(rows, name, count)
    if rows.shape[1] != frames:
        raise InputError(
            f"The forcing {name!r} has {rows.shape[1]} frames, but {frames} are needed: one for "
            "each state, the given ones and the last one included. Its first frame goes with the "
            "first state."
        )
    return rows


def _check_forcing_values(
    values: Samples, name: str, space: Space[Domain], lengths: np.ndarray | None
) -> None:
    """NaN may pad it. In a field, it may also stand outside the states' domain."""
    may_have_holes = (space.masked or space.mesh) and values.ndim >= 2 + space.grid.ndim
    may_have_holes = may_have_holes and values[:1][0, 0].size >= space.grid.size
    offset = 0
    for part in parts(values):
        frames = part.reshape(*part.shape[:2], -1)
        missing = np.isnan(frames).all(axis=2) if may_have_holes else np.isnan(frames).any(axis=2)
        wrong = missing | np.isinf(frames).any(axis=2)
        if lengths is not None:
            wrong &= np.arange(part.shape[1]) < lengths[offset : offset + len(part), None]
        if len(bad := np.argwhere(wrong)):
            sample, frame = offset + int(bad[0, 0]), int(bad[0, 1])
            raise SampleError(
                f"The forcing {name!r} has NaN or infinite values in frame {frame} of sample "
                f"{sample}. It must be known at every frame; fill those in.",
                sample,
            )
        offset += len(part)
