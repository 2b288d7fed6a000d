"""Dates and durations, which are NumPy's or, in other calendars, cftime's."""

import datetime

import numpy as np

_DAY = np.timedelta64(1, "D")


def are_dates(values: np.ndarray) -> bool:
    if values.dtype == object:
        return values.size > 0 and hasattr(values.flat[0], "calendar")
    return values.dtype.kind == "M"


def as_numbers(values: np.ndarray) -> np.ndarray:
    """Dates as days since the first, and durations as days, whatever unit a file counts in."""
    if values.dtype.kind == "m":
        return values / _DAY
    if not are_dates(values):
        return values
    elapsed = values - values[:1]
    if values.dtype == object:
        return (elapsed / datetime.timedelta(days=1)).astype(float)
    return elapsed / _DAY


def first_date(values: np.ndarray) -> tuple[str, str]:
    """The first date in ISO 8601, and its calendar."""
    if values.dtype == object:
        return values[0].isoformat(), values[0].calendar
    return str(values[0].astype("datetime64[us]")), "proleptic_gregorian"


def in_coarsest_unit(values: np.ndarray) -> np.ndarray:
    """Equal dates then print alike, so that ids from different files can be matched."""
    if values.dtype.kind in "mM":
        for unit in ("D", "s"):
            coarse = values.astype(f"{values.dtype.kind}8[{unit}]")
            if np.array_equal(coarse, values):
                return coarse
    return values


def dates_as_text(values: np.ndarray) -> np.ndarray:
    """For formats that have no dates. Other values are returned as they are."""
    if values.dtype == object and are_dates(values):
        return np.array([date.isoformat() for date in values])
    if values.dtype.kind in "mM":
        return np.array([str(value) for value in values])
    return values
