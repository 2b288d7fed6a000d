"""Outputs that are numbers or classes, drawn over a whole data set."""

from typing import Any

import numpy as np

from ..spaces import Codebook, Space
from ._draw import Figure, literal, panels

# The most outputs to draw, classes to name on an axis, and letters in a name.
_OUTPUTS, _NAMED, _LETTERS = 4, 24, 20


def scatter(guess: np.ndarray, truth: np.ndarray, space: Space) -> Figure:
    names = _names(space)
    figure, grid = panels(len(names), 2, 3.8)
    for axes, name, u, v in zip(
        grid, names, *(space.to_field(a).T for a in (guess, truth)), strict=False
    ):
        axes[0].axline((np.nanmean(v),) * 2, slope=1, color="0.6", linewidth=1)
        axes[0].set(xlabel=f"true {name}", ylabel="prediction")
        axes[1].axhline(0, color="0.6", linewidth=1)
        axes[1].set(xlabel=f"true {name}", ylabel="error")
        for panel, heights in zip(axes, (u, u - v), strict=True):
            panel.plot(v, heights, ".", alpha=0.6, rasterized=True)
    return figure


def confusion(guess: np.ndarray, truth: np.ndarray, codebook: Codebook) -> Figure:
    size = len(codebook.codes)
    # A label that the model never saw has a code of zeros, and no row of its own.
    known = truth.any(axis=1) | (codebook.embedding is not None)
    counts = np.zeros((size, size), int)
    np.add.at(counts, (codebook.indices(truth)[known], codebook.indices(guess)[known]), 1)
    figure = Figure(figsize=(6, 5), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(counts, cmap="Blues"), label="samples")
    unseen = "" if known.all() else f"; {np.sum(~known)} have labels new to the model"
    title = f"{counts.trace()} of {len(truth)} right{unseen}"
    axes.set(xlabel="prediction", ylabel="truth", title=title)
    if size <= _NAMED:
        _name_classes(axes.xaxis, codebook, rotation=45, ha="right")
        _name_classes(axes.yaxis, codebook)
        for row, column in np.argwhere(counts):
            colour = "white" if counts[row, column] > counts.max() / 2 else "black"
            axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour)
    return figure


def histograms(guess: np.ndarray, space: Space, codebook: Codebook | None) -> Figure:
    if codebook is not None:
        figure, [[axes]] = panels(1, 1, 6)
        counts = np.bincount(codebook.indices(guess), minlength=len(codebook.codes))
        axes.bar(np.arange(len(counts)), counts)
        axes.set(xlabel=literal(f"predicted {space.name}"), ylabel="samples")
        if len(counts) <= _NAMED:
            _name_classes(axes.xaxis, codebook, rotation=45, ha="right")
        return figure
    figure, [row] = panels(1, len(names := _names(space)), 4)
    for axes, name, values in zip(row, names, space.to_field(guess).T, strict=False):
        axes.hist(values.astype(float), bins="sturges")
        axes.set(xlabel=f"predicted {name}", ylabel="samples")
    return figure


def _names(space: Space) -> list[str]:
    name = literal(space.name)
    return (
        [name]
        if space.channels == 1
        else [f"{name}[{i}]" for i in range(space.channels)[:_OUTPUTS]]
    )


def _name_classes(axis: Any, codebook: Codebook, **style: Any) -> None:
    labels = codebook.labels or range(len(codebook.codes))
    axis.set_ticks(range(len(labels)), [literal(str(word)[:_LETTERS]) for word in labels], **style)
