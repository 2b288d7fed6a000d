"""The scales that a user states by name, also for quantities that share an array."""

from collections.abc import Mapping

from .._errors import InputError
from .._host import Samples
from ..spaces import Domain, Pairs, Scale, Space
from ..spaces._data._scales import Scales, candidate_scales, stated_scales
from ._names import separated


def with_scales(data: Pairs, scale: str | Mapping[str, str]) -> Pairs:
    """`scale` is one word for all the quantities, "NAME=KIND,..." or a dictionary."""
    given = data.inputs + data.targets
    names = [name for space, _ in given for name in space.parts]
    kinds = _parsed(scale, names) if isinstance(scale, str) else scale
    if unknown := set(kinds) - set(names):
        raise InputError(f"--scale names {min(unknown)!r}, not one of {', '.join(names)}.")
    return data.replace(scales=[_scales(space, samples, kinds) for space, samples in given])


def _parsed(text: str, names: list[str]) -> dict[str, str]:
    """A name with no kind of its own has that of the next one.

    >>> _parsed("u,v=log, p=asinh", [])
    {'u': 'log', 'v': 'log', 'p': 'asinh'}
    """
    if "=" not in text:
        return dict.fromkeys(names, text.strip().lower())
    kinds, waiting = {}, []
    for item in text.split(","):
        name, equals, kind = item.rpartition("=")
        waiting.append((name if equals else item).strip())
        if equals:
            kinds |= dict.fromkeys(waiting, kind.strip().lower())
            waiting = []
    if waiting:
        raise InputError(f"--scale gives {waiting[0]!r} no kind; write it as NAME=KIND,...")
    return kinds


def _scales(space: Space[Domain], samples: Samples, kinds: Mapping[str, str]) -> Scales | None:
    if not kinds.keys() & space.parts.keys():
        return None
    scales: list[Scale] = []
    for name, (own, values) in separated(space, samples).items():
        if name in kinds:
            found = stated_scales(kinds[name], values, own)
        else:  # `fit` chooses for a whole array only, so this takes the likeliest
            found = next(iter(candidate_scales(values, own)), ())
        scales += found or [Scale()] * own.channels
    return tuple(scales) if any(scale.kind != "linear" for scale in scales) else ()
