"""How a model file knows its training files again: by their content, whatever their names."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import safetensors

from .._files import PathLike

KEY = "trained_on"
# A fingerprint reads this many blocks, spread over a file; and as many files of a folder.
_BLOCKS = 16
_BLOCK = 2**16


def fingerprint(path: Path) -> str:
    files = sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]
    digest = hashlib.sha256(str([file.stat().st_size for file in files]).encode())
    for file in files[:: max(1, len(files) // _BLOCKS)]:
        last = max(0, file.stat().st_size - _BLOCK)
        with file.open("rb") as stream:
            for start in np.unique(np.linspace(0, last, _BLOCKS, dtype=np.int64)).tolist():
                stream.seek(start)
                digest.update(stream.read(_BLOCK))
    return digest.hexdigest()[:16]


def fingerprints(paths: Iterable[PathLike]) -> str:
    """Those of the files that can still be read, as a model file keeps them."""
    found = []
    for path in paths:
        try:
            found.append(fingerprint(Path(path)))
        except OSError:
            continue
    return " ".join(found)


def metadata_of(path: Path) -> dict[str, str] | None:
    """None if this is no safetensors file, or a damaged one."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return file.metadata() or {}
    except (safetensors.SafetensorError, OSError):
        return None


def sources_of(model: Path) -> list[str]:
    return (metadata_of(model) or {}).get(KEY, "").split()
