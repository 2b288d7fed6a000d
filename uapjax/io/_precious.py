"""Files that a command's results must not replace: models, and the data that they came from."""

import contextlib
from pathlib import Path

from .._errors import InputError
from ..models import Operator
from ._arrays import HDF5, DataFile
from ._files import PathLike
from ._meshes._mesh_file import holds_results, is_mesh_file
from ._model_files._file import load
from ._model_files._sources import fingerprint, sources_of
from ._signatures import MODEL, identify

# Results in these formats have arrays for a model's targets, and none for its inputs.
_NAMED = (".npz", ".mat", *HDF5, ".nc", ".zarr")


def check_replaceable(path: PathLike, model: PathLike | None = None) -> None:
    """Raise `InputError` if writing results to `path` would destroy a model or its training data.

    Training data is recognised for the file `model`, and for the .uap files beside `path` and in
    the current folder. A file with both the inputs and the targets of `model` is also protected,
    and so is a mesh file that `predict` did not write.
    """
    if not (path := Path(path)).exists():
        return
    remedy = "Choose another name, or delete it first."
    if identify(path) is MODEL:
        raise InputError(f"{path} is a model, which would be lost. {remedy}")
    models = [Path(model)] if model else []
    models += [*path.parent.glob("*.uap"), *Path().glob("*.uap")]
    own = fingerprint(path)
    for other in filter(Path.is_file, models):
        if own in sources_of(other):
            raise InputError(f"{path} is the training data of {other}. {remedy}")
    if is_mesh_file(path) and not holds_results(path):
        raise InputError(f"{path} is a mesh that `predict` did not write. {remedy}")
    if model and _holds_pairs(path, model):
        raise InputError(f"{path} holds inputs and targets of {model}, not results. {remedy}")


def _holds_pairs(path: Path, model: PathLike) -> bool:
    with contextlib.suppress(InputError):
        if path.suffix.lower() in _NAMED and isinstance(fitted := load(model), Operator):
            inputs, targets = (
                {name.casefold() for space in side.factors for name in space.parts}
                for side in (fitted.domain, fitted.codomain)
            )
            held = {key.casefold() for key in DataFile(path).keys}
            return bool(inputs - targets) and inputs | targets <= held
    return False
