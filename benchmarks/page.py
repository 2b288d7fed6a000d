"""Write the main tables and the picture of docs/performance.md from the suites' JSON files.

`benchmarks/recorded` has `accuracy.json` of the `accuracy` suite, and as `step.json` the
`results.json` of the `step` suite. Both must be from one machine.
"""

import json
import math
import re
import statistics
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from .accuracy import LONG, PROBLEMS, SHORT, seconds_to
from .runs import Result

RECORDED = Path(__file__).with_name("recorded")
PAGE = Path(__file__).parent.parent / "docs" / "performance.md"


class Race(NamedTuple):
    """By budget: our runs, and the best kind of peer on validation data with its run."""

    ours: dict[int, Result]
    peers: dict[int, tuple[str, Result]]


def races() -> dict[str, Race]:
    seeds = defaultdict(list)
    for run in json.loads((RECORDED / "accuracy.json").read_text(encoding="utf-8")):
        kind = run["peer"]["kind"] if run["peer"] else ""
        seeds[run["problem"], run["budget"], kind].append(run["result"])
    found = {name: Race({}, {}) for name in PROBLEMS}
    for (name, budget, kind), results in sorted(seeds.items()):
        race, result = found[name], Result(*map(statistics.median, zip(*results, strict=True)))
        if not kind:
            race.ours[budget] = result
        elif budget not in race.peers or result.validation < race.peers[budget][1].validation:
            race.peers[budget] = kind, result
    return {name: race for name, race in found.items() if SHORT in race.ours and race.peers}


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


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
    if all(ratios):
        rows.append(["geometric mean", "", "", "", f"{statistics.geometric_mean(ratios):.1f}x", ""])
    header = ["Problem", f"Best peer in {budget} s", "Its error", "Our time to it", "Ratio"]
    return table([*header, f"Our error in {budget} s"], rows)


def steps() -> str:
    report = json.loads((RECORDED / "step.json").read_text(encoding="utf-8"))
    shapes = defaultdict(list)
    for row in report["rows"]:
        kind, shape = row["name"].split(": ")
        peer, time = min(row["peers"].items(), key=lambda own: own[1])
        cells = [f"{row['ours']:.3g}", f"{time / row['ours']:.1f}x"]
        if kind == "FNO step":
            memory = row["megabytes"]
            cells += [peer if memory else ""]
            cells += [f"{memory.pop('uapjax'):.0f} / {min(memory.values()):.0f}" if memory else ""]
        shapes[shape] += cells
    header = ["Shape", "Step", "Ratio", "Fastest peer", "MB, ours / least peer's"]
    header += ["Inference, one sample", "Ratio", "The batch", "Ratio"]
    return table(header, ([shape, *cells] for shape, cells in shapes.items()))


def with_tables(text: str) -> str:
    """The page with a new table after each of its marks."""
    tables = {"short": time_to_error(SHORT), "long": time_to_error(LONG), "steps": steps()}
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
    figure.axes[0].legend()
    figure.supxlabel("seconds, whole process")
    figure.supylabel("relative L² test error")
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    PAGE.write_text(with_tables(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
    draw(PAGE.with_name("error-against-time.png"))
