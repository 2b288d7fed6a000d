"""New samples in spaces that are known: those of a model, or of other pairs."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from ..._errors import InputError
from ..._host import Samples, as_numbers
from ..._types import Indexed
from .._grid import Grid
from .._mesh import Domain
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
    found = [own[f.name] for f in known.factors] if isinstance(own, Product) else [own]
    given = zip(known.factors, arrays, found, strict=True)
    return known.with_factors([_conformed(*quantity, unwrapped) for quantity in given])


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
    if [n for n in array.shape[1:] if n != 1] != [n for n in space.shape if n != 1]:
        raise InputError(
            f"Expected batches of samples of {space.name!r} of shape {space.shape}, but "
            f"received {array.shape}."
        )
    array = array.reshape(-1, *space.shape)  # as loaders add an axis for one channel
    space.to_field(array[:0])  # refuses complex values for a real quantity
    check_fills(array, space, scaling)
    return array.astype(samples.dtype)
