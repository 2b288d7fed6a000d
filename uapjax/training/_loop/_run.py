"""A run in progress: it validates at set points, keeps the best model, and saves itself."""

import dataclasses
import math
import signal
import time
import warnings
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, PyTree

from ..._errors import InputError
from ..._frozen import split_parameters
from ..._host import agreed
from ..._signals import stop
from ._blocks import Runner
from ._budget import Budget, Pace, since
from ._checkpoints import Saved, Store
from ._feeds import Feed
from ._log import Entry, Log
from ._preemption import preempted
from ._stages import Stage
from ._step import State
from ._task import Task

# The shares of the budget at which the model is validated; annealing makes the late ones matter.
_CHECKS = (0.1, 0.2, 0.4, 0.6, 0.8, 0.9, 0.95, 1.0)
# From this share on, a run may be given up, or be found stuck.
_EARLY_STOP_FRACTION = 0.4
_LAST_REFINED = 0.8
# A timed run moves to a finer stage only with this many times the compilation's seconds left.
_WORTH_COMPILING = 5
# It validates again only after training for this many times as long as that takes.
_WORTH_VALIDATING = 8
# A loss has levelled off when it keeps this share of itself from one validation to the next.
_LEVEL = 0.8
# A model with this many times the baseline's error replaces none from an earlier lesson.
_FAILED = 10


class Record(NamedTuple):
    """Where training stands. `validation` is None between validations."""

    steps: int
    progress: float
    seconds: float
    loss: float
    validation: float | None


Ending = Literal["finished", "diverged", "stopped"]


def with_parameters(model: PyTree, arrays: list[np.ndarray]) -> PyTree:
    parameters, rest = split_parameters(model)
    return eqx.combine(jax.tree.structure(parameters).unflatten(jax.device_put(arrays)), rest)


@dataclasses.dataclass
class Position:
    """All that a checkpoint holds beside arrays. `total` sums the losses since the last check."""

    least: float
    steps: int = 0
    share: float = 0.0
    seconds: float = 0.0
    check: int = 0
    total: float = 0.0
    stage: int = 0
    best_stage: int = 0
    history: list[Record] = dataclasses.field(default_factory=list)
    lesson: dict[str, float] = dataclasses.field(default_factory=dict)
    outdated: bool = False
    """Whether the best model is from before this lesson, and so gives way to the next."""


