"""Problems of several named quantities: fields beside numbers, scales, geometry, complex values."""

import functools

import equinox as eqx
import hypothesis
import hypothesis.strategies as st
import jax
import numpy as np
import pytest

import uapjax as ux
from uapjax import models

pytestmark = pytest.mark.filterwarnings("ignore:The model is no better")


def waves(count, size, seed=0):
    t = 2 * np.pi * np.arange(size) / size
    modes = [f(k * t) / k for k in (1, 2) for f in (np.sin, np.cos)]
    return np.random.default_rng(seed).normal(size=(count, 4)) @ modes


def transport(count, size=16, seed=0, speed=0.1):
    """Advection and diffusion, solved exactly, with the energy that is left."""
    rng, a = np.random.default_rng(seed + 1), waves(count, size, seed)
    c, nu = rng.uniform(0, speed, count), rng.uniform(1e-3, 4e-3, count)
    k = 2 * np.pi * np.fft.rfftfreq(size, 1 / size)
    u = np.fft.irfft(np.fft.rfft(a) * np.exp(-1j * np.outer(c, k) - np.outer(nu, k**2)), size)
    return {"a": a, "c": c, "nu": nu}, {"u": u, "energy": (u**2).mean(axis=1)}


def first(arrays):
    return {name: array[0] for name, array in arrays.items()}


def relative(guess, truth):
    rows = lambda u: np.nan_to_num(u).reshape(len(u), -1)
    return np.mean(
        np.linalg.norm(rows(guess - truth), axis=1) / np.linalg.norm(rows(truth), axis=1)
    )


def small(name):
    if name in ("linear", "kernel"):
        return name
    return functools.partial(models.PRESETS[name], width=16, depth=2)


@pytest.mark.long
@pytest.mark.parametrize(
    "name", ["linear", "kernel", *sorted(set(models.PRESETS) - {*models.ON_MESHES, "field"})]
)
def test_every_family_takes_any_mix_and_answers_by_name(name, tmp_path):
    budget = {} if name in ("linear", "kernel") else {"steps": 300}
    model = ux.fit(ux.Pairs(*transport(200), "periodic"), small(name), **budget).model
    x, y = transport(30, 32, seed=5)
    predicted = model.predict(x)
    assert {key: u.shape for key, u in predicted.items()} == {"u": (30, 32), "energy": (30,)}
    assert relative(predicted["u"], y["u"]) < 0.35
    for key, u in jax.vmap(model)(x).items():
        np.testing.assert_allclose(u, predicted[key], atol=0.02 if name == "kernel" else 1e-4)
    errors = ux.evaluate(model, ux.Pairs(x, y, "periodic")).by_quantity
    assert errors["u"].relative_l2 == pytest.approx(relative(predicted["u"], y["u"]), 1e-4)
    rmse = np.sqrt(np.mean((predicted["energy"] - y["energy"]) ** 2))
    assert errors["energy"].over_spread == pytest.approx(rmse / y["energy"].std(), 1e-4)
    ux.save(tmp_path / "model.uap", model)
    np.testing.assert_array_equal(ux.load(tmp_path / "model.uap").predict(x)["u"], predicted["u"])


@pytest.mark.long
@pytest.mark.optimised
def test_the_defaults_learn_a_field_and_a_number_from_a_field_and_two_numbers():
    result = ux.fit(ux.Pairs(*transport(500, speed=0.5), "periodic"))
    x, y = transport(200, seed=5, speed=0.5)
    for name, predicted in result.model.predict(x).items():
        assert relative(predicted, y[name]) < 0.02, name


@functools.cache
def in_other_units(name, factor):
    x, y = transport(120)
    x, y = ({key: u * factor if key == name else u for key, u in s.items()} for s in (x, y))
    return ux.fit(ux.Pairs(x, y, "periodic"), steps=60)


@pytest.mark.long
@hypothesis.settings(max_examples=5)
@hypothesis.given(st.sampled_from(["a", "c", "nu", "u", "energy"]), st.floats(-8, 8))
@hypothesis.example("nu", 8)
@hypothesis.example("energy", -8)
def test_the_units_of_one_quantity_change_no_error_and_no_choice(name, decades):
    usual, other = in_other_units(None, 1), in_other_units(name, 10.0**decades)
    assert other.name == usual.name
    for ours, theirs in zip(usual.candidates, other.candidates, strict=True):
        for key, errors in ours.errors.by_quantity.items():
            found = theirs.errors.by_quantity[key].over_spread
            assert found == pytest.approx(errors.over_spread, rel=0.2), (ours.name, key)


