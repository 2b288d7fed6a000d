"""Repeating a layer, and the constructions in Kratsios's paper on universal approximation.

`iterate` applies a layer S to an input n times. `compose` builds f∘Sⁿ, which is the n-th iterate of
the composition operator Φf = f∘S. The other names implement results of the paper, and their
docstrings cite its theorems by number.
"""

from ._activations import LeakyAffine, Transitive, example_7, example_8
from ._compose import Composed, compose
from ._convex import ConvexCombination, DepthBound, depth_bound
from ._diagonal import DiagonalLayer, Inverse
from ._free_space import Molecule, dirac
from ._grafts import Escape, Grafted, escape_time, graft, visiting
from ._growth import GrowthControlled, Power, d_ucc, weighted_norm
from ._indicators import Indicators
from ._iterate import iterate, log_jacobian, safe_depth
from ._narrow import DeepNarrow, shallow_head
from ._operator_norm import composition_norm
from ._stack import Stack
from ._transitivity import Verdict, check_layer
from ._transport import Expansion, ShiftOrbit, Transported, weighted_shift

__all__ = [
    "Composed",
    "ConvexCombination",
    "DeepNarrow",
    "DepthBound",
    "DiagonalLayer",
    "Escape",
    "Expansion",
    "Grafted",
    "GrowthControlled",
    "Indicators",
    "Inverse",
    "LeakyAffine",
    "Molecule",
    "Power",
    "ShiftOrbit",
    "Stack",
    "Transitive",
    "Transported",
    "Verdict",
    "check_layer",
    "compose",
    "composition_norm",
    "d_ucc",
    "depth_bound",
    "dirac",
    "escape_time",
    "example_7",
    "example_8",
    "graft",
    "iterate",
    "log_jacobian",
    "safe_depth",
    "shallow_head",
    "visiting",
    "weighted_norm",
    "weighted_shift",
]
