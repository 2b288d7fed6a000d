"""Maps from coordinates to outputs. For finite sets of outputs, see `spaces.Codebook`."""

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
