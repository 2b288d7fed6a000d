"""How near a set of sampled functions is to a set of real ones, in L² on their grid."""

import dataclasses
from collections.abc import Mapping
from typing import Annotated

import numpy as np
from jaxtyping import Float

from .._errors import InputError
from .._host import as_numbers, check_finite, in_chunks, spread, squared_distances
from .._types import Indexed, Numbers
from ..spaces import Space, Sphere
from ..spaces._gaussian import laplacian_eigenvalues
from ._calibration import DRAWS, Calibration, lines, pooled, scores_of
from ._modes import all_waves, energies

# Spectra are compared in the shells that hold this share of the energy.
_ENERGY = 0.999
# The most functions of each set in an energy distance.
_MOST_COMPARED = 4000
# The most real functions in a rank histogram.
_MOST_RANKED = 1000
# A sample is a copy if it is this much nearer to one training function than to any other.
_COPY = 1 / 3
# A channel's mean is an offset if it is this many deviations from zero.
_OFFSET = 10


@dataclasses.dataclass(frozen=True)
class Judgement:
    """How far a set of samples is from a set of real functions."""

    mean_error: float
    """‖difference of the means‖, relative to the norm of the real deviation."""
    deviation_error: float
    """The relative L² error of the pointwise standard deviation."""
    spectrum_error: float | None
    """The largest relative error of the radial spectrum, over shells with 99.9% of the energy.

    A mesh has none.
    """
    energy_distance: float
    memorised: float | None
    """The share of samples that copy a training function, if those were given."""
    calibration: Mapping[str, Calibration] = dataclasses.field(default_factory=dict)
    """How the real functions lie among the samples, for each quantity."""

    def __str__(self) -> str:
        copies = "" if self.memorised is None else f", {self.memorised:.1%} memorised"
        spectrum = "" if self.spectrum_error is None else f", spectrum {self.spectrum_error:.3g}"
        errors = (
            f"errors of the mean {self.mean_error:.3g}, deviation {self.deviation_error:.3g}"
            f"{spectrum}; "
            f"energy distance {self.energy_distance:.3g}{copies}"
        )
        return "\n".join([errors, *lines(self.calibration)])


def judge(
    samples: Indexed,
    real: Indexed,
    space: Space,
    training: Indexed | None = None,
    *,
    weights: Numbers | None = None,
) -> Judgement:
    """Compare samples with held-out functions, both in the layout of `space` at one resolution.

    On a mesh, give the nodes' `weights`. Places that are NaN in all of either set are left out.
    """
    samples, real = _on_shared_places(samples, real, space)
    if weights is not None:
        return _on_nodes(samples, real, space, training, np.asarray(weights, float))
    a, b = _rows(samples, space), _rows(real, space)
    if a.shape[1] != b.shape[1] or min(len(a), len(b)) < 2:
        raise InputError("Judging needs two or more samples and real functions, at one resolution.")
    if not np.ptp(b, axis=0).any():
        raise InputError("The real functions are all the same, so relative errors are undefined.")
    standardised = _standardised(samples, real, space)
    a, b = (_rows(u, space) for u in standardised)
    ours, theirs = (radial_spectrum(u, space)[1] for u in standardised)
    shells = np.argsort(-theirs)
    shells = shells[: 1 + np.searchsorted(np.cumsum(theirs[shells]), _ENERGY * theirs.sum())]
    spread = np.linalg.norm(b.std(axis=0))
    return Judgement(
        mean_error=float(np.linalg.norm(a.mean(axis=0) - b.mean(axis=0)) / spread),
        deviation_error=float(np.linalg.norm(a.std(axis=0) - b.std(axis=0)) / spread),
        spectrum_error=float(np.abs(ours[shells] / theirs[shells] - 1).max()),
        energy_distance=energy_distance(samples, real, space),
        memorised=None if training is None else memorised(samples, training, space),
        calibration=_calibration(samples, real, space),
    )


def _on_shared_places(samples: Indexed, real: Indexed, space: Space) -> list[np.ndarray]:
    """Both sets, with NaN at the places that either has in no function."""
    sets = [np.asarray(as_numbers(u, space.name)) for u in (samples, real)]
    ours, theirs = (np.isnan(u).all(axis=0) for u in sets)
    if ours.shape != theirs.shape or np.array_equal(ours, theirs):
        return sets
    return [np.where(ours | theirs, np.nan, u) for u in sets]


def _on_nodes(
    samples: Indexed, real: Indexed, space: Space, training: Indexed | None, weights: np.ndarray
) -> Judgement:
    roots = np.sqrt(weights / weights.mean())[:, None]
    centre = _fields(real, space)[0].mean(axis=0)

    def weighted(functions: Indexed) -> np.ndarray:
        fields = _fields(functions, space)[0]
        if {fields.shape[1:-1], centre.shape[:-1]} != {weights.shape}:
            raise InputError(f"Judging on a mesh needs all functions at its {len(weights)} nodes.")
        return space.from_field(roots * (fields - centre))

    copied = None if training is None else weighted(training)
    found = judge(weighted(samples), weighted(real), space, copied)
    calibration = _calibration(samples, real, space, weights)
    return dataclasses.replace(found, spectrum_error=None, calibration=calibration)


