"""CPU time and memory to read a CSV file of 10 million cells, beside `pandas.read_csv`.

`python -m benchmarks.tables` runs this alone, with no peers installed.
"""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from .measure import Options, Row, best_of_rounds, peak_megabytes


def tables(cells: int) -> Iterator[tuple[str, pd.DataFrame, dict[str, str], dict[str, str]]]:
    """Each table's name and cells, its format for pandas, and our options."""
    values = np.random.default_rng(0).normal(size=cells).round(6)
    wide = pd.DataFrame(values.reshape(-1, 1000)).rename(index="s{}".format).rename_axis("id")
    yield "1000 columns", wide, {}, {}
    yield "10 columns", pd.DataFrame(values.reshape(-1, 10)).add_prefix("x"), {}, {}
    narrow = pd.DataFrame(values.reshape(-1, 10)).add_prefix("x").rename(index="s{}".format)
    yield "10 columns and text ids", narrow, {}, {}
    yield "20,000 columns", pd.DataFrame(values.reshape(-1, 20_000)), {}, {}
    yield "gaps and decimal commas", wide.mask(wide > 2), {"sep": ";", "decimal": ","}, {}
    yield "a sample in each column", wide.T.rename_axis("t"), {}, {"sample_axis": "last"}
    long = wide.iloc[: len(wide) // 3].rename_axis(columns="t").stack().to_frame("u")
    yield "a long table", long, {}, {"coordinates": "t"}


def cost(side: str, path: str, options: dict[str, str]) -> tuple[float, float]:
    """CPU seconds, and the megabytes that reading adds to the peak after imports."""
    from uapjax.io import read_functions

    read_functions(pd.DataFrame({"y": [1.0]}))  # the table reader is imported at its first use

    def pivoted(path: str) -> pd.DataFrame:
        return pd.read_csv(path).pivot(index="id", columns="t", values="u")

    read = {"uapjax": read_functions, "pandas": pd.read_csv, "pandas with pivot": pivoted}[side]
    memory, began = peak_megabytes(), time.process_time()
    read(path, **options)
    return time.process_time() - began, peak_megabytes() - memory


def rows(options: Options) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "table.csv"))
        for name, frame, dialect, own in tables(10**6 if options.quick else 10**7):
            frame.to_csv(path, **dialect)
            sides = {"uapjax": own, "pandas": dialect}
            if "coordinates" in own:
                sides["pandas with pivot"] = {}
            found = best_of_rounds({s: (cost, s, path, given) for s, given in sides.items()}, 2)
            memory = {side: megabytes for side, (_, megabytes) in found.items()}
            times = {side: seconds for side, (seconds, _) in found.items()}
            yield Row(f"CSV, {name}", "CPU s", times.pop("uapjax"), times, megabytes=memory)


if __name__ == "__main__":
    from benchmarks import tables as suite  # other processes find `cost` under this name

    for row in suite.rows(Options(quick=False, out=Path())):
        times = {"uapjax": row.ours, **row.peers}
        costs = [f"{side} {times[side]:.2f} s, {row.megabytes[side]:.0f} MB" for side in times]
        print(f"{row.name}: {'; '.join(costs)}", flush=True)
