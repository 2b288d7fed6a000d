"""NetCDF, Zarr and datasets in memory, against xarray and the NetCDF library."""

import json
import shutil
import sys
import warnings
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal

import uapjax as ux
from uapjax.io import DataFile, read_functions
from uapjax.spaces import Stored

pytestmark = [
    pytest.mark.filterwarnings("ignore:Consolidated metadata"),
    pytest.mark.filterwarnings("ignore:The data type"),
]

DIMS = ("time", "lat", "lon")
PACKED = {"dtype": "i2", "scale_factor": 0.002, "add_offset": 280.0, "_FillValue": -32767}
WRITERS = {
    "3.nc": lambda data, path: data.to_netcdf(path, engine="netcdf4", format="NETCDF3_CLASSIC"),
    "3.h5": lambda data, path: data.to_netcdf(path, engine="netcdf4", format="NETCDF3_64BIT"),
    "4.nc": lambda data, path: data.to_netcdf(path, engine="netcdf4"),
    "4.h5": lambda data, path: data.to_netcdf(path, engine="netcdf4"),
    "2.zarr": lambda data, path: data.to_zarr(path, zarr_format=2),
    "3.zarr": lambda data, path: data.to_zarr(path, zarr_format=3),
}
OUTPUTS = ["out.nc", "out.zarr"]


@pytest.fixture(autouse=True)
def in_a_new_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=[False, True], ids=["loaded", "streamed"])
def streamed(request, monkeypatch):
    if request.param:
        monkeypatch.setattr("uapjax._host._stored.MOST_LOADED", 0)
        monkeypatch.setattr("uapjax._host._stored._PART", 2000)
        monkeypatch.setattr("uapjax.io._slabs._SLAB", 2000)
    return request.param


def opened(path):
    """NetCDF is opened with its own C library, which uapjax does not use."""
    engine = "zarr" if str(path).endswith(".zarr") else "netcdf4"
    return xr.load_dataset(path, engine=engine, decode_timedelta=False)


def weather(rng, count=12, start="2001-02-27", calendar="standard"):
    a = 280 + 10 * rng.normal(size=(count, 5, 8))
    coordinates = {
        "time": xr.date_range(start, periods=count, freq="7h", calendar=calendar),
        "lat": ("lat", np.float32([70, 51.3, 33.1, 10, 0]), {"units": "degrees_north"}),
        "lon": ("lon", np.arange(8) * 45.0, {"units": "degrees_east"}),
        "height": ((), 2.0, {"units": "m"}),
        "area": (("lat", "lon"), rng.random((5, 8))),
    }
    variables = {
        "a": (DIMS, a, {"units": "K"}),
        "u": (DIMS, a + 1, {"units": "K", "long_name": "température", "levels": [1, 2]}),
    }
    return xr.Dataset(variables, coordinates, {"title": "weather"})


@pytest.mark.parametrize("name", WRITERS)
def test_packing_masks_and_dates_are_decoded(name, streamed, rng):
    data = weather(rng)
    data["u"][:, :2, :3] = np.nan
    data["a"].encoding, data["u"].encoding = PACKED, {"dtype": "f4", "_FillValue": -999.0}
    WRITERS[name](data, name)
    own = opened(name)
    for key in own.variables:
        assert_array_equal(DataFile(name)[key], own[key])
    pairs = ux.read(name, input="a", target="u", gaps=True)
    assert isinstance(pairs.x, Stored) == streamed
    assert_allclose(pairs.x[[7, 2]], data["a"][[7, 2], ::-1], atol=0.002)
    assert_array_equal(pairs.y[:], own["u"][:, ::-1])
    latitude, longitude = pairs.domain.grid.axes
    assert_allclose(latitude.points, data["lat"][::-1])
    assert longitude == ux.spaces.Axis(8, "periodic", (0, 360))
    assert_array_equal(read_functions(name, "a").ids["time"], data["time"])
    assert "on (time, lat, lon), in K" in ux.io.inspect(name)


