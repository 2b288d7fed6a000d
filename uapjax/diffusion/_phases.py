"""One budget for two phases: training the denoiser, and distilling its flow into jumps."""

import dataclasses
from collections.abc import Callable

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from .._host import agreed
from ..training import Fit, Options, Record, Task, train
from ._denoisers import Conditions
from ._distillation import JUMPS_PER_PATH, cut_levels, imitation, paths
from ._evaluations import fewest_evaluations
from ._model import Diffusion

# A shorter run is all spent on the denoiser.
_FEWEST_STEPS, _FEWEST_SECONDS = 1000, 20
# The denoiser's share of a budget. One in seconds must also pay for solving the flow.
_OF_STEPS, _OF_SECONDS = 0.75, 0.65
# The flow is solved once for this many samples that the denoiser trained on, which takes about a
# seventh of the time that they did.
_SAMPLES_PER_PATH = 100
# A quarter as many paths are held out, within these limits.
_FEWEST_HELD_OUT, _MOST_HELD_OUT = 32, 512
# The second phase needs at least this many times the seconds that compiling the flow took.
_WORTH_COMPILING = 3


def train_and_distil(
    task: Task[Diffusion],
    options: Options,
    given: tuple[Conditions, Conditions],
    key: PRNGKeyArray,
) -> Fit[Diffusion, float]:
    """`given` has some training inputs and the held-out ones."""
    options = options.or_steps(task.steps)
    steps, seconds = options.budget.steps, options.budget.seconds
    is_short = (steps or 0) < _FEWEST_STEPS and (seconds or 0) < _FEWEST_SECONDS
    if is_short or options.version == 1 or not task.model.denoiser.can_jump:
        return train(task, options)
    share = _OF_STEPS if steps else _OF_SECONDS
    with options.kept() as first:
        if steps:
            first = dataclasses.replace(first, steps=round(share * steps))
        first = first.sparing((1 - share) * (seconds or 0))
        show = lambda record: record._replace(progress=share * record.progress)
        result = train(task, _reporting(first, show))
        # A resumed run has more time before its deadline than this phase is due.
        if seconds:
            options = options.sparing(max(options.budget.remaining() - (1 - share) * seconds, 0))
        else:
            options = dataclasses.replace(options, steps=max((steps or 0) - result.steps, 1))
        return result if result.diverged else _distil(task, result, options, given, key)


def _distil(
    task: Task[Diffusion],
    result: Fit[Diffusion, float],
    options: Options,
    given: tuple[Conditions, Conditions],
    key: PRNGKeyArray,
) -> Fit[Diffusion, float]:
    model, keys = result.model, jax.random.split(key, 5)
    batch_size = options.batch_size or task.batch_size
    count = result.steps * batch_size // _SAMPLES_PER_PATH
    began = options.elapsed
    cuts = cut_levels(model, given[0], keys[0])
    if options.budget.remaining() < _WORTH_COMPILING * agreed(options.elapsed - began)[0]:
        return dataclasses.replace(result, seconds=options.elapsed)
    held = int(np.clip(count // 4, _FEWEST_HELD_OUT, _MOST_HELD_OUT))
    held_out = paths(model, given[1], cuts, held, keys[1])
    # Choosing the evaluations will take about as long as all this did.
    options = options.sparing(float(agreed(options.elapsed - began)[0]))
    second = imitation(model, cuts, paths(model, given[0], cuts, count, keys[2]), held_out)
    second = dataclasses.replace(second, optimiser=task.optimiser, chunk=task.chunk)
    share = _OF_STEPS if options.steps else _OF_SECONDS

    def overall(record: Record) -> Record:
        """Validation here measures another error, which must not pass for the denoising loss."""
        progress = share + (1 - share) * record.progress
        return Record(result.steps + record.steps, progress, options.elapsed, record.loss, None)

    batch_size = -(-batch_size // JUMPS_PER_PATH)
    options = dataclasses.replace(options, batch_size=batch_size, key=keys[3])
    options = dataclasses.replace(options, checkpoints=None, log=None)
    taught = train(second, _reporting(options, overall))
    jumps = taught.model[0]
    evaluations = fewest_evaluations(model, jumps, held_out, keys[4])
    history = [record._replace(progress=share * record.progress) for record in result.history]
    steps, loss = result.steps + taught.steps, history[-1].loss if history else np.nan
    history.append(Record(steps, 1.0, options.elapsed, loss, result.validation))
    model = dataclasses.replace(model, jumps=jumps, evaluations=evaluations)
    return dataclasses.replace(result, model=model, history=history, seconds=options.elapsed)


def _reporting(options: Options, change: Callable[[Record], Record]) -> Options:
    if (progress := options.progress) is None:
        return options
    return dataclasses.replace(options, progress=lambda record: progress(change(record)))
