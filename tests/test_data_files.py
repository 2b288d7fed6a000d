import contextlib
import io
import pickle
import subprocess
import sys
import types
import zipfile
from collections import OrderedDict

import h5py
import numpy as np
import pytest
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st

import uapjax as ux
from uapjax.io import DataFile


@pytest.fixture
def save_torch(monkeypatch, tmp_path):
    """Writes torch.save's layout. A tensor is given as (storage, offset, shape, strides)."""
    torch, utils = types.ModuleType("torch"), types.ModuleType("torch._utils")
    datasets = types.ModuleType("torch.utils.data.dataset")
    for module, name in [
        (datasets, "TensorDataset"),
        (torch, "ComplexFloatStorage"),
        (torch, "UntypedStorage"),
        (torch, "uint16"),
        (utils, "_rebuild_tensor_v3"),
        (torch, "FloatStorage"),
        (torch, "BoolStorage"),
        (utils, "_rebuild_tensor_v2"),
    ]:
        setattr(module, name, type(name, (), {"__module__": module.__name__}))

    def save(value):
        storages = []

        class Pickler(pickle.Pickler):
            def persistent_id(self, obj):
                if isinstance(obj, Storage):
                    storages.append(values := obj.values)
                    names = {"b": "Bool", "f": "Float", "c": "ComplexFloat", "u": "Untyped"}
                    kind = getattr(torch, f"{names[values.dtype.kind]}Storage")
                    return "storage", kind, str(len(storages) - 1), "cpu", values.size

            def reducer_override(self, obj):
                if isinstance(obj, Dataset):
                    return datasets.TensorDataset, (), vars(obj)
                if not isinstance(obj, Tensor):
                    return NotImplemented
                parts = (Storage(obj.parts[0]), *obj.parts[1:], False, OrderedDict())
                if obj.parts[0].dtype == np.uint16:
                    return utils._rebuild_tensor_v3, (*parts, torch.uint16)
                return utils._rebuild_tensor_v2, (*parts, obj.flags) if obj.flags else parts

        with monkeypatch.context() as patch:
            patch.setitem(sys.modules, "torch", torch)
            patch.setitem(sys.modules, "torch._utils", utils)
            patch.setitem(sys.modules, datasets.__name__, datasets)
            Pickler(stream := io.BytesIO(), 2).dump(value)
        with zipfile.ZipFile(tmp_path / "data.pt", "w") as archive:
            archive.writestr("any/data.pkl", stream.getvalue())
            for i, storage in enumerate(storages):
                archive.writestr(f"any/data/{i}", storage.tobytes())
        return tmp_path / "data.pt"

    return save


class Tensor:
    def __init__(self, *parts, **flags):
        self.parts, self.flags = parts, flags


class Storage:
    def __init__(self, values):
        self.values = values


class Dataset:
    def __init__(self, *tensors):
        self.tensors = tensors


