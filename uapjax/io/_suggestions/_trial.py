"""Reading a file as a suggested line would, so that no line is printed that fails at once."""

import warnings
from collections.abc import Mapping
from typing import Any

from .._listing import Sources
from .._read import read
from .._read_functions import read_functions


def read_as_fit(path: Sources, options: Mapping[str, Any]) -> object:
    """With the options of `fit`, by their names in Python."""
    options = dict(options)
    is_stepper, is_law = options.pop("model", None), options.pop("generative", None)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # `fit` will give them
        if not (is_stepper or is_law):
            return read(path, **options)
        options["channels"], key = options.pop("input_channels", None), options.pop("input", None)
        return read_functions(path, key, trajectories=bool(is_stepper), **options)