@pytest.mark.parametrize("out", OUTPUTS)
@pytest.mark.parametrize("calendar", ["standard", "360_day"])
@pytest.mark.parametrize("trajectories", [False, True])
def test_what_is_read_is_written_back_the_same(out, calendar, trajectories, streamed, rng):
    data = weather(rng, calendar=calendar).transpose("lat", "time", "lon")
    found = read_functions(data, "a,u", trajectories=trajectories)
    assert found.values.shape == ((1, 12, 5, 8, 2) if trajectories else (12, 5, 8, 2))
    ux.io.write(out, {"a,u": found.values}, found.space, found.ids)
    xr.testing.assert_identical(opened(out), data)
    assert_array_equal(
        read_functions(out, like=found.space, trajectories=trajectories).values[:], found.values[:]
    )


@pytest.mark.parametrize("out", OUTPUTS)
def test_a_stride_is_taken_of_the_coordinates_too(out, rng):
    data = weather(rng)
    found = read_functions(data, "u", stride=2, limit=3)
    ux.io.write(out, {"u": found.values}, found.space, found.ids)
    xr.testing.assert_identical(opened(out), data[["u"]].isel(time=range(3)).thin(lat=2, lon=2))


@pytest.mark.parametrize("out", OUTPUTS)
def test_predictions_have_the_targets_labels_and_the_inputs_dates(out, run, rng):
    train, test = weather(rng, 200), weather(rng, 4, "2030-01-01").transpose("lon", "lat", "time")
    train["u"].encoding, train["u"].attrs["valid_range"] = PACKED, [-32000, 32000]
    train.to_netcdf("train.nc")
    test[["a"]].to_netcdf("test.nc")
    run("fit train.nc --input a --target u --model linear --calibration 0.2 --out m.uap")
    run(f"predict m.uap test.nc --coverage 0.8 --out {out}")
    found, expected = opened(out), train["u"][:4].assign_coords(time=test["time"])
    del expected.attrs["valid_range"]
    x = test["a"].transpose(*DIMS).to_numpy()[:, ::-1]
    assert_allclose(found["u"], ux.load("m.uap").predict(x)[:, ::-1], 1e-6)
    xr.testing.assert_identical(found["u"], expected.copy(data=found["u"]))
    assert (found["lower"] <= found["upper"]).all()
    assert (found.attrs, found["upper"].attrs["units"]) == (train.attrs, "K")

    run(f"predict m.uap test.nc --resolution 5,16 --out {out}")
    assert_allclose(opened(out)["lon"], np.arange(16) * 22.5)
    assert opened(out)["lon"].attrs == train["lon"].attrs
    assert not {"area", "lower"} & set(opened(out).variables)
    for other in ("out.csv", "out.h5", "out.mat", "out.npz"):
        run(f"predict m.uap test.nc --out {other}")
    assert np.load("out.npz")["time"][1] == "2030-01-01T07:00:00"


@pytest.mark.long
@pytest.mark.filterwarnings("ignore:The model")
def test_a_rollout_goes_on_from_the_dates_of_its_input(run, rng):
    weather(rng)[["u"]].to_netcdf("train.nc")
    later = weather(rng, 6, "2030-01-01")[["u"]]
    later.isel(time=[0, 1]).to_netcdf(
        "start.nc", encoding={"time": {"units": "minutes since 2000-1-1"}}
    )
    run("fit train.nc --model trajectory --history 2 --unroll 1 --steps 1 --out m.uap")
    run("predict m.uap start.nc --rollout 4 --out out.nc")
    assert opened("out.nc")["u"].dims == DIMS
    assert_array_equal(opened("out.nc")["time"], later["time"][2:])


def test_time_on_the_grid_counts_days_from_the_first_date(rng):
    days = xr.date_range("2001-01-01", periods=7, freq="5h")
    data = xr.Dataset({"u": (("x", "member", "time"), rng.random((4, 3, 7)))}, {"time": days})
    found = read_functions(data)
    assert_array_equal(found.values, data["u"].transpose("member", "time", "x"))
    assert_allclose(found.space.grid.axes[0].points, np.arange(7) * 5 / 24, atol=1e-5)
    ux.io.write("out.nc", {"u": found.values}, found.space)
    xr.testing.assert_identical(opened("out.nc"), data)
    ux.io.write("out.npy", {"u": found.values}, found.space)
    assert_array_equal(np.load("out.npy"), data["u"].transpose("member", "x", "time"))