def tensor(array, **flags):
    strides = tuple(step // array.itemsize for step in array.copy().strides)
    return Tensor(array.flatten(), 0, array.shape, strides, **flags)


STORAGE = np.arange(8, dtype=np.float32)


def test_torch_strides_offsets_and_nesting(save_torch):
    flags = Tensor(np.array([True, False]), 0, (2,), (1,))
    file = DataFile(save_torch({"x": Tensor(STORAGE, 2, (2, 3), (1, 2)), "more": [flags, "text"]}))
    np.testing.assert_array_equal(file["x"], [[2, 4, 6], [3, 5, 7]])
    np.testing.assert_array_equal(file["more/0"], [True, False])
    np.testing.assert_array_equal(DataFile(save_torch(flags))["x"], [True, False])


@pytest.mark.parametrize(
    "view", [(3, (2, 3), (1, 2)), (0, (4,), (-1,)), (-1, (2,), (1,)), (0, (10**6,) * 2, (0, 0))]
)
def test_torch_views_stay_inside_their_storage(view, save_torch):
    with pytest.raises(ux.InputError, match="damaged"):
        DataFile(save_torch(Tensor(STORAGE, *view)))


def test_torch_types_flags_and_numpy_arrays(save_torch, rng):
    z, counts = rng.normal(size=(3, 4)).astype("f4").view("c8"), np.uint16([[1, 60000]])
    arrays = {"fortran": np.asfortranarray(z), "swapped": counts.astype(">i8"), "none": z[:0]}
    saved = {"z": tensor(z, conj=True), "counts": tensor(counts), "lists": counts.tolist()}
    file = DataFile(
        save_torch(saved | arrays | {"nu": np.float32(2), "type": z.dtype, "other": np.array([{}])})
    )
    expected = {"z": z.conj(), "counts": counts, "lists": counts} | arrays
    assert (file.keys, file["nu"]) == (list(expected), 2)
    for key, array in expected.items():
        np.testing.assert_array_equal(file[key], array)


@pytest.mark.parametrize(
    "arrange",
    [
        lambda x, y: [{"x": tensor(a), "y": b} for a, b in zip(x, y, strict=True)],
        lambda x, y: [(tensor(a), tensor(b)) for a, b in zip(x, y, strict=True)],
        lambda x, y: {"x": list(map(tensor, x)), "y": y.tolist()},
        lambda x, y: Dataset(tensor(x), tensor(y)),
        lambda x, y: (tensor(x), tensor(y)),
        lambda x, y: [tensor(x), tensor(y)],
    ],
)
def test_torch_pairs_in_any_container(arrange, save_torch, rng):
    x, y = rng.normal(size=(2, 5, 3, 4)).astype("f4")
    data = ux.read(save_torch(arrange(x, y)))
    np.testing.assert_array_equal([data.x, data.y], [x, y])


def test_torch_records_with_numbers_ids_and_unequal_shapes(save_torch):
    records = [
        {"x": tensor(STORAGE), "p": tensor(STORAGE[:n]), "nu": n / 2, "id": f"s{n}"} for n in (2, 3)
    ]
    file = DataFile(path := save_torch(records))
    assert (file["nu"].tolist(), file["1/p"].tolist()) == ([1, 1.5], [0, 1, 2])
    assert ux.io.read_functions(path).ids["id"].tolist() == ["s2", "s3"]
    with pytest.raises(ux.InputError, match=r"differ in shape: \(2,\) for the first"):
        file["p"]
    data = ux.read(path, points="p", target="nu")
    np.testing.assert_array_equal(data.x[..., 0], [[0, 1, np.nan], [0, 1, 2]])


def test_lists_that_repeat_one_another_allocate_nothing(save_torch):
    nested = [1.0] * 100
    for _ in range(6):
        nested = [nested] * 100
    with pytest.raises(ux.InputError, match="past the limit"):
        DataFile(save_torch({"x": nested}))["x"]


def test_files_that_pytorch_writes(tmp_path):
    torch = pytest.importorskip("torch")
    u = torch.arange(24.0).reshape(2, 3, 4)
    tagged = u.clone()
    tagged.units = "m"
    saved = {"conjugate": torch.complex(u, u).conj(), "short": u.to(torch.uint16), "tagged": tagged}
    dataset = torch.utils.data.TensorDataset(u, -u)
    torch.save(saved | {"numpy": u.numpy(), "set": dataset}, tmp_path / "a.pt")
    file = DataFile(tmp_path / "a.pt")
    for key, own in (saved | {"numpy": u, "set/1": -u}).items():
        np.testing.assert_array_equal(file[key], own.resolve_conj().numpy(), strict=True)
    torch.save(u, tmp_path / "old.pt", _use_new_zipfile_serialization=False)
    with pytest.raises(ux.InputError, match=r"before version 1\.6"):
        DataFile(tmp_path / "old.pt")


def test_pickled_code_is_never_run(save_torch, tmp_path):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    assert DataFile(save_torch({"x": Tensor(STORAGE, 0, (8,), (1,)), "m": Marker()})).keys == ["x"]
    np.savez(tmp_path / "data.npz", x=np.array([Marker()]), y=np.ones(1))
    with pytest.raises(ux.InputError, match="Object arrays"):
        ux.read(tmp_path / "data.npz")
    assert not (tmp_path / "ran").exists()


def test_public_torch_file(public_data):
    data = ux.read(public_data / "darcy/darcy_test_16.pt")
    # As torch.load gives them.
    np.testing.assert_allclose(
        data.y[0, :2, 2:4], [[6.9495e-3, 8.0430e-3], [0.3631, 0.43076]], 1e-4
    )


def test_two_files_letter_case_byte_order_and_a_single_channel(tmp_path, rng):
    x, y = rng.normal(size=(2, 5, 6, 7))
    np.save(tmp_path / "x.npy", np.asfortranarray(x.astype(">f8")))
    with (tmp_path / "Y.NPZ").open("wb") as file:
        np.savez_compressed(file, Y=y[:, None], other=x)
    data = ux.read(tmp_path / "x.npy", tmp_path / "Y.NPZ", grid="Left, PERIODIC")
    np.testing.assert_array_equal([data.x, data.y[:, 0]], [x, y])
    assert data.domain.grid == data.codomain.grid == ux.Grid(6, 7, layout="left,periodic")


@pytest.fixture(scope="module")
def whole_files(tmp_path_factory):
    folder, u = tmp_path_factory.mktemp("damaged"), np.arange(12.0).reshape(3, 4)
    np.save(folder / "a.npy", u)
    np.savez(folder / "a.npz", x=u, y=u)
    np.savez(folder / "deepxde.npz", X=np.fromiter([u, u[:1].T], object), y=u)
    scipy.io.savemat(folder / "a.mat", {"x": u, "y": u})
    scipy.io.savemat(folder / "packed.mat", {"x": u, "y": u}, do_compression=True)
    with h5py.File(folder / "a.h5", "w") as file:
        file["x"], file["y"] = u, u
    (folder / "a.csv").write_text("id,x0,x1,x2,y\na,1,2.5,3,4\nb,5,6,,8\n")
    return folder


BINARY = ["a.npy", "a.npz", "deepxde.npz", "a.mat", "packed.mat", "a.h5"]


@pytest.mark.parametrize("name", BINARY)
@given(share=st.floats(0, 0.99))
def test_a_cut_off_file_is_refused(whole_files, name, share):
    whole, cut = (whole_files / name).read_bytes(), whole_files / f"cut-{name}"
    cut.write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(ux.InputError, match=r"cut off|holds"):
        ux.read(cut, cut)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*BINARY, "a.csv"])
