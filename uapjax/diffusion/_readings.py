"""Evidence about a function from noisy readings of what an operator makes of it."""

from collections.abc import Mapping
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PyTree, Scalar

from .._errors import InputError, require_kind
from .._host import as_inexact
from ..models import Operator
from ..spaces import Domain, Grid, Pairs, Scaling, Space, by_factor, each, interpolate
from ..spaces._transform import EXACT
from ..training import unseen
from ._guidance import AbstractEvidence, Likelihood
from ._modes import Modes
from ._observations import Observed, check_plausible, observed

# The operator's errors are measured on at most this many pairs, and need at least this many.
_MOST_HELD_OUT, _FEWEST_HELD_OUT = 2000, 8


class _Gauges(eqx.Module):
    """Where one of the operator's outputs is read."""

    name: str = eqx.field(static=True)
    where: Domain | Array
    places: Int[Array, " read"]
    channels: Int[Array, " read"]


class Readings(AbstractEvidence):
    """Evidence that `values` are some outputs of `operator` for the sample, plus Gaussian errors.

    `whitening` turns those errors into standard normal ones.
    """

    modes: Modes
    scaling: Scaling
    outside: Bool[Array, "*grid channels"] | None
    """Where the samples are NaN."""
    operator: Operator
    unknown: Space = eqx.field(static=True)
    """The operator's input that the sample stands for."""
    known: dict[str, PyTree]
    gauges: tuple[_Gauges, ...]
    values: Float[Array, " readings"]
    whitening: Float[Array, "readings readings"]

    @classmethod
    def of(
        cls,
        modes: Modes,
        space: Space,
        scaling: Scaling,
        outside: Bool[Array, "*grid channels"] | None,
        operator: Operator,
        seen: Mapping[str, Observed],
        known: Mapping[str, Any],
        held_out: Pairs | None,
    ) -> Self:
        """`space`, `scaling` and `outside` are those of the samples."""
        unknown = _unknown_input(operator, space, known)
        if outside is not None and not (unknown.masked or unknown.gaps):
            raise InputError(
                f"The samples are NaN at some places, but the operator needs {unknown.name!r} "
                "everywhere. Learn the prior from functions like the operator's inputs."
            )
        gauges = tuple(
            _Gauges(name, own.where, jnp.asarray(own.places), jnp.asarray(own.channels))
            for name, own in seen.items()
        )
        values = np.concatenate([own.values for own in seen.values()])
        noise = np.concatenate([own.noise for own in seen.values()])
        if not noise.min() > 0:
            raise InputError(
                "Readings of an operator's output need the deviation of their errors, above zero: "
                "--noise (`noise=` in Python)."
            )
        covariance = np.diag(noise**2)
        if held_out is not None:
            bias, added = _model_error(operator, held_out, gauges)
            values, covariance = values - bias, covariance + added
        whitening = np.linalg.inv(np.linalg.cholesky(covariance))
        given = {
            own.name: _checked(operator, i, known[own.name])
            for i, own in enumerate(operator.domain.factors)
            if own.name != unknown.name
        }
        arrays = jnp.asarray(values), jnp.asarray(whitening)
        return cls(modes, scaling, outside, operator, unknown, given, gauges, *arrays)

    def predicted(self, u: Float[Array, "*modes"]) -> Float[Array, " readings"]:
        """What the gauges would read, with no noise, for a sample with these coefficients."""
        domain, codomain = self.operator.domain, self.operator.codomain
        grid = self.modes.grid if self.unknown.mesh else self.unknown.grid
        field = self.scaling.decode(self.modes.synthesise(u, grid))
        x = self.unknown.from_field(self.modes.masked(field, self.outside, grid))
        onto = {own.name: own.where for own in self.gauges if own.where.ndim}
        inputs = domain.give([self.known.get(own.name, x) for own in domain.factors])
        outputs = self.operator(inputs, onto={k: w for k, w in onto.items() if not _is_mesh(w)})
        fields = {
            own.name: own.at(onto.get(own.name, own.grid)).to_field(y)
            for own, y in zip(codomain.factors, codomain.take(outputs), strict=True)
        }
        return jnp.concat([_read(own, fields[own.name]) for own in self.gauges])

    def log_density(self, u: Float[Array, "*modes"]) -> Scalar:
        errors = jnp.matmul(self.whitening, self.predicted(u) - self.values, precision=EXACT)
        return -jnp.sum(errors**2) / 2

    def pull(self, u: Float[Array, "*modes"], variances: Float[Array, "*modes"]) -> Array:
        return Likelihood(self.log_density).pull(u, variances)

    @property
    def degrees_of_freedom(self) -> int:
        return len(self.values)


def _is_mesh(where: Domain | Array) -> bool:
    return isinstance(where, Domain) and bool(where.coordinates)


