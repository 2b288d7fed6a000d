"""Tasks and the loop that trains them, losses, optimisers, closed-form solves and `fit`."""

from .._frozen import split_parameters, trainable
from .._host import device_mesh
from ._closed_forms._operators import kernel_operator, linear_operator
from ._evaluation._calibration import calibrate
from ._evaluation._ensembles import EnsembleScores
from ._evaluation._errors import Errors, QuantityErrors, ratios, root_mean_squares
from ._evaluation._evaluate import conformed, evaluate, predictions
from ._evaluation._trained_on import fingerprints, recorded, unseen
from ._fit import fit
from ._loop._budget import Allowance, Budget
from ._loop._checkpoints import Checkpoints
from ._loop._curriculum import AbstractCurriculum, Exercise
from ._loop._keys import with_keys
from ._loop._optimiser import anneal, optimiser_for, soap, tuning_soap
from ._loop._options import Options
from ._loop._precision import in_bfloat16
from ._loop._progress import ProgressBar
from ._loop._result import Candidate, Fit, HeldOut
from ._loop._resuming import as_read, planned, resumed
from ._loop._run import Record
from ._loop._soap import scale_by_soap
from ._loop._stages import Stage, stages_of
from ._loop._step import Objective, State, start, step
from ._loop._task import Task
from ._loop._train import train
from ._pairs._losses import Loss
from ._pairs._objective import Batch, Supervised, batches_of, encode
from ._pairs._symmetries import Flip, Shift, Transpose
from ._selection._choice import default_network
from ._selection._groups import grouped
from ._selection._scales import suited
from ._selection._splitting import default_share, distinct, split, split_rows
from ._transfer import Transfer, transfer

__all__ = [
    "AbstractCurriculum",
    "Allowance",
    "Batch",
    "Budget",
    "Candidate",
    "Checkpoints",
    "EnsembleScores",
    "Errors",
    "Exercise",
    "Fit",
    "Flip",
    "HeldOut",
    "Loss",
    "Objective",
    "Options",
    "ProgressBar",
    "QuantityErrors",
    "Record",
    "Shift",
    "Stage",
    "State",
    "Supervised",
    "Task",
    "Transfer",
    "Transpose",
    "anneal",
    "as_read",
    "batches_of",
    "calibrate",
    "conformed",
    "default_network",
    "default_share",
    "device_mesh",
    "distinct",
    "encode",
    "evaluate",
    "fingerprints",
    "fit",
    "grouped",
    "in_bfloat16",
    "kernel_operator",
    "linear_operator",
    "optimiser_for",
    "planned",
    "predictions",
    "ratios",
    "recorded",
    "resumed",
    "root_mean_squares",
    "scale_by_soap",
    "soap",
    "split",
    "split_parameters",
    "split_rows",
    "stages_of",
    "start",
    "step",
    "suited",
    "train",
    "trainable",
    "transfer",
    "tuning_soap",
    "unseen",
    "with_keys",
]
