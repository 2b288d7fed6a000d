"""Projection pursuit: a number as a sum of a few broken lines, each along one direction."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from .._frozen import AbstractFrozen

_TERMS, _KNOTS, _TURNS = 3, (2, 5, 10, 20), 4
# A term is kept if it leaves at most this share of the squared error.
_WORTHWHILE = 0.9


class BrokenLine(AbstractFrozen):
    """z ↦ the interpolant of `values` at `knots`, at z · `direction`; level beyond the ends."""

    direction: Float[np.ndarray, " features"]
    knots: Float[np.ndarray, " knots"]
    values: Float[np.ndarray, " knots"]

    def __call__(self, z: Float[np.ndarray, "samples features"]) -> Float[np.ndarray, " samples"]:
        return np.interp(z @ np.asarray(self.direction), self.knots, self.values)

    @classmethod
    def fitted(cls, z: np.ndarray, y: np.ndarray, direction: np.ndarray, count: int) -> Self:
        """By least squares, with `count` knots at quantiles."""
        along = z @ direction
        knots = np.unique(np.quantile(along, np.linspace(0.01, 0.99, count)))
        hats = np.stack([np.interp(along, knots, unit) for unit in np.eye(len(knots))], axis=1)
        return cls(direction, knots, np.linalg.lstsq(hats, y)[0])


class _Trial(NamedTuple):
    error: float
    line: BrokenLine


def pursuit(z: Float[np.ndarray, "samples features"], y: np.ndarray) -> tuple[BrokenLine, ...]:
    """Lines whose sum is y less its mean, as far as cross-validation finds it predictable."""
    lines, left = [], y - y.mean()
    for _ in range(_TERMS):
        best = min(_trials(z, left), key=lambda trial: trial.error, default=None)
        if best is None or best.error >= _WORTHWHILE * np.mean(left**2):
            break
        lines.append(best.line)
        left = left - best.line(z)
    return tuple(lines)


def _trials(z: np.ndarray, y: np.ndarray) -> Iterator[_Trial]:
    """Along each feature, and along the direction that least squares finds and then turns."""
    count, features = z.shape

    def trial(line: BrokenLine, free: float) -> _Trial:
        """Generalised cross-validation."""
        return _Trial(
            np.mean((y - line(z)) ** 2) / (1 - (free + len(line.knots)) / count) ** 2, line
        )

    for knots in (knots for knots in _KNOTS if 5 * knots <= count):
        for direction in np.eye(features):
            yield trial(BrokenLine.fitted(z, y, direction, knots), np.log(features))
        used = min(features, count // 5)  # the first features are the most telling
        direction, slopes, left = np.zeros(features), np.ones(count), y
        for _ in range(_TURNS):
            change = np.zeros(features)
            change[:used] = _regression(slopes[:, None] * (z - z.mean(axis=0))[:, :used], left)
            line = BrokenLine.fitted(z, y, direction := direction + change, knots)
            yield trial(line, used)
            step = 0.05 * np.std(z @ direction) or 1.0
            ahead, behind = (
                np.interp(z @ direction + s, line.knots, line.values) for s in (step, -step)
            )
            slopes, left = (ahead - behind) / (2 * step), y - line(z)


def _regression(rows: np.ndarray, y: np.ndarray) -> np.ndarray:
    units = np.where(rows.any(axis=0), np.abs(rows).max(axis=0), 1)
    return np.linalg.lstsq(rows / units, y, rcond=1e-3)[0] / units
