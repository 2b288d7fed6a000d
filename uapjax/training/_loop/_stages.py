"""Coarse-to-fine training: a network moves to a finer hidden grid once its own holds it back."""

import dataclasses
import math
from typing import NamedTuple

from jaxtyping import PyTree

from ...spaces import Domain, Several

# A grid holds training back when the loss is within this factor of what the grid alone loses.
_MARGIN = 3.0
# A loss that stays this high, in deviations, may need the inputs' detail: so the finest grid.
_PLATEAU_LOSS = 0.25


class Stage(NamedTuple):
    """The same parameters on another grid, for when the loss falls `below` or stays `above`."""

    model: PyTree
    chunk: int | None
    below: float
    above: float = math.inf


def stages_of(model: PyTree, grid: Several[Domain], unit: float = 1.0) -> list[Stage]:
    """Those of a model's `network` on this grid. An error of one deviation is a loss of `unit`."""
    stages = [
        Stage(dataclasses.replace(model, network=finer), finer.chunk(grid), _MARGIN * unit * error)
        for finer, error in model.network.refinements()
    ]
    if stages:
        stages[-1] = stages[-1]._replace(above=_PLATEAU_LOSS * unit)
    return stages
