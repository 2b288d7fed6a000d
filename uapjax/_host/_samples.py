"""Checking users' arrays of samples, and working through them a chunk at a time."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from .._errors import InputError, SampleError
from .._types import Indexed
from ._dense import product
from ._measures import Measure, remembered
from ._stored import Samples, Stored, parts
from ._threads import in_threads


def as_numbers(values: Any, name: str) -> Any:
    """Real or complex floats with samples on the first axis: a NumPy array, unless `Stored`.

    The masked entries of a masked array become NaN.
    """
    if isinstance(values, Stored):
        return values.map(lambda part: as_numbers(part, name), spans=True)
    if isinstance(values, Mapping):
        raise InputError(f"Expected one array for {name!r}, but received a dictionary.")
    try:
        masked = _with_masks(values)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(
            f"The samples of {name!r} differ in shape. Use `Pairs.of_meshes`, or an `embedding`."
        ) from error
    array = np.asarray(masked)
    if not np.can_cast(array.dtype, complex):
        raise InputError(
            f"{name!r} holds values of type {array.dtype}, not numbers. Other kinds of input "
            "need an `embedding`."
        )
    if array.ndim == 0 or array.size == 0:
        raise InputError(f"{name!r} has shape {array.shape}; its first axis must count samples.")
    array = array.astype(np.result_type(array.dtype, np.float32), copy=False)
    return np.where(np.ma.getmaskarray(masked), np.nan, array) if np.ma.is_masked(masked) else array


def _with_masks(values: Any) -> np.ndarray:
    """An array that is masked if `values` is, or holds masked arrays in lists."""
    if isinstance(values, list | tuple) and _holds_masks(values):
        return np.ma.stack([_with_masks(item) for item in values])
    return np.asanyarray(values)


def _holds_masks(items: list | tuple) -> bool:
    kinds = set(map(type, items))
    if any(issubclass(kind, np.ma.MaskedArray) for kind in kinds):
        return True
    nested = (item for item in items if isinstance(item, list | tuple))
    return bool(kinds & {list, tuple}) and any(map(_holds_masks, nested))


def as_floats(values: Any, name: str) -> Any:
    """As `as_numbers`, where only real numbers will do."""
    array = as_numbers(values, name)
    if array.dtype.kind == "c":
        raise InputError(f"{name!r} is complex, but real numbers are needed here.")
    return array


def as_inexact(x: Any) -> Any:
    """One sample, traced or not. NumPy floats stay so, to be scaled in their own precision."""
    traced = any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(x))
    x = jnp.asarray(x) if traced else _with_masks(x)
    if isinstance(x, np.ma.MaskedArray):
        return np.ma.filled(x.astype(np.result_type(x, np.float32)), np.nan)
    x = x if traced else np.asarray(x)
    if x.dtype.kind in "SU":
        raise InputError("Expected an array of numbers, but received text.")
    return x if jnp.issubdtype(x.dtype, jnp.inexact) else x.astype(float)


_MEANINGS_OF_NAN = (
    "If NaN means not observed, say so with --gaps (`gaps=True` in Python); if it marks places "
    "outside the domain, with --outside (`outside=True`)."
)


_FINITE, _HAS_GAPS, _UNUSABLE = range(3)


def _flaws(samples: np.ndarray) -> np.ndarray:
    rows, flaws = samples.reshape(len(samples), -1), np.full(len(samples), _FINITE, np.uint8)
    if not np.isfinite(rows).all():
        missing = np.isnan(rows)
        flaws[missing.any(axis=1)] = _HAS_GAPS
        flaws[missing.all(axis=1) | np.isinf(rows).any(axis=1)] = _UNUSABLE
    return flaws


FLAWS = Measure("flaws", _flaws)


def check_finite(samples: Samples, name: str, gaps: bool, if_nan: str = _MEANINGS_OF_NAN) -> None:
    """Refuse infinities, and NaN unless it may mark a gap in a sample that has other values."""
    flaws = remembered(samples, FLAWS)
    if flaws is not None and np.all(flaws <= (_HAS_GAPS if gaps else _FINITE)):
        return
    offset = 0
    for part in parts(samples) if isinstance(samples, Stored) else [samples]:
        if not np.isfinite(part).all():
            _check_part(part, name, gaps, offset, len(part) == len(samples), if_nan)
        offset += len(part)


def _check_part(
    array: np.ndarray, name: str, gaps: bool, offset: int, whole: bool, if_nan: str
) -> None:
    bad, what, remedy = np.isinf(array), "infinite values", ""
    if not bad.any() and not gaps:
        bad, what, remedy = np.isnan(array), "NaN values", f" {if_nan}"
    elif not bad.any():
        bad, what = np.isnan(array).reshape(len(array), -1).all(axis=1), "samples that are all NaN"
    if bad.any():
        sample, *rest = map(int, np.unravel_index(bad.argmax(), bad.shape))
        raise SampleError(
            f"{name!r} has {'' if whole else 'at least '}{bad.sum()} {what}, the first at index "
            f"{(offset + sample, *rest)}; remove or repair those samples.{remedy}",
            offset + sample,
        )


def padded(samples: Indexed) -> np.ndarray:
    """Arrays of different lengths, stacked as (samples, longest, columns) with NaN rows."""
    rows = [as_numbers(sample, f"sample {i}") for i, sample in enumerate(iter(samples))]
    rows = [row.reshape(len(row), -1) for row in rows]
    if len({row.shape[1] for row in rows}) != 1:
        raise InputError("Give one or more samples, all with the same number of columns.")
    shape = (len(rows), max(map(len, rows)), rows[0].shape[1])
    result = np.full(shape, np.nan, np.result_type(*{row.dtype for row in rows}))
    for slot, row in zip(result, rows, strict=True):
        slot[: len(row)] = row
    return result


def count_of(samples: PyTree) -> int:
    """The number of samples in an array, or in a pytree of arrays that count the same ones."""
    return len(jax.tree.leaves(samples)[0])


def rows_of(samples: PyTree, rows: slice | np.ndarray) -> PyTree:
    return jax.tree.map(lambda array: array[rows], samples)


def in_chunks(
    function: Callable[[PyTree], PyTree],
    samples: PyTree,
    chunk: int,
    least: int = 1,
    threads: int = 1,
) -> PyTree:
    """Apply a function to chunks of one size, the last overlapping, so that it compiles once.

    Fewer samples than a chunk are padded to a power of two, or to `least` if that is more, so that
    few sizes ever occur. `threads` chunks are computed side by side.
    """
    count = count_of(samples)
    chunk = max(1, min(chunk, max(least, 1 << (count - 1).bit_length())))
    if 0 < count < chunk:
        results = function(rows_of(samples, np.arange(chunk) % count))
        return jax.tree.map(lambda result: np.array(np.asarray(result)[:count]), results)
    places = [slice(min(i, count - chunk), i + chunk) for i in range(chunk, count, chunk)]
    places, results = [slice(chunk), *places], None
    chunks = (rows_of(samples, rows) for rows in places)
    found = in_threads(function, chunks, min(threads, len(places)))
    for rows, own in zip(places, found, strict=True):
        if results is None:
            results = jax.tree.map(lambda a: np.empty((count, *a.shape[1:]), a.dtype), own)
        for result, piece in zip(jax.tree.leaves(results), jax.tree.leaves(own), strict=True):
            result[rows] = piece
    return results


def squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """From each row of `a` to each of `b`, by one matrix product."""
    return np.maximum(np.sum(a**2, axis=1)[:, None] + np.sum(b**2, axis=1) - product(2 * a, b.T), 0)
