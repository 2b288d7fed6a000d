"""Grids, bases, norms, Gaussian measures and pairs of samples."""

from .._host import Stored
from ._basis import AbstractBasis, AbstractIntervalBasis, Tensor, Where
from ._data._codebook import Codebook
from ._data._pairs import Pairs
from ._data._scaling import Scaling
from ._data._space import Arrangement, Space
from ._families import BSpline, Cosine, Fourier, Legendre, Sine, basis_for
from ._gaps import fill_gaps
from ._gaussian import GaussianMeasure
from ._grid import Axis, Grid
from ._local import derivative, interpolate, restrict
from ._mesh import Mesh
from ._norms import AbstractNorm, Lp, Sobolev, Sup, bochner_norm
from ._pod import POD

__all__ = [
    "POD",
    "AbstractBasis",
    "AbstractIntervalBasis",
    "AbstractNorm",
    "Arrangement",
    "Axis",
    "BSpline",
    "Codebook",
    "Cosine",
    "Fourier",
    "GaussianMeasure",
    "Grid",
    "Legendre",
    "Lp",
    "Mesh",
    "Pairs",
    "Scaling",
    "Sine",
    "Sobolev",
    "Space",
    "Stored",
    "Sup",
    "Tensor",
    "Where",
    "basis_for",
    "bochner_norm",
    "derivative",
    "fill_gaps",
    "interpolate",
    "restrict",
]
