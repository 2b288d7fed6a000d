"""How much a machine does in a second, which sets the sizes of a run with a budget in seconds."""

from typing import NamedTuple, Self

import jax

from ..._host import accelerated, cores, devices, sizes

# An accelerator takes about as long for this many of the usual batches as for one.
_BATCHES_ON_AN_ACCELERATOR = 4
# A CPU takes one more of them for each so many cores, up to the most.
_CORES_FOR_A_BATCH, _MOST_BATCHES_ON_A_CPU = 4, 4


class Capacity(NamedTuple):
    """The defaults are those of a small CPU, which every run had in checkpoint format 1."""

    steps_per_second: int = 150
    batches: int = 1
    """How many of a network's usual batches one step takes."""

    @classmethod
    def of_machine(cls) -> Self:
        if accelerated():
            return cls(sizes().steps_per_second, _BATCHES_ON_AN_ACCELERATOR * len(devices()))
        # Several processes must agree, though their machines may differ.
        batches = cores() // _CORES_FOR_A_BATCH if jax.process_count() == 1 else 1
        return cls(sizes().steps_per_second, min(max(batches, 1), _MOST_BATCHES_ON_A_CPU))
