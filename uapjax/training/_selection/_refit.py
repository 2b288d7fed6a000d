"""Fitting the chosen closed form to all the samples, with errors that are that model's own."""

import time
from collections.abc import Callable

import numpy as np

from ..._host import spread
from ...spaces import Pairs, each, together
from .._closed_forms._operators import ClosedForm, Solution, most_samples
from .._evaluation._errors import Errors
from .._evaluation._evaluate import errors_on, scored
from .._loop._budget import since
from .._loop._result import Candidate
from .._tuning._correction import ClosedCorrection

Solver = Callable[..., ClosedForm | ClosedCorrection]

# More samples almost always help, so a refit is dropped only if an error grows by this factor.
_WORSE = 1.5
# Errors below this share of the spread are rounding.
_ROUNDING = 1e-5


def refitted(
    best: Candidate,
    data: Pairs,
    training: Pairs,
    held_out: Pairs,
    expand: Callable[[Pairs], Pairs],
    work: float,
    solver_for: Solver = ClosedForm,
) -> tuple[Candidate, bool]:
    """The closed form tuned further, unless that is worse; and whether it has seen `held_out`.

    `expand` adds any symmetric copies after the pairs. If a solve cannot take all of `data`, more
    samples are of no use, and those held out stay so.
    """
    began, whole = time.monotonic(), expand(data)
    on_all = len(training) < len(data) == data.room and len(whole) <= most_samples(work)
    checked = _rows_of(held_out, whole[: len(data)]) if on_all else None
    solver = solver_for(whole if on_all else expand(training), work=work, checked=checked)
    solution = solver.linear() if best.name == "linear" else solver.kernel(refine=True)
    if checked is None:
        errors, note = errors_on(solution.model, held_out), solution.note
    else:
        errors = _left_out(solution, solver.given[checked])
        note = f"{solution.note}, refitted on all samples"
    if _is_worse(errors, best.errors):
        return best._replace(note=f"{best.note}, kept since its refit was worse"), False
    return Candidate(best.name, solution.model, errors, best.seconds + since(began), note), on_all


def _rows_of(held_out: Pairs, data: Pairs) -> np.ndarray:
    assert data.groups is not None
    assert held_out.groups is not None
    rows = np.flatnonzero(np.isin(data.groups, held_out.groups))
    return rows[spread(len(rows), len(held_out))]


def _left_out(solution: Solution, checked: Pairs) -> Errors:
    """The model's errors on pairs that it was fitted to, each as if its group had been left out."""
    model = solution.model
    inputs, targets = model.quantities()
    x = [own.fields(samples)[:] for own, (_, samples) in zip(inputs, checked.inputs, strict=True)]
    fields = each(model.run(together(x), model.domain.grid, model.codomain.grid))
    given = zip(targets, fields, solution.shifts, strict=True)
    with np.errstate(over="ignore"):
        outputs = [own.decode(field.astype(float) + shift) for own, field, shift in given]
    return scored(model, checked, model.codomain.give(outputs))


def _is_worse(new: Errors, old: Errors) -> bool:
    for name, before in old.by_quantity.items():
        after = new.by_quantity[name]
        errors = [
            (after.rmse, before.rmse),
            (after.relative_l2 or 0, before.relative_l2 or 0),
            (after.worst_over_spread or 0, before.worst_over_spread or 0),
        ]
        worst = after.worst_over_spread or after.over_spread
        is_rounding = worst is not None and worst < _ROUNDING
        if not is_rounding and not all(now <= _WORSE * then for now, then in errors):
            return True
    return False
