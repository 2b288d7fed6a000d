"""The kinds of model that `fit` learns, each from the data that it has read."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import uapjax as ux

from ._evaluate import conditional_figure, law_figure, rollout_figure


class Job(NamedTuple):
    """What was read, the function that learns from it, and any picture for its report."""

    summary: str
    learn: Callable[..., Any]
    figure: Callable[[Any], Any] | None = None


Sizes = dict[str, Any]
"""Those of --width, --depth and --modes that were given."""


def _sized(name: str, sizes: Sizes) -> Callable[..., Any]:
    """The preset of this name with these sizes, each of which it must have."""
    presets = ux.models.PRESETS
    preset = presets.get(ux.models.spelled(name))
    for size in sizes:
        having = [own for own in presets if size in inspect.signature(presets[own]).parameters]
        if ux.models.spelled(name) not in having:
            raise ux.InputError(
                f"The model {name!r} has no --{size}. Leave that out, or choose a --model that has "
                f"one: {', '.join(having)}."
            )
    assert preset is not None
    return functools.partial(preset, **sizes)


def operator(
    data: "ux.Pairs", model: Any, sizes: Sizes, calibration: float, symmetries: Any
) -> Job:
    if sizes:
        model = _sized(model or ux.training.default_network(data), sizes)
    learn = functools.partial(
        ux.fit, data, model, calibration=calibration, symmetries=symmetries or ()
    )
    return Job(str(data), learn)


def _denoiser(side: "ux.spaces.Side") -> str:
    """The name of a generative model's default network, which a size must not change."""
    return "spectral" if len(side.factors[0].grid.axes) > 1 else "bochner"


def conditional(data: "ux.Pairs", model: Any, sizes: Sizes, classes: Any) -> Job:
    model = _sized(model or _denoiser(data.codomain), sizes) if sizes else model
    learn = functools.partial(ux.diffusion.fit, data, model, classes=classes)
    return Job(str(data), learn, lambda fitted: conditional_figure(fitted, data, classes))


def law(found: "ux.io.Functions", model: Any, sizes: Sizes, classes: Any) -> Job:
    model = _sized(model or _denoiser(found.space), sizes) if sizes else model
    summary = f"{len(found.values)} samples of {found.space.describe(None, None)}"
    learn = functools.partial(
        _learned,
        ux.diffusion.fit,
        found,
        model=model,
        classes=classes,
        gaps=found.space.gaps or None,
    )
    if classes:
        return Job(summary, learn, lambda fitted: conditional_figure(fitted, found.values, classes))
    return Job(summary, learn, lambda fitted: law_figure(fitted, found.values[:64]))


def stepper(found: "ux.io.Functions", options: dict[str, Any], sizes: Sizes) -> Job:
    if sizes:
        options = options | {"model": _sized("attention" if found.geometry else "spectral", sizes)}
    (count, frames), arrangement = found.values.shape[:2], found.space.arrangement
    if found.lengths is not None:
        frames = f"{found.lengths.min()} to {frames}"
    summary = f"{count} trajectories of {frames} states of {found.space.describe(None, None)}"
    for kind, names in {
        "parameters": arrangement.parameters,
        "forcing": arrangement.forcing,
    }.items():
        summary += f"; {kind} {', '.join(names)}" if names else ""

    def learn(**budget: Any) -> Any:
        return _learned(
            ux.dynamics.fit,
            found,
            parameters=found.parameters,
            forcing=found.forcing,
            times=found.times,
            lengths=found.lengths,
            geometry=found.geometry,
            **options,
            **budget,
        )

    return Job(summary, learn, lambda fitted: rollout_figure(fitted, found))


def _learned(fit: Callable[..., Any], found: "ux.io.Functions", **options: Any) -> Any:
    """A fit to one array, whose model then remembers how the file was arranged."""
    own = found.space
    options |= {"groups": found.groups, "fill": own.arrangement.fill}
    with ux.io.naming_files(found.ids):
        grid = None if own.mesh else own.grid
        result = fit(found.values, grid=grid, channels=own.channel_axis, name=own.name, **options)
    space = dataclasses.replace(result.model.space, arrangement=own.arrangement, widths=own.widths)
    return dataclasses.replace(result, model=dataclasses.replace(result.model, space=space))
