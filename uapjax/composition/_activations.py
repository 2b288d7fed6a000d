"""Activations that make the composition operator transitive."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jaxtyping import Array

from .._errors import InputError
from .._types import Activation, Numbers
from ..spaces._transform import as_float


def log_of_positive(value: Numbers, name: str) -> Array:
    """The logarithm, taken in float64 where possible so that 1 + 1e-6 keeps its digits."""
    if isinstance(value, Tracer):
        return jnp.log(value)
    if not np.all(np.asarray(value, float) > 0):
        raise InputError(
            f"`{name}` must be positive, not {value}. For other slopes use a plain function, "
            "such as jax.nn.relu, in a `Layer`."
        )
    return jnp.asarray(np.log(np.asarray(value, float)))


def like(parameter: Array, x: Array) -> Array:
    """A parameter with the type and at least the rank of `x`."""
    return jnp.expand_dims(parameter.astype(x.dtype), range(x.ndim - parameter.ndim))


class LeakyAffine(eqx.Module):
    """A leaky ReLU with an offset: below·u + offset for u < 0, and above·u + offset otherwise.

    The slopes are stored as logarithms, so they stay positive in training. `iterate` needs that for
    its closed form.
    """

    log_below: Array
    log_above: Array
    offset: Array

    def __init__(self, below: Numbers, above: Numbers, offset: Numbers = 0.0) -> None:
        self.log_below = log_of_positive(below, "below")
        self.log_above = log_of_positive(above, "above")
        self.offset = as_float(offset)

    @property
    def below(self) -> Array:
        return jnp.exp(self.log_below)

    @property
    def above(self) -> Array:
        return jnp.exp(self.log_above)

    def __call__(self, u: Numbers) -> Array:
        u = as_float(u)
        below, above = (jnp.exp(like(log, u)) for log in (self.log_below, self.log_above))
        return jnp.where(u < 0, below, above) * u + like(self.offset, u)


def example_7() -> LeakyAffine:
    """Kratsios's Example 7: slopes 0.1 and 1.1, offset 0.1."""
    return LeakyAffine(0.1, 1.1, 0.1)


def example_8() -> LeakyAffine:
    """Kratsios's Example 8: slopes 0.1 and 1.1. It fixes 0, yet is transitive for a bias > 0."""
    return LeakyAffine(0.1, 1.1)


class Transitive(eqx.Module):
    """Modify your own activation s so that its layer is transitive (Proposition 1).

    The result is s(u) + u + offset for u ≥ 0, and below·u + offset otherwise. s must be continuous
    and increasing on [0, ∞), with s(0) = 0. The layer is then transitive for any positive bias.
    `offset=0` gives the variant in Corollary 3.

    >>> round(float(Transitive(jnp.square, below=0.5, offset=1.0)(2.0)), 5)
    7.0
    """

    s: Activation = eqx.field(static=True)
    below: float = eqx.field(static=True, default=0.1)
    offset: float = eqx.field(static=True, default=0.1)

    def __check_init__(self) -> None:
        if not (0 < self.below < 1 and self.offset >= 0):
            raise InputError(
                f"Expected 0 < below < 1 and offset ≥ 0, not {self.below} and {self.offset}."
            )
        with jax.ensure_compile_time_eval():
            values = np.asarray(self.s(jnp.asarray(np.r_[0, np.geomspace(1e-2, 30, 200)])))
        if abs(values[0]) > 1e-6:
            raise InputError(f"s(0) must be 0, but is {values[0]:.3g}; subtract that from s.")
        if not (np.all(np.diff(values) >= -1e-6 * np.abs(values[1:])) and values[-1] > 0):
            raise InputError("s must be increasing on [0, ∞).")

    def __call__(self, u: Numbers) -> Array:
        u = as_float(u)
        right = jnp.where(u < 0, 1, u)  # s need not be defined, or differentiable, left of 0
        return jnp.where(u < 0, self.below * u, self.s(right) + u) + self.offset
