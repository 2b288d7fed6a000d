"""Saving a run's state with Orbax, and finding it again."""

import dataclasses
import functools
import hashlib
import json
import os
import shutil
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from ..._errors import InputError, require_positive

VERSION = 2
_MARK = "uapjax-checkpoints"

Settings = dict[str, tuple[Any, float]]
"""By name, a JSON value and the relative difference in its numbers that counts as a change."""


class NoSuchRun(InputError):
    """The cache has no checkpoint of this run under an older version's defaults."""


class Saved(NamedTuple):
    arrays: list[np.ndarray]
    position: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Checkpoints:
    """Where a run is saved: after each `every` seconds, and on Ctrl-C or SIGTERM.

    With `resume`, a run goes on from its checkpoint if it has one. With no `folder`, each
    combination of data and settings has its own in the user's cache, removed when the run ends.
    """

    folder: str | os.PathLike[str] | None = None
    _: dataclasses.KW_ONLY
    resume: bool = False
    every: float = 60.0

    def __post_init__(self) -> None:
        require_positive(every=self.every)
        if self.folder is None or not (folder := Path(self.folder)).exists():
            return
        if not (folder / _MARK).exists() and (folder.is_file() or any(folder.iterdir())):
            raise InputError(f"{folder} holds other files, so it cannot take checkpoints; move it.")
        if _steps(folder) and not self.resume:
            raise InputError(
                f"{folder} holds an earlier run. Go on with --resume (`resume=True` in Python), "
                "or delete that folder to start again."
            )

    def older_versions(self) -> list[int]:
        """The earlier formats of any checkpoints that a run could resume from."""
        if not self.resume:
            return []
        folders = _cache().glob("*") if self.folder is None else [Path(self.folder)]
        marks = [folder / _MARK for folder in folders if _steps(folder)]
        texts = {
            mark.read_text(encoding="ascii", errors="ignore") for mark in marks if mark.exists()
        }
        # Version 1 left the mark empty.
        return [version for version in range(1, VERSION) if {str(version), ""} & texts]

    def remove(self) -> None:
        """Delete the checkpoints, once the model is safe."""
        if self.folder is not None and Path(self.folder, _MARK).exists():
            for step in Path(self.folder).iterdir():  # the mark goes last, in case of a kill
                if step.is_dir():
                    shutil.rmtree(step.rename(step.with_name(f"removed-{step.name}")))
            shutil.rmtree(self.folder)


class Store:
    """The checkpoints of one run. Orbax and the settings are loaded only if they are needed."""

    def __init__(
        self, options: Checkpoints, settings: Callable[[], Settings], version: int = VERSION
    ) -> None:
        self.options, self.version, self.used = options, version, False
        plain = lambda: json.loads(json.dumps(settings(), default=lambda a: np.asarray(a).tolist()))
        self.settings = functools.cache(plain)

    @property
    def folder(self) -> Path:
        if self.options.folder is not None:
            return Path(self.options.folder).absolute()
        name = hashlib.sha256(json.dumps(self.settings()).encode()).hexdigest()[:16]
        return _cache() / name

    def save(self, steps: int, saved: Saved) -> bool:
        """Whether it worked. A checkpoint is deleted only when a later one is whole."""
        self.used, folder = True, self.folder
        run = {"version": self.version, "settings": self.settings(), "position": saved.position}
        run["sha256"] = _digest(run, saved.arrays)
        if jax.process_index() or steps <= max(_steps(folder), default=-1):
            return True
        try:
            self._write(folder, steps, saved.arrays, run)
        except Exception as error:  # TensorStore reports a full disk as a ValueError
            reason = str(error).partition("[source")[0]
            warnings.warn(f"No checkpoint could be saved in {folder}: {reason}", stacklevel=2)
            return False
        return True

    def _write(self, folder: Path, steps: int, arrays: list[np.ndarray], run: dict) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        if not _steps(folder):
            (folder / _MARK).write_text(str(self.version), encoding="ascii")
        named = {str(i): array for i, array in enumerate(arrays) if array.size}
        named["run"] = np.frombuffer(json.dumps(run).encode(), np.uint8)
        with _checkpointer() as checkpointer:
            checkpointer.save(folder / str(steps), named)
        for old in folder.iterdir():
            if old.is_dir() and old.name != str(steps):
                shutil.rmtree(old)

    def restore(self, like: list[Any]) -> Saved | None:
        """The latest checkpoint, with arrays like these, if the run is to resume and has one."""
        if not self.options.resume:
            return None
        self.used, folder = True, self.folder
        if not (steps := _steps(folder)):
            if self.version < VERSION:
                raise NoSuchRun(f"{folder} has no checkpoint.")
            warnings.warn(f"{folder} has no checkpoint, so training starts anew.", stacklevel=2)
            return None
        try:
            return self._read(folder / str(max(steps)), like)
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"The checkpoint in {folder} is damaged; delete that folder to start again. "
                f"({type(error).__name__}: {str(error)[:200]})"
            ) from error

    def _read(self, path: Path, like: list[Any]) -> Saved:
        with _checkpointer() as checkpointer:
            named = checkpointer.restore(path)
        run = json.loads(named.pop("run").tobytes())
        if run["version"] > VERSION:
            raise InputError(f"{path} was saved by a newer uapjax; upgrade to resume it.")
        if run.pop("sha256") != _digest(run, [named[i] for i in sorted(named, key=int)]):
            raise ValueError("the checksum does not match")
        _check(run["settings"], self.settings(), path.parent)
        if {i: a.shape for i, a in named.items()} != {
            str(i): a.shape for i, a in enumerate(like) if a.size
        }:
            raise InputError(f"The run in {path.parent} differs from this one in its optimiser.")
        arrays = [np.asarray(named.get(str(i), a), a.dtype) for i, a in enumerate(like)]
        return Saved(arrays, run["position"])

    def finish(self) -> None:
        if self.used and self.options.folder is None and not jax.process_index():
            Checkpoints(self.folder, resume=True).remove()


def _cache() -> Path:
    import platformdirs

    return platformdirs.user_cache_path("uapjax")


def _checkpointer() -> Any:
    """All processes hold the same state, so each works alone: the first saves, and all read."""
    import orbax.checkpoint as ocp

    own = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(own, {own}, f"process-{own}")
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _steps(folder: Path) -> list[int]:
    """Orbax gives a checkpoint its plain number as a name only once it is whole."""
    return [int(path.name) for path in folder.glob("*") if path.name.isdecimal()]


def _digest(run: dict, arrays: list[np.ndarray]) -> str:
    digest = hashlib.sha256(json.dumps(run, sort_keys=True).encode())
    for array in arrays:
        digest.update(array.tobytes())
    return digest.hexdigest()


def _check(then: Settings, now: Settings, folder: Path) -> None:
    for name, (value, tolerance) in now.items():
        old = then[name][0] if name in then else []
        comparable = tolerance and np.shape(old) == np.shape(value)
        if old != value and not (comparable and np.allclose(old, value, tolerance, 0)):
            plain = not tolerance and len(f"{old}{value}") < 200
            raise InputError(
                f"The run in {folder} differs from this one in its {name}"
                + (f" ({old} then, {value} now)" if plain else "")
                + ". Resume it with the same data and settings, or delete that folder."
            )
