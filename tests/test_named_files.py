"""Named fields and numbers, from files to a model and back."""

import dataclasses
import json

import h5py
import jax
import numpy as np
import pandas as pd
import pytest
import scipy.io
import xarray as xr

import uapjax as ux
from uapjax.io._model_files._structure import _known

LOADERS = {
    "npz": lambda path: dict(np.load(path)),
    "mat": lambda path: scipy.io.loadmat(path, squeeze_me=True),
    "h5": lambda path: h5py.File(path),
    "nc": lambda path: xr.load_dataset(path, engine="h5netcdf"),
    "zarr": lambda path: xr.open_zarr(path, consolidated=False),
}
NAMES = "--input a,nu --target u,drag"


def problem(count=40, size=16, seed=0):
    """A periodic field and a number to fields and a number, linearly and in closed form."""
    rng, t = np.random.default_rng(seed), np.arange(size) / size
    c, nu = rng.normal(size=(count, 2)), rng.uniform(1e-4, 2e-4, count)
    waves = np.array([np.sin(2 * np.pi * t), np.cos(2 * np.pi * t)])
    a = c @ waves
    u = 3 * a + 1e4 * nu[:, None] * waves[1]
    return {"a": a, "nu": nu, "u": u, "v": -2 * a, "drag": 1e6 * c[:, 0] + 1e10 * nu}


def parameters(count=60):
    """Three numbers in different units, and a curve that each of them matters to."""
    p = np.random.default_rng(0).uniform([1e5, 1e-4, 0], [2e5, 1e-3, 1], (count, 3))
    s = np.linspace(0, 1, 13)
    return p, p[:, :1] / 1e5 + 1e3 * p[:, 1:2] * s + p[:, 2:] * s**2


def assert_close(found, expected, share=0.02):
    assert np.shape(found) == expected.shape
    np.testing.assert_allclose(found, expected, atol=share * np.nanmax(np.abs(expected)))


def titles(figure):
    return " | ".join(axes.get_title() + axes.get_xlabel() for axes in figure.axes)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """The path of a calibrated model from a field and a number to a field and a number."""
    folder = tmp_path_factory.mktemp("mixed")
    np.savez(folder / "train.npz", **problem(120))
    data = ux.read(folder / "train.npz", input="a,nu", target="u,drag", grid="periodic")
    ux.save(folder / "m.uap", ux.fit(data, "linear", calibration=0.3).model)
    return folder / "m.uap"


def test_alike_arrays_are_channels_and_others_a_dictionary():
    np.savez("d.npz", **(d := problem()))
    data = ux.read("d.npz", input="a,nu", target="u,v", stride=2)
    assert list(data.x) == ["a", "nu"]
    np.testing.assert_array_equal(data.x["a"], d["a"][:, ::2])
    np.testing.assert_array_equal(data.x["nu"], d["nu"])
    np.testing.assert_array_equal(data.y, np.stack([d["u"], d["v"]], -1)[:, ::2])
    assert data.codomain.parts == {"u": slice(0, 1), "v": slice(1, 2)}


def test_a_short_axis_beyond_another_field_is_components_unless_it_is_time(rng):
    a, w = rng.normal(size=(6, 12, 10)), rng.normal(size=(6, 4, 12, 10))
    np.savez("d.npz", a=a, nu=rng.random(6), w=w, late=np.moveaxis(w, 1, -1))
    data = ux.read("d.npz", input="a,nu", target="w", stride=2)
    np.testing.assert_array_equal(data.y, w[:, :, ::2, ::2])
    assert (data.codomain.grid.shape, data.codomain.channels) == ((6, 5), 4)
    data = ux.read("d.npz", input="a,nu", target="late", time_axis=-1)
    np.testing.assert_array_equal(data.y, w)
    assert data.codomain.grid.shape == (4, 12, 10)


