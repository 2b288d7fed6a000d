"""Recognising the pairs that a model was trained on, also in another precision or padding."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool

from ..._errors import InputError
from ..._host import Samples, fingerprinting, measured
from ...models import Operator, TrainingPairs
from ...spaces import Pairs
from .._selection._hashes import Hashes
from .._selection._splitting import DISCRETE

# Pairs that cannot be told one by one are put up with up to this share.
_NEGLIGIBLE = 0.02
_SURVEYED = 256


def recorded(data: Pairs, before: TrainingPairs | None = None) -> TrainingPairs | None:
    """These pairs and those `before`, unless they are of so few kinds that all recur."""
    wide = _is_wide(data) if before is None else before.wide
    hashes, kinds = _hashes(data, wide), lambda hashes: len(np.unique(hashes))
    if kinds(hashes[:_SURVEYED]) < DISCRETE and kinds(hashes) < min(DISCRETE, len(data)):
        return before
    return TrainingPairs.of(hashes, before, wide)


def trained_on(model: Operator, data: Pairs) -> Bool[np.ndarray, " samples"]:
    """Which `conformed` pairs the model is known to have been trained on."""
    record = model.trained_on
    return np.zeros(len(data), bool) if record is None else record.holds(_hashes(data, record.wide))


def count_trained_on(model: Operator, data: Pairs) -> int:
    record = model.trained_on
    return 0 if record is None else record.count(_hashes(data, record.wide))


def unseen(model: Operator, data: Pairs, purpose: str) -> Pairs:
    """`conformed` pairs without those that were trained on, or a refusal if that cannot be."""
    if model.trained_on is None:
        return data
    hashes = _hashes(data, model.trained_on.wide)
    known, count = model.trained_on.holds(hashes), model.trained_on.count(hashes)
    if known.all() or count - known.sum() > _NEGLIGIBLE * len(data):
        raise InputError(
            f"The model was trained on {'' if known.all() else 'about '}{count} of these "
            f"{len(data)} pairs, so its errors there are too small to {purpose} on. Give pairs "
            "that it has not seen."
        )
    return data[~known] if known.any() else data


def shared(data: Pairs, others: Pairs) -> Bool[np.ndarray, " samples"]:
    """Which of the pairs are among the others."""
    if data.codebook is not None and others.words is not None:
        others = others.replace(y=data.codebook.encode(others.words))
    others = others.conformed(data.domain, data.codomain)
    wide = _is_wide(data)
    return np.isin(_hashes(data, wide), _hashes(others, wide))


def _is_wide(data: Pairs) -> bool:
    sides = data.loaded(_SURVEYED).quantities
    return any(quantity.scaling.needs_float64() for side in sides for quantity in side)


def _hashes(data: Pairs, wide: bool) -> Hashes:
    return fingerprints([samples for _, samples in data.inputs + data.targets], wide)


def fingerprints(arrays: Sequence[Samples], wide: bool = False) -> Hashes:
    """A hash of each sample of these arrays, the same in float32 and float64 unless `wide`."""
    total = np.zeros(len(arrays[0]), np.uint64)
    for place, samples in enumerate(arrays):
        total += measured(samples, fingerprinting(place, wide))
    return total
