import dataclasses
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Generic, Self, cast

import jax
import numpy as np
from typing_extensions import TypeVar

from ..._errors import InputError, require_kind
from ..._host import require_memory
from ..._types import ArrayT, Numbers
from .._grid import A_GRID, Grid, per_axis
from .._mesh import Domain, Nodes
from .._sphere import Sphere, check_two_axes, latitudes_named
from ._codebook import Codebook

# The most bytes that computing outputs takes: for each value, and for each point of an axis.
_PER_VALUE = 28
_PER_AXIS_POINT = 300


@dataclasses.dataclass(frozen=True)
class Arrangement:
    """How a file holds functions, so that a model can read and write others like it.

    These are options of `ux.read` and `ux.io.read_functions`:

    - `sample_axis`: "first", "last", or "none" if a file is one sample. In a table, "last" means a
      sample to a column.
    - `time_axis`: the axis of time, such as 1 or -1, when samples are counted as axis 0.
    - `stride`: keeps every Nth point. It is one number for all axes but time, or one per axis.
    - `coordinates`: the vectors of each axis's coordinates, or those columns of a long table.
    - `parameters`: the arrays that hold numbers for each trajectory.
    - `forcing`: the arrays that hold numbers or a field for each frame of a trajectory.
    - `id`, `header`, `decimal`: a table's columns of ids, whether it has a header, and whether
      its decimal mark is "." or ",".
    - `fill`: the values that stand for NaN. An empty tuple says that every value is real. With
      None, a value that looks like a fill value is refused.
    - `group`: the arrays or columns whose values make the `groups` of `Pairs`. In a table, those
      columns count as ids. "file" makes a group of each file's samples, and "none" makes no groups.
      By default, samples that share an id are a group.
    - `points`, `cells`, `weights`: for a mesh, the arrays that it came from.

    The others are what a reader found: the table's column names, the grid axes whose coordinates
    fall, whether the grid was flattened and with which axes outermost, and the time between states.

    A file with named dimensions also gives:

    - `dimensions`: the name of the samples' dimension ("" if there is none), then the grid's.
    - `time_dimension`: the name of time, which is one of the grid's unless these are trajectories.
    - `labels`: for each variable that was read, its attributes and coordinates, as JSON.
    - `first_time`: the time of trajectories' first state, or a shift of the times on a grid.
    - `times`: the times of the states that are to be written, if they are uneven.
    - `first_date`: if times are dates, the one that they count days from, and its calendar.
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
    flat_order: tuple[int, ...] = ()
    dimensions: tuple[str, ...] = ()
    time_dimension: str = ""
    labels: tuple[str, ...] = dataclasses.field(default=(), repr=False)
    first_time: float | None = None
    first_date: tuple[str, ...] = ()
    fill: tuple[float, ...] | None = None
    group: tuple[str, ...] = ()
    points: tuple[str, ...] = ()
    cells: str = ""
    weights: str = ""
    forcing: tuple[str, ...] = ()
    times: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if self.sample_axis not in ("first", "last", "none"):
            raise InputError(
                f"The sample axis is 'none', 'first' or 'last', not {self.sample_axis!r}."
            )
        if self.decimal not in (".", ",", None):
            raise InputError(f"The decimal mark is '.' or ',', not {self.decimal!r}.")
        if min(self.stride, default=0) < 1:
            raise InputError(f"Strides are whole numbers from 1 up, not {self.stride}.")


if TYPE_CHECKING:
    _Domain = TypeVar("_Domain", bound=Domain, default=Grid, covariant=True)
else:  # a checker at run time would take the default for the only type allowed
    _Domain = TypeVar("_Domain", bound=Domain, covariant=True)
_Other = TypeVar("_Other", bound=Domain)
_Array = TypeVar("_Array")


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Space(Generic[_Domain]):  # noqa: UP046
    """How a user's arrays hold a quantity: its domain, its channels and its name.

    Inside the library a function is a *field*: real, and of shape (*grid, channels).

    - `channel_axis`: where the user's array has its channels; "first", "last", or None.
    - `complex`: the array is complex, and each of its channels is two of the field's.
    - `gaps`: NaN means not observed.
    - `masked`: NaN in an input means outside the domain, and a target is NaN there too.
    - `marks`: for a masked target, the inputs whose NaN it shares. Each has an input's number,
      one of that input's channels or None for all, and the channel of the target.
    - `widths`: if `name` lists several quantities with commas, the channels of each.
    - `block`: the shape of a sample of plain numbers that has further axes of length one; or
      that of a tensor at each node of a mesh.
    - `constants`: how many channels are plain numbers, spread over the grid; an input's last.
    - `geometry`: its first channels are the geometry of its `Nodes`.
    """

    grid: _Domain
    channels: int = 1
    channel_axis: str | None = None
    name: str = "x"
    gaps: bool = False
    arrangement: Arrangement = Arrangement()
    _: dataclasses.KW_ONLY
    complex: bool = False
    masked: bool = False
    marks: tuple[tuple[int, int | None, int], ...] = ()
    widths: tuple[int, ...] = ()
    block: tuple[int, ...] = ()
    constants: int = 0
    geometry: bool = False

    def __post_init__(self) -> None:
        if self.channel_axis not in ("first", "last", None):
            raise InputError(f"Channels are 'first' or 'last', not {self.channel_axis!r}.")
        if self.channel_axis is None and self.array_channels != 1:
            raise InputError(f"{self.channels} channels need a `channel_axis`, 'first' or 'last'.")

    @staticmethod
    def of(
        shape: tuple[int, ...],
        channel_axis: str | None,
        name: str,
        gaps: bool | None,
        complex: bool = False,
    ) -> "Space":
        """The space of samples of this shape, on the closed unit box.

        A first or last axis of length one cannot be a grid axis, so it is the channel axis.
        """
        if channel_axis is None and shape and 1 in (shape[0], shape[-1]):
            channel_axis = "last" if shape[-1] == 1 else "first"
        channels, sizes = _split(shape, channel_axis)
        gaps = len(sizes) == 1 if gaps is None else gaps
        channels, channel_axis = channels * (2 if complex else 1), channel_axis if shape else None
        return Space(Grid(*sizes), channels, channel_axis, name, gaps, complex=complex)

    def placed(self, grid: Grid | str, ndim: int, exact: bool) -> "Space":
        """This space on the last of the `ndim` axes of a grid or layout; resized unless `exact`."""
        require_kind("grid", grid, Grid | str, A_GRID)
        sizes = self.grid.shape
        if not sizes:
            return self.on(Grid())
        if isinstance(grid, str) and (layout := latitudes_named(grid)):
            if len(sizes) == 1 < ndim:  # a curve beside fields
                return self.on(Grid(*sizes))
            check_two_axes(sizes, self.name)
            return self.on(Sphere(*sizes, layout=layout))
        if isinstance(grid, str):
            layouts = per_axis(grid.split(","), ndim, "layouts")
            return self.on(Grid(*sizes, layout=layouts[-len(sizes) :]))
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
    def array_channels(self) -> int:
        """The channels of the user's array, in which a complex one counts once."""
        return self.channels // 2 if self.complex else self.channels

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one sample."""
        sizes, channels = self.grid.shape, (self.array_channels,)
        shapes = {None: sizes, "first": channels + sizes, "last": sizes + channels}
        return sizes + self.block if self.block else shapes[self.channel_axis]

    @property
    def mesh(self) -> int:
        """The dimensions of its meshes, or 0 if the samples share a grid."""
        return self.grid.coordinates

    @property
    def weighted(self) -> bool:
        """Whether the channel after its coordinates holds quadrature weights."""
        return self.geometry and isinstance(self.grid, Nodes) and self.grid.weighted

    @property
    def factors(self) -> tuple[Self]:
        """As for a `Product`, so that either can be a side of a model."""
        return (self,)

    def take(self, x: object) -> list:
        """The array of each factor."""
        if isinstance(x, Mapping):
            raise InputError(f"Expected one array for {self.name!r}, but received a dictionary.")
        return [x]

    def give(self, arrays: Sequence[_Array]) -> _Array:
        """Undo `take`."""
        return arrays[0]

    def with_factors(self, factors: "Sequence[Space[Domain]]") -> "Space[Domain]":
        return factors[0]

    @property
    def parts(self) -> dict[str, slice]:
        """The field's channels that each of its named quantities has."""
        names = [name.strip() for name in self.name.split(",")]
        widths = self.widths or (1,) * self.array_channels
        if len(names) != len(widths):
            return {self.name: slice(0, self.channels)}
        ends = np.cumsum([0, *widths]) * (2 if self.complex else 1)
        return {name: slice(int(ends[i]), int(ends[i + 1])) for i, name in enumerate(names)}

    def part(self, name: str) -> Self:
        """The space of one of its `parts` alone."""
        if len(self.parts) == 1:
            return self
        channels = self.parts[name].stop - self.parts[name].start
        axis = self.channel_axis if channels > 1 + self.complex else None
        return dataclasses.replace(self, name=name, channels=channels, channel_axis=axis, widths=())

    def on(self, grid: _Other) -> "Space[_Other]":
        return cast("Space[_Other]", dataclasses.replace(self, grid=grid))

    def at(self, where: Domain | Numbers) -> "Space[Domain]":
        """This space on a domain, or at a list of points, which is laid out as a curve is."""
        return self.on(where if isinstance(where, Domain) else Grid(max(np.shape(where)[0], 2)))

    def holding(self, shape: tuple[int, ...], grid: Domain | None = None) -> Self:
        """This space at the resolution of a sample of the given shape."""
        space = self
        sizes = shape[: self.grid.ndim] if self.block else _split(shape, self.channel_axis)[1]
        if self.grid.ndim and (grid is not None or len(shape) == len(self.shape)):
            space = dataclasses.replace(self, grid=self.grid.holding(sizes, grid, self.name))
        if space.shape != tuple(shape) and self.weighted:
            raise InputError(
                f"{self.name!r} was {self.grid} in training, so it needs cells or weights here "
                "too, and the same features: give a `ux.Geometry`, or --cells or --weights."
            )
        if space.shape != tuple(shape):
            raise InputError(
                f"Expected a sample of {self.name!r} laid out like {space.shape} ({space}), but "
                f"received shape {tuple(shape)}. Check the axes, and use jax.vmap for a batch."
            )
        return space

    def check_output_size(self, count: int) -> None:
        """Refuse to compute more samples at once than memory holds."""
        size = _PER_VALUE * int(count) * self.grid.size * self.channels
        size += _PER_AXIS_POINT * max(self.grid.shape, default=0)
        job = f"{count} outputs of shape {self.shape}"
        require_memory(size, job, "lower the resolution or ask for fewer at a time")

    @property
    def channel_layout(self) -> tuple[object, ...]:
        """All that decides which values of a sample `to_field` puts in which channel."""
        return self.block, self.channel_axis, self.grid.ndim, self.complex

    def to_field(self, u: ArrayT) -> ArrayT:
        """(..., *sample) to (..., *grid, channels), for NumPy or JAX arrays."""
        xp = u.__array_namespace__()
        if self.block:
            u = u.reshape(*u.shape[: -len(self.block)], -1)
        elif self.channel_axis == "first":
            u = xp.moveaxis(u, -1 - self.grid.ndim, -1)
        elif self.channel_axis is None:
            u = u[..., None]
        if self.complex:
            parts = xp.stack([xp.real(u), xp.imag(u)], axis=-1)
            parts = xp.where(xp.isnan(u)[..., None], np.nan, parts)
            return parts.reshape(*u.shape[:-1], 2 * u.shape[-1])
        if u.dtype.kind == "c":
            raise InputError(f"{self.name!r} was real in training, but these values are complex.")
        return u

    def from_field(self, u: ArrayT) -> ArrayT:
        if self.complex:
            u = _complex(u[..., 0::2], u[..., 1::2])
        if self.block:
            return u.reshape(*u.shape[:-1], *self.block)
        if self.channel_axis == "first":
            return u.__array_namespace__().moveaxis(u, -1, -1 - self.grid.ndim)
        return u if self.channel_axis else u[..., 0]

    def __str__(self) -> str:
        count, kind = self.array_channels, "complex " if self.complex else ""
        if not self.grid.ndim:
            return f"a {kind}number" if count == 1 else f"{count} {kind}numbers"
        text = str(self.grid) if self.mesh else f"{self.grid.ndim}-D grid {self.grid}"
        text += f", 1 {kind}channel" if count == 1 else f", {count} {kind}channels"
        if self.channel_axis:
            text += f" ({self.channel_axis} axis)"
        if self.masked:
            text += ", NaN outside the domain"
        bounds = [axis.bounds for axis in self.grid.axes]
        if type(self.grid) is Grid and set(bounds) != {(0, 1)}:
            text += ", on " + "×".join(f"[{low:g}, {high:g}]" for low, high in bounds)
        return text

    def describe(self, samples: object = None, coding: object = None) -> str:
        """A line of a summary, with the embedding or codebook in use and the count of gaps."""
        text = f"{self.name!r}: {self}"
        if isinstance(coding, Codebook):
            kind = "classes" if coding.embedding is None else "codewords"
            text = f"{self.name!r}: one of {len(coding.codes)} {kind}"
        elif coding is not None:
            text += f" from {type(coding).__name__}"
        if isinstance(samples, np.ndarray) and not self.masked and np.isnan(samples).any():
            gaps = np.isnan(samples)
            padding = _padding(gaps) if self.mesh else 0
            if missing := gaps.sum() - padding:
                text += f"; {missing:,} of {samples.size - padding:,} values not observed"
        return text


def _padding(gaps: np.ndarray) -> int:
    """How many values come after each sample's last node that has any."""
    gaps = gaps.reshape(*gaps.shape[:2], -1)
    return int(gaps.all(axis=2)[:, ::-1].argmin(axis=1).sum()) * gaps.shape[2]


def _complex(real: ArrayT, imaginary: ArrayT) -> ArrayT:
    """Without arithmetic, which would turn an infinite part into NaN."""
    if isinstance(real, np.ndarray):
        return np.stack([real, imaginary], axis=-1).view(np.result_type(real, 1j))[..., 0]
    return jax.lax.complex(real, imaginary)


def _split(shape: tuple[int, ...], channel_axis: str | None) -> tuple[int, tuple[int, ...]]:
    if channel_axis is None or not shape:
        return 1, shape
    return (shape[0], shape[1:]) if channel_axis == "first" else (shape[-1], shape[:-1])