def test_a_model_reads_its_quantities_at_another_resolution(mixed, run):
    np.savez("fine.npz", **(fine := problem(20, 32, seed=1)))
    model = ux.load(mixed)
    data = ux.read("fine.npz", like=model)
    assert data.codomain["u"].grid == ux.Grid(32, layout="periodic")
    reordered = ux.read("fine.npz", input="nu,a", like=model)
    np.testing.assert_array_equal(reordered.x["a"], fine["a"])
    errors = json.loads(run(f"evaluate {mixed} fine.npz --json"))
    drag = model.predict({"a": fine["a"], "nu": fine["nu"]})["drag"]
    spread = np.sqrt(np.mean((drag - fine["drag"]) ** 2)) / fine["drag"].std()
    assert errors["by_quantity"]["drag"]["over_spread"] == pytest.approx(spread, rel=1e-3)
    assert errors["by_quantity"]["u"]["relative_l2"] < 0.02 > errors["relative_l2"]
    assert "2 quantities a,nu" in run(f"evaluate {mixed} fine.npz --input a", 1)


@pytest.mark.parametrize("suffix", LOADERS)
def test_predictions_and_bands_are_written_by_name(suffix, mixed, run):
    np.savez("new.npz", **(new := problem(5, seed=1)))
    assert "drag of shape (5,)" in run(f"predict {mixed} new.npz --coverage 0.8 --out p.{suffix}")
    found, (lower, upper) = LOADERS[suffix](f"p.{suffix}"), ux.load(mixed).predict_bands(new, 0.8)
    for name in ("u", "drag"):
        assert_close(found[name], new[name])
        assert_close(found[f"lower_{name}"], lower[name], 1e-6)
        assert_close(found[f"upper_{name}"], upper[name], 1e-6)


def test_predictions_at_another_resolution_and_in_a_table(mixed, run):
    np.savez("new.npz", **(new := problem(5, seed=1)))
    run(f"predict {mixed} new.npz --resolution 24 --out p.npz --plot p.png")
    assert_close(np.load("p.npz")["u"], problem(5, 24, seed=1)["u"])
    run(f"predict {mixed} new.npz --out p.csv")
    assert_close(pd.read_csv("p.csv")["drag"], new["drag"])
    assert "Write .npz" in run(f"predict {mixed} new.npz --out p.npy", 1)
    np.save("a.npy", new["a"])
    assert "holds one array" in run(f"predict {mixed} a.npy --out p.npz", 1)


def test_large_predictions_are_written_part_by_part(mixed, run, monkeypatch):
    monkeypatch.setattr("uapjax.cli._outputs._MOST_HELD", 2**10)
    np.savez("new.npz", **(new := problem(5, seed=1)))
    run(f"predict {mixed} new.npz --out p.h5")
    for name in ("u", "drag"):
        assert_close(h5py.File("p.h5")[name], new[name])


def test_alike_targets_are_arrays_in_npz_and_channels_in_npy(run):
    np.savez("d.npz", **(d := problem(80)))
    run("fit d.npz --input a,nu --target u,v --model linear --calibration 0.3 --out m.uap")
    run("predict m.uap d.npz --out p.npy")
    assert_close(np.load("p.npy"), np.stack([d["u"], d["v"]], -1))
    for suffix in ("npz", "nc"):
        run(f"predict m.uap d.npz --coverage 0.8 --out p.{suffix}")
        found = LOADERS[suffix](f"p.{suffix}")
        assert set(found) == {"u", "v", "lower_u", "lower_v", "upper_u", "upper_v"}
        assert_close(found["v"], d["v"])
    assert set(json.loads(run("evaluate m.uap d.npz --json"))["by_quantity"]) == {"u", "v"}
    model = ux.load("m.uap")
    assert "target v" in titles(ux.plot.predictions(model, ux.read("d.npz", like=model)))


@pytest.mark.long
def test_netcdf_keeps_the_labels_of_each_target(run):
    d, names = problem(80), {1: "run", 2: ("run", "x")}
    variables = {k: (names[u.ndim], u, {"units": f"{k}s"}) for k, u in d.items()}
    xr.Dataset(variables, {"x": np.arange(16) / 4}).to_netcdf("d.nc", engine="h5netcdf")
    for targets in ("u,drag", "u,v"):
        run(
            f"fit d.nc --input nu,a --target {targets} --model linear --calibration 0.3 --out m.uap"
        )
        run("predict m.uap d.nc --coverage 0.8 --out p.nc")
        found = LOADERS["nc"]("p.nc")
        for name in targets.split(","):
            assert found[name].units == found[f"lower_{name}"].units == f"{name}s"
            assert_close(found[name], d[name])
        np.testing.assert_allclose(found["u"]["x"], np.arange(16) / 4)


