import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import uapjax as ux
from benchmarks import public
from uapjax.spaces import Grid, Lp, bochner_norm
from uapjax.training import Flip, Loss, Shift, Transpose, calibrate, encode
from uapjax.training._pairs._symmetries import Augmentation
from uapjax.training._selection import _search
from uapjax.training._selection._search import trial_size


def test_a_good_closed_form_ends_the_search(heat):
    result = ux.fit(heat())
    assert [candidate.name for candidate in result.candidates] == ["linear", "kernel"]
    assert result.validation.relative_l2 < 1e-4
    assert "the mean" in str(result)


@pytest.mark.long
def test_a_hopeless_network_stops_early(heat):
    result = ux.fit(heat(), steps=200)
    assert (result.name, result.candidates[-1].note) == ("linear", "80 steps, stopped early")


@pytest.mark.long
def test_a_network_wins_where_it_is_better(rng):
    x = rng.normal(size=(200, 32))
    assert ux.fit(ux.Pairs(x, np.abs(x)), steps=300).name == "spectral"


@pytest.mark.long
@pytest.mark.optimised
@pytest.mark.parametrize("name", ["frechet", "quasi-polish", "deeponet", "pod-deeponet", "pca-net"])
def test_presets_map_a_curve_with_gaps_to_a_surface_with_gaps(name, heat, rng):
    def pairs(seed, missing):
        x = heat(500, seed=seed).x
        y = np.linspace(1, 2, 6)[:, None] * np.tanh(heat(500, 16, seed).y / 2)[:, None]
        x, y = (np.where(rng.random(u.shape) < missing, np.nan, u) for u in (x, y))
        return ux.Pairs(x, y, "closed,periodic", gaps=True)

    preset = functools.partial(ux.models.PRESETS[name], width=32)
    model, test = ux.fit(pairs(0, 0.1), preset, steps=800).model, pairs(1, 0)
    assert ux.evaluate(model, test).relative_l2 < 0.2
    at_points = model(test.x[0], onto=test.codomain.grid.points[2])
    np.testing.assert_allclose(at_points, model.predict(test.x[:1])[0, 2], atol=1e-3)


@pytest.mark.long
@pytest.mark.optimised
@pytest.mark.parametrize("p", [1, 2])
def test_error_falls_with_width_and_truncation_on_a_discontinuous_functional(p, key):
    grid, basis = Grid(32), ux.spaces.Cosine(8)
    measure = ux.spaces.GaussianMeasure(basis, 1 / np.arange(1, 9))
    x = np.asarray(jax.vmap(lambda k: measure.sample(k, grid))(jax.random.split(key, 12_000)))
    data = ux.Pairs(x, (x[:, 0] > 0) * 1.0 + (x[:, 12] > 0.5) + (x[:, 31] < -0.5))

    def error(width, modes):
        preset = functools.partial(ux.models.frechet_network, width=width, modes=modes)
        model = ux.fit(data[:10_000], preset, loss=Loss(relative=False, power=p)).model
        return bochner_norm(model.predict(x[10_000:]) - data.y[10_000:], Grid(), Lp(), p)

    best = error(64, 8)
    assert error(1, 8) > error(4, 8) > best
    assert error(64, 2) > error(64, 4) > 1.3 * best


@pytest.mark.long
def test_sample_weights_decide_between_contradicting_targets(rng):
    x, y = np.tile(rng.normal(size=200), 2), np.repeat([0.0, 1.0], 200)
    data = ux.Pairs(x, x + y, weights=1 + 2 * y)
    for name in ("linear", "pca-net"):
        assert ux.fit(data, name, validation=0).model(0.0) == pytest.approx(0.75, abs=0.06)


def test_classes(heat):
    x = heat(600).x
    labels = np.digitize(x.std(axis=1), [1.0, 1.4]) * 10
    result = ux.fit(ux.Pairs(x[:400], labels[:400], "periodic", codebook="labels"), "kernel")
    assert np.mean(result.model.predict(x[400:]) == labels[400:]) > 1.5 * result.baseline.accuracy
    ones = np.flatnonzero(labels != 0)
    fewer_classes = ux.Pairs(x[ones], labels[ones], "periodic", codebook="labels")
    accuracy = np.mean(result.model.predict(x[ones]) == labels[ones])
    assert ux.evaluate(result.model, fewer_classes).accuracy == accuracy


