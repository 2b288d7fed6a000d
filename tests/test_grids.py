import chex
import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import uapjax as ux
from uapjax.spaces import Axis, Grid, Lp, Sobolev, Sup, derivative, interpolate, restrict

LAYOUTS = ["closed", "periodic", "left", "centred"]


@pytest.mark.parametrize(
    ("layout", "points", "weights"),
    [
        ("closed", [1, 2, 3, 4], [0.5, 1, 1, 0.5]),
        ("periodic", [1, 1.75, 2.5, 3.25], [0.75] * 4),
        ("left", [1, 1.75, 2.5, 3.25], [0.75] * 4),
        ("centred", [1.375, 2.125, 2.875, 3.625], [0.75] * 4),
    ],
)
def test_layouts(layout, points, weights):
    axis = Axis(4, layout, (1, 4))
    np.testing.assert_allclose([axis.points, axis.weights], [points, weights])


def test_uneven_weights():
    np.testing.assert_allclose(Axis.at([0, 1, 4]).weights, [0.5, 2, 1.5])
    np.testing.assert_allclose(Axis.at([0, 1, 4], period=6).weights, [1.5, 2, 2.5])
    assert Axis.at([2, 3, 4]) == Axis(3, "closed", (2, 4))


@given(st.lists(st.tuples(st.integers(2, 6), st.sampled_from(LAYOUTS)), min_size=1, max_size=4))
def test_options_apply_axis_by_axis(axes):
    sizes, layouts = zip(*axes, strict=True)
    grid = Grid(*sizes, layout=",".join(layouts), bounds=[(0, i + 1) for i in range(len(axes))])
    assert [(axis.size, axis.layout) for axis in grid.axes] == axes
    chex.assert_shape(grid.points, (*sizes, len(axes)))
    assert grid.weights.sum() == pytest.approx(np.prod(np.arange(1, len(axes) + 1)))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Grid(4, layout="open"), "closed, periodic"),
        (lambda: Grid(4, 4, 4, layout="left,left"), "one per axis"),
        (lambda: Grid(1), "at least 2"),
        (lambda: Grid(10**6, 10**6), "limit"),
        (lambda: Axis.at([0, 2, 1]), "increasing"),
        (lambda: Lp()(np.ones((3, 8)), Grid(8)), "vmap"),
    ],
)
def test_bad_grids(build, message):
    with pytest.raises(ux.InputError, match=message):
        build()


@pytest.mark.parametrize("size", [7, 300])
def test_interpolation_is_exact_for_cubics(size, rng, x64):
    def f(p):
        return p[..., 0] ** 3 * (1 + p[..., 1] ** 2)

    grid = Grid(Axis.at(np.linspace(0, 1, size) ** 1.5), 5, layout="left")
    onto, points = Grid(9, 11), rng.random((20, 2))
    np.testing.assert_allclose(interpolate(f(grid.points), grid, onto), f(onto.points), atol=1e-12)
    at_points = jax.jit(lambda p: interpolate(f(grid.points), grid, p))(points)
    np.testing.assert_allclose(at_points, f(points), atol=1e-12)


def test_periodic_interpolation_wraps():
    grid, points = Grid(24, layout="periodic"), np.array([-0.3, 0.99, 1.0, 2.01])
    values = interpolate(np.sin(2 * np.pi * grid.points[:, 0]), grid, points)
    np.testing.assert_allclose(values, np.sin(2 * np.pi * points), atol=1e-5)


def test_restriction_does_not_alias():
    fine, coarse = Grid(128, layout="periodic"), Grid(16, layout="periodic")
    t = 2 * np.pi * fine.points[:, 0]
    kept = restrict(np.sin(t) + np.cos(16 * t), fine, coarse)
    np.testing.assert_allclose(kept, np.sin(t[::8]), atol=1e-3)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_derivatives_converge_up_to_the_boundary(layout, order, x64):
    def error(size):
        grid = Grid(3, size, layout=layout, bounds=(0, 2 * np.pi if layout == "periodic" else 2))
        t = grid.points[..., 1]
        return np.abs(derivative(np.sin(t), grid, 1, order) - np.sin(t + order * np.pi / 2)).max()

    assert error(64) < min(error(32) / 7, 1e-4)


def test_norms_against_integrals():
    grid = Grid(Axis.at(2 * np.linspace(0, 1, 400) ** 2))
    t = grid.points[:, 0]
    assert Lp(3)(t, grid) == pytest.approx(4 ** (1 / 3), rel=1e-4)
    assert Sup()(np.stack([3 * t, -4 * t], axis=-1), grid) == pytest.approx(10)
    assert Lp()(np.array([3, 4]), Grid()) == pytest.approx(5)


def test_sobolev_norm_does_not_wrap_a_closed_axis(x64):
    grid = Grid(200, 150)
    x, y = np.moveaxis(grid.points, -1, 0)
    assert Sobolev(1)(x, grid) ** 2 == pytest.approx(1 / 3 + 1, rel=1e-4)
    assert Sobolev(2)(x * y, grid) ** 2 == pytest.approx(1 / 9 + 2 / 3 + 1, rel=1e-4)


@pytest.mark.parametrize("norm", [Lp(1), Lp(2), Lp(8), Sup(), Sobolev()])
def test_norms_at_extreme_scales_and_zero(norm, rng):
    grid, u = Grid(16), rng.normal(size=16).astype(np.float32)
    for scale in (1e-25, 1e25):
        assert norm(scale * u, grid) / scale == pytest.approx(float(norm(u, grid)), rel=1e-5)
    np.testing.assert_array_equal(jax.grad(norm)(0 * u, grid), 0)


def test_equal_grids_and_new_points_do_not_recompile(max_traces):
    @jax.jit
    @max_traces(n=1)
    def values(u, grid, points):
        return interpolate(u, grid, points)

    for place in (0.3, 0.8):
        grid = Grid(9)
        found = values(grid.points**2, grid, np.array([[place]]))
        chex.assert_shape(found, (1, 1))
        np.testing.assert_allclose(found, place**2, rtol=1e-5)
