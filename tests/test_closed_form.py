import tracemalloc

import jax
import numpy as np
import pytest
from scipy import special

import uapjax as ux
from uapjax._host import squared_distances
from uapjax.models._ridge import Matern, Ridge
from uapjax.training import kernel_operator, linear_operator
from uapjax.training._closed_forms._regression import Regression


@pytest.mark.parametrize("smoothness", [2.5, 3.5])
@pytest.mark.parametrize("length", [0.3, 30.0])
def test_ridge_sums_the_matern_kernel(smoothness, length, rng, x64):
    anchors, z, weights = rng.normal(size=(9, 3)), rng.normal(size=(5, 3)), rng.normal(size=(9, 2))
    s = np.sqrt(2 * smoothness * squared_distances(z, anchors)) / length
    kernel = (
        2 ** (1 - smoothness)
        / special.gamma(smoothness)
        * s**smoothness
        * special.kv(smoothness, s)
    )
    ridge = Ridge.of_kernel(weights, anchors, Matern(smoothness, length))
    np.testing.assert_allclose(jax.vmap(ridge)(z), kernel @ weights, atol=1e-9)


def regressions(z, weights):
    kernel = Matern(2.5, 2.0)
    gram = kernel(squared_distances(z, z))
    yield Regression.linear(z, weights), z @ z.T
    yield (
        Regression.linear(np.c_[z, z**2, z**3, z**4], weights),
        sum(z**k @ z.T**k for k in range(1, 5)),
    )
    yield Regression.kernel(z, z, kernel, weights), gram
    yield (
        Regression.kernel(z, z[:6], kernel, weights),
        gram[:, :6] @ np.linalg.solve(gram[:6, :6], gram[:6]),
    )


def test_leave_one_out_error_is_the_literal_one(rng):
    z, weights = rng.normal(size=(20, 3)), rng.uniform(0.5, 2, 20)
    y = np.sin(z[:, :2]) + 0.1 * rng.normal(size=(20, 2))
    for regression, gram in regressions(z, weights):
        error, penalty = regression.tune(y)
        literal = []
        for i in range(20):
            rest = np.arange(20) != i
            dual = np.linalg.solve(gram[rest][:, rest] + np.diag(penalty / weights[rest]), y[rest])
            literal.append(weights[i] * np.sum((gram[i, rest] @ dual - y[i]) ** 2))
        assert error == pytest.approx(np.mean(literal), rel=1e-5)


def test_gaps_in_targets_are_left_out_of_the_solution(rng):
    z, y, observed = rng.normal(size=(20, 3)), rng.normal(size=(20, 2)), rng.random((20, 2)) < 0.7
    for regression, gram in regressions(z, np.ones(20)):
        completed = regression.completed(y, observed, 0.1)
        for column, seen in enumerate(observed.T):
            dual = np.linalg.solve(gram[seen][:, seen] + 0.1 * np.eye(seen.sum()), y[seen, column])
            expected = np.where(seen, y[:, column], gram[:, seen] @ dual)
            np.testing.assert_allclose(completed[:, column], expected, atol=1e-6)


def test_a_linear_operator_is_recovered_at_any_resolution_and_point(heat):
    model, fine = linear_operator(heat(30)), heat(5, 96, seed=1)
    assert ux.evaluate(model, heat(20, seed=1)).relative_l2 < 1e-5
    np.testing.assert_allclose(model.predict(fine.x), fine.y, atol=1e-3)
    np.testing.assert_allclose(model(fine.x[0], onto=[1 / 96, 0.5]), fine.y[0, [1, 48]], atol=1e-3)


def test_targets_with_gaps(heat, rng):
    data = heat()
    gapped = ux.Pairs(data.x, np.where(rng.random(data.y.shape) < 0.4, np.nan, data.y), "periodic")
    assert ux.evaluate(linear_operator(gapped), heat(seed=1)).relative_l2 < 0.003


def test_the_sobolev_metric_sees_past_a_baseline(heat, rng):
    x = heat(150).x
    data = ux.Pairs(x + 30 * rng.normal(size=(150, 1)), np.abs(x[:, 0] - x[:, 8]), "periodic")
    errors = [
        ux.evaluate(kernel_operator(data[:100], order=k), data[100:]).rmse for k in (0, 1, None)
    ]
    assert max(errors[1:]) < errors[0] / 1.5


@pytest.mark.long
def test_a_hundred_thousand_samples_fit_in_memory(rng):
    x = rng.normal(size=(100_000, 3))
    data = ux.Pairs(
        x, np.sin(x[:, 0]) * x[:, 1] + 0.1 * rng.normal(size=len(x)), input_channels="last"
    )
    tracemalloc.start()
    result = ux.fit(data, "kernel")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e9
    assert result.validation.rmse < 0.105
