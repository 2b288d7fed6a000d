import dataclasses
from collections.abc import Mapping

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from .._errors import InputError, require_kind
from .._host import as_numbers, rows_of, spread
from .._random import require_key
from .._types import Indexed
from ..models import Given, Novelty
from ..spaces import Pairs, Product, Space
from ..training import Errors, QuantityErrors
from . import _sampling
from ._calibration import DRAWS, Calibration, lines, pooled, scores_of
from ._given import Labels, as_grid, check_kinds, fields_of, named
from ._judging import Judgement, judge
from ._model import Diffusion
from ._region import on_meshes

_SAMPLES = 1000
# The inputs that are scored take this many evaluations for one draw each.
_EVALUATIONS = 3200
# Their number is clipped to these limits.
_FEWEST_INPUTS, _MOST_INPUTS = 100, 1000
# Draws are scored in groups of about this many values.
_GROUP_VALUES = 2**23


@dataclasses.dataclass(frozen=True)
class Forecasts:
    """How well a conditional model forecasts held-out targets."""

    samples: int
    crps: float
    relative_l2: float | None
    """The relative L² error of the mean of the draws."""
    by_quantity: Mapping[str, QuantityErrors] = dataclasses.field(default_factory=dict)
    """The errors of the mean of the draws, beside those of predicting the mean target."""
    unusual: int = 0
    """How many inputs are unlike those that the model was trained on."""
    calibration: Mapping[str, Calibration] = dataclasses.field(default_factory=dict)

    def __str__(self) -> str:
        error = "undefined" if self.relative_l2 is None else f"{self.relative_l2:.4g}"
        text = f"CRPS {self.crps:.4g}, relative L2 of the mean {error}, on {self.samples} samples"
        text += f", {self.unusual} with unusual inputs" if self.unusual else ""
        errors = [f"  {name}: {own}" for name, own in self.by_quantity.items()]
        return "\n".join([text, *errors, *lines(self.calibration)])


def evaluate(
    model: Diffusion,
    data: Pairs | Indexed,
    *,
    key: PRNGKeyArray,
    classes: Labels | None = None,
    training: Indexed | None = None,
    evaluations: int | None = None,
    extrapolate: bool = False,
) -> Judgement | Forecasts:
    """Compare 1,000 samples with an array of held-out functions, at their resolution.

    A conditional model takes `Pairs` and any `classes`, as `fit` did, and is scored on the grids of
    those pairs. It draws 32 samples for each of up to 1,000 inputs, or for fewer inputs if a sample
    takes many `evaluations`. Inputs that `sample` would refuse are refused here too, unless
    `extrapolate` is set.
    """
    require_kind("model", model, Diffusion, "a `Diffusion`, from `ux.diffusion.fit`")
    require_key(key)
    model = model.without_stale_jumps()
    if isinstance(data, Pairs) and model.region is not None and on_meshes(data):
        data, has_inputs = model.region.pairs(data, thin=False)
        data = data if has_inputs else data.y
    if isinstance(data, Pairs) or classes is not None:
        return _forecasts(model, data, named(classes), key, evaluations, extrapolate)
    real = as_numbers(data, model.space.name)
    grid = model.space.holding(real.shape[1:]).grid
    drawn = model.sample(key, _SAMPLES, onto=grid, evaluations=evaluations)
    return judge(drawn, real, model.space, training, weights=_node_weights(model))


def _node_weights(model: Diffusion) -> np.ndarray | None:
    return None if model.modes.nodes is None else np.asarray(model.modes.nodes.weights)


def _forecasts(
    model: Diffusion,
    data: Pairs | Indexed,
    classes: Mapping[str, Indexed],
    key: PRNGKeyArray,
    evaluations: int | None,
    extrapolate: bool,
) -> Forecasts:
    if isinstance(data, Pairs):
        data = _conformed(model, data)
        y = data.y
        space = model.space.on(as_grid(data.codomain.factors[0].grid))
    else:
        y = as_numbers(data, model.space.name)
        space = model.space.holding(y.shape[1:])
    request = _sampling.Request.of(model, DRAWS, space.grid, None, evaluations, None)
    cost = evaluations or model.default_evaluations
    most = np.clip(_EVALUATIONS // cost, _FEWEST_INPUTS, _MOST_INPUTS)
    chosen = spread(len(y), int(most))
    given = _inputs(model, data, classes, chosen)
    unusual = int(Novelty.of(given).check(extrapolate).unusual.sum())
    fields, y = fields_of(given), y[chosen]
    means, scores = [], []
    weights = _node_weights(model)
    weights = space.grid.weights if weights is None else weights
    size = max(1, _GROUP_VALUES // (DRAWS * y[0].size))
    for start in range(0, len(y), size):
        rows, own_key = slice(start, start + size), jax.random.fold_in(key, start)
        draws = _sampling.for_fields(model, own_key, rows_of(fields, rows), request)
        means.append(draws.mean(axis=1))
        scores.append(scores_of(draws, y[rows], space, weights))
    errors, totals = Errors.of(np.concatenate(means), y, space), pooled(scores)
    crps = np.average(
        [s.crps for s in totals.values()], weights=[s.weight for s in totals.values()]
    )
    calibration = {name: Calibration.of(own, len(y)) for name, own in totals.items()}
    return Forecasts(
        len(y), float(crps), errors.relative_l2, errors.by_quantity, unusual, calibration
    )


def _conformed(model: Diffusion, data: Pairs) -> Pairs:
    """The pairs in the model's spaces, on their own grids. A model of classes ignores inputs."""
    side = model.inputs.without_classes or data.domain
    if isinstance(side, Space) and isinstance(data.domain, Product):
        side = Product((side,))
    return data.conformed(side, model.space)


def _inputs(
    model: Diffusion, data: Pairs | Indexed, classes: Mapping[str, Indexed], rows: np.ndarray
) -> list[Given]:
    """These rows of the inputs and of their classes, checked."""
    check_kinds(model.classes, classes)
    for name, labels in classes.items():
        if len(labels) != len(data):
            raise InputError(f"{name!r} has {len(labels)} labels for {len(data)} samples.")
    inputs = dataclasses.replace(model.inputs, embedding=None)  # pairs hold the coordinates
    arrays, grids = [], {}
    if inputs.without_classes is not None:
        require_kind("data", data, Pairs, "`ux.Pairs(x, y)`, for a conditional model")
        assert isinstance(data, Pairs)
        arrays = [samples[rows] for _, samples in data.inputs]
        grids = {space.name: space.grid for space in data.domain.factors}
    arrays += [np.asarray(classes[space.name])[rows] for space in inputs.class_spaces]
    return inputs.checked(inputs.side.give(arrays), grids)
