"""Lists, folders and patterns of files as one data set."""

import json
import os
import pickle
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import uapjax as ux
from uapjax.dynamics._frames import holes_in
from uapjax.dynamics._windows import Split, Timeline
from uapjax.io import list_files, read_functions, read_inputs
from uapjax.spaces import Stored


def save_hdf5(path, arrays, **options):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array, **(options if np.ndim(array) else {}))


def labelled(arrays):
    return xr.Dataset({k: (("run", "s")[: np.ndim(u)], u) for k, u in arrays.items()})


WRITERS = {
    "a.npz": lambda path, arrays: np.savez(path, **arrays),
    "fortran.npz": lambda path, d: np.savez(path, **{k: u.copy("F") for k, u in d.items()}),
    "packed.npz": lambda path, arrays: np.savez_compressed(path, **arrays),
    "a.h5": save_hdf5,
    "swapped.h5": lambda path, d: save_hdf5(path, {k: u.astype(">f8") for k, u in d.items()}),
    "packed.h5": lambda path, arrays: save_hdf5(path, arrays, compression="gzip"),
    "a.mat": scipy.io.savemat,
    "a.nc": lambda path, arrays: labelled(arrays).to_netcdf(path, engine="h5netcdf"),
    "a.zarr": lambda path, d: labelled(d).to_zarr(path, zarr_format=2, consolidated=False),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("runs").mkdir()


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr("uapjax._host._stored.MOST_LOADED", 2**14)
    monkeypatch.setattr("uapjax.io._handles._MOST_OPEN", 4)


def curves(count, size=16, seed=0):
    """The same periodic functions at any size."""
    t, c = np.arange(size) / size, np.random.default_rng(seed).normal(size=(count, 2))
    return c @ [np.sin(2 * np.pi * t), np.cos(2 * np.pi * t)]


def save_runs(counts=(20, 5, 15), size=16, write=WRITERS["a.npz"], suffix=".npz"):
    x = curves(sum(counts), size)
    for i, part in enumerate(np.split(x, np.cumsum(counts)[:-1])):
        write(f"runs/run{5 * i}{suffix}", {"x": part, "y": 2 * part})
    return x


@pytest.mark.parametrize(
    "source",
    ["runs", "runs/*.npz", "**/run*", ["runs/run10.npz", "runs/run5.npz", "runs", "runs/run0.npz"]],
)
def test_files_are_joined_in_natural_order(source):
    x = save_runs()
    Path("runs/README.txt").write_text("Three runs.")
    Path("runs/._run0.npz").write_text("left by macOS")
    data = ux.read(source)
    assert_array_equal(data.x, x)
    assert_array_equal(data.y, 2 * x)
    assert_array_equal(ux.read(source, limit=22, stride=2).y, 2 * x[:22, ::2])
    ids = read_functions(source, limit=22).ids
    assert [*zip(ids["file"], ids["index"], strict=True)][19:21] == [("run0", 19), ("run5", 0)]


@pytest.mark.parametrize("name", WRITERS)
def test_a_large_set_stays_on_disk_with_few_files_open(name, little_memory, rng):
    x = save_runs([3, 4] * 10, 256, WRITERS[name], Path(name).suffix)
    opened = lambda: len(os.listdir("/dev/fd"))  # noqa: PTH208
    before, data = opened(), ux.read("runs")
    assert isinstance(data.x, Stored)
    rows = rng.integers(len(x), size=200)
    assert_array_equal(data.x[rows], x[rows])
    assert_array_equal(data.y[:], 2 * x)
    assert opened() - before < 10


def test_a_file_that_changes_while_in_use_is_refused(little_memory):
    save_runs([3] * 12, 256)
    data = ux.read("runs")
    np.savez("runs/run40.npz", x=np.ones((4, 256)), y=np.ones((4, 256)))
    with pytest.raises(ux.InputError, match=r"run40\.npz changed"):
        data.x[:]


def test_damage_within_a_stored_array_is_noticed():
    np.savez("d.npz", x=curves(100), y=curves(100))
    content = bytearray(Path("d.npz").read_bytes())
    content[5000] ^= 1
    Path("d.npz").write_bytes(content)
    with pytest.raises(ux.InputError, match="damaged"):
        ux.read("d.npz")


def test_two_files_are_paired_only_if_they_do_not_each_hold_both_sides(run):
    x = save_runs((20, 20))
    assert_array_equal(ux.read("runs/run5.npz", "runs/run0.npz").y, 2 * x)
    assert "40 samples" in run("fit runs/run0.npz runs/run5.npz --model linear --out m.uap")
    errors = json.loads(run("evaluate m.uap runs/run0.npz runs/run5.npz --json"))
    assert errors["samples"] == 40
    assert errors["relative_l2"] < 1e-3
    np.savez("targets.npz", y=3 * x[:20])
    assert_array_equal(ux.read("runs/run0.npz", "targets.npz").y, 3 * x[:20])
    assert_array_equal(ux.read("runs/run0.npz", "runs/run5.npz", input="x", target="x").y, x[20:])


def test_two_tables_that_each_hold_both_sides_are_joined():
    x = curves(12)
    frame = pd.DataFrame(x, columns=np.arange(16)).assign(top=x.max(axis=1))
    frame[:6].to_csv("a.csv", index=False)
    frame[6:].to_csv("b.csv", index=False)
    data = ux.read("a.csv", "b.csv", target="top")
    assert_allclose(data.x, x)
    assert_allclose(data.y, x.max(axis=1))


def test_inputs_and_targets_in_two_sets_go_by_name():
    x = curves(12)
    for i in range(12):
        np.save(f"runs/x_{i}.npy", x[i])
        np.save(f"runs/y_{i:03}.npy", 2 * x[i])
    data = ux.read("runs/x_*", "runs/y_*")
    assert_array_equal(data.x, x)
    assert_array_equal(data.y, 2 * x)
    ux.io.write("copy.csv", {"y": data.y}, data.codomain)
    assert pd.read_csv("copy.csv").shape[0] == 12
    table = pd.DataFrame({"id": [f"x_{i}" for i in range(12)], "top": x.max(axis=1)})
    table[::-1].to_csv("top.csv", index=False)
    data = ux.read("runs/x_*", "top.csv", target="top", sample_axis="none,first", limit=5)
    assert_allclose(data.y, x[:5].max(axis=1))
    Path("runs/y_004.npy").rename("runs/y_012.npy")
    with pytest.raises(ux.InputError, match="in only one"):
        ux.read("runs/x_*", "runs/y_*")


@pytest.mark.parametrize("name", ["a.npz", "a.h5", "a.mat"])
def test_a_file_for_each_sample(name, run, rng):
    s, suffix = np.linspace(0, 1, 12), Path(name).suffix
    p = rng.uniform([1e5, 1e-4, 0], [2e5, 1e-3, 1], (30, 3))
    u = p[:, :1, None] / 1e5 * s[:, None] + 1e3 * p[:, 1:2, None] * s[:10] + p[:, 2:, None]
    for i in range(30):
        WRITERS[name](f"runs/{i}{suffix}", {"p": p[i], "u": u[i], "top": u[i].max()})
    data = ux.read("runs", input="p", target="u,top", stride=2)
    assert_array_equal(data.x, p)
    assert_array_equal(data.y["u"], u[:, ::2, ::2])
    assert_array_equal(data.y["top"], u.max(axis=(1, 2)))
    assert data.domain.grid.ndim == 0
    run("fit runs --input p --target u --model linear --out m.uap")
    run("predict m.uap runs --out p.npz")
    assert_allclose(np.load("p.npz")["u"], u, atol=1e-3)
    assert_array_equal(np.load("p.npz")["file"], np.arange(30).astype(str))
    run("predict m.uap runs --out p.csv")
    assert len(pd.read_csv("p.csv")) == u.size
    np.savez("stacked.npz", p=p, u=u)
    for source, count in (("stacked.npz", 30), (f"runs/7{suffix}", 1)):
        errors = json.loads(run(f"evaluate m.uap {source} --json"))
        assert (errors["samples"], errors["relative_l2"] < 1e-3) == (count, True)


def test_a_table_for_each_sample(run):
    x = curves(20)
    for i, a in enumerate(x):
        columns = {"s": np.arange(16) / 16, "a": a, "nu": i, "u": 2 * a}
        pd.DataFrame(columns).to_csv(f"runs/{i}.csv", index=False)
    line = "fit runs --input a,nu --target u --model linear --out m.uap"
    assert "change smoothly" in run(line.replace(",nu", ""), 1)
    assert "--coordinates" in run(f"{line} --sample-axis none", 1)
    assert "20 files, from runs/0.csv" in run(f"{line} --sample-axis none --coordinates s")
    run("predict m.uap runs --out results")
    assert_allclose(pd.read_csv("results/7.csv")["u"], 2 * x[7], atol=1e-4)


def test_smooth_fields_are_one_sample_if_square_and_otherwise_in_doubt():
    u = curves(6)[:, :, None] * curves(6, seed=1)[:, None]
    for i in range(6):
        np.savez(f"runs/{i}.npz", x=u[i], y=-u[i], oblong=u[i, :, :12], other=u[i, :, 4:])
    assert_array_equal(ux.read("runs").y, -u)
    with pytest.raises(ux.InputError, match="--sample-axis none"):
        ux.read("runs", input="oblong", target="other")
    assert len(ux.read("runs", input="oblong", target="other", sample_axis="none")) == 6
    assert len(ux.read("runs", input="oblong", target="other", sample_axis="first")) == 96


def test_a_number_of_a_whole_file_is_that_of_each_sample():
    x = curves(12)
    for i in range(3):
        np.savez(f"runs/{i}.npz", a=x[4 * i : 4 * i + 4], nu=i + 1.0, u=x[4 * i : 4 * i + 4])
    assert_array_equal(ux.read("runs", input="nu,a", target="u").x["nu"], np.repeat([1, 2, 3], 4))


@pytest.mark.parametrize("sizes", [(16, 16, 24), (8, 16, 16), (48, 16, 12, 16)])
def test_other_resolutions_are_brought_to_the_usual_one(sizes):
    for i, size in enumerate(sizes):
        x = curves(5, size, seed=i)
        np.savez(f"runs/{i}.npz", x=x, y=x.max(axis=1), s=np.arange(size) / size * 3)
    with pytest.warns(UserWarning, match="interpolated onto the 16 periodic grid"):
        data = ux.read("runs", grid="periodic", coordinates="s")
    assert data.domain.grid == ux.Grid(16, layout="periodic", bounds=(0, 3))
    expected = np.concatenate([curves(5, seed=i) for i in range(len(sizes))])
    assert_allclose(data.x, expected, atol=1e-6)


def test_an_obstacle_keeps_its_size_at_another_resolution():
    for i, size in enumerate((9, 9, 17)):
        s = np.linspace(0, 1, size)
        u = np.where((s[:, None] < 0.3) & (s < 0.6), np.nan, s[:, None] + s**2)
        np.savez(f"runs/{i}.npz", x=u[None], y=u[None])
    with pytest.warns(UserWarning, match="interpolated"):
        data = ux.read("runs")
    assert_allclose(data.y[2], data.y[0], atol=1e-12)


def test_meshes_of_any_size(rng):
    nodes = [rng.random((count, 2)) for count in (20, 31, 25)]
    for i, points in enumerate(nodes):
        np.savez(f"runs/{i}.npz", points=points, load=1.0 + i, u=points[:, 0])
    data = ux.read("runs", input="points,load", target="u", mesh=2)
    expected = ux.Pairs.of_meshes(nodes, [points[:, 0] for points in nodes], 2)
    assert_array_equal(data.x["points"], expected.x)
    assert_array_equal(data.y, expected.y)
    assert_array_equal(read_inputs("runs", like=data.domain).values["points"], expected.x)


@pytest.mark.parametrize("streamed", [False, True])
def test_trajectories_of_any_length_give_each_of_their_windows(streamed, rng, request):
    if streamed:
        request.getfixturevalue("little_memory")
    lengths = [9, 4, 12, 6]
    for i, length in enumerate(lengths):
        frames = 100 * i + np.arange(length)[:, None] + np.zeros(256)
        save_hdf5(f"runs/{i}.h5", {"x": frames, "nu": i / 10})
    found = read_functions("runs", trajectories=True, parameters="nu")
    assert isinstance(found.values, Stored) == streamed
    assert_array_equal(found.lengths, lengths)
    assert_array_equal(found.parameters, [[0], [0.1], [0.2], [0.3]])
    has_values = holes_in(found.values, "x", found.lengths).has_values
    split = Split.of(Timeline(has_values, has_values[:, 1:]), np.arange(4), 2, 1, rng)
    training = split.training.windows(2, 1)
    starts = [100 * i + t for i in np.unique(training.rows) for t in range(lengths[i] - 2)]
    assert training.read(found.values)[..., 0].tolist() == [[t, t + 1, t + 2] for t in starts]
    assert np.isfinite(split.held_out.read(found.values)).all()
    with pytest.raises(ux.InputError, match="`lengths`"):
        ux.dynamics.fit(found.values)


def save_well(path, pressure, density, gamma, step=0.1):
    count, frames, *sizes = pressure.shape
    arrays = {"t0_fields/pressure": pressure, "t0_fields/density": density}
    arrays |= {
        "scalars/gamma": gamma,
        "scalars/g": 9.8,
        "dimensions/time": np.arange(frames) * step,
    }
    arrays |= {
        f"dimensions/{k}": (np.arange(n) + 0.5) / n for k, n in zip("xy", sizes, strict=True)
    }
    save_hdf5(path, arrays)
    with h5py.File(path, "r+") as file:
        file.attrs["n_trajectories"], file["dimensions"].attrs["spatial_dims"] = count, ["x", "y"]
        for group in ("t0_fields", "scalars"):
            file[group].attrs["field_names"] = list(file[group])
            for name, own in file[group].items():
                own.attrs.update(sample_varying=bool(own.ndim), time_varying=name == "pressure")
                own.attrs["dim_varying"] = [True, True]


@pytest.mark.long
@pytest.mark.filterwarnings("ignore:The model is no better")
def test_a_set_of_the_well_with_its_parameters_and_constant_fields(run, rng):
    p, density = rng.normal(size=(12, 6, 8, 6)).astype("f4"), rng.uniform(3, 1e6, (12, 8, 6))
    save_well("runs/a.hdf5", p[:2], density[:2], 1.3)
    save_well("runs/b.hdf5", p[2:, :4], density[2:], 1.4)
    found = read_functions("runs", trajectories=True)
    assert (found.space.name, found.space.arrangement.parameters) == (
        "pressure",
        ("density", "gamma"),
    )
    assert_array_equal(found.values[:, :4], p[:, :4])
    assert_array_equal(found.parameters[..., 0], density)
    assert_array_equal(found.parameters[:, 5, 1, 1], [1.3] * 2 + [1.4] * 10)
    assert "try: uapjax fit runs --model trajectory" in run("inspect runs")
    line = "fit runs/a.hdf5 runs/b.hdf5 --model trajectory --steps 2 --out m.uap --plot f.png"
    assert "12 trajectories of 4 to 6 states" in run(line)
    errors = json.loads(run("evaluate m.uap runs --json"))
    run("predict m.uap runs --rollout 3 --out p.npy")
    norms = lambda u: np.linalg.norm(u.reshape(12, -1), axis=1)
    expected = np.mean(norms(np.load("p.npy") - p[:, 1:4]) / norms(p[:, 1:4]))
    assert errors["relative_l2"] == pytest.approx(expected, rel=1e-4)
    save_well("runs/c.hdf5", p, density, 1.5, step=0.2)
    assert "0.2 apart in time" in run("evaluate m.uap runs/c.hdf5", 1)
    steps = np.diff(ux.io.read_functions("runs", trajectories=True).times)
    assert steps[-1, 0] == pytest.approx(0.2) and steps[0, 0] == pytest.approx(0.1)


def test_named_dimensions_may_differ_in_order_and_direction(rng):
    u, lat = rng.normal(size=(6, 4, 5)), np.linspace(-30, 30, 4)
    coordinates = {"time": xr.date_range("2001-01-01", periods=6), "lat": lat}
    whole = xr.Dataset({"u": (("time", "lat", "lon"), u)}, coordinates)
    later = whole.isel(time=slice(3, None), lat=slice(None, None, -1)).transpose(
        "lon", "time", "lat"
    )
    found = read_functions([whole.isel(time=slice(3)), later])
    assert_array_equal(found.values, u)
    assert_array_equal(found.ids["time"], whole["time"])


def test_predictions_go_to_a_folder_at_each_file_s_resolution(run):
    save_runs()
    run("fit runs --grid periodic --model linear --out m.uap")
    save_hdf5("fine.h5", {"x": (fine := curves(3, 32))})
    run("predict m.uap fine.h5 --out one.h5")
    Path("fine.h5").rename("runs/fine.h5")
    run("predict m.uap runs/* --out results")
    assert [path.name for path in list_files("results/*")][:2] == ["fine.h5", "run0.npz"]
    assert_allclose(h5py.File("results/fine.h5")["y"], 2 * fine, atol=1e-3)
    assert "mix results" in run("predict m.uap runs/*.npz --out runs", 1)
    assert "overwrite an input" in run("predict m.uap runs/*.npz --out runs/run5.npz", 1)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": curves(4)}, r"run7\.npz has no array 'y'"),
        ({"x": curves(4), "y": curves(3)}, r"run7\.npz.*4 samples but 'y' has 3"),
        ({"x": np.ones((4, 16, 16)), "y": curves(4)}, r"\(16, 16\).*run7\.npz, but \(16,\)"),
        ({"x": 1j * curves(4), "y": curves(4)}, r"complex128 in .*run7\.npz"),
        ({"x": curves(4), "y": np.full((4, 16), np.inf)}, r"file run7: 'y' has 64 infinite"),
    ],
)
def test_the_file_that_does_not_fit_is_named(arrays, message):
    save_runs()
    np.savez("runs/run7.npz", **arrays)
    with pytest.raises(ux.InputError, match=message):
        ux.read("runs")


