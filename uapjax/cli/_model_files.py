"""Opening and writing the model file of a command."""

import dataclasses
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import uapjax as ux


def load(path: Path, generative: bool | None = None) -> Any:
    """A model from `fit`; generative or not, if that is stated."""
    model = ux.load(path)
    if not isinstance(model, ux.models.Operator | ux.diffusion.Diffusion | ux.dynamics.Stepper):
        raise ux.InputError(f"{path} holds a {type(model).__name__}, not a model from `fit`.")
    if generative and not isinstance(model, ux.diffusion.Diffusion):
        raise ux.InputError(f"{path} is an operator: use `predict`, or fit with --generative.")
    if generative is False and isinstance(model, ux.diffusion.Diffusion):
        raise ux.InputError(f"{path} is a generative model: use `sample`.")
    return model


def with_fill(model: Any, fill: str | None) -> Any:
    """The model, with the value of --fill in the place of the fill values that it remembers."""
    fills = ux.spaces.stated_fills(fill)
    if fills is None:
        return model
    changes = {
        name: side.with_factors([ux.spaces.with_fills(space, fills) for space in side.factors])
        for name, side in vars(model).items()
        if isinstance(side, ux.spaces.Space | ux.spaces.Product)
    }
    return dataclasses.replace(model, **changes)


def save(out: Path, model: object, **record: Any) -> None:
    """Write a model to `out`, or else wherever there is room. `record` is for `ux.save`."""
    try:
        ux.save(out, model, **record)
    except (OSError, ux.InputError) as error:
        if (copy := _rescued(out.name, model, record)) is not None:
            error.add_note(f"{out} was not written, but the model is safe in {copy}; move it.")
        raise


def _rescued(name: str, model: object, record: Mapping[str, Any]) -> Path | None:
    import platformdirs

    for place in (platformdirs.user_cache_path("uapjax"), Path(tempfile.gettempdir())):
        try:
            place.mkdir(parents=True, exist_ok=True)
            folder = Path(tempfile.mkdtemp(prefix="uapjax-rescued-", dir=place))
        except OSError:
            continue
        try:
            ux.save(folder / name, model, **record)
        except (OSError, ux.InputError):
            shutil.rmtree(folder, ignore_errors=True)
        else:
            return folder / name
    return None
