"""Laws from meshes, from functions with gaps, and from a mix of resolutions.

An untrained denoiser samples the Gaussian that is fitted to the data, so these need no training.
"""

import dataclasses
import json

import meshio
import numpy as np
import pytest
from scipy.spatial import Delaunay

import uapjax as ux
from uapjax import diffusion
from uapjax.diffusion import _fit
from uapjax.diffusion._completion import completed


@pytest.fixture(autouse=True)
def untrained(monkeypatch):
    def keep(task, *others):
        return diffusion.Fit(dataclasses.replace(task.model, evaluations=1), 1.0, 1.0, [], 0.0)

    monkeypatch.setattr(_fit, "train_and_distil", keep)


def walks(rng, count):
    return rng.normal(size=(count, 17)).cumsum(axis=1).astype("f4")


@pytest.mark.long
def test_completed_walks_have_the_covariance_of_whole_ones(rng, key):
    x, given = walks(rng, 512)[..., None], rng.normal(size=(512, 1))
    x += 3 * given[..., None]
    gapped = np.where(rng.random(x.shape) < 0.5, np.nan, x)
    found = completed(gapped, ux.Grid(17), given, np.arange(512), key)
    np.testing.assert_array_equal(found[~np.isnan(gapped)], x[~np.isnan(gapped)])
    # Steps are independent with variance one. Straight lines across the gaps would give a half.
    covariance = np.cov(np.diff(found[..., 0]).T)
    assert np.diag(covariance).mean() == pytest.approx(1, abs=0.1)
    assert np.diag(covariance, 1).mean() == pytest.approx(0, abs=0.06)
    assert np.std(found[:, 0] - 3 * given) == pytest.approx(1, abs=0.15)


@pytest.mark.long
def test_held_out_functions_do_not_help_to_complete_the_training_ones(rng):
    x = np.where(rng.random((64, 17)) < 0.3, np.nan, walks(rng, 64))
    data = diffusion.as_pairs(x, "closed", None, "x")
    _, held_out = _fit._split(data, ux.training.Options().keys(4)[0])
    first = diffusion.fit(x, grid="closed").model
    x[held_out] *= 3
    np.testing.assert_array_equal(
        diffusion.fit(x, grid="closed").model.modes.mean, first.modes.mean
    )


@pytest.mark.long
def test_finer_samples_carry_the_detail_of_the_finer_data(run, rng, key):
    coarse, fine = walks(rng, 400)[:, ::4], walks(rng, 100)
    np.save("a.npy", coarse), np.save("b.npy", fine)
    assert "were drawn" in run("fit a.npy b.npy --generative --out m.uap")
    for law in (ux.load("m.uap"), diffusion.fit([*coarse, *fine]).model):
        drawn = law.sample(key, 512)
        assert drawn.shape == (512, 17)
        assert np.diff(drawn).var() == pytest.approx(1, abs=0.15)  # interpolants have 0.3


def test_places_that_no_function_has_stay_nan(rng, key):
    x = walks(rng, 64)
    x[:, 3:6] = np.nan
    law = diffusion.fit(x).model
    drawn = law.sample(key, 512)
    np.testing.assert_array_equal(np.isnan(drawn[:64]), np.isnan(x))
    assert diffusion.judge(drawn, x, law.space).deviation_error < 0.1
    with pytest.raises(ux.InputError, match="--gaps"):
        diffusion.fit(x[:, :16].reshape(-1, 4, 4))


def test_fine_tuning_takes_the_places_of_the_new_functions(rng, key):
    x, places = walks(rng, 64), np.arange(17)
    old, new = np.where(places == 3, np.nan, x), np.where(places == 9, np.nan, x)
    law = diffusion.fit(new, diffusion.fit(old).model).model
    np.testing.assert_array_equal(np.isnan(law.sample(key, 512)[0]), places == 9)


def test_places_that_a_set_lacks_do_not_count_in_its_judgement(rng):
    space, land = ux.spaces.Space(ux.Grid(17)), np.arange(17) > 12
    real, alike = 300 + rng.normal(size=(2, 500, 17))
    found = diffusion.judge(alike, np.where(land, np.nan, real), space)
    assert (found.mean_error < 0.15, abs(found.energy_distance) < 0.01) == (True, True)
    # Twice the deviation is four times the energy, whatever the coast adds.
    wide, real = (np.where(land, np.nan, u) for u in (2 * alike - 300, real))
    assert diffusion.judge(wide, real, space).spectrum_error > 2.5


