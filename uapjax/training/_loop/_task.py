import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from ..._errors import ArgumentError, InputError, require_callable, require_counts, require_positive
from ._curriculum import AbstractCurriculum
from ._optimiser import soap
from ._stages import Stage


@dataclasses.dataclass(frozen=True)
class Task[Model]:
    """Something to learn by gradient descent. `train` takes it from there.

    - `model`: the pytree to start from.
    - `samples`: a pytree of arrays that count samples on their first axis, and may be `Stored`;
      or an iterator of such pytrees. A batch has the same structure.
    - `objective`: from a model and a batch to each sample's loss. It is compiled.
    - `validate`: from a model to its error on held-out data. The best model by it is kept.
    - `baseline`: that error for a trivial answer, which `baseline_name` describes.

    The rest are optional. `optimiser`, `batch_size` and `steps` give way to the `Options`.

    - `chunk`: how many samples to differentiate at once.
    - `augment`: from a model, a batch and a key to the batch that a step uses.
    - `average`: the decay of a moving average of the parameters, to validate and return.
    - `stages`: finer versions of the model, to move to as the training loss falls; or as `gauge`
      does, which is a function of the model.
    - `curriculum`: may change the samples and the objective during the run.
    - `give_up`: training stops if the validation error is above this at 40% of the budget.
    - `settings`: JSON values, by name, that a resumed run must share.
    - `data`: the arrays or `Pairs`, held out or not, of which a resumed run must share every value;
      by default the `samples`. Give them as they were read, since another machine rounds otherwise.
    - `if_diverged`, `if_poor`: what to tell the user if training diverges, or ends above the
      baseline. With None for the latter, that is not a failure.
    """

    model: Model
    samples: PyTree
    objective: Callable[[Model, PyTree], Float[Array, " batch"]]
    validate: Callable[[Model], float]
    baseline: float
    _: dataclasses.KW_ONLY
    baseline_name: str = "the baseline"
    optimiser: optax.GradientTransformation = dataclasses.field(default_factory=soap)
    batch_size: int = 32
    steps: int = 2000
    chunk: int | None = None
    augment: Callable[[Model, PyTree, PRNGKeyArray], PyTree] | None = None
    average: float = 0.0
    stages: Sequence[Stage] = ()
    gauge: Callable[[Model], float] | None = None
    curriculum: AbstractCurriculum | None = None
    give_up: float = math.inf
    settings: Mapping[str, object] = dataclasses.field(default_factory=dict)
    data: PyTree = None
    if_diverged: str = "Lower the learning rate."
    if_poor: str | None = "Train for longer, and check the data."

    def __post_init__(self) -> None:
        require_callable("objective", self.objective, "a function `(model, batch)`", None, None)
        require_callable("validate", self.validate, "a function of the model", None)
        _number("`baseline` must be", self.baseline)
        require_counts(batch_size=self.batch_size)
        require_positive(steps=self.steps)

    def losses(self, model: Model, batch: PyTree) -> Float[Array, " batch"]:
        """The objective, checked. Any other shape would be weighed wrongly, with no error."""
        losses = self.objective(model, batch)
        if np.ndim(losses) != 1:
            raise InputError(
                "A task's `objective` must give a loss for each sample of the batch, but gave "
                f"shape {np.shape(losses)}. Take the mean over every axis except the first."
            )
        return losses

    def error(self, model: Model) -> float:
        """The result of `validate`, checked."""
        return _number("A task's `validate` must give", self.validate(model))


def _number(demand: str, value: object) -> float:
    array = np.asarray(value)
    if array.ndim or array.dtype.kind in "OSUc":
        raise ArgumentError(
            f"{demand} one number, not {type(value).__name__} of shape {array.shape}."
        )
    return float(array)
