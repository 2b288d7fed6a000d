"""What a stepper is trained on, and what it is chosen by."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._host import mapped
from ..training import Loss
from ._build import Records
from ._errors import RolloutErrors, frame_norms, quantities_of
from ._known import Drive
from ._rollout import run
from ._start import without_gaps
from ._stepper import Stepper
from ._windows import Windows

# The most windows, and values, that a model is validated on.
VALIDATED = 64, 2**21
# What an overflow counts as in validation. Training goes on, since a later model may be stable.
_OVERFLOW = 1e30


class Window(NamedTuple):
    """A batch, standardised: the frames of a history and those after it, and what drives them."""

    frames: Any
    drive: Drive


def losses(model: Stepper, batch: Window) -> Float[Array, " batch"]:
    """The relative L² error of each window's rollout, in standardised units."""
    grid = model.space.grid
    given, truth = batch.frames[:, : model.history], batch.frames[:, model.history :]
    predicted = model.unroll(model.completed(given, grid), batch.drive, grid, truth.shape[1])
    typical = float(np.sqrt(grid.weights.sum() * model.space.channels))
    frame = lambda error, truth: Loss()(error, truth, grid, typical)
    errors = predicted - truth
    if (weights := model.node_weights(batch.drive)) is not None:
        errors, truth = (u * _root_counts(weights)[:, None, :, None] for u in (errors, truth))
    if model.space.masked or model.space.gaps or model.space.mesh:
        # Where the start was filled in, the error is mostly that of the filling.
        unknown = jnp.isnan(truth) | jnp.isnan(given[:, -1:])
        errors, truth = (jnp.where(unknown, 0, u) for u in (errors, truth))
    return jax.vmap(jax.vmap(frame))(errors, truth).mean(axis=1)


def _root_counts(weights: Float[Array, "batch nodes"]) -> Float[Array, "batch nodes"]:
    """As for pairs, half of the loss goes by a mesh's weights, and half by its nodes."""
    shares = jnp.nan_to_num(weights / jnp.nanmean(weights, axis=1, keepdims=True))
    return jnp.sqrt((1 + shares) / 2)


def samples_of(model: Stepper, data: Records, windows: Windows) -> Window:
    encode = lambda frames: model.scaling.encode(data.space.to_field(frames))
    drive = model.drive(data.conditions.at(windows), data.space.grid)
    return Window(mapped(encode, windows.stored(data.x)), drive)


class Validation:
    """The error of rollouts on some held-out windows.

    Several quantities count alike, each by its error over persistence's, unless they are `pooled`
    as in checkpoints of format 1. The score is that mean ratio times persistence's mean error.
    """

    def __init__(self, start: Stepper, data: Records, windows: Windows, pooled: bool) -> None:
        windows, self.space, self.pooled = windows.few(data.x, *VALIDATED), data.space, pooled
        given, self.truth = np.split(data.fields(windows), [start.history], axis=1)
        self.initial = without_gaps(start, given, data.space.grid)
        self.horizon, self.drive = windows.length - start.history, data.drive(start, windows)
        self._last: tuple[Stepper, np.ndarray] | None = None
        self.weights = start.node_weights(self.drive)
        self.baseline = self._score(np.repeat(self.initial[:, -1:], self.horizon, axis=1))

    def __call__(self, model: Stepper) -> float:
        return self._score(self.predicted(model))

    def by_quantity(self, model: Stepper) -> list[str]:
        """A line for each quantity, if there are several."""
        if len(quantities_of(self.space)) == 1:
            return []
        with np.errstate(all="ignore"):
            return self._errors(self.predicted(model)).lines_by_quantity()

    def predicted(self, model: Stepper) -> np.ndarray:
        """The last model's rollouts are kept, since several questions are asked of each."""
        if self._last is None or self._last[0] is not model:
            self._last = model, run(model, self.initial, self.drive, self.space.grid, self.horizon)
        return self._last[1]

    def _errors(self, predicted: np.ndarray) -> RolloutErrors:
        norms = frame_norms(predicted, self.initial[:, -1:], self.truth, self.space, self.weights)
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