def test_dates_on_the_grid_lie_as_far_after_the_inputs_as_in_training(run, rng):
    values = rng.random((40, 4))

    def save(path, start):
        dates = xr.date_range(start, periods=4, freq="5h", calendar="noleap")
        xr.Dataset({"u": (("run", "time"), values)}, {"time": dates}).to_netcdf(path)

    starts = ["2001-01-01", "2001-01-03", "2004-02-28", "2004-03-02"]
    for path, start in zip("abcd", starts, strict=True):
        save(f"{path}.nc", start)
    run("fit a.nc b.nc --model linear --out m.uap")
    run("predict m.uap c.nc --out out.nc")
    assert_array_equal(opened("out.nc")["time"], opened("d.nc")["time"])


def test_poseidon(streamed, rng):
    u, names = (
        rng.normal(size=(6, 5, 2, 8, 4)).astype("f4"),
        ("sample", "time", "channel", "x", "y"),
    )
    with netCDF4.Dataset("a.nc", "w") as file:
        for name, size in zip(names, u.shape, strict=True):
            file.createDimension(name, size)
        file.createVariable("velocity", "f4", names, chunksizes=(1, 1, 2, 8, 4))[:] = u
    assert DataFile("a.nc").keys == ["velocity"]
    assert "fit a.nc --model trajectory --out" in ux.io.inspect("a.nc")
    found = read_functions("a.nc", trajectories=True, stride=2)
    assert_array_equal(found.values[:], u[..., ::2, ::2])
    assert (found.space.shape, found.space.channel_axis) == ((2, 4, 2), "first")
    as_one = read_functions("a.nc")
    assert_array_equal(as_one.values[:], np.moveaxis(u, 2, -1))
    ux.io.write("out.nc", {"velocity": as_one.values}, as_one.space)
    xr.testing.assert_identical(opened("out.nc"), opened("a.nc"))


@pytest.mark.parametrize("out", OUTPUTS)
def test_dimensions_of_length_one_and_named_channels(out, rng):
    names = ("run", "level", "x", "species", "y")
    coordinates = {"run": ["b", "a", "c"], "level": [850], "species": ["NO", "O3"]}
    data = xr.Dataset({"c": (names, rng.random((3, 1, 4, 2, 5)))}, coordinates)
    found = read_functions(data)
    assert_array_equal(found.values, np.moveaxis(data["c"].to_numpy()[:, 0], 2, -1))
    ux.io.write(out, {"c": found.values}, found.space, found.ids)
    xr.testing.assert_identical(opened(out), data)


def test_variables_in_another_order_are_aligned_by_name(rng):
    data = xr.Dataset({"a": (("sample", "x", "y"), rng.random((3, 4, 4)))})
    data["b"] = data["a"].transpose("y", "sample", "x")
    pairs = ux.read(data, input="a,b", target="b")
    assert_array_equal([pairs.x[..., 0], pairs.x[..., 1], pairs.y], [data["a"]] * 3)


def test_options_override_the_names(rng):
    u = rng.random((4, 5, 6))
    data = xr.Dataset({"u": (("i", "j", "k"), u)})
    found = read_functions(data, sample_axis="last", time_axis=2, trajectories=True)
    assert_array_equal(found.values, u.T)
    again = read_functions(data.transpose("j", "k", "i"), like=found.space, trajectories=None)
    assert_array_equal(again.values, u.T)
    assert read_functions(data, channels="first").space.channels == 5


def test_two_files_are_matched_by_their_dates(rng):
    data = weather(rng)
    pairs = ux.read(data[["a"]], data[["u"]].isel(time=rng.permutation(12)))
    assert_allclose(pairs.y, pairs.x + 1)


