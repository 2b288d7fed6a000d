"""Teaching `Jumps`: the denoiser's flow is solved once for many noises, and then imitated."""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from .._host import count_of, in_chunks, on_devices, rows_of
from ..training import Task
from ._denoisers import Conditions
from ._jumps import MOST_JUMPS, SPANS, Jumps
from ._model import Diffusion
from ._modes import Modes
from ._objective import squared_norms
from ._samplers import MANY, Flow, first_noise

# Training takes four jumps along each path: the quarters, or the longer jumps, or some eighths.
_LESSONS = (
    ((0, 2), (2, 4), (4, 6), (6, 8)),
    ((0, 4), (4, 8), (0, 8), (0, 1)),
    ((0, 1), (1, 2), (2, 3), (3, 4)),
    ((4, 5), (5, 6), (6, 7), (7, 8)),
)
_CHANCES = (0.7, 0.14, 0.08, 0.08)
JUMPS_PER_PATH = len(_LESSONS[0])
# Errors count by their size, which keeps branches apart; but below this, by their square.
_SMALL_ERROR = 0.01
# The share of the flow's length that is added evenly, so that no jump is empty.
_EVEN_SHARE = 0.02
# The paths that are kept for training hold at most this many values.
_MOST_VALUES = 2**26


class Paths(NamedTuple):
    """w at each of the nine levels of some solutions of the flow, and the jumps to take in each."""

    w: Float[Array, "batch levels *modes"]
    given: PyTree
    spans: PyTree = None


Student = tuple[Jumps, Modes]


def cut_levels(model: Diffusion, given: Conditions, key: PRNGKeyArray) -> np.ndarray:
    """Nine of the flow's levels, by their indices, between which it moves equally far."""
    chunk = model.denoiser.chunk(model.modes)
    strides = _solve(model, given, np.arange(MOST_JUMPS + 1), chunk, key)[1].mean(axis=0)
    travelled = np.cumsum([0, *(strides + _EVEN_SHARE * strides.mean() + 1e-12)])
    shares = np.arange(MOST_JUMPS + 1) / MOST_JUMPS
    cuts = np.rint(np.interp(shares * travelled[-1], travelled, np.arange(MANY + 1))).astype(int)
    ranks = np.arange(MOST_JUMPS + 1)
    return np.minimum(np.maximum.accumulate(cuts - ranks), MANY - MOST_JUMPS) + ranks


def paths(
    model: Diffusion, given: Conditions, cuts: np.ndarray, count: int, key: PRNGKeyArray
) -> Paths:
    """About `count` solutions, or fewer if they are large. The inputs are used in turn."""
    size = len(cuts) * model.modes.variances.size + sum(u[0].size for u in jax.tree.leaves(given))
    count = max(min(count, _MOST_VALUES // size), model.denoiser.chunk(model.modes))
    return Paths(_solve(model, given, cuts, count, key)[0], _in_turn(given, count))


def _in_turn(given: Conditions, count: int) -> Conditions:
    return None if given is None else rows_of(given, np.arange(count) % count_of(given))


def _solve(
    model: Diffusion, given: Conditions, cuts: np.ndarray, count: int, key: PRNGKeyArray
) -> tuple[np.ndarray, np.ndarray]:
    rows = np.arange(count), _in_turn(given, count)
    return on_devices(_solved, rows, model.denoiser.chunk(model.modes), model, cuts, key)


def _solved(
    rows: tuple[Int[Array, " batch"], Conditions], model: Diffusion, cuts: Array, key: PRNGKeyArray
) -> tuple[Array, Array]:
    """w at the cuts, and the length of each of the flow's steps."""
    process, keys = model.process(rows[1]), jax.vmap(jax.random.fold_in, (None, 0))(key, rows[0])
    orbit = Flow().carry(process, first_noise(process, keys), orbit=True)
    squares = jax.vmap(squared_norms, (0, None))(jnp.diff(orbit, axis=0), model.modes)
    return jnp.swapaxes(orbit[cuts], 0, 1), jnp.sqrt(squares).T


def imitation(
    model: Diffusion, cuts: np.ndarray, training: Paths, held_out: Paths
) -> Task[Student]:
    """The task of jumping along these paths."""
    jumps = Jumps.of(model.denoiser, tuple(np.asarray(Flow().sigmas)[cuts].tolist()))
    validate = _validation(held_out, model.denoiser.chunk(model.modes))
    return Task(
        (jumps, model.modes), training, _losses, validate, 1.0, augment=_with_spans, if_poor=None
    )


def _with_spans(student: Student, batch: Paths, key: PRNGKeyArray) -> Paths:
    lessons = jax.random.choice(key, len(_LESSONS), (len(batch.w),), p=np.array(_CHANCES))
    return batch._replace(spans=jnp.asarray(_lesson_spans())[lessons])


def _lesson_spans() -> Int[np.ndarray, "lessons jumps"]:
    return np.array([[SPANS.index(span) for span in lesson] for lesson in _LESSONS])


def _losses(student: Student, batch: Paths) -> Float[Array, " batch"]:
    """A jump goes on from where the one before it landed, and so learns to mend its error."""
    (jumps, modes), rows = student, jnp.arange(len(batch.w))

    def jump(state: tuple[Array, Array], spans: Array) -> tuple[tuple[Array, Array], Array]:
        (w, reached), (start, end) = state, jnp.array(SPANS)[spans].T
        goes_on = jnp.expand_dims(start == reached, range(1, w.ndim))
        w = jumps.jump(jnp.where(goes_on, w, batch.w[rows, start]), spans, batch.given, modes)
        squares = squared_norms(w - batch.w[rows, end], modes)
        return (w, end), jnp.sqrt(squares + _SMALL_ERROR**2) - _SMALL_ERROR

    return lax.scan(jump, (batch.w[:, 0], jnp.zeros_like(rows)), batch.spans.T)[1].mean(axis=0)


def _validation(held_out: Paths, chunk: int) -> Callable[[Student], float]:
    """Each lesson is taken as often as in training."""
    count = len(held_out.w)
    lessons = np.searchsorted(np.cumsum(_CHANCES), (np.arange(count) + 0.5) / count)
    batch = held_out._replace(spans=_lesson_spans()[lessons])

    def validate(student: Student) -> float:
        return float(in_chunks(lambda part: _compiled_losses(student, part), batch, chunk).mean())

    return validate


_compiled_losses = eqx.filter_jit(_losses)
