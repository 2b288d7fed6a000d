import dataclasses
import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import uapjax as ux

from . import _options
from ._options import Data, Extrapolate, Float64, Key, Model, Plot, Reading

# A law is judged on about this many bytes of a larger file, and drawn from this many samples.
_MOST_JUDGED, _DRAWN = 2**28, 64
Scored = tuple[Any, Callable[[], Any]]


@_options.reads
def evaluate(
    model: Model,
    data: Data,
    input: Key = None,
    target: Key = None,
    training: Annotated[
        Path | None, Option(help="For a law: its training file, to look for copied samples.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    extrapolate: Extrapolate = False,
    plot: Plot = None,
    float64: Float64 = False,
    *,
    reading: Reading,
) -> None:
    """Measure a model's error on held-out data, at the data's resolution."""
    _options.use_float64(float64)
    _options.check_plot(plot, model, *ux.io.list_files([*data, *filter(None, [training])]))
    fitted: Any = _options.with_fill(_options.load(model), reading)
    operator = bool(isinstance(fitted, ux.models.Operator))
    paired = operator or getattr(fitted, "given_space", None)
    if not paired and target:
        raise ux.InputError(f"{model} was learned from one array, so it takes no targets.")
    if training and (paired or isinstance(fitted, ux.dynamics.Stepper)):
        raise ux.InputError("--training is for models from --generative; leave it out.")
    if isinstance(fitted, ux.diffusion.Diffusion):
        _options.refuse_meshes(reading, "This kind of model")
    pairs = lambda **more: _options.pairs(data, input=input, target=target, **reading, **more)
    if isinstance(fitted, ux.models.Operator):
        result, figure = _operator(fitted, pairs, extrapolate)
    elif paired:
        result, figure = _conditional(fitted, pairs, extrapolate)
    elif isinstance(fitted, ux.dynamics.Stepper):
        found = _options.trajectories(data, input, fitted, trajectories=True, **reading)
        result, figure = _stepper(fitted, found, extrapolate)
    else:
        real = _functions(data, input, fitted.space, reading)
        result, figure = _law(
            fitted, real, training and _functions(training, None, fitted.space, {})
        )
    print(json.dumps(dataclasses.asdict(result)) if as_json else result)
    _options.draw(plot, figure)


def _operator(
    model: "ux.models.Operator", pairs: Callable[..., "ux.Pairs"], extrapolate: bool
) -> Scored:
    data = pairs(like=model)
    errors = ux.evaluate(model, data, extrapolate=extrapolate)
    return errors, lambda: ux.plot.predictions(model, data.loaded())


def _conditional(law: Any, pairs: Callable[..., "ux.Pairs"], extrapolate: bool) -> Scored:
    import jax

    data, key = pairs(like=(law.given_space, law.space)).loaded(), jax.random.key(0)
    _options.require_usual(data.inputs[0][0], law.given_space)
    _options.require_usual(data.targets[0][0], law.space)
    result = ux.diffusion.evaluate(law, data, key=key, extrapolate=extrapolate)
    return result, lambda: conditional_figure(law, data)


def _law(law: Any, real: Any, training: Any) -> Scored:
    import jax

    result = ux.diffusion.evaluate(law, real, key=jax.random.key(0), training=training)
    return result, lambda: law_figure(law, real)


def _functions(
    data: Path | list[Path], key: str | None, space: "ux.spaces.Space", reading: Reading
) -> Any:
    found = ux.io.read_functions(data, key, like=space, **reading)
    _options.require_usual(found.space, space)
    return found.values[:: -(-found.values.nbytes // _MOST_JUDGED)]


def _stepper(model: Any, found: "ux.io.Functions", extrapolate: bool) -> Scored:
    grid = _options.own_grid(found.space, model.space)
    with ux.io.naming_files(found.ids):
        result = ux.dynamics.evaluate(
            model,
            found.values,
            found.parameters,
            grid=grid,
            geometry=found.geometry,
            lengths=found.lengths,
            extrapolate=extrapolate,
        )
    return result, lambda: rollout_figure(model, found)


def law_figure(law: Any, real: Any, given: Any = None) -> Any:
    import jax

    grid = law.space.holding(real.shape[1:]).grid
    drawn = law.sample(jax.random.key(0), _DRAWN, onto=grid, given=given, extrapolate=True)
    return ux.plot.samples(drawn, real, law.space)


def conditional_figure(law: Any, data: "ux.Pairs") -> Any:
    """Draws for the first input, above its target."""
    return law_figure(law, data.y[:1], data.x[0])


def rollout_figure(model: Any, found: "ux.io.Functions") -> Any:
    """The first few trajectories beside their rollouts."""
    x, given = found.values[:4], None if found.parameters is None else found.parameters[:4]
    end = None if found.lengths is None else found.lengths[:4].min()
    past, truth = x[:, : model.history], x[:, model.history : end]
    meshes = found.geometry[:4] if found.geometry else None
    where = {"geometry": meshes} if meshes else {"grid": found.space.grid}
    predicted = model.rollout(past, truth.shape[1], given, extrapolate=True, **where)
    first = meshes[0] if meshes else None
    return ux.plot.rollout(predicted, truth, found.space, initial=past[:, -1], geometry=first)
