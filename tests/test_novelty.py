"""Inputs unlike the training data are counted, and gross mismatches refused."""

import dataclasses
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import uapjax as ux


def curves(count, seed=0, size=32):
    waves = np.cos(np.pi * np.outer(range(4), np.linspace(0, 1, size)))
    x = np.random.default_rng(seed).normal(size=(count, 4)) @ waves
    return x, np.tanh(x).cumsum(axis=1) / size


def fields(count, seed=0, shape=(24, 16), decay=2.0):
    k = np.meshgrid(*(np.arange(8),) * 2, indexing="ij")
    c = np.random.default_rng(seed).normal(size=(count, 8, 8)) / (1 + k[0] + 3 * k[1]) ** decay
    waves = [np.cos(np.pi * np.outer(range(8), np.linspace(0, 1, size))) for size in shape]
    return np.einsum("nab,ai,bj->nij", c, *waves)


def linear(x, **options):
    y = np.arange(len(next(iter(x.values())) if isinstance(x, dict) else x), dtype=float)
    return ux.training.linear_operator(ux.Pairs(x, y, **options))


@pytest.fixture(scope="module")
def model():
    return ux.fit(ux.Pairs(*curves(300)), "kernel", calibration=0.3).model


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda x: 1000 * x, "outside the training range"),
        (lambda x: x + 273.15, "outside the training range"),
        (lambda x: 3.28 * x, "units"),
        (lambda x: x / 1000, "much smaller"),
        (lambda x: x.T, "transposed"),
        (lambda x: np.delete(x, 7, axis=1), "column seems missing"),
        (lambda x: x + 0.5 * np.cos(np.arange(32) * 2.5), "unlike any"),
        (lambda x: np.where(np.arange(200)[:, None] == 5, 1000 * x, x), "Sample 5 "),
    ],
)
def test_a_gross_mismatch_is_refused_unless_extrapolating(model, change, said):
    x = change(curves(200, 1)[0])
    for refused in (model.predict, model.predict_bands):
        with pytest.raises(ux.InputError, match=f"{said}.*--extrapolate"):
            refused(x)
    with pytest.raises(ux.InputError, match=said):
        ux.evaluate(model, ux.Pairs(x, x, "closed"))
    assert model.predict(x, extrapolate=True).shape == x.shape


def test_a_few_unusual_inputs_are_counted_and_get_no_bands(model):
    x, y = curves(50, 2)
    x[[3, 9]] += 0.6 * np.cos(np.arange(32) * 2.5)
    assert np.flatnonzero(model.novelty(x).unusual).tolist() == [3, 9]
    with pytest.warns(UserWarning, match="2 of 50 inputs are unusual .the first is sample 3"):
        model.predict(x)
    with pytest.warns(UserWarning, match="bands are infinite"):
        lower, upper = model.predict_bands(x)
    assert np.flatnonzero(np.isinf(upper - lower).any(axis=1)).tolist() == [3, 9]
    errors = ux.evaluate(model, ux.Pairs(x, y))
    assert errors.unusual == 2 and "2 with unusual inputs" in str(errors)


@pytest.mark.parametrize("size", [9, 16, 32, 33, 64, 500])
def test_another_resolution_is_not_unusual(model, size):
    found = model.novelty(curves(500, 3, size)[0])
    assert not found.mismatch and found.unusual.mean() <= 0.02


DRAWS = {
    "curves": lambda rng, n: curves(n, rng)[0],
    "rough curves": lambda rng, n: rng.normal(size=(n, 300)).cumsum(axis=1),
    "two phases": lambda rng, n: np.where(fields(n, rng, decay=1.0) > 0, 12.0, 3.0),
    "skewed fields": lambda rng, n: np.exp(2 * fields(n, rng)),
    "parameters": lambda rng, n: rng.uniform(size=(n, 6)) * np.logspace(-3, 3, 6),
    "many numbers": lambda rng, n: rng.normal(size=(n, 100)),
    "one number": lambda rng, n: rng.normal(size=n),
}


@pytest.mark.long
@given(st.sampled_from(sorted(DRAWS)), st.sampled_from([100, 400]), st.integers(0, 2**16))
def test_fresh_inputs_are_seldom_marked(kind, count, seed):
    rng = np.random.default_rng(seed)
    found = linear(DRAWS[kind](rng, count)).novelty(DRAWS[kind](rng, 1000))
    assert not found.mismatch and found.unusual.mean() <= 0.02


def test_swapped_axes_are_refused():
    with pytest.raises(ux.InputError, match="axes seem swapped"):
        linear(fields(100)).predict(fields(20, 1).swapaxes(1, 2))
    layered = lambda seed: fields(200, seed, (20, 20)) + curves(200, seed, 20)[0][:, None]
    with pytest.raises(ux.InputError, match="axes are laid out"):
        linear(layered(0)).predict(layered(1).swapaxes(1, 2))


