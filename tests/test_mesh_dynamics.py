"""Time steps on meshes, against modes of the heat equation, which decay at known rates."""

import functools

import jax
import numpy as np
import pytest
from scipy.spatial import Delaunay

import uapjax as ux
from uapjax import InputError

_MODES = np.array([[1, 0], [0, 1], [1, 1]])
_SMALL = functools.partial(ux.models.attention_operator, width=16, depth=2, slots=4)


def square(nodes, generator):
    """Scattered nodes and their triangles, with the corners of the unit square among them."""
    points = np.r_[[[0, 0], [1, 0], [0, 1], [1, 1]], generator.random((nodes - 4, 2))]
    return ux.Geometry(np.float32(points), Delaunay(points).simplices)


def heat(mesh, diffusivity, generator, frames=5):
    """∂ₜu = κ Δu, with no flux through the edges."""
    waves = np.cos(np.pi * mesh.points[:, None] * _MODES).prod(axis=-1)
    rates = diffusivity * np.pi**2 * (_MODES**2).sum(axis=1)
    amplitudes = generator.uniform(-1, 1, 3) * np.exp(-np.outer(np.arange(frames), rates))
    return np.float32(amplitudes @ waves.T)


def problem(count, nodes, seed):
    generator = np.random.default_rng(seed)
    meshes = [square(nodes - i % 8, generator) for i in range(count)]
    kappa = np.float32(generator.uniform(0.005, 0.02, count))
    return meshes, [heat(*own, generator) for own in zip(meshes, kappa, strict=True)], kappa


@pytest.fixture(scope="module")
def model():
    meshes, x, kappa = problem(120, 48, 0)
    options = {"geometry": meshes, "parameters": kappa, "steps": 400, "batch_size": 8}
    # The distance to the boundary has kinks, across which differences do not give a slope.
    return ux.dynamics.fit(x, _SMALL, features=(), **options).model


@pytest.fixture(scope="module")
def finer():
    return problem(8, 150, 1)


@pytest.mark.long
@pytest.mark.optimised
def test_modes_decay_at_their_rates_on_other_meshes(model, finer):
    meshes, x, kappa = finer
    future = model.rollout([u[0] for u in x], 4, kappa, geometry=meshes)
    ours, persistence = [], []
    for mesh, u, predicted in zip(meshes, x, future, strict=True):
        nodes = len(mesh.points)
        norm = lambda v, mesh=mesh: np.sqrt(np.sum(mesh.quadrature() * v**2))
        ours.append(norm(predicted[:, :nodes] - u[1:]) / norm(u[1:]))
        persistence.append(norm(u[0] - u[1:]) / norm(u[1:]))
        assert np.isnan(predicted[:, nodes:]).all()
    errors = ux.dynamics.evaluate(model, x, kappa, geometry=meshes)
    assert np.mean(ours) < 0.15 * np.mean(persistence)
    assert errors.relative_l2 == pytest.approx(np.mean(ours), rel=1e-4)
    assert errors.persistence == pytest.approx(np.mean(persistence), rel=1e-4)


@pytest.mark.long
def test_a_saved_model_rolls_out_alike(model, finer, tmp_path):
    meshes, x, kappa = finer
    ux.save(tmp_path / "heat.uap", model)
    roll = lambda model: model.rollout([u[0] for u in x], 4, kappa, geometry=meshes)
    np.testing.assert_array_equal(roll(ux.load(tmp_path / "heat.uap")), roll(model))


@pytest.mark.long
def test_a_step_ignores_padding_and_is_differentiable_in_the_nodes(model, finer):
    meshes, x, kappa = finer
    mesh, start = meshes[3], x[3][0]
    step = lambda points: model(start, kappa[3], geometry=ux.Geometry(points, mesh.cells))
    direction = mesh.points * (1 - mesh.points)
    both = jax.jit(lambda points: jax.jvp(step, (points,), (direction,)))
    (following, slope), h = both(mesh.points), np.float32(1e-2)
    difference = both(mesh.points + h * direction)[0] - both(mesh.points - h * direction)[0]
    padded = model.rollout([u[0] for u in x], 4, kappa, geometry=meshes)[3, 0]
    np.testing.assert_allclose(following, padded[: len(start)], atol=1e-5)
    np.testing.assert_allclose(slope, difference / (2 * h), atol=1e-3)


def save_runs(name, nodes, frames, drift=0.0):
    """Two channels whose means are 0.1, on a mesh that the file's trajectories share."""
    generator = np.random.default_rng(nodes)
    mesh = square(nodes, generator)
    u = np.array([[heat(mesh, 0.01, generator, frames) for _ in range(2)] for _ in range(6)])
    u, weights = np.moveaxis(u, 1, -1), mesh.quadrature()
    u += 0.1 - (weights @ u)[:, :, None] + drift * np.arange(frames)[:, None, None]
    arrays = {"xy": mesh.points, "triangles": Delaunay(mesh.points).simplices}
    np.savez(name, u=u, source=generator.random((6, nodes), np.float32), **arrays)
    return weights


