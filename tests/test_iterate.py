import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import uapjax as ux
from uapjax.composition import Stack, Transitive, example_7, log_jacobian, safe_depth
from uapjax.neurons import Diagonal, Identity, Layer, Sparse


@pytest.fixture(params=[32, 64])
def tolerance(request):
    with jax.enable_x64(request.param == 64):
        yield {32: 1e-5, 64: 1e-9}[request.param]


def loop(S, x, n):
    for _ in range(n):
        x = S(x)
    return x


@pytest.mark.parametrize(
    ("x", "n", "value", "slope"),
    [
        (-50.0, 5, 3.59932, 0.01331),
        (0.0, 10, 19.1249095212, 2.5937424601),
        (-3.0, 100, 149069.169858, 0.1 * 1.1**99),
        (0.0, -3, -222, 1000),
    ],
)
def test_known_answers(x, n, value, slope, tolerance):
    S = ux.DiagonalLayer(example_7(), bias=1.0)
    found = jax.value_and_grad(ux.iterate, 1)(S, x, n)
    np.testing.assert_allclose(found, [value, slope], rtol=tolerance)
    np.testing.assert_allclose(np.exp(log_jacobian(S, x, n)), slope, rtol=tolerance)
    layer, steps = (S, n) if n > 0 else (S.inverse(), -n)
    np.testing.assert_allclose(jax.jit(ux.iterate)(layer, x, steps), value, rtol=tolerance)


def test_overflow_names_the_safe_depth(tolerance):
    # S⁻ⁿ(0) = −2(10ⁿ − 1)/9, which still fits float32 at n = 39.
    S, (forward, back) = (
        ux.DiagonalLayer(example_7()),
        (904, 39) if tolerance > 1e-6 else (7421, 308),
    )
    assert (safe_depth(S, 0.0), safe_depth(S.inverse(), 0.0)) == (forward, back)
    with pytest.raises(ux.InputError, match=f"safe depth is {forward}"):
        ux.iterate(S, np.zeros(3), forward + 1)
    assert not np.isfinite(jax.jit(ux.iterate)(S, 0.0, 100_000))


def test_overflow_of_any_function():
    with pytest.raises(ux.InputError, match=r"float32.* safe depth is 6"):
        ux.iterate(lambda x: {"a": x["a"] ** 2}, {"a": jnp.array(2.0)}, 50)


slopes = st.one_of(st.floats(0.05, 2), st.sampled_from([1, 1 + 1e-6, 1 - 1e-6, 1 + 1e-12, 0.999]))


@jax.jit
def closed_and_plain(parameters, x, n):
    def closed(parameters, x):
        below, above, offset, bias, scale = parameters
        return ux.iterate(ux.DiagonalLayer(ux.LeakyAffine(below, above, offset), bias, scale), x, n)

    def plain(parameters, x):
        below, above, offset, bias, scale = parameters

        def step(x, i):
            u = scale * x + bias
            return jnp.where(i < n, jnp.where(u < 0, below, above) * u + offset, x), None

        return jax.lax.scan(step, x, jnp.arange(60))[0]

    both = [
        jax.vmap(jax.value_and_grad(f, (0, 1)), (None, 0))(parameters, x) for f in (closed, plain)
    ]
    return [jnp.column_stack([value, *gradients]) for value, gradients in both]


@pytest.mark.long
@settings(max_examples=300)
@given(slopes, slopes, st.integers(0, 10**6), st.sampled_from([1.0, 0.7, 1.2]), st.integers(0, 60))
def test_closed_form_is_the_loop_in_value_and_gradient(below, above, seed, scale, n):
    rng = np.random.default_rng(seed)
    parameters, x = np.r_[below, above, rng.normal(size=2), scale], 10 * rng.normal(size=16)
    parameters, x = (np.float32(a).astype(float) for a in (parameters, x))
    with jax.enable_x64():
        closed, plain = map(np.asarray, closed_and_plain(parameters, x, n))
    np.testing.assert_allclose(closed, plain, rtol=1e-8, atol=1e-9)
    single = closed_and_plain(np.float32(parameters), np.float32(x), n)[0]
    assert np.all(np.abs(single - plain) < 2e-3 * (1 + np.abs(plain).max(axis=1, keepdims=True)))


