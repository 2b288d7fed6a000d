"""Generated data, and one run of each side on it, as a whole process."""

import statistics
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from . import peer
from .measure import as_peer, isolated, process, relative_l2


class Result(NamedTuple):
    seconds: float
    validation: float
    test: float

    @classmethod
    def median(cls, runs: Iterable[Self]) -> Self:
        return cls(*map(statistics.median, zip(*runs, strict=True)))


def generated(name: str, resolution: int, folder: Path, samples: int = 1000) -> list[Path]:
    """Training, validation and test files. Any that the folder has are used again."""
    paths = [
        folder / f"{name}-{resolution}-{samples}-{part}.npz"
        for part in ("train", "validation", "test")
    ]
    for seed, (path, count) in enumerate(zip(paths, (samples, 100, 200), strict=True)):
        options = ["--samples", count, "--resolution", resolution, "--seed", seed, "--out", path]
        if not path.exists():
            process("uapjax", "generate", name, *options)
    return paths


def errors(model: str, tests: list[str]) -> list[float]:
    import uapjax as ux

    fitted, files = ux.load(model), map(ux.io.DataFile, tests)
    if isinstance(fitted, ux.models.Operator):
        return [relative_l2(fitted.predict(file["x"]), file["y"]) for file in files]
    given = [np.split(file["x"], [peer.GIVEN], axis=1) for file in files]
    return [relative_l2(fitted.rollout(x[:, -1], y.shape[1]), y) for x, y in given]


def ours(files: list[Path], folder: Path, *options: object) -> Result:
    seconds = process("uapjax", "fit", files[0], "--out", folder / "model.uap", *options)[0]
    found = isolated(errors, str(folder / "model.uap"), [str(file) for file in files[1:]])[1]
    return Result(seconds, *found)


def theirs(files: list[Path], settings: dict, seconds: float, seed: int = 0) -> Result:
    tests = [str(file) for file in files[1:]]
    found = as_peer(peer.train, str(files[0]), tests, settings, seconds, seed)
    return Result(seconds, *found["errors"])
