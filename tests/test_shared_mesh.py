"""Closed forms and coordinate networks on a mesh that all samples share."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial import Delaunay

import uapjax as ux
from uapjax.spaces import interpolate_scattered
from uapjax.spaces._data._meshes import MeshScan


def on_sphere(count, rng):
    points = rng.normal(size=(count, 3))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


@pytest.mark.parametrize("ndim", [1, 2])
def test_interpolation_is_exact_at_nodes_and_for_linear_functions(ndim, rng):
    points, others = rng.random((2, 700, ndim), np.float32)
    points[::7], others[3], slope = np.nan, np.nan, rng.normal(size=ndim)
    values = np.c_[points @ slope, rng.normal(size=700)].astype(np.float32)
    given = jnp.asarray(values), jnp.asarray(points)
    at_nodes = interpolate_scattered(*given, jnp.asarray(points))
    np.testing.assert_allclose(at_nodes[1::7], values[1::7], atol=2e-3)
    found = interpolate_scattered(*given, jnp.asarray(others))
    np.testing.assert_allclose(found[:, 0], others @ slope, atol=1e-4)


def test_interpolation_on_a_surface_is_of_second_order(rng):
    f, others = lambda p: np.sin(3 * p[:, :1]) * p[:, 2:], on_sphere(1500, rng)
    errors = []
    for points in (on_sphere(500, rng), on_sphere(8000, rng)):
        found = interpolate_scattered(*map(jnp.asarray, (f(points), points, others)))
        errors.append(np.abs(found - f(others)).mean())
    assert errors[1] < errors[0] / 12 < 0.002


def square(side, length=1.0):
    along = np.linspace(0, 1, side)
    points = np.stack(np.meshgrid(along, along), -1).reshape(-1, 2)
    return ux.Geometry(np.float32(points * [length, 1]), Delaunay(points).simplices)


def problem(mesh, count, seed=0):
    """With f = b x + c y: u = sin(a x) + y + f², and a number."""
    a, b, c = np.random.default_rng(seed).uniform(0.5, 1.5, (3, count, 1))
    x, y = mesh.points.T[:, None]
    f = b * x + c * y
    targets = {"u": np.float32(np.sin(a * x) + y + f**2), "total": np.float32(a + b * c)[:, 0]}
    return {"mesh": mesh, "a": np.float32(a[:, 0]), "f": np.float32(f)}, targets


@pytest.fixture(scope="module")
def result():
    return ux.fit(ux.Pairs.of_meshes(*problem(square(16), 150)), calibration=0.2)


@pytest.mark.long
def test_a_closed_form_wins_and_predicts_on_another_mesh(result, tmp_path):
    assert (result.name, len(result.candidates)) == ("kernel", 2)
    assert "refitted" in str(result) and result.validation.relative_l2 < 1e-3
    ux.save(tmp_path / "m.uap", result.model)
    model, (x, y) = ux.load(tmp_path / "m.uap"), problem(square(23), 20, seed=1)
    found = ux.evaluate(model, ux.Pairs.of_meshes(x, y))
    assert found.relative_l2 < 2e-3 and found.unusual == 0
    lower, upper = model.predict_bands(x)
    assert lower["u"].shape == y["u"].shape and np.all(lower["u"] <= upper["u"])


@pytest.mark.long
def test_gradients_in_parameters_and_node_positions(result):
    x = problem(mesh := square(16), 1, seed=1)[0]
    (a,), (f,), node = x["a"], x["f"], 5 * 16 + 7

    def value(a, shift):
        points = jnp.asarray(mesh.points).at[node, 0].add(shift)
        geometry = ux.Geometry(points, mesh.cells)
        return result.model({"mesh": geometry, "a": a, "f": f + slope * shift * here})["u"][node]

    place, slope, here = mesh.points[node, 0], f[15], np.arange(256) == node
    expected = place * np.cos(a * place), a * np.cos(a * place) + 2 * f[node] * slope
    np.testing.assert_allclose(jax.jit(jax.grad(value, (0, 1)))(a, 0.0), expected, rtol=0.02)


def test_a_fit_scans_a_shared_mesh_once(monkeypatch):
    scans, scan = [], MeshScan.of
    monkeypatch.setattr(MeshScan, "of", lambda inputs: scans.append(1) or scan(inputs))
    data = ux.Pairs.of_meshes(*problem(square(9), 60))
    ux.fit(data, "linear")
    assert len(scans) == 1
    moved = {
        name: u + np.arange(60)[:, None, None] if name == "mesh" else u
        for name, u in data.x.items()
    }
    assert not any(data.replace(x=moved).mesh_scan.shared.values())


@pytest.mark.long
def test_another_shape_is_refused(result):
    whole = square(23)
    kept = np.linalg.norm(whole.points - 0.5, axis=1) > 0.3
    cells = whole.cells.simplices[kept[whole.cells.simplices].all(axis=1)]
    holed = ux.Geometry(whole.points[kept], (np.cumsum(kept) - 1)[cells])
    for mesh in (square(23, 1.4), holed):
        with pytest.raises(ux.InputError, match="'mesh' has another shape"):
            result.model.predict(problem(mesh, 2)[0])


def moving(side, count, seed):
    lengths = np.random.default_rng(seed).uniform(1, 4, count).astype(np.float32)
    meshes = [square(side, length) for length in lengths]
    u = [np.sin(mesh.points.sum(axis=1) / 2) / mesh.points.max() for mesh in meshes]
    return {"mesh": meshes, "length": lengths}, u


@pytest.mark.long
def test_a_mesh_that_moves_with_a_parameter():
    model, (x, y) = ux.fit(ux.Pairs.of_meshes(*moving(16, 30, 0))).model, moving(23, 5, 1)
    assert ux.evaluate(model, ux.Pairs.of_meshes(x, y)).relative_l2 < 0.003
    with pytest.raises(ux.InputError, match="that the other inputs imply"):
        model.predict({"mesh": [square(23, 3.5)], "length": [1.5]})
    program = ux.interop.export(model, {"mesh": square(16), "length": 1.5})
    (far,) = program.call(model.inputs({"mesh": [square(16, 3.5)], "length": np.float32([1.5])}))
    assert np.isnan(far[15]) and np.isfinite(far[0])


def test_closed_forms_refuse_meshes_that_they_cannot_follow(rng):
    x, y = moving(16, 30, 0)
    with pytest.raises(ux.InputError, match="do not tell where the mesh moves"):
        ux.fit(ux.Pairs.of_meshes({**x, "length": x["length"][::-1]}, y), "linear")
    clouds = {"mesh": rng.random((30, 256, 2)), "length": x["length"]}
    with pytest.raises(ux.InputError, match="use the 'attention' model"):
        ux.fit(ux.Pairs.of_meshes(clouds, y, 2), "kernel")


@pytest.mark.long
def test_a_coordinate_network_takes_values_beside_the_coordinates():
    def pairs(side, seed):
        mesh = square(side)
        x = problem(mesh, 200, seed)[0]
        points = np.broadcast_to(mesh.points, (200, side**2, 2))
        return ux.Pairs.of_meshes(np.concatenate([points, x["f"][..., None]], 2), x["f"] ** 2, 2)

    model = ux.fit(pairs(16, 0), "pca-net", steps=200).model
    assert ux.evaluate(model, pairs(23, 1)).relative_l2 < 0.03


@pytest.mark.long
def test_fine_tuning_refuses_another_region_also_beside_a_new_input(result):
    x, y = problem(square(16, length=3.0), 40, seed=1)
    x["b"] = np.linspace(0, 1, 40, dtype=np.float32)
    with pytest.raises(ux.InputError, match="fills another region"):
        ux.fit(ux.Pairs.of_meshes(x, y), result.model)
