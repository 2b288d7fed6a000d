"""Conditions on the faces of a box."""

import abc
import dataclasses
from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._errors import InputError
from .._types import Numbers
from ..spaces import Grid, Space, derivative
from ..spaces._local import interpolate_axis

_ENDS = {"lower": (0,), "upper": (1,), None: (0, 1)}


@dataclasses.dataclass(frozen=True)
class AbstractCondition(abc.ABC):
    value: Numbers | Callable[[Array, Grid], Numbers] = 0.0
    _: dataclasses.KW_ONLY
    axis: int | None = None
    end: str | None = None
    channel: int | None = None

    def __post_init__(self) -> None:
        if self.end not in _ENDS:
            raise InputError(f"`end` is 'lower', 'upper' or None for both, not {self.end!r}.")
        if not callable(self.value) and (
            np.ndim(self.value) or not np.isfinite(np.asarray(self.value))
        ):
            raise InputError("A boundary value is a finite number, or a function (x, grid).")

    @abc.abstractmethod
    def error(self, u: Array, value: Array, grid: Grid, axis: int, end: int) -> Array:
        """A field in the units of u, which is zero on this face if the condition holds."""

    def faces(self, space: Space) -> list[tuple[int, int]]:
        """The axis and the end (0 or 1) of each face that this applies to."""
        axes = [i for i, axis in enumerate(space.grid.axes) if not axis.periodic]
        if not axes or self.axis not in (None, *axes):
            raise InputError(f"{self} needs an axis with ends; on a {space.grid} grid, {axes}.")
        if self.channel not in (None, *range(space.channels)):
            raise InputError(f"{self} names a channel, but the output has only {space.channels}.")
        return [(i, end) for i in axes if self.axis in (None, i) for end in _ENDS[self.end]]

    def errors(self, x: Array, u: Array, space: Space) -> list[Float[Array, "points channels"]]:
        """The error on each face, weighted so that its squares sum to its mean square."""
        given = jnp.asarray(self.value(x, space.grid) if callable(self.value) else self.value)
        if given.shape not in ((), space.shape):
            raise InputError(
                f"A boundary value is a number or has the output's shape {space.shape}, of which "
                f"the faces are read; received shape {given.shape}."
            )
        value, grid = space.to_field(jnp.broadcast_to(given, space.shape)), space.grid
        chosen = np.array([self.channel in (None, c) for c in range(space.channels)])
        errors = []
        for axis, end in self.faces(space):
            place = np.array([grid.axes[axis].bounds[end]])
            face = interpolate_axis(self.error(u, value, grid, axis, end), grid, axis, place)
            shares = grid.weights.sum(axis).ravel() / grid.weights.sum()
            factors = np.outer(np.sqrt(shares), chosen).astype(u.dtype)
            errors.append(face.reshape(factors.shape) * factors)
        return errors


class Dirichlet(AbstractCondition):
    """u = value, by default on every face and for every channel.

    `value` is a number, or a function `(x, grid)` of the input that returns an array shaped like
    the output. `axis`, `end` ("lower" or "upper") and `channel` narrow where it holds.
    """

    def error(self, u: Array, value: Array, grid: Grid, axis: int, end: int) -> Array:
        return u - value


class Neumann(AbstractCondition):
    """∂u/∂n = value, for the outward normal n. The arguments are those of `Dirichlet`."""

    def error(self, u: Array, value: Array, grid: Grid, axis: int, end: int) -> Array:
        slope = (2 * end - 1) * derivative(u, grid, axis)
        return (slope - value) * min(line.length for line in grid.axes) / np.pi


Boundary = AbstractCondition | Sequence[AbstractCondition]
