"""The training loop: many steps per dispatch, under a budget, keeping the best state."""

import contextlib
import math
import time
import warnings
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import optax
from jaxtyping import PyTree

from ..._errors import InputError, require_kind
from ..._frozen import split_parameters
from ..._host import count_of, device_mesh
from ..._signals import deferred
from ._blocks import Runner, runner_for
from ._checkpoints import Origin, Settings, Store
from ._feeds import Feed, feed_of
from ._identity import data_settings, model_settings, value_settings
from ._log import Log
from ._optimiser import at_rate, keep_average
from ._options import Options
from ._precision import in_bfloat16
from ._preemption import honour_sigterm
from ._recipe import Recipe
from ._result import Fit
from ._run import Position, Run, with_parameters
from ._soap import without_blocks
from ._stages import Stage
from ._step import State
from ._task import Task

_FEW_STEPS = 20
_DIVERGED = "Training diverged at once; use an optimiser with a lower learning rate."
_NEVER_FINITE = (
    "The loss is not finite even before training. Look in it for a division by zero, or for a "
    "logarithm or a root of a number that may be negative."
)


def train[Model](task: Task[Model], options: Options | None = None) -> Fit[Model, float]:
    """Minimise a task's objective, and return the model that validates best.

    Every `fit` function ends here, so a task of your own has their budgets, checkpoints, devices
    and warnings too.
    """
    require_kind("task", task, Task, "a `Task`")
    require_kind("options", options := options or Options(), Options, "`Options`")
    result = descend(task, options)
    warn_of_training(result, options, task.if_diverged)
    if task.if_poor is not None and result.validation > task.baseline > 0:
        warnings.warn(f"The model is worse than {task.baseline_name}. {task.if_poor}", stacklevel=3)
    return result


def warn_of_training(result: Fit[object, object], options: Options, if_diverged: str) -> None:
    if result.diverged:
        message = f"Training diverged after {result.steps} steps, so this is the best model from"
        warnings.warn(f"{message} before then. {if_diverged}", stacklevel=4)
    elif options.seconds is not None and result.history and result.steps < _FEW_STEPS:
        message = "Starting and compiling left almost no time to train; allow more seconds."
        warnings.warn(message, stacklevel=4)


def descend[Model](task: Task[Model], options: Options) -> Fit[Model, float]:
    """`train`, without its warnings."""
    honour_sigterm()
    began, mesh, model = time.monotonic(), device_mesh(), task.model
    if not jax.tree.leaves(split_parameters(model)[0]):
        raise InputError("This model has no parameters to train; fit a new one by name.")
    _check_samples(task.samples)
    budget, batch_size = options.or_steps(task.steps).budget, options.batch_size or task.batch_size
    key = jax.random.key(0) if options.key is None else options.key
    optimiser = options.optimiser or at_rate(task.optimiser, options.learning_rate)
    optimiser = optax.chain(optimiser, keep_average(task.average)) if task.average else optimiser
    optimiser = without_blocks(optimiser) if options.version == 1 else optimiser
    first_feed = feed_of(task.samples, batch_size, key, mesh)
    stages = [Stage(model, task.chunk, math.inf), *task.stages]

    def ready(stage: int, lesson: Mapping[str, float], step: int) -> tuple[Runner, Feed, float]:
        """A compiled runner, its batches, and the validation loss of its untrained model."""
        start, chunk = stages[stage].model, stages[stage].chunk
        feed, objective, augment = first_feed, task.losses, task.augment
        if lesson and task.curriculum:
            samples, objective, augment = task.curriculum.exercise(lesson)
            feed = feed_of(samples, batch_size, key, mesh)
        objective = in_bfloat16(objective) if options.bfloat16 else objective
        recipe = Recipe(start, objective, optimiser, augment, batch_size, chunk, key, mesh)
        runner = runner_for(recipe)
        with ThreadPoolExecutor() as pool:  # the step and the validation compile side by side
            compiling = pool.submit(runner.compile, runner.lower(feed(step)))
            error = task.error(start)
        compiling.result()
        return runner, feed, error

    runner, feed, first = ready(0, {}, 0)
    first = math.inf if math.isnan(first) else first  # no trained model would compare below NaN

    def identity() -> Settings:
        own = {"seed": np.asarray(jax.random.key_data(key)).tolist(), "steps": budget.steps}
        own |= {"bfloat16": options.bfloat16, **task.settings}
        return (
            {name: (value, 0) for name, value in own.items()}
            | {"seconds": (budget.seconds or 0, 1e-9)}
            | data_settings(model, task.samples)
            | (value_settings(task) if options.version > 1 else {})
            | {"batch size": (batch_size, 0)}
            | model_settings(model, optimiser, options.version)
            | {"loss, validation data or starting model": (first, 1e-3)}
        )

    def validated(model: PyTree, state: State) -> tuple[PyTree, float]:
        parameters = split_parameters(state.model)[0]
        parameters = state.optimiser[-1].parameters if task.average else parameters  # pyright: ignore
        # A copy, since the next block reuses the state's memory.
        current = with_parameters(model, [np.array(a) for a in jax.tree.leaves(parameters)])
        return current, task.error(current)

    origin = Origin(options.version, budget.capacity)
    store = options.checkpoints and Store(
        options.checkpoints, identity, origin, options.must_resume
    )
    log, position = Log(options.log, options.log_every), Position(first)
    run = Run(
        stages, ready, runner, feed, store, options.progress, log, budget, began, model, position
    )
    with store or contextlib.nullcontext():
        run.resume()
        with deferred() as signals:
            ending = run.through_checks(validated, task, signals)
            log.flush(run.where())
            if ending == "diverged" and not run.at.least < first and task.give_up == math.inf:
                raise InputError(_DIVERGED if math.isfinite(first) else _NEVER_FINITE)
        if store:
            store.finish(run.at.steps, run.snapshot)
    return Fit(
        run.best,
        run.at.least,
        task.baseline,
        run.at.history,
        options.elapsed,
        diverged=ending == "diverged",
        stopped=ending == "stopped",
        baseline_name=task.baseline_name,
        figures=run.at.lesson,
    )


def _check_samples(samples: PyTree) -> None:
    if isinstance(samples, Iterator):
        return
    counts = {np.shape(leaf)[:1] for leaf in jax.tree.leaves(samples)}
    if len(counts) != 1 or counts == {()} or not count_of(samples):
        raise InputError(
            "A task's `samples` are arrays that all count the same samples, one or more, on their "
            f"first axis; these have {sorted(counts)}."
        )
