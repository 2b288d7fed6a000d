"""Time steps with a forcing, uneven times, gaps and bands."""

import dataclasses
import functools
import json

import hypothesis
import hypothesis.strategies as st
import jax
import numpy as np
import pytest
import xarray as xr
from forced_system import RING, SMALL, WAVES, driven, known, trained_stepper

import uapjax as ux
from uapjax.dynamics import Known, Stepper, evaluate, fit
from uapjax.dynamics._build import Records
from uapjax.dynamics._conditions import Conditions
from uapjax.dynamics._ensemble import step_errors
from uapjax.dynamics._evaluate import calibrated
from uapjax.dynamics._times import Clock
from uapjax.dynamics._windows import Split, Timeline, Windows
from uapjax.io import read_functions
from uapjax.spaces import Scaling, Space

DAY = np.timedelta64(1, "D")


@pytest.fixture
def forced():
    return trained_stepper()


@pytest.mark.long
def test_forcing_and_uneven_steps_are_learned_and_saved(forced, tmp_path):
    ux.save(tmp_path / "m.uap", forced)
    model, a = ux.load(tmp_path / "m.uap"), driven(8, 6, seed=1)
    errors = evaluate(model, a["u"], **known(a))
    assert errors.relative_l2 < 0.05 * errors.persistence and list(errors.by_quantity) == ["u"]
    assert model.step_range == pytest.approx((0.05, 0.15), abs=1e-3)
    assert model.network.conditioning.count == 4  # c, g at both ends, and the step's length
    forcing, dt = {name: a[name][0, :2] for name in "fg"}, a["t"][0, 1] - a["t"][0, 0]
    step = jax.jit(lambda forcing, dt: model(a["u"][0, 0], a["c"][0], forcing=forcing, dt=dt))
    future = model.rollout(a["u"][:, 0], **known(a))
    np.testing.assert_allclose(step(forcing, dt), future[0, 0], atol=1e-5)


@pytest.mark.long
@pytest.mark.filterwarnings("ignore:.*unusual")
def test_bands_hold_their_share_at_each_lead_time(forced):
    a = driven(300, 6, seed=2)
    a |= {name: a[name][:, :4] for name in "tfg"}
    lower, upper = forced.rollout_bands(a["u"][:, 0], coverage=0.8, **known(a))
    held = np.all((lower <= a["u"][:, 1:4]) & (a["u"][:, 1:4] <= upper), axis=2).mean(axis=0)
    assert held.min() > 0.7 and held.max() < 0.95
    widths = np.median(upper - lower, axis=(0, 2))
    assert widths[0] < widths[2] < 0.2
    first = {name: a[name][:, :2] for name in "fg"}
    with pytest.raises(ux.InputError, match="bands reach"):
        forced.rollout_bands(a["u"][:, 0], **known(a | {"t": [0, 3]} | first))


def test_a_wrong_forcing_is_refused_before_the_rollout(forced, monkeypatch):
    monkeypatch.setattr("uapjax.dynamics._rollout.run", None)
    a = driven(4, 6)
    holed = np.where(np.arange(6) == 3, np.nan, a["g"])
    for changes, message in [
        ({"g": a["g"][:, :5]}, "5 frames, but 6 are needed"),
        ({"f": a["f"][..., ::2]}, "on the states' .* grid"),
        ({"g": holed}, "frame 3 of sample 0"),
        ({"g": a["g"][:3]}, "one for each trajectory"),
        ({"f": 1000 * a["f"]}, "extrapolate"),
        ({"t": a["t"][:, ::-1]}, "must rise"),
        ({"t": a["t"] / 60}, "units of the times"),
        ({"t": a["t"] * 1e12}, "units of the times"),
    ]:
        with pytest.raises(ux.InputError, match=message):
            forced.rollout(a["u"][:, 0], **known(a | changes))
    for changes, message in [({"forcing": a["f"]}, "g, f"), ({"times": None}, "`times`")]:
        with pytest.raises(ux.InputError, match=message):
            forced.rollout(a["u"][:, 0], 5, **known(a) | changes)
    elsewhere = np.cos(np.arange(20) / 3) * a["g"][..., None]
    with pytest.raises(ux.InputError, match="curve on 20 points"):
        fit(a["u"], forcing=elsewhere)


