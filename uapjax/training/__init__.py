"""Losses, optimisers, the training step, closed-form solves and `fit`."""

from .._host import device_mesh
from ._closed_forms._operators import kernel_operator, linear_operator
from ._evaluation._errors import Errors, calibrate, evaluate
from ._fit import Fit, fit
from ._loop._budget import Allowance
from ._loop._checkpoints import Checkpoints
from ._loop._optimiser import anneal, scale_by_soap, soap
from ._loop._precision import in_bfloat16
from ._loop._progress import ProgressBar
from ._loop._run import Record
from ._loop._step import Objective, State, start, step
from ._pairs._losses import Loss
from ._pairs._objective import Batch, Supervised, encode
from ._pairs._symmetries import Flip, Shift, Transpose
from ._selection._choice import Candidate
from ._transfer import Transfer, transfer

__all__ = [
    "Allowance",
    "Batch",
    "Candidate",
    "Checkpoints",
    "Errors",
    "Fit",
    "Flip",
    "Loss",
    "Objective",
    "ProgressBar",
    "Record",
    "Shift",
    "State",
    "Supervised",
    "Transfer",
    "Transpose",
    "anneal",
    "calibrate",
    "device_mesh",
    "encode",
    "evaluate",
    "fit",
    "in_bfloat16",
    "kernel_operator",
    "linear_operator",
    "scale_by_soap",
    "soap",
    "start",
    "step",
    "transfer",
]
