"""Whether a variable's `units` are those that a model was trained on."""

import re
import warnings

from ..._errors import InputError

# Common units, each with its spellings. Case, spaces and the signs of powers are left out.
_UNITS = (
    "k kelvin degk degreek degreesk",
    "c °c degc degreec degreesc celsius degreecelsius degreescelsius",
    "°f degf degreef degreesf fahrenheit",
    "pa pascal pascals n/m2 nm-2",
    "hpa mb mbar millibar millibars",
    "kpa",
    "bar",
    "atm",
    "psi",
    "m meter meters metre metres gpm",
    "km",
    "cm",
    "mm kg/m2 kgm-2",
    "ft feet",
    "m/s ms-1 meter/second meters/second",
    "km/h kmh-1",
    "cm/s cms-1",
    "kt kts knot knots",
    "mph",
    "mm/day mm/d mmday-1 mmd-1",
    "mm/h mm/hr mmh-1 mmhr-1",
    "mm/s mms-1 kg/m2/s kgm-2s-1",
    "1 kg/kg kgkg-1 fraction (0-1)",
    "g/kg gkg-1",
    "% percent",
    "degree degrees deg",
    "rad radian radians",
)


def compare_units(name: str, found: str, known: str) -> None:
    """Refuse another unit. A spelling that is not listed may mean the same, and gets a warning."""
    spellings = {re.sub(r"[\s_.*^]", "", units.lower()) for units in (found, known)}
    listed = [unit.split() for unit in _UNITS if spellings.intersection(unit.split())]
    if found == known or any(spellings.issubset(unit) for unit in listed):
        return
    message = f"{name!r} is in {found!r}, but the model was trained in {known!r}."
    if len(listed) > 1:
        raise InputError(f"{message} Convert its values, and set its `units` attribute to match.")
    warnings.warn(f"{message} Nothing is converted.", stacklevel=3)
