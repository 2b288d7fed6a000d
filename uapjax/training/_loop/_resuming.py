"""Resuming a run that an older version began, with the defaults that it had then.

A checkpoint holds parameters and not a model, so the model must be built as it was. Version 1 took
pairs only as they were stated and one by one, fitted all on linear scales, gave numbers to the
first layer alone, weighed all nodes of a mesh alike, and neither sized nor refined a preset with
options bound.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Callable

from ...spaces import Pairs
from ._checkpoints import NoSuchRun
from ._options import Options
from ._preemption import honour_sigterm
from ._result import Fit, Model, Score


def resumed(learn: Callable[[Options], Fit[Model, Score]], options: Options) -> Fit[Model, Score]:
    """`learn(options)`, with the `version` of the checkpoint if it goes on from an older one."""
    honour_sigterm()
    for version in options.checkpoints.older_versions() if options.checkpoints else ():
        with contextlib.suppress(NoSuchRun):
            if (result := learn(dataclasses.replace(options, version=version))).history:
                return result
    return learn(options)


def as_read(data: Pairs, options: Options) -> Pairs:
    """The pairs as the run's version reads them."""
    return data.as_stated() if options.version == 1 else data


def planned_steps(preset: object, options: Options) -> float | None:
    """The length of run that a preset is to size itself for; None if it is to stay as it is."""
    if options.version == 1 and isinstance(preset, functools.partial):
        return None
    return options.budget.expected_steps()
