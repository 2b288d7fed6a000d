"""The arithmetic behind the published ratios, on made-up runs."""

import importlib
import json
import math
import os
import time
from pathlib import Path

import pytest

from benchmarks import accuracy, page
from benchmarks.measure import in_turns
from benchmarks.runs import Result


def test_the_time_to_an_error_is_exact_for_a_power_law():
    runs = [Result(seconds, 0, seconds**-0.5) for seconds in (10, 20, 60, 600)]
    assert accuracy.seconds_to(0.1, runs) == pytest.approx(100)
    assert accuracy.seconds_to(0.9, runs) == pytest.approx(10)
    assert accuracy.seconds_to(0.01, runs) == math.inf


@pytest.fixture
def ledger_of(tmp_path, monkeypatch):
    """From runs to Darcy's ledger on the processor "this". The page reads the same runs."""
    monkeypatch.setattr(accuracy, "processor", lambda: "this")
    monkeypatch.setattr(page, "RECORDED", tmp_path)

    def ledger_of(entries):
        (tmp_path / "accuracy.json").write_text(json.dumps(entries))
        return accuracy.Ledger("darcy", tmp_path)

    return ledger_of


def test_the_suite_and_the_page_choose_one_peer_on_validation_data(ledger_of):
    """The second kind validates best at the first seed, but not on test data or in the median."""
    kinds = [short for short, _ in accuracy.PEERS]
    runs = [(kind, 0, 0.3, 0.1) for kind in kinds if kind != kinds[1]] + [(None, 0, 0.1, 0.1)]
    runs += [(kinds[1], 0, 0.2, 0.5), (kinds[1], 1, 0.4, 0.7), (kinds[1], 2, 0.5, 0.6)]
    entries = [
        {"problem": "darcy", "peer": peer, "budget": 60, "seed": seed, "result": [60, *errors]}
        for peer, seed, *errors in runs
    ]
    elsewhere = entries[0] | {"processor": "another", "result": [60, 0.01, 0.01]}
    entries = [elsewhere, *(entry | {"processor": "this"} for entry in entries)]
    expected = {60: ("coarse FNO", Result(60, 0.4, 0.6))}
    assert accuracy.best_peers(ledger_of(entries), accuracy.Plan(finalists=0)) == expected
    assert page.races()["darcy"].peers == expected


def test_a_long_run_is_chosen_among_its_weight_decays(ledger_of):
    kinds = [short for short, _ in accuracy.PEERS]
    larger = kinds[0] | accuracy.PEERS[0][1]
    runs = [(kind, 60, 0.3 + i, 0.3) for i, kind in enumerate(kinds)] + [(None, 60, 0.1, 0.1)]
    runs += [(larger | {"decay": 1e-4}, 600, 0.1, 0.3), (larger | {"decay": 0.1}, 600, 0.2, 0.1)]
    common = {"problem": "darcy", "seed": 0, "processor": "this"}
    entries = [common | {"peer": peer, "budget": run[0], "result": run} for peer, *run in runs]
    found = accuracy.best_peers(ledger_of(entries), accuracy.Plan(seeds=1, finalists=1))
    assert found[600] == page.races()["darcy"].peers[600] == ("FNO", Result(600, 0.1, 0.3))


@pytest.mark.long
def test_a_measurement_that_fails_or_hangs_loses_no_other(tmp_path, monkeypatch):
    (tmp_path / "doubling.py").write_text("def doubled(x):\n    return lambda: 2 * x\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}{os.pathsep}{Path(page.__file__).parent.parent}")
    doubled = importlib.import_module("doubling").doubled
    calls = {"hangs": (time.sleep, 600), "fails": (math.sqrt, -1), "works": (doubled, 21)}
    assert in_turns(calls, patience=8) == {"works": 42}
