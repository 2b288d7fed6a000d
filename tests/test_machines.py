"""What follows the machine: threads, sizes, named devices, and work that moves to a GPU."""

import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import uapjax as ux
from uapjax import _host, training
from uapjax._host import _dense, _devices, _machine, _memory, _threads
from uapjax.training._loop import _blocks
from uapjax.training._loop._soap import Renewal

small = functools.partial(ux.models.spectral_operator, width=6, depth=1, modes=3)
on_a_cpu = pytest.mark.skipif(_host.accelerated(), reason="this is about a CPU's cores")


def with_cores(monkeypatch, count):
    for module in ("_blocks", "_capacity"):
        monkeypatch.setattr(f"uapjax.training._loop.{module}.cores", lambda: count)


def line_task(objective=lambda w, batch: (batch[0] @ w - batch[1]) ** 2):
    x = np.random.default_rng(0).normal(size=(24, 3)).astype("f4")
    samples = x, x @ np.float32([1, 2, 3])
    validate = lambda w: float(np.mean(objective(w, samples)))
    noisy = lambda w, batch, key: (batch[0], batch[1] + jax.random.normal(key, batch[1].shape))
    return training.Task(
        np.zeros(3, "f4"), samples, objective, validate, 99.0, chunk=2, augment=noisy
    )


def solving(w, batch):
    one = lambda x, y: (jnp.linalg.solve(jnp.eye(3) + jnp.outer(x, x), w).sum() - y) ** 2
    return jax.vmap(one)(*batch)


@on_a_cpu
@pytest.mark.parametrize(
    ("task", "optimiser"),
    [
        (line_task(), optax.sgd(0.05)),
        (line_task(), optax.lbfgs()),
        (line_task(solving), optax.sgd(0.05)),
    ],
    ids=["plain", "line search", "with solves"],
)
def test_threads_take_the_steps_that_one_loop_does(task, optimiser, monkeypatch):
    def trained(cores):
        with_cores(monkeypatch, cores)
        options = training.Options(steps=8, batch_size=12, optimiser=optimiser, checkpoints=None)
        return [record.validation for record in training.train(task, options).history]

    alone = trained(1)
    monkeypatch.setattr(_blocks, "Looped", None)
    np.testing.assert_allclose(trained(5), alone, rtol=2e-3)


@pytest.mark.parametrize(("quota", "most"), [("150000 100000", 2), ("max 100000", 64)])
def test_a_container_limits_the_cores(quota, most, tmp_path, monkeypatch):
    (tmp_path / "quota").write_text(quota)
    monkeypatch.setattr(_machine, "_CONTAINER_QUOTA", tmp_path / "quota")
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64, raising=False)
    assert _machine.cores.__wrapped__() == most


@on_a_cpu
def test_only_a_timed_run_is_sized_for_the_machine(monkeypatch):
    def sizes(**budget):
        options = training.Options(**budget)
        return options.or_batch_size(4, 1000).batch_size, training.planned(None, options)[1]

    with_cores(monkeypatch, 2)
    assert sizes(seconds=10) == (4, 1500)
    with_cores(monkeypatch, 64)
    assert sizes(seconds=10) == (16, 6000)
    monkeypatch.setattr(_machine, "platform", lambda: "gpu")
    monkeypatch.setattr("uapjax.training._loop._capacity.devices", lambda: ["one", "two"])
    assert sizes(seconds=10) == (32, 40_000)
    assert sizes(seconds=10, batch_size=3)[0] == 3
    assert sizes(steps=100) == (4, 100)
    assert sizes() == (4, 2000)


