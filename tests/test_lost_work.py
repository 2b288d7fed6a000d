"""Nothing that took time to make is lost to a failed write, a second run, an output or a signal."""

import errno
import functools
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import safetensors.numpy

import uapjax as ux
from uapjax.training import Checkpoints, Task, train

FIT = "fit a.npz --model pca-net --steps 20 --out"
pytestmark = pytest.mark.filterwarnings("ignore:The model")  # so few steps learn little


@pytest.fixture
def data(heat, run, tmp_path, monkeypatch):
    """Pairs, which are also in `a.npz`; `x.npy` has their inputs."""
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")
    pairs = heat(40, 8)
    np.savez("a.npz", x=pairs.x, y=pairs.y)
    np.save("x.npy", pairs.x)
    return pairs


def line_fit(checkpoints, progress=None, samples=None):
    """The smallest of runs."""
    samples = np.linspace(1, 2, 200, dtype="f4") if samples is None else samples
    task = Task(jnp.zeros(()), samples, lambda w, x: (w - x) ** 2, lambda w: (w - 1.5) ** 2, 9.0)
    options = {"optimiser": optax.sgd(0.1), "checkpoints": checkpoints, "progress": progress}
    return train(task, ux.training.Options(steps=20, **options))


def interrupt(record):
    signal.raise_signal(signal.SIGINT)


def python(code, **options):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, capture_output=True, text=True, timeout=240, **options)


def command(line, before="", **options):
    """The command as a process, after some code that stands for bad luck."""
    start = f"import os, signal, sys, uapjax as ux\nsys.argv[1:] = {line.split()}\n"
    start += "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    return python(f"{start}{before}\nfrom uapjax.cli import script\nscript()", **options)


# A finished run


@pytest.fixture
def full_disk(monkeypatch, tmp_path):
    """No model can be written in the current folder, until the returned list is emptied."""
    full, write = [tmp_path], Path.write_bytes

    def write_bytes(path, content):
        if path.parent.parent in full:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", write_bytes)
    return full


@pytest.mark.long
def test_a_finished_run_survives_a_failed_write(data, run, full_disk, monkeypatch):
    message = run(f"{FIT} m.uap", 1)
    assert "No space left" in message and "--resume" in message
    rescued = ux.load(re.search("safe in (.*); move", message)[1])
    full_disk.clear()
    run(f"{FIT} whole.uap")
    monkeypatch.setattr("uapjax.training._loop._blocks.Runner.advance", None)  # no more steps
    run(f"{FIT} m.uap --resume")
    assert eqx.tree_equal(ux.load("m.uap"), ux.load("whole.uap"), rescued)
    assert not list(Path().glob("*.checkpoint"))


def test_a_closed_form_survives_it_too(data, run, full_disk):
    message = run("fit a.npz --model linear --out m.uap", 1)
    rescued = ux.load(re.search("safe in (.*); move", message)[1])
    np.testing.assert_allclose(rescued.predict(data.x), data.y, atol=1e-3)


def test_a_named_folder_keeps_a_finished_run(tmp_path):
    whole = line_fit(Checkpoints(tmp_path / "run"))
    steps = []
    again = line_fit(checkpoints := Checkpoints(tmp_path / "run", resume=True), steps.append)
    assert again.model == whole.model and again.steps == 20 and not steps
    checkpoints.remove()
    assert not list(tmp_path.iterdir())


def test_sigterm_between_training_and_writing_keeps_the_run(tmp_path):
    checkpoints = Checkpoints(tmp_path / "run")
    with pytest.raises(SystemExit, match="--resume"), checkpoints.guard():
        line_fit(checkpoints)
        signal.raise_signal(signal.SIGTERM)
    assert (tmp_path / "run/20").is_dir()
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


# Two runs


@pytest.mark.parametrize("resume", [False, True])
def test_a_folder_serves_one_run_at_a_time(resume, tmp_path):
    second, refused = Checkpoints(tmp_path / "run", resume=resume), []

    def start_another(record):
        if not refused:
            with pytest.raises(ux.InputError, match="Another run is using") as error:
                line_fit(second)
            refused.append(error)

    line_fit(Checkpoints(tmp_path / "run"), start_another)
    assert refused


