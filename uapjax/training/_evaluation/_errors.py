"""Errors of predictions, for each quantity on its own scale."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Float

from ..._host import Samples, as_numbers, parts
from ...spaces import Domain, Side, Space

_MOST_APART = 16
# A target counts as no smaller than this share of the smallest tenth, or of the median.
_OF_THE_SMALL, _OF_THE_MEDIAN = 0.05, 1e-6


@dataclasses.dataclass(frozen=True)
class QuantityErrors:
    """The errors of one named quantity. Each ratio is None where it would divide by zero."""

    relative_l2: float | None
    over_spread: float | None
    """The RMSE over that of predicting the mean of these targets. Units and offsets leave it be."""
    rmse: float
    worst_over_spread: float | None = None
    """`over_spread` of its worst channel, which a larger channel cannot hide."""

    def __str__(self) -> str:
        return f"relative L2 {_shown(self.relative_l2)}, {self.beside_the_mean}"

    @property
    def beside_the_mean(self) -> str:
        """The RMSE, and its ratio to that of predicting the mean."""
        whole, worst = self.over_spread, self.worst_over_spread
        if whole is None:
            return f"RMSE {self.rmse:.4g}"
        hidden = f", {worst:.3g} in the worst channel" if worst and worst > 1.5 * whole else ""
        return f"RMSE {self.rmse:.4g} ({whole:.3g} of the mean's{hidden})"


@dataclasses.dataclass(frozen=True)
class Errors:
    """Errors in the data's units, with norms by the grid's quadrature over the observed targets.

    For a dictionary of targets, the relative errors are the mean and the worst over them.
    """

    samples: int
    relative_l2: float | None
    """The mean of ‖prediction − target‖ / ‖target‖ over the targets that are not zero.

    A target far smaller than nearly all others is divided by a floor instead; see `ratios`.
    """
    worst_relative_l2: float | None
    rmse: float | None
    """None for several targets in a dictionary, whose units differ."""
    zero_targets: int
    accuracy: float | None = None
    """With a codebook, the share of samples that get the right word; the others concern codes."""
    by_channel: tuple[float | None, ...] = ()
    """`relative_l2` of each channel alone, for fields with 2 to 16: large ones can hide small."""
    by_quantity: Mapping[str, QuantityErrors] = dataclasses.field(default_factory=dict)
    unusual: int = 0
    """How many inputs are unlike those that the model was trained on."""
    trained_on: int = 0
    """How many of the samples the model was trained on; an estimate past 4096 training pairs."""
    commonest: float | None = None
    """With a codebook, the share of samples in the commonest class: the accuracy to beat."""

    @classmethod
    def of(
        cls, prediction: Any, target: Any, space: Side, node_weights: np.ndarray | None = None
    ) -> "Errors":
        """Compare samples in `space`. One prediction may stand for all the samples.

        The nodes of meshes count alike, unless `node_weights` has a row for each sample.
        """
        given = zip(space.take(prediction), space.take(target), space.factors, strict=True)
        own = [
            _of_one(guess, truth, factor, node_weights if factor.mesh else None)
            for guess, truth, factor in given
        ]
        if len(own) == 1:
            return own[0]
        means = [e.relative_l2 for e in own if e.relative_l2 is not None]
        worst = [e.worst_relative_l2 for e in own if e.worst_relative_l2 is not None]
        return cls(
            samples=own[0].samples,
            relative_l2=float(np.mean(means)) if means else None,
            worst_relative_l2=max(worst, default=None),
            rmse=None,
            zero_targets=sum(e.zero_targets for e in own),
            by_quantity={name: value for e in own for name, value in e.by_quantity.items()},
        )

    def __str__(self) -> str:
        samples = f"on {self.samples} samples"
        samples += f", {self.unusual} with unusual inputs" if self.unusual else ""
        samples += f", {self.trained_on} of them trained on" if self.trained_on else ""
        if self.accuracy is not None:
            share = f"{self.commonest or 0:.0%} are of the commonest class"
            return f"accuracy {self.accuracy:.4g}, {samples}; {share}"
        text, several = f"relative L2 {_shown(self.relative_l2)}", len(self.by_quantity) > 1
        if self.by_channel and len(self.by_channel) != len(self.by_quantity):
            text += f" (by channel {', '.join(map(_shown, self.by_channel))})"
        if self.zero_targets:
            text += f" ({self.zero_targets} zero targets left out)"
        if not several:
            (only,) = self.by_quantity.values()
            return f"{text}, {only.beside_the_mean}, {samples}"
        lines = [f"  {name}: {errors}" for name, errors in self.by_quantity.items()]
        return "\n".join([f"{text}, {samples}", *lines])


def _shown(error: float | None) -> str:
    return "undefined" if error is None else f"{error:.4g}"


def _of_one(
    prediction: Samples, target: Samples, space: Space[Domain], node_weights: np.ndarray | None
) -> Errors:
    prediction, target = (
        as_numbers(u, space.name) if np.ma.isMaskedArray(u) else u for u in (prediction, target)
    )
    apart, step = space.array_channels, space.channels // space.array_channels
    apart = apart if space.grid.ndim and 1 < apart <= _MOST_APART else 0
    named = list(space.parts.values()) if len(space.parts) > 1 else []
    groups = [slice(None), *named, *(slice(i * step, (i + 1) * step) for i in range(apart))]
    prediction = prediction if prediction.ndim == target.ndim else np.asarray(prediction)[None]
    mean, measured, by_channel, done = mean_field(target, space), [], [], 0
    for part in parts(target):
        guess = prediction[done : done + len(part)] if len(prediction) > 1 else prediction[:]
        truth = space.to_field(part).astype(float)
        fields = space.to_field(guess) - truth, truth, truth - mean
        weights = None if node_weights is None else node_weights[done : done + len(part)]
        measured.append([[_norms(u[..., g], space, weights) for u in fields] for g in groups])
        by_channel.append([_channel_norms(u, space) for u in fields])
        done += len(part)
    norms = np.concatenate(measured, axis=2)
    channels = np.hypot.reduce(by_channel, axis=0)
    whole, *others = (_summary(own, channels[:, g]) for own, g in zip(norms, groups, strict=True))
    errors, sizes, _ = norms[0]
    return Errors(
        samples=len(target),
        relative_l2=whole.relative_l2,
        worst_relative_l2=float(ratios(errors, sizes).max()) if sizes.any() else None,
        rmse=whole.rmse,
        zero_targets=int((sizes == 0).sum()),
        by_channel=tuple(channel.relative_l2 for channel in others[len(named) :]),
        by_quantity=dict(zip(space.parts, others[: len(named)] or [whole], strict=True)),
    )


def _summary(
    norms: Float[np.ndarray, "3 samples"], channels: Float[np.ndarray, "3 channels"]
) -> QuantityErrors:
    """From the norms of the errors, of the targets, and of the targets less their mean."""
    with np.errstate(invalid="ignore"):
        rmse, size, spread = root_mean_squares(norms, np.ones(norms.shape[1])).tolist()
    relative, varying = ratios(norms[0], norms[1]), channels[2] > 1e-7 * channels[1]
    return QuantityErrors(
        float(relative.mean()) if relative.size else None,
        rmse / spread if spread > 1e-15 * size else None,
        rmse,
        float(np.max(channels[0, varying] / channels[2, varying])) if varying.any() else None,
    )


def ratios(errors: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Errors over sizes, where those are not zero. With a floor, lest a tiny one swamp all."""
    errors, sizes = errors[sizes > 0], sizes[sizes > 0]
    if not sizes.size:
        return errors
    small, median = np.quantile(sizes, [0.1, 0.5], method="higher")
    return errors / np.maximum(sizes, max(_OF_THE_SMALL * small, _OF_THE_MEDIAN * median))