@pytest.mark.long
@pytest.mark.filterwarnings("error:.*no checkpoint")
@pytest.mark.parametrize("folder", ["run", None])
def test_a_timed_run_resumes_on_a_smaller_machine(folder, heat, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    seen = []

    def stop(record):
        seen.append(record.steps)
        if len(seen) % 3 == 0:
            raise KeyboardInterrupt

    for cores, resume in [(16, False), (2, True)]:
        with_cores(monkeypatch, cores)
        checkpoints = training.Checkpoints(folder, every=1e-9, resume=resume)
        with pytest.raises(KeyboardInterrupt):
            ux.fit(heat(60, 16), small, seconds=1000, checkpoints=checkpoints, progress=stop)
    assert seen[3] > seen[1] > 1


NAMED = """
import json, jax, numpy as np, uapjax as ux
from uapjax._host import on_devices
from uapjax.training._loop._blocks import Runner

x = np.random.default_rng(0).normal(size=(16, 3)).astype("f4")
objective = lambda w, batch: (batch @ w - batch.sum(axis=1)) ** 2
task = ux.training.Task(np.zeros(3, "f4"), x, objective, lambda w: np.mean(objective(w, x)), 9)
advance, seen = Runner.advance, []

def watched(runner, *args):
    places.update(device.id for device in runner.state.model.devices())
    return advance(runner, *args)

Runner.advance = watched
for chosen in ([2], [3, 1]):
    places = set()
    with ux.use_devices(chosen):
        options = ux.training.Options(steps=400, batch_size=5, checkpoints=None)
        assert ux.training.train(task, options).validation < 0.1
        assert (on_devices(jax.numpy.negative, x, 2) == -x).all()
    seen.append(sorted(places))
print(json.dumps([seen, ux.training.device_mesh().size]))
"""


@pytest.mark.long
def test_training_stays_on_the_named_devices():
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    printed = subprocess.check_output([sys.executable, "-c", NAMED], env=environment)
    assert json.loads(printed) == [[[2], [1, 3]], 4]


@pytest.mark.parametrize(
    ("devices", "message"),
    [("99", "no device 99; JAX sees 0"), ("abacus", "no 'abacus' device"), ("0,0", "each once")],
)
def test_a_command_refuses_devices_that_are_not_there(devices, message, run):
    assert message in run(f"fit data.npz --out model.uap --devices {devices}", status=1)


def test_a_command_takes_a_kind_of_device(run, heat):
    np.savez("data.npz", x=heat().x, y=heat().y)
    assert "wrote" in run("fit data.npz --out model.uap --model linear --devices CPU")
    assert "--devices CPU" in run("inspect model.uap")


def test_closed_forms_on_a_gpu_keep_float64(heat, monkeypatch):
    data, calls = heat(40, 16), []
    expected = training.kernel_operator(data).predict(data.x)
    on_device = _dense._on_device
    monkeypatch.setattr(_dense, "_on_device", lambda *args: calls.append(1) or on_device(*args))
    monkeypatch.setattr(_dense, "_LEAST_WORK", 10**5)
    monkeypatch.setattr(_dense, "platform", lambda: "gpu")
    np.testing.assert_allclose(training.kernel_operator(data).predict(data.x), expected, atol=1e-4)
    assert calls
    nearly = np.eye(50) * (1 + 1e-12)
    np.testing.assert_allclose(_host.eigh(nearly)[0] - 1, 1e-12, rtol=1e-2)
    np.testing.assert_allclose(np.diag(_host.product(nearly, nearly)) - 1, 2e-12, rtol=1e-2)


@on_a_cpu
def test_an_accelerator_takes_all_the_samples_that_it_has_room_for(monkeypatch):
    assert _host.most_read() == 2**28
    monkeypatch.setattr(_memory, "memory", lambda: 2**37)
    monkeypatch.setattr(_memory, "device_room", lambda: 2**34)
    assert _host.most_read() == 2**34


def test_an_accelerator_renews_soap_more_seldom_once_it_has_settled():
    count = lambda renewal, steps: sum(map(renewal.due, steps))
    for steps, expected in [(range(5, 201), [8, 8]), (range(201, 1201), [40, 10])]:
        assert [count(Renewal(25, queued), steps) for queued in (False, True)] == expected


@on_a_cpu
def test_threads_take_turns_if_memory_is_short(monkeypatch):
    with_cores(monkeypatch, 4)
    monkeypatch.setattr(_memory, "memory", lambda: 1)
    pools, pool = [], _blocks.ThreadPoolExecutor
    monkeypatch.setattr(_blocks, "ThreadPoolExecutor", lambda *n: pools.append(n) or pool(*n))
    result = training.train(line_task(), training.Options(steps=3, batch_size=12, checkpoints=None))
    assert pools.count((1,)) == 1
    assert result.steps == 3


def test_the_second_run_of_a_job_need_not_have_a_checkpoint_and_its_log_counts_on():
    entries = []
    job = training.Options(steps=10, log=entries.append, must_resume=True)
    second = job.after(job.share(0.6), "ensemble", taken=6)
    second.log({"step": 1, "progress": 0.5, "loss": 2.0})
    assert entries == [{"step": 7, "progress": 0.5, "ensemble_loss": 2.0}]
    assert not second.must_resume


def test_the_command_line_overrides_the_devices_of_a_config_file(run, heat):
    np.savez("data.npz", x=heat().x, y=heat().y)
    Path("fit.toml").write_text('devices = "abacus"')
    assert "wrote" in run("fit data.npz --out m.uap --model linear --config fit.toml --devices 0")


@on_a_cpu
@pytest.mark.parametrize(
    ("chunk", "sample_bytes", "threads"), [(6, None, 4), (1, 2**20, 4), (1, 2**27, 2), (1, None, 1)]
)
def test_chunks_run_side_by_side_as_far_as_memory_allows(monkeypatch, chunk, sample_bytes, threads):
    monkeypatch.setattr(_devices, "cores", lambda: 4)
    monkeypatch.setattr(_devices, "memory", lambda: 2**30)
    monkeypatch.setattr(_memory, "memory", lambda: 2**30)
    pools, pool, traces = [], _threads.ThreadPoolExecutor, []
    monkeypatch.setattr(_threads, "ThreadPoolExecutor", lambda n: pools.append(n) or pool(n))

    def doubled(rows):
        traces.append(rows.shape)
        return 2 * rows, rows.sum(axis=1)

    x = np.arange(58, dtype="f4").reshape(29, 2)
    found = _devices.on_devices(doubled, x, chunk, sample_bytes=sample_bytes)
    np.testing.assert_array_equal(found[0], 2 * x)
    np.testing.assert_array_equal(found[1], x.sum(axis=1))
    assert (pools or [1], len(traces)) == ([threads], 1)


def test_another_thread_gets_the_callers_settings():
    def settings():
        return jnp.zeros(()).dtype, jax.config.jax_default_matmul_precision, _host.devices()

    with jax.enable_x64(), jax.default_matmul_precision("highest"), ux.use_devices([0]):
        expected, carried = settings(), _host.for_any_thread(settings)
    with _blocks.ThreadPoolExecutor() as pool:
        assert pool.submit(carried).result() == expected != settings()
