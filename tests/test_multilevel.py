import functools

import hypothesis
import hypothesis.strategies as st
import jax
import numpy as np
import pytest
from scipy import ndimage

import uapjax as ux
from uapjax.models import Neighbours, field_network, multilevel_operator
from uapjax.models._cells import displaced, fold, unfold
from uapjax.models._multilevel_preset import _width_for

SMALL = functools.partial(multilevel_operator, width=12, depth=2)


@hypothesis.settings(max_examples=4)
@hypothesis.given(st.lists(st.sampled_from([2, 4]), min_size=1, max_size=3))
def test_a_patch_becomes_channels_and_back(sizes):
    h = np.random.default_rng(0).random((*sizes, 3, 2), np.float32)
    corner = (slice(2),) * len(sizes)
    np.testing.assert_array_equal(fold(h)[(0,) * len(sizes)][1], h[corner][..., 1, :].ravel())
    np.testing.assert_array_equal(unfold(fold(h)), h)


@pytest.mark.parametrize(("layout", "mode"), [("periodic", "grid-wrap"), ("closed", "nearest")])
def test_displacements_match_scipy(layout, mode, rng):
    grid = ux.Grid(5, 4, 3, layout=layout)
    u, shifts = rng.random((5, 4, 3, 2, 2)), 3 * rng.normal(size=(5, 4, 3, 2, 3, 3))
    found = jax.jit(displaced, static_argnums=2)(u, shifts, grid)
    for sample, copy, channel in np.ndindex(2, 3, 2):
        places = np.indices(grid.shape) + np.moveaxis(shifts[..., sample, copy, :], -1, 0)
        expected = ndimage.map_coordinates(u[..., sample, channel], places, order=1, mode=mode)
        np.testing.assert_allclose(found[..., sample, copy, channel], expected, atol=1e-5)


def test_neighbours_match_scipy(rng):
    u, (own, south, north, east, west) = rng.random((5, 4, 1, 1)), rng.random(5)
    stencil = Neighbours(np.c_[[own, south, north, east, west]])
    along = ndimage.correlate1d(u, [north, own, south], 0, mode="wrap")
    across = ndimage.correlate1d(u, [west, 0, east], 1, mode="constant")
    found = jax.jit(lambda u: stencil(u, ux.Grid(5, 4, layout="periodic,closed")))(u)
    np.testing.assert_allclose(found, along + across, atol=1e-6)


def test_rough_targets_on_a_fine_grid_take_it(rng):
    rough, t = rng.random((8, 48, 48), np.float32), np.linspace(0, 1, 48, dtype=np.float32)
    smooth = rough[:, :1, :1] * np.outer(t, t)
    assert field_network(ux.Pairs(smooth, rough)) == "multilevel"
    assert field_network(ux.Pairs({"a": smooth, "nu": t[:8]}, rough)) == "multilevel"
    assert field_network(ux.Pairs(rough, smooth)) == "spectral"
    assert field_network(ux.Pairs(rough, t[:8])) == "spectral"
    assert field_network(ux.Pairs(*[rough[:, ::2, ::2]] * 2)) == "spectral"
    cube = smooth[:, ::2, ::2, None] * t[::2]
    assert field_network(ux.Pairs(cube, cube)) == "spectral"
    assert field_network(ux.Pairs(rough, rough, "sphere")) == "spectral"


def test_a_longer_run_gets_a_larger_network(rng, key):
    data = ux.Pairs(*rng.random((2, 4, 130, 100), np.float32))
    short, long = (multilevel_operator(data, key=key, steps=n).network for n in (2000, 100_000))
    assert [level.grid.shape for level in short.levels] == [(68, 52), (34, 26), (17, 13)]
    assert [own.shifts.matrix.shape[1] for own in (short, long)] == [24, 48]
    with pytest.raises(ux.InputError, match="Use 'spectral'"):
        multilevel_operator(ux.Pairs(*rng.random((2, 4, 30, 5))), key=key)


@pytest.mark.long
@pytest.mark.optimised
def test_it_learns_a_transport_that_a_number_sets(rng, tmp_path):
    """One axis is padded. The model then predicts on a finer grid, and survives a file."""

    def pairs(count, rows, columns):
        generator, grid = (
            np.random.default_rng(count),
            ux.Grid(rows, columns, layout="periodic,closed"),
        )
        x, y = np.moveaxis(grid.points[None], -1, 0)
        a, b, speed = generator.random((3, count, 1, 1))
        u = lambda x: np.sin(2 * np.pi * (2 * x + a)) * np.cos(3 * y + 6 * b)
        return ux.Pairs({"u": u(x), "speed": speed.ravel()}, u(x - speed / 10), grid)

    model = ux.fit(pairs(300, 16, 9), SMALL, steps=200, batch_size=8).model
    ux.save(tmp_path / "m.uap", model)
    assert ux.evaluate(ux.load(tmp_path / "m.uap"), pairs(10, 32, 17)).relative_l2 < 0.05


@pytest.mark.long
@pytest.mark.optimised
@pytest.mark.parametrize("kind", ["3-D", "uneven", "bfloat16"])
def test_it_learns_a_pointwise_map(kind, rng):
    grid = ux.Grid(8, 8, 8) if kind == "3-D" else ux.Grid(12, 12)
    if kind == "uneven":
        grid = ux.Grid(ux.spaces.Axis.at(np.linspace(0, 1, 12) ** 1.3), 12)
    waves = np.cos(3 * grid.points @ rng.normal(size=(grid.ndim, 4)))
    x = np.moveaxis(waves @ rng.normal(size=(4, 120)), -1, 0).astype("f4")
    data = ux.Pairs(x, np.tanh(x), grid)
    model = ux.fit(data[:100], SMALL, steps=200, bfloat16=kind == "bfloat16").model
    assert ux.evaluate(model, data[100:], extrapolate=True).relative_l2 < 0.1


@pytest.mark.parametrize(
    ("steps", "patch_values", "width"),
    [(None, 4, 24), (None, 40, 40), (None, 160, 64), (96_000, 4, 48), (1e9, 4, 128)],
)
def test_the_width_follows_the_budget_and_the_input(steps, patch_values, width):
    assert _width_for(steps, patch_values) == width
