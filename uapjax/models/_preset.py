"""What the library knows of its own presets, whatever options are bound to them."""

import functools
import inspect
import numbers
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar, cast

from .._errors import require_callable, require_counts, require_kind, require_known
from .._random import require_key
from ..spaces import Pairs
from ._numbering import Numbering
from ._operator import Operator
from ._packed import on_plain_pairs

Preset = Callable[..., Operator]
_Preset = TypeVar("_Preset", bound=Preset)

WIDEST = 128


class Traits(NamedTuple):
    on_fields: bool
    """It maps one field to another on the same box, so other data is packed for it."""
    only_draws: bool
    """It needs nothing from JAX but random draws, which compile sooner together."""


def preset(
    *, on_fields: bool = False, only_draws: bool = False, on_numbered: bool = False
) -> Callable[[_Preset], _Preset]:
    """With `on_numbered`, it needs no order among a field's points, and takes a shared mesh."""

    def decorate(function: _Preset) -> _Preset:
        @functools.wraps(function)
        def for_any_data(data: Pairs, **options: Any) -> Operator:
            _check(function, data, options)
            make = functools.partial(function, **options)
            if on_numbered and (numbering := Numbering.required(data, may_move=False)).meshes:
                return numbering.operator(make(numbering.pairs(data)).network, data)
            return on_plain_pairs(make, data, one_box=True) if on_fields else make(data)

        vars(for_any_data)["traits"] = Traits(on_fields, only_draws)
        return cast(_Preset, for_any_data)

    return decorate


def _check(function: Preset, data: Pairs, options: Mapping[str, Any]) -> None:
    """The arguments that the presets share."""
    require_kind("data", data, Pairs, "`ux.Pairs(x, y)`")
    require_known(options, list(inspect.signature(function).parameters)[1:])
    require_key(options.get("key"))
    if options.get("width") is not None:
        require_counts(width=options["width"])
    require_kind("depth", options.get("depth"), numbers.Integral | None, "a whole number")
    if options.get("activation") is not None:
        require_callable("activation", options["activation"], "a function, such as `jnp.tanh`", 0)


def width_for(steps: float | None, usual: int, usual_steps: int, least: int = 0) -> int:
    """A multiple of 8 that is `usual` up to `usual_steps`, and doubles for 16 times as many."""
    wanted = usual * max(1, (steps or 0) / usual_steps) ** 0.25
    return min(8 * round(max(wanted, least) / 8), WIDEST)


def traits_of(function: object) -> Traits | None:
    """None for a function of the user's."""
    while isinstance(function, functools.partial):
        function = function.func
    return getattr(function, "traits", None)


def is_preset(function: object) -> bool:
    """Whether this is one of the library's presets, with or without options bound."""
    return traits_of(function) is not None
