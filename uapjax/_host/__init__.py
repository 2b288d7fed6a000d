"""The host's side of the data: checking arrays, reading them in parts, and feeding devices.

Threads, files and collectives live here, so that the packages of mathematics hold none.
"""

from ._devices import (
    AXIS,
    agreed,
    device_mesh,
    from_shares,
    on_devices,
    own_rows,
    with_shares,
)
from ._samples import as_floats, check_finite, in_chunks, padded
from ._stored import MOST_LOADED, Samples, Stored, mapped, parts, spread, subset

__all__ = [
    "AXIS",
    "MOST_LOADED",
    "Samples",
    "Stored",
    "agreed",
    "as_floats",
    "check_finite",
    "device_mesh",
    "from_shares",
    "in_chunks",
    "mapped",
    "on_devices",
    "own_rows",
    "padded",
    "parts",
    "spread",
    "subset",
    "with_shares",
]
