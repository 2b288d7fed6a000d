"""Fill values such as -9999 or 1e20, which files hold in the place of missing data."""

import contextlib
import dataclasses
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._errors import InputError, SampleError
from ..._host import Measure, Samples, mapped, parts, remembered
from .._mesh import Domain
from ._scaling import Scaling
from ._space import Space

Fill = float | Sequence[float] | str | bool | None

# As printed to seven digits: 999, -9999.9, 8888, -99, and the -999.25 of well logs.
_REPEATED_DIGITS = re.compile(r"-?(9{3,}(\.9+)?|([678])\3{3,})|-99(\.9+)?|-999\.25")
_INTEGER_LIMITS = (-(2**15), 1 - 2**15, 2**15 - 1, 2**16 - 1, -(2**31), 2**31 - 1, 2**32 - 1)
_SMALLEST = 99
# Any value from this size up is a fill value if it is this many times as large as all others.
_HUGE = 1e9
_DWARFING = 1e6
# From this size up, where the fill values of climate data start, a smaller factor is enough.
_VAST = 9.99e19
_DWARFING_ANYWAY = 1e3
# Markers from -999 down are so common that, among this many values, a gap of this share of their
# range is enough. Others need a gap as wide as the range.
_COMMON = 999
_MANY = 100
_NEARER = 0.1
# The most fill values at either end of a channel.
_KINDS = 3
# The fewest other values to judge them by.
_FEWEST = 8
# A model's inputs reach this many deviations from their mean.
_USUAL = 3


def stated_fills(fill: Fill) -> tuple[float, ...] | None:
    """The values to read as NaN, from numbers or text; none for False or "none"."""
    if fill is None:
        return None
    if fill is False or (isinstance(fill, str) and fill.strip().lower() == "none"):
        return ()
    if fill is not True:
        with contextlib.suppress(TypeError, ValueError):
            items = fill.split(",") if isinstance(fill, str) else np.ravel(fill).tolist()
            return tuple(value for value in map(float, items) if not np.isnan(value))
    raise InputError(
        f"--fill (`fill=` in Python) takes the numbers that mean missing, or none; not {fill!r}."
    )


def with_fills[D: Domain](space: Space[D], fills: tuple[float, ...] | None) -> Space[D]:
    """The space, remembering any fill values that are stated."""
    if fills is None:
        return space
    return dataclasses.replace(
        space, arrangement=dataclasses.replace(space.arrangement, fill=fills)
    )


def blank_fills(samples: Samples, fills: tuple[float, ...] | None) -> Samples:
    """NaN in the place of these values. A huge one need only be right to three digits."""
    if not fills or samples.dtype.kind not in "iufc":
        return samples
    is_whole = isinstance(samples, np.ndarray) and samples.dtype.kind in "iu"
    if is_whole and not np.isin(samples, fills).any():  # these may be labels
        return samples
    return mapped(lambda part: blanked(part, fills), samples, spans=True)


def blanked(u: Any, fills: Sequence[float]) -> Any:
    """`blank_fills` for one array, of NumPy or JAX."""
    xp = u.__array_namespace__()
    u = u if u.dtype.kind in "fc" else u.astype(np.result_type(u.dtype, np.float32))
    for fill in fills:
        rounding = 1e-3 if abs(fill) >= _HUGE * _DWARFING else float(np.finfo(np.float32).eps)
        with np.errstate(over="ignore", invalid="ignore"):
            near = xp.abs(u - fill) <= rounding * abs(fill) if np.isfinite(fill) else u == fill
        u = xp.where(near & (xp.isfinite(u) | bool(np.isinf(fill))), np.nan, u)
    return u


class _Suspect(NamedTuple):
    value: float
    place: tuple[int, ...]


@dataclasses.dataclass
class _Channel:
    """The values of one channel that look like fill values, and the range of the others."""

    suspects: list[_Suspect] = dataclasses.field(default_factory=list)
    low: float = np.inf
    high: float = -np.inf
    count: int = 0

    def widen(self, low: float, high: float, count: int) -> None:
        self.low, self.high = float(np.fmin(self.low, low)), float(np.fmax(self.high, high))
        self.count += count

    def fills(self) -> Iterator[_Suspect]:
        """Those that stand apart from the others."""
        if self.count >= _FEWEST:
            yield from (own for own in self.suspects if self._stands_apart(own.value))

    def _stands_apart(self, value: float) -> bool:
        """A channel with just one other value may be a mask or a contrast, as 0 and 65535 are."""
        width, apart = self.high - self.low, max(value - self.high, self.low - value)
        if not _is_marker(value):
            factor = _DWARFING_ANYWAY if abs(value) >= _VAST else _DWARFING
            return width > 0 and abs(value) > factor * max(abs(self.low), abs(self.high))
        if value < 0 <= self.low:
            return True
        share = _NEARER if value <= -_COMMON and self.count >= _MANY else 1
        return width > 0 and apart > share * width


