"""Sampling in a few evaluations, by a network that has learned long jumps along the flow."""

import itertools
import zlib
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.core import Tracer
from jaxtyping import Array, Float, Int

from ._denoisers import AbstractDenoiser, Conditions, angles, level_features
from ._modes import Modes
from ._process import LOWEST, Coefficients

MOST_JUMPS = 8
# The whole way, its halves, its quarters and its eighths, as pairs of indices into nine levels.
SPANS = [(i, i + length) for length in (8, 4, 2, 1) for i in range(0, MOST_JUMPS, length)]


class Jumps(eqx.Module):
    """The flow from noise to functions, cut at nine `sigmas` and taken in one to eight jumps.

    `network` began as a copy of the denoiser. Each kind of jump has its row of `levels`, which it
    is told in place of the noise level.
    """

    network: AbstractDenoiser
    levels: Float[Array, "spans 4"]
    sigmas: tuple[float, ...] = eqx.field(static=True)
    teacher: str | None = eqx.field(static=True, default=None)
    """A checksum of the weights of the denoiser whose flow they follow, if that is known."""

    @classmethod
    def of(cls, denoiser: AbstractDenoiser, sigmas: tuple[float, ...]) -> Self:
        """Before any training, a jump takes the denoiser's slope from a little after its start."""
        start, end = np.maximum(sigmas, LOWEST)[np.array(SPANS).T]
        levels = level_features(jnp.asarray(start**0.75 * end**0.25))
        return cls(denoiser, levels, sigmas, _checksum(denoiser))

    def follow(self, denoiser: AbstractDenoiser) -> bool:
        """Whether these jumps were learned from this denoiser. Traced weights are not compared."""
        if not denoiser.can_jump:
            return False
        return self.teacher is None or _checksum(denoiser) in (None, self.teacher)

    def jump(
        self, w: Coefficients, spans: Int[Array, " batch"], given: Conditions, modes: Modes
    ) -> Coefficients:
        """One evaluation, which takes each sample across one of the `SPANS`."""
        ends = jnp.asarray(np.array(self.sigmas)[np.array(SPANS)], w.dtype)
        start, end = (angles(ends[spans, side], modes) for side in (0, 1))
        return self.network.jump(w, self.levels[spans], start, end, given, modes)

    def __call__(
        self, w: Coefficients, count: int, given: Conditions, modes: Modes
    ) -> Coefficients:
        """From standard normal w to u/√s in `count` jumps."""

        def step(w: Coefficients, span: Array) -> tuple[Coefficients, None]:
            return self.jump(w, jnp.full(len(w), span), given, modes), None

        return lax.scan(step, w, jnp.array(route(count)))[0]


def _checksum(denoiser: AbstractDenoiser) -> str | None:
    """None if the weights are traced."""
    checksum = 0
    for weights in filter(eqx.is_inexact_array, jax.tree.leaves(denoiser)):
        if isinstance(weights, Tracer):
            return None
        checksum = zlib.crc32(np.asarray(weights).tobytes(), checksum)
    return f"{checksum:08x}"


def route(count: int) -> list[int]:
    """The spans that make up the way in `count` jumps. The late ones are halved first."""
    cuts = sorted([0, 8, 4, 6, 2, 7, 5, 3, 1][: count + 1])
    return [SPANS.index(span) for span in itertools.pairwise(cuts)]
