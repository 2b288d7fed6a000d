"""Sampling in few evaluations, for any conditions, and what `evaluate` says of the spread."""

import dataclasses
import json

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import stats

import uapjax as ux
from uapjax import diffusion
from uapjax.diffusion import Flow, _distillation, _fit
from uapjax.diffusion._denoisers import angles, level_features
from uapjax.diffusion._jumps import SPANS, route

SHIFTS = {"low": -2.0, "high": 3.0}


def mixed(count, seed):
    """A curve from a number, a class and a field on another domain, with noise of deviation 0.1."""
    rng, t = np.random.default_rng(seed), np.linspace(0, 1, 6)
    slope, field = rng.normal(size=count), rng.normal(size=(count, 1, 1)) * np.ones((3, 4))
    kinds = rng.choice([*SHIFTS], count)
    mean = np.outer(slope, t) + field[:, :1, 0] + np.array([[SHIFTS[kind]] for kind in kinds])
    y = mean + 0.1 * rng.normal(size=(count, 1))
    x = {"slope": slope.astype("f4"), "field": field.astype("f4")}
    return ux.Pairs(x, y.astype("f4"), "closed"), kinds, mean


@pytest.fixture(scope="module")
def result():
    data, kinds, _ = mixed(2000, 0)
    adam = optax.chain(optax.adam(4e-3), ux.training.anneal())
    return diffusion.fit(data, classes={"kind": kinds}, steps=1000, batch_size=64, optimiser=adam)


@pytest.mark.long
@pytest.mark.optimised
def test_few_evaluations_give_the_samples_of_many_for_any_conditions(result, key, tmp_path):
    ux.save(tmp_path / "m.uap", result.model)
    law, (data, kinds, mean) = ux.load(tmp_path / "m.uap"), mixed(32, 1)
    assert (result.steps, law.evaluations <= 8) == (1000, True)
    inputs = data.x | {"kind": kinds}
    few, many = (law.sample_each(key, inputs, 32, evaluations=n) for n in (4, 32))
    assert few.shape == (32, 32, 6)
    assert np.std(few - many) < 0.05  # the curves vary by 2.9
    assert np.std(few.mean(axis=1) - mean) < 0.1
    verdict = diffusion.evaluate(law, data, classes={"kind": kinds}, key=key, evaluations=4)
    assert 0.08 < verdict.calibration["y"].spread < 0.15  # so short a fit is a little too wide
    with pytest.raises(ux.InputError, match="knows only 'high', 'low'"):
        law.sample(key, given={"slope": 0.0, "field": np.zeros((3, 4)), "kind": "middle"})
    with pytest.raises(ux.InputError, match="sample_each"):
        law.sample(key, given=data.x | {"kind": "low"})


@pytest.mark.long
def test_sample_is_pure_under_jit_vmap_and_grad(result, key):
    law, slopes = result.model, np.array([-0.5, 0.7], "f4")
    given = lambda slope: {"slope": slope, "field": np.ones((3, 4), "f4"), "kind": "low"}
    draw = lambda law, slope: law.sample(key, 2, given=given(slope), evaluations=4)
    drawn, slope = jax.jit(jax.vmap(lambda s: jax.jvp(lambda s: draw(law, s), (s,), (1.0,))))(
        slopes
    )
    np.testing.assert_allclose(drawn[1], draw(law, slopes[1]), atol=1e-4)
    np.testing.assert_allclose(slope[0, 0], np.linspace(0, 1, 6), atol=0.1)
    gradient = eqx.filter_jit(jax.grad(lambda s, law: draw(law, s)[0, -1]))(jnp.array(-0.5), law)
    np.testing.assert_allclose(gradient, slope[0, 0, -1], atol=1e-3)


@pytest.mark.long
def test_jumps_are_dropped_with_the_denoiser_that_taught_them(result, key):
    law, (data, kinds, _) = result.model, mixed(32, 1)
    silent = eqx.tree_at(lambda own: own.body[2], law.denoiser, replace_fn=zeros_like)
    assert dataclasses.replace(law, denoiser=law.denoiser).jumps is law.jumps
    replaced = dataclasses.replace(law, denoiser=silent)
    assert (replaced.jumps, replaced.evaluations) == (None, 32)
    # With no correction, the samples are those of the fitted Gaussian, whatever the input.
    edited = eqx.tree_at(lambda own: own.denoiser, law, silent)
    drawn = edited.sample_each(key, data.x | {"kind": kinds}, 32)
    assert np.std(drawn, axis=1).mean() == pytest.approx(2.9, rel=0.15)


def zeros_like(tree):
    return jax.tree.map(jnp.zeros_like, tree)


@pytest.mark.long
def test_evaluate_takes_the_grid_of_the_pairs(result, key):
    """The curves are straight lines, so they are known at any points."""
    data, kinds, mean = mixed(32, 1)
    grid = ux.Grid(6, layout="centred")
    y = mean[:, :1] + np.outer(data.x["slope"], grid.points)
    pairs = ux.Pairs(data.x, y.astype("f4"), "closed", target_grid=grid)
    law, options = result.model, {"classes": {"kind": kinds}, "key": key, "evaluations": 4}
    drawn = law.sample_each(
        jax.random.fold_in(key, 0), data.x | {"kind": kinds}, 32, onto=grid, evaluations=4
    )
    expected = np.sqrt(np.mean((drawn.mean(axis=1) - y) ** 2))
    found = diffusion.evaluate(law, pairs, **options).by_quantity["y"].rmse
    assert found == pytest.approx(expected, rel=1e-3)
    elsewhere = ux.Pairs(data.x, data.y, {"field": ux.Grid(3, 4, bounds=(0, 2))})
    with pytest.raises(ux.InputError, match="'field' lives on axes"):
        diffusion.evaluate(law, elsewhere, **options)


