"""The reported error is that of the saved model on new data: groups, refits and trained pairs."""

import dataclasses
import functools
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import pdist, squareform

import uapjax as ux
from benchmarks import public
from uapjax.models import Matern, TrainingPairs
from uapjax.training import calibrate, grouped, split_rows
from uapjax.training._closed_forms._regression import Regression
from uapjax.training._selection._contest import _standard_error
from uapjax.training._selection._spanning import spanning_tree

pytestmark = pytest.mark.filterwarnings("ignore:The model is")
WAVES = np.cos(np.pi * np.outer(range(12), np.linspace(0, 1, 32)))
SMALL = functools.partial(ux.models.fno, width=4, depth=2, modes=3)
SMALL_VECTORS = functools.partial(ux.models.pca_net, width=4, depth=1)
QUICK = {"steps": 2, "checkpoints": None}


def subjects(count, repeats, seed=0, noise=0.01):
    """Shuffled repeats of a few curves, their targets, and the subject of each."""
    rng = np.random.default_rng(seed)
    subject = rng.permutation(np.arange(count).repeat(repeats))
    c = rng.normal(size=(count, 12))[subject] + noise * rng.normal(size=(len(subject), 12))
    return c @ WAVES, np.sin(c @ WAVES / 4), subject


def frames(runs, length, seed=0, memory=0.99):
    """Curves that drift at random, as (runs, length, 32)."""
    rng = np.random.default_rng(seed)
    c = [rng.normal(size=(runs, 12))]
    for _ in range(length - 1):
        c.append(memory * c[-1] + (1 - memory**2) ** 0.5 * rng.normal(size=(runs, 12)))
    return np.stack(c, axis=1) @ WAVES


def same_partition(a, b):
    return len(set(a)) == len(set(b)) == len(set(zip(a, b, strict=True)))


@given(st.lists(st.integers(1, 9), min_size=2, max_size=30), st.floats(0, 1), st.integers(0, 99))
def test_a_split_keeps_every_group_whole(sizes, share, seed):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.repeat(np.arange(len(sizes)) * 7, sizes))
    count = int(np.clip(share * len(groups), 1, len(groups) - 1))
    staying, held = split_rows(groups, count, rng)
    assert sorted([*staying, *held]) == list(range(len(groups)))
    assert 0 < len(held) < len(groups)
    assert not set(groups[staying]) & set(groups[held])
    assert abs(len(held) - count) < max(sizes)


@pytest.mark.parametrize(("count", "features"), [(30, 40), (60, 4), (60, 25)])
@pytest.mark.parametrize("kind", ["linear", "kernel"])
def test_leaving_groups_out_equals_refitting(kind, count, features, rng):
    z, y = rng.normal(size=(count, features)), rng.normal(size=(count, 3))
    weights, groups = rng.uniform(0.5, 2, count), rng.geometric(0.25, count)
    if kind == "linear":
        regression, gram = Regression.linear(z, weights), z @ z.T
    else:
        kernel = Matern(2.5, 5.0)
        regression = Regression.kernel(z, z, kernel, weights)
        gram = kernel(squareform(pdist(z)) ** 2)

    def refitted(penalty):
        guess = np.empty_like(y)
        for out in (groups == g for g in set(groups)):
            among = gram[~out][:, ~out] + np.diag(penalty / weights[~out])
            guess[out] = gram[out][:, ~out] @ np.linalg.solve(among, y[~out])
        return guess

    regression = regression.grouped(groups)
    np.testing.assert_allclose(regression.left_out(y, 0.3), refitted(0.3), atol=1e-8)
    error, penalty = regression.tune(y)
    assert error == pytest.approx(weights @ np.sum((refitted(penalty) - y) ** 2, axis=1) / count)


def test_the_spanning_tree_is_minimal(rng):
    z = rng.normal(size=(200, 5))
    lengths = np.sort(minimum_spanning_tree(squareform(pdist(z))).data)
    np.testing.assert_allclose(spanning_tree(z, 1e-9).lengths, lengths)


