"""A flat dictionary of arrays as an Orbax checkpoint."""

from collections.abc import Mapping
from pathlib import Path

import jax
import numpy as np


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """All processes hold the same state, so the one that writes works alone."""
    import orbax.checkpoint as ocp

    own = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(own, {own}, f"process-{own}")
    handler = ocp.PyTreeCheckpointHandler(
        use_ocdbt=True, use_zarr3=False, multiprocessing_options=alone
    )
    with ocp.Checkpointer(handler, multiprocessing_options=alone) as checkpointer:
        checkpointer.save(path, dict(arrays))


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """One at a time. Orbax reads all at once, and after a failure the rest print tracebacks."""
    import tensorstore

    base = {"driver": "file", "path": f"{path}/"}
    files = tensorstore.KvStore.open({"driver": "ocdbt", "base": base}).result()
    arrays = {}
    for name in {key.decode().partition("/")[0] for key in files.list().result()}:
        stored = tensorstore.open({"driver": "zarr"}, kvstore=files / f"{name}/").result()
        arrays[name] = stored.read().result()
    return arrays
