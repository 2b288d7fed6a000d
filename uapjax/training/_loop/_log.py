"""A run's log: an entry at regular steps and at each validation, for a file or a function."""

import json
import math
import os
import warnings
from collections.abc import Callable
from pathlib import Path

import jax

from ..._errors import InputError, require_callable
from ..._host import agreed

Entry = dict[str, float]
Destination = str | os.PathLike[str] | Callable[[Entry], object]


def check_destination(log: Destination) -> None:
    """Refuse a log that could not be written, or that would replace another kind of file."""
    if not isinstance(log, str | os.PathLike):
        require_callable("log", log, "a path, or a function of one entry", None)
    elif (path := Path(log)).suffix.lower() != ".jsonl":
        raise InputError(f"The log {path} must end in .jsonl.")
    elif not path.parent.is_dir():
        raise InputError(f"Cannot write the log {path}: there is no folder {path.parent}.")
    elif path.exists() and path.stat().st_size and not _is_log(path):
        raise InputError(f"{path} is not a training log, and would be lost. Choose another name.")


def continued(log: Destination, name: str, taken: int) -> Destination:
    """For a job's second run: a file of its own, or the same function with renamed losses."""
    if not callable(log):
        return Path(log).with_stem(f"{Path(log).stem}-{name}")

    def renamed(entry: Entry) -> object:
        names = {key: f"{name}_{key}" for key in ("loss", "validation")}
        entry = entry | {"step": taken + entry["step"]}
        return log({names.get(key, key): value for key, value in entry.items()})

    return renamed


def _is_log(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _step_of(file.readline(2**12)) is not None


def _step_of(line: bytes) -> int | None:
    """None for a line that is cut off, or is no entry."""
    try:
        entry = json.loads(line)
    except ValueError:
        return None
    match entry:
        case {"step": int(step), "progress": _, "seconds": _}:
            return step
    return None


class Log:
    """Of several processes, only the first writes. With no destination, nothing does."""

    def __init__(self, destination: Destination | None, every: int) -> None:
        self.destination = None if jax.process_index() else destination
        # All processes must cut their blocks alike, even if only one of them was given a log.
        self.every = int(agreed(0 if destination is None else every)[0])
        self.total, self.count = 0.0, 0

    def start(self, step: int = 0, validated: int = 0) -> None:
        """Empty the file, but for what a resumed run wrote up to its step and last validation."""
        if not isinstance(self.destination, str | os.PathLike):
            return
        path, kept = Path(self.destination), []
        if step and path.exists():
            for line in path.read_bytes().splitlines():
                last = validated if b'"validation"' in line else step
                if (own := _step_of(line)) is not None and own <= last:
                    kept.append(line + b"\n")
        path.write_bytes(b"".join(kept))

    def steps_allowed(self, step: int, most: int) -> int:
        """How many of `most` further steps may be taken before an entry is due."""
        return min(most, self.every - step % self.every) if self.every else most

    def trained(self, where: Entry, loss: float, count: int) -> None:
        """Take note of a block of `count` steps, with this mean loss."""
        self.total += loss * count
        self.count += count
        if self.every and where["step"] % self.every == 0:
            self.flush(where)

    def flush(self, where: Entry) -> None:
        """Write the mean loss of the steps since the last such entry, if there were any."""
        if self.count:
            self.write(where | {"loss": self.total / self.count})
            self.total, self.count = 0.0, 0

    def write(self, entry: Entry) -> None:
        if callable(self.destination):
            self.destination(entry)
        elif self.destination is not None:
            valid = {name: value if math.isfinite(value) else None for name, value in entry.items()}
            try:
                with Path(self.destination).open("a", encoding="utf-8") as file:
                    file.write(json.dumps(valid) + "\n")
            except OSError as error:
                warnings.warn(f"Training goes on without its log. ({error})", stacklevel=2)
                self.destination = None
