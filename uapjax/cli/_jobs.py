"""The kinds of model that `fit` learns. Each refuses the others' options, and reads its data."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import uapjax as ux

from . import _conditions, _figures, _reading
from ._choices import Choices
from ._options import refuse
from ._reading import Reading

# The options that only some kinds of model take.
_OF_OPERATORS = ("symmetry", "mesh", "labels")
_OF_PAIRS = ("target", "target_channels", "scale")
_OF_STEPPERS = ("history", "unroll", "conserve_mean", "dirichlet", "members")


class Job(NamedTuple):
    """What was read, the function that learns from it, and any picture for its report."""

    summary: str
    learn: Callable[..., Any]
    """It takes the options of training as keywords, and returns a `Fit`."""
    figure: Callable[[Any], Any] | None = None


class Source(NamedTuple):
    """The data files, and how to read them."""

    paths: list[Path]
    reading: Reading
    on_meshes: bool
    as_stated: bool
    """Whether to keep the grid's layout as it is, and not to look for periodic axes."""


def job_for(source: Source, choices: Choices) -> Job:
    is_generative = choices.generative or choices.conditional
    if not is_generative:
        choices.refuse("Only a generative model takes", "classes")
    source = source._replace(
        reading=source.reading | {"grid": choices.grid, "group": choices.group}
    )
    if choices.is_trajectory:
        return _stepper(source, choices)
    choices.refuse("Only --model trajectory takes", *_OF_STEPPERS, "parameters", "forcing")
    if not is_generative:
        return _operator(source, choices)
    choices.refuse("A generative model takes no", *_OF_OPERATORS, "features", "calibration")
    if choices.conditional:
        return _generative_on_pairs(_pairs(source, choices), source, choices)
    if source.on_meshes or (choices.trained and choices.trained.region):
        return _generative_on_pairs(_functions_on_meshes(source, choices), source, choices)
    return _generative_on_grid(source, choices)


def _operator(source: Source, choices: Choices) -> Job:
    data = _pairs(source, choices)
    learn = functools.partial(
        ux.fit,
        data,
        choices.network(ux.training.default_network(data)),
        calibration=choices.calibration,
        symmetries=choices.symmetry or (),
    )
    return Job(str(data), learn)


def _pairs(source: Source, choices: Choices) -> "ux.Pairs":
    options = {
        "input": choices.input,
        "target": choices.target,
        "input_channels": choices.input_channels,
        "target_channels": choices.target_channels,
        "gaps": choices.gaps or None,
        "codebook": "labels" if choices.labels else None,
        "scale": choices.scale,
        "outside": choices.outside,
        "features": choices.features,
        "mesh": choices.mesh,
    }
    if choices.trained:
        options |= _as_trained(choices)
    return _reading.pairs(source.paths, **options, **source.reading)


def _as_trained(choices: Choices) -> Reading:
    """How to read pairs for a trained model: as it read its own, unless quantities are added."""
    trained = choices.trained
    if isinstance(trained, ux.diffusion.Diffusion):
        return {"like": _conditions.sides_in_files(trained)}
    keys, in_order, has_others = {}, {}, False
    for key, side in (("input", trained.domain), ("target", trained.codomain)):
        known = [name for space in side.factors if not space.geometry for name in space.parts]
        names = _reading.listed(getattr(choices, key)) or known
        keys[key] = ",".join(names) or None
        if sorted(names) != sorted(known):
            is_renamed = len(names) == len(known) and not set(names) & set(known)
            has_columns = any(".." in name for name in names)
            has_others |= not (is_renamed or has_columns)
        elif names != known:
            in_order[key] = ",".join(known)
    return keys if has_others else {"like": trained, **in_order}


def _functions_on_meshes(source: Source, choices: Choices) -> "ux.Pairs":
    """Pairs whose only input is the mesh."""
    choices.refuse("Unlike --conditional, --generative takes no", "target", "scale")
    options = _as_trained(choices) if choices.trained else {"input": source.reading.get("points")}
    return _reading.pairs(source.paths, target=choices.input, **options, **source.reading)


def _classes(source: Source, choices: Choices) -> dict[str, Any] | None:
    names = _reading.listed(choices.classes)
    if not names and choices.trained:
        names = list(choices.trained.classes)
    return _reading.classes(source.paths, names, source.reading) or None


def _generative_on_pairs(data: "ux.Pairs", source: Source, choices: Choices) -> Job:
    classes = _classes(source, choices)
    model = choices.network(ux.diffusion.default_denoiser(data.codomain))
    learn = functools.partial(ux.diffusion.fit, data, model, classes=classes)
    return Job(str(data), learn, lambda fitted: _figures.conditional_samples(fitted, data, classes))


