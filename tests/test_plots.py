import dataclasses
import io
from xml.etree import ElementTree

import equinox as eqx
import jax
import numpy as np
import pytest
from matplotlib import rc_context

import uapjax as ux
from uapjax.models import AbstractNetwork, Operator
from uapjax.spaces import Space
from uapjax.training import Record, calibrate

NAME = r"cost $\oops{$ in $"


class Last(AbstractNetwork):
    """The last input channel; or, for numbers, the first few values."""

    outputs: int = eqx.field(static=True, default=1)

    def __call__(self, u, grid, onto):
        return u[..., -1:] if onto.ndim else u.ravel()[: self.outputs]


def model_of(data):
    return Operator.around(Last(data.codomain.channels), data)


def fields(rng, *shape):
    grid = ux.Grid(*shape, bounds=[(0, 2), (0, 1), (0, 1)][: len(shape)])
    x = np.sin(grid.points @ rng.normal(0, 3, (len(shape), 30))).astype("f4")
    x = np.moveaxis(x, -1, 0)
    return ux.Pairs(x, x + 0.2 * x**2, grid, names=(NAME, NAME))


def meshes(rng, ndim):
    nodes = [rng.random((200 + i, ndim), "f4") for i in range(30)]
    x = [np.c_[p, np.sin(p @ rng.normal(0, 3, ndim))] for p in nodes]
    return ux.Pairs.of_meshes(x, [u[:, -1] + 0.2 * u[:, -1] ** 2 for u in x], ndim)


def texts(figure):
    """All the text in the figure, as it is drawn."""
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg := io.StringIO(), format="svg")
    return "\n".join(ElementTree.fromstring(svg.getvalue()).itertext())


def test_curves_show_truth_prediction_and_error(rng):
    model = model_of(data := fields(rng, 24))
    figure = ux.plot.predictions(model, data[[4]])
    guess, (_, both, error) = model.predict(data.x)[4], figure.axes
    np.testing.assert_allclose(both.lines[0].get_xydata().T, [np.linspace(0, 2, 24), data.y[4]])
    np.testing.assert_allclose(both.lines[1].get_ydata(), guess)
    np.testing.assert_allclose(error.lines[0].get_ydata(), guess - data.y[4], atol=1e-6)
    assert f"target {NAME}" in texts(figure)
    assert figure._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize("shape", [(9, 6), (9, 6, 5)])
def test_fields_have_their_first_axis_across(shape, rng):
    data = fields(rng, *shape)
    truth = ux.plot.predictions(model_of(data), data, count=1).axes[1]
    shown = data.y[0] if len(shape) == 2 else data.y[0, :, :, 2]
    np.testing.assert_allclose(truth.collections[0].get_array(), shown.T)
    assert truth.get_xlim()[1] > 2 > truth.get_ylim()[1]
    assert ("x3 = 0.5" in truth.get_title()) == (len(shape) == 3)


def test_meshes_show_their_nodes_without_padding(rng):
    data = meshes(rng, 2)
    dots = ux.plot.predictions(model_of(data), data, count=1).axes[1].collections[0]
    np.testing.assert_allclose(dots.get_offsets(), data.x[0, :200, :2])
    np.testing.assert_allclose(dots.get_array(), data.y[0, :200])


def test_numbers_and_classes(rng):
    x = rng.normal(size=(40, 2)).astype("f4")
    data = ux.Pairs(x, 2 * x[:, 0], input_channels="last")
    points = ux.plot.predictions(model_of(data), data).axes[0].lines[-1].get_xydata()
    np.testing.assert_allclose(points.T, [data.y, data.y], atol=1e-5)
    data = ux.Pairs(x, np.where(x[:, 0] > 0.5, NAME, "other"), input_channels="last")
    guess = (model := model_of(data)).predict(x)
    figure, labels = ux.plot.predictions(model, data), (NAME, "other")
    counts = [[np.sum((data.words == t) & (guess == p)) for p in labels] for t in labels]
    np.testing.assert_array_equal(figure.axes[0].images[0].get_array(), counts)
    assert NAME in texts(figure)
    bars = ux.plot.outputs(model, x).axes[0].patches
    assert [bar.get_height() for bar in bars] == np.sum(counts, axis=0).tolist()


def test_outputs_need_no_truth(rng):
    model = model_of(data := fields(rng, 24))
    shown = ux.plot.outputs(model, data.x, count=1).axes[1].lines[0].get_ydata()
    np.testing.assert_allclose(shown, model.predict(data.x)[0])
    with pytest.raises(ux.InputError, match="from 0 to 0"):
        ux.plot.outputs(model, data.x, channel=1)


