import dataclasses
from collections.abc import Iterator
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jaxtyping import Array, Float
from numpy.typing import DTypeLike

from ..._errors import InputError
from ..._host import CACHED, Samples, Stored, parts
from ..._types import AnyArray, ArrayT
from .._grid import Grid
from .._mesh import Domain

_NUMBERS = Grid()
SCALES = ("linear", "log", "asinh", "size")
# On the "size" scale, a sample counts as no smaller than this share of the reference.
_SMALLEST = 1e-3
_FLOAT32 = np.finfo(np.float32)
# The most that float32 may round a value by, as a share of the deviation.
_ROUNDING = 1e-2


@dataclasses.dataclass(frozen=True)
class Scale:
    """What is done to one channel before it is standardised, with r for `reference`.

    | `kind`   | The network sees |
    |----------|------------------|
    | `linear` | u |
    | `log`    | log(u / r), for values of one sign |
    | `asinh`  | asinh(u / r), which is linear below r and logarithmic above |
    | `size`   | u / s, and log(s / r) as a further channel; s is the sample's root mean square |
    """

    kind: str = "linear"
    reference: float = 1.0

    def __post_init__(self) -> None:
        if self.kind not in SCALES:
            raise InputError(f"Unknown scale {self.kind!r}; use {', '.join(SCALES)}.")

    @property
    def channels(self) -> int:
        """How many channels `forward` gives."""
        return 2 if self.kind == "size" else 1

    def forward(self, u: ArrayT, grid: Domain) -> list[ArrayT]:
        """One or two channels, from values of shape (..., *grid)."""
        if self.kind == "linear":
            return [u]
        xp, ratio = u.__array_namespace__(), u / self.reference
        if self.kind == "size":
            size = xp.maximum(sizes(ratio, grid), _SMALLEST)
            return [ratio / size, xp.where(xp.isnan(u), np.nan, xp.log(size))]
        with np.errstate(invalid="ignore", divide="ignore"):
            return [xp.log(ratio) if self.kind == "log" else xp.asinh(ratio)]

    def inverse(self, channels: Iterator[ArrayT]) -> ArrayT:
        """Undo `forward`, taking as many channels as it gave."""
        v = next(channels)
        xp = v.__array_namespace__()
        if self.kind == "size":
            return v * xp.exp(next(channels)) * self.reference
        undo = {"linear": lambda v: v, "log": xp.exp, "asinh": xp.sinh}[self.kind]
        return undo(v) * self.reference

    def slope(self, u: np.ndarray, grid: Domain) -> np.ndarray:
        """How much u changes for a change of one in the first channel of `forward`."""
        if self.kind == "size":
            return np.maximum(sizes(u, grid), _SMALLEST * self.reference) + 0 * u
        slopes = {"linear": 1 + 0 * u, "log": np.abs(u), "asinh": np.hypot(u, self.reference)}
        return slopes[self.kind]


