"""Darcy flow at 85², with ever longer budgets until the validation error is under the target."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from .measure import Options, Row
from .runs import generated, ours

TARGET, BUDGETS = 0.006, (420, 1800)


def rows(options: Options) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        files = generated("darcy", 85, Path(folder))
        for seconds in BUDGETS:
            run = ours(files, Path(folder), "--seconds", seconds)
            note = f"defaults, in {run.seconds:.0f} s"
            yield Row("darcy 85: error", "relative L²", run.test, {}, note, target=TARGET)
            if run.validation <= TARGET:
                break
