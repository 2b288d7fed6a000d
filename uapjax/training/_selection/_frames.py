"""Finding samples that are frames of a few runs in time, and cutting those into blocks."""

import math

import numpy as np
from jaxtyping import Int

from ..._host import spread, squared_distances
from ...spaces import Pairs
from ._hashes import hashes_of
from ._sketch import Sketch

Groups = Int[np.ndarray, " samples"]

# A run is cut into blocks if it has more than 1 / _FEWEST of the samples.
_FEWEST, _MOST = 10, 100
# Inputs are frames if the next is this many times closer than any from elsewhere in the set.
_CLOSER = 1.25
# A block is this many times as long as it takes a random walk of such steps to drift that far.
_MEMORIES = 20
# A run ends at a step that is longer than that, and this many times the usual one.
_JUMP = 2
_PROBED, _COMPARED_AT_ONCE = 128, 2**14
# Inputs with this share of their variance in one direction are a sweep of a parameter.
_SWEEP = 0.95
# The share of the targets that must be the inputs of other pairs.
_CHAINED = 0.25


def consecutive(sketch: Sketch) -> Groups | None:
    """Blocks of samples, if each field resembles the next far more than any distant one."""
    if sketch.of_numbers.all():
        return None
    z, count = sketch.z, len(sketch.z)
    steps = np.linalg.norm(np.diff(z, axis=0), axis=1)
    step = float(np.median(steps))
    if _CLOSER * step >= sketch.typical or _is_sweep(z):
        return None
    apart = _distance_elsewhere(z)
    if _CLOSER * step >= apart:
        return None
    runs = np.cumsum(np.r_[False, steps > max(apart, _JUMP * step)])
    length = _MEMORIES * (apart / step) ** 2 if step else count
    return _blocks(runs, max(length, count / _MOST))


def chained(data: Pairs) -> Groups | None:
    """Blocks of samples, in any order, if the target of one is the input of another."""
    for space, x in data.inputs:
        for _, y in data.targets:
            if space.grid.ndim and (x.shape, x.dtype) == (y.shape, y.dtype):
                following = _following(hashes_of([x]), hashes_of([y]))
                if np.mean(following >= 0) >= _CHAINED:
                    order, runs = _walked(following)
                    return _blocks(runs, len(data))[np.argsort(order)]
    return None


def _is_sweep(z: np.ndarray) -> bool:
    variances = np.linalg.eigvalsh(z.T @ z)
    return bool(variances[-1] >= _SWEEP * variances.sum())


def _distance_elsewhere(z: np.ndarray) -> float:
    """The typical distance to the nearest input that is half a long block or more away."""
    probed = spread(len(z), _PROBED)
    least = np.full(len(probed), np.inf)
    for rows in np.array_split(np.arange(len(z)), math.ceil(len(z) / _COMPARED_AT_ONCE)):
        squares = squared_distances(z[probed].astype(float), z[rows].astype(float))
        squares[np.abs(probed[:, None] - rows[None]) <= len(z) / (2 * _FEWEST)] = np.inf
        least = np.minimum(least, squares.min(axis=1))
    return float(np.sqrt(np.median(least)))


def _blocks(runs: Groups, length: float) -> Groups:
    """Short runs whole, and long ones in equal blocks of about this length, or shorter."""
    sizes, longest = np.bincount(runs), len(runs) / _FEWEST
    pieces = np.where(sizes > longest, np.ceil(sizes / min(length, longest)), 1).astype(int)
    places = np.arange(len(runs)) - (np.cumsum(sizes) - sizes)[runs]
    return (np.cumsum(pieces) - pieces)[runs] + places * pieces[runs] // sizes[runs]


def _following(x: np.ndarray, y: np.ndarray) -> Int[np.ndarray, " samples"]:
    """For each sample, another whose input is its target; -1 if there is none."""
    order = np.argsort(x)
    found = order[np.minimum(np.searchsorted(x[order], y), len(x) - 1)]
    return np.where((x[found] == y) & (x != y), found, -1)


def _walked(following: np.ndarray) -> tuple[np.ndarray, Groups]:
    """The samples in the order of their chains, and the chain of each in that order."""
    is_followed = np.isin(np.arange(len(following)), following)
    chains, nexts, count = dict[int, int](), following.tolist(), 0
    for sample in np.argsort(is_followed, kind="stable").tolist():
        count += sample not in chains
        while sample >= 0 and sample not in chains:
            chains[sample], sample = count - 1, nexts[sample]
    return np.array(list(chains)), np.array(list(chains.values()))