@pytest.mark.long
def test_bands_hold_for_each_quantity():
    model = ux.fit(ux.Pairs(*transport(600), "periodic"), "kernel", calibration=0.5).model
    x, y = transport(500, seed=5)
    lower, upper = model.predict_bands(x, 0.8)
    for name, truth in y.items():
        inside = ((lower[name] <= truth) & (truth <= upper[name])).reshape(500, -1).all(axis=1)
        assert 0.7 < inside.mean() < 0.9


def test_a_missing_quantity_is_named():
    x, y = transport(30)
    model = ux.fit(ux.Pairs(x, y), "linear").model
    with pytest.raises(ux.InputError, match="'nu' is missing"):
        model.predict({"a": x["a"], "c": x["c"]})
    with pytest.raises(ux.InputError, match="'c' has 29"):
        ux.Pairs(x | {"c": x["c"][1:]}, y)


@pytest.mark.long
def test_the_gradient_by_name_is_that_of_a_linear_functional():
    x, _ = transport(60)
    weight = np.sin(2 * np.pi * np.arange(16) / 16)
    y = {"J": (x["a"] * weight).mean(axis=1) + 3 * x["c"]}
    model = ux.fit(ux.Pairs(x, y, "periodic"), "linear").model
    gradient = ux.physics.input_gradient(model, lambda y, grids: y["J"], first(x))
    np.testing.assert_allclose(gradient["a"], weight, atol=0.01)
    assert gradient["c"] == pytest.approx(3, 0.01)


@pytest.mark.long
def test_a_field_on_another_domain_is_embedded():
    edge, inside = waves(150, 24), waves(150, 12, seed=1)[:, :, None] * np.ones(10)
    y = inside + edge[:, 3, None, None]
    grids = {"edge": ux.Grid(24, layout="periodic", bounds=(0, 4))}
    data = ux.Pairs({"edge": edge, "inside": inside}, y, grids)
    assert ux.fit(data, small("spectral"), steps=300).validation.relative_l2 < 0.1


@pytest.mark.parametrize(
    "wrap", [lambda row: row, lambda row: {"row": row}, lambda row: row[..., None]]
)
def test_a_row_of_parameters_is_not_a_curve(wrap):
    p = np.random.default_rng(0).uniform(1, 2, (200, 3))
    y = p[:, :1] * np.sin(p[:, 1:2] * np.linspace(0, 3, 20)) + p[:, 2:]
    data = ux.Pairs(wrap(p * [1e9, 1, 1e-6]), y)
    assert ux.fit(data, "kernel").validation.relative_l2 < 0.002


def rows_of_parameters():
    rng = np.random.default_rng(0)
    noise = lambda count: rng.normal(size=(80, count))
    related = lambda count: noise(1) + 0.2 * noise(count)
    units = np.array([1e6, 1, 1e-6])
    return {
        "sorted by size": noise(20) * np.logspace(0, 8, 20),
        "related": related(3) * [1000, 30, 1],
        "related, with offsets": related(3) + np.array([1e5, 0, 300]),
        "related, one large at the end": related(8) * np.r_[1e9, np.ones(7)],
        "related and many": related(20) * 10.0 ** rng.integers(-6, 6, 20),
        "none complete": np.where(np.eye(3)[np.arange(80) % 3], np.nan, noise(3) * units),
        "imaginary": 1j * noise(3) * units,
    }


@pytest.mark.parametrize("name", rows_of_parameters())
def test_parameters_of_very_different_sizes_are_each_scaled(name):
    data = ux.Pairs(rows_of_parameters()[name], waves(80, 24))
    assert data.domain.grid == ux.Grid()


@pytest.mark.parametrize("size", [9, 16, 33])
def test_curves_that_are_pinned_or_decay_are_still_curves(size):
    t, a = np.linspace(0, 1, size), np.random.default_rng(0).uniform(1, 2, (80, 1))
    for shape in (np.sin(np.pi * t), np.exp(-20 * t)):
        assert ux.Pairs(a * shape, a[:, 0]).domain.grid.shape == (size,)


def test_short_smooth_curves_are_still_curves():
    assert ux.Pairs(waves(100, 12), np.arange(100.0)).domain.grid == ux.Grid(12, layout="periodic")


