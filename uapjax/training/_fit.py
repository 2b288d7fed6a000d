import dataclasses
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Scalar

from .._errors import InputError
from .._random import host_generator
from ..models import Operator, is_preset
from ..spaces import Pairs
from ._evaluation._calibration import calibrate, calibration_pairs
from ._evaluation._errors import Errors
from ._evaluation._evaluate import baseline, check_observed, conformed, errors_on
from ._evaluation._trained_on import recorded
from ._loop._log import Log
from ._loop._options import Options
from ._loop._result import Candidate, Fit, HeldOut
from ._loop._resuming import as_read, resumed
from ._loop._train import warn_of_training
from ._pairs._batches import Batches
from ._pairs._losses import Loss
from ._pairs._own_loss import LossFunction
from ._pairs._symmetries import AbstractSymmetry, Augmentation
from ._pairs._task import Supervision
from ._selection._choice import CLOSED_FORMS, Model, choose, name_of
from ._selection._groups import grouped
from ._selection._holding import apart, hold_out
from ._selection._scales import suited
from ._selection._splitting import MOST_HELD_OUT, distinct, few_kinds, most_held_out, split
from ._tuning._matching import Match
from ._tuning._start import start_from

# A model is no better than the mean if it keeps this share of the mean's error.
_NO_BETTER = 0.95
# The most samples whose symmetric copies go into a summary of the inputs.
_SEEN = 1000


def fit(
    data: Pairs,
    model: Model = None,
    *,
    validation: float | Pairs | None = None,
    calibration: float = 0.0,
    symmetries: Sequence[AbstractSymmetry | str] = (),
    loss: Loss | LossFunction | None = None,
    penalty: Callable[[Operator], Scalar] | None = None,
    batches: Iterable[Mapping | Sequence] | None = None,
    **options: Any,
) -> Fit[Operator, Errors]:
    """Learn the operator that takes `data.x` to `data.y`.

    - `model`: a preset's name, a function `(data, key=...)` such as a preset with options bound,
      or an `Operator` to train further. By default closed-form models are tried first, then a
      network if it could do better, and validation chooses. A trained `Operator` of any kind is
      fine-tuned: `data` may have other units, another resolution and further quantities.
    - `validation`: the share of samples to hold out, or pairs of your own. By default 20% of the
      samples until that makes 50, then 5%. A group (see `Pairs`) is never split, and pairs of
      your own are not trained on.
    - `calibration`: a further share to hold out for error bands.
    - `symmetries`: such as `Transpose()` or "flip:0". They double the default steps.
    - `loss`: a `Loss`, or any function of one sample's prediction and target, in the data's units.
      By default it is relative L² for functions, and squared error for numbers.
    - `penalty`: a function of the model, added to the loss in training and in validation.
    - `batches`: a loader of (x, y) to train on. `data` is then a sample of it, for the spaces, the
      statistics and validation; the pairs held out are dropped from the batches.
    - `options`: `seconds`, `steps`, `key` and the other `Options`. With no budget, a network gets
      15 epochs, clipped to between 1,500 and 20,000 steps. Its batch is 4 or 8 fields, up to 32
      small ones if there are numbers among the inputs, or 64 or more vectors of coordinates.
    """
    settings = Options.of(options)
    if not isinstance(data, Pairs):
        raise InputError(
            f"`fit` takes pairs, as in `ux.fit(ux.Pairs(x, y))`, not a {type(data).__name__}."
        )
    if calibration and isinstance(model, Operator):
        raise InputError(
            "This model may have seen these samples, which would void its bands. Pass pairs that "
            "it has not seen to `ux.training.calibrate`."
        )
    symmetries = [symmetries] if isinstance(symmetries, str | AbstractSymmetry) else symmetries

    def learn(options: Options) -> Fit[Operator, Errors]:
        pairs = as_read(data, options)
        start: Model | Match = model
        if isinstance(model, Operator):
            start = Match.of(model, pairs)
            pairs = start.pairs(pairs)
        augment = Augmentation(symmetries, pairs) if symmetries else None
        how = Supervision(loss, penalty, augment)
        return _fit(pairs, start, validation, calibration, batches, how, options)

    return resumed(learn, settings)