@pytest.mark.long
def test_the_commands_take_a_forcing(forced, run):
    a = driven(20, 6, seed=3)
    np.savez("d.npz", **a)
    np.savez("starts.npz", **a | {"u": a["u"][:, 0]})
    arrangement = ux.spaces.Arrangement(parameters=("c",))
    space = dataclasses.replace(forced.space, arrangement=arrangement)
    ux.save("old.uap", dataclasses.replace(forced, space=space))
    run("predict old.uap starts.npz --rollout 4 --coverage 0.8 --out p.npz")
    found = np.load("p.npz")
    np.testing.assert_allclose(found["u"], a["u"][:, 1:5], atol=0.05)
    assert np.all(found["lower"] < found["u"]) and np.all(found["u"] < found["upper"])
    assert "times of 10" in run("predict old.uap starts.npz --rollout 9 --out q.npz", status=1)
    scores = json.loads(run("evaluate old.uap d.npz --rollout 4 --every 1 --json"))
    assert scores["samples"] == 40 and scores["relative_l2"] < 0.05 * scores["persistence"]
    options = "--model trajectory --input u --forcing g,f --parameters c --steps 1"
    assert "forcing g, f" in run(f"fit d.npz {options} --width 4 --depth 1 --out m.uap")
    assert [own.is_field for own in ux.load("m.uap").forcing] == [False, True]


@pytest.mark.long
@pytest.mark.filterwarnings("ignore:The model")  # one step learns little
def test_the_commands_read_a_dictionary_of_parameters(run):
    a = driven(20, 6)
    parameters = {"c": a["c"], "depth": a["f"][:, 0]}
    model = fit(a["u"], SMALL, grid=RING, name="u", parameters=parameters, steps=1, unroll=1).model
    ux.save("m.uap", model)
    np.savez("d.npz", u=a["u"], **parameters)
    run("predict m.uap d.npz --rollout 1 --out p.npy")
    np.testing.assert_allclose(np.load("p.npy"), model.rollout(a["u"][:, 0], 1, parameters))


def test_a_whole_record_is_not_taken_for_the_forcing_of_its_end(forced):
    a = driven(2, 6)
    with pytest.raises(ux.InputError, match="has 6 frames, but 3 are needed"):
        forced.rollout(a["u"][:, 3], 2, **known(a | {"t": a["t"][:, 3:]}))


class Source(ux.models.AbstractNetwork):
    """The mean of a forcing at both ends of the step."""

    def __call__(self, u, grid, onto):
        return (u[..., 1:2] + u[..., 2:3]) / 2


def integrator(**clock):
    plain, number = Scaling.identity(1), Space(ux.Grid(), name="forcing")
    steps = Scaling((0.0,), (clock["dt"],))
    return Stepper(Source(), Space(RING), plain, steps, forcing=(Known(number, plain),), **clock)


@pytest.mark.parametrize("step_range", [None, (0.3, 0.7)])
def test_any_lead_time_is_reached_in_several_steps(step_range, rng):
    model, g = integrator(dt=0.5, step_range=step_range), rng.normal(size=(2, 4))
    times = np.array([[0, 0.5, 2, 2.5], [1, 3, 3.5, 4.5]]) * (1.17 if step_range else 1)
    future = model.rollout(np.zeros((2, 8)), forcing=g, times=times)
    exact = np.cumsum(np.diff(times) * (g[:, 1:] + g[:, :-1]) / 2, axis=1)
    np.testing.assert_allclose(future[..., 0], exact, atol=1e-5)
    with pytest.raises(ux.InputError, match="steps by"):
        model.rollout(np.zeros((2, 8)), forcing=g, times=[0, 0.5, 0.7, 1.2])


def integrated(g):
    """What the `integrator` gives in steps of one, from zero."""
    sums = np.cumsum((g[:, 1:] + g[:, :-1]) / 2, axis=1)
    return np.pad(sums, ((0, 0), (1, 0)))[..., None] * np.ones(8)


def test_no_score_crosses_a_break_or_minds_a_jitter(rng):
    g, days = rng.normal(size=(1, 100)), np.r_[0:30, 70:100]
    jitter = np.cumsum(np.tile(np.repeat([0.02, -0.02], 5), 6))
    given = {"forcing": g[:, days], "times": days + jitter, "steps": 5, "every": 5}
    errors = evaluate(integrator(dt=1.0), integrated(g)[:, days], **given)
    assert errors.samples == 10 and errors.rmse < 1e-5


