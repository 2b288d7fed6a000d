import dataclasses
from typing import Any, Self

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from .._errors import InputError, require_counts
from .._host import parts
from ..problems import Trajectories
from ..spaces import Grid, Space
from ..training import root_mean_squares
from ._data import checked_lengths, checked_parameters, unpacked
from ._stepper import Stepper


@dataclasses.dataclass(frozen=True)
class RolloutErrors:
    """Relative L² errors of rollouts, beside those of persistence: repeating the last given frame.

    Each is a mean over the samples whose truth is not zero, and None if there are none.
    """

    samples: int
    relative_l2: float | None
    """‖prediction − truth‖ / ‖truth‖, with both norms over the whole predicted trajectory."""
    persistence: float | None
    rmse: float
    by_step: tuple[float | None, ...]
    persistence_by_step: tuple[float | None, ...]

    @classmethod
    def of(cls, norms: Float[np.ndarray, "3 samples steps"]) -> Self:
        """From the result of `frame_norms`."""
        whole = np.hypot.reduce(norms, axis=2)
        return cls(
            samples=norms.shape[1],
            relative_l2=_mean_ratio(whole[0], whole[2]),
            persistence=_mean_ratio(whole[1], whole[2]),
            rmse=float(np.hypot.reduce(whole[0]) / np.sqrt(norms[0].size)),
            by_step=tuple(map(_mean_ratio, norms[0].T, norms[2].T)),
            persistence_by_step=tuple(map(_mean_ratio, norms[1].T, norms[2].T)),
        )

    def __str__(self) -> str:
        text = lambda error: "undefined" if error is None else f"{error:.4g}"
        count = len(self.by_step)
        shown = np.unique(np.geomspace(1, count, 10).round()) if count > 10 else range(1, count + 1)
        lines = [
            f"{n:>6}{text(self.by_step[n - 1]):>12}{text(self.persistence_by_step[n - 1]):>13}"
            for n in map(int, shown)
        ]
        return (
            f"relative L2 {text(self.relative_l2)} (persistence {text(self.persistence)}), "
            f"RMSE {self.rmse:.4g}, on {self.samples} rollouts of {count} steps\n"
            + "\n".join([f"{'step':>6}{'model':>12}{'persistence':>13}", *lines])
        )

    __repr__ = __str__


def _mean_ratio(errors: np.ndarray, sizes: np.ndarray) -> float | None:
    return float(np.mean(errors[sizes > 0] / sizes[sizes > 0])) if sizes.any() else None


def frame_norms(
    predicted: np.ndarray, frames: np.ndarray, space: Space
) -> Float[np.ndarray, "3 samples steps"]:
    """The root mean squares of the error, of persistence's error and of the truth, in each frame.

    `frames` are fields: the given ones, then those that were `predicted`.
    """
    count, steps = predicted.shape[:2]
    truth, last = frames[:, -steps:].astype(float), frames[:, -steps - 1, None]
    weights = np.repeat(space.grid.weights.ravel(), truth.shape[-1])
    norms = lambda u: root_mean_squares(u.reshape(count * steps, -1), weights).reshape(count, steps)
    found = np.stack([norms(predicted - truth), norms(last - truth), norms(truth)])
    return found * 2**0.5 if space.complex else found


def evaluate(
    model: Stepper,
    x: Any,
    parameters: Any = None,
    *,
    steps: int | None = None,
    grid: Grid | None = None,
    lengths: ArrayLike | None = None,
) -> RolloutErrors:
    """Roll out from the first frames of each trajectory, at its resolution, and compare the rest.

    `x`, `parameters` and `lengths` are as for `fit`. `steps` is by default as many as the shortest
    trajectory has frames for.
    """
    if isinstance(x, Trajectories) and not np.isclose(x.dt, model.dt or x.dt, 1e-6, 0):
        raise InputError(
            f"This model steps by {model.dt:g}, but these frames are {x.dt:g} apart; use its step."
        )
    x, grid, _ = unpacked(x, grid, model.space.name, lengths)
    space, history = model.space.holding(x.shape[2:], grid), model.history
    parameters = checked_parameters(parameters, len(x), space.masked)
    frames = int(checked_lengths(lengths, x).min())
    steps = max(frames - history, 1) if steps is None else steps
    require_counts(steps=steps)
    if history + steps > frames:
        raise InputError(
            f"A history of {history} and {steps} step(s) need {history + steps} frames, but these "
            f"trajectories have {frames}."
        )
    norms, start = [], 0
    for part in parts(x):
        given = None if parameters is None else parameters[start : start + len(part)]
        predicted = model.rollout(part[:, :history], steps, given, grid=grid)
        fields = map(space.to_field, (predicted, part[:, : history + steps]))
        norms.append(frame_norms(*fields, space=space))
        start += len(part)
    return RolloutErrors.of(np.concatenate(norms, axis=1))
