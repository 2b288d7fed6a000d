"""The validation samples of `fit`: none is trained on, in this run or by its starting model."""

import numpy as np

from ..._errors import InputError
from ...models import Operator
from ...spaces import Pairs
from .._evaluation._evaluate import conformed
from .._evaluation._trained_on import shared, trained_on, unseen
from ._groups import near
from ._splitting import default_share, split

# Leaving out more than this share of the training pairs would make it another task.
_MOST_LEFT_OUT = 0.5


def apart(data: Pairs, validation: Pairs, model: object) -> tuple[Pairs, Pairs, list[str]]:
    """The pairs to train on and the user's pairs to validate on, with none in both."""
    notes, given = [], len(validation)
    if isinstance(model, Operator):
        validation = unseen(model, conformed(model, validation), "validate")
    if len(validation) < given:
        notes.append(f"left out {given - len(validation)} validation pairs that were trained on")
    both = shared(data, validation)
    if both.all():
        raise InputError(
            "Every training pair is among the `validation` pairs, so their errors would say "
            "nothing of new inputs. Give other pairs, a share, or 0 for errors on training samples."
        )
    if both.any():
        notes.append(f"left out {both.sum()} training pairs that are validation pairs too")
        data = data[~both]
    repeats = near(data, validation)
    if repeats.mean() > _MOST_LEFT_OUT:
        raise InputError(
            f"{repeats.sum()} of the {len(data)} training inputs are near-duplicates of "
            "`validation` inputs, as repeats of one subject are, so the errors there would be too "
            "small. Split by subject, or leave out `validation`. If the samples are independent, "
            "give the training pairs `groups=np.arange(n)`."
        )
    if repeats.any():
        notes.append(f"left out {repeats.sum()} near-duplicates of validation inputs")
        data = data[~repeats]
    return data, validation, notes


def hold_out(
    data: Pairs, validation: float | Pairs | None, model: object, generator: np.random.Generator
) -> tuple[Pairs, Pairs]:
    """The training pairs and the validation pairs."""
    if isinstance(validation, Pairs):
        groups = np.arange(len(validation)) if validation.groups is None else validation.groups
        return data, validation.replace(groups=groups)
    share = default_share(data) if validation is None else validation
    seen = trained_on(model, data) if isinstance(model, Operator) else None
    return split(data, share, generator, last=seen)
