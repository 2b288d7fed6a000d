"""The line that `inspect` prints runs and means what the file means; in doubt there is none."""

import re

import numpy as np
import pytest

import uapjax as ux

pytestmark = pytest.mark.filterwarnings("ignore:The model")  # these fields are noise

X, Y, T = np.linspace(-1, 1, 16), np.linspace(0, 3, 10) ** 2, np.arange(7) / 4
MESH = dict(zip("xy", np.meshgrid(X, np.arange(10), indexing="ij"), strict=True))


def save(arrays):
    """A shape stands for a smooth random field."""
    rng = np.random.default_rng(0)
    made = lambda own: rng.normal(size=own).cumsum(axis=-1) if isinstance(own, tuple) else own
    np.savez("a.npz", **(arrays := {name: made(own) for name, own in arrays.items()}))
    return arrays


def line_in(printed):
    return (found := re.search("try: uapjax (.*)", printed)) and found[1]


def assert_axes(space, expected):
    assert len(space.grid.axes) == len(expected)
    for axis, points in zip(space.grid.axes, expected, strict=True):
        np.testing.assert_allclose(axis.points, points, atol=1e-6)


@pytest.mark.parametrize(
    ("arrays", "answer", "inputs", "targets"),
    [
        ({"a": (16, 16, 16), "u": (16, 16, 16), "x": X, "y": 2 * X}, "", [X, 2 * X], [X, 2 * X]),
        ({"a": (20, 16), "u": (20, 16, 7), "x": X, "t": T}, "", [X], [T, X]),
        ({"a": (20, 16), "u": (20, 7, 16), "x": X[:, None], "t": T[None]}, "", [X], [T, X]),
        ({"f": (20, 16), "u": (20, 16, 10), "x": X, "y": Y}, "", [X], [X, Y]),
        ({"f": (20, 16), "u": (20, 10), "sensors": X, "places": Y}, "", [X], [Y]),
        ({"a": (16, 20), "u": (16, 20), "x": X}, "", [X], [X]),
        ({"a": (20, 16, 10, 2), "u": (20, 16, 10), "x": X, "y": Y}, "", [X, Y], [X, Y]),
        ({"x": (20, 10), "y": (20,), "wavelength": Y}, "", [Y], []),
        ({"u": (20, 16), "u0": (20, 16), "grid": X}, "", [X], [X]),
        (
            {"a": (20, 16), "u": (20, 16, 16), "x": X, "t": X + 1},
            "--coordinates x,t",
            [X],
            [X + 1, X],
        ),
        ({"p": (20, 16), "k": (20, 10), "x": X, "y": Y}, "--input k --target p", [Y], [X]),
    ],
)
def test_each_array_gets_the_coordinates_of_its_own_axes(arrays, answer, inputs, targets, run):
    save(arrays)
    if answer:
        assert line_in(run("inspect a.npz")) is None
    run(line_in(run(f"inspect a.npz {answer}")) + " --model linear")
    model = ux.load("model.uap")
    assert_axes(model.domain, inputs)
    assert_axes(model.codomain, targets)
    again = ux.read("a.npz", like=model)
    assert_axes(again.domain, inputs)


@pytest.mark.parametrize(
    ("arrays", "answer", "to_frames"),
    [
        ({"field": (16, 7), "x": X[:, None], "t": T[:, None]}, "", lambda u: u.T[None]),
        ({"field": (7, 16), "t": T}, "", lambda u: u[None]),
        ({"field": (5, 7, 16), "x": X, "t": T}, "", lambda u: u),
        ({"field": (5, 16, 7), "x": X, "t": T}, "", lambda u: u.swapaxes(1, 2)),
        ({"field": (7, 7), "x": T**2, "t": T}, "--coordinates x,t", lambda u: u.T[None]),
    ],
)
def test_a_field_with_times_is_trajectories(arrays, answer, to_frames, run, monkeypatch):
    class Reached(BaseException):
        pass

    def fit(frames, **options):
        raise Reached(frames)

    field = save(arrays)["field"]
    if answer:
        assert line_in(run("inspect a.npz")) is None
    monkeypatch.setattr(ux.dynamics, "fit", fit)
    with pytest.raises(Reached) as reached:
        run(line_in(run(f"inspect a.npz {answer}")))
    np.testing.assert_array_equal(reached.value.args[0][:], to_frames(field))


@pytest.mark.parametrize(
    ("arrays", "options"),
    [
        ({"a": (20, 16, 10), "u": (20, 16, 10), **MESH}, "--input a --target u"),
        ({"heat": (20, 16, 10), **MESH}, "--input heat --generative"),
        ({"x": X, "y": (20, 16)}, "--input y --generative --coordinates x"),
        ({"x": np.arange(20.0), "y": (20, 16), "mean": (16,)}, None),
    ],
)
def test_coordinates_are_never_a_training_pair(arrays, options, run):
    save(arrays)
    assert line_in(run("inspect a.npz")) == (options and f"fit a.npz {options} --out model.uap")


def test_fit_refuses_the_arrays_of_a_meshgrid_as_its_default_pair(run):
    save({"heat": (20, 16, 10), **MESH})
    assert "coordinates of other arrays" in run("fit a.npz --out m.uap", 1)


@pytest.mark.parametrize(
    ("arrays", "question"),
    [
        ({"pressure": (20, 16), "permeability": (20, 16)}, "--input and --target"),
        ({"train": (20, 16), "test": (9, 16)}, "--input and --target"),
        ({"spectra": (20, 16), "fat": (20,)}, "--input and --target"),
        ({"t": T, "z": T}, "--input and --target"),
        ({"names": np.array(["a", "b"])}, "--input and --target"),
        ({"f": (20, 16), "u": (20, 16, 16), "x": X, "y": 2 * X}, "Which axes"),
        ({"f": (20, 16), "u": (20, 10), "y": Y}, "Only some axes"),
        ({"a": (16, 10), "u": (16, 10), "x": X, "y": Y}, "which one counts samples"),
        ({"x": (30, 16), "y": (20, 16)}, "30 inputs but 20 targets"),
        ({"x": (30, 16), "y": (20, 12)}, "would refuse"),
        ({"heat": (2, 16)}, "needs 4 or more"),
        ({"x": (9, 8, 8), "y": np.where(np.arange(576).reshape(9, 8, 8), 1.0, np.inf)}, "refuse"),
        ({"heat": (20, 16, 10), "y": np.tile(Y, (16, 1))}, "uneven"),
    ],
)
def test_in_doubt_it_asks_and_suggests_nothing(arrays, question, run):
    save(arrays)
    assert question in (printed := run("inspect a.npz")) and "try:" not in printed


def test_a_number_that_is_named_as_an_input_is_suggested_as_one(run, rng):
    fields = {name: rng.random((9, 6, 5)) for name in ("input_source", "output_heat")}
    np.savez("a.npz", input_kappa=rng.random(9), **fields)
    assert "--input input_source,input_kappa --target output_heat" in run("inspect a.npz")
