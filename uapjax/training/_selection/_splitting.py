"""Holding samples out, such that none has a copy left in training."""

import numpy as np

from ..._errors import InputError
from ..._host import parts
from ...spaces import Pairs

# Held-out samples: the count that a fifth is taken up to, and the count or the number of target
# values that a twentieth is taken up to.
_ENOUGH, MOST_HELD_OUT, _MOST_VALUES = 50, 256, 2**18
# With fewer distinct pairs than this, repeats are the nature of the data and not copies.
_DISCRETE = 20


def distinct(data: Pairs) -> Pairs:
    """Identical pairs merged into one of their total weight, and those of weight zero left out."""
    data = data if data.weights.all() else data[data.weights > 0]
    _, first, group = np.unique(hashes(data), return_index=True, return_inverse=True)
    if not _DISCRETE <= len(first) < len(data):
        return data
    order = np.argsort(first)
    merged, weights = data[first[order]], np.bincount(group, data.weights)[order]
    return merged.replace(weights=(weights / weights.mean()).astype(np.float32))


def few_kinds(data: Pairs) -> int:
    """The number of distinct pairs, if they repeat but are too few for `distinct` to merge."""
    kinds = lambda pairs: len(np.unique(hashes(pairs)))
    if kinds(data[: 4 * _DISCRETE]) >= _DISCRETE:
        return 0
    return count if (count := kinds(data)) < len(data) else 0


def hashes(data: Pairs) -> np.ndarray:
    """A number for each pair, which only its copies share."""
    generator, total = np.random.default_rng(0), np.zeros(len(data), np.uint64)
    for _, side in data.inputs + data.targets:
        odd = generator.integers(0, 2**64, side.nbytes // len(side) // 4, np.uint64) | np.uint64(1)
        words = (np.ascontiguousarray(a).reshape(len(a), -1).view(np.uint32) for a in parts(side))
        total += np.concatenate([np.einsum("ij,j->i", part, odd) for part in words])
    return total


def without(data: Pairs, held: np.ndarray) -> Pairs:
    """The pairs whose hashes are not among those `held` out."""
    return data[~np.isin(hashes(data), held)]


def default_share(data: Pairs) -> float:
    """20% of the samples until that makes 50, then 5%, up to a limit."""
    most = max(MOST_HELD_OUT, _MOST_VALUES // (sum(y.size for _, y in data.targets) // len(data)))
    return min(0.2, max(_ENOUGH / len(data), 0.05), most / len(data))


def split(
    data: Pairs, share: float, generator: np.random.Generator, name: str = "validation"
) -> tuple[Pairs, Pairs]:
    """The samples that stay, and a random share of them held out."""
    if not isinstance(share, int | float | np.floating) or not 0 <= share < 1:
        others = ", or `Pairs`" if name == "validation" else ""
        raise InputError(f"`{name}` is a share from 0 to below 1{others}.")
    count = int(np.ceil(share * len(data) - 1e-9))
    if count >= len(data):
        raise InputError(
            f"Holding out {count} of {len(data)} samples leaves none; give more samples."
        )
    if not count:
        return data, data[:0]
    order = generator.permutation(len(data))
    return data[order[count:]], data[order[:count]]