def test_a_slope_near_one_keeps_its_digits_in_float32():
    S = ux.DiagonalLayer(ux.LeakyAffine(0.5, 1 + 1e-6), bias=1.0)
    for n in (10, 10**6):
        exact = (1 + 1e-6) * np.expm1(n * np.log1p(1e-6)) / 1e-6
        assert ux.iterate(S, 0.0, n) == pytest.approx(exact, rel=1e-6)


def test_fixed_points_survive_any_depth():
    S = ux.DiagonalLayer(ux.LeakyAffine(0.5, 2.0), bias=0.0)
    np.testing.assert_array_equal(ux.iterate(S, np.array([0.0, -1.0]), 10**6), 0)


@pytest.mark.parametrize("sigma", [example_7(), Transitive(jnp.tanh)])
def test_inverse_and_jacobian_with_a_bias_per_coordinate(sigma, rng, x64):
    S, x = (
        ux.DiagonalLayer(sigma, np.array([1, 0.3, 2]), np.array([1, 1.1, 0.9])),
        rng.normal(size=3),
    )
    y = ux.iterate(S, x, 11)
    np.testing.assert_allclose(y, loop(S, x, 11), rtol=1e-12)
    np.testing.assert_allclose(ux.iterate(S, y, -11), x, atol=1e-9)
    slopes = np.diag(jax.jacfwd(lambda x: loop(S, x, 11))(x))
    np.testing.assert_allclose(np.exp(log_jacobian(S, x, 11)), slopes)
    np.testing.assert_allclose(jax.grad(lambda y: ux.iterate(S, y, -11).sum())(y), 1 / slopes)


MATRIX = np.array([[0.5, 0, 0.2], [0, -0.7, 0], [0.3, 0, 0]])
LAYERS = {
    "identity": lambda b: Layer(Identity(), b, example_7()),
    "negative diagonal": lambda b: Layer(Diagonal(np.diag(MATRIX)), b, example_7()),
    "sparse": lambda b: Layer(Sparse.of(MATRIX), b, jnp.sin),
    "dense": lambda b: Layer(MATRIX, b, jnp.tanh),
    "curved": lambda b: ux.DiagonalLayer(Transitive(jnp.tanh), b),
    "scaled": lambda b: ux.DiagonalLayer(example_7(), b, 0.5 + jax.nn.sigmoid(b)),
    "closure in σ": lambda b: ux.DiagonalLayer(lambda u: jnp.sin(b.sum() * u) / 9, 1.0),
    "closure": lambda b: lambda x: jnp.sin(x[::-1] * b) + 1,
}


@pytest.mark.long
@pytest.mark.parametrize("kind", LAYERS)
def test_static_and_traced_depths_under_every_transform(kind, rng):
    (b, x), depths = np.float32(rng.normal(size=(2, 3))), np.array([0, 3, 19])

    def derivatives(f):
        def value(b, x):
            return jnp.sum(f(LAYERS[kind](b), x) ** 2)

        return jnp.hstack([*jax.jvp(value, (b, x), (x, b)), *jax.grad(value, (0, 1))(b, x)])

    def ours(n):
        return derivatives(lambda S, x: ux.iterate(S, x, n))

    def plain(n):
        return derivatives(lambda S, x: jax.lax.fori_loop(0, n, lambda _, x: S(x), x))

    expected = [jax.jit(plain, static_argnums=0)(int(n)) for n in depths]
    np.testing.assert_allclose(jax.jit(jax.vmap(ours))(depths), expected, rtol=2e-4, atol=1e-5)
    np.testing.assert_allclose(jax.jit(lambda: ours(19))(), expected[2], rtol=2e-4, atol=1e-5)


def test_vmap_over_parameters():
    biases = jnp.array([-2.0, 0.5, 3.0])
    found = jax.vmap(lambda b: ux.iterate(ux.DiagonalLayer(example_7(), b), 1.0, 30))(biases)
    np.testing.assert_allclose(
        found, loop(ux.DiagonalLayer(example_7(), biases), 1.0, 30), rtol=1e-5
    )


