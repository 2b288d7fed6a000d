import dataclasses
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from .._errors import InputError, require_counts, require_kind
from .._host import parts
from .._types import Indexed, Numbers
from ..problems import Trajectories
from ..spaces import Domain, Grid, Space, check_fills
from ..training import fingerprints, ratios, root_mean_squares
from ._data import checked_lengths, unpacked
from ._meshes import Geometries
from ._stepper import Stepper


class Relative(NamedTuple):
    """The relative L² error of one quantity's rollouts, and that of persistence."""

    relative_l2: float | None
    persistence: float | None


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
    by_quantity: Mapping[str, Relative] = dataclasses.field(default_factory=dict)
    """Each named part of the state, or else each channel, alone: a large one can hide the rest."""
    unusual: int = 0
    """How many samples start from states, or have parameters, unlike those in training."""
    trained_on: int = 0
    """How many of the trajectories the model was trained on, as told by their first frames."""

    @classmethod
    def of(cls, found: Float[np.ndarray, "groups 3 samples steps"], space: Space[Domain]) -> Self:
        """From the result of `frame_norms`."""
        norms, (whole, *apart) = found[0], np.hypot.reduce(found, axis=3)
        named = zip(quantities_of(space), apart or [whole], strict=True)
        return cls(
            samples=norms.shape[1],
            relative_l2=_mean_ratio(whole[0], whole[2]),
            persistence=_mean_ratio(whole[1], whole[2]),
            rmse=float(np.hypot.reduce(whole[0]) / np.sqrt(norms[0].size)),
            by_step=tuple(map(_mean_ratio, norms[0].T, norms[2].T)),
            persistence_by_step=tuple(map(_mean_ratio, norms[1].T, norms[2].T)),
            by_quantity={
                name: Relative(_mean_ratio(ours, sizes), _mean_ratio(persistence, sizes))
                for name, (ours, persistence, sizes) in named
            },
        )

    def lines_by_quantity(self) -> list[str]:
        return [
            f"  {name}: relative L2 {_shown(ours)} (persistence {_shown(persistence)})"
            for name, (ours, persistence) in self.by_quantity.items()
            if len(self.by_quantity) > 1
        ]

    def __str__(self) -> str:
        count = len(self.by_step)
        shown = np.unique(np.geomspace(1, count, 10).round()) if count > 10 else range(1, count + 1)
        lines = [
            f"{n:>6}{_shown(self.by_step[n - 1]):>12}{_shown(self.persistence_by_step[n - 1]):>13}"
            for n in map(int, shown)
        ]
        headline = (
            f"relative L2 {_shown(self.relative_l2)} (persistence {_shown(self.persistence)}), "
            f"RMSE {self.rmse:.4g}, on {self.samples} rollouts of {count} steps"
        )
        headline += f", {self.unusual} from unusual states" if self.unusual else ""
        headline += f", {self.trained_on} of them trained on" if self.trained_on else ""
        header = f"{'step':>6}{'model':>12}{'persistence':>13}"
        return "\n".join([headline, *self.lines_by_quantity(), header, *lines])

    __repr__ = __str__


def _shown(error: float | None) -> str:
    return "undefined" if error is None else f"{error:.4g}"


def _mean_ratio(errors: np.ndarray, sizes: np.ndarray) -> float | None:
    return float(ratios(errors, sizes).mean()) if sizes.any() else None


def quantities_of(space: Space[Domain]) -> dict[str, slice]:
    """The channels of each named part of a state; if it has one name, each channel."""
    if len(space.parts) > 1 or space.array_channels == 1:
        return space.parts
    width = space.channels // space.array_channels
    return {
        f"{space.name}[{i}]": slice(i * width, (i + 1) * width) for i in range(space.array_channels)
    }


