"""Which end of each array counts the samples, if any does."""

from collections.abc import Sequence

from .._errors import InputError
from ._lone_samples import are_lone
from ._request import Wanted
from ._tables import LONG


def with_sample_axes(
    sides: Sequence[list[Wanted]], words: Sequence[str], mesh: bool = False
) -> list[list[Wanted]]:
    """The arrays with the ends that are stated, or else remembered by a model, or else found."""
    arrays = [wanted for side in sides for wanted in side]
    ends = _stated(sides, words) if words else _found(arrays)
    if ends is None and are_lone(sides, mesh):
        ends = ["none"] * len(arrays)
    if ends is None:
        return list(sides)
    for wanted, end in zip(arrays, ends, strict=True):
        file = wanted.request.file
        if file.is_table and (end == "last") != (wanted.request.arrangement.sample_axis == "last"):
            raise InputError(
                f"The samples of {file.path} are all in rows or all in columns; give "
                "--sample-axis one word for a table."
            )
        is_column = file.is_table and file.contents.kind != LONG and len(wanted.entry.shape) == 1
        if is_column and end == "none" and words:
            raise InputError(
                f"To read {file.path} as one sample, name the column of its points with "
                "--coordinates."
            )
    remaining = iter(ends)
    return [[own.rearranged(sample_axis=next(remaining)) for own in side] for side in sides]


def _stated(sides: Sequence[list[Wanted]], words: Sequence[str]) -> list[str]:
    """One word serves all the arrays; several are one for each array, or for each side."""
    names = [wanted.name for side in sides for wanted in side]
    if len(words) == 1:
        return list(words) * len(names)
    if len(words) == len(names) or (len(sides) == 1 and len(words) > len(names)):
        return list(words[: len(names)])  # any others are for a model's targets
    if len(words) == len(sides):
        return [word for word, side in zip(words, sides, strict=True) for _ in side]
    raise InputError(
        f"--sample-axis has {len(words)} words. Give one for all the arrays, or one for each of "
        f"{', '.join(names)}."
    )


def _found(arrays: Sequence[Wanted]) -> list[str] | None:
    """The ends of arrays whose first axes differ in length, if only one reading fits them all.

    Samples are never taken to be last in every array: arrays that merely differ in their counts
    of samples look the same.
    """
    shapes = [wanted.entry.shape for wanted in arrays]
    settled = any(w.request.like or w.entry.fixed or w.entry.dimensions for w in arrays)
    if settled or not all(shapes) or len({shape[0] for shape in shapes}) == 1:
        return None
    counts = set.intersection(*({shape[0], shape[-1]} for shape in shapes))
    if len(counts) != 1:
        return None
    (count,) = counts
    ends = ["first" if shape[0] == count else "last" for shape in shapes]
    both_ends = any(len(shape) > 1 and shape[0] == shape[-1] for shape in shapes)
    return ends if count > 1 and "first" in ends and not both_ends else None


def check_counts(arrays: Sequence[Wanted], counts: Sequence[int]) -> None:
    """Refuse arrays that were read with different numbers of samples."""
    for wanted, count in zip(arrays, counts, strict=True):
        if count == counts[0]:
            continue
        first, remedy = arrays[0], "Give each input a target."
        if not (first.entry.fixed and wanted.entry.fixed):
            remedy = (
                "The first axis of both must count the same samples. If they are on the last "
                'axis, add --sample-axis last (`sample_axis="last"` in Python); if only in some '
                f"arrays, say which for each of {', '.join(own.name for own in arrays)}, as in "
                f"--sample-axis {'first,' * (len(arrays) - 1)}last."
            )
            if first.request.others:
                remedy += " If each file is one sample, add --sample-axis none."
        raise InputError(
            f"{first.name!r} has {counts[0]} samples but {wanted.name!r} has {count} (shapes "
            f"{first.entry.shape} and {wanted.entry.shape}). {remedy}"
        )
