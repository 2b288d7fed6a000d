from pathlib import Path

import pytest


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def table(text, name="a.csv"):
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return name

    return table


@pytest.fixture
def curves(rng):
    return rng.normal(size=(12, 6))
