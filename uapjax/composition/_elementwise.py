"""Iterates of a diagonal layer, by whichever of a loop and the closed form is faster."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from ._activations import LeakyAffine, like
from ._closed_form import closed_form, in_u
from ._diagonal import DiagonalLayer
from ._loops import Depth, repeat

# The depths from which the closed form is the faster way to a value, and to derivatives.
_CLOSED_VALUE, _CLOSED_DERIVATIVES = 96, 20
# Affine steps per pass over memory. Curved steps are bound by latency, and gain less from fusing.
_FUSED = 4


@eqx.filter_jit
def iterate_diagonal(S: DiagonalLayer, x: Array, n: Depth) -> Array:
    if isinstance(n, int) and n == 1:
        return S(x)
    if not isinstance(S.activation, LeakyAffine):
        # Arrays that σ closes over become leaves, so that derivatives reach them.
        S = eqx.tree_at(lambda S: S.activation, S, eqx.filter_closure_convert(S.activation, x))
    elif not isinstance(n, int) or n >= _CLOSED_VALUE:
        return _spoil_infinities(closed_form(S, x, n))
    return _spoil_infinities(_loop((S, x), n))


def _spoil_infinities(y: Array) -> Array:
    """Overflow as NaN, which a bounded head such as tanh cannot turn back into a number."""
    return y + 0 * jax.lax.stop_gradient(y)


@eqx.filter_custom_jvp
def _loop(parts: tuple[DiagonalLayer, Array], n: Depth) -> Array:
    S, x = parts
    if not isinstance(n, int) or n == 0:
        return repeat(lambda x, _: S(x), x, None, n)
    if not isinstance(sigma := S.activation, LeakyAffine):
        # Outside the loop, the last step shares its pass over memory with whatever follows.
        return S(repeat(lambda x, _: S(x), x, None, n - 1))
    # In the coordinate u = scale·x + bias, a step is one multiply-add.
    start, d, *logs, _ = in_u(S, x, n)
    below, above = map(jnp.exp, logs)
    step = lambda u, _: jnp.where(u < 0, below, above) * u + d
    return sigma(repeat(step, start, None, n - 1, _FUSED))


@_loop.def_jvp
def _loop_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """Carry each point's partial derivatives forward, so that reverse mode stores no states."""
    ((S, x), n), (dS, dx) = primals, tangents[0]
    affine, learns_sigma = isinstance(S.activation, LeakyAffine), jax.tree.leaves(dS.activation)
    if affine and (learns_sigma or n >= _CLOSED_DERIVATIVES):
        return eqx.filter_jvp(
            lambda parts: closed_form(parts[0], parts[1], n), primals[:1], tangents[:1]
        )
    short = isinstance(n, int) and n <= _FUSED
    if learns_sigma or short:
        plain = lambda parts: repeat(lambda x, _: parts[0](x), parts[1], None, n, n if short else 1)
        return eqx.filter_jvp(plain, primals[:1], tangents[:1])
    changes = {"x": dx, "bias": dS.bias, "scale": dS.log_scale}
    changes = {name: like(change, x) for name, change in changes.items() if change is not None}
    scale = jnp.exp(like(S.log_scale, x))

    def step(state: tuple[Array, dict], _: None) -> tuple[Array, dict]:
        y, partials = state
        z, slope = jax.jvp(S.activation, (S.before(y),), (jnp.ones_like(y),))
        direct = {"x": 0, "bias": 1, "scale": scale * y}
        return z, {name: slope * (scale * p + direct[name]) for name, p in partials.items()}

    start = {name: jnp.full_like(x, name == "x") for name in changes}
    y, partials = repeat(step, (x, start), None, n, _FUSED if affine else 2)
    terms = [partials[name] * change for name, change in changes.items()]
    return y, sum(terms[1:], terms[0])
