import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import interpolate, special

import uapjax as ux
from uapjax.spaces import (
    POD,
    Axis,
    BSpline,
    Cosine,
    Fourier,
    GaussianMeasure,
    Grid,
    Legendre,
    Lp,
    Sine,
    Tensor,
)

FAMILIES = [Fourier, Cosine, Sine, Legendre, BSpline]


@pytest.mark.parametrize("family", FAMILIES[:4])
def test_orthonormal_on_any_interval(family):
    nodes, weights = special.roots_legendre(60)
    values = family(8, (-1, 3))(1 + 2 * nodes)
    np.testing.assert_allclose(values.T * 2 * weights @ values, np.eye(8), atol=1e-12)


def test_legendre_and_splines_match_scipy():
    t, k = np.linspace(0, 1, 23), np.arange(6)
    expected = special.eval_sh_legendre(k, t[:, None]) * np.sqrt(2 * k + 1)
    np.testing.assert_allclose(Legendre(6)(t), expected, atol=1e-12)
    for degree in (1, 2, 3):
        knots = np.arange(-degree, 8) / (7 - degree)
        expected = interpolate.BSpline.design_matrix(t, knots, degree).toarray()
        np.testing.assert_allclose(BSpline(7, degree=degree)(t), expected, atol=1e-12)


@pytest.mark.long
@given(
    st.lists(st.sampled_from(FAMILIES), min_size=1, max_size=3),
    st.sampled_from(["closed", "periodic", "left", "centred"]),
)
def test_analysis_undoes_synthesis(families, layout):
    basis = Tensor(*(family(4 + i) for i, family in enumerate(families)))
    grid = Grid(*[13, 16, 15][: len(families)], layout=layout)
    c = np.random.default_rng(0).normal(size=(*basis.shape, 2))

    @jax.jit
    def both_ways(c):
        u = basis.synthesise(c, grid)
        return u, basis.analyse(u, grid), basis.synthesise(c, grid.points.reshape(-1, grid.ndim))

    u, found, at_points = map(np.asarray, both_ways(c))
    np.testing.assert_allclose(found, c, atol=2e-3 if BSpline in families else 2e-5)
    np.testing.assert_allclose(at_points.reshape(u.shape), u, atol=3e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_projection_is_orthogonal_on_an_uneven_grid(family, rng, x64):
    grid, basis, u = Grid(Axis.at(np.linspace(0, 1, 40) ** 1.3)), family(7), rng.normal(size=40)
    residual = u - np.asarray(basis.project(u, grid))
    np.testing.assert_allclose(residual * grid.weights @ basis(grid.points[:, 0]), 0, atol=1e-12)


@pytest.mark.parametrize("size", [8, 9])
def test_full_fourier_basis_is_exact_and_finer_modes_are_zero(size, rng):
    grid, u = Grid(size, layout="periodic"), rng.normal(size=size)
    np.testing.assert_allclose(Fourier(21).project(u, grid), u, atol=1e-5)
    np.testing.assert_array_equal(Fourier(21).analyse(u, grid)[size:], 0)


def test_bad_bases():
    with pytest.raises(ux.InputError, match="bounds"):
        Cosine(4).analyse(np.ones(8), Grid(8, bounds=(0, 2)))
    with pytest.raises(ux.InputError, match="fewer functions"):
        BSpline(12).analyse(np.ones(8), Grid(8))
    with pytest.raises(ux.InputError, match="Tensor"):
        Cosine(4).analyse(np.ones((8, 8)), Grid(8, 8))


def test_pod_finds_the_modes_under_quadrature(rng):
    grid = Grid(Axis.at(np.linspace(0, 1, 200) ** 2))
    modes = Sine(3)(grid.points[:, 0])
    samples = np.linalg.qr(rng.normal(size=(50, 3)))[0] * 50**0.5 * [3, 2, 1] @ modes.T
    pod = POD.of(samples, grid, 3)
    np.testing.assert_allclose(pod.energies, [9, 4, 1], rtol=1e-3)
    np.testing.assert_allclose(np.abs(pod.functions), np.abs(modes), atol=1e-2)
    other = Grid(77)
    u = Sine(2).synthesise(np.array([1.0, -2.0]), other)
    np.testing.assert_allclose(pod.project(u, other), u, atol=1e-3)


@pytest.mark.parametrize("smoothness", [1.5, None])
def test_gaussian_covariance_matches_its_kernel(smoothness, key):
    basis, grid, length = Fourier(201, (0, 10)), Grid(100, layout="periodic", bounds=(0, 10)), 0.5
    r = grid.points[:20, 0] / length
    if smoothness:
        measure = GaussianMeasure.matern(basis, length, smoothness, deviation=2)
        kernel = (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r)
    else:
        measure = GaussianMeasure.squared_exponential(basis, length, deviation=2)
        kernel = np.exp(-(r**2) / 2)
    u = np.asarray(jax.vmap(lambda k: measure.sample(k, grid))(jax.random.split(key, 4000)))
    covariance = [np.mean(u * np.roll(u, lag, axis=1)) for lag in range(20)]
    np.testing.assert_allclose(covariance, 4 * kernel, atol=0.08)


def test_a_key_is_one_function_at_every_resolution(key):
    measure = GaussianMeasure.matern(Tensor(Cosine(12), Sine(9)), 0.3)
    coarse, fine = measure.sample(key, Grid(17, 9)), measure.sample(key, Grid(33, 33))
    np.testing.assert_allclose(coarse, fine[::2, ::4], atol=1e-5)
    assert Lp()(fine, Grid(33, 33)) > 0.3


def test_transforms_pin_their_precision():
    project = jax.jit(lambda u: Tensor(Cosine(3), Fourier(3)).project(u, Grid(8, 8)))
    text = project.lower(np.ones((8, 8), np.float32)).as_text()
    assert text.count("dot_general") == text.count("[HIGHEST, HIGHEST]") == 4
