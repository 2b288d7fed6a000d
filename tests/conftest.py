import gc
import os
import signal
import tempfile
from pathlib import Path

import chex
import hypothesis
import jax
import jaxtyping
import numpy as np
import pytest
import typechecking

import uapjax as ux

# This is early enough, since `uapjax` imports its packages only when they are first used.
typechecking.install()

LIGHT = "--xla_backend_optimization_level=1 --xla_cpu_parallel_codegen_split_count=1"
if jax.__version_info__ < (0, 11):  # later releases abort on this flag
    LIGHT += " --xla_cpu_use_fusion_emitters=false"
else:
    LIGHT += " --xla_backend_extra_options=xla_cpu_disable_tiled_emitter"


def pytest_configure(config):
    """Most of the tests' time is compilation, so keep it light and share its results."""
    os.environ.setdefault("XLA_FLAGS", LIGHT)
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        folder = tempfile.TemporaryDirectory(prefix="uapjax-tests-")
        config.add_cleanup(folder.cleanup)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = folder.name
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    jax.config.update("jax_compilation_cache_dir", os.environ["JAX_COMPILATION_CACHE_DIR"])
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def pytest_collection_finish():
    """JAX's caches make a large heap, which the collector would otherwise search very often."""
    gc.set_threshold(50_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Unoptimised code compiles in half the time and runs in twice the time: best for most tests.

    The choice holds for a test's fixtures and for the processes that it starts.
    """
    is_brief = item.get_closest_marker("optimised") is None
    os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = str(is_brief)
    jax.config.update("jax_disable_most_optimizations", is_brief)
    return (yield)


# A shell starts background jobs with Ctrl-C ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)
jax.config.update("jax_numpy_rank_promotion", "raise")
hypothesis.settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True)
hypothesis.settings.load_profile("quick")


@pytest.fixture
def key():
    return jax.random.key(0)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def x64():
    with jax.enable_x64():
        yield


@pytest.fixture
def unchecked():
    """No check of annotations, for a test of how the library itself refuses a wrong type."""
    before = jaxtyping.config.jaxtyping_disable
    jaxtyping.config.update("jaxtyping_disable", True)
    yield
    jaxtyping.config.update("jaxtyping_disable", before)


@pytest.fixture
def max_traces():
    """`chex.assert_max_traces`, with its counts starting from zero."""
    chex.clear_trace_counter()
    return chex.assert_max_traces


@pytest.fixture
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def vtk():
    return pytest.importorskip("vtkmodules")


@pytest.fixture
def public_data():
    if "UAPJAX_DATA" not in os.environ:
        pytest.skip("UAPJAX_DATA is not set")
    return Path(os.environ["UAPJAX_DATA"])


@pytest.fixture(scope="session")
def heat():
    """Pairs of the periodic heat equation, in closed form; the same functions at any size."""

    def pairs(samples=200, size=32, seed=0):
        k = np.arange(1, 5)
        c = np.random.default_rng(seed).normal(size=(samples, 4, 2)) @ [1, 1j] / k
        waves = np.exp(2j * np.pi * np.outer(k, np.arange(size) / size))
        x, y = (c @ waves).real, (c * np.exp(-0.1 * k**2) @ waves).real
        return ux.Pairs(x.astype(np.float32), y.astype(np.float32), "periodic")

    return pairs


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    from uapjax.cli import main

    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        with pytest.raises(SystemExit) as exit:
            main(line.split())
        printed = capsys.readouterr()
        assert exit.value.code == status, printed
        return printed.err if status else printed.out

    return run
