"""Observed values of a function, checked, and turned into evidence on its coefficients."""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from .._errors import InputError
from .._host import as_numbers
from .._types import Numbers
from ..spaces import Domain, Grid, Scaling, Space, Where, blank_fills, check_fills
from ..spaces._local import points_in
from ._guidance import LinearEvidence
from ._modes import Modes

_MOST_OBSERVATIONS = 4096
# No distribution has more than 1% of its values this many deviations from their mean.
_IMPLAUSIBLE = 10


class Observed(NamedTuple):
    """The values that were observed, in the data's units. `places` count the points of `where`."""

    where: Domain | Array
    places: Int[np.ndarray, " observed"]
    channels: Int[np.ndarray, " observed"]
    values: Float[np.ndarray, " observed"]
    noise: Float[np.ndarray, " observed"]


def observed(
    values: Numbers,
    where: Where | None,
    noise: Numbers,
    space: Space[Domain],
    scaling: Scaling,
    locate: Callable[[Where], Grid | Array] | None = None,
) -> Observed:
    """The arguments of `Diffusion.observe`, for a function of `space`. `locate` checks `where`."""
    samples = as_numbers([values], "the observations")
    samples = np.asarray(blank_fills(samples, space.arrangement.fill))
    if where is None or isinstance(where, Grid):
        layout = space.holding(samples.shape[1:], where)
        located, sizes = layout.grid, layout.grid.shape
        located = locate(located) if locate and isinstance(located, Grid) else located
    elif isinstance(space.grid, Grid):
        located = locate(where) if locate else points_in(space.grid, where)
        layout, sizes = space.at(located), located.shape[:1]
    else:
        raise InputError(
            f"Give {space.name!r} at all the nodes, with NaN where it is not observed."
        )
    expected = layout.from_field(np.empty((*sizes, space.channels))).shape
    if (
        samples.shape[1:] != expected
        or np.shape(noise) not in ((), expected)
        or np.any(np.asarray(noise) < 0)
    ):
        raise InputError(f"Expected values of shape {expected}, and one noise ≥ 0 or one each.")
    if np.isinf(samples).any() or np.isnan(samples).all():
        raise InputError("Observations must be finite numbers or NaN, and not all NaN.")
    check_fills(samples, layout, scaling)
    noise = np.multiply(noise, 1 + 1j) / 2**0.5 if space.complex else noise
    field, errors = (
        layout.to_field(np.broadcast_to(a, samples.shape)).reshape(-1, space.channels)
        for a in (samples, noise)
    )
    places, channels = found = np.nonzero(~np.isnan(field))
    if len(places) > _MOST_OBSERVATIONS:
        raise InputError(f"At most {_MOST_OBSERVATIONS} values can be observed; thin them out.")
    return Observed(located, places, channels, field[found], errors[found].astype(float))


def linear_evidence(
    seen: Observed, modes: Modes, scaling: Scaling, name: str, extrapolate: bool
) -> LinearEvidence:
    where = seen.where
    points = where
    if isinstance(where, Grid):
        nodes = modes.nodes
        points = where.points.reshape(where.size, where.ndim) if nodes is None else nodes.points
    chosen = np.asarray(points)[seen.places], seen.channels
    mean, matrix = _affine_map(modes, *map(jnp.asarray, chosen))
    centres, units = (np.array(a)[seen.channels] for a in (scaling.mean, scaling.deviation))
    values = (seen.values - centres) / np.where(units > 0, units, np.inf)
    residuals, deviations = jnp.subtract(values, mean), seen.noise / np.where(units > 0, units, 1)
    if not extrapolate:
        # The data's overall variance, which is one, is added for places that hardly vary.
        variances = np.square(matrix) @ np.ravel(modes.variances) + deviations**2 + 1
        check_plausible(np.abs(residuals) / np.sqrt(variances), seen.channels, name)
    return LinearEvidence(matrix, residuals, jnp.asarray(deviations))


def check_plausible(distances: np.ndarray, channels: np.ndarray, name: str) -> None:
    """Refuse observations that are mostly many deviations from what training showed."""
    worst = max(np.median(distances[channels == channel]) for channel in np.unique(channels))
    if worst > _IMPLAUSIBLE:
        raise InputError(
            f"The observations of {name!r} lie about {worst:.3g} deviations from the training "
            "data's mean. Check their units. To go on all the same, use --extrapolate "
            "(`extrapolate=True` in Python)."
        )


@eqx.filter_jit
def _affine_map(modes: Modes, points: Array, channels: Array) -> tuple[Array, Array]:
    """The offset and the matrix of the map from coefficients to the observed values."""
    values = lambda c: modes.synthesise(c, points)[jnp.arange(len(points)), channels]
    zero = jnp.zeros_like(modes.variances)
    return values(zero), jax.jacrev(values)(zero).reshape(len(points), -1)
