"""New samples in spaces that are known: those of a model, or of other pairs."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from ..._errors import InputError
from ..._host import Samples, as_numbers
from ..._types import Indexed
from .._grid import Grid
from .._mesh import Domain, Nodes
from ._fills import blank_fills, check_fills
from ._product import Product, Side
from ._scaling import Scaling
from ._space import Space


def conformed_side(
    known: Side, own: Side, arrays: Sequence[Samples], unwrapped: Mapping[Domain, Domain]
) -> Side:
    """The `known` spaces at the resolution of these arrays, which were found to lie in `own`.

    `unwrapped` has the grids as they were before any axes were found to be periodic.
    """
    given = zip(known.factors, arrays, _matching(known, own), strict=True)
    return known.with_factors([_conformed(*quantity, unwrapped) for quantity in given])


def _matching(known: Side, own: Side) -> list[Space[Domain]]:
    return [own[f.name] for f in known.factors] if isinstance(own, Product) else [own]


def with_known_geometry(known: Side, own: Side, arrays: Sequence[Samples]) -> list[Samples]:
    """The inputs, with just the weights and the features of the `known` meshes, in their order."""
    return list(map(_known_channels, known.factors, _matching(known, own), arrays))


def _known_channels(known: Space[Domain], own: Space[Domain], samples: Samples) -> Samples:
    wanted, given = known.grid, own.grid
    if not (own.weighted and isinstance(wanted, Nodes) and isinstance(given, Nodes)):
        return samples
    if wanted.dimensions != given.dimensions:
        raise InputError(f"{known.name!r} was on {wanted} in training, and not on {given}.")
    if set(wanted.features) - set(given.features):
        raise InputError(
            f"{known.name!r} had the features {', '.join(wanted.features)} in training. Give these "
            f"pairs cells too, and `features={list(wanted.features)}`."
        )
    channels = [*range(wanted.dimensions + wanted.weighted)]
    channels += [i for name in wanted.features for i in given.feature_channels[name]]
    return samples if channels == [*range(own.channels)] else samples[:][..., channels]


def _conformed(
    known: Space[Domain], samples: Samples, own: Space[Domain], unwrapped: Mapping[Domain, Domain]
) -> Space[Domain]:
    grid = unwrapped.get(own.grid, own.grid)
    stated = grid.axes and grid != Grid(*grid.shape)
    if [a.periodic for a in own.grid.axes] == [a.periodic for a in known.grid.axes]:
        grid = own.grid
    space = known.holding(samples.shape[1:], grid if stated else None)
    return dataclasses.replace(space, gaps=known.gaps or own.gaps, arrangement=own.arrangement)


def batch_like(
    given: Indexed, known: tuple[Space[Domain], Samples], scaling: Scaling
) -> np.ndarray:
    """More samples of a known quantity, in its shape and type."""
    space, samples = known
    array = blank_fills(as_numbers(given, space.name), space.arrangement.fill)[:]
    if space.mesh:
        array = _padded(array, space)
    if [n for n in array.shape[1:] if n != 1] != [n for n in space.shape if n != 1]:
        raise InputError(
            f"Expected batches of samples of {space.name!r} of shape {space.shape}, but "
            f"received {array.shape}."
        )
    array = array.reshape(-1, *space.shape)  # as loaders add an axis for one channel
    space.to_field(array[:0])  # refuses complex values for a real quantity
    check_fills(array, space, scaling)
    return array.astype(samples.dtype)


def _padded(array: np.ndarray, space: Space[Domain]) -> np.ndarray:
    if (spare := space.grid.size - array.shape[1]) < 0:
        raise InputError(
            f"A batch has {array.shape[1]} nodes in {space.name!r}, but the pairs given to `fit` "
            f"have at most {space.grid.size}. Include the largest mesh among those."
        )
    return np.pad(array, [(0, 0), (0, spare), *[(0, 0)] * (array.ndim - 2)], constant_values=np.nan)
