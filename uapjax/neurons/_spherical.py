"""Layers for fields on the sphere."""

import functools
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
    """A filter for each channel that keeps degrees apart, gradients, and a matrix on the channels.

    For the degree l and the order m, `symbol` gives a polynomial in im/l. Its constant term is an
    isotropic filter, and the others can turn a field about the poles, as Rossby waves do. `tilts`
    add the rates of change under turns about the x and y axes, which carry it over the poles.

    The first half of the channels then give their values, and the second half their eastward and
    northward derivatives over l, of which advection is made.
    """

    symbol: Float[Array, "terms degrees inputs"] = eqx.field(converter=as_float)
    tilts: Float[Array, "2 degrees inputs"] = eqx.field(converter=as_float)
    mixing: Dense
    takes_batches: ClassVar[bool] = True

    @classmethod
    def random(cls, degrees: int, inputs: int, outputs: int, *, key: PRNGKeyArray) -> Self:
        keys = jax.random.split(key)
        weights = random_weights(keys[0], (_TERMS + 2, degrees, inputs), 0.1 / (_TERMS + 2) ** 0.5)
        mixing = Dense.random(3 * _half(inputs), outputs, key=keys[1], gain=5.0)
        return cls(weights[:_TERMS], weights[_TERMS:], mixing)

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
        summed = functools.partial(jnp.einsum, "mlk,klc->mlc", precision=EXACT)
        even, odd = (
            summed(terms[..., i::2], self.symbol[i::2, :degrees])[:, :, None, None] for i in (0, 1)
        )
        about_x, about_y = self.tilts[:, None, :degrees, None, None]
        lower, higher = _from_next_orders(c)
        return even * c + about_y * (higher - lower) + turned(odd * c - about_x * (lower + higher))


def _from_next_orders(c: Spectrum) -> tuple[Spectrum, Spectrum]:
    """What the orders m − 1 and m + 1 give to m in a turn about an equatorial axis, over l + ½."""
    m, degree = np.arange(1, len(c))[:, None], np.arange(c.shape[1])
    links = np.sqrt(np.maximum((degree + m) * (degree - m + 1), 0)) / (2 * degree + 1)
    links[:1] *= np.sqrt(2)  # order zero has no sine to share with
    links = jnp.asarray(np.sqrt(3) * links[:, :, None, None, None], c.dtype)
    nothing = jnp.zeros_like(c[:1])
    return jnp.concat([nothing, links * c[:-1]]), jnp.concat([links * c[1:], nothing])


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
