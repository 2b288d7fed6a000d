"""Training one operator on pairs, with the defaults for its kind."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import equinox as eqx
import jax
import numpy as np
import optax
from jaxtyping import PRNGKeyArray, Scalar

from ... import models
from ..._errors import InputError, require_counts
from ..._frozen import split_parameters
from ...models import CoordinateNetwork, FieldNetwork, Operator
from ...neurons import Neurons
from ...spaces import Pairs
from .._loop._blocks import RUN_ONCE
from .._loop._budget import Budget
from .._loop._checkpoints import Checkpoints
from .._loop._optimiser import soap
from .._loop._run import Record, Trained
from .._loop._stages import finer_stages
from .._loop._train import train
from .._selection._splitting import hashes, without
from ._losses import Loss
from ._objective import Batch, Supervised, batches_of, losses_on
from ._symmetries import Augmentation, thin

PRESETS: dict[str, Callable[..., Operator]] = {
    "spectral": models.spectral_operator,
    "fno": models.fno,
    "frechet": models.frechet_network,
    "quasi-polish": models.quasi_polish_network,
    "deeponet": models.deeponet,
    "pod-deeponet": models.pod_deeponet,
    "pca-net": models.pca_net,
    "mesh": models.mesh_operator,
}
_EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 15, 1500, 20_000
_LARGE = 2048
# Weight decay acts as a prior, so past a thousand samples it gives way to the data.
_DECAY, _FEW = 0.1, 1000


def spelled(name: str) -> str:
    return name.lower().replace("_", "-")


def grid_preset(model: Any, *others: str) -> Callable[..., Operator]:
    """A function as it is, or the network on grids that has this name. `others` are choices too."""
    names = [name for name in PRESETS if name != "mesh"]
    if isinstance(model, str) and spelled(model) in names:
        return PRESETS[spelled(model)]
    if not callable(model) or isinstance(model, eqx.Module):
        choices = ", ".join(dict.fromkeys([*others, *names]))
        raise InputError(f"`model` must be a network preset, or one of {choices}.")
    return model  # pyright: ignore[reportReturnType]


def build(preset: Callable[..., Operator], data: Pairs, key: PRNGKeyArray) -> Operator:
    drawn = (models.spectral_operator, models.fno, models.mesh_operator, models.deeponet)
    if getattr(preset, "func", preset) not in drawn or _has_arrays(getattr(preset, "keywords", 0)):
        return preset(data, key=key)
    # These need nothing from JAX but random draws, which compile sooner together than one by one.
    return jax.jit(lambda key: preset(data, key=key), compiler_options=RUN_ONCE)(key)


def _has_arrays(options: Any) -> bool:
    return any(map(eqx.is_array, jax.tree.leaves(options)))


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The options of `fit` that concern gradient descent."""

    loss: Loss | None
    optimiser: optax.GradientTransformation | None
    batch_size: int | None
    penalty: Callable[[Operator], Scalar] | None
    augment: Augmentation | None
    progress: Callable[[Record], None] | None
    checkpoints: Checkpoints | None
    bfloat16: bool
    batches: "Batches | None"

    def __post_init__(self) -> None:
        require_counts(batch_size=1 if self.batch_size is None else self.batch_size)

    def train(
        self,
        model: Operator,
        training: Pairs,
        held_out: Pairs,
        budget: Budget,
        key: PRNGKeyArray,
        give_up: float = np.inf,
        refine: bool = False,
    ) -> Trained:
        """With `refine`, the model is the default preset from `for_budget`."""
        finer = finer_stages(model, training, budget) if refine else []
        batch_size = min(self.batch_size or default_batch_size(model, len(training)), len(training))
        if budget == Budget():
            steps = max(_EPOCHS * len(training) // batch_size, _FEWEST_STEPS)
            budget = Budget(min(steps * (2 if self.augment else 1), _MOST_STEPS))
        if not jax.tree.leaves(split_parameters(model)[0]):
            raise InputError("This model has no parameters to train; fit a new one by name.")
        objective = Supervised.of(model, training, self.loss)
        losses = losses_on(held_out, model, self.loss)
        penalty: Any = eqx.filter_jit(self.penalty) if self.penalty else lambda model: 0.0
        return train(
            dataclasses.replace(model, bands=None),
            self.batches.encoded(model, training) if self.batches else batches_of(model, training),
            objective=lambda model, batch: objective(model, batch) + penalty(model),
            optimiser=self.optimiser or default_optimiser(model, len(training), budget),
            validate=lambda model: float(losses(model).mean(dtype=float) + penalty(model)),
            budget=budget,
            batch_size=batch_size,
            chunk=model.chunk(training.domain.grid),
            finer=finer,
            augment=thin if training.domain.mesh else self.augment,
            give_up=give_up,
            key=key,
            progress=self.progress,
            checkpoints=self.checkpoints,
            bfloat16=self.bfloat16,
            settings={
                "symmetries": self.augment and self.augment.describe(),
                "loss": self.loss
                and [type(self.loss.norm).__name__, self.loss.relative, self.loss.power],
            },
        )


@dataclasses.dataclass(frozen=True)
class Batches:
    """A user's iterable of (x, y), and the hashes of the pairs that must not be trained on."""

    source: Iterable[Any]
    held: np.ndarray

    @classmethod
    def without(cls, source: Iterable[Any], *unseen: Pairs) -> "Batches":
        held = [hashes(pairs) for pairs in unseen if len(pairs)]
        return cls(source, np.concatenate([np.zeros(0, np.uint64), *held]))

    def encoded(self, model: Operator, like: Pairs) -> Iterator[Batch]:
        """Its batches, from the start again whenever it ends."""
        for rounds in itertools.count():
            found = False
            for batch in self.source:
                sides = (
                    [batch[s.name] for s in (like.domain, like.codomain)]
                    if isinstance(batch, Mapping)
                    else batch
                )
                if len(sides) != 2:
                    raise InputError("Each batch must be (x, y), or a dictionary with those keys.")
                if len(pairs := without(like.like(*sides), self.held)):
                    found = True
                    yield batches_of(model, pairs)
            if not found and not rounds:
                raise InputError("`batches` gave no samples other than those that are held out.")
            if not found:
                return


def default_optimiser(
    model: Operator, samples: int, budget: Budget
) -> optax.GradientTransformation:
    if isinstance(model.network, FieldNetwork):
        longer = max(1, budget.expected_steps() / _FEWEST_STEPS)
        return soap(0.018 / longer**0.125, weight_decay=_DECAY / longer**0.5)
    # All the rows of a rank-one neuron's matrix move as one, so its steps count several times over.
    parts = jax.tree.leaves(model, is_leaf=lambda part: isinstance(part, Neurons))
    rate = 0.004 if any(isinstance(part, Neurons) for part in parts) else 0.02
    return soap(rate, weight_decay=_DECAY * min(1, _FEW / samples))


def default_batch_size(model: Operator, samples: int) -> int:
    """Small for fields. Coordinates are cheap, so their batches grow with the data."""
    if not isinstance(model.network, CoordinateNetwork):
        return 4 if model.domain.grid.size > _LARGE and not model.domain.mesh else 8
    return int(np.clip(2 ** np.ceil(np.log2(2 * samples / _MOST_STEPS)), 64, 4096))
