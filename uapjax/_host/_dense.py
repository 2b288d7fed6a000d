"""Large float64 products and eigenproblems: on a GPU if there is one, and otherwise in NumPy.

On a CPU, NumPy has the same libraries as JAX and needs no compiling. A TPU has no float64.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, PyTree

from ._machine import platform

# Fewer multiplications than this take a CPU less time than compiling for a GPU does.
_LEAST_WORK = 10**10
# An eigenproblem of size n takes as long as about this many products of that size.
_PRODUCTS_IN_EIGH = 10


def product(
    a: Float[np.ndarray, "rows inner"], b: Float[np.ndarray, "inner columns"]
) -> Float[np.ndarray, "rows columns"]:
    if not _repays_a_gpu(a.size * b.shape[1]):
        return a @ b
    return _on_device(lambda a, b: jnp.matmul(a, b, precision="highest"), a, b)


def eigh(
    symmetric: Float[np.ndarray, "n n"],
) -> tuple[Float[np.ndarray, " n"], Float[np.ndarray, "n n"]]:
    """Rising eigenvalues, and their vectors as columns."""
    if not _repays_a_gpu(_PRODUCTS_IN_EIGH * len(symmetric) ** 3):
        return np.linalg.eigh(symmetric)
    return _on_device(jnp.linalg.eigh, symmetric)


def _repays_a_gpu(work: int) -> bool:
    return work >= _LEAST_WORK and platform() == "gpu"


def _on_device(function: Callable[..., PyTree], *arrays: np.ndarray) -> PyTree:
    with jax.enable_x64(), jax.ensure_compile_time_eval():
        return jax.tree.map(np.array, function(*arrays))