def test_bands_span_the_predicted_bounds(rng):
    model = calibrate(model_of(data := fields(rng, 24)), data)
    outline = ux.plot.bands(model, data.x, data.y).axes[0].collections[0].get_paths()[0].vertices
    lower, upper = model.predict_bands(data.x[:1])
    expected = lower.min(), upper.max()
    np.testing.assert_allclose((outline[:, 1].min(), outline[:, 1].max()), expected, rtol=1e-5)


def test_training_curves_and_orbits():
    history = [Record(1, 0.5, 1.0, 3.0, None), Record(2, 1.0, 2.0, 1.0, 2.0)]
    lines = ux.plot.training(history).axes[0].lines
    assert [line.get_xydata().tolist() for line in lines] == [[[1, 3], [2, 1]], [[2, 2]]]
    with pytest.raises(ux.InputError, match="closed-form"):
        ux.plot.training([])
    states = np.arange(6.0).reshape(3, 2)
    np.testing.assert_array_equal(ux.plot.orbits(states).axes[1].lines[0].get_xydata(), states)


def test_a_spectrum_peaks_at_its_wave(rng):
    space = Space(ux.Grid(32, layout="periodic"))
    u = rng.normal(size=(8, 1)) * np.sin(6 * np.pi * space.grid.axes[0].points)
    figure = ux.plot.spectra({NAME: u}, space)
    wavenumbers, energy = figure.axes[0].lines[0].get_data()
    assert wavenumbers[energy.argmax()] == pytest.approx(6 * np.pi)
    assert NAME in texts(figure)
    assert len(ux.plot.samples(u[:1], None, space).axes) == 5


@pytest.mark.parametrize("shape", [(8,), (8, 6)])
def test_rollout_errors_against_time(shape):
    space, decay = Space(ux.Grid(*shape)), 0.5 ** np.arange(1, 6)
    truth = np.einsum("t,s...->st...", decay, np.ones((2, *shape)))
    figure = ux.plot.rollout(1.1 * truth, truth, space, initial=np.ones((2, *shape)))
    errors = [line.get_ydata() for line in figure.axes[-1].lines]
    np.testing.assert_allclose(errors, [np.full(5, 0.1), 1 / decay - 1])
    panels = [axes for axes in ux.plot.rollout(truth, None, space).axes if axes.get_title()]
    assert len(panels) == (1 if len(shape) == 1 else 4)
    with pytest.raises(ux.InputError, match="truth has shape"):
        ux.plot.rollout(truth, truth[:, 1:], space)


def test_a_notebook_shows_summaries(heat):
    result = ux.fit(heat(20, 16), "linear")
    for thing in (result, result.model, heat(20, 16)):
        assert repr(thing) == str(thing)
    assert "trained parameters" in repr(jax.tree.map(lambda leaf: 0, result.model))


def test_a_report_shows_the_best_median_and_worst_validation_samples(heat, rng):
    data = heat(40)
    data = ux.Pairs(data.x, data.y + 0.1 * rng.normal(size=data.y.shape), "periodic")
    result = ux.fit(data, "linear")
    model, held_out = result.held_out
    assert ux.evaluate(model, held_out).rmse > ux.evaluate(result.model, held_out).rmse
    norms = [
        np.linalg.norm(u, axis=1) for u in (model.predict(held_out.x) - held_out.y, held_out.y)
    ]
    errors, figure = np.sort(norms[0] / norms[1]), ux.plot.report(result)
    labels = [axes.get_ylabel().split() for axes in figure.axes if "L2" in axes.get_ylabel()]
    expected = {"best": errors[0], "median": errors[4], "worst": errors[7]}
    assert {words[0]: float(words[-1]) for words in labels} == pytest.approx(expected, rel=0.01)
    (bar,) = figure.axes[-1].patches
    assert bar.get_width() == result.validation.by_quantity["y"].over_spread


def test_a_report_does_not_call_a_target_of_zeros_the_best(heat):
    result, data = ux.fit(heat(40), "linear"), heat(4, seed=1)
    data = ux.Pairs(data.x, data.y * np.float32([[0], [2], [4], [5]]), "periodic")
    result = dataclasses.replace(result, held_out=result.held_out._replace(data=data))
    labels = [axes.get_ylabel() for axes in ux.plot.report(result).axes]
    errors = [float(label.split()[-1]) for label in labels if "L2" in label]
    assert errors == pytest.approx([1 / 2, 3 / 4, 4 / 5], abs=0.01)
    figure = ux.plot.predictions(result.model, data, count=1)
    assert ux.plot.report(dataclasses.replace(result, candidates=()), figure) is figure
