"""The whole comparison with PyTorch on a GPU, and a sweep of the constants that depend on it.

It needs no network and no data. The steps compile side by side, so it wants 16 cores or so.
"""

import itertools
import math
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from . import machine, pytorch, step
from .accuracy import seconds_to
from .measure import Options, Row, as_peer, geometric_mean, in_turns, isolated, milliseconds
from .runs import generated, ours, theirs

SHAPES = [step.SHAPES[i] for i in (1, 2, 7, 8, 10)]
SIDES = ("uapjax", "neuraloperator", "CUDA graph", "torch.compile and CUDA graph")
# Each is at 64², and its peer, of the kind that is best on a CPU, trains for a minute. Its step is
# a CUDA graph, without `torch.compile`, whose compiling would take much of that minute.
PEERS = {
    "darcy": {"kind": "U-Net", "rate": 2e-3, "levels": 4, "width": 32, "periodic": False},
    "turbulence": {"kind": "U-Net", "rate": 2e-3, "levels": 4, "width": 32},
}
_PEER_BATCH, _PEER_SECONDS, _OUR_SECONDS = 16, 60, (10, 20, 30)
# A default network, its batch and width, and how many times rarer SOAP's late renewals are.
_SIZES = [
    *((name, batch, 32, 4) for name in ("spectral", "multilevel") for batch in (4, 16, 64)),
    *((name, 16, 64, 4) for name in ("spectral", "multilevel")),
    ("multilevel", 16, 32, 1),
]
# The modes, on 1024 points, for each transform.
_MODES = 128, 512
# The steps of a block, and those before it: enough that SOAP has settled to its later renewals.
_BLOCK, _DONE = 100, 1000


def default_step(name: str, batch: int, width: int, rarer: int) -> Callable[[], float]:
    """Milliseconds for a step of `fit`'s own loop, with its optimiser, on data of 64²."""
    import jax

    import uapjax as ux
    from uapjax import training
    from uapjax.training._loop import _soap
    from uapjax.training._loop._blocks import runner_for
    from uapjax.training._loop._feeds import feed_of
    from uapjax.training._loop._recipe import Recipe

    _soap._SELDOM = rarer
    data = ux.Pairs(*np.random.default_rng(0).standard_normal((2, 64, 64, 64), np.float32))
    key, optimiser = jax.random.key(0), training.soap(1e-3)
    if name == "spectral":
        model = ux.models.spectral_operator(data, key=key, width=width, hidden=ux.Grid(48, 48))
    else:
        model = ux.models.multilevel_operator(data, key=key, width=width)
    objective, chunk = training.Supervised.of(model, data), model.chunk(data.domain.grid)
    runner = runner_for(Recipe(model, objective, optimiser, None, batch, chunk, key, None))
    block = feed_of(training.encode(model, data), batch, key, None)(0)
    runner.compile(runner.lower(block))
    advance = lambda: runner.advance(block, np.full(_BLOCK, 0.5), _DONE)
    return lambda: milliseconds(advance, 0.3) / _BLOCK


def step_by(transform: str, modes: int) -> Callable[[], float]:
    """An FNO's step, with its transform as a matrix product or as an FFT."""
    from uapjax._host import _machine, platform, sizes

    crossover = 0 if transform == "FFT" else 10**6
    _machine._SIZES[platform()] = sizes()._replace(matrix_modes=crossover)
    return step.prepared("uapjax", [20, [1024], 32, modes])


def sweep() -> Iterator[Row]:
    label = "{} network, batch {}, width {}, renewals {} times rarer"
    calls = {label.format(*sizes): (default_step, *sizes) for sizes in _SIZES}
    for modes, transform in itertools.product(_MODES, ("matrix", "FFT")):
        calls[f"FNO, {modes} modes by {transform}"] = (step_by, transform, modes)
    times = in_turns(calls)
    for name in calls:
        note = "" if name in times else "FAILED"
        yield Row(f"a step of the {name}", "ms", times.get(name, math.inf), {}, note)


def steps(quick: bool) -> Iterator[Row]:
    shapes = SHAPES[: 1 if quick else None]
    calls = {(side, i): (step.prepared, side, s) for side in SIDES for i, s in enumerate(shapes)}
    found, done = in_turns(calls, [name for name in calls if name[0] != "uapjax"]), []
    for i, shape in enumerate(shapes):
        times = {side: found[side, i] for side in SIDES if (side, i) in found}
        failed = ", ".join(f"{side} FAILED" for side in SIDES if side not in times)
        time = times.pop("uapjax", math.inf)
        done.append(Row(f"FNO step: {step.label(*shape)}", "ms", time, times, failed))
    yield from done
    if not any(row.note for row in done):  # a mean without a failed peer would flatter us
        yield geometric_mean("FNO step", done)


def race(name: str, files: list[Path], quick: bool) -> Row:
    """As in the `accuracy` suite: our time is read off runs of fixed lengths, with no options."""
    settings, seconds = PEERS[name] | {"batch": _PEER_BATCH}, _PEER_SECONDS / (3 if quick else 1)
    try:
        peer = theirs(files, settings, seconds)
        runs = [ours(files, files[0].parent, "--seconds", own) for own in _OUR_SECONDS]
    except subprocess.CalledProcessError:  # it has printed its error, and later rows may yet run
        return Row(f"{name}: time to error", "s", math.inf, {}, "FAILED")
    listed = ", ".join(f"{run.test:.3g} in {run.seconds:.0f} s" for run in runs)
    note, time = f"to an error of {peer.test:.3g}; ours {listed}", seconds_to(peer.test, runs)
    return Row(f"{name}: time to error", "s", time, {settings["kind"]: seconds}, note)


def require_one_kind_of_device() -> None:
    with ThreadPoolExecutor() as pool:
        own, peers = pool.submit(isolated, machine.backend), pool.submit(as_peer, pytorch.device)
    if (own.result()[1] == "cpu") != (peers.result() == "cpu"):
        raise SystemExit(
            f"JAX runs on {own.result()[1]} and PyTorch on {peers.result()}, which is no fair "
            "race. Install both for the same device."
        )


def rows(options: Options) -> Iterator[Row]:
    require_one_kind_of_device()
    with tempfile.TemporaryDirectory() as folder:
        with ThreadPoolExecutor() as pool:
            files = list(pool.map(lambda name: generated(name, 64, Path(folder)), PEERS))
        done = []
        for name, own in zip(PEERS, files, strict=True):
            done.append(race(name, own, options.quick))
            yield done[-1]
        if all(row.peers for row in done):
            yield geometric_mean("time to error", done)
    yield from steps(options.quick)
    yield from sweep()
