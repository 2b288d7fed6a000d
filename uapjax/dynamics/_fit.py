import dataclasses
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jax
import optax
from jaxtyping import PRNGKeyArray

from .._errors import InputError, require_counts
from .._host import Samples
from .._random import host_generator
from ..models import Operator
from ..problems._trajectories import Trajectories
from ..spaces import Grid, Space
from ..training import Checkpoints, Record
from ..training._loop._budget import Budget, Seconds
from ..training._loop._run import effort
from ..training._loop._train import train
from ..training._pairs._task import default_batch_size, default_optimiser
from ._build import untrained
from ._constraints import Constraints
from ._data import Split, checked_parameters, unpacked
from ._objective import Validation, losses, samples_of
from ._stepper import Stepper

_STEPS = 3000


@dataclasses.dataclass(frozen=True)
class Fit:
    """A trained step, with its relative L² error on held-out rollouts beside persistence's."""

    model: Stepper
    validation: float
    baseline: float
    history: list[Record] = dataclasses.field(repr=False)
    seconds: float
    horizon: int
    """The length of those rollouts."""

    def __str__(self) -> str:
        return (
            f"validation error {self.validation:.4g} over {self.horizon} time steps; "
            f"persistence's, {self.baseline:.4g}\n{effort(self.history, self.seconds)}"
        )

    __repr__ = __str__


def fit(
    x: Any,
    model: str | Callable[..., Operator] | None = None,
    *,
    grid: Grid | str | None = None,
    channels: str | None = None,
    name: str = "x",
    parameters: Any = None,
    history: int = 1,
    unroll: int = 1,
    conserve_mean: bool = False,
    dirichlet: bool | float | Sequence[float] | None = None,
    seconds: Seconds = None,
    steps: int | None = None,
    key: PRNGKeyArray | None = None,
    optimiser: optax.GradientTransformation | None = None,
    batch_size: int | None = None,
    progress: Callable[[Record], None] | None = None,
    checkpoints: Checkpoints | None = Checkpoints(),  # noqa: B008
    bfloat16: bool = False,
) -> Fit:
    """Learn one time step from `Trajectories`, or from an array of shape (samples, time, *state).

    - `model`: a network preset of `uapjax.fit`, or its name; by default "spectral".
    - `grid` (closed by default), `channels` and `name` describe one frame, as for `Pairs`.
    - `parameters`: for each trajectory a number, a vector or a field, constant in time.
    - `history`: how many frames a step starts from.
    - `unroll`: how many steps are taken in a row, each from the last's result, in the loss.
    - `conserve_mean`: keep each channel's mean exactly.
    - `dirichlet`: True keeps the boundary values that a trajectory starts with. A number, or one
      per channel, sets them.

    The budget and the rest are as in `uapjax.fit`. Training takes windows from every time offset,
    and the result is the model whose rollouts did best on held-out trajectories.
    """
    began, budget = time.monotonic(), Budget.of(steps, seconds)
    keys = jax.random.split(jax.random.key(0) if key is None else key, 3)
    require_counts(
        history=history, unroll=unroll, batch_size=1 if batch_size is None else batch_size
    )
    dt = float(x.dt) if isinstance(x, Trajectories) else None
    x, grid = unpacked(x, grid, name)
    space, parameters = _space(x, grid, channels, name), checked_parameters(parameters, len(x))
    training, held_out = Split.of(x, history, unroll, host_generator(keys[0]))
    constraints = Constraints.of(conserve_mean, dirichlet, space)
    budget = Budget(_STEPS) if budget == Budget() else budget
    start, operator, finer = untrained(
        model, training, parameters, space, int(history), constraints, dt, budget, keys[1]
    )
    validate = Validation(start, held_out, parameters)
    trained = train(
        start,
        samples_of(start, training, parameters),
        objective=losses,
        optimiser=optimiser or default_optimiser(operator, len(training), budget),
        validate=validate,
        budget=budget,
        batch_size=min(batch_size or default_batch_size(operator, len(training)), len(training)),
        chunk=start.network.chunk(space.grid),
        finer=finer,
        key=keys[2],
        progress=progress,
        checkpoints=checkpoints,
        bfloat16=bfloat16,
        settings={"history": history, "unroll": unroll, "constraints": repr(constraints)},
    )
    trained.warn()
    error = min([validate.least, *(record.validation or 0.0 for record in trained.history)])
    if error > validate.baseline > 0:
        message = "The model's rollouts are worse than repeating the last frame; train for longer."
        warnings.warn(message, stacklevel=2)
    seconds = time.monotonic() - began
    return Fit(trained.model, error, validate.baseline, trained.history, seconds, validate.horizon)


def _space(x: Samples, grid: Grid | str | None, channels: str | None, name: str) -> Space:
    space = Space.of(x.shape[2:], channels, name, gaps=False)
    if not space.grid.ndim:
        raise InputError(f"The frames of {name!r} are {space}, but must be functions on a grid.")
    return space.placed(grid or "closed", space.grid.ndim, exact=True)
