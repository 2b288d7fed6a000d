"""The quantities that a stepper is told and never predicts, and their standardised values."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array

from .._errors import InputError
from .._host import Samples, check_finite, mapped, spread, subset
from ..models import Seen
from ..spaces import (
    Domain,
    Grid,
    Quantity,
    Scaling,
    Space,
    check_fills,
    is_row,
    scales_of_numbers,
    with_fills,
)
from ._conditions import FORCING

# A forcing's shape is judged by this many trajectories.
_JUDGED = 8
_FEWEST_POINTS = 12


class Known(eqx.Module):
    """A parameter, a forcing or a geometry: numbers, or a field on the states' domain.

    A forcing's `space` is that of one frame. `seen` summarises its values in training.
    """

    space: Space[Domain]
    scaling: Scaling
    seen: Seen | None = None

    @classmethod
    def parameter(
        cls, values: Samples, name: str, states: Space[Domain], rows: np.ndarray, as_stated: bool
    ) -> Self:
        """With the statistics of these `rows`. `as_stated` reads nothing from the values."""
        space = _space_of(values, name, states, as_stated)
        check_fills(values, space)
        values = subset(values, rows)
        is_plain = space.grid.ndim or as_stated
        scales = () if is_plain else scales_of_numbers(values, space.on(Grid()))
        return cls(space, Scaling.of(mapped(space.to_field, values), scales))

    @classmethod
    def forcing(cls, values: Samples, name: str, states: Space[Domain], rows: np.ndarray) -> Self:
        some = values[spread(len(values), _JUDGED if values.ndim == 3 else 1)]
        frames = np.nan_to_num(some.reshape(-1, *values.shape[2:]))
        space = _space_of(frames, name, states, as_stated=False)
        if not space.grid.ndim and _is_curve(frames):
            raise InputError(
                f"The forcing {name!r} is a curve on {frames.shape[1]} points, but the states are "
                f"on a {states.grid} grid. Interpolate it onto that. If these are separate "
                "numbers, give them as several arrays."
            )
        check_fills(values, space)
        return cls(space, Scaling.of(mapped(space.to_field, subset(values, rows))))

    @property
    def is_field(self) -> bool:
        return bool(self.space.grid.ndim)

    def on(self, grid: Domain) -> Quantity:
        return Quantity(self.space.on(grid) if self.is_field else self.space, self.scaling, True)

    def check(self, values: Any, leading: tuple[int, ...], grid: Domain, kind: str) -> None:
        """Refuse an array whose axes after the `leading` ones are not this quantity on `grid`."""
        space = self.on(grid).space
        if values.shape != (*leading, *space.shape):
            each = f"each of {leading[1]} frames of " if leading[1:] else ""
            place = f", on the states' {grid} grid," if self.is_field else ""
            raise InputError(
                f"This model needs `{kind}`{_named(space.name, kind)} of shape {space.shape}"
                f"{place} for {each}each of {leading[0]} samples, but received shape "
                f"{values.shape}."
            )
        self.scaling.check_precision(values.dtype, space.name)
        if isinstance(values, np.ndarray):
            if not (self.is_field or kind == FORCING):
                check_finite(values, space.name, gaps=False)
            check_fills(values, space, self.scaling)


def matched(known: Sequence[Known], given: Mapping[str, Any], kind: str) -> list[tuple[Known, Any]]:
    """Each of a model's quantities with its array. A single number may have an axis or none."""
    pairs, leading = [], 2 if kind == FORCING else 1
    for own, values in by_their_names(known, given, kind):
        if {own.space.shape, values.shape[leading:]} == {(), (1,)}:
            shape = (-1, *values.shape[1:leading], *own.space.shape)
            values = mapped(lambda u, shape=shape: u.reshape(shape), values)
        pairs.append((own, values))
    return pairs


def by_their_names(
    known: Sequence[Known], given: Mapping[str, Any], kind: str
) -> list[tuple[Known, Any]]:
    """One quantity alone needs no name."""
    names = [own.space.name for own in known]
    if given and not known:
        raise InputError(f"This model was trained without `{kind}`; leave that out.")
    if len(known) == len(given) == 1 and kind in (*names, *given):
        return [(known[0], *given.values())]
    if set(names) != set(given):
        needed = f": a dictionary of {', '.join(names)}" if names[1:] else _named(names[0], kind)
        received = "one array" if kind in given else ", ".join(given) or "none"
        raise InputError(f"This model needs `{kind}`{needed}, but received {received}.")
    return [(own, given[own.space.name]) for own in known]


def _named(name: str, kind: str) -> str:
    return "" if name == kind else f" {name!r}"


def _is_curve(rows: np.ndarray) -> bool:
    """Whether there are many columns, and each is much like the next."""
    if rows.ndim != 2 or rows.shape[1] < _FEWEST_POINTS:
        return False
    return bool(np.mean(np.abs(np.diff(rows, axis=1)) ** 2) < np.var(rows, axis=1).mean() / 2)


def _space_of(values: Samples, name: str, states: Space[Domain], as_stated: bool) -> Space[Domain]:
    """Each row is a field on the states' grid, a vector or a number."""
    shape, is_complex = values.shape[1:], values.dtype.kind == "c"
    is_field = shape == states.grid.shape
    if is_field and len(shape) == 1 and not (as_stated or states.mesh):
        is_field = not is_row(values, likely_curve=True)
    if is_field:
        space = Space.of(shape, None, name, False, is_complex).on(states.grid)
    elif len(shape) < 2:
        space = Space.of(shape, "last", name, False, is_complex)
    else:
        axis = states.channel_axis or "last"
        channels = shape[0 if axis == "first" else -1] * (2 if is_complex else 1)
        space = Space(states.grid, channels, axis, name, complex=is_complex)
        if space.shape != shape:
            raise InputError(
                f"For one state, {name!r} has shape {shape}. Give a number, a vector, or a field "
                f"on the {states.grid} grid with any channels {axis}."
            )
    return with_fills(space, states.arrangement.fill)


class Drive(NamedTuple):
    """All that a batch of rollouts is told, standardised, in the order of the stepper's `Known`.

    Each forcing has an axis of frames after the batch's. `spans` has the length of each step
    between those, in units of `dt`, if steps vary.
    """

    geometry: Any = None
    parameters: tuple = ()
    forcing: tuple = ()
    spans: Any = None

    def during(self, step: Array | int, history: int) -> Self:
        """For one step: from the first frame of its history to the frame that it leads to."""

        def cut(values: Any, size: int) -> Any:
            if isinstance(step, int):
                return values[:, step : step + size]
            return jax.lax.dynamic_slice_in_dim(values, step, size, axis=1)

        forcing = tuple(cut(values, history + 1) for values in self.forcing)
        spans = None if self.spans is None else cut(self.spans, history)
        return self._replace(forcing=forcing, spans=spans)
