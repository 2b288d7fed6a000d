import dataclasses
from typing import Any

import equinox as eqx
import numpy as np

from ..._errors import ArgumentError, InputError
from ..._host import parts
from ...models import Operator
from ...spaces import Pairs
from ._errors import Errors, mean_field
from ._trained_on import count_trained_on


def evaluate(model: Operator, data: Pairs, *misplaced: object, extrapolate: bool = False) -> Errors:
    """The errors of a model on pairs, at their resolution.

    Pairs with no stated layout, or on the closed unit box, take the model's layouts and bounds.
    Inputs that `predict` would refuse are refused, unless `extrapolate` is set.
    """
    if misplaced:
        raise ArgumentError("Inputs and targets go together: `ux.evaluate(model, ux.Pairs(x, y))`.")
    data = conformed(model, data)
    check_observed(data)
    unusual = int(model.novelty_of(data).check(extrapolate).unusual.sum())
    return dataclasses.replace(errors_on(model, data), unusual=unusual)


def errors_on(model: Operator, data: Pairs) -> Errors:
    """`evaluate`, whatever the inputs are like."""
    data = conformed(model, data)
    errors = scored(model, data, predictions(model, data))
    return dataclasses.replace(errors, trained_on=count_trained_on(model, data))


def check_observed(data: Pairs) -> None:
    """Refuse a channel of the targets that has only NaN, and so no error."""
    for space, samples in data.targets:
        missing = np.ones(space.channels, bool)
        for part in parts(samples):
            missing &= np.isnan(space.to_field(part)).reshape(-1, space.channels).all(axis=0)
            if not missing.any():
                break
        if missing.any():
            raise InputError(
                f"Channel {missing.argmax()} of {space.name!r} is never observed: all its values "
                "are NaN. Leave it out, or give samples that have it."
            )


def conformed(model: Operator, data: Pairs) -> Pairs:
    """The pairs in the model's spaces and, with a codebook, with their codes in the model's own."""
    if not isinstance(model, Operator):
        raise InputError(
            f"Expected an `Operator`, such as the `.model` of a fit, not a {type(model).__name__}."
        )
    if not isinstance(data, Pairs):
        raise InputError(f"Expected `ux.Pairs(x, y)`, not a {type(data).__name__}.")
    if not eqx.tree_equal(model.embedding, data.embedding):
        raise InputError("These pairs need the model's embedding: `embedding=model.embedding`.")
    if (model.codebook is None) != (data.words is None):
        raise InputError("Either both the model and the pairs have a `codebook`, or neither has.")
    if model.codebook is not None and data.words is not None:
        data = data.replace(y=model.codebook.encode(data.words))
    return data.conformed(model.domain, model.codomain)


def predictions(model: Operator, data: Pairs) -> Any:
    """The model's outputs, or their codes, on the grids of `conformed` pairs."""
    sides = data.domain, data.codomain
    return model.outputs(data.x, *({own.name: own.grid for own in s.factors} for s in sides))


def scored(model: Operator, data: Pairs, outputs: Any) -> Errors:
    """The errors of any outputs on `conformed` pairs; one output stands for all samples."""
    meshes = [space.grid for space in data.codomain.factors if space.mesh]
    weights = data.node_weights(meshes[0]) if meshes else None
    errors = Errors.of(outputs, data.y, data.codomain, weights)
    if model.codebook is None:
        return errors
    codes = np.asarray(model.codebook.codes)[model.codebook.indices(np.atleast_2d(outputs[:]))]
    right = np.abs(codes - data.y).max(axis=1) <= 1e-6
    commonest = np.unique(data.y, axis=0, return_counts=True)[1].max() / len(data)
    return dataclasses.replace(errors, accuracy=float(right.mean()), commonest=float(commonest))


def baseline(model: Operator, training: Pairs, held_out: Pairs) -> Errors:
    """The errors of predicting the mean training target; at another resolution, their own mean."""
    training, held_out = (conformed(model, pairs.loaded()) for pairs in (training, held_out))
    means = []
    for (known, y), (space, own) in zip(training.targets, held_out.targets, strict=True):
        means.append(space.from_field(mean_field(y if known.shape == space.shape else own, space)))
    return scored(model, held_out, held_out.codomain.give(means))