@pytest.mark.parametrize(
    "model",
    ["kernel", "spectral", "fno", "frechet", "quasi-polish", "deeponet", "pod-deeponet", "pca-net"],
)
def test_every_family_takes_a_mix_and_survives_its_file(model):
    np.savez("d.npz", **(d := problem(30)))
    data = ux.read("d.npz", input="a,nu", target="u,drag", scale="nu=log")
    if model == "kernel":
        fitted = ux.fit(data, model).model
    else:
        fitted = ux.models.build(ux.models.PRESETS[model], data, jax.random.key(0))
    ux.save("m.uap", fitted)
    before, after = fitted.predict(d), ux.load("m.uap").predict(d)
    for name in ("u", "drag"):
        np.testing.assert_array_equal(after[name], before[name])


@pytest.mark.long
@pytest.mark.filterwarnings("ignore:The model is no better")
def test_meshes_take_numbers_too(run, rng):
    points, load = rng.random((12, 30, 2)), rng.random(12)
    points[0, 25:] = np.nan
    np.savez("d.npz", points=points, load=load, u=points[..., 0] * load[:, None], top=2 * load)
    run("fit d.npz --input points,load --target u,top --mesh 2 --steps 2 --out m.uap --plot f.png")
    run("predict m.uap d.npz --out p.npz")
    found = np.load("p.npz")
    np.testing.assert_array_equal(np.isnan(found["u"]), np.isnan(points[..., 0]))
    assert found["top"].shape == (12,)
    assert set(json.loads(run("evaluate m.uap d.npz --json"))["by_quantity"]) == {"u", "top"}


def test_no_public_part_is_hidden_from_model_files_by_another_of_its_name():
    packages = "spaces neurons composition embeddings heads models diffusion dynamics"
    for package in (getattr(ux, name) for name in packages.split()):
        parts = (getattr(package, name) for name in package.__all__)
        assert set(filter(dataclasses.is_dataclass, parts)) <= set(_known().values())


def test_an_exported_program_takes_and_gives_dictionaries(mixed):
    d = problem(4, seed=1)
    x = {name: d[name].astype("f4") for name in ("a", "nu")}
    program = ux.interop.export(ux.load(mixed), {name: u[0] for name, u in x.items()})
    y = jax.export.deserialize(program.serialize()).call(x)
    for name in ("u", "drag"):
        assert_close(y[name], d[name])


def test_inspect_shows_how_names_are_read(run):
    np.savez("d.npz", **problem())
    assert "--input a,nu." in run("inspect d.npz")
    printed = run(f"inspect d.npz {NAMES}")
    assert "'drag': a number" in printed
    assert f"try: uapjax fit d.npz {NAMES} --out" in printed


def test_plots_answer_by_name(mixed):
    np.savez("d.npz", **(d := problem(6, seed=1)))
    model = ux.load(mixed)
    data = ux.read("d.npz", like=model)
    figure = ux.plot.predictions(model, data, count=1)
    assert f"input a, 16\nnu = {d['nu'][0]:.3g} | target u | error | true drag" in titles(figure)
    np.testing.assert_allclose(figure.axes[3].lines[-1].get_xdata(), d["drag"])
    assert "target u" not in titles(ux.plot.predictions(model, data, target="drag"))
    assert "predicted u | predicted drag" in titles(ux.plot.outputs(model, data.x, count=1))
    assert "u, 80% band | drag, 80%" in titles(ux.plot.bands(model, data.x, data.y, coverage=0.8))
    with pytest.raises(ux.InputError, match="only u, drag"):
        ux.plot.outputs(model, data.x, target="v")


