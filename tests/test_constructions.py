import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import uapjax as ux
from benchmarks import constructions
from uapjax.composition import (
    DeepNarrow,
    Expansion,
    GrowthControlled,
    Indicators,
    Molecule,
    Power,
    ShiftOrbit,
    Transitive,
    Transported,
    d_ucc,
    dirac,
    escape_time,
    example_7,
    graft,
    shallow_head,
    visiting,
    weighted_norm,
)
from uapjax.neurons import mlp
from uapjax.spaces import Sine
from uapjax.training import transfer


@pytest.fixture(params=[False, True], ids=["float32", "float64"])
def double(request):
    with jax.enable_x64(request.param):
        yield request.param


@pytest.fixture
def S(double):
    return ux.DiagonalLayer(example_7())


def sin3(x):
    return jnp.sin(3 * x)


@pytest.mark.parametrize(
    ("K", "n", "image"),
    [
        (1, 2, [1.31, 3.73]),
        (5, 5, [5.12997, 15.37867]),
        (10, 9, [12.008195, 39.874849]),
        (100, 27, [109.5654, 1456.3193]),
    ],
)
def test_escape_times(S, K, n, image):
    assert escape_time(S, -K, K) == n
    np.testing.assert_allclose(ux.iterate(S, np.array([-K, K]), n), image, rtol=5e-6)


def test_a_box_around_a_fixed_point_never_escapes():
    with pytest.raises(ux.InputError, match="fixed point"):
        escape_time(ux.DiagonalLayer(ux.LeakyAffine(0.5, 2.0), 0.0), -1, 1)


def test_the_exact_head(S, double):
    h, x = graft(S, jnp.cos, sin3, 5), jnp.linspace(-5, 5, 1001)
    np.testing.assert_array_equal(jax.vmap(h)(x), jnp.cos(x))
    deep = jax.vmap(ux.compose(h, S, h.depth))(x)
    np.testing.assert_allclose(deep, sin3(x), atol=1e-11 if double else 1e-3)
    assert d_ucc(h, jnp.cos) < 2**-5
    assert np.abs(np.diff(jax.vmap(h)(jnp.linspace(4.9, 5.14, 2000)))).max() < 0.03


@pytest.mark.parametrize("sigma", ["falling", "curved"])
def test_the_exact_head_in_the_plane(sigma, rng, x64):
    sigma = ux.LeakyAffine(1.1, 0.1, -0.1) if sigma == "falling" else Transitive(jnp.tanh)
    S, x = ux.DiagonalLayer(sigma, np.array([-1.0, 1.0])), rng.uniform(-2, 2, (50, 2))
    h = graft(S, jnp.sum, jnp.prod, 2, margin=1)
    np.testing.assert_allclose(jax.jit(jax.vmap(h))(x), x.sum(1), atol=1e-12)
    np.testing.assert_allclose(
        jax.jit(jax.vmap(ux.compose(h, S, h.depth)))(x), x.prod(1), atol=1e-6
    )


def test_one_orbit_visits_every_target(S):
    targets, x = [jnp.sin, jnp.abs, jnp.square], jnp.linspace(-2, 2, 401)
    g, depths = visiting(S, jnp.cos, targets, 2)
    assert depths == [3, 6, 9]
    boxes = [g.base.base.escape.image, g.base.escape.image, g.escape.image]
    np.testing.assert_allclose(
        boxes, [[2.52, 6.634], [7.32612, 12.801854], [13.723066, 21.011268]], 2e-6
    )
    for f, n in zip([jnp.cos, *targets], [0, *depths], strict=True):
        np.testing.assert_allclose(jax.vmap(ux.compose(g, S, n))(x), f(x), atol=2e-4)


def test_corollary_4_with_a_deep_narrow_head(key, x64):
    S, x = ux.DiagonalLayer(example_7()), np.linspace(-5, 5, 3000)[:, None]
    head = DeepNarrow.of(shallow_head(S, 5, jnp.cos, sin3, x, key=key), radius=16)
    chex.assert_shape(head.middle[0].b, (4,))
    np.testing.assert_allclose(jax.vmap(head)(x), np.cos(x), atol=0.01)
    np.testing.assert_allclose(jax.vmap(ux.compose(head, S, 5))(x), sin3(x), atol=0.01)


