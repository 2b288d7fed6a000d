import dataclasses
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import numpy as np
import optax
from jaxtyping import PRNGKeyArray, Scalar

from .._errors import InputError
from .._random import host_generator
from ..models import Operator
from ..spaces import Pairs
from ._evaluation._errors import Errors, calibrate, check_calibration, scored
from ._loop._budget import Budget, Seconds
from ._loop._checkpoints import Checkpoints
from ._loop._run import Record
from ._pairs._losses import Loss
from ._pairs._symmetries import AbstractSymmetry, Augmentation
from ._pairs._task import Batches, Recipe
from ._selection._choice import Candidate, Model, choose
from ._selection._splitting import MOST_HELD_OUT, default_share, distinct, few_kinds, split

_NO_BETTER, _FEW_STEPS = 0.95, 20


@dataclasses.dataclass(frozen=True)
class Fit:
    """A trained model, with its errors on held-out samples beside those of the mean target."""

    model: Operator
    name: str
    validation: Errors
    baseline: Errors
    candidates: list[Candidate] = dataclasses.field(repr=False)
    notes: list[str]
    history: list[Record] = dataclasses.field(repr=False)
    seconds: float
    diverged: bool

    def __str__(self) -> str:
        lines = [f"  {'the mean':<13}{self.baseline}"]
        for name, _, errors, seconds, note, _ in self.candidates:
            mark = "*" if name == self.name else " "
            lines.append(f"{mark} {name:<13}{errors}; {note}, {seconds:.1f} s")
        return "\n".join(
            [
                *self.notes,
                "validation errors:",
                *lines,
                f"fitted '{self.name}' in {self.seconds:.1f} s",
            ]
        )

    __repr__ = __str__


def fit(
    data: Pairs,
    model: Model = None,
    *,
    seconds: Seconds = None,
    steps: int | None = None,
    key: PRNGKeyArray | None = None,
    validation: float | Pairs | None = None,
    calibration: float = 0.0,
    symmetries: Sequence[AbstractSymmetry | str] = (),
    loss: Loss | None = None,
    optimiser: optax.GradientTransformation | None = None,
    batch_size: int | None = None,
    penalty: Callable[[Operator], Scalar] | None = None,
    progress: Callable[[Record], None] | None = None,
    batches: Iterable[Any] | None = None,
    checkpoints: Checkpoints | None = Checkpoints(),  # noqa: B008
    bfloat16: bool = False,
) -> Fit:
    """Learn the operator that takes `data.x` to `data.y`.

    - `model`: a preset's name, a function `(data, key=...)` such as a preset with options bound,
      or an `Operator` to train further. By default closed-form models are tried first, then a
      network if it could do better, and validation chooses.
    - `seconds` bounds the call, compilation included. `steps` makes it reproducible from `key`.
      With neither, a network gets 15 epochs, but from 1500 to 20,000 steps.
    - `validation`: the share of samples to hold out, or pairs of your own. By default a fifth up
      to 50 samples, and a twentieth of a large set.
    - `calibration`: a further share to hold out for error bands.
    - `symmetries`: such as `Transpose()` or "flip:0". They double the default steps.
    - `loss`: by default relative L² for functions, and squared error for numbers.
    - `optimiser`: any Optax optimiser; by default `soap()`.
    - `batch_size`: by default 4 or 8 for a network on fields, and 64 or more on coordinates.
    - `penalty`: a function of the model, added to the loss in training and in validation.
    - `progress`: called with each `Record`; a `ProgressBar` is one such function.
    - `batches`: a loader of (x, y) to train on. `data` is then a sample of it, for the spaces, the
      statistics and validation; the pairs held out are dropped from the batches.
    - `checkpoints`: where the run is saved and whether it resumes; None for no checkpoints.
    - `bfloat16`: train the network in that type, with float32 parameters.

    Batches are shared among all devices, and with `jax.distributed`, among all processes.
    """
    began, budget = time.monotonic(), Budget.of(steps, seconds)
    symmetries = [symmetries] if isinstance(symmetries, str) else symmetries
    augment = Augmentation(symmetries, data) if symmetries else None
    keys = jax.random.split(jax.random.key(0) if key is None else key)
    generator = host_generator(keys[0])
    if calibration and isinstance(model, Operator):
        raise InputError(
            "This model may have seen these samples, which would void its bands. Pass pairs that "
            "it has not seen to `ux.training.calibrate`."
        )
    given, data = len(data), distinct(data)
    notes = [f"merged or left out {given - len(data)} repeated or weightless samples"] * (
        given > len(data)
    )
    if given == len(data) and (kinds := few_kinds(data)):
        notes.append(f"only {kinds} distinct pairs: those held out have copies in training")
    data, calibrating = split(data, calibration, generator, "calibration")
    if calibration:
        check_calibration(data.codebook, len(calibrating))
    if isinstance(validation, Pairs):
        training, held_out = data, validation
    else:
        share = default_share(data) if validation is None else validation
        training, held_out = split(data, share, generator, "validation")
    stream = None if batches is None else Batches.without(batches, held_out, calibrating)
    if not len(held_out):
        if model is None:
            raise InputError(
                "Choosing a model needs validation samples; name one, or hold some out."
            )
        notes.append("no samples were held out, so the errors below are on training samples")
        held_out = training[generator.permutation(len(training))[:MOST_HELD_OUT]]
    held_out = held_out.loaded()
    recipe = Recipe(
        loss, optimiser, batch_size, penalty, augment, progress, checkpoints, bfloat16, stream
    )
    best, candidates = choose(model, data, training, held_out, recipe, budget, keys[1])
    trained = next((c.training for c in candidates if c.training), None)
    result = Fit(
        calibrate(best.model, calibrating) if calibration else best.model,
        best.name,
        best.errors,
        scored(best.model, held_out, _mean(training.loaded(), held_out)),
        candidates,
        notes=notes,
        history=trained.history if trained else [],
        seconds=time.monotonic() - began,
        diverged=bool(best.training and best.training.diverged),
    )
    if best.training:
        best.training.warn()
    _warn(result, timed=seconds is not None, weighted=np.ptp(np.log10(data.weights)) > 2)
    return result


def _mean(training: Pairs, held_out: Pairs) -> np.ndarray:
    """The mean target: a function, or a constant if each sample has its own nodes."""
    same = training.codomain.shape == held_out.codomain.shape or training.codebook
    y, axes = (training if same else held_out).y, (0, 1) if training.codomain.mesh else (0,)
    total, count = np.nansum(y, axes, dtype=float), np.sum(~np.isnan(y), axes)
    return np.where(count > 0, total / np.maximum(count, 1), total.sum() / count.sum())


def _warn(result: Fit, timed: bool, weighted: bool) -> None:
    if timed and result.history and result.history[-1].steps < _FEW_STEPS:
        message = "Starting and compiling left almost no time to train; allow more seconds."
        warnings.warn(message, stacklevel=3)
    if not weighted and result.validation.rmse > _NO_BETTER * result.baseline.rmse > 0:
        message = (
            "The model is no better than predicting the mean target for every input. Train for "
            "longer, and check that inputs and targets are in the same order."
        )
        warnings.warn(message, stacklevel=3)
