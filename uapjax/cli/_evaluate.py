import dataclasses
import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import uapjax as ux

from . import _conditions, _options
from ._conditions import Evaluations
from ._options import Data, Extrapolate, Float64, Key, Model, Plot, Reading

# A law is judged on about this many bytes of a larger file, and drawn from this many samples.
_MOST_JUDGED, _DRAWN = 2**28, 64
_MOST_STEPS_DRAWN = 200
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
    evaluations: Evaluations = None,
    rollout: Annotated[
        int | None,
        Option(min=1, help="For a trajectory model: the steps to score; by default, all."),
    ] = None,
    every: Annotated[
        int | None, Option(min=1, help="With --rollout, start again every so many frames.")
    ] = None,
    members: Annotated[
        int | None, Option(min=2, help="The size of its ensembles; by default, as in the fit.")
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
    is_stepper = bool(isinstance(fitted, ux.dynamics.Stepper))
    if training and (paired or getattr(fitted, "region", None) or is_stepper):
        raise ux.InputError("--training is for models from --generative on a grid; leave it out.")
    stepping = {"steps": rollout, "every": every, "members": members}
    if any(stepping.values()) and not is_stepper:
        raise ux.InputError("--rollout, --every and --members are for trajectory models.")
    if isinstance(fitted, ux.diffusion.Diffusion):
        if fitted.region is None:
            _options.refuse_meshes(reading, "A law on a grid")
    elif evaluations is not None:
        raise ux.InputError("--evaluations is for generative models; leave it out.")
    pairs = lambda **more: _options.pairs(data, input=input, target=target, **reading, **more)
    if isinstance(fitted, ux.models.Operator):
        result, figure = _operator(fitted, pairs, extrapolate)
    elif getattr(fitted, "region", None):
        labels = _conditions.classes(data, fitted.classes, reading) or None
        keys = {"input": input, "target": target} if paired else {"target": input}
        held_out = _options.pairs(data, like=_conditions.sides_in_files(fitted), **keys, **reading)
        result, figure = _conditional(fitted, held_out, labels, evaluations, extrapolate)
    elif paired:
        labels = _conditions.classes(data, fitted.classes, reading) or None
        if (side := fitted.inputs.without_classes) is None:
            real = ux.io.read_functions(data, input or target, like=fitted.space, **reading)
            _options.require_usual(real.space, fitted.space)
            held_out = real.values
        else:
            held_out = pairs(like=(side, fitted.space), embedding=fitted.embedding)
        result, figure = _conditional(fitted, held_out, labels, evaluations, extrapolate)
    elif isinstance(fitted, ux.dynamics.Stepper):
        found = _options.trajectories(data, input, fitted, trajectories=True, **reading)
        result, figure = _stepper(fitted, found, extrapolate=extrapolate, **stepping)
    else:
        real = _functions(data, input, fitted.space, reading)
        copied = training and _functions(training, None, fitted.space, {})
        result, figure = _law(fitted, real, copied, evaluations)
    print(json.dumps(dataclasses.asdict(result)) if as_json else result)
    _options.draw(plot, figure)


def _operator(
    model: "ux.models.Operator", pairs: Callable[..., "ux.Pairs"], extrapolate: bool
) -> Scored:
    data = pairs(like=model)
    errors = ux.evaluate(model, data, extrapolate=extrapolate)
    return errors, lambda: ux.plot.predictions(model, data.loaded())


def _conditional(
    law: Any, data: Any, classes: Any, evaluations: int | None, extrapolate: bool
) -> Scored:
    import jax

    if isinstance(data, ux.Pairs) and law.region is None:
        known = *law.inputs.without_classes.factors, law.space
        for (found, _), space in zip(data.inputs + data.targets, known, strict=True):
            _options.require_usual(found, space)
    options = {"classes": classes, "evaluations": evaluations, "extrapolate": extrapolate}
    result = ux.diffusion.evaluate(law, data, key=jax.random.key(0), **options)
    return result, lambda: conditional_figure(law, data, classes)


def _law(law: Any, real: Any, training: Any, evaluations: int | None) -> Scored:
    import jax

    options = {"training": training, "evaluations": evaluations}
    result = ux.diffusion.evaluate(law, real, key=jax.random.key(0), **options)
    return result, lambda: law_figure(law, real)


def _functions(
    data: Path | list[Path], key: str | None, space: "ux.spaces.Space", reading: Reading
) -> Any:
    found = ux.io.read_functions(data, key, like=space, **reading)
    _options.require_usual(found.space, space)
    return found.values[:: -(-found.values.nbytes // _MOST_JUDGED)]


def _stepper(model: Any, found: "ux.io.Functions", **options: Any) -> Scored:
    grid = _options.own_grid(found.space, model.space)
    with ux.io.naming_files(found.ids):
        result = ux.dynamics.evaluate(
            model,
            found.values,
            found.parameters,
            forcing=found.forcing,
            times=None if found.times is None else found.times[:, : found.values.shape[1]],
            grid=grid,
            geometry=found.geometry,
            lengths=found.lengths,
            **options,
        )
    return result, lambda: rollout_figure(model, found, len(result.by_step))


def law_figure(law: Any, real: Any, given: Any = None) -> Any:
    import jax

    grid = law.space.holding(real.shape[1:]).grid
    drawn = law.sample(jax.random.key(0), _DRAWN, onto=grid, given=given, extrapolate=True)
    return ux.plot.samples(drawn, real, law.space)


def conditional_figure(law: Any, data: Any, classes: Any = None) -> Any:
    """Draws for the first input, above its target. With classes alone, `data` is an array."""
    is_paired = isinstance(data, ux.Pairs)
    if law.region is not None:
        data, is_paired = law.region.pairs(data[:64], thin=False)
        data = data if is_paired else data.y
    if law.given_space is None:
        return law_figure(law, data)
    first = [x[0] for _, x in data.inputs] if is_paired else []
    first += [classes[name][0] for name in law.classes]
    encoded = dataclasses.replace(law, embedding=None)  # pairs hold an embedding's coordinates
    return law_figure(encoded, (data.y if is_paired else data)[:1], law.given_space.give(first))


def rollout_figure(model: Any, found: "ux.io.Functions", steps: int = _MOST_STEPS_DRAWN) -> Any:
    """The first few trajectories that are long enough, beside their rollouts."""
    import numpy as np

    (count, frames), history = found.values.shape[:2], model.history
    lengths = np.full(count, frames) if found.lengths is None else found.lengths
    some = np.flatnonzero(lengths > history)[:4]
    x, end = found.values[some], min(history + steps, int(lengths[some].min()))
    past, truth = x[:, :history], x[:, history:end]
    known = _options.known_of(found, some, end, found.space.grid)
    times = None if found.times is None else found.times[some]
    predicted = model.rollout(past, truth.shape[1], times=times, extrapolate=True, **known)
    first = found.geometry[some[0]] if found.geometry else None
    return ux.plot.rollout(predicted, truth, found.space, initial=past[:, -1], geometry=first)
