"""Drawing from a `Diffusion`: as one pure function, or from the host with checks and chunks."""

import functools
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jaxtyping import Array, Int, PRNGKeyArray, PyTree

from .._errors import InputError, require_counts, require_kind
from .._host import count_of, in_chunks, on_devices
from .._random import require_key
from .._types import AnyArray, Keys
from ..models import Novelty
from ..spaces import Geometry, Where
from ._denoisers import Conditions
from ._given import fields_of
from ._guidance import AbstractEvidence, LinearEvidence
from ._modes import Modes
from ._posterior import check_posterior, posterior
from ._process import Coefficients
from ._readings import Readings
from ._samplers import AbstractSampler, Flow, first_noise
from ._smc import SMC

if TYPE_CHECKING:
    from ._model import Diffusion

GIVEN = "(`given=` in Python, --given as a command)"
# The noise levels of a flow that is guided by evidence.
_GUIDED_LEVELS = 96
# Samples that contradict the evidence are drawn again, up to this many times the count in all.
_MOST_DRAWS = 4


class Request(NamedTuple):
    """The options of `Diffusion.sample`, checked. `method` is a sampler, or else evaluations."""

    draws: int
    where: Where
    evidence: AbstractEvidence | None
    method: AbstractSampler | SMC | int

    @classmethod
    def of(
        cls,
        model: "Diffusion",
        count: int,
        onto: Where | Geometry | None,
        evidence: AbstractEvidence | None,
        evaluations: int | None,
        sampler: AbstractSampler | SMC | None,
    ) -> Self:
        require_counts(count=count)
        require_kind("evidence", evidence, AbstractEvidence | None, "from `observe` or `weigh`")
        require_kind("sampler", sampler, AbstractSampler | SMC | None, "one such as `Flow()`")
        if evaluations is not None:
            require_counts(evaluations=evaluations)
            if sampler is not None:
                raise InputError("Give `evaluations` or a `sampler`, not both.")
        if isinstance(sampler, SMC):
            _check_for_particles(evidence)
        elif sampler is None and isinstance(evidence, Readings):
            sampler = SMC(evaluations=evaluations)
        elif sampler is None and evidence is not None:
            sampler = Flow.within(evaluations or _GUIDED_LEVELS)
        method = sampler or int(evaluations or model.default_evaluations)
        return cls(count, model.located(onto), evidence, method)


def _check_for_particles(evidence: AbstractEvidence | None) -> None:
    if evidence is None:
        raise InputError("`SMC` samples a posterior, so it needs `evidence`.")
    if not isinstance(evidence, LinearEvidence) or isinstance(evidence.deviations, Tracer):
        return
    if not np.asarray(evidence.deviations).min() > 0:
        raise InputError(
            "Particles cannot meet exact values; give --noise above zero (`noise=` in Python)."
        )


def sample(
    model: "Diffusion", key: PRNGKeyArray, given: Any, request: Request, extrapolate: bool
) -> AnyArray:
    require_key(key)
    model = model.without_stale_jumps()
    if given is None and model.given_space is not None:
        raise InputError(f"This model needs an input function {GIVEN}.")
    if _is_traced(model, key, given, request):
        return _pure(model, key, None if given is None else model.inputs.field(given), request)
    inputs = None if given is None else model.inputs.as_many(given)
    return _on_host(model, key, inputs, request, extrapolate)[0]


def sample_each(
    model: "Diffusion", key: PRNGKeyArray, inputs: Any, request: Request, extrapolate: bool
) -> AnyArray:
    require_key(key)
    model = model.without_stale_jumps()
    if not _is_traced(model, key, inputs, request):
        return _on_host(model, key, inputs, request, extrapolate)
    fields = jax.vmap(model.inputs.field)(inputs)
    draw = lambda i, field: _pure(model, _key_of_input(key, i), field, request)
    return jax.vmap(draw)(jnp.arange(count_of(fields)), fields)


def _is_traced(*parts: PyTree) -> bool:
    """Inside `jax.jit` a new array is traced, even if no argument is."""
    return any(isinstance(leaf, Tracer) for leaf in jax.tree.leaves((parts, jax.device_put(0))))


def _pure(model: "Diffusion", key: PRNGKeyArray, given: Conditions, request: Request) -> Array:
    model.scaling.check_precision(jnp.result_type(float), model.space.name)
    count, where, evidence, method = request
    if isinstance(method, SMC):
        assert evidence is not None
        c = posterior(model, key, count, given, evidence, method).coefficients
    else:
        keys = jax.vmap(jax.random.fold_in, (None, 0))(key, jnp.arange(count))
        c = _coefficients(model, keys, given, evidence, method)
    return jax.vmap(lambda own: model.function(own, where))(c)


