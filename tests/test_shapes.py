import sys

import jax
import meshio
import numpy as np
import pandas as pd
import pytest

from uapjax import InputError, problems
from uapjax.problems._plate import von_mises


def kirsch(points, radius):
    """The displacement and the von Mises stress around a hole, under unit tension along x."""
    z = (points - 0.5) @ [1, 1j]
    r, twice, q = abs(z), 2 * np.angle(z), (radius / abs(z)) ** 2
    shear, kappa = 1 / 2.6, 2.7 / 1.3
    outwards = (kappa - 1) / 2 + q + (1 + (kappa + 1) * q - q**2) * np.cos(twice)
    around = -(1 + (kappa - 1) * q + q**2) * np.sin(twice)
    moved = (outwards + 1j * around) * z / (4 * shear)
    rr = (1 - q + (1 - 4 * q + 3 * q**2) * np.cos(twice)) / 2
    tt = (1 + q - (1 + 3 * q**2) * np.cos(twice)) / 2
    rt = -(1 + 2 * q - 3 * q**2) * np.sin(twice) / 2
    assert np.all(r > 0.999 * radius)
    return np.stack([moved.real, moved.imag], -1), np.sqrt(rr**2 - rr * tt + tt**2 + 3 * rt**2)


def test_stress_converges_to_kirschs_solution():
    def error(resolution):
        points = problems.plate_points(np.full(resolution, 0.25))
        moved, exact = kirsch(points, 0.25)
        edge = np.abs(points - 0.5).max(axis=1) > 0.4999
        stress = von_mises(points, problems.plate_cells(resolution), 0 * points, edge, moved)
        return np.linalg.norm(stress - exact) / np.linalg.norm(exact)

    coarse, fine = error(80), error(160)
    assert coarse < 0.03
    assert np.log2(coarse / fine) > 1.4


@pytest.mark.long
def test_a_small_hole_triples_the_plates_unit_load():
    stress = problems.solve_plate(np.full(480, 0.04))
    assert stress[[0, 240]] == pytest.approx(3, rel=0.03)  # the sides of the hole
    assert stress[-360] == pytest.approx(1, rel=0.03)  # the middle of the upper edge


def test_second_order_on_a_spherical_shell():
    def errors(resolution, a=0.5, b=1.1):
        radii = np.repeat([[a], [b]], resolution**2 // 4, axis=1)
        r = np.linalg.norm(problems.solid_points(radii), axis=1)
        strength = 1 / (1 / a - 1 / b + 1 / (4 * b**2))
        exact = 1 - strength * (1 / a - 1 / r)
        temperature, flow = problems.solve_solid(radii)
        field = np.linalg.norm(temperature - exact) / np.linalg.norm(exact)
        return np.array([field, abs(flow / (4 * np.pi * strength) - 1)])

    coarse, fine = errors(32), errors(64)
    assert np.all(coarse < 0.01)
    assert np.all(np.log2(coarse / fine) > 1.8)


@pytest.mark.parametrize("problem", [problems.plate, problems.solid])
def test_cells_are_positive_and_meet_face_to_face(problem, key):
    data = problem(8, 24, key=key)
    corners = data.points[:, data.cells]
    assert np.all(np.linalg.det(corners[:, :, 1:] - corners[:, :, :1]) > 0)
    faces = [np.delete(data.cells, i, axis=1) for i in range(data.cells.shape[1])]
    faces, uses = np.unique(np.sort(np.vstack(faces)), axis=0, return_counts=True)
    rays = 24 if problem is problems.plate else 144
    outside, nodes = faces[uses == 1], data.points.shape[1]
    assert uses.max() == 2
    assert np.all((outside.max(axis=1) < rays) | (outside.min(axis=1) >= nodes - rays))


def test_a_key_gives_the_same_shapes_at_any_resolution(key):
    coarse, fine = problems.plate(2, 16, key=key), problems.plate(3, 32, key=key)
    np.testing.assert_allclose(coarse.points[:, :16], fine.points[:2, :32:2], atol=1e-6)
    coarse, fine = problems.solid(4, 24, key=key), problems.solid(5, 40, key=key)
    np.testing.assert_allclose(coarse.targets["heat_flow"], fine.targets["heat_flow"][:4], 0.02)


@pytest.mark.parametrize(
    ("problem", "radii", "points"),
    [
        (problems.plate, problems.void_radii, problems.plate_points),
        (problems.solid, problems.solid_radii, problems.solid_points),
    ],
)
def test_nodes_are_differentiable_in_the_coefficients(problem, radii, points, key):
    data, nodes = problem(2, 16, key=key), lambda shape: points(radii(shape, 16))
    shape, direction = data.coefficients
    found, slope = jax.jit(lambda *both: jax.jvp(nodes, both[:1], both[1:]))(shape, direction)
    difference = (nodes(shape + 1e-6 * direction) - nodes(shape)) / 1e-6
    np.testing.assert_allclose(found, data.points[0], atol=1e-6)
    np.testing.assert_allclose(slope, difference, atol=1e-5)


@pytest.mark.parametrize(
    ("function", "argument", "message"),
    [
        (problems.solve_plate, np.full(16, 0.5), "within the plate"),
        (problems.solve_plate, np.full(16, np.nan), "within the plate"),
        (problems.plate_points, np.full(20, 0.3), "multiple of 8"),
        (problems.void_radii, np.zeros(16), "17 coefficients"),
        (problems.solve_solid, np.ones((2, 16)), "cavity's radii"),
        (problems.solid_points, np.ones((2, 17)), "solid_radii"),
        (problems.solid_radii, np.ones((2, 16)), "25"),
        (problems.solid_cells, 7, "from 8"),
    ],
)
def test_impossible_shapes_are_refused(function, argument, message):
    with pytest.raises(InputError, match=message):
        function(argument)


@pytest.mark.parametrize(("problem", "field"), [("plate", "stress"), ("solid", "temperature")])
def test_a_folder_holds_what_an_archive_does(run, problem, field):
    line = f"generate {problem} --samples 3 --resolution 16 --out"
    run(f"{line} a.npz"), run(f"{line} runs")
    with np.load("a.npz") as file:
        arrays, mesh = dict(file), meshio.read("runs/sample-0002.vtu")
    np.testing.assert_array_equal(mesh.points[:, : arrays["points"].shape[2]], arrays["points"][2])
    np.testing.assert_array_equal(mesh.cells[0].data, arrays["cells"])
    np.testing.assert_array_equal(mesh.point_data[field], arrays[field][2])
    if problem == "solid":
        np.testing.assert_allclose(pd.read_csv("runs/numbers.csv").heat_flow, arrays["heat_flow"])
    assert "not empty" in run(f"{line} runs", 1)


def test_a_missing_library_names_its_extra(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "skfem", None)
    monkeypatch.delitem(sys.modules, "uapjax.problems._skfem", raising=False)
    assert "uapjax[fem]" in run("generate plate --samples 1 --out a.npz", 1)
