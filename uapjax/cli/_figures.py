"""The pictures that --plot writes."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import uapjax as ux

from . import _reading

# A generative model's picture is made from this many samples.
DRAWN = 64
_MOST_STEPS = 200
_MOST_TRAJECTORIES = 4


def check_plot(plot: Path | None, *others: Path | None) -> None:
    if plot is not None:
        if any(other and other.resolve() == plot.resolve() for other in others):
            raise ux.InputError(f"{plot} is named twice; give the picture a name of its own.")
        ux.io.check_output(plot, *others, suffixes=(".png", ".pdf", ".svg"))


def draw(plot: Path | None, figure: Callable[[], Any]) -> None:
    """Write a figure, if one is wanted. Only then is it made."""
    if plot is not None:
        with ux.io.replacing(plot) as scratch:
            figure().savefig(scratch, dpi=110)


def samples(model: Any, real: Any, given: Any = None) -> Any:
    """A generative model's samples, beside real functions."""
    import jax

    grid = model.space.holding(real.shape[1:]).grid
    drawn = model.sample(jax.random.key(0), DRAWN, onto=grid, given=given, extrapolate=True)
    return ux.plot.samples(drawn, real, model.space)


def conditional_samples(model: Any, data: Any, classes: Any = None) -> Any:
    """Draws for the first input, above its target. With classes alone, `data` is an array."""
    targets, first = data, []
    if isinstance(data, ux.Pairs):
        has_inputs = True
        if model.region is not None:
            data, has_inputs = model.region.pairs(data[:DRAWN], thin=False)
        targets = data.y
        if has_inputs:
            first = [x[0] for _, x in data.inputs]
    if model.given_space is None:
        return samples(model, targets)
    first += [classes[name][0] for name in model.classes]
    encoded = dataclasses.replace(model, embedding=None)  # pairs hold an embedding's coordinates
    return samples(encoded, targets[:1], model.given_space.give(first))


def rollouts(model: Any, found: "ux.io.Functions", steps: int = _MOST_STEPS) -> Any:
    """The first few trajectories that are long enough, beside their rollouts."""
    import numpy as np

    count, frames = found.values.shape[:2]
    lengths = np.full(count, frames) if found.lengths is None else found.lengths
    some = np.flatnonzero(lengths > model.history)[:_MOST_TRAJECTORIES]
    end = min(model.history + steps, int(lengths[some].min()))
    x = found.values[some]
    past, truth = x[:, : model.history], x[:, model.history : end]
    known = _reading.known_of(found, some, end, found.space.grid)
    times = None if found.times is None else found.times[some]
    predicted = model.rollout(past, truth.shape[1], times=times, extrapolate=True, **known)
    first = found.geometry[some[0]] if found.geometry else None
    return ux.plot.rollout(predicted, truth, found.space, initial=past[:, -1], geometry=first)
