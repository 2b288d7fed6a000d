"""Which models `fit` tries, and which it keeps."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from ..._errors import InputError
from ...models import AbstractNetwork, Operator
from ...models._spectral import shares_domain
from ...spaces import Pairs
from .._closed_forms._operators import MOST_WORK, ClosedForm
from .._evaluation._errors import Errors, evaluate
from .._loop._budget import Budget, since
from .._loop._run import Trained
from .._loop._stages import for_budget
from .._pairs._objective import Supervised, losses_on
from .._pairs._task import PRESETS, Recipe, build, spelled

Model = str | Callable[..., Operator] | Operator | None

_CLOSED = ("linear", "kernel")
# A closed form this accurate, relative to the targets' deviation, ends the search by default.
_GOOD_ENOUGH = 0.005
# A network stops early if its error is still this many times the closed form's.
_HOPELESS = 5
# What a second of the budget allows the closed forms; and how much longer their last fit takes.
_WORK_PER_SECOND, _REFIT = 4e8, 4
# Symmetric copies fill a data set up to this size; and the fewest samples that can show a win.
_SOLVED, _FEWEST = 3000, 5


class Candidate(NamedTuple):
    name: str
    model: Operator
    errors: Errors
    seconds: float
    note: str
    training: Trained | None = None


def choose(
    model: Model,
    data: Pairs,
    training: Pairs,
    held_out: Pairs,
    recipe: Recipe,
    budget: Budget,
    key: PRNGKeyArray,
) -> tuple[Candidate, list[Candidate]]:
    """The best candidate, and all of them. A winning closed form is fitted again on `data`."""
    name, plain = _name(model, data), training
    kind = "spectral" if shares_domain(data) else "pca-net"
    name = name or (kind if recipe.batches else None)
    if recipe.augment:  # a network transforms its own batches, but bases and solves need copies
        copies, keys = int(np.clip(_SOLVED // len(data), 2, 8)), jax.random.split(key, 3)
        data, training, held_out = map(
            recipe.augment.expand, (data, training, held_out), (copies, copies, 2), keys
        )

    def network(name: str, budget: Budget, give_up: float = np.inf) -> Candidate:
        began, keys = time.monotonic(), jax.random.split(key)
        preset: Any = model if callable(model) else PRESETS[name]
        sized = for_budget(preset, budget)
        start = preset if isinstance(preset, Operator) else build(sized, training, keys[0])
        refine = sized is not preset and not recipe.loss
        trained = recipe.train(start, plain, held_out, budget, keys[1], give_up, refine)
        steps = trained.history[-1].steps if trained.history else 0
        note = (
            f"{steps} steps" + ", stopped early" * trained.stopped + ", diverged" * trained.diverged
        )
        note += (
            f", hidden grid {hidden}"
            if (hidden := getattr(trained.model.network, "hidden", None))
            else ""
        )
        errors = evaluate(trained.model, held_out)
        return Candidate(name, trained.model, errors, time.monotonic() - began, note, trained)

    if name is not None and name not in _CLOSED:
        only = network(name, budget)
        return only, [only]
    if recipe.penalty is not None or (name and (recipe.loss or recipe.optimiser or recipe.batches)):
        raise InputError(
            "Closed forms take no penalty, loss, optimiser or batches; name a network."
        )
    began, total = time.monotonic(), budget.remaining()
    work = min(MOST_WORK, max(total, 1) * _WORK_PER_SECOND)
    best, candidates = _closed_forms([name] if name else _CLOSED, training, held_out, work)
    refit_seconds = _REFIT * since(began)
    spread = float(np.sqrt(np.mean(np.square(best.model.target_scaling.deviation))))
    if name is None and (budget != Budget() or best.errors.rmse > _GOOD_ENOUGH * spread):
        losses = losses_on(held_out, best.model, recipe.loss)
        power = Supervised.of(best.model, held_out, recipe.loss).loss.power
        to_beat = losses(best.model)
        shorter = budget.less(refit_seconds if refit_seconds < 0.08 * total else 0)
        if len(held_out) >= _FEWEST and shorter.remaining() > 0:
            candidates.append(network(kind, shorter, float(to_beat.mean()) * _HOPELESS**power))
            gains = to_beat - losses(candidates[-1].model)
            # The closed form will see more samples, so a network must win by two standard errors.
            if gains.mean() > 2 * gains.std(ddof=1) / np.sqrt(len(gains)):
                return candidates[-1], candidates
    if budget.remaining() > refit_seconds / 2:
        solver = ClosedForm(data, work=work)
        solution = solver.linear() if best.name == "linear" else solver.kernel(refine=True)
        best = best._replace(model=solution.model)
    return best, candidates


def _name(model: Model, data: Pairs) -> str | None:
    if isinstance(model, AbstractNetwork):
        raise InputError("Give the network its data first: `Operator.around(network, data)`.")
    if callable(model):
        return "your model"
    name = spelled(model) if model else "mesh" if data.domain.mesh else None
    if name not in (None, *_CLOSED, *PRESETS):
        raise InputError(f"Unknown model {model!r}; use {', '.join([*_CLOSED, *PRESETS])}.")
    if data.domain.mesh and name != "mesh":
        raise InputError("Samples with their own nodes need the 'mesh' model.")
    return name


def _closed_forms(
    names: Sequence[str], training: Pairs, held_out: Pairs, work: float
) -> tuple[Candidate, list[Candidate]]:
    """The best by leave-one-out error, which is less noisy than a small validation set."""
    began, solver, candidates, scores = time.monotonic(), ClosedForm(training, work=work), [], []
    for name in names:
        model, score, note = solver.linear() if name == "linear" else solver.kernel()
        errors = evaluate(model, held_out)
        candidates.append(Candidate(name, model, errors, time.monotonic() - began, note))
        began, scores = time.monotonic(), [*scores, score]
    return candidates[int(np.argmin(scores))], candidates
