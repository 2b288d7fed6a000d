import functools
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from .._errors import InputError, require_positive
from ..models import Operator
from ..spaces import Domain, Space
from ._draw import Figure, Row, View, figure_of, line, literal, panel
from ._targets import Sample, chosen, first

_INTERVALS = 40


def bands(
    model: Operator,
    x: object,
    y: object = None,
    *,
    coverage: float = 0.9,
    count: int = 3,
    target: str | None = None,
    channel: int | None = None,
) -> Figure:
    """Plot a calibrated model's predictions for the first `count` inputs, with their error bands.

    Give the true targets as `y` to draw them too. Targets that are numbers are drawn as intervals,
    for the first 40 inputs.
    """
    require_positive(count=count)
    side, level = model.codomain, f"{100 * coverage:.4g}%"
    channels = chosen(side, target, channel)
    only_fields = all(side.factors[own.factor].grid.ndim for own in channels)
    x = first(x, count if only_fields else max(count, _INTERVALS))
    lowers, uppers = map(side.take, model.predict_bands(x, coverage, extrapolate=True))
    trained = {own.name: own.grid for own in side.factors if not own.mesh}
    guesses = side.take(model.outputs(model.inputs(x), onto=trained))
    samples, rows = Sample.each(model.domain, model.inputs(x))[:count], []
    for factor, place, name in channels:
        space, lower, upper = side.factors[factor], lowers[factor][:], uppers[factor][:]
        widths = np.where(np.isinf(upper), np.nan, upper - lower) / 2  # none for unusual inputs
        arrays, title = [guesses[factor][:], widths], f"{name}, {level} band"
        if y is not None:
            arrays.append(_truth(space, first(side.take(y)[factor], len(lower)), lower.shape))
        if not space.grid.ndim:
            numbers = [space.to_field(array)[:_INTERVALS, place] for array in arrays]
            rows.append([functools.partial(_intervals, title, numbers)])
            continue
        views = [
            [sample.view(array[i], space, place) for array in arrays]
            for i, sample in enumerate(samples)
        ]
        if views[0][0].ndim == 1:
            rows.append([functools.partial(_band, title, own) for own in views])
        else:
            rows += [_fields(name, level, *own) for own in views]
    return figure_of(rows, 9 if max(map(len, rows)) == 1 else 3.8)


def _truth(space: Space[Domain], y: Sequence[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    truth = np.asarray(space.grid.stack(y, space.name))
    if truth.size != np.prod(shape):
        raise InputError(f"Expected targets of shape {shape}, not {truth.shape}.")
    return truth.reshape(shape)


def _fields(name: str, level: str, guess: View, width: View, truth: View | None = None) -> Row:
    row = [panel(f"predicted {name}", guess), panel(f"half-width at {level}", width, cmap="magma")]
    if truth is not None:
        share = View(guess.minus(truth).values / np.maximum(width.values, 1e-300), guess.where)
        row.append(panel("error / half-width", share, cmap="RdBu_r", vmin=-1, vmax=1))
    return row


def _band(title: str, views: Sequence[View], axes: Axes) -> None:
    guess, width, *truth = views
    (points, middle), half = guess.line, width.line[1]
    axes.fill_between(points, middle - half, middle + half, alpha=0.25)
    line(axes, guess, label="prediction")
    if truth:
        line(axes, truth[0], label="truth", color="black", linewidth=1)
    axes.set_title(literal(title), fontsize="medium")
    axes.legend()


def _intervals(title: str, numbers: Sequence[np.ndarray], axes: Axes) -> None:
    guess, width, *truth = numbers
    axes.errorbar(np.arange(len(guess)), guess, width, fmt="_", label="prediction")
    if truth:
        axes.plot(truth[0], "k.", label="truth")
    axes.set(title=literal(title), xlabel="sample")
    axes.legend()