@pytest.mark.parametrize("width", [1, 2, 7])
def test_deep_narrow_equals_shallow(width, key, rng, x64):
    shallow, x = mlp([3, width, 2], example_7(), key=key), rng.uniform(-4, 4, (40, 3))
    narrow = DeepNarrow.of(shallow, 4)
    chex.assert_shape(narrow.first.b, (3 + 2 + 2,))
    np.testing.assert_allclose(narrow(x), shallow(x), atol=1e-11)


@pytest.mark.long
@pytest.mark.optimised
def test_trained_transfer():
    assert max(constructions.transferred()) < 0.01


@pytest.mark.long
def test_transfer_under_constraints(key, tmp_path):
    def size(h):
        return jnp.max(jnp.abs(jax.vmap(h)(jnp.linspace(-2, 2, 21)[:, None])))

    x, S = np.linspace(-2, 2, 500), ux.DiagonalLayer(example_7())
    bounds = [(size, 0.9), (lambda h: jnp.abs(h(jnp.zeros(1))[0] - 1), 0.2)]
    result = transfer(
        ux.Pairs(x, x**2), S, jnp.cos, delta=0.25, constraints=bounds, key=key, steps=1500
    )
    assert result.satisfied
    assert 0.8 < result.head(jnp.zeros(1))[0] <= result.constraints[0] < 0.9
    assert 0.1 < result.delta < 0.25
    assert result.epsilon < 0.05
    ux.save(tmp_path / "m.uap", result.fit.model)
    np.testing.assert_allclose(ux.load(tmp_path / "m.uap").predict(x), x**2, atol=0.05)


@pytest.mark.long
def test_transfer_reports_a_head_that_misses(key):
    x, S = np.linspace(-1, 1, 200), ux.DiagonalLayer(example_7())
    with pytest.warns(UserWarning, match="misses its bounds"):
        result = transfer(
            ux.Pairs(x, x), S, jnp.cos, head=mlp([1, 8, 1], key=key), delta=1e-6, key=key
        )
    assert not result.satisfied
    assert 1e-6 < result.delta < 0.3


@pytest.mark.long
def test_growth_control_known_answers(double):
    model = GrowthControlled(jnp.ones_like, Power(2), radius=2, level=0.1)
    values = jax.vmap(model)(jnp.arange(4.0))
    np.testing.assert_allclose(values, [0.46787944, 0.72719428, 0.5, 0.13533528], rtol=1e-6)
    assert np.isfinite(jax.vmap(jax.grad(model))(jnp.array([0, 2 - 1e-6, 2, 1e30]))).all()
    assert model(1e30) == 0
    assert weighted_norm(lambda x: x, Power(2), jnp.linspace(-3, 3, 7)) == pytest.approx(0.5)
    distance = d_ucc(lambda x: x, jnp.zeros_like, terms=40)
    assert distance == pytest.approx(0.6137056389, abs=1e-10 if double else 1e-6)


@pytest.mark.parametrize("radius", [0.25, 4])
def test_growth_control_is_continuous_at_any_radius(radius):
    model = GrowthControlled(jnp.exp, Power(1), radius, 0.3)
    assert model(radius * 0.9999) == pytest.approx(float(model(radius * 1.0001)), rel=0.05)


@pytest.mark.long
@pytest.mark.optimised
def test_growth_control_holds_far_from_the_data():
    assert constructions.decaying(True) < 0.01
    assert constructions.quadratic(64) < constructions.quadratic(4) / 2


