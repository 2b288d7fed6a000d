from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import training
from .._errors import require_positive
from ..models import Operator
from ..spaces import Grid, Pairs, Space
from ._draw import Figure, View, draw, line, literal, panels, signed, span, views_at
from ._numbers import confusion, histograms, scatter


def predictions(
    model: Operator, data: Pairs | Sequence[Pairs], *, count: int = 3, channel: int = 0
) -> Figure:
    """Input, truth, prediction and error for the first `count` pairs, or one of each data set.

    Numbers are drawn against their truth and classes as a confusion matrix, over all the pairs.
    `channel` is the target's; to choose samples, index the pairs: `data[[4, 9]]`.
    """
    require_positive(count=count)
    sets, count = ([data], count) if isinstance(data, Pairs) else (data, 1)
    sets = [training.conformed(model, pairs) for pairs in sets]
    if not model.codomain.grid.ndim:
        guess = np.concatenate([training.predictions(model, pairs) for pairs in sets])
        truth = np.concatenate([pairs.y for pairs in sets])
        if model.codebook is None:
            return scatter(guess, truth, model.codomain)
        return confusion(guess, truth, model.codebook)
    rows = []
    for pairs in (pairs[:count] for pairs in sets):
        guess, domain, space = training.predictions(model, pairs), pairs.domain, pairs.codomain
        for x, *ys in zip(np.asarray(pairs.x), np.asarray(pairs.y), guess, strict=True):
            rows.append([_input(x, domain), *views_at(x, ys, space, channel)])
    curves = rows[0][1].ndim == 1
    figure, grid = panels(len(rows), 3 if curves else 4)
    for axes, (x, truth, guess) in zip(grid, rows, strict=True):
        name, error = model.codomain.name, guess.minus(truth)
        draw(axes[0], _input_title(model, x), x)
        if curves:
            line(axes[1], truth, label="truth", color="black")
            line(axes[1], guess, label="prediction", color="C1", linestyle="--")
            axes[1].set_title(literal(f"target {name}"), fontsize="medium")
            axes[1].legend()
        else:
            draw(axes[1], f"true {name}", truth, **span(truth, guess))
            draw(axes[2], "prediction", guess, **span(truth, guess))
        draw(axes[-1], "error", error, **signed(error))
    return figure


def outputs(
    model: Operator, x: Any, *, onto: Grid | None = None, count: int = 3, channel: int = 0
) -> Figure:
    """The first `count` inputs and their predictions; of numbers or classes, a histogram."""
    require_positive(count=count)
    space = model.codomain
    if not space.grid.ndim:
        return histograms(model.outputs(model.inputs(x)), space, model.codebook)
    x = np.asarray(model.inputs(x[:count]))
    space = model.spaces(x.shape[1:], onto=onto)[1]
    figure, grid = panels(len(x), 2)
    for axes, sample, y in zip(grid, x, model.outputs(x, onto=onto), strict=True):
        given = _input(sample, model.domain)
        draw(axes[0], _input_title(model, given), given)
        draw(axes[1], f"predicted {space.name}", *views_at(sample, [y], space, channel))
    return figure


def _input(x: np.ndarray, space: Space) -> View:
    """The first channel; on a mesh, the first after the coordinates, if there is one."""
    if not space.mesh:
        return View.of(x, space)
    return views_at(x, [x], space, space.mesh if space.channels > space.mesh else 0)[0]


def _input_title(model: Operator, x: View) -> str:
    on_grid = isinstance(x.where, Grid) and x.ndim
    size = f", {'×'.join(map(str, x.values.shape))}" if on_grid else ""
    return f"input {model.domain.name}{size}"
