"""Teaching `Jumps`: the denoiser's flow is solved once for many noises, and then imitated."""

import math
from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from .._host import count_of, in_chunks, on_devices, rows_of
from .._types import AnyArray
from ..training import Task
from ._denoisers import Conditions
from ._jumps import MOST_JUMPS, SPANS, Jumps
from ._model import Diffusion
from ._modes import Modes
from ._objective import squared_norms
from ._samplers import MANY, Flow, first_noise

# A path has w at nine levels. Then come a blend of two paths where the last quarter starts, and
# the end of the flow from there: few paths pass between two branches, but a jump may land there.
_LAST_QUARTER = 6
_BLEND = 9
_BLEND_END = 10
# A blend is about half of each path, since that is where the two branches must be told apart.
_BLEND_SPREAD = 0.1
# Training takes five jumps on each path, from one of those places to another.
_MENDING = _BLEND, _BLEND_END
_LESSONS = (
    ((0, 2), (2, 4), (4, 6), (6, 8), _MENDING),
    ((0, 4), (4, 8), (0, 8), (0, 4), (4, 8)),
    ((0, 1), (1, 2), (2, 3), (3, 4), (4, 5)),
    ((4, 5), (5, 6), (6, 7), (7, 8), _MENDING),
)
_CHANCES = (0.72, 0.12, 0.08, 0.08)
JUMPS_PER_PATH = len(_LESSONS[0])
# Errors count by their size, which keeps branches apart; but below this, by their square.
_SMALL_ERROR = 0.01
# The first jumps are the longest, since the flow is smooth there, and the later ones mend them.
_WAY_AT_CUTS = (0, 0.25, 0.42, 0.52, 0.61, 0.69, 0.77, 0.88, 1)
# The share of the flow's length that is added evenly, so that no jump is empty.
_EVEN_SHARE = 0.02
# The paths that are kept for training hold at most this many values.
_MOST_VALUES = 2**26
_MOST_CHUNK = 256


class Paths(NamedTuple):
    """Some solutions of the flow, their inputs, and the jumps to learn from each."""

    w: Float[AnyArray, "batch places *modes"]
    given: PyTree
    lessons: PyTree = None

    @property
    def ends(self) -> AnyArray:
        return self.w[:, MOST_JUMPS]


Student = tuple[Jumps, Modes]


def cut_levels(model: Diffusion, given: Conditions, key: PRNGKeyArray) -> np.ndarray:
    """Nine of the flow's levels, by their indices, at which it has gone set shares of its way."""
    chunk = _even_chunk(model)
    strides = _solve(model, given, np.arange(MOST_JUMPS + 1), chunk, key)[1].mean(axis=0)
    travelled = np.cumsum([0, *(strides + _EVEN_SHARE * strides.mean() + 1e-12)])
    wanted = np.array(_WAY_AT_CUTS) * travelled[-1]
    cuts = np.rint(np.interp(wanted, travelled, np.arange(MANY + 1))).astype(int)
    ranks = np.arange(MOST_JUMPS + 1)
    return np.minimum(np.maximum.accumulate(cuts - ranks), MANY - MOST_JUMPS) + ranks


