"""Robin conditions, and the plain residuals of trained models, against closed forms."""

import dataclasses
import functools

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import uapjax as ux
from uapjax.physics import Dirichlet, Neumann, Residual, Robin, laplacian, residual, rough_solutions
from uapjax.spaces import Axis, Grid, derivative

T = np.linspace(0, 1, 24)
K = np.pi * np.arange(1, 4)


def poisson(f, u, grid):
    return laplacian(u, grid) + f


def test_a_rod_cooled_at_both_ends_with_a_coefficient_from_the_input(monkeypatch):
    """−u″ = f, cooled into surroundings at 20, from nearly insulated to nearly held at that."""
    monkeypatch.setattr("uapjax.physics._rough._STEPS", 500)
    monkeypatch.setattr("uapjax.physics._rough._CLOSE", 1e-4)
    f, h = np.array([[8.0], [16], [40], [40]]), np.array([[1], [3], [30], [1e4]])
    x = np.stack(np.broadcast_arrays(f + 0 * T, h), axis=-1)
    cooled = Robin(lambda x, grid: 20 * x[:, 1], coefficient=lambda x, grid: x[:, 1])
    equation = lambda x, u, grid: poisson(x[:, 0], u, grid)
    found = rough_solutions(equation, x, cooled, input_channels="last")
    assert_allclose(found.y, 20 + f * (T * (1 - T) + 1 / h) / 2, rtol=0.02)


@pytest.mark.long
def test_an_operator_is_learned_with_a_robin_condition(rng):
    c = rng.normal(size=(320, 3))
    f = np.float32(c @ np.sin(np.outer(K, T)))
    # u(0) = 0, and a multiple of t makes u′(1) + 2 u(1) = 1.
    u = c / K**2 @ np.sin(np.outer(K, T)) + np.outer(1 - c @ (np.cos(K) / K), T) / 3
    boundary = [Dirichlet(end="lower"), Robin(1, coefficient=2, end="upper")]
    small = functools.partial(ux.models.spectral_operator, width=16, depth=2)
    model = ux.physics.fit(poisson, f[20:], boundary, model=small, steps=600).model
    assert np.linalg.norm(model.predict(f[:20]) - u[:20]) < 0.05 * np.linalg.norm(u[:20] - u.mean())
    found = residual(model, poisson, f[:20], boundary)
    stencil = np.array([-1, 16, -30, 16, -1]) / 12 / T[1] ** 2
    bends = np.array([np.convolve(own, stencil, "valid") for own in model.predict(f[:20])])
    assert (
        np.abs(found.values[:, 2:-2] - bends - f[:20, 2:-2]).mean()
        < 0.2 * np.abs(found.values).mean()
    )
    assert np.abs(found.faces[1].values).mean() < 0.05


@pytest.mark.parametrize("channels", ["first", "last"])
def test_the_residual_of_polynomials_by_place_and_by_face(channels, x64):
    grid = Grid(Axis(9, "centred", (0, 2)), Axis.at(np.linspace(0, 1, 8) ** 1.2))
    s, t = np.moveaxis(grid.points, -1, 0)
    a = np.array([1.0, -2, 3])
    stack = lambda *parts: np.moveaxis(np.multiply.outer(a, parts), 1, 1 if is_first else -1)
    is_first = channels == "first"
    u = stack(s**3 * t, t**2)
    data = ux.Pairs({"a": a}, u, target_grid=grid, target_channels=channels)

    def equation(x, u, grid):
        return (
            jnp.moveaxis(laplacian(jnp.moveaxis(u, 0, -1), grid), -1, 0)
            if is_first
            else laplacian(u, grid)
        )

    boundary = [
        Robin(lambda x, grid: x["a"], coefficient=0.5, axis=0, end="upper", channel=0),
        Neumann(axis=1, end="lower"),
    ]
    found = Residual.of(equation, data, boundary)
    assert_allclose(found.values, stack(6 * s * t, 2 + 0 * t), atol=1e-8)
    assert_allclose(found.by_place, np.sqrt(14 / 3) * found.values[0], atol=1e-8)
    assert_allclose(found.by_sample, np.outer(abs(a), [4, 2]), rtol=0.02)
    robin, neumann = found.faces
    assert_allclose(robin.values, np.outer(a, 16 * t[0] - 1), atol=1e-8)
    assert_allclose(neumann.values, stack(-(s[:, 0] ** 3), 0 * s[:, 0]), atol=1e-8)
    assert (neumann.axis, neumann.end) == (1, "lower") and "sample 2 at (1.889, 1)" in str(found)