def _coefficients(
    model: "Diffusion",
    keys: Keys,
    given: Conditions,
    evidence: AbstractEvidence | None,
    method: AbstractSampler | int,
) -> Coefficients:
    process = model.process(given)
    if isinstance(method, int):
        return model.transport(first_noise(process, keys), given, method)
    return method(process if evidence is None else evidence.guide(process), keys)


def _key_of_input(key: PRNGKeyArray, i: Array) -> PRNGKeyArray:
    """The first input has the key itself, and so the draws that it would have alone."""
    return jnp.where(i == 0, key, jax.random.fold_in(key, i))


def _on_host(
    model: "Diffusion", key: PRNGKeyArray, inputs: Any, request: Request, extrapolate: bool
) -> np.ndarray:
    if inputs is None:
        return for_fields(model, key, None, request)
    checked = model.inputs.checked(inputs)
    if not extrapolate:
        Novelty.of(checked).check().warn()
    return for_fields(model, key, fields_of(checked), request)


def for_fields(
    model: "Diffusion", key: PRNGKeyArray, fields: PyTree, request: Request
) -> np.ndarray:
    """Draws of shape (inputs, draws, ...), for many standardised inputs or for None."""
    count, where, evidence, method = request
    cases = 1 if fields is None else count_of(fields)
    fields = jax.tree.map(jnp.asarray, fields)
    space, chunk = model.space.at(where), model.denoiser.chunk(model.modes)
    space.check_output_size(cases * count)
    if isinstance(method, SMC):
        assert evidence is not None
        found = posterior(model, key, count, fields, evidence, method)
        check_posterior(found, evidence)
        c = np.asarray(found.coefficients)
    else:

        def draw(inputs: np.ndarray, draws: np.ndarray) -> np.ndarray:
            args, has_solves = (model, key, fields, evidence, method), evidence is not None
            return on_devices(_draw, (inputs, draws), chunk, *args, has_solves=has_solves)

        c = draw(*np.divmod(np.arange(cases * count), count))
        if evidence is not None:  # then there is only one input
            _redraw(c, evidence, lambda draws: draw(np.zeros_like(draws), draws), min(chunk, count))
    synthesise = functools.partial(_synthesise, model.modes, where)
    u = in_chunks(synthesise, c, 2**22 // space.grid.size).astype(model.scaling.dtype)
    if not np.isfinite(u).all():
        raise InputError("Sampling overflowed; the evidence may be far from all training data.")
    u = space.from_field(model.masked(model.scaling.decode(u), where))
    return u.reshape(cases, count, *u.shape[1:])


def _draw(
    rows: tuple[Int[Array, " batch"], Int[Array, " batch"]],
    model: "Diffusion",
    key: PRNGKeyArray,
    fields: Conditions,
    evidence: AbstractEvidence | None,
    method: AbstractSampler | int,
) -> Array:
    """Each row has the number of an input, and that of a draw for it."""
    keys = jax.vmap(lambda case, draw: jax.random.fold_in(_key_of_input(key, case), draw))(*rows)
    given = jax.tree.map(lambda u: u[rows[0]], fields)
    return _coefficients(model, keys, given, evidence, method)


def _redraw(c: np.ndarray, evidence: AbstractEvidence, draw: Callable, chunk: int) -> None:
    """Replace, in place, the samples that contradict the evidence."""
    drawn, failed = len(c), np.flatnonzero(evidence.contradicts(c))
    while failed.size and drawn < _MOST_DRAWS * len(c) and (drawn < 8 or failed.size < len(c)):
        fresh = np.asarray(draw(drawn + np.arange(chunk)))
        fresh = fresh[~evidence.contradicts(fresh)][: failed.size]
        c[failed[: len(fresh)]] = fresh
        failed = failed[len(fresh) :]
        drawn += chunk
    if failed.size:
        message = (
            f"{failed.size} of {len(c)} samples miss the observations by far more than their "
            "noise. The model may not allow such values; check them, or give a larger noise."
        )
        warnings.warn(message, stacklevel=6)


@eqx.filter_jit
def _synthesise(modes: Modes, where: Where, coefficients: Array) -> Array:
    return jax.vmap(lambda c: modes.synthesise(c, where))(coefficients)
