"""The kinds of model that `fit` learns, each from the data that it has read."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import uapjax as ux

from ._evaluate import conditional_figure, law_figure, rollout_figure


class Job(NamedTuple):
    """What was read, the function that learns from it, and the picture of its model."""

    summary: str
    learn: Callable[..., Any]
    figure: Callable[[Any], Any]


def operator(data: "ux.Pairs", model: str | None, calibration: float, symmetries: Any) -> Job:
    learn = functools.partial(
        ux.fit, data, model, calibration=calibration, symmetries=symmetries or ()
    )
    return Job(str(data), learn, lambda fitted: ux.plot.predictions(fitted, data.loaded()))


def conditional(data: "ux.Pairs", model: str | None) -> Job:
    learn = functools.partial(ux.diffusion.fit, data, model)
    return Job(str(data), learn, lambda fitted: conditional_figure(fitted, data))


def law(found: "ux.io.Functions", model: str | None) -> Job:
    summary = f"{len(found.values)} samples of {found.space.describe(None, None)}"
    learn = functools.partial(_learned, ux.diffusion.fit, found, model=model)
    return Job(summary, learn, lambda fitted: law_figure(fitted, found.values[:64]))


def stepper(found: "ux.io.Functions", options: dict[str, Any]) -> Job:
    (count, frames), arrangement = found.values.shape[:2], found.space.arrangement
    if found.lengths is not None:
        frames = f"{found.lengths.min()} to {frames}"
    summary = f"{count} trajectories of {frames} states of {found.space.describe(None, None)}"
    summary += f"; parameters {', '.join(arrangement.parameters)}" * bool(arrangement.parameters)

    def learn(**budget: Any) -> Any:
        result = _learned(
            ux.dynamics.fit,
            found,
            parameters=found.parameters,
            lengths=found.lengths,
            geometry=found.geometry,
            **options,
            **budget,
        )
        model = dataclasses.replace(result.model, dt=arrangement.time_step)
        return dataclasses.replace(result, model=model)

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