def check_fills(samples: Samples, space: Space[Domain], known: Scaling | None = None) -> None:
    """Refuse fill values, unless it was stated what they mean. A `known` range is not suspect."""
    if space.arrangement.fill is not None or not _has_channels(samples, space):
        return
    ends = remembered(samples, extremes(space))
    if ends is not None and not any(map(_is_suspect, ends[np.abs(ends) >= _SMALLEST].tolist())):
        return
    channels, offset = [_Channel() for _ in range(space.channels)], 0
    for part in parts(samples):
        _survey(part, space, channels, offset)
        offset += len(part)
    suspected = [(i, channel) for i, channel in enumerate(channels) if channel.suspects]
    if suspected and known is not None:
        with np.errstate(over="ignore"):
            usual = known.decode(np.outer([-_USUAL, _USUAL], np.ones(len(known.mean))))
        for i, channel in suspected:
            channel.widen(usual[:, i].min(), usual[:, i].max(), _FEWEST)
    found = [(fill, channel) for _, channel in suspected for fill in channel.fills()]
    if found:
        (value, index), channel = min(found, key=lambda own: own[0].place)
        raise SampleError(
            f"{space.name!r} has the value {value:.7g} at index {index}, far from its others "
            f"({channel.low:.4g} to {channel.high:.4g}), as a fill value is. If it means missing, "
            f"make it NaN or add --fill={value:.7g} (`fill=` in Python); if it is real, add "
            "--fill none (`fill=False`).",
            index[0],
        )


def extremes(space: Space[Domain]) -> Measure:
    """The least and the greatest value in each channel of each sample."""

    def of_each(samples: np.ndarray) -> np.ndarray:
        channels = np.ascontiguousarray(np.moveaxis(space.to_field(samples), -1, 1))
        rows = channels.reshape(*channels.shape[:2], -1)
        return np.stack([np.fmin.reduce(rows, axis=2), np.fmax.reduce(rows, axis=2)], axis=1)

    return Measure(("extremes", space.channel_layout), of_each)


def _has_channels(samples: Samples, space: Space[Domain]) -> bool:
    """Samples of another shape are refused elsewhere, with a better message."""
    rank = len(space.shape)
    if samples.ndim <= rank or space.block:
        return samples.shape[1:] == space.shape
    axis = {"first": -rank, "last": -1}.get(space.channel_axis or "")
    return axis is None or samples.shape[axis] == space.array_channels


def _survey(part: np.ndarray, space: Space[Domain], channels: list[_Channel], offset: int) -> None:
    fields = space.to_field(part)
    rows = np.ascontiguousarray(np.moveaxis(fields, -1, 0)).reshape(len(channels), -1)
    lows, highs = np.fmin.reduce(rows, axis=1).tolist(), np.fmax.reduce(rows, axis=1).tolist()
    for i, (channel, row, low, high) in enumerate(zip(channels, rows, lows, highs, strict=True)):
        for _ in range(_KINDS):
            if not (suspects := set(filter(_is_suspect, (low, high)))):
                break
            for value in suspects:
                first, *rest = _index(int(np.argmax(rows[i] == value)), i, fields.shape, space)
                channel.suspects.append(_Suspect(value, (offset + first, *rest)))
                row = row[row != value]
            low, high = (float(f.reduce(row, initial=np.nan)) for f in (np.fmin, np.fmax))
        channel.widen(low, high, len(row))


def _index(place: int, channel: int, shape: tuple[int, ...], space: Space[Domain]) -> list[int]:
    """Where a place in one channel of some fields lies in the user's array."""
    index = list(map(int, np.unravel_index(place, shape[:-1])))
    if space.channel_axis:
        before = space.grid.ndim if space.channel_axis == "first" else 0
        index.insert(len(index) - before, channel // 2 if space.complex else channel)
    return index


def _is_suspect(value: float) -> bool:
    return _HUGE <= abs(value) < np.inf or (abs(value) >= _SMALLEST and _is_marker(value))


def _is_marker(value: float) -> bool:
    is_limit = any(abs(value - limit) <= 1e-7 * abs(limit) for limit in _INTEGER_LIMITS)
    return is_limit or bool(_REPEATED_DIGITS.fullmatch(f"{value:.7g}"))
