"""Finding a preset by its name."""

import functools
from collections.abc import Sequence

import equinox as eqx

from .._errors import InputError
from ._attention_network import attention_operator
from ._coordinates import deeponet, frechet_network, pca_net, pod_deeponet, quasi_polish_network
from ._field import field_operator
from ._mesh import mesh_operator
from ._multilevel_preset import multilevel_operator
from ._preset import Preset
from ._spectral import fno, spectral_operator

PRESETS: dict[str, Preset] = {
    "field": field_operator,
    "spectral": spectral_operator,
    "multilevel": multilevel_operator,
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
