import dataclasses
from typing import Any, Self

import jax
import numpy as np

from ..._errors import InputError
from .._grid import Axis, Grid, per_axis
from ._codebook import Codebook


@dataclasses.dataclass(frozen=True)
class Arrangement:
    """How a file holds functions, so that a model can read and write others like it.

    These are options of `ux.read` and `ux.io.read_functions`:

    - `sample_axis`: "first" or "last". In a table, "last" means a sample to a column.
    - `time_axis`: the axis of time, such as 1 or -1, when samples are counted as axis 0.
    - `stride`: keeps every so many points: one number for all but time, or one per axis.
    - `coordinates`: the vectors of each axis's coordinates, or those columns of a long table.
    - `parameters`: the arrays that hold numbers for each trajectory.
    - `id`, `header`, `decimal`: a table's columns of ids, whether it has a header, and whether
      its decimal mark is "." or ",".

    The others are what a reader found: the table's column names, the grid axes whose coordinates
    fall, whether the grid was flattened, and the time between states.
    """

    sample_axis: str = "first"
    time_axis: int | None = None
    stride: tuple[int, ...] = (1,)
    coordinates: tuple[str, ...] = ()
    parameters: tuple[str, ...] = ()
    id: tuple[str, ...] = ()
    header: bool | None = None
    decimal: str | None = None
    columns: tuple[str, ...] = ()
    falling: tuple[int, ...] = ()
    flat: bool = False
    time_step: float | None = None

    def __post_init__(self) -> None:
        if self.sample_axis not in ("first", "last"):
            raise InputError(f"The sample axis is 'first' or 'last', not {self.sample_axis!r}.")
        if self.decimal not in (".", ",", None):
            raise InputError(f"The decimal mark is '.' or ',', not {self.decimal!r}.")
        if min(self.stride, default=0) < 1:
            raise InputError(f"Strides are whole numbers from 1 up, not {self.stride}.")


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Space:
    """How a user's arrays hold functions: their grid, their channels and their name in a file.

    Inside the library a function is a *field* of shape (*grid, channels). `channel_axis` says
    where the user's array has its channels: "first", "last", or None for no such axis. With
    `gaps`, NaN means not observed. If `mesh` is positive, the grid only counts the nodes of a mesh
    in that many dimensions, whose coordinates are the input's first channels.
    """

    grid: Grid
    channels: int = 1
    channel_axis: str | None = None
    name: str = "x"
    gaps: bool = False
    mesh: int = 0
    arrangement: Arrangement = Arrangement()

    def __post_init__(self) -> None:
        if self.channel_axis not in ("first", "last", None):
            raise InputError(f"Channels are 'first' or 'last', not {self.channel_axis!r}.")
        if self.channel_axis is None and self.channels != 1:
            raise InputError(f"{self.channels} channels need a `channel_axis`, 'first' or 'last'.")

    @classmethod
    def of(
        cls, shape: tuple[int, ...], channel_axis: str | None, name: str, gaps: bool | None
    ) -> Self:
        """The space of samples of this shape, on the closed unit box.

        A first or last axis of length one cannot be a grid axis, so it is the channel axis.
        """
        if channel_axis is None and shape and 1 in (shape[0], shape[-1]):
            channel_axis = "last" if shape[-1] == 1 else "first"
        channels, sizes = _split(shape, channel_axis)
        gaps = len(sizes) == 1 if gaps is None else gaps
        return cls(Grid(*sizes), channels, channel_axis if shape else None, name, gaps)

    def placed(self, grid: Grid | str, ndim: int, exact: bool) -> Self:
        """This space on the last of the `ndim` axes of a grid or layout; resized unless `exact`."""
        sizes = self.grid.shape
        if not sizes:
            return self
        if isinstance(grid, str):
            return self.on(
                Grid(*sizes, layout=per_axis(grid.split(","), ndim, "layouts")[-len(sizes) :])
            )
        axes = grid.axes[-len(sizes) :]
        fits = [a.size == n or not (exact or a.uneven) for a, n in zip(axes, sizes, strict=False)]
        if grid.ndim != ndim or not all(fits):
            raise InputError(
                f"Samples of {self.name!r} have shape {self.shape}, which is not on the {grid} "
                "grid. If one axis holds channels, say whether it is first or last. Targets on a "
                "grid of their own need `target_grid`."
            )
        return self.on(Grid(*axes).resized(*sizes))

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one sample."""
        sizes, channels = self.grid.shape, (self.channels,)
        return {None: sizes, "first": channels + sizes, "last": sizes + channels}[self.channel_axis]

    def on(self, grid: Grid) -> Self:
        return dataclasses.replace(self, grid=grid)

    def at(self, where: Any) -> Self:
        """This space on a grid, or at a list of points, which is laid out as a curve is."""
        return self.on(where if isinstance(where, Grid) else Grid(max(len(where), 2)))

    def holding(self, shape: tuple[int, ...], grid: Grid | None = None) -> Self:
        """This space at the resolution of a sample of the given shape."""
        if len(shape) == len(self.shape) and grid is None:
            sizes = _split(shape, self.channel_axis)[1]
            if any(
                _irregular(a) and a.size != n for a, n in zip(self.grid.axes, sizes, strict=True)
            ):
                raise InputError(
                    f"{self.name!r} was on uneven coordinates of shape {self.grid.shape}, so those "
                    f"of shape {sizes} are unknown; pass them as `grid`."
                )
            grid = self.grid.resized(*sizes)
        space = self.on(grid or self.grid)
        boxes = [[(*axis.bounds, axis.periodic) for axis in s.grid.axes] for s in (self, space)]
        if len(boxes[0]) != len(boxes[1]) or not np.allclose(boxes[0], boxes[1], 1e-6, 0):
            raise InputError(
                f"{self.name!r} lives on axes with (lower, upper, periodic) = {boxes[0]}, "
                f"but this grid has {boxes[1]}."
            )
        if space.shape != tuple(shape):
            raise InputError(
                f"Expected a sample of {self.name!r} laid out like {space.shape} ({space}), but "
                f"received shape {tuple(shape)}. Check the axes, and use jax.vmap for a batch."
            )
        return space

    def to_field(self, u: Any) -> Any:
        """(..., *sample) to (..., *grid, channels), for NumPy or JAX arrays."""
        if self.channel_axis == "first":
            return u.__array_namespace__().moveaxis(u, -1 - self.grid.ndim, -1)
        return u if self.channel_axis else u[..., None]

    def from_field(self, u: Any) -> Any:
        if self.channel_axis == "first":
            return u.__array_namespace__().moveaxis(u, -1, -1 - self.grid.ndim)
        return u if self.channel_axis else u[..., 0]

    def __str__(self) -> str:
        if not self.grid.ndim:
            return "a number" if self.channels == 1 else f"{self.channels} numbers"
        channels = "1 channel" if self.channels == 1 else f"{self.channels} channels"
        place = f" ({self.channel_axis} axis)" if self.channel_axis else ""
        if self.mesh:
            return f"{self.mesh}-D meshes of up to {self.grid.size} nodes, {channels}{place}"
        return f"{self.grid.ndim}-D grid {self.grid}, {channels}{place}"

    def describe(self, samples: np.ndarray | None, coding: Any) -> str:
        """A line of a summary, with the embedding or codebook in use and the count of gaps."""
        text = f"{self.name!r}: {self}"
        if isinstance(coding, Codebook):
            kind = "classes" if coding.embedding is None else "codewords"
            text = f"{self.name!r}: one of {len(coding.codes)} {kind}"
        elif coding is not None:
            text += f" from {type(coding).__name__}"
        if samples is not None and (missing := np.isnan(samples).sum()):
            text += f"; {missing:,} of {samples.size:,} values not observed"
        return text


def _irregular(axis: Axis) -> bool:
    """Whether the spacing varies. A stride can leave equal steps that are in no layout."""
    return axis.uneven is not None and np.ptp(np.diff(axis.uneven)) > 1e-9 * axis.length


def _split(shape: tuple[int, ...], channel_axis: str | None) -> tuple[int, tuple[int, ...]]:
    if channel_axis is None or not shape:
        return 1, shape
    return (shape[0], shape[1:]) if channel_axis == "first" else (shape[-1], shape[:-1])
