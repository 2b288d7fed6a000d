"""Finding the channels whose mean a system conserves.

A network's error in a mean is too small for its loss to see. But nothing undoes it, so over a long
rollout it adds up and changes the climate.
"""

import dataclasses

import numpy as np

from ._build import Records
from ._constraints import drift
from ._stepper import Stepper
from ._windows import Windows

# A mean is conserved if no step changes it by more than this share of a typical change.
_NEGLIGIBLE = 1e-4
_VALUES = 2**20


def with_steady_means(stepper: Stepper, data: Records, training: Windows) -> Stepper:
    """The stepper, made to keep each mean that every one of the training windows keeps."""
    space, geometry = data.space, stepper.geometry
    if space.gaps or (geometry and not geometry.space.weighted):
        return stepper
    allowed = _NEGLIGIBLE * np.array(stepper.increments.deviation)
    is_steady = allowed > 0
    for windows in training.parts(data.x, _VALUES):
        if not is_steady.any():
            break
        frames = stepper.scaling.encode(data.fields(windows).astype(float))
        weights = stepper.node_weights(data.drive(stepper, windows)) if geometry else None
        for step in range(stepper.history, windows.length):
            changes = drift(frames[:, step], frames[:, step - 1], space.grid, weights)
            is_steady &= ~np.any(np.abs(changes) > allowed, axis=tuple(range(changes.ndim - 1)))
    steady = tuple(np.flatnonzero(is_steady).tolist())
    return dataclasses.replace(
        stepper, constraints=dataclasses.replace(stepper.constraints, steady=steady)
    )
