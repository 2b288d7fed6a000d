"""Repetition of a general step, compiled once whatever the number of steps."""

import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import equinox.internal as eqxi
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import ArrayLike, Integer, PyTree

from .._types import AnyArray

Step = Callable[[PyTree, PyTree], PyTree]
# A number of steps: a Python integer if it is static, and an array if it is traced.
Depth = int | Integer[AnyArray, ""]

# Past either of these, a gradient recomputes states in place of storing them all.
_MOST_STORED_STEPS, _MOST_STORED_BYTES = 512, 2**29
_MOST_TRACED_STEPS = 4096


def repeat(step: Step, x: PyTree, layers: PyTree, n: Depth, unroll: int = 1) -> PyTree:
    """Apply `step(x, layer)` n times; `layers` is None, or has at least n on a leading axis."""
    if not isinstance(n, int):
        return _repeat_traced(lambda x, i: step(x, jax.tree.map(lambda a: a[i], layers)), x, n)
    layers = jax.tree.map(lambda a: a[:n], layers)
    stored = n * sum(jnp.size(a) * jnp.result_type(a).itemsize for a in jax.tree.leaves(x))
    if n < 9 or (n <= _MOST_STORED_STEPS and stored <= _MOST_STORED_BYTES):
        return _scan(step, x, layers, n, unroll)
    size = math.isqrt(n)
    blocks, left = divmod(n, size)
    whole = jax.tree.map(lambda a: a[: n - left].reshape(blocks, size, *a.shape[1:]), layers)
    block = jax.checkpoint(lambda x, part: _scan(step, x, part, size, unroll), prevent_cse=False)
    x = _scan(block, x, whole, blocks, 1)
    return _scan(step, x, jax.tree.map(lambda a: a[n - left :], layers), left, unroll)


def _scan(step: Step, x: PyTree, layers: PyTree, n: int, unroll: int) -> PyTree:
    if n == 0:
        return x
    body = lambda x, layer: (step(x, layer), None)
    return lax.scan(body, x, layers, n, unroll=min(unroll, n) if n > 1 else True)[0]


def _repeat_traced(step: Step, x: PyTree, n: ArrayLike) -> PyTree:
    """Apply `step(x, i)` for i below a traced n.

    Any n has a value. Reverse mode needs a bound, so past `_MOST_TRACED_STEPS` derivatives are NaN.
    """
    x = jax.tree.map(jnp.asarray, x)
    return _while((eqx.filter_closure_convert(step, x, jnp.zeros((), int)), x), n)


def _loop(parts: tuple[Step, PyTree], n: ArrayLike, **options: Any) -> PyTree:
    step, x = parts
    advance = lambda carry: (carry[0] + 1, step(carry[1], carry[0]))
    return eqxi.while_loop(lambda carry: carry[0] < n, advance, (jnp.zeros((), int), x), **options)[
        1
    ]


@eqx.filter_custom_jvp
def _while(parts: tuple[Step, PyTree], n: ArrayLike) -> PyTree:
    return _loop(parts, n, kind="lax")


@_while.def_jvp
def _while_jvp(primals: tuple, tangents: tuple) -> tuple[PyTree, PyTree]:
    parts, n = primals

    def bounded(parts: tuple[Step, PyTree]) -> PyTree:
        x = _loop(parts, n, kind="bounded", max_steps=_MOST_TRACED_STEPS)
        return nan_unless(n <= _MOST_TRACED_STEPS, x)

    return eqx.filter_jvp(bounded, (parts,), (tangents[0],))


def nan_unless(valid: ArrayLike, x: PyTree) -> PyTree:
    """Spoil the values and derivatives of an invalid result, since compiled code cannot raise."""
    factor = jnp.where(valid, 1.0, jnp.nan)
    return jax.tree.map(lambda a: a * factor.astype(a.dtype) if eqx.is_inexact_array(a) else a, x)
