"""What the library knows of its own presets, whatever options are bound to them."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

from ..spaces import Pairs
from ._operator import Operator
from ._packing import on_plain_pairs

Preset = Callable[..., Operator]
_Preset = TypeVar("_Preset", bound=Preset)


class Traits(NamedTuple):
    on_fields: bool
    """It maps one field to another on the same box, so other data is packed for it."""
    only_draws: bool
    """It needs nothing from JAX but random draws, which compile sooner together."""


def preset(*, on_fields: bool = False, only_draws: bool = False) -> Callable[[_Preset], _Preset]:
    def decorate(function: _Preset) -> _Preset:
        @functools.wraps(function)
        def for_any_data(data: Pairs, **options: Any) -> Operator:
            make = functools.partial(function, **options)
            return on_plain_pairs(make, data, one_box=True) if on_fields else make(data)

        vars(for_any_data)["traits"] = Traits(on_fields, only_draws)
        return cast(_Preset, for_any_data)

    return decorate


def traits_of(function: object) -> Traits | None:
    """None for a function of the user's."""
    while isinstance(function, functools.partial):
        function = function.func
    return getattr(function, "traits", None)


def is_preset(function: object) -> bool:
    """Whether this is one of the library's presets, with or without options bound."""
    return traits_of(function) is not None
