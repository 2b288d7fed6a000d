"""Samples that each have their own nodes, as padded arrays."""

from collections.abc import Mapping

import numpy as np

from ..._errors import InputError
from ..._host import as_numbers, padded
from ..._types import Indexed
from .._mesh import Domain, Nodes
from .._quadrature import lattice_size
from ._fills import blanked
from ._space import Space

Arrays = list[tuple[Space[Domain], np.ndarray]]


def on_nodes(
    inputs: Mapping[str, Indexed],
    targets: Mapping[str, Indexed],
    ndim: int,
    fills: tuple[float, ...] | None,
) -> tuple[Arrays, Arrays]:
    """The space and the array of each quantity. Those with a row for each node are on the nodes."""
    lengths = _lengths(next(iter(inputs.values())))
    nodes = Nodes(
        max(*lengths, 1), max(ndim, 1), lattice_size(int(np.median(lengths)), max(ndim, 1))
    )
    given = [_quantity(name, samples, lengths, nodes, True) for name, samples in inputs.items()]
    wanted = [_quantity(name, samples, lengths, nodes, False) for name, samples in targets.items()]
    given, wanted = ([(s, blanked(u, fills or ())) for s, u in side] for side in (given, wanted))
    fields = [space.to_field(samples) for space, samples in given if space.mesh]
    if not given[0][0].mesh or not 0 < ndim <= sum(field.shape[-1] for field in fields):
        raise InputError(f"The first input needs a row for each node, with {ndim} coordinates.")
    absent = ~nodes.present(np.concatenate(fields, axis=-1))
    for space, samples in given + wanted:
        if space.mesh:
            samples[absent] = np.nan
    return given, wanted


def equally_weighted(space: Space[Domain]) -> Space[Domain]:
    grid = space.grid
    return space.on(Nodes(grid.count, grid.dimensions)) if isinstance(grid, Nodes) else space


def _lengths(samples: Indexed) -> list[int]:
    return [len(sample) if np.ndim(sample) else 0 for sample in iter(samples)]


def _quantity(
    name: str, samples: Indexed, lengths: list[int], nodes: Nodes, is_input: bool
) -> tuple[Space[Domain], np.ndarray]:
    own = _lengths(samples)
    if own == lengths and all(own):
        array, has_channels = padded(samples), is_input or np.ndim(samples[0]) > 1
        array, axis = (array, "last") if has_channels else (array[..., 0], None)
        space = Space.of((2, *array.shape[2:]), axis, name, True, array.dtype.kind == "c")
        return space.on(nodes), array
    few = len(set(own)) == 1 and own[0] < min(lengths) / 2 and np.ndim(samples[0]) < 2
    if len(own) != len(lengths) or not few:
        raise InputError(
            f"Each sample of {name!r} needs a row for each node, or a few plain numbers. The "
            f"first has {own[0]} rows for {lengths[0]} nodes, in {len(own)} samples for "
            f"{len(lengths)} meshes."
        )
    array = as_numbers(samples, name)
    space = Space.of(array.shape[1:], "last", name, False, array.dtype.kind == "c")
    return space, array
