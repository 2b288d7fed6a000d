"""A field's kept modes, in real arithmetic and with no transposes.

From the first Fourier axis on, coefficients are complex, and stored as real and imaginary parts on
an axis of two that follows the axes done so far. That first axis keeps the frequencies 0, 1, …, and
each later Fourier axis keeps 0, 1, −1, 2, −2, …
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._errors import InputError
from .._host import sizes
from ..spaces import AbstractIntervalBasis, Axis, Fourier, Grid, Tensor
from ..spaces._transform import along

Modes = Float[Array, "frequencies parts samples channels"]


class _Transform(NamedTuple):
    """Each maps an array of shape (before, this axis, after)."""

    analyse: Callable[[Array], Array]
    synthesise: Callable[[Array], Array]


def mode_counts(basis: Tensor) -> tuple[int, int]:
    """The number of frequencies, and of real parts to each."""
    waves = [factor.size for factor in basis.factors if isinstance(factor, Fourier)]
    if any(size % 2 == 0 for size in waves):
        raise InputError("A multiplier needs a sine for each cosine: give Fourier an odd size.")
    count = math.prod(basis.shape)
    return (count // waves[0] * (waves[0] + 1) // 2, 2) if waves else (count, 1)


def on_modes(multiply: Callable[[Modes], Modes], basis: Tensor, x: Array, grid: Grid) -> Array:
    """Analyse `x`, pass its coefficients to `multiply`, and synthesise the result."""
    grid.check(x.shape)
    samples, c = x.shape[grid.ndim : -1], x
    before, parts, done = 1, 1, []
    for factor, axis in basis.paired(grid):
        transform = _transform(factor, axis, parts)
        c = transform.analyse(c.reshape(before, parts * axis.size, -1))
        done.append((transform, c.shape[:2]))
        parts = 2 if isinstance(factor, Fourier) else parts
        before *= c.shape[1] // parts
    c = multiply(c.reshape(before, parts, -1, x.shape[-1]))
    outputs = c.shape[-1]
    for transform, shape in reversed(done):
        c = transform.synthesise(c.reshape(*shape, -1))
    return c.reshape(*grid.shape, *samples, outputs)


def _transform(factor: AbstractIntervalBasis, axis: Axis, parts: int) -> _Transform:
    """Along one axis, for a field that is so far real (`parts` is 1) or complex (2)."""
    even = axis.layout != "closed" and not axis.uneven and axis.bounds == factor.bounds
    many = factor.size > sizes().matrix_modes * math.log2(axis.size)
    if isinstance(factor, Fourier) and parts == 1 and even and many:
        return _by_fft((factor.size + 1) // 2, axis.size)
    weights = axis.weights
    if axis.layout == "left" and not isinstance(factor, Fourier):
        weights[[0, -1]] *= 0.5, 1.5  # equal weights would be only first order in the spacing
    analysis, synthesis = factor.analysis(axis, weights), factor(axis.points).T
    if isinstance(factor, Fourier):
        analysis, synthesis = _exponentials(analysis, parts), _exponentials(synthesis, parts)
        synthesis[1:] /= parts  # ±k each make half of a wave
    if parts == 2 or isinstance(factor, Fourier):
        analysis, synthesis = _real_form(analysis, parts), _real_form(synthesis, parts)
    return _Transform(*(functools.partial(along, m, axis=1) for m in (analysis, synthesis.T)))


def _exponentials(rows: np.ndarray, parts: int) -> np.ndarray:
    """Rows for 1, cos, sin, … as rows for 1, cos − i sin, and on a complex field cos + i sin."""
    both = np.stack([rows[1::2] - 1j * rows[2::2], rows[1::2] + 1j * rows[2::2]], axis=1)
    return np.concatenate([rows[:1], both[:, :parts].reshape(-1, rows.shape[1])])


def _real_form(z: np.ndarray, parts: int) -> np.ndarray:
    """A complex matrix as a real one, from (part, point) to (frequency, part)."""
    real, imaginary = np.real(z), np.imag(z)
    blocks = np.array([[real, -imaginary], [imaginary, real]])[:, :parts]
    return blocks.transpose(2, 0, 1, 3).reshape(2 * len(z), -1)


def _by_fft(modes: int, points: int) -> _Transform:
    held = min(modes, points // 2 + 1)
    has_sine = (2 * np.arange(held) % points > 0)[None, :, None]
    wide = lambda u: u.astype(jnp.promote_types(u.dtype, np.float32))

    def analyse(u: Array) -> Array:
        c = jnp.fft.rfft(wide(u), axis=1)[:, :held]
        c = jnp.stack([c.real, c.imag], axis=2).astype(u.dtype).reshape(len(u), 2 * held, -1)
        return jnp.pad(c, ((0, 0), (0, 2 * (modes - held)), (0, 0)))

    def synthesise(c: Array) -> Array:
        real, imaginary = jnp.unstack(wide(c).reshape(len(c), modes, 2, -1)[:, :held], axis=2)
        return jnp.fft.irfft(real + 1j * (has_sine * imaginary), points, axis=1).astype(c.dtype)

    return _Transform(analyse, synthesise)
