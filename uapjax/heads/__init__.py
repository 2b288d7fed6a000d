"""Heads: maps that turn a network's output vector into a function, or into numbers.

A head takes coefficients c and returns Σ c_m v_m, on a grid or at any points. Heads differ in where
the functions v_m come from: a fixed basis (`BasisHead`), the training targets (`PODHead`) or a
network (`LearnedHead`). For classes and other finite sets of outputs, see `spaces.Codebook`.
"""

from ._bochner import AbstractHead, BasisHead, LearnedHead, PODHead, SampledHead
from ._channels import ChannelHead
from ._joint import JointHead
from ._sequence import SequenceHead

__all__ = [
    "AbstractHead",
    "BasisHead",
    "ChannelHead",
    "JointHead",
    "LearnedHead",
    "PODHead",
    "SampledHead",
    "SequenceHead",
]
