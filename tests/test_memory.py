"""Memory follows the size of the job, and a job that is too large is refused before it starts."""

import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.interpolate import BarycentricInterpolator

import uapjax as ux
from uapjax.spaces import Axis, BSpline, Cosine, Fourier, Grid, Tensor, interpolate

LONG = 2**19 + 3


def bytes_per_point(function, *arguments):
    """The result; and the peak of NumPy's arrays while it is traced, plus that of XLA's."""
    tracemalloc.start()
    try:
        lowered = jax.jit(function).lower(*arguments)
        host = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    compiled = lowered.compile()
    return compiled(*arguments), (host + compiled.memory_analysis().temp_size_in_bytes) / LONG


@pytest.mark.parametrize(
    ("size", "layout"), [(200, "closed"), (300, "closed"), (32, "periodic"), (200, "periodic")]
)
@pytest.mark.parametrize("listed", [False, True])
def test_a_curve_at_very_many_points(size, layout, listed):
    wave = lambda t: np.sin(2 * np.pi * t + 1) + np.cos(6 * np.pi * t)
    grid, onto = Grid(size, layout=layout), Grid(LONG, layout=layout)
    u = jnp.asarray(wave(grid.points[:, 0]))
    if listed:
        found, cost = bytes_per_point(lambda u, t: interpolate(u, grid, t), u, onto.points)
    else:
        found, cost = bytes_per_point(lambda u: interpolate(u, grid, onto), u)
    np.testing.assert_allclose(found, wave(onto.points[:, 0]), atol=2e-5)
    assert cost < 200  # a dense matrix takes 8 bytes for each point of `grid`


def test_a_long_axis_beside_others_has_the_same_interpolant(rng):
    t, u = np.array([0, 0.1, 0.7, 1]), rng.normal(size=(3, 4, 2)).astype("f4")
    found = interpolate(u, Grid(3, Axis.at(t)), onto := Grid(3, 40_000))
    cubic = BarycentricInterpolator(t, u[2, :, 1].astype(float))
    np.testing.assert_allclose(found[2, :, 1], cubic(onto.axes[1].points), atol=1e-5)


@pytest.mark.parametrize("kind", [Cosine, Fourier, BSpline])
def test_a_basis_on_a_long_axis_far_from_zero(kind, rng):
    bounds = (1e6, 1e6 + 2)
    basis, grid = kind(33, bounds), Grid(LONG, bounds=bounds)
    c = jnp.asarray(rng.normal(size=33))
    u, cost = bytes_per_point(lambda c: basis.synthesise(c, grid), c)
    np.testing.assert_allclose(u[::997], basis(grid.points[::997, 0]) @ np.asarray(c), atol=2e-4)
    back, more = bytes_per_point(lambda u: basis.analyse(u, grid), u)
    np.testing.assert_allclose(back, c, atol=2e-4)
    assert max(cost, more) < 33 * 4  # less than one matrix of its functions


def test_a_long_axis_in_a_product_of_bases(rng):
    basis, grid = Tensor(Cosine(2), Cosine(130)), Grid(3, 2**15 + 1)
    c = rng.normal(size=(2, 130, 2)).astype("f4")
    matrices = [own(axis.points) for own, axis in basis.paired(grid)]
    u = np.einsum("ia,jb,abc->ijc", *matrices, c, optimize=True)
    np.testing.assert_allclose(basis.synthesise(c, grid), u, atol=3e-3)
    np.testing.assert_allclose(basis.analyse(u, grid), c, atol=1e-4)


@pytest.mark.long
def test_a_learned_head_at_very_many_points(key):
    head, c = ux.heads.LearnedHead.random(Grid(8), 16, 2, key=key), jnp.ones(16)
    u, cost = bytes_per_point(lambda c: head(c, Grid(LONG)), c)
    np.testing.assert_allclose(u[::9999], head(c, Grid(LONG).points[::9999]), atol=1e-5)
    assert cost < 64 * 4  # less than one of its layers


@pytest.mark.parametrize(
    "job",
    [
        lambda model, x, key: model.predict(x, onto=model.domain.grid.resized(2**24)),
        lambda model, x, key: model.predict(x[:1], onto=model.domain.grid.resized(2**26)),
        lambda model, x, key: ux.problems.darcy(200, 2049, key=key),
        lambda model, x, key: ux.problems.burgers(2**17, 8192, key=key),
        lambda model, x, key: ux.problems.forward_options(2**27, key=key),
        lambda model, x, key: ux.physics.mixtures(x, 2**26, key=key),
        lambda model, x, key: Cosine(2**16).analyse(np.ones(2**16), Grid(2**16)),
    ],
)
def test_a_job_past_eight_gigabytes_is_refused_where_there_are_no_more(job, heat, key, monkeypatch):
    data = heat(20, 8)
    model = ux.training.linear_operator(data)
    monkeypatch.setattr("uapjax._host._memory.memory", lambda: 8 * 10**9)
    with pytest.raises(ux.InputError, match=r"past the limit of the 8\.0 GB of memory"):
        job(model, data.x, key)


def test_a_command_that_runs_out_of_memory_says_so(run, monkeypatch):
    def exhaust(*arguments, **options):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory allocating 9 bytes.")

    monkeypatch.setattr(ux.problems, "darcy", exhaust)
    assert run("generate darcy --out a.npz", 1).startswith("error: Out of memory. Use a lower")
