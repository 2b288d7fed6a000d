"""The errors of rollouts against time, beside those of persistence."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from ..spaces import Domain, Space
from ..training import EnsembleScores, ratios, root_mean_squares

_EVEN_DIGIT = 4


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
    ensemble: Mapping[str, tuple[EnsembleScores, ...]] = dataclasses.field(default_factory=dict)
    """If the model draws ensembles, their scores for each quantity at each step."""

    @classmethod
    def of(cls, found: Float[np.ndarray, "groups 3 samples steps"], space: Space[Domain]) -> Self:
        """From the result of `frame_norms`."""
        observed = np.count_nonzero(~np.isnan(found[0, 2]))
        found = np.nan_to_num(found, posinf=np.inf)  # a frame with no values counts for nothing
        norms, (whole, *apart) = found[0], np.hypot.reduce(found, axis=3)
        named = zip(quantities_of(space), apart or [whole], strict=True)
        return cls(
            samples=norms.shape[1],
            relative_l2=_mean_ratio(whole[0], whole[2]),
            persistence=_mean_ratio(whole[1], whole[2]),
            rmse=float(np.hypot.reduce(whole[0]) / np.sqrt(observed)),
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
        for name, scores in self.ensemble.items():
            lines.append(f"ensembles of {len(scores[0].ranks) - 1} members, for {name}:")
            lines.append(f"{'step':>6}{'CRPS':>12}{'spread':>12}{'error':>12}{'ratio':>7}  ranks")
            lines += [f"{n:>6}{_ensemble_row(scores[n - 1])}" for n in map(int, shown)]
        return "\n".join([headline, *self.lines_by_quantity(), header, *lines])

    __repr__ = __str__


def _ensemble_row(scores: EnsembleScores) -> str:
    """Each rank's frequency is a digit, and all are 4 if the ensemble is calibrated."""
    sizes = "".join(f"{size:>12.4g}" for size in (scores.crps, scores.spread, scores.error))
    heights = np.array(scores.ranks) * len(scores.ranks) * _EVEN_DIGIT
    bars = "".join(str(min(round(height), 9)) for height in heights.tolist())
    return f"{sizes}{scores.spread_over_error:>7.2f}  {bars}"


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
    predicted: np.ndarray,
    last: np.ndarray,
    truth: np.ndarray,
    space: Space[Domain],
    node_weights: np.ndarray | None,
) -> Float[np.ndarray, "groups 3 samples steps"]:
    """The root mean squares of the error, of persistence's error and of the truth, in each frame.

    All are fields, and `last` is the last given frame. The first group has all channels, and any
    others are the `quantities_of` the space. The nodes of meshes count alike, unless there are
    `node_weights`. A frame with no values gives NaN.
    """
    count, steps = predicted.shape[:2]
    truth, point_weights = truth.astype(float), space.grid.weights.ravel()
    if node_weights is not None:
        point_weights = np.nan_to_num(node_weights).repeat(steps, axis=0)

    def norms(u: np.ndarray) -> np.ndarray:
        weights = np.repeat(point_weights, u.shape[-1], axis=-1)
        return root_mean_squares(u.reshape(count * steps, -1), weights).reshape(count, steps)

    apart, fields = list(quantities_of(space).values()), (predicted - truth, last - truth, truth)
    groups = [slice(None), *apart] if apart[1:] else [slice(None)]
    with np.errstate(invalid="ignore"):
        found = np.array([[norms(u[..., group]) for u in fields] for group in groups])
    return found * 2**0.5 if space.complex else found


def ensemble_scores(
    members: np.ndarray, truth: np.ndarray, space: Space[Domain], node_weights: np.ndarray | None
) -> dict[str, list[EnsembleScores]]:
    """For each quantity and step, from fields (samples, members, steps, ...) and the truth."""
    count, size, steps = members.shape[:3]
    weights = space.grid.weights.ravel() if node_weights is None else np.nan_to_num(node_weights)

    def scores(step: int, channels: slice) -> EnsembleScores:
        drawn, real = members[:, :, step, ..., channels], truth[:, step, ..., channels]
        each = np.repeat(weights, real.shape[-1], axis=-1)
        return EnsembleScores.of(drawn.reshape(count, size, -1), real.reshape(count, -1), each)

    return {
        name: [scores(step, channels) for step in range(steps)]
        for name, channels in quantities_of(space).items()
    }
