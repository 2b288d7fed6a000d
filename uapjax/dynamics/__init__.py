"""Time steps learned from trajectories, and their rollouts."""

from ..training import Fit
from ._bands import LeadBands
from ._constraints import Constraints
from ._errors import RolloutErrors
from ._evaluate import evaluate
from ._fit import default_network, fit
from ._known import Known
from ._scatter import Scatter
from ._stepper import Stepper

__all__ = [
    "Constraints",
    "Fit",
    "Known",
    "LeadBands",
    "RolloutErrors",
    "Scatter",
    "Stepper",
    "default_network",
    "evaluate",
    "fit",
]
