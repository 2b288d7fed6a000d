from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._errors import InputError
from ..diffusion import radial_spectrum
from ..spaces import Space
from ..training import Record
from ._draw import Figure, literal, panels

_COORDINATES = 64


def training(history: Sequence[Record]) -> Figure:
    """Plot the training and validation loss against steps, from the `history` of a fit."""
    history = getattr(history, "history", history)  # of a `Fit`
    if not len(history):
        raise InputError("There is no training history; a closed-form model takes no steps.")
    figure, [[axes]] = panels(1, 1, 5.5)
    draw_training(history, axes)
    return figure


def draw_training(history: Sequence[Record], axes: Axes) -> None:
    axes.plot(*np.transpose([(r.steps, r.loss) for r in history]), ".-", label="training")
    if checks := [(r.steps, r.validation) for r in history if r.validation is not None]:
        axes.plot(*np.transpose(checks), "o-", label="validation")
    axes.set(xlabel="step", ylabel="loss", yscale=scale_for([r.loss for r in history]))
    axes.legend()


def spectra(functions: Mapping[str, Any], space: Space) -> Figure:
    """Plot the mean radial energy spectrum of each array in `functions`, labelled by its name.

    Each array holds samples in `space`, and the arrays may have different resolutions.
    """
    figure, [[axes]] = panels(1, 1, 5.5)
    draw_spectra(axes, functions, space)
    return figure


def draw_spectra(axes: Axes, functions: Mapping[str, Any], space: Space) -> None:
    if not space.grid.ndim or space.mesh:
        raise InputError(f"A spectrum needs functions on a grid, not {space}.")
    curves = [radial_spectrum(u, space) for u in functions.values()]
    lines = [axes.plot(*curve)[0] for curve in curves]
    scale = scale_for(np.concatenate([energy for _, energy in curves]))
    axes.set(title="radial spectrum", xlabel="wavenumber", ylabel="energy", yscale=scale)
    axes.legend(lines, map(literal, functions))
    if scale == "log":  # a mean of zero, up to rounding, would stretch the axis
        rest = np.concatenate([energy[1:] for _, energy in curves])
        axes.set_ylim(bottom=rest[rest > 0].min() / 3 if rest.any() else None)


def orbits(states: Any) -> Figure:
    """Plot the first 64 coordinates of the states from `iterate(S, x, n, orbit=True)` against n.

    If the states' last axis has length two, their paths in the plane are drawn too.
    """
    states = np.asarray(states, float)
    if not states.ndim or not states.size:
        raise InputError("An orbit has its states on the first axis; use `orbit=True`.")
    plane = states.ndim > 1 and states.shape[-1] == 2
    values = states.reshape(len(states), -1)[:, :_COORDINATES]
    figure, [axes] = panels(1, 1 + plane, 4.8)
    axes[0].plot(values, ".-", linewidth=1, markersize=3)
    axes[0].set(xlabel="n", ylabel="state")
    # An orbit that escapes would flatten the rest.
    start = np.abs(values[:2]).max()
    if np.nanmax(np.abs(values)) > 100 * start > 0:
        axes[0].set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(start)))
    if plane:
        axes[1].plot(values[:, ::2], values[:, 1::2], ".-", linewidth=1, markersize=3)
        axes[1].plot(values[0, ::2], values[0, 1::2], "ko", markersize=4, label="start")
        axes[1].set(xlabel="first coordinate", ylabel="second coordinate")
        axes[1].legend()
    return figure


def scale_for(values: Any) -> str:
    """Logarithmic, unless that would hide negative values or show nothing."""
    values = np.asarray(values, float)
    return "log" if (values > 0).any() and not (values < 0).any() else "linear"
