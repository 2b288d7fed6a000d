"""What a model remembers of a variable, so that its predictions can be labelled alike."""

import dataclasses
import json
from collections.abc import Hashable, Mapping
from typing import Self

import numpy as np

Attributes = dict[str, str | float | list[str] | list[float]]

# These describe the stored values, or name variables that are not written.
_UNTRUE_OF_PREDICTIONS = {
    "actual_range",
    "ancillary_variables",
    "bounds",
    "cell_measures",
    "climatology",
    "coordinates",
    "formula_terms",
    "valid_max",
    "valid_min",
    "valid_range",
}


@dataclasses.dataclass(frozen=True)
class Coordinate:
    """A coordinate variable. One with no `values` is remembered for its attributes alone."""

    dimensions: list[str]
    attributes: Attributes
    values: list | float | str | None = None
    dtype: str = "float64"


@dataclasses.dataclass(frozen=True)
class Labels:
    """A variable's name, all its dimensions in the file's order, and what the file says of it."""

    name: str
    dimensions: list[str]
    attributes: Attributes
    file_attributes: Attributes
    coordinates: dict[str, Coordinate]
    channel_dimension: str = ""
    channels: int = 1

    def to_json(self) -> str:
        coordinates = {name: vars(own) for name, own in self.coordinates.items()}
        return json.dumps(vars(self) | {"coordinates": coordinates})

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        coordinates = {name: Coordinate(**own) for name, own in fields["coordinates"].items()}
        return cls(**fields | {"coordinates": coordinates})


def kept_attributes(attributes: Mapping[Hashable, object]) -> Attributes:
    """The attributes that hold of a prediction too, as values that JSON and NetCDF both take."""
    return {
        str(name): _plain(value)
        for name, value in attributes.items()
        if name not in _UNTRUE_OF_PREDICTIONS and not str(name).startswith("_")
    }


def _plain(value: object) -> str | float | list[str] | list[float]:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    items = np.array(value, object)
    if items.ndim < 2 and items.size and all(map(np.isscalar, items.flat)):
        array = np.asarray(value)
        if array.dtype.kind in "biufU":
            return (array.astype(int) if array.dtype == bool else array).tolist()
    return str(value)
