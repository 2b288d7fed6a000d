"""Corollary 6: convex combinations as heads, and the error that depth carries over."""

import math
from collections.abc import Callable
from typing import Annotated, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PyTree

from .._errors import require_positive
from .._types import Function, LayerLike, Numbers
from ..neurons._operators import LayerDomain
from ..spaces._transform import as_float
from ._diagonal import require_diagonal
from ._iterate import iterate
from ._operator_norm import LogDensity, composition_norm

# atom(θ, x), for parameters θ of any structure.
Atom = Callable[[PyTree, ArrayLike], Array]


class ConvexCombination(eqx.Module):
    """The function x ↦ Σ αᵢ atom(θᵢ, x), whose weights αᵢ are non-negative and sum to one."""

    weights: Float[Array, " terms"]
    parameters: PyTree
    atom: Atom = eqx.field(static=True)

    @classmethod
    def greedy(
        cls,
        atom: Atom,
        dictionary: PyTree,
        target: Function,
        points: Annotated[Numbers, "samples ..."],
        terms: int,
    ) -> Self:
        """Approximate `target` greedily, by adding `terms` atoms one at a time.

        Each step picks the atom and the weight that most reduce the error in L²(μ). `dictionary`
        holds the candidate θ along its first axis, and `points` are samples of μ. If the target is
        in the convex hull of atoms with norm at most C, the error is at most 2C / √terms.
        """
        require_positive(terms=terms)
        x = as_float(points)
        atoms = jax.vmap(lambda theta: jax.vmap(lambda x: atom(theta, x))(x).ravel())(dictionary)
        atoms, wanted = np.asarray(atoms, float), np.asarray(jax.vmap(target)(x), float).ravel()
        chosen = [int(np.linalg.norm(atoms - wanted, axis=1).argmin())]
        weights, current = np.ones(1), atoms[chosen[0]]
        for _ in range(terms - 1):
            moves = atoms - current
            gains, lengths = moves @ (wanted - current), np.sum(moves**2, axis=1)
            shares = np.clip(gains / np.where(lengths > 0, lengths, 1), 0, 1)
            chosen.append(i := int(np.argmax(shares * (2 * gains - shares * lengths))))
            weights, current = (
                np.r_[weights * (1 - shares[i]), shares[i]],
                current + shares[i] * moves[i],
            )
        kept = jax.tree.map(lambda a: jnp.asarray(a)[np.array(chosen)], dictionary)
        return cls(jnp.asarray(weights), kept, atom)

    def __call__(self, x: ArrayLike, grid: LayerDomain = None) -> Array:
        values = jax.vmap(lambda theta: self.atom(theta, x))(self.parameters)
        return jnp.tensordot(self.weights, values, 1)


class DepthBound(NamedTuple):
    """The result of `depth_bound`: error ≤ bound = norm · head_error + orbit_error."""

    error: float
    bound: float
    norm: float
    head_error: float
    orbit_error: float


def depth_bound(
    S: LayerLike,
    n: int,
    head: Function,
    g: Function,
    f: Function,
    points: Annotated[Numbers, "samples ..."],
    log_density: LogDensity,
    p: float = 1,
) -> DepthBound:
    """Compute both sides of the error bound ‖Φⁿh − f‖ ≤ ‖Φⁿ‖ ‖h − g‖ + ‖Φⁿg − f‖ in L^p(μ).

    This is a corrected form of Corollary 6.

    h is `head`, such as a `ConvexCombination` that approximates g. The integrals are means over
    `points`, which are samples or quantiles of the probability measure μ.
    """
    x = as_float(points)
    y = iterate(S, x, n)

    def distance(a: Function, at: Array, b: Function, bt: Array) -> float:
        gap = np.asarray(jax.vmap(a)(at) - jax.vmap(b)(bt), float).reshape(len(x), -1)
        return float(np.mean(np.linalg.norm(gap, axis=1) ** p) ** (1 / p))

    copies = x[0].size // math.prod(require_diagonal(S, "depth_bound").shape)
    norm = composition_norm(S, n, log_density, p) ** copies
    head_error, orbit_error = distance(head, x, g, x), distance(g, y, f, x)
    bound = (norm * head_error if head_error else 0) + orbit_error
    return DepthBound(distance(head, y, f, x), bound, norm, head_error, orbit_error)
