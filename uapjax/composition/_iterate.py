import bisect
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.core import Tracer
from jaxtyping import Array, ArrayLike, PyTree

from .._errors import InputError
from .._types import LayerLike, Numbers
from ._activations import LeakyAffine
from ._closed_form import closed_log_jacobian
from ._diagonal import DiagonalLayer, as_diagonal, require_diagonal
from ._elementwise import iterate_diagonal
from ._loops import Depth, nan_unless, repeat
from ._stack import Repeatable, Stack

# A stack this short is unrolled, which spares its gradient the copies that a loop makes.
_UNROLLED = 8


def iterate(S: Repeatable, x: PyTree, n: Numbers, *args: PyTree, orbit: bool = False) -> PyTree:
    """Sⁿ(x): apply `x = S(x, *args)` n times, or the first n layers of a `Stack`.

    n may be a traced value. For a `DiagonalLayer`, a negative n applies the inverse. With
    `orbit=True`, the result has all n + 1 states along a new first axis.

    A `DiagonalLayer` with a `LeakyAffine` activation has a closed form, whose cost does not grow
    with n. Any other S runs in a loop. If storing all its states for a gradient would take much
    memory, they are recomputed instead.

    If the result overflows, an error tells you the largest safe n. Under `jit`, `vmap` or `grad` no
    error can be raised, so the result is NaN or infinite. So is that of a traced n out of range.

    >>> S = DiagonalLayer(LeakyAffine(below=0.1, above=1.1, offset=0.1), bias=1.0)
    >>> round(float(iterate(S, 0.0, 10)), 4), round(float(iterate(S, 0.0, -3)), 2)
    (19.1249, -222.0)
    """
    if np.ndim(n) or not jnp.issubdtype(jnp.result_type(n), jnp.integer):
        raise InputError(f"n must be one whole number, not {n}. Use jax.vmap for several.")
    if not isinstance(n, Tracer):
        n = int(np.asarray(n))
        if n < 0:
            S, n = require_diagonal(S, "A negative n").inverse(), -n
        if isinstance(S, Stack) and n > len(S):
            raise InputError(f"This stack has {len(S)} layers, so n cannot be {n}.")
    if (layer := as_diagonal(S)) is not None:
        numbers = isinstance(x, list) and all(isinstance(item, int | float) for item in x)
        S, x = layer, jax.tree.map(layer.broadcast, np.asarray(x) if numbers else x)
    elif not all(eqx.is_inexact_array(leaf) and leaf.ndim for leaf in jax.tree.leaves(x)):
        # A whole number or a scalar takes the type and shape that a step gives it.
        after = jax.eval_shape(lambda x: (S[0] if isinstance(S, Stack) else S)(x, *args), x)
        x = jax.tree.map(lambda a, b: jnp.broadcast_to(jnp.asarray(a, b.dtype), b.shape), x, after)
    result = _orbit(S, x, n, args) if orbit else _apply(S, x, n, args)
    if not any(isinstance(leaf, Tracer) for leaf in jax.tree.leaves(result)):
        _check_overflow(S, x, int(np.asarray(n)), args, result)
    return result


def _apply(S: Repeatable, x: PyTree, n: Depth, args: tuple) -> PyTree:
    valid = n >= 0
    if isinstance(S, DiagonalLayer):
        x = jax.tree.map(lambda leaf: iterate_diagonal(S, leaf, n), x)
    elif isinstance(S, Stack):
        unroll = len(S) if len(S) <= _UNROLLED else 1
        x = repeat(lambda x, layer: layer(x, *args), x, S.layers, n, unroll)
        valid &= n <= len(S)
    else:
        x = repeat(lambda x, _: S(x, *args), x, None, n)
    return x if isinstance(n, int) else nan_unless(valid, x)


def _orbit(S: Repeatable, x: PyTree, n: Depth, args: tuple) -> PyTree:
    if not isinstance(n, int):
        raise InputError("An orbit has n + 1 states, so n cannot be traced; make it static.")

    def step(x: PyTree, layer: PyTree) -> tuple[PyTree, PyTree]:
        if isinstance(S, DiagonalLayer):
            return jax.tree.map(S, x), x
        return (layer if isinstance(S, Stack) else S)(x, *args), x

    last, states = lax.scan(step, x, S[:n] if isinstance(S, Stack) else None, n)
    return jax.tree.map(lambda states, last: jnp.concat([states, last[None]]), states, last)


def _check_overflow(S: Repeatable, x: PyTree, n: int, args: tuple, result: PyTree) -> None:
    if not _finite(result) and _finite(x):
        depth = safe_depth(S, x, *args, limit=n)
        dtype = next(leaf.dtype for leaf in jax.tree.leaves(result) if not _finite(leaf))
        raise InputError(
            f"The orbit overflows or becomes NaN in {dtype}: from this x the safe depth is "
            f"{min(depth, n - 1)}, and n is {n}. Use fewer steps or float64."
        )


def _finite(x: PyTree) -> bool:
    return all(np.isfinite(a).all() for a in jax.tree.leaves(x) if eqx.is_inexact_array_like(a))


def safe_depth(S: Repeatable, x: PyTree, *args: PyTree, limit: int = 2**20) -> int:
    """The largest n, up to `limit`, for which Sⁿ(x) is finite in the floating-point type of x.

    >>> from uapjax.composition import example_7
    >>> safe_depth(DiagonalLayer(example_7()), np.float32(0))
    904
    """
    limit = min(limit, len(S)) if isinstance(S, Stack) else limit
    return first_depth(lambda y: not _finite(y), S, x, *args, limit=limit) - 1


def first_depth(
    holds: Callable[[PyTree], ArrayLike], S: Repeatable, x: PyTree, *args: PyTree, limit: int
) -> int:
    """The least n at which Sⁿ(x) has a property that it then keeps, or else `limit` + 1."""
    at = jax.jit(lambda x, n: iterate(S, x, n, *args))
    test = lambda n: bool(holds(at(x, n)))
    upper = 1
    while upper < limit and not test(upper):
        upper *= 2
    return bisect.bisect(range(min(upper, limit) + 1), False, key=test)


def log_jacobian(S: LayerLike, x: Numbers, n: Depth) -> Array:
    """log |dSⁿ/dx| in each coordinate of a diagonal layer; their sum is log |det DSⁿ(x)|."""
    layer = require_diagonal(S, "log_jacobian")
    if not isinstance(n, Tracer) and np.asarray(n) < 0:
        return log_jacobian(layer.inverse(), x, -np.asarray(n))
    start = layer.broadcast(x)
    if isinstance(layer.activation, LeakyAffine):
        return nan_unless(jnp.asarray(n) >= 0, closed_log_jacobian(layer, start, n))

    def step(state: tuple[Array, Array]) -> tuple[Array, Array]:
        y, slope = jax.jvp(layer, (state[0],), (jnp.ones_like(state[0]),))
        return y, state[1] + jnp.log(jnp.abs(slope))

    return _apply(step, (start, jnp.zeros_like(start)), n, ())[1]
