"""Maps H from inputs of almost any kind into the Hilbert cube."""

from ._averages import Averages
from ._base import AbstractEmbedding, Joint, unseparated
from ._distances import Distances, edit_distance
from ._fields import Coefficients, Principal, Sensors, numbers
from ._scattered import Integrals, Path
from ._standardised import FromCube, Standardised

__all__ = [
    "AbstractEmbedding",
    "Averages",
    "Coefficients",
    "Distances",
    "FromCube",
    "Integrals",
    "Joint",
    "Path",
    "Principal",
    "Sensors",
    "Standardised",
    "edit_distance",
    "numbers",
    "unseparated",
]
