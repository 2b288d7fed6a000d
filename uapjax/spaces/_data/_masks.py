"""Telling NaN that marks geometry from NaN that marks a missing observation."""

import dataclasses
from collections.abc import Callable, Sequence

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


def holes(
    space: Space[Domain], samples: np.ndarray, channel: int | None = None
) -> Bool[np.ndarray, "samples *grid"]:
    """The points at which this channel is NaN; by default, at which all are."""
    missing = np.isnan(space.to_field(samples))
    return np.asarray(missing.all(axis=-1) if channel is None else missing[..., channel])


def with_masks(
    inputs: Sequence[Given], targets: Sequence[Given], stated: bool
) -> tuple[list[Space[Domain]], list[Space[Domain]]]:
    """The spaces, `masked` where NaN marks places outside the domain.

    Unless that is `stated`, it does so in an input if a target has NaN at the same points. Where
    NaN cannot be a gap, it also does if it is at the same points in every sample.
    """
    rows = surveyed(*(samples for _, samples in (*inputs, *targets)), fewest=16)
    lacking = [_missing(space, samples, rows) for space, samples in targets]
    wanted = [
        (space, own) for (space, _), masks in zip(targets, lacking, strict=True) for own in masks
    ]
    geometry, domains = {}, []
    for i, (space, samples) in enumerate(inputs):
        found = {
            (i, channel): (space, mask)
            for channel, mask in _distinct(_missing(space, samples, rows)).items()
            if stated or _is_geometry(space, mask, wanted)
        }
        domains.append(dataclasses.replace(space, masked=True, gaps=False) if found else space)
        geometry |= found
    codomains = []
    for (space, _), masks in zip(targets, lacking, strict=True):
        marks = tuple(
            (*mark, channel)
            for channel, own in enumerate(masks)
            for mark, (source, mask) in geometry.items()
            if _shares(source, mask, space, own)
        )
        fixed = any(_partial(own) and _fixed(own) for own in masks) and (stated or not space.gaps)
        codomains.append(dataclasses.replace(space, masked=bool(marks) or fixed, marks=marks))
    return domains, codomains


def _missing(space: Space[Domain], samples: Samples, rows: np.ndarray) -> list[np.ndarray]:
    """For each channel of a function, where these rows have NaN; nothing if they have none."""
    if not space.grid.axes:
        return []
    is_all_in_memory = isinstance(samples, np.ndarray) and len(rows) == len(samples)
    some = samples[:] if is_all_in_memory else samples[rows]
    return [*np.moveaxis(np.isnan(space.to_field(some)), -1, 0)] if np.isnan(some).any() else []


def _distinct(masks: Sequence[np.ndarray]) -> dict[int | None, np.ndarray]:
    """Under None any NaN that all channels share, and under its number that of one with more."""
    if not masks:
        return {}
    common = np.all(masks, axis=0)
    found = {None: common} | {i: own for i, own in enumerate(masks) if (own != common).any()}
    return {channel: mask for channel, mask in found.items() if _partial(mask)}


def _partial(mask: np.ndarray) -> bool:
    return bool(mask.any() and not mask.all())


def _is_geometry(
    space: Space[Domain], mask: np.ndarray, wanted: Sequence[tuple[Space[Domain], np.ndarray]]
) -> bool:
    shared = any(_shares(space, mask, *target) for target in wanted)
    if space.gaps:
        return shared and (_fixed(mask) or _contiguous(mask))
    return shared or _fixed(mask)


def _spread_over(mask: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.expand_dims(mask, tuple(range(1, 1 + other.ndim - mask.ndim)))


def _shares(
    space: Space[Domain], own: np.ndarray, target: Space[Domain], theirs: np.ndarray
) -> bool:
    """Whether the target is NaN wherever the input is."""
    same_points = space.grid.shape == target.grid.shape[-space.grid.ndim :]
    return (
        space.grid.lines_up(target.grid)
        and same_points
        and not theirs.all()
        and not np.any(_spread_over(own, theirs) & ~theirs)
    )


def _fixed(mask: np.ndarray) -> bool:
    return bool((mask == mask[:1]).all())


def _contiguous(mask: np.ndarray) -> bool:
    share = mask.mean()
    together = [np.mean(mask & np.roll(mask, 1, axis)) for axis in range(1, mask.ndim)]
    return bool(max(together) - share**2 > _CONTIGUOUS * share * (1 - share))


def unexplained(inputs: Sequence[Given], target: Given) -> Bool[np.ndarray, "..."] | None:
    """Where a masked target's field is always NaN though no input marks it; None if nowhere."""
    space, _ = target
    if not space.masked or (space.marks and space.gaps):
        return None
    always, unmarked = np.True_, np.False_
    both = lambda field, marked: np.stack([np.isnan(field), marked], axis=1)
    for part in parts(_with_marked(inputs, target, both)):
        always, unmarked = always & part[:, 0].all(axis=0), unmarked | ~part[:, 1].all(axis=0)
    return np.asarray(always & unmarked) if np.any(always & unmarked) else None


def explained(inputs: Sequence[Given], target: Given) -> Samples:
    """A masked target with zeros outside the domain, so that any NaN left is something else."""
    space, fixed = target[0], unexplained(inputs, target)

    def blank(field: np.ndarray, marked: np.ndarray) -> np.ndarray:
        return space.from_field(np.where(marked if fixed is None else marked | fixed, 0, field))

    return _with_marked(inputs, target, blank)


def _with_marked(
    inputs: Sequence[Given], target: Given, function: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> Samples:
    """A function of a target's fields, and of the values that the inputs mark as outside."""
    space, samples = target
    aligned = lambda own: own.grid.shape == space.grid.shape[-own.grid.ndim :]
    marks = [mark for mark in space.marks if aligned(inputs[mark[0]][0])]
    sources = sorted({i for i, _, _ in marks})

    def on_part(arrays: list[np.ndarray]) -> np.ndarray:
        field, given = space.to_field(arrays[0]), dict(zip(sources, arrays[1:], strict=True))
        marked = np.zeros(field.shape, bool)
        for i, channel, own in marks:
            marked[..., own] |= _spread_over(holes(inputs[i][0], given[i], channel), field[..., 0])
        return function(field, marked)

    return mapped_together(on_part, [samples, *(inputs[i][1] for i in sources)])


def check_marked(inputs: Sequence[Given], target: Given) -> None:
    """Refuse NaN in a target that was said to be outside the domain, if no model could know it."""
    space, samples = target
    remedy = (
        "A model knows that a place is outside the domain if an input is NaN there too, or if it "
        "is so in every sample. Otherwise leave these values out of the loss with --gaps "
        "(`gaps=True` in Python)."
    )
    if not space.gaps:
        left = explained(inputs, target) if space.masked else samples
        check_finite(left, space.name, False, remedy)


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
