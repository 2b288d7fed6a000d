import abc
import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._frozen import AbstractFrozen
from ..spaces._transform import EXACT

# A Matérn kernel is e⁻ˢ times a polynomial in s = √(2ν) × distance / length. By smoothness ν:
_POLYNOMIALS = {0.5: (1,), 1.5: (1, 1), 2.5: (1, 1, 1 / 3), 3.5: (1, 1, 2 / 5, 1 / 15)}
_TERMS = 21


class Matern(NamedTuple):
    """The kernel of smoothness 0.5, 1.5, 2.5 or 3.5, as a function of squared distance."""

    smoothness: float
    length: float

    @property
    def rate(self) -> float:
        """s² per squared distance."""
        return 2 * self.smoothness / self.length**2

    def __call__(self, squared_distances: np.ndarray) -> np.ndarray:
        s = np.sqrt(self.rate * squared_distances)
        return _polynomial(_POLYNOMIALS[self.smoothness], s) * np.exp(-s)

    def slope(self, squared_distances: np.ndarray) -> np.ndarray:
        """The derivative with respect to the squared distance."""
        s, own = np.sqrt(self.rate * squared_distances) + 1e-9, _POLYNOMIALS[self.smoothness]
        derivative = [k * c for k, c in enumerate(own)][1:]
        difference = np.subtract([*derivative, 0], own).tolist()
        return _polynomial(difference, s) * np.exp(-s) * (self.rate / 2) / s

    def remainder(self, squared_distances: Array, bend: float) -> Array:
        """The kernel less 1 + bend × s², without cancellation where s is small."""
        s2, series = self.rate * squared_distances, self.series
        s, series[0], series[2] = jnp.sqrt(s2 + 1e-30), 0, series[2] - bend
        far = _polynomial(_POLYNOMIALS[self.smoothness], s) * jnp.exp(-s) - 1 - bend * s2
        return jnp.where(s < 2, _polynomial(series, jnp.minimum(s, 2)), far)

    @property
    def series(self) -> list[float]:
        """The Taylor coefficients in s."""
        decay = [(-1) ** k / math.factorial(k) for k in range(_TERMS)]
        return np.convolve(_POLYNOMIALS[self.smoothness], decay)[:_TERMS].tolist()


class AbstractSolved(AbstractFrozen):
    """A map of coordinates that was solved for in closed form."""

    @property
    @abc.abstractmethod
    def terms(self) -> int:
        """How many features it sums for one input."""

    @abc.abstractmethod
    def __call__(self, z: Float[Array, " size"], grid: None = None) -> Float[Array, " outputs"]: ...


class Ridge(AbstractSolved):
    """A solved ridge regression: affine in z, plus a sum over any kernel `anchors`.

    A smooth fit has huge weights whose terms nearly cancel, which float32 cannot follow. So the
    kernel's terms up to s² are summed beforehand, in float64, into a polynomial in z, and only the
    small remainder is summed at prediction.
    """

    weights: Float[Array, "features outputs"]
    """For 1 and z; then, with anchors, for |z|² and each anchor's remainder."""
    anchors: Float[Array, "anchors size"] | None = None
    smoothness: float = eqx.field(static=True, default=2.5)
    length: float = eqx.field(static=True, default=1.0)

    @property
    def terms(self) -> int:
        return len(self.weights)

    @classmethod
    def of_kernel(cls, weights: np.ndarray, anchors: np.ndarray, kernel: Matern) -> Self:
        """z ↦ Σ weights[i] · kernel(|z − anchors[i]|²)."""
        bend, ones = kernel.series[2] * kernel.rate, np.ones(len(anchors))
        terms = np.c_[1 + bend * np.sum(anchors**2, axis=1), -2 * bend * anchors, bend * ones]
        return cls(
            jax.device_put(np.r_[terms.T @ weights, weights]), jax.device_put(anchors), *kernel
        )

    def __call__(self, z: Float[Array, " size"], grid: None = None) -> Float[Array, " outputs"]:
        features = [jnp.ones(1, z.dtype), z]
        if self.anchors is not None:
            kernel = Matern(self.smoothness, self.length)
            squares = jnp.sum((self.anchors - z[None]) ** 2, axis=1)
            features += [jnp.sum(z**2)[None], kernel.remainder(squares, kernel.series[2])]
        return jnp.matmul(jnp.concat(features), self.weights, precision=EXACT)


def _polynomial(coefficients: Sequence[float], s: Any) -> Any:
    return functools.reduce(lambda total, c: total * s + c, coefficients[::-1])
