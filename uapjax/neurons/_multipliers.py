"""Operators that act on each mode of a basis separately.

With a Fourier axis the coefficients are complex, and so are the weights, which are stored as real
and imaginary parts. The operator then commutes with translation along each Fourier axis.
"""

from collections.abc import Callable
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from .._errors import InputError
from ..spaces import Grid, Mesh, Tensor
from ..spaces._transform import EXACT, as_float
from ._modes import Modes, mode_counts, on_modes
from ._operators import AbstractLinear, Dense, LayerDomain, check_width, random_weights


class Multiplier(AbstractLinear):
    """A matrix on the channels for each mode. In the Fourier basis, the FNO's convolution.

    Frequencies count in row-major order over the axes: 0, 1, 2, … on the first Fourier axis and on
    any other kind, and 0, 1, −1, 2, −2, … on later Fourier axes.
    """

    basis: Tensor
    symbol: Float[Array, "frequencies parts inputs outputs"] = eqx.field(converter=as_float)

    @classmethod
    def random(
        cls, basis: Tensor, inputs: int, outputs: int, *, key: PRNGKeyArray, gain: float = 0.3
    ) -> Self:
        frequencies, parts = mode_counts(basis)
        shape = (frequencies, parts, inputs, outputs)
        return cls(basis, random_weights(key, shape, gain / (parts * inputs) ** 0.5))

    def __call__(self, x: Array, grid: LayerDomain = None) -> Array:
        frequencies, _, inputs, outputs = self.symbol.shape
        check_width(x, inputs)
        matrices = self.symbol.reshape(frequencies, -1, outputs)
        return _on_modes(lambda c: _product(jnp.concat(c, axis=-1), matrices), self.basis, x, grid)


class FactoredMultiplier(AbstractLinear):
    """A number for each mode and channel, then one matrix on the channels that all modes share.

    It has `inputs` parameters per mode where `Multiplier` has `inputs × outputs`, which makes it
    cheaper to train and harder to overfit.
    """

    basis: Tensor
    symbol: Float[Array, "frequencies parts inputs"] = eqx.field(converter=as_float)
    mixing: Dense

    @classmethod
    def random(cls, basis: Tensor, inputs: int, outputs: int, *, key: PRNGKeyArray) -> Self:
        frequencies, parts = mode_counts(basis)
        keys = jax.random.split(key)
        symbol = random_weights(keys[0], (frequencies, parts, inputs), 0.1 / parts**0.5)
        return cls(basis, symbol, Dense.random(inputs, outputs, key=keys[1], gain=5.0))

    def __call__(self, x: Array, grid: LayerDomain = None) -> Array:
        check_width(x, self.symbol.shape[-1])
        return _on_modes(self._multiply, self.basis, x, grid)

    def integrate(self, x: Float[Array, "nodes inputs"], mesh: Mesh) -> Array:
        """The first half of its work on a mesh. The results for parts of a mesh add up."""
        return _integrated(self.basis, x, mesh)

    def expand(self, coefficients: Array, mesh: Mesh) -> Float[Array, "nodes outputs"]:
        """The second half, at any nodes."""
        return _expanded(self.basis, self._multiply([coefficients]), mesh)[:, 0]

    def _multiply(self, turned: list[Array]) -> Array:
        terms = [c * self.symbol[:, turn, None] for turn, c in enumerate(turned)]
        return self.mixing(sum(terms[1:], terms[0]))


@jax.custom_jvp
def _product(a: Array, b: Array) -> Array:
    """a @ b. Reverse mode transposes the factors beforehand, which XLA's CPU kernels prefer."""
    return a @ b


@_product.defjvp
def _product_jvp(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    (a, b), (da, db) = primals, tangents
    at, bt = (jax.lax.optimization_barrier(factor.mT) for factor in primals)
    return a @ b, jnp.einsum("fij,fkj->fik", da, bt) + jnp.einsum("fji,fjk->fik", at, db)


def _with_quarter_turn(c: Modes) -> list[Array]:
    """The coefficients, and if they are complex, i times them; each with its parts as rows."""
    signs = np.array([-1, 1], c.dtype)[None, :, None, None]
    turns = [c] if c.shape[1] == 1 else [c, jnp.flip(c, 1) * signs]
    return [turn.reshape(len(c), -1, c.shape[-1]) for turn in turns]


def _on_modes(
    multiply: Callable[[list[Array]], Array], basis: Tensor, x: Array, grid: LayerDomain
) -> Array:
    if not isinstance(grid, Grid | Mesh):
        raise InputError("A multiplier acts on a field; pass its grid or `Mesh`: A(u, grid).")
    if isinstance(grid, Grid):
        return on_modes(lambda c: multiply(_with_quarter_turn(c)), basis, as_float(x), grid)
    c = multiply([_integrated(basis, x, grid)])
    return _expanded(basis, c, grid).reshape(*x.shape[:-1], -1)


def _integrated(basis: Tensor, x: Array, mesh: Mesh) -> Float[Array, "modes rows channels"]:
    if mode_counts(basis)[1] == 2:
        raise InputError("On a mesh, a multiplier takes any basis but the Fourier one.")
    c = jnp.tensordot(basis(mesh.points).T * mesh.weights[None], x, 1, precision=EXACT)
    return c.reshape(len(c), -1, x.shape[-1])


def _expanded(basis: Tensor, c: Array, mesh: Mesh) -> Float[Array, "nodes rows channels"]:
    return jnp.tensordot(basis(mesh.points), c, 1, precision=EXACT)
