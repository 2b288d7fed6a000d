import dataclasses
import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Option

import uapjax as ux

from . import _conditions, _figures, _model_files, _options, _reading
from ._options import Data, Evaluations, Extrapolate, Float64, Key, Model, Plot
from ._reading import Reading

# A generative model is judged on about this many bytes of a larger file.
_MOST_JUDGED = 2**28


class _Source(NamedTuple):
    """The held-out data: its files, the names of its arrays, and how to read them."""

    paths: list[Path]
    input: str | None
    target: str | None
    reading: Reading

    def pairs(self, **options: Any) -> "ux.Pairs":
        return _reading.pairs(
            self.paths, input=self.input, target=self.target, **self.reading, **options
        )


class _Scored(NamedTuple):
    errors: Any
    figure: Callable[[], Any]


@_reading.reads
def evaluate(
    model: Model,
    data: Data,
    input: Key = None,
    target: Key = None,
    training: Annotated[
        Path | None,
        Option(help="For a generative model: its training file, to look for copied samples."),
    ] = None,
    evaluations: Evaluations = None,
    rollout: Annotated[
        int | None,
        Option(min=1, help="For a trajectory model: how many steps to score. By default, all."),
    ] = None,
    every: Annotated[
        int | None, Option(min=1, help="With --rollout: start a rollout at every Nth frame.")
    ] = None,
    members: Annotated[
        int | None,
        Option(
            min=2, help="The size of a trajectory model's ensembles. By default, as in the fit."
        ),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    extrapolate: Extrapolate = False,
    plot: Plot = None,
    float64: Float64 = False,
    devices: _options.Devices = None,
    *,
    reading: Reading,
) -> None:
    """Measure a model's error on held-out data, at the data's resolution."""
    _options.use_float64(float64)
    _figures.check_plot(plot, model, *ux.io.list_files([*data, training] if training else data))
    fitted = _model_files.with_fill(_model_files.load(model), reading.get("fill"))
    is_operator = isinstance(fitted, ux.models.Operator)
    is_stepper = isinstance(fitted, ux.dynamics.Stepper)
    is_generative = isinstance(fitted, ux.diffusion.Diffusion)
    is_conditional = is_generative and fitted.given_space is not None
    is_unconditional_on_grid = is_generative and not is_conditional and fitted.region is None

    if target and not (is_operator or is_conditional):
        raise ux.InputError(f"{model} was learned from one array, so it takes no targets.")
    if training and not is_unconditional_on_grid:
        raise ux.InputError("--training is for models from --generative on a grid; leave it out.")
    if (rollout or every or members) and not is_stepper:
        raise ux.InputError("--rollout, --every and --members are for trajectory models.")
    if evaluations is not None and not is_generative:
        raise ux.InputError("--evaluations is for generative models; leave it out.")
    if is_generative and fitted.region is None:
        _reading.refuse_meshes(reading, "A generative model on a grid")

    source = _Source(data, input, target, reading)
    if is_operator:
        errors, figure = _operator(fitted, source, extrapolate)
    elif is_stepper:
        errors, figure = _stepper(
            fitted, source, steps=rollout, every=every, members=members, extrapolate=extrapolate
        )
    elif is_unconditional_on_grid:
        errors, figure = _unconditional(fitted, source, training, evaluations)
    else:
        errors, figure = _conditional(fitted, source, evaluations, extrapolate)
    print(json.dumps(dataclasses.asdict(errors)) if as_json else errors)
    _figures.draw(plot, figure)


def _operator(model: Any, source: _Source, extrapolate: bool) -> _Scored:
    data = source.pairs(like=model)
    errors = ux.evaluate(model, data, extrapolate=extrapolate)
    return _Scored(errors, lambda: ux.plot.predictions(model, data.loaded()))


def _stepper(model: Any, source: _Source, **options: Any) -> _Scored:
    found = _reading.trajectories(
        source.paths, source.input, model, trajectories=True, **source.reading
    )
    with ux.io.naming_files(found.ids):
        errors = ux.dynamics.evaluate(
            model,
            found.values,
            found.parameters,
            forcing=found.forcing,
            times=None if found.times is None else found.times[:, : found.values.shape[1]],
            grid=_reading.own_grid(found.space, model.space),
            geometry=found.geometry,
            lengths=found.lengths,
            **options,
        )
    return _Scored(errors, lambda: _figures.rollouts(model, found, len(errors.by_step)))


def _unconditional(
    model: Any, source: _Source, training: Path | None, evaluations: int | None
) -> _Scored:
    import jax

    real = _thinned(_functions(model, source.paths, source.input, source.reading))
    trained_on = None if training is None else _thinned(_functions(model, [training], None, {}))
    errors = ux.diffusion.evaluate(
        model, real, key=jax.random.key(0), training=trained_on, evaluations=evaluations
    )
    return _Scored(errors, lambda: _figures.samples(model, real))


def _conditional(
    model: Any, source: _Source, evaluations: int | None, extrapolate: bool
) -> _Scored:
    """For a generative model that is given inputs or classes, or that lies on a mesh."""
    import jax

    classes = _reading.classes(source.paths, list(model.classes), source.reading) or None
    data = _held_out(model, source)
    errors = ux.diffusion.evaluate(
        model,
        data,
        key=jax.random.key(0),
        classes=classes,
        evaluations=evaluations,
        extrapolate=extrapolate,
    )
    return _Scored(errors, lambda: _figures.conditional_samples(model, data, classes))


def _held_out(model: Any, source: _Source) -> Any:
    """Pairs; or an array of functions, if the model is given nothing but classes."""
    domain, codomain = _conditions.sides_in_files(model)
    if model.region is not None:
        if model.given_space is None:  # --input names the functions, and the mesh is the input
            source = source._replace(input=None, target=source.input)
        return source.pairs(like=(domain, codomain))
    if domain is None:
        return _functions(model, source.paths, source.input or source.target, source.reading)
    data = source.pairs(like=(domain, codomain), embedding=model.embedding)
    known = [*domain.factors, codomain]
    for (found, _), space in zip(data.inputs + data.targets, known, strict=True):
        _reading.require_usual(found, space)
    return data


def _functions(model: Any, paths: list[Path], key: str | None, reading: Reading) -> Any:
    found = ux.io.read_functions(paths, key, like=model.space, **reading)
    _reading.require_usual(found.space, model.space)
    return found.values


def _thinned(samples: Any) -> Any:
    from .._host import spread

    return samples[spread(len(samples), len(samples) * _MOST_JUDGED // samples.nbytes + 1)]
