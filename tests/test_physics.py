import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import uapjax as ux
from uapjax import InputError
from uapjax.physics import (
    Dirichlet,
    Informed,
    Neumann,
    input_gradient,
    invert,
    laplacian,
    rough_solutions,
)
from uapjax.spaces import Axis, Grid, derivative

SMALL = functools.partial(ux.models.spectral_operator, width=16, depth=2)
K = np.pi * np.arange(1, 4)


def poisson(f, u, grid):
    return laplacian(u, grid) + f


def sines(count, size=24, seed=0):
    """−u″ = f with u = 0 at both ends, in closed form."""
    c = np.random.default_rng(seed).normal(size=(count, 3))
    waves = np.sin(np.outer(K, np.linspace(0, 1, size)))
    return ux.Pairs(np.float32(c @ waves), np.float32(c / K**2 @ waves), gaps=False)


def distance(a, b):
    return np.linalg.norm(np.asarray(a) - b) / np.linalg.norm(b - np.mean(b))


@pytest.fixture(scope="module")
def result():
    return ux.physics.fit(poisson, sines(400).x, Dirichlet(), model=SMALL, steps=600)


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("uneven", [False, True])
def test_derivatives_are_of_fourth_order_at_the_ends(order, uneven, x64):
    def error(size):
        s = np.linspace(0, 1, size)
        grid = Grid(Axis.at(1 + 2 * s + uneven * s**2 / 2))
        u = np.exp(grid.points[:, 0])
        return np.abs(derivative(u, grid, 0, order) - u).max()

    assert np.log2(error(49) / error(97)) > 3.8


def test_a_periodic_stencil_is_the_same_at_every_point_and_ignores_a_constant():
    grid = Grid(24, layout="periodic", bounds=(-0.3, 0.4))
    matrix = np.asarray(derivative(np.eye(24), grid))
    np.testing.assert_allclose(matrix, -matrix.T, atol=1e-4)
    assert not np.any(derivative(np.full(24, 300.1), grid, order=2))


@pytest.fixture
def patient(monkeypatch):
    """Rough solutions run until they converge, which shows what the residual's minimum is."""
    monkeypatch.setattr("uapjax.physics._rough._STEPS", 500)
    monkeypatch.setattr("uapjax.physics._rough._CLOSE", 1e-4)


@pytest.mark.parametrize("layout", ["closed", "centred", "uneven"])
def test_mixed_conditions_that_depend_on_the_input(layout, patient):
    line = Axis.at(np.linspace(0, 1, 14) ** 1.3) if layout == "uneven" else Axis(14, layout)
    grid = Grid(line, Axis(12, "periodic", (0, 2 * np.pi)))
    s, t = np.moveaxis(grid.points, -1, 0)
    u = np.multiply.outer([1, -2, 0.5], np.exp(2 * s) * (2 + np.cos(t)))
    x = np.stack([-4 * u + u * np.cos(t) / (2 + np.cos(t)), u], axis=1)
    boundary = [
        Neumann(lambda x, grid: -2 * x[1], end="lower"),
        Dirichlet(lambda x, grid: x[1], end="upper"),
    ]
    equation = lambda x, u, grid: poisson(x[0], u, grid)
    found = rough_solutions(equation, x, boundary, grid=grid, input_channels="first")
    assert distance(found.y, u) < 0.02


def test_darcy_flow_through_a_medium_that_jumps(key):
    data = ux.problems.darcy(2, 20, key=key)
    found = rough_solutions(lambda a, u, grid: laplacian(u, grid, a) + 1, data.x, Dirichlet())
    assert distance(found.y, data.y) < 0.05


def test_a_system_whose_channels_differ_in_units():
    def beam(f, u, grid):
        bends = derivative(u, grid, 0, 2)
        return jnp.stack([1e-3 * (bends[:, 0] + 1e5 * u[:, 1]), 1e4 * (bends[:, 1] + f)], axis=-1)

    wave = np.outer([1, -2], np.sin(np.linspace(0, np.pi, 20)))
    found = rough_solutions(beam, wave, Dirichlet(), outputs=2)
    assert distance(found.y[..., 0], 1e5 * wave / np.pi**4) < 0.03
    assert distance(found.y[..., 1], wave / np.pi**2) < 0.03


