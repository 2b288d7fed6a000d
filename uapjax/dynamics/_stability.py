"""Noise and unrolled steps in training, for a model whose long rollouts turn out to need them."""

import functools
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from ..training import AbstractCurriculum, Exercise, Fit, root_mean_squares
from ._build import SURVEYED, Records
from ._objective import Validation, Window, losses, samples_of
from ._rollout import run
from ._stepper import Stepper
from ._windows import Timeline

# A trial rollout takes a step for each so many updates of the run, up to a limit.
_UPDATES_A_STEP, _LONGEST_TRIAL = 8, 400
# A rollout has left the data when its size or its roughness is this many times their greatest.
_TOO_FAR = 1.5
# In deviations of the states, at the end of a validation rollout.
_SMALL_ERROR = 0.1
# Each time that noise has not been enough, it grows by this factor.
_LOUDER = 3
# In deviations of the increments.
_LOUDEST = 1.0
_UNROLL = 3


class Stabiliser(AbstractCurriculum):
    """Rolls the model out far beyond its validation, to see whether it stays among the data.

    If it does not, its inputs get noise of the size of its own errors. If it still does not, the
    noise grows and the loss takes several steps in a row. A lesson has the keys "noise" and
    "unroll".
    """

    def __init__(
        self,
        start: Stepper,
        data: Records,
        training: Timeline,
        validation: Validation,
        updates: float,
    ) -> None:
        self.start, self.data, self.training, self.validation = start, data, training, validation
        self.rounds = int(min(updates / _UPDATES_A_STEP, _LONGEST_TRIAL) // validation.horizon)

    def exercise(self, lesson: Mapping[str, float]) -> Exercise:
        windows = self.training.windows(self.start.history, int(lesson["unroll"]))
        augment = functools.partial(with_noise, lesson["noise"])
        return Exercise(samples_of(self.start, self.data, windows), losses, augment)

    def revised(self, model: Stepper, lesson: Mapping[str, float]) -> Mapping[str, float]:
        if self.strays_after(model) is None:
            return lesson
        if not lesson:
            return {"noise": min(self._error_in_a_step(model), _LOUDEST), "unroll": 1}
        can_unroll = len(self.training.windows(model.history, _UNROLL)) > 0
        noise = min(_LOUDER * lesson["noise"], _LOUDEST)
        return {"noise": noise, "unroll": _UNROLL if can_unroll else 1}

    def notes(self, result: Fit[Stepper, float]) -> list[str]:
        """What was done for the sake of long rollouts, and whether it was enough."""
        if not (lesson := result.figures):
            return []
        unrolled = f" and {lesson['unroll']} unrolled steps" if lesson["unroll"] > 1 else ""
        notes = [f"long rollouts strayed from the data, so training went on with noise{unrolled}"]
        if steps := self.strays_after(result.model):
            notes.append(f"they still stray after about {steps} steps; train for longer")
        else:
            notes.append("they no longer stray")
        return notes

    def strays_after(self, model: Stepper) -> int | None:
        """The steps after which a trial rollout is unlike all the data; None if none is."""
        own, grid = self.validation, self.data.space.grid
        if self.rounds < 2:
            return None
        # As many as validation rolls out at once, so that its compiled program serves.
        some = slice(model.network.chunk(grid))
        frames, drive = jax.tree.map(lambda u: u[some], (own.initial, own.drive))
        outside = np.isnan(frames[:, -1])
        (greatest, growth), drift = self._limits, self._drift(model)
        for done in range(1, self.rounds + 1):
            future = run(model, frames, drive, grid, own.horizon)
            frames = np.concatenate([frames, future], axis=1)[:, -model.history :]
            sizes = self._sizes(frames[:, -1]).max(axis=0)
            is_finite = np.all(np.isfinite(frames[:, -1]) | outside)
            limits = _TOO_FAR * (greatest + done * growth) * (1 + drift) ** done
            if not (is_finite and np.all(sizes <= limits)):
                return done * own.horizon
        return None

    def _drift(self, model: Stepper) -> float:
        """How much a round may add through small errors, which the rest of training will lower."""
        own = self.validation
        predicted, truth = (model.scaling.encode(u) for u in (own.predicted(model), own.truth))
        with np.errstate(over="ignore", invalid="ignore"):
            errors = (predicted - truth)[:, -1][~np.isnan(truth[:, -1])]
            error = float(np.sqrt(np.sum(errors**2) / max(errors.size, 1)))
        return error if error < _SMALL_ERROR else 0.0

    @functools.cached_property
    def _limits(self) -> tuple[np.ndarray, np.ndarray]:
        """The greatest `_sizes` in the data, and how much they grow there in one round."""
        windows = self.training.windows(self.start.history, 1).few(self.data.x, *SURVEYED)
        own = self.validation
        first, last = self._sizes(own.initial[:, -1]), self._sizes(own.truth[:, -1])
        seen = np.vstack([self._sizes(self.data.fields(windows)[:, -1]), first, last])
        # A trial repeats one window's forcing, so it may grow as fast as any window does.
        growth = (np.max if self.start.forcing else np.mean)(last - first, axis=0)
        return seen.max(axis=0), np.maximum(growth, 0)

    def _sizes(self, fields: np.ndarray) -> np.ndarray:
        """Each field's largest standardised value, and the size of its changes along each axis."""
        with np.errstate(over="ignore", invalid="ignore"):
            u = self.start.scaling.encode(fields.astype(float))
            sizes = [np.abs(np.nan_to_num(u)).reshape(len(u), -1).max(axis=1)]
            for axis in range(len(self.data.space.grid.axes)):
                changes = np.diff(u, axis=1 + axis)
                sizes.append(np.nan_to_num(root_mean_squares(changes, np.ones(changes[0].size))))
            return np.stack(sizes, axis=1)

    def _error_in_a_step(self, model: Stepper) -> float:
        """In deviations of the increments, which differ by channel."""
        own = self.validation
        predicted, truth = (
            model.scaling.encode(u[:, 0]) for u in (own.predicted(model), own.truth)
        )
        units = np.array(model.increments.deviation)
        errors = ((predicted - truth) / np.where(units > 0, units, np.nan)).ravel()
        errors = errors[np.isfinite(errors)]
        return float(np.sqrt(np.mean(errors**2))) if errors.size else _LOUDEST


def with_noise(size: float, model: Stepper, batch: Window, key: PRNGKeyArray) -> Window:
    """White noise on the given frames, in deviations of the increments. The targets stay clean."""
    given, truth = batch.frames[:, : model.history], batch.frames[:, model.history :]
    deviations = size * np.array(model.increments.deviation, given.dtype, ndmin=given.ndim)
    noise = deviations * jax.random.normal(key, given.shape, given.dtype)
    space, weights = model.space, model.node_weights(batch.drive)
    # A step keeps the constrained values that it is given, so those must stay right.
    noisy = [
        model.constraints.project(u + extra, u, space.grid, model.scaling, weights)
        for u, extra in zip(jnp.unstack(given, axis=1), jnp.unstack(noise, axis=1), strict=True)
    ]
    return batch._replace(frames=jnp.concat([jnp.stack(noisy, axis=1), truth], axis=1))