@pytest.mark.parametrize("option", [None, "first,last"])
def test_each_array_has_its_own_sample_axis(option, run):
    p, u = parameters()
    np.savez("d.npz", mu=p, u=u.T)
    data = ux.read("d.npz", input="mu", target="u", sample_axis=option, limit=50)
    np.testing.assert_array_equal(data.x, p[:50])
    np.testing.assert_array_equal(data.y, u[:50])
    ux.save("m.uap", ux.fit(data, "linear").model)
    run(f"predict m.uap d.npz --out p.npy {f'--sample-axis {option}' if option else ''}")
    assert_close(np.load("p.npy"), u.T)


def test_matlab_numbers_may_be_rows_or_columns():
    scipy.io.savemat("d.mat", d := problem())
    data = ux.read("d.mat", input="a,nu", target="u,drag")
    np.testing.assert_array_equal(data.x["nu"], d["nu"][:, None])
    np.testing.assert_array_equal(data.y["u"], d["u"])


@pytest.mark.parametrize("shapes", [[(9, 20), (20, 9)], [(9, 20), (8, 20)], [(9, 20), (20, 20)]])
def test_sample_axes_in_doubt_are_refused(shapes, rng):
    np.savez("d.npz", x=rng.random(shapes[0]), y=rng.random(shapes[1]))
    with pytest.raises(ux.InputError, match=r"has 9 samples.*--sample-axis first,last"):
        ux.read("d.npz")
    with pytest.raises(ux.InputError, match="one for each of x, y"):
        ux.read("d.npz", sample_axis="first,last,last")


@pytest.mark.parametrize("name", ["d.npz", "d.mat", "d.h5", "d.nc", "d.csv", "block.npz"])
def test_a_row_of_parameters_is_neither_a_curve_nor_strided(name):
    p, u = parameters()
    if name == "d.csv":
        columns = ["X1", "X2", "X3", *(f"y_{t:.4f}" for t in np.linspace(0, 1, 13))]
        pd.DataFrame(np.c_[p, u], columns=columns).to_csv(name, index=False)
    elif name == "d.nc":
        variables = {"X": (("run", "parameter"), p), "y": (("run", "s"), u)}
        xr.Dataset(variables).to_netcdf(name, engine="h5netcdf")
    else:
        p = p[..., None] if name == "block.npz" else p
        ux.io.write(name, {"X": p, "y": u})
    data = ux.read(name, input="X", target="y", stride=4)
    np.testing.assert_allclose(data.x, p)
    np.testing.assert_allclose(data.y, u[:, ::4])
    np.testing.assert_allclose(data.scalings[0].deviation, p.std(axis=0).ravel())
    np.testing.assert_allclose(ux.read(name, like=ux.fit(data, "linear").model).x, p)


def test_a_row_of_targets_keeps_its_columns(run):
    p, u = parameters()
    columns = [*(f"u_{t:.4f}" for t in np.linspace(0, 1, 13)), "P1", "P2", "P3"]
    pd.DataFrame(np.c_[u, p], columns=columns).to_csv("d.csv", index=False)
    run("fit d.csv --input u --target P --model linear --out m.uap")
    run("predict m.uap d.csv --out p.csv")
    for i in range(3):
        assert_close(pd.read_csv("p.csv")[f"P{i + 1}"], p[:, i])


def test_stated_coordinates_make_a_curve(rng):
    np.savez("d.npz", x=rng.normal(size=(30, 6)), y=rng.normal(size=30), t=np.arange(6.0))
    assert ux.read("d.npz").domain.grid.ndim == 0
    assert ux.read("d.npz", coordinates="t").domain.grid.ndim == 1
    assert ux.read("d.npz", grid="periodic").domain.grid.ndim == 1


def test_scales_are_stated_by_name(run):
    d = problem()
    np.savez("d.npz", a=d["a"], u=np.exp(3 * d["a"]), v=d["v"])
    line = "fit d.npz --input a --target u,v --model linear --out m.uap --scale"
    run(f"{line} u=log,v=linear")
    run("predict m.uap d.npz --out p.npz")
    np.testing.assert_allclose(np.load("p.npz")["u"], np.exp(3 * d["a"]), rtol=0.02)
    assert "'a' has zeros or both signs" in run(f"{line} log", 1)
    assert "not one of a, u, v" in run(f"{line} w=log", 1)
    assert "Unknown scale" in run(f"{line} u=big", 1)
    assert "gives 'v' no kind" in run(f"{line} u=log,v", 1)


