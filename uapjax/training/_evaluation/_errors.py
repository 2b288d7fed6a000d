import dataclasses
import warnings

import jax.numpy as jnp
import numpy as np

from ..._errors import InputError
from ..._host import parts
from ...models import Bands, Operator
from ...models._operator import nearest
from ...spaces import Codebook, Grid, Pairs, Space
from .._pairs._objective import targets

# Bands are nowhere narrower than this share of their mean width.
_NARROWEST = 0.1
# A gap can hide the largest error, so whole targets alone size the bands, given this many.
_WHOLE = 20
_MOST_APART = 16


@dataclasses.dataclass(frozen=True)
class Errors:
    """Errors in the data's units, with norms by the grid's quadrature over the observed targets."""

    samples: int
    relative_l2: float | None
    """The mean of ‖prediction − target‖ / ‖target‖ over the targets that are not zero."""
    worst_relative_l2: float | None
    rmse: float
    zero_targets: int
    accuracy: float | None = None
    """With a codebook, the share of samples that get the right word; the others concern codes."""
    by_channel: tuple[float | None, ...] = ()
    """`relative_l2` of each channel alone, for fields with 2 to 16: large ones can hide small."""

    @classmethod
    def of(cls, prediction: np.ndarray, target: np.ndarray, space: Space) -> "Errors":
        """Compare arrays of shape (samples, *space.shape)."""
        weights = space.grid.weights.ravel()
        apart = space.channels if space.grid.ndim and 1 < space.channels <= _MOST_APART else 0
        prediction = prediction if prediction.ndim == target.ndim else prediction[None]
        measured, done = [], 0
        for truth in parts(target):
            guess = prediction[done : done + len(truth)] if len(prediction) > 1 else prediction[:]
            differences = space.to_field(guess - truth.astype(float)), space.to_field(truth)
            measured.append([_norms(u, weights, apart) for u in differences])
            done += len(truth)
        errors, sizes = np.concatenate(measured, axis=2)
        ratios = [e[s > 0] / s[s > 0] for e, s in zip(errors, sizes, strict=True)]
        means = [float(r.mean()) if r.size else None for r in ratios]
        return cls(
            samples=len(target),
            relative_l2=means[0],
            worst_relative_l2=float(ratios[0].max()) if ratios[0].size else None,
            rmse=float(root_mean_squares(errors[:1], np.ones(len(target)))[0]),
            zero_targets=int((sizes[0] == 0).sum()),
            by_channel=tuple(means[1:]),
        )

    def __str__(self) -> str:
        if self.accuracy is not None:
            return f"accuracy {self.accuracy:.4g}, on {self.samples} samples"
        shown = lambda error: "undefined" if error is None else f"{error:.4g}"
        relative = shown(self.relative_l2)
        if self.by_channel:
            relative += f" (by channel {', '.join(map(shown, self.by_channel))})"
        zeros = f" ({self.zero_targets} zero targets left out)" if self.zero_targets else ""
        return f"relative L2 {relative}{zeros}, RMSE {self.rmse:.4g}, on {self.samples} samples"


def _norms(fields: np.ndarray, weights: np.ndarray, apart: int) -> list[np.ndarray]:
    """Each field's root mean square, then that of its first channels; NaN for a missing one."""
    together = root_mean_squares(fields, np.repeat(weights, fields.shape[-1]))
    with np.errstate(invalid="ignore"):
        return [together, *(root_mean_squares(fields[..., i], weights) for i in range(apart))]


def root_mean_squares(samples: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each sample's root mean square over its values that are not NaN, safe from overflow."""
    rows = samples.reshape(len(samples), -1).astype(float)
    seen = ~np.isnan(rows)
    rows[~seen] = 0
    peak = np.abs(rows).max(axis=1)
    return peak * np.sqrt(
        (rows / np.where(peak > 0, peak, 1)[:, None]) ** 2 @ weights / (seen @ weights)
    )


def evaluate(model: Operator, data: Pairs) -> Errors:
    """The errors of a model on pairs, at their resolution.

    Pairs on the default grid, the closed unit box, take the model's own layouts and bounds.
    """
    return scored(model, data, _outputs(model, data)[0])


def scored(model: Operator, data: Pairs, outputs: np.ndarray) -> Errors:
    """The errors of any outputs in the model's layout; one output stands for all samples."""
    y = targets(model, data)
    errors = Errors.of(outputs, y, model.codomain.holding(y.shape[1:], _stated(data.codomain)))
    if model.codebook is None:
        return errors
    codes = np.asarray(model.codebook.codes)[nearest(model.codebook, np.atleast_2d(outputs[:]))]
    right = np.abs(codes - y).max(axis=1) <= 1e-6
    return dataclasses.replace(errors, accuracy=float(right.mean()))


def _stated(space: Space) -> Grid | None:
    return None if space.grid == Grid(*space.grid.shape) else space.grid


def _outputs(model: Operator, data: Pairs) -> tuple[np.ndarray, Space]:
    space = model.codomain.holding(targets(model, data[:1]).shape[1:], _stated(data.codomain))
    return model.outputs(data.x, _stated(data.domain), space.grid), space


def check_calibration(codebook: Codebook | None, count: int) -> None:
    if codebook is not None or count < 5:
        raise InputError("Bands need numerical targets, and at least 5 pairs to calibrate on.")


def calibrate(model: Operator, data: Pairs) -> Operator:
    """The model with split-conformal error bands, from pairs that it was not trained or chosen on.

    A fifth of the pairs gives the bands their shape along the function, and the rest their size.
    The guarantee holds for new pairs that are exchangeable with these.
    """
    check_calibration(model.codebook, len(data))
    outputs, space = _outputs(model, data := data.loaded())
    if space.grid != model.codomain.grid and not space.mesh:
        raise InputError(f"Calibrate on targets at the training resolution, {model.codomain.grid}.")
    deviation = np.array([d or 1.0 for d in model.target_scaling.deviation])
    errors = np.abs(space.to_field(outputs - data.y)) / deviation
    shaping, sizing = errors[::5], np.delete(errors, np.s_[::5], axis=0)
    whole = ~np.isnan(sizing).reshape(len(sizing), -1).any(axis=1) | bool(space.mesh)
    if whole.sum() >= min(_WHOLE, len(sizing)):
        sizing = sizing[whole]
    else:
        message = (
            "Most calibration targets have gaps, so the bands hold for values that are observed "
            "as these are, and less often for whole functions. Calibrate on whole targets."
        )
        warnings.warn(message, stacklevel=2)
    axes = (0, 1) if space.mesh else (0,)
    seen = np.sum(~np.isnan(shaping), axes, keepdims=True)[0]
    profile = np.sqrt(np.nansum(shaping**2, axes, keepdims=True)[0] / np.maximum(seen, 1))
    profile = np.where(seen > 0, profile, profile.max())
    profile = np.maximum(profile, _NARROWEST * profile.mean() or 1.0)
    scores = np.sort(np.nanmax((sizing / profile).reshape(len(sizing), -1), axis=1))
    return dataclasses.replace(model, bands=Bands(jnp.asarray(profile), jnp.asarray(scores)))
