"""Conditions on the faces of a box."""

import abc
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._errors import InputError
from .._types import Numbers
from ..spaces import Axis, Grid, Latitudes, Space, derivative
from ..spaces._local import interpolate_axis

ENDS = ("lower", "upper")

Value = Numbers | Callable[[Any, Grid], Numbers]
"""A number, or a function `(x, grid)` of the input that returns an array shaped like the output."""


@dataclasses.dataclass(frozen=True)
class AbstractCondition(abc.ABC):
    """Its methods take an input `x` in the data's own layout, and the output `u` as a field."""

    value: Value = 0.0
    _: dataclasses.KW_ONLY
    axis: int | None = None
    end: str | None = None
    channel: int | None = None

    def __post_init__(self) -> None:
        if self.end not in (None, *ENDS):
            raise InputError(f"`end` is 'lower', 'upper' or None for both, not {self.end!r}.")
        _check_value(self.value, "value")

    @abc.abstractmethod
    def left_side(self, x: Any, u: Array, space: Space, axis: int, end: int) -> Array:
        """A field that equals `value` on this face if the condition holds."""

    @abc.abstractmethod
    def gain(self, x: Any, space: Space) -> Array | float:
        """About how much the left side changes with a slow wave of unit height in u."""

    def faces(self, space: Space) -> list[tuple[int, int]]:
        """The axis and the end (0 or 1) of each face that this applies to."""
        axes = [i for i, axis in enumerate(space.grid.axes) if _has_ends(axis)]
        if not axes or self.axis not in (None, *axes):
            raise InputError(f"{self} needs an axis with ends; on a {space.grid} grid, {axes}.")
        if self.channel not in (None, *range(space.channels)):
            raise InputError(f"{self} names a channel, but the output has only {space.channels}.")
        ends = [end for end, name in enumerate(ENDS) if self.end in (None, name)]
        return [(i, end) for i in axes if self.axis in (None, i) for end in ends]

    def defect(self, x: Any, u: Array, space: Space, axis: int, end: int) -> Array:
        """The left side less the right on one face: a field with one point along `axis`."""
        difference = self.left_side(x, u, space, axis, end) - _field(self.value, x, space, "value")
        return _on_face(difference, space.grid, axis, end)

    def errors(self, x: Any, u: Array, space: Space) -> list[Float[Array, "points channels"]]:
        """Each face's defect in the units of u, weighted so that its squares sum to their mean."""
        grid, gain, errors = space.grid, self.gain(x, space), []
        chosen = np.array([self.channel in (None, c) for c in range(space.channels)])
        for axis, end in self.faces(space):
            own = _on_face(gain, grid, axis, end) if isinstance(gain, Array) else gain
            face = self.defect(x, u, space, axis, end) / own
            shares = grid.weights.sum(axis).ravel() / grid.weights.sum()
            factors = np.outer(np.sqrt(shares), chosen).astype(u.dtype)
            errors.append(face.reshape(factors.shape) * factors)
        return errors


class Dirichlet(AbstractCondition):
    """u = value, by default on every face and for every channel.

    `value` is a number, or a function `(x, grid)` of the input that returns an array shaped like
    the output. `axis`, `end` ("lower" or "upper") and `channel` narrow where it holds.
    """

    def left_side(self, x: Any, u: Array, space: Space, axis: int, end: int) -> Array:
        return u

    def gain(self, x: Any, space: Space) -> float:
        return 1.0


class Neumann(AbstractCondition):
    """∂u/∂n = value, for the outward normal n. The arguments are those of `Dirichlet`."""

    def left_side(self, x: Any, u: Array, space: Space, axis: int, end: int) -> Array:
        return _outward_slope(u, space.grid, axis, end)

    def gain(self, x: Any, space: Space) -> float:
        return _wavenumber(space.grid)


@dataclasses.dataclass(frozen=True)
class Robin(AbstractCondition):
    """∂u/∂n + coefficient × u = value, for the outward normal n.

    `coefficient` is a number or a function, as `value` is. The other arguments are those of
    `Dirichlet`. Cooling into surroundings at T is `Robin(h * T, coefficient=h)`.
    """

    coefficient: Value = dataclasses.field(kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_value(self.coefficient, "coefficient")

    def left_side(self, x: Any, u: Array, space: Space, axis: int, end: int) -> Array:
        coefficient = _field(self.coefficient, x, space, "coefficient")
        return _outward_slope(u, space.grid, axis, end) + coefficient * u

    def gain(self, x: Any, space: Space) -> Array:
        return _wavenumber(space.grid) + jnp.abs(_field(self.coefficient, x, space, "coefficient"))


Boundary = AbstractCondition | Sequence[AbstractCondition]


def conditions_of(boundary: Boundary) -> tuple[AbstractCondition, ...]:
    conditions = tuple(boundary) if isinstance(boundary, Sequence) else (boundary,)
    if not all(isinstance(condition, AbstractCondition) for condition in conditions):
        raise InputError(
            "Give the boundary as a `Dirichlet`, `Neumann` or `Robin` condition, or a list of them."
        )
    return conditions


def _has_ends(axis: Axis) -> bool:
    """The poles of a sphere are no boundary."""
    return not (axis.periodic or isinstance(axis, Latitudes))


def _check_value(value: Value, what: str) -> None:
    if not callable(value) and (np.ndim(value) or not np.isfinite(np.asarray(value))):
        raise InputError(f"A boundary {what} is a finite number, or a function (x, grid).")


def _field(value: Value, x: Any, space: Space, what: str) -> Array:
    given = jnp.asarray(value(x, space.grid) if callable(value) else value)
    if given.shape not in ((), space.shape):
        raise InputError(
            f"A boundary {what} is a number or has the output's shape {space.shape}, of which "
            f"the faces are read; received shape {given.shape}."
        )
    return space.to_field(jnp.broadcast_to(given, space.shape))


def _on_face(field: Array, grid: Grid, axis: int, end: int) -> Array:
    return interpolate_axis(field, grid, axis, np.array([grid.axes[axis].bounds[end]]))


def _outward_slope(u: Array, grid: Grid, axis: int, end: int) -> Array:
    slope = derivative(u, grid, axis)
    return slope if ENDS[end] == "upper" else -slope


def _wavenumber(grid: Grid) -> float:
    """That of half a wave across the box's shortest side."""
    return np.pi / min(axis.length for axis in grid.axes)
