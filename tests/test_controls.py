"""Sizes, rates, config files and logs, and what a model file records of its fit."""

import hashlib
import json
import shlex
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import uapjax as ux
from uapjax import training
from uapjax._version import __version__

pytestmark = pytest.mark.filterwarnings("ignore:The model")  # a few steps learn little


@pytest.fixture
def files(run, heat):
    data = heat(40, 16)
    np.savez("a.npz", before=data.x, after=data.y)
    Path("fit.toml").write_text(
        'data = ["a.npz"]\ninput = "before"\ntarget = ["after"]\nmodel = "fno"\nwidth = 9\n'
        "depth = 2\nmodes = [3]\nlearning_rate = 1e-2\nseconds = 100\nbatch-size = 4\n",
        encoding="utf-8-sig",
    )


def entries(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


def test_inspect_prints_a_line_that_repeats_a_fit_from_a_config_file(run, files):
    printed = run("fit --config fit.toml --out m.uap --width 5 --steps 20 --log run.jsonl")
    first = ux.load("m.uap")
    assert "* fno" in printed
    assert first.network.lift.b.shape == (5,) and len(first.network.blocks) == 1
    assert first.network.last.A.first.basis.shape == (5,)  # a constant, and two sines and cosines
    assert entries("run.jsonl")[-1]["step"] == 20
    described = run("inspect m.uap")
    assert hashlib.sha256(Path("a.npz").read_bytes()).hexdigest() in described
    assert f"jax {jax.__version__}" in described
    Path("fit.toml").unlink()
    Path("m.uap").unlink()
    run(" ".join(shlex.split(described.splitlines()[-1])[1:]))
    assert eqx.tree_equal(ux.load("m.uap"), first)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("widht = 3", "unknown key 'widht'. Did you mean 'width'?"),
        ("[network]\nwidth = 3", "unknown key 'network'"),
        ("config = 'c.toml'", "unknown key 'config'"),
        ("width = 0", "bad value for 'width'"),
        ("width = 2.5", "bad value for 'width'"),
        ("width = true", "bad value for 'width'"),
        ("gaps = 'false'", "true or false"),
        ("batch_size = 2\nbatch-size = 3", "twice"),
        ("model = fno", "not a TOML file"),
    ],
)
def test_a_bad_config_file_is_refused_by_name(text, message, run):
    Path("c.toml").write_text(text, encoding="utf-8")
    error = run("fit a.npz --out m.uap --config c.toml", 1)
    assert "c.toml" in error and message in error


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--model pca-net --modes 4", "'pca-net' has no --modes"),
        ("--model kernel --width 4", "'kernel' has no --width"),
        ("--model linear --learning-rate 0.1", "no --learning-rate"),
        ("--model linear --log l.jsonl", "no --log"),
        ("--conditional --width 4", "'bochner' has no --width"),
        ("--modes 4x4", "--modes is like"),
        ("--learning-rate nan", "--learning-rate must be a positive"),
        ("--log a.npz", "must end in .jsonl"),
        ("--log notes.jsonl", "not a training log"),
    ],
)
def test_an_option_that_cannot_apply_is_refused_by_name(options, message, run, files):
    Path("notes.jsonl").write_text('{"step": "one"}\n', encoding="utf-8")
    assert message in run(f"fit a.npz --input before --target after --out m.uap {options}", 1)


def test_the_command_line_turns_off_a_flag_of_the_config_file(run, heat):
    np.savez("a.npz", x=heat(40, 16).x, y=heat(40, 16).y)
    Path("c.toml").write_text("dirichlet = true\nmodel = 'linear'", encoding="utf-8")
    assert "--dirichlet" in run("fit a.npz --out m.uap --config c.toml", 1)
    assert "* linear" in run("fit a.npz --out m.uap --config c.toml --no-dirichlet")


def test_help_has_headings(run):
    text = run("fit --help")
    assert text.index("Choose a model:") < text.index("--width") < text.index("Control training:")


def test_a_file_from_python_records_its_settings(run, tmp_path):
    ux.save("m.uap", ux.neurons.Identity(), settings={"note": "\x1b[2J", "data": "\x1b[2J"})
    assert ux.io.provenance("m.uap").settings["note"] == "\x1b[2J"
    assert "\x1b" not in run("inspect m.uap")
    with pytest.raises(ux.InputError, match="`settings` must hold only"):
        ux.save("m.uap", ux.neurons.Identity(), settings={"rate": jnp.ones(1)})
    assert ux.io.provenance(Path(__file__).parent / "files/version-1.uap") == ({}, {}, {})


def test_only_the_command_leaves_a_line_to_repeat_and_that_keeps_its_quotes(run):
    ux.save("m.uap", ux.neurons.Identity(), settings={"data": "a.npz", "rate": 0.1})
    assert "uapjax fit" not in run("inspect m.uap")
    ux.save("m.uap", ux.neurons.Identity(), settings={"command": "fit", "data": ["$(a)\t.npz"]})
    assert run("inspect m.uap").splitlines()[-1] == r"uapjax fit '$(a)\t.npz' --out m.uap"


