"""Writing a trained model: where it was asked for, or else wherever there is room."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import uapjax as ux


def save_model(out: Path, model: object, trained_on: Sequence[Path]) -> None:
    try:
        ux.save(out, model, trained_on=trained_on)
    except (OSError, ux.InputError) as error:
        if (copy := _rescued(out.name, model, trained_on)) is not None:
            error.add_note(f"{out} was not written, but the model is safe in {copy}; move it.")
        raise


def _rescued(name: str, model: object, trained_on: Sequence[Path]) -> Path | None:
    import platformdirs

    for place in (platformdirs.user_cache_path("uapjax"), Path(tempfile.gettempdir())):
        try:
            place.mkdir(parents=True, exist_ok=True)
            folder = Path(tempfile.mkdtemp(prefix="uapjax-rescued-", dir=place))
        except OSError:
            continue
        try:
            ux.save(folder / name, model, trained_on=trained_on)
        except (OSError, ux.InputError):
            shutil.rmtree(folder, ignore_errors=True)
        else:
            return folder / name
    return None
