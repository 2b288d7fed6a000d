"""What a dimension is for, by its name and by the CF attributes of its coordinate."""

from collections.abc import Mapping, Sequence

import numpy as np

from .._entries import Dimension
from ._dates import are_dates

_NAMES = {
    "sample": (
        "batch case ensemble member number realisation realization run sample simulation trajectory"
    ),
    "time": "lead_time step t time valid_time",
    "channel": "channel component variable",
    "space": "lat latitude lon longitude x y z",
}
_ROLE_BY_NAME = {name: role for role, names in _NAMES.items() for name in names.split()}
_ROLE_BY_AXIS = {"T": "time", "X": "space", "Y": "space", "Z": "space"}


def role_of(name: str, values: np.ndarray | None, attributes: Mapping[str, object]) -> str:
    """One of "sample", "time", "channel" and "space"; or "" if nothing says."""
    name = name.lower()
    role = _ROLE_BY_NAME.get(name) or _ROLE_BY_NAME.get(name.removesuffix("s"))
    if role or values is None:
        return role or ""
    if are_dates(values) or values.dtype.kind == "m":
        return "time"
    if values.dtype.kind == "U":
        return "label"
    return _ROLE_BY_AXIS.get(str(attributes.get("axis")), "")


def usual_axes(dimensions: Sequence[Dimension]) -> tuple[int | None, int | None]:
    """The axes of samples and of time, if no option or model says otherwise.

    With no dimension named for samples, they are on the first that is not space or channels.
    """
    sample = first_with(dimensions, "sample")
    if sample is None:
        sample = first_with(dimensions, "", "time", "label")
    return sample, first_with(dimensions, "time", skipped=sample)


def first_with(
    dimensions: Sequence[Dimension], *roles: str, skipped: int | None = None
) -> int | None:
    found = (i for i, own in enumerate(dimensions) if own.role in roles and i != skipped)
    return next(found, None)
