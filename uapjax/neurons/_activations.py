"""Activations: maps σ from a space to itself."""

import abc
from collections.abc import Callable
from typing import Annotated, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jaxtyping import Array, Float, PyTree

from .._errors import InputError
from .._frozen import AbstractFrozen
from .._pickling import pickle_activations_by_name
from .._types import Activation, AnyArray, Function, Numbers
from ..spaces._transform import EXACT, as_float

pickle_activations_by_name()


@jax.custom_jvp
def gelu(x: Array) -> Array:
    """GELU in its tanh form. Reverse mode stores one array for it, where `jax.nn.gelu` has four."""
    return jax.nn.gelu(x)


@gelu.defjvp
def _gelu_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    value, slope = jax.jvp(jax.nn.gelu, primals, (jnp.ones_like(primals[0]),))
    return value, slope * tangents[0]


@jax.custom_jvp
def ramp(t: Array) -> Array:
    """β(t) = max(0, 1 − e^−t), the profile of the rank-one activation."""
    # 1 − e^−t = 2h / (1 + h) with h = tanh(t / 2): as exact near 0 as expm1, and cheaper.
    h = jnp.tanh(jnp.maximum(t, 0) / 2)
    return 2 * h / (1 + h)


@ramp.defjvp
def _ramp_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    value = ramp(*primals)
    return value, jnp.where(value > 0, 1 - value, 0) * tangents[0]


class Pointwise(eqx.Module):
    """A function of one number, applied to each coordinate."""

    function: Callable[[PyTree], PyTree] = eqx.field(static=True)

    def __call__(self, x: PyTree) -> PyTree:
        return self.function(x)


def as_activation[Part: Callable | eqx.Module | None](activation: Part) -> Part | Pointwise:
    """Wrap a plain function, so that a layer's leaves are all arrays and `jax.jit` takes it."""
    if activation is None or isinstance(activation, eqx.Module):
        return cast(Part, activation)
    return Pointwise(activation)


class Gated(eqx.Module):
    """(a, b) ↦ a · gate(b) on the two halves of the last axis, so that features can multiply."""

    gate: Activation = eqx.field(default=jnp.tanh, converter=as_activation)

    def __call__(self, x: Float[AnyArray, "... n"]) -> Float[Array, "... n//2"]:
        values, gates = jnp.split(x, 2, axis=-1)
        return values * self.gate(gates)


class AbstractSeparating(AbstractFrozen):
    """σ(x) = Σ_j β_j(⟨ψ, x⟩) z_j on coefficient vectors, with bounded profiles β_j."""

    psi: Float[Array, " D"] = eqx.field(converter=as_float)
    z: Float[Array, "*terms D"] = eqx.field(converter=as_float)

    def __check_init__(self) -> None:
        if self.psi.ndim != 1 or self.z.shape[-1:] != self.psi.shape:
            raise InputError(
                f"psi and z must be vectors of one length, not of shapes {self.psi.shape} and "
                f"{self.z.shape}."
            )
        for name, vector in (("psi", self.psi), ("z", self.z)):
            if not isinstance(vector, Tracer) and not np.any(vector):
                raise InputError(
                    f"`{name}` is zero, so every neuron would be constant. If it was truncated, "
                    "keep more coefficients."
                )

    @abc.abstractmethod
    def profile(self, t: Array) -> Float[Array, "... terms"]:
        """β_j(t), on a new last axis."""

    @property
    def directions(self) -> Float[Array, "terms D"]:
        return jnp.atleast_2d(self.z)

    def __call__(self, x: Annotated[Numbers, "... D"]) -> Float[Array, "... D"]:
        t = jnp.matmul(as_float(x), self.psi, precision=EXACT)
        return jnp.matmul(self.profile(t), self.directions, precision=EXACT)


class RankOne(AbstractSeparating):
    """x ↦ max(0, 1 − exp(−⟨ψ, x⟩)) z."""

    def profile(self, t: Array) -> Float[Array, "... 1"]:
        return ramp(t)[..., None]


class FiniteRank(AbstractSeparating):
    """`x ↦ Σ_j profiles[j](⟨ψ, x⟩) z[j]`. `check_activation` tests whether it separates."""

    profiles: tuple[Function, ...] = eqx.field(
        static=True, converter=lambda profiles: tuple(profiles)
    )

    def __check_init__(self) -> None:
        if self.z.ndim != 2 or len(self.z) != len(self.profiles):
            raise InputError(
                f"z needs one row for each of the {len(self.profiles)} profiles, "
                f"but has shape {self.z.shape}."
            )

    def profile(self, t: Array) -> Float[Array, "... terms"]:
        return jnp.stack([beta(t) for beta in self.profiles], axis=-1)
