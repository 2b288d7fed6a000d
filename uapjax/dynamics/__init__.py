"""Time steps learned from trajectories, and their rollouts."""

from ..training import Fit
from ._constraints import Constraints
from ._evaluate import RolloutErrors, evaluate
from ._fit import fit
from ._stepper import Stepper

__all__ = ["Constraints", "Fit", "RolloutErrors", "Stepper", "evaluate", "fit"]