def _fit(
    data: Pairs,
    start: Model | Match,
    validation: float | Pairs | None,
    calibration: float,
    batches: Iterable[Mapping | Sequence] | None,
    how: Supervision,
    options: Options,
) -> Fit[Operator, Errors]:
    keys, model = options.keys(2), start.outline if isinstance(start, Match) else start
    generator, is_old = host_generator(keys[0]), options.version == 1
    data, notes = _merged(data)
    check_observed(data)
    if isinstance(validation, Pairs) and len(validation) and not (is_old or few_kinds(data)):
        data, validation, said = apart(data, validation, model)
        notes += said
    data, said = grouped(data, symmetric=how.augment is not None and not is_old)
    data = _on_scales(how.augment.kept_linear(data) if how.augment else data, model)
    seen = how.augment.expand(data.loaded(_SEEN), 2, keys[0]) if how.augment else data
    data, calibrating = split(data, calibration, generator, "calibration")
    if calibration:
        calibration_pairs(calibrating, data.codebook)  # refuses too few before any training
    training, held_out = hold_out(data, validation, model, generator)
    if batches is not None:
        how = dataclasses.replace(how, batches=Batches.without(batches, held_out, calibrating))
    if not len(held_out):
        if model is None:
            raise InputError(
                "Choosing a model needs validation samples; name one, or hold some out."
            )
        notes.append("no samples were held out, so the errors below are on training samples")
        held_out = training[generator.permutation(len(training))[:MOST_HELD_OUT]]
    else:
        notes += said
    held_out = held_out.loaded(most_held_out(data) if validation is None else None)
    tuned = start_from(start, training) if isinstance(start, Match) and not is_old else None
    choice = choose(tuned or model, data, training, held_out, how, options, keys[1])
    best, candidates, trained, before_refit = choice
    if tuned and tuned.is_trained:
        errors = errors_on(tuned.model, held_out)
        candidates = [Candidate("at the start", tuned.model, errors, 0.0, "0 steps"), *candidates]
        notes += tuned.notes
        if isinstance(start, Match) and (count := start.count_trained_on(held_out)):
            notes.append(
                f"the starting model was trained on {count} of the validation "
                "samples, so the errors below are too small"
            )
    if options.log is not None and trained is None:
        Log(options.log, options.log_every).start()
        notes.append("no network was trained, so the log is empty")
    inputs, targets = best.model.quantities()
    record = recorded(
        data if before_refit else training,
        model.trained_on if isinstance(model, Operator) else None,
    )
    fitted = dataclasses.replace(best.model.having_seen(seen), trained_on=record)
    result = Fit(
        calibrate(fitted, calibrating) if calibration else fitted,
        best.errors,
        baseline(best.model, training, held_out),
        trained.history if trained else [],
        options.elapsed,
        diverged=bool(trained and trained.diverged and trained.model is best.model),
        name=best.name,
        baseline_name="the mean" if data.codebook is None else "one class",
        candidates=candidates,
        held_out=HeldOut(before_refit or best.model, conformed(best.model, held_out)),
        notes=notes + [own.scale_note for own in inputs + targets if own.scaling.scales],
    )
    warn_of_training(result, options, "Lower the learning rate.")
    if np.ptp(np.log10(data.weights)) <= 2:  # otherwise most samples were not meant to count
        _warn_if_no_better(result)
    return result


def _merged(data: Pairs) -> tuple[Pairs, list[str]]:
    """The pairs without copies, and what to say of that."""
    merged = distinct(data)
    if len(merged) < len(data):
        return merged, [
            f"merged or left out {len(data) - len(merged)} repeated or weightless samples"
        ]
    if kinds := few_kinds(data):
        return data, [f"only {kinds} distinct pairs: those held out have copies in training"]
    return data, []


def _on_scales(data: Pairs, model: Model) -> Pairs:
    """A function of the user's may count on the number of channels, and so may a trained model."""
    name = name_of(model, data)
    kinds = CLOSED_FORMS if name is None else ("linear",) if name == "linear" else ("kernel",)
    return suited(data, kinds, sizes=not callable(model) or is_preset(model))


def _warn_if_no_better(result: Fit[Operator, Errors]) -> None:
    found, mean = result.validation.by_quantity, result.baseline.by_quantity
    poor = [name for name in found if found[name].rmse > _NO_BETTER * mean[name].rmse > 0]
    if poor:
        which = "target" if len(found) == 1 else " and ".join(map(repr, poor))
        message = (
            f"The model is no better than predicting the mean {which} for every input. Train for "
            "longer, and check that inputs and targets are in the same order."
        )
        warnings.warn(message, stacklevel=5)
