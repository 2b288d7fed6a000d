"""A model's remembered options are for files like its training file, not for any in its shape."""

import contextlib
import itertools
from collections.abc import Callable

from .._errors import InputError
from ..spaces import Arrangement
from ._request import Wanted

_RESHAPING = ("stride", "sample_axis", "time_axis")


def as_needed(wanted: Wanted, shape_of: Callable[[Wanted], tuple[int, ...]]) -> Wanted:
    """The array without the fewest remembered options that keep it from the model's shape.

    If it has that shape with all of them, or has it in no case, they all apply.
    """
    request, plain = wanted.request, Arrangement()
    names = [
        name
        for name in (("stride",) if request.file.is_table else _RESHAPING)
        if request.options.get(name) is None
        and getattr(request.arrangement, name) != getattr(plain, name)
    ]
    if request.like is None or request.like.mesh or not names:
        return wanted
    for count in range(len(names) + 1):
        for dropped in itertools.combinations(names, count):
            changed = wanted.rearranged(**{name: getattr(plain, name) for name in dropped})
            with contextlib.suppress(InputError):
                if shape_of(changed) == request.like.shape:
                    return changed
    return wanted
