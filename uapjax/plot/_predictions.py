import functools
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from .. import training
from .._errors import require_positive
from ..models import Operator
from ..spaces import Domain, Pairs
from ._draw import Figure, Row, View, figure_of, line, literal, panel, signed, span
from ._numbers import class_counts, confusion, histogram, scatter
from ._targets import Channel, Sample, chosen, first


def predictions(
    model: Operator,
    data: Pairs | Sequence[Pairs],
    *,
    count: int = 3,
    target: str | None = None,
    channel: int | None = None,
) -> Figure:
    """Plot the input, truth, prediction and error for the first `count` pairs.

    If `data` is a list of data sets, the first pair of each is drawn. To choose other samples,
    index the pairs: `data[[4, 9]]`.

    Targets that are numbers get a scatter plot against their true values, and classes get a
    confusion matrix. Both use all the pairs. Every target is drawn, unless you pick one with
    `target` or `channel`.
    """
    require_positive(count=count)
    sets, count = ([data], count) if isinstance(data, Pairs) else (data, 1)
    sets, side = [training.conformed(model, pairs) for pairs in sets], model.codomain
    channels = chosen(side, target, channel)
    if all(side.factors[own.factor].grid.ndim for own in channels):
        sets = [pairs[:count] for pairs in sets]
    guesses = [side.take(training.predictions(model, pairs)) for pairs in sets]
    rows = []
    for own in channels:
        space, guess = side.factors[own.factor], [arrays[own.factor] for arrays in guesses]
        if space.grid.ndim:
            for pairs, y in zip(sets, guess, strict=True):
                rows += compared(pairs[:count], y[:count], own)
            continue
        truth = [pairs.targets[own.factor][1] for pairs in sets]
        u, v = (space.to_field(np.concatenate(arrays)) for arrays in (guess, truth))
        if model.codebook is not None:
            return confusion(u, v, model.codebook)
        rows.append(scatter(u[:, own.place], v[:, own.place], own.name))
    return figure_of(rows)


def compared(pairs: Pairs, guesses: np.ndarray, channel: Channel) -> list[Row]:
    (space, truths), rows = pairs.targets[channel.factor], []
    for sample, *ys in zip(Sample.each(pairs.domain, pairs.x), truths[:], guesses, strict=True):
        truth, guess = (sample.view(y, space, channel.place) for y in ys)
        row, error = [panel(*sample.shown())], guess.minus(truth)
        if truth.ndim == 1:
            row.append(functools.partial(_curves, channel.name, truth, guess))
        else:
            row.append(panel(f"true {channel.name}", truth, **span(truth, guess)))
            row.append(panel("prediction", guess, **span(truth, guess)))
        rows.append([*row, panel("error", error, **signed(error))])
    return rows


def _curves(name: str, truth: View, guess: View, axes: Axes) -> None:
    line(axes, truth, label="truth", color="black")
    line(axes, guess, label="prediction", color="C1", linestyle="--")
    axes.set_title(literal(f"target {name}"), fontsize="medium")
    axes.legend()


def outputs(
    model: Operator,
    x: object,
    *,
    onto: Domain | Mapping[str, Domain] | None = None,
    count: int = 3,
    target: str | None = None,
    channel: int | None = None,
) -> Figure:
    """Plot the first `count` inputs with their predictions, for data that has no true targets.

    Predicted numbers and classes are drawn as a histogram over all the inputs.
    """
    require_positive(count=count)
    domain, side = model.domain, model.codomain
    channels = chosen(side, target, channel)
    fields = [own for own in channels if side.factors[own.factor].grid.ndim]
    numbers = [own for own in channels if own not in fields]
    rows: list[Row] = []
    if fields:
        few = model.inputs(first(x, count))
        shapes = domain.give([u.shape[1:] for u in domain.take(few)])
        spaces = model.spaces(shapes, onto=onto)[1].factors
        guesses = side.take(model.outputs(few, onto=onto))
        for own in fields:
            for sample, y in zip(Sample.each(domain, few), guesses[own.factor][:], strict=True):
                view = sample.view(y, spaces[own.factor], own.place)
                rows.append([panel(*sample.shown()), panel(f"predicted {own.name}", view)])
    if numbers:
        guesses = side.take(model.outputs(model.inputs(x)))
        if model.codebook is not None:
            return class_counts(guesses[0][:], side.name, model.codebook)
        values = lambda own: side.factors[own.factor].to_field(guesses[own.factor][:])[:, own.place]
        rows.append([functools.partial(histogram, values(own), own.name) for own in numbers])
    return figure_of(rows)
