"""Outputs that are numbers or classes, drawn over a whole data set."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..spaces import Codebook
from ._draw import Figure, Row, literal, panels

# The most classes to name on an axis, and letters in a name.
_NAMED, _LETTERS = 24, 20


def scatter(guess: np.ndarray, truth: np.ndarray, name: str) -> Row:
    """One number's predictions, and their errors, against its truth."""

    def dots(axes: Axes, heights: np.ndarray, label: str) -> None:
        axes.set(xlabel=literal(f"true {name}"), ylabel=label)
        axes.plot(truth, heights, ".", alpha=0.6, rasterized=True)

    def predictions(axes: Axes) -> None:
        middle = float(np.nanmean(truth))
        axes.axline((middle, middle), slope=1, color="0.6", linewidth=1)
        dots(axes, guess, "prediction")

    def errors(axes: Axes) -> None:
        axes.axhline(0, color="0.6", linewidth=1)
        dots(axes, guess - truth, "error")

    return [predictions, errors]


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
        for row, column in np.argwhere(counts).tolist():
            colour = "white" if counts[row, column] > counts.max() / 2 else "black"
            axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour)
    return figure


def class_counts(guess: np.ndarray, name: str, codebook: Codebook) -> Figure:
    figure, [[axes]] = panels(1, 1, 6)
    counts = np.bincount(codebook.indices(guess), minlength=len(codebook.codes))
    axes.bar(np.arange(len(counts)), counts)
    axes.set(xlabel=literal(f"predicted {name}"), ylabel="samples")
    if len(counts) <= _NAMED:
        _name_classes(axes.xaxis, codebook, rotation=45, ha="right")
    return figure


def histogram(values: np.ndarray, name: str, axes: Axes) -> None:
    axes.hist(values.astype(float), bins="sturges")
    axes.set(xlabel=literal(f"predicted {name}"), ylabel="samples")


def _name_classes(axis: Any, codebook: Codebook, **style: Any) -> None:
    labels = codebook.labels or range(len(codebook.codes))
    axis.set_ticks(range(len(labels)), [literal(str(word)[:_LETTERS]) for word in labels], **style)
