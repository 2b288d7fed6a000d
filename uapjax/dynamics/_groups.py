"""Trajectories that are not independent: near-duplicates, and stretches of one longer run."""

import numpy as np
from jaxtyping import Float, Int

from .._host import Samples, parts, spread
from .._types import Numbers
from ..spaces import Domain, Grid, Pairs, Space
from ..training import grouped
from ._conditions import Conditions

# Frames and parameters are compared at this many of their points.
_POINTS = 256


def groups_of(
    x: Samples,
    lengths: Int[np.ndarray, " trajectories"],
    conditions: Conditions,
    space: Space[Domain],
    stated: Numbers | None,
) -> tuple[Int[np.ndarray, " trajectories"], list[str]]:
    """Those of the pairs from each trajectory's start to its end, and what to say of them."""
    ends = _ends(x, lengths, space)
    inputs, grids = {"start": ends[:, 0]}, {"start": Grid(ends.shape[2])}
    for i, own in enumerate(conditions._replace(times=None).arrays):
        inputs[f"condition {i}"] = np.concatenate([_values(part) for part in parts(own)])
    options = {"input_channels": dict.fromkeys(inputs, "last"), "target_channels": "last"}
    pairs, notes = grouped(Pairs(inputs, ends[:, 1], grids, fill=False, groups=stated, **options))
    assert pairs.groups is not None
    return pairs.groups, notes


def _ends(
    x: Samples, lengths: Int[np.ndarray, " samples"], space: Space[Domain]
) -> Float[np.ndarray, "samples 2 points channels"]:
    """The first and the last frame of each trajectory."""
    ends, offset = [], 0
    for part in parts(x):
        last = part[np.arange(len(part)), lengths[offset : offset + len(part)] - 1]
        fields = space.to_field(np.stack([part[:, 0], last], axis=1))
        fields = fields.reshape(len(part), 2, -1, space.channels)
        ends.append(np.nan_to_num(fields[:, :, spread(space.grid.size, _POINTS)]))
        offset += len(part)
    return np.concatenate(ends)


def _values(parameters: np.ndarray) -> Float[np.ndarray, "samples values"]:
    rows = parameters.reshape(len(parameters), -1)
    return np.nan_to_num(rows[:, spread(rows.shape[1], _POINTS)])
