import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy import stats

import uapjax as ux
from uapjax import DiagonalLayer, LeakyAffine
from uapjax.composition import (
    ConvexCombination,
    Transitive,
    check_layer,
    composition_norm,
    depth_bound,
    example_7,
    example_8,
)
from uapjax.neurons import Layer


def mirrored():
    return LeakyAffine(1.1, 0.1, -0.1)


@pytest.mark.parametrize(
    ("S", "transitive", "exact"),
    [
        (DiagonalLayer(example_7()), True, True),
        (DiagonalLayer(example_8()), True, True),
        (DiagonalLayer(example_8(), bias=0.0), False, True),
        (DiagonalLayer(LeakyAffine(1, 1, -1)), False, True),
        (DiagonalLayer(LeakyAffine(0.1, 1.1, -0.1), bias=0.3, scale=3), False, True),
        (DiagonalLayer(mirrored()), False, True),
        (DiagonalLayer(mirrored(), bias=-1.0), True, True),
        (DiagonalLayer(example_7(), bias=np.array([-1.0, 1.0])), True, True),
        (DiagonalLayer(example_7(), scale=0.5), False, True),
        (DiagonalLayer(Transitive(jnp.square)), True, False),
        (DiagonalLayer(Transitive(jnp.tanh, offset=0.0)), True, False),
        (DiagonalLayer(jax.nn.softplus), True, False),
        (DiagonalLayer(lambda u: jnp.abs(u) + 1), False, False),
        (DiagonalLayer(jax.nn.relu), False, False),
        (DiagonalLayer(jax.nn.gelu), False, False),
        (DiagonalLayer(jnp.tanh), False, False),
        (DiagonalLayer(lambda u: u + 0.5 * jnp.tanh(u - 0.3) ** 2, bias=0.0), False, False),
        (Layer(np.array([[1, 0.2], [0, 1]]), np.ones(2), example_7()), True, False),
        (Layer(np.ones((2, 2)), np.ones(2), example_7()), False, False),
        (Layer(np.array([[0, -0.5], [0.5, 0]]), np.ones(2), example_7()), False, False),
    ],
)
def test_verdicts_come_with_witnesses(S, transitive, exact, key):
    verdict = check_layer(S, 2, key=key)
    assert (verdict.transitive, verdict.exact) == (transitive, exact)
    if verdict.collision is not None:
        first, second = verdict.collision
        assert np.abs(first - second).max() > 1e-5
        np.testing.assert_allclose(S(jnp.asarray(first)), S(jnp.asarray(second)), atol=1e-4)
    elif not transitive:
        np.testing.assert_allclose(
            S(jnp.asarray(verdict.fixed_point)), verdict.fixed_point, atol=1e-5
        )


def test_the_mirrored_example_fixes_zero_and_minus_ten():
    np.testing.assert_allclose(DiagonalLayer(mirrored())(np.array([0, -10])), [0, -10], atol=1e-5)


@pytest.mark.parametrize(("s", "message"), [(jax.nn.sigmoid, "must be 0"), (jnp.sin, "increasing")])
def test_proposition_1_checks_its_hypotheses(s, message):
    with pytest.raises(ux.InputError, match=message):
        Transitive(s)


@pytest.mark.parametrize("double", [False, True])
@pytest.mark.parametrize(("n", "cauchy"), [(1, 5.05), (2, 12.345909), (5, 114.97916)])
def test_known_norms(n, cauchy, double):
    with jax.enable_x64(double):
        S, tolerance = DiagonalLayer(example_7()), 1e-7 if double else 1e-5
    assert composition_norm(S, n, stats.cauchy.logpdf) == pytest.approx(cauchy, rel=tolerance)
    assert composition_norm(S, n, p=2) ** 2 == pytest.approx(10**n, rel=tolerance)


@pytest.mark.long
def test_unbounded_and_other_norms():
    S, shift = DiagonalLayer(example_7()), DiagonalLayer(LeakyAffine(1, 1), np.ones(2))
    assert composition_norm(S, 1, stats.norm.logpdf) == np.inf
    assert composition_norm(S, 1, stats.laplace.logpdf) == np.inf
    assert composition_norm(DiagonalLayer(Transitive(jnp.square)), 1, stats.cauchy.logpdf) == np.inf
    assert composition_norm(DiagonalLayer(lambda u: u**3), 1) == np.inf
    assert composition_norm(S, 20) == pytest.approx(1e20, rel=1e-4)
    assert composition_norm(shift, 3) == pytest.approx(1)
    assert composition_norm(shift, 3, stats.laplace.logpdf) == pytest.approx(np.exp(6), rel=1e-5)


def test_the_gaussian_ratio_at_known_points(x64):
    S, x = DiagonalLayer(example_7()), np.array([5.0, 10.0])
    ratio = stats.norm.pdf(x) / stats.norm.pdf(S(x)) / np.exp(ux.composition.log_jacobian(S, x, 1))
    np.testing.assert_allclose(ratio, [1.895e4, 3.665e10], rtol=1e-3)


def test_convex_heads_converge_and_obey_the_corrected_bound():
    def atom(shift, x):
        return jnp.tanh(x - shift)

    def g(x):
        return jnp.mean(jnp.tanh(x - shifts))

    shifts, S = jnp.linspace(-6, 6, 200), DiagonalLayer(example_7())
    points, errors = np.tan(np.pi * (np.arange(4000) + 0.5) / 4000 - np.pi / 2), []
    for terms in (2, 8, 32):
        head = ConvexCombination.greedy(atom, shifts, g, points, terms)
        assert (head.weights.min() >= 0, head.weights.sum()) == (True, pytest.approx(1))
        result = depth_bound(S, 2, head, g, ux.compose(g, S, 2), points, stats.cauchy.logpdf)
        assert result.head_error < 2 / terms**0.5
        assert (
            result.error <= result.bound == pytest.approx(12.345909 * result.head_error, rel=1e-3)
        )
        errors.append(result.error)
    assert errors[2] < errors[1] / 2 < errors[0] / 4
