"""Meshes and target points that are arrays or columns in data files."""

import json
from pathlib import Path

import hypothesis
import jax
import meshio
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.spatial
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from plates import NODES, TRIANGLES, plate, present, save_plates

import uapjax as ux

pytestmark = pytest.mark.usefixtures("in_a_new_folder")


@pytest.mark.long
@hypothesis.given(
    count=st.sampled_from([3, 7, 31]),
    shared=st.booleans(),
    apart=st.booleans(),
    last=st.tuples(st.booleans(), st.booleans(), st.booleans()),
    from_one=st.booleans(),
)
@hypothesis.settings(suppress_health_check=[hypothesis.HealthCheck.function_scoped_fixture])
def test_any_layout_of_arrays_gives_the_same_pairs(count, shared, apart, last, from_one):
    rng = np.random.default_rng(count)
    points = NODES * (np.ones((count, 1, 1)) if shared else rng.uniform(1, 2, (count, 1, 1)))
    mu, u = rng.normal(size=(count, 4)), rng.normal(size=(count, len(NODES)))
    stored = points[0] if shared else points
    arrays = {"x": stored[..., 0], "y": stored[..., 1]} if apart else {"nodes": stored}
    keys = ",".join(arrays)
    arrays = {name: own.T if last[0] else own for name, own in arrays.items()}
    arrays |= {"mu": mu.T if last[1] else mu, "u": u.T if last[2] else u}
    arrays["t"] = TRIANGLES.T + 1.0 if from_one else TRIANGLES
    scipy.io.savemat("a.mat", arrays)
    data = ux.read("a.mat", points=keys, cells="t", input="mu", target="u")
    expected = ux.Pairs.of_meshes([ux.Geometry(own, TRIANGLES) for own in points], u)
    for found in (data, ux.read("a.mat", like=(data.domain, data.codomain))):
        geometry, numbers = found.domain.take(found.x)
        assert_allclose(geometry, expected.x)
        assert_array_equal(numbers, mu)
        assert_array_equal(found.y, u)
    inputs = ux.io.read_inputs("a.mat", like=data.domain)
    assert_allclose(data.domain.take(inputs.values)[0], expected.x)
    ux.io.write("u.npy", {"u": data.y}, data.codomain)
    assert_array_equal(np.load("u.npy"), arrays["u"])


@pytest.mark.parametrize("place", [0, 3])
def test_a_column_of_sizes_or_regions_is_no_corner(place):
    np.savez("a.npz", p=NODES, t=np.insert(TRIANGLES, place, 3, axis=1), u=np.ones((5, 20)))
    data = ux.read("a.npz", points="p", cells="t", target="u")
    assert_allclose(data.x[0, :, 2], ux.Geometry(NODES, TRIANGLES).quadrature())


def test_target_points_stay_with_their_ids(rng):
    ids, points = np.arange(7), rng.random((7, 11, 2))
    np.savez("x.npz", id=ids, mu=ids / 2, q=points)
    np.savez("y.npz", id=ids[::-1], u=points[::-1, :, 0])
    data = ux.read("x.npz", "y.npz", input="mu", target="u", target_points="q")
    assert_array_equal(data.x["q"], points)
    assert_array_equal(data.y, points[..., 0])


def test_a_shared_mesh_in_a_file_of_its_own(rng):
    mu, u = rng.normal(size=(9, 1)), rng.normal(size=(9, len(NODES)))
    Path("new").mkdir()
    for name, array in {"mu": mu, "u": u, "xy": NODES.T, "new/mu": mu[:2]}.items():
        np.save(f"{name}.npy", array)
    data = ux.read("mu.npy", "u.npy", points="xy.npy")
    assert_array_equal(data.x["points"][4], NODES)
    assert_array_equal(ux.io.read_inputs("mu.npy", like=data.domain).values["x"], mu[:, 0])
    with pytest.raises(ux.InputError, match="needs the points"):
        ux.io.read_inputs("new/mu.npy", like=data.domain)
    np.save("fine.npy", rng.random((50, 2)))
    found = ux.io.read_inputs("new/mu.npy", like=data.domain, points="fine.npy")
    assert found.values["points"].shape == (2, 50, 2)


def test_a_file_for_each_sample_with_weights_and_groups():
    Path("runs").mkdir()
    for i in range(4):
        points = plate(i)[0]
        arrays = {"w": np.full(len(points), i + 1.0), "v": points, "nu": i, "batch": i // 2}
        np.savez(f"runs/{i}.npz", points=points, **arrays)
    data = ux.read("runs", points="points", weights="w", input="nu", target="v", group="batch")
    assert_array_equal(data.x["points"][:, 0, 2], [1, 2, 3, 4])
    assert_array_equal(present(data.y)[3], plate(3)[0])
    assert_array_equal(data.groups, [0, 0, 1, 1])


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ({"u": np.ones((5, 19))}, {}, r"do not fit together: 'p' \(20, 2\), 'u' \(5, 19\)"),
        ({"t": TRIANGLES + 5}, {"cells": "t"}, r"a\.npz: Cell \d+ names node"),
        ({"p": np.r_[[[np.nan, 0]], NODES[1:]]}, {}, r"a\.npz: Node 0"),
        ({"p": np.r_[NODES[1:], [[np.nan] * 2]]}, {}, "coordinates are NaN"),
        ({}, {"cells": "t"}, "has no 't', which --cells names"),
        ({}, {"features": "normal"}, "--cells"),
        ({}, {"stride": 2}, "no --stride"),
        ({}, {"mesh": 2}, "leave out --mesh"),
        ({}, {"points": None, "cells": "t"}, "--points"),
    ],
)
def test_bad_arrays_are_refused(arrays, options, message):
    np.savez("a.npz", **{"p": NODES, "u": np.ones((5, 20))} | arrays)
    with pytest.raises(ux.InputError, match=message):
        ux.read("a.npz", **{"points": "p", "target": "u"} | options)


