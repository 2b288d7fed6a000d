"""No quantity, channel or sample hides another's error."""

import numpy as np
import pytest

import uapjax as ux
from uapjax.training import Errors
from uapjax.training._selection._refit import _is_worse
from uapjax.training._selection._search import good_enough


def errors(prediction, y, **options):
    return Errors.of(prediction, y, ux.Pairs(y, y, **options).codomain)


def test_an_offset_does_not_hide_a_useless_model(rng):
    y = rng.normal(size=(400, 16)).cumsum(axis=1)
    found = errors(1e5 + y[::-1], 1e5 + y)
    assert found.by_quantity["y"].over_spread == pytest.approx(2**0.5, rel=0.1)
    assert f"{found.by_quantity['y'].over_spread:.3g} of the mean's" in str(found)


@pytest.mark.parametrize("shape", [(2,), (40,), (8, 2), (8, 40)])
def test_a_large_channel_does_not_hide_a_small_one(rng, shape):
    y = rng.normal(size=(200, *shape))
    y[..., 1:] *= 1e6
    prediction = y.copy()
    prediction[..., 0] = y[..., 0].mean(axis=0)
    found = errors(prediction, y, target_channels="last")
    assert found.by_quantity["y"].worst_over_spread == pytest.approx(1)
    assert "1 in the worst channel" in str(found)


def test_one_target_near_zero_does_not_swamp_the_mean(rng):
    y = 1 + rng.uniform(size=(100, 16)).cumsum(axis=1)
    prediction = 1.01 * y
    assert errors(prediction, y).relative_l2 == pytest.approx(0.01)
    prediction[0], y[0] = 0.01 * y[0], 1e-9 * y[0]
    assert errors(prediction, y).relative_l2 < 0.015


@pytest.mark.long
def test_rollouts_are_reported_and_chosen_by_channel(rng):
    s = np.arange(16) / 16
    a, b = rng.normal(size=(2, 24, 2)) @ [np.sin(2 * np.pi * s), np.cos(2 * np.pi * s)]
    frames = [(np.roll(a, i, 1), np.roll(b, -i, 1)) for i in range(6)]
    x = np.stack([np.stack([101325 + 10 * (a + b), 0.02 * (a - b)], -1) for a, b in frames], 1)
    result = ux.dynamics.fit(x, grid="periodic", channels="last", steps=20, checkpoints=None)
    found = ux.dynamics.evaluate(result.model, x)
    miss = (result.model.rollout(x[:, 0], 5) - x[:, 1:])[..., 1].reshape(24, -1)
    true = np.mean(np.linalg.norm(miss, axis=1) / np.linalg.norm(x[:, 1:, :, 1], axis=(1, 2)))
    assert found.by_quantity["x[1]"].relative_l2 == pytest.approx(true, rel=1e-4)
    assert f"x[1]: relative L2 {true:.4g}" in str(found) and "x[1]" in str(result)
    assert result.baseline > 0.1  # pooled with the pressure, it would be 1e-4


@pytest.mark.parametrize("hider", ["a large channel", "a shared profile"])
def test_nothing_hides_a_poor_fit_from_the_choice_of_models(rng, hider):
    y = rng.normal(size=(100, 16, 2)).cumsum(axis=1)
    large = 1e6 * rng.normal(size=(100, 16)) if hider == "a large channel" else 1e4 * np.arange(16)
    y[..., 1] += large
    model = ux.training.linear_operator(ux.Pairs(y[..., 1], y, target_channels="last"))
    good = y + 1e-3 * (y - y.mean(axis=0))
    poor = np.stack([y[::-1, :, 0], good[..., 1]], axis=-1)
    good, poor = (errors(u, y, target_channels="last") for u in (good, poor))
    assert good_enough(model, good) and not good_enough(model, poor)
    assert _is_worse(poor, good) and not _is_worse(good, poor)


def test_an_accuracy_is_given_beside_the_share_of_the_commonest_class(heat):
    x = heat(40, 16).x
    data = ux.Pairs(x, np.where(x[:, 0] > np.quantile(x[:, 0], 0.75), "high", "low"))
    errors = ux.evaluate(ux.fit(data, "linear").model, data)
    assert errors.commonest == 0.75
    assert "75% are of the commonest class" in str(errors)


def test_a_rollout_is_drawn_from_all_the_frames_that_it_started_with(rng):
    u, space = rng.random((2, 5, 8)), ux.spaces.Space(ux.Grid(8))
    figures = [
        ux.plot.rollout(u[:, 2:] + 0.1, u[:, 2:], space, initial=start)
        for start in (u[:, :2], u[:, 1])
    ]
    np.testing.assert_array_equal(*(own.axes[-1].lines[1].get_ydata() for own in figures))