def test_a_digest_takes_one_path_and_refuses_a_missing_one(in_a_new_folder):
    Path("a.npz").write_bytes(b"a")
    Path("b.npz").write_bytes(b"b")
    assert ux.io.data_digest("a.npz") == f"sha256:{hashlib.sha256(b'a').hexdigest()}"
    with pytest.raises(ux.InputError, match=r"c\.npz"):
        ux.io.data_digest(["c.npz"])


def bowl(**options):
    """Minimises w² from w = 1."""
    task = training.Task(
        jnp.ones(()),
        np.ones(4, np.float32),
        lambda w, batch: batch * w**2,
        lambda w: float(w**2),
        1.0,
        optimiser=training.soap(0.5, weight_decay=0.3),
    )
    return training.train(task, training.Options(**options))


def test_the_log_has_mean_losses_at_regular_steps():
    log = []
    bowl(steps=25, optimiser=optax.sgd(0.05), log=log.append, log_every=10)
    losses = 0.81 ** np.arange(26)  # each step multiplies w by 0.9
    expected = {10: losses[:10].mean(), 20: losses[10:20].mean(), 25: losses[20:25].mean()}
    assert {e["step"]: e["loss"] for e in log if "loss" in e} == pytest.approx(expected, rel=1e-4)
    checks = {e["step"]: e["validation"] for e in log if "validation" in e}
    assert {0, 25} < set(checks)
    assert checks == pytest.approx({step: losses[step] for step in checks}, rel=1e-4)


def test_a_short_log_ends_with_its_loss():
    log = []
    bowl(steps=3, optimiser=optax.sgd(0.05), log=log.append)
    assert [entry["step"] for entry in log if "loss" in entry] == [3]


def test_a_validation_loss_that_starts_as_nan_does_not_keep_the_untrained_model():
    def trained(validate):
        task = training.Task(
            jnp.ones(()), np.ones(4, np.float32), lambda w, b: b * w**2, validate, 1.0
        )
        return training.train(task, training.Options(steps=25, optimiser=optax.sgd(0.05))).model

    assert trained(lambda w: float(w**2) if w < 1 else np.nan) == pytest.approx(0.9**25, rel=1e-4)
    with pytest.raises(ux.InputError, match="not finite even before training"):
        trained(lambda w: np.nan)


def test_a_resumed_run_continues_its_log(tmp_path):
    def interrupt(record):
        if record.steps >= 15:
            raise KeyboardInterrupt

    options = {"steps": 25, "optimiser": optax.sgd(0.05), "log_every": 5}
    path, saving = tmp_path / "log.jsonl", {"folder": tmp_path / "run", "every": 1e-9}
    with pytest.raises(KeyboardInterrupt):
        bowl(log=path, checkpoints=training.Checkpoints(**saving), progress=interrupt, **options)
    bowl(log=path, checkpoints=training.Checkpoints(**saving, resume=True), **options)
    resumed = [(entry["step"], "loss" in entry) for entry in entries(path)]
    bowl(log=path, **options)
    assert resumed == [(entry["step"], "loss" in entry) for entry in entries(path)]


def test_a_learning_rate_keeps_the_rest_of_the_optimiser():
    whole = bowl(steps=25, optimiser=training.soap(0.02, weight_decay=0.3))
    assert bowl(steps=25, learning_rate=0.02).model == whole.model < 0.9


@pytest.mark.parametrize("rate", [0.01, optax.linear_schedule(0.02, 0.0, 8)])
def test_soap_is_adamw_on_vectors_in_a_plain_optax_loop(rate):
    def descend(optimiser):
        w = jnp.array([1.0, -2.0, 3.0])
        state, update = optimiser.init(w), jax.jit(optimiser.update)
        for _ in range(6):
            updates, state = update(2 * w, state, w)
            w = optax.apply_updates(w, updates)
        return w

    expected = descend(optax.adamw(rate, b2=0.99, weight_decay=0.1))
    np.testing.assert_allclose(descend(training.soap(rate)), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--model kernel --batch-size 4", "takes no --batch-size"),
        ("--model linear --bfloat16", "takes no --bfloat16"),
        ("--model fon --width 8", "Unknown model 'fon'"),
        ("--modes 0", "--modes is like 16"),
        ("--generative --model frechet --width 8", "'frechet' takes no --width"),
    ],
)
def test_an_option_that_would_be_ignored_or_misread_is_refused(options, message, run, heat):
    np.savez("data.npz", x=heat().x, y=heat().y)
    assert message in run(f"fit data.npz --out m.uap {options}", status=1)


def test_a_checkout_that_is_not_installed_saves_a_model(tmp_path, monkeypatch):
    monkeypatch.setattr("importlib.metadata.Distribution.discover", lambda **_: iter(()))
    ux.save(path := tmp_path / "model.uap", ux.neurons.Dense(np.eye(2, dtype="f4")))
    versions = ux.io.provenance(path).versions
    assert (versions["uapjax"], versions["jax"]) == (__version__, jax.__version__)
