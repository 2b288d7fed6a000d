"""Which models `fit` tries, and which it keeps."""

import dataclasses
import functools
import time

import equinox as eqx
import jax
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
    field_network,
    preset_name,
    shares_domain,
    spelled,
)
from ...spaces import Pairs
from .._closed_forms._operators import ClosedForm
from .._loop._options import Options
from .._loop._result import Fit
from .._loop._train import descend
from .._pairs._task import Supervision, task_on_pairs
from .._tuning._correction import ClosedCorrection, with_correction
from .._tuning._start import Start
from ._contest import Choice, Contest, Copies
from ._refit import Solver

Model = str | Preset | Operator | None

CLOSED_FORMS = ("linear", "kernel")
# With at most this many samples, fine-tuning cannot spare those that it held out.
_FEW_TUNED = 100
# A run has not overfitted if it ends within this share of its least validation loss.
_NEARLY = 0.05
_OF_NETWORKS = ("learning_rate", "log", "batch_size", "bfloat16")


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
    name, kind = _names(model, data, how, options)
    copies = Copies.of(len(data), training, held_out, how, key)
    contest = Contest(data, training, held_out, how, options, key, copies)
    if name is None or name in CLOSED_FORMS or solver_for is not ClosedForm:
        _check_closed_form(name, how, options)
        names = [own for own in CLOSED_FORMS if own == name] or CLOSED_FORMS
        return contest.closed_form(names, solver_for, rival=None if name else kind)
    choice = contest.network(name, model if callable(model) else PRESETS[name])
    is_short_of_samples = how.is_tuning and len(training) < len(data) <= _FEW_TUNED
    is_repeatable = not (options.budget.given or how.batches)
    if isinstance(model, Operator) and is_short_of_samples and is_repeatable:
        return _tuned_on_all(choice, model, data, how, options.with_key(key))
    return choice


def _names(model: Model, data: Pairs, how: Supervision, options: Options) -> tuple[str | None, str]:
    """That of the model to fit, or None if the choice is open; and that of the network to try."""
    name, on_meshes = name_of(model, data), _on_meshes(data)
    kind = name or default_network(data)
    if options.version == 1 and model is None:  # which had other defaults
        name = "mesh" if on_meshes else name
        kind = "spectral" if kind == "multilevel" else kind
    needs_network = how.batches or (on_meshes and how.penalty)
    return name or (kind if needs_network else None), kind


def _check_closed_form(name: str | None, how: Supervision, options: Options) -> None:
    """Refuse what a closed form would ignore. With no `name`, a network may yet use it."""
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
