"""Drawing one function on one pair of axes."""

import functools
import io
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import matplotlib.figure
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MultipleLocator

from .._errors import InputError
from ..spaces import Domain, Grid, Space, Sphere

# A slice of a 3-D mesh shows this share of its nodes.
_SLAB = 0.2


class Figure(matplotlib.figure.Figure):
    """A figure that a notebook can show even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()


def panels(rows: int, columns: int, width: float = 3.4) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(width * columns, 2.9 * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


Row = list[Callable[[Axes], None]]
"""What to draw on each pair of axes in one row of a figure."""


def figure_of(rows: Sequence[Row], width: float = 3.4) -> Figure:
    figure, grid = panels(len(rows), max(map(len, rows)), width)
    for cells, row in zip(grid, rows, strict=True):
        for axes in cells[len(row) :]:
            axes.remove()
        for axes, paint in zip(cells, row, strict=False):
            paint(axes)
    return figure


def literal(text: Any) -> str:
    """Text that Matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")


class View(NamedTuple):
    """One channel of one function, and its grid or the nodes of its mesh."""

    values: np.ndarray
    where: Grid | np.ndarray

    @classmethod
    def of(cls, sample: Any, space: Space[Domain], channel: int = 0) -> Self:
        """A sample in the layout of `space`. A vector of numbers is kept whole."""
        sample = np.asarray(sample, complex if np.iscomplexobj(sample) else float)
        space = space.holding(sample.shape)
        field = space.to_field(sample)
        return cls(pick(field, channel) if space.grid.ndim else field, Grid(*space.grid.axes))

    @property
    def ndim(self) -> int:
        return self.where.ndim if isinstance(self.where, Grid) else self.where.shape[1]

    @property
    def line(self) -> tuple[np.ndarray, np.ndarray]:
        """The points of a curve in increasing order, and its values."""
        points = self.where.axes[0].points if isinstance(self.where, Grid) else self.where[:, 0]
        order = np.argsort(points)
        return points[order], self.values[order]

    def minus(self, other: "View") -> "View":
        return View(self.values - other.values, self.where)


def pick(field: np.ndarray, channel: int) -> np.ndarray:
    if not 0 <= channel < field.shape[-1]:
        raise InputError(f"`channel` must be from 0 to {field.shape[-1] - 1}, not {channel}.")
    return field[..., channel]


def span(*views: View) -> dict[str, Any]:
    """One colour scale for all these views."""
    values = np.concatenate([view.values[np.isfinite(view.values)] for view in views])
    return {"vmin": values.min(), "vmax": values.max()} if values.size else {}


def signed(*errors: View) -> dict[str, Any]:
    """A colour scale on which zero is white."""
    worst = max(map(abs, span(*errors).values()), default=0) or 1
    return {"vmin": -worst, "vmax": worst, "cmap": "RdBu_r"}


def draw(axes: Axes, title: str, view: View, **colours: Any) -> None:
    """Bars for numbers, a line for a curve, and colours for a field or the nodes of a mesh."""
    if view.ndim == 0:
        axes.bar(np.arange(len(view.values)), view.values)
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    elif view.ndim == 1:
        line(axes, view)
        if "vmin" in colours:
            axes.update_datalim([(view.line[0][0], colours[end]) for end in ("vmin", "vmax")])
            axes.autoscale_view()
    elif isinstance(view.where, Sphere):
        _map(axes, view.values, view.where, colours)
    elif isinstance(view.where, Grid):
        title += _image(axes, view.values, view.where, colours)
    else:
        title += _nodes(axes, view.values, view.where, colours)
    axes.set_title(literal(title), fontsize="medium", wrap=True)


def panel(title: str, view: View, **colours: Any) -> Callable[[Axes], None]:
    """`draw`, for a `Row`."""
    return functools.partial(draw, title=title, view=view, **colours)


def line(axes: Axes, view: View, **style: Any) -> None:
    """A curve; with gaps it has dots too, since a lone value makes no line."""
    axes.plot(*view.line, marker="." if np.isnan(view.values).any() else None, **style)


def _image(axes: Axes, u: np.ndarray, grid: Grid, colours: dict[str, Any]) -> str:
    (first, second), later = grid.axes[:2], grid.axes[2:]
    u = u[:, :, *(axis.size // 2 for axis in later)]
    image = axes.pcolormesh(first.points, second.points, u.T, rasterized=True, **colours)
    axes.set_facecolor("0.8")  # so that NaN is not taken for a white value
    _frame(axes, image, second.length / first.length)
    return _slice([axis.points[axis.size // 2] for axis in later], "=")


def _map(axes: Axes, u: np.ndarray, sphere: Sphere, colours: dict[str, Any]) -> None:
    """Longitude across, and north up."""
    rows, columns = (axis.points for axis in sphere.axes)
    image = axes.pcolormesh(columns, rows, u, rasterized=True, **colours)
    axes.set(facecolor="0.8", ylim=(-90, 90), yticks=[-60, 0, 60])
    axes.xaxis.set_major_locator(MultipleLocator(90))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}°")
    _frame(axes, image, 0.5)


def _nodes(axes: Axes, u: np.ndarray, points: np.ndarray, colours: dict[str, Any]) -> str:
    middle = np.median(points[:, 2:], axis=0)
    distance = np.linalg.norm(points[:, 2:] - middle, axis=1)
    near = distance <= np.quantile(distance, _SLAB)
    size = np.clip(12_000 / near.sum(), 1, 60)
    across, up = points[near, :2].T
    image = axes.scatter(across, up, size, u[near], lw=0, rasterized=True, **colours)
    width, height = np.ptp(points[:, :2], axis=0)
    axes.set_facecolor("0.8")  # so that a white node shows
    _frame(axes, image, height / (width or 1))
    return _slice(middle.tolist(), "≈")


def _frame(axes: Axes, image: Any, aspect: float) -> None:
    # To scale, unless the sides differ so much that their units must differ too.
    axes.set_box_aspect(aspect if 0.2 <= aspect <= 2 else 0.8)
    axes.figure.colorbar(image, cax=axes.inset_axes((1.04, 0, 0.05, 1)))


def _slice(places: list[float], sign: str) -> str:
    return "".join(f", x{i} {sign} {place:.2g}" for i, place in enumerate(places, 3))
