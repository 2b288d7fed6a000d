"""Training one operator on pairs, with the defaults that its network asks for."""

import dataclasses
import math
from collections.abc import Callable

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Scalar

from ..._errors import require_callable
from ..._random import host_generator
from ...models import Corrected, Operator
from ...spaces import Pairs
from .._loop._optimiser import optimiser_for
from .._loop._options import Options
from .._loop._stages import stages_of
from .._loop._task import Task
from ._batches import Batches
from ._losses import Loss
from ._nodes import Draws, has_large_meshes, thin
from ._objective import Supervised, batches_of, losses_on
from ._own_loss import LossFunction
from ._symmetries import Augmentation

# With no budget, a network trains for this many epochs, clipped to between these numbers of steps.
_EPOCHS = 15
_FEWEST_STEPS, _MOST_STEPS = 1500, 20_000
# A trained network needs no more than this many, unless it has a new part to train.
_FEWEST_TUNING_STEPS = 600
# With fewer samples, it is they that limit a tuned network, and a finer grid would only cost time.
_FEWEST_TO_REFINE = 256


@dataclasses.dataclass(frozen=True)
class Supervision:
    """The arguments of `fit` that say what a network is to learn from the pairs."""

    loss: Loss | LossFunction | None = None
    penalty: Callable[[Operator], Scalar] | None = None
    augment: Augmentation | None = None
    batches: Batches | None = None
    is_tuning: bool = False
    """Whether the network is already trained."""

    def __post_init__(self) -> None:
        if self.penalty:
            require_callable("penalty", self.penalty, "a function of the model", None)


def task_on_pairs(
    model: Operator, training: Pairs, held_out: Pairs, how: Supervision, options: Options
) -> tuple[Task[Operator], Options]:
    """The task, and the options with a batch that is no larger than the data."""
    network, grid, count = model.network, training.domain.grid, len(training)
    options = options.or_batch_size(network.batch_size(grid, count), count)
    is_brief = how.is_tuning and not isinstance(network, Corrected)
    fewest = _FEWEST_TUNING_STEPS if is_brief else _FEWEST_STEPS
    steps = max(_EPOCHS * count // (options.batch_size or 1), fewest)
    options = options.or_steps(min(steps * (2 if how.augment else 1), _MOST_STEPS))
    whole = training, held_out
    if how.batches:
        samples = how.batches.encoded(model, training)
    elif has_large_meshes(training) and not network.known_meshes:
        key = jax.random.key(0) if options.key is None else options.key
        generator = host_generator(jax.random.fold_in(key, jax.process_index()))
        draws = Draws(training)
        samples, training = draws.batches(model, generator), draws.pairs(np.arange(1), generator)
        held_out = Draws(held_out).pairs(np.arange(len(held_out)), host_generator(key))
    else:
        samples = batches_of(model, training)
    objective = Supervised.of(model, training, how.loss)
    losses = losses_on(held_out, model, how.loss)
    penalty = eqx.filter_jit(how.penalty) if how.penalty else lambda model: 0.0
    stages, gauge = stages_of(model, grid), None
    if how.is_tuning and count < _FEWEST_TO_REFINE:
        stages = []
    if stages and (how.loss or how.penalty):  # the stages are measured by the default loss
        usual = losses_on(held_out, model, None)
        gauge = lambda model: float(usual(model).mean())
    # Dropping nodes that have weights of their own would shrink the volume that the network sees.
    is_thinned = network.needs_thinning and not model.domain.factors[0].weighted
    task = Task(
        dataclasses.replace(model, bands=None, seen=None),
        samples,
        objective=lambda model, batch: objective(model, batch) + penalty(model),
        validate=lambda model: float(losses(model).mean(dtype=float) + penalty(model)),
        baseline=math.nan,
        optimiser=optimiser_for(network, count, options.budget.expected_steps(), how.is_tuning),
        chunk=model.chunk(training.domain.grid),
        augment=thin if is_thinned else how.augment,
        stages=stages,
        gauge=gauge,
        data=whole,
        settings={
            "symmetries": how.augment and how.augment.describe(),
            "loss": _described(how.loss),
        },
    )
    return task, options


def _described(loss: Loss | LossFunction | None) -> list | str | None:
    """As a checkpoint knows it. The first validation loss tells functions of one name apart."""
    if isinstance(loss, Loss):
        return [type(loss.norm).__name__, loss.relative, loss.power]
    return None if loss is None else getattr(loss, "__name__", type(loss).__name__)