def test_parameters_by_sample_and_a_shared_field(rng):
    data = xr.Dataset(
        {
            "u": (("nu", "time", "x", "y"), rng.random((3, 5, 4, 6))),
            "depth": (("y", "x"), rng.random((6, 4))),
        },
        {"nu": [0.1, 0.2, 0.4], "time": np.arange(5) / 2},
    )
    found = read_functions(data, "u", trajectories=True, parameters="nu")
    assert_array_equal(found.parameters, [[0.1], [0.2], [0.4]])
    assert found.space.arrangement.time_step == 0.5
    found = read_functions(data, "u", trajectories=True, parameters="depth")
    assert_array_equal(found.parameters[:], [data["depth"].T] * 3)


def test_other_units_are_refused_and_unknown_ones_warned_of(rng):
    data = weather(rng)
    known = read_functions(data, "a").space
    data["a"].attrs["units"] = "degC"
    with pytest.raises(ux.InputError, match="in 'degC', but the model was trained in 'K'"):
        read_functions(data, like=known)
    data["a"].attrs["units"] = "degrees_K"
    with warnings.catch_warnings(action="error"):
        read_functions(data, like=known)
    data["a"].attrs["units"] = "Rankine"
    with pytest.warns(UserWarning, match="Nothing is converted"):
        read_functions(data, like=known)


def test_groups_take_the_coordinates_around_them(rng):
    with netCDF4.Dataset("a.nc", "w") as file:
        file.createDimension("sample", 3)
        file.createDimension("x", 4)
        file.createVariable("x", "f8", ("x",))[:] = [2, 4, 6, 8]
        file.createGroup("train").createVariable("u", "f4", ("sample", "x"))[:2] = np.ones((2, 4))
    found = read_functions("a.nc", "train/u")
    assert found.space.grid == ux.Grid(4, bounds=(2, 8))
    with netCDF4.Dataset("a.nc") as file:  # the last sample was never written
        assert_array_equal(found.values, file["train/u"][:].filled(np.nan))


def test_packing_in_plain_hdf5_and_plain_zarr(streamed):
    packed, attributes = (
        np.int16([[-5900, 0, -1]] * 2),
        {"scale_factor": 0.002, "add_offset": 280.0},
    )
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("x", data=packed).attrs.update(attributes, _FillValue=np.int16([-1]))
    zarr.open_group("a.zarr").create_array("x", data=packed).attrs.update(
        attributes, missing_value=-1
    )
    for path in ("a.h5", "a.zarr"):
        assert_allclose(read_functions(path).values[:], [[268.2, 280, np.nan]] * 2)
    zarr.save_array("bare.zarr", packed)
    assert_array_equal(read_functions("bare.zarr").values[:], packed)


@pytest.mark.parametrize("out", OUTPUTS)
@pytest.mark.parametrize("sample_axis", ["first", "last"])
def test_arrays_from_a_format_without_names(out, sample_axis, rng):
    u, x = rng.random((4, 5, 3)), np.linspace(2, -2, 5)
    held = np.moveaxis(u, 0, -1) if sample_axis == "last" else u
    np.savez("a.npz", u=held, x=x, t=[0, 1, 3.0], id=list("abcd"))
    options = {"sample_axis": sample_axis, "time_axis": "last", "coordinates": "t,x"}
    found = read_functions("a.npz", "u", **options)
    other = ux.spaces.Space(ux.Grid(7))
    arrays = {"u": found.values, "v": np.ones((4, 7), bool), "kind": np.array(list("pqrs"))}
    ux.io.write(out, arrays, {"u": found.space, "v": other}, found.ids)
    back = opened(out)
    assert_array_equal(back["u"], held)
    assert_array_equal(back["u"]["axis_2"], x)
    assert (list(back["id"]), list(back["kind"])) == (list("abcd"), list("pqrs"))
    assert back["v"].all()
    assert_array_equal(read_functions(out, like=found.space).values, found.values)


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (lambda data: ux.read(data.rename(lat="y", lon="x")), "'x' is the coordinate"),
        (lambda data: ux.read(data["a"]), "to_dataset"),
        (lambda data: read_functions(data, "a", time_axis=3), "not its axis 3"),
        (
            lambda data: read_functions(data.rename(time="run"), "a", trajectories=True),
            "none is time",
        ),
        (lambda data: read_functions(data.roll(lon=3, roll_coords=True), "a"), "sort them"),
        (lambda data: ux.io.write("a.nc", {"u": np.ones((2, 2), object)}), "array of numbers"),
    ],
)
def test_refusals(read, message, rng):
    with pytest.raises(ux.InputError, match=message):
        read(weather(rng))


