"""Presets: short assemblies of the public parts, each built for a data set."""

from ..spaces import Scaling
from ._bands import Bands
from ._catalogue import PRESETS, build, grid_preset, spelled
from ._conditioning import ConditionedLayers, Conditioning
from ._coordinates import deeponet, frechet_network, pca_net, pod_deeponet, quasi_polish_network
from ._mesh import MeshNetwork, mesh_operator
from ._networks import AbstractNetwork, CoordinateNetwork, FieldNetwork, Rates
from ._operator import Operator
from ._packing import PackedNetwork, Packing
from ._preset import Preset, is_preset
from ._prior import Prior
from ._ridge import Matern, Ridge
from ._spectral import fno, shares_domain, spectral_operator
from ._vectors import vector_operator

__all__ = [
    "PRESETS",
    "AbstractNetwork",
    "Bands",
    "ConditionedLayers",
    "Conditioning",
    "CoordinateNetwork",
    "FieldNetwork",
    "Matern",
    "MeshNetwork",
    "Operator",
    "PackedNetwork",
    "Packing",
    "Preset",
    "Prior",
    "Rates",
    "Ridge",
    "Scaling",
    "build",
    "deeponet",
    "fno",
    "frechet_network",
    "grid_preset",
    "is_preset",
    "mesh_operator",
    "pca_net",
    "pod_deeponet",
    "quasi_polish_network",
    "shares_domain",
    "spectral_operator",
    "spelled",
    "vector_operator",
]
