"""Coarse-to-fine training: a network moves to a finer hidden grid once its own holds it back."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from jaxtyping import PyTree

from ...models import Operator, spectral_operator
from ...models._hidden import hidden_grids
from ...spaces import Pairs
from ._budget import Budget

# The share of the targets' variation that a hidden grid may lose along an axis, in a run of this
# many steps. Longer runs learn more, and so start on finer grids.
_TOLERANCE, _STEPS, _POWER, _LOOSEST = 0.025, 800, 0.3, 0.03
# A grid holds training back when the loss is within this factor of what the grid alone loses.
_MARGIN = 3.0
# A loss that stays this high, in deviations, may need the inputs' detail: so the finest grid.
_STUCK = 0.25


class Stage(NamedTuple):
    """The same parameters on another grid, for when the loss falls `below` or stays `above`."""

    model: PyTree
    chunk: int | None
    below: float
    above: float = math.inf


def tolerance(budget: Budget) -> float:
    return min(_TOLERANCE * (_STEPS / budget.expected_steps()) ** _POWER, _LOOSEST)


def for_budget(preset: Callable[..., Operator], budget: Budget) -> Callable[..., Operator]:
    """The default preset, starting on a grid that suits the budget; any other as it is."""
    if preset is not spectral_operator:
        return preset
    return functools.partial(preset, tolerance=tolerance(budget))


def finer_stages(model: Any, data: Pairs, budget: Budget, unit: float = 1.0) -> list[Stage]:
    """For a model from `for_budget`. `unit` is the loss for an error of one deviation."""
    grids, stages = hidden_grids(data, tolerance(budget)), []
    for (_, lost), (hidden, _) in itertools.pairwise(grids):
        network = dataclasses.replace(model.network, hidden=hidden)
        finer = dataclasses.replace(model, network=network)
        stages.append(Stage(finer, network.chunk(data.domain.grid), _MARGIN * unit * lost))
    return [*stages[:-1], *(last._replace(above=_STUCK * unit) for last in stages[-1:])]
