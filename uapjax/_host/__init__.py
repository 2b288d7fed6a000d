"""The host's side of the data: checking arrays, reading them in parts, and feeding devices.

Threads, files and collectives live here, so that the packages of mathematics hold none.
"""

from ._devices import (
    AXIS,
    RUN_ONCE,
    accelerated,
    agreed,
    device_mesh,
    from_shares,
    on_devices,
    own_rows,
    with_shares,
)
from ._memory import memory, require_memory
from ._samples import (
    as_floats,
    as_inexact,
    as_numbers,
    check_finite,
    count_of,
    in_chunks,
    padded,
    rows_of,
    squared_distances,
)
from ._stored import (
    MOST_LOADED,
    Samples,
    Stored,
    mapped,
    mapped_together,
    parts,
    spread,
    subset,
    surveyed,
)

__all__ = [
    "AXIS",
    "MOST_LOADED",
    "RUN_ONCE",
    "Samples",
    "Stored",
    "accelerated",
    "agreed",
    "as_floats",
    "as_inexact",
    "as_numbers",
    "check_finite",
    "count_of",
    "device_mesh",
    "from_shares",
    "in_chunks",
    "mapped",
    "mapped_together",
    "memory",
    "on_devices",
    "own_rows",
    "padded",
    "parts",
    "require_memory",
    "rows_of",
    "spread",
    "squared_distances",
    "subset",
    "surveyed",
    "with_shares",
]
