"""What a stepper is trained on, and what it is chosen by."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..spaces import Stored
from ..training import Loss
from ._data import Constants, Windows
from ._evaluate import RolloutErrors, frame_norms, quantities_of
from ._stepper import Stepper

# The most windows, and values, that a model is validated on.
_VALIDATED = 64, 2**21
# What an overflow counts as in validation. Training goes on, since a later model may be stable.
_OVERFLOW = 1e30


class Window(NamedTuple):
    """A batch, standardised: the frames of a history and those after it, and any constants."""

    frames: Any
    given: Any


def losses(model: Stepper, batch: Window) -> Float[Array, " batch"]:
    """The relative L² error of each window's rollout, in standardised units."""
    grid, truth = model.space.grid, batch.frames[:, model.history :]
    predicted = model.unroll(batch.frames[:, : model.history], batch.given, grid, truth.shape[1])
    typical = float(np.sqrt(grid.weights.sum() * model.space.channels))
    frame = lambda error, truth: Loss()(error, truth, grid, typical)
    errors = predicted - truth
    if (weights := model.node_weights(batch.given)) is not None:
        errors, truth = (u * _root_counts(weights)[:, None, :, None] for u in (errors, truth))
    if model.space.masked or model.space.mesh:
        errors, truth = (jnp.where(jnp.isnan(truth), 0, u) for u in (errors, truth))
    return jax.vmap(jax.vmap(frame))(errors, truth).mean(axis=1)


def _root_counts(weights: Float[Array, "batch nodes"]) -> Float[Array, "batch nodes"]:
    """As for pairs, half of the loss goes by a mesh's weights, and half by its nodes."""
    shares = jnp.nan_to_num(weights / jnp.nanmean(weights, axis=1, keepdims=True))
    return jnp.sqrt((1 + shares) / 2)


def given_for(model: Stepper, windows: Windows, constants: Constants, numbers: np.ndarray) -> Any:
    own = constants.subset(windows.trajectories(numbers))
    return model.given(own, len(numbers), model.space.grid)


def samples_of(model: Stepper, windows: Windows, constants: Constants) -> Window:
    frames = lambda numbers: model.scaling.encode(model.space.to_field(windows.read(numbers)))
    given = lambda numbers: given_for(model, windows, constants, numbers)
    count, has_none = len(windows), constants.parameters is None and constants.meshes is None
    return Window(Stored(frames, count), None if has_none else Stored(given, count))


class Validation:
    """The error of rollouts on some held-out windows.

    Several quantities count alike, each by its error over persistence's, unless they are `pooled`
    as in checkpoints of format 1. The score is that mean ratio times persistence's mean error.
    """

    def __init__(
        self, start: Stepper, windows: Windows, constants: Constants, pooled: bool
    ) -> None:
        numbers, self.space, self.pooled = windows.few(*_VALIDATED), start.space, pooled
        self.frames = start.space.to_field(windows.read(numbers))
        self.initial, self.horizon = self.frames[:, : start.history], windows.length - start.history
        self.given = given_for(start, windows, constants, numbers)
        self.weights = start.node_weights(self.given)
        self.baseline = self._score(np.repeat(self.initial[:, -1:], self.horizon, axis=1))

    def __call__(self, model: Stepper) -> float:
        return self._score(self._predicted(model))

    def by_quantity(self, model: Stepper) -> list[str]:
        """A line for each quantity, if there are several."""
        if len(quantities_of(self.space)) == 1:
            return []
        with np.errstate(all="ignore"):
            return self._errors(self._predicted(model)).lines_by_quantity()

    def _predicted(self, model: Stepper) -> np.ndarray:
        return model.run(self.initial, self.given, self.space.grid, self.horizon)

    def _errors(self, predicted: np.ndarray) -> RolloutErrors:
        norms = frame_norms(predicted, self.frames, self.space, self.weights)
        return RolloutErrors.of(norms, self.space)

    def _score(self, predicted: np.ndarray) -> float:
        if not (np.isfinite(predicted) | np.isnan(self.initial[:, -1:])).all():
            return _OVERFLOW
        errors = self._errors(predicted)
        moving = np.array([own for own in errors.by_quantity.values() if own.persistence])
        if len(errors.by_quantity) > 1 and moving.size and not self.pooled:
            ours, persistence = moving.T
            return min(float(np.mean(ours / persistence) * np.mean(persistence)), _OVERFLOW)
        return min(errors.rmse if errors.relative_l2 is None else errors.relative_l2, _OVERFLOW)
