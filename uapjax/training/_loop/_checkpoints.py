"""Saving a run's state with Orbax, and finding it again."""

import contextlib
import dataclasses
import functools
import hashlib
import json
import os
import shutil
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from types import TracebackType
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from ..._errors import InputError, require_kind, require_positive
from ..._signals import unwinding
from ._capacity import Capacity
from ._lock import LOCK, locked
from ._orbax import read_arrays, write_arrays

VERSION = 2
_MARK, _CAPACITY = "uapjax-checkpoints", "capacity.json"

Settings = dict[str, tuple[Any, float | list[float]]]
"""By name, a JSON value and the relative difference in its numbers that counts as a change."""


class NoSuchRun(InputError):
    """The cache has no checkpoint of this run under another version's or machine's defaults."""


class Origin(NamedTuple):
    """What set a run's defaults. A run with no budget in seconds has the usual capacity."""

    version: int = VERSION
    capacity: Capacity = Capacity()


class Saved(NamedTuple):
    arrays: list[np.ndarray]
    position: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Checkpoints:
    """Where a run is saved: after each `every` seconds, on Ctrl-C or SIGTERM, and at its end.

    With `resume`, a run goes on from its checkpoint if it has one. With no `folder`, each
    combination of data and settings has its own in the user's cache, removed when the run ends.
    A folder serves one run at a time.
    """

    folder: str | os.PathLike[str] | None = None
    _: dataclasses.KW_ONLY
    resume: bool = False
    every: float = 60.0
    _guards: list[contextlib.ExitStack] = dataclasses.field(
        default_factory=list, init=False, repr=False, compare=False
    )

    def __post_init__(self) -> None:
        require_positive(every=self.every)
        require_kind("folder", self.folder, str | os.PathLike | None, "a path")
        self._check_folder()

    def _check_folder(self) -> None:
        if self.folder is None or not (folder := Path(self.folder)).exists():
            return
        names = {path.name for path in folder.glob("*")} - {LOCK}
        if folder.is_file() or (names and _MARK not in names):
            raise InputError(f"{folder} holds other files, so it cannot take checkpoints; move it.")
        if _steps(folder) and not self.resume:
            raise InputError(
                f"{folder} holds an earlier run. If that has stopped, go on with --resume "
                "(`resume=True` in Python), or delete that folder to start again."
            )

    def beside(self, name: str) -> Self:
        """Those of a further run in the same job, whose folder's name ends in this one."""
        folder = self.folder and f"{Path(self.folder).absolute()}-{name}"
        further = dataclasses.replace(self, folder=folder)
        object.__setattr__(further, "_guards", self._guards)
        return further

    def origins(self) -> list[Origin]:
        """Those of any checkpoints that a run could resume from."""
        if not self.resume:
            return []
        folders = _cache().glob("*") if self.folder is None else [Path(self.folder)]
        found = {_origin(folder) for folder in folders if _steps(folder)}
        return sorted(origin for origin in found if origin)

    def remove(self) -> None:
        """Delete the checkpoints, once the model is safe."""
        if self.folder and Path(self.folder, _MARK).exists() and not jax.process_index():
            with locked(Path(self.folder)):
                _clear(Path(self.folder))

    @contextlib.contextmanager
    def guard(self) -> Iterator[None]:
        """A block in which to train one model and save it.

        If the block fails after training has ended, the finished run is written to the folder.
        Otherwise that is spared, and the checkpoints are removed.
        """
        with contextlib.ExitStack() as stack:
            self._guards.append(stack)
            stack.callback(self._guards.pop)
            yield