@pytest.mark.parametrize(
    ("count", "repeats"), [(15, 20), (100, 2), (2000, 3), (10, 400), (20_000, 2)]
)
def test_near_duplicates_are_found(count, repeats):
    x, y, subject = subjects(count, repeats)
    data, notes = grouped(ux.Pairs(x, y))
    assert same_partition(data.groups, subject)
    assert f"{count} groups of near-duplicate inputs" in notes[0]


@given(st.integers(9, 1500), st.integers(1, 12), st.integers(0, 99))
def test_independent_samples_form_no_groups(count, rank, seed):
    c = np.random.default_rng(seed).normal(size=(count, rank))
    for x in (c, c @ WAVES[:rank]):
        assert grouped(ux.Pairs(x, c[:, 0]))[1] == []


def test_sweeps_categories_and_classes_are_not_groups(rng):
    slow, fast = (u.ravel() for u in np.meshgrid(range(12), range(80), indexing="ij"))
    kinds, (x, _, subject) = rng.integers(30, size=600), subjects(10, 30)
    for data in (
        ux.Pairs(np.c_[slow, fast], slow * fast, input_channels="last"),
        ux.Pairs(np.linspace(1, 2, 200)[:, None] * WAVES[3], np.arange(200)),
        ux.Pairs(np.eye(30)[kinds], rng.normal(size=600), input_channels="last"),
        ux.Pairs(np.c_[np.eye(30)[kinds], rng.random(600)], kinds, input_channels="last"),
        ux.Pairs(kinds % 10, rng.normal(size=600)),
        ux.Pairs(x, subject, codebook="labels"),
    ):
        assert grouped(data)[1] == []


@pytest.mark.parametrize("name", ["tecator", "adelaide", "darcy", "burgers", "holed_poisson"])
def test_public_data_keeps_its_split(name, public_data):
    assert grouped(ux.training.distinct(getattr(public, name)()[0]))[1] == []


@pytest.mark.long
@pytest.mark.parametrize("stated", [False, True])
def test_the_reported_error_is_that_on_new_subjects(stated):
    x, y, subject = subjects(40, 6, noise=0.15 if stated else 0.01)
    names = [f"subject {i}" for i in subject] if stated else None
    result = ux.fit(ux.Pairs(x, y, groups=names), "kernel")
    true = ux.evaluate(result.model, ux.Pairs(*subjects(300, 1, seed=1)[:2]))
    assert result.validation.rmse == pytest.approx(true.rmse, rel=0.3)
    assert "form 40 groups" in str(result)
    by_sample = ux.fit(ux.Pairs(x, y, groups=np.arange(len(x))), "kernel")
    assert by_sample.validation.rmse < true.rmse / 3


@pytest.mark.long
def test_neighbouring_frames_are_held_out_in_blocks():
    x = frames(1, 800, memory=0.93)[0]
    data = ux.Pairs(x, np.sin(x / 4))
    groups = grouped(data)[0].groups
    assert np.count_nonzero(np.diff(groups)) + 1 == len(set(groups)) >= 10
    result, new = ux.fit(data, "kernel"), subjects(300, 1, seed=1)[:2]
    true = ux.evaluate(result.model, ux.Pairs(*new)).rmse
    assert true / 2 < result.validation.rmse < true * 2


