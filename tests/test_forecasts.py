"""Long rollouts that stay among the data, and ensembles."""

import dataclasses
import functools
import json
import signal

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import xarray as xr

import uapjax as ux
from uapjax.dynamics import evaluate, fit
from uapjax.dynamics._known import Drive
from uapjax.dynamics._objective import Window
from uapjax.dynamics._stability import with_noise
from uapjax.training import AbstractCurriculum, Checkpoints, Exercise, Options, Stage, Task, train

SMALL = functools.partial(ux.models.spectral_operator, width=8, depth=1, modes=2)
RING = ux.Grid(8, layout="periodic")
WAVES = np.stack([f(2 * np.pi * np.arange(8) / 8) for f in (np.sin, np.cos)])


class Matrix(ux.models.AbstractNetwork):
    weights: jax.Array

    def __call__(self, u, grid, onto):
        return self.weights @ u


def turning(count, frames):
    phases = 0.4 * np.arange(frames) + 7 * np.random.default_rng(0).random((count, 1))
    return np.sin(phases[..., None] + 2 * np.pi * np.arange(16) / 16)


@pytest.mark.parametrize("start", [0.6, -0.6])
def test_noise_is_added_only_if_long_rollouts_need_it(start):
    """The data never has the finest wave, so only noise can teach a model not to amplify it."""
    finest = (-1.0) ** np.arange(16)
    weights = jnp.asarray((start + 1) * np.outer(finest, finest) / 16 - np.eye(16))
    preset = lambda data, key: ux.models.Operator.around(Matrix(weights), data)
    x = turning(40, 9)
    # SOAP also wanders where the data says nothing, which can make a stable start unstable.
    plain = optax.chain(optax.sgd(0.05), ux.training.anneal())
    optimiser = ux.training.soap(0.02, 0.0) if start > 0 else plain
    result = fit(x, preset, grid="periodic", steps=3000, optimiser=optimiser)
    assert (result.noise > 0) == (start > 0) == ("strayed" in str(result))
    assert np.abs(result.model.rollout(x[:2, 0], 400)).max() < 1.2


def test_noise_keeps_the_constraints(key):
    plain, kept = ux.spaces.Scaling.identity(1), ux.dynamics.Constraints(True, True)
    model = ux.dynamics.Stepper(
        Matrix(jnp.eye(6)), ux.spaces.Space(ux.Grid(6)), plain, plain, 2, kept
    )
    frames = jax.jit(with_noise, static_argnums=0)(
        0.5, model, Window(jnp.zeros((3, 3, 6, 1)), Drive()), key
    ).frames
    frames = np.asarray(frames)
    assert frames[:, :2, 1:-1].all() and not frames[:, 2].any() and not frames[:, :, [0, -1]].any()
    np.testing.assert_allclose(frames.sum(axis=2), 0, atol=1e-6)


class Moving(AbstractCurriculum):
    def revised(self, model, lesson):
        return {"goal": 5.0}

    def exercise(self, lesson):
        return Exercise(np.full(4, lesson["goal"]), distances, None)


def distances(model, batch):
    return (model[0] - batch) ** 2


def test_a_resumed_run_keeps_its_lesson(tmp_path):
    error = lambda model: abs(float(model[0]) - 5)
    task = Task(jnp.zeros(1), np.ones(4), distances, error, 5.0, curriculum=Moving())
    options = Options(steps=100, optimiser=optax.sgd(0.02), checkpoints=None)

    def stop(record):
        if record.steps >= 60:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        train(task, dataclasses.replace(options, progress=stop, checkpoints=Checkpoints(tmp_path)))
    resuming = dataclasses.replace(options, checkpoints=Checkpoints(tmp_path, resume=True))
    result = train(task, resuming)
    assert result.figures == {"goal": 5.0}
    assert result.model[0] == pytest.approx(5 - (4 + 0.96**40) * 0.96**60, rel=1e-4)


