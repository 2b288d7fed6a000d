from typing import Any

import numpy as np

from .._errors import require_kind
from .._host import as_numbers
from ..spaces import Space
from ._curves import draw_spectra
from ._draw import Figure, View, draw, line, span

_CURVES = 12


def samples(drawn: Any, real: Any, space: Space, *, channel: int = 0) -> Figure:
    """Plot generated functions above real ones, with their means, standard deviations and spectra.

    `drawn` and `real` hold samples in `space`, such as `model.space`. `real` may be None.
    """
    require_kind("space", space, Space, "a `Space`, such as `model.space`")
    named = {"generated": drawn} if real is None else {"generated": drawn, "real": real}
    named = {label: as_numbers(u, label) for label, u in named.items()}
    figure = Figure(figsize=(17, 3 * len(named)), layout="constrained")
    cells = figure.add_gridspec(len(named), 5, width_ratios=[1, 1, 1, 1, 1.2])
    views = [
        [View.of(a, space, channel) for a in (u[0], u[1 % len(u)], *_moments(u, space))]
        for u in named.values()
    ]
    for row, (label, u) in enumerate(named.items()):
        for column, title in enumerate(("sample", "more", "mean", "deviation")):
            above = figure.axes[column] if row and views[row][column].ndim == 1 else None
            axes, view = figure.add_subplot(cells[row, column], sharey=above), views[row][column]
            draw(axes, f"{label}: {title}", view, **span(*(each[column] for each in views)))
            if title == "more" and view.ndim == 1:
                for curve in u[2:_CURVES]:
                    line(axes, View.of(curve, space, channel), linewidth=1)
    whole = {label: u for label, u in named.items() if np.isfinite(u).all()}
    if space.grid.ndim and whole:
        draw_spectra(figure.add_subplot(cells[:, 4]), whole, space)
    return figure


def _moments(u: np.ndarray, space: Space) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the deviation; of real and imaginary parts apart."""
    fields = space.to_field(u)
    return space.from_field(fields.mean(axis=0)), space.from_field(fields.std(axis=0))