def _read(gauges: _Gauges, field: Array) -> Array:
    return field.reshape(-1, field.shape[-1])[gauges.places, gauges.channels]


def observed_outputs(
    operator: Operator, values: Any, where: Any, noise: Any, extrapolate: bool
) -> dict[str, Observed]:
    """The arguments of `Diffusion.observe`, for those of the operator's outputs that they name."""
    require_kind("through", operator, Operator, "an operator, such as `ux.fit(data).model`")
    side, seen = operator.codomain, {}
    if operator.embedding is not None or operator.codebook is not None:
        raise InputError(
            "Readings need an operator between functions, with no embedding or labels."
        )
    if len(side.factors) > 1 and not isinstance(values, Mapping):
        raise InputError(f"The operator gives {side.name}; give the readings by name, in a dict.")
    by_output = zip(
        side.factors,
        each(operator.target_scaling),
        by_factor(side, values, "values"),
        by_factor(side, where, "where"),
        by_factor(side, noise, "noise"),
        strict=True,
    )
    for space, scaling, readings, places, deviations in by_output:
        if readings is None:
            continue
        found = observed(readings, places, 0 if deviations is None else deviations, space, scaling)
        seen[space.name] = found
        if not (extrapolate or scaling.scales):
            mean = np.array(scaling.mean)[found.channels]
            deviation = np.array(scaling.deviation)[found.channels]
            sizes = np.maximum(np.hypot(deviation, found.noise), np.finfo(float).tiny)
            check_plausible(np.abs(found.values - mean) / sizes, found.channels, space.name)
    if not seen:
        raise InputError(f"There are no readings; give some of {side.name}.")
    return seen


def _unknown_input(operator: Operator, space: Space, known: Mapping[str, Any]) -> Space:
    by_factor(operator.domain, known, "known")
    unknown = [own for own in operator.domain.factors if own.name not in known]
    if len(unknown) != 1:
        raise InputError(
            f"The operator takes {operator.domain.name}. Give all but the one that is sampled as "
            "`known` (--known as a command)."
        )
    (own,) = unknown
    fits = own.grid.shape == space.grid.shape if own.mesh else own.grid.shares_box(space.grid)
    if not (fits or own.grid == space.grid) or own.channels != space.channels or own.geometry:
        raise InputError(
            f"The samples are {space.describe()}, but the operator takes {own.describe()}. Learn "
            "the prior from functions like the operator's inputs."
        )
    return own  # pyright: ignore[reportReturnType]


def _checked(operator: Operator, i: int, value: Any) -> Array:
    """A known input. Sampling traces it, and so cannot check it."""
    space = operator.domain.factors[i]
    value = as_inexact(space.grid.as_array(value))
    operator.quantities()[0][i].checked(np.asarray(value)[None])
    return jnp.asarray(value)


def _model_error(
    operator: Operator, held_out: Pairs, gauges: tuple[_Gauges, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the covariance of what the operator misses at the gauges."""
    require_kind("held_out", held_out, Pairs, "`ux.Pairs(x, y)`")
    data = unseen(operator, held_out.conformed(operator.domain, operator.codomain), "rely")
    if len(data) < _FEWEST_HELD_OUT:
        raise InputError(
            f"Measuring the operator's error needs {_FEWEST_HELD_OUT} or more pairs that it was "
            "not trained on."
        )
    data = data.loaded(_MOST_HELD_OUT)
    grids, onto = (
        {own.name: own.grid for own in side.factors if not own.mesh}
        for side in (data.domain, data.codomain)
    )
    predicted = data.codomain.take(operator.predict(data.x, grid=grids, onto=onto))
    misses = {
        space.name: (space.grid, space.to_field(y[:] - guess))
        for (space, y), guess in zip(data.targets, predicted, strict=True)
    }
    errors = np.concatenate([_at_gauges(own, *misses[own.name]) for own in gauges], axis=1)
    if np.isnan(errors).any():
        raise InputError("The held-out targets have NaN at the readings; leave those pairs out.")
    centred = errors - errors.mean(axis=0, dtype=float)
    covariance = centred.T @ centred / (len(errors) - 1)
    # With few pairs for the readings, the correlations are mostly chance.
    trust = len(errors) / (len(errors) + errors.shape[1])
    return errors.mean(axis=0), trust * covariance + (1 - trust) * np.diag(np.diag(covariance))


def _at_gauges(gauges: _Gauges, grid: Domain, fields: np.ndarray) -> np.ndarray:
    def read(field: Array) -> Array:
        if isinstance(grid, Grid) and grid.ndim:
            field = interpolate(field, grid, gauges.where)  # pyright: ignore[reportArgumentType]
        return _read(gauges, field)

    return np.asarray(jax.vmap(read)(jnp.asarray(fields)))