def test_a_run_that_came_and_went_in_between_is_noticed(tmp_path):
    first, second = Checkpoints(tmp_path / "run"), Checkpoints(tmp_path / "run")
    with pytest.raises(KeyboardInterrupt):
        line_fit(first, interrupt)
    with pytest.raises(ux.InputError, match="holds an earlier run"):
        line_fit(second)


def test_a_run_in_progress_is_not_removed(tmp_path):
    checkpoints = Checkpoints(tmp_path / "run", every=1e-9)

    def remove(record):
        if record.progress > 0.3:
            checkpoints.remove()

    with pytest.raises(ux.InputError, match="Another run"):
        line_fit(checkpoints, remove)


# Changed data


def nudged(array, index):
    array = array.copy()
    array[index] = np.nextafter(array[index], np.inf)
    return array


def test_a_resumed_task_notices_the_last_bit_of_any_sample(tmp_path):
    samples = np.linspace(1, 2, 200, dtype="f4")
    with pytest.raises(KeyboardInterrupt):
        line_fit(Checkpoints(tmp_path), interrupt, samples)
    for index in (0, 77, 199):
        with pytest.raises(ux.InputError, match="in its data"):
            line_fit(Checkpoints(tmp_path, resume=True), None, nudged(samples, index))
    stored = ux.spaces.Stored(samples.__getitem__, len(samples))
    assert line_fit(Checkpoints(tmp_path, resume=True), None, stored).steps == 20


@pytest.mark.long
@pytest.mark.parametrize("kind", ["pairs", "trajectories", "parameters", "law", "physics"])
def test_every_fit_notices_one_changed_value(kind, rng, tmp_path):
    x = rng.normal(size=(90, 6, 8)).astype("f4")
    small = functools.partial(ux.models.fno, width=2, depth=2, modes=2)
    residual = lambda f, u, grid: u - f
    learn = {
        "pairs": lambda x: functools.partial(ux.fit, ux.Pairs(x[:, 4], x[:, 5], "periodic")),
        "trajectories": lambda x: functools.partial(ux.dynamics.fit, x),
        "parameters": lambda u: functools.partial(ux.dynamics.fit, x, parameters=u[:, 5, 3]),
        "law": lambda x: functools.partial(ux.diffusion.fit, x[:, 5]),
        "physics": lambda u: functools.partial(
            ux.physics.fit, residual, u[:, 5], data=ux.Pairs(x[:9, 0], x[:9, 0], "periodic")
        ),
    }[kind]
    options = {"model": small, "steps": 20, "optimiser": optax.sgd(1e-3)}
    with pytest.raises(KeyboardInterrupt):
        learn(x)(checkpoints=Checkpoints(tmp_path), progress=interrupt, **options)
    with pytest.raises(ux.InputError, match="in its data"):
        learn(nudged(x, (41, 5, 3)))(checkpoints=Checkpoints(tmp_path, resume=True), **options)


