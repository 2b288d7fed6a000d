import argparse
import dataclasses
import importlib
import importlib.metadata
import json
import os
import platform
from pathlib import Path

from . import machine
from .measure import Options, Row, isolated

QUICK = ("step", "accuracy", "scaling", "commands", "closed_form", "neurons", "chaos")
SUITES = (
    *QUICK,
    *("long", "small", "streaming", "kills", "iterate", "constructions", "choice", "deeponet"),
    *("options", "diffusion", "physics", "tables", "many_files", "mesh_files", "geometry"),
    *("meshes", "reduced", "tuning", "sphere", "conditional", "inverse", "forced", "turbulence"),
    *("ensembles", "cores"),
)
PACKAGES = ("uapjax", "jax", "torch", "neuraloperator", "pdequinox", "deepxde", "scikit-fda")
COLUMNS = (
    "Benchmark",
    "Unit",
    "uapjax",
    "Peers",
    "Best peer / uapjax",
    "Peak MB",
    "Of peak",
    "Note",
)


def line(row: Row, peaks: dict) -> str:
    listed = lambda values: ", ".join(f"{name} {value:.4g}" for name, value in values.items())
    share = row.flops / peaks["flops"] or row.moved / peaks["bytes"]
    cells = [row.name, row.unit, f"{row.ours:.4g}", listed(row.peers)]
    cells += [f"{row.ratio:.3g}x" if row.ratio > 0 else "", listed(row.megabytes)]
    cells += [f"{share:.0%} {'matrix' if row.flops else 'memory'}" if share else ""]
    target = "" if row.target is None else f"target {row.target:g}"
    cells.append("; ".join(filter(None, [target, row.note])))
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Time uapjax beside its peers, on an idle machine."
    )
    parser.add_argument(
        "suites", nargs="*", help=f"any of {', '.join(SUITES)}, by default all; or accelerator"
    )
    parser.add_argument("--quick", action="store_true", help="fewer suites, shapes and seconds")
    parser.add_argument("--without", nargs="+", default=[], help="peers of `step` to leave out")
    parser.add_argument("--out", type=Path, default=Path("benchmark-results"))
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - {*SUITES, "accelerator"}:
        parser.error(f"unknown suites: {', '.join(unknown)}")
    options = Options(arguments.quick, arguments.out, tuple(arguments.without))
    options.out.mkdir(parents=True, exist_ok=True)
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"  # every time includes compiling
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # the peers share any GPU
    peaks = isolated(machine.peaks)[1]
    installed = importlib.metadata.distributions()
    report = {
        "machine": f"{platform.platform()}, {os.cpu_count()} cores",
        "processor": machine.processor(),
        "peaks": peaks,
        "versions": {own.name: own.version for own in installed if own.name in PACKAGES},
        "rows": [],
    }
    table = [
        f"{peaks['device']}: {peaks['flops'] / 1e9:.0f} GFLOP/s, {peaks['bytes'] / 1e9:.0f} GB/s\n",
        f"| {' | '.join(COLUMNS)} |",
        "|---" * len(COLUMNS) + "|",
    ]
    print(*table, sep="\n")
    for suite in arguments.suites or (QUICK if options.quick else SUITES):
        for row in importlib.import_module(f"benchmarks.{suite}").rows(options):
            table.append(line(row, peaks))
            report["rows"].append(dataclasses.asdict(row))
            print(table[-1], flush=True)
            (options.out / "results.md").write_text("\n".join(table) + "\n", encoding="utf-8")
            (options.out / "results.json").write_text(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