def test_an_initial_value_problem(patient):
    grid = Grid(Axis(12), Axis(16, "periodic", (0, 2 * np.pi)))
    t, s = np.moveaxis(grid.points, -1, 0)
    heat = lambda x, u, grid: derivative(u, grid, 0) - derivative(u, grid, 1, 2)
    x = np.stack([np.sin(s), np.cos(2 * s)])
    found = rough_solutions(heat, x, Dirichlet(lambda x, grid: x, end="lower"), grid=grid)
    assert distance(found.y, x * np.exp([-t, -4 * t])) < 0.03


@pytest.mark.parametrize("boundary", [Neumann(), Dirichlet(end="lower")])
def test_a_solution_that_is_not_unique_is_reported(boundary):
    with pytest.warns(UserWarning, match="Two different outputs"):
        rough_solutions(poisson, np.outer([1, 2], np.cos(np.linspace(0, np.pi, 24))), boundary)


@pytest.mark.long
@pytest.mark.parametrize("length,size,level", [(1, 1, 0), (1e-4, 1e-6, 0), (1e3, 10, 300)])
def test_the_residual_measures_the_error_in_any_units(length, size, level, result):
    data, grid = sines(4, 48), Grid(48, bounds=(0, length))
    data = ux.Pairs(data.x * size / length**2, data.y * size + level, grid)
    model = ux.models.Operator.around(result.model.network, data)
    objective = Informed.of(model, poisson, data, Dirichlet(level))
    batch = ux.training.encode(model, data)
    errors = np.sqrt(2) * np.sin(np.outer([0, 1, 5, 20], np.linspace(0, np.pi, 48)))[..., None]
    parts = jax.jit(lambda v: objective.parts(model, v, batch)[0])
    # Each error has norm one, and the Laplacian multiplies the last by 400 times the first.
    exact, *others = np.asarray(parts(batch.y + errors))
    assert exact < 0.01 and 0.95 < others[0] <= others[1] < 1.1 and others[2] < 5


@pytest.mark.long
def test_the_residual_alone_learns_an_ordinary_operator(result, tmp_path):
    ux.save(tmp_path / "model.uap", result.model)
    test = sines(20, 47, seed=1)
    assert distance(ux.load(tmp_path / "model.uap").predict(test.x), test.y) < 0.05
    test = sines(20, seed=1)
    assert result.residual == pytest.approx(distance(result.model.predict(test.x), test.y), rel=0.6)
    assert result.baseline > 0.5 and "600 steps" in str(result)


@pytest.mark.long
def test_the_residual_improves_on_labels_which_may_also_supply_the_boundary():
    data, test = sines(12, seed=2), sines(20, seed=1)
    error = lambda result: distance(result.model.predict(test.x), test.y)
    plain = error(ux.fit(data, SMALL, steps=600, validation=0))
    fit = functools.partial(
        ux.physics.fit, poisson, sines(400).x, data=data, model=SMALL, steps=600
    )
    assert error(fit(Dirichlet())) < plain / 2
    assert error(unbounded := fit()) < plain
    assert ux.evaluate(unbounded.model, data).trained_on >= 9


@pytest.mark.long
def test_a_trained_model_is_tuned_at_another_resolution(result):
    test = sines(20, 32, seed=1)
    heavier = lambda f, u, grid: poisson(1.5 * f, u, grid)
    tuned = ux.physics.fit(heavier, sines(300, 32).x, Dirichlet(), model=result.model, steps=800)
    assert distance(tuned.model.predict(test.x), 1.5 * test.y) < 0.05


@pytest.mark.long
def test_an_interrupted_fit_in_bfloat16_resumes(tmp_path):
    def interrupt(record):
        if record.steps >= 100:
            raise KeyboardInterrupt

    def fit(progress, **options):
        checkpoints = ux.training.Checkpoints(tmp_path / "run", every=1e-6, **options)
        options = {"model": SMALL, "steps": 300, "bfloat16": True, "checkpoints": checkpoints}
        return ux.physics.fit(poisson, sines(100).x, Dirichlet(), progress=progress, **options)

    with pytest.raises(KeyboardInterrupt):
        fit(interrupt)
    records = []
    resumed = fit(records.append, resume=True)
    assert records[0].steps > 50 and resumed.residual < resumed.baseline / 4


