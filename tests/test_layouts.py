"""Files made from each format's specification, on grids that are not square."""

import h5py
import numpy as np
import pytest
import scipy.io
import xarray
from numpy.testing import assert_allclose, assert_array_equal

import uapjax as ux
from uapjax.dynamics._windows import Windows
from uapjax.io import DataFile, read_functions
from uapjax.spaces import Axis, Stored


@pytest.fixture(autouse=True, params=["loaded", "streamed"])
def streamed(request, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    if request.param == "streamed":
        monkeypatch.setattr("uapjax._host._stored.MOST_LOADED", 0)
        monkeypatch.setattr("uapjax.io._slabs._SLAB", 200)
    return request.param == "streamed"


def save_hdf5(path, arrays, **options):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array, **options)
    return path


def save_v73(path, arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            dataset = file.create_dataset(name, data=np.atleast_2d(array).T, compression="gzip")
            dataset.attrs["MATLAB_class"] = np.bytes_("double")
    with open(path, "r+b") as file:  # noqa: PTH123
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    return path


def centres(n, lower=0, upper=1):
    return (lower + (np.arange(n) + 0.5) * (upper - lower) / n).astype(np.float32)


@pytest.mark.parametrize("save", [save_v73, scipy.io.savemat])
def test_matlab_axes_are_those_that_matlab_shows(save, rng):
    a, u = rng.normal(size=(5, 9, 4)), rng.normal(size=(5, 9, 4, 3))
    save("a.mat", {"a": a, "u": u, "t": [1.0, 2, 3], "p": np.arange(9.0), "q": [0.0, 1, 3, 7]})
    assert_array_equal(DataFile("a.mat")["u"], u)
    options = {"time_axis": "last", "stride": "2,1", "coordinates": "t,p,q", "limit": 4}
    data = ux.read("a.mat", input="a", target="u", **options)
    assert_array_equal(data.x[:], a[:4, ::2])
    assert_array_equal(data.y[[3, 0]], np.moveaxis(u, -1, 1)[[3, 0], :, ::2])
    space = Axis(5, bounds=(0, 8)), Axis.at([0, 1, 3, 7])
    assert data.domain.grid.axes == space
    assert data.codomain.grid.axes == (Axis(3, bounds=(1, 3)), *space)
    ux.io.write("b.mat", {"u": data.y}, data.codomain)
    assert_array_equal(scipy.io.loadmat("b.mat")["u"], u[:4, ::2])


@pytest.mark.parametrize("name", ["c.npy", "f.npy", "a.h5", "packed.h5", "a.mat"])
@pytest.mark.parametrize("sample_axis", ["first", "last"])
def test_any_storage_order_gives_the_same_samples(name, sample_axis, streamed, rng):
    u = rng.normal(size=(11, 5, 7, 6, 2)).astype(">f4")
    held = np.ascontiguousarray(np.moveaxis(u, 0, -1 if sample_axis == "last" else 0))
    {
        "c.npy": lambda: np.save(name, held),
        "f.npy": lambda: np.save(name, np.asfortranarray(held)),
        "a.h5": lambda: save_hdf5(name, {"x": held}),
        "packed.h5": lambda: save_hdf5(name, {"x": held}, compression="gzip", chunks=held.shape),
        "a.mat": lambda: save_v73(name, {"x": held}),
    }[name]()
    options = {"sample_axis": sample_axis, "time_axis": -2, "channels": "last", "limit": 10}
    found = read_functions(name, trajectories=True, stride=(2, 3), **options)
    expected, rows = np.moveaxis(u, 3, 1)[:10, :, ::2, ::3], [9, 2, 3, 4, 2, 0]
    assert isinstance(found.values, Stored) == streamed
    assert_array_equal(found.values[rows], expected[rows])
    for out, key in (("out.npy", "x"), ("out.npz", "x"), ("out.h5", "x"), ("out.mat", "x")):
        ux.io.write(out, {"x": found.values}, found.space)
        back = np.moveaxis(u[:10, ::2, ::3], 0, -1 if sample_axis == "last" else 0)
        assert_array_equal(DataFile(out)[key], back)


def test_pdebench_in_one_dimension(rng):
    u, axes = rng.normal(size=(3, 5, 8)), {"x-coordinate": centres(8, -1), "t-coordinate": range(6)}
    path = save_hdf5("a.hdf5", {"tensor": u} | axes)
    found = read_functions(path, trajectories=True, stride="2,1")
    assert_array_equal(found.values[:], u[:, ::2])
    assert found.space.grid == ux.Grid(8, layout="centred", bounds=(-1, 1))
    periodic = read_functions(path, trajectories=True, grid="periodic", stride=2).space.grid
    assert periodic == ux.Grid(4, layout="periodic", bounds=(-0.875, 1.125))
    with pytest.raises(ux.InputError, match="1 apart in time, but the model steps by 2"):
        read_functions(path, trajectories=True, like=found.space, stride=1)
    with pytest.raises(ux.InputError, match="--model trajectory"):
        ux.read(path)
    assert "--model trajectory" in ux.io.inspect(path)


def test_pdebench_darcy(rng):
    nu, u = rng.normal(size=(3, 6, 4)), rng.normal(size=(3, 1, 6, 4))
    axes = {"x-coordinate": centres(6), "y-coordinate": centres(4, 0, 2), "t-coordinate": range(9)}
    data = ux.read(save_hdf5("a.hdf5", {"nu": nu, "tensor": u} | axes))
    assert_array_equal(data.x[:], nu)
    assert_array_equal(data.y[:], u)
    grid = ux.Grid(6, 4, layout="centred", bounds=[(0, 1), (0, 2)])
    assert (data.domain.grid, data.codomain.grid, data.domain.name) == (grid, grid, "nu")


@pytest.mark.parametrize("by_sample", [True, False])
def test_pdebench_in_two_dimensions(by_sample, rng):
    u, axes = rng.normal(size=(12, 3, 6, 4, 2)), {"x": centres(6), "y": centres(4), "t": range(3)}
    arrays = {"Vx": u[..., 0], "density": u[..., 1]} | {f"{k}-coordinate": axes[k] for k in axes}
    if by_sample:
        arrays = {f"{i:04}/data": sample for i, sample in enumerate(u)}
        arrays |= {f"{i:04}/grid/{k}": axes[k] for i in range(12) for k in axes}
    found = read_functions(save_hdf5("a.h5", arrays), trajectories=True)
    assert_array_equal(found.values[[11, 1, 2]], u[[11, 1, 2]])
    assert (found.space.grid, found.space.channels) == (ux.Grid(6, 4, layout="centred"), 2)


def test_the_well(rng):
    full, yes, no = (3, 5, 8, 4), True, False
    fields = {  # the shape in the file, its shape for broadcasting, and what varies
        "t0_fields/density": (full, (*full, 1), [yes] * 4),
        "t0_fields/depth": ((3, 8, 4), (3, 1, 8, 4, 1), [yes, no, yes, yes]),
        "t0_fields/forcing": ((5, 4), (1, 5, 1, 4, 1), [no, yes, no, yes]),
        "t0_fields/wind": ((3, 5, 8, 1), (3, 5, 8, 1, 1), [yes, yes, yes, no]),
        "t1_fields/velocity": ((*full, 2), (*full, 2), [yes] * 4),
        "t2_fields/stress": ((*full, 2, 2), (*full, 4), [yes] * 4),
    }
    arrays = {key: rng.normal(size=shape) for key, (shape, _, _) in fields.items()}
    others = {"dimensions/x": np.arange(8) / 4, "dimensions/y": np.linspace(-1, 1, 4)}
    others |= {"dimensions/time": np.arange(5) / 10, "scalars/Re": [1.0, 2, 3], "scalars/Pr": 7.0}
    with h5py.File(save_hdf5("a.hdf5", arrays | others), "r+") as file:
        file.attrs["n_trajectories"], file["dimensions"].attrs["spatial_dims"] = 3, ["x", "y"]
        for axis, kind in (("x", "PERIODIC"), ("y", "WALL")):
            boundary = file.create_group(f"boundary_conditions/{axis}_{kind}")
            boundary.attrs.update(associated_dims=[axis], bc_type=kind)
        for group in ("t0_fields", "t1_fields", "t2_fields", "scalars"):
            file[group].attrs["field_names"] = list(file[group])
        for key, (_, _, (sample, time, *space)) in fields.items():
            file[key].attrs.update(sample_varying=sample, time_varying=time, dim_varying=space)
        for key in ("Re", "Pr"):
            file["scalars"][key].attrs.update(sample_varying=key == "Re", time_varying=False)
    channels = [
        arrays[key].reshape(shape) + np.zeros((*full, 1)) for key, (_, shape, _) in fields.items()
    ]
    depth = channels.pop(1)[:2, 0, ::2, :, 0]
    found = read_functions("a.hdf5", trajectories=True, stride="2,1", limit=2)
    assert_array_equal(found.values[:], np.concatenate(channels, axis=-1)[:2, :, ::2])
    assert found.space.grid == ux.Grid(4, 4, layout="periodic,closed", bounds=[(0, 2), (-1, 1)])
    assert_array_equal(found.parameters[:][..., 0], depth)
    assert_array_equal(found.parameters[:][:, 3, 2, 1], [1, 2])
    again = read_functions("a.hdf5", trajectories=None, like=found.space, limit=2)
    assert_array_equal(again.values[:], found.values[:])
    assert again.space == found.space
    assert_array_equal(ux.read("a.hdf5", input="velocity", target="Re").y[:], [1, 2, 3])


@pytest.mark.parametrize("indexing", ["ij", "xy"])
def test_deepxde_points_that_run_through_a_grid(indexing, rng):
    points = np.stack(np.meshgrid([0, 1, 2], [0, 1, 3, 4], indexing=indexing), -1).reshape(-1, 2)
    X, y = np.empty(2, object), rng.normal(size=(5, 1)) * (points @ [1, 10])
    X[:] = np.asfortranarray(rng.normal(size=(5, 7))), points
    np.savez("a.npz", X=X, y=y)
    data = ux.read("a.npz")
    assert_array_equal(data.x, X[0])
    assert_array_equal(DataFile("a.npz")["X/1"], points)
    assert_allclose(data.y, y[:, -1, None, None] / 42 * (data.codomain.grid.points @ [1, 10]))
    ux.io.write("y.npy", {"y": data.y}, data.codomain)
    assert_array_equal(np.load("y.npy"), y)


def test_a_deepxde_model_with_the_outermost_axis_first_reads_as_it_was_trained(rng):
    points = np.stack(np.meshgrid([0, 1, 2], [0, 1, 3, 4]), -1).reshape(-1, 2)
    y = rng.normal(size=(5, 12))
    np.savez("a.npz", X=np.fromiter([y[:, :7], points], object), y=y)
    grid = ux.Grid(Axis.at([0, 1, 3, 4]), Axis(3, bounds=(0, 2)))
    known = ux.spaces.Space(grid, name="y", arrangement=ux.spaces.Arrangement(flat=True))
    found = read_functions("a.npz", like=known)
    assert_array_equal(found.values, y.reshape(5, 4, 3))
    assert (found.space.grid, found.space.arrangement) == (grid, known.arrangement)


@pytest.mark.parametrize("split", [None, "train", "test"])
def test_unaligned_deepxde_points_are_target_points(split, rng):
    v, points = rng.normal(size=(30, 1)) * np.linspace(1, 2, 20), rng.random((30, 2))
    y = v[:, :1] + points[:, 1:]
    if split:
        np.savez("a.npz", **{f"X_{split}0": v, f"X_{split}1": points, f"y_{split}": y})
    else:
        np.savez("a.npz", X=np.fromiter([v, points], object), y=y)
    assert ux.io.inspect("a.npz").endswith("try: uapjax fit a.npz --out model.uap")
    data = ux.read("a.npz")
    for found in (data, ux.read("a.npz", like=(data.domain, data.codomain))):
        assert_array_equal(found.x["X"], v)
        assert_array_equal(found.x["X/1"][:, 0], points)
        assert_array_equal(found.y, y)
    assert_array_equal(ux.read("a.npz", input="X,X/1").x["X/1"], points)


@pytest.mark.parametrize(
    ("shapes", "expected"),
    [
        (
            {"v": (9, 1), "w": (9, 20, 3), "x": (20, 1)},
            "--input v --target w --coordinates x --target-channels last --out",
        ),
        (
            {"x": (30, 12), "y": (30, 12), "u": (30, 12), "mu": (12, 2)},
            "--input mu --target u --sample-axis first,last --out",
        ),
        ({"w": (9, 20), "x": (20,)}, "--input w --generative"),
        ({"p": (9, 20), "q": (9, 20), "r": (9, 20)}, "do not say what is to be learned"),
    ],
)
def test_inspect_tells_fields_from_parameters_and_coordinates(shapes, expected, rng):
    np.savez("a.npz", **{key: rng.random(shape).cumsum(axis=0) for key, shape in shapes.items()})
    assert expected in ux.io.inspect("a.npz")


def test_coordinate_vectors_are_no_training_pair(rng):
    a, s = rng.normal(size=(5, 8, 8)), np.linspace(0, 2, 8)
    np.savez("a.npz", a=a, u=-a, x=s, y=s / 2)
    assert "--input a --target u --coordinates x,y" in ux.io.inspect("a.npz")
    with pytest.raises(ux.InputError, match="coordinates of other arrays"):
        ux.read("a.npz")
    assert_array_equal(ux.read("a.npz", target="y").y, s / 2)


@pytest.mark.parametrize("axes", ["tx", "xt", "xyt"])
def test_one_simulation_with_no_axis_of_samples(axes):
    vectors = {"t": np.arange(9) / 4, "x": np.linspace(-1, 1, 6), "y": np.linspace(0, 3, 6)}
    grids = dict(zip(axes, np.meshgrid(*map(vectors.get, axes), indexing="ij"), strict=True))
    u = grids["t"] + 1j * grids["x"]
    scipy.io.savemat("a.mat", {"usol": u} | {name: vectors[name] for name in axes})
    words = ux.io.inspect("a.mat").splitlines()[-2].split()[4:-2]
    options = {k[2:].replace("-", "_"): v for k, v in zip(words[::2], words[1::2], strict=True)}
    assert options.pop("model") == "trajectory"
    found = read_functions("a.mat", options.pop("input"), trajectories=True, **options)
    assert_array_equal(found.values[:], np.moveaxis(u, axes.index("t"), 0)[None])
    assert (found.space.grid.axes[0].bounds, found.space.arrangement.time_step) == ((-1, 1), 0.25)
    again = read_functions("a.mat", trajectories=None, like=found.space)
    assert_array_equal(again.values[:], found.values[:])


def test_pdebench_incompressible_flow(rng):
    u, force = rng.normal(size=(3, 5, 8, 4, 3)), rng.normal(size=(3, 8, 4, 2))
    arrays = {"velocity": u[..., :2], "particles": u[..., 2:], "force": force}
    path = save_hdf5("a.h5", arrays | {"t": np.tile(np.arange(5) / 4, (3, 1))}, compression="lzf")
    found = read_functions(path, trajectories=True)
    assert_array_equal(found.values[:], u)
    assert_array_equal(found.parameters[:], force)
    assert found.space.grid == ux.Grid(8, 4, layout="centred")
    assert found.space.arrangement.time_step == 0.25
    again = read_functions(path, trajectories=None, like=found.space, stride=2, limit=2)
    assert_array_equal(again.parameters[:], force[:2, ::2, ::2])
    assert "fit a.h5 --model trajectory --out" in ux.io.inspect(path)


def test_a_pdebench_shock_tube_is_one_trajectory(rng):
    u, axes = rng.normal(size=(5, 8, 2)), {"x-coordinate": centres(8), "t-coordinate": range(6)}
    path = save_hdf5("a.hdf5", {"Vx": u[..., 0], "density": u[..., 1]} | axes)
    assert_array_equal(read_functions(path, trajectories=True).values[:], u[None])
    assert_array_equal(DataFile(path)["Vx"], u[..., 0])


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("meshes", [1, 6])
def test_rigno(named, meshes, rng):
    x, c, u = rng.random((meshes, 1, 9, 2)), rng.random((6, 1, 9, 1)), rng.random((6, 1, 9, 3))
    if named:
        variables = {
            "x": (("meshes", "b", "c_0", "d"), x),
            "c": (("a", "b", "c_0", "e"), c),
            "u": (("a", "b", "c_0", "f"), u),
        }
        xarray.Dataset(variables).to_netcdf("a.nc")
    else:
        save_hdf5("a.nc", {"x": x, "c": c, "u": u})
    data = ux.read("a.nc")
    assert_array_equal(DataFile("a.nc")["x"], x)
    assert_array_equal(data.x, np.concatenate([x + 0 * c, c], axis=-1)[:, 0])
    assert_array_equal(data.y, u[:, 0])
    assert data.domain.mesh == ux.read("a.nc", input="x", mesh=2).domain.mesh == 2
    assert_array_equal(ux.read("a.nc", like=(data.domain, data.codomain)).x, data.x)
    assert "fit a.nc --out" in ux.io.inspect("a.nc")
    ux.io.write("b.nc", {"u": data.y}, data.codomain)
    assert_array_equal(DataFile("b.nc")["u"], u if named else u[:, 0])


def test_rigno_trajectories(rng):
    u = rng.random((6, 4, 9, 1))
    path = save_hdf5("a.nc", {"x": rng.random((1, 1, 9, 2)), "u": u})
    with pytest.warns(UserWarning, match="point cloud"):
        assert_array_equal(read_functions(path, trajectories=True).values[:], u)


@pytest.mark.parametrize(
    ("points", "layout"),
    [
        (centres(8, -1), "centred"),
        (centres(512, -0.5, 0.5), "centred"),
        (np.linspace(-1, 1, 8), "closed"),
        (np.linspace(0, 2 * np.pi, 9), "closed"),
    ],
)
def test_the_well_has_cell_centres_anywhere_and_times_by_sample(points, layout):
    def save(times):
        arrays = {"t0_fields/p": np.ones((2, 3, len(points))), "dimensions/x": points}
        with h5py.File(
            save_hdf5(f"{times[1]}.h5", arrays | {"dimensions/time": times}), "r+"
        ) as file:
            file.attrs["n_trajectories"], file["dimensions"].attrs["spatial_dims"] = 2, ["x"]
            file["t0_fields"].attrs["field_names"] = ["p"]
            varies = {"sample_varying": True, "time_varying": True, "dim_varying": [True]}
            file["t0_fields/p"].attrs.update(varies)
            return file.filename

    found = read_functions(save([[0, 1, 2], [5, 6.004, 7]]), trajectories=True)
    assert found.space.grid.axes[0].layout == layout
    with pytest.raises(ux.InputError, match="time steps differ"):
        DataFile(save([[0, 1, 2], [0, 2, 4]]))


@pytest.mark.parametrize("parts", [("real", "imag"), ("r", "i"), ("Re", "Im")])
def test_complex_arrays_are_read_as_complex(parts, rng):
    u = rng.normal(size=(3, 4, 2)).astype("f4").view("c8")[..., 0]
    records = u.view([(name, "f4") for name in parts])
    scipy.io.savemat("old.mat", {"u": u})
    for path in (save_v73("a.mat", {"u": records}), save_hdf5("a.h5", {"u": records}), "old.mat"):
        assert_array_equal(DataFile(path)["u"], u, strict=True)


def test_dimension_scales_that_fall(rng):
    u = rng.normal(size=(3, 4, 5))
    with h5py.File(save_hdf5("a.h5", {"x": u, "latitude": [60, 40, 20, 0]}), "r+") as file:
        file["latitude"].make_scale()
        file["x"].dims[1].attach_scale(file["latitude"])
    found = read_functions("a.h5")
    assert_array_equal(found.values[:], u[:, ::-1])
    assert found.space.grid == ux.Grid(4, 5, bounds=[(0, 60), (0, 1)])
    ux.io.write("x.npy", {"x": found.values}, found.space)
    assert_array_equal(np.load("x.npy"), u)


@pytest.mark.parametrize("layout", ["closed", "periodic", "left", "centred"])
@pytest.mark.parametrize("size", [8, 9])
def test_a_stride_keeps_each_value_at_its_point(layout, size):
    np.save("x.npy", np.tile(Axis(size, layout).points, (2, 1)))
    coarse = read_functions("x.npy", grid=layout, stride=2)
    for found in (coarse, read_functions("x.npy", like=coarse.space, stride=1)):
        assert_allclose(found.values[0], found.space.grid.axes[0].points)


def test_coordinates_are_used_or_refused_by_a_model():
    def read(t, like=None):
        np.savez("a.npz", x=np.ones((2, len(t))), t=t)
        return read_functions("a.npz", like=like, coordinates=None if like else "t").space

    known = read(np.linspace(10, 20, 6))
    assert read(np.linspace(10, 20, 11), known).grid == ux.Grid(11, bounds=(10, 20))
    assert_array_equal(read([10, 11, 17, 20], known).grid.axes[0].points, [10, 11, 17, 20])
    for t in (np.linspace(0, 1, 6), np.linspace(10, 15, 6), np.linspace(10, 21, 6)):
        with pytest.raises(ux.InputError, match="the model's run from 10 to 20"):
            read(t, known)


def test_other_files_are_not_read_unasked():
    save_hdf5("other.h5", {"x": np.ones((2, 3))})
    np.ones(6).tofile("raw")
    with h5py.File("a.h5", "w") as file:
        file["link"], file["group"] = (h5py.ExternalLink("other.h5", p) for p in ("x", "/"))
        file.create_dataset("external", (2, 3), float, external="raw")
        virtual = h5py.VirtualLayout((2, 3), float)
        virtual[:] = h5py.VirtualSource("other.h5", "x", (2, 3))
        file.create_virtual_dataset("virtual", virtual)
        file["own"], file["alias"] = np.eye(2), h5py.SoftLink("/own")
        file["through"] = h5py.SoftLink("/group/x")
    for key in ("link", "external", "virtual", "through", "group/x"):
        with pytest.raises(ux.InputError, match=r"another file|no array"):
            DataFile("a.h5")[key]
    assert_array_equal(DataFile("a.h5")["alias"], np.eye(2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stride": "2,2,2"}, "3 strides"),
        ({"stride": 0}, "from 1 up"),
        ({"stride": "two"}, "whole numbers"),
        ({"stride": 9}, "at least 2 points"),
        ({"limit": 0}, "positive"),
        ({"time_axis": 5}, "not its axis 5"),
        ({"sample_axis": "middle"}, "'first' or 'last'"),
        ({"coordinates": "s"}, "no 's'"),
        ({"coordinates": "t"}, "has 4 points"),
        ({"input": "x,t"}, "3 samples but 't' has 5"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, message):
    save_hdf5("a.h5", {"x": np.ones((3, 5, 4)), "y": np.ones((3, 5, 4)), "t": range(5)})
    with pytest.raises(ux.InputError, match=message):
        ux.read("a.h5", **options)


def test_parameters_are_numbers_or_a_field(rng):
    arrays = {"x": rng.normal(size=(3, 4, 9)), "depth": rng.normal(size=(3, 9)), "nu": [1, 2, 3]}
    path, options = save_hdf5("a.h5", arrays | {"g": 9}), {"trajectories": True, "stride": 2}
    numbers = read_functions(path, parameters="nu,g", limit=2, **options)
    assert_array_equal(numbers.parameters, [[1, 9], [2, 9]])
    field = read_functions(path, parameters="depth", **options)
    again = read_functions(path, like=field.space, trajectories=None)
    assert_array_equal(again.parameters[:], arrays["depth"][:, ::2])


def test_arrays_without_coordinates_run_as_the_falling_ones_do(tmp_path):
    latitude, path = np.array([9.0, 7, 4, 2, 1, 0]), tmp_path / "a.h5"
    with h5py.File(path, "w") as file:
        file["latitude"], file["u"] = latitude, np.tile(latitude, (5, 4, 1))
        file["x"] = file["y"] = file["k"] = np.tile(latitude, (5, 1))
        file["latitude"].make_scale()
        file["x"].dims[1].attach_scale(file["latitude"])
        file["u"].dims[2].attach_scale(file["latitude"])
    fitted = ux.read(path, input="k,x")
    again = ux.read(path, like=(fitted.domain, fitted.codomain))
    moving = ux.io.read_functions(path, "u", trajectories=True, parameters="k")
    found = [*fitted.x[0].T, fitted.y[0], *again.x[0].T, again.y[0], moving.parameters[0]]
    np.testing.assert_array_equal(found, [latitude[::-1]] * 7)


@pytest.mark.parametrize("key", ["u", "u,v"])
def test_a_window_of_a_large_file_is_read_alone(key, tmp_path, rng, monkeypatch):
    monkeypatch.setattr("uapjax._host._stored.MOST_LOADED", 0)
    u = rng.normal(size=(5, 6, 4, 20)).astype("f4")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["u"], file["v"] = u, -u
    x = ux.io.read_functions(tmp_path / "a.h5", key, trajectories=True, time_axis=-1).values
    assert x.spans
    found = Windows(np.array([3, 1]), np.array([4, 2]), 3).read(x)
    expected = np.moveaxis([u[3, ..., 4:7], u[1, ..., 2:5]], -1, 1)
    np.testing.assert_array_equal(found.reshape(2, 3, 6, 4, -1)[..., 0], expected)


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("channels", ["first", "last"])
def test_hdf5_output_has_its_coordinates(last, channels):
    t, x = np.array([0, 1, 3.0]), np.linspace(2, -2, 5)
    u = np.broadcast_to(x[:, None] + 10 * t, (4, 5, 3))
    u = np.stack([u, -u], 1 if channels == "first" else -1)
    np.savez("a.npz", u=np.moveaxis(u, 0, -1) if last else u, t=t, x=x)
    options = {"sample_axis": "last" if last else "first", "coordinates": ("x", "t")}
    found = read_functions("a.npz", "u", channels=channels, **options)
    ux.io.write("b.h5", {"u": found.values, "upper": found.values}, found.space)
    with h5py.File("b.h5") as file:
        assert_array_equal(file["u"], np.load("a.npz")["u"])
        scales = [list(dim[0]) if len(dim) else None for dim in file["upper"].dims]
    sample = [None, list(x), list(t)] if channels == "first" else [list(x), list(t), None]
    assert scales == ([*sample, None] if last else [None, *sample])


def test_inspect_suggests_channels_and_says_that_it_guessed():
    path = save_hdf5("a.h5", {"x": np.ones((9, 8, 10, 12, 2)), "y": np.ones((9, 3, 8, 10, 12))})
    text = ux.io.inspect(path)
    assert "--input-channels last --target-channels first" in text
    assert "taken for channels" in text
