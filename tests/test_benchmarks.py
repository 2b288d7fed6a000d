"""The arithmetic behind the published ratios, on made-up runs."""

import json
import math

import pytest

from benchmarks import accuracy, page
from benchmarks.runs import Result


def test_the_time_to_an_error_is_exact_for_a_power_law():
    runs = [Result(seconds, 0, seconds**-0.5) for seconds in (10, 20, 60, 600)]
    assert accuracy.seconds_to(0.1, runs) == pytest.approx(100)
    assert accuracy.seconds_to(0.9, runs) == pytest.approx(10)
    assert accuracy.seconds_to(0.01, runs) == math.inf


def test_the_suite_and_the_page_choose_one_peer_on_validation_data(tmp_path, monkeypatch):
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
    (tmp_path / "accuracy.json").write_text(json.dumps(entries))
    monkeypatch.setattr(accuracy, "processor", lambda: "this")
    monkeypatch.setattr(page, "RECORDED", tmp_path)
    expected = {60: ("coarse FNO", Result(60, 0.4, 0.6))}
    ledger = accuracy.Ledger("darcy", tmp_path)
    assert accuracy.best_peers(ledger, accuracy.Plan(finalists=0)) == expected
    assert page.races()["darcy"].peers == expected
