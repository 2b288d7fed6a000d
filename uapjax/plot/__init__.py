"""Plots. Each function returns a Matplotlib figure, which shows in a notebook and opens no window.

A function of three or more variables is drawn on its first two axes, at the middle of the others.
"""

from ._bands import bands
from ._curves import orbits, spectra, training
from ._predictions import outputs, predictions
from ._report import report
from ._rollouts import rollout
from ._samples import samples

__all__ = [
    "bands",
    "orbits",
    "outputs",
    "predictions",
    "report",
    "rollout",
    "samples",
    "spectra",
    "training",
]
