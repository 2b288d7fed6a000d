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
from ._hashes import fingerprinting, hashing, odd_numbers
from ._measures import CACHED, Measure, by_sample, measured, remembered, survey
from ._memory import memory, require_memory
from ._samples import (
    FLAWS,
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
    "CACHED",
    "FLAWS",
    "MOST_LOADED",
    "RUN_ONCE",
    "Measure",
    "Samples",
    "Stored",
    "accelerated",
    "agreed",
    "as_floats",
    "as_inexact",
    "as_numbers",
    "by_sample",
    "check_finite",
    "count_of",
    "device_mesh",
    "fingerprinting",
    "from_shares",
    "hashing",
    "in_chunks",
    "mapped",
    "mapped_together",
    "measured",
    "memory",
    "odd_numbers",
    "on_devices",
    "own_rows",
    "padded",
    "parts",
    "remembered",
    "require_memory",
    "rows_of",
    "spread",
    "squared_distances",
    "subset",
    "survey",
    "surveyed",
    "with_shares",
]
