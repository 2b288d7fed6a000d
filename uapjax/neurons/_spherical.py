"""Layers for fields on the sphere."""

import math
from typing import ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from .._errors import InputError
from ..spaces import Sphere, SphericalHarmonics
from ..spaces._harmonic_transform import Spectrum, analysed, turned, values_and_gradient
from ..spaces._transform import EXACT, as_float
from ._operators import AbstractLinear, Dense, LayerDomain, check_width, random_weights

# The polynomials in the order that a filter has for each degree.
_TERMS = 4


class SphericalFilter(AbstractLinear):
    """A factor for each spherical harmonic and channel, gradients, and a matrix on the channels.

    The factor for degree l is a polynomial in im/l, where m is the order. Its constant term is an
    isotropic filter, and the others can turn a field about the poles, as Rossby waves do. The first
    half of the channels then give their values, and the second half their eastward and northward
    derivatives over l, of which advection is made.
    """

    symbol: Float[Array, "terms degrees inputs"] = eqx.field(converter=as_float)
    mixing: Dense
    takes_batches: ClassVar[bool] = True

    @classmethod
    def random(cls, degrees: int, inputs: int, outputs: int, *, key: PRNGKeyArray) -> Self:
        keys = jax.random.split(key)
        symbol = random_weights(keys[0], (_TERMS, degrees, inputs), 0.1 / _TERMS**0.5)
        return cls(symbol, Dense.random(3 * _half(inputs), outputs, key=keys[1], gain=5.0))

    def __call__(self, x: Array, grid: LayerDomain = None) -> Array:
        sphere, (_, degrees, inputs) = _checked(grid), self.symbol.shape
        check_width(x, inputs)
        sphere.check(x.shape)
        orders, degrees = min(degrees, sphere.orders), min(degrees, sphere.degrees)
        c = analysed(as_float(x).reshape(*sphere.shape, -1, inputs), sphere, orders, degrees)
        c, half = self._filtered(c), _half(inputs)
        over_degree = 1 / np.maximum(np.arange(degrees), 1).reshape(1, -1, 1, 1, 1)
        sloped = c[..., -half:] * jnp.asarray(over_degree, c.dtype)
        fields = values_and_gradient(c[..., :half], sloped, sphere)
        return self.mixing(fields).reshape(*x.shape[:-1], -1)

    def _filtered(self, c: Spectrum) -> Spectrum:
        orders, degrees = c.shape[:2]
        terms = jnp.asarray(_polynomials(orders, degrees, len(self.symbol)), c.dtype)
        even, odd = (
            jnp.einsum(
                "mlk,klc->mlc", terms[..., i::2], self.symbol[i::2, :degrees], precision=EXACT
            )
            for i in (0, 1)
        )
        return even[:, :, None, None] * c + odd[:, :, None, None] * turned(c)


def _half(channels: int) -> int:
    """Of an odd number, the middle one is in both halves."""
    return (channels + 1) // 2


def _polynomials(
    orders: int, degrees: int, count: int
) -> Float[np.ndarray, "orders degrees count"]:
    """Legendre polynomials in m / (l + ½), each with a mean square near one over the orders m."""
    slant = np.minimum(np.arange(orders)[:, None] / (np.arange(degrees) + 0.5), 1)
    return np.polynomial.legendre.legvander(slant, count - 1) * np.sqrt(2 * np.arange(count) + 1)


class Geography(eqx.Module):
    """Appends channels that are learned functions of place, to stand for mountains or coasts."""

    coefficients: Float[Array, "harmonics channels"] = eqx.field(converter=as_float)
    takes_batches: ClassVar[bool] = True

    def __call__(self, x: Array, grid: LayerDomain = None) -> Array:
        sphere = _checked(grid)
        basis = SphericalHarmonics(min(math.isqrt(len(self.coefficients)), sphere.degrees))
        # Fine harmonics are many, so each must be small for their sum to stay of size one.
        sizes = jnp.asarray(1 / (1 + basis.degrees[:, None]), x.dtype)
        fields = basis.synthesise(sizes * self.coefficients[: len(sizes)], sphere)
        fields = jnp.expand_dims(fields, range(2, x.ndim - 1))
        return jnp.concat([x, jnp.broadcast_to(fields, (*x.shape[:-1], fields.shape[-1]))], axis=-1)


def _checked(grid: LayerDomain) -> Sphere:
    if not isinstance(grid, Sphere):
        raise InputError(
            "This layer acts on a field on the sphere; pass its `Sphere`: A(u, sphere)."
        )
    return grid
