"""The steps from a user's arrays to checked inputs and targets, each in its space."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from ..._errors import InputError
from ..._host import Samples
from ..._types import Data, Numbers
from .._mesh import Domain
from . import _masks
from ._arguments import check_counts, check_names, side_of
from ._fills import check_fills, with_fills
from ._layout import ChannelAxes, Layouts, entries, spaces_of
from ._meshes import equally_weighted
from ._periodic import periodic_grids
from ._product import Side
from ._scales import Scales, stated_scales
from ._space import Space
from ._survey import survey_stored

Given = tuple[Space[Domain], Samples]
"""The space of a quantity, and its samples."""
Spaces = tuple[Side, Side]
"""A domain and a codomain."""


class Sides(NamedTuple):
    """Inputs `x` in `domain`, and targets `y` in `codomain`."""

    x: Any
    y: Any
    domain: Side
    codomain: Side

    @classmethod
    def of(cls, x: object, y: object, inputs: Sequence[Given], targets: Sequence[Given]) -> Self:
        """These quantities. A side is a dictionary if the user's `x` or `y` was one."""
        domain = side_of(x, [space for space, _ in inputs])
        codomain = side_of(y, [space for space, _ in targets])
        x = domain.give([samples for _, samples in inputs])
        y = codomain.give([samples for _, samples in targets])
        return cls(x, y, domain, codomain)

    @property
    def inputs(self) -> list[Given]:
        return list(zip(self.domain.factors, self.domain.take(self.x), strict=True))

    @property
    def targets(self) -> list[Given]:
        return list(zip(self.codomain.factors, self.codomain.take(self.y), strict=True))

    @property
    def quantities(self) -> list[Given]:
        """The inputs, and then the targets. The methods below take their lists in this order."""
        return self.inputs + self.targets

    def with_spaces(self, spaces: Sequence[Space[Domain]]) -> Self:
        count = len(self.domain.factors)
        return self._replace(
            domain=self.domain.with_factors(spaces[:count]),
            codomain=self.codomain.with_factors(spaces[count:]),
        )

    def with_samples(self, arrays: Sequence[Samples]) -> Self:
        count = len(self.domain.factors)
        return self._replace(
            x=self.domain.give(arrays[:count]), y=self.codomain.give(arrays[count:])
        )


def laid_out(
    x: Data,
    y: Data,
    inputs: Mapping[str, Samples],
    targets: Mapping[str, Samples],
    *,
    grid: Layouts,
    target_grid: Layouts,
    input_channels: ChannelAxes,
    target_channels: ChannelAxes,
    gaps: bool | None,
) -> tuple[Sides, Spaces | None]:
    """The arrays of `x` and `y` in their spaces, by the options of `Pairs`.

    The second result has the spaces that the options give if no row of numbers is recognised.
    """
    check_counts([*inputs.items(), *targets.items()])
    check_names(grid, "grid", [*inputs, *targets])
    check_names(target_grid, "target_grid", [*targets])
    given = entries(inputs, input_channels, grid, own=False)
    if target_grid is None:
        given += entries(targets, target_channels, grid, own=False)
    else:
        given += entries(targets, target_channels, target_grid, own=True)
    named = isinstance(x, Mapping) or isinstance(y, Mapping)

    def sides(guess: bool) -> Sides:
        spaces = spaces_of(given, gaps, named, guess)
        found = list(zip(spaces, [*inputs.values(), *targets.values()], strict=True))
        return Sides.of(x, y, found[: len(inputs)], found[len(inputs) :])

    guessed = sides(guess=True)
    with contextlib.suppress(InputError):  # a row of numbers need not fit the stated grid
        stated = sides(guess=False)
        return guessed, (stated.domain, stated.codomain)
    return guessed, None


def with_equal_weights(sides: Sides) -> Spaces:
    """The spaces of meshes, with no quadrature weights estimated from their nodes."""
    plain = sides.with_spaces([equally_weighted(space) for space, _ in sides.quantities])
    return plain.domain, plain.codomain


def with_masks(sides: Sides, outside: Numbers | None) -> Sides:
    """Find what NaN means in each quantity, and refuse it where it means nothing."""
    mask = None if outside is None else _masks.checked_mask(outside)
    if mask is not None and mask.ndim:
        given = sides.quantities
        arrays = [_masks.blanked(quantity, mask) for quantity in given]
        if all(new is old for new, (_, old) in zip(arrays, given, strict=True)):
            raise InputError(f"The mask `outside` has shape {mask.shape}, which no field has.")
        sides = sides.with_samples(arrays)
    survey_stored(sides.quantities)
    is_stated = mask is not None and bool(mask.any())
    if mask is None or is_stated:
        inputs, targets = _masks.with_masks(sides.inputs, sides.targets, is_stated)
        sides = sides.with_spaces([*inputs, *targets])
    for space, samples in sides.targets:
        if space.masked or is_stated:
            _masks.check_marked(sides.inputs, (space, samples))
    check_values(sides)
    return sides


def check_values(sides: Sides) -> None:
    _masks.check_values(sides.domain, sides.domain.take(sides.x))
    _masks.check_values(sides.codomain, sides.codomain.take(sides.y))


def with_stated_fills(sides: Sides, fills: tuple[float, ...] | None, embedded: bool) -> Sides:
    """The spaces remember any fill values that were stated. Others are refused."""
    sides = sides.with_spaces([with_fills(space, fills) for space, _ in sides.quantities])
    if embedded:  # an embedding's coordinates are computed, and are never missing
        sides = sides._replace(domain=with_fills(sides.domain.factors[0], ()))
    for space, samples in sides.quantities:
        check_fills(samples, space)
    return sides


def scales_of(sides: Sides, scale: str | Mapping[str, str] | None) -> list[Scales | None]:
    """The scales that were stated for each quantity. None leaves the choice to `fit`."""
    check_names(scale, "scale", [space.name for space, _ in sides.quantities])
    scales: list[Scales | None] = []
    for space, samples in sides.quantities:
        kind = scale.get(space.name) if isinstance(scale, Mapping) else scale
        if kind is None or space.geometry:
            scales.append(None)
        else:
            scales.append(stated_scales(kind, samples, space))
    return scales


def with_periodic_axes(sides: Sides, placed: bool) -> tuple[Sides, dict[Domain, Domain]]:
    """The sides, periodic where their values are; and for each new grid, what it was before."""
    spaces = [space for space, _ in sides.quantities]
    grids = periodic_grids(sides.quantities, placed)
    changed = [space.on(grid) for space, grid in zip(spaces, grids, strict=True)]
    before = {grid: space.grid for space, grid in zip(spaces, grids, strict=True)}
    return sides.with_spaces(changed), before
