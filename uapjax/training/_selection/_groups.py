"""Finding the samples that are not independent, and must stay on one side of every split."""

import functools
from collections.abc import Iterator

import numpy as np
from jaxtyping import Bool, UInt64

from ..._host import by_sample, spread
from ...spaces import Domain, Nodes, Pairs, Space
from ._frames import Groups, chained, consecutive
from ._hashes import hashes_of
from ._sketch import Sketch
from ._spanning import components, spanning_tree
from ._splitting import DISCRETE, count_groups

# Fewer groups than this are kinds of sample, all of which a model should learn from.
_FEWEST_GROUPS = 8
# Near-duplicates are this many times closer than any other two inputs, and within this share of
# the typical distance.
_GAP, _NEAR = 3, 0.2
# So few close inputs may be chance, and hardly change an error.
_FEWEST_REPEATS, _LEAST_SHARE = 8, 0.02
# Below this share of the typical distance, two inputs are the same but for rounding.
_ROUNDING = 1e-5
# Among repeats, no number keeps more than this share of a typical number's variance.
_STILL_VARYING = 0.25
# Inputs are surveyed on this many samples before all of a large set are compared.
_LOOKED_AT = 8192
# The most channels of one input that are searched, each by itself, for repeated functions.
_MOST_CHANNELS = 16


def grouped(
    data: Pairs, *, symmetric: bool = False, repeats: bool = True
) -> tuple[Pairs, list[str]]:
    """The pairs with `groups`, found if they are not stated, and what to say of those.

    Neighbouring frames form a group, and with `repeats` so do near-duplicate inputs, and
    pairs that share an input function. With `symmetric`, so do pairs that differ only in the order
    and the signs of their values.
    """
    groups, notes, searches = np.arange(len(data)), [], []
    if data.groups is not None:
        groups = data.groups
        notes = _note("groups", groups) if count_groups(groups) < len(data) else []
    elif len(data) > _FEWEST_GROUPS:
        sketch = Sketch.of(data)
        if repeats:
            searches.append(("groups of near-duplicate inputs", _near_duplicates(data, sketch)))
            searches += [("groups that share an input function", own) for own in _shared(data)]
        frames = consecutive(sketch)
        frames = chained(data) if frames is None else frames
        searches.append(("blocks of neighbouring frames", frames))
    if symmetric:
        searches.append(("groups of symmetric copies", _symmetric_copies(data)))
    for what, found in searches:
        if found is None:
            continue
        joined = _joined(groups, found)
        if count_groups(joined) < count_groups(groups) and _are_subjects(joined, data):
            groups, notes = joined, notes + _note(what, joined)
    return data.replace(groups=groups), notes


def independent(data: Pairs) -> Pairs:
    """One random sample of each group."""
    groups = grouped(data)[0].groups if data.groups is None else data.groups
    assert groups is not None
    order = np.random.default_rng(0).permutation(len(data))
    chosen = order[np.unique(groups[order], return_index=True)[1]]
    return data if len(chosen) == len(data) else data[np.sort(chosen)]


def near(data: Pairs, others: Pairs) -> Bool[np.ndarray, " samples"]:
    """Which inputs are near-duplicates of the others'. None is if each is stated to be a group."""
    others, groups = others.conformed(data.domain, data.codomain), None
    are_apart = data.groups is not None and count_groups(data.groups) == len(data)
    shapes = [[x.shape[1:] for _, x in pairs.inputs] for pairs in (data, others)]
    if shapes[0] == shapes[1] and not are_apart:
        groups = _near_duplicates(data, Sketch.of(data, others))
    if groups is None or not _are_subjects(groups, data):
        return np.zeros(len(data), bool)
    return np.isin(groups[: len(data)], groups[len(data) :])


def _are_subjects(groups: Groups, data: Pairs) -> bool:
    """Whether they are too many to be kinds of sample or classes, and none has most samples."""
    fewest = max(_FEWEST_GROUPS, 2 * len(data.codebook.codes) if data.codebook else 0)
    return count_groups(groups) >= fewest and bool(2 * np.bincount(groups).max() <= len(groups))


def _note(what: str, groups: Groups) -> list[str]:
    count = count_groups(groups)
    return [f"the {len(groups)} samples form {count} {what}, which no split divides"]


