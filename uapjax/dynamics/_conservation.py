"""Finding the channels whose mean a system conserves.

A network's error in a mean is too small for its loss to see. But nothing undoes it, so over a long
rollout it adds up and changes the climate.
"""

import dataclasses

import numpy as np

from ._build import Records
from ._constraints import mean_of
from ._stepper import Stepper
from ._windows import Windows

# A mean is conserved if no step changes it by more than this share of a typical change.
_NEGLIGIBLE = 1e-4
# It is taken to be so up to this many times the span of the data's means beyond that span; and
# in any case within this share of a deviation.
_BEYOND, _SAME = 100, 1e-3
_VALUES = 2**20


def with_steady_means(stepper: Stepper, data: Records, training: Windows) -> Stepper:
    """The stepper, made to keep each mean that every one of the training windows keeps.

    Data whose mean is always the same says nothing of states with another mean. Nor does it tell
    what a forcing or a parameter field would do if that had a mean, so with those none is kept.
    """
    space, geometry = data.space, stepper.geometry
    is_driven = stepper.forcing or any(own.is_field for own in stepper.parameters)
    if is_driven or space.gaps or (geometry and not geometry.space.weighted):
        return stepper
    deviations, means = np.array(stepper.scaling.deviation), []
    allowed = _NEGLIGIBLE * np.array(stepper.increments.deviation) * deviations
    is_steady = allowed > 0
    for windows in training.parts(data.x, _VALUES):
        weights = stepper.node_weights(data.drive(stepper, windows)) if geometry else None
        frames = data.fields(windows).astype(float)[:, stepper.history - 1 :]
        own = np.array([mean_of(u, space.grid, weights) for u in frames.swapaxes(0, 1)])
        is_steady &= np.all(np.abs(np.diff(own, axis=0)) <= allowed, axis=(0, 1))
        if not is_steady.any():
            return stepper
        means.append(own[0])
    least, most = np.quantile(np.vstack(means), [0, 1], axis=0)
    margins = _BEYOND * (most - least) + _SAME * deviations
    ranges = np.stack([least - margins, most + margins], axis=1).tolist()
    steady = tuple((i, *ranges[i]) for i in np.flatnonzero(is_steady).tolist())
    return dataclasses.replace(
        stepper, constraints=dataclasses.replace(stepper.constraints, steady=steady)
    )
