"""Which models `fit` tries, and which it keeps."""

import dataclasses
import functools
import math
import time
from typing import NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from ..._errors import InputError
from ...models import (
    ON_MESHES,
    ON_SHARED_MESHES,
    PRESETS,
    AbstractNetwork,
    Numbering,
    Operator,
    Preset,
    build,
    field_network,
    preset_name,
    shares_domain,
    spelled,
)
from ...spaces import Pairs
from .._closed_forms._operators import MOST_WORK, ClosedForm
from .._evaluation._evaluate import conformed, errors_on
from .._loop._budget import since
from .._loop._options import Options
from .._loop._result import Candidate, Fit
from .._loop._resuming import planned_steps
from .._loop._train import descend
from .._pairs._objective import Supervised, losses_on
from .._pairs._task import Supervision, task_on_pairs
from .._tuning._correction import ClosedCorrection, with_correction
from .._tuning._start import Start
from ._refit import Solver, refitted
from ._search import closed_forms, good_enough, is_far_ahead, is_promising, trial_size

Model = str | Preset | Operator | None

CLOSED_FORMS = ("linear", "kernel")
# A network stops early if its error is still this many times the closed form's. On data without
# noise, the annealing that is yet to come can lower it by nearly as much.
_GIVE_UP_RATIO = 10
# What a second of the budget allows the closed forms.
_WORK_PER_SECOND = 4e8
# How much longer than the search among closed forms their last fit takes.
_REFIT = 4
# With at most this many samples, fine-tuning cannot spare those that it held out.
_FEW_TUNED = 100
# A run has not overfitted if it ends within this share of its least validation loss.
_NEARLY = 0.05
_OF_NETWORKS = ("learning_rate", "log", "batch_size", "bfloat16")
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


def name_of(model: Model, data: Pairs) -> str | None:
    """The model's name as it is reported; None if the choice is open."""
    if isinstance(model, AbstractNetwork):
        raise InputError("Give the network its data first: `Operator.around(network, data)`.")
    if isinstance(model, eqx.Module) and not isinstance(model, Operator):
        raise InputError(
            f"`fit` trains an `Operator`, a preset or a name, not a {type(model).__name__}."
        )
    model = preset_name(model) or model
    if callable(model):
        return "your model"
    if model is not None and not isinstance(model, str):
        raise InputError(
            f"`model` is a name, a preset or an `Operator`, not a {type(model).__name__}. Inputs "
            "and targets go together, as in `ux.fit(ux.Pairs(x, y))`."
        )
    name = spelled(model) if model else "attention" if Numbering.of(data) is None else None
    if name not in (None, *CLOSED_FORMS, *PRESETS):
        raise InputError(f"Unknown model {model!r}; use {', '.join([*CLOSED_FORMS, *PRESETS])}.")
    if _on_meshes(data) and name not in (None, *ON_MESHES, *CLOSED_FORMS, *ON_SHARED_MESHES):
        raise InputError(
            f"Meshes need the model {' or '.join(ON_MESHES)}; or, if all samples share one, "
            f"{', '.join([*CLOSED_FORMS, *ON_SHARED_MESHES])}."
        )
    if name in CLOSED_FORMS:
        Numbering.required(data)
    return name


def default_network(data: Pairs) -> str:
    """The name of the network that `fit` tries on these pairs, unless it is given another."""
    if _on_meshes(data):
        return "attention"
    return field_network(data) if shares_domain(data) else "pca-net"


def _on_meshes(data: Pairs) -> bool:
    return any(space.mesh for space in data.domain.factors)