def test_transport_to_a_function_space():
    grid, basis = ux.Grid(101), Sine(40)
    t = grid.points[:, 0]
    parabola = Expansion(lambda k: 2**0.5 * 2 * (1 - jnp.cos(np.pi * k)) / (np.pi * k) ** 3, basis)
    np.testing.assert_allclose(parabola(grid), t * (1 - t), atol=1e-4)
    inverse_laplacian = Transported(
        lambda u: basis.analyse(u, grid),
        lambda c: c / basis.wavenumbers**2,
        lambda c: basis.synthesise(c, grid),
    )
    np.testing.assert_allclose(inverse_laplacian(np.full(101, 2.0)), t * (1 - t), atol=1e-3)


def test_the_shift_orbit(double):
    targets = [(1, 2), (-3, 0.5), (0, 4)]
    orbit = ShiftOrbit.of(targets, gap=10)
    states = np.array([orbit.state(i) for i in range(3)])
    np.testing.assert_array_equal(states[:, :2], targets)
    np.testing.assert_allclose(
        np.abs(states[:, 2:]).sum(1), [0.0034217834, 0.00390625, 0], rtol=1e-7
    )
    assert orbit.function(1, lambda k, x: jnp.cos(k * x))(0.0) == pytest.approx(-2.5 + 0.00390625)
    with pytest.raises(ux.InputError, match="underflow"):
        ShiftOrbit.of([(1,)] * (104 if double else 14), gap=10)


def test_free_space_known_answers(double):
    line = Molecule([1.0, 3.0, -2.0], [2, -1, 1])
    assert line.norm() == line.norm(lambda a, b: abs(a - b), 0.0) == pytest.approx(5)
    assert Molecule([(1, 0), (0, 1), (1, 1)], [1, 1, -1]).norm() == pytest.approx(2)
    steps = (dirac(3.0) - dirac(-2.0)).eta()
    assert (steps.l1_norm(), steps(-1.0), steps(2.0), steps(3.0)) == (5, 1, 1, 0)
    assert (0.5 * dirac(np.cos) + 0.5 * dirac(np.cos)).barycentre()(0.0) == 1
    np.testing.assert_array_equal((2 * dirac([1, 2]) - dirac([0, 1])).barycentre(), [2, 3])


@given(st.integers(0, 1000))
def test_the_norm_is_the_largest_lipschitz_pairing(seed):
    from scipy.optimize import linprog

    rng = np.random.default_rng(seed)
    points, weights = np.r_[np.zeros((1, 2)), rng.normal(size=(5, 2))], rng.normal(size=6)
    rows = (np.eye(6)[:, None] - np.eye(6)).reshape(36, 6)
    distances = np.linalg.norm(points[:, None] - points, axis=-1).ravel()
    primal = -linprog(-weights, rows, distances, bounds=[(0, 0)] + [(None, None)] * 5).fun
    assert Molecule(points, weights).norm() == pytest.approx(primal)


def test_trees_of_indicators(rng):
    x = rng.uniform(-1, 1, (400, 2))
    y = 2.0 * (x[:, 0] > 0.3) + (x[:, 0] <= 0.3) * (x[:, 1] > 0)
    tree = Indicators.tree(x, y, leaves=10)
    assert len(tree.heights) == 3
    np.testing.assert_array_equal(jax.vmap(tree)(x), y)
    t = np.linspace(0, 1, 500)
    errors = [np.abs(jax.vmap(Indicators.tree(t, t, n))(t) - t).max() for n in (4, 32)]
    np.testing.assert_allclose(errors, [1 / 8, 1 / 64], rtol=0.1)


def test_growth_control_of_functions_does_not_depend_on_the_grid():
    model = GrowthControlled(jnp.mean, Power(2), radius=2, grid=ux.Grid(4))
    np.testing.assert_allclose([model(jnp.ones(n)) for n in (8, 64)], 2 * np.exp(-4 / 3), 1e-5)


def test_a_base_that_overflows_far_out_does_no_harm():
    S = ux.DiagonalLayer(example_7())
    h = graft(S, jnp.exp, jnp.sin, 25)
    assert h(ux.iterate(S, 25.0, h.depth)) == pytest.approx(np.sin(25), abs=1e-3)
