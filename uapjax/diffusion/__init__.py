"""Denoising diffusion operators: distributions of functions, sampled at any resolution."""

from ..training import Fit
from ._bochner import BochnerDenoiser
from ._calibration import Calibration
from ._data import as_pairs
from ._denoisers import AbstractDenoiser
from ._evaluate import Forecasts, evaluate
from ._field import FieldDenoiser
from ._fit import default_denoiser, fit
from ._guidance import AbstractEvidence, Likelihood, LinearEvidence
from ._judging import Judgement, crps, energy_distance, judge, memorised, radial_spectrum
from ._jumps import Jumps
from ._model import Diffusion
from ._modes import Modes
from ._process import Process
from ._readings import Readings
from ._region import Region
from ._resolutions import on_finest_grid
from ._samplers import AbstractSampler, Flow, Langevin, ReverseSDE
from ._smc import SMC

__all__ = [
    "SMC",
    "AbstractDenoiser",
    "AbstractEvidence",
    "AbstractSampler",
    "BochnerDenoiser",
    "Calibration",
    "Diffusion",
    "FieldDenoiser",
    "Fit",
    "Flow",
    "Forecasts",
    "Judgement",
    "Jumps",
    "Langevin",
    "Likelihood",
    "LinearEvidence",
    "Modes",
    "Process",
    "Readings",
    "Region",
    "ReverseSDE",
    "as_pairs",
    "crps",
    "default_denoiser",
    "energy_distance",
    "evaluate",
    "fit",
    "judge",
    "memorised",
    "on_finest_grid",
    "radial_spectrum",
]