@pytest.mark.parametrize("shuffled", [False, True])
def test_the_steps_of_a_run_stay_together(shuffled, rng):
    u = rng.normal(size=(20, 11, 12)) @ WAVES if shuffled else frames(20, 11)
    order = rng.permutation(200) if shuffled else np.arange(200)
    x, y = (part.reshape(200, 32)[order] for part in (u[:, :-1], u[:, 1:]))
    assert same_partition(grouped(ux.Pairs(x, y))[0].groups, order // 10)


@pytest.mark.long
def test_symmetric_copies_are_not_samples():
    x, y, _ = subjects(50, 1)
    both = ux.Pairs(np.r_[x, x[:, ::-1]], np.r_[y, y[:, ::-1]])
    assert same_partition(grouped(both, symmetric=True)[0].groups, np.arange(100) % 50)
    result = ux.fit(ux.Pairs(x, y), "kernel", symmetries="flip:0")
    true = ux.evaluate(result.model, ux.Pairs(*subjects(300, 1, seed=1)[:2]))
    assert result.validation.samples == result.baseline.samples == 10
    assert true.rmse / 2 < result.validation.rmse < true.rmse * 2


def test_copies_do_not_shrink_a_standard_error(rng):
    values = rng.normal(size=12)
    expected = values.std(ddof=1) / np.sqrt(12)
    assert _standard_error(values.repeat(5), np.arange(60) // 5) == pytest.approx(expected)


def test_bands_cover_new_subjects():
    x, y, _ = subjects(400, 3)
    model, (new, truth, _) = (
        ux.fit(ux.Pairs(x, y), "linear", calibration=0.5).model,
        subjects(1000, 1, seed=1),
    )
    lower, upper = model.predict_bands(new, 0.9)
    assert 0.84 <= np.all((lower <= truth) & (truth <= upper), axis=1).mean() <= 0.96
    with pytest.raises(ux.InputError, match="these 60 form only 3 groups"):
        ux.fit(ux.Pairs(*subjects(15, 20)[:2]), "linear", calibration=0.2)


@pytest.mark.parametrize(
    ("groups", "message"),
    [([1, 2], "one label for each"), ([np.nan] * 20, "no group"), ([1] * 20, "one group")],
)
def test_bad_groups_are_refused(groups, message):
    with pytest.raises(ux.InputError, match=message):
        ux.fit(ux.Pairs(*subjects(20, 1)[:2], groups=groups), "linear")


def test_groups_from_files(run):
    x, y, subject = subjects(12, 4, noise=1)
    np.savez("named.npz", x=x, y=y, patient=subject)
    np.savez("ids.npz", x=x, y=y, id=subject)
    rows = [f"p{i},{a},{b}" for i, a, b in zip(subject, x[:, 0], y[:, 0], strict=True)]
    Path("table.csv").write_text("\n".join(["patient,a,b", *rows]))
    assert same_partition(ux.read("ids.npz").groups, subject)
    assert same_partition(ux.read("named.npz", group="patient", limit=30).groups, subject[:30])
    table = ux.read("table.csv", input="a", target="b", group="patient")
    assert same_partition(table.groups, subject)
    assert "form 12 groups" in run("fit named.npz --group patient --model linear --out m.uap")
    assert "groups" not in run("fit ids.npz --group none --model linear --out m.uap")
    assert "nobody" in run("fit named.npz --group nobody --out m.uap", status=1)


def test_a_column_of_groups_is_no_input(run):
    x, y, subject = subjects(12, 4, noise=1)
    table = pd.DataFrame({"a": x[:, 0], "subject": subject, "b": x[:, 9], "y": y[:, 0]})
    table.to_csv("subjects.csv", index=False)
    assert "add --group subject" in run("fit subjects.csv --out m.uap", status=1)
    assert same_partition(ux.read("subjects.csv", input="a..b", group="subject").groups, subject)
    table.rename(columns={"subject": "site"}).to_csv("sites.csv", index=False)
    line = "fit sites.csv --input a..b --group site --model linear --out m.uap"
    assert "form 12 groups" in run(line)
    data = ux.read("sites.csv", like=ux.load("m.uap"))
    np.testing.assert_allclose(data.x, x[:, [0, 9]])
    table.drop(columns="subject").to_csv("new.csv", index=False)
    assert "48 of them trained on" in run("evaluate m.uap new.csv")


@pytest.mark.usefixtures("run")
def test_groups_beside_targets_in_another_order(rng):
    (x, y, subject), order = subjects(12, 4, noise=1), rng.permutation(48)
    np.savez("x.npz", x=x, id=np.arange(48))
    np.savez("y.npz", y=y[order], id=order, patient=subject[order])
    assert same_partition(ux.read("x.npz", "y.npz", group="patient").groups, subject)


@pytest.mark.usefixtures("run")
def test_groups_across_many_files():
    x, y, _ = subjects(120, 1)
    Path("runs").mkdir()
    for i, rows in enumerate(np.arange(120).reshape(12, 10)):
        np.savez(f"runs/{i}.npz", x=x[rows], y=y[rows], site=f"s{i // 3}", patient=rows // 4)
    assert ux.read("runs").groups is None
    for group, size in (("file", 10), ("site", 30), ("patient", 4), ("none", 1)):
        assert same_partition(ux.read("runs", group=group).groups, np.arange(120) // size)
        found = ux.io.read_functions("runs", group=group, limit=55)
        assert same_partition(found.groups, np.arange(55) // size)
    np.savez("runs/12.npz", x=x[:10], y=y[:10])
    with pytest.raises(ux.InputError, match=r"12\.npz has no 'site', which --group"):
        ux.read("runs", group="site")


@pytest.mark.long
def test_stretches_of_different_lengths_stay_together():
    u = frames(10, 13)
    padded = np.pad(u[:, :5], [(0, 0), (0, 4), (0, 0)], constant_values=np.nan)
    x, lengths = np.concatenate([padded, u[:, 4:]]), np.repeat([5, 9], 10)
    assert "form 10 " in str(ux.dynamics.fit(x, SMALL, lengths=lengths, **QUICK))


@pytest.mark.long
def test_trajectories_and_laws_keep_groups_whole():
    u = frames(10, 13)
    windows = np.concatenate([u[:, start : start + 4] for start in (0, 3, 6, 9)])
    assert "form 10 " in str(ux.dynamics.fit(windows, SMALL, **QUICK))
    assert "form 5 groups" in str(ux.dynamics.fit(u, SMALL, groups=np.arange(10) // 2, **QUICK))
    assert "neighbouring frames" in str(ux.diffusion.fit(frames(1, 300)[0], SMALL, **QUICK))
    assert grouped(ux.Pairs(*subjects(10, 30)[:2]), repeats=False)[1] == []


@pytest.mark.parametrize("row", [2, 3, 4, 5])
def test_the_reported_error_is_that_of_the_saved_model(row):
    def curves(count, seed):
        x = np.random.default_rng(seed).normal(size=(count, 4)) @ WAVES[:4]
        return x, np.tanh(x).cumsum(axis=1) / 32

    x, y = curves(200, 0)
    y[row, 7] = -9999
    result = ux.fit(ux.Pairs(x, y, "closed", fill=False, scale="linear"), "kernel")
    true = ux.evaluate(result.model, ux.Pairs(*curves(100, 1))).relative_l2
    assert true < 2 * result.validation.relative_l2
    assert [c.errors for c in result.candidates] == [result.validation]


def test_a_refit_that_is_worse_is_dropped(rng):
    x = rng.normal(size=(60, 3))
    data = lambda y: ux.Pairs(x, y, input_channels="last", target_channels="last", scale="linear")
    y = x + 0.01 * rng.normal(size=x.shape) + 5
    held_out = ux.fit(data(y), SMALL_VECTORS, **QUICK).model
    spoiled = next(i for i in range(60) if not ux.evaluate(held_out, data(y)[[i]]).trained_on)
    y[spoiled] += 1000
    result = ux.fit(data(y), "linear")
    assert "refit was worse" in str(result)
    np.testing.assert_allclose(result.model.predict(x), x + 5, atol=0.05)


def test_targets_of_like_size_are_not_biased_low(rng):
    x = rng.normal(size=(2000, 4)) @ WAVES[:4]
    y = np.ones((2000, 8)) * rng.uniform(0.75, 1.25, (2000, 1))
    assert ux.training.linear_operator(ux.Pairs(x, y)).predict(x).mean() == pytest.approx(1, 0.01)


def test_training_pairs_are_recognised(tmp_path):
    x, y, _ = subjects(100, 1)
    data = ux.Pairs(x, y)
    ux.save(tmp_path / "m.uap", ux.fit(data[:60], "linear").model)
    model = ux.load(tmp_path / "m.uap")
    errors = ux.evaluate(model, ux.Pairs(x.astype(np.float32), y.astype(np.float32))[50:])
    assert errors.trained_on == 10
    assert "10 of them trained on" in str(errors)
    assert "trained on" not in str(ux.evaluate(model, data[60:]))
    mixed, clean = (calibrate(model, data[first:]).predict_bands(x[:3]) for first in (30, 60))
    np.testing.assert_array_equal(mixed, clean)
    with pytest.raises(ux.InputError, match="trained on 60 of these 60 pairs"):
        calibrate(model, data[:60])
    jax.grad(lambda model: model(x[0]).sum())(model)


@pytest.mark.long
def test_validation_pairs_are_not_trained_on():
    data = ux.Pairs(*subjects(80, 1)[:2])
    overlapping, apart = (ux.fit(own, "kernel", validation=data[60:]) for own in (data, data[:60]))
    assert overlapping.validation == apart.validation == ux.evaluate(apart.model, data[60:])
    with pytest.raises(ux.InputError, match="Every training pair"):
        ux.fit(data, "kernel", validation=data)
    start = ux.fit(data[:60], SMALL_VECTORS, **QUICK).model
    assert ux.fit(data, start, key=jax.random.key(5), **QUICK).validation.trained_on == 0
    assert 20 <= ux.fit(data[:9], start, validation=data[9:], **QUICK).validation.samples <= 32


def test_validation_pairs_share_no_subject_with_training():
    x, y, subject = subjects(15, 20)
    data, first = ux.Pairs(x, y), np.arange(300) < 60
    with pytest.raises(ux.InputError, match="near-duplicates of `validation` inputs"):
        ux.fit(data[~first], "linear", validation=data[first])
    held = first & (subject < 3)
    result = ux.fit(data[~held], "linear", validation=data[held])
    assert f"left out {60 - held.sum()} near-duplicates" in str(result)
    apart = ux.Pairs(x, y, groups=np.arange(300))
    assert "left out" not in str(ux.fit(apart[~first], "linear", validation=apart[first]))


def test_a_large_training_set_is_remembered_in_bounded_space(rng):
    hashes = rng.integers(0, 2**64, 60_000, np.uint64)
    seen = TrainingPairs.of(hashes[20_000:40_000], TrainingPairs.of(hashes[:20_000]))
    assert seen.halves.shape == (4096, 2)
    assert seen.count(hashes[40_000:]) == 0
    assert seen.count(hashes[30_000:50_000]) == pytest.approx(10_000, rel=0.1)
    x = rng.normal(size=9000)
    model = ux.training.linear_operator(ux.Pairs(x, 2 * x))
    with pytest.raises(ux.InputError, match="trained on about"):
        calibrate(model, ux.Pairs(x[:500], 2 * x[:500]))
    assert dataclasses.replace(model, trained_on=None)(1.0) == model(1.0)


@pytest.mark.parametrize("stacked", [False, True])
@pytest.mark.parametrize(("fields", "groups"), [(40, 40), (8, 240), (240, 240)])
def test_a_field_under_several_loads_is_one_subject(rng, stacked, fields, groups):
    a = rng.normal(size=(fields, 16)).cumsum(axis=1)[rng.permutation(240) % fields]
    load = rng.permutation(np.tile(np.linspace(1, 2, 30), 8)) + (fields == 8) * rng.random(240)
    x = np.stack(np.broadcast_arrays(a, load[:, None]), -1) if stacked else {"a": a, "load": load}
    options = {"input_channels": "last"} if stacked else {}
    found = grouped(ux.Pairs(x, rng.normal(size=240), **options))[0]
    assert len(np.unique(found.groups)) == groups
