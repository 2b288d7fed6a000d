"""A few numbers for each input, which lie about as far apart as the inputs do."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float

from ..._host import Samples, by_sample, surveyed
from ...spaces import Pairs, Quantity

# The columns for each quantity, and the fewest samples that its scaling is taken from.
_COLUMNS, _FEWEST_SURVEYED = 32, 64
# What a place outside the domain counts as, in deviations.
_OUTSIDE = 3


class Sketch(NamedTuple):
    """Centred columns, in which each channel of each input has the same variance."""

    z: Float[np.ndarray, "samples columns"]
    of_numbers: Bool[np.ndarray, " columns"]
    """Which columns come from plain numbers, and not from fields."""

    @classmethod
    def of(cls, data: Pairs, *others: Pairs) -> Self:
        """The samples of any `others`, in the same spaces, follow those of `data`."""
        arrays = [samples for _, samples in data.inputs + data.targets]
        quantities = data.loaded(len(surveyed(*arrays, fewest=_FEWEST_SURVEYED))).quantities[0]
        found = [
            np.concatenate([_folded(own, pairs.inputs[i][1]) for pairs in (data, *others)])
            for i, own in enumerate(quantities)
        ]
        z = np.concatenate(found, axis=1)
        z -= z.mean(axis=0, dtype=float, keepdims=True)
        kinds = [not quantity.grid.ndim for quantity in quantities]
        return cls(z, np.repeat(kinds, [own.shape[1] for own in found]))

    @property
    def typical(self) -> float:
        """The root mean square distance between two inputs."""
        return float(np.sqrt(2 * self.z.var(axis=0, dtype=float).sum()))


def _folded(quantity: Quantity, samples: Samples) -> Float[np.ndarray, "samples columns"]:
    """Values with random signs, summed into columns, which keeps distances on average."""
    size = quantity.grid.size * len(quantity.scaling.mean)
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), (1, size))
    starts = np.unique(np.arange(_COLUMNS) * size // _COLUMNS)
    blank = _OUTSIDE if quantity.space.masked else 0

    def fold(some: np.ndarray) -> np.ndarray:
        rows = np.asarray(quantity.encode(some)).reshape(len(some), size)
        if not (finite := np.isfinite(rows)).all():
            rows = np.where(finite, rows, blank)
        return np.add.reduceat(rows * signs, starts, axis=1) / quantity.grid.size**0.5

    return by_sample(fold, samples).astype(np.float32)
