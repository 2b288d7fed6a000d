"""Integrals over scattered nodes do not depend on where the nodes are dense."""

import jax
import numpy as np
import pytest

import uapjax as ux
from uapjax.spaces._quadrature import lattice_size


def mean_over(points, function, trained):
    nodes = ux.spaces.Nodes(len(points), points.shape[1], lattice_size(trained, points.shape[1]))
    padded = np.float32(np.r_[points, np.full((3, points.shape[1]), np.nan)])
    weights = np.asarray(jax.jit(nodes.locate)(padded).weights)
    assert not weights[-3:].any() and weights.min() >= 0
    return weights[:-3] @ function(points)


def lattice(*axes):
    return np.stack(np.meshgrid(*axes), -1).reshape(-1, len(axes))


@pytest.mark.parametrize(("ndim", "size"), [(1, 100), (2, 40), (3, 16)])
@pytest.mark.parametrize("spacing", ["even", "graded", "half refined"])
def test_weights_integrate_over_a_box(ndim, size, spacing):
    t = np.linspace(0, 1, size)
    first = {
        "even": t,
        "graded": t**3,
        "half refined": np.union1d(t, np.linspace(0, 0.5, 3 * size)),
    }
    points = lattice(first[spacing], *[t] * (ndim - 1))
    found = mean_over(points, lambda p: np.exp(p.sum(axis=1)), size**ndim)
    assert found == pytest.approx((np.e - 1) ** ndim, rel=0.01)


def test_refining_beside_a_hole_changes_little():
    holed = lambda p: p[np.hypot(*(p - 0.4).T) > 0.2]
    t, f = np.linspace(0, 1, 40), lambda p: np.exp(2 * p[:, 0])
    coarse = holed(lattice(t, t))
    fine = holed(lattice(np.union1d(t, np.linspace(0.5, 1, 120)), t))
    assert mean_over(fine, f, 1400) == pytest.approx(mean_over(coarse, f, 1400), rel=0.01)
    assert f(fine).mean() > 1.3 * f(coarse).mean()


@pytest.mark.long
@pytest.mark.optimised
def test_a_learned_integral_holds_on_a_graded_mesh(rng):
    sample = lambda t, c: np.c_[t, c[0] + c[1] * t]
    c, t = rng.normal(size=(300, 2)), np.linspace(0, 1, 100)
    x = [sample(np.r_[0, np.sort(rng.random(98)), 1], own) for own in c]
    y = [np.full((100, 1), own[0] + own[1] / 2) for own in c]
    model = ux.fit(ux.Pairs.of_meshes(x, y, 1), steps=300, checkpoints=None).model
    even, graded = model.predict([sample(t, [0, 1]), sample(t**3, [0, 1])]).mean(axis=(1, 2))
    assert even == pytest.approx(0.5, abs=0.02) and graded == pytest.approx(even, abs=0.005)
    with pytest.raises(ux.InputError, match="units"):
        model.predict([sample(t, [0, 1]) * [1000, 1]])
