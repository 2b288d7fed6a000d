"""One picture of a whole fit."""

import functools
from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes

from .._errors import InputError, require_kind
from ..training import Errors, Fit, HeldOut, predictions
from ._curves import draw_training, scale_for
from ._draw import Figure, figure_of, literal
from ._numbers import scatter
from ._predictions import compared
from ._predictions import predictions as predictions_figure
from ._targets import chosen

# In inches: the height of the row of charts, and the least width that they need.
_HEIGHT, _WIDTH = 3.2, 9.0


def report(result: Fit[object, object], below: Figure | None = None) -> Figure:
    """Plot a fit's training curves, its error by quantity, and some of its validation samples.

    For fields, it shows the best, the median and the worst sample. For numbers and classes, it
    shows all the validation samples. The result of another task's `fit`, such as `dynamics.fit`,
    gets only the training curves. To draw something else under the charts, such as a `rollout`,
    pass that figure as `below`.
    """
    require_kind("result", result, Fit, "the result of a `fit` function")
    charts: list[Callable[[Axes], None]] = []
    if result.history:
        charts.append(functools.partial(draw_training, result.history))
    if result.candidates:
        charts.append(functools.partial(_errors, result))
    if not charts:
        if below is None:
            raise InputError("This fit took no steps and compared no models, so it has no report.")
        return below
    if below is None and result.held_out is not None:
        below = _samples(result.held_out)
    if below is None:
        return figure_of([charts], 5.5)
    for axes, paint in zip(_room_above(below, len(charts)), charts, strict=True):
        paint(axes)
    return below


def _room_above(figure: Figure, count: int) -> list[Axes]:
    """Move a figure's panels down, and add a row of this many above them."""
    width, height = figure.get_size_inches()
    figure.set_size_inches(max(width, _WIDTH), height + _HEIGHT)
    placed = [(axes, spec) for axes in figure.axes if (spec := axes.get_subplotspec())]
    rows, columns = placed[0][1].get_gridspec().get_geometry()
    # Each old column is cut into `count`, so that the new row divides evenly.
    heights = [_HEIGHT] + [height / rows] * rows
    grid = figure.add_gridspec(1 + rows, count * columns, height_ratios=heights)
    for axes, spec in placed:
        down = slice(1 + spec.rowspan.start, 1 + spec.rowspan.stop)
        across = slice(count * spec.colspan.start, count * spec.colspan.stop)
        axes.set_subplotspec(grid[down, across])
    return [figure.add_subplot(grid[0, i * columns : (i + 1) * columns]) for i in range(count)]


def _errors(result: Fit[object, object], axes: Axes) -> None:
    """A bar for each target and each model that was tried."""
    names = list(result.candidates[0].errors.by_quantity)
    thickness, values = 0.8 / len(result.candidates), []
    for i, candidate in enumerate(result.candidates):
        errors = [candidate.errors.by_quantity[name].over_spread or 0 for name in names]
        label = candidate.name + (" (chosen)" if candidate.name == result.name else "")
        bars = axes.barh(np.arange(len(names)) + i * thickness, errors, thickness, label=label)
        axes.bar_label(bars, fmt="%.3g", padding=2, fontsize="small")
        values += errors
    axes.axvline(1, color="black", linestyle=":")
    axes.set_yticks(np.arange(len(names)) + 0.4 - thickness / 2, [literal(n) for n in names])
    axes.set(title="validation error by quantity", xlabel="RMSE / that of predicting the mean")
    axes.set_xscale(scale_for(values))
    axes.set_xlim(min((v for v in values if v > 0), default=1) / 10, 3 * max(1, *values))
    axes.tick_params(which="minor", labelbottom=False)
    axes.invert_yaxis()
    axes.legend(fontsize="small")


def _samples(held_out: HeldOut) -> Figure:
    model, data = held_out
    side, channels = model.codomain, chosen(model.codomain, None, None)
    fields = [own for own in channels if side.factors[own.factor].grid.ndim]
    if not fields:
        return predictions_figure(model, data)
    guesses = [np.asarray(array[:]) for array in side.take(predictions(model, data))]
    errors = _sample_errors(held_out, guesses)
    ranked = max(1, np.count_nonzero(~np.isnan(errors)))  # NaN is sorted last
    order, rows = np.argsort(errors)[:ranked], []
    for rank, i in (("best", order[0]), ("median", order[len(order) // 2]), ("worst", order[-1])):
        label = f"{rank}\nrelative L2 {errors[i]:.3g}"
        for own in fields:
            ((first, *others),) = compared(data[[i]], guesses[own.factor][[i]], own)
            rows.append([functools.partial(_labelled, first, label), *others])
    for own in (own for own in channels if own not in fields):
        space, truth = data.targets[own.factor]
        u, v = (space.to_field(np.asarray(a))[:, own.place] for a in (guesses[own.factor], truth))
        rows.append(scatter(u, v, own.name))
    return figure_of(rows)


def _sample_errors(held_out: HeldOut, guesses: list[np.ndarray]) -> np.ndarray:
    """Each sample's relative L² error, as the mean over the targets that are functions.

    A target of zeros has no such error, and a sample with only those has NaN.
    """
    data, errors = held_out.data, []
    for (space, truth), guess in zip(data.targets, guesses, strict=True):
        if space.grid.ndim:
            weights = data.node_weights(space.grid) if space.mesh else None
            own = [
                Errors.of(guess[[i]], truth[[i]], space, None if weights is None else weights[[i]])
                for i in range(len(data))
            ]
            errors.append([sample.relative_l2 for sample in own])
    return np.ma.masked_invalid(np.array(errors, float)).mean(axis=0).filled(np.nan)


def _labelled(paint: Callable[[Axes], None], label: str, axes: Axes) -> None:
    paint(axes)
    axes.set_ylabel(label, fontweight="bold", fontsize="small")
