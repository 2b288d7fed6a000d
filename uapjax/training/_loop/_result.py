import dataclasses
from collections.abc import Mapping, Sequence
from typing import Generic, NamedTuple, NoReturn

from typing_extensions import TypeVar

from ..._errors import ArgumentError, InputError
from ...models import Operator
from ...spaces import Pairs
from .._evaluation._errors import Errors
from ._run import Record

Model = TypeVar("Model", default=Operator, covariant=True)
Score = TypeVar("Score", default=Errors, covariant=True)


class _NotTheModel(InputError, AttributeError):
    """It is an `AttributeError` too, so that `hasattr` works."""


class Candidate(NamedTuple):
    """A model that `fit` tried, with its errors on the validation samples."""

    name: str
    model: Operator
    errors: Errors
    seconds: float
    note: str


class HeldOut(NamedTuple):
    """The validation pairs, and the chosen model as it was before any refit to all the samples."""

    model: Operator
    data: Pairs


@dataclasses.dataclass(frozen=True)
class Fit(Generic[Model, Score]):
    """A trained model, with its error on held-out samples beside that of a trivial answer.

    `validation` and `baseline` are `Errors` for pairs, and numbers for other tasks. `figures` has
    what else a task reports, such as `residual` or `horizon`; each is an attribute too. `stopped`
    says that training was given up early.
    """

    model: Model
    validation: Score
    baseline: Score
    history: list[Record]
    seconds: float
    _: dataclasses.KW_ONLY
    diverged: bool = False
    stopped: bool = False
    name: str = "your model"
    measure: str = "validation error"
    baseline_name: str = "the baseline"
    candidates: Sequence[Candidate] = ()
    held_out: HeldOut | None = None
    notes: Sequence[str] = ()
    figures: Mapping[str, float] = dataclasses.field(default_factory=dict)

    def __getattr__(self, name: str) -> float:
        if name not in vars(self).get("figures", {}):
            raise _NotTheModel(f"A `Fit` has no {name!r}. The trained model is its `.model`.")
        return self.figures[name]

    def __call__(self, *arguments: object, **keywords: object) -> NoReturn:
        raise ArgumentError("A `Fit` is not a model. The trained model is its `.model`.")

    @property
    def steps(self) -> int:
        return self.history[-1].steps if self.history else 0

    def __str__(self) -> str:
        if not self.candidates:
            errors = f"{self.measure} {self.validation:.4g}; "
            errors += f"for {self.baseline_name}, {self.baseline:.4g}"
            effort = f"trained for {self.steps} steps in {self.seconds:.1f} s"
            return "\n".join([*self.notes, errors, effort])
        lines = [
            *self.notes,
            "validation errors:",
            _row(" ", self.baseline_name, self.baseline, ""),
        ]
        for name, _, errors, seconds, note in self.candidates:
            mark = "*" if name == self.name else " "
            lines.append(_row(mark, name, errors, f"; {note}, {seconds:.1f} s"))
        return "\n".join([*lines, f"fitted '{self.name}' in {self.seconds:.1f} s"])

    __repr__ = __str__


def _row(mark: str, name: str, errors: object, note: str) -> str:
    headline, *details = str(errors).splitlines()
    return "\n".join([f"{mark} {name:<13}{headline}{note}", *(" " * 15 + line for line in details)])
