"""Every shape of problem on meshes, and the attention network."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy.spatial import Delaunay

import uapjax as ux
from uapjax.models._attention_block import PIECE
from uapjax.training._pairs._nodes import Draws

SMALL = functools.partial(ux.models.attention_operator, width=16, depth=2, slots=4, modes=2)
EVEN = np.linspace(0, 1, 10)


def rectangle(length, along=EVEN, across=EVEN):
    points = np.stack(np.meshgrid(along, across), -1).reshape(-1, 2)
    return ux.Geometry(np.float32(points * [length, 1]), Delaunay(points).simplices)


def problem(count, rng, along=EVEN):
    """With f = a + b x on [0, L] × [0, 1]: u = y + the mean of f, and the integral of f."""
    lengths, (a, b) = rng.uniform(1, 2, count), rng.normal(size=(2, count))
    meshes = [rectangle(length, along) for length in lengths]
    f = [np.float32(a[i] + b[i] * mesh.points[:, 0]) for i, mesh in enumerate(meshes)]
    means = a + b * lengths / 2
    u = [np.float32(mesh.points[:, 1] + mean) for mesh, mean in zip(meshes, means, strict=True)]
    return {"mesh": meshes, "f": f}, {"u": u, "total": np.float32(means * lengths)}


@pytest.fixture(scope="module")
def model():
    data = ux.Pairs.of_meshes(*problem(400, np.random.default_rng(0)), features=["distance"])
    return ux.fit(data, SMALL, steps=600, calibration=0.1).model


@pytest.mark.long
@pytest.mark.optimised
def test_refining_a_mesh_changes_neither_a_field_nor_an_integral(model, tmp_path):
    ux.save(tmp_path / "m.uap", model)
    model, errors = ux.load(tmp_path / "m.uap"), []
    for along in (
        EVEN,
        np.union1d(EVEN, np.linspace(0, 4 / 9, 25).round(12)),
        np.linspace(0, 1, 25) ** 3,
    ):
        x, y = problem(20, np.random.default_rng(1), np.unique(along.round(9)))
        found = ux.evaluate(model, ux.Pairs.of_meshes(x, y, features=["distance"]))
        errors.append([found.by_quantity[name].over_spread for name in y])
    assert np.max(errors) < 0.06 and np.all(errors[1:] < 1.5 * np.array(errors[0]))


@pytest.mark.long
def test_errors_are_norms_by_the_meshes_quadrature(model, rng):
    x, y = problem(3, rng, EVEN**3)
    guesses, weights = model.predict(x)["u"], [mesh.quadrature() for mesh in x["mesh"]]
    given = zip(guesses, y["u"], weights, strict=True)
    expected = np.mean([np.sqrt(w @ (guess - u) ** 2 / (w @ u**2)) for guess, u, w in given])
    found = ux.evaluate(model, ux.Pairs.of_meshes(x, y, features=["distance"]))
    assert found.by_quantity["u"].relative_l2 == pytest.approx(expected, rel=1e-4)


@pytest.mark.long
def test_the_gradient_in_the_nodes_is_that_of_the_integral(model):
    mesh, f = rectangle(1.0), np.ones(100, "f4")
    stretched = lambda length: ux.Geometry(mesh.points * jnp.array([[length, 1]]), mesh.cells)
    total = lambda length: model({"mesh": stretched(length), "f": f})["total"]
    value, slope = jax.jit(jax.value_and_grad(total))(1.5)
    ends = model.predict({"mesh": [rectangle(1.49), rectangle(1.51)], "f": [f, f]})["total"]
    assert value == pytest.approx(ends.mean(), abs=1e-3)
    assert slope == pytest.approx(np.diff(ends)[0] / 0.02, abs=0.02) and 0.7 < slope < 1.3


@pytest.mark.long
def test_bands_hold_on_new_meshes(model, rng):
    x, y = problem(400, rng)
    lower, upper = model.predict_bands(x, 0.8)
    assert np.mean(np.all((lower["u"] <= y["u"]) & (y["u"] <= upper["u"]), axis=1)) > 0.6


@pytest.mark.long
def test_what_a_model_cannot_take_is_refused(model):
    mesh, f = rectangle(1.5), np.ones(100, "f4")
    for x, cause in [
        ({"mesh": [mesh.points], "f": [f]}, "needs cells or weights"),
        ({"mesh": [ux.Geometry(mesh.points)], "f": [f]}, "Sample 0 of 'mesh'.*cells"),
        ({"mesh": [mesh, mesh], "f": [f, f[:-1]]}, "Sample 1 has 99 rows for 100 nodes"),
        ({"mesh": [rectangle(1500.0)], "f": [f]}, "units"),
    ]:
        with pytest.raises(ux.InputError, match=cause):
            model.predict(x)


@pytest.mark.long
def test_pairs_give_a_model_the_features_that_it_was_trained_with(model, rng):
    x, y = problem(3, rng)
    errors = lambda *features: ux.evaluate(model, ux.Pairs.of_meshes(x, y, features=features))
    assert errors("normal", "distance", "boundary").rmse == errors("distance").rmse
    with pytest.raises(ux.InputError, match="had the features distance"):
        errors("boundary")


def test_a_finer_mesh_is_not_unusual_but_one_with_doubled_nodes_is(key, rng):
    def tilted(length, side):
        mesh = rectangle(length, *[np.linspace(0, 1, side)] * 2)
        return ux.Geometry(mesh.points @ np.float32([[0.6, 0, 0.8], [0, 1, 0]]), mesh.cells)

    data = ux.Pairs.of_meshes([tilted(own, 6) for own in rng.uniform(1, 2, 30)], rng.random(30))
    model = ux.models.build(SMALL, data, key).having_seen(data)
    assert not model.novelty([tilted(own, 41) for own in (1.3, 1.7)]).unusual.any()
    mesh = tilted(1.5, 6)
    corners = mesh.points[mesh.cells.simplices.ravel()]
    assert model.novelty(ux.Geometry(corners, np.arange(150).reshape(-1, 3))).unusual.all()


@pytest.mark.long
def test_curves_and_gaps_beside_a_mesh_are_alike_in_training_a_call_and_predict(key, rng):
    def inputs(*counts):
        t, nu = [np.sort(rng.random(n, "f4")) for n in counts], rng.random((len(counts), 2), "f4")
        return {"t": t, "f": [rng.random((n, 2), "f4") for n in counts], "nu": pd.DataFrame(nu)}

    x, curves = inputs(*range(30, 40)), np.float32(rng.random((10, 1)) * EVEN)
    data = ux.Pairs.of_meshes(x, {"u": x["t"], "curve": curves}, 1)
    model, x = ux.models.build(SMALL, data, key), inputs(50)
    x["f"][0][3, 0] = np.nan
    sample = {"t": x["t"][0], "f": x["f"][0], "nu": x["nu"].to_numpy()[0]}
    one, many = jax.jit(model)(sample), model.predict(x)
    assert many["curve"].shape == (1, 10) and many["u"].shape == (1, 50)
    for name in one:
        np.testing.assert_allclose(one[name], many[name][0], atol=1e-5)
    assert np.isfinite(model.quantities()[0][1].fields(x["f"][0][None])[0, 3, 1])
    with pytest.raises(ux.InputError, match="'f' has 1 rows for 50 nodes"):
        model(sample | {"f": sample["f"][:1]})


def test_a_loader_gives_meshes_of_any_smaller_size(rng):
    data, (x, y) = ux.Pairs.of_meshes(*problem(3, rng)), problem(2, rng, EVEN[::3])
    batch, expected = data.like(x, y), ux.Pairs.of_meshes(x, y)
    for (_, found), (_, own) in zip(batch.inputs, expected.inputs, strict=True):
        np.testing.assert_array_equal(found[:, :40], own)
        assert found.shape[1] == 100 and np.isnan(found[:, 40:]).all()
    with pytest.raises(ux.InputError, match="Include the largest mesh"):
        expected.like(*problem(2, rng))


def test_a_shape_under_several_loads_is_one_group(rng):
    meshes = [rectangle(length) for length in rng.uniform(1, 2, 24) for _ in range(3)]
    data = ux.Pairs.of_meshes({"mesh": meshes, "load": rng.random(72)}, rng.random(72))
    groups = ux.training.grouped(data)[0].groups.reshape(24, 3)
    assert len(np.unique(groups)) == 24 and not np.ptp(groups, axis=1).any()


def test_options_concern_what_is_beside_the_mesh(rng):
    mesh, u, v = rectangle(1.0), rng.random((9, 100)), rng.random((9, 2, 12))
    data = ux.Pairs.of_meshes(
        {"mesh": mesh, "v": v},
        {"u": u, "w": v[:, 0]},
        input_channels={"v": "first"},
        target_grid={"w": ux.Grid(12, layout="periodic")},
    )
    assert data.domain["v"].channels == 2 and data.codomain["w"].grid.axes[0].periodic
    with pytest.raises(ux.InputError, match="nodes last"):
        ux.Pairs.of_meshes(mesh, np.stack([u, u], axis=1))
    at_points = ux.Pairs.of_meshes({"v": v[:, 0], "at": mesh}, u, target_points="at")
    with pytest.raises(ux.InputError, match="they are meshes"):
        ux.fit(at_points, symmetries=["flip:0"])


@pytest.mark.long
@pytest.mark.optimised
def test_boundary_values_give_the_interior_at_any_points(rng):
    def samples(count, nodes, queries):
        """Harmonic functions on the unit disc."""
        c, angles = rng.normal(size=(count, 3, 1)), 2 * np.pi * np.arange(nodes) / nodes
        rim = np.float32([np.cos(angles), np.sin(angles)]).T
        inside = np.float32(rng.uniform(-0.7, 0.7, (count, queries, 2)))
        u = lambda p: np.float32(c[:, 0] + c[:, 1] * p[..., 0] + c[:, 2] * p[..., 1])
        x = {"rim": ux.Geometry(rim, weights=np.full(nodes, 2 * np.pi / nodes)), "g": u(rim)}
        return x | {"at": inside}, u(inside)

    data = ux.Pairs.of_meshes(*samples(300, 24, 16), target_points="at")
    model = ux.fit(data, SMALL, steps=500).model
    x, y = samples(8, 32, 16)
    found = model.predict(x)
    assert np.linalg.norm(found - y) < 0.08 * np.linalg.norm(y)
    fewer = model.predict(x | {"at": [points[: 5 + i] for i, points in enumerate(x["at"])]})
    np.testing.assert_allclose(fewer[:, :5], found[:, :5], atol=1e-5)
    assert np.isnan(fewer[0, 5:]).all()


@pytest.mark.long
def test_a_function_on_a_grid_with_one_target_point_in_each_sample(rng):
    t, c, at = np.linspace(0, 1, 20), rng.normal(size=(3000, 2)), rng.random((3000, 1, 1))
    v = np.float32(c[:, :1] + c[:, 1:] * t)
    integrals = lambda c, s: np.float32(c[:, :1] * s + c[:, 1:] * s**2 / 2)
    x, y = {"v": v, "at": np.float32(at)}, integrals(c, at[..., 0])[:, 0]
    model = ux.fit(ux.Pairs.of_meshes(x, y, target_points="at"), SMALL, steps=400).model
    found = model.predict({"v": v[:9], "at": ux.Geometry(np.float32(t))})
    assert np.linalg.norm(found - integrals(c[:9], t)) < 0.05 * np.linalg.norm(found)


def test_attention_is_its_formula_on_a_grid_and_on_a_mesh(key, rng):
    A = ux.models.Attention.random(6, 5, 3, key=key)
    grid, h = ux.Grid(4, 5), np.float32(rng.normal(size=(20, 6)))
    K, M, expected = np.asarray(A.keys.matrix), np.asarray(A.mixing.matrix), np.zeros((20, 5))
    for k in K:
        mean = np.average(h, axis=0, weights=grid.weights.ravel() * np.exp(h @ k))
        expected += np.outer(np.exp(h @ k) / np.exp(h @ K.T).sum(axis=1), M @ mean)
    mesh = ux.spaces.Mesh(jnp.zeros((20, 2)), jnp.asarray(grid.weights.ravel(), "f4"))
    apply = jax.jit(lambda h: (A(h, mesh), A(h.reshape(4, 5, 6), grid).reshape(20, 5)))
    np.testing.assert_allclose(apply(h), [expected] * 2, atol=1e-5)


@pytest.mark.long
def test_a_large_mesh_in_pieces_equals_its_copies_merged(key, rng):
    points, copies = np.float32(rng.random((90, 2))), PIECE // 90 + 7
    small = ux.Geometry(points, weights=np.ones(90))
    large = ux.Geometry(np.repeat(points, copies, 0), weights=np.full(90 * copies, 1 / copies))
    model = ux.models.build(SMALL, ux.Pairs.of_meshes(small, rng.random((2, 90), "f4")), key)
    np.testing.assert_allclose(model.predict(large)[:, ::copies], model.predict(small), atol=1e-5)


def test_drawn_nodes_integrate_as_the_mesh_does(rng):
    mesh = rectangle(2.0, np.linspace(0, 1, 150) ** 3, np.linspace(0, 1, 100))
    f = np.exp(mesh.points.sum(axis=1))
    data = ux.Pairs.of_meshes(mesh, np.tile(f, (6, 1)) * np.arange(1, 7)[:, None])
    drawn = Draws(data).pairs(np.zeros(8, int), rng)
    integrals = np.sum(drawn.x[..., 2] * drawn.y, axis=1)
    np.testing.assert_allclose(integrals, (np.e**2 - 1) * (np.e - 1), rtol=4e-3)
    assert drawn.y.shape == (8, 4096) and np.ptp(integrals) > 0


@pytest.mark.long
@pytest.mark.optimised
def test_training_on_drawn_nodes_serves_whole_meshes(rng):
    t = np.float32(np.linspace(0, 1, 9000) ** 2)
    c = np.float32(rng.uniform(1, 2, (24, 1)))
    x = {"t": ux.Geometry(t, np.c_[:8999, 1:9000]), "f": c * t}
    result = ux.fit(ux.Pairs.of_meshes(x, c / 2 + t), SMALL, steps=100)
    assert result.validation.relative_l2 < 0.03