def test_stacks_and_orbits(rng):
    layers = [Layer(rng.normal(size=(2, 2)), rng.normal(size=2), jnp.tanh) for _ in range(11)]
    stack, states = Stack.of(layers), [jnp.ones(2)]
    for layer in layers:
        states.append(layer(states[-1]))
    np.testing.assert_allclose(ux.iterate(stack, states[0], 11, orbit=True), states, atol=1e-5)
    np.testing.assert_allclose(ux.compose(jnp.sum, stack, 4)(states[0]), states[4].sum(), atol=1e-5)
    traced = jax.vmap(lambda n: ux.iterate(stack, states[0], n))(jnp.arange(13))
    np.testing.assert_allclose(traced, [*states, [np.nan] * 2], atol=1e-5)
    with pytest.raises(ux.InputError, match="11 layers"):
        ux.iterate(stack, states[0], 12)


def test_a_long_traced_depth_has_a_value_and_no_false_gradient():
    def f(x, n):
        return ux.iterate(lambda x: x + 1, x, n)

    assert jax.jit(f)(0.0, 10_000) == 10_000
    assert np.isnan([jax.jit(jax.grad(f))(0.0, 10_000), jax.jit(f)(0.0, -1)]).all()


def test_long_gradients_are_right_in_a_tenth_of_the_memory(rng):
    n, x = 4096 + 7, np.float32(rng.normal(size=(64, 8)))
    shifts = np.float32(rng.normal(size=(n, 8)))

    def layer(b):
        return ux.neurons.Residual(Layer(1e-3 * jnp.eye(8), 1e-3 * b, jnp.sin))

    def ours(b):
        return ux.iterate(Stack(jax.vmap(layer)(b)), x, n).sum()

    def plain(b):
        return jax.lax.scan(lambda x, b: (layer(b)(x), None), x, b)[0].sum()

    compiled = [jax.jit(jax.grad(f)).lower(shifts).compile() for f in (ours, plain)]
    np.testing.assert_allclose(*(f(shifts) for f in compiled), rtol=1e-3)
    S = layer(shifts[0])
    plain, ours = (
        jax.jit(jax.grad(lambda x, f=f: f(x).sum())).lower(x).compile().memory_analysis()
        for f in (
            lambda x: jax.lax.fori_loop(0, 4096, lambda _, x: S(x), x),
            ux.compose(jnp.abs, S, 4096),
        )
    )
    assert ours.temp_size_in_bytes < plain.temp_size_in_bytes / 10


@pytest.mark.parametrize("kind", ["identity", "curved", "dense"])
def test_the_program_does_not_grow_with_n(kind):
    def lines(n):
        gradient = jax.grad(lambda x: ux.iterate(LAYERS[kind](jnp.ones(3)), x, n).sum())
        return jax.jit(gradient).lower(jnp.ones(3)).as_text().count("\n")

    assert lines(1000**2) <= 1.1 * lines(32**2)


@pytest.mark.parametrize("kind", ["identity", "curved", "dense"])
def test_new_parameters_and_traced_depths_do_not_recompile(kind, max_traces):
    @jax.jit
    @max_traces(n=1)
    def run(S, x, n):
        return ux.iterate(S, x, n)

    x = jnp.ones(3)
    for bias, n in [(0.5, 2), (-0.3, 7)]:
        S = LAYERS[kind](bias * jnp.ones(3))
        np.testing.assert_allclose(run(S, x, n), loop(S, x, n), rtol=1e-4)


def test_a_bounded_head_cannot_hide_an_overflow():
    assert np.isnan(jax.jit(ux.compose(jnp.tanh, ux.DiagonalLayer(example_7()), 905))(0.0))


def test_whole_numbers_and_lists_as_states():
    S = Layer(np.eye(2), np.ones(2), example_7())
    np.testing.assert_allclose(
        ux.iterate(S, np.array([1, 2]), 3), loop(S, jnp.array([1.0, 2]), 3), 1e-6
    )
    states = ux.iterate(ux.DiagonalLayer(example_7()), [jnp.ones(2), jnp.ones(3)], 1)
    np.testing.assert_allclose(jnp.concat(states), np.full(5, 2.3), 1e-6)
