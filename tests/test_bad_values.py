"""Fill values, masked arrays, and results that would be NaN."""

import functools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import uapjax as ux

pytestmark = pytest.mark.filterwarnings("ignore:The model is")
WAVES = np.cos(np.pi * np.outer(range(4), np.linspace(0, 1, 16)))
FILLS = [-9999, -999.9, 9999, -99, -999.25, 1e20, -1e30, 9.96921e36, -32768, 65535, 2**31 - 1]
SMALL = functools.partial(ux.models.fno, width=4, depth=2, modes=3)
QUICK = {"steps": 2, "checkpoints": None}


def curves(count=40, seed=0):
    x = np.random.default_rng(seed).normal(size=(count, 4)) @ WAVES
    return x, x.cumsum(axis=1) / 16


def spoiled(u, index, value):
    u = u.copy()
    u[index] = value
    return u


@pytest.fixture(scope="module")
def model():
    return ux.fit(ux.Pairs(*curves()), "linear").model


@pytest.fixture(scope="module")
def stepper():
    return ux.dynamics.fit(np.stack(curves(), axis=1), SMALL, **QUICK).model


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("fill", FILLS)
def test_a_fill_value_is_named_by_its_position(fill, dtype):
    x, y = curves()
    y = spoiled(y.astype(dtype), (23, 7), fill)
    with pytest.raises(ux.InputError, match=r"'y' has the value .* at index \(23, 7\).*--fill"):
        ux.Pairs(x, y)
    np.testing.assert_array_equal(ux.Pairs(x, y, fill=fill).y, spoiled(y, (23, 7), np.nan))
    np.testing.assert_array_equal(ux.Pairs(x, y, fill=False).y, y)


@given(st.sampled_from(["first", "last"]), st.integers(0, 5 * 2 * 6 * 6 - 1), st.booleans())
def test_a_larger_channel_hides_no_fill_value(axis, place, stored):
    x = np.random.default_rng(0).normal(size=(5, 2, 6, 6)) * np.reshape([1, 1e5], (1, 2, 1, 1))
    sample, _, *point = map(int, np.unravel_index(place, x.shape))
    x[(sample, 0, *point)], x[4, 0, 5, 5] = -9999, 1e20 if place % 72 < 35 else -9999
    index = (sample, 0, *point) if axis == "first" else (sample, *point, 0)
    x = x if axis == "first" else np.moveaxis(x, 1, -1)
    with pytest.raises(ux.InputError) as refusal:
        ux.Pairs(
            ux.spaces.Stored(x.__getitem__, 5) if stored else x, np.ones(5), input_channels=axis
        )
    assert f"-9999 at index {index}" in str(refusal.value)


@pytest.mark.parametrize(
    ("low", "high", "fill"),
    [(0, 2000, -999), (-8000, 5000, -9999), (1, 1, -9999), (-1e15, 1e15, 1e20)],
    ids=["rain", "heights", "constant", "fluxes"],
)
def test_a_wide_range_hides_no_fill_value(low, high, fill):
    x = curves()[0]
    x = low + (high - low) * (x - x.min()) / np.ptp(x)
    with pytest.raises(ux.InputError, match=r"at index \(3, 4\)"):
        ux.Pairs(spoiled(x, (3, 4), fill), x)


def test_errors_leave_out_masked_targets():
    x, y = curves()
    masked = np.ma.masked_equal(spoiled(y, (3, 4), -5e5), -5e5)
    assert ux.training.Errors.of(y, masked, ux.Pairs(x, y).codomain).rmse == 0


def test_real_values_are_not_taken_for_fills(rng):
    for x in (
        np.arange(1000),
        np.arange(-999, 1000, 9),
        np.linspace(-99, 99, 10),
        np.arange(-32768, 32768, 15),
        10.0 ** np.arange(25),
        2.0 ** np.arange(40),
        np.exp(rng.normal(40, 5, 500)),
        rng.choice([0, 65535], 500),
        rng.choice([1, 1e12], 500),
    ):
        np.testing.assert_array_equal(ux.Pairs(x, x).x, x)


@pytest.mark.long
def test_a_model_refuses_fill_values_or_remembers_them(model, tmp_path):
    x, y = curves()
    new = spoiled(curves(3, seed=1)[0], (0, 5), -9999)
    for use in (model.predict, lambda x: model(x[0])):
        with pytest.raises(ux.InputError, match=r"-9999 at index \(0, 5\)"):
            use(new)
    data = ux.Pairs(x, spoiled(y, (3, 4), -9999), fill=-9999)
    ux.save(tmp_path / "m.uap", ux.fit(data, "linear").model)
    told, truth = ux.load(tmp_path / "m.uap"), curves(3, seed=1)[1]
    np.testing.assert_allclose(told.predict(new), truth, atol=0.02)
    np.testing.assert_allclose(jax.jit(told)(new[0]), truth[0], atol=0.02)


def test_a_value_in_the_training_range_is_no_fill():
    x = np.linspace(0, 1500, 50)
    model, new = ux.fit(ux.Pairs(x, 2 * x), "linear").model, np.r_[1:20, 999]
    np.testing.assert_allclose(model.predict(new), 2 * new, atol=0.01)