def _calibration(
    samples: Indexed, real: Indexed, space: Space, weights: np.ndarray | None = None
) -> dict[str, Calibration]:
    """Each real function is ranked among samples of its own choosing, a group at a time."""
    ours, theirs = (np.asarray(as_numbers(u, space.name)) for u in (samples, real))
    theirs, space = _at_most(theirs, _MOST_RANKED), space.holding(ours.shape[1:])
    generator, draws = np.random.default_rng(0), min(DRAWS, len(ours))
    weights = space.grid.weights if weights is None else weights
    scores, size = [], max(1, 2**22 // (draws * ours[0].size))
    for start in range(0, len(theirs), size):
        truth = theirs[start : start + size]
        chosen = np.stack([generator.choice(len(ours), draws, replace=False) for _ in truth])
        scores.append(scores_of(ours[chosen], truth, space, weights))
    cases = 1 / (1 / len(ours) + 1 / len(theirs))  # both sets are drawn by chance
    return {name: Calibration.of(own, cases) for name, own in pooled(scores).items()}


def _standardised(samples: Indexed, real: Indexed, space: Space) -> list[np.ndarray]:
    """Both sets by the real statistics, so that no large channel or offset hides an error."""
    (ours, _), (theirs, space) = _fields(samples, space), _fields(real, space)
    places = tuple(range(theirs.ndim - 1))
    gaps = np.isnan(space.to_field(np.asarray(as_numbers(real, space.name))))
    inside = ~gaps.all(axis=0, keepdims=True)
    share = np.maximum(inside.mean(places, keepdims=True), 1e-30)
    mean = theirs.mean(places, keepdims=True) / share
    varies = np.ptp(theirs, axis=0, keepdims=True).any(places, keepdims=True)
    deviation = np.sqrt(theirs.var(axis=0, keepdims=True).mean(places, keepdims=True) / share)
    deviation = np.where(varies, deviation, np.abs(mean) + deviation.max())
    # A smaller mean is a part of the spectrum like any other.
    offset = np.where(np.abs(mean) > _OFFSET * deviation, mean, 0)
    return [space.from_field((u - offset * inside) / deviation) for u in (ours, theirs)]


def _fields(samples: Indexed, space: Space) -> tuple[np.ndarray, Space]:
    samples = np.asarray(as_numbers(samples, space.name))
    samples = np.where(np.isnan(samples).all(axis=0), 0, samples)  # outside the domain
    check_finite(samples, space.name, gaps=False, if_nan="Judging needs complete functions.")
    space = space.holding(samples.shape[1:])
    return space.to_field(samples).astype(float), space


def _rows(samples: Indexed, space: Space) -> Float[np.ndarray, "samples values"]:
    """Vectors whose Euclidean distances are the functions' root mean square ones."""
    fields, space = _fields(samples, space)
    weights = space.grid.weights / space.grid.weights.sum()
    return (fields * np.sqrt(weights)[..., None]).reshape(len(fields), -1)


def _at_most(samples: np.ndarray, most: int) -> np.ndarray:
    return samples[spread(len(samples), most)]


def _distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    centre = b.mean(axis=0)
    return np.sqrt(squared_distances(a - centre, b - centre))


def energy_distance(samples: Indexed, real: Indexed, space: Space) -> float:
    """2E‖X − Y‖ − E‖X − X′‖ − E‖Y − Y′‖, estimated without bias, so it can be slightly negative."""
    samples, real = _on_shared_places(samples, real, space)
    a = _at_most(_rows(samples, space), _MOST_COMPARED)
    b = _at_most(_rows(real, space), _MOST_COMPARED)
    within = [_distances(u, u).sum() / (len(u) * (len(u) - 1)) for u in (a, b)]
    return float(2 * _distances(a, b).mean() - sum(within))


def memorised(samples: Indexed, training: Indexed, space: Space) -> float:
    """The share of samples that are three times nearer to one training function than to the next.

    Smooth families of few parameters give some by chance; held-out functions show how many.
    """
    samples, training = _on_shared_places(samples, training, space)
    a, b = _rows(samples, space), np.unique(_rows(training, space), axis=0)
    if a.shape[1] != b.shape[1] or len(b) < 2:
        raise InputError(
            "Copies are looked for among two or more functions of the same resolution."
        )
    nearest = in_chunks(
        lambda part: np.partition(_distances(part, b), 1)[:, :2], a, 2**23 // len(b)
    )
    return float(np.mean(nearest[:, 0] < _COPY * nearest[:, 1]))


def crps(
    samples: Annotated[Numbers, "samples ..."], truth: Annotated[Numbers, "..."]
) -> Float[np.ndarray, "..."]:
    """E|X − y| − ½E|X − X′| at each point, estimated without bias from two or more samples."""
    x = np.sort(np.asarray(samples, float), axis=0)
    if len(x) < 2:
        raise InputError("The CRPS needs two or more samples.")
    ranks = (2 * np.arange(len(x)) - len(x) + 1) / (len(x) * (len(x) - 1))
    return np.abs(x - np.asarray(truth)).mean(axis=0) - np.tensordot(ranks, x, 1)


def radial_spectrum(samples: Indexed, space: Space) -> tuple[np.ndarray, np.ndarray]:
    """Wavenumbers, and the mean energy in the shell around each, in the grid's own basis."""
    fields, space = _fields(samples, space)
    grid, unit = space.grid, np.abs(fields).max() or 1
    basis = all_waves(grid)
    energy = energies(basis, fields / unit, grid) * unit**2
    step = 1
    if grid.ndim and not isinstance(grid, Sphere):
        step = max((2 if axis.periodic else 1) * np.pi / axis.length for axis in grid.axes)
    shells = np.rint(np.sqrt(laplacian_eigenvalues(basis)) / step).astype(int).ravel()
    totals = np.bincount(shells, energy.sum(axis=-1).ravel())
    return step * np.arange(len(totals)), totals