def sizes(u: ArrayT, grid: Domain) -> ArrayT:
    """The root mean square of each of some functions (..., *grid), over what is not NaN."""
    xp, axes = u.__array_namespace__(), tuple(range(u.ndim - grid.ndim, u.ndim))
    weights = xp.where(xp.isnan(u), 0, np.array(grid.weights, u.dtype, ndmin=u.ndim))
    u = xp.where(xp.isnan(u), 0, xp.abs(u))
    peak = xp.max(u, axis=axes, keepdims=True)
    peak = xp.where(peak > 0, peak, 1)
    total = xp.sum(weights, axis=axes, keepdims=True)
    squares = xp.sum(weights * (u / peak) ** 2, axis=axes, keepdims=True)
    squares = squares / xp.where(total > 0, total, 1)
    return xp.where(squares > 0, peak * xp.sqrt(xp.where(squares > 0, squares, 1)), 0)


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Scaling:
    """A mean and a deviation for each channel, the same at every point, so that any grid fits.

    They are Python floats: no optimiser can touch them, and NumPy data is scaled in its own
    precision before it is rounded to float32. A constant channel has deviation zero: as an input
    it is ignored, and as an output it is reproduced exactly.

    If any channel is not linear, `scales` has a `Scale` for each, and the statistics are those of
    their results.
    """

    mean: tuple[float, ...]
    deviation: tuple[float, ...]
    dtype: str = "float32"
    scales: tuple[Scale, ...] = ()

    @classmethod
    def of(cls, fields: Samples, scales: tuple[Scale, ...] = (), grid: Domain = _NUMBERS) -> Self:
        """The statistics of these fields on `grid`, gaps left out, from one pass over them."""
        fields = fields.subset(fields.stored_order()) if isinstance(fields, Stored) else fields
        blocks = (block for part in parts(fields) for block in parts(part, CACHED))
        scaled = (_forward(scales, block, grid) for block in blocks)
        found = [moments(u.reshape(1, -1, u.shape[-1])) for u in scaled]
        return cls.of_moments(np.concatenate(found), fields.dtype, scales)

    @classmethod
    def of_moments(
        cls,
        found: Float[np.ndarray, "blocks 4 channels"],
        dtype: np.dtype,
        scales: tuple[Scale, ...] = (),
    ) -> Self:
        """The statistics of fields of this type, from the `moments` of their blocks."""
        counts, peaks, means, variances = np.ascontiguousarray(found.swapaxes(0, 1))
        peak, shares = peaks.max(axis=0), counts / np.maximum(counts.sum(axis=0), 1)
        units = peaks / np.where(peak > 0, peak, 1)
        mean = np.sum(shares * units * means, axis=0)
        squares = units**2 * variances + (units * means - mean) ** 2
        deviation = np.sqrt(np.sum(shares * squares, axis=0))
        deviation[deviation <= 2 * np.finfo(dtype).eps] = 0
        mean, deviation = (tuple((part * peak).tolist()) for part in (mean, deviation))
        return cls(mean, deviation, dtype.name, scales)

    @classmethod
    def identity(cls, channels: int, dtype: str = "float32") -> Self:
        return cls((0.0,) * channels, (1.0,) * channels, dtype)

    def uncentred(self) -> Self:
        """A linear scaling that keeps zero where it is."""
        deviation = tuple(np.hypot(self.mean, self.deviation).tolist())
        return dataclasses.replace(self, mean=(0.0,) * len(deviation), deviation=deviation)

    def needs_float64(self, rounding: float = _ROUNDING) -> bool:
        """Whether float32 would lose more than this share of a deviation, or overflow."""
        mean, deviation = np.abs(self.mean), np.array(self.deviation)
        lost = (_FLOAT32.eps * mean > rounding * deviation) | (deviation < _FLOAT32.tiny)
        lost = (lost & (deviation > 0)) | (mean + deviation > _FLOAT32.max)
        return self.dtype == "float64" and bool(lost.any())

    def check_precision(self, dtype: DTypeLike, name: str) -> None:
        """Refuse a type that cannot tell this data's values apart."""
        if jnp.finfo(dtype).bits < 64 and self.needs_float64():
            raise InputError(
                f"Float32 cannot resolve {name!r} beside its mean. Keep it in float64, which under "
                "`jax.jit`, `vmap` and `grad` needs `jax.enable_x64()`; or centre and scale the "
                "data before fitting."
            )

    def widened(self, v: Array, name: str) -> Any:
        """Standardised fields, in float64 if `decode` needs it. Without x64, that takes NumPy."""
        if not self.needs_float64():
            return v
        wide = jnp.result_type(float)
        if wide == np.float64 or isinstance(v, Tracer):
            self.check_precision(wide, name)
            return v.astype(wide)
        return np.asarray(v, float)

    def encode(self, u: ArrayT, grid: Domain = _NUMBERS) -> ArrayT:
        """Fields in standardised units. Only the "size" scale needs their grid."""
        u = _forward(self.scales, u, grid)
        divisors = tuple(deviation or np.inf for deviation in self.deviation)
        return (u - _like(self.mean, u)) / _like(divisors, u)

    def decode(self, v: ArrayT) -> ArrayT:
        u = v * _like(self.deviation, v) + _like(self.mean, v)
        if not self.scales:
            return u
        xp, channels = u.__array_namespace__(), (u[..., i] for i in range(u.shape[-1]))
        return xp.stack([scale.inverse(channels) for scale in self.scales], axis=-1)

    def unit(self, u: np.ndarray, grid: Domain) -> np.ndarray:
        """What an error of one deviation comes to near these fields, in the data's units."""
        if not self.scales:
            return _like(self.deviation, u)
        slopes = [scale.slope(u[..., i], grid) for i, scale in enumerate(self.scales)]
        return np.stack(slopes, axis=-1) * np.array(self.deviation, u.dtype)[self.first_channels]

    @property
    def first_channels(self) -> list[int]:
        """For each of the data's channels, the first standardised one that stands for it."""
        counts = [scale.channels for scale in self.scales] or [1] * len(self.mean)
        return np.cumsum([0, *counts])[:-1].tolist()

    @property
    def gains(self) -> Float[np.ndarray, " standardised"]:
        """How much an error counts in each standardised channel, with a mean square of one.

        On any scale but the linear one, an error times the deviation is already relative.
        """
        if not self.scales:
            return np.ones(len(self.mean))
        repeats = [scale.channels for scale in self.scales]
        relative = np.repeat([scale.kind != "linear" for scale in self.scales], repeats)
        gains = np.where(relative, self.deviation, 1)
        return gains / (np.sqrt(np.mean(gains**2)) or 1)


def _forward(scales: tuple[Scale, ...], u: ArrayT, grid: Domain) -> ArrayT:
    if not scales:
        return u
    channels = [v for i, scale in enumerate(scales) for v in scale.forward(u[..., i], grid)]
    return u.__array_namespace__().stack(channels, axis=-1)


def moments(
    blocks: Float[np.ndarray, "blocks places channels"],
) -> Float[np.ndarray, "blocks 4 channels"]:
    """The count and the largest size; then, in units of that, the mean and the variance."""
    rows = np.ascontiguousarray(blocks.swapaxes(1, 2)).reshape(-1, blocks.shape[1])
    gaps, count = np.isnan(rows), np.full(len(rows), rows.shape[1])
    if has_gaps := gaps.any():
        count, rows = count - np.count_nonzero(gaps, axis=1), np.where(gaps, 0, rows)
    peak = np.maximum(rows.max(axis=1), -rows.min(axis=1)).astype(float)
    rows = rows.astype(float)
    rows /= np.where(peak > 0, peak, 1)[:, None]
    mean = rows.sum(axis=1) / np.maximum(count, 1)
    rows -= mean[:, None]
    if has_gaps:
        rows[gaps] = 0
    variance = np.einsum("ij,ij->i", rows, rows) / np.maximum(count, 1)
    return np.array([count, peak, mean, variance]).reshape(4, len(blocks), -1).swapaxes(0, 1)


def _like(values: tuple[float, ...], u: AnyArray) -> np.ndarray:
    return np.array(values, u.dtype, ndmin=u.ndim)
