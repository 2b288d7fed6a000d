"""Presets: short assemblies of the public parts, each built for a data set."""

from ..spaces import Scaling
from ._attention import Attention
from ._attention_block import AttentionBlock
from ._attention_network import AttentionNetwork, attention_operator
from ._bands import Bands, conformal_quantile, described_with, local_squares
from ._build import build
from ._catalogue import (
    ON_MESHES,
    ON_SHARED_MESHES,
    PRESETS,
    grid_preset,
    mesh_preset,
    preset_name,
    spelled,
)
from ._cells import Neighbours
from ._conditioning import ConditionedLayers, Conditioning
from ._coordinates import deeponet, frechet_network, pca_net, pod_deeponet, quasi_polish_network
from ._corrected import Corrected, Rewired, Wire
from ._field import field_network, field_operator
from ._hidden import tolerance_for
from ._known_mesh import KnownMesh
from ._mesh import MeshNetwork, mesh_operator
from ._multilevel import Level, MultilevelNetwork
from ._multilevel_preset import multilevel_operator
from ._networks import AbstractNetwork, CoordinateNetwork, FieldNetwork, Rates
from ._node_packing import NodePacking
from ._novelty._seen import Seen
from ._novelty._verdict import Given, Novelty
from ._numbering import Numbering
from ._operator import Operator
from ._packed import PackedNetwork
from ._packing import Packing
from ._preset import Preset, is_preset
from ._prior import Prior
from ._pursuit import BrokenLine, pursuit
from ._ridge import AbstractSolved, Matern, Ridge
from ._shared_mesh import SharedMeshNetwork
from ._spectral import fno, shares_domain, spectral_operator
from ._training_pairs import TrainingPairs
from ._vectors import vector_operator
from ._warped import GaussianSeries, SideBySide, Warp, WarpedKernel

__all__ = [
    "ON_MESHES",
    "ON_SHARED_MESHES",
    "PRESETS",
    "AbstractNetwork",
    "AbstractSolved",
    "Attention",
    "AttentionBlock",
    "AttentionNetwork",
    "Bands",
    "BrokenLine",
    "ConditionedLayers",
    "Conditioning",
    "CoordinateNetwork",
    "Corrected",
    "FieldNetwork",
    "GaussianSeries",
    "Given",
    "KnownMesh",
    "Level",
    "Matern",
    "MeshNetwork",
    "MultilevelNetwork",
    "Neighbours",
    "NodePacking",
    "Novelty",
    "Numbering",
    "Operator",
    "PackedNetwork",
    "Packing",
    "Preset",
    "Prior",
    "Rates",
    "Rewired",
    "Ridge",
    "Scaling",
    "Seen",
    "SharedMeshNetwork",
    "SideBySide",
    "TrainingPairs",
    "Warp",
    "WarpedKernel",
    "Wire",
    "attention_operator",
    "build",
    "conformal_quantile",
    "deeponet",
    "described_with",
    "field_network",
    "field_operator",
    "fno",
    "frechet_network",
    "grid_preset",
    "is_preset",
    "local_squares",
    "mesh_operator",
    "mesh_preset",
    "multilevel_operator",
    "pca_net",
    "pod_deeponet",
    "preset_name",
    "pursuit",
    "quasi_polish_network",
    "shares_domain",
    "spectral_operator",
    "spelled",
    "tolerance_for",
    "vector_operator",
]