def test_another_step_does_not_pass_for_the_models(rng):
    model, g = integrator(dt=1.0), rng.normal(size=(4, 300))
    with pytest.raises(ux.InputError, match=r"steps by 1, but these trajectories by 1\.08"):
        fit(integrated(g), model, forcing=g, times=1.08 * np.arange(300))
    with pytest.raises(ux.InputError, match=r"0\.1 apart"):
        model.rollout(np.zeros((4, 8)), forcing=g, times=np.r_[0:299, 298.1])


def test_bands_are_calibrated_only_on_what_the_model_has_not_seen(rng):
    whole, rows = Timeline(np.ones((40, 4), bool), np.ones((40, 3), bool)), np.arange(40)
    split = Split.of(whole, rows, 1, 1, rng, 0.25, rows >= 6)
    assert split.calibration.rows.tolist() == list(range(6))
    with pytest.raises(ux.InputError, match="too small to calibrate on"):
        Split.of(whole, rows, 1, 1, rng, 0.25, rows >= 0)


def test_bands_outlast_an_overflow_and_an_empty_frame(rng, tmp_path):
    model, g = integrator(dt=1.0), rng.normal(size=(4, 6))
    x = integrated(g)
    x[1, 2], g[0, 3:] = np.nan, 3e38
    data = Records(x, model.space, Conditions({}, {"forcing": g}, None, None))
    model = calibrated(model, data, Windows(np.arange(4), np.zeros(4, int), 6))
    ux.save(tmp_path / "bands.uap", model.bands)
    bands = ux.load(tmp_path / "bands.uap")
    np.testing.assert_allclose(bands.multiples(0.8, np.array([2, 4.5])), [0, np.inf], atol=1e-5)
    assert "4 rollouts of 5 steps, for a coverage of up to 80%" in str(bands)


def test_an_ensemble_learns_no_errors_from_gaps(rng):
    model, g = integrator(dt=1.0), rng.normal(size=(4, 2))
    model = dataclasses.replace(model, space=dataclasses.replace(model.space, gaps=True))
    x = integrated(g) + WAVES[0]
    x[:2, 0, 1:4] = x[2:, 1, 1:4] = np.nan
    data = Records(x, model.space, Conditions({}, {"forcing": g}, None, None))
    _, errors = step_errors(model, data, Windows(np.arange(4), np.zeros(4, int), 2))
    np.testing.assert_allclose(errors, 0, atol=1e-6)


def test_rounded_times_are_even_and_a_missing_month_is_a_break():
    times = np.round(np.r_[0:40, 70:100] / 3, 2)[None]
    assert Clock.of(times) == (pytest.approx(1 / 3, rel=1e-3), None)
    assert np.flatnonzero(~Clock.of(times).can_take(np.diff(times))).tolist() == [39]
    assert Clock.of(np.outer([1, 1.04], range(9))).step_range == pytest.approx((1, 1.04))


@hypothesis.given(st.integers(0, 999), st.integers(1, 3), st.integers(1, 3))
def test_windows_avoid_breaks_and_empty_frames(seed, history, steps):
    rng = np.random.default_rng(seed)
    has_values, is_step = rng.random((3, 9)) < 0.8, rng.random((3, 8)) < 0.8
    windows = Timeline(has_values, is_step).windows(history, steps)
    expected = [
        [row, t]
        for row in range(3)
        for t in range(10 - history - steps)
        if is_step[row, t : t + history + steps - 1].all()
        and has_values[row, t : t + history].all()
        and has_values[row, t + history : t + history + steps].any()
    ]
    assert np.c_[windows.rows, windows.starts].tolist() == expected


@pytest.mark.long
def test_one_record_with_land_clouds_and_missing_days(rng):
    days = np.r_[0:150, 190:300]
    g = rng.normal(size=300)
    u = np.zeros(300)
    for day in range(1, 300):
        u[day] = 0.7 * u[day - 1] + g[day]
    truth = (u[:, None] * (1 + 0.2 * WAVES[0]))[None, days]
    x = np.where(rng.random(truth.shape) < 0.1, np.nan, truth)
    x[:, 7], x[..., 0] = np.nan, np.nan
    given = {"forcing": g[None, days], "times": np.datetime64("2020-01-01") + days * DAY}
    with pytest.raises(ux.InputError, match="--gaps"):
        fit(x, **given)
    result = fit(x, SMALL, grid=RING, gaps=True, steps=300, **given)
    assert "1 breaks" in str(result) and result.model.dt == 1
    start = np.where(np.isin(range(8), (0, 4)), np.nan, truth[:, 20])
    future = result.model.rollout(start, 8, forcing=g[None, 20:29])
    assert np.isnan(future[..., 0]).all()
    np.testing.assert_allclose(future[..., 1:], truth[:, 21:29, 1:], atol=0.15)
    errors = evaluate(result.model, x[:, :140], forcing=g[None, :140], steps=8, every=10)
    assert errors.samples == 14 and errors.relative_l2 < 0.1 * errors.persistence


