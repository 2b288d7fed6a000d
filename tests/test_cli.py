import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import equinox as eqx
import numpy as np
import pytest

import uapjax as ux


@pytest.mark.long
def test_from_generate_to_predict(run):
    run("generate darcy --samples 60 --resolution 12 --out a.npz")
    run("generate darcy --samples 7 --resolution 23 --seed 1 --out b.npz")
    assert "(60, 12, 12), float32, from 3 to 12" in run("inspect a.npz")
    assert "2-D grid 12×12 closed, 1 channel" in run(
        "fit a.npz --out m.uap --steps 200 --model spectral"
    )
    assert "trained parameters" in run("inspect m.uap")
    run("predict m.uap b.npz --out p.npy")
    y, weights = np.load("b.npz")["y"], np.r_[0.5, np.ones(21), 0.5]
    squares = [u**2 @ weights @ weights for u in (np.load("p.npy") - y, y)]
    reported = json.loads(run("evaluate m.uap b.npz --json"))["relative_l2"]
    assert reported == pytest.approx(np.mean(np.sqrt(squares[0] / squares[1])), rel=1e-5)
    assert reported < 0.15
    run("predict m.uap b.npz --out q.npy --resolution 45,12")
    np.testing.assert_allclose(np.load("q.npy")[:, ::2], np.load("p.npy")[:, :, ::2], atol=1e-4)
    assert "limit" in run("predict m.uap b.npz --out q.npy --resolution 1000000", 1)
    assert "overwrite an input" in run("predict m.uap b.npz --out b.npz", 1)


@pytest.mark.long
def test_a_model_remembers_its_keys_and_layout(run, heat):
    for name, data in (("a.npz", heat()), ("b.npz", heat(5, 48, 1))):
        np.savez(name, before=data.x, after=np.stack([data.y, -data.y], axis=1))
    options = "--input before --target after --grid periodic --target-channels first"
    run(f"fit a.npz --out m.uap --steps 300 {options}")
    assert json.loads(run("evaluate m.uap b.npz --json"))["relative_l2"] < 0.05
    assert "(5, 2, 48)" in run("predict m.uap b.npz --out p.npy")


GOOD = np.ones((6, 8))


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ({"a": GOOD, "u": GOOD}, "", "no array 'x'. It holds 'a', 'u'"),
        ({"x": GOOD, "y": GOOD[:5]}, "", "6 samples but 'y' has 5"),
        ({"x": GOOD, "y": np.where(np.eye(6, 8, 2), np.inf, 1)}, "", "first at index (0, 2)"),
        ({"x": GOOD * np.nan, "y": GOOD}, "", "all NaN"),
        ({"x": np.where(np.eye(6)[:, None], np.nan, np.ones((6, 6, 6))), "y": GOOD}, "", "--gaps"),
        ({"x": GOOD[:1], "y": GOOD[:1]}, "", "more samples"),
        ({"x": GOOD, "y": GOOD}, "--grid left,left", "one per axis"),
        ({"x": GOOD, "y": GOOD}, "--seconds 0", "positive"),
        ({"x": GOOD, "y": GOOD}, "--history 2", "Only --model trajectory"),
        ({"x": GOOD, "y": GOOD}, "--generative --target y", "takes no --target"),
        ({"x": GOOD, "y": GOOD}, "--plot a.npz", "named twice"),
        ({"x": GOOD, "y": GOOD}, "--out missing/m.uap", "Cannot write"),
        ({"x": GOOD, "y": GOOD}, "--out a.npz", "overwrite an input"),
    ],
)
def test_bad_input_gets_one_message_and_spares_the_model(arrays, options, message, run, tmp_path):
    np.savez("a.npz", **arrays)
    old = (Path(__file__).parent / "files/format-1/vectors.uap").read_bytes()
    (tmp_path / "m.uap").write_bytes(old)
    printed = run(f"fit a.npz --out m.uap {options}", 1).strip()
    assert message in printed
    assert "\n" not in printed
    assert (tmp_path / "m.uap").read_bytes() == old


