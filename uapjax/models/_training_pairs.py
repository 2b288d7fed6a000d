from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, UInt64

from .._frozen import AbstractFrozen

_MOST = 4096
# A float32 holds a whole number of this many bits exactly, and two of them hold a hash.
_BITS = 24


class TrainingPairs(AbstractFrozen):
    """The hashes of the pairs that a model was trained on: all, or the least 4096 of them.

    They are floats, so that `jax.grad` still takes the model.
    """

    halves: Float[Array, "pairs 2"]
    complete: bool = eqx.field(static=True, default=True)
    wide: bool = eqx.field(static=True, default=False)
    """Whether the values were hashed in float64, since float32 cannot hold them."""

    @classmethod
    def of(
        cls,
        hashes: UInt64[np.ndarray, " pairs"],
        before: "TrainingPairs | None" = None,
        wide: bool = False,
    ) -> Self:
        """These pairs, and those that the model had seen `before`."""
        keys = np.sort(_shortened(hashes))
        keys = keys[np.diff(keys, prepend=-1) > 0]
        if before is not None:
            keys = np.union1d(keys[keys <= before._limit], before._keys)
        complete = len(keys) <= _MOST and (before is None or before.complete)
        halves = np.stack(np.divmod(keys[:_MOST], 2**_BITS), axis=1)
        return cls(jax.device_put(halves.astype(jnp.result_type(float))), complete, wide)

    def holds(self, hashes: UInt64[np.ndarray, " pairs"]) -> Bool[np.ndarray, " pairs"]:
        """Which pairs are known to have been trained on."""
        return np.isin(_shortened(hashes), self._keys)

    def count(self, hashes: UInt64[np.ndarray, " pairs"]) -> int:
        """How many were trained on. Unless all are kept, it is estimated from those that can be."""
        decided = np.count_nonzero(_shortened(hashes) <= self._limit)
        return round(int(self.holds(hashes).sum()) * len(hashes) / max(int(decided), 1))

    @property
    def _keys(self) -> np.ndarray:
        return np.asarray(self.halves).astype(np.int64) @ np.array([2**_BITS, 1])

    @property
    def _limit(self) -> int:
        return 2 ** (2 * _BITS) if self.complete else int(self._keys.max())


def _shortened(hashes: np.ndarray) -> np.ndarray:
    return (hashes >> np.uint64(64 - 2 * _BITS)).astype(np.int64)
