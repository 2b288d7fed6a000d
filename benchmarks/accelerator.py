"""The whole comparison with PyTorch on a GPU, and a sweep of the constants that depend on it.

It needs no network and no data. The steps compile side by side, so it wants 16 cores or so.
"""

import itertools
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from . import step
from .measure import Options, Row, geometric_mean, in_turns, milliseconds
from .runs import generated, ours, theirs

SHAPES = [step.SHAPES[i] for i in (1, 2, 7, 8, 10)]
SIDES = ("uapjax", "neuraloperator", "CUDA graph", "torch.compile and CUDA graph")
_PEER = {"rate": 5e-3, "batch": 16, "modes": 16, "width": 32}
# Each problem's resolution, our model, and the peer's settings.
PROBLEMS = {
    "darcy": (64, "spectral", _PEER | {"periodic": False}),
    "burgers": (1024, "spectral", _PEER | {"modes": 32, "mlp": False, "axes": 1}),
    "navier-stokes": (64, "trajectory", _PEER),
}
_PEER_SECONDS, _OUR_SECONDS = 60, (15, 30)
# The batch and the width of the default model; and the modes, on 1024 points, for each transform.
_SIZES, _MODES = [(4, 32), (16, 32), (64, 32), (16, 64)], (128, 512)
_BLOCK = 100


def default_step(batch: int, width: int) -> Callable[[], float]:
    """Milliseconds for a step of `fit`'s own loop, with its optimiser, on a hidden grid of 48²."""
    import jax

    import uapjax as ux
    from uapjax import training
    from uapjax.training._loop._blocks import runner_for
    from uapjax.training._loop._feeds import feed_of
    from uapjax.training._loop._recipe import Recipe

    data = ux.Pairs(*np.random.default_rng(0).standard_normal((2, 64, 64, 64), np.float32))
    key, hidden = jax.random.key(0), ux.Grid(48, 48)
    model = ux.models.spectral_operator(data, key=key, width=width, hidden=hidden)
    objective, chunk = training.Supervised.of(model, data), model.chunk(data.domain.grid)
    runner = runner_for(
        Recipe(model, objective, training.soap(1e-3), None, batch, chunk, key, None)
    )
    block = feed_of(training.encode(model, data), batch, key, None)(0)
    runner.compile(runner.lower(block))
    advance = lambda: runner.advance(block, np.full(_BLOCK, 0.5), _BLOCK)
    return lambda: milliseconds(advance, 0.3) / _BLOCK


def step_by(transform: str, modes: int) -> Callable[[], float]:
    """An FNO's step, with its transform as a matrix product or as an FFT."""
    from uapjax._host import _machine, platform, sizes

    crossover = 0 if transform == "FFT" else 10**6
    _machine._SIZES[platform()] = sizes()._replace(matrix_modes=crossover)
    return step.prepared("uapjax", [20, [1024], 32, modes])


def sweep() -> Iterator[Row]:
    calls = {f"default model, batch {b}, width {w}": (default_step, b, w) for b, w in _SIZES}
    for modes, transform in itertools.product(_MODES, ("matrix", "FFT")):
        calls[f"FNO, {modes} modes by {transform}"] = (step_by, transform, modes)
    for name, time in in_turns(calls).items():
        yield Row(f"a step of the {name}", "ms", time, {})


def steps(quick: bool) -> Iterator[Row]:
    shapes = SHAPES[: 1 if quick else None]
    calls = {(side, i): (step.prepared, side, s) for side in SIDES for i, s in enumerate(shapes)}
    found, done = in_turns(calls), []
    for i, shape in enumerate(shapes):
        times = {side: found[side, i] for side in SIDES}
        done.append(Row(f"FNO step: {step.label(*shape)}", "ms", times.pop("uapjax"), times))
    yield from done
    yield geometric_mean("FNO step", done)


def race(name: str, files: list[Path], quick: bool) -> Row:
    resolution, model, settings = PROBLEMS[name]
    peer = theirs(files, settings, _PEER_SECONDS / (3 if quick else 1))
    for seconds in _OUR_SECONDS:
        found = ours(files, files[0].parent, "--model", model, "--seconds", seconds)
        if reached := found.validation <= peer.validation:
            break
    note = (
        f"test error {found.test:.3g} against {peer.test:.3g}{'' if reached else '; NOT REACHED'}"
    )
    peers = {"neuraloperator": peer.seconds}
    return Row(f"{name} {resolution}: time to error", "s", found.seconds, peers, note)


def rows(options: Options) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        make = lambda name: generated(name, PROBLEMS[name][0], Path(folder))
        with ThreadPoolExecutor() as pool:
            files = dict(zip(PROBLEMS, pool.map(make, PROBLEMS), strict=True))
        yield from steps(options.quick)
        done = []
        for name in PROBLEMS:
            done.append(race(name, files[name], options.quick))
            yield done[-1]
        yield geometric_mean("time to error", done)
    yield from sweep()