def square(count, seed, grading=1):
    inside = np.random.default_rng(seed).random((count - 4, 2)) ** grading
    points = np.r_[[[0, 0], [0, 1], [1, 0], [1, 1]], inside]
    return ux.Geometry(points, Delaunay(points).simplices)


def planes(slopes, mesh):
    return (slopes @ mesh.points.T).astype("f4")


@pytest.mark.long
def test_a_law_on_meshes_of_one_region(rng, key):
    meshes, slopes = [square(40, 0, grading=2), square(36, 1)], rng.normal(size=(60, 2)) * [1, 3]
    own = [meshes[i % 2] for i in range(60)]
    values = [planes(slope, mesh) for slope, mesh in zip(slopes, own, strict=True)]
    law = diffusion.fit(ux.Pairs.of_meshes(own, values)).model
    assert law.sample(key, 512).shape == (512, 40)
    ends = law.sample(key, 512, onto=[[0.9, 0.0], [0.0, 0.9]])
    np.testing.assert_allclose(ends.std(axis=0), 0.9 * slopes.std(axis=0), rtol=0.15)
    # The variances of the modes add up to an integral, however the nodes crowd.
    weights = meshes[0].quadrature()
    variance = weights @ planes(slopes, meshes[0]).var(axis=0) / law.scaling.deviation[0] ** 2
    assert float(law.modes.variances.sum()) == pytest.approx(variance, rel=0.1)
    evidence = law.observe([2.0], [[0.5, 0.5]])
    coefficients = np.linalg.pinv(evidence.matrix) @ evidence.values
    assert law.function(coefficients, law.located([[0.5, 0.5]])) == pytest.approx(2, abs=1e-3)
    for where, message in (([[3.0, 3.0]], "outside"), (ux.Grid(80), "40 nodes")):
        with pytest.raises(ux.InputError, match=message):
            law.sample(key, onto=where)
    far = ux.Geometry(meshes[1].points + 2, meshes[1].cells)
    with pytest.raises(ux.InputError, match="another region"):
        diffusion.fit(ux.Pairs.of_meshes([*own[:-1], far], values))


@pytest.mark.long
def test_a_moving_mesh_is_an_input(rng, key):
    points = square(40, 0).points * rng.uniform(0.9, 1.1, (20, 1, 2))
    law = diffusion.fit(ux.Pairs.of_meshes(points, points[..., 0] + rng.random((20, 1)), 2)).model
    assert law.sample(key, 2, given=points[0]).shape == (2, 40)
    with pytest.raises(ux.InputError, match="the model's nodes"):
        law.sample(key, given=points[0, :30])


@pytest.mark.long
def test_meshes_on_the_command_line(run, rng):
    mesh, other, slopes = square(40, 0), square(36, 1), rng.normal(size=(60, 2))
    cells = Delaunay(mesh.points).simplices
    np.savez("a.npz", xy=mesh.points, cells=cells, u=planes(slopes, mesh), nu=slopes[:, 0])
    run("fit a.npz --generative --input u --points xy --cells cells --out m.uap")
    found = json.loads(run("evaluate m.uap a.npz --json"))
    assert (found["deviation_error"] < 0.15, found["spectrum_error"]) == (True, None)
    flat = np.c_[other.points, np.zeros(36)]
    meshio.write_points_cells("b.vtu", flat, {"triangle": Delaunay(other.points).simplices})
    run("sample m.uap --onto b.vtu --count 2 --out s.vtu")
    drawn = meshio.read("s.vtu").point_data["u_1"].ravel()
    np.testing.assert_allclose(drawn, other.points @ drawn[[2, 1]], atol=0.02)
    run("fit a.npz --conditional --input nu --target u --points xy --out c.uap")
    assert "(60, 2, 40)" in run("sample c.uap --given a.npz --count 2 --out s.npy")
    assert "90% intervals" in run("evaluate c.uap a.npz")


@pytest.mark.long
def test_the_only_fine_functions_are_not_held_out_as_a_group(rng, key):
    walks = rng.normal(size=(500, 17)).cumsum(axis=1).astype(np.float32)
    curves, sources = [*walks[:400, ::4], *walks[400:]], np.arange(500) // 400
    model = ux.diffusion.fit(curves, grid="closed", groups=sources, steps=1).model
    assert np.diff(model.sample(key, 256), 2).var() == pytest.approx(2, rel=0.25)
