"""Quadrature, boundaries and normals from cells, against closed forms."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import ConvexHull, Delaunay

import uapjax as ux

# How each kind of cell fills a square or a cube, whose corners are numbered as VTK does.
CORNERS = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]] * 2) + np.outer(
    np.arange(8) > 3, [0, 0, 1]
)
FILLINGS = {
    "line": (1, [[0, 1]]),
    "triangle": (2, [[0, 1, 2], [0, 3, 2]]),
    "quad": (2, [[0, 1, 2, 3]]),
    "polygon": (2, [[0, 1, 2, 3]]),
    "hexahedron": (3, [range(8)]),
    "wedge": (3, [[0, 1, 2, 4, 5, 6], [0, 2, 3, 4, 6, 7]]),
    "tetra": (3, [[0, a, b, 6] for a, b in itertools.pairwise([1, 2, 3, 7, 4, 5, 1])]),
}


def box(kind, t):
    ndim, filling = FILLINGS[kind]
    numbers = np.arange(len(t) ** ndim).reshape([len(t)] * ndim)
    starts = np.argwhere(np.ones([len(t) - 1] * ndim))
    cells = [numbers[*(starts[:, None] + CORNERS[list(own), :ndim]).T].T for own in filling]
    return t[np.argwhere(numbers >= 0)], np.concat(cells)


@pytest.mark.parametrize("kind", FILLINGS)
def test_a_graded_box(kind):
    points, cells = box(kind, np.linspace(0, 1, 13) ** 1.5)
    mesh = ux.Geometry(points, {kind: cells, "vertex": [[0]]})
    weights, found = mesh.quadrature(), mesh.features()
    assert weights @ (1 + points[:, 0]) == pytest.approx(1.5)
    assert weights @ np.exp(points.sum(1)) == pytest.approx((np.e - 1) ** points.shape[1], rel=6e-3)
    gaps = np.c_[points, 1 - points]
    np.testing.assert_array_equal(found["boundary"], gaps.min(axis=1) == 0)
    np.testing.assert_allclose(found["distance"], gaps.min(axis=1), atol=1e-9)
    clear = np.sort(gaps)[:, 1] > gaps.min(axis=1) + 0.01
    outward = np.r_[-np.eye(points.shape[1]), np.eye(points.shape[1])][gaps.argmin(axis=1)]
    np.testing.assert_allclose(found["normal"][clear], outward[clear], atol=1e-9)


@given(st.integers(0, 1000), st.sampled_from([2, 3]))
def test_weights_sum_to_the_volume_of_any_triangulation(seed, ndim):
    points = np.random.default_rng(seed).normal(size=(30, ndim))
    mesh, hull = ux.Geometry(points, Delaunay(points).simplices), ConvexHull(points)
    assert mesh.quadrature().sum() == pytest.approx(hull.volume)
    assert set(np.flatnonzero(mesh.features()["boundary"])) == set(hull.vertices)


def outline(points):
    """The area of a polygon by the shoelace formula, and the outward normals at its corners."""
    (x, y), after = points.T, np.roll(points, -1, axis=0)
    area = np.sum(x * after[:, 1] - y * after[:, 0]) / 2
    normals = np.sign(area) * (after - np.roll(points, 1, axis=0)) @ [[0, -1], [1, 0]]
    return abs(area), normals / np.linalg.norm(normals, axis=1, keepdims=True)


@given(st.integers(0, 1000), st.integers(4, 9), st.sampled_from([1, -1]))
def test_a_cell_need_not_be_convex(seed, count, way):
    rng = np.random.default_rng(seed)
    star = rng.uniform(0.1, 1, count) * np.exp(way * 2j * np.pi * np.arange(count) / count)
    points = np.c_[star.real, star.imag]
    cells, (area, normals) = {"polygon": [rng.integers(count) - np.arange(count)]}, outline(points)
    cells["polygon"][0] %= count
    mesh = ux.Geometry(points, cells)
    assert mesh.quadrature().sum() == pytest.approx(area)
    np.testing.assert_allclose(mesh.features()["normal"], normals, atol=1e-9)
    tilted = points @ np.linalg.qr(rng.normal(size=(3, 2)))[0].T
    assert ux.Geometry(tilted, cells).quadrature().sum() == pytest.approx(area)


@pytest.mark.parametrize("first", range(4))
def test_a_prism_over_a_dart(first):
    dart = np.roll([[0, 0], [2, -1], [1, 0], [2, 1.0]], first, axis=0)
    points = np.r_[np.c_[dart, [0] * 4], np.c_[dart, [3] * 4]]
    assert ux.Geometry(points, {"hexahedron": [range(8)]}).quadrature().sum() == pytest.approx(3)


def test_a_cube_of_pyramids_has_outward_normals():
    bases = [[0, 1, 2, 3], [4, 5, 6, 7], [0, 1, 5, 4], [1, 2, 6, 5], [2, 3, 7, 6], [3, 0, 4, 7]]
    points = np.r_[CORNERS - 0.5, [[0, 0, 0]]]
    for cells in (np.c_[bases, [8] * 6], np.c_[bases, [8] * 6][:1]):
        mesh = ux.Geometry(points, {"pyramid": cells})
        assert mesh.quadrature().sum() == pytest.approx(len(cells) / 6)
        corners = np.unique(cells[:, :4])
        assert np.sum(mesh.features()["normal"] * points, axis=1)[corners].min() > 0


def test_a_closed_surface_has_outward_normals_and_no_boundary(rng):
    points = rng.normal(size=(2000, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    cells = ConvexHull(points).simplices
    with pytest.raises(ux.InputError, match="same way round"):
        ux.Geometry(points, cells).features()
    inward = np.where(np.linalg.det(points[cells])[:, None] > 0, cells[:, ::-1], cells)
    mesh = ux.Geometry(points, inward)
    assert mesh.quadrature().sum() == pytest.approx(4 * np.pi, rel=0.01)
    found = mesh.features()
    assert np.sum(found["normal"] * points, axis=1).min() > 0.99
    assert not found["boundary"].any() and not found["distance"].any()


def test_four_corners_in_space_are_told_apart_by_their_neighbours():
    flat, quads = box("quad", np.linspace(0, 1, 30))
    saddle = np.c_[flat, 0.01 * flat.prod(axis=1)]
    assert ux.Geometry(saddle, quads).quadrature().sum() == pytest.approx(1, rel=1e-3)
    assert ux.Geometry(*box("tetra", np.arange(3.0))).quadrature().sum() == pytest.approx(8)


@pytest.mark.parametrize(
    ("kind", "stored", "repeats"),
    [("triangle", "quad", [0, 1, 2, 2]), ("wedge", "hexahedron", [0, 1, 2, 2, 3, 4, 5, 5])],
)
def test_cells_that_repeat_a_corner_are_what_they_collapse_to(kind, stored, repeats):
    points, cells = box(kind, np.linspace(0, 1, 5) ** 1.3)
    plain, mesh = (
        ux.Geometry(points, {kind: cells}),
        ux.Geometry(points, {stored: cells[:, repeats]}),
    )
    assert mesh.quadrature().sum() == pytest.approx(1)
    for name, expected in plain.features().items():
        np.testing.assert_allclose(mesh.features()[name], expected, atol=1e-9)


def test_a_surface_of_collapsed_quadrilaterals_is_no_solid():
    points, cells = box("quad", np.linspace(0, 1, 5))
    halves = np.r_[cells[:, [0, 1, 2, 2]], cells[:, [0, 2, 3, 3]]]
    mesh = ux.Geometry(np.c_[points, points[:, 0]], halves)
    assert mesh.quadrature().sum() == pytest.approx(2**0.5) and "normal" in mesh.usual_features


def test_mixed_cells_and_those_of_higher_order():
    points = [[0, 0], [2, 0], [0, 2], [1, 0], [1, 1], [0, 1], [2, 2], [2, 1], [1, 2]]
    mesh = ux.Geometry(
        points, {"triangle6": [[0, 1, 2, 3, 4, 5], [1, 6, 2, 7, 8, 4]], "line": [[0, 1]]}
    )
    assert mesh.quadrature().sum() == 4
    assert mesh.features()["boundary"].tolist() == [1, 1, 1, 1, 0, 1, 1, 1, 1]
    house = np.r_[CORNERS, [[0.5, 0.5, 2]]]
    mesh = ux.Geometry(house, {"hexahedron": [range(8)], "pyramid": [[4, 5, 6, 7, 8]]})
    assert mesh.quadrature().sum() == pytest.approx(4 / 3) and len(mesh.cells.boundary.facets) == 14


@pytest.mark.long
def test_jax_agrees_with_numpy_and_has_finite_gradients():
    points, cells = box("tetra", np.float32([0, 0.3, 1]))
    mesh = ux.Geometry(points, cells)

    def measured(scale):
        scaled = ux.Geometry(scale * jnp.asarray(points), cells)
        found = scaled.features()
        return scaled.quadrature().sum() + found["distance"].sum() + found["normal"][0].sum(), found

    (_, found), slope = jax.jit(jax.value_and_grad(measured, has_aux=True))(1.0)
    assert slope == pytest.approx(3 + 0.3, rel=1e-4)
    np.testing.assert_allclose(found["distance"], mesh.features()["distance"], atol=1e-6)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"cells": [[1, 2, 3]]}, "Subtract one"),
        ({"cells": [[0, 1, 7]]}, "Cell 0 names node 7"),
        ({"cells": [[0, 1, 1.5]]}, "names node 1.5"),
        ({"cells": {"polyhedron": [[0, 1, 2]]}}, "not supported"),
        ({"cells": [[0, 1, 1]]}, "flat"),
        ({"points": [[0, 0], [1, np.nan], [0, 1]]}, "Node 1"),
        ({"weights": [1, -1, 1]}, "≥ 0"),
        ({"points": jnp.array([[0, 0], [1, np.nan], [0, 1]])}, "Node 1"),
        ({"weights": [1, 1]}, "as many weights"),
    ],
)
def test_a_broken_mesh_is_refused(change, cause):
    with pytest.raises(ux.InputError, match=cause):
        ux.Geometry(
            **{"points": [[0, 0], [1, 0], [0, 1]], "cells": [[0, 1, 2]]} | change
        ).quadrature()
