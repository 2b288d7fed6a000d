import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from ._errors import require_kind


def require_key(key: object) -> None:
    require_kind("key", key, jax.Array | np.ndarray, "a random key, such as `jax.random.key(0)`")


def host_generator(key: PRNGKeyArray) -> np.random.Generator:
    """NumPy's generator seeded by a JAX key, for draws that are not worth compiling."""
    require_key(key)
    return np.random.default_rng(np.asarray(jax.random.key_data(key)))
