from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._errors import InputError, require_kind
from ..spaces import Axis, Domain, Geometry, Grid, Space
from ..training import Errors
from ._curves import scale_for
from ._draw import Figure, View, draw, literal, panels, signed, span
from ._targets import chosen

_FRAMES = 4


def rollout(
    predicted: Any,
    truth: Any,
    space: Space[Domain],
    *,
    initial: Any = None,
    geometry: Geometry | None = None,
    target: str | None = None,
    channel: int = 0,
) -> Figure:
    """Plot the first rollout beside the truth, and the mean error of all rollouts against time.

    - `predicted`, `truth`: arrays of shape (samples, steps, *frame). `truth` may be None.
    - `space`: the space of one frame, such as `model.space`.
    - `initial`: the frame or frames that each rollout started from. If you give it, the plot also
      shows the error of persistence, which repeats the last of them.
    - `geometry`: for states on meshes, the mesh of the first sample.
    - `target`: the name of the quantity to draw. The default is the first.
    """
    require_kind("space", space, Space, "a `Space`, such as `model.space`")
    if bool(space.mesh) != isinstance(geometry, Geometry):
        raise InputError(
            "For a rollout on a mesh, give the first sample's mesh as `geometry`. For a rollout on "
            "a grid, leave `geometry` out."
        )
    predicted = np.asarray(predicted)
    if predicted.ndim != 2 + len(space.shape) or not predicted.size:
        raise InputError(f"Expected (samples, steps, *{space.shape}), not {predicted.shape}.")
    space = space.holding(predicted.shape[2:])
    _, channel, name = chosen(space, target, channel)[0]
    rows = {"prediction": _frames(predicted[0], space, channel, geometry)}
    if truth is not None:
        if (truth := np.asarray(truth)).shape != predicted.shape:
            raise InputError(f"The truth has shape {truth.shape}, not {predicted.shape}.")
        errors = _frames(predicted[0] - truth[0], space, channel, geometry)
        rows = {"truth": _frames(truth[0], space, channel, geometry), **rows, "error": errors}
    views = [(label, *frame) for label, frames in rows.items() for frame in frames]
    count = len(rows["prediction"])
    shape = (1, len(rows)) if count == 1 else (len(rows), count)
    figure, grid = panels(shape[0], shape[1] + (truth is not None))
    if space.channels > 1:
        figure.suptitle(literal(name))
    shared = span(*(view for label, _, view in views if label != "error"))
    for axes, (label, when, view) in zip(grid[:, : shape[1]].flat, views, strict=True):
        draw(axes, label + when, view, **(signed(view) if label == "error" else shared))
        if not when:
            axes.set(xlabel="step", box_aspect=0.8)
    if truth is not None:
        cells = grid[0, -1].get_gridspec()
        for axes in grid[:, -1]:
            axes.remove()
        _errors(figure.add_subplot(cells[:, -1]), predicted, truth, initial, space)
    return figure


def _frames(
    u: np.ndarray, space: Space[Domain], channel: int, geometry: Geometry | None
) -> list[tuple[str, View]]:
    """Curves as one picture in time and space; anything else as a few snapshots."""
    if len(space.grid.axes) == 1 and len(u) > 1:
        values = np.stack([View.of(frame, space, channel).values for frame in u])
        return [("", View(values, Grid(Axis(len(u), bounds=(1, len(u))), *space.grid.axes)))]
    steps = np.unique(np.linspace(0, len(u) - 1, _FRAMES).round().astype(int))
    views = [View.of(u[i], space, channel) for i in steps]
    if geometry is not None:
        points = np.asarray(geometry.points)
        views = [View(view.values[: len(points)], points) for view in views]
    return [(f", step {i + 1}", view) for i, view in zip(steps, views, strict=True)]


def _errors(
    axes: Axes, predicted: np.ndarray, truth: np.ndarray, initial: Any, space: Space[Domain]
) -> None:
    forecasts = {"prediction": predicted}
    if initial is not None:
        if np.ndim(initial) == truth.ndim:
            initial = np.asarray(initial)[:, -1]
        if np.shape(initial) != truth[:, 0].shape:
            raise InputError(f"`initial` needs shape {truth[:, 0].shape}, not {np.shape(initial)}.")
        forecasts["persistence"] = np.broadcast_to(np.asarray(initial)[:, None], truth.shape)
    steps = np.arange(truth.shape[1])
    for label, u in forecasts.items():
        errors = np.array(
            [Errors.of(u[:, i], truth[:, i], space).relative_l2 for i in steps], float
        )
        axes.plot(steps + 1, errors, ".-", label=label)
    scale = scale_for([line.get_ydata() for line in axes.lines])
    axes.set(xlabel="step", ylabel="relative L² error", yscale=scale)
    axes.locator_params(axis="x", integer=True)
    axes.legend()