def paths(
    model: Diffusion, given: Conditions, cuts: np.ndarray, count: int, key: PRNGKeyArray
) -> Paths:
    """About `count` solutions, or fewer if they are large. The inputs are used in turn."""
    size = (_BLEND_END + 1) * model.modes.variances.size + sum(
        u[0].size for u in jax.tree.leaves(given)
    )
    chunk = _even_chunk(model)
    count = chunk * math.ceil(min(count, _MOST_VALUES // size + 1) / chunk)
    return Paths(_solve(model, given, cuts, count, key)[0], _in_turn(given, count))


def _in_turn(given: Conditions, count: int) -> Conditions:
    """Each input twice in a row, so that two paths for it can be blended."""
    return None if given is None else rows_of(given, np.arange(count) // 2 % count_of(given))


def _solve(
    model: Diffusion, given: Conditions, cuts: np.ndarray, count: int, key: PRNGKeyArray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row is the two paths of a blend, so that no chunk or device can part them."""
    pairs = _paired((np.arange(count), _in_turn(given, count)))
    return _unpaired(on_devices(_solved_pairs, pairs, _even_chunk(model) // 2, model, cuts, key))


def _paired(rows: PyTree) -> PyTree:
    return jax.tree.map(lambda a: a.reshape(len(a) // 2, 2, *a.shape[1:]), rows)


def _unpaired(pairs: PyTree) -> PyTree:
    return jax.tree.map(lambda a: a.reshape(2 * len(a), *a.shape[2:]), pairs)


def _even_chunk(model: Diffusion) -> int:
    return 2 * math.ceil(min(model.denoiser.chunk(model.modes), _MOST_CHUNK) / 2)


def _solved_pairs(
    pairs: tuple[Int[Array, "pairs 2"], Conditions],
    model: Diffusion,
    cuts: Array,
    key: PRNGKeyArray,
) -> tuple[Array, Array]:
    return _paired(_solved(_unpaired(pairs), model, cuts, key))


def _solved(
    rows: tuple[Int[Array, " batch"], Conditions], model: Diffusion, cuts: Array, key: PRNGKeyArray
) -> tuple[Array, Array]:
    """The paths, and the length of each of the flow's steps."""
    process, keys = model.process(rows[1]), jax.vmap(jax.random.fold_in, (None, 0))(key, rows[0])
    orbit = Flow().carry(process, first_noise(process, keys), orbit=True)
    squares = jax.vmap(squared_norms, (0, None))(jnp.diff(orbit, axis=0), model.modes)
    w = orbit[cuts[_LAST_QUARTER]]
    normal = jax.vmap(lambda key: jax.random.normal(key, (1,) * (w.ndim - 1)))(keys)
    shares = 0.5 + _BLEND_SPREAD * normal
    partners = jnp.arange(len(w)) ^ 1  # path 0 is blended with path 1, path 2 with path 3, ...
    blend = w + shares * (w[partners] - w)
    ends = jnp.stack([blend, Flow().carry(process, blend, cuts[_LAST_QUARTER])])
    return jnp.swapaxes(jnp.concat([orbit[cuts], ends]), 0, 1), jnp.sqrt(squares).T


def imitation(
    model: Diffusion, cuts: np.ndarray, training: Paths, held_out: Paths
) -> Task[Student]:
    """The task of jumping along these paths."""
    jumps = Jumps.of(model.denoiser, tuple(np.asarray(Flow().sigmas)[cuts].tolist()))
    validate = _validation(held_out, model.denoiser.chunk(model.modes))
    return Task(
        (jumps, model.modes), training, _losses, validate, 1.0, augment=_with_lessons, if_poor=None
    )


def _with_lessons(student: Student, batch: Paths, key: PRNGKeyArray) -> Paths:
    lessons = jax.random.choice(key, len(_LESSONS), (len(batch.w),), p=np.array(_CHANCES))
    return batch._replace(lessons=lessons)


def _losses(student: Student, batch: Paths) -> Float[Array, " batch"]:
    """A jump goes on from where the one before it landed, and so learns to mend its error."""
    (jumps, modes), rows = student, jnp.arange(len(batch.w))

    def jump(state: tuple[Array, Array], task: Array) -> tuple[tuple[Array, Array], Array]:
        (w, reached), (start, end, spans) = state, task
        goes_on = jnp.expand_dims(start == reached, range(1, w.ndim))
        w = jumps.jump(jnp.where(goes_on, w, batch.w[rows, start]), spans, batch.given, modes)
        squares = squared_norms(w - batch.w[rows, end], modes)
        return (w, end), jnp.sqrt(squares + _SMALL_ERROR**2) - _SMALL_ERROR

    table = jnp.array([[(*ends, _span(ends)) for ends in lesson] for lesson in _LESSONS])
    tasks = jnp.moveaxis(table[batch.lessons], 0, -1)
    return lax.scan(jump, (jnp.asarray(batch.w[:, 0]), jnp.zeros_like(rows)), tasks)[1].mean(axis=0)


def _span(ends: tuple[int, int]) -> int:
    return SPANS.index((_LAST_QUARTER, MOST_JUMPS) if ends == _MENDING else ends)


def _validation(held_out: Paths, chunk: int) -> Callable[[Student], float]:
    """Each lesson is taken as often as in training."""
    shares = (np.arange(len(held_out.w)) + 0.5) / len(held_out.w)
    batch = held_out._replace(lessons=np.searchsorted(np.cumsum(_CHANCES), shares))

    def validate(student: Student) -> float:
        return float(in_chunks(lambda part: _compiled_losses(student, part), batch, chunk).mean())

    return validate


_compiled_losses = eqx.filter_jit(_losses)
