"""Resuming a run that an older version or another machine began, with its own defaults.

A checkpoint holds parameters and not a model, so the model must be built as it was. Version 1 took
pairs only as they were stated and one by one, fitted all on linear scales, gave numbers to the
first layer alone, weighed all nodes of a mesh alike, fitted bases to every nth sample, left wide
matrices to Adam, had one width for any budget, and neither sized nor refined a preset with options
bound.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Callable

from ..._host import regular_picks
from ...models import Preset, spectral_operator, tolerance_for
from ...spaces import Pairs
from ._checkpoints import VERSION, NoSuchRun
from ._options import Options
from ._preemption import honour_sigterm
from ._result import Fit, Model, Score


def resumed(learn: Callable[[Options], Fit[Model, Score]], options: Options) -> Fit[Model, Score]:
    """`learn(options)`, with the version and the capacity of any checkpoint to go on from."""
    honour_sigterm()
    if not options.checkpoints:
        return learn(options)
    for version, capacity in options.checkpoints.origins():
        is_a_guess = version < VERSION or options.checkpoints.folder is None
        then = dataclasses.replace(
            options, version=version, capacity=capacity, must_resume=is_a_guess
        )
        if (version, then.budget.capacity) == (options.version, options.budget.capacity):
            continue
        picks = regular_picks() if version == 1 else contextlib.nullcontext()
        with contextlib.suppress(NoSuchRun), picks:
            if (result := learn(then)).history:
                return result
    return learn(options)


def as_read(data: Pairs, options: Options) -> Pairs:
    """The pairs as the run's version reads them."""
    return data.as_stated() if options.version == 1 else data


def planned[Given](preset: Given, options: Options) -> tuple[Given | Preset, float | None]:
    """The preset as the run's version has it, and the usual batches that it is to size itself for.

    Those are None if it is to stay as it is.
    """
    steps = options.budget.expected_steps() * options.budget.capacity.batches
    if options.version == 1 and preset is spectral_operator:
        return functools.partial(spectral_operator, width=32, tolerance=tolerance_for(steps)), steps
    if options.version == 1 and isinstance(preset, functools.partial):
        return preset, None
    return preset, steps