def test_a_model_from_before_the_lesson_gives_way_after_a_change_of_stage():
    """The lesson comes at the third check. At the fourth, the error is vast and the stage moves."""
    errors, gauged = iter([9, 3, 2, 1, 9, 100, 9, 4, 5, 5, 5]), iter([1, 1, 1, 0, 0])
    more = {"stages": [Stage(jnp.zeros(1), None, 0.5)], "gauge": lambda model: next(gauged)}
    validate = lambda model: next(errors)
    task = Task(jnp.zeros(1), np.ones(4), distances, validate, 5.0, curriculum=Moving(), **more)
    result = train(task, Options(steps=100, optimiser=optax.sgd(0.02), checkpoints=None))
    assert result.validation == 4


def random_walks(count, frames, seed):
    """Each of two waves keeps 0.8 of itself, and gains noise of deviation 0.6."""
    rng = np.random.default_rng(seed)
    sizes = [rng.normal(size=(count, 2))]
    for _ in range(frames - 1):
        sizes.append(0.8 * sizes[-1] + 0.6 * rng.normal(size=(count, 2)))
    return np.stack(sizes, axis=1) @ WAVES


@pytest.mark.long
@pytest.mark.optimised
def test_ensembles_have_the_known_spread_at_every_lead_time(key, run):
    model = fit(random_walks(600, 5, 0), SMALL, grid=RING, members=4, steps=300).model
    x = random_walks(1024, 5, 1)
    scores = evaluate(model, x, extrapolate=True).ensemble["x"]
    deviations = np.sqrt(1 - 0.64 ** np.arange(1, 5))
    np.testing.assert_allclose([own.crps for own in scores], deviations / np.sqrt(np.pi), rtol=0.1)
    np.testing.assert_allclose([own.spread_over_error for own in scores], 1, atol=0.15)
    x = x[:32]
    with pytest.raises(ux.InputError, match="only on the"):
        model.rollout(np.tile(x[:2, 0], 2), 4, members=4, key=key, extrapolate=True)
    with pytest.raises(ux.InputError, match="`key`"):
        model.rollout(x[:2, 0], 4, members=4)
    ux.save("m.uap", dataclasses.replace(model, dt=1.0))
    days = np.arange("2020-01-01", "2020-01-06", dtype="datetime64[D]")
    xr.Dataset({"x": (("run", "time", "place"), x)}, {"time": days}).to_netcdf("d.nc")
    run("predict m.uap d.nc --rollout 4 --members 4 --out p.nc")
    with xr.open_dataset("p.nc") as found:
        assert found["x"].dims == ("run", "member", "time", "place")
        np.testing.assert_array_equal(found["time"], days[1:])
        assert found["x"].var("member", ddof=1)[:, -1].mean() == pytest.approx(0.83, rel=0.25)
    assert len(json.loads(run("evaluate m.uap d.nc --json"))["ensemble"]["x"][0]["ranks"]) == 5


@pytest.mark.long
def test_a_mean_is_kept_if_every_step_of_the_data_keeps_it():
    """The second channel's mean moves a little in the last step of some trajectories."""
    x = np.stack([random_walks(20, 4, seed) for seed in (0, 1)], axis=-1).astype(np.float32)
    x += np.linspace(-1, 1, 20, dtype=np.float32)[:, None, None, None]
    x[::3, 3, :, 1] += 0.01
    model = fit(x, SMALL, grid=RING, channels="last", steps=1).model
    means = model.rollout(x[:2, 0], 3, extrapolate=True).mean(axis=2)
    drifts = np.abs(means - x[:2, :1].mean(axis=2)).max(axis=(0, 1))
    assert drifts[0] < 1e-6 and drifts[1] > 1e-4


@pytest.mark.long
def test_a_mean_that_was_always_zero_is_not_imposed_on_other_states():
    x = random_walks(20, 4, 0).astype(np.float32)
    model = fit(x, SMALL, grid=RING, steps=1).model
    starts = x[:2, 0] + np.float32([[0], [0.1]])
    moved = np.abs((model.rollout(starts, 1, extrapolate=True)[:, 0] - starts).mean(axis=1))
    assert moved[0] < 1e-6 and moved[1] > 1e-4
