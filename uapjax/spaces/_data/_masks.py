"""Telling NaN that marks geometry from NaN that marks a missing observation."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool

from ..._errors import InputError
from ..._host import Samples, check_finite, mapped, mapped_together, parts, surveyed
from .._mesh import Domain
from ._product import Side
from ._space import Space

Given = tuple[Space[Domain], Samples]

# NaN is scattered, as no geometry is, if it is less correlated than this between neighbours.
_CONTIGUOUS = 0.25


def check_values(side: Side, arrays: Sequence[Samples]) -> None:
    """Refuse infinities, and NaN that means nothing."""
    for space, samples in zip(side.factors, arrays, strict=True):
        check_quantity(space, samples)
    check_present(side, arrays)


def check_quantity(space: Space[Domain], samples: Samples) -> None:
    """`check_values` for one quantity. A sample may lack numbers that can have gaps."""
    if _is_optional(space):
        samples = mapped(lambda u: np.where(np.isnan(u), 0, u), samples)
    check_finite(samples, space.name, space.gaps or space.masked)


def check_present(side: Side, arrays: Sequence[Samples]) -> None:
    """Refuse a sample that lacks every quantity of this side."""
    if all(map(_is_optional, side.factors)):
        joined = lambda own: np.concatenate([u.reshape(len(u), -1) for u in own], axis=1)
        check_finite(mapped_together(joined, list(arrays)), side.name, gaps=True)


def _is_optional(space: Space[Domain]) -> bool:
    return bool(space.gaps) and not space.grid.ndim


def holes(space: Space[Domain], samples: np.ndarray) -> Bool[np.ndarray, "samples *grid"]:
    """The points at which all channels are NaN."""
    return np.asarray(np.isnan(space.to_field(samples)).all(axis=-1))


def with_masks(
    inputs: Sequence[Given], targets: Sequence[Given], stated: bool
) -> tuple[list[Space[Domain]], list[Space[Domain]]]:
    """The spaces, `masked` where NaN marks places outside the domain.

    Unless that is `stated`, it does so in an input if a target has NaN at the same points. Where
    NaN cannot be a gap, it also does if it is at the same points in every sample.
    """
    rows = surveyed(*(samples for _, samples in (*inputs, *targets)), fewest=16)
    found = lambda side: [(space, _found(space, samples, rows)) for space, samples in side]
    given, wanted = found(inputs), found(targets)
    masking, domains = [], []
    for space, own in given:
        shared = any(_shares(space, own, *target) for target in wanted)
        fixed = own is not None and _fixed(own)
        geometry = own is not None and (
            stated
            or (shared and (fixed or not space.gaps or _contiguous(own)))
            or (fixed and not space.gaps)
        )
        domains.append(dataclasses.replace(space, masked=True, gaps=False) if geometry else space)
        masking += [(space, own)] if geometry else []
    codomains = []
    for space, own in wanted:
        inherits = any(_shares(source, mask, space, own) for source, mask in masking)
        fixed = own is not None and _fixed(own) and (stated or not space.gaps)
        codomains.append(dataclasses.replace(space, masked=inherits or fixed))
    return domains, codomains


def _found(space: Space[Domain], samples: Samples, rows: np.ndarray) -> np.ndarray | None:
    if not space.grid.axes:
        return None
    some = (
        samples if isinstance(samples, np.ndarray) and len(rows) == len(samples) else samples[rows]
    )
    return holes(space, some) if np.isnan(some).any() and holes(space, some).any() else None


def _spread_over(mask: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.expand_dims(mask, tuple(range(1, 1 + other.ndim - mask.ndim)))


def _shares(space: Space[Domain], own: object, target: Space[Domain], theirs: object) -> bool:
    """Whether the target is NaN wherever the input is."""
    if not (isinstance(own, np.ndarray) and isinstance(theirs, np.ndarray)):
        return False
    same_points = space.grid.shape == target.grid.shape[-space.grid.ndim :]
    return (
        space.grid.lines_up(target.grid)
        and same_points
        and not np.any(_spread_over(own, theirs) & ~theirs)
    )


def _fixed(mask: np.ndarray) -> bool:
    return bool((mask == mask[:1]).all())


def _contiguous(mask: np.ndarray) -> bool:
    share = mask.mean()
    together = [np.mean(mask & np.roll(mask, 1, axis)) for axis in range(1, mask.ndim)]
    return bool(max(together) - share**2 > _CONTIGUOUS * share * (1 - share))


def unexplained(inputs: Sequence[Given], target: Given) -> Bool[np.ndarray, "*grid"] | None:
    """The points that a masked target always lacks, if no input marks them; else None."""
    space, samples = target
    if not space.masked or masking(space, [own for own, _ in inputs]):
        return None
    return np.all([holes(space, part).all(axis=0) for part in parts(samples)], axis=0)


def masking(target: Space[Domain], inputs: Sequence[Space[Domain]]) -> list[int]:
    """The inputs whose NaN a target shares."""
    return [
        i
        for i, space in enumerate(inputs)
        if target.masked and space.masked and space.grid.lines_up(target.grid)
    ]


def explained(inputs: Sequence[Given], target: Given) -> Samples:
    """A masked target with zeros outside the domain, so that any NaN left is something else."""
    space, samples = target
    fixed = unexplained(inputs, target)
    sources = [inputs[i] for i in masking(space, [own for own, _ in inputs])]
    sources = [s for s in sources if s[0].grid.shape == space.grid.shape[-s[0].grid.ndim :]]

    def blank(arrays: list[np.ndarray]) -> np.ndarray:
        field = space.to_field(arrays[0])
        outside = np.zeros(field.shape[:-1], bool) | (False if fixed is None else fixed)
        for (own, _), x in zip(sources, arrays[1:], strict=True):
            outside |= _spread_over(holes(own, x), outside)
        return space.from_field(np.where(outside[..., None], 0, field))

    return mapped_together(blank, [samples, *(x for _, x in sources)])


def blanked(given: Given, outside: np.ndarray) -> Samples:
    """The samples with NaN where `outside` is true, if that mask is for their points."""
    space, samples = given
    by_sample = outside.ndim > 1 and len(outside) == len(samples)
    by_sample = by_sample and outside.shape[1:] == space.grid.shape[1 - outside.ndim :]
    if not space.grid.axes or not (by_sample or outside.shape == space.grid.shape[-outside.ndim :]):
        return samples
    masks = outside if by_sample else np.broadcast_to(outside, (len(samples), *outside.shape))

    def blank(arrays: list[np.ndarray]) -> np.ndarray:
        field = space.to_field(arrays[0])
        mask = _spread_over(arrays[1], field[..., 0])
        return space.from_field(np.where(mask[..., None], np.nan, field))

    return mapped_together(blank, [samples, masks])


def checked_mask(outside: object) -> np.ndarray:
    mask = np.asarray(outside)
    if mask.dtype != bool:
        raise InputError(
            "`outside` is True, False, or an array of booleans that is true outside the domain; "
            f"not one of {mask.dtype}."
        )
    return mask
