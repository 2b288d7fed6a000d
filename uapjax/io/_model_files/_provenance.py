"""What a model file says of how it was made: settings, versions and digests of the data."""

import hashlib
import importlib
import json
import os
import platform
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..._errors import InputError
from ..._version import __version__
from .._files import PathLike, require_path
from ._sources import fingerprint, metadata_of

KEY = "provenance"
_PACKAGES = ("jax", "jaxlib", "equinox", "optax", "numpy")
# Reading more bytes than this once more would delay every fit, so larger data is sampled.
_MOST_HASHED = 2**28


class Provenance(NamedTuple):
    """How a model file was made. The fields are empty for an older file with no such record."""

    settings: dict[str, Any]
    """The "command" and the options of `uapjax fit`, or the `settings` passed to `save`."""
    digests: dict[str, str]
    """The `data_digest` of the training data ("data") and of any starting model ("from")."""
    versions: dict[str, str]
    """The versions of Python and of the main libraries that wrote the file."""


def provenance(path: PathLike) -> Provenance:
    """Read what a model file records of how it was made."""
    require_path(path)
    if "uapjax" not in (metadata := metadata_of(Path(path)) or {}):
        raise InputError(f"{path} is not a uapjax model. Give a file that `fit` or `save` wrote.")
    if KEY not in metadata:
        return Provenance({}, {}, {})
    try:
        record = json.loads(metadata[KEY])
        return Provenance(*(dict(record[name]) for name in Provenance._fields))
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise InputError(f"The record of how {path} was made is damaged.") from error


def provenance_text(settings: Mapping[str, object], digests: Mapping[str, str]) -> str:
    """The record for a file that is written now."""
    versions = {"uapjax": __version__}
    versions |= {name: importlib.import_module(name).__version__ for name in _PACKAGES}
    versions["python"] = platform.python_version()
    try:
        return json.dumps(Provenance(dict(settings), dict(digests), versions)._asdict())
    except (TypeError, ValueError) as error:
        raise InputError(
            f"`settings` must hold only numbers, text, lists and dictionaries. ({error})"
        ) from error


def data_digest(paths: PathLike | Iterable[PathLike]) -> str:
    """A hash of the contents of these files and folders. Their order matters, but not their names.

    For one file it is "sha256:" followed by what `sha256sum` prints. If the files exceed 256 MiB in
    total, only some blocks of each are read, and the result starts with "sampled:".
    """
    given = [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))
    if not any(path.exists() for path in given):
        raise InputError(f"There is no file to digest among {list(map(str, given))}.")
    files = []
    for path in given:
        files += sorted(path.rglob("*")) if path.is_dir() else [path]
    files = [file for file in files if file.is_file()]
    if sum(file.stat().st_size for file in files) > _MOST_HASHED:
        kind, digests = "sampled", [fingerprint(file) for file in files]
    else:
        kind, digests = "sha256", [_sha256(file) for file in files]
    if len(digests) == 1:
        return f"{kind}:{digests[0]}"
    return f"{kind}:{hashlib.sha256(' '.join(digests).encode()).hexdigest()}"


def _sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
