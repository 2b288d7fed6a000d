"""Checking users' arrays of samples, and working through them a chunk at a time."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._errors import InputError
from ._stored import Samples, Stored, parts


def as_floats(values: Any, name: str) -> Any:
    """Real floats with at least one sample on the first axis: a NumPy array, unless `Stored`."""
    if isinstance(values, Stored):
        return values.map(lambda part: as_floats(part, name), spans=True)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(
            f"The samples of {name!r} differ in shape. Use `Pairs.of_meshes`, or an `embedding`."
        ) from error
    if array.dtype.kind == "c":
        raise InputError(f"{name!r} is complex; store its real and imaginary parts as channels.")
    if not np.can_cast(array.dtype, float):
        raise InputError(
            f"{name!r} holds values of type {array.dtype}, not real numbers. Other kinds of input "
            "need an `embedding`."
        )
    if array.ndim == 0 or array.size == 0:
        raise InputError(f"{name!r} has shape {array.shape}; its first axis must count samples.")
    return array.astype(np.result_type(array.dtype, np.float32), copy=False)


def check_finite(samples: Samples, name: str, gaps: bool) -> None:
    """Refuse infinities, and NaN unless it may mark a gap in a sample that has other values."""
    offset = 0
    for part in parts(samples) if isinstance(samples, Stored) else [samples]:
        if not np.isfinite(part).all():
            _check_part(part, name, gaps, offset, len(part) == len(samples))
        offset += len(part)


def _check_part(array: np.ndarray, name: str, gaps: bool, offset: int, whole: bool) -> None:
    bad, what, remedy = np.isinf(array), "infinite values", ""
    if not bad.any() and not gaps:
        bad, what = np.isnan(array), "NaN values"
        remedy = " If NaN means not observed, say so with --gaps (`gaps=True` in Python)."
    elif not bad.any():
        bad, what = np.isnan(array).reshape(len(array), -1).all(axis=1), "samples that are all NaN"
    if bad.any():
        sample, *rest = map(int, np.unravel_index(bad.argmax(), bad.shape))
        raise InputError(
            f"{name!r} has {'' if whole else 'at least '}{bad.sum()} {what}, the first at index "
            f"{(offset + sample, *rest)}; remove or repair those samples.{remedy}"
        )


def padded(samples: Sequence[Any]) -> np.ndarray:
    """Arrays of different lengths, stacked as (samples, longest, columns) with NaN rows."""
    rows = [as_floats(sample, f"sample {i}") for i, sample in enumerate(samples)]
    rows = [row.reshape(len(row), -1) for row in rows]
    if len({row.shape[1] for row in rows}) != 1:
        raise InputError("Give one or more samples, all with the same number of columns.")
    shape = (len(rows), max(map(len, rows)), rows[0].shape[1])
    result = np.full(shape, np.nan, np.result_type(*{row.dtype for row in rows}))
    for slot, row in zip(result, rows, strict=True):
        slot[: len(row)] = row
    return result


def in_chunks(function: Callable[[Any], Any], x: Any, chunk: int) -> np.ndarray:
    """Apply a function to chunks of one size, the last overlapping, so that it compiles once."""
    chunk = max(1, min(chunk, len(x)))
    first = np.asarray(function(x[:chunk]))
    result = np.empty((len(x), *first.shape[1:]), first.dtype)
    result[:chunk] = first
    for start in range(chunk, len(x), chunk):
        start = min(start, len(x) - chunk)
        result[start : start + chunk] = function(x[start : start + chunk])
    return result
