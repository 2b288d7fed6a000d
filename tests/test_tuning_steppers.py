"""Fine-tuning a stepper on further causes, other units and a drift."""

import dataclasses
import json

import numpy as np
import pytest
from forced_system import driven, known, trained_stepper

import uapjax as ux
from uapjax.cli._reading import trajectories
from uapjax.dynamics import evaluate, fit
from uapjax.dynamics._build import Records
from uapjax.dynamics._conditions import Conditions
from uapjax.dynamics._further import trained_before


@pytest.fixture
def forced():
    return trained_stepper()


def with_more_causes(seed):
    """A further parameter and a further forcing, which is a field, each move the state."""
    a, other = driven(150, 6, seed), driven(150, 6, seed + 1)
    slopes = other["f"] - other["c"][:, None, None]
    changes = np.diff(a["t"])[..., None] * (slopes[:, 1:] + slopes[:, :-1]) / 2
    a["u"][:, 1:] += np.cumsum(changes, axis=1)
    return a | {"h": other["f"], "d": other["c"]}


@pytest.mark.long
@pytest.mark.optimised
def test_a_stepper_gains_a_parameter_and_a_forcing(forced, run):
    space = dataclasses.replace(forced.space, arrangement=ux.spaces.Arrangement(parameters=("c",)))
    ux.save("old.uap", dataclasses.replace(forced, space=space))
    np.savez("new.npz", **with_more_causes(5))
    np.savez("test.npz", **with_more_causes(7))
    options = "--from old.uap --forcing h,g,f --parameters d,c --unroll 1 --steps 400"
    assert "a correction learns what 'h' does" in run(f"fit new.npz {options} --out new.uap")
    scores = json.loads(run("evaluate new.uap test.npz --json"))
    assert scores["relative_l2"] < 0.1 * scores["persistence"]


@pytest.mark.long
def test_a_stepper_with_further_causes_starts_from_its_old_steps(forced, key):
    a = with_more_causes(5)
    more = {"parameters": {"c": a["c"], "d": a["d"]}, "forcing": {name: a[name] for name in "hgf"}}
    grown = fit(a["u"], forced, steps=1, unroll=1, learning_rate=1e-9, times=a["t"], **more).model
    base = dataclasses.replace(grown, network=grown.network.base)
    found = base.rollout(a["u"][:, 0], times=a["t"], extrapolate=True, **more)
    expected = forced.rollout(a["u"][:, 0], extrapolate=True, **known(a))
    np.testing.assert_allclose(found, expected, atol=1e-4)
    with pytest.raises(ux.InputError, match="needs 'f' among its `forcing`"):
        fit(a["u"], forced, **known(a) | {"forcing": {name: a["g"] for name in "ghi"}})


def test_trained_trajectories_are_known_beside_a_further_parameter(forced):
    a = driven(200, 6)
    conditions = Conditions({"c": a["c"], "d": -a["c"]}, {}, None, None)
    assert trained_before(forced, Records(a["u"], forced.space, conditions)).sum() > 100
    with pytest.raises(ux.InputError, match="give a dictionary"):
        fit(a["u"], forced, **known(a | {"c": np.c_[a["c"], a["g"][:, 0]]}))


def test_the_commands_keep_the_models_order_of_parameters(forced, tmp_path):
    a = driven(3, 6)
    np.savez(path := tmp_path / "d.npz", d=-a["c"], **a)
    arrangement = ux.spaces.Arrangement(parameters=("c", "d"))
    model = dataclasses.replace(
        forced, space=dataclasses.replace(forced.space, arrangement=arrangement)
    )
    found = trajectories([path], None, model, parameters="d,c")
    np.testing.assert_allclose(found.parameters[:], np.c_[a["c"], -a["c"]], rtol=1e-6)


@pytest.mark.long
def test_a_stepper_adapts_to_other_units(forced):
    a = driven(60, 6, seed=4)
    a |= {"u": 300 + 50 * a["u"], "g": a["g"] / 1000}
    result = fit(a["u"], forced, steps=1, unroll=1, **known(a))
    assert result.validation < 0.3 * result.baseline
    assert "standardised with the new data's statistics" in str(result)


@pytest.mark.long
def test_a_stepper_goes_on_from_where_it_was(forced):
    a = driven(60, 6, seed=4)
    a["u"] += 0.3 * (a["t"] - a["t"][:, :1])[..., None]  # a drift that it has not seen
    before = evaluate(forced, a["u"], **known(a)).relative_l2
    further = fit(a["u"], forced, steps=100, **known(a))
    assert further.validation < before / 4 and further.model.bands is None
    assert further.model.scaling == forced.scaling
    old = driven(200, 6)
    counts = [
        evaluate(model, old["u"], **known(old), steps=1, extrapolate=True).trained_on
        for model in (forced, further.model)
    ]
    assert counts[0] == counts[1] > 100
    with pytest.raises(ux.InputError, match="steps by"):
        fit(a["u"], forced, **known(a | {"t": 5 * a["t"]}))