@settings(max_examples=60)
@given(random=st.randoms(use_true_random=False))
def test_a_mutated_file_is_read_or_refused(whole_files, name, random):
    content, path = bytearray((whole_files / name).read_bytes()), whole_files / f"mutated-{name}"
    for _ in range(random.randint(1, 3)):
        content[random.randrange(len(content))] = random.randrange(256)
    path.unlink(missing_ok=True)
    path.write_bytes(content)
    with contextlib.suppress(ux.InputError):
        ux.io.inspect(path)
        data = ux.read(path, path if name == "a.npy" else None)
        assert len(data.x) == len(data.y) > 0


def test_an_absurd_size_is_refused_before_allocation(tmp_path):
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**5,) * 3}
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", header["shape"], float, chunks=(1, 8, 8))
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, archive.open("x.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, header)
    for name in ("a.h5", "a.npz"):
        with pytest.raises(ux.InputError, match="past the limit"):
            ux.io.read_functions(tmp_path / name)


def test_matlab_structs_and_labels(tmp_path):
    kinds = np.array(["up", "down", "up"], object)
    scipy.io.savemat(tmp_path / "a.mat", {"train": {"x": np.eye(3), "kind": kinds}})
    data = ux.read(tmp_path / "a.mat", input="train/x", target="train/kind")
    assert (data.x.tolist(), data.words.tolist()) == (np.eye(3).tolist(), kinds.tolist())


@pytest.mark.parametrize(("place", "value"), [(140, 205), (163, 59), (192 + 48, 73)])
def test_matlab_tags_that_scipy_would_trust(place, value, tmp_path):
    scipy.io.savemat(path := tmp_path / "a.mat", {"s": {"x": np.eye(2)}})
    content = bytearray(path.read_bytes())
    content[place] = value
    path.write_bytes(content)
    with pytest.raises(ux.InputError, match="damaged"):
        DataFile(path)


def test_public_arrays_are_those_of_their_own_libraries(public_data):
    for path in public_data.glob("antiderivative/*.npz"):
        data, own = ux.read(path), np.load(path, allow_pickle=True)
        np.testing.assert_array_equal([data.x, data.y], [own["X"][0], own["y"]])
        np.testing.assert_allclose(data.codomain.grid.points, own["X"][1], atol=1e-6)
    file = DataFile(path := public_data / "reaction_diffusion/data.mat")
    for key, own in scipy.io.loadmat(path).items():
        assert key.startswith("__") or np.array_equal(file[key], own)
    assert "--input f_train --target u_train --coordinates x,t" in ux.io.inspect(path)
    for path in [*public_data.glob("riemann/*/*.mat"), *public_data.glob("schroedinger/*.mat")]:
        for key, own in scipy.io.loadmat(path).items():
            assert key.startswith("__") or np.array_equal(DataFile(path)[key], own)
    for path in public_data.glob("transonic/*.npy"):
        np.testing.assert_array_equal(DataFile(path)["x"], np.load(path))
    file = DataFile(public_data / "matlab73/testhdf5_7.4_GLNX86.mat")
    np.testing.assert_allclose(file["testdouble"], [np.arange(9) * np.pi / 4])


def test_public_tensors_are_those_of_pytorch(public_data):
    torch = pytest.importorskip("torch")
    for path in public_data.glob("*/*.pt"):
        file = DataFile(path)
        numpy_parts = [np.ndarray, np.dtype, *(type(np.dtype(code)) for code in "fdl")]
        rebuild = np.ones(1).__reduce__()[0]
        numpy_parts += [rebuild, (rebuild, "numpy.core.multiarray._reconstruct")]
        with torch.serialization.safe_globals(numpy_parts):
            saved = torch.load(path, weights_only=True)
        if isinstance(saved, list):
            saved = {key: np.stack([record[key] for record in saved]) for key in saved[0]}
        for key, own in saved.items():
            if torch.is_tensor(own) or isinstance(own, np.ndarray):
                np.testing.assert_array_equal(file[key], np.asarray(own))


def test_public_tables_are_those_of_pandas(public_data):
    pandas = pytest.importorskip("pandas")
    for path in public_data.glob("*/*.csv"):
        own, found = pandas.read_csv(path), ux.io.read_functions(path)
        columns = [name for name in own if name[-1].isdigit() and ":" not in name]
        np.testing.assert_allclose(found.values, own[columns], 1e-14)
        points = [float(name.removeprefix("X")) for name in columns]
        np.testing.assert_allclose(found.space.grid.axes[0].points, points, atol=0.005)
        for name in DataFile(path).keys[1:]:
            np.testing.assert_array_equal(DataFile(path)[name], own[name])


def test_inspect_takes_a_saved_pair_for_inputs_and_targets(save_torch, rng):
    x, y = (Tensor(rng.normal(size=72).astype("f4"), 0, (9, 8), (8, 1)) for _ in "xy")
    assert "try: uapjax fit" in ux.io.inspect(save_torch((x, y)))


def test_a_damaged_heap_is_refused_before_hdf5_hangs_on_it(tmp_path):
    """In a process of its own, since a hang cannot be interrupted."""
    for place in ("strings", "attribute", "scale", "sound"):
        with h5py.File(path := tmp_path / f"{place}.h5", "w") as file:
            file["x"] = np.ones((4, 8))
            if place == "attribute":
                file["x"].attrs["MATLAB_class"] = "double"
            elif place == "scale":
                file["t"] = np.arange(8)
                file["t"].make_scale()
                file["x"].dims[1].attach_scale(file["t"])
            else:
                file["id"] = ["a"]
        if place != "sound":
            raw = bytearray(path.read_bytes())
            free = raw.index(b"GCOL") + 16 + 24  # after the header, and one value of 8 bytes
            raw[free + 8 : free + 16] = bytes(8)
            path.write_bytes(raw)
    code = """
import pathlib, uapjax as ux
for path in sorted(pathlib.Path().glob("*.h5")):
    try:
        ux.io.inspect(path)
    except ux.InputError as error:
        print(path.stem, "damaged" in str(error))
"""
    command = [sys.executable, "-c", code]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True, timeout=240)
    assert printed.splitlines() == ["attribute True", "scale True", "strings True"]
