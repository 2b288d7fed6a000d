import math
from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Real

from .._types import Numbers

# Accelerators otherwise round the factors of a float32 product to 10 bits or fewer.
EXACT = lax.Precision.HIGHEST
# Work on many points is done this many at a time, so that its memory follows that of the result.
BLOCK = 2**14


def as_float(u: Numbers) -> Array:
    """A JAX array of floats; integers and booleans take the default float type."""
    u = jnp.asarray(u)
    return u if jnp.issubdtype(u.dtype, jnp.inexact) else u.astype(float)


def at_each(function: Callable[[Array], Array], points: Array) -> Array:
    """`function(points)`, where that has a row for each point; for many, a block at a time."""
    if len(points) <= BLOCK:
        return function(points)
    return lax.map(lambda point: function(point[None])[0], points, batch_size=BLOCK)


def along(matrix: Real[np.ndarray, "new old"], u: Array, axis: int) -> Array:
    """Apply a matrix along one axis of `u`.

    Earlier axes become the batch of the product and later ones its columns, so that no array is
    transposed. This is what makes a truncated transform cheaper than an FFT.
    """
    u = as_float(u)
    before, after = u.shape[:axis], u.shape[axis + 1 :]
    rows, columns = math.prod(before), math.prod(after)
    factor = jnp.asarray(matrix, u.dtype)
    if rows == 1:
        result = jnp.matmul(factor, u.reshape(-1, columns), precision=EXACT)
    elif columns == 1:
        result = jnp.matmul(u.reshape(rows, -1), factor.T, precision=EXACT)
    else:
        factors = jnp.broadcast_to(factor, (rows, *factor.shape))
        result = jnp.matmul(factors, u.reshape(rows, -1, columns), precision=EXACT)
    return result.reshape(*before, len(matrix), *after)


def along_each(matrices: Sequence[Float[np.ndarray, "_ _"]], u: Array) -> Array:
    """Apply one matrix along each leading axis, the first axis where the array is largest."""
    grows = math.prod(len(matrix) / matrix.shape[1] for matrix in matrices) > 1
    axes = range(len(matrices))
    for axis in reversed(axes) if grows else axes:
        u = along(matrices[axis], u, axis)
    return u
