from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._errors import InputError, require_positive
from .._host import padded
from ..models import Operator
from ._draw import Figure, View, draw, line, literal, panels, pick, views_at

_INTERVALS = 40


def bands(
    model: Operator,
    x: Any,
    y: Any = None,
    *,
    coverage: float = 0.9,
    count: int = 3,
    channel: int = 0,
) -> Figure:
    """A calibrated model's predictions for inputs `x` with their bands, and any true targets `y`.

    Numbers are drawn as intervals, for the first 40 inputs.
    """
    require_positive(count=count)
    space, title = model.codomain, f"{model.codomain.name}, {100 * coverage:.4g}% band"
    x = x[: count if space.grid.ndim else _INTERVALS]
    lower, upper = model.predict_bands(x, coverage)
    arrays = [(lower + upper) / 2, (upper - lower) / 2]
    if y is not None:
        arrays.append(padded(y[: len(x)]) if space.mesh else np.asarray(y[: len(x)]))
        if arrays[2].size != lower.size:
            raise InputError(f"Expected targets of shape {lower.shape}, not {arrays[2].shape}.")
        arrays[2] = arrays[2].reshape(lower.shape)
    if not space.grid.ndim:
        return _intervals(title, *(pick(space.to_field(a), channel) for a in arrays))
    rows = [
        views_at(u, ys, space, channel) for u, *ys in zip(model.inputs(x), *arrays, strict=True)
    ]
    if rows[0][0].ndim == 1:
        figure, grid = panels(1, len(rows), 4)
        for axes, views in zip(grid[0], rows, strict=True):
            _band(axes, title, *views)
        return figure
    figure, grid = panels(len(rows), len(arrays))
    for axes, (guess, width, *truth) in zip(grid, rows, strict=True):
        draw(axes[0], f"predicted {space.name}", guess)
        draw(axes[1], f"half-width at {100 * coverage:.4g}%", width, cmap="magma")
        if truth:
            share = View(
                guess.minus(truth[0]).values / np.maximum(width.values, 1e-300), guess.where
            )
            draw(axes[2], "error / half-width", share, cmap="RdBu_r", vmin=-1, vmax=1)
    return figure


def _band(axes: Axes, title: str, guess: View, width: View, truth: View | None = None) -> None:
    (points, middle), half = guess.line, width.line[1]
    axes.fill_between(points, middle - half, middle + half, alpha=0.25)
    line(axes, guess, label="prediction")
    if truth is not None:
        line(axes, truth, label="truth", color="black", linewidth=1)
    axes.set_title(literal(title), fontsize="medium")
    axes.legend()


def _intervals(title: str, guess: np.ndarray, width: np.ndarray, truth: Any = None) -> Figure:
    figure, [[axes]] = panels(1, 1, 9)
    axes.errorbar(np.arange(len(guess)), guess, width, fmt="_", label="prediction")
    if truth is not None:
        axes.plot(truth, "k.", label="truth")
    axes.set(title=literal(title), xlabel="sample")
    axes.legend()
    return figure
