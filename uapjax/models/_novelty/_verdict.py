"""Which inputs are unusual, and when they are too far from the training data to be answered."""

import dataclasses
import warnings
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float

from ..._errors import InputError
from ..._host import Samples, parts
from ...spaces import Domain, Grid, Quantity
from ._seen import KINDS, RANGE, USUAL, Seen
from ._sketch import Sketch, extremes

# Refused: most scores above the first, or any value this many times past the range's limit.
_GROSS, _FAR_OUT = 2.0, 10.0
# Also refused: this share of the inputs with values too large, if they are at least this many.
_TOO_MANY, _SEVERAL = 1 / 3, 8
# And several different inputs that are all under this share of the median size.
_SHRUNK = 0.02
# A curve this much shorter than in training has lost a column, and is at no new resolution.
_FEW_COLUMNS = 0.03


class Given(NamedTuple):
    """New samples of one input, the domain that it had in training, and its summary."""

    samples: Samples
    quantity: Quantity
    trained: Domain
    seen: Seen | None


@dataclasses.dataclass(frozen=True)
class Novelty:
    """How unlike the training inputs some new ones are.

    A score above one marks an unusual input. `cause` says what makes the most of them so, and
    `mismatch`, if it is not empty, why `predict` refuses them all.
    """

    scores: Float[np.ndarray, " samples"]
    cause: str = ""
    mismatch: str = ""

    @classmethod
    def of(cls, inputs: Sequence[Given], *others: "Novelty") -> Self:
        found = [*others, *(_of_one(given) for given in inputs)]
        worst = max(found, key=lambda novelty: novelty.unusual.sum())
        mismatch = next((novelty.mismatch for novelty in found if novelty.mismatch), "")
        return cls(np.max([novelty.scores for novelty in found], axis=0), worst.cause, mismatch)

    @property
    def unusual(self) -> Bool[np.ndarray, " samples"]:
        return self.scores > 1

    def check(self, extrapolate: bool = False) -> Self:
        """Refuse a mismatch, unless asked to extrapolate."""
        if self.mismatch and not extrapolate:
            raise InputError(
                f"{self.mismatch} To go on all the same, use --extrapolate (`extrapolate=True` "
                "in Python)."
            )
        return self

    def caution(self, bands: bool = False) -> str:
        return f"{self}, so their {'bands are infinite' if bands else 'outputs may be far off'}."

    def warn(self, bands: bool = False) -> None:
        if self.unusual.any():
            warnings.warn(self.caution(bands), stacklevel=5)

    def __str__(self) -> str:
        which = np.flatnonzero(self.unusual)
        text = f"{len(which)} of {len(self.scores)} inputs are unusual"
        return f"{text} (the first is sample {which[0]}): {self.cause}" if which.size else text


def _of_one(given: Given) -> Novelty:
    samples, quantity, trained, seen = given
    name, count = quantity.space.name, len(samples)
    if mismatch := _shape_mismatch(name, quantity.grid, trained):
        return Novelty(np.full(count, np.inf), f"{name!r} has another shape", mismatch)
    changed, mismatch = changed_constants(samples, quantity)
    if mismatch or seen is None:
        cause = f"{name!r} has changed where it was constant in training" if mismatch else ""
        return Novelty(np.where(changed, np.inf, 0), cause, mismatch)
    scores, sizes = [], []
    for part in parts(samples):
        sketch = Sketch.of(part, quantity, trained)
        scores.append(seen.scores(sketch, quantity.space.masked, quantity.grid != trained))
        sizes.append(sketch.sizes)
    return _judged(given, seen, np.concatenate(scores), np.concatenate(sizes))


def _judged(given: Given, seen: Seen, by_kind: np.ndarray, sizes: np.ndarray) -> Novelty:
    name, scores, count = given.quantity.space.name, by_kind.max(axis=1), len(by_kind)
    advice = "Check its units, and that its samples and its axes are laid out as in training."
    if given.trained.shape == (count,) != given.quantity.grid.shape:
        advice = f"It has {count} samples, as many as the model has points: is it transposed?"
    if _shrunk(sizes, *seen.sizes[1:]):
        cause = f"{name!r} has {KINDS[-1]}"
        return Novelty(np.maximum(scores, _GROSS), cause, f"{cause}, in every sample. {advice}")
    if not (unusual := int(np.sum(scores > 1))):
        return Novelty(scores)
    cause = f"{name!r} has {KINDS[np.sum(by_kind > 1, axis=0).argmax()]}"
    too_large = np.sum(by_kind[:, [RANGE, USUAL]].max(axis=1) > 1)
    if np.median(scores) > _GROSS or too_large >= max(_SEVERAL, _TOO_MANY * count):
        return Novelty(scores, cause, f"{cause}, in {unusual} of {count} samples. {advice}")
    if by_kind[worst := by_kind[:, RANGE].argmax(), RANGE] > _FAR_OUT:
        far = f"Sample {worst} of {name!r} has values far outside the training range."
        return Novelty(scores, cause, f"{far} Repair or remove it.")
    return Novelty(scores, cause)


def _shrunk(sizes: np.ndarray, small: np.ndarray, median: np.ndarray) -> bool:
    """Whether a channel varies, but only on a far smaller scale than it did."""
    shrunk = np.flatnonzero(np.fmax.reduce(sizes, axis=0) < _SHRUNK * median)
    spanned = small < _SHRUNK * median  # training had such sizes, over decades
    return any(len(np.unique(sizes[:, i])) >= _SEVERAL for i in shrunk if not spanned[i])


def _shape_mismatch(name: str, grid: Domain, trained: Domain) -> str:
    if not isinstance(trained, Grid) or grid.shape == trained.shape:
        return ""
    if grid != trained.resized(*grid.shape):  # it came with coordinates of its own
        return ""
    shapes = f"Samples of {name!r} had shape {trained.shape} in training, but these have"
    if sorted(grid.shape) == sorted(trained.shape):
        return f"{shapes} {grid.shape}, so their axes seem swapped. Transpose them."
    if grid.ndim == 1 and 0 < trained.size - grid.size <= max(1, _FEW_COLUMNS * trained.size):
        return f"{shapes} {grid.shape}, so a column seems missing. Put it back, or mark it as NaN."
    return ""


def changed_constants(samples: Samples, quantity: Quantity) -> tuple[np.ndarray, str]:
    """Which samples differ in a channel that was constant in training, and what to say if any."""
    space, scaling = quantity.space, quantity.scaling
    constant = np.flatnonzero(np.equal(scaling.deviation, 0))
    if not constant.size:
        return np.zeros(len(samples), bool), ""
    fields = (
        space.to_field(part).reshape(len(part), -1, space.channels) for part in parts(samples)
    )
    ends = np.concatenate([extremes(points) for points in fields]).astype(float)
    centring = dataclasses.replace(scaling, deviation=(1.0,) * len(scaling.mean))
    differences = np.abs(centring.encode(ends, Grid(2)))[..., constant]
    differs = differences > 1e-6 * np.abs(scaling.mean)[constant]
    if not differs.any():
        return np.zeros(len(samples), bool), ""
    sample, _, channel = np.argwhere(differs)[0]
    what = f"Channel {constant[channel]} of " if space.channels > 1 else ""
    return np.asarray(differs.any(axis=(1, 2))), (
        f"{what}{space.name!r} never varied in training, so the model ignores it, but sample "
        f"{sample} has another value. Fine-tune the model on data in which it varies."
    )
