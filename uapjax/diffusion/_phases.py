"""One budget for two phases: training the denoiser, and distilling its flow into jumps."""

import dataclasses
import math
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
# The denoiser's share of a budget in steps.
_SHARE_OF_STEPS = 0.75
# Its share of a budget in seconds is smaller, since those must also pay for solving the flow.
_SHARE_OF_SECONDS = 0.65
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
    """`given` has some training inputs, and then the held-out ones."""
    options = options.or_steps(task.steps)
    steps, seconds = options.budget.steps or 0, options.budget.seconds or 0
    is_short = steps < _FEWEST_STEPS and seconds < _FEWEST_SECONDS
    if is_short or options.version == 1 or not task.model.denoiser.can_jump:
        return train(task, options)
    share = _denoisers_share(options)
    with options.kept() as kept:
        first = kept.share(share)
        result = train(task, _reporting(first, lambda record: _of_whole_run(record, share)))
        if result.diverged:
            return result
        # The second phase is short, and its losses are of another kind: it writes no files.
        rest = dataclasses.replace(options, checkpoints=None, log=None).after(first, "jumps")
        if seconds:  # a resumed run has more time before its deadline than this phase is due
            rest = rest.sparing(max(rest.budget.remaining() - (1 - share) * seconds, 0))
        return _distil(task, result, rest, given, key)


def _denoisers_share(options: Options) -> float:
    return _SHARE_OF_STEPS if options.steps else _SHARE_OF_SECONDS


def _of_whole_run(record: Record, share: float) -> Record:
    """A record of the first phase, which takes this share of the budget."""
    return record._replace(progress=share * record.progress)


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
    share = _denoisers_share(options)

    def overall(record: Record) -> Record:
        """Validation here measures another error, which must not pass for the denoising loss."""
        progress = share + (1 - share) * record.progress
        return Record(result.steps + record.steps, progress, options.elapsed, record.loss, None)

    batch_size = math.ceil(batch_size / JUMPS_PER_PATH)
    options = dataclasses.replace(options, batch_size=batch_size, key=keys[3])
    taught = train(second, _reporting(options, overall))
    jumps = taught.model[0]
    evaluations = fewest_evaluations(model, jumps, held_out, keys[4])
    history = [_of_whole_run(record, share) for record in result.history]
    steps = result.steps + taught.steps
    loss = history[-1].loss if history else np.nan
    history.append(Record(steps, 1.0, options.elapsed, loss, result.validation))
    model = dataclasses.replace(model, jumps=jumps, evaluations=evaluations)
    return dataclasses.replace(result, model=model, history=history, seconds=options.elapsed)


def _reporting(options: Options, change: Callable[[Record], Record]) -> Options:
    if (progress := options.progress) is None:
        return options
    return dataclasses.replace(options, progress=lambda record: progress(change(record)))
