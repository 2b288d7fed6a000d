"""Time to the best peer's error, and error in equal time, whole process against whole process.

Both sides are given a time and nothing else. Every peer is tried for a minute, and the best kinds
on validation data then train for ten minutes at a larger size, with a weak and a strong weight
decay. Our time to their error is read off our runs of fixed lengths. Errors are on test data, and
are medians over the seeds.

Each run is kept in `accuracy.json` in the output folder and is not made again on that kind of
processor, so the suite can be run in parts: see `python -m benchmarks.accuracy --help`. Take a new
folder after a change of code.

If the peers have an environment of their own, name its Python in the variable UAPJAX_PEERS. Install
the_well there with `--no-deps`, as the Makefile does, since it pins old versions of other packages.
"""

import argparse
import importlib
import json
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .machine import peaks, processor
from .measure import Options, Row, geometric_mean, isolated
from .runs import Result, generated, ours, theirs


class Problem(NamedTuple):
    resolution: int
    axes: int
    periodic: bool
    options: tuple[str, ...] = ()
    is_held_out: bool = False
    """Whether it is kept out of all tuning of uapjax's defaults."""


PROBLEMS = {
    "darcy": Problem(64, 2, periodic=False),
    "burgers": Problem(1024, 1, periodic=True),
    "navier-stokes": Problem(64, 2, periodic=True, options=("--model", "trajectory")),
    "turbulence": Problem(64, 2, periodic=True),
    "waves": Problem(64, 2, periodic=False),
    "shocks": Problem(64, 2, periodic=True, is_held_out=True),
    "helmholtz": Problem(64, 2, periodic=False, is_held_out=True),
}
_FNO, _COARSE = {"kind": "FNO", "batch": 4}, {"kind": "coarse FNO", "batch": 4, "stride": 2}
_U_NET, _CONVNEXT = ({"kind": k, "batch": 2, "levels": 4} for k in ("U-Net", "ConvNeXt U-Net"))
# The peers' settings for a minute, and what changes for ten.
PEERS = [
    (_FNO | {"modes": 16, "width": 20, "rate": 1e-2}, {"width": 32, "rate": 5e-3}),
    (_COARSE | {"modes": 16, "width": 24, "rate": 1e-2}, {"width": 40, "rate": 5e-3}),
    (_U_NET | {"width": 8, "rate": 4e-3}, {"width": 16, "rate": 2e-3, "batch": 4}),
    (_CONVNEXT | {"width": 8, "rate": 8e-3}, {"width": 16, "rate": 4e-3, "batch": 4}),
]
_ON_CURVES = {"modes": 32, "mlp": False, "batch": 8, "stride": 8, "levels": 5}
SHORT, LONG, BUDGETS = 60, 600, (10, 20, 30, 60, 600)


class Plan(NamedTuple):
    """How much of the suite to run."""

    problems: Sequence[str] = tuple(PROBLEMS)
    seeds: int = 3
    finalists: int = 2
    """How many kinds of peer go on to the long run."""
    decays: Sequence[float] = (1e-4, 0.1)
    """The weight decays of the long runs, which pass over the data often enough to overfit."""
    budgets: Sequence[int] = BUDGETS


class Ledger:
    """The runs on one problem. Any that is asked for, and is not in the file, is made and added."""

    def __init__(self, name: str, out: Path) -> None:
        self.name, self.problem, self.out = name, PROBLEMS[name], out
        self.path = out / "accuracy.json"

    def run(self, settings: dict | None, seconds: int, seed: int = 0) -> Result:
        """A peer's, or with None for the settings, ours."""
        runs = json.loads(self.path.read_text()) if self.path.exists() else []
        asked = {"problem": self.name, "peer": settings, "budget": seconds, "seed": seed}
        asked["processor"] = processor()
        for run in runs:
            if asked.items() <= run.items():
                return Result(*run["result"])
        files, problem = generated(self.name, self.problem.resolution, self.out), self.problem
        asked["flops"] = isolated(peaks)[1]["flops"]  # shows when a shared machine was slowed
        if settings is None:
            result = ours(files, self.out, *problem.options, "--seconds", seconds, "--seed", seed)
        else:
            grid = {"axes": problem.axes, "periodic": problem.periodic}
            sizes = _ON_CURVES if problem.axes == 1 else {}
            result = theirs(files, settings | sizes | grid, seconds, seed)
        self.path.write_text(json.dumps([*runs, asked | {"result": result}], indent=1))
        return result

    def median(self, settings: dict | None, seconds: int, seeds: int) -> Result:
        return Result.median(self.run(settings, seconds, seed) for seed in range(seeds))