@pytest.mark.long
def test_fill_values_in_files(run):
    (x, y), (new, truth) = curves(), curves(5, seed=1)
    np.savez("d.npz", x=spoiled(x, (2, 7), -9999), y=spoiled(y, (5, 1), 1e20))
    np.savez("new.npz", x=spoiled(new, (1, 8), -9999), y=truth)
    assert "(2, 7)" in run("fit d.npz --model linear --out m.uap", status=1)
    assert "takes the numbers" in run("fit d.npz --fill many --out m.uap", status=1)
    run("fit d.npz --fill -9999,1e20 --model linear --out m.uap")
    assert "1 values not observed" in run("predict m.uap new.npz --out p.npy")
    np.testing.assert_allclose(np.load("p.npy"), truth, atol=0.05)
    run("evaluate m.uap new.npz")
    np.savez("clean.npz", x=x, y=y)
    run("fit clean.npz --model linear --out clean.uap")
    assert "(1, 8)" in run("predict clean.uap new.npz --out p.npy", status=1)
    run("predict clean.uap new.npz --fill none --extrapolate --out p.npy")
    run("predict clean.uap new.npz --fill=-9999 --out p.npy")
    np.testing.assert_allclose(np.load("p.npy"), truth, atol=0.05)


@pytest.mark.long
def test_fill_values_in_trajectories_meshes_and_laws(stepper, rng):
    u = np.stack(curves(), axis=1)
    bad, nodes = spoiled(u, (9, 1, 3), -9999), rng.random((6, 20, 3))
    for use in (
        lambda: ux.dynamics.fit(bad),
        lambda: ux.dynamics.evaluate(stepper, bad),
        lambda: ux.dynamics.fit(u, parameters=bad[:, 1, 3]),
        lambda: stepper.rollout(bad[:, 1], 2),
        lambda: stepper(bad[9, 1]),
        lambda: ux.diffusion.fit(bad[:, 1]),
        lambda: ux.Pairs.of_meshes(nodes, spoiled(nodes[..., 0], (2, 2), -9999), 2),
    ):
        with pytest.raises(ux.InputError, match="-9999 at index"):
            use()
    land = spoiled(u, np.s_[..., 3:6], 1e20)
    future = ux.dynamics.fit(land, SMALL, fill=1e20, **QUICK).model.rollout(land[:2, 0], 2)
    np.testing.assert_array_equal(np.isnan(future), land[:2] == 1e20)


@pytest.mark.long
def test_masked_arrays_keep_their_masks(model):
    x, y = curves()
    hidden = np.zeros(x.shape, bool)
    hidden[2, 5] = True
    masked, gapped = np.ma.array(np.where(hidden, 50, x), mask=hidden), np.where(hidden, np.nan, x)
    stored = ux.spaces.Stored(masked.__getitem__, len(x))
    for form in (masked, list(masked), [list(row) for row in masked], stored):
        np.testing.assert_array_equal(ux.Pairs(form, y).x[:], gapped)
        np.testing.assert_allclose(model.predict(form)[:], model.predict(gapped), atol=1e-5)
    np.testing.assert_array_equal(model(masked[2]), model(gapped[2]))
    with pytest.raises(ux.InputError, match="NaN"):
        ux.dynamics.fit([[row, row.data] for row in masked])
    one = np.arange(len(x)) == 3
    lacking = np.ma.array(1 + np.arange(40) % 2, mask=one)
    with pytest.raises(ux.InputError, match="masked"):
        ux.Pairs(x, lacking, codebook="labels")
    for option, message in (("weights", "finite"), ("groups", "Sample 3 has no group")):
        with pytest.raises(ux.InputError, match=message):
            ux.Pairs(x, y, **{option: lacking})


@pytest.mark.parametrize("suffix", [".npz", ".npy", ".h5", ".csv"])
def test_masks_are_written_as_nan(suffix, tmp_path):
    x = np.ma.masked_greater(curves()[0], 2)
    ux.io.write(tmp_path / f"x{suffix}", {"x": x}, ux.spaces.Space(ux.Grid(16)))
    found = ux.io.read_functions(tmp_path / f"x{suffix}").values
    np.testing.assert_allclose(found, x.filled(np.nan), rtol=1e-6)


@pytest.mark.long
def test_a_call_says_why_it_has_no_answer(model, stepper, rng):
    x = rng.normal(size=(20, 6, 6))
    on_fields = ux.fit(ux.Pairs(x, x), "linear").model
    positive = np.exp(curves()[0])
    on_logarithms = ux.fit(ux.Pairs(positive, positive, scale="log"), "linear").model
    for use, message in (
        (lambda: on_fields(spoiled(x[0], (1, 1), np.nan)), "NaN values"),
        (lambda: model(np.full(16, np.nan)), "all NaN"),
        (lambda: model(jnp.full(16, np.inf)), "infinite"),
        (lambda: on_logarithms(spoiled(positive[0], 3, -1)), "logarithmic"),
        (lambda: stepper(spoiled(positive[0], 3, np.nan)), "NaN values"),
    ):
        with pytest.raises(ux.InputError, match=message):
            use()
    assert not np.isfinite(jax.jit(on_logarithms)(spoiled(positive[0], 3, -1))).any()


def test_a_target_that_is_never_observed_is_refused():
    x, y = curves()
    with pytest.raises(ux.InputError, match="never observed"):
        ux.fit(ux.Pairs(x, np.stack([y, np.nan * y], axis=-1), target_channels="last"), "linear")


def test_fill_values_in_one_of_many_files(run):
    x, y = curves()
    Path("runs").mkdir()
    for i, rows in enumerate(np.split(np.arange(20), 4)):
        np.savez(f"runs/{i}.npz", x=spoiled(x, (12, 3), -9999)[rows], y=y[rows])
    assert "In the file 2: 'x' has the value -9999" in run("fit runs --out m.uap", status=1)
    assert np.argwhere(np.isnan(ux.read("runs", fill=-9999).x)).tolist() == [[12, 3]]
