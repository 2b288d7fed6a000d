"""Writing a trained model: where it was asked for, or else wherever there is room."""

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import uapjax as ux


def save_model(out: Path, model: object, **record: Any) -> None:
    """`record` has the keywords of `ux.save`."""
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
