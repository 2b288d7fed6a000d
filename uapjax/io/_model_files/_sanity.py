"""Checks on a model's parts, which are rebuilt from a file without their constructors."""

import dataclasses
import types
import typing
from typing import Any

import equinox as eqx
import jax
import numpy as np

from ..._errors import InputError
from ..._frozen import AbstractFrozen
from ...models import Operator
from ...spaces import (
    AbstractIntervalBasis,
    Axis,
    Grid,
    Nodes,
    Scale,
    Space,
    SphericalHarmonics,
    each,
)

_MOST_FUNCTIONS, _MOST_COUNTED = 2**16, 2**28


def check_part(part: Any) -> None:
    """Refuse one of the library's own parts if a field is of the wrong kind or absurdly large."""
    name = type(part).__name__
    for field in dataclasses.fields(part):
        value = getattr(part, field.name)
        value = value.item() if isinstance(value, np.generic) else value
        if not _fits(value, field.type):
            raise InputError(f"The {field.name!r} of a {name} cannot be a {type(value).__name__}.")
        basis = isinstance(part, AbstractIntervalBasis | SphericalHarmonics)
        limit = _MOST_FUNCTIONS if basis else _MOST_COUNTED
        if isinstance(value, int) and field.type is not float and abs(value) > limit:
            raise InputError(f"The {field.name!r} of a {name} is past the limit of {limit:,}.")
    if isinstance(part, Grid):
        type(part)(*part.axes)
    elif isinstance(part, Axis | Nodes | Scale | Space):
        part.__post_init__()
    elif isinstance(part, Operator):
        scalings = [each(own) for own in (part.input_scaling, part.target_scaling)]
        if [len(own) for own in scalings] != [len(part.domain.factors), len(part.codomain.factors)]:
            raise InputError("An Operator needs one scaling for each of its quantities.")


def _fits(value: Any, kind: Any) -> bool:
    """Loosely, so that any object of the user's may stand where a trainable module is declared."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if isinstance(kind, typing.TypeVar):
        return _fits(value, kind.__bound__)
    if dataclasses.is_dataclass(origin):
        return _fits(value, origin)
    if origin in (typing.Union, types.UnionType):
        return any(_fits(value, option) for option in arguments)
    if origin is tuple:
        kinds = [option for option in arguments if option is not ...]
        return isinstance(value, tuple | list) and all(
            any(_fits(item, option) for option in kinds) for item in value
        )
    if kind is float:
        return isinstance(value, int | float) or eqx.is_array(value)
    if kind in (int, bool, str, types.NoneType):
        return isinstance(value, int | np.integer if kind in (int, bool) else kind)
    if (
        isinstance(kind, type)
        and issubclass(kind, eqx.Module)
        and not issubclass(kind, AbstractFrozen)
    ):
        return not isinstance(value, int | float | str | tuple | list | dict | jax.Array | None)
    if dataclasses.is_dataclass(kind):
        return isinstance(value, typing.cast(type, kind))
    if kind is jax.Array or getattr(kind, "array_type", None) is jax.Array:
        return eqx.is_array_like(value)
    return True