@pytest.mark.long
def test_from_files_of_other_sizes_to_a_rollout_that_conserves_the_mean(run):
    save_runs("a.npz", 24, 5), save_runs("b.npz", 20, 6), save_runs("leaky.npz", 24, 5, drift=1)
    weights = save_runs("new.npz", 30, 2)
    options = (
        "--model trajectory --input u --points xy --cells triangles --parameters source "
        "--features boundary --history 2 --conserve-mean --steps 2 --out m.uap"
    )
    assert "not conserved on its meshes" in run(f"fit leaky.npz {options}", 1)
    assert "no --grid" in run(f"fit a.npz {options} --grid periodic", 1)
    assert "12 trajectories of 5 to 6 states" in run(f"fit a.npz b.npz {options}")
    run("predict m.uap new.npz --rollout 3 --extrapolate --out future.npy")
    future = np.load("future.npy")
    assert future.shape == (6, 3, 30, 2)
    assert np.ptp(future, axis=1).any()
    np.testing.assert_allclose(weights @ future, 0.1, atol=1e-5)
    assert ".npz" in run("predict m.uap new.npz --rollout 3 --out future.csv", 1)


@pytest.mark.long
def test_a_rollout_is_drawn_on_the_first_mesh(model, finer):
    meshes, x, kappa = finer
    future = model.rollout([u[0] for u in x], 4, kappa, geometry=meshes)
    figure = ux.plot.rollout(future[1:], None, model.space, geometry=meshes[1])
    assert "prediction, step 4" in [axes.get_title() for axes in figure.axes]
    with pytest.raises(InputError, match="`geometry`"):
        ux.plot.rollout(future, None, model.space)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grid": "periodic"}, "no `grid`"),
        ({"dirichlet": 0}, "`dirichlet`"),
        ({"model": "spectral"}, "attention, mesh"),
        ({"geometry": np.ones((9, 2))}, "ux.Geometry"),
        ({"geometry": [ux.Geometry(np.eye(9, 2))] * 3}, "4 trajectories but 3 meshes"),
        ({"geometry": ux.Geometry(np.eye(8, 2))}, "9 rows, but its mesh has 8 nodes"),
        ({"geometry": ux.Geometry(np.eye(10, 2))}, "9 rows, but its mesh has 10 nodes"),
        ({"parameters": np.ones((4, 10))}, "'parameters' has values in 10 rows"),
        ({"conserve_mean": True}, "cells or their weights"),
        ({"geometry": None, "features": ["boundary"]}, "`geometry`"),
    ],
)
def test_fit_refuses_by_name(options, message):
    with pytest.raises(InputError, match=message):
        ux.dynamics.fit(np.ones((4, 3, 9)), **{"geometry": ux.Geometry(np.eye(9, 2))} | options)


@pytest.mark.long
def test_rollouts_refuse_the_wrong_mesh(model, finer):
    meshes, x, kappa = finer
    roll = functools.partial(model.rollout, [u[0] for u in x], 4, kappa)
    larger = [ux.Geometry(5 * mesh.points, mesh.cells) for mesh in meshes]
    for geometry, message in [
        (None, "give a `geometry`"),
        (meshes[::-1], "150 rows, but its mesh has 143"),
        ([ux.Geometry(mesh.points) for mesh in meshes], "cells"),
        (larger, "'geometry' has values"),
    ]:
        with pytest.raises(InputError, match=message):
            roll(geometry=geometry)
    with pytest.raises(InputError, match="150 rows for a mesh of 149"):
        model(x[0][0], kappa[0], geometry=meshes[1])


@pytest.mark.long
def test_a_model_gains_a_parameter(model):
    """A uniform source, which the model has not seen."""
    meshes, x, kappa = problem(60, 48, 2)
    source = np.float32(np.random.default_rng(0).uniform(-0.1, 0.1, 60))
    x = [u + own * np.arange(5, dtype="f4")[:, None] for u, own in zip(x, source, strict=True)]
    before = ux.dynamics.evaluate(model, x, kappa, geometry=meshes, extrapolate=True).relative_l2
    both = {"kappa": kappa, "source": source}
    tuned = ux.dynamics.fit(x, model, geometry=meshes, parameters=both, steps=100, unroll=1).model
    assert ux.dynamics.evaluate(tuned, x, both, geometry=meshes).relative_l2 < before / 2
