import dataclasses
import warnings
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, Scalar

from .._errors import InputError, require_counts, require_kind
from .._host import as_numbers, in_chunks, on_devices
from .._random import require_key
from .._types import Indexed, Numbers
from ..models import Given, Novelty, Seen
from ..spaces import Grid, Quantity, Scaling, Space, Where, blank_fills, check_fills, restrict
from ..spaces._data._masks import check_present
from ..spaces._local import points_in
from ._denoisers import AbstractDenoiser
from ._guidance import AbstractEvidence, Likelihood, LinearEvidence
from ._modes import Modes
from ._process import Process
from ._samplers import AbstractSampler, Flow

_GUIDED_LEVELS, _MOST_OBSERVATIONS, _MOST_DRAWS = 96, 4096, 4
# No law has more than 1% of its values this many deviations from their mean.
_IMPLAUSIBLE = 10
_GIVEN = "(`given=` in Python, --given as a command)"


class Diffusion(eqx.Module):
    """A law of functions: of `space`, or of `space` given an input in `given_space`.

    `seen` summarises the training inputs, for `novelty`.
    """

    denoiser: AbstractDenoiser
    modes: Modes
    space: Space
    scaling: Scaling
    given_space: Space | None = None
    given_scaling: Scaling | None = None
    seen: Seen | None = None

    @property
    def given(self) -> Quantity | None:
        """The input of a conditional model."""
        if self.given_space is None or self.given_scaling is None:
            return None
        return Quantity(self.given_space, self.given_scaling, is_input=True)

    def process(self, given: Array | None = None) -> Process:
        """The denoiser on coefficients, for a sampler. `given` is one standardised input field."""
        process = Process.gaussian(self.modes.variances, self.modes.noise)

        def denoise(v: Array, sigma: Scalar) -> Array:
            w, angle = v / process.deviation(sigma), process.angle(sigma)
            inputs = None if given is None else jnp.broadcast_to(given, (len(v), *given.shape))
            slope = self.denoiser(w, jnp.full(len(v), sigma), inputs, self.modes)
            return jnp.sqrt(process.variances) * (jnp.cos(angle) * w - jnp.sin(angle) * slope)

        return process._replace(denoise=denoise)

    def function(self, coefficients: Array, where: Where | None = None) -> Array:
        """One sample, from its coefficients, in the data's layout and units."""
        where = self.space.grid if where is None else where
        u = self.scaling.decode(self.modes.synthesise(coefficients, where))
        return self.space.at(where).from_field(u)

    def sample(
        self,
        key: PRNGKeyArray,
        count: int = 1,
        *,
        onto: Where | None = None,
        given: Numbers | None = None,
        evidence: AbstractEvidence | None = None,
        sampler: AbstractSampler | None = None,
        extrapolate: bool = False,
    ) -> Float[np.ndarray, "count ..."]:
        """Draw functions, on any grid or at any points. A key gives the same ones everywhere.

        `given` is the input, for a model of p(y | x). One far from those in training is refused,
        unless `extrapolate` is set. `evidence` comes from `observe` or `weigh`.
        The default sampler is `Flow()`, with three times the levels under evidence.
        """
        require_key(key)
        require_counts(count=count)
        require_kind("evidence", evidence, AbstractEvidence | None, "from `observe` or `weigh`")
        where = self.space.grid if onto is None else onto
        where = where if isinstance(where, Grid) else points_in(self.space.grid, where)
        space = self.space.at(where)
        space.check_output_size(count)
        sampler = sampler or (Flow() if evidence is None else Flow(_GUIDED_LEVELS))
        field = self._given(given)
        if given is not None and not extrapolate:
            self.novelty(as_numbers([given], "given")).check().warn()
        chunk = self.denoiser.chunk(self.modes)
        draw = lambda rows: on_devices(_draw, rows, chunk, self, sampler, key, field, evidence)
        c = draw(np.arange(count))
        if evidence is not None:
            _redraw(c, evidence, draw, min(chunk, count))
        synthesise = lambda c: _synthesise(self.modes, c, where)
        u = in_chunks(synthesise, c, 2**22 // space.grid.size).astype(self.scaling.dtype)
        if not np.isfinite(u).all():
            raise InputError("Sampling overflowed; the evidence may be far from all training data.")
        return space.from_field(self.scaling.decode(u))

    def novelty(self, x: Indexed) -> Novelty:
        """How unlike the training inputs of a conditional model each of these is."""
        return Novelty.of([self._inputs(x)])

    def _inputs(self, x: Indexed) -> Given:
        if self.given_space is None or self.given is None:
            raise InputError(f"This model takes no input function {_GIVEN}.")
        samples = as_numbers(x, self.given_space.name)
        space = self.given_space.holding(samples.shape[1:])
        given = dataclasses.replace(self.given, space=space)
        samples = given.checked(samples)
        check_present(space, [samples])
        given.check_signs(samples)
        return Given(samples, given, self.given_space.grid, self.seen)

    def _given(self, x: Numbers | None) -> Array | None:
        if x is None:
            if self.given_space is not None:
                raise InputError(f"This model needs an input function {_GIVEN}.")
            return None
        samples, given, trained, _ = self._inputs(as_numbers([x], "given"))
        assert isinstance(given.grid, Grid)
        assert isinstance(trained, Grid)
        return restrict(given.fields(samples)[0], given.grid, trained)

    def observe(
        self,
        values: Numbers,
        where: Where | None = None,
        noise: Numbers = 0.0,
        *,
        extrapolate: bool = False,
    ) -> LinearEvidence:
        """Evidence from values in the data's layout, in which NaN means not observed.

        They lie on `where`, a grid or a list of points; by default, the model's grid at their
        resolution. `noise` is the standard deviation of their errors: one number, or one each.
        Values that are mostly far outside the law's range are refused, unless `extrapolate` is set.
        """
        samples = as_numbers([values], "the observations")
        values = np.asarray(blank_fills(samples, self.space.arrangement.fill))
        if where is None or isinstance(where, Grid):
            where = self.space.holding(values.shape[1:], where).grid
            points, space = where.points.reshape(where.size, where.ndim), self.space.on(where)
        else:
            points = np.asarray(points_in(self.space.grid, where))
            space = self.space.at(points)
        sizes = where.shape if isinstance(where, Grid) else (len(points),)
        expected = space.from_field(np.empty((*sizes, space.channels))).shape
        if (
            values.shape[1:] != expected
            or np.shape(noise) not in ((), expected)
            or np.any(np.asarray(noise) < 0)
        ):
            raise InputError(f"Expected values of shape {expected}, and one noise ≥ 0 or one each.")
        if np.isinf(values).any() or np.isnan(values).all():
            raise InputError("Observations must be finite numbers or NaN, and not all NaN.")
        check_fills(values, space, self.scaling)
        noise = np.multiply(noise, 1 + 1j) / 2**0.5 if space.complex else noise
        field, noise = (
            space.to_field(np.broadcast_to(a, values.shape)).reshape(len(points), -1)
            for a in (values, noise)
        )
        field = self.scaling.encode(field)
        places, channels = np.nonzero(~np.isnan(field))
        if len(places) > _MOST_OBSERVATIONS:
            raise InputError(f"At most {_MOST_OBSERVATIONS} values can be observed; thin them out.")
        mean, matrix = _observation(self.modes, *map(jnp.asarray, (points[places], channels)))
        deviations = (noise / np.array([d or 1.0 for d in self.scaling.deviation]))[
            places, channels
        ]
        residuals = jnp.subtract(field[places, channels], mean)
        if not extrapolate:
            # The data's overall variance, which is one, is added for places that hardly vary.
            variances = np.square(matrix) @ np.ravel(self.modes.variances) + deviations**2 + 1
            _check_plausible(np.abs(residuals) / np.sqrt(variances), channels, space.name)
        return LinearEvidence(matrix, residuals, jnp.asarray(deviations))

    def weigh(
        self, log_likelihood: Callable[[Array], Scalar], grid: Grid | None = None
    ) -> Likelihood:
        """Evidence from a JAX function of one sample, on `grid`, in the data's own units."""
        spacing = float(jnp.finfo(jnp.result_type(float)).eps)
        if any(
            spacing * abs(m) > 0.01 * d > 0
            for m, d in zip(self.scaling.mean, self.scaling.deviation, strict=True)
        ):
            raise InputError(
                "Float32 cannot resolve this data beside its mean; centre it before fitting."
            )
        return Likelihood(lambda coefficients: log_likelihood(self.function(coefficients, grid)))

    def __str__(self) -> str:
        given = f"\ngiven {self.given_space.describe(None, None)}" if self.given_space else ""
        kind = f"{type(self.denoiser).__name__} on {self.modes.variances.size} modes"
        return f"Diffusion: {kind}\nlaw of {self.space.describe(None, None)}{given}"

    __repr__ = __str__


def _check_plausible(distances: np.ndarray, channels: np.ndarray, name: str) -> None:
    worst = max(np.median(distances[channels == channel]) for channel in np.unique(channels))
    if worst > _IMPLAUSIBLE:
        raise InputError(
            f"The observations of {name!r} lie about {worst:.3g} deviations from the training "
            "data's mean. Check their units. To go on all the same, use --extrapolate "
            "(`extrapolate=True` in Python)."
        )


@eqx.filter_jit
def _observation(modes: Modes, points: Array, channels: Array) -> tuple[Array, Array]:
    """The affine map from coefficients to the observed values."""
    values = lambda c: modes.synthesise(c, points)[jnp.arange(len(points)), channels]
    zero = jnp.zeros_like(modes.variances)
    return values(zero), jax.jacrev(values)(zero).reshape(len(points), -1)


def _draw(
    indices: Array,
    model: Diffusion,
    sampler: AbstractSampler,
    key: PRNGKeyArray,
    given: Array | None,
    evidence: AbstractEvidence | None,
) -> Array:
    process = model.process(given)
    keys = jax.vmap(lambda i: jax.random.fold_in(key, i))(indices)
    return sampler(process if evidence is None else evidence.guide(process), keys)


def _redraw(c: np.ndarray, evidence: AbstractEvidence, draw: Callable, chunk: int) -> None:
    """Replace, in place, the samples that contradict the evidence."""
    drawn, failed = len(c), np.flatnonzero(evidence.contradicts(c))
    while failed.size and drawn < _MOST_DRAWS * len(c) and (drawn < 8 or failed.size < len(c)):
        fresh = np.asarray(draw(drawn + np.arange(chunk)))
        fresh = fresh[~evidence.contradicts(fresh)][: failed.size]
        c[failed[: len(fresh)]], failed, drawn = fresh, failed[len(fresh) :], drawn + chunk
    if failed.size:
        message = (
            f"{failed.size} of {len(c)} samples miss the observations by far more than their "
            "noise. The law may not allow such values; check them, or give a larger noise."
        )
        warnings.warn(message, stacklevel=4)


@eqx.filter_jit
def _synthesise(modes: Modes, coefficients: Array, where: Where) -> Array:
    return jax.vmap(lambda c: modes.synthesise(c, where))(coefficients)
