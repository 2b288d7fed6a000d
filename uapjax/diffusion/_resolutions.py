"""Functions at a mix of resolutions, as functions with gaps on the finest grid."""

import collections
from typing import Any

import jax
import numpy as np

from .._errors import InputError
from .._host import as_numbers, in_chunks
from .._types import Indexed
from ..spaces import Grid, Pairs, Space, interpolate, nearest_points, single


def is_mixed(samples: object) -> bool:
    return isinstance(samples, list | tuple) and len({np.shape(u) for u in samples}) > 1


def on_finest_grid(
    samples: Indexed, grid: Grid | str | None = None, channels: str | None = None
) -> tuple[np.ndarray, Grid]:
    """A list of functions as one array on the finest of their grids, and that grid.

    A coarser function has values at the points that are nearest to its own, and NaN at the others.
    `grid` and `channels` describe the finest functions, as for `Pairs`.
    """
    places = collections.defaultdict[tuple[int, ...], list[int]](list)
    for i in range(len(samples)):
        places[np.shape(samples[i])].append(i)
    arrays = {shape: as_numbers([samples[i] for i in own], "x") for shape, own in places.items()}
    finest = max(arrays.values(), key=lambda array: array[0].size)
    if len(samples) < 4:
        raise InputError(
            "Give a mix of resolutions as one list of four or more functions: `[*coarse, *fine]`."
        )
    options: dict[str, Any] = {"input_channels": channels, "target_channels": channels}
    pairs = Pairs(finest, finest, grid, gaps=True, outside=False, **options)
    space = single(pairs.codomain, "A mix of resolutions")
    result = np.empty((len(samples), *finest.shape[1:]), np.result_type(*arrays.values()))
    for shape, array in arrays.items():
        result[places[shape]] = _thinned(array, space.holding(shape), space)
    return result, space.grid


def _thinned(samples: np.ndarray, own: Space, finest: Space) -> np.ndarray:
    if own == finest:
        return samples
    fields = own.to_field(samples)
    # The mean stays on the host, which keeps the digits of float64 data with a large offset.
    mean = np.nanmean(fields, axis=tuple(range(fields.ndim - 1)), keepdims=True)
    move = jax.jit(jax.vmap(lambda u: interpolate(u, own.grid, finest.grid)))
    gaps = np.isnan(fields)
    chunk = 2**20 // finest.grid.size
    moved = mean + in_chunks(move, np.where(gaps, 0, fields - mean), chunk)
    near_gaps = np.abs(in_chunks(move, gaps.astype(fields.dtype), chunk)) > 1e-2
    kept = nearest_points(own.grid, finest.grid)[..., None] & ~near_gaps
    return finest.from_field(np.where(kept, moved, np.nan))
