import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import jax
import optax
from jaxtyping import PRNGKeyArray

from ..._errors import (
    InputError,
    misplaced,
    require_callable,
    require_counts,
    require_kind,
    require_known,
    require_positive,
)
from ..._random import require_key
from ._budget import Allowance, Budget, Seconds
from ._capacity import Capacity
from ._checkpoints import VERSION, Checkpoints
from ._log import Destination, check_destination, continued
from ._run import Record


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """How to train. Every `fit` function takes these as keywords, and `train` as one value.

    - `seconds` bounds the job from when the options are made, compilation included. `steps` makes
      it reproducible from `key`. With neither, the task has its own number of steps.
    - `optimiser`: any Optax optimiser; by default the task's, which is a `soap`.
    - `learning_rate`: the peak rate of the task's optimiser, which is otherwise left as it is.
    - `batch_size`: the samples in a step, shared among all devices and all processes. With
      `seconds`, the default is larger on a larger machine.
    - `progress`: called with each `Record`; a `ProgressBar` is one such function.
    - `log`: a .jsonl file, or a function, that receives an entry after each `log_every` steps and
      at each validation. An entry is a dictionary: `step`, `progress`, `seconds`, and either `loss`
      or `validation`.
    - `checkpoints`: where the run is saved and whether it resumes; None for no checkpoints.
    - `bfloat16`: train the network in that type, with float32 parameters.
    """

    seconds: Seconds = None
    steps: int | None = None
    key: PRNGKeyArray | None = None
    optimiser: optax.GradientTransformation | None = None
    learning_rate: float | None = None
    batch_size: int | None = None
    progress: Callable[[Record], None] | None = None
    log: Destination | None = None
    log_every: int = 100
    checkpoints: Checkpoints | None = Checkpoints()
    bfloat16: bool = False
    began: float = dataclasses.field(default_factory=lambda: time.monotonic(), repr=False)
    version: int = dataclasses.field(default=VERSION, repr=False)
    """The checkpoint format whose defaults this run has; older only in a resumed run."""
    capacity: Capacity | None = dataclasses.field(default=None, repr=False)
    """That of the machine on which a resumed run began; None for this one's."""
    must_resume: bool = dataclasses.field(default=False, repr=False)
    """Whether those two are a guess, which is wrong unless the run then has a checkpoint."""

    def __post_init__(self) -> None:
        if self.steps is not None and self.seconds is not None:
            raise InputError("Give a budget in seconds or in steps, not both.")
        if self.steps is not None:
            require_positive(steps=self.steps)
            require_counts(steps=int(self.steps))
        if self.seconds is not None:
            require_positive(seconds=self._allowance.seconds)
        if self.batch_size is not None:
            require_counts(batch_size=self.batch_size)
        if self.key is not None:
            require_key(self.key)
        if self.optimiser is not None and not hasattr(self.optimiser, "update"):
            raise misplaced("optimiser", self.optimiser, "one such as `optax.adam(1e-3)`")
        if self.learning_rate is not None:
            require_positive(learning_rate=self.learning_rate)
            if self.optimiser is not None:
                raise InputError("An `optimiser` has its own rate; leave out `learning_rate`.")
        if self.log is not None:
            check_destination(self.log)
        require_counts(log_every=self.log_every)
        if self.progress:
            require_callable("progress", self.progress, "a function, or a `ProgressBar()`", None)
        if self.checkpoints:
            require_kind("checkpoints", self.checkpoints, Checkpoints, "`Checkpoints(folder)`")

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        """From the keywords of a `fit` function, naming the options if one is unknown."""
        fields = dataclasses.fields(cls)
        internal = {field.name for field in fields if not field.repr}
        given = {name: value for name, value in keywords.items() if name not in internal}
        require_known(given, [field.name for field in fields if field.repr])
        return cls(**keywords)

    @property
    def _allowance(self) -> Allowance:
        return self.seconds if isinstance(self.seconds, Allowance) else Allowance(self.seconds or 0)

    @property
    def budget(self) -> Budget:
        if self.seconds is None:
            return Budget(self.steps and int(self.steps))
        seconds, spent = self._allowance
        capacity = self.capacity or Capacity.of_machine()
        return Budget(None, self.began + seconds - spent, seconds, capacity)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.began

    def keys(self, count: int) -> PRNGKeyArray:
        """Independent keys, from `key` or else from the seed 0."""
        return jax.random.split(jax.random.key(0) if self.key is None else self.key, count)

    def with_key(self, key: PRNGKeyArray) -> Self:
        return dataclasses.replace(self, key=key)

    def or_steps(self, steps: int) -> Self:
        """These options with this many steps, unless they have a budget."""
        return self if self.budget.given else dataclasses.replace(self, steps=steps)

    def or_batch_size(self, size: int, most: int) -> Self:
        """These options with this batch size unless they have one, and in any case at `most`.

        With a budget in seconds, the size is multiplied to suit the machine.
        """
        size = self.batch_size or size * self.budget.capacity.batches
        return dataclasses.replace(self, batch_size=min(size, most))

    def sparing(self, seconds: float) -> Self:
        """With a deadline that leaves these seconds for other work."""
        if self.seconds is None:
            return self
        whole, spent = self._allowance
        return dataclasses.replace(self, seconds=Allowance(whole, spent + seconds))

    @contextlib.contextmanager
    def kept(self) -> Iterator[Self]:
        """A block that saves its finished runs if it is interrupted, as a named folder does."""
        if self.checkpoints is None or self.checkpoints.folder is not None:
            yield self
            return
        checkpoints = dataclasses.replace(self.checkpoints)
        with checkpoints.guard():
            yield dataclasses.replace(self, checkpoints=checkpoints)

    def share(self, part: float) -> Self:
        """For the first of two runs in one job: with this part of the steps or the seconds."""
        if self.steps is not None:
            return dataclasses.replace(self, steps=max(1, round(part * self.steps)))
        whole, spent = self._allowance
        return dataclasses.replace(self, seconds=Allowance(part * whole, part * spent))

    def after(self, first: Self, name: str, taken: int = 0) -> Self:
        """For the second: with the rest of the budget, and files of its own that end in `name`.

        A function that logs gets steps that count on from those `taken`, and losses under `name`.
        """
        checkpoints = self.checkpoints and self.checkpoints.beside(name)
        steps = self.steps and max(1, self.steps - (first.steps or 0))
        log = None if self.log is None else continued(self.log, name, taken)
        return dataclasses.replace(
            self, steps=steps, checkpoints=checkpoints, log=log, must_resume=False
        )