@dataclasses.dataclass
class Run:
    stages: list[Stage]
    ready: Callable[[int, Mapping[str, float], int], tuple[Runner, Feed, float]]
    runner: Runner
    feed: Feed
    store: Store | None
    progress: Callable[[Record], None] | None
    log: Log
    budget: Budget
    began: float
    best: PyTree
    at: Position

    def arrays(self) -> list[Array]:
        return jax.tree.leaves((split_parameters(self.best)[0], self.runner.state))

    def snapshot(self) -> Saved:
        return Saved([np.array(a) for a in self.arrays()], dataclasses.asdict(self.at))

    def resume(self) -> None:
        self.compile_seconds = since(self.began)
        if saved := self.store and self.store.restore(self.arrays()):
            count = len(jax.tree.leaves(split_parameters(self.best)[0]))
            self.at = Position(**saved.position)
            self.best = with_parameters(self.stages[self.at.best_stage].model, saved.arrays[:count])
            if self.at.stage or self.at.lesson:
                self.runner, self.feed, _ = self.ready(self.at.stage, self.at.lesson, 0)
            self.runner.restore(saved.arrays[count:])
            self.at.history = [Record(*record) for record in self.at.history]
            self.began -= self.at.seconds
        most, fewest = agreed(self.at.steps)[0], -agreed(-self.at.steps)[0]
        if most != fewest:
            raise InputError("The processes see different checkpoints; use a folder they share.")
        at, self.saved = self.at, time.monotonic()
        self.log.start(at.steps, self.validated_steps())
        if not at.steps:
            self.log.write(self.where() | {"validation": at.least})
        seconds = self.budget.remaining() * max(1 - at.share, 1e-9)
        self.pace = Pace(self.budget, at.steps, at.share, seconds)

    def through_checks(
        self,
        validated: Callable[[PyTree, State], tuple[PyTree, float]],
        task: Task,
        signals: list[int],
    ) -> Ending:
        at = self.at
        for number in range(at.check, len(_CHECKS)):
            at.check, check = number, _CHECKS[number]
            if not self.until(check, signals):
                return "diverged"
            if at.steps == self.validated_steps() or self.is_too_soon(check, task):
                continue
            checked = time.monotonic()
            current, error = validated(self.stages[at.stage].model, self.runner.state)
            at.history.append(self.report(error))
            if check == 1:
                self.log.flush(self.where())
            self.log.write(self.where() | {"validation": error})
            at.total, self.pace.reserve = 0.0, since(checked)
            if not math.isfinite(error):
                return "diverged"
            if error < at.least or (at.outdated and error < _FAILED * task.baseline):
                self.best, at.least, at.best_stage, at.outdated = current, error, at.stage, False
            if _EARLY_STOP_FRACTION <= check < 1 and at.least > task.give_up:
                return "stopped"
            if check <= _LAST_REFINED:
                self.revise(current, task)
            self.keep(signals)
        if (self.budget.steps or math.inf) > at.steps and self.feed(at.steps).steps <= 0:
            message = f"The batches ran out after {at.steps} steps; pass an iterable that restarts."
            warnings.warn(message, stacklevel=2)
        return "finished"

    def is_too_soon(self, check: float, task: Task) -> bool:
        """Whether a timed run has trained too little since its last validation to pay for more."""
        is_needed = check == 1 or (
            task.curriculum and _EARLY_STOP_FRACTION <= check <= _LAST_REFINED
        )
        if self.budget.steps or is_needed or not self.at.history:
            return False
        trained = agreed(self.at.seconds - self.at.history[-1].seconds)[0] - self.pace.reserve
        return bool(trained < _WORTH_VALIDATING * self.pace.reserve)

    def until(self, share: float, signals: list[int]) -> bool:
        """Train up to a share of the budget. False if the loss stops being finite."""
        at, pace = self.at, self.pace
        while (block := self.feed(at.steps)).steps > 0:
            most = self.log.steps_allowed(at.steps, block.steps)
            if not (shares := pace.plan(share, most)).size:
                break
            if not math.isfinite(loss := self.runner.advance(block, shares, at.steps)):
                return False
            pace.advance(shares.size)
            at.steps, at.share, at.total = pace.steps, pace.share(), at.total + loss * shares.size
            at.seconds = time.monotonic() - self.began
            self.log.trained(self.where(), loss, shares.size)
            self.report(None)
            self.keep(signals)
        return True

    def revise(self, model: PyTree, task: Task) -> None:
        """Move to another stage or lesson if that is called for, and there is time to compile."""
        at = self.at
        stage, lesson = at.stage, at.lesson
        if self.pace.left() <= _WORTH_COMPILING * self.compile_seconds:
            return
        if stage < len(self.stages) - 1:
            stage = self.stage_for(task.gauge(model) if task.gauge else at.history[-1].loss)
        if task.curriculum and _CHECKS[at.check] >= _EARLY_STOP_FRACTION:
            lesson = dict(task.curriculum.revised(model, lesson))
        if (stage, lesson) != (at.stage, at.lesson):
            arrays = [np.array(a) for a in jax.tree.leaves(self.runner.state)]
            self.runner, self.feed, _ = self.ready(stage, lesson, at.steps)
            at.outdated = at.outdated or lesson != at.lesson
            at.stage, at.lesson = stage, lesson
            self.runner.restore(arrays)
            self.pace = Pace(self.budget, at.steps, at.share, self.pace.left())

    def stage_for(self, loss: float) -> int:
        """The finest stage that this loss calls for, and no coarser than the present one."""
        at = self.at
        level = any(at.history[-1].loss > _LEVEL * record.loss for record in at.history[-2:-1])
        stuck = loss if level and _CHECKS[at.check] >= _EARLY_STOP_FRACTION else 0
        called = (i for i, s in enumerate(self.stages) if loss < s.below or stuck > s.above)
        return max(at.stage, *called)

    def validated_steps(self) -> int:
        return self.at.history[-1].steps if self.at.history else 0

    def where(self) -> Entry:
        return {"step": self.at.steps, "progress": self.at.share, "seconds": self.at.seconds}

    def report(self, validation: float | None) -> Record:
        at = self.at
        loss = at.total / (at.steps - self.validated_steps())
        record = Record(at.steps, at.share, at.seconds, loss, validation)
        if self.progress:
            self.progress(record)
        return record

    def keep(self, signals: list[int]) -> None:
        """Save if that is due, and stop if any process had a signal."""
        caught = signal.SIGTERM if preempted() else 0
        number, waited = agreed(signals[0] if signals else caught, time.monotonic() - self.saved)
        note = f"Stopped at step {self.at.steps}."
        every = self.store.options.every if self.store else math.inf
        # A checkpoint in a timed run's last moments would cost more than it could save.
        if self.store and (number or (waited > every and self.budget.remaining() > every / 6)):
            if self.store.save(self.at.steps, self.snapshot()):
                note += f" {self.store.note}"
            self.saved = time.monotonic()
        if number:
            stop(int(number), note)
