"""What is not stated is found or refused: periodic axes, precision and remembered options."""

import functools
import json
from pathlib import Path

import h5py
import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import uapjax as ux

pytestmark = pytest.mark.filterwarnings("ignore:The model is")
SMALL = functools.partial(ux.models.fno, width=4, depth=2, modes=3)
QUICK = {"steps": 2, "checkpoints": None}


def series(wave, t, count=60, seed=0, terms=5):
    """Random sums of `wave(k, t)`."""
    k = np.arange(1, terms + 1)[:, None]
    return np.random.default_rng(seed).normal(size=(count, terms)) @ (wave(k, t[None]) / k)


def periodic(size, count=60, seed=0):
    t = np.arange(size) / size
    x = series(lambda k, t: np.sin(2 * np.pi * k * t + k), t, count, seed)
    return x, np.roll(x, size // 4, axis=1)


def layouts(*arrays, **options):
    return [axis.layout for axis in ux.Pairs(*arrays, **options).codomain.grid.axes]


@pytest.mark.long
@given(st.sampled_from([24, 32, 100, 512]), st.integers(0, 999), st.sampled_from([0, 0.01]))
def test_periodic_curves_are_told_from_others(size, seed, noise):
    left, closed = np.arange(size) / size, np.linspace(0, 1, size)
    centred, rng = left + 0.5 / size, np.random.default_rng(seed)
    turning = lambda k, t: np.sin(2 * np.pi * k * t + k)
    for wave, t, layout in (
        (turning, left, "periodic"),
        (turning, centred, "periodic"),
        (lambda k, t: np.cos(np.pi * k * t), left, "closed"),
        (lambda k, t: np.sin(np.pi * k * t), left, "closed"),
        (lambda k, t: np.sin(np.pi * k * t), centred, "closed"),
        (lambda k, t: np.sin(2 * np.pi * k * t), left, "closed"),
        (lambda k, t: np.exp(-((10 * t - 2 - k) ** 2)), left, "closed"),
    ):
        x = series(wave, t, seed=seed) + noise * rng.normal(size=(60, size))
        assert layouts(x, x) == [layout]
    assert layouts(*[series(turning, closed, seed=seed)] * 2) == ["closed"]
    assert layouts(*[rng.normal(size=(60, size))] * 2) == ["closed"]


def test_steps_that_all_samples_share_hide_no_jump(rng):
    drift = rng.normal(size=(60, 1)) * np.linspace(0, 1, 32)
    x = periodic(32)[0] + drift + 4 * np.sin(np.arange(32) * np.pi / 4 + 1)
    assert layouts(x, x) == ["closed"]


@pytest.mark.long
def test_many_files_of_different_lengths_are_periodic(run):
    Path("runs").mkdir()
    for i, first in enumerate(periodic(32, count=6)[0]):
        np.savez(f"runs/{i}.npz", x=[[np.roll(first, t) for t in range(4 + i)]])
    assert "32 periodic" in run("fit runs --model trajectory --steps 1 --out m.uap")


def test_each_axis_is_judged_by_all_the_quantities():
    x, y = periodic(32)
    growing = np.linspace(1, 3, 12)[None, :, None] * y[:, None]
    assert layouts(x, growing) == ["closed", "periodic"]
    assert layouts(x, y.cumsum(axis=1) ** 2) == ["closed"]
    assert layouts(x, y, "closed") == ["closed"]
    with_coordinate = np.stack([x, np.broadcast_to(np.arange(32), x.shape)], axis=-1)
    assert layouts(with_coordinate, y, input_channels="last") == ["periodic"]
    assert layouts(x, np.where(np.random.default_rng(0).random(y.shape) < 0.2, np.nan, y)) == [
        "periodic"
    ]


@pytest.mark.parametrize(
    ("files", "options", "expected"),
    [
        (["darcy/darcy_train_16.pt"], {}, "16×16 closed"),
        (["burgers/burgers_train_16.pt"], {}, "17×16 closed,periodic"),
        (["adelaide/temperature.csv", "adelaide/demand.csv"], {}, "48 closed"),
    ],
)
def test_the_layouts_of_public_data(files, options, expected, public_data):
    assert (
        str(ux.read(*(public_data / file for file in files), **options).codomain.grid) == expected
    )


def test_periodic_data_is_right_at_another_resolution():
    model, (x, y) = ux.fit(ux.Pairs(*periodic(32)), "linear").model, periodic(128, seed=1)
    np.testing.assert_allclose(model.predict(x), y, atol=1e-3)
    assert ux.evaluate(model, ux.Pairs(x[:2], y[:2])).relative_l2 < 1e-3
    closed = ux.fit(ux.Pairs(*periodic(32), "closed"), "linear").model
    assert ux.evaluate(closed, ux.Pairs(*periodic(32, seed=1))).relative_l2 < 1e-3


def test_a_periodic_file_keeps_its_coordinates(run):
    for name, size in (("d.npz", 48), ("fine.npz", 96)):
        x, y = periodic(size, seed=size)
        np.savez(name, x=x, y=y, t=2 + 3 * np.arange(size) / size)
    assert ux.read("d.npz", coordinates="t").domain.grid == ux.Grid(
        48, layout="periodic", bounds=(2, 5)
    )
    run("fit d.npz --coordinates t --model linear --out m.uap")
    assert json.loads(run("evaluate m.uap fine.npz --json"))["relative_l2"] < 1e-3
    fine = ux.read("fine.npz", coordinates="t")
    assert ux.evaluate(ux.load("m.uap"), fine).relative_l2 < 1e-3


@pytest.mark.long
def test_periodic_trajectories_and_laws(run):
    u = np.stack(periodic(32), axis=1)
    assert ux.dynamics.fit(u, SMALL, **QUICK).model.space.grid.axes[0].periodic
    assert ux.diffusion.fit(u[:, 0], SMALL, **QUICK).model.space.grid.axes[0].periodic
    np.save("u.npy", u)
    assert "32 periodic" in run("fit u.npy --model trajectory --steps 2 --out m.uap")


@pytest.mark.parametrize("offsets", [(1.7e9, 0), (0, 1.7e9)])
def test_a_float64_offset_survives_or_is_refused(offsets):
    (x, y), (new, truth) = periodic(16), periodic(16, seed=1)
    model = ux.fit(ux.Pairs(x + offsets[0], y + offsets[1]), "linear").model
    new, truth = new[0] + offsets[0], truth[0] + offsets[1]
    np.testing.assert_allclose(model(new), truth, rtol=0, atol=1e-3)
    with pytest.raises(ux.InputError, match="Float32 cannot resolve"):
        jax.jit(model)(new)
    with jax.enable_x64():
        np.testing.assert_allclose(jax.jit(model)(new), truth, rtol=0, atol=1e-3)
    if offsets[0]:
        with pytest.raises(ux.InputError, match="Float32 cannot resolve"):
            model.predict(new[None].astype(np.float32))


@pytest.mark.long
def test_a_stepper_keeps_a_float64_offset_or_refuses():
    u = np.stack(periodic(16), axis=1) + 1.7e9
    stepper = ux.dynamics.fit(u, SMALL, **QUICK).model
    expected = stepper.rollout(u[:1, 0], 1)[0, 0]
    np.testing.assert_allclose(stepper(u[0, 0]), expected, rtol=0, atol=1e-4)
    with pytest.raises(ux.InputError, match="Float32 cannot resolve"):
        jax.jit(stepper)(u[0, 0])
    with jax.enable_x64():
        np.testing.assert_allclose(jax.jit(stepper)(u[0, 0]), expected, rtol=0, atol=1e-4)


def test_remembered_options_spare_a_file_in_the_models_shape(run):
    (x, y), (new, truth) = periodic(64), periodic(64, count=7, seed=1)
    np.savez("d.npz", x=x.T, y=y.T)
    run("fit d.npz --sample-axis last --stride 2 --model linear --out m.uap")
    for form in (new.T, new, new.T[::2], new[:, ::2]):
        np.save("new.npy", form)
        run("predict m.uap new.npy --out p.npy")
        np.testing.assert_allclose(np.load("p.npy").T, truth[:, ::2], atol=1e-3)
    run("predict m.uap new.npy --sample-axis first --stride 2 --out p.npy")
    assert np.load("p.npy").shape == (16, 7)


def test_a_remembered_time_axis_spares_trajectories_in_order(tmp_path):
    u = np.stack([periodic(16, seed=seed)[0] for seed in range(3)], axis=1)
    for name, array in (("last.h5", np.moveaxis(u, 1, -1)), ("ordered.h5", u)):
        with h5py.File(tmp_path / name, "w") as file:
            file["x"] = array
    like = ux.io.read_functions(tmp_path / "last.h5", trajectories=True, time_axis=-1).space
    for name in ("last.h5", "ordered.h5"):
        found = ux.io.read_functions(tmp_path / name, trajectories=True, like=like)
        np.testing.assert_array_equal(found.values, u)
