"""The host's side of the data: checking arrays, reading them in parts, and feeding devices.

Threads, files and collectives live here, so that the packages of mathematics hold none.
"""

from ._dense import eigh, product
from ._devices import (
    AXIS,
    RUN_ONCE,
    agreed,
    device_mesh,
    from_shares,
    on_devices,
    own_rows,
    with_shares,
)
from ._hashes import fingerprinting, hashing, odd_numbers
from ._machine import accelerated, cores, devices, for_any_thread, platform, sizes, use_devices
from ._measures import CACHED, Measure, by_sample, measured, remembered, survey
from ._memory import device_room, memory, most_read, require_memory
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
    one_in,
    parts,
    regular_picks,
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
    "cores",
    "count_of",
    "device_mesh",
    "device_room",
    "devices",
    "eigh",
    "fingerprinting",
    "for_any_thread",
    "from_shares",
    "hashing",
    "in_chunks",
    "mapped",
    "mapped_together",
    "measured",
    "memory",
    "most_read",
    "odd_numbers",
    "on_devices",
    "one_in",
    "own_rows",
    "padded",
    "parts",
    "platform",
    "product",
    "regular_picks",
    "remembered",
    "require_memory",
    "rows_of",
    "sizes",
    "spread",
    "squared_distances",
    "subset",
    "survey",
    "surveyed",
    "use_devices",
    "with_shares",
]
