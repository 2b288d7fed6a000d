"""Time to the best peer's ten-minute error on varying shapes, whole process against whole process.

Our budget rises until a run matches that peer on validation data. Reported errors are on test data.
A peer's result is kept as JSON in the output folder, and is used again while its settings and its
budget are the same. `python -m benchmarks.geometry --help` runs a part of the suite.

The peers need nvidia-physicsnemo and neuraloperator, but not uapjax. If they have an environment of
their own, name its Python in the variable UAPJAX_PEERS.
"""

import argparse
import importlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from . import mesh_peers
from .measure import Options, Row, as_peer, isolated, process, relative_l2
from .runs import Result, generated


class Problem(NamedTuple):
    resolution: int
    target: str
    peers: dict[str, dict]
    """The settings of each, which were the best of a few short trials on validation data."""


_ATTENTION = {"depth": 4, "width": 32, "heads": 2, "expansion": 2, "slices": 16, "batch": 1}
_GINO = {"depth": 4, "width": 16, "frequencies": 3, "batch": 1, "rate": 1e-2}
_ON_NODES = {name: _ATTENTION | {"rate": 8e-3} for name in ("Transolver", "FLARE", "FLARE++")}
PROBLEMS = {
    "plate": Problem(
        80, "stress", _ON_NODES | {"GINO": _GINO | {"grid": 32, "modes": 16, "radius": 1.5}}
    ),
    "solid": Problem(
        32, "temperature", _ON_NODES | {"GINO": _GINO | {"grid": 10, "modes": 8, "radius": 1.2}}
    ),
}
_PEER_SECONDS, _QUICK_SECONDS = 600, 30
_BUDGETS = (15, 20, 30, 45, 60, 90, 135, 200, 300, 600)


def files_of(name: str, out: Path) -> list[Path]:
    """Training, validation and test files, which are kept beside the results."""
    folder = out / f"{name}-{PROBLEMS[name].resolution}"
    paths = [folder / f"{name}-{part}.npz" for part in ("train", "validation", "test")]
    if all(path.exists() for path in paths):
        return paths
    folder.mkdir(parents=True, exist_ok=True)
    return generated(name, PROBLEMS[name].resolution, folder)


def theirs(name: str, peer: str, seconds: float, out: Path, changes: dict) -> Result:
    problem, files = PROBLEMS[name], files_of(name, out)
    settings = {"network": peer} | problem.peers[peer] | changes
    kept, asked = files[0].parent / "peers.json", {"settings": settings, "seconds": seconds}
    runs = json.loads(kept.read_text()) if kept.exists() else []
    if not any(asked.items() <= run.items() for run in runs):
        arguments = list(map(str, files)), problem.target, settings, seconds
        runs.append(asked | as_peer(mesh_peers.train, *arguments))
        kept.write_text(json.dumps(runs, indent=2))
    # Any other settings that were tried for as long count for the peer too.
    own = [run for run in runs if (run["settings"]["network"], run["seconds"]) == (peer, seconds)]
    return Result(seconds, *min(run["errors"] for run in own))


def errors(model: str, target: str, tests: list[str]) -> list[float]:
    import uapjax as ux

    fitted, found = ux.load(model), []
    for file in map(ux.io.DataFile, tests):
        cells, truth = file["cells"], file[target]
        predicted = fitted.predict([ux.Geometry(points, cells) for points in file["points"]])
        found.append(relative_l2(np.reshape(predicted, truth.shape), truth))
    return found


def ours(name: str, seconds: float, out: Path) -> Result:
    (training, *tests), target = files_of(name, out), PROBLEMS[name].target
    model = training.with_name("model.uap")
    options = ["--points", "points", "--cells", "cells", "--target", target, "--seconds", seconds]
    spent = process("uapjax", "fit", training, "--out", model, *options)[0]
    return Result(spent, *isolated(errors, str(model), target, list(map(str, tests)))[1])


def race(name: str, peers: Sequence[str], seconds: float, out: Path) -> Row:
    results = {peer: theirs(name, peer, seconds, out, {}) for peer in peers}
    best = min(results, key=lambda peer: results[peer].validation)
    for budget in _BUDGETS:
        run = ours(name, budget, out)
        if (reached := run.validation <= results[best].validation) or budget >= seconds:
            break
    listed = ", ".join(f"{peer} {own.test:.3g}" for peer, own in results.items())
    note = f"test error {run.test:.3g} against {listed}{'' if reached else '; NOT REACHED'}"
    return Row(f"{name}: time to error", "s", run.seconds, {best: seconds}, note)


def rows(options: Options) -> list[Row]:
    seconds = _QUICK_SECONDS if options.quick else _PEER_SECONDS
    return [race(name, list(own.peers), seconds, options.out) for name, own in PROBLEMS.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description="Train some peers on one problem.")
    parser.add_argument("problem", choices=PROBLEMS)
    parser.add_argument("peers", nargs="+", choices=PROBLEMS["plate"].peers)
    parser.add_argument("--seconds", type=float, default=_PEER_SECONDS)
    parser.add_argument("--settings", type=json.loads, default={}, help="changes to try, as JSON")
    parser.add_argument("--race", action="store_true", help="then time uapjax to the best error")
    parser.add_argument("--out", type=Path, default=Path("benchmark-results"))
    given = parser.parse_args()
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"  # every time includes compiling
    for peer in given.peers:
        print(peer, theirs(given.problem, peer, given.seconds, given.out, given.settings))
    if given.race:
        print(race(given.problem, given.peers, given.seconds, given.out))


if __name__ == "__main__":
    # Under its own name, by which a new process finds its functions.
    importlib.import_module("benchmarks.geometry").main()
