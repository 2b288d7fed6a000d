import jax
import numpy as np
import pytest
from scipy import integrate, special

import uapjax as ux
from uapjax.problems import darcy, filipovic_basis, forward_options, option_price, solve_darcy
from uapjax.problems._evolution import vorticity_stepper
from uapjax.problems._periodic import Law, Solver, resampled, simulate


def test_unit_forcing_matches_the_series():
    k = np.arange(1, 400, 2)
    signs = (-1) ** (k // 2)
    centre = 16 / np.pi**4 * signs / k @ (1 / np.add.outer(k**2, k**2)) @ (signs / k)
    assert solve_darcy(np.full((65, 65), 3.0))[32, 32] == pytest.approx(centre / 3, rel=3e-4)


def test_second_order_on_a_manufactured_solution():
    def error(nx, ny):
        x, y = np.moveaxis(ux.Grid(nx, ny).points, -1, 0)
        a, u = 1 + x, np.sin(np.pi * x) * np.sin(2 * np.pi * y)
        forcing = 5 * np.pi**2 * a * u - np.pi * np.cos(np.pi * x) * np.sin(2 * np.pi * y)
        return np.abs(solve_darcy(a, forcing) - u).max()

    assert error(17, 25) / error(33, 49) == pytest.approx(4, rel=0.05)


def test_a_key_gives_the_same_media_at_any_resolution(key):
    coarse, fine = darcy(3, 33, key=key), darcy(4, 65, key=key)
    assert set(np.unique(fine.x)) == {3, 12}
    np.testing.assert_array_equal(coarse.x, fine.x[:3, ::2, ::2])
    np.testing.assert_allclose(coarse.y, fine.y[:3, ::2, ::2], atol=0.06 * fine.y.max())


def test_the_filipovic_basis():
    np.testing.assert_allclose(
        filipovic_basis(np.ones(1))[0, 2:5], [0.36787944, 0.18393972, 0.06131324], 1e-6
    )
    t, weights = special.roots_laguerre(12)

    def gram(published):
        slopes = (
            filipovic_basis(t + 1e-5, published) - filipovic_basis(t - 1e-5, published)
        ) / 2e-5
        at_zero = filipovic_basis(np.zeros(1), published)
        return at_zero.T @ at_zero + slopes.T * weights * np.exp(2 * t) @ slopes

    np.testing.assert_allclose(gram(False), np.eye(7), atol=1e-6)
    np.testing.assert_allclose(gram(True)[[2, 4], 4], [-0.7155, 0.8711], atol=1e-4)


@pytest.mark.parametrize(("published", "price"), [(True, 0.1083), (False, 0.1168)])
def test_option_prices(published, price, key):
    assert option_price(np.zeros((1, 7)), published)[0] == pytest.approx(price, abs=4e-4)
    data = forward_options(20_000, key=key, published=published)
    errors = data.y - option_price(data.x, published)
    assert abs(errors.mean()) < 3 * errors.std() / len(errors) ** 0.5


def relative(u, reference):
    axes = tuple(range(1, u.ndim))
    return np.sqrt(((u - reference) ** 2).sum(axes) / (reference**2).sum(axes)).max()


def test_burgers_matches_cole_hopf(key):
    data, viscosity = ux.problems.burgers(9, 8192, key=key), 0.1 / (2 * np.pi)
    k = 2j * np.pi * np.arange(4097)
    potential = np.fft.irfft(np.fft.rfft(data.x.astype(float)) / np.where(k == 0, np.inf, k))
    heat = np.fft.rfft(np.exp(-potential / (2 * viscosity))) * np.exp(viscosity * k**2)
    assert relative(data.y, -2 * viscosity * np.fft.irfft(k * heat) / np.fft.irfft(heat)) < 1e-4
    coarse = ux.problems.burgers(2, 32, key=key)
    np.testing.assert_allclose(coarse.x, data.x[:2, ::256], atol=1e-6)
    np.testing.assert_allclose(coarse.y, data.y[:2, ::256], atol=1e-5)


def test_initial_states_have_the_stated_covariance(rng):
    u = Law(625, 25, 2, 16).draw(rng, 20_000)
    k = 2 * np.pi * np.arange(1, 8)
    cosines = u @ (2**0.5 * np.cos(np.outer(np.arange(16) / 16, k))) / 16
    np.testing.assert_allclose(cosines.var(axis=0), 625 / (k**2 + 25) ** 2, rtol=0.04)


@pytest.mark.parametrize("points", [3, 4, 8, 11, 16])
def test_resampling_evaluates_the_same_function(points):
    def f(size):
        x, y = 2 * np.pi * np.moveaxis(ux.Grid(size, size, layout="periodic").points, -1, 0)
        return np.sin(3 * x - y) + np.cos(4 * y)

    np.testing.assert_allclose(resampled(f(8), points, 2), f(points), atol=1e-12)


def test_advection_is_a_translation(key, x64):
    data = ux.problems.advection(3, 40, key=key, frames=12, dt=0.025, velocity=-3)
    shifted = np.stack([np.roll(data.x[:, 0], -3 * t, axis=1) for t in range(12)], axis=1)
    assert relative(data.x, shifted) < 1e-5
    assert repr(data[:2]) == "2 trajectories of 12 frames, 0.025 apart, on a 40 periodic grid"


def test_kuramoto_sivashinsky_matches_a_stiff_solver(key):
    data = ux.problems.kuramoto_sivashinsky(1, 64, key=key, frames=3, length=22)
    k = 2j * np.pi * np.arange(33) / 22
    slope = lambda t, u: -np.fft.irfft(k * np.fft.rfft(u**2 / 2) + (k**2 + k**4) * np.fft.rfft(u))
    exact = integrate.solve_ivp(slope, (0, 2), data.x[0, 0], "LSODA", [1, 2], rtol=1e-8, atol=1e-9)
    assert relative(data.x[0, 1:], exact.y.T) < 1e-4
    assert 0.8 < data.x.std() < 1.8 and abs(data.x.mean()) < 1e-5


def test_the_taylor_green_vortex_decays_at_its_rate():
    x, y = 2 * np.pi * np.moveaxis(ux.Grid(16, 16, layout="periodic").points, -1, 0)
    vortex = np.sin(x) * np.sin(y)
    solver = Solver(lambda points, step: vorticity_stepper(step, 0.01, 0 * x), 16, 1.0, 4)
    w = jax.jit(lambda w: solver.solve(w, 3, 0))(vortex[None])[0]
    decay = np.exp(-8 * np.pi**2 * 0.01 * np.arange(3))
    assert relative(np.asarray(w), decay[:, None, None] * vortex) < 1e-5


@pytest.mark.long
def test_navier_stokes_matches_an_adaptive_solver_on_a_finer_grid(key):
    data = ux.problems.navier_stokes(1, 96, key=key)
    kx, ky = 2j * np.pi * np.fft.fftfreq(96, 1 / 96)[:, None], 2j * np.pi * np.arange(49)
    laplacian, phase = kx**2 + ky**2, 2 * np.pi * data.grid.points.sum(axis=-1)

    def slope(t, w):
        w = np.fft.rfft2(w.reshape(96, 96))
        stream = -w / np.where(laplacian == 0, np.inf, laplacian)
        parts = [ky * stream, -kx * stream, kx * w, ky * w, laplacian * w]
        u, v, wx, wy, diffusion = np.fft.irfft2(parts)
        return (1e-3 * diffusion - u * wx - v * wy + 0.1 * (np.sin(phase) + np.cos(phase))).ravel()

    exact = integrate.solve_ivp(slope, (10, 20), data.x[0, 9].ravel(), "RK23", [20], rtol=1e-6)
    assert relative(data.x[:, -1], exact.y.reshape(1, 96, 96)) < 1e-4


def test_an_unstable_step_is_refused(key):
    forcing = np.sin(2 * np.pi * ux.Grid(32, 32, layout="periodic").points.sum(axis=-1))
    solver = Solver(lambda points, step: vorticity_stepper(step, 1e-3, forcing), 32, 1.0, 1)
    with pytest.raises(ux.InputError, match="refinement"):
        simulate(solver, Law(686, 49, 2.5, 8, 2), (1, 6, 8), 1, key)


@pytest.mark.parametrize(
    ("problem", "sizes", "options", "message"),
    [
        ("burgers", (1, 8193), {}, "resolution from 2 to 8192"),
        ("burgers", (1, 64), {"viscosity": 0}, "viscosity"),
        ("burgers", (1, 64), {"refinement": 1.5}, "whole number"),
        ("navier_stokes", (10**6, 64), {}, "limit of .* memory"),
        ("advection", (1, 64), {"frames": 0}, "frames"),
        ("kuramoto_sivashinsky", (1, 64), {"dt": np.nan}, "dt"),
    ],
)
def test_bad_requests_are_refused(problem, sizes, options, message, key):
    with pytest.raises(ux.InputError, match=message):
        getattr(ux.problems, problem)(*sizes, key=key, **options)
