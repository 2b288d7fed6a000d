"""Neurons ⟨ℓ, σ(Ax + b)⟩: activations σ, linear operators A, and layers."""

from ._activations import (
    AbstractSeparating,
    FiniteRank,
    Gated,
    Pointwise,
    RankOne,
    as_activation,
    gelu,
    ramp,
)
from ._adapted import AdaptedLayer, as_layer
from ._check import ActivationReport, check_activation
from ._layers import Chain, Layer, Parallel, Residual, mlp
from ._multipliers import FactoredMultiplier, Multiplier
from ._neuron import Neurons, neuron
from ._operators import AbstractLinear, Dense, Diagonal, Identity, LowRank, Product, Sparse, Sum
from ._spherical import Geography, SphericalFilter
from ._stencil import Stencil

__all__ = [
    "AbstractLinear",
    "AbstractSeparating",
    "ActivationReport",
    "AdaptedLayer",
    "Chain",
    "Dense",
    "Diagonal",
    "FactoredMultiplier",
    "FiniteRank",
    "Gated",
    "Geography",
    "Identity",
    "Layer",
    "LowRank",
    "Multiplier",
    "Neurons",
    "Parallel",
    "Pointwise",
    "Product",
    "RankOne",
    "Residual",
    "Sparse",
    "SphericalFilter",
    "Stencil",
    "Sum",
    "as_activation",
    "as_layer",
    "check_activation",
    "gelu",
    "mlp",
    "neuron",
    "ramp",
]
