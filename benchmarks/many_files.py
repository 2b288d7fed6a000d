"""Training on a folder of 2000 files, 6 GB in all, against the same training on arrays in memory.

Each format's files are written to a temporary folder, and deleted before the next are written.
"""

import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

from .measure import Options, Row, isolated, peak_megabytes
from .scaling import steps_per_second

SUFFIXES = (".h5", ".npz", ".nc")
# A file has 3 MB: so many inputs and targets of 128² points, in float32.
SAMPLES, SIDE = 23, 128
IN_MEMORY = 4000


def write(folder: str, suffix: str, count: int) -> None:
    import h5py
    import xarray

    rng = np.random.default_rng(0)
    waves = np.cos(np.pi * np.outer(np.linspace(0, 1, SIDE), np.arange(4)), dtype=np.float32)
    for i in range(count):
        u = waves @ rng.standard_normal((SAMPLES, 4, 4), np.float32) @ waves.T
        path, arrays = Path(folder, f"run{i}{suffix}"), {"x": u, "y": u + 0.1 * u**2}
        if suffix == ".npz":
            np.savez(path, **arrays)
        elif suffix == ".h5":
            with h5py.File(path, "w") as file:
                file.update(arrays)
        else:
            named = {key: (("sample", "row", "column"), own) for key, own in arrays.items()}
            xarray.Dataset(named).to_netcdf(path, engine="h5netcdf")


def trained(folder: str, streamed: bool, steps: int) -> dict[str, float]:
    """A default fit. The time to its first step counts from the start of the process."""
    import uapjax as ux

    process, reports, open_files = psutil.Process(), [], [0]

    def count_open_files() -> None:
        while True:
            open_files.append(process.num_fds())
            time.sleep(0.1)

    threading.Thread(target=count_open_files, daemon=True).start()
    data = ux.read(folder, limit=None if streamed else IN_MEMORY)
    data = data if streamed else ux.Pairs(data.x[:], data.y[:])
    read = time.time()
    result = ux.fit(data, steps=steps, progress=lambda _: reports.append(time.time()))
    return {
        "read": read - process.create_time(),
        "first step": reports[0] - process.create_time(),
        "milliseconds": 1e3 / steps_per_second(result.history),
        "megabytes": peak_megabytes(),
        "open files": max(open_files),
    }


def rows(options: Options) -> Iterator[Row]:
    count, steps = (120, 200) if options.quick else (2000, 2000)
    for suffix in SUFFIXES[:1] if options.quick else SUFFIXES:
        with tempfile.TemporaryDirectory() as folder:
            isolated(write, folder, suffix, count)
            size = sum(path.stat().st_size for path in Path(folder).iterdir())
            ours, loaded = (isolated(trained, folder, way, steps)[1] for way in (True, False))
        name = f"{count} {suffix} files, {size / 1e9:.1f} GB"
        note = f"read by {ours['read']:.1f} s; at most {ours['open files']} files open"
        memory = {"uapjax": ours["megabytes"]}
        yield Row(f"{name}: to the first step", "s", ours["first step"], {}, note, memory)
        yield Row(
            f"{name}: a step", "ms", ours["milliseconds"], {"in memory": loaded["milliseconds"]}
        )