def _generative_on_grid(source: Source, choices: Choices) -> Job:
    choices.refuse("Unlike --conditional, --generative takes no", *_OF_PAIRS, "outside")
    _reading.refuse_meshes(source.reading, "Without --points, a generative model")
    classes = _classes(source, choices)
    found = ux.io.read_functions(
        source.paths,
        choices.input,
        channels=choices.input_channels,
        finest=True,
        like=choices.trained and choices.trained.space,
        **source.reading,
    )
    if not (source.as_stated or choices.trained):
        found = _with_periodic_axes(found)
    if choices.gaps:
        found = found._replace(space=dataclasses.replace(found.space, gaps=True))
    learn = functools.partial(
        _fit_to_array,
        ux.diffusion.fit,
        found,
        model=choices.network(ux.diffusion.default_denoiser(found.space)),
        classes=classes,
        gaps=found.space.gaps or None,
    )

    def figure(fitted: Any) -> Any:
        if classes:
            return _figures.conditional_samples(fitted, found.values, classes)
        return _figures.samples(fitted, found.values[: _figures.DRAWN])

    return Job(f"{len(found.values)} samples of {found.space.describe()}", learn, figure)


def _stepper(source: Source, choices: Choices) -> Job:
    reason = "--model trajectory takes no"
    if choices.outside is False:  # NaN that all the frames share is always outside the domain
        refuse(reason, ["no_outside"])
    choices.refuse(reason, *_OF_OPERATORS, *_OF_PAIRS, "generative", "conditional")
    found = _trajectories(source, choices)
    options = choices.given(*_OF_STEPPERS, "gaps", "calibration")
    options["conserve_mean"] = choices.conserve_mean  # False differs from None
    if found.geometry and not choices.trained:
        options["features"] = ux.io.features_in(choices.features)
    learn = functools.partial(
        _fit_to_array,
        ux.dynamics.fit,
        found,
        model=choices.network(ux.dynamics.default_network(on_meshes=bool(found.geometry))),
        parameters=found.parameters,
        forcing=found.forcing,
        times=found.times,
        lengths=found.lengths,
        geometry=found.geometry,
        **options,
    )
    return Job(_summary(found), learn, lambda fitted: _figures.rollouts(fitted, found))


def _trajectories(source: Source, choices: Choices) -> "ux.io.Functions":
    options = source.reading | choices.given("parameters", "forcing")
    options |= {"channels": choices.input_channels, "trajectories": True}
    if choices.trained:
        choices.refuse("--from keeps the model's own inputs, so it takes no", "features")
        return _reading.trajectories(
            source.paths, choices.input, choices.trained, may_add=True, **options
        )
    if source.on_meshes:
        return ux.io.read_mesh_trajectories(source.paths, choices.input, **options)
    _reading.refuse_meshes(source.reading, "Without --points, --model trajectory")
    choices.refuse("Without --points, --model trajectory takes no", "features")
    found = ux.io.read_functions(source.paths, choices.input, **options)
    return found if source.as_stated else _with_periodic_axes(found, bounded=choices.dirichlet)


def _summary(found: "ux.io.Functions") -> str:
    count, frames = found.values.shape[:2]
    if found.lengths is not None:
        frames = f"{found.lengths.min()} to {frames}"
    summary = f"{count} trajectories of {frames} states of {found.space.describe()}"
    arrangement = found.space.arrangement
    if arrangement.parameters:
        summary += f"; parameters {', '.join(arrangement.parameters)}"
    if arrangement.forcing:
        summary += f"; forcing {', '.join(arrangement.forcing)}"
    return summary


def _with_periodic_axes(found: "ux.io.Functions", bounded: bool = False) -> "ux.io.Functions":
    space = ux.spaces.periodic_space(
        found.space, found.values, placed=found.has_coordinates, bounded=bounded
    )
    return found._replace(space=space)


def _fit_to_array(fit: Callable[..., Any], found: "ux.io.Functions", **options: Any) -> Any:
    """A fit to one array, whose model then remembers how the file was arranged."""
    own = found.space
    with ux.io.naming_files(found.ids):
        result = fit(
            found.values,
            grid=None if own.mesh else own.grid,
            channels=own.channel_axis,
            name=own.name,
            groups=found.groups,
            fill=own.arrangement.fill,
            **options,
        )
    space = dataclasses.replace(result.model.space, arrangement=own.arrangement, widths=own.widths)
    return dataclasses.replace(result, model=dataclasses.replace(result.model, space=space))
