import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import uapjax as ux
from uapjax.dynamics import Constraints, _windows, evaluate, fit
from uapjax.spaces import Axis, Scaling, Stored

SMALL = functools.partial(ux.models.spectral_operator, width=8, depth=1, modes=6)


def waves(samples, size, frames=8, seed=0):
    """Waves about a mean of 5 that travel at their own speeds, in closed form; and those speeds."""
    rng, k = np.random.default_rng(seed), np.arange(1, 3)
    c, speeds = rng.normal(size=(samples, 2, 2)) @ [1, 1j] / k, rng.uniform(-1, 1, samples)
    place = np.arange(size) / size - 0.04 * speeds[:, None, None] * np.arange(frames)[:, None]
    u = np.einsum("sk,stxk->stx", c, np.exp(2j * np.pi * place[..., None] * k)).real
    return (5 + u).astype(np.float32), speeds


def rods(samples, size, frames=6):
    """Heat in rods whose ends are held at 1 in one channel and 0 in the other, channels first."""
    k, t = np.array([2, 4]), np.arange(frames)[:, None]
    c = np.random.default_rng(0).normal(size=(samples, 2, 2))
    sines = np.sin(np.pi * np.outer(k, np.linspace(0, 1, size)))
    u = np.einsum("sck,tk,kx->stcx", c, np.exp(-0.02 * k**2 * t), sines)
    return (u + np.array([1, 0]).reshape(1, 1, 2, 1)).astype(np.float32)


@pytest.fixture(scope="module")
def by_speed():
    x, speeds = waves(100, 16)
    options = {"grid": "periodic", "conserve_mean": True, "unroll": 2}
    return fit(x, SMALL, parameters=speeds, steps=600, **options)


@pytest.fixture(scope="module")
def by_history():
    data = ux.problems.Trajectories(waves(100, 16)[0], ux.Grid(16, layout="periodic"), 0.04)
    return fit(data, functools.partial(SMALL, width=16, depth=2), history=2, steps=600).model


@pytest.fixture(scope="module")
def held():
    options = {"channels": "first", "dirichlet": (1, 0), "conserve_mean": True}
    return fit(rods(40, 17), SMALL, steps=800, **options).model


@pytest.mark.long
def test_parameters_steer_the_step_at_any_resolution(by_speed):
    assert by_speed.validation < 0.15 * by_speed.baseline
    assert by_speed.validation == min(record.validation for record in by_speed.history)
    for size in (16, 40):
        x, speeds = waves(8, size, seed=1)
        errors = evaluate(by_speed.model, x, speeds)
        assert errors.relative_l2 < 0.15 * errors.persistence
    assert evaluate(by_speed.model, x, -speeds).relative_l2 > errors.persistence


@pytest.mark.long
def test_a_history_reveals_the_speed(by_history):
    errors = evaluate(by_history, waves(8, 16, seed=1)[0])
    assert len(errors.by_step) == 6 and errors.relative_l2 < 0.2 * errors.persistence


@pytest.mark.long
def test_a_rollout_is_repeated_calls(by_history):
    x = waves(8, 16, seed=1)[0]
    frames, step = list(x[3, :2]), jax.jit(by_history)
    for _ in range(6):
        frames.append(step(np.stack(frames[-2:])))
    np.testing.assert_allclose(by_history.rollout(x[:, :2], 6)[3], frames[2:], atol=2e-5)


def test_errors_match_their_definitions(by_history):
    x = waves(8, 16, seed=1)[0]
    errors, truth, norm = evaluate(by_history, x), x[:, 2:], np.linalg.norm
    for whole, by_step, guess in [
        (errors.relative_l2, errors.by_step, by_history.rollout(x[:, :2], 6)),
        (errors.persistence, errors.persistence_by_step, x[:, 1:2]),
    ]:
        expected = np.mean(norm(guess - truth, axis=(1, 2)) / norm(truth, axis=(1, 2)))
        assert whole == pytest.approx(expected, rel=1e-4)
        expected = np.mean(norm(guess - truth, axis=2) / norm(truth, axis=2), axis=0)
        np.testing.assert_allclose(by_step, expected, rtol=1e-4)
    assert "persistence" in str(errors)
    assert evaluate(by_history, 0 * x, extrapolate=True).relative_l2 is None


@pytest.mark.long
def test_a_conserved_mean_has_the_gradient_of_the_mean(by_speed):
    x, speeds = waves(1, 16)
    mean = lambda u: by_speed.model(u, speeds[0]).mean()
    np.testing.assert_allclose(jax.jit(jax.grad(mean))(x[0, 0]), 1 / 16, atol=1e-6)


