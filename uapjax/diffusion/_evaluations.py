"""Choosing how many evaluations a sample takes by default."""

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from .._host import in_chunks, squared_distances
from ._distillation import Paths
from ._jumps import Jumps, route
from ._model import Diffusion
from ._objective import Noisy, compiled_losses
from ._samplers import MANY

_CANDIDATES = (1, 2, 4, 8)
# Two sets are told apart if a statistic's means differ by this many standard errors.
_STANDARD_ERRORS = 2
# The denoiser judges samples at these levels, at which one between two branches stands out.
_LEVELS = (0.1, 0.4)
_LANDMARKS = 16
# Statistics that agree to this share differ by rounding.
_ROUNDING = 1e-3
# The spectrum is compared in the bands that hold this share of the energy.
_ENERGY = 0.999


def fewest_evaluations(model: Diffusion, jumps: Jumps, held_out: Paths, key: PRNGKeyArray) -> int:
    """The fewest jumps whose samples a set of this size cannot tell from those of the flow.

    Both start from the same noise, so a difference between them is not one of chance.
    """
    chunk, many = model.denoiser.chunk(model.modes), np.asarray(held_out.ends)
    normal = np.asarray(jax.random.normal(key, many.shape))

    def statistics(w: np.ndarray) -> np.ndarray:
        u = w * np.sqrt(np.asarray(model.modes.variances))
        judged = []
        for level in _LEVELS:
            batch = Noisy(u, held_out.given, normal, np.full(len(u), level, u.dtype))
            judged.append(in_chunks(lambda part: compiled_losses(model, part), batch, chunk))
        return np.column_stack([*judged, *_shape_statistics(w, many, model)])

    def jumped(w: np.ndarray, span: int) -> np.ndarray:
        rows = w, np.full(len(w), span), held_out.given
        return in_chunks(
            lambda part: _jump(jumps, part[0], part[1], part[2], model.modes), rows, chunk
        )

    expected = statistics(many)
    allowed = _STANDARD_ERRORS * expected.std(axis=0) / np.sqrt(len(many))
    allowed += _ROUNDING * expected.mean(axis=0)
    for count in _CANDIDATES:
        w = np.asarray(held_out.w[:, 0])
        for span in route(count):
            w = jumped(w, span)
        if np.all(np.abs(statistics(w).mean(axis=0) - expected.mean(axis=0)) <= allowed):
            return count
    return MANY


def _shape_statistics(
    w: np.ndarray, many: np.ndarray, model: Diffusion
) -> tuple[Float[np.ndarray, "samples landmarks"], Float[np.ndarray, "samples bands"]]:
    """Distances to some samples, as in the energy distance; and the energy in octaves of modes."""
    variances = np.ravel(np.asarray(model.modes.variances, float))
    order = np.argsort(-variances)
    u, others = ((a.reshape(len(a), -1) * np.sqrt(variances))[:, order] for a in (w, many))
    distances = np.sqrt(squared_distances(u, others[:_LANDMARKS]))
    kept = 1 + int(np.searchsorted(np.cumsum(variances[order]), _ENERGY * variances.sum()))
    starts = 2 ** np.arange(kept.bit_length()) - 1
    return distances, np.add.reduceat(u[:, :kept] ** 2, starts, axis=1)


_jump = eqx.filter_jit(Jumps.jump)
