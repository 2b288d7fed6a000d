"""The search among closed forms: on how many samples, and whether its winner is good enough."""

import dataclasses
import functools
import math
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._host import product, spread
from ...models import Operator
from ...spaces import Pairs
from .._evaluation._errors import Errors
from .._evaluation._evaluate import errors_on
from .._loop._budget import since
from .._loop._result import Candidate
from ._refit import Solver

# A closed form this accurate on every target, over its deviation, ends the search by default.
_GOOD_ENOUGH = 0.005
# And only if no channel keeps more than this share of the error of predicting the mean target.
_WORST_CHANNEL = 0.02
# A trial takes this many of the samples' values for each second of the budget, which costs about
# a fortieth of it; but no fewer samples than this.
_VALUES_PER_SECOND, _FEWEST_TRIED = 100_000, 256
# Starting and compiling take most of a shorter budget, so the closed forms will be needed.
_SECONDS_FOR_A_NETWORK = 15
# A trial is promising if it keeps at most this share of the error of predicting the mean target.
_PROMISING = 0.1
# A network is far ahead of a trial if its error is this many times smaller.
_FAR = 1.5
# Of at most so many inputs, so many are written in terms of the others. They are nearly spanned
# if no more than this share of them is left.
_MOST_SPANNING, _SPANNED, _NEARLY_SPANNED = 2048, 16, 0.03
_ROUNDING = 1e-12


class Found(NamedTuple):
    """The closed forms on all the training samples or, for a trial, on some."""

    best: Candidate
    candidates: list[Candidate]
    seconds: float
    """What the search takes on all the samples; for a trial, an estimate."""


@dataclasses.dataclass(frozen=True, eq=False)
class Search:
    names: Sequence[str]
    solver_for: Solver
    training: Pairs
    held_out: Pairs
    work: float

    @functools.cached_property
    def on_all(self) -> Found:
        return self._on(self.training)

    def beside_network(self, seconds: float | None) -> Found:
        """Only a trial, if that leaves more of these seconds to a network that is likely to win."""
        if count := trial_size(self.training, seconds, self.work):
            trial = self._on(self.training.excerpt(count))
            if not _is_promising(trial.best.errors):
                marked = lambda own: own._replace(note=f"{own.note}, on {count} samples")
                estimate = trial.seconds * self.training.room / count
                return Found(trial.best, [*map(marked, trial.candidates)], estimate)
        return self.on_all

    def against(self, network: Errors, found: Found) -> Found:
        """What a network must beat: a trial, only if all the samples would hardly catch up."""
        errors = found.best.errors.by_quantity.items()
        is_far_ahead = all(_FAR * network.by_quantity[n].rmse <= own.rmse for n, own in errors)
        return found if is_far_ahead else self.on_all

    def _on(self, pairs: Pairs) -> Found:
        began = time.monotonic()
        best, candidates = closed_forms(
            self.names, self.solver_for, pairs, self.held_out, self.work
        )
        return Found(best, candidates, since(began))


def trial_size(training: Pairs, seconds: float | None, work: float) -> int | None:
    """The samples to try closed forms on first, if all would take too much of a network's time."""
    if seconds is None or seconds < _SECONDS_FOR_A_NETWORK:
        return None
    values = sum(math.prod(array.shape[1:]) for _, array in training.inputs + training.targets)
    count = max(int(seconds * _VALUES_PER_SECOND / values), _FEWEST_TRIED)
    is_cheaper = 2 * count <= training.room and count**3 <= work
    return count if is_cheaper and not _span_their_space(training) else None


def _span_their_space(training: Pairs) -> bool:
    """Whether some inputs are nearly combinations of the others.

    Then all the samples may give a linear map exactly, however badly fewer of them do.
    """
    columns = []
    for fields in training.input_fields(_MOST_SPANNING):
        rows = np.reshape(fields, (len(fields), -1))
        columns.append(rows[:, spread(rows.shape[1], 2 * len(rows))])
    rows = np.nan_to_num(np.concatenate(columns, axis=1)).astype(float)
    order = np.random.default_rng(0).permutation(len(rows))
    some, others = np.split(rows[order] - rows[order[_SPANNED:]].mean(axis=0), [_SPANNED])
    gram = product(others, others.T)
    gram += (_ROUNDING * np.trace(gram) or 1) * np.eye(len(gram))
    rest = some - np.linalg.solve(gram, others @ some.T).T @ others
    return bool(np.linalg.norm(rest) <= _NEARLY_SPANNED * np.linalg.norm(some))


def _is_promising(trial: Errors) -> bool:
    return any((own.over_spread or 0) <= _PROMISING for own in trial.by_quantity.values())


def good_enough(model: Operator, errors: Errors) -> bool:
    for quantity in model.quantities()[1]:
        for name, channels in quantity.space.parts.items():
            own, scaling = errors.by_quantity[name], quantity.scaling
            if scaling.scales:
                error, deviation = own.relative_l2 or 0, 1
            else:
                error, deviation = (
                    own.rmse,
                    np.sqrt(np.mean(np.square(scaling.deviation[channels]))),
                )
            if (
                error > _GOOD_ENOUGH * deviation > 0
                or (own.worst_over_spread or 0) > _WORST_CHANNEL
            ):
                return False
    return True


def closed_forms(
    names: Sequence[str], solver_for: Solver, training: Pairs, held_out: Pairs, work: float
) -> tuple[Candidate, list[Candidate]]:
    """The best by leave-one-out error, which is less noisy than a small validation set."""
    began, solver, candidates, scores = time.monotonic(), solver_for(training, work=work), [], []
    for name in names:
        model, score, note, _ = solver.linear() if name == "linear" else solver.kernel()
        errors = errors_on(model, held_out)
        candidates.append(Candidate(name, model, errors, time.monotonic() - began, note))
        began, scores = time.monotonic(), [*scores, score]
    return candidates[int(np.argmin(scores))], candidates
