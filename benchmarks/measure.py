"""What every benchmark shares: a result row, a timer, and a fresh process for each side."""

import dataclasses
import json
import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import numpy as np

_READY, _SECONDS_TO_PREPARE = "ready to measure", 150


@dataclasses.dataclass(frozen=True)
class Row:
    """One comparison. Lower is better on both sides."""

    name: str
    unit: str
    ours: float
    peers: dict[str, float]
    note: str = ""
    megabytes: dict[str, float] = dataclasses.field(default_factory=dict)
    """Peak memory, by side."""
    flops: float = 0
    moved: float = 0
    """With `flops`, our work per second: arithmetic, or bytes through memory."""
    target: float | None = None
    """The most that ours should be, where there is no peer."""

    @property
    def best_peer(self) -> str:
        return min(self.peers, key=self.peers.__getitem__)

    @property
    def ratio(self) -> float:
        return self.peers[self.best_peer] / self.ours if self.peers and self.ours > 0 else math.nan


@dataclasses.dataclass(frozen=True)
class Options:
    quick: bool
    out: Path
    without: tuple[str, ...] = ()
    """Peers of the `step` suite to leave out."""


def geometric_mean(name: str, rows: list[Row]) -> Row:
    ours = statistics.geometric_mean(row.ours for row in rows)
    best = statistics.geometric_mean(row.peers[row.best_peer] for row in rows)
    note = f"the least ratio is {min(row.ratio for row in rows):.3g}"
    return Row(f"{name}: geometric mean", rows[0].unit, ours, {"fastest peer": best}, note)


def peak_megabytes() -> float:
    """This process's greatest resident memory so far. Linux only."""
    status = Path("/proc/self/status").read_text(encoding="ascii")
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def relative_l2(prediction: Any, y: Any) -> float:
    """The one error measure of both sides: plain sums over each sample's values."""
    norms = np.linalg.norm(np.reshape([prediction - y, y], (2, len(y), -1)), axis=-1)
    return float(np.mean(norms[0] / norms[1]))


def milliseconds(call: Callable[[], Any], seconds: float = 1.0) -> float:
    """The median time of a call that waits for its result, after two calls to warm up."""
    call(), call()
    times, deadline = [], time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < deadline:
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return 1e3 * statistics.median(times)


def process(module: str, *arguments: Any, python: str = sys.executable) -> tuple[float, str]:
    """Run `python -m module`; return its wall time and what it printed."""
    began = time.perf_counter()
    command = [python, "-m", module, *map(str, arguments)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True)
    return time.perf_counter() - began, done.stdout


def isolated(
    function: Callable[..., Any], *arguments: Any, python: str = sys.executable
) -> tuple[float, Any]:
    """Call a function in a new process, so that no side inherits another's threads or caches."""
    seconds, printed = process(
        "benchmarks.measure",
        function.__module__,
        function.__name__,
        json.dumps(arguments),
        python=python,
    )
    return seconds, json.loads(printed.splitlines()[-1])


def as_peer(function: Callable[..., Any], *arguments: Any) -> Any:
    """The result of `isolated`, in the Python that UAPJAX_PEERS names, or else in this one."""
    return isolated(function, *arguments, python=peers_python())[1]


def peers_python() -> str:
    return os.environ.get("UAPJAX_PEERS", sys.executable)


def best_of_rounds(calls: dict[str, tuple], rounds: int = 3) -> dict[str, Any]:
    """The least result of each (function, *arguments), taking turns so that all share the noise."""
    results = [{name: isolated(*call)[1] for name, call in calls.items()} for _ in range(rounds)]
    return {name: min(result[name] for result in results) for name in calls}


def in_turns(
    calls: dict[Any, tuple], peers: Collection = (), patience: float = _SECONDS_TO_PREPARE
) -> dict[Any, Any]:
    """Each (function, *arguments) returns a measurement to make, in a process of its own.

    All prepare at once, and then they measure one at a time while the others wait. A call that
    fails, or is not ready in `patience` seconds, is left out. The calls named in `peers` run as
    for `as_peer`.
    """

    def start(name: Any, function: Callable[..., Any], *arguments: Any) -> subprocess.Popen:
        named = function.__module__, function.__name__, json.dumps(arguments)
        python = peers_python() if name in peers else sys.executable
        command = [python, "-m", "benchmarks.measure", *named]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def gets_ready(own: subprocess.Popen) -> bool:
        return _READY in map(str.strip, own.stdout)

    processes = {name: start(name, *call) for name, call in calls.items()}
    with ThreadPoolExecutor(len(calls)) as pool:
        waiting = {name: pool.submit(gets_ready, own) for name, own in processes.items()}
        done = wait(waiting.values(), patience).done
        ready = {n: processes[n] for n, own in waiting.items() if own in done and own.result()}
        for name in processes.keys() - ready.keys():
            print(f"{name} failed, or took too long to prepare", file=sys.stderr)
            processes[name].kill()
    printed = {name: own.communicate("\n")[0] for name, own in ready.items()}
    return {
        name: json.loads(text.splitlines()[-1])
        for name, text in printed.items()
        if ready[name].returncode == 0
    }


if __name__ == "__main__":
    module, name, given = sys.argv[1:]
    result = getattr(__import__(module, fromlist=[name]), name)(*json.loads(given))
    if callable(result):
        print(_READY, flush=True)
        input()
        result = result()
    print(json.dumps(result))
