import dataclasses
from collections.abc import Mapping

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from .._errors import require_kind
from .._host import as_numbers
from .._random import require_key
from .._types import Indexed
from ..spaces import Pairs
from ..training import Errors, QuantityErrors
from ._judging import Judgement, crps, judge
from ._model import Diffusion

_SAMPLES, _DRAWS, _MOST_INPUTS = 1000, 32, 100


@dataclasses.dataclass(frozen=True)
class Forecasts:
    """How well a conditional law forecasts targets."""

    samples: int
    crps: float
    relative_l2: float | None
    """That of the mean of the draws."""
    by_quantity: Mapping[str, QuantityErrors] = dataclasses.field(default_factory=dict)
    """The errors of the mean of the draws, beside those of predicting the mean target."""
    unusual: int = 0
    """How many inputs are unlike those that the model was trained on."""

    def __str__(self) -> str:
        error = "undefined" if self.relative_l2 is None else f"{self.relative_l2:.4g}"
        text = f"CRPS {self.crps:.4g}, relative L2 of the mean {error}, on {self.samples} samples"
        text += f", {self.unusual} with unusual inputs" if self.unusual else ""
        return "\n".join([text, *(f"  {name}: {own}" for name, own in self.by_quantity.items())])


def evaluate(
    model: Diffusion,
    data: Pairs | Indexed,
    *,
    key: PRNGKeyArray,
    training: Indexed | None = None,
    extrapolate: bool = False,
) -> Judgement | Forecasts:
    """Judge 1000 samples against an array of held-out functions, at their resolution.

    A conditional law takes `Pairs`, and is scored by 32 draws for each of up to 100 of them.
    Inputs that `sample` would refuse are refused, unless `extrapolate` is set.
    """
    require_kind("model", model, Diffusion, "a `Diffusion`, from `ux.diffusion.fit`")
    require_key(key)
    if not isinstance(data, Pairs):
        real = as_numbers(data, model.space.name)
        grid = model.space.holding(real.shape[1:]).grid
        return judge(model.sample(key, _SAMPLES, onto=grid), real, model.space, training)
    data = data[:: -(-len(data) // _MOST_INPUTS)]
    unusual = int(model.novelty(data.x).check(extrapolate).unusual.sum())
    space, means, scores = model.space.holding(data.y.shape[1:]), [], []
    for x, y, own_key in zip(data.x, data.y, jax.random.split(key, len(data)), strict=True):
        draws = model.sample(own_key, _DRAWS, onto=space.grid, given=x, extrapolate=True)
        means.append(draws.mean(axis=0))
        score = np.ma.masked_invalid(crps(space.to_field(draws), space.to_field(y))).mean(axis=-1)
        scores.append(np.ma.average(score, weights=space.grid.weights))
    errors = Errors.of(np.stack(means), data.y, space)
    return Forecasts(
        len(data), float(np.mean(scores)), errors.relative_l2, errors.by_quantity, unusual
    )
