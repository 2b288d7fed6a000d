"""Grids, bases, norms, Gaussian measures and pairs of samples."""

from .._host import Stored
from ._axis import Axis
from ._basis import AbstractBasis, AbstractIntervalBasis, Tensor, Where
from ._data._codebook import Codebook
from ._data._fills import Fill, blank_fills, blanked, check_fills, stated_fills, with_fills
from ._data._groups import as_groups
from ._data._pairs import Pairs
from ._data._periodic import periodic_space
from ._data._product import Product, Several, Side, by_factor, each, single, together
from ._data._quantity import Quantity
from ._data._rows import is_row
from ._data._scales import Scales, candidate_scales, scales_of_numbers
from ._data._scaling import Scale, Scaling
from ._data._space import Arrangement, Space
from ._domain import AbstractDomain
from ._families import BSpline, Cosine, Fourier, Legendre, Sine, basis_for
from ._gaps import fill_gaps, nearest_points
from ._gaussian import GaussianMeasure
from ._geometry import Geometry
from ._grid import Grid
from ._harmonics import SphericalHarmonics
from ._latitudes import Latitudes
from ._local import derivative, interpolate, restrict
from ._mesh import Domain, Mesh, Nodes
from ._norms import AbstractNorm, Lp, Sobolev, Sup, bochner_norm
from ._pod import POD
from ._scattered import interpolate_scattered
from ._sphere import Sphere

__all__ = [
    "POD",
    "AbstractBasis",
    "AbstractDomain",
    "AbstractIntervalBasis",
    "AbstractNorm",
    "Arrangement",
    "Axis",
    "BSpline",
    "Codebook",
    "Cosine",
    "Domain",
    "Fill",
    "Fourier",
    "GaussianMeasure",
    "Geometry",
    "Grid",
    "Latitudes",
    "Legendre",
    "Lp",
    "Mesh",
    "Nodes",
    "Pairs",
    "Product",
    "Quantity",
    "Scale",
    "Scales",
    "Scaling",
    "Several",
    "Side",
    "Sine",
    "Sobolev",
    "Space",
    "Sphere",
    "SphericalHarmonics",
    "Stored",
    "Sup",
    "Tensor",
    "Where",
    "as_groups",
    "basis_for",
    "blank_fills",
    "blanked",
    "bochner_norm",
    "by_factor",
    "candidate_scales",
    "check_fills",
    "derivative",
    "each",
    "fill_gaps",
    "interpolate",
    "interpolate_scattered",
    "is_row",
    "nearest_points",
    "periodic_space",
    "restrict",
    "scales_of_numbers",
    "single",
    "stated_fills",
    "together",
    "with_fills",
]