def test_each_named_quantity_is_judged_on_its_own(rng):
    x = {"a": curves(200)[0], "nu": rng.uniform(0.01, 0.1, 200), "g": np.full(200, 9.81)}
    model = linear(x)
    assert not model.novelty(x).unusual.any()
    for change, said in [
        ({"nu": x["nu"] * 1e-3}, "'nu' has values much smaller"),
        ({"nu": x["nu"] * 10}, "'nu' has values outside"),
        ({"g": np.full(200, 1.62)}, "'g' never varied"),
    ]:
        with pytest.raises(ux.InputError, match=said):
            model.predict(x | change)


def test_gaps_and_zero_are_not_unusual(model):
    x = curves(40, 4)[0]
    x[:20, 5:17], x[20] = np.nan, 0
    assert not model.novelty(x).unusual.any()


def test_the_summary_is_saved(model, tmp_path):
    ux.save(tmp_path / "m.uap", model)
    loaded, x = ux.load(tmp_path / "m.uap"), curves(20, 5)[0]
    np.testing.assert_array_equal(loaded.novelty(3 * x).scores, model.novelty(3 * x).scores)
    np.testing.assert_array_equal(loaded.predict_bands(x), model.predict_bands(x))


def test_the_commands_refuse_and_extrapolate(run):
    x, y = curves(100)
    np.savez("d.npz", x=x, y=y)
    np.savez("far.npz", x=x + 273.15, y=y)
    run("fit d.npz --model linear --out m.uap")
    for line in ("predict m.uap far.npz --out p.npy", "evaluate m.uap far.npz"):
        assert "--extrapolate" in run(line, status=1)
    assert "100 with unusual inputs" in run("evaluate m.uap far.npz --extrapolate")
    run("predict m.uap far.npz --out p.npy --extrapolate")
    assert np.load("p.npy").shape == y.shape


@pytest.mark.parametrize("noise", ["by a coefficient", "by size", "in two regimes"])
def test_bands_follow_noise_that_varies_tenfold(noise):
    def noisy(count, seed):
        x, _ = curves(count, seed)
        measure = np.sqrt(np.mean(x**2, axis=1)) if noise == "by size" else x[:, 5] / 1.6
        place = np.clip((measure - 0.7) / 1.5 if noise == "by size" else measure / 3 + 0.5, 0, 1)
        sizes = 0.01 * 10 ** (place > 0.5 if noise == "in two regimes" else place)
        draws = np.random.default_rng(seed + 100).normal(size=x.shape)
        return x, x.cumsum(axis=1) / 32 + sizes[:, None] * draws, place

    model = ux.fit(ux.Pairs(*noisy(5000, 0)[:2]), "linear", calibration=0.4).model
    x, y, place = noisy(3000, 1)
    with warnings.catch_warnings(action="ignore"):
        lower, upper = model.predict_bands(x, 0.9)
    covered = ((lower <= y) & (y <= upper)).all(axis=1)
    for third in np.array_split(np.argsort(place), 3):
        assert 0.85 <= covered[third].mean() <= 0.95
    constant = 2 * np.quantile(np.abs(model.predict(x, extrapolate=True) - y).max(axis=1), 0.9)
    assert np.mean((upper - lower)[np.isfinite(upper)]) < 0.7 * constant


@pytest.mark.long
def test_bands_are_wide_where_a_front_is(rng):
    s, at = np.linspace(0, 1, 64), rng.uniform(0.2, 0.8, 1200)
    y = np.tanh((s - at[:, None] - 0.005 * rng.normal(size=(1200, 1))) / 0.05)
    y += 0.002 * rng.normal(size=y.shape)
    model = ux.fit(ux.Pairs(at, y), "kernel", calibration=0.4).model
    lower, upper = model.predict_bands(np.array([0.3, 0.7]))
    widths = (upper - lower)[:, [19, 44]]
    assert widths[0, 0] > 5 * widths[0, 1] and widths[1, 1] > 5 * widths[1, 0]


def waves(count, dt=0.02, seed=0, frames=8):
    rng, s, t = np.random.default_rng(seed), np.arange(32) / 32, dt * np.arange(frames)
    size, phase = rng.normal(size=(count, 1, 1, 3)), 6.3 * rng.random((count, 1, 1, 3))
    turns = 2 * np.pi * np.arange(1, 4) * (s[:, None] - t[:, None, None])
    return {"x": (size * np.sin(turns + phase)).sum(-1), "t": t}


