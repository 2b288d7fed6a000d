"""Fine-tuning. The references are closed-form solutions of the heat equation."""

import functools
import json

import equinox as eqx
import jax
import numpy as np
import pytest

import uapjax as ux

K = np.arange(1, 5)


def with_dropout(data, *, key):
    model = ux.models.spectral_operator(data, key=key, width=6, depth=1, modes=5)
    last = eqx.nn.Sequential([eqx.nn.Dropout(0.01), eqx.nn.Linear(6, 6, key=key)])
    return eqx.tree_at(lambda m: m.network.last, model, ux.neurons.as_layer(last))


def heat(count, seed, nu=0.1, size=16):
    """Inputs, and the solutions after diffusing with one viscosity or one for each sample."""
    c = np.random.default_rng(seed).normal(size=(count, 4, 2)) @ [1, 1j] / K
    waves = np.exp(2j * np.pi * np.outer(K, np.arange(size) / size))
    decay = np.exp(-np.reshape(nu, (-1, 1)) * K**2)
    return np.float32((c @ waves).real), np.float32((c * decay @ waves).real)


def varied(count, seed):
    nu = np.random.default_rng([seed, 1]).uniform(0.02, 0.4, count).astype(np.float32)
    a, u = heat(count, seed, nu)
    return ux.Pairs({"a": a, "nu": nu}, {"u": u}, "periodic")


def error(model, data):
    return ux.evaluate(model, data, extrapolate=True).relative_l2


@pytest.fixture(scope="module")
def constant():
    a, u = heat(100, 0)
    return ux.Pairs({"a": a, "nu": np.full(100, 0.1, np.float32)}, {"u": u}, "periodic")


@pytest.fixture(scope="module")
def solved(constant):
    return ux.fit(constant, "linear").model


def test_a_closed_form_keeps_what_few_samples_cannot_teach(solved):
    """The inputs have eight dimensions, and there are six samples."""

    def pairs(count, seed):
        a, u = heat(count, seed)
        source = np.float32(np.sin(np.arange(16) * np.pi / 8))
        return ux.Pairs({"a": a, "nu": np.full(count, 0.1)}, {"u": u + source[None]}, "periodic")

    result = ux.fit(pairs(6, 1), solved)
    assert error(result.model, pairs(20, 2)) < 0.02 < 0.2 < error(solved, pairs(20, 2))
    assert result.candidates[0].errors.relative_l2 > 10 * result.validation.relative_l2


def test_a_constant_of_a_closed_form_comes_to_matter(solved, tmp_path):
    test = varied(20, 2)
    with pytest.raises(ux.InputError, match="'nu' never varied"):
        solved.predict(test.x)
    ux.save(tmp_path / "m.uap", ux.fit(varied(100, 1), solved).model)
    model = ux.load(tmp_path / "m.uap")
    assert error(model, test) < 0.25 * error(solved, test)


@pytest.mark.long
def test_a_network_gains_an_input_and_a_target():
    def pairs(count, seed):
        data = varied(count, seed)
        return ux.Pairs(data.x, data.y | {"rate": 1 / (1 + data.x["nu"])}, "periodic")

    first = ux.fit(ux.Pairs(*heat(100, 0), "periodic"), with_dropout, steps=200).model
    result, test = ux.fit(pairs(60, 1), first, steps=300), pairs(20, 2)
    start = result.candidates[0].model.predict(test.x, extrapolate=True)["u"]
    before = error(first, ux.Pairs(test.x["a"], test.y["u"], "periodic"))
    assert np.corrcoef(start.ravel(), first.predict(test.x["a"]).ravel())[0, 1] > 0.999
    errors = ux.evaluate(result.model, test).by_quantity
    assert errors["u"].relative_l2 < 0.4 * before
    assert errors["rate"].over_spread < 0.2
    at_points = jax.jit(functools.partial(result.model, onto=np.array([0.25, 0.5])))
    found = at_points(jax.tree.map(lambda u: u[0], test.x))["u"]
    np.testing.assert_allclose(found, result.model.predict(test.x)["u"][0, [4, 8]], atol=1e-4)


@pytest.mark.parametrize(("inputs", "targets"), [(1, 1), (1e3, 1), (1, 1e-3), (1e3, 1e-3)])
def test_scalings_follow_a_change_of_units_and_otherwise_stay(inputs, targets, solved, constant):
    a, u = heat(100, 1)
    x = {"a": inputs * a, "nu": constant.x["nu"]}
    start = ux.fit(ux.Pairs(x, {"u": targets * u}, "periodic"), solved).candidates[0]
    scalings = [(own.input_scaling, own.target_scaling) for own in (start.model, solved)]
    assert (scalings[0] == scalings[1]) == (inputs == targets == 1)
    assert start.errors.relative_l2 < (1e-3 if inputs == targets == 1 else 0.2)