def test_a_folder_in_doubt_is_refused():
    save_runs()
    with pytest.raises(ux.InputError, match="Name one within it, such as runs"):
        ux.read(".")
    with pytest.raises(ux.InputError, match="No data file matches"):
        ux.read("runs/*.h5")
    Path("runs/notes.csv").write_text("a,b\n1,2\n")
    with pytest.raises(ux.InputError, match=r"several kinds.*'runs/\*\.npz'"):
        ux.read("runs")


@pytest.mark.parametrize(
    ("names", "other"), [(["low", "mid", "high"], "extra"), (["1", "0.5", "2"], "0.05")]
)
def test_files_are_paired_by_what_varies_in_their_names(names, other):
    for side in "xy":
        Path(side).mkdir()
        for i, name in enumerate(names):
            np.save(f"{side}/{side}_{name}.npy", np.full((2, 4), i + 1.0))
    data = ux.read("x", "y")
    assert_array_equal(data.x, data.y)
    Path(f"y/y_{names[1]}.npy").rename(f"y/y_{other}.npy")
    with pytest.raises(ux.InputError, match="in only one of the two"):
        ux.read("x", "y")


@pytest.mark.parametrize("path", ["runs", "runs/*"])
def test_files_that_are_not_read_are_called_what_they_are(path):
    Path("runs/a.pkl").write_bytes(pickle.dumps({"x": [1.0]}))
    with pytest.raises(ux.InputError, match=r"a\.pkl is a Python pickle"):
        ux.read(path)


def test_inspect_suggests_nothing_for_unrelated_files(rng):
    np.savez("runs/a.npz", x=rng.normal(size=(40, 8)), y=rng.normal(size=(40, 8)))
    np.savez("runs/grid.npz", points=np.arange(8))
    assert "not one data set" in (text := ux.io.inspect("runs")) and "try:" not in text
