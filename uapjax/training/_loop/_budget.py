"""How long to train, and how to cut that into blocks of steps."""

import dataclasses
import math
import time
from typing import NamedTuple

import numpy as np

from ..._host import agreed
from ._capacity import Capacity

_BLOCK_SECONDS = 0.25
# A default run's steps, for settings that depend on a run's length.
_USUAL_STEPS = 2000


class Allowance(NamedTuple):
    """`seconds` for a whole job, of which other work has `spent` some."""

    seconds: float
    spent: float = 0.0


Seconds = float | Allowance | None


@dataclasses.dataclass(frozen=True)
class Budget:
    """A number of steps, or a deadline on the `time.monotonic` clock."""

    steps: int | None = None
    deadline: float | None = None
    seconds: float | None = None
    """What was asked for, of which some may be spent."""
    capacity: Capacity = Capacity()

    @property
    def given(self) -> bool:
        return self.steps is not None or self.seconds is not None

    def expected_steps(self) -> float:
        """From what was asked for and never from the clock, so that a resumed run agrees."""
        if self.seconds:
            return self.seconds * self.capacity.steps_per_second
        return self.steps or _USUAL_STEPS

    def remaining(self) -> float:
        return math.inf if self.deadline is None else -since(self.deadline)


def since(moment: float) -> float:
    """The seconds that have passed; with several processes, the same number in all."""
    return float(agreed(time.monotonic() - moment)[0])


class Pace:
    """Cuts a budget into blocks of steps. A budget in steps gives the same steps at any speed."""

    def __init__(self, budget: Budget, steps: int, share: float, seconds: float) -> None:
        """From this step and share of the budget on; a timed run has `seconds` for the rest."""
        self.budget, self.steps, self.reserve = budget, steps, 0.0
        self.first_share, self.step_seconds = share, math.inf
        self.seconds = seconds
        self.began = self.dispatched = time.monotonic()

    def left(self) -> float:
        return self.seconds - since(self.began)

    def rate(self) -> float:
        """The share of the budget that a second spends, with time kept for the last validation."""
        return (1 - self.first_share) / max(self.seconds - self.reserve, 1e-9)

    def share(self) -> float:
        if self.budget.steps:
            return self.steps / self.budget.steps
        return min(self.first_share + since(self.began) * self.rate(), 1.0)

    def plan(self, until: float, most: int) -> np.ndarray:
        """The share of the budget at each step of the next block; empty once `until` is reached."""
        self.dispatched = time.monotonic()
        most = int(np.clip(_BLOCK_SECONDS / self.step_seconds, 1, most))
        if self.budget.steps:
            count = min(most, round(until * self.budget.steps) - self.steps)
            return (self.steps + np.arange(count) + 0.5) / self.budget.steps
        if self.step_seconds == math.inf:
            return np.array([self.first_share or 1e-3])
        stride, now = self.step_seconds * self.rate(), self.share()
        count = min(most, round((until - now) / stride)) if stride else 0
        return now + stride * (np.arange(count) + 0.5)

    def advance(self, count: int) -> None:
        self.steps += count
        self.step_seconds = since(self.dispatched) / count