@pytest.mark.long
def test_the_command_finds_quantities_by_name_in_any_order(run):
    def write(name, count, seed):
        (a, u), (b, v) = heat(count, seed), heat(count, seed + 10)
        np.savez(name, a=a, b=b, c=u + a, u=u + 2 * v)

    write("old.npz", 100, 0)
    write("new.npz", 100, 1)
    run("fit old.npz --input a,b --target u --grid periodic --model linear --out m.uap")
    printed = run("fit new.npz --from m.uap --out tuned.uap --input c,b,a")
    start = next(line for line in printed.splitlines() if "at the start" in line)
    assert float(start.split()[5].rstrip(",")) < 1e-3
    assert "--from m.uap" in run("inspect tuned.uap")
    for options, message in {
        "--input a,c": "has the input 'b'",
        "--width 8": "takes no --width",
        "--model fno": "takes no --model",
        "--generative": "takes no --generative",
        "--scale asinh": "which fine-tuning keeps",
        "--learning-rate 0.1": "no --learning-rate",
    }.items():
        assert message in run(f"fit new.npz --from m.uap --out n.uap {options}", 1)
    assert "overwrite an input" in run("fit new.npz --from m.uap --out m.uap", 1)


def test_reordered_inputs_are_read_with_the_options_that_the_model_remembers(run):
    for name, seed in (("old.npz", 0), ("new.npz", 1)):
        (a, u), (b, v) = heat(100, seed, size=32), heat(100, seed + 10, size=32)
        np.savez(name, a=a, b=b, u=u + 2 * v)
    run("fit old.npz --input a,b --target u --stride 2 --grid periodic --model linear --out m.uap")
    assert "grid 16 periodic" in run("fit new.npz --from m.uap --out tuned.uap --input b,a")
    assert json.loads(run("evaluate tuned.uap old.npz --input b,a --json"))["relative_l2"] < 1e-3


def test_validation_on_samples_that_the_model_has_seen_is_reported(solved, constant):
    assert "was trained on 20 of the validation samples" in str(ux.fit(constant, solved))


@pytest.mark.long
def test_seen_samples_are_reported_beside_a_new_target_too(solved, constant):
    more = ux.Pairs(constant.x, {"v": constant.x["a"], "u": constant.y["u"]}, "periodic")
    assert "was trained on 20 of the validation samples" in str(ux.fit(more, solved))


def test_another_scale_is_refused_for_an_unnamed_array_too():
    a, u = heat(100, 0)
    model = ux.fit(ux.Pairs(a, u, "periodic", names=("a", "u")), "linear").model
    with pytest.raises(ux.InputError, match="which fine-tuning keeps"):
        ux.fit(ux.Pairs(a, u, "periodic", scale="asinh"), model)


def test_a_new_class_is_refused():
    a = heat(100, 0)[0]
    model = ux.fit(ux.Pairs(a, np.where(a[:, 0] > 0, "up", "down")), "linear").model
    with pytest.raises(ux.InputError, match="no class 'flat'"):
        ux.fit(ux.Pairs(a, np.where(a[:, 0] > 0, "up", "flat")), model)


def test_the_modes_of_a_generative_model_follow_new_data_only_if_it_differs():
    fields = lambda seed: heat(100, seed)[0][..., None]
    modes = ux.diffusion.Modes.of(fields(0), ux.Grid(16, layout="periodic"))
    assert modes.adapted(fields(1)) is modes
    moved = modes.adapted(3 * fields(0) + 1)
    np.testing.assert_allclose(moved.mean, 3 * modes.mean + 1, atol=1e-4)
    np.testing.assert_allclose(moved.variances[:8], 9 * modes.variances[:8], rtol=1e-3)
    assert np.all(moved.noise >= 0.999 * moved.variances)


@pytest.mark.long
def test_few_samples_are_all_trained_on_in_the_end(heat):
    small = functools.partial(ux.models.spectral_operator, width=8, depth=1, modes=5)
    first, new = ux.fit(heat(100, 16), small, steps=200).model, heat(20, 16, seed=1)
    new = ux.Pairs(new.x, new.y + 0.3 * new.x, "periodic")
    result = ux.fit(new, first)
    assert result.validation.trained_on == 0
    assert ux.evaluate(result.model, new).trained_on == 20
    held_out = result.held_out.data
    assert ux.evaluate(result.model, held_out).rmse < result.validation.rmse


@pytest.mark.long
def test_tuning_on_noise_keeps_the_model_that_stopped_early(heat, rng):
    small = functools.partial(ux.models.spectral_operator, width=16, depth=2, modes=8)
    first, new = ux.fit(heat(100, 16), small, steps=200).model, heat(20, 16, seed=1)
    noise = rng.normal(size=new.y.shape).astype("f4")
    result = ux.fit(ux.Pairs(new.x, new.y + 0.3 * new.x + 0.6 * noise, "periodic"), first)
    clean = heat(100, 16, seed=2)
    clean = ux.Pairs(clean.x, clean.y + 0.3 * clean.x, "periodic")
    assert ux.evaluate(result.model, clean).rmse < 1.1 * ux.evaluate(first, clean).rmse