@pytest.mark.long
def test_ninety_percent_bands_cover_ninety_percent(heat, rng):
    def noisy(samples, seed):
        data = heat(samples, seed=seed)
        noise = rng.standard_t(5, data.y.shape) * np.linspace(0.02, 0.2, 32)
        return ux.Pairs(data.x, np.tanh(data.y) + noise, "periodic")

    model, fresh = calibrate(ux.fit(noisy(300, 0), "kernel").model, noisy(1000, 1)), noisy(2000, 2)
    lower, upper = model.predict_bands(fresh.x, 0.9)
    assert 0.87 <= np.all((lower <= fresh.y) & (fresh.y <= upper), axis=1).mean() <= 0.93
    assert (upper - lower)[0, -1] > 1.3 * (upper - lower)[0, 0]


def test_symmetries_keep_pairs_true(key, rng):
    def operator(x):  # the differences along each axis: a vector field, odd under a flip
        return np.stack([np.roll(x, -1, i) - np.roll(x, 1, i) for i in (1, 2)], axis=-1)

    x = rng.normal(size=(40, 6, 6)) + 3
    data = ux.Pairs(x, operator(x), "periodic", target_channels="last")
    model = ux.models.pca_net(data, key=key)
    symmetries = [Flip(1, targets=[1, -1]), Transpose(targets=[[0, 1], [1, 0]]), Shift(0)]
    batch = Augmentation(symmetries, data)(model, encode(model, data), key)
    moved = np.asarray(model.input_scaling.decode(batch.x))[..., 0]
    np.testing.assert_allclose(model.target_scaling.decode(batch.y), operator(moved), atol=1e-5)
    assert np.mean(np.abs(moved - x).max(axis=(1, 2)) > 0.1) > 0.8


@pytest.mark.parametrize("text", ["flip:0", "shift:0", "transpose", "flip:5", "turn"])
def test_false_symmetries_are_refused(text):
    with pytest.raises(ux.InputError, match="symmetry"):
        ux.fit(ux.Pairs(np.ones((9, 4, 5)), np.ones((9, 4, 5)), "left"), symmetries=[text])


