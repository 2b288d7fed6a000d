import numpy as np
from jaxtyping import PRNGKeyArray

from .._errors import InputError, require_positive
from .._host import as_floats, check_finite
from .._random import host_generator
from .._types import Indexed

_MOST_VALUES = 2**31


def mixtures(inputs: Indexed, count: int, *, key: PRNGKeyArray) -> np.ndarray:
    """More inputs from a few: Gaussian combinations of them, with their mean and covariance.

    Linear constraints that every input meets are kept, but bounds such as positivity are not.
    """
    require_positive(count=count)
    x = np.asarray(as_floats(inputs, "inputs"))
    check_finite(x, "inputs", gaps=False)
    if len(x) < 2 or count * max(x[0].size, len(x)) > _MOST_VALUES:
        raise InputError(
            f"Mixtures take two or more inputs and give at most {_MOST_VALUES:,} values, not "
            f"{count} samples from shape {x.shape}."
        )
    factors = host_generator(key).standard_normal((count, len(x)), np.float32)
    mean = x.mean(axis=0)
    return mean + np.tensordot(factors / (len(x) - 1) ** 0.5, x - mean, 1)