@pytest.mark.parametrize("name", ["3.nc", "4.nc"])
@pytest.mark.parametrize("share", [0.01, 0.3, 0.6, 0.98])
@pytest.mark.parametrize("unlimited", [[], ["time"]])
def test_a_cut_off_file_is_refused(name, share, unlimited, rng):
    data = weather(rng)
    data.encoding["unlimited_dims"] = unlimited
    WRITERS[name](data, name)
    whole = Path(name).read_bytes()
    Path("cut.nc").write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(ux.InputError, match="cut off"):
        ux.read("cut.nc", input="a", target="u")


def test_a_damaged_chunk_is_refused(rng):
    WRITERS["2.zarr"](weather(rng), "a.zarr")
    Path("a.zarr/u/0.0.0").write_bytes(b"not a chunk of this array")
    with pytest.raises(ux.InputError, match="damaged"):
        read_functions("a.zarr", "u")


def test_other_files_are_not_read_and_no_code_is_run(rng):
    WRITERS["4.nc"](weather(rng), "a.nc")
    with h5py.File("a.nc", "r+") as file:
        file["link"] = h5py.ExternalLink("other.nc", "u")
    WRITERS["2.zarr"](weather(rng), "pickled.zarr")
    shutil.copytree("pickled.zarr", "linked.zarr")
    Path("linked.zarr/v").symlink_to(Path("pickled.zarr/u").absolute())
    metadata = Path("pickled.zarr/lon/.zarray")
    metadata.write_text(
        json.dumps(json.loads(metadata.read_text()) | {"filters": [{"id": "pickle"}]})
    )
    zarr.open_group("empty.zarr").create_array("x", shape=(10**5,) * 3, dtype="f4")
    for path, message in [
        ("a.nc", "another file"),
        ("linked.zarr", "link out of its store"),
        ("pickled.zarr", "codec 'pickle'"),
        ("empty.zarr", "past the limit"),
    ]:
        with pytest.raises(ux.InputError, match=message):
            DataFile(path)


def test_a_store_is_replaced_whole_or_not_at_all():
    ux.io.write("a.zarr", {"old": np.ones((2, 3))})

    def fail(rows):
        if rows[-1]:
            raise OSError("the disk is full")
        return np.ones((1, 3))

    with pytest.raises(OSError, match="disk is full"):
        ux.io.write("a.zarr", {"new": Stored(fail, 2)})
    assert DataFile("a.zarr").keys == ["old"]
    ux.io.write("a.zarr", {"new": np.ones((2, 3))})
    assert (DataFile("a.zarr").keys, [p.name for p in Path().iterdir()]) == (["new"], ["a.zarr"])
    Path("photos.zarr").mkdir()
    with pytest.raises(ux.InputError, match="not an ordinary file"):
        ux.io.write("photos.zarr", {"new": np.ones((2, 3))})
    for out, given in [("a.zarr", "a.zarr"), ("a.zarr/b.nc", "a.zarr"), ("a.zarr", "a.zarr/new")]:
        with pytest.raises(ux.InputError, match="overwrite an input"):
            ux.io.check_output(out, given)


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("3.nc", "xarray", "netcdf"), ("4.h5", "h5netcdf", "netcdf"), ("2.zarr", "zarr", "zarr")],
)
def test_a_missing_library_names_its_extra(name, module, extra, monkeypatch, rng):
    WRITERS[name](weather(rng), name)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ux.InputError, match=rf"uapjax\[{extra}\]"):
        DataFile(name)
    with pytest.raises(ux.InputError, match=rf"uapjax\[{extra}\]"):
        ux.io.write("b.zarr" if extra == "zarr" else "b.nc", {"u": np.ones((2, 2))})


