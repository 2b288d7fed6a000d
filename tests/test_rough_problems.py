import numpy as np
import pytest
from scipy import integrate

import uapjax as ux
from uapjax.problems import solve_euler, solve_helmholtz, solve_waves


@pytest.mark.parametrize("axis", [0, 1])
def test_sods_shock_tube(axis):
    """Its exact solution has these values between the contact and the shock (Toro, table 4.3)."""
    size, inside = 400, np.abs(np.arange(400) / 400 - 0.5) < 0.25
    gas = np.where(inside[:, None, None], [1.0, 0, 0, 1], [0.125, 0, 0, 0.1]).repeat(2, axis=1)
    end = np.moveaxis(solve_euler(np.moveaxis(gas, 0, axis), 0.1), axis, 0)[:, 0]
    density, velocity, pressure = end[int(size * (0.75 + 0.135)), [0, 1 + axis, 3]]
    assert np.allclose([density, velocity, pressure], [0.26557, 0.92745, 0.30313], rtol=0.005)
    assert np.isclose(end[:, 0].mean(), gas[..., 0].mean(), rtol=1e-5)


def test_a_standing_wave():
    t = (np.arange(64) + 0.5) / 64
    mode = np.outer(np.cos(2 * np.pi * t), np.cos(np.pi * t))
    expected = mode * np.cos(0.6 * np.pi * 5**0.5 * 0.4)
    assert np.allclose(solve_waves(np.full((64, 64), 0.6), mode, 0.4), expected, atol=1e-3)


def test_helmholtz_meets_its_balance_of_energy_and_converges_at_second_order():
    def solved(size):
        t = (np.arange(size) + 0.5) / size
        index = 1 + 0.3 * np.exp(-30 * ((t[:, None] - 0.4) ** 2 + (t - 0.6) ** 2))
        u = solve_helmholtz(index, 8.0)
        source = 64 * (1 - index**2) * np.exp(8j * t)[:, None]
        edges = np.stack([u[0], u[-1], u[:, 0], u[:, -1]])
        # Green's identity: what leaves through the boundary is what the source puts in.
        leaving = 8 * integrate.trapezoid(np.abs(edges) ** 2, t).sum()
        assert np.isclose(leaving, np.mean(source * u.conj()).imag, rtol=3 / size)
        return u

    coarse, middle, fine = (solved(size) for size in (15, 45, 135))
    first, second = coarse - middle[1::3, 1::3], (middle - fine[1::3, 1::3])[1::3, 1::3]
    assert 8 < np.linalg.norm(first) / np.linalg.norm(second) < 10


@pytest.mark.parametrize("name", ["shocks", "waves", "helmholtz"])
def test_a_key_gives_the_same_inputs_at_any_resolution_and_count(name, key):
    coarse, fine = (getattr(ux.problems, name)(n, size, key=key) for n, size in ((2, 8), (3, 24)))
    same = slice(0 if name == "shocks" else 1, None, 3)
    assert np.allclose(coarse.x, fine.x[:2, same, same], atol=1e-5)
    assert np.isfinite(fine.y).all()