def _channel_norms(fields: np.ndarray, space: Space[Domain]) -> Float[np.ndarray, " channels"]:
    """Each channel's norm over all these samples. Only their ratios mean anything."""
    fields = np.nan_to_num(fields).reshape(len(fields), -1, fields.shape[-1])
    peaks = np.abs(fields).max(axis=(0, 1))
    scaled = fields / np.where(peaks > 0, peaks, 1)
    return peaks * np.sqrt(np.einsum("spc,spc,p->c", scaled, scaled, space.grid.weights.ravel()))


def _norms(
    fields: np.ndarray, space: Space[Domain], node_weights: np.ndarray | None
) -> Float[np.ndarray, " samples"]:
    """Each field's root mean square, or NaN if it is all missing."""
    weights = space.grid.weights.ravel() if node_weights is None else node_weights
    weights = np.repeat(weights, fields.shape[-1], axis=-1)
    with np.errstate(invalid="ignore"):
        return root_mean_squares(fields, weights) * (2**0.5 if space.complex else 1)


def root_mean_squares(samples: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each sample's root mean square over its values that are not NaN, safe from overflow."""
    rows = samples.reshape(len(samples), -1).astype(float)
    seen = ~np.isnan(rows)
    rows[~seen] = 0
    peak = np.abs(rows).max(axis=1)
    squares = (rows / np.where(peak > 0, peak, 1)[:, None]) ** 2
    return peak * np.sqrt(np.vecdot(squares, weights) / np.vecdot(seen, weights))


def mean_field(samples: Samples, space: Space[Domain]) -> Float[np.ndarray, "*grid channels"]:
    """The mean sample: a function, or a constant if each sample has its own nodes."""
    total = count = np.zeros(())
    for field in map(space.to_field, parts(samples)):
        seen, axes = ~np.isnan(field), space.grid.sample_axes
        total, count = total + np.sum(field, axes, float, where=seen), count + seen.sum(axes)
    places = tuple(range(total.ndim - 1))
    overall = total.sum(places) / np.maximum(count.sum(places), 1)
    mean = np.where(count > 0, total / np.maximum(count, 1), overall)
    return np.broadcast_to(mean, (*space.grid.shape, space.channels))
