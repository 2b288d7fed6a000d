"""Finding a preset by its name, and building it for a run."""

import functools
import inspect
from collections.abc import Sequence

import equinox as eqx
import jax
from jaxtyping import PRNGKeyArray

from .._errors import InputError, require_callable, require_kind
from .._host import RUN_ONCE
from ..spaces import Pairs
from ._attention_network import attention_operator
from ._coordinates import deeponet, frechet_network, pca_net, pod_deeponet, quasi_polish_network
from ._mesh import mesh_operator
from ._operator import Operator
from ._packed import on_plain_pairs
from ._preset import Preset, Traits, traits_of
from ._spectral import fno, spectral_operator

PRESETS: dict[str, Preset] = {
    "spectral": spectral_operator,
    "fno": fno,
    "frechet": frechet_network,
    "quasi-polish": quasi_polish_network,
    "deeponet": deeponet,
    "pod-deeponet": pod_deeponet,
    "pca-net": pca_net,
    "attention": attention_operator,
    "mesh": mesh_operator,
}
ON_MESHES = ("attention", "mesh")
ON_SHARED_MESHES = ("pca-net", "pod-deeponet", "quasi-polish")
_A_PRESET = "a name, an `Operator`, or a function `(data, key=...)` that builds one"


def spelled(name: str) -> str:
    """A preset's name as `PRESETS` has it."""
    return name.lower().replace("_", "-")


def preset_name(function: object) -> str | None:
    """The name of a preset, with or without options bound; None for a function of the user's."""
    while isinstance(function, functools.partial):
        function = function.func
    return next((name for name, preset in PRESETS.items() if preset is function), None)


def grid_preset(model: object, *others: str) -> Preset:
    """A function as it is, or the network on grids that has this name. `others` are choices too."""
    return _among([name for name in PRESETS if name not in ON_MESHES], model, others)


def mesh_preset(model: object) -> Preset:
    """A function as it is, or the network on meshes that has this name."""
    return _among(ON_MESHES, model, ())


def _among(names: Sequence[str], model: object, others: Sequence[str]) -> Preset:
    if isinstance(model, str) and spelled(model) in names:
        return PRESETS[spelled(model)]
    if not callable(model) or isinstance(model, eqx.Module):
        choices = ", ".join(dict.fromkeys([*others, *names]))
        raise InputError(f"`model` must be a network preset, or one of {choices}.")
    return model  # pyright: ignore[reportReturnType]


def build(preset: Preset, data: Pairs, key: PRNGKeyArray, steps: float | None = None) -> Operator:
    """An untrained operator, from a preset that may size itself for a run of about `steps`.

    A function of your own is given one real field on each side: several quantities are packed
    into it, and it has any channels that a mask or a scale adds.
    """
    require_callable("model", preset, _A_PRESET, data, key=key)
    traits, bound = traits_of(preset), getattr(preset, "keywords", {})
    if traits and "steps" in inspect.signature(preset).parameters and "steps" not in bound:
        preset = functools.partial(preset, steps=steps)
    together = traits and traits.only_draws and not any(map(eqx.is_array, jax.tree.leaves(bound)))

    def make(pairs: Pairs) -> Operator:
        draw = lambda key: preset(pairs, key=key)
        model = jax.jit(draw, compiler_options=RUN_ONCE)(key) if together else draw(key)
        require_kind("model(data, key=key)", model, Operator, "an `Operator`")
        return model

    if isinstance(traits, Traits) and not traits.on_fields:
        return make(data)
    return on_plain_pairs(make, data, one_box=traits is not None)