@pytest.mark.long
def test_a_stepper_refuses_other_units_another_time_step_and_a_blow_up(run):
    np.savez("d.npz", **waves(60))
    np.savez("slow.npz", **waves(10, dt=0.1))
    run("fit d.npz --model trajectory --grid periodic --steps 30 --out m.uap")
    assert "model steps by 0.02" in run("predict m.uap slow.npz --out p.npy", status=1)
    model, x = ux.load("m.uap"), waves(200, seed=1)["x"]
    assert model.novelty(x[:, 0]).unusual.mean() <= 0.02
    with pytest.raises(ux.InputError, match="units"):
        model.rollout(x[:, 0] + 273.15, 2)
    with pytest.raises(ux.InputError, match="units"):
        ux.dynamics.evaluate(model, 1000 * x)
    increments, free = ux.spaces.Scaling((5.0,), (0.0,)), ux.dynamics.Constraints()
    drifting = dataclasses.replace(model, increments=increments, constraints=free)
    with pytest.raises(ux.InputError, match=r"sample \d blows up"):
        drifting.rollout(x[:4, 0], 40)
    assert drifting.rollout(x[:4, 0], 40, extrapolate=True).min() > 0


@pytest.mark.parametrize("shape", [(20, 9, 16), (20, 9), (20, 8)])
def test_a_forcing_is_not_taken_for_constants(run, rng, shape):
    np.savez("d.npz", u=rng.normal(size=(20, 9, 16)), f=rng.normal(size=shape))
    line = "fit d.npz --input u --model trajectory --parameters f --steps 1 --out m.uap"
    assert "with time" in run(line, status=1)


@pytest.mark.parametrize("case", ["three samples", "a channel of zeros", "gaps in every sample"])
def test_a_model_is_saved_though_its_data_sets_no_limit(case, tmp_path):
    x, y = curves(12)
    options = {}
    if case == "three samples":
        x, y, options = x[:3], y[:3], {"validation": ux.Pairs(x[3:], y[3:])}
    elif case == "a channel of zeros":
        x = np.stack([x, 0 * x], axis=-1)
    else:
        x[np.arange(12), np.arange(12)] = np.nan
    data = ux.Pairs(x, y, input_channels="last" if x.ndim > 2 else None, gaps=True)
    ux.save(tmp_path / "m.uap", ux.fit(data, "linear", **options).model)
    assert not ux.load(tmp_path / "m.uap").novelty(x).unusual.any()


@pytest.mark.parametrize("levels", [np.arange(-10.0, 11), np.array([0, 0.5, 1]), np.array([-1, 1])])
def test_a_parameter_near_zero_within_its_range_is_usual(rng, levels):
    a, alpha = curves(60)[0], rng.choice(levels, 60).astype(float)
    near = np.array([0, 1e-16, 0.01, 0.2])
    assert not linear({"a": a, "alpha": alpha}).novelty({"a": a[:4], "alpha": near}).unusual.any()
    stacked = lambda alpha: np.stack(np.broadcast_arrays(a[: len(alpha)], alpha[:, None]), axis=-1)
    assert not linear(stacked(alpha), input_channels="last").novelty(stacked(near)).unusual.any()


def test_a_field_that_is_often_zero_may_be_small(tmp_path):
    x = np.tile([0, 0.5, 1], 20)[:, None] * curves(1)[0]
    ux.save(tmp_path / "m.uap", linear(x))
    assert not ux.load(tmp_path / "m.uap").novelty(0.05 * x[2:3]).unusual.any()


def test_one_tiny_training_value_does_not_hide_smaller_units(rng):
    x = np.r_[1e-6, rng.normal(size=300)]
    assert "much smaller" in linear(x).novelty(rng.normal(size=20) / 1000).mismatch


def test_a_sweep_at_the_low_end_of_decades_is_usual(rng):
    model = linear(10 ** rng.uniform(-4, 0, 300))
    assert not model.novelty(np.linspace(1.2e-4, 1.5e-4, 10)).unusual.any()


@pytest.fixture(scope="module")
def carrying():
    """A stepper whose states hold a viscosity that never varied, and its trajectories."""
    x = waves(40)["x"]
    x = np.stack([x, np.full_like(x, 0.01)], axis=-1)
    options = {"grid": "periodic", "channels": "last", "steps": 1, "checkpoints": None}
    with warnings.catch_warnings(action="ignore"):
        return ux.dynamics.fit(x, **options).model, x


@pytest.mark.long
def test_a_stepper_refuses_a_change_in_a_constant_channel(carrying):
    model, x = carrying
    assert not model.novelty(x[:, -1].astype(np.float32)).unusual.any()
    with pytest.raises(ux.InputError, match="Channel 1 of 'x' never varied"):
        model.rollout(x[:, 0] * [[[1, 5]]], 2)


def test_a_stepper_knows_its_training_trajectories(carrying, tmp_path):
    ux.save(tmp_path / "m.uap", carrying[0])
    model, x = ux.load(tmp_path / "m.uap"), carrying[1]
    assert "38 of them trained on" in str(ux.dynamics.evaluate(model, x.astype(np.float32)))
    assert ux.dynamics.evaluate(model, x * [[[[1.01, 1]]]]).trained_on == 0