def best_peers(ledger: Ledger, plan: Plan) -> dict[int, tuple[str, Result]]:
    """By budget, the best kind on validation data, and its result."""
    peers = PEERS if ledger.problem.axes > 1 else PEERS[:-1]  # The Well's network takes no curves
    ranked = sorted(peers, key=lambda peer: ledger.run(peer[0], SHORT).validation)
    chosen = {SHORT: ranked[0][0]}
    larger = [short | changes for short, changes in ranked[: plan.finalists]]
    if finalists := [own | {"decay": decay} for own in larger for decay in plan.decays]:
        chosen[LONG] = min(finalists, key=lambda settings: ledger.run(settings, LONG).validation)
    return {
        seconds: (settings["kind"], ledger.median(settings, seconds, plan.seeds))
        for seconds, settings in chosen.items()
    }


def seconds_to(error: float, runs: Sequence[Result]) -> float:
    """On straight lines between the runs, in a log-log plot. Infinite if no run gets there."""
    errors = np.minimum.accumulate([run.test for run in runs])
    if not runs or errors[-1] > error:
        return math.inf
    times = np.log([run.seconds for run in runs])
    return float(np.exp(np.interp(-np.log(error), -np.log(errors), times)))


def race(name: str, out: Path, plan: Plan) -> Iterator[Row]:
    ledger = Ledger(name, out)
    label = f"{name} (held out)" if ledger.problem.is_held_out else name
    peers = best_peers(ledger, plan)
    runs = {seconds: ledger.median(None, seconds, plan.seeds) for seconds in plan.budgets}
    for seconds, (kind, peer) in peers.items():
        time, note = seconds_to(peer.test, [*runs.values()]), f"to an error of {peer.test:.3g}"
        yield Row(f"{label}: time to the error of {seconds} s", "s", time, {kind: seconds}, note)
        if seconds in runs:
            error = runs[seconds].test
            yield Row(f"{label}: error in {seconds} s", "relative L²", error, {kind: peer.test})
    if {SHORT, LONG} <= runs.keys():
        gain = 1 - runs[LONG].test / runs[SHORT].test
        yield Row(f"{label}: fall of our error in ten times the time", "share", gain, {})


def planned_rows(out: Path, plan: Plan) -> Iterator[Row]:
    done = []
    for name in plan.problems:
        for row in race(name, out, plan):
            done.append(row)
            yield row
    for seconds in (SHORT, LONG):
        name = f"time to the error of {seconds} s"
        if own := [row for row in done if row.name.endswith(name)]:
            yield geometric_mean(name, own)


def rows(options: Options) -> Iterator[Row]:
    quick = Plan(["darcy"], seeds=1, finalists=0, budgets=BUDGETS[:2])
    return planned_rows(options.out, quick if options.quick else Plan())


def main() -> None:
    parser, usual = argparse.ArgumentParser(description="Race the peers on some problems."), Plan()
    parser.add_argument("problems", nargs="+", choices=PROBLEMS)
    parser.add_argument("--seeds", type=int, default=usual.seeds)
    parser.add_argument("--finalists", type=int, default=usual.finalists, help="kinds of peer")
    parser.add_argument("--decays", type=float, nargs="+", default=usual.decays, help="of each")
    parser.add_argument("--budgets", type=int, nargs="*", default=BUDGETS, help="our seconds")
    parser.add_argument("--out", type=Path, default=Path("benchmark-results"))
    given = parser.parse_args()
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"  # every time includes compiling
    given.out.mkdir(parents=True, exist_ok=True)
    plan = Plan(given.problems, given.seeds, given.finalists, given.decays, given.budgets)
    for row in planned_rows(given.out, plan):
        print(row, flush=True)


if __name__ == "__main__":
    # Under its own name, by which a new process finds its functions.
    importlib.import_module("benchmarks.accuracy").main()