def _joined(first: np.ndarray, second: np.ndarray) -> Groups:
    """The finest groups that split none of either kind."""
    leaders = []
    for labels in (first, second):
        _, firsts, own = np.unique(labels, return_index=True, return_inverse=True)
        leaders.append(firsts[own])
    return components(len(first), np.tile(np.arange(len(first)), 2), np.concatenate(leaders))


def _are_indicators(data: Pairs) -> bool:
    """Whether all inputs are numbers with two values, as categories are."""
    if any(space.grid.ndim for space, _ in data.inputs):
        return False
    some = (x[spread(len(data), _LOOKED_AT)] for _, x in data.inputs)
    return all(np.all((x == x.min(axis=0)) | (x == x.max(axis=0))) for x in some)


def _near_duplicates(data: Pairs, sketch: Sketch) -> Groups | None:
    """A survey has random samples, for large groups, and all of one neighbourhood, for small."""
    z, typical = sketch.z, sketch.typical
    if not typical or _are_indicators(data):
        return None
    if len(z) > 4 * _LOOKED_AT:
        some = spread(len(z), _LOOKED_AT)
        distances = np.linalg.norm(z - z[some[[_LOOKED_AT // 2]]], axis=1)
        some = np.union1d(some, np.argpartition(distances, _LOOKED_AT)[:_LOOKED_AT])
        if _clusters(sketch._replace(z=z[some]), typical) is None:
            return None
    return _clusters(sketch, typical)


def _clusters(sketch: Sketch, typical: float) -> Groups | None:
    """Those below the highest gap among the short edges of a minimum spanning tree."""
    count = len(sketch.z)
    starts, ends, lengths = spanning_tree(sketch.z, _ROUNDING * typical)
    gaps = (lengths[1:] >= _GAP * lengths[:-1]) & (lengths[:-1] <= _NEAR * typical)
    for kept in np.flatnonzero(gaps)[::-1] + 1:
        are_equal = lengths[kept - 1] <= _ROUNDING * typical
        enough = count - kept >= (DISCRETE if are_equal else _FEWEST_GROUPS)
        if enough and kept >= max(_FEWEST_REPEATS, _LEAST_SHARE * count):
            groups = components(count, starts[:kept], ends[:kept])
            if not _vary_within(sketch.z[:, sketch.of_numbers], groups):
                return groups
    return None


def _vary_within(numbers: np.ndarray, groups: Groups) -> bool:
    """Whether a number ranges widely within groups, as in a sweep of several parameters."""
    sizes = np.bincount(groups)
    squares = [np.sum((u - (np.bincount(groups, u) / sizes)[groups]) ** 2) for u in numbers.T]
    if not squares:
        return False
    within = max(squares) / (len(groups) - len(sizes))
    return bool(within > _STILL_VARYING * numbers.var(axis=0).mean())


def _shared(data: Pairs) -> Iterator[Groups]:
    """Groups by each function that recurs beside other inputs, as one geometry does under loads.

    A few such functions are categories, and so are the levels of a channel that holds a number.
    """
    for space, samples in data.inputs:
        is_alone = len(data.inputs) == space.channels == 1
        if space.geometry and isinstance(space.grid, Nodes) and not space.grid.queries:
            found = hashes_of([samples[:][..., : space.mesh]])[:, None]
        elif is_alone or space.mesh or not space.grid.ndim or space.channels > _MOST_CHANNELS:
            continue
        else:
            found = by_sample(functools.partial(_by_channel, space), samples)
        for hashes in found.T:
            hashes = np.where(hashes == 0, np.arange(len(data), dtype=np.uint64), hashes)
            _, groups, sizes = np.unique(hashes, return_inverse=True, return_counts=True)
            if np.sum(sizes > 1) >= DISCRETE and 2 * np.sum(sizes == 1) < len(data):
                yield groups


def _by_channel(
    space: Space[Domain], samples: np.ndarray
) -> UInt64[np.ndarray, "samples channels"]:
    """A hash of each channel of each field; zero if it has one value everywhere."""
    fields = space.to_field(samples)
    channels = np.moveaxis(fields.reshape(len(fields), -1, fields.shape[-1]), -1, 0)
    varies = np.fmin.reduce(channels, axis=2) < np.fmax.reduce(channels, axis=2)
    return np.where(varies, np.stack([hashes_of([u]) for u in channels]), 0).T


def _symmetric_copies(data: Pairs) -> np.ndarray:
    arrays = [samples for _, samples in data.inputs + data.targets]
    return hashes_of(arrays, lambda rows: np.sort(np.abs(rows), axis=1))
