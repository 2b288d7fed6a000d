"""A few numbers for each sample, which mean the same at any resolution."""

import functools
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from ...spaces import Axis, Domain, Grid, Nodes, Quantity
from ...spaces._local import interpolation_weights

# The most points at which a field is read.
_PROBES = 256


class Sketch(NamedTuple):
    """`values` and `extremes` are standardised; `sizes` are in the data's units."""

    values: Float[np.ndarray, "samples *probes channels"]
    extremes: Float[np.ndarray, "samples 2 channels"]
    sizes: Float[np.ndarray, "samples channels"]

    @classmethod
    def of(cls, samples: np.ndarray, quantity: Quantity, trained: Domain) -> Self:
        """A grid is read at points of the `trained` one; a mesh by its extremes alone."""
        fields = quantity.space.to_field(samples)
        points = fields.reshape(len(fields), -1, fields.shape[-1])
        ends = extremes(points)
        features = {}
        if quantity.space.weighted and isinstance(trained, Nodes):
            # Integrals say what the mesh covers, and not how finely.
            features = trained.feature_channels
            weights = points[..., trained.dimensions]
            volumes = np.nansum(weights, axis=1, keepdims=True)
            ends[..., trained.dimensions] = volumes
            for i in features.get("distance", ()):
                ends[..., i] = np.nansum(weights / volumes * points[..., i], axis=1, keepdims=True)
        values = ends if quantity.space.mesh else _probed(fields, quantity.grid, trained)
        sizes = np.maximum(-ends[:, 0], ends[:, 1])
        sizes[:, features.get("normal", [])] = 1  # a component may be nothing but rounding
        if isinstance(trained, Nodes) and trained.queries:  # any points in their range will do
            values, sizes = np.zeros_like(values), np.ones_like(sizes)
        encode = quantity.scaling.encode
        with np.errstate(over="ignore", invalid="ignore"):
            standardised = encode(values, Grid(*values.shape[1:-1])), encode(ends, Grid(2))
        return cls(*standardised, sizes)

    @property
    def rows(self) -> Float[np.ndarray, "samples values"]:
        return self.values.reshape(len(self.values), -1)

    def detail(self) -> Float[np.ndarray, " samples"]:
        """The root mean square of the steps between neighbouring points."""
        total = np.zeros(len(self.values))
        for axis in range(1, self.values.ndim - 1):
            lines = np.moveaxis(self.values, axis, 1)
            steps = lines[:, 1::2] - lines[:, :-1:2]
            total += mean_of_known(steps.reshape(len(steps), -1) ** 2, axis=1)
        return np.sqrt(total)

    def measures(self) -> Float[np.ndarray, "samples measures"]:
        """The detail; and each channel's mean, deviation, root mean square and extremes."""
        points = self.values.reshape(len(self.values), -1, self.values.shape[-1])
        mean, squares = mean_of_known(points, axis=1), mean_of_known(points**2, axis=1)
        if points.shape[1] == 1:
            return np.c_[mean, np.sqrt(squares.mean(axis=1))]
        deviation, ends = np.sqrt(np.abs(squares - mean**2)), np.nan_to_num(self.extremes)
        return np.c_[self.detail(), mean, deviation, np.sqrt(squares), ends[:, 0], ends[:, 1]]

    def some(self, rows: slice | np.ndarray) -> "Sketch":
        return Sketch(*(part[rows] for part in self))


def extremes(points: Float[np.ndarray, "samples points channels"]) -> np.ndarray:
    """Each sample's least and greatest value in each channel, gaps aside."""
    lines = np.ascontiguousarray(points.swapaxes(1, 2))
    return np.stack([np.fmin.reduce(lines, axis=2), np.fmax.reduce(lines, axis=2)], axis=1)


def mean_of_known(values: np.ndarray, axis: int) -> np.ndarray:
    """The mean of what is not NaN; zero where that is nothing."""
    if not np.isnan(mean := values.mean(axis)).any():
        return mean
    return np.nansum(values, axis) / np.maximum(np.sum(~np.isnan(values), axis), 1)


def _probed(fields: np.ndarray, grid: Domain, trained: Domain) -> np.ndarray:
    for i, (axis, known) in enumerate(zip(grid.axes, trained.axes, strict=True), 1):
        probes = _probes(known.size, max(1, int(_PROBES ** (1 / grid.ndim) / 2)))
        if axis != known:
            index, weights = _stencils(axis, known, tuple(probes.tolist()))
            near = np.moveaxis(fields, i, -1)[..., index]
            fields = np.moveaxis(np.einsum("...ij,ij->...i", near, weights), -1, i)
        elif len(probes) < axis.size:
            fields = np.take(fields, probes, axis=i)
    return fields


@functools.lru_cache(16)
def _stencils(axis: Axis, known: Axis, probes: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    return interpolation_weights(axis, known.points[list(probes)])


def _probes(size: int, pairs: int) -> np.ndarray:
    """Indices along an axis, in pairs of neighbours so that fine detail shows."""
    if size <= 2 * pairs:
        return np.arange(size)
    firsts = ((np.arange(pairs) + 0.5) * size / pairs - 1).astype(int)
    return np.stack([firsts, firsts + 1], axis=1).ravel()