def test_public_files_are_those_of_the_netcdf_library(public_data):
    for path in public_data.glob("climate/*.nc"):
        own = opened(path)
        for key in own.variables:
            assert_array_equal(DataFile(path)[key], own[key])
        key = "S" if "S" in own else "TREFHT"
        found = read_functions(path, key)
        ux.io.write("out.nc", {key: found.values}, found.space, found.ids)
        xr.testing.assert_equal(opened("out.nc")[key], own[key])


@pytest.mark.parametrize("format", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_packed_values_that_were_never_written_are_gaps(format):
    with netCDF4.Dataset("a.nc", "w", format=format) as file:
        file.createDimension("sample", 3)
        file.createDimension("x", 4)
        packed = file.createVariable("u", "i2", ("sample", "x"))
        packed.setncatts({"scale_factor": np.float32(0.1), "add_offset": np.float32(280)})
        packed[::2] = 280 + np.arange(8).reshape(2, 4)
    with netCDF4.Dataset("a.nc") as file:
        assert_allclose(read_functions("a.nc").values, file["u"][:].filled(np.nan), 1e-6)


@pytest.mark.parametrize(
    ("known", "other", "refused"),
    [(["p", "q"], ["q", "p"], True), ([0, 1], [1, 0], True), ([0, 1], [1, 2], False)],
)
def test_channels_in_another_order_are_refused(known, other, refused):
    first, second = (
        xr.Dataset({"u": (("sample", "x", "channel"), np.ones((3, 4, 2)))}, {"channel": names})
        for names in (known, other)
    )
    assert len(read_functions([first, first]).values) == 6
    if not refused:
        assert len(read_functions([first, second]).values) == 6
        return
    with pytest.raises(ux.InputError, match="in that order"):
        read_functions([first, second])
    with pytest.raises(ux.InputError, match="in that order"):
        read_functions(second, like=read_functions(first).space)


@pytest.mark.parametrize("name", ["3.nc", "4.nc", "2.zarr", None])
def test_times_that_are_no_dates_stay_numbers(name, rng):
    months = ("time", np.arange(6) + 0.5, {"units": "months since 1960-01-01"})
    data = xr.Dataset({"u": (("time", "x"), rng.normal(size=(6, 4)))}, {"time": months})
    if name:
        WRITERS[name](data, name)
    assert read_functions(name or data, trajectories=True).space.arrangement.time_step == 1
    found = read_functions(name or data)
    ux.io.write("out.nc", {"u": found.values}, found.space, found.ids)
    assert xr.load_dataset("out.nc", decode_times=False).identical(data)


@pytest.mark.parametrize("calendar", ["standard", "noleap"])
@pytest.mark.parametrize("place", ["start", "tenth", "middle", "end", "quarter"])
def test_calendar_months_are_one_time_step(place, calendar, rng):
    months = 3 if place == "quarter" else 1
    edges = xr.date_range("2003-07-01", periods=21, freq=f"{months}MS", calendar=calendar).values
    day = (edges[1] - edges[0]) / (92 if place == "quarter" else 31)
    dates = {
        "tenth": edges[:-1] + 9 * day,
        "middle": edges[:-1] + np.diff(edges) / 2,
        "end": edges[1:] - day,
    }.get(place, edges[:-1])
    data = xr.Dataset({"u": (("time", "x"), rng.normal(size=(20, 4)))}, {"time": dates})
    found = read_functions(data, trajectories=True)
    assert found.space.arrangement.time_step == pytest.approx(months * 365.2425 / 12)
    start = read_functions(data.isel(time=[0, 1]), like=found.space, trajectories=True)
    ux.io.write("out.nc", {"u": found.values}, start.space)
    assert_array_equal(opened("out.nc")["time"], dates)
    broken = read_functions(data.drop_isel(time=5), trajectories=True)
    np.testing.assert_allclose(broken.times, np.delete(found.times, 5, axis=1))
