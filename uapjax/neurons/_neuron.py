from typing import Annotated, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, Scalar

from .._errors import InputError, require_positive
from .._types import Activation, Numbers
from ..spaces._transform import EXACT, as_float
from ._activations import AbstractSeparating, RankOne, as_activation
from ._operators import AbstractLinear, as_linear, check_width, random_weights


def neuron(
    ell: Annotated[Numbers, " D"],
    A: Annotated[Numbers, "D inputs"] | AbstractLinear,
    b: Annotated[Numbers, " D"],
    x: Annotated[Numbers, " inputs"],
    activation: Activation,
) -> Scalar:
    """The neuron ⟨ℓ, σ(Ax + b)⟩, on coefficient vectors.

    A separating σ sees only ⟨ψ, Ax + b⟩ = ⟨Aᵀψ, x⟩ + ⟨ψ, b⟩, so Ax is never formed: under
    `jax.vmap`, each further x costs O(D) in place of O(D²).

    >>> from uapjax import RankOne
    >>> x, quarter = jnp.arange(1.0, 5.0), jnp.full(4, 0.25)
    >>> round(float(neuron(x, jnp.eye(4), -jnp.ones(4), x, RankOne(quarter, quarter))), 5)
    1.94217
    """
    ell, A, b, x = as_float(ell), as_linear(A), as_float(b), as_float(x)
    if x.ndim != 1 or ell.ndim != 1 or b.shape != ell.shape:
        raise InputError(
            f"Expected vectors ell (D,), b (D,) and x, but received shapes {ell.shape}, {b.shape} "
            f"and {x.shape}. Use jax.vmap for a batch of inputs or of neurons."
        )
    if not isinstance(activation, AbstractSeparating):
        return _pair(ell, activation(A(x) + b))
    check_width(b, len(activation.psi))
    image, pull_back = jax.vjp(A, x)
    (functional,) = pull_back(activation.psi.astype(image.dtype))
    t = _pair(functional, x) + _pair(activation.psi, b)
    return jnp.sum(activation.profile(t) * _pair(activation.directions, ell))


def _pair(a: Array, b: Array) -> Array:
    return jnp.matmul(a, b, precision=EXACT)


class Neurons(eqx.Module):
    """A Fréchet network on coefficients: Σ_n ⟨ℓ_n, σ(A_n x + b_n)⟩, one sum for each output.

    With depth above one, each term is a chain ⟨ℓ, σ(A₂ σ(A₁x + b₁) + b₂)⟩. The outputs share
    their A and b. A separating σ collapses each chain to a recurrence on one number.
    """

    ell: Float[Array, "width D outputs"]
    A: Float[Array, "depth width D D"]
    b: Float[Array, "depth width D"]
    activation: Activation = eqx.field(converter=as_activation)

    @classmethod
    def random(
        cls,
        size: int,
        outputs: int,
        activation: Activation,
        *,
        width: int,
        depth: int = 1,
        key: PRNGKeyArray,
    ) -> Self:
        """`width` chains of `depth` layers on vectors of `size` coefficients."""
        require_positive(size=size, outputs=outputs, width=width, depth=depth)
        keys = jax.random.split(key, 3)
        ell = random_weights(keys[0], (width, size, outputs), (width * size) ** -0.5)
        A = random_weights(keys[1], (depth, width, size, size), size**-0.5)
        b = random_weights(keys[2], (depth, width, size), 0.5)
        if isinstance(activation, RankOne) and activation.psi.shape == (size,):
            # A random later layer would hold about half of the chains at zero, with no gradient.
            # These pass on the number that they receive: ⟨ψ, Az⟩ = 1 and ⟨ψ, b⟩ = 0.
            psi, z = (v / jnp.sum(v**2) for v in (activation.psi, activation.directions[0]))
            A, b = A.at[1:].set(jnp.outer(psi, z)[None, None]), b.at[1:].set(0)
        return cls(ell, A, b, activation)

    def __call__(self, x: Annotated[Array, " D"], grid: None = None) -> Float[Array, " outputs"]:
        check_width(x, self.A.shape[-1])
        if isinstance(self.activation, AbstractSeparating):
            return self._collapsed(x, self.activation)
        h = jnp.broadcast_to(x, self.b.shape[1:])
        for A, b in zip(self.A, self.b, strict=True):
            h = jax.vmap(self.activation)(jnp.einsum("nij,nj->ni", A, h) + b)
        return jnp.tensordot(h, self.ell, 2)

    def _collapsed(self, x: Array, sigma: AbstractSeparating) -> Array:
        z = sigma.directions
        functionals = _pair(jnp.broadcast_to(sigma.psi, self.b.shape)[:, :, None], self.A)[:, :, 0]
        offsets = _pair(self.b, sigma.psi)
        h = sigma.profile(_pair(x, functionals[0].T) + offsets[0])
        for functional, offset in zip(functionals[1:], offsets[1:], strict=True):
            h = sigma.profile(jnp.sum(_pair(functional, z.T) * h, axis=-1) + offset)
        return jnp.tensordot(h, jnp.einsum("jd,ndo->njo", z, self.ell), 2)
