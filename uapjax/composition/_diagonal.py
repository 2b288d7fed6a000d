import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.core import Tracer
from jaxtyping import Array, PyTree

from .._errors import InputError
from .._types import Activation, Function, Numbers
from ..neurons import Diagonal, Identity, Layer
from ..neurons._activations import as_activation
from ..neurons._operators import LayerDomain
from ..spaces._transform import as_float
from ._activations import LeakyAffine, Transitive, like, log_of_positive


class DiagonalLayer(eqx.Module):
    """The elementwise layer x ↦ σ(scale·x + bias), for a scalar activation σ and scale > 0."""

    activation: Activation
    bias: Array
    log_scale: Array

    def __init__(self, activation: Activation, bias: Numbers = 1.0, scale: Numbers = 1.0) -> None:
        self.activation = as_activation(activation)
        self.bias = as_float(bias)
        self.log_scale = log_of_positive(scale, "scale")

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape that its parameters broadcast to: () if all coordinates are treated alike."""
        return jnp.broadcast_shapes(*map(jnp.shape, self._per_coordinate()))

    def _per_coordinate(self) -> list[PyTree]:
        """Its arrays; or inside `eqx.tree_at`, the placeholders for them."""
        own = jax.tree.leaves(self.activation) if isinstance(self.activation, LeakyAffine) else []
        return [self.bias, self.log_scale, *own]

    def coordinates(self) -> dict[tuple[int, ...], "DiagonalLayer"]:
        """The scalar layer that acts on each coordinate, in a dictionary by index."""
        full = [jnp.broadcast_to(a, self.shape) for a in self._per_coordinate()]
        where = DiagonalLayer._per_coordinate
        return {i: eqx.tree_at(where, self, [a[i] for a in full]) for i in np.ndindex(self.shape)}

    def broadcast(self, x: Numbers) -> Array:
        """`x` as floats, in the shape that the layer returns."""
        x = as_float(x)
        return jnp.broadcast_to(x.astype(x.dtype), jnp.broadcast_shapes(x.shape, self.shape))

    def before(self, x: Array) -> Array:
        """The value before the activation: scale·x + bias."""
        return jnp.exp(like(self.log_scale, x)) * x + like(self.bias, x)

    def __hash__(self) -> int:
        return id(self)  # so that `jax.jit` takes it as a function; arrays have no hash

    def __call__(self, x: Numbers, grid: LayerDomain = None) -> Array:
        return self.activation(self.before(self.broadcast(x)))

    def inverse(self) -> "DiagonalLayer":
        """The inverse layer: in closed form for a `LeakyAffine`, and otherwise by bisection.

        The activation must be increasing.
        """
        sigma = self.activation
        if not isinstance(sigma, LeakyAffine):
            return DiagonalLayer(Inverse(self), bias=np.zeros(self.shape))
        below, above, log_scale, bias = jnp.broadcast_arrays(
            sigma.log_below, sigma.log_above, self.log_scale, self.bias
        )
        parts = (-below - log_scale, -above - log_scale, -bias * jnp.exp(-log_scale))
        return DiagonalLayer(jax.tree.unflatten(jax.tree.structure(sigma), parts), -sigma.offset)


class Inverse(eqx.Module):
    """The inverse of an increasing layer, found by bisection and differentiated implicitly.

    It returns NaN for values outside the layer's range.
    """

    layer: DiagonalLayer

    def __call__(self, y: Array) -> Array:
        def solve(residual: Function, guess: Array) -> Array:
            # Floats of one sign are ordered as their bits are, so each halving settles one bit.
            bits = jnp.finfo(y.dtype).bits
            sign = jnp.where(residual(guess) > 0, -1, 1).astype(y.dtype)
            number = lambda code: sign * lax.bitcast_convert_type(code, y.dtype)

            def refine(i: Array, code: Array) -> Array:
                trial = code | (jnp.ones_like(code) << (bits - 2 - i).astype(code.dtype))
                return jnp.where(sign * residual(number(trial)) <= 0, trial, code)

            code = lax.fori_loop(0, bits - 1, refine, jnp.zeros(y.shape, f"int{bits}"))
            return jnp.where(sign * residual(number(code + 1)) >= 0, number(code), jnp.nan)

        def divide(linear: Function, tangent: Array) -> Array:
            return tangent / linear(jnp.ones_like(tangent))

        y = self.layer.broadcast(y)
        return lax.custom_root(lambda x: self.layer(x) - y, jnp.zeros_like(y), solve, divide)


def as_diagonal(S: object) -> DiagonalLayer | None:
    """S as a `DiagonalLayer`, if it is certain to be one."""
    if not isinstance(S, Layer):
        return S if isinstance(S, DiagonalLayer) else None
    if not isinstance(S.activation, LeakyAffine | Transitive):
        return None
    if isinstance(S.A, Identity):
        return DiagonalLayer(S.activation, S.b)
    if not isinstance(S.A, Diagonal) or isinstance(scale := S.A.diagonal, Tracer):
        return None
    return DiagonalLayer(S.activation, S.b, scale) if np.all(np.asarray(scale) > 0) else None


def require_diagonal(S: object, purpose: str) -> DiagonalLayer:
    if (layer := as_diagonal(S)) is None:
        raise InputError(f"{purpose} needs a DiagonalLayer, not a {type(S).__name__}.")
    return layer