@pytest.mark.parametrize("count", range(1, 9))
def test_any_count_of_jumps_covers_the_way_once(count):
    starts, ends = zip(*(SPANS[span] for span in route(count)), strict=True)
    assert (len(starts), (*starts, 8)) == (count, (0, *ends))


@pytest.mark.long
def test_a_jump_follows_the_flow_of_the_networks_gaussian(rng, key):
    law = _fit._build(
        "bochner", diffusion.as_pairs(rng.normal(size=(20, 3)), None, None, "x"), False, None, key
    )
    constant = jnp.zeros((6, 128)), jnp.array([0.5, -1, 0, -2, -1, 0.3])
    last = lambda law: law.denoiser.body[2]
    law = eqx.tree_at(last, law, ux.neurons.Layer(*constant))
    w, sigma = jnp.asarray(rng.normal(size=(1, 3))), jnp.array([40.0])
    ends = angles(sigma, law.modes), angles(0 * sigma, law.modes)
    jumped = law.denoiser.jump(w, level_features(sigma), *ends, None, law.modes)
    np.testing.assert_allclose(jumped, Flow(400).carry(law.process(), w), atol=2e-3)


@pytest.mark.long
def test_the_validation_loss_is_the_returned_models_own(result, monkeypatch):
    """Fine-tuning splits the data as the first fit did, and its task measures any model."""
    losses = []

    def measure(task, *others):
        losses.append(task.validate(task.model))
        return result

    monkeypatch.setattr(_fit, "train_and_distil", measure)
    data, kinds, _ = mixed(2000, 0)
    diffusion.fit(data, result.model, classes={"kind": kinds})
    assert losses == [pytest.approx(result.validation, rel=1e-5)]


@pytest.mark.parametrize("spread", [1, 0.5, 2])
def test_calibration_matches_that_of_gaussians(spread, rng):
    drawn, real = rng.normal(size=(2, 1000, 16))
    found = diffusion.judge(spread * drawn, real, ux.spaces.Space(ux.Grid(16))).calibration["x"]
    # The truth's rank among 32 draws, averaged over its quantiles.
    below = stats.norm.cdf(stats.norm.ppf(np.linspace(0, 1, 4001)[1::2]) / spread)
    ranks = stats.binom.pmf(np.arange(33)[:, None], 32, below).mean(axis=1)
    np.testing.assert_allclose(np.cumsum(found.ranks), np.cumsum(ranks), atol=0.03)
    assert found.coverage == pytest.approx(1 - 2 * (ranks[0] + 0.65 * ranks[1]), abs=0.03)
    assert found.spread == pytest.approx(spread, rel=0.05)
    assert ("flat" in str(found)) == (spread == 1)


def test_an_embedded_input_conditions_a_law(rng, key):
    words = ["".join(rng.choice(["a", "b"], 4)) for _ in range(40)]
    H = ux.embeddings.Distances.spread(words, ux.embeddings.edit_distance, 4)
    data = ux.Pairs(words, rng.normal(size=(40, 3)), embedding=H)
    law = _fit._build("bochner", data, True, None, key)
    law = dataclasses.replace(law, evaluations=1)
    np.testing.assert_allclose(
        jax.jit(lambda key: law.sample(key, given="abba"))(key),
        law.sample_each(key, ["abba", "bbbb"])[0],
        atol=1e-5,
    )


@pytest.mark.long
def test_classes_and_several_inputs_on_the_command_line(run, result):
    data, kinds, mean = mixed(32, 1)
    np.savez("a.npz", y=data.y, kind=kinds, **data.x)
    ux.save("m.uap", result.model)
    run("sample m.uap --given a.npz --count 32 --evaluations 4 --out s.npy")
    np.testing.assert_allclose(np.load("s.npy").mean(axis=1), mean, atol=0.15)
    run("sample m.uap --given a.npz --class high --count 32 --evaluations 4 --out s.npy")
    moved = np.load("s.npy").mean(axis=(1, 2)) - mean.mean(axis=1)
    np.testing.assert_allclose(moved, 5 * (kinds == "low"), atol=0.15)
    found = json.loads(run("evaluate m.uap a.npz --evaluations 4 --json"))["calibration"]["y"]
    assert found["coverage"] == pytest.approx(0.9, abs=0.12)
    assert "kind=high or low" in run("sample m.uap --given a.npz --class mid --out s.npy", 1)
    assert "--given" in run("sample m.uap --class low --out s.npy", 1)
    run("fit a.npz --generative --input y --classes kind --steps 2 --out c.uap")
    assert "(3, 6)" in run("sample c.uap --class low --count 3 --evaluations 1 --out s.npy")
    assert "90% intervals cover" in run("evaluate c.uap a.npz --evaluations 1")


@pytest.mark.long
@pytest.mark.parametrize(("cores", "chunk"), [(1, 10), (2, 10), (2, 2)])
def test_each_path_is_blended_with_its_partner_in_any_chunks(monkeypatch, key, cores, chunk):
    data = mixed(40, 0)[0]
    law = diffusion.fit(data, steps=1, checkpoints=None).model
    monkeypatch.setattr("uapjax._host._devices.cores", lambda: cores)
    monkeypatch.setattr(_distillation, "_MOST_CHUNK", chunk)
    given, cuts = (data.x["slope"][:, None], data.x["field"][..., None]), np.arange(0, 33, 4)
    found = _distillation.paths(law, given, cuts, 20, key)
    whole = jax.jit(_distillation._solved)((np.arange(20), found.given), law, cuts, key)[0]
    np.testing.assert_allclose(found.w, whole, atol=1e-3)
