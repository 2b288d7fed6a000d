"""Calendar months as a time step. They differ in length, so each counts as the mean month."""

import datetime
import math

import numpy as np

from ._dates import are_dates, as_numbers

# In days, over the 400 years of the Gregorian calendar.
MONTH = 365.2425 / 12
# Dates at the start, the middle or the end of their months differ by at most so many days in them.
_DRIFT = 3


def are_whole_months(days: float | None) -> bool:
    return days is not None and days > 0 and math.isclose(days, MONTH * round(days / MONTH))


def by_months(dates: np.ndarray | None, stride: int, known: float | None) -> np.ndarray | None:
    """Rising times in days with even months, if these are dates whose step is whole months.

    Dates that are evenly spaced as they are stay so, unless a model is `known` to step by months.
    """
    if dates is None or not are_dates(dates):
        return None
    dates = np.sort(dates)[::stride]
    if len(dates) < 2 or not (np.ptp(np.diff(as_numbers(dates))) or are_whole_months(known)):
        return None
    days = dates if dates.dtype == object else dates.astype("datetime64[D]").tolist()
    months = np.array([12 * date.year + date.month for date in days])
    is_monthly = np.diff(months).all() and np.ptp([date.day for date in days]) <= _DRIFT
    return MONTH * (months - months[0]) if is_monthly else None


def on_calendar(times: np.ndarray, first: str, calendar: str) -> np.ndarray:
    """Undo `by_months`: the days since the `first` date, at its place in each month."""
    import cftime

    origin = cftime.num2date([0], f"days since {first}", calendar)[0]
    day, midnight = datetime.timedelta(days=1), {"hour": 0, "minute": 0, "second": 0}
    start = origin.replace(day=1, microsecond=0, **midnight)
    place, days = (origin - start) / day, []
    for time in times.tolist():
        years, month = divmod(origin.month - 1 + round(time / MONTH), 12)
        later = start.replace(year=origin.year + years, month=month + 1)
        if place == origin.daysinmonth / 2:
            within = later.daysinmonth / 2
        elif origin.day == origin.daysinmonth or origin.day > later.daysinmonth:
            within = place - origin.day + later.daysinmonth
        else:
            within = place
        days.append((later - origin) / day + within)
    return np.array(days)