class Store:
    """The checkpoints of one run, whose folder is locked within a `with` block.

    Orbax and the settings are loaded only if they are needed.
    """

    def __init__(
        self,
        options: Checkpoints,
        settings: Callable[[], Settings],
        origin: Origin | None = None,
        must_resume: bool = False,
    ) -> None:
        self.options, self.origin, self.must_resume = options, origin or Origin(), must_resume
        self._held, self._claimed = contextlib.ExitStack(), False
        plain = lambda: json.loads(json.dumps(settings(), default=lambda a: np.asarray(a).tolist()))
        self.settings = functools.cache(plain)

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as held:
            held.enter_context(unwinding())
            if self.options.folder is not None and not jax.process_index():
                held.enter_context(locked(self.folder))
                self.options._check_folder()  # another run may have come and gone by now
            self._held = held.pop_all()
        return self

    def __exit__(self, *ending: Any) -> None:
        self._held.__exit__(*ending)

    def _claim_cache(self) -> None:
        """A folder in the cache is locked only when it is needed, since its name takes time."""
        if self.options.folder is None and not (self._claimed or jax.process_index()):
            self._held.enter_context(locked(self.folder))
            self._claimed = True

    @property
    def folder(self) -> Path:
        if self.options.folder is not None:
            return Path(self.options.folder).absolute()
        name = hashlib.sha256(json.dumps(self.settings()).encode()).hexdigest()[:16]
        return _cache() / name

    def save(self, steps: int, saved: Saved) -> bool:
        """Whether it worked. A checkpoint is deleted only when a later one is whole."""
        if jax.process_index():
            return True
        folder = self.folder
        run = {
            "version": self.origin.version,
            "settings": self.settings(),
            "position": saved.position,
        }
        run["sha256"] = _digest(run, saved.arrays)
        try:
            self._claim_cache()
            if steps > max(_steps(folder), default=-1):
                self._write(folder, steps, saved.arrays, run)
        except Exception as error:  # TensorStore reports a full disk as a ValueError
            reason = str(error).partition("[source")[0]
            warnings.warn(f"No checkpoint could be saved in {folder}: {reason}", stacklevel=2)
            return False
        return True

    def _write(self, folder: Path, steps: int, arrays: list[np.ndarray], run: dict) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        if not _steps(folder):
            (folder / _MARK).write_text(str(self.origin.version), encoding="ascii")
            capacity = json.dumps(self.origin.capacity._asdict())
            (folder / _CAPACITY).write_text(capacity, encoding="ascii")
        named = {str(i): array for i, array in enumerate(arrays) if array.size}
        named["run"] = np.frombuffer(json.dumps(run).encode(), np.uint8)
        write_arrays(folder / str(steps), named)
        for old in folder.iterdir():
            if old.is_dir() and old.name != str(steps):
                shutil.rmtree(old)

    def restore(self, like: list[Any]) -> Saved | None:
        """The latest checkpoint, with arrays like these, if the run is to resume and has one."""
        if not self.options.resume:
            return None
        self._claim_cache()
        if not (steps := _steps(folder := self.folder)):
            if self.must_resume:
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
        named = read_arrays(path)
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

    def finish(self, steps: int, last: Callable[[], Saved]) -> None:
        """Training has ended. A folder of the user's keeps the run until its model is safe."""
        if jax.process_index():
            return
        if self.options._guards:
            guard = self.options._guards[-1]
            guard.enter_context(self._held.pop_all())
            guard.push(self._held)  # saving may yet lock a folder in the cache
            guard.push(functools.partial(self._settle, steps, last()))
        elif self.options.folder is None:
            self._remove()
        else:
            self.save(steps, last())

    def _remove(self) -> None:
        if self.options.folder is not None or self._claimed:
            _clear(self.folder)

    def _settle(
        self,
        steps: int,
        last: Saved,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is None:
            self._remove()
        elif self.save(steps, last):
            error.add_note(f"Training had ended. {self.note}")

    @property
    def note(self) -> str:
        return (
            f"It is saved in {self.folder}; go on with --resume "
            "(`checkpoints=Checkpoints(..., resume=True)` in Python)."
        )


def _cache() -> Path:
    import platformdirs

    return platformdirs.user_cache_path("uapjax")


def _origin(folder: Path) -> Origin | None:
    """None if it cannot be read. Resuming then finds out what is wrong with the checkpoint."""
    with contextlib.suppress(OSError, ValueError, TypeError):
        if (folder / _MARK).read_text(encoding="ascii") in ("", "1"):  # version 1 left it empty
            return Origin(1)
        numbers = json.loads((folder / _CAPACITY).read_text(encoding="ascii"))
        if min(capacity := Capacity(**numbers)) >= 1:
            return Origin(VERSION, capacity)
    return None


def _clear(folder: Path) -> None:
    """In case of a kill, a checkpoint loses its name before its files, and the mark goes last."""
    for path in list(folder.glob("*")):
        if path.is_dir():
            shutil.rmtree(path.rename(path.with_name(f"removed-{path.name}")))
        elif path.name not in (_MARK, LOCK):
            path.unlink()
    (folder / _MARK).unlink(missing_ok=True)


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
