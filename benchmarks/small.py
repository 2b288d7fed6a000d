"""The public Darcy set at 16², tested at 16² and 32²: the median of three seeds."""

import os
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .measure import Options, Row
from .runs import ours, theirs

PEER, SECONDS = {"modes": 8, "width": 24, "periodic": False, "batch": 16, "rate": 1e-2}, 27


def rows(options: Options) -> Iterator[Row]:
    if "UAPJAX_DATA" not in os.environ:
        print("UAPJAX_DATA is not set: skipping Darcy 16².", file=sys.stderr)
        return
    names, seeds = ("train_16", "test_16", "test_32"), range(1 if options.quick else 3)
    files = [Path(os.environ["UAPJAX_DATA"], f"darcy/darcy_{name}.pt") for name in names]
    with tempfile.TemporaryDirectory() as folder:
        us = [ours(files, Path(folder), "--grid", "left", "--seed", seed) for seed in seeds]
    them = [theirs(files, PEER, SECONDS, seed) for seed in seeds]
    us, them = ([statistics.median(c) for c in zip(*runs, strict=True)] for runs in (us, them))
    note = "errors at 16² / 32²: {:.4f} / {:.4f} against {:.4f} / {:.4f}".format(*us[1:], *them[1:])
    yield Row("darcy 16, defaults", "s", us[0], {"neuraloperator": them[0]}, note)
