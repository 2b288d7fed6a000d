"""Reading a file as a suggested line would, so that no line is printed that fails at once."""

import warnings
from collections.abc import Mapping
from typing import Any

from ..._errors import InputError
from .._listing import Sources
from .._read import read
from .._read_functions import read_functions

# The fewest samples that a time step, an operator and a law can be learned from.
_FEWEST_TRAJECTORIES = 1
_FEWEST_PAIRS = 2
_FEWEST_FUNCTIONS = 4


def read_as_fit(path: Sources, options: Mapping[str, Any]) -> None:
    """Raise what `fit` would, given these options by their names in Python."""
    options = dict(options)
    is_stepper, is_law = bool(options.pop("model", None)), options.pop("generative", None)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # `fit` will give them
        if is_stepper or is_law:
            key, options["channels"] = (options.pop(n, None) for n in ("input", "input_channels"))
            count = len(read_functions(path, key, trajectories=is_stepper, **options).values)
            fewest = _FEWEST_TRAJECTORIES if is_stepper else _FEWEST_FUNCTIONS
        else:
            count, fewest = len(read(path, **options)), _FEWEST_PAIRS
    if count < fewest:
        raise InputError(
            f"It has {count} samples, and needs {fewest} or more. If they are on the last axis, "
            "add --sample-axis last; if each file is one, name them all."
        )