@pytest.mark.parametrize("sign", ["positive", "signed"])
def test_samples_over_decades_are_all_fitted(sign):
    def problem(seed):
        shape, power = waves(300, 16, seed), np.random.default_rng(seed).uniform(-3, 3, 300)
        y = np.exp(shape / 3) if sign == "positive" else shape + 0.3
        return {"shape": shape, "power": power}, y * 10 ** power[:, None]

    model = ux.fit(ux.Pairs(*problem(0), "periodic"), "kernel").model
    x, y = problem(1)
    assert relative(model.predict(x), y) < 0.05


def test_a_field_over_decades_may_be_zero_on_its_boundary():
    x = waves(200, 16)
    y = np.exp(5 * x) * (np.arange(16) > 0)
    model = ux.fit(ux.Pairs(x[:150], y[:150]), "kernel").model
    assert relative(model.predict(x[150:]), y[150:]) < 0.2


def test_a_closed_form_minimises_the_relative_error():
    rng = np.random.default_rng(0)
    x = waves(400, 16) * np.where(np.arange(400) % 8, 1, 30)[:, None]
    y = np.where(np.arange(400)[:, None] % 8, 2 * x, 3 * x) + 1e-3 * rng.normal(size=x.shape)
    model = ux.fit(ux.Pairs(x, y, "periodic", scale="linear"), "linear").model
    # Pooled squares would follow the few large samples, and be half wrong on all the others.
    assert relative(model.predict(x), y) < 0.2


def test_a_value_without_a_logarithm_is_refused():
    k = 10 ** np.random.default_rng(0).uniform(-4, 0, 50)
    model = ux.fit(ux.Pairs({"k": k}, np.log(k), scale={"k": "log"}), "linear").model
    assert model.predict({"k": [1e-2]}) == pytest.approx(np.log(1e-2), 1e-3)
    with pytest.raises(ux.InputError, match="logarithmic"):
        model.predict({"k": [0.0]})


def around_an_obstacle(count, size, seed):
    rng, t = np.random.default_rng(seed), np.linspace(0, 1, size)
    centre, speed = rng.uniform(0.3, 0.7, (2, count, 1, 1)), rng.uniform(1, 2, (count, 1, 1))
    distance = np.hypot(t[:, None] - centre[0], t - centre[1])
    x = np.where(distance < 0.2, np.nan, speed)
    return x, x * distance


@pytest.mark.long
def test_shared_nan_is_geometry_that_the_network_sees():
    model = ux.fit(ux.Pairs(*around_an_obstacle(200, 12, 0)), small("spectral"), steps=400).model
    x, y = around_an_obstacle(20, 12, 1)
    for predicted in (model.predict(x), np.asarray(jax.vmap(model)(x))):
        np.testing.assert_array_equal(np.isnan(predicted), np.isnan(y))
        assert relative(predicted, y) < 0.08
    gradient = jax.grad(lambda u: jax.numpy.nansum(model(u)))(x[0])
    assert np.isfinite(gradient).all()


def on_several_domains():
    """Inputs and targets, of which the second are linear in the first where they exist."""
    a, b = (waves(80, 8, i)[:, :, None] + waves(80, 8, i + 1)[:, None] for i in (0, 2))
    rows = np.arange(8)[:, None]
    off = lambda outside, u: np.where(outside, np.nan, u)
    sea, land = off(rows < 4, a), off(rows >= 4, b)
    moving = off(rows == np.arange(80)[:, None, None] % 2, a)
    return {
        "sea to land": (sea, a[:, ::-1] + 0 * land),
        "two inputs": ({"sea": sea, "land": land}, 2 * sea),
        "two channels": (np.stack([sea, land], -1), 2 * sea),
        "a smaller target": (sea, off(rows == 4, sea)),
        "a larger target": (off(rows == 4, sea), off(rows < 4, a[:, 5:6])),
        "one channel": (np.stack([b, moving], -1), b[:, 5:6] + 0 * moving),
        "target channels": (moving, np.stack([a[:, 5:6] + 0 * u for u in (moving, land, a)], -1)),
        "moving and fixed": (moving, off(rows == 7, a[:, 5:6] + 0 * moving)),
    }


