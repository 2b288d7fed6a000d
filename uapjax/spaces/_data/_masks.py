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
    wanted = [(space, _found(space, samples, rows).get(None)) for space, samples in targets]
    geometry, domains = {}, []
    for i, (space, samples) in enumerate(inputs):
        found = {
            (i, channel): (space, mask)
            for channel, mask in _found(space, samples, rows).items()
            if stated or _is_geometry(space, mask, wanted)
        }
        domains.append(dataclasses.replace(space, masked=True, gaps=False) if found else space)
        geometry |= found
    codomains = []
    for space, own in wanted:
        marks = tuple(mark for mark, source in geometry.items() if _shares(*source, space, own))
        fixed = own is not None and _fixed(own) and (stated or not space.gaps)
        codomains.append(dataclasses.replace(space, masked=bool(marks) or fixed, marks=marks))
    return domains, codomains


def _found(
    space: Space[Domain], samples: Samples, rows: np.ndarray
) -> dict[int | None, np.ndarray]:
    """Any holes in these rows: under None those of all channels, then those of one with more."""
    if not space.grid.axes:
        return {}
    some = (
        samples if isinstance(samples, np.ndarray) and len(rows) == len(samples) else samples[rows]
    )
    if not np.isnan(some).any():
        return {}
    missing = np.isnan(space.to_field(some))
    common = np.asarray(missing.all(axis=-1))
    found: dict[int | None, np.ndarray] = {None: common} if common.any() else {}
    for channel, own in enumerate(np.moveaxis(missing, -1, 0)):
        if (own != common).any() and not own.all():
            found[channel] = own
    return found


def _is_geometry(
    space: Space[Domain], mask: np.ndarray, wanted: Sequence[tuple[Space[Domain], object]]
) -> bool:
    shared = any(_shares(space, mask, *target) for target in wanted)
    if space.gaps:
        return shared and (_fixed(mask) or _contiguous(mask))
    return shared or _fixed(mask)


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
    """The points that a masked target always lacks though no input marks them; None if none."""
    space, _ = target
    if not space.masked or (space.marks and space.gaps):
        return None
    always, unmarked = np.True_, np.False_
    for part in parts(
        _with_marked(inputs, target, lambda u, out: np.stack([holes(space, u), out], 1))
    ):
        always, unmarked = always & part[:, 0].all(axis=0), unmarked | ~part[:, 1].all(axis=0)
    return np.asarray(always & unmarked) if np.any(always & unmarked) else None


def explained(inputs: Sequence[Given], target: Given) -> Samples:
    """A masked target with zeros outside the domain, so that any NaN left is something else."""
    space, fixed = target[0], unexplained(inputs, target)

    def blank(samples: np.ndarray, marked: np.ndarray) -> np.ndarray:
        outside = marked if fixed is None else marked | fixed
        return space.from_field(np.where(outside[..., None], 0, space.to_field(samples)))

    return _with_marked(inputs, target, blank)


def _with_marked(
    inputs: Sequence[Given], target: Given, function: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> Samples:
    """A function of a target's samples, and of the points that the inputs mark as outside."""
    space, samples = target
    sources = [(*inputs[i], channel) for i, channel in space.marks]
    sources = [s for s in sources if s[0].grid.shape == space.grid.shape[-s[0].grid.ndim :]]

    def on_part(arrays: list[np.ndarray]) -> np.ndarray:
        marked = np.zeros((len(arrays[0]), *space.grid.shape), bool)
        for (own, _, channel), x in zip(sources, arrays[1:], strict=True):
            marked |= _spread_over(holes(own, x, channel), marked)
        return function(arrays[0], marked)

    return mapped_together(on_part, [samples, *(x for _, x, _ in sources)])


def check_marked(inputs: Sequence[Given], target: Given) -> None:
    """Refuse NaN in a target that was said to be outside the domain, if no model could know it."""
    space, samples = target
    remedy = (
        "A model knows that a place is outside the domain if an input is NaN there too, or if it "
        "is so in every sample, and then for all of an array's channels. Otherwise leave these "
        "values out of the loss with --gaps (`gaps=True` in Python)."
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