def test_public_arrays(public_data):
    path = public_data / "holed_poisson/holed_poisson.pt"
    assert "--points x,y --cells triang --input mu --target u" in ux.io.inspect(path)
    data = ux.read(path, points="x,y", cells="triang", target="u")
    assert_array_equal(data.y, ux.io.DataFile(path)["u"].T)
    names = "params", "snapshots_p_airfoil", "coords_airfoil"
    inputs, targets, points = (str(public_data / f"transonic/{name}.npy") for name in names)
    assert ux.read(inputs, targets, points=points).x["points"].shape == (100, 448, 2)
    cars = ux.read(public_data / "car/mini_car.pt", points="vertices", target="press")
    assert cars.x.shape == (3, 3586, 3) and cars.y.shape == (3, 3586)


@pytest.mark.long
def test_rows_with_the_same_sensors_are_one_sample(run, rng):
    sensors = np.tile(rng.normal(size=(12, 1)) * np.linspace(1, 2, 10), (3, 1))
    points = rng.random((36, 1))
    np.savez("a.npz", X_train0=sensors, X_train1=points, y_train=sensors[:, :1] * points)
    data = ux.read("a.npz")
    assert_array_equal(data.x["X"], sensors[:12])
    assert_array_equal(data.x["X/1"][5], points[5::12])
    assert_array_equal(data.y, data.x["X"][:, :1] * data.x["X/1"][..., 0])
    run("fit a.npz --steps 2 --out m.uap")
    run("predict m.uap a.npz --out y.npy")
    assert_allclose(np.load("y.npy")[5::12, 0], ux.load("m.uap").predict(data.x)[5], 1e-4, 1e-6)


def test_curves_with_their_own_times(rng):
    ids = rng.permutation(np.repeat(np.arange(12), rng.integers(4, 9, 12)))
    frame = pd.DataFrame({"id": ids, "t": rng.random(len(ids)), "dose": ids / 2})
    frame["level"] = frame.t * frame.dose
    frame.to_csv("a.csv", index=False)
    data = ux.read("a.csv", points="t", input="dose", target="level")
    for i, (_, rows) in enumerate(frame.groupby("id", sort=False)):
        assert_array_equal(present(data.x["t"])[i][:, 0], rows.t)
        assert_array_equal(present(data.y)[i], rows.level)

    # Targets in a second table go with the curves by their ids.
    pd.DataFrame({"id": np.arange(12), "age": np.arange(12) * 1.5}).to_csv("b.csv", index=False)
    ages = ux.read("a.csv", "b.csv", points="t", input="level", target="age").y
    assert_array_equal(ages, 3 * data.x["dose"])

    inputs = ux.io.read_inputs("a.csv", like=data.domain)
    points, spaces = ux.io.coordinates_of(inputs.space, inputs.values, data.codomain)
    ux.io.write(
        "found.csv", points | {"level": data.y}, spaces | {"level": data.codomain}, inputs.ids
    )
    found = pd.read_csv("found.csv").merge(frame, on=["id", "t"])
    assert len(found) == len(frame) and found.level_x.equals(found.level_y)


@pytest.mark.long
def test_a_tensor_at_the_nodes_keeps_its_shape(run, rng, vtk):
    mu, modes = rng.normal(size=(30, 2)), rng.normal(size=(2, len(NODES), 3, 3))
    stress = np.tensordot(mu, modes, 1)
    np.savez("a.npz", p=NODES, t=TRIANGLES, mu=mu, stress=stress)
    run("fit a.npz --points p --cells t --input mu --target stress --model linear --out m.uap")
    run("predict m.uap a.npz --out b.npy")
    assert_allclose(np.load("b.npy"), stress, atol=1e-3)
    assert json.loads(run("evaluate m.uap a.npz --json"))["relative_l2"] < 1e-3
    save_plates(count=1)
    model, mesh = ux.load("m.uap"), ux.Geometry(NODES, TRIANGLES)
    ux.io.write_meshes(["b.vtu"], ["runs/run0.vtu"], {"s": stress}, {"s": model.codomain})
    assert_allclose(meshio.read("b.vtu").point_data["s"], stress[0].reshape(-1, 9))

    # As an input too, on meshes of two sizes.
    meshes = [ux.Geometry(*plate(i % 2)) for i in range(30)]
    tensors = [u[: len(own.points)] for u, own in zip(stress, meshes, strict=True)]
    data = ux.Pairs.of_meshes({"mesh": meshes, "k": tensors}, tensors)
    model = ux.models.attention_operator(data, width=4, depth=1, slots=2, key=jax.random.key(0))
    assert model.predict({"mesh": meshes[:2], "k": tensors[:2]}).shape == (2, 20, 3, 3)
    assert jax.eval_shape(lambda k: model({"mesh": mesh, "k": k}), stress[0]).shape == (20, 3, 3)