@pytest.mark.long
def test_both_constraints_hold_on_another_grid(held):
    x = rods(4, 24)
    errors = evaluate(held, x)
    assert errors.relative_l2 < 0.1 * errors.persistence
    start = x[:, 0] + np.linspace(0, 0.3, 24, dtype=np.float32)  # a wrong end, a new mean
    future = held.rollout(start, 5)
    assert (future[:, :, 0, [0, -1]] == 1).all() and (future[:, :, 1, [0, -1]] == 0).all()
    assert np.abs(np.trapezoid(future - start[:, None], dx=1 / 23)).max() < 2e-6


def test_the_projection_is_the_nearest_admissible_field(rng):
    grid = ux.Grid(Axis.at([0, 0.1, 0.5, 0.6, 2]), Axis(4, "periodic"))
    old, new = rng.normal(size=(2, 5, 4, 1))
    result = Constraints(True, True).project(new, old, grid, Scaling((0.0,), (1.0,)))
    np.testing.assert_array_equal(result[[0, -1]], old[[0, -1]])
    assert np.sum(grid.weights * (result - old)[..., 0]) == pytest.approx(0, abs=1e-12)
    assert np.ptp((result - new)[1:-1]) < 1e-12


def test_a_saved_model_is_the_same(held, by_speed, tmp_path):
    for model in (by_speed.model, held):
        ux.save(tmp_path / "model", model)
        loaded = ux.load(tmp_path / "model")
        assert jax.tree.structure(loaded) == jax.tree.structure(model)
    x = rods(4, 24)[:, 0]
    np.testing.assert_array_equal(loaded.rollout(x, 5), held.rollout(x, 5))
    assert "boundary values (1.0, 0.0)" in str(loaded)


def test_overflow_names_its_step(by_history):
    wild = dataclasses.replace(by_history, increments=Scaling((1e38,), (1e-3,)))
    with pytest.raises(ux.InputError, match="overflows: at step"):
        wild.rollout(waves(1, 16)[0][:, :2], 6)


@pytest.mark.parametrize(("samples", "time"), [(1, 50), (2, 6), (45, 30)])
def test_windows_cover_all_offsets_and_no_held_out_target(samples, time, rng, monkeypatch):
    x = np.arange(samples * time, dtype=float).reshape(samples, time, 1)
    monkeypatch.setattr(_windows, "_READ", 2 * x[0].nbytes)
    for source in (x, Stored(lambda rows: x[rows], samples)):
        whole = _windows.Timeline(
            np.ones((samples, time), bool), np.ones((samples, time - 1), bool)
        )
        split = _windows.Split.of(whole, np.arange(samples), 3, 2, rng)
        training, held_out = split.training.windows(3, 2).read(source), split.held_out.read(source)
        assert (np.diff(training, axis=1) == 1).all() and (np.diff(held_out, axis=1) == 1).all()
        assert not np.isin(held_out[:, 3:], training).any()
        kept = len(np.unique(training[:, 0] // time))
        assert (
            len(training) == len(np.unique(training[:, 0])) == len(np.unique(training)) - 4 * kept
        )


@pytest.mark.long
def test_fields_left_in_a_file_with_a_mask_and_a_parameter_field(rng, monkeypatch):
    """u gains its source at each step, far from zero and in float64; the mask never changes."""
    start, source, mask = rng.normal(size=(3, 30, 1, 6, 5))
    u = 1e6 + 1e-3 * (start + source * np.arange(4.0).reshape(1, 4, 1, 1))
    x = np.stack(np.broadcast_arrays(u, mask > 0), axis=-1)
    monkeypatch.setattr("uapjax._host._stored.MOST_LOADED", 0)
    stored, sources = (Stored(a.__getitem__, 30) for a in (x, source[:, 0]))
    preset = functools.partial(SMALL, modes=2)
    model = fit(stored, preset, channels="last", parameters=sources, steps=300).model
    future = model.rollout(x[:, 0], 3, source[:, 0])
    assert np.std(future[..., 0] - u[:, 1:]) < 1e-4
    np.testing.assert_allclose(future[..., 1], x[:, 1:, ..., 1], atol=1e-6)
    assert evaluate(model, stored, sources).rmse < 1e-4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": np.ones((9, 8))}, "samples, time"),
        ({"x": np.full((9, 8, 4), np.nan)}, "NaN"),
        ({"history": 5, "unroll": 4}, "need 9 frames"),
        ({"unroll": 0}, "whole number"),
        ({"parameters": np.ones(3)}, "one for each trajectory"),
        ({"parameters": np.ones((9, 3, 3))}, "a number, a vector, or a field"),
        ({"dirichlet": True, "grid": "periodic"}, "points on the boundary"),
        ({"dirichlet": True}, "change in time"),
        ({"dirichlet": 0}, "are not"),
        ({"dirichlet": (0, 1)}, "finite number"),
        ({"x": rods(9, 9)[:, :, 0] ** 2, "conserve_mean": True}, "not conserved"),
        ({"model": "kernel"}, "preset"),
        ({"grid": ux.Grid(9)}, "not on the"),
    ],
)
def test_bad_data_is_refused(options, message):
    with pytest.raises(ux.InputError, match=message):
        fit(**{"x": waves(9, 16)[0], **options})


