import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Self

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, PRNGKeyArray, Scalar

from .._errors import InputError
from .._types import AnyArray, ArrayT, Numbers
from ..embeddings import AbstractEmbedding
from ..models import Novelty, Operator, Seen
from ..spaces import (
    Codebook,
    Geometry,
    Grid,
    Pairs,
    Scaling,
    Several,
    Side,
    Space,
    Where,
    each,
    together,
)
from ..spaces._local import points_in
from . import _sampling
from ._denoisers import AbstractDenoiser, Conditions
from ._given import Inputs
from ._guidance import AbstractEvidence, Likelihood, LinearEvidence
from ._jumps import MOST_JUMPS, Jumps
from ._modes import Modes
from ._observations import linear_evidence, observed
from ._process import Coefficients, Process
from ._readings import Readings, observed_outputs
from ._region import Region
from ._samplers import MANY, AbstractSampler, Flow
from ._smc import SMC

# From this many evaluations on, the flow equation is as accurate as the most jumps are.
_ENOUGH_FOR_THE_FLOW = 16


class Diffusion(eqx.Module):
    """A distribution of functions in `space`. With a `given_space`, it depends on an input there.

    The `jumps` are used only with the denoiser that they were learned from. After that is replaced
    or changed, samples follow the new one's flow.
    """

    denoiser: AbstractDenoiser
    modes: Modes
    space: Space
    scaling: Scaling
    given_space: Side | None = None
    given_scaling: Several[Scaling] | None = None
    seen: Several[Seen | None] = None
    """A summary of the training inputs, for `novelty`."""
    embedding: AbstractEmbedding | None = None
    """What turns the input into coordinates, if its `Pairs` had one."""
    classes: dict[str, Codebook] = eqx.field(default_factory=dict)
    """The labels of each given quantity that is a class."""
    jumps: Jumps | None = None
    evaluations: int = eqx.field(static=True, default=MANY)
    """How often the network runs for a sample, by default."""
    region: Region | None = None
    """For a model on a mesh, the nodes that its grids number."""
    outside: Bool[Array, "*grid channels"] | None = None
    """The values that no training function had, and that samples have as NaN."""

    def __post_init__(self) -> None:
        if self._has_stale_jumps:
            self.jumps, self.evaluations = None, MANY

    def __hash__(self) -> int:
        return id(self)  # so that `jax.jit` takes its methods; arrays have no hash

    @property
    def _has_stale_jumps(self) -> bool:
        """A model can still have them after `eqx.tree_at`, which calls no constructor."""
        return self.jumps is not None and not self.jumps.follow(self.denoiser)

    @property
    def default_evaluations(self) -> int:
        """`evaluations`, unless that was chosen for the jumps of another denoiser."""
        return MANY if self._has_stale_jumps else self.evaluations

    def without_stale_jumps(self) -> Self:
        """This model, less any jumps of another denoiser, which compiled code could not detect."""
        return dataclasses.replace(self) if self._has_stale_jumps else self

    def sample(
        self,
        key: PRNGKeyArray,
        count: int = 1,
        *,
        onto: Where | Geometry | None = None,
        given: Any = None,
        evidence: AbstractEvidence | None = None,
        evaluations: int | None = None,
        sampler: AbstractSampler | SMC | None = None,
        extrapolate: bool = False,
    ) -> AnyArray:
        """Draw `count` functions.

        - `onto`: any grid or list of points. A key gives the same functions on all of them.
        - `given`: one input, for a model of p(y | x). An input far from those in training is
          refused, unless `extrapolate` is set.
        - `evidence`: the result of `observe` or `weigh`, to condition on.
        - `evaluations`: the most times that the network runs for each sample.
        - `sampler`: a method of sampling, in place of `evaluations`.

        Under `jax.jit`, `jax.vmap` and `jax.grad` this is a pure function, which checks no traced
        values. Otherwise it works a chunk at a time, and gives a NumPy array.
        """
        request = _sampling.Request.of(self, count, onto, evidence, evaluations, sampler)
        return _sampling.sample(self, key, given, request, extrapolate)

    def sample_each(
        self,
        key: PRNGKeyArray,
        inputs: Any,
        count: int = 1,
        *,
        onto: Where | Geometry | None = None,
        evaluations: int | None = None,
        sampler: AbstractSampler | None = None,
        extrapolate: bool = False,
    ) -> AnyArray:
        """`sample` for each of many inputs, with shape (inputs, count, ...)."""
        request = _sampling.Request.of(self, count, onto, None, evaluations, sampler)
        return _sampling.sample_each(self, key, inputs, request, extrapolate)

    def process(self, given: Conditions = None) -> Process:
        """The denoiser on coefficients, for a sampler.

        `given` has the standardised fields of each sample's input, or of one input for all.
        """
        process = Process.gaussian(self.modes.variances, self.modes.noise)

        def denoise(v: Array, sigma: Scalar) -> Array:
            w, angle = v / process.deviation(sigma), process.angle(sigma)
            slope = self.denoiser(w, jnp.full(len(v), sigma), self._for_all(given, v), self.modes)
            return jnp.sqrt(process.variances) * (jnp.cos(angle) * w - jnp.sin(angle) * slope)

        return process._replace(denoise=denoise)

    def transport(self, w: Coefficients, given: Conditions, evaluations: int) -> Coefficients:
        """The coefficients of samples, as a smooth function of standard normal ones."""
        if self.jumps is None or self._has_stale_jumps or evaluations >= _ENOUGH_FOR_THE_FLOW:
            w = Flow.within(evaluations).carry(self.process(given), w)
        else:
            w = self.jumps(w, min(evaluations, MOST_JUMPS), self._for_all(given, w), self.modes)
        return jnp.sqrt(self.modes.variances)[None] * w

    def _for_all(self, given: Conditions, batch: Array) -> Conditions:
        if given is None:
            return None
        fields = []
        for u, space in zip(each(given), self.inputs.side.factors, strict=True):
            one_sample = u.shape[-1 - space.grid.ndim :]
            fields.append(jnp.broadcast_to(u, (len(batch), *one_sample)))
        return together(fields)

    def function(self, coefficients: Array, where: Where | None = None) -> Array:
        """One sample, from its coefficients, in the data's layout and units."""
        where = self.space.grid if where is None else where
        u = self.scaling.decode(self.modes.synthesise(coefficients, where))
        return self.space.at(where).from_field(self.masked(u, where))

    def masked(self, fields: ArrayT, where: Where) -> ArrayT:
        """One field or many, with NaN at the points that are mostly `outside`."""
        return self.modes.masked(fields, self.outside, where)

    def located(self, where: Where | Geometry | None) -> Grid | Array:
        """A grid or a list of points for samples, checked; by default the model's own grid."""
        where = self.space.grid if where is None else where
        if self.region is not None and self.modes.nodes is not None:
            return self.region.located(where)
        if isinstance(where, Grid):
            return where
        return points_in(self.space.grid, where.points if isinstance(where, Geometry) else where)

    @property
    def inputs(self) -> Inputs:
        """What a conditional model is given."""
        if self.given_space is None or self.given_scaling is None:
            raise InputError(f"This model takes no input function {_sampling.GIVEN}.")
        nodes = None if self.region is None else self.region.grid
        return Inputs(
            self.given_space, self.given_scaling, self.seen, self.embedding, self.classes, nodes
        )

    def novelty(self, x: Any) -> Novelty:
        """How unlike the training inputs of a conditional model each of these is."""
        return Novelty.of(self.inputs.checked(x))

    def observe(
        self,
        values: Numbers | Mapping[str, Numbers],
        where: Where | Mapping[str, Where] | None = None,
        noise: Numbers | Mapping[str, Numbers] = 0.0,
        *,
        through: Operator | None = None,
        known: Mapping[str, Any] | None = None,
        held_out: Pairs | None = None,
        extrapolate: bool = False,
    ) -> LinearEvidence | Readings:
        """Evidence from values in the data's layout, in which NaN means not observed.

        - `where`: the grid or the list of points that the values lie on. By default it is the
          model's grid, at the values' resolution.
        - `noise`: the standard deviation of their errors, as one number or one for each value.
        - `through`: an operator. The values are then readings of its output for the sample, in a
          dictionary by name if it has several outputs.
        - `known`: the operator's other inputs, by name.
        - `held_out`: pairs on which the operator's own error at the readings is measured. That
          error is added to the noise.

        If most values are far outside the range of the training data, they are refused, unless
        `extrapolate` is set.
        """
        if through is not None:
            self._check_float32()
            outputs = observed_outputs(through, values, where, noise, extrapolate)
            return Readings.of(
                self.modes,
                self.space,
                self.scaling,
                self.outside,
                through,
                outputs,
                known or {},
                held_out,
            )
        if known or held_out is not None:
            raise InputError("`known` and `held_out` concern an operator; give it as `through`.")
        if isinstance(values, Mapping) or isinstance(where, Mapping) or isinstance(noise, Mapping):
            raise InputError(f"Expected an array for {self.space.name!r}, not a dictionary.")
        seen = observed(values, where, noise, self.space, self.scaling, self.located)
        return linear_evidence(seen, self.modes, self.scaling, self.space.name, extrapolate)

    def weigh(
        self, log_likelihood: Callable[[Array], Scalar], grid: Grid | None = None
    ) -> Likelihood:
        """Evidence from a log-likelihood: a JAX function of one sample.

        It receives the sample on `grid`, in the data's own layout and units.
        """
        self._check_float32()
        where = self.located(grid)
        return Likelihood(lambda coefficients: log_likelihood(self.function(coefficients, where)))

    def _check_float32(self) -> None:
        spacing = float(jnp.finfo(jnp.result_type(float)).eps)
        for mean, deviation in zip(self.scaling.mean, self.scaling.deviation, strict=True):
            if deviation > 0 and spacing * abs(mean) > 0.01 * deviation:
                raise InputError(
                    "Float32 cannot resolve this data beside its mean; centre it before fitting."
                )

    def __str__(self) -> str:
        kind = f"{type(self.denoiser).__name__} on {self.modes.variances.size} modes"
        lines = [
            f"Diffusion: {kind}; network evaluations for a sample: {self.default_evaluations}",
            f"distribution of {self.space.describe(None, None)}",
        ]
        if self.region is not None:
            lines.append(f"the grid {self.region.grid} numbers the nodes of a mesh")
        for i, space in enumerate(self.given_space.factors if self.given_space else ()):
            coding = self.classes.get(space.name) or (None if i else self.embedding)
            lines.append(f"given {space.describe(None, coding)}")
        return "\n".join(lines)

    __repr__ = __str__
