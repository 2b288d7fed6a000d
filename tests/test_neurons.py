import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import uapjax as ux
from uapjax.neurons import (
    Dense,
    Diagonal,
    FiniteRank,
    Identity,
    LowRank,
    Neurons,
    Sparse,
    Stencil,
    check_activation,
    gelu,
    ramp,
)


def beta(t):
    return jnp.maximum(0, 1 - jnp.exp(-t))


def assert_trees_close(a, b, atol):
    for left, right in zip(jax.tree.leaves(a), jax.tree.leaves(b), strict=True):
        np.testing.assert_allclose(left, right, atol=atol, rtol=atol)


def test_known_answer(x64):
    x, quarter = np.arange(1.0, 5), np.full(4, 0.25)
    value = ux.neuron(x, np.eye(4), -np.ones(4), x, ux.RankOne(quarter, quarter))
    assert value == pytest.approx(1.9421745996, abs=1e-10)


@pytest.mark.long
@given(st.integers(0, 1000), st.sampled_from([1, 5]))
def test_collapsed_neuron_is_the_literal_formula(seed, size):
    rng = np.random.default_rng(seed)
    (ell, b, x, psi, z), A = rng.normal(size=(5, size)), rng.normal(size=(size, size))

    def literal(ell, A, b, x, psi, z):
        return ell @ (beta(psi @ (A @ x + b)) * z)

    def collapsed(ell, A, b, x, psi, z):
        return ux.neuron(ell, A, b, x, ux.RankOne(psi, z))

    with jax.enable_x64():
        both = [jax.value_and_grad(f, range(6))(ell, A, b, x, psi, z) for f in (literal, collapsed)]
    assert_trees_close(*both, 1e-11)


@pytest.mark.parametrize("depth", [1, 3])
@pytest.mark.parametrize("kind", ["rank one", "finite rank", "pointwise"])
def test_network_is_a_sum_of_literal_chains(kind, depth, key, rng, x64):
    psi, x, *z = rng.normal(size=(4, 4))
    sigma, literal_sigma = {
        "rank one": (ux.RankOne(psi, z[0]), lambda h: beta(psi @ h) * z[0]),
        "finite rank": (
            FiniteRank(psi, np.array(z), (ramp, jnp.tanh)),
            lambda h: beta(psi @ h) * z[0] + jnp.tanh(psi @ h) * z[1],
        ),
        "pointwise": (jnp.tanh, jnp.tanh),
    }[kind]
    network = Neurons.random(4, 2, sigma, width=5, depth=depth, key=key)

    def literal(ell, A, b):
        total = 0
        for n in range(5):
            h = x
            for layer in range(depth):
                h = literal_sigma(A[layer, n] @ h + b[layer, n])
            total += h @ ell[n]
        return jnp.sum(jnp.sin(total))

    def fast(*parameters):
        return jnp.sum(jnp.sin(eqx.tree_at(lambda n: (n.ell, n.A, n.b), network, parameters)(x)))

    drawn = Neurons.random(4, 2, jnp.tanh, width=5, depth=depth, key=key)  # no layer is special
    parameters = drawn.ell, drawn.A, drawn.b
    both = [jax.jit(jax.value_and_grad(f, range(3)))(*parameters) for f in (literal, fast)]
    assert_trees_close(*both, 1e-11)


def test_profiles_in_float32():
    t = np.float32([-3, 0, 1e-8, 1e-3, 0.7, 12, 100])
    np.testing.assert_allclose(ramp(t), -np.expm1(-np.maximum(t, 0)), rtol=1e-6)
    second = [jax.vmap(jax.grad(jax.grad(f)))(t) for f in (gelu, jax.nn.gelu)]
    np.testing.assert_allclose(*second, atol=1e-6)


def test_a_zero_functional_is_refused():
    with pytest.raises(ux.InputError, match="more coefficients"):
        ux.RankOne(np.zeros(3), np.ones(3))


@pytest.mark.parametrize(
    ("sigma", "bounded", "separating"),
    [
        (ux.RankOne([1, 2, 0], [0, 1, 1]), True, True),
        (FiniteRank([1, 2, 0], np.eye(3)[:2], (ramp, lambda t: ramp(-t))), True, True),
        (FiniteRank([1, 2, 0], np.eye(3)[:1], (jnp.tanh,)), True, False),
        (jnp.tanh, True, False),
        (jnp.sin, True, False),
        (lambda x: ramp(x[0] * x[1]) * jnp.ones(3), True, False),
        (jnp.ones_like, True, False),
        (jax.nn.relu, False, False),
        (lambda x: jnp.log1p(jnp.abs(x)), False, False),
    ],
)
def test_check_activation(sigma, bounded, separating, key):
    report = check_activation(sigma, 3, key=key)
    assert (report.bounded, report.separating) == (bounded, separating)


def test_structured_operators_are_their_matrices(rng):
    (d, x, ell, b), (U, V), M = (rng.normal(size=s) for s in [(4, 5), (2, 2, 5), (5, 5)])
    S = M * (rng.random((5, 5)) < 0.4)
    A = Diagonal(d) + LowRank(U, V) @ Dense(M) + Sparse.of(S) + Identity()
    matrix = np.diag(d) + U.T @ V @ M + S + np.eye(5)
    np.testing.assert_allclose(A(np.eye(5)).T, matrix, atol=1e-5)
    sigma = ux.RankOne(-d, b)
    for point in (x, -x):
        expected = ell @ sigma(matrix @ point + b)
        assert ux.neuron(ell, A, b, point, sigma) == pytest.approx(float(expected), abs=1e-4)


@pytest.mark.parametrize("depth", [2, 5])
def test_depth_silences_no_chain_at_the_start(depth, key, rng):
    network = Neurons.random(
        4, 1, ux.RankOne(*rng.normal(size=(2, 4))), width=50, depth=depth, key=key
    )
    x = rng.normal(size=(40, 4))
    first = np.einsum("i,nij,sj->sn", network.activation.psi, network.A[0], x)
    fires = (first + (network.b[0] @ network.activation.psi)[None] > 0).any(axis=0)
    gradient = eqx.filter_jit(jax.grad(lambda network: jax.vmap(network)(x).sum()))(network)
    np.testing.assert_array_equal(np.any(gradient.ell, axis=(1, 2)), fires)


@pytest.mark.parametrize(
    "domain", [None, ux.spaces.Nodes(5, 1), ux.spaces.Mesh(jnp.zeros((5, 1)), jnp.ones(5))]
)
def test_a_stencil_refuses_points_that_are_not_a_grid(domain):
    with pytest.raises(ux.InputError, match="needs a grid"):
        Stencil(np.ones((2, 1, 1)), [(0, 0.1)])(jnp.ones((5, 1)), domain)


@pytest.mark.parametrize("shape", [(20, 31), (64, 45)])
def test_stencil_offsets_are_lengths_not_cells(shape):
    grid = ux.Grid(*shape, layout="periodic,closed")
    x, y = np.moveaxis(grid.points, -1, 0)
    A = Stencil(np.array([[2.0], [-1.0]])[..., None, None], [(-0.13, 0.2), (0.1,)])
    waves = 2 * np.sin(2 * np.pi * (x - 0.13)) - np.sin(2 * np.pi * (x + 0.2))
    result = A((np.sin(2 * np.pi * x) * y)[..., None], grid)[..., 0]
    np.testing.assert_allclose(result, waves * np.minimum(y + 0.1, 1), atol=1e-4)
