"""Learning from an equation, checking a model against one, and inverse problems."""

from ..training import Fit
from ._boundary import Dirichlet, Neumann, Robin
from ._fit import fit
from ._informed import Informed
from ._inverse import Inversion, input_gradient, invert
from ._mixtures import mixtures
from ._residual import Face, Residual, residual
from ._rough import rough_solutions
from ._system import Equation
from ._terms import laplacian

__all__ = [
    "Dirichlet",
    "Equation",
    "Face",
    "Fit",
    "Informed",
    "Inversion",
    "Neumann",
    "Residual",
    "Robin",
    "fit",
    "input_gradient",
    "invert",
    "laplacian",
    "mixtures",
    "residual",
    "rough_solutions",
]