@pytest.mark.long
@pytest.mark.parametrize("name", on_several_domains())
def test_each_target_is_predicted_on_its_own_domain(name, tmp_path):
    x, y = on_several_domains()[name]
    inputs, targets = ("last" if np.ndim(u) == 4 else None for u in (x, y))
    data = ux.Pairs(x, y, "closed", input_channels=inputs, target_channels=targets)
    model = ux.fit(data, "linear").model
    ux.save(tmp_path / "model.uap", model)
    predicted = ux.load(tmp_path / "model.uap").predict(x)
    np.testing.assert_array_equal(np.isnan(predicted), np.isnan(y))
    assert relative(predicted, y) < 0.05


def test_a_domain_that_no_input_marks_is_refused_with_a_remedy_that_works():
    _, y = around_an_obstacle(20, 12, 0)
    with pytest.raises(ux.InputError, match=r"if an input is NaN there too.*--gaps"):
        ux.Pairs(np.isnan(y), y, outside=True)
    assert ux.Pairs(np.isnan(y), y, outside=True, gaps=True).codomain.gaps


@pytest.mark.long
def test_a_number_that_was_not_observed_is_left_out_or_taken_as_the_mean():
    x, _ = transport(100)
    y = {"u": 2 * x["a"], "total": 3 * x["c"] + x["a"][:, 0]}
    missing = lambda u: np.where(np.arange(100) % 4, u, np.nan)
    inputs, targets = x | {"nu": missing(x["nu"])}, y | {"total": missing(y["total"])}
    data = ux.Pairs(inputs, targets, "periodic", gaps=True)
    result = ux.fit(data, "linear", calibration=0.3)
    predicted = result.model.predict(inputs, extrapolate=True)
    np.testing.assert_allclose(predicted["total"], y["total"], atol=0.01)
    assert result.validation.by_quantity["total"].over_spread < 0.01
    assert np.isfinite(result.model.bands[1].scores).all()
    model = small("pca-net")(data, key=jax.random.key(0))
    objective, batch = ux.training.Supervised.of(model, data), ux.training.encode(model, data)
    gradient = eqx.filter_jit(eqx.filter_grad(lambda m: objective(m, batch).mean()))(model)
    assert all(np.isfinite(a).all() for a in jax.tree.leaves(gradient))
    with pytest.raises(ux.InputError, match="all NaN"):
        ux.Pairs(x, {"p": missing(x["c"]), "q": missing(x["nu"])}, gaps=True)


def test_nan_that_nothing_explains_is_refused():
    x, y = around_an_obstacle(20, 12, 0)
    y[3, 0, 0] = np.nan
    with pytest.raises(ux.InputError, match=r"\(3, 0, 0\)"):
        ux.Pairs(x, y)


@pytest.mark.long
@pytest.mark.parametrize("name", ["linear", "spectral"])
def test_complex_fields_come_out_complex(name):
    x = waves(120, 16) + 1j * waves(120, 16, seed=1)
    y = np.exp(0.7j) * np.roll(x, 2, axis=1)
    budget = {} if name == "linear" else {"steps": 300}
    model = ux.fit(ux.Pairs(x[20:], y[20:], "periodic"), small(name), **budget).model
    assert relative(model.predict(x[:20]), y[:20]) < 0.05
    np.testing.assert_allclose(model(x[0]), model.predict(x[:1])[0], atol=1e-4)


@pytest.mark.long
def test_numbers_reach_the_layers_after_the_first():
    x, y = transport(30)
    model = small("spectral")(ux.Pairs(x, y["u"], "periodic"), key=jax.random.key(0))
    zeros = jax.tree.map(np.zeros_like, model.network.network.lift)
    blind = eqx.tree_at(lambda m: m.network.network.lift, model, zeros)
    assert np.abs(blind(first(x)) - blind(first(x) | {"nu": 4 * x["nu"][0]})).max() > 1e-5


@pytest.mark.long
def test_meshes_take_numbers_and_give_them():
    rng = np.random.default_rng(0)
    nodes, load = [rng.random((rng.integers(20, 30), 2)) for _ in range(80)], rng.uniform(1, 3, 80)
    fields = [p[:, 0] * s for p, s in zip(nodes, load, strict=True)]
    data = ux.Pairs.of_meshes({"nodes": nodes, "load": load}, {"u": fields, "drag": load**2}, 2)
    result = ux.fit(data, functools.partial(small("mesh"), modes=3), steps=300)
    predicted = result.model.predict({"nodes": nodes[:3], "load": load[:3]})
    np.testing.assert_allclose(predicted["drag"], load[:3] ** 2, 0.1)
    np.testing.assert_allclose(predicted["u"][0, : len(nodes[0])], fields[0], atol=0.15)
