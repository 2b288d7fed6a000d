"""The groups that a user states: samples that share a label are not independent."""

import numpy as np
from jaxtyping import Int

from ..._errors import InputError
from ..._types import Numbers


def as_groups(labels: Numbers | None, count: int) -> Int[np.ndarray, " count"] | None:
    """A whole number for each sample, from its label: a number, a string, or a row of them."""
    if labels is None:
        return None
    array = np.asarray(labels)
    if array.ndim not in (1, 2) or len(array) != count or not array.size:
        raise InputError(
            f"The groups need one label for each of {count} samples, but have shape {array.shape}."
        )
    rows = array.reshape(count, -1)
    missing = np.ma.getmaskarray(np.asanyarray(labels)).reshape(count, -1) | (rows != rows)
    if missing.any():
        raise InputError(f"Sample {missing.any(axis=1).argmax()} has no group; give each a label.")
    rows = rows.astype(str) if rows.dtype == object else rows
    codes = np.stack([np.unique(column, return_inverse=True)[1] for column in rows.T], axis=1)
    return np.unique(codes, axis=0, return_inverse=True)[1].ravel()