def obstacles(count=30):
    rng, g = np.random.default_rng(0), np.linspace(0, 1, 10)
    x, y, speed = rng.uniform(0.3, 0.7, (3, count, 1, 1))
    return np.where((g[:, None] - x) ** 2 + (g - y) ** 2 < 0.04, np.nan, speed)


@pytest.mark.long
def test_nan_that_both_sides_share_is_outside(run):
    np.savez("d.npz", x=(x := obstacles()), y=2 * x)
    assert "NaN outside the domain" in run("fit d.npz --model linear --out m.uap --plot f.png")
    assert "not observed" not in run("predict m.uap d.npz --out p.npy --plot p.png")
    assert_close(np.load("p.npy"), 2 * x, 0.05)
    assert json.loads(run("evaluate m.uap d.npz --json"))["relative_l2"] < 0.05
    assert "--gaps" in run("fit d.npz --no-outside --model linear --out m.uap", 1)
    np.savez("drag.npz", x=x, y=np.nanmean(x, axis=(1, 2)))
    assert "--outside" in run("fit drag.npz --model linear --out m.uap", 1)
    run("fit drag.npz --outside --model linear --out m.uap")
    run("evaluate m.uap drag.npz")


def test_rows_that_a_long_table_lacks_are_not_observed():
    d = problem(12)
    rows = [(i, t, d["a"][i, t], d["u"][i, t]) for i in range(12) for t in range(16 - i // 2)]
    pd.DataFrame(rows, columns=["id", "t", "x", "y"]).to_csv("d.csv", index=False)
    data = ux.read("d.csv", coordinates="t")
    assert data.domain.gaps
    assert not data.domain.masked
    assert ux.read("d.csv", coordinates="t", outside=True).domain.masked


@pytest.mark.parametrize("suffix", [*LOADERS, "npy", "csv"])
def test_complex_fields_come_out_complex(suffix, run):
    d = problem()
    z = d["a"] + 1j * np.roll(d["a"], 3, axis=1)
    ux.io.write(f"x.{suffix}", {"x": z}, ux.Pairs(z, z).domain)
    np.savez("y.npz", y=(1 + 2j) * z)
    run(f"fit x.{suffix} y.npz --input x --model linear --out m.uap")
    run(f"predict m.uap x.{suffix} --out p.{suffix}")
    assert_close(ux.io.read_functions(f"p.{suffix}", "y").values, (1 + 2j) * z)
    if suffix in LOADERS:
        assert_close(LOADERS[suffix](f"p.{suffix}")["y"], (1 + 2j) * z)


def test_complex_channels_are_drawn_in_parts():
    d = problem()
    np.savez("d.npz", a=d["a"], u=d["u"] + 1j * d["v"], v=1j * d["a"])
    data = ux.read("d.npz", input="a", target="u,v")
    np.testing.assert_array_equal(data.y[..., 1], 1j * d["a"])
    figure = ux.plot.predictions(ux.fit(data, "linear").model, data, count=1, target="u")
    assert [figure.axes[i].get_title() for i in (1, 4)] == ["target Re u", "target Im u"]
    np.testing.assert_allclose(figure.axes[4].lines[0].get_ydata(), d["v"][0])
    ux.plot.samples(data.y, data.y, data.codomain)


@pytest.mark.long
def test_complex_trajectories_with_an_obstacle(run):
    states = obstacles(6)[:, None] * (0.9j ** np.arange(4))[:, None, None]
    np.savez("d.npz", u=states, v=2 * states)
    run("fit d.npz --input u,v --model trajectory --steps 2 --out m.uap --plot f.png")
    run("predict m.uap d.npz --rollout 3 --out p.npz")
    found = np.load("p.npz")
    assert found["u"].dtype.kind == "c"
    np.testing.assert_array_equal(np.isnan(found["v"]), np.isnan(states[:, 1:]))
    run("predict m.uap d.npz --resolution 19 --out fine.npz")
    np.testing.assert_allclose(
        np.load("fine.npz")["u"][:, 0, ::2, ::2], found["u"][:, 0], atol=1e-4
    )
