"""Holding samples out, such that none has a copy or one of its group left in training."""

import numpy as np
from jaxtyping import Bool, Int

from ..._errors import InputError
from ...spaces import Pairs
from ._hashes import hashes

# Held-out samples: the count that a fifth is taken up to, and the count or the number of target
# values that a twentieth is taken up to.
_ENOUGH, MOST_HELD_OUT, _MOST_VALUES = 50, 256, 2**18
# However large they are, this many groups are held out, if that is no more than a fifth.
_ENOUGH_GROUPS = 8
# With fewer distinct pairs than this, repeats are the nature of the data and not copies.
DISCRETE = 20


def distinct(data: Pairs) -> Pairs:
    """Identical pairs merged into one of their total weight, and those of weight zero left out."""
    data = data if data.weights.all() else data[data.weights > 0]
    _, first, group = np.unique(hashes(data), return_index=True, return_inverse=True)
    if not DISCRETE <= len(first) < len(data):
        return data
    order = np.argsort(first)
    merged, weights = data[first[order]], np.bincount(group, data.weights)[order]
    return merged.replace(weights=(weights / weights.mean()).astype(np.float32))


def few_kinds(data: Pairs) -> int:
    """The number of distinct pairs, if they repeat but are too few for `distinct` to merge."""
    kinds = lambda pairs: len(np.unique(hashes(pairs)))
    if kinds(data[: 4 * DISCRETE]) >= DISCRETE:
        return 0
    return count if (count := kinds(data)) < len(data) else 0


def without(data: Pairs, held: np.ndarray) -> Pairs:
    """The pairs whose hashes are not among those `held` out."""
    return data[~np.isin(hashes(data), held)]


def count_groups(groups: np.ndarray) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(groups))))


def most_held_out(data: Pairs) -> int:
    """More samples than this would slow validation, and tell little more."""
    return max(MOST_HELD_OUT, _MOST_VALUES // (sum(y.size for _, y in data.targets) // len(data)))


def default_share(data: Pairs) -> float:
    """20% of the samples until that makes 50 samples or groups, then 5%, up to a limit."""
    groups = len(data) if data.groups is None else count_groups(data.groups)
    most = max(most_held_out(data) / len(data), _ENOUGH_GROUPS / groups)
    return min(0.2, max(_ENOUGH / groups, 0.05), most)


def split(
    data: Pairs,
    share: float,
    generator: np.random.Generator,
    name: str = "validation",
    *,
    last: Bool[np.ndarray, " samples"] | None = None,
) -> tuple[Pairs, Pairs]:
    """The samples that stay, and a random share of them held out, in whole groups.

    Those marked `last` are held out only if there are too few others.
    """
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
    groups = np.arange(len(data)) if data.groups is None else data.groups
    staying, held = split_rows(groups, count, generator, last)
    return data[staying], data[held]


def split_rows(
    groups: Int[np.ndarray, " samples"],
    count: int,
    generator: np.random.Generator,
    last: Bool[np.ndarray, " samples"] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """`split` for sample numbers: those that stay, and as near to `count` as whole groups come."""
    _, firsts, labels = np.unique(groups, return_index=True, return_inverse=True)
    if len(firsts) < 2:
        raise InputError(
            "The samples that are left are all of one group, so none can be held out. Give more "
            "groups, or finer ones with --group (`groups=` in Python)."
        )
    sizes = np.bincount(labels)
    late = (sizes > 2 * count) | (False if last is None else np.bincount(labels, last) > 0)
    shuffled = np.argsort(firsts)[generator.permutation(len(firsts))]
    shuffled = shuffled[np.argsort(late[shuffled], kind="stable")]
    order = np.argsort(np.argsort(shuffled)[labels], kind="stable")
    ends = np.cumsum(sizes[shuffled])[:-1]
    end = ends[np.abs(ends - count).argmin()]
    return order[end:], order[:end]
