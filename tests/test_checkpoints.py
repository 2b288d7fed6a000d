import functools
import os
import resource
import shutil
import signal
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import optax
import pytest

import uapjax as ux
from uapjax.training import Checkpoints, Loss
from uapjax.training._loop._checkpoints import Saved, Store
from uapjax.training._loop._run import Position

small = functools.partial(ux.models.spectral_operator, width=10, depth=1, modes=5)


def fit(data, folder=None, resume=False, stop=(None, None), every=60.0, **options):
    """`stop` is a step and the signal to send there."""

    def progress(record):
        seen.append(record.steps)
        if stop[0] is not None and record.steps >= stop[0] and record.validation is None:
            os.kill(os.getpid(), stop[1])

    seen, options = [], {"model": small, "steps": 60, "symmetries": ["shift:0"]} | options
    checkpoints = Checkpoints(folder, resume=resume, every=every)
    return ux.fit(data, checkpoints=checkpoints, progress=progress, **options), seen


@pytest.fixture(scope="module")
def data(heat):
    return heat(40, 16)


@pytest.fixture(scope="module")
def interrupted(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run") / "checkpoints"
    with pytest.raises(KeyboardInterrupt, match=r"step 24.*saved"):
        fit(data, folder, stop=(24, signal.SIGINT))
    return folder


@pytest.fixture
def copied(interrupted, tmp_path):
    return shutil.copytree(interrupted, tmp_path / "checkpoints")


@pytest.mark.long
def test_a_resumed_run_ends_as_an_unbroken_one(data, copied):
    with pytest.raises(SystemExit, match="143"):
        fit(data, copied, resume=True, stop=(48, signal.SIGTERM))
    (resumed, seen), (unbroken, _) = fit(data, copied, resume=True), fit(data)
    assert min(seen) == 48
    assert eqx.tree_equal(resumed.model, unbroken.model)
    assert [r.validation for r in resumed.history] == [r.validation for r in unbroken.history]
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


@pytest.mark.long
def test_a_multilevel_run_resumes_as_an_unbroken_one(rng, tmp_path):
    x = rng.normal(size=(24, 8, 8)).astype("f4")
    model = functools.partial(ux.models.multilevel_operator, width=4, depth=2)
    run = functools.partial(fit, ux.Pairs(x, x**2), model=model, symmetries=(), steps=20)
    with pytest.raises(KeyboardInterrupt, match="saved"):
        run(tmp_path / "run", stop=(8, signal.SIGINT))
    (resumed, seen), (unbroken, _) = run(tmp_path / "run", resume=True), run()
    assert min(seen) >= 8
    assert eqx.tree_equal(resumed.model, unbroken.model)


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("seed", {"key": jax.random.key(1)}),
        (r"steps \(60 then, 70 now\)", {"steps": 70}),
        ("model", {"model": functools.partial(small, width=9)}),
        ("optimiser", {"optimiser": ux.training.soap(0.021)}),
        ("loss", {"loss": Loss(power=2)}),
    ],
)
def test_other_settings_are_refused_by_name(name, options, data, interrupted):
    with pytest.raises(ux.InputError, match=f"differs from this one in its {name}"):
        fit(data, interrupted, resume=True, **options)


@pytest.mark.long
def test_one_changed_value_is_other_data(data, interrupted):
    y = data.y.copy()
    y[17, 3] += 1e-3
    with pytest.raises(ux.InputError, match="in its data"):
        fit(ux.Pairs(data.x, y, "periodic"), interrupted, resume=True)


@pytest.mark.long
def test_no_folder_is_overwritten_unasked(interrupted, tmp_path):
    with pytest.raises(ux.InputError, match="--resume"):
        Checkpoints(interrupted)
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(ux.InputError, match="other files"):
        Checkpoints(tmp_path, resume=True)


def test_a_damaged_checkpoint_is_refused(data, copied):
    for part in copied.rglob("d/*"):
        part.write_bytes(part.read_bytes()[:-30])
    with pytest.raises(ux.InputError, match="damaged"):
        fit(data, copied, resume=True)


def test_a_full_disk_leaves_the_last_checkpoint(data, copied):
    before = {p: p.read_bytes() for p in copied.rglob("*") if p.is_file()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill(record):  # from here on, no file can grow
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))

    options = {"steps": 60, "symmetries": ["shift:0"], "progress": fill}
    try:
        with pytest.warns(UserWarning, match="No checkpoint could be saved"):
            ux.fit(data, small, checkpoints=Checkpoints(copied, resume=True, every=1e-9), **options)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {p: p.read_bytes() for p in before} == before


@pytest.mark.long
def test_the_default_folder_is_found_again_and_then_removed(data, tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path)
    options = {"steps": None, "seconds": 300, "symmetries": (), "optimiser": optax.adam(1e-2)}
    with pytest.raises(KeyboardInterrupt):
        fit(data, stop=(1, signal.SIGINT), **options)
    with pytest.raises(KeyboardInterrupt, match="step 2"):
        fit(data, resume=True, stop=(1, signal.SIGINT), **options)
    (timed,) = tmp_path.iterdir()
    fit(data, every=1e-9, **options | {"steps": 2, "seconds": None})
    assert list(tmp_path.iterdir()) == [timed]


def test_a_checkpoint_of_format_version_1_opens():
    checkpoints = Checkpoints(Path(__file__).parent / "files/checkpoint-1", resume=True)
    saved = Store(checkpoints, lambda: {"steps": (9, 0)}).restore([np.zeros((2, 3), "f4")])
    np.testing.assert_array_equal(saved.arrays, [[[0, 1, 2], [3, 4, 5]]])
    assert Position(**saved.position).steps == 4


def test_only_a_later_step_replaces_a_checkpoint(tmp_path):
    store = Store(Checkpoints(tmp_path, resume=True), lambda: {"batch size": (np.int64(8), 0)})
    for value, steps in enumerate((5, 5, 3)):
        assert store.save(steps, Saved([np.full(2, value)], {}))
    assert store.restore([np.zeros(2)]).arrays[0].tolist() == [0, 0]


@pytest.mark.long
@pytest.mark.optimised
def test_a_coarse_hidden_grid_gives_way_and_a_resumed_run_follows(rng, key, tmp_path):
    """The identity on curves with 2% of their size beyond what 64 points can hold."""
    t = 2 * np.pi * np.arange(256) / 256
    x = np.float32(rng.normal(size=(100, 3)) @ [np.cos(t), np.sin(t), 0.025 * np.cos(36 * t)])
    narrow = functools.partial(ux.models.spectral_operator, width=16, depth=1)
    data, options = ux.Pairs(x, x, "periodic"), {"model": narrow, "steps": 700}
    first = jax.eval_shape(lambda: ux.models.spectral_operator(data, tolerance=0.025, key=key))
    result = ux.fit(data, **options)
    assert first.network.hidden == ux.Grid(64, layout="periodic") != result.model.network.hidden
    assert result.validation.relative_l2 < 0.012

    def interrupt(record):
        if record.progress > 0.85:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        ux.fit(data, checkpoints=Checkpoints(tmp_path), progress=interrupt, **options)
    resumed = ux.fit(data, checkpoints=Checkpoints(tmp_path, resume=True), **options)
    assert eqx.tree_equal(resumed.model, result.model)
