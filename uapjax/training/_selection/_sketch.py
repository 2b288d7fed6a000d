"""A few numbers for each input, which lie about as far apart as the inputs do."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float

from ..._host import Samples, parts
from ...spaces import Pairs, Quantity

# The columns for each quantity, and the most samples' values that its scaling is taken from.
_COLUMNS, _SURVEYED, _FEWEST_SURVEYED = 32, 2**22, 64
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
        values = sum(samples.size for _, samples in data.inputs + data.targets) // len(data)
        quantities = data.loaded(max(_SURVEYED // values, _FEWEST_SURVEYED)).quantities[0]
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
    blank, folded = _OUTSIDE if quantity.space.masked else 0, []
    for part in parts(samples):
        rows = np.asarray(quantity.encode(part)).reshape(len(part), size)
        rows = np.where(np.isfinite(rows), rows, blank) * signs
        folded.append(np.add.reduceat(rows, starts, axis=1) / quantity.grid.size**0.5)
    return np.concatenate(folded, dtype=np.float32)