def test_bad_requests_are_refused(by_speed, by_history):
    (x, speeds), periodic = waves(2, 16), by_history.space.grid
    for request, message in [
        (lambda: by_history.rollout(x[:, 0], 1), "steps from 2"),
        (lambda: by_history(jnp.asarray(x[0])), "steps from 2"),
        (lambda: by_history.rollout(x[:, :2], 1, speeds), "without `parameters`"),
        (lambda: by_history.rollout(x[:, :2], 2**40), "past the limit"),
        (lambda: by_history.rollout(x[:, :2], 0), "whole number"),
        (lambda: by_speed.model.rollout(x[:, 0], 1), "needs `parameters`"),
        (lambda: evaluate(by_history, x, steps=7), "need 9 frames"),
        (lambda: evaluate(by_history, x, grid=ux.Grid(16)), "lives on"),
        (lambda: evaluate(by_history, ux.problems.Trajectories(x, periodic, 0.1)), "steps by 0.04"),
    ]:
        with pytest.raises(ux.InputError, match=message):
            request()


def around_land(count, seed):
    """Diffusion on a ring with a stretch of land, through whose coasts nothing flows."""
    rng, t = np.random.default_rng(seed), 2 * np.pi * np.arange(24) / 24
    land = (np.arange(24) - rng.integers(0, 24, (count, 1))) % 24 < 6
    frames = [2 + rng.normal(size=(count, 3)) @ [np.sin(t), np.cos(t), np.sin(2 * t)]]
    for _ in range(7):
        flux = 0.3 * (np.roll(frames[-1], -1, 1) - frames[-1]) * ~(land | np.roll(land, -1, 1))
        frames.append(frames[-1] + flux - np.roll(flux, 1, 1))
    return np.where(land[:, None], np.nan, np.stack(frames, axis=1))


@pytest.mark.long
def test_nan_in_all_frames_is_geometry(tmp_path):
    preset = functools.partial(ux.models.spectral_operator, width=16, depth=2)
    fit = ux.dynamics.fit(
        around_land(100, 0), preset, grid="periodic", conserve_mean=True, steps=400
    )
    ux.save(tmp_path / "model.uap", fit.model)
    model, x = ux.load(tmp_path / "model.uap"), around_land(10, 1)
    future, errors = model.rollout(x[:, 0], 7), ux.dynamics.evaluate(model, x)
    np.testing.assert_array_equal(np.isnan(future), np.isnan(x[:, 1:]))
    np.testing.assert_allclose(np.nanmean(future[:, -1], 1), np.nanmean(x[:, 0], 1), atol=1e-5)
    np.testing.assert_allclose(model(x[0, 0]), future[0, 0], atol=1e-5)
    assert errors.relative_l2 < errors.persistence / 5
    x[2, 3, np.isfinite(x[2, 3]).argmax()] = np.nan
    with pytest.raises(ux.InputError, match=r"index \(2, 3, "):
        ux.dynamics.fit(x)


@pytest.mark.long
def test_complex_states_with_a_parameter_in_any_units():
    rng, t = np.random.default_rng(0), 2 * np.pi * np.arange(8) / 8
    start, rate = rng.normal(size=(80, 2)) @ [np.exp(1j * t), np.exp(-1j * t)], rng.random(80)
    x = start[:, None] * np.exp(0.3j * np.outer(rate, range(5)))[..., None]
    preset = functools.partial(ux.models.spectral_operator, width=16, depth=2)
    model = ux.dynamics.fit(
        x[8:], preset, grid="periodic", parameters=1e9 * rate[8:], steps=400
    ).model
    assert model.network.conditioning.count == 1
    np.testing.assert_allclose(model.rollout(start[:8], 4, 1e9 * rate[:8]), x[:8, 1:], atol=0.15)