def frame_norms(
    predicted: np.ndarray, frames: np.ndarray, space: Space[Domain], node_weights: np.ndarray | None
) -> Float[np.ndarray, "groups 3 samples steps"]:
    """The root mean squares of the error, of persistence's error and of the truth, in each frame.

    `frames` are fields: the given ones, then those that were `predicted`. The first group has all
    channels, and any others are the `quantities_of` the space. The nodes of meshes count alike,
    unless there are `node_weights`.
    """
    count, steps = predicted.shape[:2]
    truth, last = frames[:, -steps:].astype(float), frames[:, -steps - 1, None]
    point_weights = space.grid.weights.ravel()
    if node_weights is not None:
        point_weights = np.nan_to_num(node_weights).repeat(steps, axis=0)

    def norms(u: np.ndarray) -> np.ndarray:
        weights = np.repeat(point_weights, u.shape[-1], axis=-1)
        return root_mean_squares(u.reshape(count * steps, -1), weights).reshape(count, steps)

    apart, fields = list(quantities_of(space).values()), (predicted - truth, last - truth, truth)
    groups = [slice(None), *apart] if apart[1:] else [slice(None)]
    found = np.array([[norms(u[..., group]) for u in fields] for group in groups])
    return found * 2**0.5 if space.complex else found


def evaluate(
    model: Stepper,
    x: Trajectories | Indexed,
    parameters: Indexed | None = None,
    *,
    steps: int | None = None,
    grid: Grid | None = None,
    geometry: Geometries | None = None,
    lengths: Numbers | None = None,
    extrapolate: bool = False,
) -> RolloutErrors:
    """Roll out from the first frames of each trajectory, at its resolution, and compare the rest.

    `x`, `parameters`, `geometry` and `lengths` are as for `fit`. `steps` is by default as many as
    the shortest trajectory has frames for. First frames that `rollout` would refuse are refused,
    unless `extrapolate` is set.
    """
    require_kind("model", model, Stepper, "a `Stepper`, from `ux.dynamics.fit`")
    if isinstance(x, Trajectories) and not np.isclose(x.dt, model.dt or x.dt, 1e-6, 0):
        raise InputError(
            f"This model steps by {model.dt:g}, but these frames are {x.dt:g} apart; use its step."
        )
    name, fills = model.space.name, model.space.arrangement.fill
    meshes = model.meshes(geometry, x, grid)
    x, grid, _ = unpacked(x, grid, name, fills, lengths, meshes, model.space.channel_axis)
    space, history = model.space.holding(x.shape[2:], grid), model.history
    check_fills(x, space, model.scaling)
    frames = int(checked_lengths(lengths, x).min())
    steps = max(frames - history, 1) if steps is None else steps
    require_counts(steps=steps)
    if history + steps > frames:
        raise InputError(
            f"A history of {history} and {steps} step(s) need {history + steps} frames, but these "
            f"trajectories have {frames}."
        )
    openings = np.concatenate([part[:, : history + 1].copy() for part in parts(x)])
    start = model.start(openings[:, :-1], parameters, grid, meshes)
    novelty = model.novelty_of(start).check(extrapolate)
    norms, done = [], 0
    for part in parts(x):
        space.check_output_size(len(part) * steps)
        rows, done = slice(done, done + len(part)), done + len(part)
        given = model.given(start.constants.subset(rows), len(part), space.grid)
        predicted = model.future(start.frames[rows], given, space.grid, steps, extrapolate=True)
        truth = space.to_field(part[:, : history + steps])
        norms.append(frame_norms(predicted, truth, space, model.node_weights(given)))
    errors = RolloutErrors.of(np.concatenate(norms, axis=2), space)
    if (record := model.trained_on) is not None:
        given = start.constants.parameters
        arrays = [openings] if given is None else [openings, given]
        count = record.count(fingerprints(arrays, record.wide))
        errors = dataclasses.replace(errors, trained_on=count)
    return dataclasses.replace(errors, unusual=int(novelty.unusual.sum()))
