import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors
import safetensors.numpy

from ..._errors import InputError
from .._files import PathLike, check_output, parsing, replacing, require_path
from .._signatures import MODEL, identify, is_model
from . import _provenance
from ._migrations import VERSION, migrate
from ._sources import KEY, fingerprints, metadata_of
from ._structure import describe, rebuild


def save(
    path: PathLike,
    model: Any,
    *,
    trained_on: Iterable[PathLike] = (),
    settings: Mapping[str, object] | None = None,
    digests: Mapping[str, str] | None = None,
) -> None:
    """Write a model to one safetensors file, and check that it loads.

    An existing model file is replaced atomically. Any other existing file is refused.

    - `trained_on`: the paths of the training data. The commands never overwrite these files.
    - `settings`: anything to record about the fit, as values that JSON can hold.
    - `digests`: hashes to record, by name. The default is the `data_digest` of `trained_on`.

    `provenance` reads back the settings, the digests and the versions of the libraries.
    """
    check_model_output(path)
    arrays: dict[str, np.ndarray] = {}
    structure = json.dumps(describe(model, "model", arrays))
    if broken := [name for name, array in arrays.items() if not np.isfinite(array).all()]:
        raise InputError(f"The model has NaN or infinite values in {broken[0]}; it was not saved.")
    metadata = {"uapjax": str(VERSION), "model": structure}
    files = [trained_on] if isinstance(trained_on, str | Path) else list(trained_on)
    if sources := fingerprints(files):
        metadata[KEY] = sources
    if digests is None:
        digests = {"data": _provenance.data_digest(files)} if sources else {}
    metadata[_provenance.KEY] = _provenance.provenance_text(settings or {}, digests)
    metadata["sha256"] = _checksum(metadata, arrays)
    with replacing(path) as scratch:
        try:
            scratch.write_bytes(safetensors.numpy.save(arrays, metadata))
            with jax.enable_x64():
                load(scratch, like=model)
        except (InputError, safetensors.SafetensorError) as error:
            reason = error.__cause__ or error
            raise InputError(f"A file cannot hold this model as it is. ({reason})") from error


def check_model_output(path: PathLike, *inputs: PathLike | None) -> None:
    """Like `check_output`, but also refuse to overwrite a file that is not a model."""
    check_output(path, *inputs)
    if (path := Path(path)).exists() and (path.is_dir() or path.stat().st_size):
        metadata = metadata_of(path)
        if identify(path) is not MODEL or (metadata is not None and "uapjax" not in metadata):
            raise InputError(
                f"{path} is not a uapjax model, so it is not replaced by one. Choose another "
                "name, or delete it first."
            )


def load(path: PathLike, *, like: Any = None) -> Any:
    """Read a model file, running no code from it.

    If the model contains your own classes or functions, pass a model that is built in the same way
    as `like`. That supplies the code, and the file supplies every array and setting.
    """
    require_path(path)
    _check_kind(Path(path))
    with (
        parsing(path, "a uapjax model"),
        safetensors.safe_open(path, "numpy") as file,
    ):
        metadata = file.metadata() or {}
        if "uapjax" not in metadata:
            raise InputError(f"{path} is a safetensors file, but not a uapjax model.")
        if (version := int(metadata["uapjax"])) > VERSION:
            raise InputError(
                f"{path} has format version {version}, and this uapjax reads up to "
                f"{VERSION}; upgrade uapjax."
            )
        arrays = file.get_tensors()
        if _checksum(metadata, arrays) != metadata["sha256"]:
            raise ValueError("the checksum does not match")
        try:
            model = rebuild(migrate(json.loads(metadata["model"]), version), arrays, like)
        except InputError as error:
            raise InputError(f"Cannot load {path}. {error}") from error
        if arrays:
            raise ValueError(f"no part of the model holds {min(arrays)!r}")
        return model


def _check_kind(path: Path) -> None:
    """A file of another kind is not to be called a damaged model."""
    if path.exists() and not is_model(path):
        kind = identify(path)
        what = f"{kind.name}, not" if kind else "not"
        raise InputError(
            f"{path} is {what} a uapjax model. Give a file that `fit` or `save` wrote."
        )


def _checksum(metadata: dict[str, str], arrays: dict[str, np.ndarray]) -> str:
    """Of all else in the file. Before version 4, it left out all metadata but the structure."""
    entries = {key: value for key, value in metadata.items() if key != "sha256"}
    is_whole = int(metadata["uapjax"]) >= 4
    text = json.dumps(entries, sort_keys=True) if is_whole else metadata["model"]
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()
