"""The classical bases of an interval."""

import abc
import math
from collections.abc import Sequence
from types import ModuleType
from typing import ClassVar

import equinox as eqx
import numpy as np
from jaxtyping import Float, Int

from .._errors import InputError
from .._types import ArrayT
from ._basis import AbstractIntervalBasis, Tensor
from ._grid import Grid, per_axis
from ._harmonics import SphericalHarmonics
from ._sphere import Sphere


class AbstractWaves(AbstractIntervalBasis):
    """Orthonormal eigenfunctions of the Laplacian, in order of frequency."""

    orthonormal: ClassVar[bool] = True

    @abc.abstractmethod
    def waves(self) -> tuple[Float[np.ndarray, " size"], Float[np.ndarray, " size"]]:
        """The frequency ω and phase φ of each function cos(ωt − φ) on [0, 1]."""

    @property
    def wavenumbers(self) -> Float[np.ndarray, " size"]:
        """Angular frequencies in the domain's units: −e_k″ = wavenumber² e_k."""
        return self.waves()[0] / self.length

    def on_unit_interval(self, t: Float[ArrayT, "n 1"], xp: ModuleType) -> Float[ArrayT, "n size"]:
        frequency, phase = (xp.asarray(part[None], dtype=t.dtype) for part in self.waves())
        return xp.where(frequency == 0, 1.0, math.sqrt(2) * xp.cos(frequency * t - phase))


class Fourier(AbstractWaves):
    """1, √2 cos 2πt, √2 sin 2πt, √2 cos 4πt, …, for periodic functions."""

    def waves(self) -> tuple[Float[np.ndarray, " size"], Float[np.ndarray, " size"]]:
        frequency, is_sine = np.divmod(np.arange(self.size) + 1, 2)
        return 2 * np.pi * frequency, is_sine * np.pi / 2


class Cosine(AbstractWaves):
    """1, √2 cos πt, √2 cos 2πt, …, which need no padding on a non-periodic interval."""

    def waves(self) -> tuple[Float[np.ndarray, " size"], Float[np.ndarray, " size"]]:
        return np.pi * np.arange(self.size), np.zeros(self.size)


class Sine(AbstractWaves):
    """√2 sin πt, √2 sin 2πt, …, for functions that vanish at both ends."""

    def waves(self) -> tuple[Float[np.ndarray, " size"], Float[np.ndarray, " size"]]:
        return np.pi * np.arange(1, self.size + 1), np.full(self.size, np.pi / 2)


class Legendre(AbstractIntervalBasis):
    """Orthonormal polynomials of degree below `size`."""

    orthonormal: ClassVar[bool] = True

    def on_unit_interval(self, t: Float[ArrayT, "n 1"], xp: ModuleType) -> Float[ArrayT, "n size"]:
        s = 2 * t - 1
        p = [xp.ones_like(s), s]
        for k in range(1, self.size - 1):
            p.append(((2 * k + 1) * s * p[k] - k * p[k - 1]) / (k + 1))
        return xp.concatenate([math.sqrt(2 * k + 1) * p[k] for k in range(self.size)], axis=1)


class BSpline(AbstractIntervalBasis):
    """B-splines on evenly spaced knots, which sum to one. Degree 1 gives hat functions."""

    degree: int = eqx.field(static=True, default=3)

    def __check_init__(self) -> None:
        if not 1 <= self.degree < self.size:
            raise InputError(f"`degree` must be from 1 to {self.size - 1}, not {self.degree}.")

    def on_unit_interval(self, t: Float[ArrayT, "n 1"], xp: ModuleType) -> Float[ArrayT, "n size"]:
        # Cox-de Boor on the knots −degree, …, size, starting from the hats.
        s = t * (self.size - self.degree) - xp.arange(-self.degree, self.size - 1)[None]
        b = xp.maximum(0, 1 - xp.abs(s - 1))
        for k in range(2, self.degree + 1):
            s = s[:, :-1]
            b = (s * b[:, :-1] + (k + 1 - s) * b[:, 1:]) / k
        return b


ModeCounts = int | Sequence[int] | Int[np.ndarray, " ndim"]


def basis_for(grid: Grid, modes: ModeCounts) -> Tensor | SphericalHarmonics:
    """The basis that suits a grid: Fourier on its periodic axes and cosine on the others.

    `modes` counts the frequencies on each axis, zero included. A Fourier axis has a cosine and a
    sine for each positive one. A sphere has its harmonics, of as many degrees as the first count.

    >>> basis_for(Grid(32, 32, layout="periodic,closed"), 4).shape
    (7, 4)
    """
    if isinstance(grid, Sphere):
        return SphericalHarmonics(per_axis(np.ravel(modes).tolist(), 2, "mode counts")[0])
    return waves_on(grid, modes)


def waves_on(grid: Grid, modes: ModeCounts) -> Tensor:
    """`basis_for` on a box."""
    counts = per_axis(np.ravel(modes).tolist(), grid.ndim, "mode counts")
    return Tensor(
        *(
            Fourier(2 * count - 1, axis.bounds) if axis.periodic else Cosine(count, axis.bounds)
            for axis, count in zip(grid.axes, counts, strict=True)
        )
    )
