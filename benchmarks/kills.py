"""`uapjax fit`, killed at 20 random moments and resumed, against an unbroken run."""

import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import safetensors.numpy

from .measure import Options, Row, process

KILLS, STEPS = 20, 3000


def rows(options: Options) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        data, whole, broken = (Path(folder, name) for name in ("a.npz", "a.uap", "b.uap"))
        process("uapjax", "generate", "darcy", "--samples", 200, "--resolution", 48, "--out", data)
        fit = ["fit", data, "--model", "spectral", "--steps", STEPS, "--checkpoint-every", 0.2]
        process("uapjax", *fit[:-2], "--out", whole)
        resume = ["uapjax", *fit, "--out", broken, "--resume"]
        saved = lambda: {path.name for path in Path(f"{broken}.checkpoint").glob("[0-9]*")}
        moments, killed = random.Random(0), 0
        for _ in range(KILLS):
            before = saved()
            child = subprocess.Popen(
                [sys.executable, "-m", *map(str, resume)], stderr=subprocess.DEVNULL
            )
            # Most kills come soon after a new checkpoint has begun, and the rest during start-up.
            late = moments.random() < 0.8
            while late and saved() == before and child.poll() is None:
                time.sleep(0.005)
            time.sleep(moments.uniform(0, 0.6 if late else 3))
            killed += child.poll() is None
            child.kill(), child.wait()
        note = f"{killed} kills; checkpoints after the last: {', '.join(sorted(saved()))}"
        process(*resume)
        a, b = map(safetensors.numpy.load_file, (whole, broken))
        differing = sum(int((a[name] != b[name]).sum()) for name in a)
    yield Row("parameters that differ after resuming", "values", differing, {}, note, target=0)