def test_forcing_is_read_from_any_arrangement(tmp_path):
    a, expected = driven(3, 7), lambda found: [found.forcing[name][:] for name in "fg"]
    read = functools.partial(read_functions, key="u", trajectories=True, forcing="f,g")
    np.savez(tmp_path / "last.npz", **{name: np.moveaxis(a[name], 0, -1) for name in "ufgt"})
    np.savez(tmp_path / "time.npz", **{name: np.moveaxis(a[name], 1, -1) for name in "ufgt"})
    (tmp_path / "runs").mkdir()
    for i in range(3):
        np.savez(tmp_path / f"runs/{i}.npz", **{name: a[name][i] for name in "ufgt"})
    for found in (
        read(tmp_path / "last.npz", sample_axis="last"),
        read(tmp_path / "time.npz", time_axis="last"),
        read(tmp_path / "runs", sample_axis="none"),
    ):
        for ours, real in zip([*expected(found), found.times], "fgt", strict=True):
            np.testing.assert_array_equal(ours, a[real])
    dates = np.datetime64("2020-01-01") + np.array([0, 1, 3, 4, 7, 8, 9]) * DAY
    variables = {"u": (("run", "time", "x"), a["u"]), "f": (("x", "time"), a["f"][0].T)}
    data = xr.Dataset(variables | {"g": (("time", "run"), a["g"].T)}, {"time": dates})
    found = read(data.isel(time=slice(None, None, -1)), stride="2,1")
    np.testing.assert_array_equal(expected(found)[0], a["f"][[0, 0, 0], ::2])
    np.testing.assert_array_equal(expected(found)[1], a["g"][:, ::2])
    np.testing.assert_array_equal(np.diff(found.times), [[3, 4, 2]] * 3)
    later = xr.DataArray(a["g"][0], {"valid_time": dates + DAY})
    coarse = xr.DataArray(a["f"][0, :, :4], dims=("time", "lon"))
    for change, message in [({"g": later}, "other times"), ({"f": coarse}, "other points")]:
        with pytest.raises(ux.InputError, match=message):
            read(data.assign(change))


@pytest.mark.parametrize("north", [75, -75])
def test_known_fields_lie_on_the_sphere_as_the_states_do(north, rng):
    u, names = rng.normal(size=(3, 4, 6, 12)), ("run", "time", "lat", "lon")
    wind = ("run", "time", "component", "lat", "lon"), np.stack([u, -u], axis=2)
    data = xr.Dataset(
        {"u": (names, u), "wind": wind, "height": (names[2:], u[0, 0])},
        {"lat": np.linspace(north, -north, 6), "lon": np.arange(0, 360, 30)},
    )
    read = functools.partial(read_functions, data, "u", trajectories=True)
    first = read(grid="sphere", forcing="wind", parameters="height")
    for found in (first, read(like=first.space)):
        np.testing.assert_array_equal(found.forcing["wind"][:][..., 0], found.values[:])
        np.testing.assert_array_equal(found.parameters[:][0], found.values[:][0, 0])


def test_times_are_told_from_temperatures_and_checked_against_one_state(tmp_path):
    a, path = driven(3, 7), tmp_path / "d.npz"
    read = functools.partial(read_functions, key="u", trajectories=True)
    for temperatures, forcing in [(a["t"], "T"), (a["t"][0], "T"), (a["g"], None)]:
        np.savez(path, u=a["u"], T=temperatures)
        assert read(path, forcing=forcing).times is None
    np.savez(path, u=a["u"], t=np.datetime64("2020-01-01") + 2 * np.arange(7) * DAY)
    np.testing.assert_array_equal(read(path).times[0], 2 * np.arange(7))
    g = xr.DataArray(a["g"][0], {"valid_time": np.arange(7.0)})
    variables = {"u": (("run", "time", "x"), a["u"][:, :1]), "g": g, "c": ("run", a["c"])}
    for forcing, message in [("g", "other times"), ("c", "--parameters")]:
        with pytest.raises(ux.InputError, match=message):
            read(xr.Dataset(variables, {"time": [3.0]}), forcing=forcing)
