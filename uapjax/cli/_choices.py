"""The options of `fit` that say what to learn, and the checks of how they go together."""

import dataclasses
import functools
import inspect
from typing import Any, Self

import uapjax as ux

from ._options import refuse

SIZES = ("width", "depth", "modes")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Choices:
    """Each field is the option of that name, but for `trained`: the model of --from."""

    input: str | None
    target: str | None
    grid: str | None
    input_channels: str | None
    target_channels: str | None
    gaps: bool
    outside: bool | None
    scale: str | None
    group: str | None
    labels: bool
    mesh: int
    features: str | None
    model: str | None
    width: int | None
    depth: int | None
    modes: list[int] | None
    symmetry: list[str] | None
    calibration: float
    generative: bool
    conditional: bool
    classes: str | None
    parameters: str | None
    forcing: str | None
    members: int | None
    history: int | None
    unroll: int | None
    conserve_mean: bool | None
    dirichlet: bool
    trained: Any = None

    @property
    def is_trajectory(self) -> bool:
        return self.model is not None and self.model.lower() == "trajectory"

    def given(self, *names: str) -> dict[str, Any]:
        """Those of these options that are set."""
        return {name: getattr(self, name) for name in names if getattr(self, name)}

    def refuse(self, reason: str, *names: str) -> None:
        """Refuse any of these options that is set. Its flag completes the `reason`."""
        refuse(reason, self.given(*names))

    def starting_from(self, trained: Any) -> Self:
        """These choices for fine-tuning a model, which settles the kind and the architecture."""
        self.refuse("--from keeps the model's own architecture, so it takes no", *SIZES)
        is_stepper = isinstance(trained, ux.dynamics.Stepper)
        is_generative = isinstance(trained, ux.diffusion.Diffusion)
        is_conditional = (
            is_generative
            and trained.given_space is not None
            and trained.inputs.without_classes is not None
        )
        reason = "--from keeps the kind of its model, so it takes no"
        if not (is_stepper and self.is_trajectory):
            self.refuse(reason, "model")
        if not is_generative:
            self.refuse(reason, "generative")
        if not is_conditional:
            self.refuse(reason, "conditional")
        return dataclasses.replace(
            self,
            trained=trained,
            model="trajectory" if is_stepper else None,
            generative=is_generative,
            conditional=is_conditional,
        )

    def network(self, default: str) -> Any:
        """The `model` of a `fit` function. Sizes apply to the named preset, or `default`."""
        if self.trained is not None:
            return self.trained
        name = None if self.is_trajectory else self.model
        sizes = self.given(*SIZES)
        if (self.generative or self.conditional) and ux.models.spelled(name or "") == "frechet":
            self.refuse("The generative model 'frechet' takes no", *SIZES)
        return _sized(name or default, sizes) if sizes else name


def counts_of_modes(modes: str | None) -> list[int] | None:
    if modes is None:
        return None
    if not all(count.strip().isdecimal() and int(count) > 0 for count in modes.split(",")):
        raise ux.InputError(f"--modes is like 16 or 16,8; not {modes!r}.")
    return [int(count) for count in modes.split(",")]


def _sized(name: str, sizes: dict[str, Any]) -> Any:
    """The preset of this name with these sizes, each of which it must have."""
    presets = ux.models.PRESETS
    if ux.models.spelled(name) not in (*presets, "linear", "kernel", "bochner"):
        raise ux.InputError(f"Unknown model {name!r}; use {', '.join(presets)}.")
    for size in sizes:
        having = [own for own in presets if size in inspect.signature(presets[own]).parameters]
        if ux.models.spelled(name) not in having:
            raise ux.InputError(
                f"The model {name!r} has no --{size}. Leave that out, or choose a --model that has "
                f"one: {', '.join(having)}."
            )
    return functools.partial(presets[ux.models.spelled(name)], **sizes)