@pytest.mark.long
def test_the_objective_in_a_loop_of_ones_own(result):
    model, data = result.model, sines(4)
    objective = Informed.of(model, lambda f, u, grid: poisson(2 * f, u, grid), data, Dirichlet())
    batch, losses = objective.unlabelled(model, data.x), jax.jit(lambda b: objective(model, b))
    shuffled = jax.tree.map(lambda a: a[np.array([0, 0, 3, 3])], batch)
    np.testing.assert_allclose(losses(shuffled), np.asarray(losses(batch))[[0, 0, 3, 3]], rtol=1e-4)
    optimiser = optax.adam(3e-3)
    step = jax.jit(functools.partial(ux.training.step, objective=objective, optimiser=optimiser))
    state = ux.training.start(model, optimiser)
    for _ in range(100):
        state, _ = step(state, batch)
    assert distance(state.model.predict(data.x), 2 * data.y) < 0.15


@pytest.mark.long
def test_the_input_gradient_is_the_same_function_on_every_grid(result):
    def functional(u, grid):
        return jnp.sum(u * np.sin(np.pi * grid.points[:, 0]) * grid.weights)

    gradient = jax.jit(functools.partial(input_gradient, result.model, functional))
    coarse, fine = (np.asarray(gradient(sines(1, size).x[0])) for size in (24, 47))
    assert distance(fine[::2], coarse) < 0.05
    # The adjoint solution is sin(πt) / π², as far as the inputs' three waves can tell.
    waves = np.sin(np.outer(K, np.linspace(0, 1, 47))) * Grid(47).weights
    np.testing.assert_allclose(2 * np.pi**2 * waves @ fine, [1, 0, 0], atol=0.05)


@pytest.mark.long
def test_an_input_is_recovered_from_some_noisy_values(result, rng):
    data = sines(1, seed=3)
    noise = 0.02 * result.model.target_scaling.deviation[0]
    observed = data.y[0] + noise / 2 * rng.normal(size=24)
    observed[::3] = np.nan
    found = invert(result.model, observed, noise=noise)
    assert found.converged and found.misfit <= 1
    assert distance(found.x[3:-3], data.x[0, 3:-3]) < 0.3
    assert not invert(result.model, observed, noise=noise / 1e4, steps=3).converged
    assert invert(result.model, observed, noise=noise, start=found.x).steps == 0


def test_mixtures_keep_the_mean_the_covariance_and_linear_constraints(key):
    x = sines(6).x + 5
    mixed = ux.physics.mixtures(x, 20_000, key=key)
    np.testing.assert_allclose(mixed.mean(axis=0), x.mean(axis=0), atol=0.03)
    assert distance(np.cov(mixed.T), np.cov(x.T)) < 0.03
    np.testing.assert_allclose(mixed[:, [0, -1]], 5, atol=1e-5)


@pytest.mark.parametrize(
    "call,message",
    [
        (lambda x: ux.physics.fit(poisson), "Give `inputs`"),
        (lambda x: ux.physics.fit(poisson, x, 0.0), "`Dirichlet`"),
        (lambda x: ux.physics.fit(poisson, x, Dirichlet(), grid="periodic"), "axis with ends"),
        (lambda x: ux.physics.fit(poisson, x, Dirichlet(channel=1)), "names a channel"),
        (lambda x: ux.physics.fit(poisson, x[:, :9], data=sines(4)), "grid of the pairs"),
        (lambda x: ux.physics.fit(poisson, data=sines(4), grid="left"), "leave them out"),
        (lambda x: rough_solutions(lambda f, u, grid: u[1:], x), "output's shape"),
        (lambda x: rough_solutions(lambda f, u, grid: f / u, x), "not finite"),
        (lambda x: rough_solutions(poisson, 0 * x, Dirichlet()), "constant already"),
        (lambda x: rough_solutions(poisson, np.ones((2, 5000)), Dirichlet()), "limit of 4096"),
        (lambda x: Dirichlet(end="left"), "'lower'"),
        (lambda x: derivative(x[0], Grid(24), axis=1), "no axis"),
    ],
)
def test_bad_input_is_refused(call, message, unchecked):
    with pytest.raises(InputError, match=message):
        call(sines(8).x)
