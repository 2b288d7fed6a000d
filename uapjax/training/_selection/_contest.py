"""A network against the closed forms, within one budget."""

import dataclasses
import functools
import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from ..._errors import InputError
from ...models import PRESETS, Operator, Preset, build
from ...spaces import Pairs
from .._closed_forms._operators import MOST_WORK
from .._evaluation._evaluate import conformed, errors_on
from .._loop._options import Options
from .._loop._result import Candidate, Fit
from .._loop._resuming import planned
from .._loop._train import descend
from .._pairs._objective import Supervised, losses_on
from .._pairs._task import Supervision, task_on_pairs
from ._refit import Solver, refitted
from ._search import Search, good_enough

# A network stops early if its error is still this many times the closed form's. On data without
# noise, the annealing that is yet to come can lower it by nearly as much.
_GIVE_UP_RATIO = 10
# What a second of the budget allows the closed forms.
_WORK_PER_SECOND = 4e8
# How much longer than the search among closed forms their last fit takes; and the share of the
# budget up to which a network leaves that time.
_REFIT, _MOST_SPARED = 4, 0.08
# Symmetric copies fill a data set up to this size.
_SOLVED = 3000
# The fewest validation samples that can show a win.
_FEWEST = 5
# The fewest groups of them that give a standard error.
_FEWEST_GROUPS = 3
# Of this many validation samples, a closed form may miss the moving mesh in this share.
_MESHES, _MOST_MISSED = 32, 0.2


class Choice(NamedTuple):
    best: Candidate
    candidates: list[Candidate]
    training: Fit[Operator, float] | None
    """That of the network, if one was trained, whether or not it won."""
    before_refit: Operator | None = None
    """If the best has been fitted to the validation samples too, what it was without them."""


class Copies(NamedTuple):
    """The samples with any symmetric copies, which bases and solves need.

    A network transforms its own batches instead.
    """

    training: Pairs
    held_out: Pairs
    expand: Callable[[Pairs], Pairs]

    @classmethod
    def of(
        cls, count: int, training: Pairs, held_out: Pairs, how: Supervision, key: PRNGKeyArray
    ) -> Self:
        """`count` is that of all the samples."""
        if not how.augment:
            return cls(training, held_out, lambda pairs: pairs)
        copies, keys = int(np.clip(_SOLVED // count, 2, 8)), jax.random.split(key, 3)
        return cls(
            how.augment.expand(training, copies, keys[1]),
            how.augment.expand(held_out, 2, keys[2]),
            functools.partial(how.augment.expand, copies=copies, key=keys[0]),
        )


@dataclasses.dataclass(frozen=True, eq=False)
class Contest:
    """Errors are those on `held_out`, which is a part of `data` unless that is all for training."""

    data: Pairs
    training: Pairs
    held_out: Pairs
    how: Supervision
    options: Options
    key: PRNGKeyArray
    copies: Copies

    def network(self, name: str, start: Preset | Operator, give_up: float = math.inf) -> Choice:
        """Training stops early if the validation loss stays above `give_up`."""
        began, keys, copies = time.monotonic(), jax.random.split(self.key), self.copies
        start, steps = planned(start, self.options)
        options = self.options.with_key(keys[1])
        if not isinstance(start, Operator):
            start = build(start, copies.training, keys[0], steps)
        task, options = task_on_pairs(start, self.training, copies.held_out, self.how, options)
        task = dataclasses.replace(task, give_up=give_up, stages=task.stages if steps else ())
        result = descend(task, options)
        errors = errors_on(result.model, self.held_out)
        found = Candidate(name, result.model, errors, time.monotonic() - began, _note(result))
        return Choice(found, [found], result)

    def closed_form(self, names: Sequence[str], solver_for: Solver, rival: str | None) -> Choice:
        """The best of these, fitted again on all the data; unless the network `rival` is better."""
        budget, total = self.options.budget, self.options.budget.remaining()
        work = min(MOST_WORK, max(total, 1) * _WORK_PER_SECOND)
        search = Search(names, solver_for, self.copies.training, self.held_out, work)
        can_lose = rival is not None and len(self.held_out) >= _FEWEST
        found = search.beside_network(budget.seconds) if can_lose else search.on_all
        if not _follows_meshes(found.best.model, self.held_out):
            if rival:
                return self.network(rival, PRESETS[rival])
            raise InputError(
                f"The other inputs do not tell where the mesh moves, as {found.best.name!r} needs. "
                "Add the parameters of its shape, or use the 'attention' model."
            )
        refit_seconds, losers, trained = _REFIT * found.seconds, [], None
        spared = refit_seconds if refit_seconds < _MOST_SPARED * total else 0
        shorter = dataclasses.replace(self, options=self.options.sparing(spared))
        if rival and self._wants_network(found.best):
            losses = losses_on(self.copies.held_out, found.best.model, self.how.loss)
            if can_lose and shorter.options.budget.remaining() > 0:
                give_up = self._hopeless_loss(found.best.model, losses)
                network, losers, trained, _ = shorter.network(rival, PRESETS[rival], give_up)
                found = search.against(network.errors, found)
                gains = losses(found.best.model) - losses(network.model)
                # The closed form will see more samples, so a network must win clearly.
                if gains.mean() > 2 * _standard_error(gains, self.copies.held_out.groups):
                    return Choice(network, [*found.candidates, network], trained)
        best, candidates, _ = search.on_all  # a trial's model is never the result
        if budget.remaining() <= refit_seconds / 2:
            return Choice(best, candidates + losers, trained)
        last, on_all = refitted(
            best, self.data, self.training, self.held_out, self.copies.expand, work, solver_for
        )
        candidates = [last if own.name == last.name else own for own in candidates]
        return Choice(last, candidates + losers, trained, best.model if on_all else None)

    def _wants_network(self, best: Candidate) -> bool:
        is_asked_for = self.options.budget.given or self.options.learning_rate is not None
        return is_asked_for or not good_enough(best.model, best.errors)

    def _hopeless_loss(self, best: Operator, losses: Callable[[Operator], np.ndarray]) -> float:
        objective = Supervised.of(best, self.copies.held_out, self.how.loss)
        if objective.own:  # it may be negative, so that a multiple of it means nothing
            return math.inf
        return float(losses(best).mean()) * _GIVE_UP_RATIO**objective.loss.power


def _follows_meshes(model: Operator, data: Pairs) -> bool:
    """Whether a closed form predicts most of these meshes, if they move."""
    if all(mesh.points is not None for mesh in model.network.known_meshes):
        return True
    model = dataclasses.replace(model, seen=None)  # only the meshes are to be judged
    some = conformed(model, data.loaded(_MESHES))
    return bool(model.novelty_of(some).unusual.mean() <= _MOST_MISSED)


def _standard_error(values: np.ndarray, groups: np.ndarray | None) -> float:
    """That of their mean, where only whole groups are independent."""
    if groups is None or len(np.unique(groups)) < _FEWEST_GROUPS:
        groups = np.arange(len(values))
    totals = np.bincount(np.unique(groups, return_inverse=True)[1], values - values.mean())
    return float(np.sqrt(np.sum(totals**2) * len(totals) / (len(totals) - 1)) / len(values))


def _note(result: Fit[Operator, float]) -> str:
    remarks = [f"{result.steps} steps"]
    if result.stopped:
        remarks.append("stopped early")
    if result.diverged:
        remarks.append("diverged")
    return ", ".join(filter(None, [*remarks, result.model.network.summary]))
