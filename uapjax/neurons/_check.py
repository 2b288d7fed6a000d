import dataclasses

import jax
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from .._types import Activation

_FAR, _FARTHER, _TOLERANCE = 1e8, 1e12, 1e-3


@dataclasses.dataclass(frozen=True)
class ActivationReport:
    """Numerical evidence, not proof, on the two hypotheses of the approximation theorem."""

    bounded: bool
    separating: bool
    bound: float
    """The largest ‖σ(x)‖ seen."""
    reason: str


def check_activation(
    activation: Activation, size: int, *, key: PRNGKeyArray, rays: int = 512
) -> ActivationReport:
    """Test σ on R^size along random rays λx, as λ grows.

    σ is *separating* if σ(λx) tends to u₊, u₋ or u₀ according to the sign of one functional ψ(x),
    and u₊ or u₋ lies outside the span of the other two. u₀ is taken to be σ(0).

    >>> check_activation(jax.nn.tanh, 4, key=jax.random.key(0)).reason
    'σ(λx) has more than two limits away from a hyperplane.'
    """
    x = jax.random.normal(key, (rays, size))
    scales = [0.0, *np.logspace(-2, 6, 17), _FAR, _FARTHER]
    values = np.stack([np.asarray(jax.vmap(activation)(s * x), float) for s in scales])
    sizes = np.linalg.norm(values, axis=-1).max(axis=1)
    bound = float(sizes.max())
    if not np.isfinite(bound) or sizes[-1] > (1 + 10 * _TOLERANCE) * sizes[:-1].max():
        return ActivationReport(False, False, bound, "‖σ(λx)‖ keeps growing with λ.")
    flaw = _flaw(np.asarray(x, float), values / (bound or 1))
    return ActivationReport(True, not flaw, bound, flaw or "σ is bounded and separating.")


def _flaw(x: Float[np.ndarray, "rays D"], values: Float[np.ndarray, "scales rays D"]) -> str:
    from scipy.optimize import linprog  # slow to import, and only needed here

    def near(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.linalg.norm(a - b, axis=-1) < _TOLERANCE

    limits, at_zero = values[-1], values[0, 0]
    if not near(values[-2], limits).all():
        return "σ(λx) does not converge as λ grows."
    side = near(limits, limits[0])
    if side.all():
        return "σ(λx) has the same limit in every direction."
    plus, minus = limits[0], limits[~side][0]
    if not near(limits[~side], minus).all():
        return "σ(λx) has more than two limits away from a hyperplane."
    signed = np.where(side[:, None], x, -x)
    if not linprog(np.zeros(x.shape[1]), -signed, -np.ones(len(x)), bounds=(None, None)).success:
        return "No hyperplane divides the directions by their limit."
    rank = lambda *vectors: np.linalg.matrix_rank(np.stack(vectors), tol=_TOLERANCE)
    if rank(plus, minus, at_zero) == min(rank(plus, at_zero), rank(minus, at_zero)):
        return "Each limit lies in the span of the other limit and σ(0)."
    return ""
