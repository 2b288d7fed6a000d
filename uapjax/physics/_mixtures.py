import numpy as np
from jaxtyping import PRNGKeyArray

from .._errors import InputError, require_positive
from .._host import as_floats, check_finite, require_memory
from .._random import host_generator
from .._types import Indexed

# The most bytes that each value, and each random factor, takes while they are mixed.
_PER_VALUE = 24


def mixtures(inputs: Indexed, count: int, *, key: PRNGKeyArray) -> np.ndarray:
    """More inputs from a few: Gaussian combinations of them, with their mean and covariance.

    Linear constraints that every input meets are kept, but bounds such as positivity are not.
    """
    require_positive(count=count)
    x = np.asarray(as_floats(inputs, "inputs"))
    check_finite(x, "inputs", gaps=False)
    if len(x) < 2:
        raise InputError(f"Mixtures take two or more inputs, not an array of shape {x.shape}.")
    size = _PER_VALUE * count * max(x[0].size, len(x))
    require_memory(size, f"{count:,} mixtures of inputs of shape {x.shape}", "ask for fewer")
    factors = host_generator(key).standard_normal((count, len(x)), np.float32)
    mean = x.mean(axis=0)
    return mean + np.tensordot(factors / (len(x) - 1) ** 0.5, x - mean, 1)