def test_any_damage_to_a_checkpoint_gives_one_quiet_refusal(tmp_path, capfd):
    with pytest.raises(KeyboardInterrupt):
        line_fit(Checkpoints(tmp_path), interrupt)
    largest = max(tmp_path.rglob("ocdbt*/d/*"), key=lambda path: path.stat().st_size)
    for file in (largest, *tmp_path.glob("*/manifest.ocdbt")):
        os.truncate(file, file.stat().st_size // 2)
    with pytest.raises(ux.InputError, match="damaged"):
        line_fit(Checkpoints(tmp_path, resume=True))
    assert "Traceback" not in capfd.readouterr().err


# Outputs


def test_results_never_replace_training_data_or_a_model(data, run):
    np.save("y.npy", data.y)
    np.save("new.npy", data.x[:3])
    run("fit a.npz --model linear --out m.uap")
    run("fit x.npy y.npy --model linear --out other.uap")
    Path("a.npz").rename("renamed.npz")
    Path("model.npz").write_bytes(Path("m.uap").read_bytes())
    np.savez("test.npz", x=data.x[:5], y=data.y[:5])
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for out, why in {
        "renamed.npz": "training data of m.uap",
        "y.npy": "training data of other.uap",
        "test.npz": "holds inputs and targets",
        "model.npz": "is a model",
    }.items():
        assert why in run(f"predict m.uap new.npy --out {out}", 1)
    assert "training data" in run("generate options --samples 4 --out renamed.npz", 1)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
    for out in ("p.npz", "p.npy", "p.h5") * 2:  # results replace results
        run(f"predict m.uap new.npy --out {out}")


def test_training_data_may_be_generated_again_as_it_was(run):
    run(line := "generate options --samples 30 --resolution 8 --out g.npz")
    run("fit g.npz --model linear --out m.uap")
    run(line)
    assert "training data" in run(f"{line} --seed 1", 1)


@pytest.mark.parametrize("name", ["thesis.tex", "notes.uap", "picture.uap", "weights.safetensors"])
def test_a_model_replaces_only_a_model(name, data, run):
    content = safetensors.numpy.save({"w": np.ones(3)}) if "weights" in name else b"my work"
    content = b"%PDF-1.7" if "picture" in name else content
    Path(name).write_bytes(content)
    assert "not a uapjax model" in run(f"{FIT} {name}", 1)
    with pytest.raises(ux.InputError, match="not a uapjax model"):
        ux.save(name, jnp.ones(2))
    assert Path(name).read_bytes() == content
    Path(name).write_bytes(b"")  # as `tempfile` makes one
    ux.save(name, jnp.ones(2))
    Path(name).write_bytes(Path(name).read_bytes()[:-3])
    Path(name).chmod(0o600)
    ux.save(name, jnp.ones(3))
    assert ux.load(name).shape == (3,) and Path(name).stat().st_mode & 0o777 == 0o600


def test_nothing_replaces_a_read_only_file(data, run):
    run("fit a.npz --model linear --out m.uap")
    run("predict m.uap x.npy --out p.npy")
    for name in ("m.uap", "p.npy", "p.png"):
        Path(name).touch()
        Path(name).chmod(0o444)
    for line in ("fit a.npz --out m.uap", "predict m.uap x.npy --out p.npy", "demo --out p.png"):
        assert "read-only" in run(line, 1)


# Signals


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_during_a_write_leaves_the_old_file_and_nothing_else(number, tmp_path):
    def rows(which):
        if len(which) > 1:
            os.kill(os.getpid(), number)
        return np.ones((len(which), 3))

    np.save(path := tmp_path / "p.npy", 7)
    with pytest.raises(SystemExit if number == signal.SIGTERM else KeyboardInterrupt):
        ux.io.write(path, {"y": ux.spaces.Stored(rows, 9)})
    assert list(tmp_path.iterdir()) == [path] and np.load(path) == 7


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_a_read_that_is_stuck_in_c(number, tmp_path):
    """`ctypes.PyDLL` keeps the interpreter to itself, as a parser does."""
    stuck = f"""
import ctypes, subprocess
def read(*arguments, **options):
    subprocess.Popen(["sh", "-c", f"kill -{int(number)} {{os.getpid()}}"])
    while True:
        try:
            ctypes.PyDLL(None).sleep(1)
        except BaseException:
            os._exit(7)  # only a call that returned could be interrupted so
ux.read = read
"""
    assert command(f"{FIT} m.uap", stuck, cwd=tmp_path).returncode == -number
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("early", [True, False])
def test_sigterm_is_not_lost_to_jax_distributed(early, tmp_path):
    """The signal comes before `fit` is called, or while it builds the model."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    code = f"""
import os, signal, jax, numpy as np
jax.distributed.initialize(
    {address!r}, 1, 0, cluster_detection_method="deactivate", coordinator_bind_address={address!r}
)
if {early}:
    os.kill(os.getpid(), signal.SIGTERM)
import uapjax as ux
def build(data, key):
    if not {early}:
        os.kill(os.getpid(), signal.SIGTERM)
    return ux.models.pca_net(data, key=key, width=2, depth=1)
x = np.random.default_rng(0).normal(size=(40, 8))
ux.fit(ux.Pairs(x, x), build, seconds=200, checkpoints=None)
"""
    assert python(code, cwd=tmp_path).returncode == (143 if early else -signal.SIGTERM)
