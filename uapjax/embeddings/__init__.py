"""Embeddings: maps H that turn an input of almost any kind into a vector of coordinates.

The coordinates lie in the Hilbert cube. For functions on a grid, use `Coefficients`, `Sensors` or
`Principal`. For other inputs there are `Integrals` (point clouds), `Path` (irregular time series)
and `Distances` (anything with a metric). `Joint` combines several embeddings.
"""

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
