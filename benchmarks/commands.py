"""Start-up of the command line, and reading and loading beside each format's own library."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from .measure import Options, Row, isolated, milliseconds, peers_python, process


def files(folder: str, samples: int) -> dict[str, list[float]]:
    """By format: our milliseconds for checked pairs, the library's for arrays, and the bytes."""
    import h5py
    import safetensors.numpy
    import scipy.io

    import uapjax as ux

    def hdf5(path: Path) -> list:
        with h5py.File(path) as file:
            return [file[key][:] for key in "xy"]

    x, found = np.random.default_rng(0).random((samples, 32, 32), np.float32), {}
    native = {"npz": lambda path: dict(np.load(path)), "h5": hdf5, "mat": scipy.io.loadmat}
    for suffix, read in native.items():
        ux.io.write(path := Path(folder, f"data.{suffix}"), {"x": x, "y": x})
        times = [milliseconds(lambda f=f, path=path: f(path), 0.2) for f in (ux.read, read)]
        found[f"reading .{suffix}"] = [*times, 2 * x.nbytes]
    ux.save(model := Path(folder, "model.uap"), ux.neurons.Dense(x.reshape(samples, -1)))
    sides = ux.load, safetensors.numpy.load_file
    found["loading a model"] = [*(milliseconds(lambda f=f: f(model), 0.2) for f in sides), x.nbytes]
    return found


def short_fits(data: Path, model: Path, cache: Path) -> Iterator[Row]:
    """With the commands' own compilation cache, which the first fit finds empty."""
    environment = os.environ | {"XDG_CACHE_HOME": str(cache)}
    environment.pop("JAX_ENABLE_COMPILATION_CACHE", None)
    fit = ["fit", data, "--model", "spectral", "--steps", "10", "--out", model]
    for name in ("first", "repeated"):
        began = time.perf_counter()
        command = [sys.executable, "-m", "uapjax", *fit]
        subprocess.run(command, check=True, capture_output=True, env=environment)
        yield Row(f"uapjax fit for ten steps, {name}", "s", time.perf_counter() - began, {})


def rows(options: Options) -> Iterator[Row]:
    def seconds(*arguments: object, python: str = sys.executable) -> float:
        command = [python, *map(str, arguments)]
        return milliseconds(lambda: subprocess.run(command, check=True, capture_output=True)) / 1e3

    yield Row("uapjax --help", "s", seconds("-m", "uapjax", "--help"), {}, target=0.3)
    with tempfile.TemporaryDirectory() as folder:
        data, model, out = (Path(folder, name) for name in ("a.npz", "model.uap", "out.npy"))
        process("uapjax", "generate", "darcy", "--samples", 40, "--resolution", 32, "--out", data)
        importing = seconds("-c", "import neuralop.models", python=peers_python())
        yield from short_fits(data, model, Path(folder, "cache"))
        ours = seconds("-m", "uapjax", "predict", model, data, "--out", out)
        yield Row("uapjax predict, 40 samples", "s", ours, {"importing neuraloperator": importing})
        yield Row("importing JAX", "s", seconds("-c", "import jax"), {})
        for samples in (100,) if options.quick else (100, 10_000):
            for name, (ours, native, size) in isolated(files, folder, samples)[1].items():
                name, moved = f"{name}, {size / 1e6:.2g} MB", 2e3 * size / ours
                yield Row(name, "ms", ours, {"its own library": native}, moved=moved)
