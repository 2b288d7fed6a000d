"""Write the tables and the picture of docs/performance.md from the suites' JSON files.

`benchmarks/recorded` has `accuracy.json` of the `accuracy` suite, and each other suite's
`results.json` under the suite's name. A race takes only the runs on the processor that its
problem was last run on.
"""

import json
import math
import re
import statistics
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .accuracy import LONG, PROBLEMS, SHORT, seconds_to
from .measure import Row
from .runs import Result

RECORDED = Path(__file__).with_name("recorded")
PAGE = Path(__file__).parent.parent / "docs" / "performance.md"
# The middle of the picture's eighth panel, which no problem takes.
_SPARE = 0.89, 0.3


class Race(NamedTuple):
    """By budget: our runs, and the best kind of peer on validation data with its run."""

    ours: dict[int, Result]
    peers: dict[int, tuple[str, Result]]
    processor: str


def recorded(suite: str) -> list[Row]:
    report = json.loads((RECORDED / f"{suite}.json").read_text(encoding="utf-8"))
    return [Row(**row) for row in report["rows"]]


def races() -> dict[str, Race]:
    """As in the suite, the first seed chooses the peer."""
    runs = json.loads((RECORDED / "accuracy.json").read_text(encoding="utf-8"))
    latest, seeds = {run["problem"]: run["processor"] for run in runs}, defaultdict(dict)
    for run in (run for run in runs if run["processor"] == latest[run["problem"]]):
        settings = json.dumps(run["peer"], sort_keys=True)
        seeds[run["problem"], run["budget"], settings][run["seed"]] = Result(*run["result"])
    found = {name: Race({}, {}, latest[name]) for name in PROBLEMS if name in latest}
    in_order = sorted(seeds.items(), key=lambda item: (item[0][1], item[1][0].validation))
    for (name, budget, settings), results in in_order:
        if peer := json.loads(settings):
            found[name].peers.setdefault(budget, (peer["kind"], Result.median(results.values())))
        else:
            found[name].ours[budget] = Result.median(results.values())
    return {name: race for name, race in found.items() if SHORT in race.ours and race.peers}


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def rounded(value: float) -> str:
    """To three digits, with no exponent."""
    return np.format_float_positional(value, 3, fractional=False, trim="-")


def our_error(race: Race, budget: int) -> str:
    if budget not in race.ours:
        return "not run"
    error = race.ours[budget].test
    fall = f", {1 - error / race.ours[SHORT].test:.0%} less than in {SHORT} s"
    return f"{error:.3g}{fall if budget > SHORT else ''}"


def time_to_error(budget: int) -> str:
    rows, ratios = [], []
    for name, race in races().items():
        if budget not in race.peers:
            continue
        (kind, peer), runs = race.peers[budget], list(race.ours.values())
        seconds = seconds_to(peer.test, runs)
        ratios.append(budget / seconds)
        cells = [f"{seconds:.0f} s", f"{ratios[-1]:.1f}x"]
        if runs[0].test < peer.test:
            cells = [f"under {cells[0]}", f"over {cells[1]}"]
        elif seconds == math.inf:
            cells = [f"over {runs[-1].seconds:.0f} s", f"under {budget / runs[-1].seconds:.1f}x"]
        label = f"`{name}`, held out" if PROBLEMS[name].is_held_out else f"`{name}`"
        rows.append([label, kind, f"{peer.test:.3g}", *cells, our_error(race, budget)])
        rows[-1].append(race.processor)
    if all(ratios) and len(ratios) == len(PROBLEMS):
        mean = f"{statistics.geometric_mean(ratios):.1f}x"
        rows.append(["geometric mean", "", "", "", mean, "", ""])
    header = ["Problem", f"Best peer in {budget} s", "Its error", "Our time to it", "Ratio"]
    return table([*header, f"Our error in {budget} s", "Processor"], rows)


def steps() -> str:
    shapes = defaultdict(list)
    for row in recorded("step"):
        kind, shape = row.name.split(": ")
        shapes[shape] += [rounded(row.ours), f"{row.ratio:.1f}x"]
        if kind == "FNO step" and row.megabytes:
            least = min(used for side, used in row.megabytes.items() if side != "uapjax")
            shapes[shape] += [row.best_peer, f"{row.megabytes['uapjax']:.0f} / {least:.0f}"]
        elif kind == "FNO step":
            shapes[shape] += ["", ""]
    header = ["Shape", "Step", "Ratio", "Fastest peer", "MB, ours / least peer's"]
    header += ["Inference, one sample", "Ratio", "The batch", "Ratio"]
    return table(header, ([shape, *cells] for shape, cells in shapes.items()))


def cores() -> str:
    rows = recorded("cores")
    return table(
        ["", *(f"`{row.name.partition(':')[0]}`" for row in rows)],
        [
            ["one core", *(f"{row.peers['one core']:.1f}" for row in rows)],
            ["all cores", *(f"{row.ours:.1f}" for row in rows)],
            ["gain", *(f"{row.ratio:.1f}x" for row in rows)],
        ],
    )


def listed(measure: str, rows: list[Row]) -> str:
    def cells(row: Row) -> list[str]:
        peers = (f"{name}: {rounded(value)} {row.unit}" for name, value in row.peers.items())
        return [row.name, f"{rounded(row.ours)} {row.unit}", ", ".join(peers)]

    return table(["Task", measure, "Beside"], map(cells, rows))


def iterates() -> str:
    cases = defaultdict(list)
    for row in recorded("iterate"):
        if found := re.fullmatch(r"iterate, (\w+): (?:value|gradient), n = (\d+)", row.name):
            times = row.ours, row.peers["scan"], row.peers.get("PyTorch")
            cases[found.groups()] += [rounded(time) if time else "" for time in times]
    header = ["Layer", "n", "Value: uapjax", "scan", "PyTorch", "Gradient: uapjax", "scan"]
    return table([*header, "PyTorch"], ([*case, *cells] for case, cells in cases.items()))


def with_tables(text: str) -> str:
    """The page with a new table after each of its marks."""
    tables = {"short": time_to_error(SHORT), "long": time_to_error(LONG), "steps": steps()}
    tables |= {"cores": cores(), "commands": listed("Time", recorded("commands"))}
    memory = [row for row in recorded("iterate") if row.unit == "MB"]
    tables |= {"iterate": iterates(), "memory": listed("Memory", memory)}
    marked = r"(<!-- generated: (\w+) -->\n\n)(\|.*\n)+"
    return re.sub(marked, lambda found: f"{found[1]}{tables[found[2]]}\n", text)


def draw(path: Path) -> None:
    from matplotlib.figure import Figure

    found = races()
    figure = Figure(figsize=(11, 5.2), layout="constrained")
    for i, (name, race) in enumerate(found.items()):
        axes = figure.add_subplot(2, math.ceil(len(found) / 2), i + 1, title=name)
        peers = [run for _, run in race.peers.values()]
        for side, runs in (("uapjax", race.ours.values()), ("best peer", peers)):
            axes.loglog([r.seconds for r in runs], [r.test for r in runs], "o-", label=side)
        axes.set_xticks(ticks := [10, 60, 600], map(str, ticks))
        axes.tick_params("x", which="minor", labelbottom=False)
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(lambda y, _: f"{y:g}" if f"{y:e}"[0] in "235" else "")
        axes.grid(which="both", alpha=0.25)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="center", bbox_to_anchor=_SPARE)
    figure.supxlabel("seconds, whole process")
    figure.supylabel("relative L² test error")
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    PAGE.write_text(with_tables(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
    draw(PAGE.with_name("error-against-time.png"))