@pytest.mark.long
@pytest.mark.optimised
def test_demo(run, tmp_path):
    assert "test at 128×128" in run("demo --samples 40 --steps 200")
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.long
def test_help_needs_no_jax_and_importing_changes_no_setting():
    script = """
import sys, uapjax.cli
assert "jax" not in sys.modules
import jax
before = dict(jax.config.values)
from uapjax import *
assert all(jax.config.values[name] == value for name, value in before.items())
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.long
def test_curves_with_gaps_to_predictions_with_bands(run, heat, rng):
    data = heat(400)
    np.savez("a.npz", x=np.where(rng.random(data.x.shape) < 0.1, np.nan, data.x), y=data.y)
    printed = run("fit a.npz --out m.uap --grid periodic --model kernel --calibration 0.3")
    assert "of 12,800 values not observed" in printed
    assert "the mean" in printed
    assert "not observed" in run("predict m.uap a.npz --out p.npz --coverage 0.9")
    bands = np.load("p.npz")
    assert np.all((bands["lower"] < bands["y"]) & (bands["y"] < bands["upper"]))
    assert np.all((bands["lower"] <= data.y) & (data.y <= bands["upper"]), axis=1).mean() > 0.85
    assert "more samples" in run("predict m.uap a.npz --out p.npz --coverage 0.999", 1)


def test_labels_and_generated_options(run, heat):
    x = heat().x
    np.savez("a.npz", x=x, y=np.where(x[:, 0] > 0, "up", "down"))
    assert "one of 2 classes" in run("fit a.npz --out m.uap --model linear")
    assert json.loads(run("evaluate m.uap a.npz --json"))["accuracy"] > 0.9
    run("predict m.uap a.npz --out p.npy")
    assert set(np.load("p.npy")) == {"up", "down"}
    assert "a number" in run("generate options --samples 9 --resolution 10 --out b.npz")


def test_tables_from_inspect_to_predictions_with_ids(run, heat, tmp_path):
    def save(name, data):
        header = ";".join(["Name", *(f"{10 * t:g}" for t in data.domain.grid.points[:, 0]), "Fat"])
        rows = [";".join([f"s{i}", *map(str, x), str(x[0])]) for i, x in enumerate(data.x)]
        (tmp_path / name).write_text("\n".join([header, *rows]).replace(".", ","))

    save("a.csv", heat(60, 16))
    save("b.csv", held_out := heat(5, 32, 1))
    suggested = re.search("try: uapjax (.*)", run("inspect a.csv"))[1]
    assert "16 periodic" in run(f"{suggested} --grid periodic --model linear --plot fit.png")
    assert json.loads(run("evaluate model.uap b.csv --json"))["rmse"] < 0.02
    run("predict model.uap b.csv --out p.csv --plot p.png")
    header, *rows = (line.split(",") for line in (tmp_path / "p.csv").read_text().split())
    assert (header, [row[0] for row in rows]) == (["Name", "Fat"], ["s0", "s1", "s2", "s3", "s4"])
    np.testing.assert_allclose([float(row[1]) for row in rows], held_out.x[:, 0], atol=0.05)
    for name in ("p.npz", "p.mat", "p.h5"):
        run(f"predict model.uap b.csv --out {name} --limit 2")
        assert ux.io.DataFile(name)["Name"].tolist() == ["s0", "s1"]
    assert {"fit.png", "p.png"} <= {path.name for path in tmp_path.iterdir()}
    (tmp_path / "c.csv").write_text("Name,0,1,2\ns0,4,1,3\n")
    assert "the model's run from 0 to 9.375" in run("predict model.uap c.csv --out p.csv", 1)


def test_a_large_file_with_samples_last_is_predicted_in_parts(run, heat, monkeypatch):
    data = heat(60)
    np.save("x.npy", data.x.T.copy())
    np.save("y.npy", data.y.T.copy())
    run("fit x.npy y.npy --out m.uap --sample-axis last --stride 2 --grid periodic --model linear")
    monkeypatch.setattr("uapjax._host._stored.MOST_LOADED", 0)
    monkeypatch.setattr("uapjax._host._stored._PART", 20 * 16 * 4)
    assert json.loads(run("evaluate m.uap x.npy y.npy --json"))["relative_l2"] < 0.01
    assert "(16, 60)" in run("predict m.uap x.npy --out p.npy")
    np.testing.assert_allclose(np.load("p.npy"), data.y.T[::2], atol=0.02)


@pytest.mark.long
def test_trajectories(run, tmp_path):
    run("generate advection --samples 24 --resolution 16 --frames 5 --out a.npz")
    assert "--model trajectory" in run("fit a.npz --out m.uap", 1)
    assert "16 periodic" in run("fit a.npz --out m.uap --model trajectory --steps 150")
    errors = json.loads(run("evaluate m.uap a.npz --json --plot e.png"))
    assert errors["relative_l2"] < errors["persistence"] / 2
    np.save("start.npy", (x := np.load("a.npz")["x"])[:, 0])
    assert "(24, 4, 16)" in run("predict m.uap start.npy --out p.npy --rollout 4")
    squares = [(u**2).sum(axis=(1, 2)) for u in (np.load("p.npy") - x[:, 1:], x[:, 1:])]
    assert np.sqrt(squares[0] / squares[1]).mean() == pytest.approx(errors["relative_l2"], rel=1e-3)
    run("predict m.uap a.npz --out q.npy --rollout 4 --resolution 32")
    np.testing.assert_allclose(np.load("q.npy")[..., ::2], np.load("p.npy"), atol=1e-4)
    assert "steps by 0.05" in run("evaluate m.uap a.npz --stride 2,1", 1)
    assert "limit" in run(f"predict m.uap a.npz --out q.npy --rollout {10**15}", 1)
    assert not (tmp_path / "m.uap.checkpoint").exists()


@pytest.mark.long
def test_an_interrupted_fit_resumes_to_the_same_model(run, heat, monkeypatch, tmp_path):
    def interrupt(bar, record):
        if 0 < record.steps < 200:
            signal.raise_signal(signal.SIGTERM)

    data, line = heat(40, 8), "fit a.npz --model frechet --steps 200 --out"
    np.savez("a.npz", x=data.x, y=data.y)
    run(f"{line} whole.uap")
    with monkeypatch.context() as patch:
        patch.setattr(ux.training.ProgressBar, "__call__", interrupt)
        assert "--resume" in run(f"{line} m.uap", 128 + signal.SIGTERM)
    assert "--resume" in run(f"{line} m.uap", 1)
    run(f"{line} m.uap --resume")
    assert eqx.tree_equal(ux.load("m.uap"), ux.load("whole.uap"))
    assert not (tmp_path / "m.uap.checkpoint").exists()


def test_only_the_first_process_prints_and_writes(run, heat, monkeypatch, tmp_path):
    joined, data = [], heat(20, 8)
    np.savez("a.npz", x=data.x, y=data.y)
    monkeypatch.setattr("jax.distributed.initialize", lambda: joined.append(True))
    monkeypatch.setattr("jax.process_index", lambda: len(joined))
    assert run("fit a.npz --out m.uap --model linear --distributed") == ""
    assert [path.name for path in tmp_path.iterdir()] == ["a.npz"]


def test_a_refusal_from_inside_a_compiled_preset_is_one_line(run):
    np.savez("d.npz", **dict(zip("xy", np.random.default_rng(0).random((2, 20, 8)), strict=True)))
    assert len(run("fit d.npz --model mesh --out m.uap", 1).strip().splitlines()) == 1


def test_output_in_a_narrow_encoding_is_no_error(heat, tmp_path):
    pairs = heat(40, 8)
    np.savez(tmp_path / "a.npz", x=pairs.x, y=pairs.y)
    line = "-m uapjax fit a.npz --model linear --out m.uap"
    command = [sys.executable, *line.split()]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    printed = subprocess.check_output(command, cwd=tmp_path, env=environment, timeout=240)
    assert b"wrote m.uap" in printed