@pytest.fixture(scope="module")
def linear():
    """A closed form for −u″ = f with u = 0 at both ends, beside a number."""
    c = np.random.default_rng(0).normal(size=(40, 3))
    f, u = (own @ np.sin(np.outer(K, T)) for own in (c, c / K**2))
    return ux.fit(ux.Pairs(f, {"u": u, "first": c[:, 0]}, "closed"), "linear").model, f[:4]


def test_a_closed_form_shows_where_an_equation_is_wrong(linear):
    model, f = linear
    source = lambda grid: 5 * grid.points[:, 0] ** 2
    equation = lambda f, y, grid: poisson(f, y["u"], grid) + source(grid)
    found = residual(model, equation, f, Dirichlet(1))
    assert_allclose(found.by_place, 5 * T**2, atol=0.1)
    assert_allclose(found.by_sample, np.sqrt(5), rtol=0.02)
    assert_allclose([face.values for face in found.faces], -1, atol=1e-3)


@pytest.fixture(scope="module")
def decay():
    """A stepper for ∂u/∂t = −r u, in steps of 0.1."""
    rng = np.random.default_rng(0)
    rates, starts = rng.uniform(1, 2, 60), rng.uniform(1, 2, (60, 1)) * np.sin(np.pi * T)
    x = starts[:, None] * np.exp(-np.multiply.outer(rates, 0.1 * np.arange(6)))[..., None]
    small = functools.partial(ux.models.spectral_operator, width=12, depth=1, modes=4)
    options = {"model": small, "grid": "closed", "parameters": rates, "steps": 300}
    return ux.dynamics.fit(np.float32(x), **options).model, np.float32(x[:4]), rates[:4]


@pytest.mark.long
def test_a_rollout_is_a_function_of_time_and_space(decay):
    model, x, rates = decay
    equation = lambda x, u, grid: derivative(u, grid, 0) + 2 * x["parameters"] * u
    found = residual(model, equation, x[:, 0], Dirichlet(), steps=5, dt=0.1, parameters=rates)
    # The equation has twice the true rate.
    assert_allclose(found.values, rates[:, None, None] * x, atol=0.15)
    assert [(face.axis, face.values.shape) for face in found.faces] == [(1, (4, 6))] * 2


@pytest.mark.long
def test_a_rollout_at_given_times_is_differentiated_at_those_times(decay):
    model, x, rates = decay
    timed, times = dataclasses.replace(model, dt=0.1), 3 + 0.1 * np.array([0, 1, 2, 4, 5])
    slope = lambda x, u, grid: derivative(u, grid, 0)
    found = residual(timed, slope, x[:, 0], steps=4, times=times, parameters=rates)
    assert_allclose(found.values, -rates[:, None, None] * x[:, [0, 1, 2, 4, 5]], atol=0.2)


def test_bad_input_is_refused(linear, decay, unchecked):
    (model, f), (stepper, x, _) = linear, decay
    timed, gappy = dataclasses.replace(stepper, dt=0.1), np.where(T == 1, np.nan, f)
    refusals = {
        "a trained `Operator`": lambda: residual(poisson, model, f),
        "`target` must name": lambda: residual(model, poisson, f, target="first"),
        "output's shape": lambda: residual(model, lambda f, y, grid: y["first"], f),
        "give `dt`": lambda: residual(stepper, poisson, x[:, 0], steps=5),
        "steps by 0.1": lambda: residual(timed, poisson, x[:, 0], steps=5, dt=0.2),
        "4 or more": lambda: residual(timed, poisson, x[:, 0]),
        "complete fields": lambda: Residual.of(poisson, ux.Pairs(f, gappy, outside=False)),
        "coefficient is a finite": lambda: Robin(coefficient=np.inf),
    }
    for message, call in refusals.items():
        with pytest.raises(ux.InputError, match=message):
            call()