@pytest.mark.long
@pytest.mark.optimised
def test_the_mesh_operator(rng, caplog, tmp_path):
    def meshes(count, most):
        x, y = [], []
        for _ in range(count):
            points, (a, b) = rng.random((rng.integers(most // 2, most), 2)), rng.normal(size=2)
            x.append(np.c_[points, a + b * np.cos(np.pi * points[:, 0])])
            y.append(a * points[:, 1] + 2 * a)
        return x, y

    preset = functools.partial(ux.models.mesh_operator, width=16, depth=2, modes=3)
    ux.save(
        tmp_path / "m.uap",
        ux.fit(ux.Pairs.of_meshes(*meshes(200, 120), 2), preset, steps=600).model,
    )
    model, (x, y) = ux.load(tmp_path / "m.uap"), meshes(20, 400)
    assert ux.evaluate(model, ux.Pairs.of_meshes(x, y, 2)).rmse < 0.15
    order, padded = rng.permutation(len(x[0])), model.predict(x)
    np.testing.assert_allclose(model(x[0][order]), padded[0, order], atol=1e-4)
    assert np.isnan(padded).sum() == padded.size - sum(map(len, x))
    model.predict([x[0][:70]])
    with jax.log_compiles():
        model.predict([x[1][:90]])
    assert "Compiling" not in caplog.text


@pytest.mark.long
@pytest.mark.optimised
@pytest.mark.parametrize(
    ("name", "measure", "target"),
    [
        ("burgers", "relative_l2", 0.0016),
        ("tecator", "rmse", 0.55),
        ("holed_poisson", "relative_l2", 0.002),
    ],
)
def test_public_data(name, measure, target, public_data):
    training, test = getattr(public, name)()
    assert getattr(ux.evaluate(ux.fit(training).model, test), measure) <= target


def test_gaps_under_jit(heat):
    model, x = ux.fit(heat(), "linear").model, heat(1, seed=1).x.copy()
    whole, x[0, 5] = model.predict(x)[0], np.nan
    np.testing.assert_allclose(jax.jit(model)(jnp.asarray(x[0])), whole, atol=0.05)


def test_repeated_samples_do_not_leak_into_validation(heat, rng):
    data = heat(100)
    noisy = ux.Pairs(data.x, data.y + 0.1 * rng.normal(size=data.y.shape), "periodic")
    result = ux.fit(noisy[np.tile(np.arange(100), 3)], "kernel")
    assert "200 repeated" in str(result)
    assert result.validation.rmse == pytest.approx(0.1, rel=0.2)


def test_rare_and_many_features_are_kept(rng):
    x = np.c_[rng.normal(size=(2000, 300)), np.arange(2000)[:, None] % 500 == np.arange(10)]
    model = ux.training.linear_operator(ux.Pairs(x, x.sum(axis=1), input_channels="last"))
    np.testing.assert_allclose(model.predict(np.eye(310)), 1, atol=0.01)


def test_closed_forms_learn_from_symmetries(heat):
    x = np.roll(np.exp(-(np.linspace(-4, 4, 32) ** 2)), 3) * np.linspace(1, 2, 150)[:, None]
    model = ux.fit(ux.Pairs(x, 2 * x, "periodic"), "linear", symmetries=["shift:0"]).model
    shifted = np.roll(x, 11, axis=1)
    np.testing.assert_allclose(model.predict(shifted), 2 * shifted, atol=0.01)


def test_new_gaps_are_filled_from_whole_training_curves(heat):
    model, test = ux.training.kernel_operator(heat(), order=2), heat(20, seed=1)
    gapped = np.where(np.arange(32) < 10, np.nan, test.x)
    np.testing.assert_allclose(model.predict(gapped), model.predict(test.x), atol=0.02)


def test_a_short_budget_tries_closed_forms_on_some_samples_first(rng):
    x = rng.normal(size=(1000, 50, 50)).astype("f4")
    sizes = [trial_size(ux.Pairs(x, x), seconds, 1e9) for seconds in (None, 10, 20, 25, 26)]
    assert sizes == [None, None, 400, 500, None]
    assert trial_size(ux.Pairs(x, x), 20, work=399**3) is None


def test_there_is_no_trial_where_all_samples_could_give_a_linear_map_exactly(rng):
    for rank, size in [(440, None), (2000, 256)]:
        x = (rng.normal(size=(600, rank)) @ rng.normal(size=(rank, 4096))).astype("f4")
        assert trial_size(ux.Pairs(x, x), 15, 1e9) == size


@pytest.mark.long
@pytest.mark.parametrize(
    ("promising", "far_ahead", "searched"),
    [(True, True, [256, 570]), (False, False, [256, 570]), (False, True, [256])],
)
def test_all_samples_are_searched_unless_the_network_is_far_ahead(
    monkeypatch, rng, promising, far_ahead, searched
):
    counts, search = [], _search.closed_forms

    def counted(names, solver, pairs, *rest):
        counts.append(len(pairs))
        return search(names, solver, pairs, *rest)

    monkeypatch.setattr(_search, "closed_forms", counted)
    monkeypatch.setattr(_search, "trial_size", lambda *_: 256)
    monkeypatch.setattr(_search, "_PROMISING", 2 if promising else 0.1)
    monkeypatch.setattr(_search, "_FAR", 1.5 if far_ahead else 1e9)
    x = rng.normal(size=(620, 32))
    result = ux.fit(ux.Pairs(x, np.abs(x)), steps=300)
    assert (counts, result.name) == (searched, "spectral")
    assert ("on 256 samples" in str(result)) == (searched == [256])