def choose(
    model: Model | Start,
    data: Pairs,
    training: Pairs,
    held_out: Pairs,
    how: Supervision,
    options: Options,
    key: PRNGKeyArray,
) -> Choice:
    """The best candidate, and all of them. A winning closed form is fitted again on `data`.

    Errors are those of the returned models on `held_out`, which is a part of `data` unless that is
    all for training.
    """
    solver_for: Solver = ClosedForm
    if isinstance(tuned := model, Start):
        model, how = tuned.model, dataclasses.replace(how, is_tuning=tuned.is_trained)
        if tuned.is_solved:
            solver_for = functools.partial(ClosedCorrection, model)
        elif tuned.is_blind:
            own_key = jax.random.fold_in(key, 2)
            model = with_correction(model, default_network(training), training, own_key)
    assert not isinstance(model, Start)
    name, plain, budget = name_of(model, data), training, options.budget
    on_meshes = _on_meshes(data)
    kind = default_network(data) if name is None else name
    if options.version == 1 and model is None:  # which had other defaults
        name = "mesh" if on_meshes else name
        kind = "spectral" if kind == "multilevel" else kind
    name = name or (kind if how.batches or (on_meshes and how.penalty) else None)
    reported, expand = held_out, lambda pairs: pairs
    if how.augment:  # a network transforms its own batches, but bases and solves need copies
        copies, keys = int(np.clip(_SOLVED // len(data), 2, 8)), jax.random.split(key, 3)
        expand = functools.partial(how.augment.expand, copies=copies, key=keys[0])
        training, held_out = map(how.augment.expand, (training, held_out), (copies, 2), keys[1:])

    def network(name: str, options: Options, give_up: float = math.inf) -> Choice:
        began, keys = time.monotonic(), jax.random.split(key)
        start = model if callable(model) else PRESETS[name]
        steps = planned_steps(start, options)
        start = start if isinstance(start, Operator) else build(start, training, keys[0], steps)
        task, options = task_on_pairs(start, plain, held_out, how, options.with_key(keys[1]))
        task = dataclasses.replace(task, give_up=give_up, stages=task.stages if steps else ())
        result = descend(task, options)
        errors = errors_on(result.model, reported)
        found = Candidate(name, result.model, errors, time.monotonic() - began, _note(result))
        return Choice(found, [found], result)

    if name is not None and name not in CLOSED_FORMS and solver_for is ClosedForm:
        choice = network(name, options)
        is_short_of_samples = how.is_tuning and len(plain) < len(data) <= _FEW_TUNED
        if (
            isinstance(model, Operator)
            and is_short_of_samples
            and not (budget.given or how.batches)
        ):
            return _tuned_on_all(choice, model, data, how, options.with_key(key))
        return choice
    if how.penalty is not None or (name and (how.loss or options.optimiser or how.batches)):
        raise InputError(
            "Closed forms take no penalty, loss, optimiser or batches; name a network."
        )
    if name and (given := [own for own in _OF_NETWORKS if getattr(options, own)]):
        option = given[0]
        flag = f"--{option.replace('_', '-')} (`{option}=` in Python)"
        raise InputError(
            f"This model is solved in closed form, so it takes no {flag}. Leave that "
            "out, or name a network."
        )
    began, total, trained = time.monotonic(), budget.remaining(), None
    work = min(MOST_WORK, max(total, 1) * _WORK_PER_SECOND)
    names = [own for own in CLOSED_FORMS if own == name] or CLOSED_FORMS
    search = lambda pairs: closed_forms(names, solver_for, pairs, reported, work)
    has_rival = name is None and len(reported) >= _FEWEST
    tried = trial_size(training, budget.seconds, work) if has_rival else None
    best, candidates = search(training.excerpt(tried) if tried else training)
    if tried and is_promising(best.errors):
        began, tried = time.monotonic(), None
        best, candidates = search(training)
    refit_seconds = _REFIT * since(began) * (training.room / tried if tried else 1)
    if not _follows_meshes(best.model, reported):
        if name is None:
            return network(kind, options)
        raise InputError(
            f"The other inputs do not tell where the mesh moves, as {name!r} needs. Add the "
            "parameters of its shape, or use the 'attention' model."
        )
    wants_network = budget.given or options.learning_rate is not None
    if name is None and (wants_network or not good_enough(best.model, best.errors)):
        losses = losses_on(held_out, best.model, how.loss)
        objective, to_beat = Supervised.of(best.model, held_out, how.loss), losses(best.model)
        give_up = float(to_beat.mean()) * _GIVE_UP_RATIO**objective.loss.power
        shorter = options.sparing(refit_seconds if refit_seconds < 0.08 * total else 0)
        if has_rival and shorter.budget.remaining() > 0:
            # A loss of the user's may be negative, so that a multiple of it means nothing.
            found, _, trained, _ = network(kind, shorter, math.inf if objective.own else give_up)
            if tried and not is_far_ahead(found.errors, best.errors):
                (best, candidates), tried = search(training), None
                to_beat = losses(best.model)
            candidates = [*(_on_some(own, tried) for own in candidates), found]
            gains = to_beat - losses(found.model)
            # The closed form will see more samples, so a network must win by two standard errors.
            if gains.mean() > 2 * _standard_error(gains, held_out.groups):
                return Choice(found, candidates, trained)
    if tried:  # a trial's model is never the result
        best, solved = search(training)
        candidates = solved + candidates[len(solved) :]
    if budget.remaining() <= refit_seconds / 2:
        return Choice(best, candidates, trained)
    last, on_all = refitted(best, data, plain, reported, expand, work, solver_for)
    candidates = [last if own.name == last.name else own for own in candidates]
    return Choice(last, candidates, trained, best.model if on_all else None)


def _on_some(candidate: Candidate, samples: int | None) -> Candidate:
    note = f"{candidate.note}, on {samples} samples" if samples else candidate.note
    return candidate._replace(note=note)


def _tuned_on_all(
    choice: Choice, start: Operator, data: Pairs, how: Supervision, options: Options
) -> Choice:
    """The same run again with the validation samples too, unless it needed them to stop early."""
    best, trained = choice.best, choice.training
    if trained is None or trained.diverged or not _ended_at_its_best(trained):
        return choice
    began = time.monotonic()
    quiet = dataclasses.replace(options, log=None, progress=None, checkpoints=None)
    model = descend(*task_on_pairs(start, data, data, how, quiet)).model
    seconds = best.seconds + time.monotonic() - began
    last = best._replace(
        model=model, seconds=seconds, note=f"{best.note}, then again on all samples"
    )
    return Choice(last, [last], trained, best.model)


def _ended_at_its_best(trained: Fit[Operator, float]) -> bool:
    """Or nearly so; and that best is better than where it began."""
    errors, best = [record.validation for record in trained.history], trained.validation
    return best in errors and (errors[-1] or 0) - best <= _NEARLY * abs(best)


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
