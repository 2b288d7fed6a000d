"""The training loop: many steps per dispatch, under a budget, keeping the best state."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
import optax
from jaxtyping import PRNGKeyArray, PyTree

from ..._errors import InputError
from ..._frozen import split_parameters
from ..._host import device_mesh
from ._blocks import Augment, Runner
from ._budget import Budget
from ._checkpoints import Checkpoints, Store
from ._feeds import feed_of
from ._identity import data_settings, model_settings
from ._optimiser import keep_average
from ._precision import in_bfloat16
from ._run import Position, Record, Run, Trained, with_parameters
from ._signals import deferred
from ._stages import Stage
from ._step import Objective


def train(
    model: PyTree,
    samples: PyTree,
    *,
    objective: Objective,
    optimiser: optax.GradientTransformation,
    validate: Callable[[Any], float],
    budget: Budget,
    batch_size: int,
    chunk: int | None = None,
    finer: Sequence[Stage] = (),
    augment: Augment | None = None,
    give_up: float = math.inf,
    average: float = 0.0,
    key: PRNGKeyArray,
    progress: Callable[[Record], None] | None = None,
    checkpoints: Checkpoints | None = None,
    bfloat16: bool = False,
    settings: dict[str, Any] | None = None,
) -> Trained:
    """Minimise an objective over `samples`, and return the model that validates best.

    `samples` is a pytree of arrays, which may be `Stored`, or an iterator of such pytrees. Training
    stops if the validation loss is still above `give_up` at 40% of the budget. With `average`, the
    models are moving averages of the parameters, with that decay. `settings` are JSON values, by
    name, that a resumed run must share beyond those that are found here. `finer` stages take
    over from `model` in turn.
    """
    began, mesh = time.monotonic(), device_mesh()
    optimiser = optax.chain(optimiser, keep_average(average)) if average else optimiser
    objective = in_bfloat16(objective) if bfloat16 else objective
    feed, stages = feed_of(samples, batch_size, key, mesh), [Stage(model, chunk, math.inf), *finer]

    def ready(stage: int, step: int) -> tuple[Runner, float]:
        """The compiled runner of a stage, and the validation loss of its untrained model."""
        start, chunk = stages[stage].model, stages[stage].chunk
        runner = Runner(start, objective, optimiser, augment, batch_size, chunk, key, mesh)
        with ThreadPoolExecutor(1) as pool:  # the step and the validation compile side by side
            compiling = pool.submit(runner.lower(feed(step)).compile)
            error = validate(start)
        runner.compiled = compiling.result()
        return runner, error

    runner, first = ready(0, 0)

    def identity() -> Any:
        own = {"seed": np.asarray(jax.random.key_data(key)).tolist(), "steps": budget.steps}
        own |= {"bfloat16": bfloat16, **(settings or {})}
        return (
            {name: (value, 0) for name, value in own.items()}
            | {"seconds": (budget.seconds or 0, 1e-9)}
            | data_settings(model, samples)
            | {"batch size": (batch_size, 0)}
            | model_settings(model, optimiser)
            | {"loss, validation data or starting model": (first, 1e-3)}
        )

    def validated(model: PyTree, state: Any) -> tuple[PyTree, float]:
        parameters = state.optimiser[-1].parameters if average else split_parameters(state.model)[0]
        # A copy, since the next block reuses the state's memory.
        current = with_parameters(model, [np.array(a) for a in jax.tree.leaves(parameters)])
        return current, validate(current)

    store = checkpoints and Store(checkpoints, identity)
    run = Run(stages, ready, runner, feed, store, progress, budget, began, model, Position(first))
    run.resume()
    with deferred() as signals:
        result = run.through_checks(validated, give_up, signals)
    if store:
        store.finish()
    if result.diverged and not run.at.least < first and give_up == math.inf:
        raise InputError("Training diverged at once; use an optimiser with a lower learning rate.")
    return result
