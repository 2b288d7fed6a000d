"""Learning from an equation, and inverse problems."""

from ..training import Fit
from ._boundary import Dirichlet, Neumann
from ._fit import fit
from ._informed import Informed
from ._inverse import Inversion, input_gradient, invert
from ._mixtures import mixtures
from ._rough import rough_solutions
from ._system import Equation
from ._terms import laplacian

__all__ = [
    "Dirichlet",
    "Equation",
    "Fit",
    "Informed",
    "Inversion",
    "Neumann",
    "fit",
    "input_gradient",
    "invert",
    "laplacian",
    "mixtures",
    "rough_solutions",
]
