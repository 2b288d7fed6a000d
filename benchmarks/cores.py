"""A default fit's step on all the cores against one core, on each problem of `accuracy`.

Linux only. The time is the median over short stretches of the run, so compiling is left out.
"""

import json
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from .accuracy import PROBLEMS
from .measure import Options, Row, process
from .runs import generated

_STEPS = 600


def step_time(name: str, cores: set[int], out: Path) -> float:
    problem, log, allowed = PROBLEMS[name], out / "log.jsonl", os.sched_getaffinity(0)
    data, model = generated(name, problem.resolution, out)[0], out / "model.uap"
    options = [*(problem.options or ("--model", "field")), "--steps", _STEPS, "--log", log]
    os.sched_setaffinity(0, cores)  # the new process inherits it
    try:
        process("uapjax", "fit", data, "--out", model, *options)
    finally:
        os.sched_setaffinity(0, allowed)
    entries = map(json.loads, log.read_text(encoding="utf-8").splitlines())
    steps, seconds = np.transpose([(e["step"], e["seconds"]) for e in entries if "loss" in e])
    return 1e3 * float(np.median(np.diff(seconds) / np.diff(steps)))


def rows(options: Options) -> Iterator[Row]:
    cores = os.sched_getaffinity(0)
    for name in list(PROBLEMS)[: 1 if options.quick else None]:
        one, many = (step_time(name, own, options.out) for own in ({min(cores)}, cores))
        yield Row(f"{name}: a step on {len(cores)} cores", "ms", many, {"one core": one})
